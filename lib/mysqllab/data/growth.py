"""A sample of a table's rows at another size, with what decides the cost of storing them kept as it is.

A larger one repeats the sample, but for two kinds of column. One that is unique, or indexed and still meeting new
values, gets new values in each repetition: as wide, as often repeated, and as sorted or as random as the sample's. Any
other column that is sorted is stretched, so that it stays sorted and any condition on it keeps its share of the rows.
"""

import os
from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mysqllab.data.field import BYTES, MOMENTS, NUMBERS, TEXT, Field
from mysqllab.errors import BadInput

_SORTED = 0.9  # the correlation of a value's rank with its place
_STILL_NEW = 0.05  # the share of values seen once, which by Good and Turing is the chance that the next is new
_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 63, "float": 24, "double": 53}
_LAST_SECOND = {"timestamp": 2**31 - 1, "datetime": 253_402_300_799, "date": 253_402_300_799}
_DIGITS = b"0123456789abcdefghijklmnopqrstuvwxyz"  # of one case, as most collations know no other
type Codes = NDArray[np.int64]


@dataclass
class _Column:
    field: Field
    values: pa.Array
    width: int  # the characters or bytes that its keys look at

    @cached_property
    def _distinct(self) -> tuple[Codes, pd.Series]:
        """Each row's place among the distinct values, and those in a form that sorts."""
        encoded = self.values.dictionary_encode()
        distinct = pd.Series(encoded.dictionary.to_pylist(), dtype=object)
        if self.field.kind in NUMBERS:
            distinct = distinct.astype(float)
        elif self.field.kind in MOMENTS:
            moments = pd.to_datetime(distinct, format="ISO8601", errors="coerce").dt.as_unit("s")
            distinct = moments.fillna(pd.Timestamp("2000-01-01")).astype("int64")
        elif not self.field.takes_bytes:
            distinct = distinct.map(str.lower)
        return encoded.indices.fill_null(-1).to_numpy(), distinct

    @property
    def distinct(self) -> int:
        return len(self._distinct[1])

    @cached_property
    def ranks(self) -> Codes:
        """A NULL has -1."""
        places, distinct = self._distinct
        return np.append(np.argsort(np.argsort(distinct.to_numpy(), kind="stable")), -1)[places]

    @cached_property
    def direction(self) -> int:
        known = self.ranks[self.ranks >= 0]
        trend = np.corrcoef(np.arange(len(known)), pd.Series(known).rank())[0, 1] if self.distinct > 1 else 0
        # A few sorted values, each in a long run, cannot reach that correlation.
        is_sorted = abs(trend) > _SORTED or (trend and (np.diff(known) * np.sign(trend) >= 0).all())
        return int(np.sign(trend)) if is_sorted else 0

    @property
    def is_open(self) -> bool:
        counts = np.bincount(self.ranks[self.ranks >= 0])
        return bool((counts == 1).sum() > _STILL_NEW * len(self.ranks) or (self.direction and self.distinct > 100))

    def renewed(self, count: int, rng: np.random.Generator) -> pa.Array | None:
        """None if its type has no room for so many values."""
        if not self.distinct:
            return None
        copy, source = np.divmod(np.arange(count), len(self.values))
        total = (int(copy[-1]) + 1) * self.distinct
        codes = (copy[-1] - copy if self.direction < 0 else copy) * self.distinct + self.ranks[source].clip(0)
        codes = codes if self.direction else rng.permutation(total)[codes]
        if self.field.kind in (*TEXT, *BYTES):
            made = self._as_text(codes, total, self.values.take(source))
        else:
            made = self._as_numbers(codes, total) if self.field.kind in (*NUMBERS, *MOMENTS) else None
        return None if made is None else pc.if_else(self.ranks[source] >= 0, made.cast(self.values.type), None)

    def _as_numbers(self, codes: Codes, total: int) -> pa.Array | None:
        kind, distinct = self.field.kind, self._distinct[1]
        unit = 86_400 if kind == "date" else 1
        if kind in MOMENTS:
            most = _LAST_SECOND[kind] // unit
        elif kind == "decimal" or (kind in ("float", "double") and self.field.scale is not None):
            most = 10 ** min((self.field.precision or 10) - (self.field.scale or 0), 15) - 1
        else:
            most = 2 ** (_BITS[kind] - ("unsigned" not in self.field.definition)) - 1
        if total > most:
            return None
        low = min(max(int(distinct.min()) // unit, -most), most - total + 1)
        gap = (int(distinct.max()) // unit - low) // (total if kind in MOMENTS else self.distinct)
        numbers = (low + codes * max(min(gap, (most - low) // total), 1)) * unit
        if kind not in MOMENTS:
            return pa.array(numbers)
        moments = pa.array(numbers, pa.timestamp("s"))
        return moments.cast(pa.date32()) if kind == "date" else moments

    def _as_text(self, codes: Codes, total: int, old: pa.Array) -> pa.Array | None:
        """The code overwrites what follows the prefix that all values share."""
        base = len(_DIGITS)
        length = next(n for n in range(1, 14) if base**n >= total)
        if length > self.width:
            return None
        ends = pc.min_max(self.values).as_py().values()
        shared = os.path.commonprefix(list(ends))
        widest = max(pc.max((pc.binary_length if self.field.takes_bytes else pc.utf8_length)(old)).as_py(), length)
        shared = shared[: min(self.width, widest) - length]
        digits = np.frombuffer(_DIGITS, "S1")[codes[:, None] // base ** np.arange(length)[::-1] % base]
        code = pa.array(digits.view(f"S{length}").ravel(), pa.binary()).cast(old.type)
        tail = (pc.binary_slice if self.field.takes_bytes else pc.utf8_slice_codeunits)(
            old, len(shared) + length, 2**31
        )
        return pc.binary_join_element_wise(pa.scalar(shared, old.type), code, tail, pa.scalar(shared[:0], old.type))


def resized(
    sample: pa.Table,
    count: int,
    fields: Sequence[Field],
    unique: Sequence[Mapping[str, int]],
    indexed: Collection[str],
    kept: Collection[str] = (),
    constrained: Collection[str] = (),
    seed: int = 1,
) -> pa.Table:
    """`unique` gives each key's columns, with the length of any prefix.

    Unless a unique key needs it, a column that is `kept` gets no new values, and one that is `constrained` stays with
    the rest of its row too.
    """
    rng, size = np.random.default_rng(seed), len(sample)
    if count <= size:
        return sample.take(np.sort(rng.choice(size, count, replace=False)))
    columns = {}
    for field in fields:
        width = min([field.length or 0, *(key[field.name] for key in unique if key.get(field.name))])
        columns[field.name] = _Column(field, sample[field.name].combine_chunks(), width)
    made: dict[str, pa.Array] = {}
    for key in sorted(unique, key=len):
        own = [columns[name] for name in key]
        if made.keys() & key.keys() or not all(column.distinct for column in own):
            continue
        # If the rows are sorted by the key's first column, they stay so only if that one goes on.
        own.sort(
            key=lambda c: (c.field.name in constrained, c is not columns[[*key][0]] or not c.direction, -c.distinct)
        )
        for column in own:
            if (values := column.renewed(count, rng)) is not None:
                made[column.field.name] = values
                break
        else:
            types = ", ".join(f"{column.field.name} {column.field.definition:.30}" for column in own)
            raise BadInput(f"The unique key on ({types}) has no room for {count:,} rows. Check `rows`, or widen it.")
    in_unique, places = {name for key in unique for name in key}, np.arange(count)
    for name, column in columns.items():
        if name in made or name in constrained:
            continue
        is_free = name in indexed and name not in kept and name not in in_unique
        if is_free and column.is_open and (values := column.renewed(count, rng)) is not None:
            made[name] = values
        elif name not in in_unique and (name in indexed or name in kept) and column.direction:
            made[name] = column.values.take(places * size // count)
    return pa.table({name: made[name] if name in made else c.values.take(places % size) for name, c in columns.items()})


def sorted_by(rows: pa.Table, key: Sequence[Field]) -> pa.Table:
    ranks = [_Column(field, rows[field.name].combine_chunks(), 0).ranks for field in reversed(key)]
    return rows.take(np.lexsort(ranks))
