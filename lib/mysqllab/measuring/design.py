"""Checking an experiment before any of it runs."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any

from mysqllab.data.rows import Rows
from mysqllab.errors import BadInput, unknown
from mysqllab.results.model import AFTER, BEFORE, CaseRecord, Design
from mysqllab.servers.options import Hardware, normalise
from mysqllab.workloads.case import Case


def _as_case(given: Case | Callable[..., Any]) -> Case:
    if isinstance(given, Case):
        return given
    if callable(given) and hasattr(given, "__name__"):
        return Case(given.__name__, given)
    raise BadInput(f"{given!r} is not a case. Give a function, or Case(name, run).")


def design_for(
    name: str,
    given: Sequence[Case | Callable[..., Any]],
    title: str,
    unit: str,
    axis: str,
    rows: Rows | None,
    into: str | None,
    seconds: float | None,
) -> tuple[list[Case], Design]:
    cases = [_as_case(case) for case in given]
    names = [case.name for case in cases]
    if not cases or len(set(names)) < len(names) or not all(isinstance(n, str) and n for n in [name, *names]):
        raise BadInput(f"An experiment needs a name and at least one case, each with a name of its own; got {names}.")
    if unit != "s" and not unit.endswith("/s"):
        raise BadInput(f"The unit must be 's' for a duration, or a rate such as 'rows/s'; got {unit!r}.")
    if not isinstance(rows, Rows | None) or (rows is None and (into or seconds)):
        raise BadInput("`into` and `seconds` apply to the rows that a trial takes. Give rows=Rows(count, columns).")
    if seconds is not None and (unit == "s" or not seconds > 0):
        raise BadInput("`seconds` is a time box for a rate. It must be above 0, with a unit such as 'rows/s'.")
    for case in cases:
        if case.baseline not in (None, *names):
            raise unknown("baseline", case.baseline, names)
        if axis and case.x is None:
            raise BadInput(f"The case {case.name!r} has no place on the axis {axis!r}. Give it x=...")
        if isinstance(case.run, Mapping) and {BEFORE, AFTER} & set(case.run):
            raise BadInput(f"The step names {BEFORE} and {AFTER} are taken. Choose others.")
        Hardware.check(case.hardware, "hardware")
    records = tuple(
        CaseRecord(
            c.name, c.baseline or names[0], c.family, c.x, c.risk, normalise(c.settings), dict(c.hardware), c.target
        )
        for c in cases
    )
    return cases, Design(name, title or name, unit, records, axis, len(rows) if rows is not None else None, seconds)
