"""Taking turns within a round. Noise comes in spells of some hundred milliseconds, and all cases should meet each.

A turn ends when the work yields (slices.py), when the case's server is paused (pausing.py), or when the work is done.
"""

from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from typing import Protocol

from numpy.random import Generator

from mysqllab.measuring.trial import problem_of
from mysqllab.results.model import Problem
from mysqllab.servers.base import Server
from mysqllab.workloads.case import Case


class Player(Protocol):
    """A case that is set up, and does its work a turn at a time."""

    case: Case
    turn_seconds: float
    expected_seconds: float  # for all of its work

    @property
    def spent_seconds(self) -> float: ...

    @property
    def is_done(self) -> bool: ...

    def take_turn(self) -> None: ...


def take_turns(players: Sequence[Player], order: Generator) -> None:
    """Give the players turns until all are done. A quicker one sits out some cycles, so that all end together."""
    cycles = max(player.expected_seconds / player.turn_seconds for player in players)
    cycle = 0
    while waiting := [player for player in players if not player.is_done]:
        cycle += 1
        for player in shuffled(waiting, lambda player: player.case.baseline, order):
            middle_of_turn = player.spent_seconds + min(player.turn_seconds, player.expected_seconds) / 2
            if middle_of_turn <= player.expected_seconds * cycle / cycles:
                player.take_turn()


def shuffled[T](items: Sequence[T], baseline_of: Callable[[T], object], order: Generator) -> list[T]:
    """At random, but those with one baseline stay together: the nearer two are, the more noise they share."""
    places = {baseline: order.random() for baseline in dict.fromkeys(map(baseline_of, items))}
    return sorted(items, key=lambda item: (places[baseline_of(item)], order.random()))


class CaseFailed(Exception):
    """Some cases have a problem. The others lose this round too, since their turns were not as planned."""

    def __init__(self, cases: list[str], problem: Problem) -> None:
        self.cases = cases
        self.problem = problem


@contextmanager
def blaming(case: Case, server: Server) -> Iterator[None]:
    """Turn an error that is about the case into `CaseFailed`."""
    try:
        yield
    except Exception as error:
        if problem := problem_of(error, server):
            raise CaseFailed([case.name], problem) from None
        raise
