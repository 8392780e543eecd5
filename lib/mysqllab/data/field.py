"""A column of a MySQL table, and the values to send so that it holds exactly what was given.

The server rounds, pads and reinterprets much without a warning, so that is checked here. What it does warn of, such
as a number out of range, is left to it.
"""

import re
import reprlib
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property
from typing import Any
from uuid import UUID

import pandas as pd
import pyarrow as pa
import pyarrow.compute as pc

from mysqllab.data import exact
from mysqllab.errors import Rejected

# Evaluates an SQL expression that has one %s, on the server.
Ask = Callable[[str, str], str]
FIXED = ("tinyint", "smallint", "mediumint", "int", "bigint", "decimal")
NUMBERS, MOMENTS = (*FIXED, "float", "double"), ("date", "datetime", "timestamp")
TEXT = ("char", "varchar", "tinytext", "text", "mediumtext", "longtext")
BYTES = ("binary", "varbinary", "tinyblob", "blob", "mediumblob", "longblob")
_ESCAPED = {"''": "'", "\\\\": "\\", "\\n": "\n", "\\r": "\r", "\\0": "\0"}


def from_series(series: pd.Series) -> pa.Array | list[Any]:
    """Arrow would round mixed objects to one type, so it is given only what has one already."""
    if isinstance(series.dtype, pd.CategoricalDtype):
        categories = [*series.cat.categories, None]
        return [categories[code] for code in series.cat.codes.tolist()]
    if series.dtype != object or pd.api.types.infer_dtype(series) in ("string", "bytes"):
        with suppress(pa.ArrowException, TypeError, UnicodeError):
            array = pa.array(series, from_pandas=True)
            if pa.types.is_time64(array.type) and array.type.unit == "ns":  # Python's time has no nanoseconds
                return array.cast(pa.int64()).cast(pa.duration("ns"))
            if not isinstance(array.type, pa.BaseExtensionType):
                return array
    return series.tolist()


@dataclass(frozen=True)
class Field:
    name: str
    kind: str
    definition: str
    charset: str | None
    collation: str | None
    length: int | None
    precision: int | None
    scale: int | None
    fraction_digits: int | None
    nullable: bool
    default: str | None
    extra: str

    @property
    def is_generated(self) -> bool:
        return bool(re.search("(VIRTUAL|STORED) GENERATED", self.extra))

    @property
    def is_counter(self) -> bool:
        return "auto_increment" in self.extra

    @property
    def takes_bytes(self) -> bool:
        """Bits and shapes too, as the server stores them."""
        return self.charset is None and self.kind not in (*NUMBERS, *MOMENTS, "time", "year", "json")

    def fit(self, values: pa.Array | pa.ChunkedArray | list[Any], first_row: int, ask: Ask) -> pa.Array:
        if not isinstance(values, list) and (self.nullable or not values.null_count):
            with suppress(pa.ArrowInvalid):
                if (whole := self._at_once(values)) is not None:
                    return whole
        sent = []
        for row, value in enumerate(values, first_row):
            try:
                value = exact.plain(value.as_py() if isinstance(value, pa.Scalar) else value)
                if value is None and not self.nullable:
                    raise ValueError("the column is NOT NULL; leave it out of the data to get its default")
                sent.append(one := None if value is None else self._one(value, ask))
                if isinstance(one, str):
                    one.encode()  # fails on half of a surrogate pair
            except (ValueError, ArithmeticError, RecursionError) as error:
                place = f"Row {row:,}, column {self.name} ({self.definition:.60})"
                raise Rejected(f"{place}, cannot hold {reprlib.repr(value)}: {error}") from None
        return pa.array(sent)

    def _at_once(self, values: pa.Array) -> pa.Array | None:
        """The common cases, without a look at each value. Arrow's casts raise where they would change one."""
        given = values.type
        is_whole, is_float = pa.types.is_integer(given) or pa.types.is_boolean(given), pa.types.is_floating(given)
        is_text, is_bytes = given in (pa.string(), pa.large_string()), given in (pa.binary(), pa.large_binary())
        if self.kind in FIXED and is_whole:
            return values
        if self.kind == "double" and self.scale is None and (is_whole or is_float):
            values = values.cast(pa.float64())
            return values if _all(pc.is_finite(values)) else None
        if self.kind in FIXED and is_float:
            values = values.cast(pa.float64())
            return values.cast(pa.int64()) if _all(pc.less(pc.abs(values), 2.0**53)) else None
        if (self.kind in TEXT and is_text) or (self.kind in BYTES and (is_text or is_bytes)):
            fits = pc.equal if self.kind == "binary" else pc.less_equal
            padded = self.kind == "char" and pc.any(pc.ends_with(values, " ")).as_py()
            converted = self._is_legacy and not (self.charset == "latin1" and _all(pc.string_is_ascii(values)))
            return (
                values if _all(fits(pc.binary_length(values), self.length)) and not padded and not converted else None
            )
        if self.kind == "date" and pa.types.is_date32(given):
            return values
        if self.kind in ("datetime", "timestamp") and pa.types.is_timestamp(given):
            unit = ("s", "ms", "us")[(self.fraction_digits or 0) // 3]
            return values.cast(pa.timestamp(unit))  # drops a time zone, leaving UTC
        return None

    def _one(self, value: Any, ask: Ask) -> str | bytes:
        match self.kind:
            case kind if kind in FIXED:
                return exact.fixed(value, self.scale or 0)
            case "float" | "double":
                return exact.floating(value, self.kind == "float", self.scale)
            case "bit":
                return exact.bits(value, self.precision or 1)
            case "year":
                return exact.year(value)
            case "date":
                return exact.moment(value, None)
            case "datetime" | "timestamp":
                return exact.moment(value, self.fraction_digits or 0)
            case "time":
                return exact.span(value, self.fraction_digits or 0)
            case "json":
                return exact.document(value, lambda number: ask("JSON_EXTRACT(%s, '$')", number))
            case "enum":
                return self._member(exact.text(value))
            case "set":
                return self._subset(value)
            case kind if kind in TEXT:
                return self._text(exact.text(value), ask)
        return self._bytes(value)

    @property
    def _is_legacy(self) -> bool:
        """Some of these character sets store a look-alike in place of a character that they lack."""
        return self.charset is not None and not self.charset.startswith("utf")

    def _text(self, text: str, ask: Ask) -> str:
        if len(text) > (self.length or 0):
            raise ValueError("it is too long")
        if self.kind == "char" and text.endswith(" "):
            raise ValueError("CHAR drops trailing spaces; strip them, or use VARCHAR")
        for character in set(text) if self._is_legacy else ():
            if ask(f"CONVERT(%s USING {self.charset})", character) != character:
                raise ValueError(f"{self.charset} has no {character!r}")
        return text

    def _bytes(self, value: Any) -> bytes:
        if isinstance(value, UUID) and self.length == 16:
            value = value.bytes
        data = bytes(value) if isinstance(value, bytes | bytearray | memoryview) else exact.text(value).encode()
        if self.kind == "binary" and len(data) != self.length:
            raise ValueError(f"it has {len(data):,} bytes, and BINARY pads or cuts; use VARBINARY")
        return data

    @cached_property
    def labels(self) -> list[str]:
        quoted = re.findall(r"'((?:''|\\.|[^'\\])*)'", self.definition)
        return [re.sub(r"''|\\.", lambda escape: _ESCAPED.get(escape[0], escape[0]), label) for label in quoted]

    def _position(self, label: str) -> int:
        # The catalogue shows ? for an emoji. Older collations take any two for equal, so the server could not tell.
        if re.search("_0900_|_bin$", self.collation or ""):
            label = re.sub("[\U00010000-\U0010ffff]", "?", label)
        if label not in self.labels:
            raise ValueError(f"{label!r} is not spelt as any of its members")
        return self.labels.index(label)

    def _member(self, label: str) -> str:
        self._position(label)
        return label

    def _subset(self, value: Any) -> str:
        if isinstance(value, set | frozenset | list | tuple):
            return ",".join(sorted(map(exact.text, value), key=self._position))
        text = exact.text(value)
        if text and text != (stored := ",".join(sorted(set(text.split(",")), key=self._position))):
            raise ValueError(f"it would become {stored!r}")
        return text


def _all(conditions: pa.Array) -> bool:
    return bool(pc.all(conditions, min_count=0).as_py())
