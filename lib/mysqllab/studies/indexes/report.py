"""The steps of the search, as tables and remarks."""

from collections import Counter
from collections.abc import Mapping, Sequence

import pandas as pd

from mysqllab.analysis.paired import Estimate
from mysqllab.connection.catalog import Index
from mysqllab.studies.indexes.ddl import label
from mysqllab.studies.indexes.queries import LoggedQueries, sql_of
from mysqllab.studies.indexes.redundant import RedundantIndex
from mysqllab.studies.indexes.trial import Trial
from mysqllab.views.numbers import ratio_with_interval
from mysqllab.views.tables import Table, table
from mysqllab.views.text import Text, answer, say

MOST_ROWS = 25
_MOST_REMARKS = 10
_MOST_UNTRIED = 20


def speed_text(speed: Estimate | None) -> str | None:
    if speed is None:
        return None
    return ratio_with_interval(speed.centre, speed.low, speed.high)


def first_few(names: Sequence[str], most: int = 5) -> str:
    """A list such as "a, b and 3 more"."""
    text = ", ".join(names[:most])
    if len(names) > most:
        text += f" and {len(names) - most:,} more"
    return text


def _capped(lines: list[Text]) -> list[Text]:
    if len(lines) <= _MOST_REMARKS:
        return lines
    return [*lines[:_MOST_REMARKS], say("There are {more} more like these.", more=len(lines) - _MOST_REMARKS)]


def remarks(queries: LoggedQueries) -> Text:
    """The conditions that no plain index can serve, and the queries that give no candidates."""
    defeats = {}
    for use, timed in sorted(queries.uses.items(), key=lambda pair: -pair[1].total):
        for column, why in use.defeated.items():
            values = {"sql": sql_of(timed.query), "column": f"{use.table[1]}.{column}", "why": why}
            defeats[tuple(values.values())] = say("`{sql}` **defeats a plain index**: `{column}` {why}.", **values)
    lines = _capped(list(defeats.values()))
    if lines:
        lines.append(
            say("If you can, rewrite those to compare the bare column with a value or prefix of its own type.")
        )

    wording = "`{sql}` is timed, but gives no candidates, since {reason}."
    lines += _capped([say(wording, sql=sql_of(timed.query), reason=why) for timed, why in queries.unreadable.items()])
    wording = "`{sql}` is left out of the search, since {reason}."
    untimed = sorted(queries.untimed, key=lambda untimed: -untimed.seconds)
    lines += _capped([say(wording, sql=sql_of(left.query), reason=left.reason) for left in untimed])
    if not lines:
        return say("Every query was read, and none defeats an index.")
    return answer("{lines}", lines=lines)


def trials_table(trials: Mapping[Index, Trial], kept: Sequence[Index], untried: Sequence[Index]) -> Table:
    timed = [trial for trial in trials.values() if trial.planned]
    timed.sort(key=lambda trial: (trial.index not in kept, -trial.gain))
    rows = [
        {
            "index": label(trial.index),
            "time saved:%": trial.gain,
            "time added to writes:%": trial.cost,
            "size:bytes": trial.bytes,
            "chosen": "yes" if trial.index in kept else "no",
        }
        for trial in timed[:MOST_ROWS]
    ]
    notes = Counter(trial.note for trial in trials.values() if trial.note)
    counts = [f"Timed: {len(timed):,}.", *(f"Not timed, since {note}: {count:,}." for note, count in notes.items())]
    caption = [
        "Both are shares of the whole log's time, measured beside the indexes chosen by then.",
        " ".join(counts),
    ]
    if untried:
        caption.append(f"Not tried, as the budget ran out: {first_few(list(map(label, untried)), _MOST_UNTRIED)}.")
    return table(pd.DataFrame(rows or {"index": ["None was timed."]}), "\n".join(caption))


def why_redundant(redundant: RedundantIndex) -> str:
    if redundant.duplicate_of:
        return f"it duplicates {redundant.duplicate_of.name}"
    return "with the new indexes in place, no logged statement uses it"


def redundant_table(found: Sequence[RedundantIndex]) -> Table:
    rows = [
        {
            "index": f"{redundant.index.name} on {label(redundant.index)}",
            "why": why_redundant(redundant),
            "size:bytes": redundant.bytes,
            "while it is invisible": redundant.note,
            "speed of the query that loses most": speed_text(redundant.speed),
        }
        for redundant in found
    ]
    return table(pd.DataFrame(rows or {"index": ["None is a duplicate or unused."]}))
