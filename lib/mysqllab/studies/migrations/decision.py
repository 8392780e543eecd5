"""Whether to run a migration, and by which plan. The verdict comes from records, and the words from the verdict."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from enum import Enum, auto

from mysqllab.studies.migrations.plans import IN_STEPS, ONE_STATEMENT, Plan
from mysqllab.studies.migrations.views import Harm
from mysqllab.views.forecast import Forecast
from mysqllab.views.text import Text, say


class Verdict(Enum):
    FAILS = auto()
    BREAKS_OBJECTS = auto()
    CHANGES_VALUES = auto()
    STALLS = auto()
    UNKNOWN = auto()
    RUN = auto()


@dataclass(frozen=True)
class Choice:
    """The names of the best and the worst of the plans that could be timed."""

    best: str | None = None
    worst: str | None = None  # only if it is another than the best
    is_gentle: bool = False  # the best one keeps a writer's stall within the limit


def writers_stall(forecast: Forecast, plan: Plan) -> float:
    """The stall to judge a plan by.

    One that blocks stalls writers for its whole time, so the top of the range counts, and without a forecast there is
    no bound at all. The stall of any other is a brief lock, which is about as long on a model as on the real table.
    """
    stall = forecast.range(plan.name, "stall_seconds")
    if plan.blocks:
        return stall.high if stall else math.inf
    return stall.estimate if stall else float(forecast.mean("stall_seconds")[plan.name])


def choose(forecast: Forecast, plans: Mapping[str, Plan], stall_seconds: float) -> Choice:
    """The fastest plan that keeps within the limit, with INSTANT first and COPY last; or else the shortest stall."""
    stalls = {name: writers_stall(forecast, plans[name]) for name in forecast.ranked}
    if not stalls:
        return Choice()
    gentle = [name for name in forecast.ranked if stalls[name] <= stall_seconds]
    gentle.sort(key=lambda name: (name != "INSTANT", name == "COPY"))
    best = gentle[0] if gentle else min(stalls, key=stalls.__getitem__)
    worst = max(stalls, key=stalls.__getitem__)
    return Choice(best, worst if worst != best else None, bool(gentle))


def verdict_of(harms: Sequence[Harm], doubts: Sequence[str], choice: Choice | None) -> Verdict:
    """`choice` is None if the migration has no statement to time on models."""
    kinds = {harm.kind for harm in harms}
    if "error" in kinds:
        return Verdict.FAILS
    if "broken" in kinds:
        return Verdict.BREAKS_OBJECTS
    if "data" in kinds:
        return Verdict.CHANGES_VALUES
    if "stall" in kinds or (choice and choice.best and not choice.is_gentle):
        return Verdict.STALLS
    if doubts or (choice and not choice.best):
        return Verdict.UNKNOWN
    return Verdict.RUN


_OPENINGS = {
    Verdict.FAILS: "**Do not run it yet.** It fails on the dump.",
    Verdict.BREAKS_OBJECTS: "**Do not run it yet.** It breaks a view, a stored program or a foreign key.",
    Verdict.CHANGES_VALUES: "**Look at the values that it would change first.** It loses or alters data.",
    Verdict.UNKNOWN: "**Do not run it yet.** The rehearsal could not show that it is safe.",
}
_USE_A_TOOL = (
    "**Use an online schema-change tool**, such as gh-ost or pt-online-schema-change, or plan an outage. "
    "With any of MySQL's own algorithms, writes may stall for over {limit:time}."
)
_QUIET_HOUR = "**Plan a quiet hour.** However it is run, writes may stall for over {limit:time}."


def _how(plan_name: str) -> str:
    """A plan's name, to follow "Run it"."""
    if plan_name == IN_STEPS:
        return plan_name
    if plan_name == ONE_STATEMENT:
        return f"as {plan_name}"
    if plan_name.startswith("chunks"):
        return f"in {plan_name} rows"
    return f"with ALGORITHM={plan_name}"


def opening(verdict: Verdict, plan_name: str | None, is_ddl: bool, blocked: Sequence[str], limit: float) -> Text:
    """The decision's first line. `blocked` are the tables to which the script blocks writes."""
    if verdict is Verdict.RUN:
        wording = "**Run it {how}.**" if plan_name else "**Run it with the script below.**"
    elif verdict is Verdict.STALLS:
        wording = _USE_A_TOOL if is_ddl else _QUIET_HOUR
    else:
        wording = _OPENINGS[verdict]
    if blocked:
        wording += " ⚠ It blocks writes to {tables} while it runs."
    return say(wording, how=plan_name and _how(plan_name), limit=limit, tables=", ".join(blocked))


_COSTS = """On {rows} rows, {subject} takes **{time}** on a disk like this one.
It needs {disk} of free disk space.
The longest stall of a write is {stall}.
There is no forecast: {declined}.
⚠ {caution}"""


def costs(forecast: Forecast, plan: Plan, is_named: bool) -> Text:
    """`is_named` says that the decision's first line has named the plan already."""
    return say(
        _COSTS,
        rows=forecast.scale.rows,
        subject="it" if is_named else f"running it {_how(plan.name)}",
        time=forecast.worded(plan.name),
        disk=forecast.worded(plan.name, "bytes"),
        stall=forecast.worded(plan.name, "stall_seconds"),
        declined=forecast.scale.declined or None,
        caution=plan.caution,
    )


def worst_plan(forecast: Forecast, choice: Choice) -> Text | None:
    stall = choice.worst and forecast.worded(choice.worst, "stall_seconds")
    if not (choice.worst and stall):
        return None
    return say("If you ran it {how}, writes would stall for {stall}.", how=_how(choice.worst), stall=stall)


def harm_in_words(harm: Harm) -> Text:
    label = "This does the same, and lets writers through:" if harm.kind == "stall" else "This finds the rows:"
    if not harm.sql:
        return say("{sentence}", sentence=harm.sentence)
    return say("{sentence} {label}\n{sql:sql}", sentence=harm.sentence, label=label, sql=harm.sql)
