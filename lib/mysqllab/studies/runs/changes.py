"""What changed between two runs. Separate runs are not paired, so only the ratios within each are compared."""

from typing import Any

import numpy as np
import pandas as pd

from mysqllab.analysis.findings import mean_trials
from mysqllab.analysis.paired import MIN_ROUNDS, SAME_WITHIN, SMALLEST_EFFECT
from mysqllab.results.model import CaseRecord, Design
from mysqllab.studies.runs.folder import Run

KEY = ["notebook", "experiment", "case", "baseline"]  # These columns identify a finding.
OTHER_SETTINGS = "different settings or rows"
OTHER_SIZES = "different sizes"
_NOT_SIZES = {"rounds", "seed", "budget"}  # These parameters change how sure a ratio is, and not what it is.
_MOST_CASES = 0.75

type Differences = dict[str, tuple[Any, Any]]  # For each name, its value in the first run and in the second.
type _Definitions = dict[tuple[str, str, str], dict[str, Any]]  # By notebook, experiment and case.


def pair(first: Run, second: Run) -> pd.DataFrame:
    """The findings that both runs have, side by side, in columns that end in _a and _b. It adds these columns:

    - `differences`: the settings in which the case or its baseline differs between the runs;
    - `why_not`: why the two findings cannot be compared, if they cannot;
    - `move`: the second ratio over the first;
    - `gap`: the least move that both intervals allow. Ranking by it keeps wide intervals off the top;
    - `flipped`: whether the verdict really changed.
    """
    both = _with_baseline_limit(first).merge(_with_baseline_limit(second), on=KEY, suffixes=("_a", "_b"))
    definitions = (_definitions(first), _definitions(second))
    resized = {notebook for notebook in set(both.notebook) if sizes_that_differ(first, second, notebook)}
    both["differences"] = pd.Series([_case_differences(row, *definitions) for row in both.itertuples()], dtype=object)
    both["why_not"] = pd.Series([_why_not_comparable(row, resized) for row in both.itertuples()], dtype=object)
    both["move"] = both.ratio_b / both.ratio_a

    gap = np.maximum(both.low_b / both.high_a, both.low_a / both.high_b)
    has_intervals = both[["rounds_a", "rounds_b"]].min(axis=1) >= MIN_ROUNDS
    both["gap"] = gap.where((both.why_not == "") & has_intervals)

    # A verdict that changes while the intervals overlap or nearly touch is only more evidence, or a threshold crossed.
    both_have_a_winner = both.verdict_a.isin(["faster", "slower"]) & both.verdict_b.isin(["faster", "slower"])
    are_apart = both.gap.notna() & (both_have_a_winner | (both.gap > SMALLEST_EFFECT))
    both["flipped"] = (both.verdict_a != both.verdict_b) & are_apart
    return both


def sizes_that_differ(first: Run, second: Run, notebook: str) -> Differences:
    """The parameters of a notebook that differ between two runs, and that could change its ratios."""
    first_provenance, _ = first.results[notebook]
    second_provenance, _ = second.results[notebook]
    differences = _differences(first_provenance.get("parameters", {}), second_provenance.get("parameters", {}))
    return {name: values for name, values in differences.items() if name not in _NOT_SIZES}


def overall_shift(both: pd.DataFrame) -> float | None:
    """From what `pair` returns: the second run's median speed over the first's, if most cases moved that way by 10%."""
    both = both[both.why_not == ""]
    if len(both) < 3:
        return None
    is_rate = both.unit_a != "s"
    speedups = (both.value_b / both.value_a).where(is_rate, both.value_a / both.value_b)
    share_faster = (speedups > SAME_WITHIN).mean()
    share_slower = (speedups < 1 / SAME_WITHIN).mean()
    if max(share_faster, share_slower) < _MOST_CASES:
        return None
    return float(speedups.median())


def calibration(run: Run) -> dict[str, float]:
    """The usual seconds of a round trip and of a commit on a run's server, from the cases that ran on it unchanged."""
    unchanged = []
    for _, measurements in run.results.values():
        for measurement in measurements:
            means = mean_trials(measurement)
            for case in measurement.design.cases:
                if case.name in means and not (case.settings or case.hardware or case.target):
                    unchanged.append(means[case.name])
    columns = ["round_trip_seconds", "commit_seconds", "log_sync_seconds", "writes", "rows_written", "commits"]
    cases = pd.DataFrame(unchanged, columns=[*columns, "connections"], dtype=float)

    # Only autocommitted single rows show a commit's cost. A large transaction is also synced in the background.
    writes_single_rows = (cases.rows_written / cases.writes).between(0.9, 1.1) & (cases.writes >= 3)
    autocommitting = cases[writes_single_rows & (cases.commits == 0) & (cases.connections == 1)]
    commit_seconds = (autocommitting.log_sync_seconds / autocommitting.writes).median()
    if np.isnan(commit_seconds):  # Then the probe's commit has to do.
        commit_seconds = cases.commit_seconds.median()
    return {"round trip": cases.round_trip_seconds.median(), "commit": commit_seconds}


def _with_baseline_limit(run: Run) -> pd.DataFrame:
    """A run's findings, each with the bottleneck of its baseline as well."""
    bottlenecks = run.findings[["notebook", "experiment", "case", "limit"]]
    of_baselines = bottlenecks.rename(columns={"case": "baseline", "limit": "baseline_limit"})
    return run.findings.merge(of_baselines, how="left")


def _definitions(run: Run) -> _Definitions:
    """A notebook may choose a case's settings from earlier results, and then its name alone does not identify it."""
    definitions = {}
    for notebook, (provenance, measurements) in run.results.items():
        for measurement in measurements:
            design = measurement.design
            for case in design.cases:
                definitions[notebook, design.name, case.name] = _definition(case, design, provenance)
    return definitions


def _definition(case: CaseRecord, design: Design, provenance: dict[str, Any]) -> dict[str, Any]:
    definition = {"unit": design.unit, "rows": design.rows}
    if target := provenance.get("others", {}).get(case.target):
        definition |= {"version": target["server"]["version"]} | target["options"] | target["hardware"]
    return definition | case.settings | case.hardware


def _differences(first: dict[str, Any], second: dict[str, Any]) -> Differences:
    pairs = {name: (first.get(name), second.get(name)) for name in first | second}
    return {name: (a, b) for name, (a, b) in pairs.items() if a != b}


def _case_differences(finding: Any, first: _Definitions, second: _Definitions) -> Differences:
    """How a finding's case differs between two runs, and how its baseline does besides."""

    def differences_of(case: str) -> Differences:
        key = (finding.notebook, finding.experiment, case)
        return _differences(first.get(key, {}), second.get(key, {}))

    differences = differences_of(finding.case)
    for name, values in differences_of(finding.baseline).items():
        if differences.get(name) != values:
            differences[f"the baseline's {name}"] = values
    return differences


def _why_not_comparable(finding: Any, resized_notebooks: set[str]) -> str:
    if finding.notebook in resized_notebooks:
        return OTHER_SIZES
    if finding.differences:
        return OTHER_SETTINGS
    if np.isnan(finding.value_a) or np.isnan(finding.value_b):
        return "not measured in both"
    return ""
