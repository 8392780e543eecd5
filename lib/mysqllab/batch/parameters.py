"""A notebook's parameter: which values it takes, and which of them name files."""

import math
import re
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from mysqllab.errors import BadInput
from mysqllab.inputs.files import DIGESTS_AS_LOG, is_sql_path, paths_in
from mysqllab.servers.options import Hardware, normalise

_MOST_NUMBERS = 200
_NUMBER = r"\d[\d,]*(?:\.\d+)?"
# A parameter's comment may end in its range: "; 1 to 100" or "; at least 1,000".
_RANGE = re.compile(rf"; (?P<low>{_NUMBER}) to (?P<high>{_NUMBER})$")
_MINIMUM = re.compile(rf"; at least (?P<low>{_NUMBER})$")
_THOUSANDS = re.compile(r"[1-9]\d{0,2}(,\d{3})+")
_TYPE_NAMES = {bool: "true or false", dict: "a mapping, such as {name: value}"}


@dataclass(frozen=True)
class Parameter:
    name: str
    default: Any
    comment: str
    files: str = ""  # "path" if it names files, and "sql" if it takes SQL or a file or folder of SQL.
    also_mapping: bool = False  # It takes a mapping, besides the type of its default.

    @property
    def takes_mapping(self) -> bool:
        return self.also_mapping or isinstance(self.default, dict)

    @property
    def takes_list(self) -> bool:
        return self.files == "sql" or isinstance(self.default, list)

    def has_shape_of(self, value: Any) -> bool:
        """Say whether the value is a mapping where the parameter takes one, and no mapping elsewhere."""
        if isinstance(value, dict):
            return self.takes_mapping
        return not isinstance(self.default, dict) or self._is_select(value)

    def _is_select(self, value: Any) -> bool:
        """`values` also takes one SELECT, whose columns give the names."""
        return self.name == "values" and isinstance(value, str)

    def accept(self, value: Any) -> Any:
        """Return the value in the type of the default, or raise an error that says what is allowed."""
        if isinstance(self.default, list):
            return self._as_list(value)
        if isinstance(value, dict) and self.takes_mapping:
            return value
        if isinstance(value, list) and self.takes_list:
            return value
        if type(self.default) in (int, float):
            return self._as_number(value, type(self.default))
        if self.default is None or isinstance(value, type(self.default)) or self._is_select(value):
            return value
        raise BadInput(f"{self.name} must be {_TYPE_NAMES.get(type(self.default), 'text')}.")

    def _as_list(self, value: Any) -> list[Any]:
        items = value if isinstance(value, list) else [value]
        if not self.default or not isinstance(self.default[0], int | float):
            return items
        if isinstance(value, str):
            items = value.split(",")
        if not 1 <= len(items) <= _MOST_NUMBERS:
            raise BadInput(f"{self.name} must list 1 to {_MOST_NUMBERS} numbers, such as {self.default}.")
        return [self._as_number(item, type(self.default[0])) for item in items]

    def _as_number(self, value: Any, number_type: type) -> Any:
        low, high = self._bounds()
        number = _to_float(value)
        is_in_range = math.isfinite(number) and low <= number <= high
        if not is_in_range or (number_type is int and not number.is_integer()):
            noun = "whole number" if number_type is int else "number"
            allowed = f"of at least {low:,.10g}" if high == math.inf else f"from {low:,.10g} to {high:,.10g}"
            raise BadInput(f"{self.name} must be a {noun} {allowed}, not {value!r:.60}.")
        if number_type is int and str(value).isdecimal():
            return int(value)  # Not by way of the float, which has only 15 digits.
        return number_type(number)

    def _bounds(self) -> tuple[float, float]:
        found = _RANGE.search(self.comment) or _MINIMUM.search(self.comment)
        if not found:
            return 0, math.inf
        bounds = {name: float(text.replace(",", "")) for name, text in found.groupdict().items()}
        return bounds["low"], bounds.get("high", math.inf)

    def from_folder(self, folder: Path, value: Any) -> Any:
        """Return the value with its relative paths starting from this folder."""
        if isinstance(value, list):
            return [self.from_folder(folder, item) for item in value]
        if isinstance(value, str) and self._is_path(value) and not value.startswith("~"):
            return str(folder / value)
        return value

    def check_paths(self, value: Any) -> None:
        """Raise unless each file or folder that the value names is there."""
        items = value if isinstance(value, list) else [value]
        paths_in(list(filter(self._is_path, items)), self.name, folders=self.name != "file")

    def _is_path(self, value: Any) -> bool:
        if self.files == "sql":
            return is_sql_path(value)
        return self.files == "path" and value not in ("", DIGESTS_AS_LOG)


def _to_float(value: Any) -> float:
    """Read a number that may have commas between its thousands. Anything else gives NaN."""
    if isinstance(value, bool):
        return math.nan
    if isinstance(value, str) and _THOUSANDS.fullmatch(value):
        value = value.replace(",", "")
    try:
        return float(value)
    except (TypeError, ValueError, OverflowError):
        return math.nan


def set_value(values: dict[str, Any], name: str, value: Any) -> None:
    """Set a parameter. `server` and `hardware` gain keys, while any other is replaced."""
    if name == "server":
        value = values.get(name, {}) | normalise(value)
    elif name == "hardware":
        Hardware.check(value, "hardware")
        value = values.get(name, {}) | (value or {})
    values[name] = value
