"""The replay's evidence in tables, and the sentence that says how far it reaches."""

from collections.abc import Iterator, Mapping, Sequence
from itertools import zip_longest

import pandas as pd

from mysqllab.results.model import Verdict
from mysqllab.studies.replay.comparison import Comparison
from mysqllab.studies.replay.evidence import Evidence, NextQuery, QueryEvidence
from mysqllab.studies.replay.outcome import Outcome
from mysqllab.studies.replay.runner import Plan, PlanStep
from mysqllab.studies.replay.sentences import OMISSIONS
from mysqllab.studies.replay.tally import Tally, work_ratio
from mysqllab.views.numbers import number, ratio_with_interval
from mysqllab.views.tables import Table, table
from mysqllab.views.text import Text, joined, plural, say, shortened

_LARGEST = 15
_MOST_ROWS = 60
_GOOD_FIT = 0.99


def faithfulness(evidence: Evidence, comparison: Comparison) -> Text:
    lockstep = comparison.lockstep
    compared = sum(query.compared for query in evidence.queries)
    counts = {"compared": compared, "statements": evidence.statements}
    if compared == evidence.statements:
        sentences = [say("All {statements} statements were compared.", **counts)]
    else:
        sentences = [say("{compared} of {statements} statements were compared.", **counts)]
    if lockstep.is_prefix:
        wording = "The budget ran out after the first {reached}, so {examples} of the queries not yet seen ran too."
        sentences.append(say(wording, reached=lockstep.reached, examples=plural(lockstep.examples, "example")))
    if evidence.missing:
        sentences.append(say("The log lacks {missing} further executions.", missing=evidence.missing))
    if evidence.fidelity is not None:
        # Rounded down, so that only a perfect fit reads as 100%.
        share = f"{int(evidence.fidelity * 1000) / 10:g}%"
        sentences.append(say("Of those replayed, {share} had the row counts that the log records.", share=share))
    if lockstep.already_there:
        wording = "The dump seems newer than the log: it already held the rows of {count}."
        sentences.append(say(wording, count=plural(lockstep.already_there, "INSERT")))
    if lockstep.already_there or (evidence.fidelity or 1) < _GOOD_FIT or evidence.fidelity == 0:
        wording = "For a closer fit, take the dump as the log starts, as `docs/capture.md` shows."
        sentences.append(say(wording))
    if comparison.by_chance:
        sentences.append(say("Columns that differ on every run, as with UUID(), were left out."))
    return joined(sentences)


def contents(evidence: Evidence) -> Table:
    largest = sorted(evidence.queries, key=lambda query: (query.seconds, query.statements), reverse=True)[:_LARGEST]
    rows = [
        {
            "id": query.id,
            "query": query.text,
            "executions": query.statements,
            "compared": query.compared,
            "share of the time:%": query.seconds / (evidence.seconds or 1),
        }
        for query in largest
    ]
    on_data = sum(query.touches_data for query in evidence.queries)
    caption = f"The log has {evidence.statements:,} statements. {on_data:,} of its queries read or write data."
    if len(evidence.queries) > _LARGEST:
        caption += f" These are the {_LARGEST} that took the most time in the replay."
    return table(pd.DataFrame(rows), caption)


def left_out(evidence: Evidence, tallies: Mapping[str, Tally]) -> Table:
    rows = []
    for query in evidence.queries:
        for omission, count in query.omissions.items():
            why = OMISSIONS[omission].replace("`", "")
            if omission == "not replayed":
                why = tallies[query.id].refusal
            elif omission in ("fails", "invalid"):
                why = f"it {query.old_error}"
            rows.append({"not compared, because": why, "statements": count, "such as": shortened(query.text, 80)})
    if not rows:
        return table({"left out": ["Nothing."]})
    by_reason = pd.DataFrame(rows).groupby("not compared, because")
    summed = by_reason.agg(queries=("statements", "size"), statements=("statements", "sum"))
    summed["such as"] = by_reason["such as"].first()
    return table(summed.sort_values("statements", ascending=False).head(_MOST_ROWS))


def _step(step: PlanStep | None) -> str:
    if step is None:
        return ""
    if not step.access:
        return "no table is read"
    way = f"{step.access} on {step.key}" if step.key else step.access
    notes = [word for word, applies in (("temporary", step.temporary), ("filesort", step.sorts)) if applies]
    return ", ".join([f"{step.table}: {way} ({number(step.rows)})", *notes])


def plans(evidence: Evidence, changed: Mapping[str, tuple[Plan, Plan]]) -> Table:
    texts = {query.id: query.text for query in evidence.queries}
    rows = []
    for name in list(changed)[:_MOST_ROWS]:
        heading = {"id": name, "query": shortened(texts[name], 80)}
        for before, after in zip_longest(*changed[name]):
            rows.append(heading | {"before": _step(before), "after": _step(after)})
            heading = {"id": "", "query": ""}
    if not rows:
        return table({"plans": ["None changed."]})
    caption = f"{plural(len(changed), 'plan')} changed. A cell gives the table, the access type and the estimated rows."
    return table(pd.DataFrame(rows), caption)


def next_version(queries: Sequence[NextQuery]) -> Table:
    rows = [
        {
            "id": query.id,
            "query": query.text,
            "new": "yes" if query.is_new else "no",
            "rows read, at most": query.rows_examined,
            "before the change": query.error_before or ("runs" if query.ran else ""),
            "after the change": query.error_after or ("runs" if query.ran else "not tried"),
        }
        for query in queries
        if query.is_new or query.error_before or query.error_after
    ]
    if not rows:
        return table({"the next version": ["It has no new query, and none fails."]})
    return table(pd.DataFrame(rows[:_MOST_ROWS]).convert_dtypes(), "The next version's new queries, and any that fail.")


def verdict_of(query: QueryEvidence) -> Verdict:
    if query.new_error:
        return "invalid"
    if query.timing:
        return query.timing.speed.verdict
    if not query.compared:
        return "skipped"
    return "same"  # equal work on an equal server, or too little time to matter


def worst_first(evidence: Evidence, outcome: Outcome) -> list[QueryEvidence]:
    harms = [*outcome.harms, *(harm for harm, _ in outcome.accepted)]
    hurt = {harm.subject for harm in harms}
    broken = {harm.subject for harm in harms if harm.type not in ("slower", "work")}

    def rank(query: QueryEvidence) -> tuple[bool, bool, float, float]:
        added = query.timing.added_seconds if query.timing and query.timing.speed.verdict == "slower" else 0
        return query.id not in broken, query.id not in hurt, -added, -query.seconds

    return sorted(evidence.queries, key=rank)


def queries_frame(evidence: Evidence, outcome: Outcome, tallies: Mapping[str, Tally]) -> pd.DataFrame:
    """The contents of NAME.queries.csv."""
    accepted = {harm.subject for harm, _ in outcome.accepted} - {harm.subject for harm in outcome.harms}
    rows = []
    for query in worst_first(evidence, outcome):
        tally = tallies[query.id]
        speed = query.timing.speed if query.timing else None
        before, after = _seconds_each(query, tally)
        rows.append(
            {
                "fingerprint": tally.query.fingerprint,
                "count": query.statements,
                "ratio": speed and speed.ratio,
                "low": speed and speed.low,
                "high": speed and speed.high,
                "verdict": verdict_of(query),
                "plan_changed": bool(query.plan_change),
                "rows_differ": query.rows_differ,
                "error": query.new_error or query.old_error,
                "id": query.id,
                "compared": query.compared,
                "work_ratio": work_ratio(*query.rows_examined) if query.rows_examined else None,
                "order_differs": query.order_differs,
                "blocked": bool(query.lock_waits or query.deadlocks),
                "accepted": query.id in accepted,
                "seconds_before": before,
                "seconds_after": after,
                "share": query.seconds / (evidence.seconds or 1),
                "query": query.text,
            }
        )
    numbers = ["ratio", "low", "high", "work_ratio", "seconds_before", "seconds_after"]
    return pd.DataFrame(rows).astype(dict.fromkeys(numbers, float))


def _seconds_each(query: QueryEvidence, tally: Tally) -> tuple[float | None, float | None]:
    """As timed, or else as in lockstep."""
    if query.timing:
        return query.timing.seconds_before, query.timing.seconds_after
    stratum = tally.to_time
    if not stratum.count:
        return None, None
    return stratum.seconds_before / stratum.count, stratum.seconds_after / stratum.count


def _behaviour(query: QueryEvidence) -> Iterator[str]:
    """How the application would notice the change, apart from the time."""
    if query.rows_differ:
        yield "different columns" if query.columns_differ else "different rows"
    if query.order_differs:
        yield "a different order" if query.order_promised else "a different order, but its SQL promises none"
    if query.lock_waits or query.deadlocks:
        yield "deadlocks" if query.deadlocks else "waits for a lock"
    yield from filter(None, [query.new_error, query.new_warning])


def differences(evidence: Evidence) -> Table:
    """The queries that behave differently after the change, and the tables that end with different data."""
    found = [(query.text, "; ".join(_behaviour(query))) for query in evidence.queries]
    found += [(its.name, f"different data in {', '.join(its.columns)}") for its in evidence.tables]
    rows = [{"query or table": name, "after the change": what} for name, what in found if what]
    if not rows:
        return table({"differences": ["None was found in the statements that were compared."]})
    return table(pd.DataFrame(rows[:_MOST_ROWS]))


def work(evidence: Evidence) -> Table:
    """The queries that examine another number of rows after the change, the largest increase first."""
    counted = [(query, *query.rows_examined) for query in evidence.queries if query.rows_examined]
    if not counted:
        return table({"rows examined": ["They could not be counted."]})
    counted.sort(key=lambda entry: -work_ratio(entry[1], entry[2]))
    rows = [
        {"id": query.id, "query": query.text, "before": before, "after": after}
        for query, before, after in counted
        if before != after
    ]
    if not rows:
        return table({"rows examined": ["No query examines more rows than before."]})
    return table(pd.DataFrame(rows[:_MOST_ROWS]), "Rows examined, by each query's execution whose work grew most.")


def changed_queries(evidence: Evidence, outcome: Outcome) -> Table:
    rows = []
    for query in worst_first(evidence, outcome):
        notes = "; ".join(filter(None, [query.plan_change.replace("`", ""), *_behaviour(query)]))
        if not notes and verdict_of(query) in ("same", "skipped"):
            continue
        row: dict[str, object] = {"id": query.id, "query": query.text, "executions": query.statements}
        if query.timing:
            speed = query.timing.speed
            row |= {"before:time": query.timing.seconds_before, "after:time": query.timing.seconds_after}
            row["speed"] = ratio_with_interval(speed.ratio, speed.low, speed.high)
        if query.rows_examined and query.rows_examined[0] != query.rows_examined[1]:
            row["rows read"] = "{:,} → {:,}".format(*query.rows_examined)
        rows.append(row | {"verdict": verdict_of(query), "notes": notes})
    if not rows:
        return table({"queries": ["None changed."]})
    columns = ["id", "query", "executions", "before:time", "after:time", "speed", "rows read", "verdict", "notes"]
    return table(pd.DataFrame(rows[:_MOST_ROWS], columns=columns), "The queries for which anything changed.")
