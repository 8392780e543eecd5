"""Tables: rounded, escaped, and with no NaN or row numbers."""

import html
from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from decimal import Decimal
from typing import Any

import pandas as pd

from mysqllab.analysis.findings import bottleneck_of, findings, mean_trials
from mysqllab.analysis.shares import CAUSES
from mysqllab.results.model import CaseRecord, Design, Finding, Measurement
from mysqllab.views import numbers
from mysqllab.views.bottlenecks import evidence
from mysqllab.views.markup import NO_MATH, Piece, escape_markdown
from mysqllab.views.numbers import MISSING
from mysqllab.views.text import format_value, listed

_EMPTY = "Nothing to show for this run."
_CLAIMS_LEGEND = (
    "Each figure is a ratio of speeds, and this run's has its 95% interval. A claim holds if this run shows the same "
    "effect, within a factor of two. A claim of no difference (1×) holds if the whole interval is within 10%."
)


@dataclass(frozen=True, repr=False)
class Table:
    cells: pd.DataFrame  # Each is already written as text.
    numeric: tuple[bool, ...]  # For each column, whether it is aligned to the right.
    caption: str = ""

    @property
    def pieces(self) -> tuple[Piece, ...]:
        """The table as a part of a Text."""
        return (Piece(self._repr_html_(), self.markdown, repr(self), is_block=True),)

    @property
    def markdown(self) -> str:
        if self.cells.empty:
            return _EMPTY
        alignments = ["--:" if is_numeric else ":--" for is_numeric in self.numeric]
        rows = [self.cells.columns, alignments, *self.cells.itertuples(index=False)]
        lines = [_markdown_row(row) for row in rows]
        for line in self.caption.splitlines():
            lines += ["", escape_markdown(line)]
        return "\n".join(lines)

    def __repr__(self) -> str:
        if self.cells.empty:
            return _EMPTY
        return self.cells.to_string(index=False)

    def _repr_html_(self) -> str:
        if self.cells.empty:
            return f"<p>{_EMPTY}</p>"
        head = self._html_row("th", self.cells.columns)
        body = "".join(self._html_row("td", row) for row in self.cells.itertuples(index=False))
        page = f'<table class="{NO_MATH}"><thead>{head}</thead><tbody>{body}</tbody></table>'
        if self.caption:
            caption = html.escape(self.caption).replace("\n", "<br>")
            page += f'<p class="{NO_MATH}" style="font-size:.85em;opacity:.8">{caption}</p>'
        return page

    def _html_row(self, tag: str, texts: Iterable[Any]) -> str:
        cells = []
        for text, is_numeric in zip(texts, self.numeric, strict=True):
            style = "text-align:right" if is_numeric else "text-align:left"
            if is_numeric and tag == "td":
                style += ";white-space:nowrap"
            cells.append(f'<{tag} style="{style}">{html.escape(str(text))}</{tag}>')
        return f"<tr>{''.join(cells)}</tr>"


def _markdown_row(texts: Iterable[Any]) -> str:
    cells = " | ".join(escape_markdown(str(text)) for text in texts)
    return f"| {cells} |"


def table(data: pd.DataFrame | Mapping[str, Any], caption: str = "") -> Table:
    """Show a DataFrame, or columns by name. A name may end in a format of `say`, as in "on disk:bytes"."""
    frame = pd.DataFrame(data).dropna(how="all").dropna(how="all", axis=1)
    if frame.index.name:
        frame = frame.reset_index()
    columns = []
    numeric = []
    for label, values in frame.items():
        heading, spec = _heading_and_format(str(label))
        columns.append(pd.Series([_cell(value, spec) for value in values], name=heading))
        numeric.append(pd.api.types.is_numeric_dtype(values))
    if not columns:
        return Table(pd.DataFrame(), (), caption)
    return Table(pd.concat(columns, axis=1), tuple(numeric), caption)


def _heading_and_format(label: str) -> tuple[str, str]:
    heading, _, spec = label.rpartition(":")
    if heading and spec and spec in numbers.FORMATS:
        return heading, spec
    return label, ""


def _cell(value: Any, spec: str) -> str:
    if isinstance(value, Decimal):
        value = float(value)
    if numbers.is_missing(value):
        return MISSING
    return format_value(value, spec)


def findings_table(measurement: Measurement) -> Table:
    """Show each case's rate or time, and its verdict against its baseline."""
    design = measurement.design
    pairs = zip(design.cases, findings(measurement), strict=True)
    cells = pd.DataFrame([_finding_row(design, case, finding) for case, finding in pairs])
    if len({case.baseline for case in design.cases}) == 1:
        cells = cells.drop(columns="baseline")
    if not cells.note.any():
        cells = cells.drop(columns="note")
    figures = (_value_heading(design), "relative speed", "95% interval", "rounds")
    risks = [f"⚠ {case.name}: {case.risk}." for case in design.cases if case.risk]
    caption = "\n".join(filter(None, [design.note, _timing_note(measurement), *risks]))
    return Table(cells, tuple(heading in figures for heading in cells.columns), caption)


def _value_heading(design: Design) -> str:
    return "time" if design.is_duration else design.unit


def _finding_row(design: Design, case: CaseRecord, finding: Finding) -> dict[str, str]:
    row = {
        "case": f"⚠ {case.name}" if case.risk else case.name,
        _value_heading(design): MISSING,
        "relative speed": MISSING,
        "95% interval": MISSING,
        "rounds": str(finding.rounds or MISSING),
        "verdict": finding.verdict,
        "bottleneck": MISSING,
        "baseline": "",
        "note": finding.reason,
    }
    if finding.value:
        write = numbers.duration if design.is_duration else numbers.number
        row[_value_heading(design)] = write(finding.value)
        row["bottleneck"] = finding.limit
    if finding.ratio:
        row["relative speed"] = numbers.times(finding.ratio)
    if finding.verdict != "baseline":
        row["baseline"] = finding.baseline
        if finding.low and finding.high:
            row["95% interval"] = numbers.times_range(finding.low, finding.high)
    return row


def _timing_note(measurement: Measurement) -> str:
    """Say which cases took turns. The others ran whole."""
    design = measurement.design
    samples = measurement.samples
    paused = set(samples.case[samples.metric == "paused_turns"])
    ways = {
        "took turns in slices of some milliseconds, so these are burst rates": set(design.sliced),
        "took paused turns: each had a server of its own, and only one ran at a time": paused,
    }
    sentences = []
    for way, chosen in ways.items():
        names = [case.name for case in design.cases if case.name in chosen]
        if len(names) == len(design.cases):
            sentences.append(f"The cases {way}.")
        elif names:
            sentences.append(f"{listed(names)} {way}.")
    return "\n".join(sentences)


def bottlenecks_table(measurement: Measurement) -> Table:
    """Show each measured case's bottleneck, and the shares of its time that point to it."""
    measured = mean_trials(measurement)
    cases = [case.name for case in measurement.design.cases if case.name in measured]
    bottlenecks = [bottleneck_of(measurement, case) for case in cases]
    shares = pd.DataFrame([found.shares for found in bottlenecks], columns=CAUSES, dtype=float).round(2)
    core_use = pd.Series([found.core_use for found in bottlenecks], dtype=float).round(2)
    columns = {
        "case": cases,
        "bottleneck": [found.name for found in bottlenecks],
        **{f"{name}:%": list(shares[name]) for name in CAUSES if shares[name].max() >= 0.05},
        "cores in use:%": list(core_use),
        "evidence": [evidence(measurement, case) for case in cases],
    }

    caption = ["Where each case's time went. A cause that stays under 5% in every case is left out."]
    if any(found.core_use for found in bottlenecks):
        caption.append("“Cores in use” is a share of those available to the server. From 85%, queries wait for one.")
    disturbed: dict[str, list[str]] = {}
    for case, found in zip(cases, bottlenecks, strict=True):
        for disturbance in found.disturbances:
            disturbed.setdefault(disturbance, []).append(case)
    for disturbance, names in disturbed.items():
        which = "every case" if names == cases else listed(names)
        caption.append(f"In {which}, {disturbance}.")
    return table(columns, "\n".join(caption))


def claims_table(scored: list[dict[str, Any]], credits: dict[str, str]) -> Table:
    """Show each published claim beside this run's ratio, and credit the sources."""
    cells = pd.DataFrame([_claim_row(claim) for claim in scored])
    sources = dict.fromkeys(claim["source"] for claim in scored)
    caption = [_CLAIMS_LEGEND, *(f"{source}: {credits[source]}." for source in sources)]
    return Table(cells, (False, True, True, False, False), "\n".join(caption))


def _claim_row(claim: dict[str, Any]) -> dict[str, str]:
    row = {
        "claim": claim["case"],
        "published": MISSING,
        "this run": numbers.ratio_with_interval(claim["ratio"], claim["low"], claim["high"]),
        "outcome": claim["outcome"],
        "source": claim["source"],
    }
    if claim["baseline"]:
        row["claim"] += f", against {claim['baseline']}"
    if claim["published"]:
        row["published"] = numbers.times(claim["published"])
    elif claim["value"]:
        row["published"] = f"{numbers.number(claim['value'])} {claim['unit']}"
    if claim["note"]:
        row["source"] += f": {claim['note']}"
    return row
