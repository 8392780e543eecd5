"""What `Lab.forecast` returns: each plan's ranges for the real job, and what they rest on."""

from collections.abc import Callable, Mapping
from dataclasses import asdict
from functools import partial

import pandas as pd

from mysqllab.analysis.forecast import by_plan, ranges, scale_of
from mysqllab.analysis.scale import SMALLEST_REDO, Range, Scale
from mysqllab.results.model import Problem
from mysqllab.views import theme
from mysqllab.views.charts import NOTHING
from mysqllab.views.experiment import Experiment
from mysqllab.views.numbers import MISSING, byte_size, duration
from mysqllab.views.sentences import Comparison
from mysqllab.views.tables import Table, table
from mysqllab.views.text import Text, say
from mysqllab.views.theme import GREY, SERIES, Chart

_HEADINGS = {"seconds": "time", "bytes": "disk space", "stall_seconds": "longest write stall"}
_KEYS: dict[str, theme.Style] = {
    "estimate": {"marker": "o", "color": SERIES[0]},
    "range": {"ls": "-", "lw": 3, "color": SERIES[0]},
    "a trial on a scale model, scaled up": theme.TRIAL,
}


def forecast(rows: int, *models: Experiment) -> "Forecast":
    """Forecast a job of so many rows from experiments on models of it.

    The experiments have the same cases, and their rows and buffer pools are in one proportion.
    """
    return Forecast(scale_of([model.measurement for model in models], rows), *models)


def range_in_words(found: Range, write: Callable[[float], str]) -> str:
    """Write a range as in "2 h (1.5–3 h)", or where its ends have different units, "2 min (90 s to 3 min)"."""
    low, _, unit = write(found.low).partition(" ")
    high = write(found.high)
    if high.endswith(f" {unit}"):
        return f"{write(found.estimate)} ({low}–{high})"
    return f"{write(found.estimate)} ({write(found.low)} to {high})"


def models_table(real: Scale) -> Table:
    """Show the real job and its scale models, side by side."""
    sizes = [("the real job", real.rows, real.pool, real.redo)]
    for model in real.models:
        pool = model.settings.get("innodb_buffer_pool_size") or real.pool
        redo = model.settings.get("innodb_redo_log_capacity") or real.redo
        sizes.append((f"scale model, {model.name}", model.rows, pool, redo))
    if not real.rows:  # There is nothing to scale.
        sizes = []
    return table(pd.DataFrame(sizes, columns=["", "rows", "buffer pool:bytes", "redo log:bytes"]))


class Forecast:
    def __init__(self, scale: Scale, *results: Experiment, dropped: Mapping[str, pd.DataFrame] | None = None) -> None:
        """`dropped` has the trials of the plans that lost a race on the smallest model, and so ran on no other."""
        self.scale = scale
        self.result = results[-1] if results else None
        self._dropped = dict(dropped or {})
        self._trials = _trials_by_plan(results) | self._dropped
        # If the forecast is declined, the ranges are the one model's own. They still rank the plans.
        rows = scale.smallest.rows if scale.declined else scale.rows
        self._ranges = {plan: ranges(trials, rows) for plan, trials in self._trials.items()}

    @property
    def ranked(self) -> list[str]:
        """The plans that could be measured, fastest first."""
        return sorted(self._ranges, key=lambda plan: self._ranges[plan]["seconds"].estimate)

    @property
    def _problems(self) -> dict[str, Problem]:
        return self.result.measurement.problems if self.result else {}

    def range(self, plan: str, quantity: str = "seconds") -> Range | None:
        """Return a plan's `seconds`, `bytes` or `stall_seconds` for the real job, if there is a forecast."""
        if self.scale.declined:
            return None
        return self._ranges.get(plan, {}).get(quantity)

    def worded(self, plan: str, quantity: str = "seconds") -> str | None:
        """Return the range as in "2 h (1.5–3 h)"."""
        found = self.range(plan, quantity)
        if not found:
            return None
        write = byte_size if quantity == "bytes" else partial(duration, digits=2)
        return range_in_words(found, write)

    def speedup(self, plan: str, baseline: str) -> float | None:
        """Return how many times faster a plan is, if that is shown: by a verdict, or by ranges that do not overlap."""
        if not {plan, baseline} <= self._ranges.keys():
            return None
        fast = self._ranges[plan]["seconds"]
        slow = self._ranges[baseline]["seconds"]
        comparison = self.compare(plan, baseline)
        has_verdict = comparison and comparison.finding.verdict == "faster" and fast.estimate < slow.estimate
        if has_verdict or fast.high < slow.low:
            return slow.estimate / fast.estimate
        return None

    def compare(self, plan: str, baseline: str) -> Comparison | None:
        """Compare two plans on the largest model, where they ran in the same rounds."""
        if not self.result or plan == baseline or not {plan, baseline} <= self._ranges.keys() - self._dropped.keys():
            return None
        model = self.scale.models[-1].name
        return self.result.compare(f"{plan}, {model}", f"{baseline}, {model}")

    def mean(self, metric: str) -> pd.Series:
        """Return a metric by plan, on the largest model."""
        means = {}
        for plan, trials in self._trials.items():
            largest = trials[trials.rows == trials.rows.max()]
            means[plan] = largest.get(metric, pd.Series()).mean()
        return pd.Series(means, dtype=float).rename_axis("plan")

    def frame(self, first: str = "") -> pd.DataFrame:
        """Return forecast.csv, with the plan `first` at its top. A declined forecast has no numbers."""
        rows = []
        for plan in sorted(self.ranked, key=lambda plan: plan != first):
            for quantity, found in self._ranges[plan].items():
                numbers = {} if self.scale.declined else asdict(found)
                rows.append({"plan": plan, "quantity": quantity, **numbers})
        return pd.DataFrame(rows, columns=["plan", "quantity", "estimate", "low", "high"]).round(4)

    def table(self) -> Table | Text:
        if self.why_none:
            return say("There is no forecast: {why}.", why=self.why_none)
        columns = {"plan": self.ranked}
        for quantity, heading in _HEADINGS.items():
            if any(quantity in found for found in self._ranges.values()):
                columns[heading] = [self.worded(plan, quantity) or MISSING for plan in self.ranked]
        caption = [f"For {self.scale.rows:,} rows."]
        for plan in self._dropped:
            caption.append(f"“{plan}” lost the race and did not run again, so its range is only a rough one.")
        for case, problem in self._problems.items():
            caption.append(f"“{case}” was {problem.verdict}: {problem.reason}.")
        return table(columns, "\n".join(caption))

    @property
    def why_none(self) -> str | None:
        """Why there is no forecast, or None if there is one."""
        if self.scale.declined:
            return self.scale.declined
        if self._ranges:
            return None
        if self._problems:
            first, *_ = self._problems.values()
            return f"the trials on the scale models failed ({first.reason})"
        return "there is nothing to time"

    def models(self) -> Table:
        return models_table(self.scale)

    def assumptions(self) -> Text:
        """Say what has to be true for the forecast to hold."""
        if not self._ranges:
            return say("Nothing was timed.")
        real = self.scale
        largest = real.models[-1]
        if real.declined:
            wording = "**There is no forecast**: {why}. The times above are for {rows} rows."
            return say(wording, why=real.declined, rows=largest.rows)

        lines = []
        if largest.factor == 1:
            lines.append("The job was small enough to run at its full size.")
        elif largest.factor > 1:
            lines.append("The real job is {factor:times} the size of the larger scale model.")
        lines.append(
            "The forecast assumes that **the real disk and processor are like these**, that the server is "
            "otherwise idle and has these settings, and that the real rows are like the sample's."
        )
        if not real.fits:
            lines.append(
                "The table may outgrow the buffer pool, so the disk matters. The real job can be several times slower "
                "on a volume with capped IOPS, or if the page cache holds a scale model but not the real table."
            )
        if real.redo / real.smallest.factor < SMALLEST_REDO / 2:
            lines.append("InnoDB's redo log cannot shrink as far as the smaller model needs, so that may run too fast.")
        return say("\n".join(lines), factor=largest.factor)

    def plot(self, kind: str | None = None) -> Chart | Text:
        """Chart the ranges of time, or with a `kind` such as "shares", the models' own trials."""
        if not self.result or not self._ranges:
            return say(NOTHING)
        if kind or self.scale.declined:
            return self.result.plot(kind)
        return self._ranges_chart()

    def _ranges_chart(self) -> Chart:
        plans = self.ranked
        found = pd.DataFrame([asdict(self._ranges[plan]["seconds"]) for plan in plans]).reset_index(names="y")
        trials = pd.concat(self._trials[plan].assign(y=y) for y, plan in enumerate(plans))
        # A plan whose time does not grow with the table, as INSTANT's, is not scaled up.
        growth = (self.scale.rows / trials.rows).where(trials.constant != 1, 1)
        trials = trials.assign(scaled=trials.seconds * growth)

        title = f"Forecast time for {self.scale.rows:,} rows"
        labels = [theme.wrapped(plan) for plan in plans]
        with theme.canvas(title, 1.5 + 0.42 * len(plans), labels) as (picture, axes):
            axes.hlines(found.y, found.low, found.high, SERIES[0], linewidth=3, alpha=0.6)
            axes.scatter(trials.scaled, trials.y, color=GREY, marker="|", s=160, lw=1)
            axes.scatter(found.estimate, found.y, color=SERIES[0], edgecolor="white", s=60, zorder=3)
            theme.fit_axis(axes, "x", [*trials.scaled, *found.low, *found.high], "s")
            theme.annotate_rows(axes, found.y, [self.worded(plan) or "" for plan in plans])
        return theme.legend(picture, _KEYS)


def _trials_by_plan(results: tuple[Experiment, ...]) -> dict[str, pd.DataFrame]:
    """Gather the trials of each plan that every one of the experiments measured."""
    if not results:
        return {}
    experiments = [by_plan(result.measurement) for result in results]
    plans = [plan for plan in experiments[0] if all(plan in trials for trials in experiments)]
    return {plan: pd.concat([trials[plan] for trials in experiments], ignore_index=True) for plan in plans}
