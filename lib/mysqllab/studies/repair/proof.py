"""The proof: on new copies of the servers, all the chosen repairs are made, timed, and replayed with the whole log."""

import statistics
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, field

from mysqllab.analysis.paired import Estimate
from mysqllab.errors import Rejected
from mysqllab.inputs.sql.readable import readable
from mysqllab.studies.repair.records import Candidate, Repair
from mysqllab.studies.repair.testbed import Baseline, session_in, speed_on, with_candidates
from mysqllab.studies.replay.comparison import replay_in_lockstep
from mysqllab.studies.replay.contents import differing_tables
from mysqllab.studies.replay.outcome import WORK_FACTOR, WORK_ROWS
from mysqllab.studies.replay.replay import Replay
from mysqllab.studies.replay.runner import Runner
from mysqllab.studies.replay.sides import FOR_LOCKSTEP, Side
from mysqllab.studies.replay.tally import Stratum, Tally
from mysqllab.studies.replay.timing import TimedQuery, can_repeat
from mysqllab.views.numbers import change

_TURNS = 10
_WAITS = "waits for a lock"
_MOST_BYSTANDERS = 10  # other queries that are timed because they looked slower
_SHORTEST_REPLAY = 10  # seconds that the replay may take, even where the budget is spent

type Chosen = Mapping[str, tuple[Baseline, Candidate]]  # by the query's id


@dataclass
class Proof:
    repairs: dict[str, Repair] = field(default_factory=dict)  # by the query's id, as are the failures
    failures: dict[str, str] = field(default_factory=dict)
    statements: int = 0  # of the log, that were replayed


def prove(replay: Replay, chosen: Chosen, home: str, deadline: float) -> Proof:
    proof = Proof()
    candidates = {name: candidate for name, (_, candidate) in chosen.items()}
    with replay.pair.copies(FOR_LOCKSTEP, warm=True) as (before, after):
        proof.failures = _run_script(after, candidates, home)
        if proof.failures:
            return proof
        sides = [before, with_candidates(after, candidates)]
        with _runners(sides) as runners:
            speeds = {name: speed_on(runners, baseline.timed, _TURNS) for name, (baseline, _) in chosen.items()}
        budget = max(deadline - time.monotonic(), _SHORTEST_REPLAY)
        result = replay_in_lockstep(replay.history, sides, replay.objects, budget)
        proof.statements = result.reached
        proof.failures = _changed_answers(replay, result.tallies, candidates) | _changed_tables(replay, sides, chosen)
        with _runners(sides) as runners:
            for name, (baseline, _) in chosen.items():
                speeds[name] = _with_costlier_values(replay, runners, result.tallies[name], speeds[name])
                failure = _why_not_quick_enough(baseline, speeds[name])
                if failure:
                    proof.failures.setdefault(name, failure)
            if proof.failures:
                return proof
            bystanders = [
                tally
                for name, tally in result.tallies.items()
                if name not in chosen and any(candidate.may_affect(tally.query) for candidate in candidates.values())
            ]
            costs = list(_costs(replay, runners, bystanders))
    for name, candidate in candidates.items():
        hurts = tuple(words for tally, words in costs if candidate.may_affect(tally.query))
        still_waits = _WAITS in _faults(result.tallies[name], random_columns=set())
        proof.repairs[name] = Repair(candidate, speeds[name], hurts, still_waits)
    return proof


@contextmanager
def _runners(sides: Sequence[Side]) -> Iterator[list[Runner]]:
    with ExitStack() as cleanup:
        yield [cleanup.enter_context(closing(Runner(side))) for side in sides]


def _run_script(side: Side, candidates: Mapping[str, Candidate], home: str) -> dict[str, str]:
    """Run what repairs.sql would hold. Returns the repair that the server refuses, if there is one."""
    done = set()
    with session_in(side, home) as db:
        for name, candidate in candidates.items():
            for sql in candidate.script(home):
                try:
                    if sql not in done:
                        db.execute(sql)
                except Rejected as error:
                    return {name: f"together with the other repairs, it fails with error {error.code}"}
                done.add(sql)
    return {}


def _faults(tally: Tally, random_columns: set[str]) -> set[str]:
    """The ways in which a query's statements went otherwise than before the change."""
    columns = (tally.differing_columns | tally.open_columns) - random_columns
    conditions = {
        "fails": tally.new_error is not None,
        "returns different rows": bool(columns) or tally.names_differ,
        "returns its rows in a different order": tally.order_promised,
        _WAITS: max(tally.lock_waits, tally.deadlocks, tally.lock_timeouts) > 0,
    }
    return {fault for fault, holds in conditions.items() if holds}


def _changed_answers(
    replay: Replay, tallies: Mapping[str, Tally], candidates: Mapping[str, Candidate]
) -> dict[str, str]:
    """A repair fails if its own query still goes wrong, or if another query now does that did not."""
    failures = {}
    for name, tally in tallies.items():
        random_columns = replay.comparison.by_chance.get(name, set())
        faults = _faults(tally, random_columns)
        known = _faults(replay.tallies[name], random_columns)
        if name in candidates:
            # Whether it waits depends on the other sessions' queries too, which may have no repair.
            faults -= known & {_WAITS}
            if faults:
                failures[name] = f"in the replay of the log, the query {min(faults)}"
        elif faults - known and "fails" not in known:
            suspects = [other for other, candidate in candidates.items() if candidate.may_affect(tally.query)]
            writes = [other for other in candidates if tallies[other].query.role == "write"]
            for other in suspects or writes:
                failures[other] = f"with it, {_named(tally)} {min(faults - known)}"
    return failures


def _changed_tables(replay: Replay, sides: Sequence[Side], chosen: Chosen) -> dict[str, str]:
    """No table may end the log with different data because of a repair."""
    failures = {}
    comparison = replay.comparison
    for table, columns in differing_tables(sides, replay.objects.schemas, replay.change.renames).items():
        bare_name = table.partition(".")[2].lower()
        queries = [baseline.hurt.query for baseline, _ in chosen.values()]
        # What an unrepaired write did to a table is no excuse for a repaired one.
        has_repaired_write = any(query.role == "write" and bare_name in query.names for query in queries)
        known = comparison.tables_at_start if has_repaired_write else comparison.tables
        is_worse = bool(columns - known.get(table, set()) - comparison.by_chance.get(table, set()))
        for name, (baseline, candidate) in chosen.items():
            query = baseline.hurt.query
            is_involved = bare_name in query.names and (query.role == "write" or not candidate.rewrite)
            if is_worse and (is_involved or candidate.type == "setting"):
                failures[name] = f"with it, `{table}` ends the log with different data"
    return failures


def _speed_of(replay: Replay, runners: Sequence[Runner], tally: Tally, stratum: Stratum) -> Estimate | None:
    if not (stratum.count and can_repeat(tally.query, replay.objects.without_rollback)):
        return None
    timed = TimedQuery.of(tally.query, stratum, tally.scale)
    timed.try_samples(runners, same_rows=False)
    return speed_on(runners, timed, _TURNS) if timed.samples else None


def _with_costlier_values(replay: Replay, runners: Sequence[Runner], tally: Tally, speed: Estimate) -> Estimate:
    """A plan that suits the sampled values may be bad for others in the log. Then it is those that count."""
    if not _reads_far_more(tally):
        return speed
    costlier = _speed_of(replay, runners, tally, tally.costlier)
    return costlier if costlier and costlier.centre < speed.centre else speed


def _why_not_quick_enough(baseline: Baseline, speed: Estimate) -> str:
    """The whole interval has to be better than the unrepaired query."""
    is_clear = speed.low is not None and 1 / speed.low < baseline.hurt.slowdown
    if 1 / speed.centre > baseline.most_slowdown or not is_clear:
        return f"on new servers, the query is {change(speed.centre)} than before the change"
    return ""


def _reads_far_more(tally: Tally) -> bool:
    before, after = tally.most_work or (0, 0)
    return after >= WORK_FACTOR * before and after - before >= WORK_ROWS


def _slowdown_in_lockstep(stratum: Stratum) -> float:
    return statistics.median([after / before for before, after in stratum.pairs] or [1])


def _costs(replay: Replay, runners: Sequence[Runner], tallies: Sequence[Tally]) -> Iterator[tuple[Tally, str]]:
    """The queries that do worse with the repairs than they did both before the change and after it."""
    threshold = replay.policy.threshold
    suspects = []
    for tally in tallies:
        unrepaired = replay.tallies[tally.query.id]
        if tally.most_work and _reads_far_more(tally) and not _reads_far_more(unrepaired):
            yield tally, f"{_named(tally)} reads {tally.most_work[1]:,} rows instead of {tally.most_work[0]:,}"
        elif _slowdown_in_lockstep(tally.to_time) > threshold and not unrepaired.new_error:
            suspects.append(tally)

    def excess(tally: Tally) -> float:
        """Roughly the seconds that the repairs add to it."""
        unrepaired = max(_slowdown_in_lockstep(replay.tallies[tally.query.id].to_time), 1)
        return tally.to_time.seconds_after - unrepaired * tally.to_time.seconds_before

    def is_slower(speed: Estimate | None) -> bool:
        return bool(speed and speed.high and speed.high < 1 and 1 / speed.centre >= threshold)

    likeliest = sorted(suspects, key=excess, reverse=True)[:_MOST_BYSTANDERS]
    slower = [tally for tally in likeliest if is_slower(_speed_of(replay, runners, tally, tally.to_time))]
    if not slower:
        return
    # The change itself may have slowed them. Only a server with the change and without the repairs can tell.
    with replay.pair.copies_of([replay.pair.after], FOR_LOCKSTEP, warm=True) as copies, _runners(copies) as (plain,):
        for tally in slower:
            speed = _speed_of(replay, [plain, runners[1]], tally, tally.to_time)
            if speed and is_slower(speed):
                yield tally, f"{_named(tally)} is {change(speed.centre)} than without it"


def _named(tally: Tally) -> str:
    return f"`{readable(tally.query.fingerprint, 80).replace('`', '')}`"
