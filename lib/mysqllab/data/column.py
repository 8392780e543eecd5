"""Kinds of column for `Rows`. Each makes a whole chunk at once, and can be pickled for a worker."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from numbers import Real
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.random import Generator
from numpy.typing import NDArray

from mysqllab.errors import BadInput, unknown

__all__ = ["binary", "integers", "numbered", "pattern", "serial", "text"]
_HEX = b"0123456789abcdef"
MOST_BYTES = 100_000_000  # in a value, and in a row
_LOWEST, _HIGHEST_SIGNED, _HIGHEST = -(2**63), 2**63 - 1, 2**64 - 1
_HIGHEST_START = 18 * 10**18  # leaves a serial more room than any run can use


@dataclass(frozen=True)
class Column:
    width: int  # bytes in a value, at most; sets the size of a chunk
    make: Callable[[Generator, NDArray[np.int64]], pa.Array]  # from the chunk's generator and row numbers, 0 up
    is_real: bool = False  # one of the reader's own values, which may have to share its row with others


def whole_number(what: str, given: Any, least: int, most: int) -> int:
    if isinstance(given, bool) or not isinstance(given, Real) or not least <= given <= most or given % 1:  # type: ignore[operator]
        raise BadInput(f"{what} must be a whole number from {least:,} to {most:,}, not {given!r:.40}.")
    return int(given)  # type: ignore[call-overload]


def _encoded(what: str, given: Any) -> bytes:
    if not isinstance(given, str):
        raise BadInput(f"{what} must be text in quotes, not {given!r:.40}.")
    return given.encode()


def _strings(data: NDArray[np.uint8], lengths: NDArray[np.int64], kind: pa.DataType) -> pa.Array:
    offsets = np.concatenate([[0], np.cumsum(lengths)]).astype(np.int32)
    return pa.Array.from_buffers(kind, len(lengths), [None, pa.py_buffer(offsets), pa.py_buffer(data)])


def _pick(rng: Generator, alphabet: bytes, count: int) -> NDArray[np.uint8]:
    # Scaling a 16-bit draw is several times faster than a bounded draw, and is even to within 0.1%.
    draws = rng.bit_generator.random_raw(count // 4 + 1).view(np.uint16)[:count]
    indexes = (draws // np.uint16(65535 // len(alphabet) + 1)).astype(np.uint8)
    return np.frombuffer(indexes.tobytes().translate(alphabet.ljust(256)), np.uint8)


def _serial(start: int, repeat: int, _: Generator, rows: NDArray[np.int64]) -> pa.Array:
    return pa.array((rows // repeat).astype(np.uint64 if start > 2**62 else np.int64) + start)


def serial(start: int = 1, repeat: int = 1) -> Column:
    """Integers that count up from `start`, each `repeat` times."""
    start = whole_number("The start of serial", start, _LOWEST, _HIGHEST_START)
    return Column(8, partial(_serial, start, whole_number("The repeat of serial", repeat, 1, _HIGHEST_SIGNED)))


def _integers(low: int, high: int, skewed: bool, rng: Generator, rows: NDArray[np.int64]) -> pa.Array:
    kind = np.uint64 if high > _HIGHEST_SIGNED else np.int64
    values = rng.integers(low, high, len(rows), kind, endpoint=True)
    if skewed:
        hot = max((high - low + 1) // 100, 1)
        first = (low + high + 1 - hot) // 2
        values = np.where(rng.random(len(rows)) < 0.75, rng.integers(first, first + hot, len(rows), kind), values)
    return pa.array(values)


def integers(low: int, high: int, distribution: str = "uniform") -> Column:
    """Random integers from `low` to `high`, both included. If "skewed", 75% of draws go to the middle 1%."""
    low, high = (whole_number("A bound of integers", bound, _LOWEST, _HIGHEST) for bound in (low, high))
    if low < 0 and high > _HIGHEST_SIGNED:
        raise BadInput(f"integers({low}, {high}) fits neither BIGINT nor BIGINT UNSIGNED. Narrow the range.")
    if low > high:
        raise BadInput(f"integers({low}, {high}) is an empty range. Give the lower bound first.")
    if distribution not in ("uniform", "skewed"):
        raise unknown("distribution", distribution, ("uniform", "skewed"))
    return Column(8, partial(_integers, low, high, distribution == "skewed"))


def _numbered(prefix: str, digits: int, _: Generator, rows: NDArray[np.int64]) -> pa.Array:
    return pc.binary_join_element_wise(prefix, pc.utf8_lpad(pa.array(rows + 1).cast("string"), digits, "0"), "")


def numbered(prefix: str, digits: int) -> Column:
    """Sorted, unique text: the prefix, then the row's number from 1, padded with zeros."""
    room = MOST_BYTES - len(_encoded("The prefix of numbered", prefix))
    digits = whole_number("The digits of numbered", digits, 0, room)
    return Column(len(prefix) + digits, partial(_numbered, prefix, digits))


def _text(shortest: int, longest: int, rng: Generator, rows: NDArray[np.int64]) -> pa.Array:
    lengths = rng.integers(shortest, longest, len(rows), endpoint=True)
    return _strings(_pick(rng, b"abcdefghijklmnopqrstuvwxyz", int(lengths.sum())), lengths, pa.string())


def text(shortest: int, longest: int | None = None) -> Column:
    """Random lower-case letters, of one length or of a uniform random length."""
    shortest = whole_number("The length of text", shortest, 0, MOST_BYTES)
    longest = shortest if longest is None else whole_number("The longest text", longest, shortest, MOST_BYTES)
    return Column(longest, partial(_text, shortest, longest))


def _pattern(template: bytes, rng: Generator, rows: NDArray[np.int64]) -> pa.Array:
    fixed, count = np.frombuffer(template, np.uint8), len(rows)
    grid = _pick(rng, _HEX[:10] if b"#" in template else _HEX, count * len(fixed)).reshape(count, -1).copy()
    if b"#" in template and (places := np.flatnonzero(fixed == ord("x"))).size:
        grid[:, places] = _pick(rng, _HEX, count * len(places)).reshape(count, -1)
    literal = np.flatnonzero((fixed != ord("#")) & (fixed != ord("x")))
    grid[:, literal] = fixed[literal]
    return _strings(grid.ravel(), np.full(count, len(fixed)), pa.string())


def pattern(template: str) -> Column:
    """The template with a random digit for each `#` and a random hexadecimal digit for each `x`."""
    encoded = _encoded("The template of pattern", template)
    whole_number("The length of a pattern", len(encoded), 1, MOST_BYTES)
    return Column(len(template), partial(_pattern, encoded))


def _binary(size: int, rng: Generator, rows: NDArray[np.int64]) -> pa.Array:
    return _strings(np.frombuffer(rng.bytes(size * len(rows)), np.uint8), np.full(len(rows), size), pa.binary())


def binary(size: int) -> Column:
    """Random, and so incompressible, bytes."""
    size = whole_number("The size of binary", size, 0, MOST_BYTES)
    return Column(size, partial(_binary, size))
