"""What fills a :name in the reader's SQL: a kind of made-up value, a list, or the rows of a SELECT."""

import ast
import re
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass, field
from datetime import date, timedelta
from typing import Any

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pymysql.converters import escape_timedelta

from mysqllab.connection.session import Session
from mysqllab.data import column
from mysqllab.errors import BadInput
from mysqllab.inputs.sql.script import Script, Statement
from mysqllab.sql.grammar import QUERIES, verb
from mysqllab.sql.tokens import tokens

_MOST_ROWS = 10_000  # Values are drawn from at most this many of a SELECT's rows.
_ASSUMED_BYTES = 100  # The width of a real value, which is needed before the values are known.


@dataclass(eq=False)
class _Pool:
    """Draws one name's values from a list of real ones. Pools of the same `group` draw from the same row."""

    values: pa.Array | None = None
    group: int = 0

    def __call__(self, rng: np.random.Generator, row_numbers: NDArray[np.int64]) -> pa.Array:
        if self.values is None:
            return pa.nulls(len(row_numbers), pa.int64())
        # The generator's state moves on from one name to the next, so drawing from it would pick different rows.
        # Instead each row's number is hashed, as in SplitMix64, with a salt from the generator's seed and the group.
        seed = rng.bit_generator.seed_seq.entropy  # type: ignore[attr-defined]
        salt = np.random.SeedSequence([*seed, self.group]).generate_state(1, np.uint64)
        hashes = (row_numbers.astype(np.uint64) + salt) * np.uint64(0x9E3779B97F4A7C15)
        hashes = (hashes ^ (hashes >> np.uint64(31))) * np.uint64(0xBF58476D1CE4E5B9)
        return self.values.take((hashes >> np.uint64(32)) % np.uint64(len(self.values)))


@dataclass
class Values:
    """The notebook's `values` parameter."""

    kinds: dict[str, column.ColumnKind] = field(default_factory=dict)  # What makes the values of each name.
    queries: dict[str, Statement] = field(default_factory=dict)  # The SELECTs, by their keys, such as "city, country".
    _pools: dict[str, _Pool] = field(default_factory=dict)

    @classmethod
    def read(cls, given: Mapping[str, Any] | str | None) -> "Values":
        """Reads the parameter. Its SELECTs fill their names only once `run_queries` is called."""
        if not isinstance(given, Mapping | str | None):
            raise BadInput("`values` must map names to generators, lists or SELECTs, or be one SELECT.")
        values = cls()
        if isinstance(given, Mapping):
            for key, source in given.items():
                values._add(str(key), source)
        elif given:
            values._add("", given)
        return values

    def _add(self, key: str, source: Any) -> None:
        names = _names_in(key)
        if isinstance(source, list | tuple):
            rows = source if len(names) > 1 else [[value] for value in source]
            self._fill(names, rows)
        elif isinstance(source, str) and verb(tokens(source)) in QUERIES:
            self.queries[key] = _one_statement(source)
            self.expect(names)
        else:
            self.kinds[key] = _made_up_kind(key, source)

    def expect(self, names: Collection[str]) -> None:
        """Gives an empty pool to each of these names that has no values yet, since a SELECT may fill it later."""
        for name in set(names) - self.kinds.keys():
            self._pools[name] = _Pool()
            self.kinds[name] = column.ColumnKind(_ASSUMED_BYTES, self._pools[name], is_real=True)

    def run_queries(self, db: Session, seed: int, needed: Collection[str]) -> None:
        """Fills the pools from a random sample of each SELECT's rows, and checks that each `needed` name has values."""
        for key, query in self.queries.items():
            rows = db.rows(f"SELECT * FROM (\n{query.text}\n) AS drawn ORDER BY RAND({seed:d}) LIMIT {_MOST_ROWS}")
            headings = [description[0] for description in db.cursor.description]
            # A key names the columns in their order. If it does not name them all, their headings count.
            names = _names_in(key)
            self._fill(names if len(names) == len(headings) else headings, rows)
        for name in sorted(needed):
            if name in self._pools and self._pools[name].values is None:
                raise BadInput(f"Nothing fills :{name}. Name it in `values`, or give a SELECT a column of that name.")

    def _fill(self, names: list[str], rows: Sequence[Any]) -> None:
        """Gives each name its column of the rows."""
        are_whole = all(isinstance(row, list | tuple) and len(row) == len(names) for row in rows)
        if not rows or not are_whole:
            raise BadInput(f"The values of {', '.join(names)} need at least one row, with {len(names)} in each.")
        self.expect(names)
        # The number of pools that are filled so far is a number that no earlier group has.
        group = len([pool for pool in self._pools.values() if pool.values is not None])
        for position, name in enumerate(names):
            if name in self._pools:
                self._pools[name].values = _as_array(name, [row[position] for row in rows])
                self._pools[name].group = group


def _names_in(key: str) -> list[str]:
    return re.findall(r"[^\s,]+", key)


def _one_statement(sql: str) -> Statement:
    statements = Script().split(sql)
    if len(statements) != 1:
        raise BadInput("SQL in `values` must be one SELECT.")
    return statements[0]


def _as_array(name: str, values: list[Any]) -> pa.Array:
    try:
        array = pa.array([_with_times_as_text(value) for value in values])
    except (pa.ArrowException, OverflowError):  # The types are mixed, or a number is too large. As text, all will do.
        array = pa.array([None if value is None else str(value) for value in values])
    if pa.types.is_nested(array.type):
        raise BadInput(f"The values of {name!r} must be plain ones. For rows of several, name them all: 'a, b'.")
    return array


def _with_times_as_text(value: Any) -> Any:
    if isinstance(value, timedelta):
        return escape_timedelta(value).strip("'")
    if isinstance(value, date):
        return str(value)
    return value


def _made_up_kind(name: str, source: Any) -> column.ColumnKind:
    """The kind of value that a text such as "integers(1, 1000)" names. The text is parsed, and never evaluated."""
    if isinstance(source, column.ColumnKind):
        return source
    try:
        call = ast.parse(str(source).strip(), mode="eval").body
        if isinstance(call, ast.Call) and ast.unparse(call.func) in column.__all__ and not call.keywords:
            make_kind = getattr(column, ast.unparse(call.func))
            kind: column.ColumnKind = make_kind(*map(ast.literal_eval, call.args))
            return kind
    except (SyntaxError, TypeError, ValueError):
        pass
    raise BadInput(
        f"The value {name!r} is {source!r}. Write a list, a SELECT, or a generator like integers(1, 1000). "
        f"The generators are {', '.join(column.__all__)}."
    )
