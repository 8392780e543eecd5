"""Rounds in which every case runs once, in seeded random order."""

import time
import zlib
from dataclasses import dataclass, replace

import numpy as np
import pandas as pd

from mysqllab.analysis.findings import findings
from mysqllab.analysis.paired import MIN_ROUNDS, is_wide
from mysqllab.measuring.bench import Bench, Servers
from mysqllab.measuring.trial import Rules, Trial
from mysqllab.results.model import AFTER, SAMPLE_COLUMNS, TIMELINE, Design, Outcome, Problem
from mysqllab.results.store import Recorder
from mysqllab.servers.owned import FIXED_AT_BIRTH
from mysqllab.views.progress import Progress
from mysqllab.workloads.case import Case

MOST_ROUNDS = 20


@dataclass(frozen=True)
class Pace:
    rounds: int
    budget: float  # seconds for the whole experiment, within which it may take further rounds
    seed: int


class Scheduler:
    def __init__(self, servers: Servers, recorder: Recorder, design: Design, cases: list[Case], rules: Rules) -> None:
        self._recorder, self._design, self._cases, self._rules = recorder, design, cases, rules
        self._bench = Bench(servers, cases)
        self._samples: list[tuple[str, str, int, str, str, float]] = []
        self._problems: dict[str, Problem] = {}
        self._warnings: dict[str, list[str]] = {}

    def run(self, pace: Pace) -> Outcome:
        self._recorder.begin(self._design)
        order = np.random.default_rng([pace.seed, zlib.crc32(self._design.name.encode())])
        started, finished = time.monotonic(), False
        try:
            first = int(pace.rounds == 1)  # round 0 is the warm-up; a single round has no verdict for it to protect
            with self._bench, Progress(self._design.name, len(self._cases) * (pace.rounds + 1 - first)) as progress:
                for number in range(first, max(pace.rounds, MOST_ROUNDS) + 1):
                    if number > pace.rounds:
                        if not self._worth_another(pace, time.monotonic() - started, number):
                            break
                        progress.total += len(self._cases)
                    for index in order.permutation(len(self._cases)):
                        self._take(self._cases[index], number)
                        progress.advance()
            finished = True
        finally:
            self._recorder.update(self._outcome(finished))
        return self._outcome()

    def _outcome(self, finished: bool = True) -> Outcome:
        samples = pd.DataFrame(self._samples, columns=SAMPLE_COLUMNS).astype({"round": int, "value": float})
        return Outcome(self._design, samples, dict(self._problems), dict(self._warnings), finished)

    def _worth_another(self, pace: Pace, spent: float, rounds_run: int) -> bool:
        if pace.rounds < MIN_ROUNDS or spent + spent / rounds_run > pace.budget:
            return False
        return any(f.ratio is not None and is_wide(f.low, f.high) for f in findings(self._outcome()))

    def _take(self, case: Case, number: int) -> None:
        if case.name in self._problems:
            return
        trial = self._trial(case, number)
        if trial.warnings:
            self._warnings[case.name] = [f"{code}: {message}" for code, message in trial.warnings.items()]
        if number and (trial.problem is None or trial.problem.verdict == "invalid"):
            trial.samples.setdefault(AFTER, {})["valid"] = float(trial.problem is None)
            trial.samples |= {f"{TIMELINE}{point['at']})": point for point in trial.timeline}
            samples = [
                (self._design.name, case.name, number, step, metric, float(value))
                for step, metrics in trial.samples.items()
                for metric, value in metrics.items()
            ]
            self._samples += samples
            self._recorder.add(samples)
        if trial.problem:
            self._problems[case.name] = trial.problem
            self._recorder.update(self._outcome(finished=False))

    def _trial(self, case: Case, number: int) -> Trial:
        rules = replace(self._rules, seed=(*self._rules.seed, number))
        if number:
            return self._bench.run(rules, case, prime=True)
        alike = all(other.settings == case.settings for other in self._cases if other.target == case.target)
        if case.settings.keys() & FIXED_AT_BIRTH or (not alike and self._bench.would_restart(case)):
            return Trial()  # what this would warm is lost at the next restart, after which it is primed instead
        return self._bench.run(rules.shortened(), case, prime=False)
