"""The one generator of rows: a seeded table that is made a chunk at a time, and so is never all in memory."""

import zlib
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from mysqllab.data.column import MOST_BYTES, ColumnKind, whole_number
from mysqllab.data.encode import checksum
from mysqllab.errors import BadInput

_CHUNK_ROWS = 50_000
_CHUNK_BYTES = 4_000_000
_MOST_ROWS = 10**15


def rows_in_a_chunk(row_bytes: int) -> int:
    """How many rows of this width to handle at a time."""
    fitting = _CHUNK_BYTES // max(row_bytes, 1)
    return max(1, min(_CHUNK_ROWS, fitting))


class Rows:
    """`count` rows with the given columns. The same seed gives the same rows, however they are read."""

    def __init__(self, count: int, columns: Mapping[str, ColumnKind], seed: int = 1) -> None:
        pairs = columns.items() if isinstance(columns, Mapping) else ()
        if not pairs or not all(isinstance(name, str) and isinstance(kind, ColumnKind) for name, kind in pairs):
            raise BadInput("Rows needs a name and a generator for each column, such as {'id': column.serial()}.")
        self._count = whole_number("The number of rows", count, 1, _MOST_ROWS)
        self.columns = dict(columns)
        self.seed = whole_number("The seed", seed, 0, 2**128)
        row_bytes = sum(kind.width for kind in columns.values())
        self.chunk_rows = rows_in_a_chunk(whole_number("The bytes in a row", row_bytes, 0, MOST_BYTES))
        self._chunk_checksums: dict[int, int] = {}

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"Rows({self._count:,}: {', '.join(self.columns)})"

    def head(self, count: int = 5) -> pd.DataFrame:
        """The first rows, to look at."""
        count = whole_number("The number of rows", count, 0, _MOST_ROWS)
        return self.slice(0, min(count, self._count)).to_pandas()

    def first(self, count: int) -> "Rows":
        """The same table, cut short after `count` rows."""
        return Rows(min(count, self._count), self.columns, self.seed)

    def slice(self, start: int, stop: int) -> pa.Table:
        """The rows from `start` up to `stop`, counted from 0."""
        first_chunk = start // self.chunk_rows
        last_chunk = max(start, stop - 1) // self.chunk_rows
        chunks = pa.concat_tables(self._chunk(index) for index in range(first_chunk, last_chunk + 1))
        return chunks.slice(start - first_chunk * self.chunk_rows, stop - start)

    def checksum(self, count: int) -> int:
        """What `Session.checksum` gives for a table that holds the first `count` rows."""
        whole_chunks, remaining_rows = divmod(count, self.chunk_rows)
        for index in range(len(self._chunk_checksums), whole_chunks):
            self._chunk_checksums[index] = checksum(self._chunk(index))
        total = sum(self._chunk_checksums[index] for index in range(whole_chunks))
        if remaining_rows:
            total += checksum(self._chunk(whole_chunks).slice(0, remaining_rows))
        return total

    def _chunk(self, index: int) -> pa.Table:
        # Always a whole chunk, so that a row's values do not depend on how many rows follow it.
        row_numbers = np.arange(index * self.chunk_rows, (index + 1) * self.chunk_rows)
        values = {}
        for name, kind in self.columns.items():
            # Each column of each chunk has its own generator, so any chunk can be made without those before it.
            rng = np.random.default_rng([self.seed, zlib.crc32(name.encode()), index])
            values[name] = kind.make(rng, row_numbers)
        return pa.table(values)
