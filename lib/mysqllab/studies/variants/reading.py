"""Variants as people write them in a cell or a profile."""

import zlib
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np

from mysqllab.connection.session import Session
from mysqllab.data import column
from mysqllab.errors import BadInput, unknown
from mysqllab.inputs.pasted import naming, statements
from mysqllab.inputs.sql.script import Script, Statement, require_size
from mysqllab.sql import names
from mysqllab.sql.grammar import QUERIES
from mysqllab.sql.tokens import key_at
from mysqllab.studies.variants.values import Values
from mysqllab.workloads.clients.work import Work

_MOST_VARIANTS = 100
_KEYS = ("sql", "setup")


@dataclass(frozen=True)
class Variant:
    """One way to write some SQL."""

    name: str
    setup: list[Statement]  # These run before each of its trials, off the clock.
    sql: list[Statement]
    kinds: dict[str, column.ColumnKind]  # What makes the values of each :name.
    work: Work  # Its SQL, as concurrent clients run it.

    @property
    def placeholders(self) -> set[str]:
        """Each :name in its SQL, without the colon."""
        return {name for statement in self.work.statements for name in statement.bound}

    @property
    def session_setup(self) -> list[Statement]:
        """The part of its set-up whose effect ends with the connection, so that each of its clients has to run it."""
        return [statement for statement in self.setup if _sets_session_state(statement)]

    def with_values(self, db: Session, seed: int, draw: int) -> list[str]:
        """Its statements with a value for each :name. Every variant gets the same values for the same `draw`."""
        literals = {name: _literal(db, _drawn_value(name, kind, seed, draw)) for name, kind in self.kinds.items()}
        texts = []
        for statement in self.work.statements:
            text, *after_each_name = statement.variants[0]
            for name, following_text in zip(statement.bound, after_each_name, strict=True):
                text += literals[name] + following_text
            texts.append(text)
        return texts


def read_variants(given: Mapping[str, Any], values: Values) -> list[Variant]:
    """Reads the notebook's `variants` parameter. An error names the variant that is at fault."""
    if not isinstance(given, Mapping) or not given:
        raise BadInput("`variants` must map at least one name to its SQL.")
    if len(given) > _MOST_VARIANTS:
        raise BadInput(
            f"There are {len(given):,} variants, and the limit is {_MOST_VARIANTS}. Compare fewer at a time."
        )
    require_size(len(str(list(given.values()))))
    variants = []
    for name, written in given.items():
        with naming(f"The variant “{name}”"):
            variants.append(_read_variant(str(name), written, values))
    return variants


def _read_variant(name: str, written: Any, values: Values) -> Variant:
    parts = written if isinstance(written, Mapping) else {"sql": written}
    for key in parts:
        if key not in _KEYS:
            raise unknown("key", key, _KEYS)
    script = Script()  # Both parts share it, since a sql_mode that the set-up sets changes how the SQL reads.
    setup = statements(parts.get("setup"), "Its set-up", script)
    sql = statements(parts.get("sql"), "Its SQL", script)
    if not sql:
        raise BadInput("It has no statement. Give it SQL, or a mapping with `sql` and `setup`.")
    if any(statement.verb == "CREATE" and key_at(statement.tokens, 1) == "TEMPORARY" for statement in setup):
        raise BadInput("Its set-up makes a temporary table, which its clients could not see. Make an ordinary one.")
    if values.queries:  # Any :name may turn out to be a column of one of them.
        values.expect([mark.text for statement in sql for mark in names.marks(statement.text, ())])
    kinds = dict(values.kinds)
    return Variant(name, setup, sql, kinds, Work([statement.text for statement in sql], kinds))


def _sets_session_state(statement: Statement) -> bool:
    if statement.verb in ("SET", "USE", "PREPARE"):
        return True
    return statement.verb in (*QUERIES, "DO") and bool(names.variables(statement.tokens))


def _drawn_value(name: str, kind: column.ColumnKind, seed: int, draw: int) -> Any:
    # Made-up values must be independent from name to name. Real ones share a seed, so that they come from one row.
    salt = 0 if kind.is_real else zlib.crc32(name.encode())
    rng = np.random.default_rng([seed, salt, draw])
    return kind.make(rng, np.array([draw]))[0].as_py()


def _literal(db: Session, value: Any) -> str:
    if isinstance(value, bytes):
        return f"X'{value.hex()}'"
    return str(db.wire.escape(value))
