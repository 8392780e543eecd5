"""What `Lab.replay` returns: a log that has been replayed in lockstep, and is ready for the two timed passes."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace

from mysqllab.errors import BadInput
from mysqllab.inputs.log import Log
from mysqllab.measuring.scheduler import short_rounds
from mysqllab.servers.base import Server
from mysqllab.studies.replay import tables
from mysqllab.studies.replay.change import Change
from mysqllab.studies.replay.comparison import compare_in_lockstep
from mysqllab.studies.replay.evidence import Evidence, NextQuery, QueryEvidence
from mysqllab.studies.replay.history import History
from mysqllab.studies.replay.judgement import Judgement
from mysqllab.studies.replay.load import Load
from mysqllab.studies.replay.next_version import try_next_version
from mysqllab.studies.replay.objects import Redefined, SchemaObjects
from mysqllab.studies.replay.outcome import FLOOR_SHARE, MOST_OMITTED
from mysqllab.studies.replay.policy import Policy
from mysqllab.studies.replay.rounds import Paired
from mysqllab.studies.replay.sides import BEFORE_AND_AFTER, Pair, Side
from mysqllab.studies.replay.timing import TimedQuery, can_repeat
from mysqllab.studies.replay.weighing import Weighing, case_name, whole_log, with_timings
from mysqllab.views.experiment import Experiment
from mysqllab.views.tables import Table
from mysqllab.views.text import Text, shortened
from mysqllab.workloads.case import Case

_SHORTEST_BUDGET = 10  # seconds
# Where the servers differ, a write's cost includes its commit. With this many, its times in lockstep are enough.
_ENOUGH_COMMITS = 30


class Replay:
    def __init__(
        self,
        servers: Mapping[str, Server],
        log: Log,
        schema: str,
        change: Change,
        *,
        servers_differ: bool,
        refused: Mapping[str, str],
        policy: Policy,
        time_limit: float,
        budget: float,
        rounds: int,
        show_values: bool,
        save: Callable[[str, str], object],
    ) -> None:
        """The change has been made to the second of the two `servers`. `save` adds a file to the run folder."""
        first, second = servers.values()
        self.change = change
        self.policy = policy
        self.pair = Pair(Side(first, time_limit), Side(second, time_limit, change.session_settings))
        self.objects = SchemaObjects([first, second], schema)
        self.history = History(log, [first, second], schema, self.objects)
        self._targets = list(servers)
        self.schema = schema
        self._budget = max(budget, _SHORTEST_BUDGET)
        self._rounds = rounds
        self._show_values = show_values
        self._save = save

        servers_differ = servers_differ or change.changes_settings or not self.pair.can_copy
        redefined = Redefined() if servers_differ else self.objects.redefined()
        self.comparison = compare_in_lockstep(self.history, self.pair, self.objects, change.renames, self._budget)
        self.tallies = self.comparison.lockstep.tallies
        weighing = Weighing(self.comparison, self.objects, redefined, servers_differ, show_values)
        queries = map(self._apart_from_bookkeeping, weighing.queries())
        self.evidence = Evidence(
            queries=tuple(self._with_refusals(query, refused) for query in queries),
            servers_differ=servers_differ,
            statements=log.statements,
            replayed=self.comparison.lockstep.replayed,
            missing=log.missing,
            fidelity=self.comparison.lockstep.fidelity,
            tables=tuple(weighing.table_evidence(has_migration=bool(change.statements))),
            refused=dict(refused),
            migration=tuple(change.faults),
        )

    def _apart_from_bookkeeping(self, query: QueryEvidence) -> QueryEvidence:
        """A query for the framework's own records, such as its list of migrations, is meant to find the new ones."""
        reached = self.tallies[query.id].query.names & self.objects.tables
        if reached and reached <= self.change.bookkeeping_tables:
            return replace(query, rows_differ=False, order_differs=False, rows_examined=None, needs_timing=False)
        return query

    def _with_refusals(self, query: QueryEvidence, refused: Mapping[str, str]) -> QueryEvidence:
        """A query that fails because its table was refused is a consequence of that."""
        for name in refused:
            if query.new_error and name.partition(".")[2].lower() in self.tallies[query.id].query.names:
                return replace(query, cause=name)
        return query

    def faithfulness(self) -> Text:
        """How much of the log was replayed, and how well the dump fits it."""
        return tables.faithfulness(self.evidence, self.comparison)

    def contents(self) -> Table:
        return tables.contents(self.evidence)

    def left_out(self) -> Table:
        return tables.left_out(self.evidence, self.tallies)

    def plans(self) -> Table:
        return tables.plans(self.evidence, self.comparison.plans)

    def differences(self) -> Table:
        return tables.differences(self.evidence)

    def work(self) -> Table:
        return tables.work(self.evidence)

    def next_version(self, log: Log) -> Table:
        """Replay the log of the application's next version too. The decision then says what to deploy first."""
        servers = [self.pair.before.server, self.pair.after.server]
        objects = SchemaObjects(servers, self.schema)
        history = History(log, servers, self.schema, objects)
        found: Sequence[NextQuery] = try_next_version(
            history, self.pair, objects, self.tallies, self._budget, self._show_values
        )
        self.evidence = replace(self.evidence, next_queries=tuple(found))
        return tables.next_version(found)

    def cases(self) -> list[Case]:
        """Two for each query that may have changed, for `Lab.measure_pairs`; as many as the budget has room for."""
        cases: list[Case] = []
        seconds_left = self._budget
        suspects_first = sorted(self.evidence.queries, key=lambda query: (not query.plan_change, -query.seconds))
        for query in suspects_first:
            tally = self.tallies[query.id]
            if not (query.needs_timing and can_repeat(tally.query, self.objects.without_rollback)):
                continue
            timed = TimedQuery.of(tally.query, tally.to_time, tally.scale)
            if timed.writes and self.evidence.servers_differ and tally.to_time.count >= _ENOUGH_COMMITS:
                continue
            seconds = timed.turn_seconds * short_rounds(self._rounds)
            if seconds <= seconds_left or not cases:
                seconds_left -= seconds
                cases += self._pair_of_cases(
                    timed, self._slowdown_that_matters(query), query.id, shortened(query.text, 80)
                )
        return cases

    def mix(self, clients: int, seconds: float, pace: float = 0) -> list[Case]:
        """Two cases for `Lab.measure`, each running up to `clients` of the log's sessions at once."""
        if pace and not any(tally.is_dated for tally in self.tallies.values()):
            raise BadInput("`pace` needs a log with times, such as a slow log. Set it to 0 for a list of statements.")
        seconds_each = {}
        for name, tally in self.tallies.items():
            count = tally.costlier.count + tally.others.count
            after = tally.costlier.seconds_after + tally.others.seconds_after
            # A query that fails on one side would make that side look quick.
            if count and not (tally.new_error or tally.timeouts):
                each = max(tally.seconds, after) / count
                if each < max(seconds, 0.5):
                    seconds_each[name] = each
        # On equal servers the outcome does not wait for this verdict, so it gets no further rounds.
        threshold = self.policy.threshold if self.evidence.servers_differ else float("inf")
        return self._pair_of_cases(Load(self.history, seconds_each, clients, seconds, pace), threshold)

    def _slowdown_that_matters(self, query: QueryEvidence) -> float:
        """A query with little of the log's time has to get much slower to matter, and so needs few rounds."""
        timed = sum(other.needs_timing for other in self.evidence.queries)
        allowance = min(FLOOR_SHARE, MOST_OMITTED / timed) * self.evidence.seconds
        return max(self.policy.threshold, 1 + allowance / query.seconds)

    def _pair_of_cases(
        self, work: TimedQuery | Load, threshold: float, query_id: str = "", family: str = ""
    ) -> list[Case]:
        names = [case_name(query_id, side) if query_id else side for side in BEFORE_AND_AFTER]
        paired = Paired(work, self.pair, threshold)
        return [
            Case(name, paired, target=target, baseline=names[0], family=family)
            for name, target in zip(names, self._targets, strict=True)
        ]

    def judge(self, result: Experiment) -> Judgement:
        """Add the timings of `cases()` to the evidence."""
        queries = with_timings(self.evidence.queries, self.tallies, result.measurement)
        whole = whole_log(queries, self.tallies, result.measurement)
        evidence = replace(self.evidence, queries=tuple(queries), whole=whole)
        return Judgement(evidence, self.policy, self.change, self.comparison, self._save)
