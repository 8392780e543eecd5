"""Kinds of column that imitate a sample of a real table, so that `Rows` can make that table at another size.

What decides the cost of storing the rows is kept as it is. Each column grows in one of three ways:

- renewed: a column that is unique, or indexed and still meeting new values, gets new values in each repetition of the
  sample. They are as wide, as often repeated, and as sorted or as random as the sample's.
- stretched: any other column that is sorted has each value several times in a row. So it stays sorted, and a condition
  on it keeps its share of the rows.
- repeated: the rest start the sample again when they reach its end.
"""

import os
from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

from mysqllab.data.column import ColumnKind
from mysqllab.data.rows import Rows
from mysqllab.data.table_column import BYTES, MOMENTS, NUMBERS, TEXT, Column
from mysqllab.errors import BadInput

type Integers = NDArray[np.int64]
# Turns codes, which count from 0, into values in the same order. It also gets the sample's values that they replace.
type Encoder = Callable[[Integers, pa.Array], pa.Array]

_SORTED_CORRELATION = 0.9  # between a value's rank and its place
_STILL_NEW = 0.05  # the share of values seen once, which by Good and Turing is the chance that the next is new
_BITS = {"tinyint": 8, "smallint": 16, "mediumint": 24, "int": 32, "bigint": 63, "float": 24, "double": 53}
_LAST_SECOND = {"timestamp": 2**31 - 1, "datetime": 253_402_300_799, "date": 253_402_300_799}
_SECONDS_A_DAY = 86_400
_DIGITS = np.frombuffer(b"0123456789abcdefghijklmnopqrstuvwxyz", "S1")  # of one case, as most collations ignore case


@dataclass(frozen=True)
class _Sample:
    """One column's values, in the order of their rows."""

    column: Column
    values: pa.Array

    @cached_property
    def _dictionary(self) -> pa.DictionaryArray:
        return self.values.dictionary_encode()

    @cached_property
    def distinct(self) -> pd.Series:
        """The distinct values, in a form that sorts as MySQL would. A date or a time becomes seconds."""
        values = pd.Series(self._dictionary.dictionary.to_pylist(), dtype=object)
        if self.column.data_type in NUMBERS:
            return values.astype(float)
        if self.column.data_type in MOMENTS:
            moments = pd.to_datetime(values, format="ISO8601", errors="coerce").dt.as_unit("s")
            return moments.fillna(pd.Timestamp("2000-01-01")).astype("int64")
        if self.column.takes_bytes:
            return values
        return values.map(str.lower)

    @cached_property
    def ranks(self) -> Integers:
        """For each row, the rank of its value among the distinct ones. A NULL has -1."""
        rank_of_value = np.argsort(np.argsort(self.distinct.to_numpy(), kind="stable"))
        value_of_row = self._dictionary.indices.fill_null(-1).to_numpy()
        return np.append(rank_of_value, -1)[value_of_row]

    @cached_property
    def direction(self) -> int:
        """1 if the values rise from row to row, -1 if they fall, and 0 if they are not sorted."""
        if len(self.distinct) < 2:
            return 0
        ranks = self.ranks[self.ranks >= 0]
        correlation = np.corrcoef(np.arange(len(ranks)), pd.Series(ranks).rank())[0, 1]
        direction = int(np.sign(correlation))
        # A few sorted values, each in a long run, cannot reach that correlation.
        never_turns_back = (np.diff(ranks) * direction >= 0).all()
        if abs(correlation) > _SORTED_CORRELATION or never_turns_back:
            return direction
        return 0

    @property
    def meets_new_values(self) -> bool:
        """Whether more rows would bring more distinct values, as they would for a date and not for a status."""
        seen_once = (np.bincount(self.ranks[self.ranks >= 0]) == 1).sum()
        is_long_sequence = self.direction != 0 and len(self.distinct) > 100
        return bool(seen_once > _STILL_NEW * len(self.values)) or is_long_sequence

    def kind(self, values_at: Callable[[Integers], pa.Array]) -> ColumnKind:
        """A kind of column as wide as this one, whose values depend only on the rows' numbers."""
        return ColumnKind(self.values.nbytes // len(self.values), lambda _, rows: values_at(rows))


def resized(
    sample: pa.Table,
    count: int,
    columns: Sequence[Column],
    unique: Sequence[Mapping[str, int]],
    indexed: Collection[str],
    kept: Collection[str] = (),
    constrained: Collection[str] = (),
    seed: int = 1,
) -> pa.Table:
    """`count` rows like the sample's. If that is fewer, they are some of its own, in their order.

    `unique` gives each unique key's columns, with the length of the prefix that it takes, or 0. Unless such a key needs
    it, a column that is `kept` gets no new values, and one that is `constrained` also stays with the rest of its row.
    """
    rng = np.random.default_rng(seed)
    if count <= len(sample):
        return sample.take(np.sort(rng.choice(len(sample), count, replace=False)))
    samples = {column.name: _Sample(column, sample[column.name].combine_chunks()) for column in columns}

    def renewed(name: str) -> ColumnKind | None:
        prefixes = [key[name] for key in unique if key.get(name)]
        return _renewed(samples[name], count, min([samples[name].column.length or 0, *prefixes]), rng)

    # A key stays unique if one of its columns is renewed. Short keys go first, as they may settle longer ones too.
    kinds: dict[str, ColumnKind] = {}
    for key in sorted(unique, key=len):
        parts = [samples[name] for name in key]
        is_always_null = any(part.distinct.empty for part in parts)
        if is_always_null or kinds.keys() & key.keys():
            continue
        for part in _best_to_renew_first(parts, constrained):
            if kind := renewed(part.column.name):
                kinds[part.column.name] = kind
                break
        else:
            types = ", ".join(f"{part.column.name} {part.column.column_type:.30}" for part in parts)
            raise BadInput(f"The unique key on ({types}) has no room for {count:,} rows. Check `rows`, or widen it.")

    in_unique_key = {name for key in unique for name in key}
    for name, values in samples.items():
        if name in in_unique_key or name in constrained:
            continue
        if name in indexed and name not in kept and values.meets_new_values and (kind := renewed(name)):
            kinds[name] = kind
        elif (name in indexed or name in kept) and values.direction:
            kinds[name] = _stretched(values, count)

    in_order = {name: kinds.get(name) or _repeated(values) for name, values in samples.items()}
    return Rows(count, in_order).slice(0, count).combine_chunks()


def sorted_by(rows: pa.Table, key: Sequence[Column]) -> pa.Table:
    """The rows in the order in which an index on these columns would hold them."""
    ranks = [_Sample(column, rows[column.name].combine_chunks()).ranks for column in reversed(key)]
    return rows.take(np.lexsort(ranks))


def _best_to_renew_first(key: list[_Sample], constrained: Collection[str]) -> list[_Sample]:
    def drawbacks(part: _Sample) -> tuple[bool, bool, int]:
        # If the rows are sorted by the key's first column, they stay so only if that column gets the new values.
        keeps_the_order = part is key[0] and part.direction != 0
        return part.column.name in constrained, not keeps_the_order, -len(part.distinct)

    return sorted(key, key=drawbacks)


def _repeated(sample: _Sample) -> ColumnKind:
    return sample.kind(lambda rows: sample.values.take(rows % len(sample.values)))


def _stretched(sample: _Sample, count: int) -> ColumnKind:
    # `Rows` asks for whole chunks, and so for rows past `count`, which it then drops.
    return sample.kind(lambda rows: sample.values.take(rows % count * len(sample.values) // count))


def _renewed(sample: _Sample, count: int, key_length: int, rng: np.random.Generator) -> ColumnKind | None:
    """None if the column's type, or the `key_length` characters that its keys look at, have no room for the values."""
    if sample.distinct.empty:
        return None
    last_repetition = (count - 1) // len(sample.values)
    code_count = (last_repetition + 1) * len(sample.distinct)
    encode = None
    if sample.column.data_type in (*TEXT, *BYTES):
        encode = _text_encoder(sample, code_count, key_length)
    elif sample.column.data_type in (*NUMBERS, *MOMENTS):
        encode = _number_encoder(sample, code_count)
    if encode is None:
        return None
    shuffled = None if sample.direction else rng.permutation(code_count)

    def values_at(rows: Integers) -> pa.Array:
        repetition, place = np.divmod(rows % count, len(sample.values))
        if sample.direction < 0:
            repetition = last_repetition - repetition
        ranks = sample.ranks[place]
        codes = repetition * len(sample.distinct) + ranks.clip(0)
        if shuffled is not None:
            codes = shuffled[codes]
        values = encode(codes, sample.values.take(place)).cast(sample.values.type)
        return pc.if_else(ranks >= 0, values, None)

    return sample.kind(values_at)


def _largest_whole_number(column: Column) -> int:
    """The largest that the column holds exactly. A date counts in days, and a time in seconds."""
    data_type = column.data_type
    if data_type == "date":
        return _LAST_SECOND[data_type] // _SECONDS_A_DAY
    if data_type in MOMENTS:
        return _LAST_SECOND[data_type]
    if data_type == "decimal" or (data_type in ("float", "double") and column.scale is not None):
        digits = (column.precision or 10) - (column.scale or 0)
        return 10 ** min(digits, 15) - 1
    if "unsigned" in column.column_type:
        return 2 ** _BITS[data_type] - 1
    return 2 ** (_BITS[data_type] - 1) - 1


def _number_encoder(sample: _Sample, code_count: int) -> Encoder | None:
    """Spaces the codes evenly, from the sample's lowest value on."""
    data_type = sample.column.data_type
    largest = _largest_whole_number(sample.column)
    if code_count > largest:
        return None
    unit = _SECONDS_A_DAY if data_type == "date" else 1
    lowest = max(int(sample.distinct.min()) // unit, -largest)
    lowest = min(lowest, largest - code_count + 1)
    span = int(sample.distinct.max()) // unit - lowest
    # Numbers go on past the sample's highest, as far apart as before. Times stay in its period and move closer.
    gap = span // (code_count if data_type in MOMENTS else len(sample.distinct))
    gap = max(min(gap, (largest - lowest) // code_count), 1)

    def encode(codes: Integers, _: pa.Array) -> pa.Array:
        numbers = (lowest + codes * gap) * unit
        if data_type not in MOMENTS:
            return pa.array(numbers)
        moments = pa.array(numbers, pa.timestamp("s"))
        return moments.cast(pa.date32()) if data_type == "date" else moments

    return encode


def _text_encoder(sample: _Sample, code_count: int, key_length: int) -> Encoder | None:
    """Writes the code in base 36 over the characters that follow the prefix which all values share."""
    base = len(_DIGITS)
    code_length = next(length for length in range(1, 14) if base**length >= code_count)
    if code_length > key_length:
        return None
    length_of = pc.binary_length if sample.column.takes_bytes else pc.utf8_length
    slice_of = pc.binary_slice if sample.column.takes_bytes else pc.utf8_slice_codeunits
    longest = max(pc.max(length_of(sample.values)).as_py(), code_length)
    first_and_last = list(pc.min_max(sample.values).as_py().values())
    prefix = os.path.commonprefix(first_and_last)[: min(key_length, longest) - code_length]
    place_values = base ** np.arange(code_length)[::-1]

    def encode(codes: Integers, old: pa.Array) -> pa.Array:
        digits = _DIGITS[codes[:, None] // place_values % base]
        code = pa.array(digits.view(f"S{code_length}").ravel(), pa.binary()).cast(old.type)
        rest = slice_of(old, len(prefix) + code_length, 2**31)
        no_separator = pa.scalar(prefix[:0], old.type)
        return pc.binary_join_element_wise(pa.scalar(prefix, old.type), code, rest, no_separator)

    return encode
