"""Paused turns, for long work that cannot yield: each case has a server of its own, and all but one are paused."""

import os
import threading
from collections.abc import Iterator, Mapping
from concurrent.futures import Future, ThreadPoolExecutor, wait
from contextlib import ExitStack, contextmanager, suppress

from numpy.random import Generator

from mysqllab.connection.gate import Gate
from mysqllab.measuring.pool import ServerPool
from mysqllab.measuring.trial import Rules, SetUpTrial, Trial, quieten, set_up_trial
from mysqllab.measuring.turns import blaming, take_turns
from mysqllab.results.model import AFTER
from mysqllab.servers.base import Server
from mysqllab.servers.options import normalise
from mysqllab.workloads.case import Case
from mysqllab.workloads.protocol import Step

_POLL_SECONDS = 0.001


class _PausedPlayer:
    """The case's work runs on a thread of its own. Between turns, its server, its client and its clocks stand still."""

    def __init__(
        self, ready: SetUpTrial, pool: ServerPool, turn_seconds: float, expected_seconds: float, core: int
    ) -> None:
        self.case = ready.case
        self.turn_seconds = turn_seconds
        self.expected_seconds = expected_seconds
        self.turns = 0
        self.steps: Future[dict[str, Step]] = Future()
        self._ready = ready
        self._pool = pool
        self._db = ready.context.db
        self._clock_at_start = 0.0
        self._core = core
        self._server_thread = ready.context.server.thread_of(self._db)
        self._gate = Gate()
        self._pause = ExitStack()

    def take_hold(self) -> None:
        for session in self._db.team:
            session.wire.gate = self._gate
        self._stand_still()
        self._clock_at_start = self._db.watch.seconds()

    def let_go(self) -> None:
        self._pause.close()
        if self.turns and not self.is_done:  # Another case has failed, or the user has interrupted.
            for session in self._db.team:
                session.abort()
        for session in self._db.team:
            session.wire.gate = None

    @property
    def spent_seconds(self) -> float:
        return self._db.watch.seconds() - self._clock_at_start

    @property
    def is_done(self) -> bool:
        return self.steps.done()

    def take_turn(self) -> None:
        server = self._ready.context.server
        with self._pool.standing_in(self.case, server):
            ends_at = self.spent_seconds + self.turn_seconds
            with _woken_on(self._core, self._server_thread):
                self._pause.close()
            self.turns += 1
            if self.turns == 1:
                threading.Thread(target=self._work, daemon=True).start()
            # A client that is computing cannot be held, so its turn goes on until it next waits for the server.
            while not self.is_done and (self.spent_seconds < ends_at or not self._only_waits_for_server()):
                wait([self.steps], max(ends_at - self.spent_seconds, _POLL_SECONDS))
        if self.is_done:
            with blaming(self.case, server):
                self.steps.result()
        self._stand_still()  # Even when it is done, or its purge and flushing would take from the others' turns.

    def _only_waits_for_server(self) -> bool:
        return self._gate.calls_under_way >= max(self._db.parts_running, 1)

    def _stand_still(self) -> None:
        """The clocks stop last. A sync that is under way delays the server's pause, and must not come for free."""
        self._pause.enter_context(self._gate.closed())
        self._pause.enter_context(self._ready.context.server.paused())
        self._pause.enter_context(self._db.watch.paused())
        self._pause.enter_context(self._ready.meter.paused())

    def _work(self) -> None:
        try:
            self.steps.set_result(self._ready.work())
        except BaseException as error:
            self.steps.set_exception(error)


@contextmanager
def _woken_on(core: int, thread: int | None) -> Iterator[None]:
    """If the block wakes the thread, it starts on this core, and is then free to move.

    The cores' speeds drift apart. Left alone, each case would stay on a core of its own, and meet other noise.
    """
    allowed: set[int] = set()
    with suppress(ProcessLookupError):  # The session has ended, which its next statement will report.
        if thread and core in (allowed := os.sched_getaffinity(thread)):
            os.sched_setaffinity(thread, {core})
    try:
        yield
    finally:
        with suppress(ProcessLookupError):
            if thread and allowed:
                os.sched_setaffinity(thread, allowed)


def paused_round(
    servers: Mapping[str, Server],
    cases: list[Case],
    pool: ServerPool,
    rules: Rules,
    turn_seconds: float,
    expected_seconds: Mapping[str, float],
    order: Generator,
) -> dict[str, Trial]:
    """Give each case one trial, on its entry in `servers`. Only the work takes turns: set-ups and checks run whole."""
    with ExitStack() as cleanup:
        trials = []
        for case in cases:
            server = servers[case.name]
            with blaming(case, server), pool.standing_in(case, server):
                server.apply(normalise(case.settings))
                trials.append(cleanup.enter_context(set_up_trial(server, rules, case)))
        with ThreadPoolExecutor(len(cases)) as threads:  # Most of this is waiting.
            levels = list(threads.map(lambda case: quieten(servers[case.name], rules.settle_seconds), cases))
        for ready, level in zip(trials, levels, strict=True):
            ready.begin(level)

        with ExitStack() as resume:
            players = []
            core = int(order.choice(sorted(os.sched_getaffinity(0))))
            for ready in trials:
                player = _PausedPlayer(ready, pool, turn_seconds, expected_seconds[ready.case.name], core)
                players.append(player)
                resume.callback(player.let_go)  # This comes first, so that no interrupt leaves the server paused.
                player.take_hold()
            take_turns(players, order)

        for ready, player in zip(trials, players, strict=True):
            server = ready.context.server
            with blaming(ready.case, server), pool.standing_in(ready.case, server):
                ready.finish(player.steps.result())
            ready.trial.samples[AFTER]["paused_turns"] = player.turns
    return {ready.case.name: ready.trial for ready in trials}
