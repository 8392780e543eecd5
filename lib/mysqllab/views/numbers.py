"""Numbers as a reader wants them: with no more digits than a measurement has."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

MISSING = "–"
_COUNT_UNITS = {"": 1, "k": 1e3, "M": 1e6, "G": 1e9}
_SHORT_TIME_UNITS = {" µs": 1e-6, " ms": 1e-3, " s": 1}
_LONG_TIME_UNITS = {" min": 60.0, " h": 3600, " days": 86400}
_BYTE_UNITS = {" B": 1.0, " KB": 2**10, " MB": 2**20, " GB": 2**30, " TB": 2**40}
_LEAST_FACTOR = 1.5  # A smaller change reads better as a percentage.


def is_missing(value: Any) -> bool:
    if isinstance(value, float) and math.isinf(value):
        return True
    return pd.isna(value) is True  # For a list, pandas gives an array.


def number(value: float, digits: int = 3) -> str:
    """Round to significant digits, and write with commas and no exponent."""
    if value == 0:
        return "0"
    rounded = float(f"{value:.{digits}g}")
    decimals = digits - 1 - math.floor(math.log10(abs(rounded)))
    if decimals <= 0:
        return f"{rounded:,.0f}"
    return f"{rounded:,.{decimals}f}".rstrip("0").rstrip(".")


def _in_largest_unit(value: float, units: dict[str, float], digits: int = 3) -> str:
    chosen = next(iter(units))
    for unit, size in units.items():
        if abs(value) >= size * 0.9995:  # From there, three digits round up to the unit.
            chosen = unit
    return number(value / units[chosen], digits) + chosen


def compact(value: float) -> str:
    """Write 200,000 as 200k."""
    return _in_largest_unit(value, _COUNT_UNITS)


def duration(seconds: float, digits: int = 3) -> str:
    if seconds == 0:
        return "0"
    if seconds >= 120:
        return _in_largest_unit(seconds, _LONG_TIME_UNITS, min(digits, 2))
    return _in_largest_unit(seconds, _SHORT_TIME_UNITS, digits)


def byte_size(count: float) -> str:
    return _in_largest_unit(count, _BYTE_UNITS)


def percent(share: float) -> str:
    """Write a share in whole percent, but never round it to all or to nothing."""
    if 0.995 <= share < 1:
        return "over 99%"
    if abs(share) >= 0.0095 or share == 0:
        return f"{share:.0%}"
    return "under 1%"


def quantity(value: float, unit: str) -> str:
    if unit == "s":
        return duration(value)
    return f"{number(value)} {unit}"


def times(ratio: float) -> str:
    """Write a ratio as in 0.85×, 2.4× or 94×."""
    if 0.1 <= ratio < 1.995:
        return f"{ratio:.2f}×"
    if 1.995 <= ratio < 9.95:
        return f"{ratio:.1f}×"
    digits = 2 if ratio < 100 else 3
    return f"{number(ratio, digits)}×"


def times_range(low: float, high: float) -> str:
    return f"{times(low).removesuffix('×')}–{times(high)}"


def ratio_with_interval(ratio: float | None, low: float | None, high: float | None) -> str:
    if ratio is None or is_missing(ratio):
        return MISSING
    if low is None or high is None or is_missing(low):
        return times(ratio)
    return f"{times(ratio)} ({times_range(low, high)})"


def _factor(ratio: float) -> float:
    return max(ratio, 1 / ratio)


def change(ratio: float) -> str:
    """Put a ratio of speeds in words. "3× slower" takes three times as long."""
    direction = "faster" if ratio >= 1 else "slower"
    if _factor(ratio) >= _LEAST_FACTOR:
        return f"{times(_factor(ratio))} {direction}"
    return f"{abs(ratio - 1):.0%} {direction}"


def change_range(ratio: float, low: float, high: float) -> str:
    """Write an interval that lies on one side of 1, in the terms that `change` uses for its centre."""
    near, far = (low, high) if ratio > 1 else (high, low)
    if _factor(ratio) >= _LEAST_FACTOR:
        return times_range(_factor(near), _factor(far))
    return f"{abs(near - 1) * 100:.0f}–{abs(far - 1):.0%}"


def signed_range(low: float, high: float) -> str:
    """Write an interval around a ratio of 1, as in "−4% to +8%"."""
    if low >= 0.99 and high <= 1.01:
        return "within 1%"
    return f"{low - 1:+z.0%} to {high - 1:+z.0%}".replace("-", "−")


# What may follow the colon in a placeholder of `say`, or in a heading of `table`.
FORMATS: dict[str, Callable[[float], str]] = {
    "": number,
    "%": percent,
    "time": duration,
    "bytes": byte_size,
    "times": times,
}
