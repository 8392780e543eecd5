"""The evidence with its outcome, and the decision that says it in words."""

import json
from collections.abc import Callable, Iterator, Mapping
from dataclasses import asdict, dataclass, replace
from typing import Protocol

import pandas as pd

from mysqllab.studies.replay import chart, tables
from mysqllab.studies.replay.change import Change
from mysqllab.studies.replay.comparison import Comparison
from mysqllab.studies.replay.evidence import Evidence
from mysqllab.studies.replay.outcome import Outcome, general_shift, outcome, safe_orders, too_small_to_hold
from mysqllab.studies.replay.policy import Policy
from mysqllab.studies.replay.sentences import (
    Explanation,
    acceptances,
    accepted_sentences,
    gap_sentences,
    harm_sentences,
    outcome_record,
    small_slowdowns,
    speed_in_words,
    throughput_sentence,
)
from mysqllab.studies.replay.weighing import load_evidence
from mysqllab.views.experiment import Experiment
from mysqllab.views.numbers import change, duration
from mysqllab.views.tables import Table
from mysqllab.views.text import Text, folded, joined, paragraphs, say
from mysqllab.views.theme import Chart

_NAMED = 5  # harms that stand in the decision itself
_MOST_FOLDED = 40
_MOST_STATEMENTS = 20
_HOW_TO_ACCEPT = (
    "To go ahead despite a harm, put its entry in your profile, or run again with `-p accept '{{…}}'`. "
    "An entry's `slower` is how many times its old time is allowed.{entries:yaml}"
)
_ORDERS = {
    frozenset(
        ["migration first", "code first"]
    ): "The migration and the next version can be deployed **in either order**.",
    frozenset(["migration first"]): "**Deploy the migration first**: the next version fails on today's schema.",
    frozenset(
        ["code first"]
    ): "**Deploy the code first**: today's version breaks on the new schema, and the next runs on both.",
    frozenset(): "**Neither order of deployment is safe.** Split the change, so that one version runs on both schemas.",
}


class RepairReport(Protocol):
    """What the decision needs of the search for repairs."""

    def explanations(self) -> Mapping[str, Explanation]: ...

    def headline(self) -> Text | None: ...


@dataclass(frozen=True)
class Judgement:
    evidence: Evidence
    policy: Policy
    change: Change
    comparison: Comparison
    save: Callable[[str, str], object]

    @property
    def outcome(self) -> Outcome:
        return outcome(self.evidence, self.policy.threshold, self.policy.accept)

    @property
    def queries(self) -> pd.DataFrame:
        """Every query, the worst first."""
        return tables.queries_frame(self.evidence, self.outcome, self.comparison.lockstep.tallies)

    def with_verdict(self, verdict: str) -> set[str]:
        """The ids of the queries that have it."""
        return {query.id for query in self.evidence.queries if tables.verdict_of(query) == verdict}

    def table(self) -> Table:
        return tables.changed_queries(self.evidence, self.outcome)

    def plot(self) -> Chart | Text:
        return chart.speeds(self.evidence)

    def decision(self, mix: Experiment | None = None, repairs: RepairReport | None = None) -> Text:
        """The outcome in words, with the pass under load if it is given. This also saves it with its evidence."""
        judged = self
        if mix:
            judged = replace(self, evidence=replace(self.evidence, load=load_evidence(mix.measurement)))
        save_outcome(judged.evidence, judged.outcome, self.save)
        return Text(paragraphs(_decision(judged, repairs)).pieces, is_answer=True)


def save_outcome(evidence: Evidence, found: Outcome, save: Callable[[str, str], object]) -> None:
    for suffix, content in (("evidence.json", asdict(evidence)), ("outcome.json", outcome_record(evidence, found))):
        save(suffix, json.dumps(content, indent=1, ensure_ascii=False) + "\n")


def _headline(evidence: Evidence, found: Outcome, what: str) -> Text:
    queries = {query.id for query in evidence.queries if query.touches_data}
    hurt = {harm.subject for harm in found.harms} & {query.id for query in evidence.queries}
    of_all = f"{len(queries | hurt):,} queries" if len(queries | hurt) != 1 else "1 query"
    values = {"what": what, "hurt": len(hurt), "all": of_all}
    slows_the_log = any(harm.type == "whole log" for harm in found.harms)
    if hurt and slows_the_log:
        return say("**Hold {what}: it hurts {hurt} of {all}, and slows the log as a whole.**", **values)
    if slows_the_log:
        return say("**Hold {what}: it slows the log as a whole.**", **values)
    if hurt:
        return say("**Hold {what}: it hurts {hurt} of {all}.**", **values)
    if found.value == "hold":
        return say("**Hold {what}.**", **values)
    if found.value == "unknown":
        return say("**There is too little evidence to call {what} safe.** No harm was found.", **values)
    if found.accepted:
        return say("**Safe, apart from the harms that you accept:** {what} does no others.", what=what)
    return say("**Safe, as far as this log shows:** {what} hurts none of {all}.", **values)


def _decision(judged: Judgement, repairs: RepairReport | None) -> Iterator[Text | None]:
    evidence = judged.evidence
    found = judged.outcome
    yield _headline(evidence, found, judged.change.name)
    if evidence.next_queries:
        yield say(_ORDERS[frozenset(safe_orders(evidence))])
    explanations = repairs.explanations() if repairs else {}
    harms, consequences = harm_sentences(evidence, found.harms, explanations, with_remedies=True)
    yield from harms[:_NAMED]
    rest = harms[_NAMED:] + consequences
    if len(harms) > _NAMED:
        yield say("The report has {count} more.", count=len(harms) - _NAMED)
    largest = list(_largest_slowdowns(evidence, found, explanations))
    if largest:
        yield say("The following would not hold the change by themselves, but they add the most time.")
        yield from largest
    if repairs:
        yield repairs.headline()
    gaps = gap_sentences(evidence, found.gaps)
    if not found.harms:
        yield from gaps
        yield small_slowdowns(too_small_to_hold(evidence, found, judged.policy.threshold))
    yield from accepted_sentences(evidence, found)
    yield joined([*_overall(evidence, found), tables.faithfulness(evidence, judged.comparison)])
    if judged.change.statements:
        statements = [f"{statement};" for statement in judged.change.statements[:_MOST_STATEMENTS]]
        if len(judged.change.statements) > _MOST_STATEMENTS:
            statements.append(f"-- and {len(judged.change.statements) - _MOST_STATEMENTS:,} more")
        yield say("The change:{sql:sql}", sql="\n".join(statements))
    if found.harms:
        entries = "\n".join(["accept:", *acceptances(evidence, found.harms)[:_MOST_FOLDED]])
        yield say(_HOW_TO_ACCEPT, entries=entries)
    if rest:
        yield folded("The other harms", *rest[:_MOST_FOLDED])
    if found.harms and gaps:
        yield folded("Where the evidence is not enough", *gaps)
    remarks = list(_remarks(evidence, found))
    if remarks:
        yield folded("Differences that are no reason to hold", *remarks[:_MOST_FOLDED])


def _largest_slowdowns(evidence: Evidence, found: Outcome, explanations: Mapping[str, Explanation]) -> Iterator[Text]:
    """Where the whole log is slower, repairs are also sought for a few queries that are no harm by themselves."""
    hurt = {harm.subject for harm in found.harms}
    for query in tables.worst_first(evidence, found):
        if query.id in explanations and query.id not in hurt and query.timing:
            cause, repair = explanations[query.id]
            slower = say("`{sql}` {speed}.", sql=query.text, speed=speed_in_words(query.timing.speed))
            yield joined([joined(filter(None, [slower, cause])), repair], "\n")


def _overall(evidence: Evidence, found: Outcome) -> Iterator[Text]:
    """What the harms have not already said about the log as a whole."""
    said = {harm.type for harm in found.harms}
    if evidence.whole and "whole log" not in said:
        yield say("The log as a whole {speed}.", speed=speed_in_words(evidence.whole))
    if general_shift(evidence) < 1 / 1.05:
        yield say("The typical query is {change}.", change=change(general_shift(evidence)))
    load = evidence.load
    if not (load and load.speed and load.p99_seconds):
        return
    if "load" not in said:
        yield throughput_sentence(load.speed)
    before, after = (duration(seconds, 2) for seconds in load.p99_seconds)
    if before == after:
        yield say("The p99 latency stays at {before}.", before=before)
    else:
        yield say("The p99 latency goes from {before} to {after}.", before=before, after=after)
    if any(load.lock_errors) and "lock errors" not in said:
        wording = "Deadlocks and lock timeouts go from {before} to {after}."
        yield say(wording, before=load.lock_errors[0], after=load.lock_errors[1])


def _remarks(evidence: Evidence, found: Outcome) -> Iterator[Text]:
    hurt = found.harmed
    for query in tables.worst_first(evidence, found):
        if query.id in hurt:
            continue
        if query.timing and query.timing.speed.verdict in ("slower", "faster"):
            yield say("`{sql}` {speed}.", sql=query.text, speed=speed_in_words(query.timing.speed))
        if query.order_differs:
            yield say("`{sql}` returns its rows in a different order, but its SQL promises none.", sql=query.text)
        if query.new_warning:
            yield say("`{sql}` now gives {warning}", sql=query.text, warning=query.new_warning)
