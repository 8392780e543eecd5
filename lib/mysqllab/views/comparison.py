"""What `compare_runs` returns: every view of two or more runs."""

import string
from collections import Counter
from collections.abc import Sequence
from itertools import combinations
from os.path import commonprefix
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from mysqllab.analysis import changes
from mysqllab.analysis.changes import KEY
from mysqllab.analysis.runs import open_run
from mysqllab.errors import BadInput
from mysqllab.views import charts
from mysqllab.views.numbers import MISSING, quantity, ratio_with_interval, times
from mysqllab.views.summary import tested_on
from mysqllab.views.tables import Table, table
from mysqllab.views.text import Text, answer, say, shortened
from mysqllab.views.theme import Chart

_SHOWN = 12
_DEARER = 1.5
_PRICES = {"round trip": "a round trip", "commit": "a commit's syncs"}


def _what(row: Any) -> str:
    return f"{row.notebook[:2] if row.notebook[:2].isdigit() else row.notebook} {row.experiment}: {row.case}"


def _side(row: Any, side: str) -> str:
    return ratio_with_interval(*(getattr(row, f"{name}_{side}") for name in ("ratio", "low", "high")))


def _against(differences: changes.Differences) -> str:
    """Long values are shown from just before the place where they part."""
    said = []
    for name, values in differences.items():
        texts = [MISSING if value is None else str(value) for value in values]
        if (shared := len(commonprefix(texts))) > 30:
            texts = [f"…{text[shared - 15 :]}" for text in texts]
        said.append(f"{name} is {shortened(texts[0], 60)} against {shortened(texts[1], 60)}")
    return "; ".join(said)


class RunComparison:
    def __init__(self, folders: Sequence[str | Path]) -> None:
        if isinstance(folders, str) or not 2 <= len(folders) <= 26:
            raise BadInput("A comparison takes a list of 2 to 26 run folders.")
        self._runs = dict(zip(string.ascii_uppercase, map(open_run, folders), strict=False))
        each = [changes.pair(self._runs[a], self._runs[b]).assign(a=a, b=b) for a, b in combinations(self._runs, 2)]
        pairs = self._pairs = pd.concat(each, ignore_index=True)
        self._against_first = dict(zip(list(self._runs)[1:], each, strict=False))
        self._ratios = pairs[(pairs.why_not == "") & (pairs.case != pairs.baseline) & pairs.move.notna()]
        self._moved = self._ratios[self._ratios.gap > 1].sort_values("gap", ascending=False).drop_duplicates(KEY)
        self._flips = pairs[pairs.flipped].sort_values("gap", ascending=False)
        self._can_flip = bool(self._ratios.gap.notna().any())
        self._prices = pd.DataFrame({letter: changes.calibration(run) for letter, run in self._runs.items()})

    def has_flipped(self) -> bool:
        if not self._can_flip:
            raise BadInput("Nothing could have flipped. Use runs of the same notebooks and sizes, of 3 rounds or more.")
        return len(self._flips) > 0

    def answer(self) -> Text:
        names = ", ".join(f"{letter} is “{run.name}”" for letter, run in self._runs.items())
        lines = [say("Run {names}.", names=names)]
        compared, flips, moved = len(self._ratios.drop_duplicates(KEY)), self._flips.drop_duplicates(KEY), self._moved
        if not compared:
            lines.append(say("**These runs have no ratio that can be compared.** The last sections say why."))
        elif not self._can_flip:
            lines.append(say("**Too few rounds** to say whether any of the {n} ratios in common changed.", n=compared))
        else:
            count = {0: "No conclusion", 1: "One conclusion"}.get(len(flips), f"{len(flips)} conclusions")
            wording = f"**{count} flipped**, of {compared:,} that can be compared. "
            lines.append(say(wording + "Ratios that moved beyond their intervals: {moved}.", moved=len(moved)))
        for word, rows in (("Flipped", flips.head(3)), ("Moved most", moved[~moved.flipped].head(3))):
            for row in rows.itertuples():
                wording = "{word}: **{what}**, against “{baseline}”, from {first} in {a} to {second} in {b}."
                sides = {"first": _side(row, "a"), "second": _side(row, "b"), "a": row.a, "b": row.b}
                lines.append(say(wording, word=word, what=_what(row), baseline=row.baseline, **sides))
        unlike = self._pairs[self._pairs.why_not == changes.OTHER_SETTINGS]
        for row in unlike.head(1).itertuples():
            wording = "**Cases with other settings or rows are not compared**: {n}. In {what}, {why} ({a} and {b})."
            n, why = len(unlike.drop_duplicates(KEY)), _against(row.differences)
            lines.append(say(wording, n=n, what=_what(row), why=why, a=row.a, b=row.b))
        for letter in self._against_first:
            lines += self._causes(letter)
        return answer("{lines}", lines=lines)

    def _causes(self, letter: str) -> list[Text]:
        lines, moved = [], self._moved[self._moved.b == letter].head(10)
        limits = moved[["limit_a", "limit_b", "baseline_limit_a", "baseline_limit_b"]]
        for price, limit in (("commit", "commit flush"), ("round trip", "round trips")):
            first, second = self._prices.loc[price, ["A", letter]]
            if first > 0 and second > 0 and max(first / second, second / first) >= _DEARER:
                wording = (
                    f"In the calibration, **{_PRICES[price]} took {{b:time}} in {letter} against {{a:time}} in A**."
                )
                if bound := (limits == limit).any(axis=1).sum():
                    wording += f" In {bound} of the {len(moved)} largest moves, a side was limited by {limit}."
                lines.append(say(wording, a=first, b=second))
        if shift := changes.overall_shift(self._against_first[letter]):
            wording = (
                "**Absolute rates differ across the board**: {b} ran at a median {shift:times} the speed of A. "
                "Separate runs are not paired, so this is no verdict. `13_two_servers` gives one."
            )
            lines.append(say(wording, b=letter, shift=shift))
        return lines

    def _changes(self, rows: pd.DataFrame, otherwise: str) -> Table | Text:
        listed = [
            {
                "case": _what(row),
                "against": row.baseline,
                "from": f"{row.a}: {_side(row, 'a')}",
                "to": f"{row.b}: {_side(row, 'b')}",
                "its limit": " → ".join(dict.fromkeys([row.limit_a, row.limit_b])),
                "the baseline's": " → ".join(dict.fromkeys([row.baseline_limit_a, row.baseline_limit_b])),
            }
            for row in rows.itertuples()
        ]
        return table(pd.DataFrame(listed)) if listed else say(otherwise)

    def flipped(self) -> Table | Text:
        return self._changes(self._flips, "None flipped.")

    def moved(self) -> Table | Text:
        return self._changes(self._moved.head(2 * _SHOWN), "None moved beyond its interval.")

    def plot(self) -> Chart | Text:
        """The ratios that moved most, whether or not the move is more than noise."""
        ranked = self._ratios.assign(size=np.abs(np.log(self._ratios.move)))
        top = ranked.sort_values(["gap", "size"], ascending=False).drop_duplicates(KEY).head(_SHOWN)
        if top.empty:
            return say("There is no chart, because no ratio can be compared.")
        top = top[KEY].assign(label=[_what(row) for row in top.itertuples()], place=range(len(top)))
        points = [top.merge(run.findings).assign(series=f"{n}: {shortened(run.name)}") for n, run in self._runs.items()]
        measured = pd.concat(points, ignore_index=True).dropna(subset="ratio")
        return charts.ratios(measured, "The ratios that differ most between the runs")

    def setups(self) -> Table:
        """What each run was measured on, and then every setting that differs."""
        known = {letter: run.provenance for letter, run in self._runs.items() if "server" in run.provenance}
        lines = pd.DataFrame({letter: tested_on(provenance) for letter, provenance in known.items()})
        settings = pd.DataFrame({letter: provenance["server"]["settings"] for letter, provenance in known.items()})
        differing = settings[settings.nunique(axis=1) > 1].replace(",", ", ", regex=True)  # so that lists can wrap
        partial = len(settings) - len(settings.dropna().index.union(differing.index))
        caption = f"{partial} settings that only some of these servers have are left out." if partial else ""
        return table(pd.concat([lines, differing]).rename_axis(" "), caption)

    def calibration(self) -> Table:
        prices = self._prices.rename(index=_PRICES)
        return table(prices.rename_axis("price").add_suffix(":time"), "Medians over the cases that changed no setting.")

    def _gap(self, letter: str, notebook: str) -> str:
        counts = {name: (self._runs[name].findings.notebook == notebook).sum() for name in ("A", letter)}
        if empty := [name for name, count in counts.items() if not count]:
            return f"no findings in {' or '.join(empty)}"
        if sizes := changes.sizes_that_differ(self._runs["A"], self._runs[letter], notebook):
            return _against(sizes)
        both = self._against_first[letter].query("notebook == @notebook")
        reasons = [f"cases only in {name}: {n - len(both)}" for name, n in counts.items() if n > len(both)]
        why = [f"in which {_against(row.differences)}" if row.differences else row.why_not for row in both.itertuples()]
        reasons += [f"cases {reason}: {n}" for reason, n in Counter(filter(None, why)).items()]
        return "; ".join(reasons)

    def gaps(self) -> Table | Text:
        """Where the runs are not comparable, and why."""
        rows = [
            {"runs": f"A and {letter}", "notebook": notebook, "why": why}
            for letter in self._against_first
            for notebook in self._runs["A"].results | self._runs[letter].results
            if (why := self._gap(letter, notebook))
        ]
        return table(pd.DataFrame(rows)) if rows else say("The runs hold the same notebooks, cases and sizes.")

    def side_by_side(self) -> Table:
        """Every finding of every run."""
        rows: dict[tuple[str, ...], dict[str, str]] = {}
        for letter, run in self._runs.items():
            for f in run.findings.itertuples():
                row = rows.setdefault((f.notebook, f.experiment, f.case, f.baseline), {"case": _what(f)})
                has_ratio = f.verdict != "baseline" and f.ratio > 0
                row[f"{letter}: ratio"] = f"{times(f.ratio)} speed ({f.verdict})" if has_ratio else f.verdict
                row[f"{letter}: value"] = quantity(f.value, f.unit) if f.value > 0 else MISSING
        for odd in self._pairs[self._pairs.why_not.str.startswith("other")].itertuples():
            why = _against(odd.differences) if odd.why_not == changes.OTHER_SETTINGS else odd.why_not
            rows[odd.notebook, odd.experiment, odd.case, odd.baseline]["not comparable"] = why
        sides = [f"{letter}: {what}" for what in ("ratio", "value") for letter in self._runs]
        in_order = sorted(rows.values(), key=lambda row: row["case"][:2])
        return table(pd.DataFrame(in_order, columns=["case", *sides, "not comparable"]))


def compare_runs(folders: Sequence[str | Path]) -> RunComparison:
    """Open two or more run folders for comparison. They are lettered from A, in this order."""
    return RunComparison(folders)
