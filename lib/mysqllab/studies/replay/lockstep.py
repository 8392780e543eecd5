"""The first pass: every statement runs on both servers, in the log's order, and the replies are compared exactly."""

import os
import random
import re
import select
import sys
import time
from collections.abc import Iterable, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from itertools import batched, chain

from pymysql.constants import ER

from mysqllab.connection.faults import LOCK_CONFLICTS
from mysqllab.servers.base import Server
from mysqllab.studies.replay import work
from mysqllab.studies.replay.connection import Reply
from mysqllab.studies.replay.differences import Dialect, difference
from mysqllab.studies.replay.evidence import Omission
from mysqllab.studies.replay.history import History, SessionEnd, Statement
from mysqllab.studies.replay.player import TIME_LIMIT, Execution, Player
from mysqllab.studies.replay.sides import Side
from mysqllab.studies.replay.tally import ERRORS_OF_ROWS, Sample, Tally
from mysqllab.views.progress import Progress

_DUPLICATE_KEY = 1062
# The statement is wrong in itself: its syntax, a column or function that it names, or its grouping.
_INVALID = {1052, 1054, 1055, 1056, 1060, 1064, 1066, 1111, 1136, 1140, 1222, 1241, 1248, 1582, 1630, 3065}
_MOST_TIMEOUTS = 2  # of one query, after which its statements are passed over, as they would use up the budget
_INSERT = re.compile(rb"\binsert\b", re.IGNORECASE)
_MOST_RERUNS_AS_GUEST = 3  # of one query
_AWAKE_SECONDS = 0.0003
_BATCH = 200
_PROGRESS_STEP = 200

type _Command = tuple[int, int]  # a connection's thread, and the command's number on it


@dataclass
class LockstepResult:
    tallies: dict[str, Tally]  # by the query's id
    reached: int = 0  # statements of the log, from its start
    examples: int = 0  # statements that were added to a prefix
    is_prefix: bool = False
    with_counts: int = 0  # replayed statements for which the log gives row counts
    faithful: int = 0  # those of them whose counts were as logged
    already_there: int = 0  # INSERTs whose rows the dump held
    seconds: float = 0

    @property
    def replayed(self) -> int:
        return sum(tally.replayed for tally in self.tallies.values())

    @property
    def fidelity(self) -> float | None:
        return self.faithful / self.with_counts if self.with_counts else None


def dialect_of(server: Server) -> Dialect:
    is_before_8 = server.defaults["version"].startswith("5.")
    return Dialect(is_before_8, loose_groups="ONLY_FULL_GROUP_BY" not in server.defaults["sql_mode"])


class Lockstep:
    def __init__(self, history: History, sides: Sequence[Side], equal_chance: bool = True) -> None:
        """With `equal_chance`, RAND() gives the same numbers on both servers."""
        servers = [side.server for side in sides]
        self.result = LockstepResult({query.id: Tally(query) for query in history.queries})
        self._history = history
        self._time_limit = sides[0].time_limit
        self._dialect = dialect_of(servers[0])
        self._before = Player(sides[0], rand_seed=1)
        self._after = Player(sides[1], rand_seed=1 if equal_chance else 2)
        self._players = [self._before, self._after]
        self._counts_work = all(server.can_reconfigure for server in servers)
        # Breaking ties may take a sort of a whole table, which the reader's server is spared after a few.
        self._most_reruns = _MOST_RERUNS_AS_GUEST if any(server.is_shared for server in servers) else sys.maxsize
        self._uncounted: list[tuple[Tally, Sample, tuple[float, float] | None, _Command, _Command]] = []
        if self._counts_work:
            for server in servers:
                work.start_recording(server)

    def close(self) -> None:
        for player in self._players:
            player.sessions.close()

    def run(self, budget: float, most_statements: float = float("inf")) -> LockstepResult:
        """If the budget ends first, replay a prefix of the log, and add examples of the queries that it lacks."""
        result = self.result
        started = time.monotonic()
        with Progress("replaying the log", self._history.log.statements) as progress:
            result.is_prefix = not self._play_all(self._history.events(), started + budget, most_statements, progress)
            result.reached = sum(tally.seen for tally in result.tallies.values())
            if result.is_prefix:
                lacking = [tally.query for tally in result.tallies.values() if not tally.seen]
                examples = self._history.examples(lacking, first_number=2 * self._history.log.statements)
                self._play_all(examples, time.monotonic() + budget / 2, float("inf"), progress)
                result.examples = sum(tally.seen for tally in result.tallies.values()) - result.reached
        result.seconds = time.monotonic() - started
        for tally in result.tallies.values():
            if result.is_prefix and tally.seen < tally.query.count:
                tally.omissions["budget"] = tally.query.count - tally.seen
            self._note_new_warning(tally)
        return result

    def _play_all(
        self, events: Iterable[Statement | SessionEnd], deadline: float, most_statements: float, progress: Progress
    ) -> bool:
        """Returns whether it came to their end."""
        played = 0
        is_whole = True
        # Read in batches, since the reader is several times quicker while the processor's caches are its own.
        for event in chain.from_iterable(batched(events, _BATCH)):
            if isinstance(event, SessionEnd):
                self._play(event)
            elif played >= most_statements or time.monotonic() > deadline:
                is_whole = False
                break
            else:
                self._take(event)
                played += 1
                if played % _PROGRESS_STEP == 0:
                    progress.advance(_PROGRESS_STEP)
            if self._before.finished and self._after.finished:
                self._compare_finished()
        self._end_all_sessions()
        return is_whole

    def _take(self, statement: Statement) -> None:
        tally = self.result.tallies[statement.query.id]
        tally.seen += 1
        tally.is_dated = statement.entry.started is not None
        if statement.refusal:
            tally.omissions["not replayed"] += 1
            tally.refusal = tally.refusal or statement.refusal
        elif tally.timeouts >= _MOST_TIMEOUTS:
            tally.omissions["time limit"] += 1
        else:
            self._play(statement)

    def _play(self, event: Statement | SessionEnd) -> None:
        if random.getrandbits(1):  # or one server would always be the first to be asked for some query
            self._players.reverse()
        for player in self._players:
            player.submit(event)
        self._wait_for_both()

    def _wait_for_both(self) -> None:
        """Until each server has answered, or has only statements that wait for locks."""
        while busy := {player.running.connection.fileno(): player for player in self._players if player.running}:
            check_at = min(player.check_at for player in busy.values())
            for descriptor in _readable(busy, until=check_at):
                busy[descriptor].receive()
            now = time.perf_counter()
            for player in busy.values():
                if player.running and now >= player.check_at:
                    player.check()

    def _end_all_sessions(self) -> None:
        for player in self._players:
            while player.is_waiting:
                player.end_a_wait()
                self._wait_for_both()
        self._compare_finished()
        self._count_work()
        for player in self._players:
            for session in player.sessions.idle():
                player.sessions.end(session)

    def _compare_finished(self) -> None:
        for number in sorted(self._before.finished.keys() & self._after.finished.keys()):
            self._compare(self._before.finished.pop(number), self._after.finished.pop(number))
        is_quiet = not (self._before.is_waiting or self._after.is_waiting)
        if is_quiet and len(self._uncounted) >= work.STATEMENTS_PER_READING:
            self._count_work()

    def _compare(self, before: Execution, after: Execution) -> None:
        statement = before.statement
        tally = self.result.tallies[statement.query.id]
        tally.replayed += 1
        self._note_fidelity(statement, before.reply)
        if before.reply.error == after.reply.error and before.reply.error in ERRORS_OF_ROWS:
            before, after = self._try_again(before, after)
        if not before.waited:
            tally.seconds += before.reply.seconds
        if before.waited != after.waited:
            tally.lock_waits += 1 if after.waited else -1
            tally.note_difference(_sample(before))
        if before.reply.error or after.reply.error:
            self._note_errors(tally, before, after)
            if not before.reply.error:  # the work of a query that only the first server can run is still of interest
                self._uncounted.append((tally, _sample(before), None, _command(before), _command(after)))
            return

        if statement.query.role == "write" and tally.first_write is None:
            tally.first_write = statement.number
        tally.changed_a_row |= bool(before.reply.rows_changed) or statement.entry.rows_changed == 0
        tally.has_logged_counts = statement.entry.rows_sent is not None
        omission = _why_it_shows_nothing(before)
        if not self._compare_rows(tally, before, after):
            omission = "ties"
        if omission:
            tally.omissions[omission] += 1
        else:
            tally.compared += 1
        if not (before.waited or after.waited):
            seconds = (before.reply.seconds, after.reply.seconds)
            self._uncounted.append((tally, _sample(before), seconds, _command(before), _command(after)))

    def _note_fidelity(self, statement: Statement, reply: Reply) -> None:
        entry = statement.entry
        query = statement.query
        # What a log counts for a CALL or a SELECT … INTO is not what the client was sent.
        if entry.rows_sent is None or query.role == "server" or query.verb == "CALL" or " into @" in query.fingerprint:
            return
        self.result.with_counts += 1
        if reply.error or entry.error:
            is_faithful = reply.error == entry.error
        else:
            is_faithful = reply.rows_sent == entry.rows_sent and entry.rows_changed in (None, reply.rows_changed)
        if is_faithful:
            self.result.faithful += 1

    def _run_on_both(self, statement: Statement) -> tuple[Execution, Execution] | None:
        """Run a statement of our own in a logged session. That is possible only while no statement is pending."""
        if self._before.is_waiting or self._after.is_waiting:
            return None
        self._play(statement)
        for player in self._players:
            if player.is_waiting:
                player.stop_waiting()
                self._wait_for_both()
        return self._before.finished.pop(statement.number), self._after.finished.pop(statement.number)

    def _try_again(self, before: Execution, after: Execution) -> tuple[Execution, Execution]:
        """Learn what a write does although both servers refuse it for a row that the dump has, or lacks.

        A dump that is newer than the log already holds the rows that the log inserts: the INSERT then gets a new id,
        or else replaces the row. One that is older lacks parent rows: the write then runs with no foreign key checks,
        unless those are what the change altered.
        """
        statement = before.statement
        if statement.entry.error:  # it failed in production too
            return before, after
        again = None
        if before.reply.error != _DUPLICATE_KEY:
            if not statement.query.meets_other_keys:
                again = self._run_unchecked(statement, before, after)
        elif statement.query.verb == "INSERT":
            self.result.already_there += 1
            if statement.entry.insert_id:
                again = self._run_on_both(statement._replace(entry=statement.entry._replace(insert_id=None)))
            if not again or again[0].reply.error:
                replacing = statement._replace(sql=_INSERT.sub(b"REPLACE", statement.sql, count=1))
                again = self._run_unchecked(replacing, before, after)
                for execution in again or ():  # a REPLACE counts 1 or 2 for a row, depending on the table's keys
                    execution.reply.rows_changed = min(execution.reply.rows_changed, 1)
        if again and not again[0].reply.error:
            return again
        return before, after

    def _run_unchecked(self, statement: Statement, *earlier: Execution) -> tuple[Execution, Execution] | None:
        """Run it with no foreign key checks, on the connections on which it has just failed."""
        if self._before.is_waiting or self._after.is_waiting:
            return None
        connections = [execution.session.connection for execution in earlier if execution.session.connection]
        for connection in connections:
            connection.run(b"SET @mysqllab_checks = @@foreign_key_checks, foreign_key_checks = 0")
        both = self._run_on_both(statement)
        for connection in connections:
            connection.run(b"SET foreign_key_checks = IFNULL(@mysqllab_checks, 1)")
        return both

    def _note_errors(self, tally: Tally, before: Execution, after: Execution) -> None:
        old = before.reply.error
        new = after.reply.error
        if TIME_LIMIT in (old, new):
            tally.timeouts += 1
        if old != new:
            tally.note_difference(_sample(before))
        tally.deadlocks += int(new == ER.LOCK_DEADLOCK) - int(old == ER.LOCK_DEADLOCK)
        tally.lock_timeouts += int(new == ER.LOCK_WAIT_TIMEOUT) - int(old == ER.LOCK_WAIT_TIMEOUT)
        if new and new != old and new not in LOCK_CONFLICTS:
            tally.new_error = tally.new_error or after.reply
        if not old:
            tally.compared += 1
        elif old == TIME_LIMIT:
            tally.omissions["time limit"] += 1
            tally.too_slow.add(_sample(before), self._time_limit, after.reply.seconds)
        else:
            tally.omissions["invalid" if old in _INVALID else "fails"] += 1
            tally.old_error = tally.old_error or (before.reply, Reply(error=new))

    def _compare_rows(self, tally: Tally, before: Execution, after: Execution) -> bool:
        """Returns whether the replies could be compared."""
        statement = before.statement

        def run_on_both(sql: bytes) -> tuple[Reply, Reply] | None:
            if tally.reruns >= self._most_reruns:
                return None
            tally.reruns += 1
            both = self._run_on_both(statement._replace(sql=sql))
            if not both:
                return None
            if any(execution.reply.error == TIME_LIMIT for execution in both):
                tally.reruns = self._most_reruns
                return None
            return both[0].reply, both[1].reply

        found = difference(statement, before.reply, after.reply, self._dialect, run_on_both)
        if not found:
            return True
        tally.inner_order_differs |= found.order_is_inside
        (tally.open_columns if found.is_left_open else tally.differing_columns).update(found.columns)
        tally.names_differ |= found.names_differ
        tally.order_differs |= found.order_differs
        tally.order_promised |= found.order_promised
        if found.columns:
            tally.note_difference(_sample(before))
        elif (found.names_differ or found.order_promised) and not tally.differing:
            tally.differing.append(_sample(before))
        return not found.may_be_ties

    def _count_work(self) -> None:
        before: dict[_Command, int] = {}
        after: dict[_Command, int] = {}
        if self._counts_work:
            with ThreadPoolExecutor(1) as thread:
                reading = thread.submit(work.rows_examined, self._before.server, self._before.sessions.connections)
                after = work.rows_examined(self._after.server, self._after.sessions.connections)
            before = reading.result()
        for tally, sample, seconds, on_first, on_second in self._uncounted:
            if on_first in before:
                tally.most_rows_before = max(before[on_first], tally.most_rows_before or 0)
            if seconds is None:
                continue
            if tally.query.verb == "CALL":  # the server counts nothing for a procedure as a whole
                tally.add_work(sample, seconds, None, None)
            else:
                tally.add_work(sample, seconds, before.get(on_first), after.get(on_second))
        self._uncounted.clear()

    def _note_new_warning(self, tally: Tally) -> None:
        known = self._before.warnings.get(tally.query.id, {})
        for code, warning in self._after.warnings.get(tally.query.id, {}).items():
            if code not in known:
                tally.new_warning = warning
                return


def _readable(descriptors: Iterable[int], until: float) -> list[int]:
    """Wait for a reply on any of these sockets, at most until this time by perf_counter.

    Waking from a sleep takes longer than a small statement does, so at first this stays awake.
    """
    poll = select.poll()
    for descriptor in descriptors:
        poll.register(descriptor, select.POLLIN)
    awake_until = time.perf_counter() + _AWAKE_SECONDS
    while not (events := poll.poll(0)) and time.perf_counter() < awake_until:
        os.sched_yield()
    events = events or poll.poll(max(until - time.perf_counter(), 0) * 1000)
    return [descriptor for descriptor, _ in events]


def _command(execution: Execution) -> _Command:
    return execution.connection.thread, execution.command


def _sample(execution: Execution) -> Sample:
    reply = execution.reply
    rows = reply.rows_sent + reply.rows_changed
    return Sample(execution.statement, execution.settings, execution.session.timestamp, reply.insert_id, rows)


def _why_it_shows_nothing(before: Execution) -> Omission | None:
    """A statement can run without an error and still not do what it did in production."""
    if before.lacks_a_variable:
        return "unset variable"
    entry = before.statement.entry
    if entry.rows_sent and before.reply.results and not before.reply.rows_sent:
        return "no rows"
    if entry.rows_changed and not before.reply.rows_changed:
        return "no rows"
    return None
