"""Starts a log at the moment of its dump, so that no write is replayed that the dump already has.

A log may hold the traces of any backup. So it is cut only where the reader has marked the dump as theirs, with the
statement MARK, as docs/capture.md tells them to.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field

from mysqllab.inputs.log_queries import LoggedQuery
from mysqllab.inputs.log_sessions import Step
from mysqllab.inputs.sql.fingerprint import as_text
from mysqllab.sql.grammar import assignments
from mysqllab.sql.tokens import key_at, tokens

MARK = b"DO 'mysqllab: dump'"
_SETS_STATE = ("SET", "USE", "PREPARE", "DEALLOCATE")


def is_snapshot(step: Step) -> bool:
    """Whether it is the statement with which a dump tool fixes the data that it will see."""
    query = step.query
    return query is not None and query.verb == "START" and "consistent snapshot" in query.fingerprint


@dataclass
class _Session:
    """What a session did before the snapshot, and the dump does not have. Each step has its place in the log."""

    state: dict[LoggedQuery, tuple[int, Step]] = field(default_factory=dict)  # the latest SET of each form
    uncommitted: list[tuple[int, Step]] = field(default_factory=list)
    has_begun: bool = False
    autocommit: bool = True

    def follow(self, place: int, step: Step, query: LoggedQuery) -> None:
        if query.verb in _SETS_STATE and not query.fingerprint.startswith("set transaction"):
            self.state[query] = (place, step)
            if "autocommit" in query.fingerprint:
                self._follow_autocommit(step.record.sql)
        elif "temporary table" in query.fingerprint and query.role == "definition":
            self.state[query] = (place, step)
        elif query.verb in ("BEGIN", "START") or query.fingerprint.startswith(("xa start", "xa begin")):
            self.uncommitted = [(place, step)]
            self.has_begun = True
        elif _ends_a_transaction(query):
            self._commit()
        elif self.has_begun or not self.autocommit:
            self.uncommitted.append((place, step))

    def _commit(self) -> None:
        self.uncommitted = []
        self.has_begun = False

    def _follow_autocommit(self, sql: bytes) -> None:
        for scope, name, value in assignments(tokens(as_text(sql))):
            if (scope, name) == ("SESSION", "autocommit"):
                is_on = key_at(value, 0) not in ("0", "OFF", "FALSE")
                if is_on and not self.autocommit:
                    self._commit()
                self.autocommit = is_on


def _ends_a_transaction(query: LoggedQuery) -> bool:
    if query.verb == "ROLLBACK":
        return " to" not in query.fingerprint
    is_xa_end = query.fingerprint.startswith(("xa commit", "xa rollback"))
    return query.verb == "COMMIT" or query.role == "definition" or is_xa_end


def from_snapshot(steps: Iterator[Step]) -> Iterator[Step]:
    """The steps after the first marked snapshot, without those of the dump's own session.

    Before them come the settings of the sessions that were open then, and their uncommitted transactions.
    """
    sessions: dict[int, _Session] = {}
    is_marked = False
    for place, step in enumerate(steps):
        if is_marked and is_snapshot(step):
            break
        if step.query is None:
            sessions.pop(step.session, None)
        else:
            sessions.setdefault(step.session, _Session()).follow(place, step, step.query)
            is_marked = is_marked or step.record.sql == MARK
    else:
        return
    dump_session = step.session
    sessions.pop(dump_session, None)
    kept = dict(held for session in sessions.values() for held in [*session.state.values(), *session.uncommitted])
    yield from (kept[place] for place in sorted(kept))
    yield from (step for step in steps if step.session != dump_session)
