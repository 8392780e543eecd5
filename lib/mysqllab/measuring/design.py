"""Checking an experiment before any of it runs, and fitting it to what its servers allow."""

from collections.abc import Callable, Collection, Sequence
from dataclasses import replace
from typing import Any

from mysqllab.data.rows import Rows
from mysqllab.errors import BadInput, unknown
from mysqllab.measuring.pool import needs_new_data_directory
from mysqllab.measuring.trial import Rules
from mysqllab.results.model import AFTER, BEFORE, SAMPLED, CaseRecord, Design
from mysqllab.servers.base import Server
from mysqllab.servers.options import Hardware, normalise
from mysqllab.sql.tokens import key_at, tokens
from mysqllab.workloads.actions import listed
from mysqllab.workloads.case import Case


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
    """Check the arguments of `Lab.measure`. Return the cases, and the record of the experiment that results store."""
    cases = [_as_case(case) for case in given]
    names = [case.name for case in cases]
    all_are_text = all(isinstance(text, str) and text for text in [name, *names])
    if not cases or not all_are_text or len(set(names)) < len(names):
        raise BadInput(f"An experiment needs a name and at least one case, each with a name of its own; got {names}.")
    _check_unit_and_rows(unit, rows, into, seconds)
    for case in cases:
        _check_case(case, names, axis)
    records = tuple(_record(case, default_baseline=names[0]) for case in cases)
    row_count = None if rows is None else len(rows)
    return cases, Design(name, title or name, unit, records, axis, row_count, seconds)


def _as_case(given: Case | Callable[..., Any]) -> Case:
    if isinstance(given, Case):
        return given
    if callable(given) and hasattr(given, "__name__"):
        return Case(given.__name__, given)
    raise BadInput(f"{given!r} is not a case. Give a function, or Case(name, run).")


def _check_unit_and_rows(unit: str, rows: Rows | None, into: str | None, seconds: float | None) -> None:
    if unit != "s" and not unit.endswith("/s"):
        raise BadInput(f"The unit must be 's' for a duration, or a rate such as 'rows/s'; got {unit!r}.")
    if not isinstance(rows, Rows | None) or (rows is None and (into or seconds)):
        raise BadInput("`into` and `seconds` apply to the rows that a trial takes. Give rows=Rows(count, columns).")
    if seconds is not None and (unit == "s" or not seconds > 0):
        raise BadInput("`seconds` is a time box for a rate. It must be above 0, with a unit such as 'rows/s'.")


def _check_case(case: Case, names: list[str], axis: str) -> None:
    if case.baseline is not None and case.baseline not in names:
        raise unknown("baseline", case.baseline, names)
    if axis and case.x is None:
        raise BadInput(f"The case {case.name!r} has no place on the axis {axis!r}. Give it x=...")
    if {BEFORE, AFTER, SAMPLED} & set(case.workload.step_names()):
        raise BadInput(f"The step names {BEFORE}, {AFTER} and {SAMPLED} are taken. Choose others.")
    Hardware.check(case.hardware, "hardware")


def _record(case: Case, default_baseline: str) -> CaseRecord:
    return CaseRecord(
        name=case.name,
        baseline=case.baseline or default_baseline,
        family=case.family,
        x=case.x,
        risk=case.risk,
        settings=normalise(case.settings),
        hardware=dict(case.hardware),
        target=case.target,
        rows=case.rows,
    )


def _demands(cases: list[Case]) -> list[tuple[int, int]]:
    """Return the connections and the prepared statements that each group of concurrent clients needs."""
    return [demand for case in cases for demand in case.workload.demands()]


def fit_protocol(cases: list[Case], servers: dict[str, Server]) -> tuple[list[Case], str]:
    """Return the cases as they can run, with a note if they had to change.

    If one case would pass a limit on prepared statements that we cannot raise, all use text, so that they compare.
    """
    for target, server in servers.items():
        demands = _demands([case for case in cases if case.target == target])
        if server.can_reconfigure or not demands:
            continue
        spare_connections = server.spare_connections()
        # A case that needs too many connections is skipped anyway.
        needed = max((statements for connections, statements in demands if connections <= spare_connections), default=0)
        if needed > max(server.spare_statements(), 0):
            note = (
                f"Every case used the text protocol: {needed:,} prepared statements would come too close to this "
                "server's max_prepared_stmt_count."
            )
            return [replace(case, run=case.workload.unprepared()) for case in cases], note
    return cases, ""


def to_slice(
    cases: list[Case], asked: bool | Collection[str], servers: dict[str, Server], rules: Rules
) -> tuple[str, ...]:
    """Name the cases that will take turns in slices: those asked for, or none if they cannot all be open at once."""
    chosen = _asked_for(cases, asked)
    if not chosen:
        return ()
    _check_sliceable(chosen, cases[0].name, rules)
    if _demands(cases) and rules.workers.cluster_size:
        return ()  # A message to a cluster takes longer than a slice.
    for target, server in servers.items():
        on_server = [case for case in chosen if case.target == target]
        if on_server and not _fit_at_once(on_server, server):
            return ()
    return tuple(case.name for case in chosen)


def _asked_for(cases: list[Case], asked: bool | Collection[str]) -> list[Case]:
    if isinstance(asked, bool):
        return cases if asked else []
    names = [case.name for case in cases]
    for name in asked:
        if name not in names:
            raise unknown("case to slice", name, names)
    return [case for case in cases if case.name in asked]


def _check_sliceable(chosen: list[Case], default_baseline: str, rules: Rules) -> None:
    names = {case.name for case in chosen}
    for case in chosen:
        if needs_new_data_directory(case) or not case.workload.steady_seconds(rules.seconds):
            raise BadInput(
                f"The case {case.name!r} cannot be sliced. Give `rows` and `seconds`, or Clients with no rate."
            )
        if (case.baseline or default_baseline) not in names:
            raise BadInput(f"The case {case.name!r} is sliced and its baseline is not. Slice both, or neither.")
    statements = [action for action in listed(rules.setup) if isinstance(action, str)]
    if any(key_at(tokens(sql), 0) == "SET" for sql in statements):
        raise BadInput("In slices, `setup` runs once, on a connection of its own. Move its SET to each case's set-up.")


def _fit_at_once(cases: list[Case], server: Server) -> bool:
    """Return whether the server can hold all these cases' connections and prepared statements at the same time."""
    if not server.can_clone and any(case.apart for case in cases):
        return False
    demands = _demands(cases)
    connections = sum(case.connections for case in cases) + sum(count for count, _ in demands)
    statements = sum(count for _, count in demands)
    if connections > min(server.spare_connections(), server.announced_connections):
        return False
    return statements <= max(server.spare_statements(), 0)
