"""The rows that a trial is given: made while its clock stands still, and cut off when its time box ends."""

import math
from collections.abc import Callable, Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import pandas as pd
import pyarrow as pa

from mysqllab.connection.stopwatch import Stopwatch
from mysqllab.data.encode import as_tsv, as_values
from mysqllab.data.rows import Rows
from mysqllab.errors import BadInput

_ROWS_CONVERTED_AT_ONCE = 500


class Batch:
    """Some rows. Having them as tuples or a DataFrame is off the clock; encoding them for MySQL is on it."""

    def __init__(self, table: pa.Table, first: int, watch: Stopwatch) -> None:
        self._table = table
        self._watch = watch
        self.first = first  # These are row numbers, counted from 1.
        self.last = first + len(table) - 1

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
        """What follows VALUES in a multi-row INSERT."""
        return as_values(self._table)

    def as_tsv(self) -> bytes:
        """A file in the default format of LOAD DATA."""
        return as_tsv(self._table)

    def split(self, parts: int) -> list["Batch"]:
        """Batches of about equal size, and fewer than `parts` if there are too few rows."""
        edges = sorted({len(self) * part // parts for part in range(parts + 1)})
        return [Batch(self._table[start:stop], self.first + start, self._watch) for start, stop in pairwise(edges)]


class Feed:
    """The `rows` that a case's function is given. It takes them one at a time or in batches, and each only once."""

    def __init__(self, rows: Rows, watch: Stopwatch, statements_sent: Callable[[], int]) -> None:
        self._rows = rows
        self._watch = watch
        self._statements_sent = statements_sent
        self._sent_before_loop = 0
        self.sent_in_loop = 0  # statements, from the request for the first row until there were no more
        self.taken = 0
        self._taken_before = 0  # when the present time box started
        self._deadline = math.inf
        self._made = pa.table({})  # rows that have been generated ahead
        self._made_from = 0  # the position of the first of those

    def __len__(self) -> int:
        return len(self._rows)

    def open(self, seconds: float | None) -> None:
        """Start a time box, in which there is always at least one row or batch."""
        self._taken_before = self.taken
        self._deadline = math.inf if seconds is None else self._watch.seconds() + seconds

    def _has_more(self) -> bool:
        is_first = self.taken == self._taken_before
        if is_first:
            self._sent_before_loop = self._statements_sent()
        if self.taken < len(self._rows) and (is_first or self._watch.seconds() < self._deadline):
            return True
        self.sent_in_loop = self._statements_sent() - self._sent_before_loop
        return False

    def _peek(self, size: int) -> Batch:
        """The next rows, without taking them. They are generated off the clock, up to the end of a whole chunk."""
        with self._watch.paused():
            stop = min(self.taken + size, len(self._rows))
            if stop > self._made_from + len(self._made):
                end_of_chunk = math.ceil(stop / self._rows.chunk_rows) * self._rows.chunk_rows
                self._made = self._rows.slice(self.taken, end_of_chunk).combine_chunks()
                self._made_from = self.taken
            table = self._made.slice(self.taken - self._made_from, stop - self.taken)
            return Batch(table, self.taken + 1, self._watch)

    def __iter__(self) -> Iterator[tuple[Any, ...]]:
        while self._has_more():
            for row in self._peek(_ROWS_CONVERTED_AT_ONCE).tuples:
                self.taken += 1
                yield row
                if not self._has_more():
                    return

    def batches(self, size: int, stop: int | None = None) -> Iterator[Batch]:
        """The next rows in batches of `size`, up to row number `stop`."""
        if size < 1:
            raise BadInput(f"A batch must have at least 1 row, not {size}.")
        stop = len(self._rows) if stop is None else stop
        while self._has_more() and self.taken < stop:
            batch = self._peek(min(size, stop - self.taken))
            self.taken = batch.last
            yield batch
