"""One Python value as one kind of MySQL column holds it. Each function raises ValueError where that would change it."""

import json
import math
import re
from collections.abc import Callable
from datetime import UTC, date, datetime, time, timedelta
from decimal import Decimal
from typing import Any
from uuid import UUID

import numpy as np
import pandas as pd

_NUMBER = re.compile(r"[+-]?(\d+(\.\d*)?|\.\d+)([eE][+-]?\d{1,4})?", re.ASCII)
_MOMENT = re.compile(r"\d{4}-\d\d-\d\d([ T]\d\d:\d\d(:\d\d(\.\d+)?)?(Z|[+-]\d\d:?\d\d)?)?", re.ASCII)
_SPAN = re.compile(r"-?\d{1,3}:\d\d(:\d\d(\.\d+)?)?", re.ASCII)


def plain(value: Any) -> Any:
    """Python's own value for one of NumPy's, and None for any that is missing."""
    if isinstance(value, np.datetime64):
        value = pd.Timestamp(value)
    elif isinstance(value, np.timedelta64):
        value = pd.Timedelta(value)
    elif isinstance(value, np.generic | np.ndarray):
        value = value.tolist()
    is_nan = isinstance(value, float | Decimal) and value != value
    return None if is_nan or value is pd.NA or value is pd.NaT else value


def _number(value: Any) -> Decimal:
    if not isinstance(value, int | float | Decimal) and not (isinstance(value, str) and _NUMBER.fullmatch(value)):
        raise ValueError("it is not a number")
    number = Decimal(repr(value) if isinstance(value, float) else value)
    if not number.is_finite() or abs(number.adjusted()) > 400:
        raise ValueError("it is out of range")
    return number


def _digits(value: Any) -> str:
    if isinstance(value, float) and 2**53 <= abs(value) < 2**64:
        raise ValueError("a float this large has lost its last digits; give the column the dtype Int64 or UInt64")
    return f"{_number(int(value) if isinstance(value, float) and abs(value) < 2**53 and value % 1 == 0 else value):f}"


def fixed(value: Any, scale: int) -> str:
    whole, _, fraction = _digits(value).partition(".")
    if fraction[scale:].strip("0"):
        raise ValueError("it would be rounded")
    return f"{whole}.{fraction[:scale]}".rstrip(".")


def floating(value: Any, single: bool, scale: int | None) -> str:
    """It must be held exactly, or else read back with the same digits, as 0.1 does."""
    number = _number(value)
    held = given = float(number)
    if math.isinf(given) or (single and abs(given) > float(np.finfo(np.float32).max)):
        raise ValueError("it is out of range")
    if scale is not None:  # as the server rounds for DOUBLE(M, D)
        held = math.floor(given) + round((given - math.floor(given)) * 10.0**scale) / 10.0**scale
    if single:
        held = float(np.float32(held))
    shown = f"{held:.{scale}f}" if scale is not None else f"{held:.6g}" if single else repr(held)
    if held != (value if isinstance(value, float) else number) and Decimal(shown) != number:
        raise ValueError("it would be rounded")
    return repr(given)


def bits(value: Any, count: int) -> bytes:
    if isinstance(value, str):
        raise ValueError("text could be binary or decimal; give a number or bytes")
    number = int.from_bytes(value) if isinstance(value, bytes) else int(fixed(value, 0))
    if not 0 <= number < 2**count:
        raise ValueError("it is out of range")
    return number.to_bytes(8)


def year(value: Any) -> str:
    number = int(fixed(value, 0))
    if number and not 1901 <= number <= 2155:
        raise ValueError("a year is 0, or 1901 to 2155")
    return f"{number:04}"


def _keeps_fraction(written: str, digits: int) -> str:
    if (fraction := re.search(r"\.(\d+)", written)) and fraction[1][digits:].strip("0"):
        raise ValueError("its fraction of a second would be rounded")
    return written


def moment(value: Any, digits: int | None) -> str:
    """For a DATE, `digits` is None."""
    written = value.isoformat() if isinstance(value, date) else value
    if not isinstance(value, date) and not (isinstance(value, str) and _MOMENT.fullmatch(value)):
        raise ValueError("it is not a date, or text like 2024-12-31 or 2024-12-31 23:59:59")
    parsed = datetime.fromisoformat(_keeps_fraction(written, digits or 0))
    if parsed.tzinfo:
        parsed = parsed.astimezone(UTC).replace(tzinfo=None)
    if digits is None and parsed.time() != time():
        raise ValueError("its time of day would be dropped")
    return str(parsed.date() if digits is None else parsed)


def span(value: Any, digits: int) -> str:
    if isinstance(value, timedelta):
        size = abs(value)
        minutes, seconds = divmod(size.days * 86400 + size.seconds, 60)
        fraction = f"{size.microseconds:06}{getattr(size, 'nanoseconds', 0) or ''}"
        value = f"{'-' if value < timedelta() else ''}{minutes // 60}:{minutes % 60:02}:{seconds:02}.{fraction}"
    if not isinstance(value, str | time) or not _SPAN.fullmatch(str(value)):
        raise ValueError("it is not a duration under 839 hours, a time with no zone, or text like 23:59:59")
    return _keeps_fraction(str(value), digits)


def text(value: Any) -> str:
    if isinstance(value, str):
        return value
    if isinstance(value, bytes | bytearray | memoryview):
        return bytes(value).decode()
    if isinstance(value, int | float | Decimal):
        return _digits(value)
    if isinstance(value, timedelta):
        return span(value, 6)
    if isinstance(value, date | time | UUID):
        return str(value)
    raise ValueError(f"a {type(value).__name__} has no one form as text; convert it first")


def _members(pairs: list[tuple[str, Any]]) -> dict[str, Any]:
    if len(members := dict(pairs)) < len(pairs):
        raise ValueError("it repeats a key, and only one would be kept")
    return members


def document(value: Any, reread: Callable[[str], str]) -> str:
    """Text is taken to be JSON already. `reread` gives what the server makes of a JSON number."""

    def checked(part: Any) -> Any:
        part = part.tolist() if isinstance(part, np.ndarray | np.number | np.bool) else part
        if isinstance(part, dict) and all(isinstance(key, str) for key in part):
            return {key: checked(member) for key, member in part.items()}
        if isinstance(part, list | tuple):
            return [checked(member) for member in part]
        if part is None or isinstance(part, str) or (isinstance(part, int) and -(2**63) <= part < 2**64):
            return part
        if not isinstance(part, float | Decimal):
            raise ValueError("JSON holds text, numbers of 64 bits, booleans, None, lists, and dicts with text for keys")
        written = floating(part, False, None)
        # The server's JSON parser is exact for short numbers, and may miss the last digit of others.
        if (len(written) > 16 or "e" in written) and float(reread(written)) != float(written):
            raise ValueError(f"the server would read {written} as {reread(written)}")
        return float(written)

    if isinstance(value, str | bytes):
        value = json.loads(value, parse_float=Decimal, object_pairs_hook=_members)
    return json.dumps(checked(value), ensure_ascii=False)
