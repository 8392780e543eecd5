"""Giving each case the server that it asks for, and putting things back afterwards."""

import json
from contextlib import ExitStack, suppress
from dataclasses import replace
from typing import Self

from mysqllab.errors import BadInput, LabError, Unavailable
from mysqllab.measuring.settle import settle
from mysqllab.measuring.trial import Rules, Trial, run_trial
from mysqllab.results.model import BEFORE, Problem
from mysqllab.servers.base import Server
from mysqllab.servers.options import Hardware, Settings, normalise
from mysqllab.servers.owned import FIXED_AT_BIRTH
from mysqllab.servers.upkeep import tidy
from mysqllab.workloads.case import Case

_SETTLE_SECONDS = 2.0


# By the name that cases know it by. One that could not be started stands there as the reason.
type Servers = dict[str, Server | str]


class Bench:
    def __init__(self, servers: Servers, cases: list[Case]) -> None:
        for case in cases:
            if case.target not in servers:
                raise BadInput(f"The case {case.name!r} names the target {case.target!r}. Call lab.add_target first.")
        self._servers, self._cleanup = servers, ExitStack()
        self._siblings: dict[str, Server] = {}
        self._last_seconds, self._unsettled, self._last_target = 0.0, 0, ""

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._cleanup, suppress(*((LabError,) if failure else ())), ExitStack() as each:
            for server in self._servers.values():
                if isinstance(server, Server):
                    each.callback(server.apply, {})

    def would_restart(self, case: Case) -> bool:
        with suppress(Unavailable):
            return not case.hardware and self._named(case.target).would_restart(normalise(case.settings))
        return False

    def _named(self, target: str) -> Server:
        if isinstance(server := self._servers[target], str):
            raise Unavailable(server)
        return server

    def run(self, rules: Rules, case: Case, prime: bool) -> Trial:
        """With `prime`, a trial that needed a restart runs twice, so that cold caches do not count against it."""
        # More work leaves more to wait for. A server that others keep busy never settles, so that wait is cut short.
        bound = (_SETTLE_SECONDS if self._unsettled < 3 else 0.1) + self._last_seconds
        rules = replace(rules, settle_seconds=bound, into=rules.into if case.into is None else case.into)
        settings = normalise(case.settings)
        at_birth = {name: settings.pop(name) for name in settings.keys() & FIXED_AT_BIRTH}
        try:
            with ExitStack() as one_trial:
                # Where a new data directory is what is compared, each trial gets one.
                server = self._start(case, at_birth | settings, one_trial) if at_birth else self._server_for(case)
                if case.target != self._last_target and (last := self._named(self._last_target)).owned:
                    settle(last, bound)  # it shares this machine with the client, and maybe with the next server
                self._last_target = case.target
                with server.turn():
                    if server.apply(settings) and prime:
                        # Only a whole trial reads all the fixture pages that the real one will.
                        run_trial(server, rules if server.scratch.objects() else rules.shortened(), case)
                    trial = run_trial(server, rules, case)
                    tidy(server)
        except Unavailable as error:
            return Trial(problem=Problem("skipped", str(error)))
        self._last_seconds = sum(step.get("seconds", 0) for step in trial.samples.values())
        self._unsettled = 0 if trial.samples.get(BEFORE, {}).get("settled", 1) else self._unsettled + 1
        return trial

    def _server_for(self, case: Case) -> Server:
        if not case.hardware:
            return self._named(case.target)
        key = json.dumps([case.target, dict(case.hardware)], sort_keys=True)
        if key not in self._siblings:
            self._siblings[key] = self._start(case, {}, self._cleanup)
        return self._siblings[key]

    def _start(self, case: Case, settings: Settings, cleanup: ExitStack) -> Server:
        try:
            sibling = self._named(case.target).sibling(Hardware.check(case.hardware, "hardware"), settings)
            cleanup.callback(sibling.close)
            sibling.start()
        except BadInput as error:
            raise Unavailable(f"its server does not start; other settings would allow it ({error})") from None
        return sibling
