"""A table of test data that is never all in memory."""

import zlib
from collections.abc import Mapping

import numpy as np
import pandas as pd
import pyarrow as pa

from mysqllab.data.column import MOST_BYTES, Column, whole_number
from mysqllab.data.encode import checksum
from mysqllab.errors import BadInput

_CHUNK_ROWS, _CHUNK_BYTES = 50_000, 4_000_000
_MOST_ROWS = 10**15


def rows_in_a_chunk(width: int) -> int:
    return max(1, min(_CHUNK_ROWS, _CHUNK_BYTES // max(width, 1)))


class Rows:
    """`count` rows with the given columns. The same seed gives the same rows, however they are read."""

    def __init__(self, count: int, columns: Mapping[str, Column], seed: int = 1) -> None:
        kinds = columns.items() if isinstance(columns, Mapping) else ()
        if not kinds or not all(isinstance(name, str) and isinstance(kind, Column) for name, kind in kinds):
            raise BadInput("Rows needs a name and a kind for each column, such as {'id': column.serial()}.")
        self._count, self.columns = whole_number("The number of rows", count, 1, _MOST_ROWS), dict(columns)
        self.seed = whole_number("The seed", seed, 0, 2**128)
        width = sum(column.width for column in columns.values())
        self.chunk_rows = rows_in_a_chunk(whole_number("The bytes in a row", width, 0, MOST_BYTES))
        self._checksums: dict[int, int] = {}

    def __len__(self) -> int:
        return self._count

    def __repr__(self) -> str:
        return f"Rows({self._count:,}: {', '.join(self.columns)})"

    def head(self, count: int = 5) -> pd.DataFrame:
        return self.slice(0, min(whole_number("The number of rows", count, 0, _MOST_ROWS), self._count)).to_pandas()

    def first(self, count: int) -> "Rows":
        return Rows(min(count, self._count), self.columns, self.seed)

    def _chunk(self, index: int) -> pa.Table:
        # Always a whole chunk, so that a row's values do not depend on how many rows follow it.
        numbers = np.arange(index * self.chunk_rows, (index + 1) * self.chunk_rows)
        return pa.table(
            {
                name: column.make(np.random.default_rng([self.seed, zlib.crc32(name.encode()), index]), numbers)
                for name, column in self.columns.items()
            }
        )

    def slice(self, start: int, stop: int) -> pa.Table:
        first, last = start // self.chunk_rows, max(start, stop - 1) // self.chunk_rows
        chunks = pa.concat_tables(self._chunk(index) for index in range(first, last + 1))
        return chunks.slice(start - first * self.chunk_rows, stop - start)

    def checksum(self, count: int) -> int:
        """What `Session.checksum` gives for a table that holds the first `count` rows."""
        whole, rest = divmod(count, self.chunk_rows)
        for index in range(len(self._checksums), whole):
            self._checksums[index] = checksum(self._chunk(index))
        total = sum(self._checksums[index] for index in range(whole))
        return total + (checksum(self._chunk(whole).slice(0, rest)) if rest else 0)
