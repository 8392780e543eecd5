"""The one scheduler: which cases get how many rounds, when their servers are replaced, and when to stop."""

import math
import time
from collections.abc import Callable, Collection, Iterable
from contextlib import AbstractContextManager
from dataclasses import dataclass
from typing import Protocol

import numpy as np

from mysqllab.analysis.findings import fastest_first
from mysqllab.analysis.further import worth_more
from mysqllab.analysis.paired import INTERIM_SHARES, MIN_ROUNDS
from mysqllab.measuring.recording import Recording
from mysqllab.measuring.trial import Trial
from mysqllab.results.model import Measurement
from mysqllab.views.progress import Progress

_FEWEST_SHORT_ROUNDS = 10
# An inconclusive comparison gets this many rounds whatever the budget. With fewer, one stall leaves it saying nothing.
_FEWEST_IF_INCONCLUSIVE = 5
_MANY_RIVALS = 3  # The best of this many owes some of its lead to chance.


@dataclass(frozen=True)
class Effort:
    rounds: int
    budget: float  # seconds for the whole experiment, within which it may take further rounds
    # The cases that get those, given the number of trials that there is time for.
    still_open: Callable[[Measurement, float], Collection[str]] = worth_more
    dropped: Callable[[Measurement], Collection[str]] | None = None  # the cases that sit out the next round


class Rounds(Protocol):
    """How the rounds of one experiment are run. Cases are given by name."""

    first_rounds: int  # how many come before the first interim analysis
    replaces_servers: bool

    def groups(self, cases: list[str]) -> list[list[str]]:
        """Split the cases into groups whose servers can be alive at the same time."""

    def server_sets(self, rounds: int) -> int:
        """Return how many sets of servers, one after another, this many rounds are spread over."""

    def servers_for(self, cases: list[str]) -> AbstractContextManager[None]:
        """Have servers for these cases, warmed up, for the length of a `with` block."""

    def play(self, cases: list[str], round_number: int, is_confirming: bool) -> Iterable[tuple[str, Trial]]:
        """Give each case that has no problem one trial."""


def short_rounds(asked: int) -> int:
    """Steady work takes more and shorter rounds than were asked for, unless there are too few for a verdict anyway."""
    if asked < MIN_ROUNDS:
        return asked
    return max(2 * asked, _FEWEST_SHORT_ROUNDS)


class Scheduler:
    def __init__(self, recording: Recording, rounds: Rounds, effort: Effort) -> None:
        self._recording = recording
        self._rounds = rounds
        self._effort = effort
        self._cases = [case.name for case in recording.design.cases]
        self._progress = Progress(recording.design.name, 0)
        self._started = time.monotonic()
        self._round_number = 0
        self._replacements = 0

    def run(self) -> Measurement:
        finished = False
        self._recording.begin()
        try:
            with self._progress:
                self._play(self._cases, self._rounds.first_rounds)
                if self._effort.rounds < MIN_ROUNDS:
                    self._recording.add_analysis(self._round_number, 1)
                else:
                    self._go_on_while_inconclusive()
                    self._confirm_winners()
            finished = True
        finally:
            self._recording.save(finished)
        return self._recording.measurement()

    def _go_on_while_inconclusive(self) -> None:
        """After each interim analysis, the inconclusive comparisons get as many rounds again, within the budget."""
        budget = self._effort.budget
        rounds = self._rounds.first_rounds
        error_share_left = 1.0
        for error_share in INTERIM_SHARES:
            owed = max(_FEWEST_IF_INCONCLUSIVE - rounds, 0) if budget else 0
            spent = time.monotonic() - self._started
            if spent > budget and not owed:
                break
            self._recording.add_analysis(self._round_number, error_share)
            error_share_left -= error_share
            trials_left = math.inf if owed else (budget - spent) / spent * self._recording.trials
            chosen = self._effort.still_open(self._recording.measurement(), trials_left)
            if not chosen:
                break
            self._play([case for case in self._cases if case in chosen], rounds, certain=owed)
            rounds *= 2
        self._recording.add_analysis(self._round_number, error_share_left)

    def _confirm_winners(self) -> None:
        """Run each winner among many rivals against its baseline again, for as many rounds as it took to win."""
        design = self._recording.design
        if design.axis:
            return
        ranked = fastest_first(self._recording.measurement())
        for baseline in dict.fromkeys(case.baseline for case in design.cases):
            rivals = [finding for finding in ranked if finding.baseline == baseline and finding.case != baseline]
            if len(rivals) >= _MANY_RIVALS and rivals[0].verdict == "faster":
                pair = [case for case in self._cases if case in (baseline, rivals[0].case)]
                self._play(pair, min(rivals[0].rounds, 2 * self._rounds.first_rounds), is_confirming=True)

    def _play(self, cases: list[str], rounds: int, certain: float = math.inf, is_confirming: bool = False) -> None:
        """Play up to this many rounds. Those after the first `certain` ones start only within the budget."""

        def may_start(index: int) -> bool:
            return index < certain or time.monotonic() - self._started <= self._effort.budget

        self._progress.total += len(cases) * rounds
        server_sets = 1 if is_confirming else min(self._rounds.server_sets(rounds), rounds)
        for group in self._rounds.groups(cases):
            for indexes in np.array_split(range(rounds), server_sets):
                if not may_start(indexes[0]) or not self._not_dropped(group):
                    break
                marks: dict[str, float] = {"confirming": 1} if is_confirming else {}
                if self._rounds.replaces_servers:
                    self._replacements += 1
                    marks["generation"] = self._replacements
                with self._rounds.servers_for(group):
                    for _ in filter(may_start, indexes):
                        self._play_round(group, marks)

    def _not_dropped(self, cases: list[str]) -> list[str]:
        if not self._effort.dropped:
            return cases
        dropped = self._effort.dropped(self._recording.measurement())
        return [case for case in cases if case not in dropped]

    def _play_round(self, cases: list[str], marks: dict[str, float]) -> None:
        self._round_number += 1
        left = len(cases)
        for case, trial in self._rounds.play(self._not_dropped(cases), self._round_number, "confirming" in marks):
            self._recording.add(case, self._round_number, trial, marks)
            self._progress.advance()
            left -= 1
        self._progress.advance(left)
