"""What `Lab.variants` returns: the reader's variants, tried once each, and ready to be measured."""

import zlib
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass, field
from decimal import Decimal
from functools import partial
from typing import Any

import numpy as np
import pandas as pd

from mysqllab.connection.session import Session, quoted
from mysqllab.connection.variables import status
from mysqllab.errors import BadInput, Rejected, Unavailable
from mysqllab.results.metrics import METRICS
from mysqllab.servers.base import Server
from mysqllab.servers.scratch import Object
from mysqllab.sql import guard
from mysqllab.sql.tokens import verb
from mysqllab.views.experiment import Experiment
from mysqllab.views.numbers import number
from mysqllab.views.tables import Table, table
from mysqllab.views.text import Text, answer, listed, say
from mysqllab.workloads.case import Case
from mysqllab.workloads.clients.driver import Clients
from mysqllab.workloads.pasted.reading import Variant, statements
from mysqllab.workloads.pasted.snapshot import Snapshot

_DRAWS = 5
_WRITTEN = METRICS["rows_written"].reads.split()
_TOO_LONG = (3024, 1969)
_PLAN = {"table": "table", "type": "access", "key": "index", "rows": "estimated rows", "Extra": "notes"}
_MADE: dict[str, set[Object]] = {}  # by scratch schema, so that running the cell again starts afresh


@dataclass
class Tried:
    results: list[Any] = field(default_factory=list)  # for each draw, the count and digest of its last result
    plans: list[pd.DataFrame] = field(default_factory=list)
    warnings: dict[int, str] = field(default_factory=dict)
    tables: Any = None  # their checksums afterwards
    repeats: bool = True
    changed: float = 0  # InnoDB rows a run


@contextmanager
def _naming(what: str) -> Iterator[None]:
    try:
        yield
    except (Rejected, Unavailable) as error:
        hint = " Raise `time_limit` if it may take longer." * (getattr(error, "code", 0) in _TOO_LONG)
        raise Rejected(f"{what} failed: {str(error).rstrip('.')}.{hint}", getattr(error, "code", 0)) from None
    except BadInput as error:
        raise BadInput(f"{what}: {error}") from None


def _digest(rows: Sequence[tuple[Any, ...]]) -> tuple[int, int]:
    """The same for the same rows in any order, and for 2, 2.0 and 2.00."""
    plain = (tuple(float(f"{v:.12g}") if isinstance(v, float | Decimal) and v % 1 else v for v in row) for row in rows)
    texts = (repr([int(v) if isinstance(v, float | Decimal) and not v % 1 else v for v in row]) for row in plain)
    return len(rows), sum(zlib.crc32(text.encode()) for text in texts)


def _run(db: Session, sql: str) -> tuple[tuple[int, int] | None, int]:
    """What it returned, or how many rows it changed."""
    rows = db.rows(sql)
    return (_digest(rows), 0) if db.cursor.description else (None, db.cursor.rowcount)


class Variants:
    def __init__(
        self,
        servers: dict[str, Server],
        variants: list[Variant],
        setup: str | Sequence[str],
        schema: str,
        time_limit: float,
        seed: int,
    ) -> None:
        if not time_limit > 0:
            raise BadInput(f"time_limit must be above 0 seconds, not {time_limit!r}.")
        self._servers, self._variants, self._seed = servers, variants, seed
        self._schema, self._time_limit = schema, time_limit
        self._snapshots: dict[str, Snapshot] = {}
        self._tried: dict[tuple[str, str], Tried] = {}
        self._shared = [] if schema else statements(setup, "`setup`")
        copies = {target: self._check(server) for target, server in servers.items()}
        for target, server in servers.items():
            with server.turn():
                self._prepare(target, copies[target])

    def _check(self, server: Server) -> bool:
        """Returns whether the set-up copies from another schema."""
        schemas = {name.lower() for (name,) in server.admin.rows("SHOW DATABASES")}
        others = schemas - {server.scratch.name.lower(), "information_schema"}
        check = guard.read_only if self._schema else partial(guard.in_scratch, other_schemas=others)
        for variant in self._variants:
            with _naming(f"The variant “{variant.name}”"):
                for statement in [*variant.setup, *variant.work.sql]:
                    check(statement)
        with _naming("The set-up"):
            return True in [guard.in_scratch(statement, others, may_copy=True) for statement in self._shared]

    def _prepare(self, target: str, copies: bool) -> None:
        server = self._servers[target]
        scratch = server.scratch
        scratch.drop(_MADE.pop(scratch.name, set()))
        before = scratch.objects()
        # At REPEATABLE READ, INSERT … SELECT would lock every row that it reads in someone's real table.
        unlocked = ["SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED"] * copies
        try:
            with server.connect() as db, _naming("The set-up"):
                for statement in [*unlocked, *self._shared, "COMMIT"]:
                    db.execute(statement)
            made = scratch.objects() - before
            with server.connect() as db:
                for name in sorted(name for kind, name in made if kind == "TABLE"):
                    db.execute(f"ANALYZE LOCAL TABLE {quoted(name)}")
                if not self._schema and any(v.setup or self._writes(target, v) for v in self._variants):
                    self._snapshots[target] = Snapshot(db, made, self._shared)
            for variant in self._variants:
                existing = scratch.objects()
                with server.connect() as db, _naming(f"The variant “{variant.name}”"):
                    self._tried[target, variant.name] = self._try(target, variant, db)
                scratch.drop(scratch.objects() - existing)
        finally:
            _MADE[scratch.name] = scratch.objects() - before

    def _fence(self, target: str) -> list[str]:
        """What a connection runs first."""
        if not self._schema:
            return []
        limit = f"max_execution_time = {max(round(self._time_limit * 1000), 1)}"
        if "max_execution_time" not in self._servers[target].defaults:  # MariaDB
            limit = f"max_statement_time = {float(self._time_limit)}"
        waits = f"lock_wait_timeout = {max(round(self._time_limit), 1)}"
        return [f"USE {quoted(self._schema)}", "SET SESSION TRANSACTION READ ONLY", f"SET {limit}, {waits}"]

    def _start(self, target: str, variant: Variant, db: Session) -> None:
        if snapshot := self._snapshots.get(target):
            snapshot.restore(db)
        for statement in [*self._fence(target), *variant.setup]:
            db.execute(statement)

    def _drawn(self, variant: Variant, db: Session, draw: int) -> list[str]:
        """Its statements with values in them: the same values for every variant."""
        literals = {}
        for name, kind in variant.kinds.items():
            rng = np.random.default_rng([self._seed, zlib.crc32(name.encode()), draw])
            value = kind.make(rng, np.array([draw]))[0].as_py()
            literals[name] = f"X'{value.hex()}'" if isinstance(value, bytes) else db.wire.escape(value)
        texts = []
        for statement in variant.work.statements:
            values = [*(literals[name] for name in statement.bound), ""]
            texts.append("".join(text + value for text, value in zip(statement.variants[0], values, strict=True)))
        return texts

    def _writes(self, target: str, variant: Variant) -> bool:
        """Asked of the server, since a function or procedure can write too."""
        with self._servers[target].connect() as db, suppress(Rejected, Unavailable):
            for statement in ["SET SESSION TRANSACTION READ ONLY", *self._drawn(variant, db, 0)]:
                if verb(statement) not in ("SELECT", "WITH", "SET", "BEGIN", "COMMIT"):
                    return True
                db.execute(statement)
            return False
        return True

    def _try(self, target: str, variant: Variant, db: Session) -> Tried:
        self._start(target, variant, db)
        tried, snapshot = Tried(), self._snapshots.get(target)
        has_values = any(statement.bound for statement in variant.work.statements)
        changed, server = 0, self._servers[target]
        before = sum(status(server.admin, *_WRITTEN).values())
        for draw in range(_DRAWS if has_values else 1):
            result = None
            for statement in self._drawn(variant, db, draw):
                if not draw and verb(statement) in ("SELECT", "WITH", "INSERT", "REPLACE", "UPDATE", "DELETE"):
                    with suppress(Rejected):  # if the statement is at fault, running it gives the better message
                        tried.plans.append(db.query(f"EXPLAIN FORMAT=TRADITIONAL {statement}"))
                db.wire.take_warnings()
                returned, count = _run(db, statement)
                result, changed = returned or result, changed + count
                tried.warnings |= db.wire.take_warnings()
            tried.results.append(result)
        if db.in_transaction:
            raise BadInput("it leaves a transaction open. End it with COMMIT or ROLLBACK.")
        written = sum(status(server.admin, *_WRITTEN).values()) - before
        tried.changed = min(changed, written) / len(tried.results)
        if snapshot:
            tried.tables = snapshot.checksums(db)
            if not has_values:
                tried.repeats = self._repeats(variant, db, changed)
        return tried

    def _repeats(self, variant: Variant, db: Session, changed: int) -> bool:
        """Whether a second run does the work of the first. That of a DELETE or an ALTER does not."""
        try:
            again = sum(_run(db, statement)[1] for statement in variant.work.sql)
        except Rejected:
            return False
        return again == changed and not any(verb(s) in ("ALTER", "TRUNCATE", "OPTIMIZE") for s in variant.work.sql)

    def _once(self, variant: Variant, db: Session) -> int:
        with db.untimed():
            texts = self._drawn(variant, db, 0)
        for statement in texts:
            db.execute(statement)
        return 1

    def cases(self, clients: int, seconds: float, target: str = "") -> list[Case]:
        """One for each variant. Its work is the number of times that the whole variant ran."""
        cases, once = [], not all(tried.repeats for tried in self._tried.values())
        for variant in self._variants:
            warnings = [code for (_, name), own in self._tried.items() if name == variant.name for code in own.warnings]
            sets = [sql for sql in variant.setup if verb(sql) == "SET"]
            session = [*self._fence(target), *sets] if target in self._servers else []
            load = Clients(variant.work, clients, seconds, setup=session, prepared=False)
            run = partial(self._once, variant) if once else load
            cases.append(
                Case(variant.name, run, setup=partial(self._start, target, variant), warnings=warnings, target=target)
            )
        return cases

    def plans(self) -> Table:
        """What EXPLAIN says of each statement, for the first values drawn."""
        several, rows = len(self._servers) > 1, []
        for (target, name), tried in self._tried.items():
            for plan in tried.plans:
                for step in plan.reindex(columns=list(_PLAN)).rename(columns=_PLAN).to_dict("records"):
                    rows.append({"variant": name} | ({"server": target or "own"} if several else {}) | step)
        return table(pd.DataFrame(rows).convert_dtypes())

    def remarks(self) -> Text:
        """Whether the variants do the same thing, and whatever else the reader should know before the timings."""
        first, lines = self._variants[0].name, []
        own = {name: tried for (target, name), tried in self._tried.items() if not target}
        if other_rows := [name for name, tried in own.items() if tried.results != own[first].results]:
            counts = {name: sum(result[0] for result in own[name].results if result) for name in own}
            wording = "⚠ **The variants return different rows.** {names} did not match “{first}” (rows: {counts})."
            shown = ", ".join(f"{counts[name]:,}" for name in other_rows) + f" against {counts[first]:,}"
            lines.append(say(wording, names=listed(other_rows), first=first, counts=shown))
        if other_tables := [name for name, tried in own.items() if tried.tables != own[first].tables]:
            wording = "⚠ **The variants leave different rows in the tables.** {names} did not leave what “{first}” did."
            lines.append(say(wording, names=listed(other_tables), first=first))
        if not lines and len(own) > 1:
            empty = all(result and not result[0] for result in own[first].results)
            wording = "Tried with the same values, the variants returned and left the same rows, in whatever order."
            lines.append(say("⚠ No variant returned any row, so check the data and the values." if empty else wording))
        if elsewhere := [name for (_, name), tried in self._tried.items() if tried.results != own[name].results]:
            lines.append(say("⚠ **The servers return different rows** for {names}.", names=listed(elsewhere)))
        if "SET" in map(verb, self._shared):
            lines.append(say("The SET statements in `setup` held for `setup` alone. A variant needs them in its own."))
        if once := [name for name, tried in own.items() if not tried.repeats]:
            wording = "A second run of {names} would not do the same work, so each trial is one run on one connection."
            lines.append(say(wording, names=listed(once)))
        for name, tried in own.items():
            lines += [say("“{name}” warns: {text}", name=name, text=text) for text in tried.warnings.values()]
        return answer("{lines}", lines=lines or "There is one variant, so nothing is compared.")

    def caveats(self, result: Experiment) -> Text | None:
        """A warning for each variant that changed far fewer rows a run in the trials than when it was first tried."""
        metrics = result.metrics
        lines, changed = [], metrics.rows_written / metrics.work
        for case in result.outcome.design.cases:
            tried = self._tried.get((case.target, case.family or case.name))
            if tried and changed[case.name] < tried.changed / 2:
                wording = (
                    "⚠ **“{name}” ran out of rows to change**, so its rate is mostly that of finding none: {now} rows "
                    "a run, against {first} at first. Give it more data or fewer `seconds`."
                )
                now, first = number(changed[case.name], 2), number(tried.changed, 2)
                lines.append(say(wording, name=case.name, now=now, first=first))
        return answer("{lines}", lines=lines) if lines else None
