"""The one rule that turns evidence into pass, hold or unknown. The sentence and the exit status are views of it.

A harm holds a change back. A pass has to be earned: whatever was not compared, or not timed well enough, is a gap,
and with a gap the outcome is unknown.
"""

from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass
from statistics import median
from typing import Literal

from scipy.special import bdtrc

from mysqllab.analysis.findings import findings
from mysqllab.analysis.paired import MIN_ROUNDS
from mysqllab.results.model import Finding, Measurement
from mysqllab.studies.replay.evidence import Evidence, MigrationFault, Omission, QueryEvidence, Speed, Timing

THRESHOLD = 1.2  # the smallest slowdown that holds a change back, unless the reader sets another
# A slowdown matters only if it adds this share of the log's time, and this many seconds.
FLOOR_SHARE = 0.02
FLOOR_SECONDS = 0.001
# Reading more rows is a harm whatever it costs today, because the cost grows with the table.
WORK_FACTOR = 10
WORK_ROWS = 100
MOST_OMITTED = 0.1  # of the queries, of the statements, and of the time
_FEWEST_FOR_A_SHIFT = 5  # timed queries, from which their median says how the whole server has changed
_EXPLAINING_SHARE = 0.25  # of the time lost; under load, a slow query also holds up the others
_CHANCE_OF_LOCK_ERRORS = 0.001
# A query that is omitted for such a reason counts only towards that share. Any other could hide a harm by itself.
_MILD_OMISSIONS: set[Omission] = {"invalid", "no rows"}

type HarmType = Literal[
    "error", "rows", "order", "blocked", "work", "slower",  # to a query
    "table", "refused", "migration",  # to a table
    "next version",  # to a query of the application's next version
    "whole log", "load", "lock errors",
]  # fmt: skip
type GapType = Literal[
    "not compared", "coverage", "missing", "small table", "undecided", "load undecided", "migration", "next version"
]


@dataclass(frozen=True)
class Harm:
    type: HarmType
    subject: str = ""  # a query's id or a table's name; empty if it concerns the whole log
    slowdown: float | None = None  # the time after over the time before
    fault: MigrationFault | None = None


@dataclass(frozen=True)
class Gap:
    type: GapType
    queries: tuple[str, ...] = ()  # their ids, or for a migration its table
    fault: MigrationFault | None = None


@dataclass(frozen=True)
class Acceptance:
    """A known harm that the reader allows: to a query, up to a slowdown if one is given, or to a table."""

    reason: str
    query: str = ""
    table: str = ""
    slower: float | None = None

    def allows(self, harm: Harm) -> bool:
        if self.table:
            return self.table.lower() in (harm.subject.lower(), harm.subject.lower().partition(".")[2])
        if self.query != (harm.subject or WHOLE_LOG):
            return False
        if self.slower is None:
            return True
        return harm.slowdown is not None and harm.slowdown <= self.slower


WHOLE_LOG = "all"  # in an acceptance, this stands for the log as a whole, and not for each query


@dataclass(frozen=True)
class Outcome:
    harms: tuple[Harm, ...]
    gaps: tuple[Gap, ...]
    accepted: tuple[tuple[Harm, Acceptance], ...] = ()
    unmatched: tuple[Acceptance, ...] = ()

    @property
    def harmed(self) -> set[str]:
        """The queries and tables that have a harm, whether or not it is accepted."""
        return {harm.subject for harm in self.harms} | {harm.subject for harm, _ in self.accepted}

    @property
    def value(self) -> Literal["pass", "hold", "unknown"]:
        if self.harms:
            return "hold"
        if self.gaps:
            return "unknown"
        return "pass"


def outcome(evidence: Evidence, threshold: float = THRESHOLD, accept: Sequence[Acceptance] = ()) -> Outcome:
    harms = []
    accepted = []
    for harm in _harms(evidence, threshold):
        acceptance = next((entry for entry in accept if entry.allows(harm)), None)
        if acceptance:
            accepted.append((harm, acceptance))
        else:
            harms.append(harm)
    # A query or table whose every harm is accepted needs no further evidence.
    excused = {entry.query or entry.table for entry in accept if entry.slower is None}
    # One that may be some times slower needs only that much ruled out.
    excused |= {entry.query for entry in accept if entry.slower and _stays_within(evidence, entry.query, entry.slower)}
    gaps = list(_gaps(evidence, threshold, excused))
    # An entry is in use if it allows a harm, or if without it its query would be a gap.
    in_use = {acceptance for _, acceptance in accepted}
    gaps_without_entries = {name for gap in _gaps(evidence, threshold, set()) for name in gap.queries}
    in_use |= {entry for entry in accept if {entry.query, entry.table} & excused & gaps_without_entries}
    unmatched = [entry for entry in accept if entry not in in_use]
    return Outcome(tuple(harms), tuple(gaps), tuple(accepted), tuple(unmatched))


def _stays_within(evidence: Evidence, query_id: str, slowdown: float) -> bool:
    query = next((query for query in evidence.queries if query.id == query_id), None)
    if query is None or query.timing is None or query.scans_a_small_table or _may_hide_a_harm(query):
        return False
    return is_cleared(query.timing.speed, slowdown)


def general_shift(evidence: Evidence) -> float:
    """The speed ratio that the typical query has on another version or with other settings; at most 1."""
    ratios = [query.timing.speed.ratio for query in evidence.queries if query.timing and query.timing.speed.low]
    if not (evidence.servers_differ and evidence.whole) or len(ratios) < _FEWEST_FOR_A_SHIFT:
        return 1
    return min(median(ratios), 1)


def _floor(evidence: Evidence) -> float:
    if not evidence.seconds:  # notebook 13's workloads are no shares of anything
        return 0
    return max(FLOOR_SHARE * evidence.seconds, FLOOR_SECONDS)


def _is_too_slow(speed: Speed | None, threshold: float) -> bool:
    return speed is not None and speed.verdict == "slower" and 1 / speed.ratio >= threshold


def is_cleared(speed: Speed | None, threshold: float) -> bool:
    """Whether it has a verdict, or else an interval that rules out a slowdown of `threshold`."""
    if speed is None:
        return False
    return speed.verdict != "undecided" or (speed.low is not None and 1 / speed.low < threshold)


def too_small_to_hold(evidence: Evidence, found: Outcome, threshold: float) -> list[QueryEvidence]:
    """The queries that are slower by `threshold`, but add too little to the log's time to be a harm."""
    hurt = found.harmed
    floor = _floor(evidence)
    return [
        query
        for query in evidence.queries
        if query.id not in hurt
        and query.timing
        and _is_too_slow(query.timing.speed, threshold)
        and query.timing.added_seconds < floor
    ]


def _harms(evidence: Evidence, threshold: float) -> Iterator[Harm]:
    yield from (Harm("refused", name) for name in evidence.refused)
    for fault in evidence.migration:
        if fault.type != "unknown":
            yield Harm("migration", fault.table, fault=fault)
    yield from (Harm("next version", query.id) for query in evidence.next_queries if query.error_after)
    yield from (Harm("table", table.name) for table in evidence.tables if not table.by_the_change)

    # Where everything is slower, that is one harm, and only the queries that stand out from it are others.
    shift = general_shift(evidence) if _is_too_slow(evidence.whole, threshold) else 1
    of_queries = [
        harm for query in evidence.queries for harm in _query_harms(query, threshold / shift, _floor(evidence))
    ]
    yield from of_queries
    yield from _harms_to_the_whole(evidence, threshold, of_queries, is_all_slower=1 / shift >= threshold)


def _harms_to_the_whole(
    evidence: Evidence, threshold: float, of_queries: Sequence[Harm], is_all_slower: bool
) -> Iterator[Harm]:
    """A slower log, or a lower throughput, is a harm of its own only where the harmed queries do not explain it."""
    harmed = {harm.subject for harm in of_queries if harm.slowdown}
    added = sum(query.timing.added_seconds for query in evidence.queries if query.timing and query.id in harmed)

    def is_explained(speed: Speed) -> bool:
        lost_seconds = evidence.seconds * (1 / speed.ratio - 1)
        return added >= _EXPLAINING_SHARE * lost_seconds

    whole = evidence.whole if evidence.seconds >= FLOOR_SECONDS else None
    load = evidence.load
    if whole and _is_too_slow(whole, threshold) and (is_all_slower or not is_explained(whole)):
        yield Harm("whole log", slowdown=1 / whole.ratio)
    elif load and load.speed and _is_too_slow(load.speed, threshold) and not is_explained(load.speed):
        yield Harm("load", slowdown=1 / load.speed.ratio)
    if load and _has_more_lock_errors(*load.lock_errors) and not any(harm.type == "blocked" for harm in of_queries):
        yield Harm("lock errors")


def _query_harms(query: QueryEvidence, threshold: float, floor: float) -> Iterator[Harm]:
    if query.new_error:
        yield Harm("error", query.id)
    if query.rows_differ:
        yield Harm("rows", query.id)
    if query.order_differs and query.order_promised:
        yield Harm("order", query.id)
    if query.lock_waits or query.deadlocks:
        yield Harm("blocked", query.id)
    timing = query.timing
    if timing and _is_too_slow(timing.speed, threshold) and timing.added_seconds >= floor:
        yield Harm("slower", query.id, 1 / timing.speed.ratio)
    elif reads_far_more(query) and not (timing and timing.speed.verdict == "faster"):
        yield Harm("work", query.id, 1 / timing.speed.ratio if timing else None)


def reads_far_more(query: QueryEvidence) -> bool:
    if not query.rows_examined:
        return False
    before, after = query.rows_examined
    return after >= WORK_FACTOR * before and after - before >= WORK_ROWS


def _has_more_lock_errors(before: int, after: int) -> bool:
    """Deadlocks under load come by chance, so the excess has to be more than a fair coin would give."""
    return after > before and bdtrc(after - 1, before + after, 0.5) < _CHANCE_OF_LOCK_ERRORS


def _gaps(evidence: Evidence, threshold: float, excused: set[str]) -> Iterator[Gap]:
    queries = [query for query in evidence.queries if query.id not in excused]
    on_data = [query for query in queries if query.touches_data]
    hidden = [query.id for query in on_data if _may_hide_a_harm(query)]
    nothing_is_compared = not any(query.compared and query.touches_data for query in evidence.queries)
    if hidden:
        yield Gap("not compared", tuple(hidden))
    elif nothing_is_compared or _too_little_is_compared(on_data):
        yield Gap("coverage", tuple(query.id for query in on_data if not query.compared))
    for fault in evidence.migration:
        if fault.type == "unknown" and fault.table not in excused:
            yield Gap("migration", (fault.table,), fault)
    not_run = {query.id for query in evidence.next_queries if not (query.ran or query.error_after)} - excused
    if not_run:
        yield Gap("next version", tuple(sorted(not_run)))
    on_small_tables = tuple(query.id for query in on_data if query.scans_a_small_table and not reads_far_more(query))
    if on_small_tables:
        yield Gap("small table", on_small_tables)
    if evidence.missing:
        yield Gap("missing")
    # A COMMIT cannot be timed by itself, but the pass under load includes it.
    load_is_cleared = evidence.load is not None and is_cleared(evidence.load.speed, threshold)
    undecided = _undecided(evidence, on_data if load_is_cleared else queries, threshold)
    if undecided:
        yield Gap("undecided", tuple(undecided))
    # On equal servers, what the sessions do to each other shows exactly, as lock waits.
    load_matters = evidence.servers_differ and WHOLE_LOG not in excused
    if load_matters and evidence.load and not load_is_cleared:
        yield Gap("load undecided")


def _may_hide_a_harm(query: QueryEvidence) -> bool:
    if not query.is_affected:
        return False
    # A slow value is not like the query's other values, and neither is one that gives other rows.
    if "time limit" in query.omissions or "left open" in query.omissions:
        return True
    return not query.compared and not query.omissions.keys() <= _MILD_OMISSIONS


def _too_little_is_compared(queries: Sequence[QueryEvidence]) -> bool:
    omitted = [query for query in queries if not query.compared]
    measures = (lambda query: 1, lambda query: query.statements, lambda query: query.seconds)
    return any(sum(map(measure, omitted)) > MOST_OMITTED * sum(map(measure, queries)) for measure in measures)


def _undecided(evidence: Evidence, queries: Sequence[QueryEvidence], threshold: float) -> list[str]:
    """The queries that may be too slow, if together they could add a tenth of the log's time.

    One whose plan changed is under suspicion, so for it the floor is enough.
    """
    at_worst = {
        query.id: _added_at_worst(query)
        for query in queries
        if query.needs_timing and not is_cleared(query.timing.speed if query.timing else None, threshold)
    }
    ranked = sorted(at_worst, key=at_worst.__getitem__, reverse=True)
    if sum(at_worst.values()) >= max(MOST_OMITTED * evidence.seconds, _floor(evidence)):
        return ranked
    suspects = {query.id for query in queries if query.plan_change}
    return [name for name in ranked if name in suspects and at_worst[name] >= _floor(evidence)]


def _added_at_worst(query: QueryEvidence) -> float:
    """Without an interval nothing bounds the slowdown, and all of the query's time counts as at stake."""
    timing = query.timing
    if timing is None:
        return query.seconds
    if timing.speed.low is None:
        return max(query.seconds, timing.added_seconds)
    return timing.statements * timing.seconds_before * (1 / timing.speed.low - 1)


def safe_orders(evidence: Evidence) -> set[Literal["migration first", "code first"]]:
    """The orders in which the migration and the application's next version can be deployed."""
    orders: set[Literal["migration first", "code first"]] = set()
    if any(query.error_after for query in evidence.next_queries):
        return orders
    if not any(query.new_error or query.rows_differ for query in evidence.queries):
        orders.add("migration first")
    if not any(query.error_before for query in evidence.next_queries):
        orders.add("code first")
    return orders


def speed_of(finding: Finding) -> Speed | None:
    if finding.ratio is None:
        return None
    if finding.rounds < MIN_ROUNDS:
        return Speed(finding.verdict, finding.ratio)
    return Speed(finding.verdict, finding.ratio, finding.low, finding.high)


def evidence_between_servers(measurements: Iterable[Measurement], with_rows: Collection[str] = ()) -> Evidence:
    """Each case that ran on another server than its baseline, as if it were a query.

    `with_rows` names the experiments in which a case counts as compared only if its rows were.
    """
    queries = []
    for measurement in measurements:
        cases = {case.name: case for case in measurement.design.cases}
        for finding in findings(measurement):
            case = cases[finding.case]
            if case.target == cases[finding.baseline].target:
                continue
            name = case.family or case.name
            speed = speed_of(finding)
            fails_only_there = finding.verdict == "invalid" and finding.baseline not in measurement.problems
            lacks_rows = measurement.design.name in with_rows and finding.rows_differ is None
            is_compared = speed is not None and not lacks_rows
            query = QueryEvidence(
                id=name,
                text=name,
                compared=1 if is_compared else 0,
                omissions={} if is_compared else {"not measured": 1},
                new_error=finding.reason if fails_only_there else "",
                rows_differ=bool(finding.rows_differ),
                needs_timing=bool(speed),
                timing=Timing(speed, 1, 0, 0) if speed else None,
            )
            queries.append(query)
    return Evidence(tuple(queries))
