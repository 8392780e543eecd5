"""What the lockstep pass has seen of one query, in memory that does not grow with the log."""

import random
from collections import Counter
from dataclasses import dataclass, field
from typing import NamedTuple

from mysqllab.studies.replay.connection import Reply
from mysqllab.studies.replay.evidence import Omission
from mysqllab.studies.replay.history import Query, Statement

ERRORS_OF_ROWS = {1062, 1451, 1452}  # a duplicate key, and a row that a foreign key needs or lacks
_SAMPLES = 10
_PAIRS = 200
_LONGEST_SAMPLE = 2**14  # bytes; of longer statements, only the first is kept
# A statement does more work if it examines this many times the rows, and a few more than that.
_MORE_WORK = 1.1
_FEW_ROWS = 3


class Sample(NamedTuple):
    """A statement that can be run again, with what it needs of its session and what it should give."""

    statement: Statement
    settings: tuple[bytes, ...]
    timestamp: int
    insert_id: int
    rows: int  # sent or changed


def _keep_fairly[T](kept: list[T], most: int, item: T, seen: int) -> None:
    """Reservoir sampling: each of the items seen so far has the same chance to be among those kept."""
    if len(kept) < most:
        kept.append(item)
    elif (place := int(random.random() * seen)) < most:
        kept[place] = item


@dataclass
class Stratum:
    """Some of a query's statements, with the times that they took in lockstep."""

    count: int = 0
    seconds_before: float = 0
    seconds_after: float = 0
    samples: list[Sample] = field(default_factory=list)
    pairs: list[tuple[float, float]] = field(default_factory=list)  # of seconds, before and after

    def add(self, sample: Sample, before: float, after: float) -> None:
        self.count += 1
        self.seconds_before += before
        self.seconds_after += after
        if not self.samples or len(sample.statement.sql) <= _LONGEST_SAMPLE:
            _keep_fairly(self.samples, _SAMPLES, sample, self.count)
        _keep_fairly(self.pairs, _PAIRS, (before, after), self.count)


@dataclass(eq=False)
class Tally:
    query: Query
    seen: int = 0
    replayed: int = 0
    compared: int = 0
    omissions: Counter[Omission] = field(default_factory=Counter)
    refusal: str = ""  # why the first statement that was not replayed was not
    seconds: float = 0  # of the replayed statements, before the change
    old_error: tuple[Reply, Reply] | None = None  # the first statement that failed before the change, on both servers
    new_error: Reply | None = None
    new_warning: Reply | None = None  # its code and message, in place of an error
    differing_columns: set[str] = field(default_factory=set)
    open_columns: set[str] = field(default_factory=set)  # those that differ where the SQL lets the server choose
    names_differ: bool = False
    order_differs: bool = False
    order_promised: bool = False
    inner_order_differs: bool = False  # an order that a view or a procedure may have promised
    reruns: int = 0  # to break ties
    changed_a_row: bool = False  # or the log says that it did not in production either
    has_logged_counts: bool = False
    first_difference: int | None = None  # the statement's number, as is the next
    first_write: int | None = None
    differing: list[Sample] = field(default_factory=list)  # the first few statements that went otherwise
    # Each is the count after the change less the count before it.
    lock_waits: int = 0
    deadlocks: int = 0
    lock_timeouts: int = 0
    # The statements that examine more rows after the change stand apart, so that a rare one is not lost among the rest.
    costlier: Stratum = field(default_factory=Stratum)
    others: Stratum = field(default_factory=Stratum)
    too_slow: Stratum = field(default_factory=Stratum)  # past the time limit before the change
    timeouts: int = 0
    work_is_equal: bool = True  # as far as is known; a statement whose work is not known counts as unequal
    most_work: tuple[int, int] | None = None  # rows examined before and after, where their ratio is the largest
    costliest: Sample | None = None
    most_rows_before: int | None = None  # that any of its statements examined
    is_dated: bool = False  # whether the log says when its statements started

    def note_difference(self, sample: Sample) -> None:
        if self.first_difference is None:
            self.first_difference = sample.statement.number
        if len(self.differing) < _SAMPLES:
            self.differing.append(sample)

    def add_work(self, sample: Sample, seconds: tuple[float, float], before: int | None, after: int | None) -> None:
        """Count a statement that ran on both servers, with the rows that it examined on each."""
        if before is None or after is None:
            self.work_is_equal = False
            self.others.add(sample, *seconds)
            return
        if self.most_work is None or work_ratio(before, after) > work_ratio(*self.most_work):
            self.most_work = (before, after)
            self.costliest = sample
        if after > _MORE_WORK * before + _FEW_ROWS:
            self.work_is_equal = False
            self.costlier.add(sample, *seconds)
            return
        if before > _MORE_WORK * after + _FEW_ROWS:
            self.work_is_equal = False
        self.others.add(sample, *seconds)

    @property
    def fails_for_its_rows(self) -> bool:
        """Whether it failed before the change only because the dump lacks a row, or already has one."""
        return self.old_error is not None and self.old_error[0].error in ERRORS_OF_ROWS

    @property
    def to_time(self) -> Stratum:
        return self.costlier if self.costlier.count else self.others

    @property
    def scale(self) -> float:
        """How many of the log's statements each one that was reached stands for. It is 1 if all were reached."""
        return self.query.count / self.seen if self.seen else 0


def work_ratio(before: int, after: int) -> float:
    """No row counts as one, so that the ratio is always a number."""
    return max(after, 1) / max(before, 1)
