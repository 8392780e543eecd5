"""What an experiment has given so far. It is saved as it comes, so that a run that is killed loses little."""

from dataclasses import replace

import pandas as pd

from mysqllab.measuring.trial import Trial
from mysqllab.results.model import AFTER, BEFORE, SAMPLE_COLUMNS, TIMELINE, Design, Measurement, Problem
from mysqllab.results.store import Recorder


class Recording:
    def __init__(self, recorder: Recorder, design: Design) -> None:
        self.design = design
        self.problems: dict[str, Problem] = {}
        self.trials = 0
        self._recorder = recorder
        self._warnings: dict[str, list[str]] = {}
        self._samples: list[tuple[str, str, int, str, str, float]] = []

    def begin(self) -> None:
        self.design = replace(self.design, looks=((0, 1),))
        self._recorder.begin(self.design)

    def note(self, case: str, trial: Trial) -> None:
        """Keep a trial's warnings and its problem, but not its samples. This is all that counts of a warm-up."""
        if trial.warnings:
            self._warnings[case] = [f"{code}: {message}" for code, message in trial.warnings.items()]
        if trial.problem:
            self.problems[case] = trial.problem
            self.save(finished=False)

    def add(self, case: str, round_number: int, trial: Trial, marks: dict[str, float]) -> None:
        """Keep a trial. `marks` are stored with the conditions before it."""
        if trial.problem is None or trial.problem.verdict == "invalid":
            steps = trial.samples | {f"{TIMELINE}{point['at']})": point for point in trial.timeline}
            steps[BEFORE] = steps.get(BEFORE, {}) | marks
            steps[AFTER] = steps.get(AFTER, {}) | {"valid": trial.problem is None}
            samples = [
                (self.design.name, case, round_number, step, metric, float(value))
                for step, metrics in steps.items()
                for metric, value in metrics.items()
            ]
            self._samples += samples
            self._recorder.add(samples)
            self.trials += 1
        self.note(case, trial)

    def add_analysis(self, after_round: int, error_share: float) -> None:
        """Record a point at which the experiment could stop, and its share of the 5% that an interval may miss."""
        self.design = replace(self.design, looks=(*self.design.looks, (after_round, error_share)))

    def measurement(self, finished: bool = True) -> Measurement:
        samples = pd.DataFrame(self._samples, columns=SAMPLE_COLUMNS).astype({"round": int, "value": float})
        return Measurement(self.design, samples, dict(self.problems), dict(self._warnings), finished)

    def save(self, finished: bool) -> None:
        self._recorder.update(self.measurement(finished))
