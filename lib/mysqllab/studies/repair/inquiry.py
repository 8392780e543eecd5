"""One query's inquiry: find the cause by undoing parts of the change, and then try the candidates in order."""

import time
from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from mysqllab.studies.indexes.candidates import Schema
from mysqllab.studies.indexes.columns import Unreadable, Use
from mysqllab.studies.indexes.search import helpful_indexes, keys_in
from mysqllab.studies.repair import hints, rewrites, schema, settings
from mysqllab.studies.repair.causes import version_of
from mysqllab.studies.repair.records import Alteration, Attempt, Candidate, Finding, Setting, together
from mysqllab.studies.repair.tables import TablePair
from mysqllab.studies.repair.testbed import Baseline, Testbed
from mysqllab.studies.replay.replay import Replay

_GOOD_ENOUGH = 1.25  # times the old time; a candidate that is back, but slower than this, does not end the search
_AS_GOOD = 1.15  # a less intrusive candidate is preferred unless another is this many times quicker
_MOST_INDEXES = 3  # of those that the screen finds helpful


def best(attempts: Sequence[Attempt]) -> Candidate | None:
    """A repair that brings the query back, or else the undoing that does, or else what comes nearest."""
    helpful = [attempt for attempt in attempts if attempt.helps]
    back = [attempt for attempt in helpful if attempt.is_back]
    repairs = [attempt for attempt in back if not attempt.candidate.reverts]
    if back and not repairs:
        return back[0].candidate
    rivals = repairs or [attempt for attempt in helpful if not attempt.candidate.reverts] or helpful
    quickest = min((attempt.slowdown or 1 for attempt in rivals), default=1)
    good = max(_AS_GOOD * quickest, _GOOD_ENOUGH)
    return next((attempt.candidate for attempt in rivals if (attempt.slowdown or 1) <= good), None)


class Inquiry:
    """It records each attempt in the finding, so that a second inquiry goes on where the first one stopped."""

    def __init__(
        self, replay: Replay, testbed: Testbed, finding: Finding, baseline: Baseline, tables: Sequence[TablePair]
    ) -> None:
        self._replay = replay
        self._testbed = testbed
        self._finding = finding
        self._baseline = baseline
        self._tables = tables
        self._hurt = finding.hurt
        self._version = version_of(testbed.after.server)
        self._is_upgrade = version_of(testbed.before.side.server) != self._version
        with testbed.runner(baseline.time_limit) as runner:
            self._variables = settings.session_variables(runner, baseline)

    def _attempt(self, candidate: Candidate) -> Attempt:
        attempts = self._finding.attempts
        if candidate.action not in attempts:
            attempts[candidate.action] = self._testbed.attempt(self._baseline, candidate)
        return attempts[candidate.action]

    def diagnose(self, deadline: float) -> None:
        """Note in the finding which settings and which alterations are to blame."""
        self._blame_alterations(deadline)
        if self._replay.evidence.servers_differ:
            self._blame_settings(deadline)

    def _blame_alterations(self, deadline: float) -> None:
        """An alteration is guilty if reverting it helps. Where none can be tried, the suspects are named as such."""
        baseline = self._baseline
        found = schema.alterations(
            self._hurt, self._tables, keys_in(baseline.before.plan), keys_in(baseline.after.plan)
        )
        found.sort(key=lambda alteration: not alteration.is_suspect)
        guilty = []
        for alteration in found:
            if time.monotonic() > deadline:
                break
            attempt = self._attempt(alteration.revert) if alteration.revert else None
            if not (attempt and attempt.helps) or self._helps_by_accident(alteration, found):
                continue
            guilty.append(alteration)
            if attempt.is_back:
                self._finding.alterations = [alteration]
                return
        suspects = guilty + [alteration for alteration in found if alteration.is_suspect and alteration not in guilty]
        reverts = [alteration.revert for alteration in suspects if alteration.revert]
        if len(reverts) > 1 and time.monotonic() < deadline and self._attempt(together(reverts)).helps:
            guilty = [alteration for alteration in suspects if alteration.revert]
        self._finding.alterations = guilty
        # Reverting brings no lost data back, so it clears a suspect only of making a query slow.
        self._finding.suspects = [found for found in suspects if self._hurt.is_wrong or not self._is_cleared(found)]

    def _helps_by_accident(self, alteration: Alteration, found: Sequence[Alteration]) -> bool:
        """Reverting one column of a join can rule out a bad plan, just because the two columns no longer match.

        Then reverting all the columns does not help, as it would if that one were guilty.
        """
        reverts = [other.revert for other in found if other.revert and other.is_column]
        if self._hurt.is_wrong or not alteration.is_column or len(reverts) < 2:
            return False
        attempt = self._attempt(together(reverts))
        return not (attempt.helps or attempt.is_refused)

    def _is_cleared(self, alteration: Alteration) -> bool:
        attempt = self._finding.attempts.get(alteration.revert.action) if alteration.revert else None
        return attempt is not None and not attempt.is_refused

    def _blame_settings(self, deadline: float) -> None:
        old = settings.session_variables(self._testbed.before, self._baseline)
        differing, fixed = settings.differing_settings(self._testbed, old, self._variables)

        def mends(chosen: list[Setting]) -> bool:
            return (
                time.monotonic() < deadline and self._testbed.attempt(self._baseline, settings.put_back(chosen)).helps
            )

        guilty = settings.bisect(differing, mends)
        self._finding.settings = guilty
        if guilty:
            # On a new version, an old value is a repair. Otherwise it is one only if some of the change remains.
            is_all = not (self._is_upgrade or fixed) and len(guilty) == len(differing)
            self._attempt(replace(settings.put_back(guilty), reverts=is_all))
        elif not self._is_upgrade:
            self._finding.fixed_settings = fixed

    def search(self, earlier: Sequence[Candidate], deadline: float) -> Candidate | None:
        """`earlier` are the repairs of other queries. They come first, since the reader makes them anyway."""
        tried = []
        written = {self._baseline.sql}
        for candidate in self._candidates(earlier, deadline):
            if candidate.rewrite:
                rewritten = candidate.rewrite(self._baseline.sql)
                if rewritten in written:  # The edit does not apply here, or comes to the same as another.
                    continue
                written.add(rewritten)
            if time.monotonic() > deadline and candidate.action not in self._finding.attempts:
                self._finding.note = "`repair_budget` ran out before all the candidates were tried"
                break
            attempt = self._attempt(candidate)
            if attempt.is_back and candidate in earlier:
                return attempt.candidate
            tried.append(attempt)
            is_good_enough = self._hurt.is_wrong or (attempt.slowdown or 1) <= _GOOD_ENOUGH
            if attempt.is_back and is_good_enough and not attempt.candidate.reverts:
                break
        # The diagnosis has tried the ways to revert, and those that keep closest to the old schema come first.
        diagnosed = [attempt for attempt in self._finding.attempts.values() if attempt not in tried]
        reverting = [attempt for attempt in diagnosed if attempt.candidate.reverts]
        return best([*reverting, *tried, *diagnosed])

    def _candidates(self, earlier: Sequence[Candidate], deadline: float) -> Iterator[Candidate]:
        """From the least intrusive on. Each type is worked out only when its turn comes."""
        hurt = self._hurt
        baseline = self._baseline
        tables = self._tables
        yield from (candidate for candidate in earlier if candidate.may_affect(hurt.query))
        uses = self._uses()
        mismatches = schema.mismatches(tables, uses)
        # Another plan could hide a wrong answer by luck, so only a slow or failing query is offered one.
        needs_a_plan = not hurt.is_wrong or ("error" in hurt.harms and bool(baseline.after.plan))
        if not hurt.is_wrong:
            yield from schema.fresh_statistics(tables, uses)
            yield from self._new_indexes(deadline)
            yield from schema.hidden_indexes(tables, keys_in(baseline.after.plan) - keys_in(baseline.before.plan))
        for candidate in [*schema.matched_columns(mismatches), *schema.old_collations(hurt, tables)]:
            yield candidate
            attempt = self._attempt(candidate)
            if attempt.helps and not attempt.is_back:  # A rebuilt table may be left with poor statistics.
                analyses = [replace(schema.analysis(table), reason="") for table in tables]
                yield together([candidate, *analyses])
        if hurt.is_wrong:
            yield from schema.hidden_columns(hurt, tables)

        if self._finding.settings:
            yield settings.put_back(self._finding.settings)
        for limit in settings.raised_limits(baseline, self._variables):
            yield limit.put_back
            if self._attempt(limit.put_back).helps:  # A still larger one would only cost memory.
                break
        if self._finding.settings:
            yield hints.setting_hint(self._finding.settings)
        if needs_a_plan:
            yield from hints.old_plan_hints(baseline, {table.key for table in tables})
            yield from hints.strategy_hints(baseline, self._variables["optimizer_switch"])

        if hurt.is_wrong and self._is_upgrade:
            with self._testbed.runner(baseline.time_limit) as runner:
                reserved = rewrites.newly_reserved(baseline.sql, [self._testbed.before, runner])
            yield from rewrites.for_new_syntax(baseline.sql, reserved, self._version)
        yield from rewrites.for_new_schema(hurt, tables, mismatches, self._replay.change.renames)

    def _uses(self) -> list[Use]:
        with suppress(Unreadable):
            return Schema(self._testbed.db, self._replay.objects.schemas).uses(self._baseline.sample)
        return []

    def _new_indexes(self, deadline: float) -> Iterator[Candidate]:
        """Building indexes is the slowest part of the search, so it leaves half of the time to the rest."""
        halfway = (time.monotonic() + deadline) / 2
        with self._testbed.runner(self._baseline.time_limit) as runner:
            helpful = helpful_indexes(runner, self._baseline.sample, halfway)
        self._testbed.restore_statistics([table.sql_name for table in self._tables])
        by_name = {(table.after.table.schema, table.name): table for table in self._tables}
        found = [screening.index for screening in helpful if (screening.index.schema, screening.index.table) in by_name]
        if not found:
            nothing = Candidate("index", "add an index")
            self._finding.attempts[nothing.action] = Attempt(nothing, "the optimiser uses none of the candidates")
        for index in found[:_MOST_INDEXES]:
            yield schema.adding(index, by_name[index.schema, index.table])
