"""What `compare_runs` returns: every view of two or more runs."""

import string
from collections import Counter
from collections.abc import Iterator, Sequence
from itertools import combinations
from os.path import commonprefix
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mysqllab.errors import BadInput
from mysqllab.studies.runs import changes
from mysqllab.studies.runs.changes import KEY
from mysqllab.studies.runs.folder import open_run
from mysqllab.views import charts
from mysqllab.views.numbers import MISSING, quantity, ratio_with_interval, times
from mysqllab.views.summary import tested_on
from mysqllab.views.tables import Table, table
from mysqllab.views.text import Text, answer, plural, say, shortened
from mysqllab.views.theme import Chart

_CHARTED = 12
_LISTED = 24
_NOTABLE_PRICE_RATIO = 1.5
_PRICES = {"round trip": "a round trip", "commit": "the log flush at commit"}
_BOTTLENECK_OF_PRICE = {"commit": "commit flush", "round trip": "round trips"}


def compare_runs(folders: Sequence[str | Path]) -> "RunComparison":
    """Open two or more run folders for comparison. They are lettered from A, in this order."""
    return RunComparison(folders)


class RunComparison:
    def __init__(self, folders: Sequence[str | Path]) -> None:
        if isinstance(folders, str) or not 2 <= len(folders) <= 26:
            raise BadInput("A comparison takes a list of 2 to 26 run folders.")
        self._runs = dict(zip(string.ascii_uppercase, map(open_run, folders), strict=False))
        self._prices = pd.DataFrame({letter: changes.calibration(run) for letter, run in self._runs.items()})

        # A row of these frames is one finding in two runs, whose letters are in the columns a and b.
        paired = {
            (a, b): changes.pair(self._runs[a], self._runs[b]).assign(a=a, b=b) for a, b in combinations(self._runs, 2)
        }
        self._against_first = {b: rows for (a, b), rows in paired.items() if a == "A"}
        pairs = pd.concat(paired.values(), ignore_index=True)
        self._pairs = pairs
        self._ratios = pairs[(pairs.why_not == "") & (pairs.case != pairs.baseline) & pairs.move.notna()]
        moved = self._ratios[self._ratios.gap > 1]
        self._moved = moved.sort_values("gap", ascending=False).drop_duplicates(KEY)
        self._flips = pairs[pairs.flipped].sort_values("gap", ascending=False)

    @property
    def _can_flip(self) -> bool:
        """Only a ratio with an interval in both runs can flip."""
        return bool(self._ratios.gap.notna().any())

    def has_flipped(self) -> bool:
        if not self._can_flip:
            advice = "Use runs of the same notebooks and sizes, of 3 rounds or more."
            raise BadInput(f"Nothing could have flipped, because the runs have no verdict in common. {advice}")
        return not self._flips.empty

    def answer(self) -> Text:
        """Say whether a conclusion changed, what moved most, and what may have caused it."""
        names = ", ".join(f"{letter} is “{run.name}”" for letter, run in self._runs.items())
        lines = [say("Run {names}.", names=names), self._headline()]
        for row in self._flips.drop_duplicates(KEY).head(3).itertuples():
            lines.append(_change_sentence("Flipped", row))
        for row in self._moved[~self._moved.flipped].head(3).itertuples():
            lines.append(_change_sentence("Moved most", row))
        unlike = self._pairs[self._pairs.why_not == changes.OTHER_SETTINGS]
        if not unlike.empty:
            lines.append(_unlike_sentence(unlike))
        for letter in self._against_first:
            lines += self._causes(letter)
        return answer("{lines}", lines=lines)

    def _headline(self) -> Text:
        compared = len(self._ratios.drop_duplicates(KEY))
        if not compared:
            return say("**These runs have no ratio that can be compared.** The last sections say why.")
        if not self._can_flip:
            return say("**Too few rounds** to say whether any of the {n} ratios in common changed.", n=compared)
        flips = len(self._flips.drop_duplicates(KEY))
        return say(
            "**{conclusions} flipped**, of {compared} that can be compared. {moved} changed by more than the noise.",
            conclusions={0: "No conclusion", 1: "One conclusion"}.get(flips, f"{flips} conclusions"),
            compared=compared,
            moved=plural(len(self._moved), "speed ratio"),
        )

    def _causes(self, letter: str) -> Iterator[Text]:
        """Yield the differences between this run's server and A's that would move many ratios at once."""
        moves = self._moved[self._moved.b == letter].head(10)
        limits = moves[["limit_a", "limit_b", "baseline_limit_a", "baseline_limit_b"]]
        for price, bottleneck in _BOTTLENECK_OF_PRICE.items():
            first, second = self._prices.loc[price, ["A", letter]]
            if not (first > 0 and second > 0) or max(first / second, second / first) < _NOTABLE_PRICE_RATIO:
                continue
            wording = "The servers differ: **{price} took {second:time} in {letter}, and {first:time} in A**."
            limited = (limits == bottleneck).any(axis=1).sum()
            if limited:
                wording += f" It was a bottleneck in {limited} of the {len(moves)} largest changes."
            yield say(wording, price=_PRICES[price], letter=letter, first=first, second=second)
        shift = changes.overall_shift(self._against_first[letter])
        if shift:
            yield say(
                "**Absolute rates differ across the board**: {letter} ran at a median {shift:times} the speed of A. "
                "The runs were made at different times, so test that with `13_two_servers` before you rely on it.",
                letter=letter,
                shift=shift,
            )

    def flipped(self) -> Table | Text:
        if self._flips.empty:
            return say("None flipped.")
        return _changes_table(self._flips)

    def moved(self) -> Table | Text:
        if self._moved.empty:
            return say("None changed by more than the noise.")
        return _changes_table(self._moved.head(_LISTED))

    def plot(self) -> Chart | Text:
        """Chart the ratios that moved most, whether or not the move is more than noise."""
        ranked = self._ratios.assign(size=np.abs(np.log(self._ratios.move)))
        top = ranked.sort_values(["gap", "size"], ascending=False).drop_duplicates(KEY).head(_CHARTED)
        if top.empty:
            return say("There is no chart, because no ratio can be compared.")
        top = top[KEY].assign(label=[_label(row) for row in top.itertuples()], place=range(len(top)))
        points = [
            top.merge(run.findings).assign(series=f"{letter}: {shortened(run.name)}")
            for letter, run in self._runs.items()
        ]
        measured = pd.concat(points, ignore_index=True).dropna(subset="ratio")
        return charts.ratios(measured, "The ratios that differ most between the runs")

    def setups(self) -> Table:
        """Show what each run was measured on, and then every setting that differs."""
        known = {letter: run.provenance for letter, run in self._runs.items() if "server" in run.provenance}
        facts = pd.DataFrame({letter: tested_on(known[letter]) for letter in known})
        settings = pd.DataFrame({letter: known[letter]["server"]["settings"] for letter in known})
        # The space after each comma lets a long list wrap.
        differing = settings[settings.nunique(axis=1) > 1].replace(",", ", ", regex=True)
        left_out = len(settings) - len(settings.dropna().index.union(differing.index))
        caption = ""
        if left_out:
            caption = f"{left_out} settings that only some of these servers have are left out."
        return table(pd.concat([facts, differing]).rename_axis(" "), caption)

    def calibration(self) -> Table:
        """Show what a round trip and a commit usually took in each run."""
        prices = self._prices.rename(index=_PRICES).rename_axis("time for").add_suffix(":time")
        return table(prices, "Medians over the cases that changed no setting.")

    def gaps(self) -> Table | Text:
        """Show where the runs are not comparable, and why."""
        rows = []
        for letter in self._against_first:
            for notebook in self._runs["A"].results | self._runs[letter].results:
                why = self._why_not_comparable(letter, notebook)
                if why:
                    rows.append({"runs": f"A and {letter}", "notebook": notebook, "why": why})
        if not rows:
            return say("The runs hold the same notebooks, cases and sizes.")
        return table(pd.DataFrame(rows))

    def _why_not_comparable(self, letter: str, notebook: str) -> str:
        counts = {run: (self._runs[run].findings.notebook == notebook).sum() for run in ("A", letter)}
        empty = [run for run, count in counts.items() if not count]
        if empty:
            return f"no findings in {' or '.join(empty)}"
        sizes = changes.sizes_that_differ(self._runs["A"], self._runs[letter], notebook)
        if sizes:
            return _in_words(sizes)

        common = self._against_first[letter].query("notebook == @notebook")
        reasons = [
            f"cases only in {run}: {count - len(common)}" for run, count in counts.items() if count > len(common)
        ]
        obstacles: Counter[str] = Counter()
        for row in common.itertuples():
            if row.differences:
                obstacles[f"in which {_in_words(row.differences)}"] += 1
            elif row.why_not:
                obstacles[row.why_not] += 1
        reasons += [f"cases {obstacle}: {count}" for obstacle, count in obstacles.items()]
        return "; ".join(reasons)

    def side_by_side(self) -> Table:
        """Show every finding of every run."""
        rows: dict[tuple[str, ...], dict[str, str]] = {}
        for letter, run in self._runs.items():
            for finding in run.findings.itertuples():
                row = rows.setdefault(_key(finding), {"case": _label(finding)})
                row[f"{letter}: ratio"] = finding.verdict
                if finding.verdict != "baseline" and finding.ratio > 0:
                    row[f"{letter}: ratio"] = f"{times(finding.ratio)} speed ({finding.verdict})"
                row[f"{letter}: value"] = quantity(finding.value, finding.unit) if finding.value > 0 else MISSING
        for pair in self._pairs.itertuples():
            if pair.why_not == changes.OTHER_SETTINGS:
                rows[_key(pair)]["not comparable"] = _in_words(pair.differences)
            elif pair.why_not == changes.OTHER_SIZES:
                rows[_key(pair)]["not comparable"] = pair.why_not
        figures = [f"{letter}: {figure}" for figure in ("ratio", "value") for letter in self._runs]
        by_notebook = sorted(rows.values(), key=lambda row: row["case"][:2])
        return table(pd.DataFrame(by_notebook, columns=["case", *figures, "not comparable"]))


def _key(row: Any) -> tuple[str, ...]:
    return tuple(getattr(row, column) for column in KEY)


def _label(row: Any) -> str:
    """Name a finding as in "01 strategies: LOAD DATA"."""
    number = row.notebook[:2]
    notebook = number if number.isdigit() else row.notebook
    return f"{notebook} {row.experiment}: {row.case}"


def _both_ratios(pair: Any) -> tuple[str, str]:
    first = ratio_with_interval(pair.ratio_a, pair.low_a, pair.high_a)
    second = ratio_with_interval(pair.ratio_b, pair.low_b, pair.high_b)
    return first, second


def _change_sentence(opening: str, pair: Any) -> Text:
    first, second = _both_ratios(pair)
    return say(
        "{opening}: **{label}**, against “{baseline}”, from {first} in {a} to {second} in {b}.",
        opening=opening,
        label=_label(pair),
        baseline=pair.baseline,
        first=first,
        second=second,
        a=pair.a,
        b=pair.b,
    )


def _unlike_sentence(unlike: pd.DataFrame) -> Text:
    example = next(unlike.itertuples())
    return say(
        "**Cases with different settings or rows are not compared**: {count}. In {label}, {why} ({a} and {b}).",
        count=len(unlike.drop_duplicates(KEY)),
        label=_label(example),
        why=_in_words(example.differences),
        a=example.a,
        b=example.b,
    )


def _changes_table(pairs: pd.DataFrame) -> Table:
    rows = []
    for pair in pairs.itertuples():
        first, second = _both_ratios(pair)
        rows.append(
            {
                "case": _label(pair),
                "baseline": pair.baseline,
                "from": f"{pair.a}: {first}",
                "to": f"{pair.b}: {second}",
                "bottleneck": _transition(pair.limit_a, pair.limit_b),
                "baseline's bottleneck": _transition(pair.baseline_limit_a, pair.baseline_limit_b),
            }
        )
    return table(pd.DataFrame(rows))


def _transition(before: str, after: str) -> str:
    return before if before == after else f"{before} → {after}"


def _in_words(differences: changes.Differences) -> str:
    """Say "rows is 1 against 2". Long values are shown from just before the place where they part."""
    clauses = []
    for name, values in differences.items():
        texts = [MISSING if value is None else str(value) for value in values]
        shared = len(commonprefix(texts))
        if shared > 30:
            texts = [f"…{text[shared - 15 :]}" for text in texts]
        first, second = (shortened(text, 60) for text in texts)
        clauses.append(f"{name} is {first} against {second}")
    return "; ".join(clauses)
