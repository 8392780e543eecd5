"""The log's queries as the search sees them: those that it can time, and why it cannot time the others."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from mysqllab.inputs.sql.readable import readable
from mysqllab.studies.indexes.candidates import Schema
from mysqllab.studies.indexes.columns import Name, Unreadable, Use
from mysqllab.studies.replay.history import Query
from mysqllab.studies.replay.replay import Replay
from mysqllab.studies.replay.runner import Runner
from mysqllab.studies.replay.tally import Sample, Tally
from mysqllab.studies.replay.timing import TimedQuery, can_repeat

_PARSED_SAMPLES = 3
_SQL_CHARACTERS = 110


def sql_of(query: Query) -> str:
    """The query as a report names it, with no value."""
    return readable(query.fingerprint, _SQL_CHARACTERS)


@dataclass(frozen=True)
class UntimedQuery:
    """A query that the search cannot run by itself. If it ran in the replay, it still counts in the confirmation."""

    query: Query
    seconds: float  # of all its statements in the replay
    reason: str
    samples: list[Sample]


@dataclass
class LoggedQueries:
    """Each query that touches data is in `timed` or `untimed`."""

    timed: list[TimedQuery] = field(default_factory=list)
    untimed: list[UntimedQuery] = field(default_factory=list)
    uses: dict[Use, TimedQuery] = field(default_factory=dict)
    unreadable: dict[TimedQuery, str] = field(default_factory=dict)  # why each gives no candidates

    @property
    def seconds(self) -> float:
        """The workload's time. It is never zero, so that it can be divided by."""
        seconds = sum(timed.total for timed in self.timed) + sum(untimed.seconds for untimed in self.untimed)
        return seconds or 1

    def on(self, table: Name) -> list[TimedQuery]:
        """The timed queries that reach a table, if only through a view, a trigger or a routine."""
        return [timed for timed in self.timed if table[1] in timed.query.names]

    def untimed_writes_on(self, table: Name) -> list[Query]:
        """The queries that may write to a table, and whose cost from a new index the search cannot measure."""
        queries = [untimed.query for untimed in self.untimed]
        queries += [timed.query for timed in self.timed if timed.was_cut_short]
        return [query for query in queries if query.role in ("write", "unreplayable") and table[1] in query.names]


def logged_queries(replay: Replay, runners: Sequence[Runner], schema: Schema) -> LoggedQueries:
    """Sort the queries of a replay between two equal servers, and find how each uses its tables."""
    queries = LoggedQueries()
    for tally in replay.tallies.values():
        if not tally.query.touches_data:
            continue
        is_repeatable = can_repeat(tally.query, replay.objects.without_rollback)
        timed = [*_cut_short(tally), *_completed(tally, runners)] if is_repeatable else []
        queries.timed += timed
        if not timed:
            samples = tally.others.samples + tally.costlier.samples + tally.too_slow.samples
            reason = _why_untimed(tally, is_repeatable)
            queries.untimed.append(UntimedQuery(tally.query, tally.seconds * tally.scale, reason, samples))
    for timed_query in queries.timed:
        try:
            queries.uses |= dict.fromkeys(_uses(timed_query, schema), timed_query)
        except Unreadable as unreadable:
            queries.unreadable[timed_query] = str(unreadable)
    return queries


def _cut_short(tally: Tally) -> list[TimedQuery]:
    """A query's statements that passed the time limit, if any did. Each counts as taking just that long."""
    if not tally.too_slow.count:
        return []
    time_limit = tally.too_slow.seconds_before / tally.too_slow.count
    statements = max(round(tally.omissions["time limit"] * tally.scale), 1)
    seconds = (time_limit, time_limit)
    return [TimedQuery(tally.query, tally.too_slow.samples[:1], statements, seconds, is_tried=True, was_cut_short=True)]


def _completed(tally: Tally, runners: Sequence[Runner]) -> list[TimedQuery]:
    """A query's statements that ran to their end, if any of them also works outside its place in the log."""
    if not tally.to_time.count:
        return []
    # Even equal servers may do unequal work, by chance in their statistics. Here all statements count alike.
    stratum = max(tally.others, tally.costlier, key=lambda stratum: stratum.count)
    statements = round((tally.others.count + tally.costlier.count) * tally.scale)
    timed = replace(TimedQuery.of(tally.query, stratum, tally.scale), statements=statements)
    timed.try_samples(runners, same_rows=False)
    return [timed] if timed.samples else []


def _why_untimed(tally: Tally, is_repeatable: bool) -> str:
    if not tally.seen:
        return "the budget left no time to run it"
    if not tally.replayed:
        return tally.refusal or "it was not replayed"
    if tally.query.role not in ("read", "write"):
        return "it is not a plain read or write"
    if not is_repeatable:
        return "a rollback would not undo it"
    if tally.old_error and not tally.to_time.count:
        return f"it fails on this dump, with error {tally.old_error[0].error}"
    return "it needs the log's earlier statements to have run"


def _uses(timed: TimedQuery, schema: Schema) -> list[Use]:
    # Statements with one fingerprint use their tables alike, except that a LIKE may start with a wildcard or not.
    count = _PARSED_SAMPLES if " like " in timed.query.fingerprint else 1
    return [use for sample in timed.samples[:count] for use in schema.uses(sample)]
