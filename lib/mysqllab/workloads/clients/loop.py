"""One worker's event loop.

A driver spends most of its time turning rows into Python objects, which would be charged to the server. So after
PyMySQL has logged in, this loop speaks on the bare socket: it sends ready-made packets, and only counts the replies.

In a closed loop, each connection starts a transaction when its last one ends. In an open loop, transactions are due
at a fixed rate, and each goes to a connection that is idle.
"""

import os
import select
import selectors
import socket
import time
from collections import defaultdict, deque
from collections.abc import Callable, Generator
from contextlib import suppress
from dataclasses import dataclass
from functools import partial

import numpy as np
from pymysql.constants import CR

from mysqllab.connection.faults import LOCK_CONFLICTS, NO_CODE
from mysqllab.connection.privacy import without_values
from mysqllab.errors import Rejected
from mysqllab.workloads.clients.packets import Transaction, TransactionSource, text_packet, with_statement_id
from mysqllab.workloads.clients.replies import READ_BYTES, Refused, read_reply
from mysqllab.workloads.clients.tally import LOG_ENTRY, Tally, Timing
from mysqllab.workloads.latency import bucketed

# Where the status is in an OK packet, by the first byte of its insert id, which tells how long that is.
_STATUS_AT = [{252: 9, 253: 10, 254: 15}.get(first, 7) for first in range(256)]
_ROLLBACK = text_packet("ROLLBACK")
_MISSED_AT_ONCE = 100_000
_clock = time.perf_counter


@dataclass(frozen=True)
class Connection:
    """A socket that has logged in and prepared its statements."""

    socket: socket.socket
    statement_ids: list[int]  # of its prepared statements, in the order of their slots
    thread: int  # its id on the server

    def sender(self) -> Callable[[bytes], None]:
        """The function that sends a ready-made packet on this connection."""
        # MySQL numbers a connection's statements from 1, as the packets do, unless the set-up has prepared some too.
        if self.statement_ids == list(range(1, len(self.statement_ids) + 1)):
            return self.socket.sendall
        return lambda packet: self.socket.sendall(with_statement_id(packet, self.statement_ids))


def _failure(error: Refused | OSError, transaction: Transaction) -> Rejected:
    """What to report for an error that stopped a connection in this transaction."""
    if not isinstance(error, Refused):
        return Rejected(f"MySQL error {CR.CR_SERVER_LOST}: a connection was lost ({error})", CR.CR_SERVER_LOST)
    code, message = error.args
    if code == NO_CODE:
        return Rejected(message)
    sql = b"; ".join(packet[5:] for packet, _ in transaction).decode(errors="replace")
    return Rejected(f"MySQL error {code}: {without_values(code, message, sql)}").from_server(code, message)


class Loop:
    """Runs many connections on one thread. Each is a generator, which is resumed when its socket can be read."""

    # These are set anew by each run.
    _tally: Tally
    _timing: Timing
    _begin: float  # when the warm-up ends
    _stop: float  # when no more transactions start; 0 once any connection has failed
    _next_due: float  # in an open loop, the next intended start

    def __init__(self, selector: selectors.DefaultSelector, source: TransactionSource, may_warn: bool) -> None:
        self._selector = selector
        self._source = source
        self._may_warn = may_warn
        self._drawn = deque(source.block())  # the next transactions; what one run leaves is for the next
        self._buffer = bytearray(READ_BYTES)  # shared, as no connection keeps anything in it across a wait
        self._log = bytearray()  # a LOG_ENTRY for each transaction that has ended and is not yet in the tally
        self._headers = defaultdict[int, tuple[bytes, int]](lambda: (b"", 0))  # by slot: the last, and its length
        self._replies_came = 0.0  # when those that are now being read were seen waiting; 0 if each is read at once
        self._running: dict[int, Callable[[], object]] = {}  # what resumes each connection, by its file number
        self._idle: deque[int] = deque()  # in an open loop, the connections that wait for a start
        self._intended_start = 0.0  # of the transaction that an idle connection is being resumed for

    def _refill(self) -> Transaction:
        """Make the next block, and return its first transaction. The log is counted now too, so that it stays short."""
        self._tally.count(self._log, self._begin, self._timing)
        self._drawn.extend(self._source.block())
        return self._drawn.popleft()

    def _draw_for_next_slice(self) -> None:
        """A block takes about as long to make as a slice lasts. So have twice what this slice used ready beforehand."""
        while len(self._drawn) < 2 * self._tally.totals["work"]:
            self._drawn.extend(self._source.block())

    def _client(self, connection: Connection, open_loop: bool) -> Generator[None, None, None]:
        """One connection. It yields whenever it waits for the server, or in an open loop for its next start.

        This is the hot path. It keeps what it needs in local variables, and calls no function that it can do without.
        """
        file_number = connection.socket.fileno()
        send = connection.sender()
        recv = connection.socket.recv
        recv_into = connection.socket.recv_into
        data = self._buffer
        drawn = self._drawn
        headers = self._headers
        log = self._log
        log_entry = LOG_ENTRY.pack
        transaction: Transaction = ()
        now = _clock()
        try:
            while now < self._stop:
                if open_loop:
                    self._idle.append(file_number)
                    yield
                    now = self._intended_start
                    if not now:  # It was resumed for its socket, though it had asked nothing.
                        raise ConnectionResetError("the server closed an idle connection")
                started = now
                transaction = drawn.popleft() if drawn else self._refill()
                statements = 0
                while True:  # until the transaction gets through with no deadlock
                    try:
                        rows = 0
                        for packet, slot in transaction:
                            send(packet)
                            statements += 1
                            yield
                            size = recv_into(data)

                            # The two commonest replies are recognised here, without a call of read_reply.
                            # The first is a header as long as the last, one row, and the nine bytes of an EOF packet.
                            header, at = headers[slot]
                            if (
                                size - 13 == at + data[at] + (data[at + 1] << 8)  # The row's length leaves just those.
                                and data[at - 5] == 0xFE == data[size - 5]  # An EOF ends the header, and the reply.
                                and not (data[size - 4] or data[size - 3])  # There are no warnings.
                                and not data[size - 2] & 8  # No more results follow.
                                and not data[at + 2]  # The row's length has no third byte.
                                and at  # A header is known.
                            ):
                                rows += 1
                                continue
                            # The second is one short OK packet, for at most 250 changed rows.
                            if 11 <= size == data[0] + 4 and not data[1] | data[2] | data[4] and data[5] < 251:
                                at = _STATUS_AT[data[6]]
                                if not data[at] & 8 | data[at + 2] | data[at + 3]:  # no more results, no warnings
                                    continue

                            count, header = yield from read_reply(recv, bytes(data[:size]), header, self._may_warn)
                            rows += count
                            # The first test above reads three bytes past the header, which must be in the buffer.
                            headers[slot] = header, len(header) if len(header) < READ_BYTES - 2 else 0
                        break
                    except Refused as refusal:
                        yield from self._roll_back_to_retry(connection, refusal)
                        statements += 1
                        if _clock() >= self._stop:
                            return
                now = _clock()
                log += log_entry(started, self._replies_came or now, now, rows, statements)
        except (Refused, OSError) as error:
            self._stop = 0.0
            self._tally.failure = self._tally.failure or _failure(error, transaction)
            with suppress(OSError):
                connection.socket.shutdown(socket.SHUT_RDWR)  # This frees its locks, which others may be waiting for.
        finally:
            self._selector.unregister(file_number)
            del self._running[file_number]

    def _roll_back_to_retry(self, connection: Connection, refusal: Refused) -> Generator[None, None, None]:
        """Count a conflict over a lock, and undo its transaction. Any other refusal is raised again."""
        code = refusal.args[0]
        if code not in LOCK_CONFLICTS:
            raise refusal
        if _clock() >= self._begin:
            self._tally.totals[f"error_{code}"] += 1
            self._tally.totals["retries"] += 1
        connection.socket.sendall(_ROLLBACK)
        yield
        yield from read_reply(connection.socket.recv, connection.socket.recv(READ_BYTES))

    def run(self, connections: list[Connection], timing: Timing) -> Tally:
        """Run the connections through the warm-up and the timed seconds, and until their last transactions end."""
        clients = [self._client(connection, timing.interval is not None) for connection in connections]
        for connection, client in zip(connections, clients, strict=True):
            self._selector.register(connection.socket.fileno(), selectors.EVENT_READ)
            self._running[connection.socket.fileno()] = partial(next, client, None)
        self._timing = timing
        self._tally = Tally(np.zeros(timing.ticks))
        run_until = partial(self._run_open_loop, timing.interval) if timing.interval else self._run_closed_loop

        start = _clock()
        self._begin = start + timing.warm_up
        self._stop = self._begin + timing.seconds
        self._next_due = start + timing.offset
        cpu_started = time.process_time()
        for resume in list(self._running.values()):
            resume()
        if timing.warm_up:
            run_until(self._begin)
            cpu_started = time.process_time()
        if len(clients) == 1 and not timing.interval:
            deque(clients[0], maxlen=0)  # This is the quickest way to run a generator to its end. It waits in recv.
        run_until(self._begin + timing.seconds)
        self._tally.totals["client_cpu"] = time.process_time() - cpu_started

        while len(self._running) > len(self._idle):
            self._resume_readable(None)
        for client in clients:
            client.close()
        self._tally.count(self._log, self._begin, timing)
        if timing.interval and not self._tally.failure:
            self._count_missed(timing.interval)
        if timing.is_slice:
            self._draw_for_next_slice()
        self._tally.elapsed = _clock() - start
        return self._tally

    def _resume_readable(self, timeout: float | None) -> None:
        for key, _ in self._selector.select(timeout):
            self._running[key.fd]()

    def _run_closed_loop(self, until: float) -> None:
        running = self._running
        if len(running) == 1:  # It needs no selector, and may as well wait in recv.
            (resume,) = running.values()
            while running and _clock() < until:
                resume()
        elif hasattr(select, "epoll"):  # This is the last branch, less the cost of the selector's wrapping.
            with select.epoll.fromfd(os.dup(self._selector.fileno())) as epoll:
                wait = epoll.poll
                most_events = len(running) + 1
                while running and (left := until - _clock()) > 0:
                    ready = wait(left, most_events)
                    self._replies_came = _clock()  # A reply's wait for its turn with us is not the server's latency.
                    for file_number, _ in ready:
                        running[file_number]()
            self._replies_came = 0.0
        else:
            while running and (left := until - _clock()) > 0:
                self._resume_readable(left)

    def _run_open_loop(self, interval: float, until: float) -> None:
        while self._stop and (now := _clock()) < until:
            while self._idle and self._next_due <= now:
                self._intended_start = self._next_due
                self._next_due += interval
                self._running[self._idle.popleft()]()
            self._intended_start = 0.0
            wake_at = min(self._next_due, until) if self._idle else until
            # A selector rounds its time-out up to a millisecond, which would be counted as latency. select does not.
            select.select([self._selector], [], [], max(wake_at - _clock(), 0))
            self._resume_readable(0)

    def _count_missed(self, interval: float) -> None:
        """Starts that never got a connection count with the time that they had waited, or a late stall would hide."""
        longest_wait = self._stop - self._next_due
        missed = max(0, int(longest_wait / interval))
        self._tally.totals["missed"] = missed
        for first in range(0, missed, _MISSED_AT_ONCE):
            numbers = np.arange(first, min(first + _MISSED_AT_ONCE, missed))
            self._tally.latencies.update(bucketed(longest_wait - numbers * interval))
