"""Charts of an experiment. Each shows every trial, so that the noise is in plain sight."""

from collections import Counter
from collections.abc import Callable, Sequence
from itertools import cycle
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import PercentFormatter

from mysqllab.analysis.bottlenecks import UNCLEAR
from mysqllab.analysis.curves import scaling
from mysqllab.analysis.findings import fastest_first, steps, trials
from mysqllab.analysis.paired import MIN_ROUNDS, estimate
from mysqllab.analysis.shares import CAUSES
from mysqllab.results.model import Design, Finding, Measurement
from mysqllab.views import theme
from mysqllab.views.numbers import percent, times
from mysqllab.views.text import Text, say, shortened
from mysqllab.views.theme import GREY, SERIES, VERDICTS, Chart, Style, canvas, fit_axis, legend, wrapped

NOTHING = "There is no chart, because no case could be measured here."
_THUMBNAIL_ROWS = 6
_MOST_MARKERS = 25  # A line with more points than this is drawn without markers.
_REST = "not accounted for"
_SHARE_COLOURS = dict(
    zip(
        [*CAUSES, _REST],
        ("#56b4e9", "#0072b2", "#d55e00", "#009e73", "#e69f00", "#f0e442", "#cc79a7", "#e0e0e0"),
        strict=True,
    )
)
_DARK_COLOURS = ("#0072b2", "#d55e00", "#009e73")
_NOISE_KEYS: dict[str, Style] = {"one trial": theme.TRIAL, "95% interval": {"ls": "-", "lw": 2, "color": GREY}}


# Charts with a row for each case


def dots(measurement: Measurement) -> Chart:
    """Draw each case as a dot in the colour of its verdict."""
    picture, axes, cases = _case_rows(measurement)
    _markers(axes, cases, x="value", by="verdict", styles=VERDICTS, size=42)
    verdicts = {name: style for name, style in VERDICTS.items() if name in set(cases.verdict)}
    return legend(picture, verdicts | _NOISE_KEYS)


def stacked(measurement: Measurement, known: Sequence[str] = ()) -> Chart:
    """Draw each case as a bar that is made of its steps.

    A step among the `known` ones keeps its colour from chart to chart, as long as there are colours enough.
    """
    picture, axes, cases = _case_rows(measurement, under_bars=True)
    step_seconds = steps(measurement).groupby(["case", "step"], sort=False).seconds.mean()
    bars = cases.merge(step_seconds.reset_index(), on="case")
    # The steps are scaled to add up to the case's value, which is not a plain mean.
    widths = bars.seconds / bars.groupby("y").seconds.transform("sum") * bars.value
    starts = widths.groupby(bars.y).cumsum() - widths
    names = list(dict.fromkeys([*known, *bars.step]))
    if len(names) > len(SERIES):
        names = list(bars.step.unique())
    colours = dict(zip(names, cycle(SERIES)))
    axes.barh(bars.y, widths, height=0.7, left=starts, color=bars.step.map(colours), alpha=0.8)
    keys = {step: {"facecolor": colours[step], "alpha": 0.8} for step in bars.step}
    return legend(picture, keys | _NOISE_KEYS)


def _case_rows(measurement: Measurement, under_bars: bool = False) -> tuple[Chart, Axes, pd.DataFrame]:
    """Draw a row for each case: its name, trials, interval and figures, and a dotted line at its baseline.

    Returns the cases too, for the caller to mark. `under_bars` keeps the marks black and the axis linear.
    """
    design = measurement.design
    rows = _rows(measurement)
    labels = [wrapped(row if isinstance(row, str) else _flagged(design, row.case, row.case)) for row in rows]
    cases = _positions(design, rows)
    if under_bars:
        cases["colour"] = "black"
    ticks = trials(measurement).value.reset_index().merge(cases[["case", "y", "colour"]])
    baseline_values = cases.baseline.map(cases.set_index("case").value)
    is_log = not under_bars and ticks.value.max() / ticks.value.min() > theme.WIDE_SPAN
    row_height = 0.36 if _has_two_lines(labels) else 0.28

    with canvas(_title(measurement), 1.45 + len(rows) * row_height, labels) as (picture, axes):
        axes.scatter(ticks.value, ticks.y, s=120, c=ticks.colour, marker="|", lw=1, alpha=0.5, zorder=2)
        axes.hlines(cases.y, cases.start, cases.end, cases.colour, linewidth=2)
        axes.vlines(baseline_values, cases.y - 0.5, cases.y + 0.5, "black", ":", linewidth=0.8)
        write = fit_axis(axes, "x", [*ticks.value, *cases.start, *cases.end], design.unit, is_log)
        for y, row in enumerate(rows):
            if isinstance(row, str):
                axes.get_yticklabels()[y].set_fontweight("bold")
                axes.get_ygridlines()[y].set_visible(False)
        baselines = set(cases.case[cases.verdict == "baseline"])
        figures = [_figures(row, write, baselines) for row in rows if isinstance(row, Finding)]
        theme.annotate_rows(axes, cases.y, figures)
    return picture, axes, cases


def _rows(measurement: Measurement) -> list[Finding | str]:
    """List the rows from top to bottom: each family's heading, and then its cases, fastest first."""
    family_of = {case.name: case.family for case in measurement.design.cases}
    families = dict.fromkeys(family_of.values())
    measured = fastest_first(measurement)
    rows: list[Finding | str] = []
    for family in families:
        ranked = [finding for finding in measured if family_of[finding.case] == family]
        if ranked and family and len(families) > 1:
            rows.append(family)
        rows += ranked
    return rows


def _positions(design: Design, rows: Sequence[Finding | str]) -> pd.DataFrame:
    """Return the findings with where to draw them: at `y`, and from `start` to `end` around the value.

    Only the paired ratio has an interval, so that is scaled to the case's own unit.
    """
    cases = pd.DataFrame([vars(row) | {"y": y} for y, row in enumerate(rows) if isinstance(row, Finding)])
    ratios = cases.ratio.astype(float).where(cases.rounds >= MIN_ROUNDS)
    spread = cases[["low", "high"]].astype(float).div(ratios, axis=0)
    if design.is_duration:
        spread = 1 / spread
    colours = [VERDICTS[verdict]["color"] for verdict in cases.verdict]
    return cases.assign(start=cases.value * spread.low, end=cases.value * spread.high, colour=colours)


def _figures(finding: Finding, write: Callable[[float], str], marked_baselines: set[str]) -> str:
    """Return the text beside a case's row: its value, its speed against its baseline, and its bottleneck."""
    if finding.verdict == "baseline":
        speed = "baseline"
    elif not finding.ratio:
        speed = "no baseline"
    elif finding.baseline in marked_baselines:
        speed = f"{times(finding.ratio)} speed"
    else:
        speed = f"{times(finding.ratio)} speed of\n“{shortened(finding.baseline, 28)}”"
    text = f"{write(finding.value or 0)}  ({speed})"
    if finding.limit != UNCLEAR:
        text += f"  {finding.limit}"
    return text


def thumbnail(measurement: Measurement, measured: list[Finding]) -> Chart:
    """Draw a few of the cases, in a chart that is narrow enough for a phone."""
    design = measurement.design
    cases = _positions(design, _sample_of(design, measured))
    title = design.title
    if len(cases) < len(design.cases):
        title += f" ({len(cases)} of {len(design.cases)} cases)"
    with canvas(title, 1.1 + 0.36 * len(cases), [""] * len(cases), width=4) as (picture, axes):
        axes.hlines(cases.y, cases.start, cases.end, cases.colour, linewidth=2)
        _markers(axes, cases, x="value", by="verdict", styles=VERDICTS, size=42)
        for y, case in enumerate(cases.case):  # A name stands above its row, which saves width.
            name = shortened(_flagged(design, case, design.label(case)), 52)
            axes.text(0, y - 0.26, name, size=8.5, transform=axes.get_yaxis_transform())
        axes.set_ylim(top=-0.8)
        axes.grid(False, axis="x")
        fit_axis(axes, "x", [*cases.value, *cases.start, *cases.end], design.unit, few=True)
    return picture


def _sample_of(design: Design, measured: list[Finding]) -> list[Finding]:
    """Pick cases that are spread evenly from the first to the last, and their baseline."""
    has_several_baselines = len({finding.baseline for finding in measured}) > 1
    if has_several_baselines or design.axis:
        # The order of such a design means something, so it is kept.
        ordered = [finding for case in design.cases for finding in measured if finding.case == case.name]
        if len(ordered) <= _THUMBNAIL_ROWS + 2:
            return ordered
        ordered = [finding for finding in ordered if finding.baseline == ordered[-1].baseline]
    else:
        ordered = sorted(measured, key=lambda finding: finding.value or 0, reverse=not design.is_duration)
    picks = np.linspace(0, len(ordered) - 1, _THUMBNAIL_ROWS).round()
    return [finding for index, finding in enumerate(ordered) if index in picks or finding.verdict == "baseline"]


def shares(shares: pd.DataFrame, title: str) -> Chart:
    """Draw where the time went. Each row is a case, and each column a bottleneck's share, from 0 to 1."""
    parts = shares.reindex(columns=CAUSES).astype(float).fillna(0).clip(lower=0)
    parts[_REST] = (1 - parts.sum(axis=1)).clip(lower=0)
    starts = parts.cumsum(axis=1) - parts
    widest = max([1, *parts.sum(axis=1)])  # Shares that overlap pass 100%, and are not cut to fit.
    colours = {name: colour for name, colour in _SHARE_COLOURS.items() if parts[name].max() >= 0.005}
    labels = [wrapped(str(case)) for case in parts.index]
    row_height = 0.34 if _has_two_lines(labels) else 0.24

    with canvas(title, 1.4 + len(labels) * row_height, labels) as (picture, axes):
        for name, colour in colours.items():
            bars = axes.barh(
                range(len(parts)), parts[name], 0.78, starts[name], color=colour, edgecolor="white", lw=0.5
            )
            # A narrow bar has no room for its figure.
            figures = [percent(round(share, 2)) if share >= 0.07 * widest else "" for share in parts[name]]
            ink = "white" if colour in _DARK_COLOURS else "black"
            axes.bar_label(bars, figures, label_type="center", size=8.5, color=ink)
        axes.set(xlim=(0, widest), xlabel="share of the time")
        axes.xaxis.set_major_formatter(PercentFormatter(1))
        axes.grid(False)
    return legend(picture, {name: {"facecolor": colour} for name, colour in colours.items()})


def ratios(points: pd.DataFrame, title: str) -> Chart:
    """Draw ratios with their intervals, for several series in each row.

    `points` has the columns series, label, ratio, low, high and rounds, and the row's number in `place`.
    """
    labels = [wrapped(label) for label in points.groupby("place").label.first()]
    styles = theme.series_styles(points.series)
    series_numbers, _ = points.series.factorize()
    offsets = 0.6 * ((series_numbers + 0.5) / len(styles) - 0.5)  # They keep a row's series apart.
    points = points.assign(y=points.place + offsets)
    with_interval = points[points.rounds >= MIN_ROUNDS]
    colours = [styles[name]["color"] for name in with_interval.series]
    values = [1, *points.ratio]

    with canvas(title, 1.6 + len(labels) * max(0.4, 0.12 * len(styles)), labels) as (picture, axes):
        axes.hlines(with_interval.y, with_interval.low, with_interval.high, colours)
        _markers(axes, points, x="ratio", by="series", styles=styles, size=28)
        axes.axvline(1, color="black", linewidth=0.7, linestyle=":")
        unit = "speed against the run's own baseline, with 95% interval"
        fit_axis(axes, "x", values, unit, log=max(values) / min(values) > 4)
    return legend(picture, styles)


# Charts of lines


def chart(
    data: pd.DataFrame, x: str, y: str, series: str | None = None, *, title: str, log_x: bool | None = None
) -> Chart | Text:
    """Draw lines from three columns of any DataFrame. Their names label the axes, and "s" is a time."""
    names = data[series] if series else y
    points = pd.DataFrame({"series": names, "x": data[x], "y": data[y]}).dropna()
    if points.empty:
        return say(NOTHING)
    return _lines(points.reset_index(drop=True), title, x, y, log_x)


def sweep(measurement: Measurement) -> Chart:
    """Draw a line for each family of cases, along the experiment's axis."""
    design = measurement.design
    cases = [(case.name, _flagged(design, case.name, case.family or design.name), case.x) for case in design.cases]
    values = trials(measurement).value.reset_index(name="y")
    points = pd.DataFrame(cases, columns=["case", "series", "x"]).merge(values)
    return _lines(points, _title(measurement), design.axis, design.unit)


def sweep_with_fit(measurement: Measurement) -> Chart:
    """Draw the sweep, and the Universal Scalability Law's curve if that fits."""
    picture = sweep(measurement)
    fit = scaling(measurement)
    if fit and fit.fits:
        (axes,) = picture.figure.axes
        clients = np.geomspace(axes.dataLim.xmin, axes.dataLim.xmax, 100)
        curve = axes.plot(clients, fit.at(clients), "--", color="black", linewidth=1)
        axes.legend(curve, ["USL fit"], frameon=False)
    return picture


def course(measurement: Measurement) -> Chart:
    """Draw each step's rate against the work done so far."""
    design = measurement.design
    timed = pd.DataFrame({"case": [case.name for case in design.cases]}).merge(steps(measurement))
    done = timed.groupby(["case", "round"]).work.cumsum()
    points = pd.DataFrame({"series": timed.case, "x": done, "y": timed.work / timed.seconds})
    x_label = f"{design.unit.removesuffix('/s')} so far"
    return _lines(points[points.y > 0], _title(measurement), x_label, design.unit, log_x=False)


def _lines(points: pd.DataFrame, title: str, x_label: str, unit: str, log_x: bool | None = None) -> Chart:
    """Draw each series through the centres of its trials. `points` has the columns series, x and y."""
    points = points.astype({"series": str, "x": float, "y": float})
    centres = points.groupby(["series", "x"]).y.agg(_centre).reset_index()
    marked = centres[centres.groupby("series").x.transform("size") <= _MOST_MARKERS]
    styles = theme.series_styles(points.series)
    palette = {name: style["color"] for name, style in styles.items()}
    keys: dict[str, Style] = {name: {"color": colour, "ls": "-"} for name, colour in palette.items()}
    for name in set(marked.series):
        keys[name] |= styles[name]

    with canvas(title, 4.3) as (picture, axes):
        for name, line in centres.groupby("series"):
            axes.plot(line.x, line.y, color=palette[name])
        if not marked.empty:
            _markers(axes, marked, x="x", by="series", styles=styles, size=22)
        if len(points) > len(centres):
            axes.scatter(points.x, points.y, s=12, c=points.series.map(palette), linewidth=0, alpha=0.35)
            keys["one trial"] = {"marker": ".", "color": GREY, "alpha": 0.6}
        fit_axis(axes, "x", points.x, x_label, log_x)
        fit_axis(axes, "y", points.y, unit)
    return legend(picture, keys)


def _centre(values: pd.Series) -> float:
    """Average as a finding does. That takes logarithms, and so needs values above zero."""
    if values.min() > 0:
        return estimate(values).centre
    return values.mean()


def over_time(data: pd.DataFrame, title: str) -> Chart | Text:
    """Draw a panel for each column that has values, against the index. The first panel is the main one."""
    data = data.astype(float).dropna(axis=1, how="all")
    if data.empty:
        return say(NOTHING)
    minor_panels = len(data.columns) - 1
    heights = [2] + [1] * minor_panels
    colours = [SERIES[0]] + [GREY] * minor_panels
    with canvas(title, 1 + 0.95 * sum(heights)) as (picture, single_axes):
        single_axes.remove()
        panels = picture.figure.subplots(len(heights), sharex=True, height_ratios=heights, squeeze=False)[:, 0]
        for axes, (name, values), colour in zip(panels, data.items(), colours, strict=True):
            axes.plot(values.dropna(), color=colour)
            fit_axis(axes, "y", values, "", log=False, few=True)
            axes.set_title(str(name), loc="left", size=9.5)
        fit_axis(panels[-1], "x", data.index, str(data.index.name), log=False)
    return picture


# What the charts share


def _title(measurement: Measurement) -> str:
    missing = Counter(problem.verdict for problem in measurement.problems.values())
    if not missing:
        return measurement.design.title
    counts = " and ".join(f"{count} {verdict}" for verdict, count in missing.items())
    return f"{measurement.design.title} ({counts} not shown)"


def _flagged(design: Design, name: str, label: str) -> str:
    """Put a warning sign before the label if the case of this name risks data."""
    if any(case.risk for case in design.cases if case.name == name):
        return f"⚠ {label}"
    return label


def _has_two_lines(labels: list[str]) -> bool:
    return any("\n" in label for label in labels)


def _markers(axes: Axes, points: pd.DataFrame, x: str, by: str, styles: dict[str, Any], size: int) -> None:
    """Mark each point at its columns `x` and y, in the style that its column `by` names."""
    for name, group in points.groupby(by, sort=False):
        style = styles[name]
        fill = style.get("mfc", style["color"])
        axes.scatter(group[x], group.y, size, color=fill, marker=style["marker"], ec=style["color"], lw=1, zorder=3)
