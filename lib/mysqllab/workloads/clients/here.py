"""Running a slice of concurrent clients in this very process."""

from collections.abc import Callable
from concurrent.futures import Executor, Future
from dataclasses import dataclass
from typing import Any

from mysqllab.workloads.clients import worker
from mysqllab.workloads.clients.workers import Workers


class _Here(Executor):
    def submit[T](self, function: Callable[..., T], /, *arguments: Any, **named: Any) -> Future[T]:
        future: Future[T] = Future()
        future.set_result(function(*arguments, **named))
        return future


@dataclass(frozen=True)
class HereIfAlone(Workers):
    """For slices. If one worker is enough, it is this process, since a word to another takes as long as a slice."""

    others: Workers

    def executors(self, count: int) -> list[Executor]:
        return [_Here()] if count == 1 else self.others.executors(count)

    def close(self) -> None:
        worker.hang_up_all()
        self.others.close()
