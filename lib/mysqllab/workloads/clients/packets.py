"""Transactions as ready-made packets, a block at a time, so that sending one takes no encoding."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa
from numpy.typing import NDArray
from pymysql.constants import COMMAND, FIELD_TYPE

from mysqllab.data.column import Column
from mysqllab.data.encode import as_literals, join, lengths
from mysqllab.workloads.clients.work import Statement, Work, statements_of

# A packet is its head, the connection's own id for the statement in this slot, and its tail. For text, the id is empty.
Packet = tuple[bytes, int, bytes]
Transaction = tuple[Packet, ...]
_BLOCK, _BLOCK_BYTES = 4096, 2**21  # packets; making a block holds up every connection for a millisecond or two
_UNSIGNED = 0x80
_FULL = 0xFFFFFF  # a packet of this size is continued in the next


def _framed(body: bytes) -> bytes:
    parts = (body[start : start + _FULL] for start in range(0, len(body) + 1, _FULL))
    return b"".join(len(part).to_bytes(3, "little") + bytes([n % 256]) + part for n, part in enumerate(parts))


def text_packet(sql: str) -> bytes:
    return _framed(bytes([COMMAND.COM_QUERY]) + sql.encode())


def _as_binary(numbers: NDArray[np.generic]) -> pa.Array:
    fixed = pa.Array.from_buffers(pa.binary(numbers.itemsize), len(numbers), [None, pa.py_buffer(numbers)])
    return fixed.cast(pa.large_binary())


def _heads(sizes: NDArray[np.int64], command: int) -> list[bytes]:
    if sizes.min() == sizes.max():
        return [int(min(sizes[0], _FULL)).to_bytes(4, "little") + bytes([command])] * len(sizes)
    heads = np.empty(len(sizes), [("size", "<u4"), ("command", "u1")])
    heads["size"], heads["command"] = np.minimum(sizes, _FULL), command
    return list(heads.view("S5").tolist())


def _encode(parameters: list[pa.Array]) -> tuple[bytes, bytes, pa.Array]:
    """What comes before the parameters' types, those types, and the tails of packets that do not repeat them."""
    types, parts = b"", []
    for values in parameters:
        if pa.types.is_integer(values.type):
            types += bytes([FIELD_TYPE.LONGLONG, _UNSIGNED if values.type == pa.uint64() else 0])
            parts.append(_as_binary(values.to_numpy().astype("<i8")))
        else:
            types += bytes([FIELD_TYPE.VAR_STRING if pa.types.is_string(values.type) else FIELD_TYPE.BLOB, 0])
            data = values.cast(pa.large_binary())
            sizes = lengths(data)
            if sizes.max() <= _FULL:  # 0xFD: a length of three bytes; 0xFE: of eight
                parts += [_as_binary((sizes << 8 | 0xFD).astype("<u4")), data]
            else:
                parts += [b"\xfe", _as_binary(sizes.astype("<u8")), data]
    lead = b"\0\1\0\0\0" + bytes((len(parameters) + 7) // 8)  # no cursor, one iteration, no NULLs
    return lead, types, join(lead + b"\0", *parts)


def _width(work: Work, statement: Statement) -> int:
    values = (work.values[name] for name in statement.bound)
    return sum(map(len, statement.variants[0])) + sum(kind.width for kind in values if isinstance(kind, Column))


class Dealer:
    def __init__(
        self, workload: Sequence[Work], prepared: bool, seed: Sequence[int], worker: int, workers: int
    ) -> None:
        self._workload = list(zip(workload, statements_of(workload), strict=True))
        self._prepared = prepared
        self._types: dict[int, tuple[bytes, bytes]] = {}
        self._rng = np.random.default_rng([*seed, worker])
        weights = np.array([work.weight for work in workload], dtype=float)
        self._shares = weights / weights.sum()
        self._dealt, self._worker, self._workers = [0] * len(workload), worker, workers
        widest = max(sum(_width(work, statement) for statement in own) for work, own in self._workload)
        longest = max(len(own) for _, own in self._workload)
        self._size = max(1, min(_BLOCK // longest, _BLOCK_BYTES // max(widest, 1)))

    def block(self) -> list[Transaction]:
        if len(self._workload) == 1:
            return self._draw(0, self._size)
        order = self._rng.choice(len(self._workload), self._size, p=self._shares)
        counts = np.bincount(order, minlength=len(self._workload))
        drawn = [iter(self._draw(index, int(count)) if count else ()) for index, count in enumerate(counts)]
        return [next(drawn[index]) for index in order.tolist()]

    def first_packet(self, slot: int, statement_id: bytes, tail: bytes) -> bytes:
        """A connection's first use of a prepared statement, which has to name the parameters' types."""
        lead, types = self._types[slot]
        sent = bytes([COMMAND.COM_STMT_EXECUTE]) + statement_id + tail
        body = b"".join(sent[start : start + _FULL] for start in range(0, len(sent), _FULL + 4))  # less any framing
        return _framed(body[:5] + lead + b"\1" + types + body[6 + len(lead) :])

    def _draw(self, index: int, count: int) -> list[Transaction]:
        work, statements = self._workload[index]
        if not work.values:  # as a log's statements have none, and a block may hold hundreds of those
            return [tuple((text_packet(own.variants[0][0]), 0, b"") for own in statements)] * count
        # Workers take turns at the row numbers, so that a serial column never repeats.
        numbers = (self._dealt[index] + np.arange(count)) * self._workers + self._worker
        self._dealt[index] += count
        values = {
            name: kind.make(self._rng, numbers)
            if isinstance(kind, Column)
            else self._rng.integers(len(kind), size=count)
            for name, kind in work.values.items()
        }
        return list(zip(*(self._packets(work, statement, values, count) for statement in statements), strict=True))

    def _packets(self, work: Work, statement: Statement, values: dict[str, pa.Array], count: int) -> list[Packet]:
        variant = np.zeros(count, int)
        for name in statement.spliced:
            variant = variant * len(work.values[name]) + values[name]  # type: ignore[arg-type]
        parameters = [values[name] for name in statement.bound]
        slots = (variant + statement.slot if parameters else variant * 0).tolist()
        if parameters and self._prepared:
            lead, types, tails = _encode(parameters)
            command, extra = COMMAND.COM_STMT_EXECUTE, 5
            self._types |= dict.fromkeys(range(statement.slot, statement.slot + len(statement.variants)), (lead, types))
        else:
            texts = [pa.array(own, pa.large_binary()).take(variant) for own in zip(*statement.variants, strict=True)]
            pieces = [piece for pair in zip(texts, map(as_literals, parameters), strict=False) for piece in pair]
            tails, command, extra = join(*pieces, texts[-1]), COMMAND.COM_QUERY, 1
        sizes, ends = lengths(tails) + extra, tails.to_numpy(zero_copy_only=False).tolist()
        for index in np.flatnonzero(sizes >= _FULL):
            ends[index] = _framed(bytes(extra) + ends[index])[4 + extra :]
        return list(zip(_heads(sizes, command), slots, ends, strict=True))
