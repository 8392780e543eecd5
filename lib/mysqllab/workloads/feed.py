"""The rows that a trial is given: made while its clock stands still, and cut off when its time box ends."""

from collections.abc import Iterator
from functools import cached_property
from typing import Any

import pandas as pd
import pyarrow as pa

from mysqllab.connection.stopwatch import Stopwatch
from mysqllab.data.encode import as_tsv, as_values
from mysqllab.data.rows import Rows
from mysqllab.errors import BadInput


class Batch:
    """Some rows. Having them as tuples or a DataFrame is off the clock; encoding them for MySQL is on it."""

    def __init__(self, table: pa.Table, first: int, watch: Stopwatch) -> None:
        self._table, self._watch = table, watch
        self.first, self.last = first, first + len(table) - 1  # row numbers, from 1

    def __len__(self) -> int:
        return len(self._table)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        return iter(self.tuples)

    @cached_property
    def tuples(self) -> list[tuple[Any, ...]]:
        with self._watch.paused():
            return list(zip(*(column.to_pylist() for column in self._table.columns), strict=True))

    @cached_property
    def frame(self) -> pd.DataFrame:
        with self._watch.paused():
            return self._table.to_pandas()

    def as_values(self) -> str:
        return as_values(self._table)

    def as_tsv(self) -> bytes:
        return as_tsv(self._table)

    def split(self, parts: int) -> list["Batch"]:
        edges = sorted({len(self) * part // parts for part in range(parts + 1)})
        return [Batch(self._table[a:b], self.first + a, self._watch) for a, b in zip(edges, edges[1:], strict=False)]


class Feed:
    def __init__(self, rows: Rows, watch: Stopwatch) -> None:
        self._rows, self._watch = rows, watch
        self.taken, self._taken_before, self._deadline = 0, 0, float("inf")
        self._ready, self._ready_from = pa.table({}), 0

    def __len__(self) -> int:
        return len(self._rows)

    def open(self, seconds: float | None) -> None:
        """Start a time box, in which there is always at least one row or batch."""
        self._taken_before = self.taken
        self._deadline = self._watch.seconds() + seconds if seconds is not None else float("inf")

    def _more(self) -> bool:
        return self.taken < len(self._rows) and (
            self.taken == self._taken_before or self._watch.seconds() < self._deadline
        )

    def _peek(self, size: int) -> Batch:
        with self._watch.paused():
            stop = min(self.taken + size, len(self._rows))
            if stop > self._ready_from + len(self._ready):
                chunk = self._rows.chunk_rows
                self._ready = self._rows.slice(self.taken, -(-stop // chunk) * chunk).combine_chunks()
                self._ready_from = self.taken
            table = self._ready.slice(self.taken - self._ready_from, stop - self.taken)
            return Batch(table, self.taken + 1, self._watch)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        while self._more():
            for row in self._peek(500).tuples:
                self.taken += 1
                yield row
                if not self._more():
                    return

    def batches(self, size: int, stop: int | None = None) -> Iterator[Batch]:
        """The next rows in batches of `size`, up to row number `stop`."""
        if size < 1:
            raise BadInput(f"A batch must have at least 1 row, not {size}.")
        stop = len(self._rows) if stop is None else stop
        while self._more() and self.taken < stop:
            batch = self._peek(min(size, stop - self.taken))
            self.taken = batch.last
            yield batch
