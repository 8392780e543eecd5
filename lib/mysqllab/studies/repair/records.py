"""What the search works on, and what it finds."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace
from typing import Literal

from pymysql.constants import ER

from mysqllab.analysis.paired import Estimate
from mysqllab.connection.catalog import Index
from mysqllab.sql.tokens import tokens
from mysqllab.studies.indexes.ddl import add_statement
from mysqllab.studies.replay.evidence import QueryEvidence
from mysqllab.studies.replay.history import Query
from mysqllab.studies.replay.outcome import HarmType
from mysqllab.studies.replay.player import TIME_LIMIT
from mysqllab.studies.replay.tally import Tally

type RepairType = Literal["statistics", "index", "hint", "setting", "rewrite"]

BACK_WITHIN = 1.5  # times its old time, within which a query counts as being back


@dataclass(frozen=True)
class HurtQuery:
    evidence: QueryEvidence
    tally: Tally
    harms: frozenset[HarmType]

    @property
    def query(self) -> Query:
        return self.tally.query

    @property
    def passes_time_limit(self) -> bool:
        return self.tally.new_error is not None and self.tally.new_error.error == TIME_LIMIT

    @property
    def has_syntax_error(self) -> bool:
        return self.tally.new_error is not None and self.tally.new_error.error == ER.PARSE_ERROR

    @property
    def is_wrong(self) -> bool:
        """Whether it fails or gives another answer, as opposed to costing more."""
        return not self.passes_time_limit and not self.harms.isdisjoint({"error", "rows", "order"})

    @property
    def slowdown(self) -> float:
        """The time after the change over the time before it. It is infinite where time is not what went wrong."""
        if "slower" in self.harms and self.evidence.timing and not self.is_wrong:
            return 1 / self.evidence.timing.speed.ratio
        return float("inf")


@dataclass(frozen=True)
class Candidate:
    """Something that might repair a query. Nothing but `rewrite`'s argument ever holds a value of the reader's."""

    type: RepairType
    action: str  # what the reader would do, in words; it also tells one candidate from another
    indexes: tuple[Index, ...] = ()  # to add
    statements: tuple[str, ...] = ()  # that change the schema or the server
    undo: tuple[str, ...] = ()  # for those statements, on the copy where they were tried
    session_settings: tuple[str, ...] = ()  # for the application to send after it connects
    rewrite: Callable[[str], str] | None = None  # it takes a statement, or the query's fingerprint
    tables: tuple[str, ...] = ()  # the quoted names of those whose statistics it disturbs
    reverts: bool = False  # it undoes the change, or a part of it
    reason: str = ""  # what it tells about the cause if it works, as a clause that can follow "because"

    def may_affect(self, query: Query) -> bool:
        """A setting reaches every query, a change to a table those that use the table, and a rewrite no other."""
        names = (tokens(name)[-1].text.lower() for name in self.tables)
        return self.type == "setting" or not query.names.isdisjoint(names)

    def script(self, home: str) -> list[str]:
        """The statements to run in the schema `home`."""
        return [*(add_statement(index, home) for index in self.indexes), *self.statements]


def together(candidates: Sequence[Candidate]) -> Candidate:
    """Several changes to the schema or the settings, as one."""
    return Candidate(
        candidates[0].type,
        ", and ".join(candidate.action for candidate in candidates),
        indexes=tuple(index for candidate in candidates for index in candidate.indexes),
        statements=tuple(sql for candidate in candidates for sql in candidate.statements),
        undo=tuple(sql for candidate in reversed(candidates) for sql in candidate.undo),
        session_settings=tuple(sql for candidate in candidates for sql in candidate.session_settings),
        tables=tuple(name for candidate in candidates for name in candidate.tables),
        reverts=any(candidate.reverts for candidate in candidates),
        reason=" and ".join(candidate.reason for candidate in candidates if candidate.reason),
    )


@dataclass(frozen=True)
class Setting:
    """A variable that differs between the servers, or one flag of optimizer_switch or sql_mode that does."""

    variable: str
    scope: str  # GLOBAL, or SESSION where the application's sessions do not take the global value
    assigned: str  # the SQL that gives the variable its old value, or that flag its old state
    current: str  # the variable's whole value after the change, as SQL
    action: str
    reason: str

    @property
    def put_back(self) -> Candidate:
        candidate = Candidate("setting", self.action, reason=self.reason)
        statement = f"SET {self.scope} {self.variable} = {self.assigned}"
        if self.scope == "SESSION":
            return replace(candidate, action=f"{self.action} in each session", session_settings=(statement,))
        return replace(candidate, statements=(statement,), undo=(f"SET GLOBAL {self.variable} = {self.current}",))


@dataclass(frozen=True)
class Alteration:
    """One thing that differs in a table."""

    table: str
    name: str  # of the index or the column
    words: str  # they follow "the change"
    is_suspect: bool  # the plans or the query's own text point to it
    revert: Candidate | None = None
    is_column: bool = False


@dataclass(frozen=True)
class Attempt:
    candidate: Candidate
    failure: str = ""  # why it is no repair
    slowdown: float | None = None  # the time with it over the time before the change, if it came to be timed
    is_refused: bool = False  # by the server, so that it tells nothing

    @property
    def helps(self) -> bool:
        return not self.failure

    @property
    def is_back(self) -> bool:
        return self.helps and self.slowdown is not None and self.slowdown <= BACK_WITHIN


@dataclass(frozen=True)
class Repair:
    """A candidate that passed the proof."""

    candidate: Candidate
    speed: Estimate  # against before the change; above 1 is faster
    hurts: tuple[str, ...] = ()  # a sentence for each other query that it costs something
    still_waits: bool = False  # for a lock that it did not wait for before the change


@dataclass
class Finding:
    """All that was learnt about one query."""

    hurt: HurtQuery
    cause: str = ""
    why: str = ""  # the cause without the symptom, for the decision
    # Taking these back was shown to mend it.
    alterations: list[Alteration] = field(default_factory=list)
    settings: list[Setting] = field(default_factory=list)
    # These could not be tested.
    suspects: list[Alteration] = field(default_factory=list)
    fixed_settings: list[str] = field(default_factory=list)  # in words
    statement: int | None = None  # the place in the change of the statement that did the harm
    attempts: dict[str, Attempt] = field(default_factory=dict)  # by action, in the order in which they were made
    note: str = ""  # why the search was not made, or not finished
    repair: Repair | None = None
