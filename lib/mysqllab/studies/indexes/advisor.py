"""What `Lab.advisor` returns: the means to try indexes on the reader's workload. The notebook does the searching."""

import time
from collections import Counter, defaultdict
from collections.abc import Callable, Iterable, Sequence

from mysqllab.connection.catalog import Index
from mysqllab.errors import Rejected
from mysqllab.inputs.restore import Database
from mysqllab.studies.indexes import report
from mysqllab.studies.indexes.advice import Advice
from mysqllab.studies.indexes.candidates import Schema, serves, table_of
from mysqllab.studies.indexes.columns import Key, Use
from mysqllab.studies.indexes.ddl import add_statement, built, drop_statement, label, remove, size_in_bytes
from mysqllab.studies.indexes.heavy import Search, heavy_queries
from mysqllab.studies.indexes.queries import logged_queries
from mysqllab.studies.indexes.redundant import RedundantIndex, redundant_indexes, try_hiding, unused_indexes
from mysqllab.studies.indexes.trial import Comparer, Trial
from mysqllab.studies.replay.replay import Replay
from mysqllab.studies.replay.runner import Runner
from mysqllab.studies.replay.timing import TimedQuery
from mysqllab.views.experiment import Experiment
from mysqllab.views.progress import status
from mysqllab.views.tables import Table
from mysqllab.views.text import Text

_SHORTEST_BUDGET = 10  # seconds
_FOR_RESTARTS = 40  # seconds; the confirmation replaces both servers five times
# Shares of the budget.
_FOR_FIRST_RUN = 0.15
_UNUSED_ARE_HIDDEN_UNTIL = 0.76
_FOR_CONFIRMATION = 0.12  # for its replay, and as much again for its rounds
# How many turns a query is timed for.
_SCREENING_TURNS = 1
_TRIAL_TURNS = 3
_REVIEW_TURNS = 6
# Why a candidate was not timed.
_NOT_TAKEN = "the optimiser does not use it"
_SERVED = "a chosen index does the same job"
_TOO_SMALL = "its queries take too little time to be worth building it"


class Advisor:
    """Works on two servers that hold the same data. Both have the kept indexes, and the second tries the others."""

    def __init__(
        self,
        database: Database,
        replay: Callable[[float], Replay],
        budget: float,
        worth: float,
        seed: int,
    ) -> None:
        """`replay` replays the log on both servers within a number of seconds."""
        started = time.monotonic()
        self._replay = replay
        self._home = database.schema
        self._worth = worth
        self.first_run = replay(_FOR_FIRST_RUN * (budget - _FOR_RESTARTS))

        sides = [self.first_run.pair.before, self.first_run.pair.after]
        self._runners = [Runner(side) for side in sides]
        self._first, self._second = (side.server.connect() for side in sides)
        self._comparer = Comparer(self._runners, seed)
        self._schema = Schema(self._first, database.schemas)
        self._queries = logged_queries(self.first_run, self._runners, self._schema)
        self._heavy = heavy_queries(self._queries)

        self._sources: dict[Index, set[TimedQuery]] = {}  # the queries that suggested each candidate
        self._steps: list[Trial] = []  # of each index that was kept or given up, in order
        self._reviewed: set[Index] = set()
        self._redundant: list[RedundantIndex] = []
        self.trials: dict[Index, Trial] = {}  # each index's latest
        self.kept: list[Index] = []

        # The search gets some time even if the first run took it all, as queries that pass the time limit can.
        self._search_started = time.monotonic()
        self._budget = max(budget - _FOR_RESTARTS - (self._search_started - started), _SHORTEST_BUDGET)

    @property
    def uses(self) -> list[Use]:
        return list(self._queries.uses)

    @property
    def spent(self) -> float:
        """The share that is used of the budget, less the first run and what is set aside for restarts."""
        return (time.monotonic() - self._search_started) / self._budget

    def _potential(self, index: Index) -> float:
        """The most that a candidate could save the queries that suggested it, as a share of the workload's time."""
        sources = self._sources.get(index, ())
        if any(query.was_cut_short for query in sources):
            return 1
        return sum(query.total for query in sources) / self._queries.seconds

    def candidates(self, propose: Callable[[Use], Iterable[Sequence[Key]]]) -> list[Index]:
        """The proposed indexes that a table can take and lacks, in the order in which to try them.

        Those for a query that passes the time limit come first. Otherwise a query's first candidate weighs as much as
        the query's time, its second half as much, and so on.
        """
        counts: Counter[TimedQuery] = Counter()
        weights: dict[Index, float] = defaultdict(float)
        for use, query in self._queries.uses.items():
            proposed = dict.fromkeys(self._schema.candidate(use.table, keys) for keys in propose(use))
            for index in filter(None, proposed):
                self._sources.setdefault(index, set()).add(query)
                counts[query] += 1
                weights[index] += query.total / counts[query]
        urgent = {index for index in weights if any(query.was_cut_short for query in self._sources[index])}
        return sorted(weights, key=lambda index: (index not in urgent, -weights[index]))

    def is_stale(self, index: Index) -> bool:
        """Whether it is yet to be tried beside the kept indexes that bear on the same queries."""
        if index not in self.trials:
            return True
        later_steps = self._steps[self.trials[index].step :]
        # A query that passed the time limit made every other share look small.
        if any(step.rescues for step in later_steps):
            return True
        changed_tables = {step.index.table.lower() for step in later_steps}
        return any(changed_tables & query.query.names for query in self._sources.get(index, ()))

    def _is_served(self, index: Index) -> bool:
        return any(serves(kept, index) for kept in self.kept)

    def _new_trial(self, index: Index) -> Trial:
        self.trials[index] = Trial(index, self._queries.seconds, len(self._steps))
        return self.trials[index]

    def try_index(self, index: Index) -> Trial:
        """Build it on the second server, and if any plan takes it, time what that changes."""
        status(f"trying {label(index)} ({self.spent:.0%} of the budget is spent)")
        trial = self._new_trial(index)
        if self._is_served(index):
            trial.note = _SERVED
            return trial
        if index in self._sources and self._potential(index) < self._worth:
            trial.note = _TOO_SMALL
            return trial
        queries = self._queries.on(table_of(index))
        self._comparer.take_baseline(queries)
        try:
            with built(self._second, index) as build_seconds:
                trial.build_seconds = build_seconds
                trial.bytes = size_in_bytes(self._second, index)
                self._measure_addition(trial, queries)
        except Rejected as error:
            if trial.build_seconds is not None:
                raise
            trial.note = f"the server refuses it, with error {error.code}"
        return trial

    def _affected(self, trial: Trial, queries: list[TimedQuery]) -> list[TimedQuery]:
        """The queries whose plan changed, and each CALL, since a procedure has no plan to look at."""
        affected = self._comparer.replanned(queries) + [query for query in queries if query.query.verb == "CALL"]
        if not affected:
            trial.note = _NOT_TAKEN
        return affected

    def _measure_addition(self, trial: Trial, queries: list[TimedQuery]) -> None:
        """Only the second server has the index. Most candidates are ruled out by a single turn."""
        affected = self._affected(trial, queries)
        trial.planned = self._comparer.effects(affected, _SCREENING_TURNS)
        if affected and trial.net >= self._worth / 2:
            trial.planned = self._comparer.effects(affected, _TRIAL_TURNS)
            others = [query for query in queries if query not in affected]
            trial.writes = self._comparer.effect_on_writes(others, second_has_index=True)

    def _measure_removal(self, trial: Trial, queries: list[TimedQuery]) -> None:
        """Only the first server has the index."""
        affected = self._affected(trial, queries)
        if affected:
            trial.planned = self._comparer.effects(affected, _REVIEW_TURNS, second_has_index=False)
            trial.total += sum(effect.saves for effect in trial.planned)  # A share is of the time without it.
            others = [query for query in queries if query not in affected]
            trial.writes = self._comparer.effect_on_writes(others, second_has_index=False)

    def keep(self, index: Index) -> None:
        """Build it on both servers, so that later trials measure what they add to it."""
        for db in (self._first, self._second):
            db.execute(add_statement(index))
        self.kept.append(index)
        self._reviewed.discard(index)
        trial = self.trials[index]
        for effect in trial.planned:
            _scale_time(effect.query, 1 / effect.speed.centre)
            if effect.is_bound:  # One side passed the time limit. It still does, unless this index brought it within.
                effect.query.was_cut_short = not effect.is_rescue
        self._note_step(trial)

    def _give_up(self, trial: Trial) -> None:
        """Drop a kept index from the first server too, after its review has dropped it from the second."""
        remove(self._first, trial.index, self._schema.existing(table_of(trial.index)))
        self.kept.remove(trial.index)
        for effect in trial.planned:
            _scale_time(effect.query, effect.speed.centre)
            if effect.is_rescue:
                effect.query.was_cut_short = True
        self._note_step(trial)

    def _note_step(self, trial: Trial) -> None:
        self._comparer.forget_plans(self._queries.on(table_of(trial.index)))
        self._steps.append(trial)

    def review(self) -> None:
        """Take each kept index away in turn. One that the later ones have made needless stays away."""
        for index in list(self.kept):
            if index not in self._reviewed or self.is_stale(index):
                self._reviewed.add(index)
                self._review(index)

    def _review(self, index: Index) -> None:
        status(f"reviewing {label(index)}")
        earlier = self.trials[index]
        trial = self._new_trial(index)
        trial.bytes = earlier.bytes
        trial.build_seconds = earlier.build_seconds
        queries = self._queries.on(table_of(index))
        self._comparer.take_baseline(queries)
        remove(self._second, index, self._schema.existing(table_of(index)))
        self._measure_removal(trial, queries)
        if trial.net < self._worth / 2:
            self._give_up(trial)
            return

        trimmed = self._trimmed(trial)
        if trimmed == index:
            self._second.execute(add_statement(index))
            self._comparer.forget_plans(queries)
            return
        # Its first columns have just been shown to pay, so the shorter index stays if any plan uses it.
        self._give_up(trial)
        if self.try_index(trimmed).planned:
            self.keep(trimmed)
            self._new_trial(index).note = _SERVED

    def _trimmed(self, trial: Trial) -> Index:
        """The index without any last columns that were there for a query which another index now serves."""
        helped = {effect.query for effect in trial.planned if effect.helps}
        if helped & self._queries.unreadable.keys():
            return trial.index
        read = {column for use, query in self._queries.uses.items() if query in helped for column in use.read}
        parts = list(trial.index.parts)
        while parts and parts[-1].column and parts[-1].column.lower() not in read:
            parts.pop()
        return self._schema.candidate(table_of(trial.index), parts) or trial.index

    def remarks(self) -> Text:
        """The conditions that no plain index can serve, and the queries that give no candidates."""
        return report.remarks(self._queries)

    def tried(self) -> Table:
        return report.trials_table(self.trials, self.kept, self._untried())

    def _untried(self) -> list[Index]:
        """The candidates that have had no trial and might be worth one, the likeliest first."""
        left = [index for index in self._sources if index not in self.trials and not self._is_served(index)]
        promising = [index for index in left if self._potential(index) >= self._worth]
        return sorted(promising, key=self._potential, reverse=True)

    def spare(self) -> Table:
        """Find the duplicate and the unused indexes, and measure each while it is invisible."""
        unused = unused_indexes(self._runners[1], self._schema, self._queries)
        self._redundant = []
        for redundant in redundant_indexes(self._schema, unused):
            latest_start = 1 if redundant.duplicate_of else _UNUSED_ARE_HIDDEN_UNTIL
            if self.spent < latest_start:
                status(f"hiding {label(redundant.index)}")
                queries = self._queries.on(table_of(redundant.index))
                redundant = try_hiding(redundant, self._runners, self._comparer, queries)
            self._redundant.append(redundant)
        return report.redundant_table(self._redundant)

    def confirmation(self) -> Replay:
        """The first server goes back to the dump's own indexes, and the second has the advice. This ends the search."""
        for index in self.kept:
            remove(self._first, index, self._schema.existing(table_of(index)))
        search = Search(self._queries, self._sources, self.trials, self._worth, self._runners[0])
        self._reasons = {heavy: search.why_no_index(heavy.query) for heavy in self._heavy}
        for redundant in self._redundant:
            if redundant.can_be_dropped:
                self._second.execute(drop_statement(redundant.index))
        for db, runner in zip((self._first, self._second), self._runners, strict=True):
            db.close()
            runner.close()
        share_left = max(1 - self.spent, 0)
        self._fresh = self._replay(min(_FOR_CONFIRMATION, share_left / 2) * self._budget)
        return self._fresh

    def advice(self, fresh: Experiment) -> Advice:
        """The advice, from the experiment on the cases of `confirmation`."""
        ranked = sorted(self.trials.values(), key=lambda trial: (not trial.rescues, -trial.gain))
        return Advice(
            kept=[trial for trial in ranked if trial.index in self.kept],
            others=[trial for trial in ranked if not self._is_served(trial.index)],
            untried=self._untried(),
            redundant=self._redundant,
            queries=self._queries,
            heavy=self._reasons,
            judged=self._fresh.judge(fresh),
            home=self._home,
            worth=self._worth,
        )


def _scale_time(query: TimedQuery, factor: float) -> None:
    """Note that a query now takes this many times as long, on both servers."""
    seconds = query.seconds[0] * factor
    query.seconds = (seconds, seconds)
