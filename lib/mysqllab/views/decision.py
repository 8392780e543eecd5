"""What to do about a notebook's findings. It opens the report, and its steps are ranked on the index."""

from dataclasses import dataclass
from typing import Any

from mysqllab.analysis.paired import SAME_WITHIN
from mysqllab.results.model import Finding
from mysqllab.views.text import Text, joined, say

_EXAMPLE = "This is the notebook's worked example, and says nothing about your database."


@dataclass(frozen=True, repr=False, kw_only=True)
class Advice(Text):
    gain: float | None = None  # only where it says to do the thing
    is_risky: bool = False


def opening(finding: Finding, fresh: Finding | None, is_risky: bool) -> tuple[str, bool]:
    """The wording around `{do}` that the findings allow, and whether it says to go ahead."""
    if finding.ratio is None or finding.verdict == "baseline":
        return "Not tested: whether to {do}.", False
    if finding.rows_differ:
        return "Do not {do} yet: it gives other rows.", False
    if finding.verdict == "slower":
        return "Do not {do}.", False
    if finding.verdict == "same":
        return "There is no need to {do}.", False
    if finding.verdict == "undecided":
        gains_little = finding.rounds > 2 and (finding.high or SAME_WITHIN) < SAME_WITHIN
        return "There is little to gain if you {do}." if gains_little else "Not decided: whether to {do}.", False
    if fresh and fresh.verdict != "faster":
        return "Not confirmed: whether to {do}.", False
    return "⚠ If you can bear the risk, {do}." if is_risky else "{Do}.", True


@dataclass(frozen=True, repr=False, kw_only=True)
class Decision(Text):
    steps: tuple[dict[str, Any], ...]  # for the index: `html`, `gain` and `is_risky`

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        return super()._repr_mimebundle_()[0], {"mysqllab": {"answer": True, "steps": list(self.steps)}}


def _first_line(text: Text) -> str:
    return text.html.partition("<br>")[0].partition("<pre")[0]


def decide(*lines: Text | None, gain: float | None = None, example: bool = False) -> Decision:
    """A notebook's decision, a paragraph for each line that is not None.

    The index lists each piece of advice that says to go ahead. It also lists a first line that is a plain sentence,
    by its `gain` if it has one. A worked `example` stays off the index.
    """
    given = list(filter(None, lines))
    steps = [
        {"html": _first_line(line), "gain": line.gain, "is_risky": line.is_risky}
        for line in given
        if isinstance(line, Advice) and line.gain
    ]
    if given and not isinstance(given[0], Advice):
        steps.insert(0, {"html": _first_line(given[0]), "gain": gain, "is_risky": False})
    if example:
        given, steps = [say("*{note}*", note=_EXAMPLE), *given], []
    paragraphs = [Text(f'<div style="margin:.45em 0">{line.html}</div>') for line in given]
    return Decision(joined(paragraphs, "").html, is_answer=True, steps=tuple(steps))
