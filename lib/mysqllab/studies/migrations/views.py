"""The reports on a migration's statements, as a table and as a sentence for each harm."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

from mysqllab.analysis.scale import Range
from mysqllab.studies.migrations.report import Cost, StatementReport, ValueChange
from mysqllab.views.numbers import MISSING, byte_size, duration
from mysqllab.views.tables import Table, table
from mysqllab.views.text import plural, shortened

_LONGEST_IN_A_SENTENCE = 100
_LONGEST_IN_A_TABLE = 160

type HarmKind = Literal["error", "data", "broken", "stall"]


@dataclass(frozen=True)
class Harm:
    kind: HarmKind
    table: str  # the one that it is about, or empty
    sentence: str
    sql: str = ""  # for data and errors, a SELECT that finds the rows; for a stall, the safer form
    count: int | None = None  # of the rows or values
    intended: bool = False  # it is what an UPDATE or DELETE asks for


def harms(reports: Sequence[StatementReport]) -> list[Harm]:
    return [harm for report in reports for harm in _harms_of(report)]


def _harms_of(report: StatementReport) -> Iterator[Harm]:
    statement = named(report)
    first_table = next(iter(report.tables), "")
    if report.error:
        yield Harm("error", first_table, f"{statement} fails on the dump, with {report.error}.")
    for violation in report.violations:
        kind: HarmKind = "error" if report.error else "data"
        sentence = f"{statement} meets {plural(violation.count, 'bad row')} in {violation.table}: {violation.what}."
        yield Harm(kind, violation.table, sentence, violation.select, violation.count)
    for change in report.losses:
        sentence = f"{statement} {described(change)}."
        yield Harm("data", change.table, sentence, change.select, change.count, change.intended)
    for item in report.broken:
        sentence = f"{statement} leaves the {item.kind} {item.name} broken: {item.error.rstrip('.')}."
        yield Harm("broken", first_table, sentence)
    if report.stalls and report.cost:
        how = "blocks" if report.blocks else "may hold up"
        stall = worded(report.cost, "stall_seconds")
        size = f"at {plural(report.cost.rows, 'row')}" if report.cost.basis != "dump" else "even on the dump"
        sentence = f"{statement} {how} writes to {', '.join(report.tables)} for {stall}, {size}."
        yield Harm("stall", first_table, sentence, report.safer)


def doubts(reports: Sequence[StatementReport]) -> list[str]:
    """A sentence for each statement about which the evidence is not enough."""
    return [f"{named(report)} is not shown to be safe: {report.unknown}." for report in reports if report.unknown]


def named(report: StatementReport) -> str:
    text = f"“{shortened(report.text, _LONGEST_IN_A_SENTENCE)}”"
    if report.count > 1:
        return f"A run of {report.count:,} writes like {text}"
    return text


def described(change: ValueChange) -> str:
    """A change as the rest of a sentence about its statement, such as "loses 100 values of orders.label"."""
    if not change.column:
        verb = "deletes" if change.kind == "deleted" else "moves"
        return f"{verb} {plural(change.count, 'row')} of {change.table}"
    values = f"{plural(change.count, 'value')} of {change.table}.{change.column}"
    if change.kind == "lost":
        return f"destroys data: {values} {'is' if change.count == 1 else 'are'} lost"
    return {"altered": "alters", "filled": "fills in", "moved": "moves"}[change.kind] + f" {values}"


def worded(cost: Cost | None, name: Literal["seconds", "disk_bytes", "stall_seconds"]) -> str:
    """One of a cost's quantities, with as much of its range as is known."""
    quantity: Range | None = getattr(cost, name, None)
    if not cost or not quantity:
        return MISSING

    def show(value: float) -> str:
        return byte_size(value) if name == "disk_bytes" else duration(value, 2)

    if cost.basis == "dump":
        return show(quantity.estimate)
    if cost.basis == "at least":
        return f"at least {show(quantity.low)}"
    return f"{show(quantity.estimate)} ({show(quantity.low)} to {show(quantity.high)})"


def statements_table(reports: Sequence[StatementReport]) -> Table:
    """A row for each statement, but for those that touch no table and do nothing of note, such as SET or COMMIT."""
    shown = [report for report in reports if report.tables or not report.ran or _effects(report)] or reports
    costs = [report.cost for report in shown]
    columns = {
        "statement": [_with_count(report) for report in shown],
        "algorithm": [report.algorithm or MISSING for report in shown],
        "blocks writes": ["yes" if report.blocks else "no" for report in shown],
        "timed on": [_size(cost) for cost in costs],
        "time": [worded(cost, "seconds") for cost in costs],
        "disk": [worded(cost, "disk_bytes") for cost in costs],
        "a writer's stall": [worded(cost, "stall_seconds") for cost in costs],
        "effect": ["; ".join(_effects(report)) or MISSING for report in shown],
    }
    return table({heading: cells for heading, cells in columns.items() if set(cells) != {MISSING}})


def _with_count(report: StatementReport) -> str:
    text = shortened(report.text, _LONGEST_IN_A_TABLE)
    if report.count > 1:
        return f"{report.count:,} × {text}"
    return text


def _size(cost: Cost | None) -> str:
    if not cost:
        return MISSING
    if cost.basis == "dump":
        return "the dump"
    return plural(cost.rows, "row")


def _effects(report: StatementReport) -> list[str]:
    if not report.ran:
        return ["not run"]
    if report.error:
        return ["fails"]
    effects = [described(change) for change in report.changes if change.count]
    effects += [f"leaves {violation.count:,} {violation.what}" for violation in report.violations]
    effects += [f"breaks the {item.kind} {item.name}" for item in report.broken]
    return effects
