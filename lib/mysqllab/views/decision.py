"""What to do about a notebook's findings. It opens the report, and its steps are ranked on the index."""

from dataclasses import dataclass
from typing import Any

from mysqllab.views.text import Text, paragraphs, say

_EXAMPLE = "This ran on the worked example's data, and says nothing about your database."


@dataclass(frozen=True, repr=False, kw_only=True)
class Advice(Text):
    gain: float | None = None  # The speed-up, given only if the advice is to go ahead.
    is_risky: bool = False


@dataclass(frozen=True, repr=False, kw_only=True)
class Decision(Text):
    steps: tuple[dict[str, Any], ...]  # The lines that the index ranks, as the notebook stores them.

    def _repr_mimebundle_(self, **_: Any) -> tuple[dict[str, str], dict[str, Any]]:
        forms, _metadata = super()._repr_mimebundle_()
        return forms, {"mysqllab": {"answer": True, "steps": list(self.steps)}}


def decide(*lines: Text | None, gain: float | None = None, example: bool = False) -> Decision:
    """Return a notebook's decision, with a paragraph for each line that is not None.

    The index lists each piece of advice that says to go ahead. It also lists a first line that is a
    plain sentence, by its `gain` if it has one. A worked `example` stays off the index.
    """
    given = [line for line in lines if line]
    steps = []
    if example:
        given.insert(0, say("*{note}*", note=_EXAMPLE))
    else:
        if given and not isinstance(given[0], Advice):
            steps.append(_step(given[0], gain, is_risky=False))
        for line in given:
            if isinstance(line, Advice) and line.gain:
                steps.append(_step(line, line.gain, line.is_risky))
    return Decision(paragraphs(given).pieces, is_answer=True, steps=tuple(steps))


def _step(text: Text, gain: float | None, is_risky: bool) -> dict[str, Any]:
    line = text.first_line()
    return {"html": line.html, "markdown": line.markdown, "gain": gain, "is_risky": is_risky}
