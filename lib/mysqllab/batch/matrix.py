"""Several targets, server options or hardware limits, of which every combination is run."""

import itertools
import math
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

from mysqllab.batch.parameters import set_value
from mysqllab.connection.address import is_url, split_password
from mysqllab.errors import BadInput
from mysqllab.servers.options import Strict

_MOST_RUNS = 26  # A comparison names its runs by letter.


class Matrix(Strict):
    target: list[str] = []
    server: dict[str, list[Any]] = {}
    hardware: dict[str, list[Any]] = {}


@dataclass(frozen=True)
class Combination:
    name: str = ""  # What sets it apart from the others. It is empty if there are none.
    values: dict[str, Any] = field(default_factory=dict)


def combinations(matrix: Matrix) -> list[Combination]:
    """Return every combination of the matrix's values. An empty matrix has one."""
    axes = _axes(matrix)
    if math.prod(map(len, axes)) > _MOST_RUNS:
        raise BadInput(f"The targets and the matrix give over {_MOST_RUNS} runs. Split them over several commands.")
    found = []
    for choices in itertools.product(*axes):
        values: dict[str, Any] = {}
        for choice in choices:
            for name, value in choice.values.items():
                set_value(values, name, value)
        varied = [choice.name for choice, axis in zip(choices, axes, strict=True) if len(axis) > 1]
        found.append(Combination(", ".join(varied), values))
    return found


def _axes(matrix: Matrix) -> list[list[Combination]]:
    """Return the choices for each thing that the matrix sets."""
    axes = []
    if matrix.target:
        axes.append([Combination(_short_name(target), {"target": target}) for target in matrix.target])
    for group, lists in (("server", matrix.server), ("hardware", matrix.hardware)):
        for name, options in lists.items():
            if not options:
                raise BadInput(f"matrix: {group}.{name} lists no value. Give it some, as in [1G, 4G].")
            axes.append([Combination(f"{name}={option}", {group: {name: option}}) for option in options])
    return axes


def _short_name(target: str) -> str:
    """Name a target in a label and a folder's name, and so without its password."""
    if is_url(target):
        url, _ = split_password(target)
        return url.partition("://")[2].partition("?")[0]
    kind, _, path = target.partition(":")
    folders = [part for part in Path(path).parts if part not in ("bin", "sbin", "mysqld")]
    if kind == "local" and folders:
        return f"local {folders[-1]}"
    return target


def refuse_override(combination: Combination, name: str, value: Any) -> None:
    """Raise if `-p name value` would make the runs alike in something that they are meant to vary."""
    if not combination.name or name not in combination.values:
        return
    overridden = dict(combination.values)
    set_value(overridden, name, value)
    varied = combination.values[name]
    if name == "target" or any(overridden[name][key] != varied[key] for key in varied):
        raise BadInput(f"-p {name} conflicts with the targets or the matrix, which also set it. Give it in one place.")
