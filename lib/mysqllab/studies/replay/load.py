"""The third pass: the log's sessions run at once, so that they compete for cores, locks and the cache.

A round plays the next stretch of the log on one server and then on the other, with real commits. So both keep about
the same data, and their throughputs are paired.
"""

import random
import select
import time
from collections import deque
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field

from mysqllab.connection.faults import LOCK_CONFLICTS
from mysqllab.errors import Rejected
from mysqllab.studies.replay.connection import Connection
from mysqllab.studies.replay.history import History, SessionEnd, Statement
from mysqllab.studies.replay.runner import Runner
from mysqllab.studies.replay.sessions import Session, Sessions
from mysqllab.studies.replay.sides import Side
from mysqllab.studies.replay.timing import Metrics
from mysqllab.workloads.latency import bucketed, percentiles

_MOST_IN_A_STRETCH = 50_000  # statements
_LONGEST_TRIAL = 5  # times the planned seconds, after which no further statement is sent
_LOOK_SECONDS = 0.05

type _Event = Statement | SessionEnd


@dataclass
class _Client:
    """One session's part of a stretch."""

    events: deque[_Event]
    session: Session | None = None
    connection: Connection | None = None
    statement: Statement | None = None  # that is under way
    sent_at: float = 0
    due: float = 0  # the seconds into the stretch at which its next statement starts


@dataclass
class _Trial:
    latencies: list[float] = field(default_factory=list)
    lock_errors: int = 0
    errors: int = 0


class Load:
    def __init__(
        self, history: History, seconds_each: dict[str, float], clients: int, seconds: float, pace: float
    ) -> None:
        """`seconds_each` has the queries that take part, each with the time of one statement on the slower side."""
        self.turn_seconds = 2 * seconds
        self._history = history
        self._seconds_each = seconds_each
        self._clients = clients
        self._seconds = seconds
        self._pace = pace
        self._runners: Sequence[Runner] = ()
        self._players: list[_LoadPlayer] = []
        self._events: Iterator[_Event] = iter(())

    def turn(self, runners: Sequence[Runner], order: random.Random) -> list[Metrics]:
        if runners is not self._runners:  # new servers, whose data is that of the log's start
            self.close()
            self._runners = runners
            self._players = [_LoadPlayer(runner.side, self._clients, self._pace) for runner in runners]
            self._events = self._over_and_over()
            warm_up = self._next_stretch(self._seconds / 4)
            for player in self._players:
                player.play(warm_up, self._seconds)
        stretch = self._next_stretch(self._seconds)
        if not stretch:
            raise Rejected("every statement fails on one server or takes longer than a trial; raise `seconds`")
        in_order = order.sample(self._players, len(self._players))
        metrics = {player: player.play(stretch, _LONGEST_TRIAL * self._seconds) for player in in_order}
        return [metrics[player] for player in self._players]

    def close(self) -> None:
        for player in self._players:
            player.sessions.close()
        self._players = []
        self._runners = ()

    def _over_and_over(self) -> Iterator[_Event]:
        """A log that is shorter than the trials starts again."""
        while True:
            has_statements = False
            for event in self._history.events():
                if isinstance(event, SessionEnd):
                    yield event
                elif event.query.id in self._seconds_each and not event.refusal:
                    has_statements = True
                    yield event
            if not has_statements:
                return

    def _next_stretch(self, seconds: float) -> list[_Event]:
        """As much as takes about these seconds: one statement at a time, or at the pace if that is slower."""
        stretch: list[_Event] = []
        work_seconds = 0.0
        first_start = None
        for event in self._events:
            stretch.append(event)
            if isinstance(event, SessionEnd):
                continue
            work_seconds += self._seconds_each[event.query.id]
            if work_seconds >= seconds or len(stretch) >= _MOST_IN_A_STRETCH:
                break
            if self._pace and event.entry.started:
                first_start = first_start or event.entry.started
                if abs(event.entry.started - first_start) >= seconds * self._pace:
                    break
        return stretch


class _LoadPlayer:
    """Plays stretches on one server, from one thread: it sends on whichever connection has its answer."""

    def __init__(self, side: Side, clients: int, pace: float) -> None:
        self.sessions = Sessions(side, in_lockstep=False)
        self._side = side
        self._most_at_once = min(clients, self.sessions.most_connections)
        self._pace = pace
        self._in_transaction: set[int] = set()  # the sessions whose transaction the last stretch cut in two
        self._trial = _Trial()
        self._poll = select.poll()
        self._busy: dict[int, _Client] = {}  # by socket
        self._started = 0.0
        self._logged_start = 0.0
        self._longest = 0.0

    def play(self, stretch: Sequence[_Event], longest: float) -> Metrics:
        by_session: dict[int, _Client] = {}
        for event in stretch:
            by_session.setdefault(event.session, _Client(deque())).events.append(event)
        starts = [event.entry.started for event in stretch if isinstance(event, Statement) and event.entry.started]
        self._logged_start = min(starts, default=0)
        self._longest = longest
        self._trial = _Trial()
        server_cpu = self._side.server.cpu_seconds()
        client_cpu = time.thread_time()
        self._started = time.perf_counter()
        self._run(deque(by_session.values()))

        done = len(self._trial.latencies)
        metrics = {"seconds": time.perf_counter() - self._started, "work": done, "sent": done, "workers": 1}
        metrics["window_seconds"] = metrics["seconds"]
        metrics["client_cpu"] = time.thread_time() - client_cpu
        metrics["connections"] = min(len(by_session), self._most_at_once)
        now = self._side.server.cpu_seconds()
        if server_cpu is not None and now is not None:
            metrics["server_cpu"] = now - server_cpu
        metrics |= {"lock_errors": self._trial.lock_errors, "errors": self._trial.errors}
        return metrics | percentiles(bucketed(self._trial.latencies))

    def _run(self, waiting: deque[_Client]) -> None:
        pausing: list[_Client] = []  # until their next statement is due
        while waiting or pausing or self._busy:
            ready: list[_Client] = []
            while waiting and len(self._busy) + len(pausing) + len(ready) < self._most_at_once:
                ready.append(waiting.popleft())
            timeout = 0.0 if ready else _LOOK_SECONDS
            elapsed = time.perf_counter() - self._started
            if pausing:
                timeout = min(timeout, max(min(client.due for client in pausing) - elapsed, 0))
            answered = self._poll.poll(timeout * 1000)
            ready += [client for descriptor, _ in answered if (client := self._receive(descriptor))]
            if not answered:
                self._stop_overdue()
            ready += pausing
            pausing = [client for client in ready if not self._send_next(client)]

    def _send_next(self, client: _Client) -> bool:
        """Returns False if the client's next statement is not due yet."""
        elapsed = time.perf_counter() - self._started
        while client.events and elapsed < self._longest:
            event = client.events[0]
            if isinstance(event, SessionEnd):
                self.sessions.end(client.events.popleft().session)
                self._in_transaction.discard(event.session)
                client.connection = None
                continue
            if self._pace and event.entry.started:
                client.due = min(
                    (event.entry.started - self._logged_start) / self._pace, self._longest / _LONGEST_TRIAL
                )
                if client.due > elapsed:
                    return False
            client.events.popleft()
            self._send(client, event)
            return True
        self._release(client)
        return True

    def _send(self, client: _Client, statement: Statement) -> None:
        client.session, client.connection = self.sessions.ready_for(statement)
        client.session.is_busy = True
        if statement.session in self._in_transaction:
            self._in_transaction.remove(statement.session)
            client.connection.run(b"BEGIN")
        client.statement = statement
        client.sent_at = time.perf_counter()
        client.connection.send(statement.sql)
        self._busy[client.connection.fileno()] = client
        self._poll.register(client.connection, select.POLLIN)

    def _receive(self, descriptor: int) -> _Client | None:
        """Returns the client once its reply is whole."""
        client = self._busy[descriptor]
        assert client.connection and client.session and client.statement
        reply = client.connection.receive()
        if not reply:
            return None
        del self._busy[descriptor]
        self._poll.unregister(descriptor)
        self._trial.latencies.append(reply.seconds)
        if reply.error in LOCK_CONFLICTS or reply.seconds >= self._side.time_limit:
            self._trial.lock_errors += 1
        elif reply.error:
            self._trial.errors += 1
        else:
            client.session.note(client.statement)
        return client

    def _release(self, client: _Client) -> None:
        """At the end of its part a session gives up its locks, or the others would wait for the next stretch."""
        if not (client.connection and client.session and client.statement):
            return
        client.session.is_busy = False
        if not self._side.server.runs_any_sql:
            return
        if client.connection.in_transaction:
            client.connection.run(b"COMMIT")
            self._in_transaction.add(client.statement.session)
        if client.session.has_state:
            client.connection.run(b"UNLOCK TABLES")
            client.connection.run(b"DO RELEASE_ALL_LOCKS()")

    def _stop_overdue(self) -> None:
        now = time.perf_counter()
        for descriptor, client in list(self._busy.items()):
            assert client.connection and client.statement
            if now - client.sent_at > self._side.time_limit and self._side.server.runs_any_sql:
                del self._busy[descriptor]
                self._poll.unregister(descriptor)
                client.connection.stop()
                self.sessions.end(client.statement.session)  # which gives up the rest of its part
                self._trial.latencies.append(now - client.sent_at)
                self._trial.lock_errors += 1
