"""Giving each case the server that it asks for, and putting things back afterwards."""

import json
import math
import shutil
from collections import Counter
from collections.abc import Collection, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import ExitStack, contextmanager, suppress
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

import psutil

from mysqllab.errors import BadInput, LabError, Unavailable
from mysqllab.measuring.settle import settle
from mysqllab.measuring.trial import Rules, Trial, run_trial
from mysqllab.results.model import BEFORE, Problem
from mysqllab.servers import settings as setting
from mysqllab.servers import upkeep
from mysqllab.servers.base import Server, Servers
from mysqllab.servers.options import Hardware, Settings, normalise
from mysqllab.servers.remote import CHANGEABLE
from mysqllab.workloads.case import Case

_SETTLE_SECONDS = 2.0
_SETTLE_SECONDS_IF_BUSY = 0.1
_UNSETTLED_IF_BUSY = 3  # A server that did not settle before this many trials in a row is kept busy by others.
_USABLE = 0.7  # of the free memory and disk
# What a server takes before it holds any data.
_IDLE_MEMORY = 500 * 2**20
_IDLE_DISK = 300 * 2**20
_NO_HARDWARE = "{}"


@dataclass(frozen=True)
class ServerSpec:
    """What sets a server apart. Cases that differ only in what SET can change take turns on the same one."""

    target: str
    hardware: str = _NO_HARDWARE  # as JSON
    settings: tuple[tuple[str, int | str], ...] = ()
    only_for: str = ""
    copy: int = 0  # Cases in paused turns cannot share a server, and so get identical ones.


class ServerPool:
    def __init__(self, servers: Servers, cases: list[Case], sliced: tuple[str, ...] = ()) -> None:
        for case in cases:
            if case.target not in servers:
                raise BadInput(f"The case {case.name!r} names the target {case.target!r}. Call lab.add_target first.")
        self._servers = servers
        self._specs = {case.name: self._spec_for(case, case.name in sliced) for case in cases}
        self._cleanup = ExitStack()
        self._images: dict[str, Path] = {}
        self._started: dict[ServerSpec, Server | str] = {}  # The text says why a server could not start.
        self._last_used: list[Server] = []
        self._last_seconds = 0.0
        self._unsettled = 0

    def __enter__(self) -> Self:
        return self

    def __exit__(self, failure: type[BaseException] | None, *_: object) -> None:
        with self._cleanup, ExitStack() as each:
            if failure:  # The first error is the one that says why.
                each.enter_context(suppress(LabError))
            for server in self._servers.values():
                if isinstance(server, Server):
                    each.callback(_put_back, server)
            each.callback(self.close_clones)

    # Which servers the cases need.

    def _spec_for(self, case: Case, is_sliced: bool) -> ServerSpec:
        server = self._servers[case.target]
        settings = normalise(case.settings)
        if not isinstance(server, Server) or not server.can_clone or needs_new_data_directory(case):
            return ServerSpec(case.target)
        try:
            wanted = setting.wanted(settings, server.defaults)
        except Unavailable:  # Its trial will say why.
            return ServerSpec(case.target)
        at_start = [name for name in wanted if name in setting.SLOW_TO_SET or setting.needs_start(server.admin, name)]
        spec = ServerSpec(case.target, _as_json(case), tuple(sorted((name, wanted[name]) for name in at_start)))
        if not is_sliced:
            return spec
        if case.apart:
            return replace(spec, only_for=case.name)
        # A setting that builds up state, such as a cache, would never be measured warm if it changed at every slice.
        lasting = sorted((name, value) for name, value in wanted.items() if name not in CHANGEABLE)
        return replace(spec, only_for=str(lasting) if lasting else "")

    def specs(self, cases: Iterable[Case]) -> list[ServerSpec]:
        """Return the different servers of our own that these cases need."""
        clonable = {name for name, server in self._servers.items() if isinstance(server, Server) and server.can_clone}
        specs = dict.fromkeys(self._specs[case.name] for case in cases)
        return [spec for spec in specs if spec.target in clonable]

    def one_each(self, cases: list[Case], rotation: int = 0) -> dict[str, ServerSpec]:
        """Give each case a server that no other has.

        Identical servers differ in speed by a few percent. With each step of `rotation` the cases move on to the next
        of them, so that no case keeps the best.
        """
        copies = Counter(self._specs[case.name] for case in cases)
        given: Counter[ServerSpec] = Counter()
        specs = {}
        for case in cases:
            spec = self._specs[case.name]
            specs[case.name] = replace(spec, copy=(given[spec] + rotation) % copies[spec])
            given[spec] += 1
        return specs

    def can_pause(self, case: Case) -> bool:
        server = self._servers[case.target]
        return isinstance(server, Server) and server.can_pause and not needs_new_data_directory(case)

    def fit(self, specs: Iterable[ServerSpec]) -> bool:
        """Return whether this machine has the memory and the disk to start all of these that do not run yet."""
        memory = 0.0
        disk = 0.0
        free_disk = math.inf
        for spec in set(specs) - self._started.keys():
            origin = self._origin(spec.target)
            settings = origin.defaults | dict(spec.settings)
            data = upkeep.data_bytes(origin)
            pool = int(settings[setting.POOL])
            # A pool takes memory only as it is filled, but for the twentieth that describes its pages.
            filled = min(pool, data + origin.planned_bytes + _IDLE_MEMORY / 4)
            memory += _IDLE_MEMORY + pool / 20 + filled + int(settings["innodb_log_buffer_size"])
            disk += _IDLE_DISK + int(settings.get("innodb_redo_log_capacity", 0)) + data * 1.5 + origin.planned_bytes
            if origin.free_bytes is not None:
                free_disk = min(free_disk, origin.free_bytes - data)
        return memory <= _USABLE * psutil.virtual_memory().available and disk <= _USABLE * free_disk

    def groups(self, cases: list[Case]) -> list[list[Case]]:
        """Split the cases into as few groups as fit this machine, each with the baselines of its cases."""
        by_name = {case.name: case for case in cases}
        groups: list[dict[str, Case]] = [{}]
        for case in cases:
            pair = {name: by_name[name] for name in (case.baseline or cases[0].name, case.name) if name in by_name}
            joined = self.specs((groups[-1] | pair).values())
            needs_another_server = len(joined) > max(len(self.specs(groups[-1].values())), 2)
            if needs_another_server and not self.fit(joined):
                groups.append({})
            groups[-1] |= pair
        return [list(group.values()) for group in groups if group]

    # Starting them.

    def start_clones(self, specs: Iterable[ServerSpec]) -> None:
        """Start those that do not run yet. A case whose server has no clone runs on its target, after any restart."""
        lacking = [spec for spec in dict.fromkeys(specs) if spec not in self._started]
        for target in {spec.target for spec in lacking if spec.hardware == _NO_HARDWARE} - self._images.keys():
            origin = self._origin(target)
            self._images[target] = origin.save_image()
            upkeep.warm(origin)
            self._cleanup.callback(shutil.rmtree, self._images[target], ignore_errors=True)

        def start(spec: ServerSpec) -> None:
            self._started[spec] = self._start(spec)

        with ThreadPoolExecutor(2 * (psutil.cpu_count() or 1)) as threads:
            list(threads.map(start, lacking))

    def close_clones(self, keep: Collection[ServerSpec] = ()) -> None:
        closing = [self._started.pop(spec) for spec in list(self._started) if spec not in keep]
        running = [server for server in closing if isinstance(server, Server)]
        self._last_used = [server for server in self._last_used if server not in running]
        with ThreadPoolExecutor() as threads:
            list(threads.map(lambda server: server.close(), running))

    def _start(self, spec: ServerSpec, from_scratch: Settings | None = None) -> Server | str:
        """Return the running server, or the reason why there can be none. `from_scratch` are a new one's options."""
        try:
            with ExitStack() as on_failure:
                origin = self._origin(spec.target)
                if spec.hardware == _NO_HARDWARE and not from_scratch:
                    server = origin.clone()
                    on_failure.callback(server.close)
                    server.start_from(self._images[spec.target], dict(spec.settings))
                    upkeep.warm(server)
                else:
                    options = {name: value for name, value in spec.settings if name not in setting.SWITCHES}
                    hardware = Hardware.check(json.loads(spec.hardware), "hardware")
                    server = origin.sibling(hardware, from_scratch or options)
                    on_failure.callback(server.close)
                    server.start()
                on_failure.pop_all()
        except Unavailable as error:
            return str(error)
        except LabError as error:
            if not (spec.settings or from_scratch or isinstance(error, BadInput)):
                raise
            return f"its server does not start; other settings would allow it ({error})"
        return server

    def _origin(self, target: str) -> Server:
        return _usable(self._servers[target])

    def server_for(self, case: Case, spec: ServerSpec | None = None) -> Server:
        """Return the server for this case, or for one of its specs from `one_each`."""
        spec = spec or self._specs[case.name]
        if case.hardware and spec not in self._started:
            spec = replace(spec, hardware=_as_json(case), settings=())
            self._started[spec] = self._started.get(spec) or self._start(spec)
        return _usable(self._started.get(spec) or self._servers[case.target])

    # Using them.

    @contextmanager
    def standing_in(self, case: Case, server: Server) -> Iterator[None]:
        """Within the block, a case that uses lab.db or lab.load reaches the clone that it runs on."""
        origin = self._servers[case.target]
        try:
            if not case.hardware:
                self._servers[case.target] = server
            yield
        finally:
            self._servers[case.target] = origin

    def move_to(self, servers: list[Server]) -> None:
        """Let the servers of the last trials finish their background work, since they share this machine."""
        for server in self._last_used:
            if server not in servers and not server.is_shared:
                settle(server, self.settle_seconds)
        self._last_used = servers

    @property
    def settle_seconds(self) -> float:
        """More work leaves more to wait for. A server that others keep busy never settles, so waits less."""
        is_busy = self._unsettled >= _UNSETTLED_IF_BUSY
        return (_SETTLE_SECONDS_IF_BUSY if is_busy else _SETTLE_SECONDS) + self._last_seconds

    def note(self, trial: Trial) -> None:
        self._last_seconds = trial.total("seconds")
        if trial.samples.get(BEFORE, {}).get("settled", 1):
            self._unsettled = 0
        else:
            self._unsettled += 1

    def run(self, rules: Rules, case: Case, prime: bool = False, spec: ServerSpec | None = None) -> Trial:
        """Run one whole trial. With `prime`, a short one comes first after a restart, to fill the caches."""
        rules = replace(rules, settle_seconds=self.settle_seconds)
        settings = normalise(case.settings)
        try:
            with ExitStack() as one_trial:
                if needs_new_data_directory(case):
                    server = _usable(self._start(ServerSpec(case.target, _as_json(case)), settings))
                    one_trial.callback(server.close)
                    settings = {}
                else:
                    server = self.server_for(case, spec)
                    self.move_to([server])
                    one_trial.enter_context(self.standing_in(case, server))
                with server.turn():
                    if server.apply(settings) and prime:
                        upkeep.warm(server)
                        run_trial(server, rules.shortened(), case)
                    trial = run_trial(server, rules, case)
        except Unavailable as error:
            return Trial(problem=Problem("skipped", str(error)))
        self.note(trial)
        return trial


def needs_new_data_directory(case: Case) -> bool:
    return bool(normalise(case.settings).keys() & setting.FIXED_AT_INITIALIZE)


def _as_json(case: Case) -> str:
    return json.dumps(dict(case.hardware), sort_keys=True)


def _put_back(server: Server) -> None:
    if server.apply({}):
        upkeep.warm(server)


def _usable(server: Server | str) -> Server:
    if isinstance(server, str):
        raise Unavailable(server)
    return server
