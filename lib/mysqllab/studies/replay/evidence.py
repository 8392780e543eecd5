"""What a comparison of two servers showed, as typed records. `outcome.py` turns them into an outcome.

Times come from measurements and have intervals. All else here is exact. No record holds a value of the reader's.
"""

from dataclasses import dataclass, field
from typing import Literal

from mysqllab.results.model import Verdict

# Why a statement counts for nothing: neither as a harm, nor as agreement.
type Omission = Literal[
    "not replayed",  # it is cut off, needs a file, or writes on the reader's own server
    "not measured",  # a workload of notebook 13 that was skipped, or whose rows could not be compared
    "budget",  # the budget ended before its turn
    "unset variable",  # it reads a user variable that was set before the log began
    "time limit",  # it passed the time limit before the change
    "fails",  # it fails before the change, because of the rows that it meets
    "invalid",  # it fails before the change whatever the rows, as with a syntax error
    "no rows",  # it found rows in production, and finds none in the dump
    "no match",  # it would write to a column that the change altered, but changes no row of the dump
    "ties",  # its rows differ, and it could not be run again to see whether ties explain that
    "left open",  # its rows differ, but the SQL allows more than one right answer
]


@dataclass(frozen=True)
class Speed:
    """The speed after a change over the speed before it, with the 95% interval. Above 1 is faster."""

    verdict: Verdict
    ratio: float
    low: float | None = None  # None where there were too few rounds for an interval
    high: float | None = None


@dataclass(frozen=True)
class Timing:
    """What some of a query's statements take. Where only some values cause more work, those are the ones timed."""

    speed: Speed
    statements: int  # how many of the log's statements this stands for
    seconds_before: float  # for one of them
    seconds_after: float

    @property
    def added_seconds(self) -> float:
        return self.statements * (self.seconds_after - self.seconds_before)


@dataclass(frozen=True)
class QueryEvidence:
    """All that is known about one query. In notebook 13, a workload takes the place of a query."""

    id: str
    text: str  # as the reader sees it
    statements: int = 1
    compared: int = 1
    omissions: dict[Omission, int] = field(default_factory=dict)  # statements, by reason
    seconds: float = 0  # of all its statements, before the change
    touches_data: bool = True  # unlike SET, COMMIT or SHOW
    is_affected: bool = True  # whether the change can reach it
    old_error: str = ""
    new_error: str = ""
    new_warning: str = ""
    rows_differ: bool = False
    columns_differ: bool = False
    order_differs: bool = False
    order_promised: bool = False
    lock_waits: int = 0  # that it has only after the change, and likewise the deadlocks
    deadlocks: int = 0
    rows_examined: tuple[int, int] | None = None  # before and after, by the statement whose ratio is the largest
    plan_change: str = ""  # in words
    scans_a_small_table: bool = False  # in place of using an index, where the dump is too small to show the cost
    needs_timing: bool = False
    timing: Timing | None = None
    cause: str = ""  # the query or table whose earlier difference may explain this one


@dataclass(frozen=True)
class TableEvidence:
    """A table whose contents differ between the servers at the end of the replay."""

    name: str  # as schema.table
    columns: tuple[str, ...]
    writers: tuple[str, ...] = ()  # the ids of the queries that wrote to it
    by_the_change: bool = False  # it differs only where the migration itself changed it, which is judged apart


@dataclass(frozen=True)
class LoadEvidence:
    """The log's sessions, all at once. Each pair is before and after the change."""

    speed: Speed | None
    p99_seconds: tuple[float, float] | None = None
    lock_errors: tuple[int, int] = (0, 0)  # deadlocks and lock timeouts


@dataclass(frozen=True)
class MigrationFault:
    """What a statement of the change does wrong by itself, or why it could not be judged."""

    type: Literal["error", "data", "broken", "stall", "unknown"]
    table: str
    sentence: str
    sql: str = ""  # a safer form, or a query that finds the rows


@dataclass(frozen=True)
class NextQuery:
    """A query from the log of the application's next version."""

    id: str
    text: str
    is_new: bool  # today's log lacks it
    ran: bool  # after the change, at least once
    error_before: str = ""  # on today's schema, where it runs after the change
    error_after: str = ""
    rows_examined: int | None = None  # the most, after the change


@dataclass(frozen=True)
class Evidence:
    queries: tuple[QueryEvidence, ...]
    servers_differ: bool = True  # in their version, settings or hardware, and not only in the schema
    statements: int = 0  # in the log
    replayed: int = 0  # on both servers
    missing: int = 0  # executions that the log is known to lack
    fidelity: float | None = None
    whole: Speed | None = None  # of all the log's statements, one at a time
    load: LoadEvidence | None = None
    tables: tuple[TableEvidence, ...] = ()
    refused: dict[str, str] = field(default_factory=dict)  # the dump's objects that the second server refuses, and why
    migration: tuple[MigrationFault, ...] = ()
    next_queries: tuple[NextQuery, ...] = ()

    @property
    def seconds(self) -> float:
        return sum(query.seconds for query in self.queries)
