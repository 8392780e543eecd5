"""Numbers as a reader wants them: no more digits than a measurement has."""

import math
from collections.abc import Callable
from typing import Any

import pandas as pd

MISSING = "–"


def is_missing(value: Any) -> bool:
    return bool(pd.isna(value) is True or (isinstance(value, float) and math.isinf(value)))


def number(value: float, digits: int = 3) -> str:
    if value == 0:
        return "0"
    rounded = float(f"{value:.{digits}g}")
    decimals = max(0, digits - 1 - math.floor(math.log10(abs(rounded))))
    text = f"{rounded:,.{decimals}f}"
    return text.rstrip("0").rstrip(".") if decimals else text


def _scaled(value: float, units: list[tuple[float, str]], digits: int = 3) -> str:
    scale, unit = next((pair for pair in reversed(units) if abs(value) >= pair[0] * 0.9995), units[0])
    return f"{number(value / scale, digits)}{unit}"


def compact(value: float) -> str:
    return _scaled(value, [(1, ""), (1e3, "k"), (1e6, "M"), (1e9, "G")])


def duration(seconds: float, digits: int = 3) -> str:
    if seconds == 0:
        return "0"
    if seconds >= 120:
        return _scaled(seconds, [(60, " min"), (3600, " h"), (86400, " days")], min(digits, 2))
    return _scaled(seconds, [(1e-6, " µs"), (1e-3, " ms"), (1, " s")], digits)


def byte_size(count: float) -> str:
    return _scaled(count, [(1, " B"), (2**10, " KB"), (2**20, " MB"), (2**30, " GB"), (2**40, " TB")])


def percent(share: float) -> str:
    if 0.995 <= share < 1:
        return "over 99%"
    return f"{share:.0%}" if abs(share) >= 0.0095 or share == 0 else "under 1%"


def quantity(value: float, unit: str) -> str:
    return duration(value) if unit == "s" else f"{number(value)} {unit}"


def times(ratio: float) -> str:
    if 0.1 <= ratio < 9.95:
        return f"{ratio:.{2 if ratio < 1.995 else 1}f}×"
    return f"{number(ratio, 2 if ratio < 100 else 3)}×"


def ratio_with_interval(ratio: float | None, low: float | None, high: float | None) -> str:
    if ratio is None or is_missing(ratio):
        return MISSING
    if low is None or high is None or is_missing(low):
        return times(ratio)
    return f"{times(ratio)} ({times(low)[:-1]}–{times(high)})"


def change(ratio: float) -> str:
    """A ratio of speeds in words. The × form gives the factor, either way: 3× slower takes three times as long."""
    word = "faster" if ratio >= 1 else "slower"
    factor = max(ratio, 1 / ratio)
    return f"{times(factor)} {word}" if factor >= 1.5 else f"{abs(ratio - 1):.0%} {word}"


def change_range(ratio: float, low: float, high: float) -> str:
    """An interval that lies on one side of 1, in the same terms as `change` gives its centre."""
    near, far = (low, high) if ratio > 1 else (high, low)
    if "%" in change(ratio):
        return f"{abs(near - 1) * 100:.0f}–{abs(far - 1):.0%}"
    return f"{times(max(near, 1 / near))[:-1]}–{times(max(far, 1 / far))}"


FORMATS: dict[str, Callable] = {"": number, "%": percent, "time": duration, "bytes": byte_size, "times": times}
