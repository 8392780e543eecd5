"""The reader's own rules for a replay: the threshold, and the harms that are accepted."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from mysqllab.errors import BadInput, unknown
from mysqllab.studies.replay.outcome import THRESHOLD, Acceptance

_FORM = "Write {query: ID, slower: 3, reason: TEXT} or {table: NAME, reason: TEXT}, as a hold prints it."


@dataclass(frozen=True)
class Policy:
    threshold: float = THRESHOLD
    accept: tuple[Acceptance, ...] = ()


def read_policy(threshold: float, accept: Any) -> Policy:
    if not threshold >= 1:
        raise BadInput(f"`threshold` is a slowdown such as 1.2, and must be at least 1, not {threshold!r}.")
    entries = [accept] if isinstance(accept, Mapping) else accept or []
    if not isinstance(entries, list | tuple) or not all(isinstance(entry, Mapping) for entry in entries):
        raise BadInput(f"`accept` must be a list of entries. {_FORM}")
    return Policy(threshold, tuple(map(_acceptance, entries)))


def _acceptance(entry: Mapping[str, Any]) -> Acceptance:
    keys = ("query", "table", "slower", "reason")
    for key in entry.keys() - set(keys):
        raise unknown("key in `accept`", key, keys)
    if ("query" in entry) == ("table" in entry) or not str(entry.get("reason") or "").strip():
        raise BadInput(f"Each entry of `accept` needs a query or a table, and a reason. {_FORM}")
    subject = entry.get("query", entry.get("table"))
    if not isinstance(subject, str) or not subject:
        raise BadInput(f"In `accept`, put {subject!r} in quotes, or YAML reads it as a number.")
    slower = entry.get("slower")
    if slower is not None and ("table" in entry or not isinstance(slower, int | float) or slower < 1):
        raise BadInput(f"In `accept`, `slower` is a query's slowdown, such as 3. {_FORM}")
    return Acceptance(str(entry["reason"]), entry.get("query", ""), entry.get("table", ""), slower)
