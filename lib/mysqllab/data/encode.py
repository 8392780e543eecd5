"""Arrow tables as MySQL reads them, encoded a column at a time."""

import zlib

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc
from numpy.typing import NDArray

_BYTES = pa.large_binary()
# The backslash comes first, or the other escapes would be escaped again.
_TSV_ESCAPES = {b"\\": b"\\\\", b"\t": b"\\t", b"\n": b"\\n"}
_SQL_ESCAPES = {b"\\": b"\\\\", b"'": b"\\'", b"\0": b"\\0"}


def _is_text(kind: pa.DataType) -> bool:
    return bool(kind in (pa.string(), pa.large_string()))


def _is_binary(kind: pa.DataType) -> bool:
    return bool(kind in (pa.binary(), _BYTES))


def _as_bytes(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    if isinstance(column, pa.ChunkedArray):
        column = column.chunk(0) if column.num_chunks == 1 else column.combine_chunks()
    if pa.types.is_boolean(column.type):
        column = column.cast(pa.int8())
    return (column if _is_binary(column.type) else column.cast(pa.large_string())).cast(_BYTES)


def _offsets(array: pa.Array) -> NDArray[np.int64]:
    return np.frombuffer(array.buffers()[1], np.int64, len(array) + 1, array.offset * 8)


def _contents(array: pa.Array) -> bytes:
    """All the values, back to back."""
    offsets, data = _offsets(array), array.buffers()[2]
    return b"" if data is None else bytes(memoryview(data)[offsets[0] : offsets[-1]])


def _escape(array: pa.Array, escapes: dict[bytes, bytes]) -> pa.Array:
    contents = _contents(array)
    for special, escaped in escapes.items():
        if special in contents:
            array = pc.replace_substring(array, special, escaped)
    return array


def _hex(array: pa.Array) -> pa.Array:
    offsets = _offsets(array)
    buffers = [None, pa.py_buffer((offsets - offsets[0]) * 2), pa.py_buffer(_contents(array).hex().encode())]
    return pc.if_else(array.is_valid(), pa.Array.from_buffers(_BYTES, len(array), buffers), None)


def join(*parts: pa.Array | bytes, between: bytes = b"") -> pa.Array:
    scalars = (pa.scalar(part, _BYTES) if isinstance(part, bytes) else part for part in (*parts, between))
    return pc.binary_join_element_wise(*scalars)


def _or_else(array: pa.Array, null: bytes) -> pa.Array:
    return array.fill_null(null) if array.null_count else array


def as_tsv(table: pa.Table) -> bytes:
    """The default format of LOAD DATA."""
    fields = []
    for column in table.columns:
        field = _as_bytes(column)
        if _is_text(column.type) or _is_binary(column.type):
            field = _escape(field, _TSV_ESCAPES)
        fields.append(_or_else(field, b"\\N"))
    fields[-1] = join(fields[-1], b"\n")
    return _contents(join(*fields, between=b"\t"))


def lengths(array: pa.Array) -> NDArray[np.int64]:
    return np.diff(_offsets(array))


def as_literals(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    field, kind = _as_bytes(column), column.type
    if _is_binary(kind):
        field = join(b"X'", _hex(field), b"'")
    elif _is_text(kind) or pa.types.is_temporal(kind):
        field = join(b"'", _escape(field, _SQL_ESCAPES), b"'")
    return _or_else(field, b"NULL")


def as_values(table: pa.Table) -> str:
    """What follows VALUES in a multi-row INSERT."""
    return _contents(join(b"(", join(*map(as_literals, table.columns), between=b","), b"),"))[:-1].decode()


def checksum(table: pa.Table) -> int:
    """The sum of each row's CRC-32, which does not depend on the order of the rows."""
    lines = join(*(_as_bytes(column) for column in table.columns), between=b"\t")
    return sum(map(zlib.crc32, lines.to_numpy(zero_copy_only=False)))
