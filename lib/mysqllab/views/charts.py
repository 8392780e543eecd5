"""Charts of an experiment. Each shows every trial, so that the noise is in plain sight."""

from collections import Counter
from collections.abc import Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from mysqllab.analysis.curves import scaling
from mysqllab.analysis.findings import by_round, fastest_first, steps
from mysqllab.analysis.limits import UNCLEAR
from mysqllab.analysis.paired import MIN_ROUNDS, estimate
from mysqllab.results.model import Finding, Outcome
from mysqllab.views.numbers import times
from mysqllab.views.text import Text, say, shortened
from mysqllab.views.theme import MARKERS, SERIES, VERDICTS, Chart, canvas, legend, scale, wrapped

NOTHING = "There is no chart, because no case could be measured here."
_THUMBNAIL_ROWS = 6
_TRIAL: dict[str, Any] = {"marker": "|", "linestyle": "", "markersize": 11, "alpha": 0.5}


def _title(outcome: Outcome) -> str:
    missing = Counter(problem.verdict for problem in outcome.problems.values())
    counts = " and ".join(f"{count} {verdict}" for verdict, count in missing.items())
    return outcome.design.title + (f" ({counts} not shown)" if missing else "")


def _rows(outcome: Outcome) -> list[Finding | str]:
    """From top to bottom: each family's heading, then its cases, fastest first."""
    families = list(dict.fromkeys(case.family for case in outcome.design.cases))
    rows: list[Finding | str] = []
    for family in families:
        if ranked := fastest_first(outcome, family):
            rows += [family] * (len(families) > 1 and bool(family)) + ranked
    return rows


def _label_rows(axes: Axes, outcome: Outcome, rows: list[Finding | str], show: Any) -> None:
    risky = {case.name for case in outcome.design.cases if case.risk}
    names = [row if isinstance(row, str) else "⚠ " * (row.case in risky) + row.case for row in rows]
    axes.set_yticks(range(len(rows)), [wrapped(name) for name in names])
    axes.set_ylim(len(rows) - 0.4, -0.6)
    axes.tick_params(axis="y", length=0)
    axes.spines.left.set_visible(False)
    for row, label, line in zip(rows, axes.get_yticklabels(), axes.get_ygridlines(), strict=True):
        if isinstance(row, str):
            label.set_fontweight("bold")
            line.set_visible(False)
    marked = {row.case for row in rows if isinstance(row, Finding) and row.verdict == "baseline"}
    figures = axes.secondary_yaxis("right")
    figures.set_ticks(range(len(rows)), [_figures(row, show, marked) for row in rows])
    figures.tick_params(length=0)
    figures.spines.right.set_visible(False)


def _figures(row: Finding | str, show: Any, marked: set[str]) -> str:
    if isinstance(row, str):
        return ""
    speed = "baseline" if row.verdict == "baseline" else f"{times(row.ratio)} speed" if row.ratio else "no baseline"
    if row.ratio and row.baseline not in marked:
        speed += f" of\n“{shortened(row.baseline, 28)}”"
    return f"{show(row.value)}  ({speed})" + ("" if row.limit == UNCLEAR else f"  {row.limit}")


def _draw_baselines(axes: Axes, rows: list[Finding | str]) -> None:
    """A dotted line through each row, at the value of the case that it is compared with."""
    values = {row.case: row.value or 0 for row in rows if isinstance(row, Finding)}
    for y, row in enumerate(rows):
        if isinstance(row, Finding) and row.baseline in values:
            axes.vlines(values[row.baseline], y - 0.5, y + 0.5, "black", ":", linewidth=0.8)


def _height(rows: list[Finding | str]) -> float:
    two_lines = any("\n" in wrapped(row if isinstance(row, str) else row.case) for row in rows)
    return 1.45 + len(rows) * (0.36 if two_lines else 0.28)


def _interval(outcome: Outcome, finding: Finding) -> list[float]:
    """The paired ratio's interval, drawn around the case's value."""
    f = finding
    if not (f.value and f.ratio and f.low and f.high) or f.rounds < MIN_ROUNDS:
        return []
    return [f.value * (bound / f.ratio) ** (-1 if outcome.design.is_duration else 1) for bound in (f.low, f.high)]


def _marker(verdict: str) -> dict[str, Any]:
    colour = VERDICTS[verdict]
    shape = {"baseline": "D", "same": "s"}.get(verdict, "o")
    return {"marker": shape, "color": colour, "mfc": "white" if verdict == "undecided" else colour, "ls": "", "ms": 6.5}


def dots(outcome: Outcome) -> Chart:
    rows = _rows(outcome)
    measured = {y: row for y, row in enumerate(rows) if isinstance(row, Finding)}
    with canvas(_title(outcome), _height(rows)) as (picture, axes):
        drawn, reach = [], []
        for y, finding in measured.items():
            values, colour = by_round(outcome, finding.case, "value"), VERDICTS[finding.verdict]
            axes.plot(values, [y] * len(values), color=colour, **_TRIAL)
            bounds = _interval(outcome, finding)
            axes.plot(bounds, [y] * len(bounds), color=colour, linewidth=2)
            axes.plot([finding.value or 0], [y], **_marker(finding.verdict))
            drawn += list(values)
            reach += bounds
        _draw_baselines(axes, rows)
        log = max(drawn) / min(drawn) > 12
        _label_rows(axes, outcome, rows, scale(axes, "x", drawn + reach, outcome.design.unit, log))
        verdicts = [v for v in VERDICTS if v in {finding.verdict for finding in measured.values()}]
        handles = [Line2D([], [], **_marker(verdict)) for verdict in verdicts]
        handles += [Line2D([], [], color="#777777", **_TRIAL), Line2D([], [], color="#777777", linewidth=2)]
        legend(picture, handles, [*verdicts, "one trial", "95% interval"])
        return picture


def stacked(outcome: Outcome, known: Sequence[str] = ()) -> Chart:
    """A step among the `known` ones keeps its colour from chart to chart, as long as there are colours enough."""
    rows, timed = _rows(outcome), steps(outcome)
    order = list(dict.fromkeys(timed.set_index("case").loc[[r.case for r in rows if isinstance(r, Finding)]].step))
    every = list(dict.fromkeys([*known, *order]))
    colours = dict(zip(every if len(every) <= len(SERIES) else order, cycle(SERIES)))
    with canvas(_title(outcome), _height(rows)) as (picture, axes):
        bars, reach = {}, []
        for y, finding in enumerate(rows):
            if isinstance(finding, str):
                continue
            seconds = timed[timed.case == finding.case].groupby("step", sort=False).seconds.mean()
            left = 0.0
            for step, width in (seconds / seconds.sum() * finding.value).items():
                bars[step] = axes.barh(y, width, 0.7, left, color=colours[step], alpha=0.8)
                left += width
            totals, bounds = by_round(outcome, finding.case, "value"), _interval(outcome, finding)
            axes.plot(totals, [y] * len(totals), color="black", **_TRIAL)
            axes.plot(bounds, [y] * len(bounds), color="black", linewidth=1.4)
            reach += [*totals, *bounds]
        _draw_baselines(axes, rows)
        _label_rows(axes, outcome, rows, scale(axes, "x", reach, "s", log=False))
        handles = [Line2D([], [], color="black", **_TRIAL), Line2D([], [], color="black", linewidth=1.4)]
        legend(picture, [*(bars[step] for step in order), *handles], [*order, "one trial", "95% interval"])
        return picture


def lines(points: pd.DataFrame, title: str, x_label: str, unit: str, log_x: bool | None = None) -> Chart:
    """A line for each series through the centre of its trials. `points` has the columns series, x and y."""
    with canvas(title, 4.3) as (picture, axes):
        handles, labels = [], []
        for index, (series, own) in enumerate(points.groupby("series", sort=False)):
            colour = SERIES[index % len(SERIES)]
            centres = own.groupby("x").y.agg(lambda y: estimate(y).centre if y.min() > 0 else y.mean())
            marker = MARKERS[index % len(MARKERS)] if len(centres) <= 25 else ""
            handles += axes.plot(centres.index, centres, color=colour, marker=marker, markersize=5)
            labels.append(str(series))
            if len(own) > len(centres):
                axes.plot(own.x, own.y, ".", color=colour, alpha=0.35, markersize=5)
        if points.duplicated(["series", "x"]).any():
            handles.append(Line2D([], [], marker=".", linestyle="", color="#777777", alpha=0.6))
            labels.append("one trial")
        scale(axes, "x", points.x, x_label, log_x)
        scale(axes, "y", points.y, unit)
        legend(picture, handles, labels)
        return picture


def chart(
    data: pd.DataFrame, x: str, y: str, series: str | None = None, *, title: str, log_x: bool | None = None
) -> Chart | Text:
    """Lines from three columns of any DataFrame. The columns' names label the axes; "s" stands for a time."""
    points = pd.DataFrame({"series": data[series] if series else y, "x": data[x], "y": data[y]}).dropna()
    return say(NOTHING) if points.empty else lines(points.astype({"x": float, "y": float}), title, x, y, log_x)


def sweep(outcome: Outcome) -> Chart:
    design = outcome.design
    points = [
        ("⚠ " * bool(case.risk) + (case.family or design.name), case.x, value)
        for case in design.cases
        for value in by_round(outcome, case.name, "value")
    ]
    return lines(pd.DataFrame(points, columns=["series", "x", "y"]), _title(outcome), design.axis, design.unit)


def sweep_with_fit(outcome: Outcome) -> Chart:
    """The sweep, and the Universal Scalability Law's curve if that fits."""
    picture, fit = sweep(outcome), scaling(outcome)
    if fit and fit.fits:
        (axes,) = picture.figure.axes
        measured = np.array(axes.lines[0].get_xdata())
        n = np.geomspace(measured.min(), measured.max(), 100)
        axes.legend(axes.plot(n, fit.at(n), "--", color="black", linewidth=1), ["USL fit"], frameon=False)
    return picture


def course(outcome: Outcome) -> Chart:
    """Each step's rate against the work done so far."""
    design, timed = outcome.design, steps(outcome)
    timed = timed.set_index("case").loc[[c.name for c in design.cases if c.name in set(timed.case)]].reset_index()
    done = timed.groupby(["case", "round"]).work.cumsum()
    points = pd.DataFrame({"series": timed.case, "x": done, "y": timed.work / timed.seconds})
    return lines(points[points.y > 0], _title(outcome), f"{design.unit.removesuffix('/s')} so far", design.unit, False)


def ratios(points: pd.DataFrame, title: str) -> Chart:
    """Ratios with their intervals. `points` has the columns series, label, place, ratio, low and high."""
    labels, groups = points.groupby("place").label.first(), points.groupby("series", sort=False)
    with canvas(title, 1.6 + len(labels) * max(0.4, 0.12 * len(groups))) as (picture, axes):
        handles = []
        for index, (_, own) in enumerate(groups):
            y, colour = own.place + 0.6 * ((index + 0.5) / len(groups) - 0.5), SERIES[index % len(SERIES)]
            sure = own.rounds >= MIN_ROUNDS
            axes.hlines(y[sure], own.low[sure], own.high[sure], colour)
            handles += axes.plot(own.ratio, y, MARKERS[index % len(MARKERS)], color=colour, markersize=5.5)
        axes.axvline(1, color="black", linewidth=0.7, linestyle=":")
        axes.set_yticks(labels.index, [wrapped(label) for label in labels])
        axes.set_ylim(labels.index.max() + 0.6, -0.6)
        values = [1, *points.ratio]
        scale(
            axes, "x", values, "speed against the run's own baseline, with 95% interval", max(values) / min(values) > 4
        )
        legend(picture, handles, list(groups.groups))
        return picture


def thumbnail(outcome: Outcome) -> Chart:
    """A few of the cases, narrow enough for a phone: spread from the first to the last, with their baseline."""
    design, ranked = outcome.design, fastest_first(outcome)
    in_order = [f for case in design.cases for f in ranked if f.case == case.name]
    if len({f.baseline for f in ranked}) > 1 or design.axis:
        last = [f for f in in_order if f.baseline == in_order[-1].baseline]
        pool = in_order if len(in_order) <= _THUMBNAIL_ROWS + 2 else last
    else:
        pool = ranked
    picks = np.unique(np.linspace(0, len(pool) - 1, _THUMBNAIL_ROWS + 2 * (pool is in_order)).round().astype(int))
    shown = [f for index, f in enumerate(pool) if index in picks or f.verdict == "baseline"]
    title = design.title + (f" ({len(shown)} of {len(design.cases)} cases)" if len(shown) < len(design.cases) else "")
    risky = {case.name for case in design.cases if case.risk}
    with canvas(title, 1.1 + 0.36 * len(shown), width=4) as (picture, axes):
        reach = []
        for y, finding in enumerate(shown):
            bounds = _interval(outcome, finding)
            axes.plot(bounds, [y] * len(bounds), color=VERDICTS[finding.verdict], linewidth=2)
            axes.plot([finding.value or 0], [y], **_marker(finding.verdict))
            name = "⚠ " * (finding.case in risky) + design.label(finding.case)
            axes.text(0, y - 0.26, shortened(name, 52), size=8.5, transform=axes.get_yaxis_transform())
            reach += [finding.value or 0, *bounds]
        axes.set(yticks=range(len(shown)), yticklabels=[], ylim=(len(shown) - 0.6, -0.8))
        axes.tick_params(axis="y", length=0)
        axes.spines.left.set_visible(False)
        axes.grid(False, axis="x")
        scale(axes, "x", reach, design.unit, few=True)
        return picture
