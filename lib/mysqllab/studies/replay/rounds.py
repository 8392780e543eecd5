"""The rounds of the timed passes, in which each piece of work takes a turn on both servers.

A case with its own connections, counters and sampling would take ten times as long to set up as a query takes to run.
So all the queries share one connection to each server.
"""

import random
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

from mysqllab.analysis.findings import findings
from mysqllab.errors import BadInput, Rejected
from mysqllab.measuring.conditions import conditions
from mysqllab.measuring.recording import Recording
from mysqllab.measuring.scheduler import Effort, Scheduler, short_rounds
from mysqllab.measuring.trial import Trial
from mysqllab.results.model import BEFORE, Design, Measurement, Problem
from mysqllab.results.store import Recorder
from mysqllab.studies.replay.load import Load
from mysqllab.studies.replay.outcome import is_cleared, speed_of
from mysqllab.studies.replay.runner import Runner
from mysqllab.studies.replay.sides import Pair
from mysqllab.studies.replay.timing import TimedQuery
from mysqllab.workloads.case import Case
from mysqllab.workloads.protocol import ONLY_STEP, RunWork, TrialContext, Workload

# Two identical servers differ in speed by a few percent. They are replaced between rounds,
# so that the interval includes that.
_SERVER_SETS = 4
_SERVER_SETS_UNDER_LOAD = 3  # enough for its one comparison, where many have to share the error rate


@dataclass(frozen=True)
class Paired(Workload):
    """The workload of both cases of a pair: the first is before the change, and the second after it."""

    work: TimedQuery | Load
    servers: Pair
    threshold: float  # the work takes further rounds until a slowdown of this size is shown, or ruled out

    def ready(self, context: TrialContext) -> AbstractContextManager[RunWork]:
        raise BadInput("These cases are from a replay, and cannot be measured together with others.")


@dataclass(frozen=True)
class _CasePair:
    before: str
    after: str
    paired: Paired


def measure_pairs(
    recorder: Recorder, design: Design, cases: Sequence[Case], seed: int, rounds: int, budget: float
) -> Measurement:
    recording = Recording(recorder, replace(design, sliced=tuple(case.name for case in cases)))
    paired = _PairedRounds(recording, cases, seed, short_rounds(rounds))
    return Scheduler(recording, paired, Effort(rounds, budget, paired.not_cleared)).run()


class _PairedRounds:
    """It is the `Rounds` of a scheduler."""

    def __init__(self, recording: Recording, cases: Sequence[Case], seed: int, first_rounds: int) -> None:
        self._recording = recording
        self._pairs = []
        for before, after in zip(cases[::2], cases[1::2], strict=False):
            if not isinstance(before.workload, Paired) or before.workload != after.workload:
                raise BadInput(f"The case {after.name!r} is not from a replay. Give it to lab.measure.")
            self._pairs.append(_CasePair(before.name, after.name, before.workload))
        self._order = random.Random(seed)
        self._runners: list[Runner] = []
        self._conditions: list[dict[str, float]] = []
        self.first_rounds = first_rounds
        self.replaces_servers = any(pair.paired.servers.can_copy for pair in self._pairs)

    def _sound(self, cases: Sequence[str]) -> list[_CasePair]:
        wanted = set(cases) - self._recording.problems.keys()
        return [pair for pair in self._pairs if pair.after in wanted]

    def not_cleared(self, measurement: Measurement, _: float) -> list[str]:
        """Return the cases whose slowdown is neither shown nor ruled out."""
        if measurement.samples.empty:
            return []
        speeds = {finding.case: speed_of(finding) for finding in findings(measurement)}
        cases = []
        for pair in self._sound(list(speeds)):
            if not is_cleared(speeds[pair.after], pair.paired.threshold):
                cases += [pair.before, pair.after]
        return cases

    def groups(self, cases: list[str]) -> list[list[str]]:
        return [cases]

    def server_sets(self, rounds: int) -> int:
        is_load = any(isinstance(pair.paired.work, Load) for pair in self._pairs)
        return _SERVER_SETS_UNDER_LOAD if is_load else _SERVER_SETS

    @contextmanager
    def servers_for(self, cases: list[str]) -> Iterator[None]:
        pairs = self._sound(cases)
        with ExitStack() as cleanup:
            sides = cleanup.enter_context(pairs[0].paired.servers.copies(warm=True)) if pairs else []
            self._runners = [cleanup.enter_context(closing(Runner(side))) for side in sides]
            self._conditions = [conditions(side.server, side.server.admin, sees_syncs=True) for side in sides]
            for pair in pairs:
                if isinstance(pair.paired.work, Load):
                    cleanup.callback(pair.paired.work.close)
            yield

    def play(self, cases: list[str], round_number: int, is_confirming: bool) -> Iterator[tuple[str, Trial]]:
        pairs = self._sound(cases)
        for pair in self._order.sample(pairs, len(pairs)):
            names = [pair.before, pair.after]
            try:
                turns = pair.paired.work.turn(self._runners, self._order)
            except Rejected as error:
                yield from ((name, Trial(problem=Problem("skipped", str(error)))) for name in names)
                continue
            for name, before, metrics in zip(names, self._conditions, turns, strict=True):
                before = before | {"looks": 0, "connections": metrics.pop("connections", 1)}
                yield name, Trial({BEFORE: before, ONLY_STEP: metrics})
