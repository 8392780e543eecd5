"""Transactions as ready-made packets, a block at a time, so that sending one takes no encoding."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pymysql.constants import COMMAND, FIELD_TYPE

from mysqllab.data.column import ColumnKind
from mysqllab.data.encode import as_literals, join, lengths
from mysqllab.workloads.clients.replies import FULL_PACKET
from mysqllab.workloads.clients.work import Statement, Work, statements_of

# A statement as it is sent, and its slot. The packet of a prepared statement gives that slot as the statement's id.
type Packet = tuple[bytes, int]
type Transaction = tuple[Packet, ...]

# Making a block holds up every connection. At these sizes, that takes a millisecond or two.
_BLOCK_PACKETS = 4096
_BLOCK_BYTES = 2**21
_UNSIGNED = 0x80
_FRAME_BYTES = 4  # the length and the sequence number
_STATEMENT_ID = slice(5, 9)  # where it is in a packet that runs a prepared statement


def _framed(body: bytes) -> bytes:
    """The packets that carry a body: one, or more if it has 16 MB or more."""
    packets = []
    for sequence, start in enumerate(range(0, len(body) + 1, FULL_PACKET)):
        part = body[start : start + FULL_PACKET]
        packets.append(len(part).to_bytes(3, "little") + bytes([sequence % 256]) + part)
    return b"".join(packets)


def text_packet(sql: str) -> bytes:
    """A statement as it is sent in the text protocol."""
    return _framed(bytes([COMMAND.COM_QUERY]) + sql.encode())


def with_statement_id(packet: bytes, statement_ids: Sequence[int]) -> bytes:
    """The packet for a connection whose prepared statements have these ids, in the order of their slots."""
    if packet[_FRAME_BYTES] != COMMAND.COM_STMT_EXECUTE:
        return packet
    slot = int.from_bytes(packet[_STATEMENT_ID], "little")
    statement_id = statement_ids[slot - 1].to_bytes(4, "little")
    return packet[: _STATEMENT_ID.start] + statement_id + packet[_STATEMENT_ID.stop :]


def _as_binary(numbers: NDArray[np.generic]) -> pa.Array:
    """Each number as the bytes that it has in memory."""
    fixed = pa.Array.from_buffers(pa.binary(numbers.itemsize), len(numbers), [None, pa.py_buffer(numbers)])
    return fixed.cast(pa.large_binary())


def _binary_type(values: pa.Array) -> bytes:
    """The two bytes that declare a parameter's type."""
    if values.type == pa.uint64():
        return bytes([FIELD_TYPE.LONGLONG, _UNSIGNED])
    if pa.types.is_integer(values.type):
        return bytes([FIELD_TYPE.LONGLONG, 0])
    if pa.types.is_string(values.type):
        return bytes([FIELD_TYPE.VAR_STRING, 0])
    return bytes([FIELD_TYPE.BLOB, 0])


def _execute_bodies(slots: NDArray[np.int64], parameters: list[pa.Array]) -> pa.Array:
    """For each row of parameters, the command that runs the prepared statement in its slot with them."""
    flags = b"\0\1\0\0\0"  # There is no cursor, and one iteration.
    no_nulls = bytes((len(parameters) + 7) // 8)
    # A connection's first use of a statement has to declare the types. Every packet does, as any may be the first.
    types = b"\1" + b"".join(map(_binary_type, parameters))
    parts = [bytes([COMMAND.COM_STMT_EXECUTE]), _as_binary(slots.astype("<u4")), flags + no_nulls + types]
    for values in parameters:
        if pa.types.is_integer(values.type):
            parts.append(_as_binary(values.to_numpy().astype("<i8")))
            continue
        data = values.cast(pa.large_binary())
        sizes = lengths(data)
        if sizes.max() <= FULL_PACKET:  # 0xFD announces a length of three bytes, and 0xFE one of eight.
            parts += [_as_binary((sizes << 8 | 0xFD).astype("<u4")), data]
        else:
            parts += [b"\xfe", _as_binary(sizes.astype("<u8")), data]
    return join(*parts)


def _query_bodies(statement: Statement, variants: NDArray[np.int64], parameters: list[pa.Array]) -> pa.Array:
    """For each row of parameters, the command that runs its variant of the statement with them as literals."""
    texts = [pa.array(choices, pa.large_binary()).take(variants) for choices in zip(*statement.variants, strict=True)]
    pieces = [bytes([COMMAND.COM_QUERY]), texts[0]]
    for values, following_text in zip(parameters, texts[1:], strict=True):
        pieces += [as_literals(values), following_text]
    return join(*pieces)


def _most_bytes(work: Work, statement: Statement) -> int:
    """About how large a packet of this statement can be."""
    values = (work.values[name] for name in statement.bound)
    return sum(map(len, statement.variants[0])) + sum(value.width for value in values if isinstance(value, ColumnKind))


class TransactionSource:
    """Draws one worker's transactions at random, by the weights of the workload."""

    def __init__(
        self, workload: Sequence[Work], prepared: bool, seed: Sequence[int], worker: int, workers: int
    ) -> None:
        self._workload = list(zip(workload, statements_of(workload), strict=True))
        self._prepared = prepared
        self._worker = worker
        self._workers = workers
        self._rng = np.random.default_rng([*seed, worker])
        weights = np.array([work.weight for work in workload], dtype=float)
        self._shares = weights / weights.sum()
        self._drawn = [0] * len(workload)  # how many of each piece of work so far

        sizes = (sum(_most_bytes(work, one) for one in statements) for work, statements in self._workload)
        most_statements = max(len(work.statements) for work in workload)
        self._block_size = max(1, min(_BLOCK_PACKETS // most_statements, _BLOCK_BYTES // max(*sizes, 1)))

    def block(self) -> list[Transaction]:
        """The next transactions, in order."""
        if len(self._workload) == 1:
            return self._draw(0, self._block_size)
        order = self._rng.choice(len(self._workload), self._block_size, p=self._shares)
        counts = np.bincount(order).tolist()
        drawn = {index: iter(self._draw(index, count)) for index, count in enumerate(counts) if count}
        return [next(drawn[index]) for index in order.tolist()]

    def _draw(self, index: int, count: int) -> list[Transaction]:
        """So many transactions of one piece of work."""
        work, statements = self._workload[index]
        if not work.values:  # A log's statements have none, and one block may hold hundreds of those.
            return [tuple((text_packet(statement.variants[0][0]), 0) for statement in statements)] * count
        # Workers take turns at the row numbers, so that a serial column never repeats.
        row_numbers = (self._drawn[index] + np.arange(count)) * self._workers + self._worker
        self._drawn[index] += count
        values = {}
        variant_counts = {}
        for name, source in work.values.items():
            if isinstance(source, ColumnKind):
                values[name] = source.make(self._rng, row_numbers)
            else:
                values[name] = self._rng.integers(len(source), size=count)
                variant_counts[name] = len(source)

        packets = []
        for statement in statements:
            # The variants are listed in the order of itertools.product, so each choice is one digit of the number.
            variants = np.zeros(count, int)
            for name in statement.spliced:
                variants = variants * variant_counts[name] + values[name]
            packets.append(self._packets(statement, variants, [values[name] for name in statement.bound]))
        return list(zip(*packets, strict=True))

    def _packets(self, statement: Statement, variants: NDArray[np.int64], parameters: list[pa.Array]) -> list[Packet]:
        """One statement's packet in each of the transactions."""
        slots = variants + statement.slot if parameters else np.zeros_like(variants)
        if parameters and self._prepared:
            bodies = _execute_bodies(slots, parameters)
        else:
            bodies = _query_bodies(statement, variants, parameters)
        sizes = lengths(bodies)
        if sizes.max() < FULL_PACKET:  # Each body fits in one packet, whose sequence number is 0.
            packets = join(_as_binary(sizes.astype("<u4")), bodies).to_numpy(zero_copy_only=False).tolist()
        else:
            packets = [_framed(body) for body in bodies.to_pylist()]
        return list(zip(packets, slots.tolist(), strict=True))
