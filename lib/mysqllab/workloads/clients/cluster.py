"""Workers on the machines of a Dask cluster. Only this module and `relay` need Dask."""

import secrets
from collections.abc import Callable
from concurrent.futures import Executor, Future, ThreadPoolExecutor
from contextlib import suppress
from importlib.metadata import version
from typing import Any

from distributed import Client
from distributed import Future as Task

from mysqllab.connection.variables import node_of, variables
from mysqllab.errors import BadInput, LabError, Rejected, ServerError
from mysqllab.servers.base import Server
from mysqllab.workloads.clients import relay, worker
from mysqllab.workloads.clients.luggage import Luggage
from mysqllab.workloads.clients.workers import Workers

_ANSWER_SECONDS, _LOOK_SECONDS = 5, 1


class _Seat(Executor):
    """One process, which a Dask worker runs for one of its threads."""

    def __init__(self, client: Client, address: str) -> None:
        self.address, self.name = address, secrets.token_hex(8)
        self._client, self._thread = client, ThreadPoolExecutor(1)
        self._task: Task | None = None

    def submit[T](self, function: Callable[..., T], /, *arguments: Any, **_: Any) -> Future[T]:
        # Dask would name a task after a hash of its arguments, and those hold the password.
        key, call = f"mysqllab-{secrets.token_hex(8)}", relay.Sealed((function, arguments))
        self._task = self._client.submit(relay.run, self.name, key, call, key=key, workers=[self.address])
        return self._thread.submit(self._result, self._task)

    def _result(self, task: Task) -> Any:
        with suppress(Exception):  # whatever Dask raises, since the call's own errors come back as values
            while not task.done():
                with suppress(TimeoutError):  # a task waits for ever for a worker that is gone
                    task.result(_LOOK_SECONDS)
                if not task.done() and self.address not in self._client.nthreads([self.address]):
                    break
        try:
            result, error = task.result(_ANSWER_SECONDS).contents if task.done() else (None, relay.Lost())
        except Exception:
            result, error = None, relay.Lost()
        if isinstance(error, relay.Lost):
            raise Rejected(f"the Dask worker at {self.address} was lost")
        if error:
            raise error
        return result

    def give_up(self) -> None:
        if self._task:
            self._task.cancel()
        self._thread.shutdown(wait=False, cancel_futures=True)


class ClusterWorkers(Workers):
    def __init__(self, scheduler: str) -> None:
        self._scheduler = scheduler
        self._seats: list[_Seat] = []
        self._checked: set[str] = set()
        try:
            self._client = Client(scheduler, timeout=_ANSWER_SECONDS, set_as_default=False)
        except (OSError, ValueError, TypeError, RuntimeError):
            raise BadInput(
                f"No Dask scheduler answers at {scheduler}. Start one with `dask scheduler`, and give the address "
                "that it prints, such as tcp://10.0.0.5:8786."
            ) from None
        try:
            self._threads()
        except BaseException:
            self._client.close()
            raise

    def _threads(self) -> dict[str, int]:
        """By worker. One that has joined since the last look is checked first."""
        try:
            threads: dict[str, int] = self._client.nthreads()
        except Exception:
            raise ServerError(f"The Dask scheduler at {self._scheduler} is gone. Start it again.") from None
        if not threads:
            raise BadInput(f"The Dask scheduler has no workers. Start some with `dask worker {self._scheduler}`.")
        if new := sorted(threads.keys() - self._checked):
            # The first needs nothing of ours, so it answers on a worker with any version, or none.
            self._require("mysqllab", new, version, "mysqllab")
            self._require("distributed", new, version, "distributed")
            self._require("mysqllab's code", new, relay.code_digest)
            self._checked.update(new)
        return threads

    def _require(self, what: str, workers: list[str], ask: Callable[..., str], *arguments: str) -> None:
        ours = ask(*arguments)
        for address, theirs in self._client.run(ask, *arguments, workers=workers, on_error="return").items():
            if theirs != ours:
                has = f"{what} {theirs}" if isinstance(theirs, str) else f"no usable {what}"
                raise BadInput(
                    f"The Dask worker at {address} has {has}, and this machine has {ours}. "
                    "Install the same version of mysqllab[dask] there, and restart it."
                )

    @property
    def cluster_size(self) -> int:
        return sum(self._threads().values())

    def executors(self, count: int) -> list[Executor]:
        """Spread over the workers, before any gets a second."""
        threads = self._threads()
        places = sorted((turn, address) for address, own in threads.items() for turn in range(own))
        if count > len(places):
            raise BadInput(f"{count} workers were asked for, and the cluster has {len(places)} threads. Ask for fewer.")
        if [seat.address for seat in self._seats] != [address for _, address in places]:
            self.close()
            self._seats = [_Seat(self._client, address) for _, address in places]
        return list(self._seats[:count])

    def reach(self, server: Server) -> None:
        self.executors(1)
        luggage, node = Luggage.of(server.logins.address), node_of(variables(server.admin))
        asked = {seat.address: seat.submit(worker.identify, luggage) for seat in self._seats[: len(self._threads())]}
        for address, answer in asked.items():
            try:
                problem = "" if answer.result() == node else "Another server answers it at that address."
            except LabError as error:
                problem = str(error)
            if problem:
                advice = " A throw-away server takes connections from its own machine only." if server.owned else ""
                raise BadInput(f"The Dask worker at {address} cannot reach the target. {problem}{advice}")

    def close(self) -> None:
        seats, self._seats = self._seats, []
        with suppress(Exception):  # a worker that cannot be told ends its processes when their lease runs out
            for seat in seats:
                seat.give_up()
            if seats:
                self._client.run(relay.end, [seat.name for seat in seats], on_error="ignore")

    def leave(self) -> None:
        self.close()
        self._client.close()
