"""An outcome in words: a sentence for each harm and each gap, and the record that CI reads."""

import json
import math
from collections.abc import Iterator, Mapping, Sequence
from typing import Any, NamedTuple

from mysqllab.studies.replay.evidence import Evidence, MigrationFault, Omission, QueryEvidence, Speed
from mysqllab.studies.replay.outcome import FLOOR_SECONDS, FLOOR_SHARE, WHOLE_LOG, Gap, Harm, Outcome, reads_far_more
from mysqllab.views.numbers import change, change_range, duration, percent, signed_range
from mysqllab.views.text import Text, joined, plural, say, shortened

OMISSIONS: dict[Omission, str] = {
    "not replayed": "it could not be replayed",
    "not measured": "it was skipped, or its rows could not be compared",
    "budget": "the budget ran out before the replay reached it",
    "unset variable": "it reads a user variable that the log never sets",
    "time limit": "it exceeds `time_limit` even before the change",
    "fails": "it fails on the dump before the change",
    "invalid": "it is not valid SQL for this schema",
    "no rows": "the dump lacks the rows that it found in production",
    "no match": "it writes to a column that the change alters, but changes no row of the dump",
    "ties": "its rows differ, perhaps only where they tie in its ORDER BY",
    "left open": "its result differs, but its SQL may allow both results, as a LIMIT without ORDER BY does",
}
_SAME_MOMENT = "Take the dump at the moment when the log starts."
_REMEDIES: dict[Omission, str] = {
    "not replayed": "Give a dump of every schema that it uses and a log with whole statements, or check it by hand.",
    "not measured": "The report says why.",
    "budget": "Raise `budget`.",
    "unset variable": "Give a log that starts before the variable is set.",
    "time limit": "Raise `time_limit`.",
    "fails": _SAME_MOMENT,
    "invalid": "Check that the dump and the log are of the same version of the application.",
    "no rows": _SAME_MOMENT,
    "no match": _SAME_MOMENT,
    "ties": "Check by hand that either answer will do.",
    "left open": "Check by hand that either answer will do.",
}
_NAMED = 3  # queries in one sentence
_ROUNDS_TO_ZERO = 0.005  # An interval that ends this near to no change would be shown as starting at 0%.


class Explanation(NamedTuple):
    """What the search for a repair found out about one query."""

    cause: Text | None
    repair: Text


def speed_in_words(speed: Speed) -> str:
    """The rest of a sentence, as in "is 26× slower (22–31×)" or "shows no difference (−4% to +8%)"."""
    if speed.low is None or speed.high is None:
        return f"seems {change(speed.ratio)}, but there were too few rounds to be sure"
    if speed.verdict in ("faster", "slower"):
        return f"is {change(speed.ratio)} ({change_range(speed.ratio, speed.low, speed.high)})"
    if speed.verdict == "same" and (speed.low > 1 + _ROUNDS_TO_ZERO or speed.high < 1 - _ROUNDS_TO_ZERO):
        direction = "faster" if speed.ratio > 1 else "slower"
        return f"barely changes ({change_range(speed.ratio, speed.low, speed.high)} {direction})"
    if speed.verdict == "same":
        return f"shows no difference ({signed_range(speed.low, speed.high)})"
    return f"shows no clear difference ({signed_range(speed.low, speed.high)})"


def throughput_sentence(speed: Speed) -> Text:
    direction = "falls" if speed.ratio < 1 else "rises"
    amount = f"{abs(speed.ratio - 1):.0%}"
    if speed.low is None or speed.high is None:
        words = f"{direction} by about {amount}, but there were too few rounds to be sure"
    elif speed.verdict in ("faster", "slower"):
        least, most = sorted([abs(speed.low - 1), abs(speed.high - 1)])
        words = f"{direction} by {amount} ({100 * least:.0f}–{most:.0%})"
    else:
        words = speed_in_words(speed)
    return say("Under load, throughput {words}.", words=words)


def marked(wording: str) -> Text:
    """Our own words, in which back-ticks mark code. Braces in a name stay as they are."""
    return say(wording.replace("{", "{{").replace("}", "}}").replace("\n", " "))


def _query_harm(query: QueryEvidence, types: set[str], evidence: Evidence, explanation: Explanation | None) -> Text:
    harms = []
    if "error" in types:
        harms.append(say("now fails, with {error}", error=query.new_error.rstrip(".")))
    if "rows" in types:
        harms.append(say("returns different columns" if query.columns_differ else _other_rows(query)))
    if "order" in types:
        harms.append(say("returns its rows in a different order"))
    if "blocked" in types and query.deadlocks:
        harms.append(say("now deadlocks, {times}", times=_times(query.deadlocks)))
    elif "blocked" in types:
        harms.append(say("now waits for a lock, {times}", times=_times(query.lock_waits)))
    if "slower" in types:
        harms.append(say("{slower}", slower=_slowdown(query)))
    if "work" in types:
        harms.append(say("reads far more rows, which will cost more as the table grows"))
    sentences = [say("`{sql}` {harms}.", sql=query.text, harms=joined(harms, ", and "))]
    if "slower" in types and query.timing and evidence.seconds:
        share = percent(query.timing.added_seconds / evidence.seconds)
        sentences.append(say("That adds {share} to the time of the whole log.", share=share))
    if explanation and explanation.cause:
        sentences.append(explanation.cause)
    else:
        sentences += _why(query)
    if "work" in types and query.timing and query.timing.speed.verdict == "slower":
        sentences.append(say("At today's size, it {slower}.", slower=_slowdown(query)))
    return joined(sentences)


def small_slowdowns(queries: Sequence[QueryEvidence]) -> Text | None:
    """Why queries that are slower by the threshold do not hold the change."""
    ratios = [query.timing.speed.ratio for query in queries if query.timing]
    if not ratios:
        return None
    if len(ratios) == 1:
        wording = "One query is {worst}, but it adds too little time to hold the change"
    else:
        wording = "{count} queries are up to {worst}, but each adds too little time to hold the change"
    wording += " (under {share:%} of the log's, or under {seconds:time})."
    return say(wording, count=len(ratios), worst=change(min(ratios)), share=FLOOR_SHARE, seconds=FLOOR_SECONDS)


def _other_rows(query: QueryEvidence) -> str:
    if query.text.upper().startswith(("INSERT", "REPLACE", "UPDATE", "DELETE")):
        return "changes a different number of rows"
    return "returns different rows"


def _fault_sentence(fault: MigrationFault) -> Text:
    """The sentence opens with its statement in quotation marks, which is shown as code."""
    start, _, rest = fault.sentence.partition("“")
    statement, closed, end = rest.rpartition("”")
    if not closed:
        return say("{sentence}", sentence=fault.sentence)
    return say("{start}`{statement}`{end}", start=start, statement=statement, end=end)


def _remedy(fault: MigrationFault) -> Text:
    """The SQL that helps with a fault of the migration."""
    if fault.type == "stall":
        return say("This form does not block writes to `{table}`:{sql:sql}", table=fault.table, sql=fault.sql)
    return say("To find those rows of `{table}`:{sql:sql}", table=fault.table, sql=fault.sql)


def _times(count: int) -> str:
    return "once" if count == 1 else f"{count:,} times"


def _slowdown(query: QueryEvidence) -> str:
    timing = query.timing
    assert timing
    words = speed_in_words(timing.speed)
    if timing.seconds_before:  # Notebook 13 has no time for a single statement.
        before = duration(timing.seconds_before, 2)
        after = duration(timing.seconds_after, 2)
        words = f"is {change(timing.speed.ratio)} ({before} → {after})"
    if timing.statements < query.statements / 2:
        words += f" in {timing.statements:,} of its {query.statements:,} executions"
    return words


def _why(query: QueryEvidence) -> Iterator[Text]:
    if query.rows_examined and (reads_far_more(query) or query.rows_examined[1] > 2 * query.rows_examined[0] + 10):
        before, after = query.rows_examined
        because = f", because {query.plan_change}" if query.plan_change else ""
        yield marked(f"It now reads {after:,} rows instead of {before:,}{because}.")
    elif query.plan_change:
        yield marked(f"{query.plan_change[0].upper()}{query.plan_change[1:]}.")


def _other_harm(harm: Harm, evidence: Evidence) -> Text:
    load = evidence.load
    if harm.fault:
        return _fault_sentence(harm.fault)
    if harm.type == "refused":
        wording = "The second server refuses `{name}` from the dump, with {error}."
        return say(wording, name=harm.subject, error=evidence.refused[harm.subject].rstrip("."))
    if harm.type == "table":
        return _table_harm(harm.subject, evidence)
    if harm.type == "next version":
        query = next(query for query in evidence.next_queries if query.id == harm.subject)
        return say(
            "The next version's `{sql}` fails after the change: {error}", sql=query.text, error=query.error_after
        )
    if harm.type == "whole log" and evidence.whole:
        return say("The log as a whole {speed}.", speed=speed_in_words(evidence.whole))
    assert load
    if harm.type == "load" and load.speed:
        return throughput_sentence(load.speed)
    before, after = load.lock_errors
    return say("Under load, deadlocks and lock timeouts rise from {before} to {after}.", before=before, after=after)


def _table_harm(name: str, evidence: Evidence) -> Text:
    table = next(table for table in evidence.tables if table.name == name)
    columns = ", ".join(table.columns[: 2 * _NAMED]) + (", …" if len(table.columns) > 2 * _NAMED else "")
    if not table.writers:
        return say("`{name}` holds different data on the second server, in `{columns}`.", name=name, columns=columns)
    writer = next(query for query in evidence.queries if query.id == table.writers[0])
    wording = "`{name}` ends with different data, in `{columns}`. It is written by `{sql}`"
    wording += ", which now gives {warning}." if writer.new_warning else "."
    return say(wording, name=name, columns=columns, sql=writer.text, warning=writer.new_warning.rstrip("."))


def harm_sentences(
    evidence: Evidence,
    harms: Sequence[Harm],
    explanations: Mapping[str, Explanation] | None = None,
    with_remedies: bool = False,
) -> tuple[list[Text], list[Text]]:
    """A paragraph for each harmed query or table, the worst first; and apart, those for their consequences.

    `explanations` holds the cause and the repair of some queries, by their ids. `with_remedies` adds the SQL that
    helps with each fault of the migration.
    """
    explanations = dict(explanations or {})
    queries = {query.id: query for query in evidence.queries}
    types: dict[str, set[str]] = {}
    ranked: list[tuple[tuple[float, ...], str, Text]] = []
    for harm in harms:
        if harm.type in ("error", "rows", "order", "blocked", "slower", "work"):
            types.setdefault(harm.subject, set()).add(harm.type)
        elif with_remedies and harm.fault and harm.fault.sql:
            ranked.append(((0,), harm.subject, joined([_fault_sentence(harm.fault), _remedy(harm.fault)])))
        elif harm.type in ("migration", "refused"):
            ranked.append(((0,), harm.subject, _other_harm(harm, evidence)))
        else:
            ranked.append(((3 if harm.subject else 4,), harm.subject, _other_harm(harm, evidence)))
    subjects = {harm.subject for harm in harms}
    consequences = []
    followers: dict[str, int] = {}
    for name, its_types in types.items():
        query = queries[name]
        sentence = _query_harm(query, its_types, evidence, explanations.get(name))
        if query.cause and query.cause in subjects and its_types <= {"error", "rows"}:
            consequences.append(sentence)
            followers[query.cause] = followers.get(query.cause, 0) + 1
        else:
            added = query.timing.added_seconds if query.timing else 0
            ranked.append(((2 if its_types <= {"slower", "work"} else 1, -added), name, sentence))

    sentences = []
    for _, subject, sentence in sorted(ranked, key=lambda entry: entry[0]):
        count = followers.pop(subject, 0)
        if count:
            wording = "As a consequence, {count} later {queries} different results too."
            queries_have = "query has" if count == 1 else "queries have"
            sentence = joined([sentence, say(wording, count=count, queries=queries_have)])
        if subject in explanations:
            sentence = joined([sentence, explanations.pop(subject).repair], "\n")
        sentences.append(sentence)
    return sentences, consequences


def gap_sentences(evidence: Evidence, gaps: Sequence[Gap]) -> list[Text]:
    """What is missing, and what would decide it."""
    return [sentence for gap in gaps for sentence in _gap_sentences(gap, evidence)]


def _some(texts: Sequence[str]) -> Text:
    names = [say("`{sql}`", sql=text) for text in texts[:_NAMED]]
    if len(texts) > _NAMED:
        names.append(say("and {more} more", more=len(texts) - _NAMED))
    return joined(names, ", ")


def main_omission(query: QueryEvidence) -> Omission:
    for omission in ("time limit", "left open"):
        if omission in query.omissions:
            return omission
    return max(query.omissions, key=query.omissions.__getitem__, default="not replayed")


def _gap_sentences(gap: Gap, evidence: Evidence) -> Iterator[Text]:
    by_id = {query.id: query for query in evidence.queries}
    if gap.fault:
        yield joined(
            [_fault_sentence(gap.fault), say("To allow it, `accept` the table `{table}`.", table=gap.fault.table)]
        )
    elif gap.type == "next version":
        texts = [query.text for query in evidence.next_queries if query.id in gap.queries]
        yield say("These queries of the next version could not be tried: {queries}.", queries=_some(texts))
    elif gap.type == "missing":
        wording = "The log lacks {missing} executions, such as those of prepared statements. Give a slow log instead."
        yield say(wording, missing=evidence.missing)
    elif gap.type == "load undecided":
        yield say("A fall in throughput under load is not ruled out. Raise `rounds`, `seconds` or `budget`.")
    elif gap.type == "small table":
        wording = "The dump is too small to show what a new table scan costs {queries}. Give a dump of the real size."
        yield say(wording, queries=_some([by_id[name].text for name in gap.queries]))
    elif gap.type == "undecided":
        wording = "A slowdown is not ruled out for {queries}. Raise `rounds` and `budget`."
        yield say(wording, queries=_some([by_id[name].text for name in gap.queries]))
    elif not gap.queries:
        yield say("Nothing was compared. Check that the log has the application's own queries.")
    else:
        by_omission: dict[Omission, list[str]] = {}
        for name in gap.queries:
            by_omission.setdefault(main_omission(by_id[name]), []).append(by_id[name].text)
        for omission, texts in by_omission.items():
            wording = f"Not compared, because {OMISSIONS[omission]}: {{queries}}. {_REMEDIES[omission]}"
            yield say(wording, queries=_some(texts))


def acceptances(evidence: Evidence, harms: Sequence[Harm]) -> list[str]:
    """The `accept` entries that would allow these harms, as lines of YAML."""
    undecided = {query.id for query in evidence.queries if query.timing and query.timing.speed.verdict == "undecided"}
    slowdowns: dict[tuple[str, str], list[float | None]] = {}
    for harm in harms:
        key = "table" if harm.type in ("table", "refused", "migration") else "query"
        # Where the timing is undecided, no figure would be sure to allow the next run's.
        slowdown = None if harm.subject in undecided else harm.slowdown
        slowdowns.setdefault((key, harm.subject or WHOLE_LOG), []).append(slowdown)
    texts = {query.id: query.text for query in evidence.queries}
    texts |= {query.id: query.text for query in evidence.next_queries}
    entries = []
    for (key, subject), each in slowdowns.items():
        limit = ""
        if all(each):  # with room for the noise of another run
            limit = f", slower: {math.ceil(2 * max(filter(None, each)))}"
        comment = f"  # {shortened(' '.join(texts[subject].split()), 60)}" if subject in texts else ""
        if subject == WHOLE_LOG:
            comment = "  # the log as a whole"
        entries.append(f'- {{{key}: {json.dumps(subject, ensure_ascii=False)}{limit}, reason: "…"}}{comment}')
    return entries


def accepted_sentences(evidence: Evidence, outcome: Outcome) -> list[Text]:
    sentences = []
    for acceptance in dict.fromkeys(acceptance for _, acceptance in outcome.accepted):
        harms = [harm for harm, allowed_by in outcome.accepted if allowed_by == acceptance]
        main, consequences = harm_sentences(evidence, harms)
        wording = "Accepted ({reason}): {harm}"
        sentences += [say(wording, reason=acceptance.reason, harm=harm) for harm in main + consequences]
    for acceptance in outcome.unmatched:
        wording = "The `accept` entry for `{subject}` matches no harm. Remove it."
        sentences.append(say(wording, subject=acceptance.query or acceptance.table))
    return sentences


def reasons(evidence: Evidence, outcome: Outcome) -> list[Text]:
    """The harms, or if there is none, the gaps."""
    main, consequences = harm_sentences(evidence, outcome.harms)
    return main + consequences or gap_sentences(evidence, outcome.gaps)


def outcome_record(evidence: Evidence, outcome: Outcome) -> dict[str, Any]:
    """The contents of NAME.outcome.json."""
    return {
        "outcome": outcome.value,
        "reasons": [reason.plain for reason in reasons(evidence, outcome)],
        "statements": evidence.statements,
        "replayed": evidence.replayed,
        "fidelity": evidence.fidelity,
        "tables_differ": sorted(table.name for table in evidence.tables),
    }


def between_servers(evidence: Evidence, outcome: Outcome, is_risky: bool) -> Text:
    """Notebook 13's decision."""
    count = plural(len(evidence.queries), "workload")
    if outcome.value == "hold":
        hurt = len({harm.subject for harm in outcome.harms})
        headline = say("**Do not move to the other server yet: it hurts {hurt} of {count}.**", hurt=hurt, count=count)
    elif outcome.value == "unknown":
        headline = say("**There is too little evidence to move to the other server.**")
    elif is_risky:
        headline = say("⚠ **The other server hurts no workload, but its settings risk data.**")
    else:
        headline = say("**You can move to the other server: it hurts none of {count}.**", count=count)
    return joined([headline, *reasons(evidence, outcome)], "\n")
