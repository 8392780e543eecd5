"""Two copies of the servers, on which one candidate at a time is applied, screened, timed and taken back."""

import math
import random
import time
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, closing, contextmanager
from dataclasses import dataclass, replace

from mysqllab.analysis.paired import Estimate, estimate
from mysqllab.connection.session import Session, quoted
from mysqllab.errors import Rejected
from mysqllab.inputs.sql.fingerprint import as_text
from mysqllab.studies.indexes.ddl import built
from mysqllab.studies.indexes.search import Work, confirm, work
from mysqllab.studies.repair.records import BACK_WITHIN, Attempt, Candidate, HurtQuery
from mysqllab.studies.replay.connection import Reply
from mysqllab.studies.replay.differences import difference
from mysqllab.studies.replay.lockstep import dialect_of
from mysqllab.studies.replay.player import TIME_LIMIT
from mysqllab.studies.replay.runner import Runner, outline
from mysqllab.studies.replay.sides import Side
from mysqllab.studies.replay.tally import Sample
from mysqllab.studies.replay.timing import TimedQuery

NO_CHANGE = Candidate("setting", "change nothing")
_TOO_SLOW = "it is still too slow"
_MOST_SAMPLES = 6
_SCREENING_TURNS = 4
_NARROW = 1.25  # an interval's upper end over its lower end
_SECONDS_PER_TURN = 0.5  # on average, after which no further turn is taken for the interval's sake
# A candidate is stopped once it has taken this many times the query's old time, since it is no repair by then.
_PATIENCE = 10
_LEAST_PATIENCE = 0.3  # seconds, so that a stall of the machine does not stop a quick query
_STATISTICS_TABLES = ("innodb_table_stats", "innodb_index_stats")

type PlanRows = list[dict[str, str]]  # of EXPLAIN, by their headings


@dataclass(frozen=True)
class Baseline:
    """How a hurt query behaves on the two copies, with no repair."""

    hurt: HurtQuery
    samples: list[Sample]  # the one that shows the harm best comes first
    timed: TimedQuery
    random_columns: frozenset[str]  # those that differ from one run to the next, even before the change
    time_limit: float
    before: Work  # of the first sample, as are the rest
    after: Work
    plans: tuple[PlanRows, PlanRows]
    complaints: dict[int, str]  # the server's new error and warnings, by code; they may quote values

    @property
    def sample(self) -> Sample:
        return self.samples[0]

    @property
    def sql(self) -> str:
        return as_text(self.sample.statement.sql)

    @property
    def most_slowdown(self) -> float:
        """With which a candidate still helps. It has to win back half of the loss, on the scale of ratios."""
        hurt = self.hurt
        if self.is_about_work:
            unrepaired = 1 / hurt.evidence.timing.speed.ratio if hurt.evidence.timing else 1
            return max(BACK_WITHIN, unrepaired)
        if hurt.passes_time_limit and hurt.tally.new_error:
            return math.sqrt(hurt.tally.new_error.seconds / self.timed.seconds[0])
        if hurt.is_wrong:
            return _PATIENCE
        return math.sqrt(hurt.slowdown)

    @property
    def is_about_work(self) -> bool:
        """Whether the harm is the rows that it reads or locks, and not yet its time."""
        return self.hurt.harms <= {"work", "blocked"}


def with_candidates(side: Side, candidates: dict[str, Candidate]) -> Side:
    """The side as the application would use it, with these repairs to the queries that have these ids."""
    settings = dict.fromkeys(sql for candidate in candidates.values() for sql in candidate.session_settings)
    rewrites = {name: candidate.rewrite for name, candidate in candidates.items() if candidate.rewrite}
    return replace(side, session_settings=[*side.session_settings, *settings], rewrites=rewrites)


def session_in(side: Side, schema: str) -> Session:
    db = side.server.logins.login()
    db.execute(f"USE {quoted(schema)}")
    return db


def speed_on(runners: Sequence[Runner], timed: TimedQuery, fewest_turns: int) -> Estimate:
    """The query's speed on the second runner over its speed on the first.

    On a noisy machine it takes further turns, until the interval is narrow or shows that the query is far from back.
    """
    order = random.Random(fewest_turns)
    deadline = time.monotonic() + fewest_turns * _SECONDS_PER_TURN
    ratios: list[float] = []
    while True:
        # Each turn is sized anew, so that one slow first run does not leave them all with a single repeat.
        ratios += confirm(timed, runners, order, turns=1).ratios
        speed = estimate(ratios)
        if len(ratios) >= fewest_turns and speed.low and speed.high:
            is_clear = speed.high / speed.low < _NARROW or 1 / speed.high > 2 * BACK_WITHIN
            if is_clear or time.monotonic() > deadline:
                return speed


class Testbed:
    __test__ = False  # pytest would take it for a class of tests

    def __init__(self, before: Side, after: Side, home: str) -> None:
        self.before = Runner(before, keeps_rows=True)
        self.after = after
        self.home = home
        self.db = session_in(after, home)
        self._dialect = dialect_of(before.server)
        if "sql_require_primary_key" in after.server.defaults:  # the copies of the statistics have none
            self.db.execute("SET SESSION sql_require_primary_key = OFF")
        for name in _STATISTICS_TABLES:
            self.db.execute(f"CREATE TEMPORARY TABLE mysqllab_{name} SELECT * FROM mysql.{name}")

    def close(self) -> None:
        self.before.close()
        self.db.close()

    @contextmanager
    def runner(self, time_limit: float, repairs: dict[str, Candidate] | None = None) -> Iterator[Runner]:
        """A new connection to the second copy. Only a new one takes up a global setting."""
        side = replace(with_candidates(self.after, repairs or {}), time_limit=time_limit)
        with closing(Runner(side, keeps_rows=True)) as runner:
            yield runner

    def examine(self, hurt: HurtQuery) -> Baseline | None:
        """It is None if no statement of the query works outside its place in the log."""
        tally = hurt.tally
        suspects = [*tally.differing[:3], tally.costliest, *tally.to_time.samples]
        samples = []
        seconds = []
        random_columns: set[str] = set()
        for sample in list({found.statement.number: found for found in suspects if found}.values())[:_MOST_SAMPLES]:
            first = self.before.run(sample)
            second = first if first.error else self.before.run(sample)
            if not second.error:
                samples.append(sample)
                seconds.append(min(first.seconds, second.seconds))
                by_chance = difference(sample.statement, first, second, self._dialect, lambda _: None)
                random_columns |= by_chance.columns if by_chance else set()
        if not samples:
            return None

        time_limit = min(max(_PATIENCE * max(seconds), _LEAST_PATIENCE), self.after.time_limit)
        # Values that are not known to be harmed would water the time down.
        to_time = [sample for sample in samples if sample in (*tally.differing, *tally.to_time.samples)] or samples
        if hurt.passes_time_limit:
            to_time = samples[:1]
        typical = sum(seconds[samples.index(sample)] for sample in to_time) / len(to_time)
        timed = TimedQuery(hurt.query, to_time, len(to_time), (typical, typical), is_tried=True)
        with self.runner(time_limit) as runner:
            if hurt.is_wrong:
                samples.sort(key=lambda sample: not self._fault(sample, runner, random_columns))
            sample = samples[0]
            known = _complaints(self.before, sample)
            complaints = {code: text for code, text in _complaints(runner, sample).items() if code not in known}
            return Baseline(
                hurt,
                samples,
                timed,
                frozenset(random_columns),
                time_limit,
                before=work(self.before, sample),
                after=work(runner, sample),
                plans=(self.before.explain(sample), runner.explain(sample)),
                complaints=complaints,
            )

    def attempt(self, baseline: Baseline, candidate: Candidate) -> Attempt:
        """Apply the candidate, see what it does for the query, and take it back."""
        with ExitStack() as undoing:
            try:
                self._apply(candidate, undoing)
                runner = undoing.enter_context(self.runner(baseline.time_limit, {baseline.hurt.query.id: candidate}))
                failure = self._screen(baseline, candidate, runner)
            except Rejected as error:
                return Attempt(candidate, f"the server refuses it, with error {error.code}", is_refused=True)
            if failure:
                return Attempt(candidate, failure)
            slowdown = 1 / speed_on([self.before, runner], baseline.timed, _SCREENING_TURNS).centre
            return Attempt(candidate, _TOO_SLOW if slowdown > baseline.most_slowdown else "", slowdown)

    def _apply(self, candidate: Candidate, undoing: ExitStack) -> None:
        undoing.callback(self.restore_statistics, candidate.tables)
        for index in candidate.indexes:
            undoing.enter_context(built(self.db, index))
        # Each statement's undoing stands at the mirrored place. One that needs none, as ANALYZE, has no entry.
        undo = list(candidate.undo)
        for sql in candidate.statements:
            self.db.execute(sql)
            if undo:
                undoing.callback(self.db.execute, undo.pop())

    def restore_statistics(self, tables: Sequence[str]) -> None:
        """ANALYZE and ALTER take new statistics, and the next candidate must not get the credit for those."""
        if not tables:
            return
        for name in _STATISTICS_TABLES:
            self.db.execute(f"REPLACE INTO mysql.{name} SELECT * FROM mysqllab_{name}")
        self.db.execute("COMMIT")
        self.db.execute(f"FLUSH TABLES {', '.join(dict.fromkeys(tables))}")

    def _screen(self, baseline: Baseline, candidate: Candidate, runner: Runner) -> str:
        """Why the candidate is not worth timing, if it is not."""
        if not baseline.hurt.is_wrong:
            now = work(runner, baseline.sample)
            if now.error:
                return _failure(now.error)
            halfway = math.sqrt(max(baseline.before.rows_read, 1) * baseline.after.rows_read)
            if baseline.is_about_work and now.rows_read >= halfway:
                return "it still reads too many rows"
            # A setting may make the same work cheaper. For any other candidate, that would only be noise.
            if candidate.type != "setting" and not _is_other_work(baseline.after, now):
                return "the plan and the work stay the same"
        faults = (self._fault(sample, runner, baseline.random_columns) for sample in baseline.samples)
        return next(filter(None, faults), "")

    def _fault(self, sample: Sample, runner: Runner, random_columns: set[str] | frozenset[str]) -> str:
        """How the statement's answer differs from the one before the change, if it does."""

        def run_on_both(sql: bytes) -> tuple[Reply, Reply]:
            edited = sample._replace(statement=sample.statement._replace(sql=sql))
            return self.before.run(edited), runner.run(edited)

        before, after = run_on_both(sample.statement.sql)
        if before.error or after.error:
            return _failure(after.error or before.error)
        found = difference(sample.statement, before, after, self._dialect, run_on_both)
        if found is None:
            return ""
        if found.names_differ:
            return "it returns different columns"
        if found.columns - random_columns:
            return "it returns different rows"
        return "its rows come in a different order" if found.order_promised else ""


def _failure(error: int) -> str:
    return _TOO_SLOW if error == TIME_LIMIT else f"the query fails with error {error}"


def _is_other_work(unrepaired: Work, now: Work) -> bool:
    """EXPLAIN and the counters miss a few things, such as a join's buffer, so half the time counts too."""
    is_replanned = outline(now.plan) != outline(unrepaired.plan)
    return is_replanned or unrepaired.exceeds(now) or now.seconds < unrepaired.seconds / 2


def _complaints(runner: Runner, sample: Sample) -> dict[int, str]:
    """The error and the warnings that a statement or its EXPLAIN gets, by their codes."""
    runner.explain(sample)
    found = _warnings(runner)
    reply = runner.run(sample)
    if reply.warning_count:
        found |= _warnings(runner)
    if reply.error not in (0, TIME_LIMIT):
        found[reply.error] = reply.message
    return found


def _warnings(runner: Runner) -> dict[int, str]:
    found = {}
    for result in runner.connection.run(b"SHOW WARNINGS").results:
        for level, code, message in result.decoded():
            text = (message or b"").decode(errors="replace")
            if level == b"Warning" and "deprecated" not in text:
                found[int(code or 0)] = text
    return found
