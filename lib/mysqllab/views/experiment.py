"""What `Lab.measure` returns: every view of one experiment."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import replace
from functools import partial
from statistics import median

import pandas as pd

from mysqllab.analysis.curves import crossing, knee, project
from mysqllab.analysis.findings import fastest_first, findings, steps, timeline, trials
from mysqllab.analysis.paired import SMALLEST_EFFECT
from mysqllab.errors import Unavailable, unknown
from mysqllab.results.model import Measurement
from mysqllab.views import charts, sentences
from mysqllab.views.numbers import duration
from mysqllab.views.tables import Table, bottlenecks_table, findings_table, table
from mysqllab.views.text import Text, say
from mysqllab.views.theme import Chart


def _shares_chart(measurement: Measurement) -> Chart:
    design = measurement.design
    measured = [finding for finding in findings(measurement) if finding.value is not None]
    shares = {design.label(finding.case): finding.shares or {} for finding in measured}
    return charts.shares(pd.DataFrame(shares, dtype=float).T, f"Where the time went: {design.name}")


class Experiment:
    def __init__(self, measurement: Measurement, metrics: list[str], known_steps: Sequence[str] = ()) -> None:
        self.measurement = measurement
        self._metrics = metrics  # These have a column even where nothing could measure them.
        self._known_steps = known_steps  # The steps of the notebook so far, which keep their colours.

    def __repr__(self) -> str:
        return repr(self.table())

    def _repr_html_(self) -> str:
        return self.table()._repr_html_()

    @property
    def samples(self) -> pd.DataFrame:
        return self.measurement.samples.copy()

    @property
    def metrics(self) -> pd.DataFrame:
        """Each case's mean trial. A skipped case, or a counter that the server does not show, is NaN."""
        means = trials(self.measurement).groupby("case").mean().drop(columns="speed")
        names = pd.Index([case.name for case in self.measurement.design.cases], name="case")
        means = means.reindex(index=names, columns=means.columns.union(self._metrics))
        return means.assign(value=[finding.value for finding in findings(self.measurement)]).astype(float)

    def mean(self, metric: str) -> pd.Series:
        """Return a metric by case. One that a check returns is NaN if no case could run."""
        means = self.metrics
        if metric not in means and means.value.notna().any():
            raise unknown("metric", metric, means.columns)
        return means.reindex(columns=[metric])[metric]

    def per_unit(self, metric: str) -> pd.Series:
        """Return a metric by case, for each row, query or whatever else the experiment counts."""
        return self.mean(metric) / self.mean("work")

    def per_second(self, metric: str) -> pd.Series:
        return self.mean(metric) / self.mean("seconds")

    def per_unit_table(self, columns: Mapping[str, str]) -> Table:
        """Show `per_unit` for several metrics, each under its heading."""
        return table({heading: self.per_unit(metric) for heading, metric in columns.items()})

    @property
    def steps(self) -> pd.DataFrame:
        """Each step of each trial, with its metrics."""
        timed = steps(self.measurement)
        return timed.reindex(columns=timed.columns.union(self._metrics, sort=False))

    @property
    def points(self) -> pd.DataFrame:
        """The steps of a sweep, each with its case's `family`, and its x under the name of the axis."""
        design = self.measurement.design
        cases = [(case.name, case.family, case.x) for case in design.cases]
        return self.steps.merge(pd.DataFrame(cases, columns=["case", "family", design.axis or "x"]))

    @property
    def timeline(self) -> pd.DataFrame:
        """For concurrent clients, the `rate` in each slice of each trial, by its end `at`."""
        return timeline(self.measurement)

    def scaling(self) -> Text:
        """Say what the Universal Scalability Law reads in a sweep, if it fits."""
        return sentences.scaling_law(self.measurement)

    def knee(self, family: str | None = None) -> float | None:
        """Return the lowest x at which a sweep comes near its best."""
        return knee(self.measurement, family)

    def crossing(self, family: str) -> float | None:
        """Return the x at which a family of a sweep overtakes its baselines, if it does so just once."""
        return crossing(self.measurement, family)

    def margin(self, twins: Sequence[str]) -> float | None:
        """Return the smallest difference that can get a verdict.

        `twins` are deliberate copies of their baseline, so the width of their intervals is noise alone.
        """
        found = [self.compare(twin).finding for twin in twins]
        half_widths = [finding.high / finding.ratio for finding in found if finding.high and finding.ratio]
        if not half_widths:
            return None
        return max(median(half_widths), SMALLEST_EFFECT) - 1

    def answer(self) -> Text:
        """Say where a sweep levels off, or for any other experiment, which case won."""
        if self.measurement.design.axis:
            return sentences.plateau(self.measurement)
        return sentences.conclusion(self.measurement)

    def compare(self, case: str, baseline: str | None = None) -> sentences.Comparison:
        """Compare any case with any other, paired by round."""
        baselines = {record.name: record.baseline for record in self.measurement.design.cases}
        if case not in baselines:
            raise unknown("case", case, baselines)
        return sentences.comparison(self.measurement, case, baseline or baselines[case])

    def best(self, names: Collection[str] | None = None) -> sentences.Comparison:
        """Of these cases, or of all that risk no data, return the one that gains most over its baseline."""
        return sentences.best(self.measurement, names)

    def worst(self) -> Text | None:
        """Name the worst loser, if any case is shown to lose."""
        return sentences.worst(self.measurement)

    def table(self) -> Table:
        return findings_table(self.measurement)

    def limits(self) -> Table:
        """Show each case's bottleneck, with the shares of its time that say so."""
        return bottlenecks_table(self.measurement)

    def warnings(self) -> Table:
        by_case = self.measurement.warnings
        rows = [(case, message) for case in by_case for message in by_case[case]]
        return table(pd.DataFrame(sorted(rows), columns=["case", "the server's warning"]))

    def plot(self, kind: str | None = None) -> Chart | Text:
        """Draw the chart that suits the experiment, or dots, sweep, scaling, stacked, course or shares."""
        if not fastest_first(self.measurement):
            return say(charts.NOTHING)
        kinds = self._kinds_of_chart()
        kind = kind or list(kinds)[-1]
        if kind not in kinds:
            raise unknown("chart for this experiment", kind, kinds)
        return replace(kinds[kind](self.measurement), experiment=self.measurement.design.name)

    def _kinds_of_chart(self) -> dict[str, Callable[[Measurement], Chart]]:
        """Return the charts that this experiment allows, with the most telling one last."""
        design = self.measurement.design
        kinds: dict[str, Callable[[Measurement], Chart]] = {"shares": _shares_chart, "dots": charts.dots}
        has_steps = steps(self.measurement).step.nunique() > 1
        if has_steps and design.is_duration:
            kinds["stacked"] = partial(charts.stacked, known=self._known_steps)
        elif has_steps:
            kinds["course"] = charts.course
        if design.axis:
            kinds["scaling"] = charts.sweep_with_fit
            kinds["sweep"] = charts.sweep
        return kinds

    def project(self, case: str, work: float) -> str:
        """Give the time for this much work at the rate that a stepped case ended on, or why that would mislead."""
        self.compare(case)  # This raises for an unknown case.
        try:
            low, high = project(self.measurement, case, work)
        except Unavailable as reason:
            return f"not projected, because {reason}"
        return f"projected at {duration(low, 2)} to {duration(high, 2)}"
