"""From what the passes recorded to the evidence on which the outcome rests."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from pymysql.constants import ER

from mysqllab.analysis.findings import findings, trials
from mysqllab.analysis.paired import MIN_ROUNDS, Estimate, estimate, verdict
from mysqllab.inputs.sql.fingerprint import as_text
from mysqllab.inputs.sql.readable import readable
from mysqllab.results.model import Measurement
from mysqllab.studies.replay.comparison import Comparison
from mysqllab.studies.replay.connection import Reply
from mysqllab.studies.replay.evidence import LoadEvidence, Omission, QueryEvidence, Speed, TableEvidence, Timing
from mysqllab.studies.replay.objects import Redefined, SchemaObjects
from mysqllab.studies.replay.outcome import FLOOR_SHARE, WORK_ROWS, speed_of
from mysqllab.studies.replay.player import TIME_LIMIT
from mysqllab.studies.replay.runner import Plan
from mysqllab.studies.replay.sides import BEFORE_AND_AFTER
from mysqllab.studies.replay.tally import ERRORS_OF_ROWS, Stratum, Tally
from mysqllab.views.text import shortened

_ENDED_BY_US = {
    TIME_LIMIT: "it exceeds time_limit",
    ER.LOCK_DEADLOCK: "a deadlock",
    ER.LOCK_WAIT_TIMEOUT: "a lock timeout",
}
_SMALLEST_SHARE = 0.002  # of the log's time, under which a query is timed only if something points to it
_SUSPICIOUS = 1.2  # times as long in lockstep, from which a query is timed even though its work is the same
# The lockstep pass compares hundreds of queries at once, so its own intervals may miss only rarely.
_LOCKSTEP_ERROR_RATE = 0.002


def case_name(query_id: str, side: str) -> str:
    return f"{query_id}, {side}"


@dataclass(frozen=True)
class Weighing:
    comparison: Comparison
    objects: SchemaObjects
    redefined: Redefined
    servers_differ: bool
    show_values: bool

    @property
    def tallies(self) -> list[Tally]:
        return list(self.comparison.lockstep.tallies.values())

    def queries(self) -> list[QueryEvidence]:
        """All but their timings."""
        total = sum(tally.seconds * tally.scale for tally in self.tallies)
        return [self._query(tally, total) for tally in self.tallies]

    def said(self, reply: Reply) -> str:
        return f"error {reply.error}: {self._message(reply)}"

    def _message(self, reply: Reply) -> str:
        if reply.error in _ENDED_BY_US:
            return _ENDED_BY_US[reply.error]
        return reply.message if self.show_values else reply.without_values()

    def text(self, tally: Tally) -> str:
        statements = tally.query.logged.statements
        if self.show_values and tally.costlier.count and tally.costliest:
            return shortened(" ".join(as_text(tally.costliest.statement.sql).split()), 400)
        if self.show_values and statements:
            return shortened(" ".join(statements[0].split()), 400)
        return readable(tally.query.fingerprint)

    def _query(self, tally: Tally, total_seconds: float) -> QueryEvidence:
        query = tally.query
        plans = self.comparison.plans.get(query.id)
        omissions = dict(tally.omissions)
        compared = tally.compared
        vacuous = self._why_it_is_vacuous(tally)
        if vacuous:
            omissions[vacuous] = omissions.get(vacuous, 0) + compared
            compared = 0
        # An order inside a program is lost if the change rewrote that program. Otherwise, ties may explain it.
        order_is_lost = tally.inner_order_differs and not self.objects.ordering_programs.isdisjoint(
            self.redefined.objects & query.names
        )
        # With the same plan a server would choose the same rows, so then a difference is one of the data.
        if (tally.open_columns and plans) or (tally.inner_order_differs and not order_is_lost):
            omissions["left open"] = 1
        rows_differ = bool(tally.differing_columns or tally.names_differ or (tally.open_columns and not plans))
        is_affected = self.servers_differ or query.role == "unreplayable" or query.verb == "EXECUTE"
        is_affected = is_affected or not self.redefined.objects.isdisjoint(query.names)
        warning = ""
        if tally.new_warning:
            warning = f"warning {tally.new_warning.error}: {self._message(tally.new_warning)}"
        return QueryEvidence(
            id=query.id,
            text=self.text(tally),
            statements=query.count,
            compared=compared,
            omissions=omissions,
            seconds=tally.seconds * tally.scale,
            touches_data=query.touches_data,
            is_affected=is_affected,
            old_error=self._old_error(tally),
            new_error=self.said(tally.new_error) if tally.new_error else "",
            new_warning=warning,
            rows_differ=rows_differ,
            columns_differ=tally.names_differ,
            order_differs=tally.order_differs,
            order_promised=tally.order_promised or order_is_lost,
            lock_waits=max(tally.lock_waits, tally.lock_timeouts, 0),
            deadlocks=max(tally.deadlocks, 0),
            rows_examined=tally.most_work,
            plan_change=plan_change(*plans) if plans else "",
            scans_a_small_table=bool(plans and not self.servers_differ and _scans_a_small_table(*plans)),
            needs_timing=self._needs_timing(tally, is_affected, total_seconds),
            cause=self._cause(tally),
        )

    def _why_it_is_vacuous(self, tally: Tally) -> Omission | None:
        """A query can agree on both servers merely because the dump gave it nothing to work on."""
        query = tally.query
        if not tally.compared or tally.changed_a_row or tally.new_error:
            return None
        assigned = set(re.findall(r"([\w$]+)`? ?=", query.fingerprint.partition(" where ")[0]))
        if query.verb == "UPDATE" and assigned & self.redefined.columns:
            return "no match"
        reached = query.names & self.objects.tables
        if reached and not tally.has_logged_counts and reached <= self._always_empty:
            return "no rows"
        return None

    @cached_property
    def _always_empty(self) -> set[str]:
        written = (tally.query.names for tally in self.tallies if tally.changed_a_row)
        return self.objects.empty_tables.difference(*written)

    def _old_error(self, tally: Tally) -> str:
        if not tally.old_error:
            return ""
        before, after = tally.old_error
        where = "on both sides" if after.error else "before the change"
        return f"fails {where}, with {self.said(before)}"

    def _needs_timing(self, tally: Tally, is_affected: bool, total_seconds: float) -> bool:
        """Equal work on an equal server needs no timing."""
        query = tally.query
        stratum = tally.to_time
        if not stratum.count or tally.new_error or query.role in ("server", "definition"):
            return False
        if tally.costlier.count or query.id in self.comparison.plans:
            return True
        # Rows examined leave out what an index skips, and what a function or a trigger computes.
        added = (stratum.seconds_after - stratum.seconds_before) * tally.scale
        looks_slower = stratum.seconds_after > _SUSPICIOUS * stratum.seconds_before
        if is_affected and looks_slower and added >= FLOOR_SHARE / 2 * total_seconds:
            return True
        if query.role == "read" and not tally.work_is_equal and not self.servers_differ:
            return True
        may_cost_more = self.servers_differ or (is_affected and query.role == "write")
        return may_cost_more and tally.seconds * tally.scale >= _SMALLEST_SHARE * total_seconds

    def _cause(self, tally: Tally) -> str:
        """An earlier write that went otherwise, or else a table that drifted apart, on which this query depends."""
        first = tally.first_difference
        if first is None or (tally.new_error and tally.new_error.error not in ERRORS_OF_ROWS):
            return ""
        reached = tally.query.names & self.objects.tables
        earlier = [
            (other.first_difference, other.query.id)
            for other in self.tallies
            if other.query.role == "write"
            and other.first_difference is not None
            and other.first_difference < first
            and (other.new_error or other.differing_columns or other.lock_waits > 0 or other.deadlocks > 0)
            and (tally.new_error or reached & other.query.names)
        ]
        if earlier:
            return min(earlier)[1]
        for name in self.comparison.tables.keys() - self.comparison.tables_at_start.keys():
            writes = [other.first_write for other in self._writers(name) if other.first_write is not None]
            if tally.differing_columns and _bare(name) in reached and min(writes, default=first) < first:
                return name
        return ""

    def _writers(self, table: str) -> list[Tally]:
        return [tally for tally in self.tallies if tally.query.role == "write" and _bare(table) in tally.query.names]

    def table_evidence(self, has_migration: bool) -> list[TableEvidence]:
        found = []
        for name, columns in self.comparison.tables.items():
            at_start = self.comparison.tables_at_start.get(name, set())
            drifted = {column.lower() for column in columns - at_start}
            # The likeliest culprit failed or warned, or at least names a column that differs.
            writers = sorted(
                self._writers(name) if drifted else [],
                key=lambda tally: (
                    tally.first_difference is None,
                    not tally.new_warning,
                    drifted.isdisjoint(tally.query.names),
                ),
            )
            ids = tuple(tally.query.id for tally in writers)
            found.append(TableEvidence(name, tuple(sorted(columns)), ids, has_migration and not drifted))
        return found


def _bare(table: str) -> str:
    return table.partition(".")[2].lower()


def _scans_a_small_table(before: Plan, after: Plan) -> bool:
    """Whether a table that was read through an index is now scanned, and has too few rows for that to show."""
    had_an_index = {step.table for step in before if step.key and step.access != "index"}
    return any(step.table in had_an_index and step.access == "ALL" and step.rows <= WORK_ROWS for step in after)


def plan_change(before: Plan, after: Plan) -> str:
    """The most telling difference between two plans, as the end of a sentence that starts with "because"."""
    old_steps = {step.table: step for step in before}
    for step in after:
        old = old_steps.get(step.table)
        if old and old.key and not step.key:
            return f"it no longer uses the index `{old.key}` of `{step.table}`"
    if [step.table for step in before] != [step.table for step in after]:
        return "it joins its tables in a different order"
    for old, new in zip(before, after, strict=True):
        if old.key != new.key:
            instead = f" instead of `{old.key}`" if old.key else ""
            return f"it now uses the index `{new.key}` of `{new.table}`{instead}"
    for old, new in zip(before, after, strict=True):
        if old.access != new.access:
            return f"it now reads `{new.table}` by `{new.access}` instead of `{old.access}`"
        if new.sorts and not old.sorts:
            return "it now has to sort"
        if old.sorts and not new.sorts:
            return "it no longer sorts"
        if new.temporary and not old.temporary:
            return "it now needs a temporary table"
    return "its plan changed"


def _as_speed(ratio: Estimate) -> Speed:
    if ratio.rounds < MIN_ROUNDS:
        return Speed("undecided", ratio.centre)
    return Speed(verdict(ratio), ratio.centre, ratio.low, ratio.high)


def _in_lockstep(stratum: Stratum, scale: float) -> Timing:
    """The lockstep pass ran each statement on both servers at the same moment, so its times are paired too."""
    speed = _as_speed(estimate([before / after for before, after in stratum.pairs], _LOCKSTEP_ERROR_RATE))
    before = stratum.seconds_before / stratum.count
    return Timing(speed, round(stratum.count * scale), before, before / speed.ratio)


def with_timings(
    queries: Sequence[QueryEvidence], tallies: Mapping[str, Tally], measurement: Measurement
) -> list[QueryEvidence]:
    """A query that could not be repeated, such as a COMMIT, is judged by its times in lockstep."""
    found = {finding.case: finding for finding in findings(measurement)}
    timed = []
    for query in queries:
        tally = tallies[query.id]
        before, after = (found.get(case_name(query.id, side)) for side in BEFORE_AND_AFTER)
        speed = speed_of(after) if after else None
        timing = None
        seconds = query.seconds
        if before and before.value and speed:
            statements = round(tally.to_time.count * tally.scale)
            timing = Timing(speed, statements, 1 / before.value, 1 / before.value / speed.ratio)
            if tally.query.role == "read":  # a write's time in lockstep is the truer one, as it includes the commit
                seconds += statements * timing.seconds_before - tally.to_time.seconds_before * tally.scale
        elif query.needs_timing:
            timing = _in_lockstep(tally.to_time, tally.scale)
        elif tally.too_slow.count and tally.too_slow.seconds_after < tally.too_slow.seconds_before / 2:
            # It was cut short before the change, so the true gain is larger still.
            before_seconds, after_seconds = np.mean(tally.too_slow.pairs, axis=0).tolist()
            gain = before_seconds / after_seconds
            timing = Timing(Speed("faster", gain), tally.too_slow.count, before_seconds, after_seconds)
        timed.append(replace(query, timing=timing, seconds=seconds))
    return timed


def whole_log(queries: Sequence[QueryEvidence], tallies: Mapping[str, Tally], measurement: Measurement) -> Speed | None:
    """The speed of all the log's statements, one at a time. What needed no timing counts as unchanged.

    There is one sample from each of the first rounds, in which every timed query took part.
    """
    timed = [query for query in queries if query.timing]
    if not timed:
        return None
    by_trial = trials(measurement) if len(measurement.samples) else None
    by_round = {}  # for each query that was run again, its seconds before and after in each round
    restarts = None
    for query in timed:
        cases = [case_name(query.id, side) for side in BEFORE_AND_AFTER]
        if by_trial is not None and cases[1] in by_trial.index:
            by_round[query.id] = np.array([1 / by_trial.speed[case].to_numpy() for case in cases])
            restarts = by_trial.generation[cases[1]].fillna(0).to_numpy()
    count = min((seconds.shape[1] for seconds in by_round.values()), default=2 * MIN_ROUNDS)

    totals = np.full((2, count), sum(query.seconds for query in queries))
    for query in timed:
        assert query.timing
        seconds = by_round.get(query.id)
        if seconds is None:
            seconds = _dealt_out(query.timing, tallies[query.id].to_time.pairs, count)
        counted = min(query.timing.statements * query.timing.seconds_before, query.seconds)  # already in the totals
        totals += query.timing.statements * seconds[:, :count] - counted
    if restarts is not None:
        restarts = restarts[:count]
    whole = _as_speed(estimate(totals[0] / totals[1], restarts=restarts))
    # A time that was taken only once or twice may be a stall, and nothing in the rounds would show that.
    unsure = [query.timing for query in timed if query.timing and _has_no_interval(query.timing.speed)]
    unsure_seconds = sum(abs(timing.added_seconds) for timing in unsure)
    if len(unsure) == len(timed) or unsure_seconds > FLOOR_SHARE * totals[0].mean():
        return Speed("undecided", whole.ratio)
    return whole


def _has_no_interval(speed: Speed) -> bool:
    return speed.verdict == "undecided" and speed.low is None


def _dealt_out(timing: Timing, pairs: Sequence[tuple[float, float]], count: int) -> NDArray[np.float64]:
    """A query's times in lockstep, dealt out over this many rounds as if it had been timed in them."""
    ratios = np.full(count, timing.speed.ratio)
    if pairs:  # with fewer of them than rounds, some are used twice
        in_lockstep = np.resize([before / after for before, after in pairs], max(len(pairs), count))
        ratios = np.array([estimate(in_lockstep[start::count]).centre for start in range(count)])
    return timing.seconds_before / np.array([np.ones(count), ratios])


def load_evidence(measurement: Measurement) -> LoadEvidence:
    speed = speed_of(findings(measurement)[1])
    if speed is None:
        return LoadEvidence(None)
    by_side = trials(measurement).groupby("case")
    before, after = BEFORE_AND_AFTER
    p99 = by_side.latency_p99.median()
    lock_errors = by_side.lock_errors.sum()
    return LoadEvidence(speed, (p99[before], p99[after]), (int(lock_errors[before]), int(lock_errors[after])))
