"""The queries that carry the time, and for each one the reason why no new index helps it."""

from collections.abc import Collection, Mapping
from dataclasses import dataclass

from mysqllab.connection.catalog import Index
from mysqllab.studies.indexes.ddl import label
from mysqllab.studies.indexes.queries import LoggedQueries
from mysqllab.studies.indexes.search import Work, keys_in, work
from mysqllab.studies.indexes.trial import Trial
from mysqllab.studies.replay.history import Query
from mysqllab.studies.replay.runner import Runner
from mysqllab.studies.replay.timing import TimedQuery
from mysqllab.views.numbers import change, percent
from mysqllab.views.text import plural

_HEAVY_SHARE = 0.05
_ALWAYS_LISTED = 3  # of the largest queries, however flat the log is
_FEW_ROWS = 10
_LITTLE_WASTE = 3  # rows read for each one returned; a sort or a join reads a row more than once


@dataclass(frozen=True)
class HeavyQuery:
    query: Query
    share: float  # of the workload's time on this machine, before any new index
    logged_share: float  # of the time that the log states; 0 if it states none
    was_cut_short: bool

    @property
    def is_heavy_only_in_the_log(self) -> bool:
        return self.logged_share >= _HEAVY_SHARE and self.logged_share > 3 * self.share


def heavy_queries(queries: LoggedQueries) -> list[HeavyQuery]:
    """Those that pass the time limit, and then those with a large share of the time, here or in the log."""
    seconds = {untimed.query: untimed.seconds for untimed in queries.untimed}
    for timed in queries.timed:
        seconds[timed.query] = seconds.get(timed.query, 0) + timed.total
    cut_short = {timed.query for timed in queries.timed if timed.was_cut_short}
    logged_seconds = sum(query.logged_seconds for query in seconds) or 1
    total = queries.seconds

    heavy = []
    ranked = sorted(seconds, key=lambda query: (query not in cut_short, -seconds[query]))
    for rank, query in enumerate(ranked):
        found = HeavyQuery(query, seconds[query] / total, query.logged_seconds / logged_seconds, query in cut_short)
        is_among_largest = rank < _ALWAYS_LISTED and found.share > 0
        if is_among_largest or found.was_cut_short or max(found.share, found.logged_share) >= _HEAVY_SHARE:
            heavy.append(found)
    return heavy


@dataclass(frozen=True)
class Search:
    """The state in which the search ended, as far as it explains why a query got no index."""

    queries: LoggedQueries
    sources: Mapping[Index, Collection[TimedQuery]]  # the queries that suggested each candidate
    trials: Mapping[Index, Trial]
    worth: float
    runner: Runner

    def why_no_index(self, query: Query) -> str:
        """One or two sentences, with no value in them."""
        for untimed in self.queries.untimed:
            if untimed.query is query:
                return f"No index was tried for it, since {untimed.reason}."
        timed = next(timed for timed in self.queries.timed if timed.query is query)
        if timed in self.queries.unreadable:
            return f"No index was proposed for it, since {self.queries.unreadable[timed]}."
        return self._passed_over(timed) or self._defeated(timed) or self._by_its_work(timed)

    def _candidates(self, timed: TimedQuery) -> list[Index]:
        return [index for index, sources in self.sources.items() if timed in sources]

    def _passed_over(self, timed: TimedQuery) -> str:
        """An index would help it, or might, but was not chosen."""
        helpful = [
            (trial, effect)
            for trial in self.trials.values()
            for effect in trial.planned
            if effect.query is timed and effect.helps
        ]
        if helpful:
            trial, effect = max(helpful, key=lambda pair: pair[0].net)
            start = f"An index on {label(trial.index)} made it {change(effect.speed.centre)} in the search"
            if trial.net >= self.worth:
                return f"{start}, but is not among those that were chosen and confirmed."
            if trial.gain >= self.worth:
                return f"{start}, but may cost the writes as much as it saves."
            return f"{start}, but saves the whole workload too little ({percent(max(trial.gain, 0))})."
        untried = [index for index in self._candidates(timed) if index not in self.trials]
        if untried:
            return f"The search ended before it tried {label(untried[0])}."
        return ""

    def _defeated(self, timed: TimedQuery) -> str:
        for use, user in self.queries.uses.items():
            if user is timed and use.defeated:
                column, why = next(iter(use.defeated.items()))
                return f"It defeats an index: {use.table[1]}.{column} {why}."
        return ""

    def _by_its_work(self, timed: TimedQuery) -> str:
        uses = [use for use, user in self.queries.uses.items() if user is timed]
        if not uses and timed.writes:
            return "It only adds rows, and each further index would slow that down."
        if not uses:
            return "It reads no table."
        tried = [index for index in self._candidates(timed) if self.trials[index].build_seconds is not None]
        if not any(use.keys for use in uses):
            outcome = "It has no condition or order that an index could serve."
        elif tried:
            outcome = f"No candidate made it clearly faster ({len(tried):,} tried)."
        elif self._candidates(timed):
            outcome = f"Its first candidate was not built, since {self.trials[self._candidates(timed)[0]].note}."
        else:
            outcome = "Its tables already have every index that could serve it."
        if timed.was_cut_short:
            return outcome
        return _work_in_words(timed, work(self.runner, timed.samples[0]), outcome)


def _work_in_words(timed: TimedQuery, done: Work, outcome: str) -> str:
    """The figures are those of one sampled statement."""
    if done.error:
        return outcome
    reads = f"It reads about {plural(done.rows_read, 'row')}"
    keys = sorted(keys_in(done.plan))
    if keys:
        reads += f" (through the index {' and the index '.join(keys)})"
    if done.rows_read <= _FEW_ROWS:
        return f"{reads}, so a new index has nothing to save. It runs {plural(timed.statements, 'time')}."
    returns = "changes" if timed.writes else "returns"
    if done.rows_read <= _LITTLE_WASTE * done.rows:
        return f"{reads}, and {returns} {done.rows:,}, so an index has little to skip. {outcome}"
    return f"{reads}, and {returns} {done.rows:,}. {outcome}"
