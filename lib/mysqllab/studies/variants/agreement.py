"""Whether the variants did the same thing in their dry runs on one server, and the sentences that say so.

A variant may keep a helper for its own use, which some other variant lacks: a user variable that it sets and then
reads, a temporary table, or a table or column that its own set-up adds. Helpers are named, but not compared.
"""

import hashlib
from collections.abc import Iterator, Mapping
from dataclasses import dataclass, field

from mysqllab.compare.ordering import promises_order
from mysqllab.compare.results import Canonical, Match, RowSet, match
from mysqllab.studies.variants.dry_run import Contents, DryRun, TableState
from mysqllab.views.text import Text, listed, say

type _Results = list[list[RowSet]]  # The result sets of each draw.


@dataclass
class _Effects:
    """The part of a dry run that can be compared with the other variants'."""

    results: _Results
    variables: dict[str, list[Canonical]]
    helpers: list[str]
    is_telling: bool  # Whether it returned or changed anything. Variants that do nothing would agree for no reason.
    tables: dict[str, Contents] = field(default_factory=dict)
    writes_helpers: bool = False  # If so, some of its work escapes the comparison.

    @property
    def digest(self) -> str:
        compared = (self.results, sorted(self.variables.items()), sorted(self.tables.items()))
        return hashlib.sha256(repr(compared).encode()).hexdigest()[:32]


class Agreement:
    """Compares each variant with the first. Those that the time limit cut short are left out."""

    def __init__(self, dry_runs: dict[str, DryRun]) -> None:
        self._runs = {name: run for name, run in dry_runs.items() if not run.cut_short}
        self._effects = {name: _effects(run, list(self._runs.values())) for name, run in self._runs.items()}
        self._first_name = next(iter(self._runs), "")

    @property
    def _first(self) -> _Effects:
        return self._effects[self._first_name]

    def digest(self, name: str) -> str:
        """A digest of all that was compared of a variant."""
        return self._effects[name].digest

    def is_telling(self, name: str) -> bool:
        """Whether a variant returned or changed anything."""
        return self._effects[name].is_telling

    def is_conclusive(self, name: str) -> bool:
        """Whether a variant's digest settles how it stands to the first. An equal one may rest on too little."""
        if self._had_nothing_to_compare():
            return False
        effects = self._effects[name]
        if name == self._first_name or effects.digest != self._first.digest:
            return True
        return not effects.writes_helpers and not self._first.writes_helpers

    def sentences(self) -> list[Text]:
        """How the variants differ, or how far they agree, and what was not compared."""
        if len(self._effects) < 2:
            return []
        lines = [*self._result_differences(), *self._variable_differences(), *self._table_differences()]
        if not lines:
            lines.append(self._how_far_they_agree())
        lines += self._order_differences()
        for name, effects in self._effects.items():
            if effects.helpers:
                wording = "Not compared, because not every variant has it: {helpers} of “{name}”."
                lines.append(say(wording, name=name, helpers=", ".join(effects.helpers)))
        return lines

    def _had_nothing_to_compare(self) -> bool:
        digests = {effects.digest for effects in self._effects.values()}
        return len(digests) == 1 and not any(effects.is_telling for effects in self._effects.values())

    def _how_far_they_agree(self) -> Text:
        results = [result for draw in self._runs[self._first_name].results for result in draw]
        if results and not any(result.digest.rows for result in results):
            return say("⚠ No variant returned any row, so check the data and the values.")
        if self._had_nothing_to_compare() and results:
            return say("⚠ No variant returned anything but NULL or 0, so check the data and the values.")
        if self._had_nothing_to_compare():
            return say(
                "⚠ Nothing was compared: no variant returned a result, or changed anything that all of them have."
            )
        if any(effects.writes_helpers for effects in self._effects.values()):
            return say("Given the same values, the variants agree as far as they could be compared.")
        return say("Given the same values, the variants returned the same rows (in any order) and left the same data.")

    def _result_differences(self) -> Iterator[Text]:
        expected = self._first.results
        differing = {name: effects.results for name, effects in self._effects.items() if effects.results != expected}
        if not differing:
            return
        counts = ", ".join(f"{_row_count(results):,}" for results in differing.values())
        yield say(
            "⚠ **The variants return different rows.** {names} did not match “{first}” (rows: {counts}).",
            names=listed(list(differing)),
            first=self._first_name,
            counts=f"{counts} against {_row_count(expected):,}",
        )
        for name, results in differing.items():
            yield from _where_results_differ(name, results, expected)

    def _variable_differences(self) -> Iterator[Text]:
        wording = "⚠ **The variants set different values.** {names} did not match “{first}” in {where}."
        return self._differences(wording, {name: effects.variables for name, effects in self._effects.items()})

    def _table_differences(self) -> Iterator[Text]:
        wording = "⚠ **The variants leave different rows in the tables.** {names} did not match “{first}” in {where}."
        return self._differences(wording, {name: effects.tables for name, effects in self._effects.items()})

    def _differences(self, wording: str, by_variant: Mapping[str, Mapping[str, object]]) -> Iterator[Text]:
        """A sentence that names the variants which differ from the first, and in which variables or tables."""
        expected = by_variant[self._first_name]
        names = [name for name, found in by_variant.items() if found != expected]
        places = set()
        for found in by_variant.values():
            places |= {place for place in {*found, *expected} if found.get(place) != expected.get(place)}
        if names:
            yield say(wording, names=listed(names), first=self._first_name, where=", ".join(sorted(places)))

    def _order_differences(self) -> Iterator[Text]:
        """Another order is worth a look, but proves no difference, since ORDER BY leaves the order of ties open."""
        first = self._runs[self._first_name]
        names = [
            name
            for name, run in self._runs.items()
            if self._effects[name].results == self._first.results and _breaks_promised_order(first, run)
        ]
        if names:
            wording = (
                "⚠ The rows of {names} came in a different order from those of “{first}”, which has an ORDER BY. "
                "Check that only tied rows have moved."
            )
            yield say(wording, names=listed(names), first=self._first_name)


def _effects(run: DryRun, all_runs: list[DryRun]) -> _Effects:
    """Parts a dry run into what is compared and its helpers, going by what the other variants have."""
    set_by_all = set.intersection(*(set(other.variables_set) for other in all_runs))
    helper_variables = (run.variables_set.keys() & run.variables_read) - set_by_all
    variables = {f"@{name}": values for name, values in run.variables_set.items() if name not in helper_variables}
    returned_values = any(not result.is_blank for draw in run.results for result in draw)
    effects = _Effects(
        results=[[result.digest.row_set for result in draw] for draw in run.results],
        variables=variables,
        helpers=[f"@{name}" for name in sorted(helper_variables)],
        is_telling=returned_values or bool(variables) or run.drops_a_table,
    )
    for name, table in run.tables.items():
        _add_table(effects, name, table, [other.tables.get(name) for other in all_runs])
    return effects


def _add_table(effects: _Effects, name: str, table: TableState, in_each_run: list[TableState | None]) -> None:
    """Adds a table to a variant's effects: as a helper, as something to compare, or partly as each."""
    if table.is_private and None in in_each_run:
        helpers = [name]
    else:
        have_same_columns = all(other.contents.columns == table.contents.columns for other in in_each_run if other)
        compared = table.contents if have_same_columns else table.shared_contents
        effects.tables[name] = compared
        # A table that a variant's own set-up made counts too, but two empty ones say as little as two empty results.
        if table.is_changed or (table.is_private and compared.digest.rows):
            effects.is_telling = True
        helpers = [f"{name}.{column}" for column in table.contents.columns if column not in compared.columns]
    effects.helpers += helpers
    if helpers and table.is_changed:
        effects.writes_helpers = True


def _row_count(results: _Results) -> int:
    return sum(result.rows for draw in results for result in draw)


def _where_results_differ(name: str, results: _Results, expected: _Results) -> Iterator[Text]:
    """For variants with several result sets, a sentence on the first draw in which they differ."""
    draw, expected_draw = next((a, b) for a, b in zip(results, expected, strict=True) if a != b)
    if len(draw) == len(expected_draw):
        if len(draw) > 1:
            index = next(index for index in range(len(draw)) if draw[index] != expected_draw[index])
            wording = "“{name}” first differs in result set {place} of {count}."
            yield say(wording, name=name, place=index + 1, count=len(draw))
        return

    wording = "The number of result sets is {count} for “{name}”, against {first}."
    draw_pairs = list(zip(results, expected, strict=True))
    if all(RowSet.union(a) == RowSet.union(b) for a, b in draw_pairs):
        wording += " Taken together, they hold the same rows."
    elif draw and expected_draw and all(a[-1:] == b[-1:] for a, b in draw_pairs):
        wording += " The last of each holds the same rows."
    yield say(wording, name=name, count=len(draw), first=len(expected_draw))


def _breaks_promised_order(first: DryRun, other: DryRun) -> bool:
    """For two dry runs with the same rows: whether those of an ordered query of the first came in another order."""
    for expected_draw, draw in zip(first.results, other.results, strict=True):
        for expected, result in zip(expected_draw, draw, strict=True):
            is_reordered = match(expected.digest, result.digest) is Match.OTHER_ORDER
            if is_reordered and promises_order(expected.statement.text, group_by_sorts=False):
                return True
    return False
