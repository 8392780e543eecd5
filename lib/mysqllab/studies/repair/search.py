"""The search from start to end: which queries are hurt, an inquiry into each, and the proof of what it finds."""

import time
from collections.abc import Sequence
from contextlib import closing
from dataclasses import replace

from mysqllab.errors import BadInput, Rejected, ServerError
from mysqllab.studies.indexes.search import keys_in
from mysqllab.studies.repair.blame import guilty_statements
from mysqllab.studies.repair.causes import cause
from mysqllab.studies.repair.inquiry import Inquiry
from mysqllab.studies.repair.proof import prove
from mysqllab.studies.repair.records import Candidate, Finding, HurtQuery
from mysqllab.studies.repair.report import Repairs
from mysqllab.studies.repair.schema import alterations
from mysqllab.studies.repair.tables import TablePair, tables_reached
from mysqllab.studies.repair.testbed import NO_CHANGE, Baseline, Testbed
from mysqllab.studies.replay.judgement import Judgement
from mysqllab.studies.replay.outcome import HarmType
from mysqllab.studies.replay.replay import Replay
from mysqllab.studies.replay.timing import can_repeat
from mysqllab.views.progress import Progress

_SEARCH_SHARE = 0.6  # of the time that is left; the proof needs the rest
_STANDING_FOR_THE_LOG = 3  # queries that are looked into where the whole log is slower
_OUT_OF_TIME = "`repair_budget` ran out before the search reached it"
_QUERY_HARMS = {"error", "rows", "order", "blocked", "work", "slower"}


def find_repairs(replay: Replay, judged: Judgement, budget: float) -> Repairs:
    if not budget >= 0:
        raise BadInput(f"`repair_budget` is a number of seconds, or 0 for no repairs, and cannot be {budget!r}.")
    findings = [Finding(hurt) for hurt in hurt_queries(replay, judged)] if budget else []
    search = _Search(replay, findings, time.monotonic() + budget)
    search.run()
    return Repairs(findings, replay.schema, search.replayed, replay.evidence.statements)


def hurt_queries(replay: Replay, judged: Judgement) -> list[HurtQuery]:
    """Wrong answers come first, and then the slower queries by the time that they add."""
    harms: dict[str, set[HarmType]] = {}
    for harm in judged.outcome.harms:
        if harm.type in _QUERY_HARMS:
            harms.setdefault(harm.subject, set()).add(harm.type)
    queries = sorted(judged.evidence.queries, key=lambda query: -query.timing.added_seconds if query.timing else 0)
    if any(harm.type == "whole log" for harm in judged.outcome.harms):
        slower = [query for query in queries if query.timing and query.timing.speed.verdict == "slower"]
        for query in slower[:_STANDING_FOR_THE_LOG]:
            harms.setdefault(query.id, {"slower"})
    hurt = [
        HurtQuery(query, replay.tallies[query.id], frozenset(harms[query.id])) for query in queries if query.id in harms
    ]
    return sorted(hurt, key=lambda found: not (found.is_wrong or found.passes_time_limit))


class _Search:
    def __init__(self, replay: Replay, findings: Sequence[Finding], deadline: float) -> None:
        self.replayed = 0  # statements of the log, in the proof
        self._replay = replay
        self._findings = {finding.hurt.query.id: finding for finding in findings}
        self._home = replay.schema
        self._deadline = deadline
        self._tables: dict[str, list[TablePair]] = {}  # by the query's id, as are the next two
        self._baselines: dict[str, Baseline] = {}
        self._chosen: dict[str, Candidate] = {}

    def run(self) -> None:
        for finding in self._findings.values():
            finding.note = self._why_not_searched(finding.hurt)
        waiting = [name for name, finding in self._findings.items() if not finding.note]
        try:
            # A candidate that fails the proof is struck off, and its query goes back to the search.
            while waiting:
                self._inquire(waiting)
                waiting = self._prove() if self._chosen else []
        except (Rejected, ServerError) as error:  # The verdict on the change must not be lost with a copy.
            for name in {*waiting, *self._chosen}:
                self._findings[name].note = f"the search was cut short ({str(error).rstrip('.')})"
        for name in self._findings:
            self._explain(name)

    def _why_not_searched(self, hurt: HurtQuery) -> str:
        if hurt.evidence.cause:
            return "its harm follows from another, which has to be fixed first"
        if not self._replay.pair.can_copy:
            return "repairs are tried only on throw-away servers; give `dump`, and local or container targets"
        if not can_repeat(hurt.query, self._replay.objects.without_rollback):
            return "its statements cannot be run again and rolled back"
        return ""

    def _tables_of(self, name: str) -> list[TablePair]:
        if name not in self._tables:
            self._tables[name] = tables_reached(self._replay, self._findings[name].hurt.query)
        return self._tables[name]

    def _inquire(self, names: Sequence[str]) -> None:
        if time.monotonic() > self._deadline:
            for name in names:
                self._findings[name].note = _OUT_OF_TIME
            return
        is_first = not self._baselines
        with self._replay.pair.copies(warm=True) as (before, after):
            end = time.monotonic() + _SEARCH_SHARE * (self._deadline - time.monotonic())
            with closing(Testbed(before, after, self._home)) as testbed, Progress("repairs", len(names)) as progress:
                for place, name in enumerate(names):
                    # Most queries need little of their share, so each may take that of two.
                    share = min(2 / (len(names) - place), 1)
                    self._inquire_into(name, testbed, time.monotonic() + share * (end - time.monotonic()))
                    progress.advance()
            change = self._replay.change
            if is_first and self._baselines and len(change.statements) > 1:
                halfway = (time.monotonic() + self._deadline) / 2
                guilty = guilty_statements(change, list(self._baselines.values()), before, self._home, halfway)
                for name, place in guilty.items():
                    self._findings[name].statement = place

    def _inquire_into(self, name: str, testbed: Testbed, deadline: float) -> None:
        finding = self._findings[name]
        if time.monotonic() > deadline:
            finding.note = _OUT_OF_TIME
            return
        is_new = name not in self._baselines
        baseline = self._baselines.get(name) or testbed.examine(finding.hurt)
        if baseline is None or (is_new and testbed.attempt(baseline, NO_CHANGE).helps):
            finding.note = "the harm shows only after the log's earlier statements have run"
            return
        self._baselines[name] = baseline
        if finding.hurt.harms == {"blocked"} and not baseline.after.exceeds(baseline.before):
            finding.note = "it reads no more rows than before, so the cause is in the session that holds the lock"
            return
        inquiry = Inquiry(self._replay, testbed, finding, baseline, self._tables_of(name))
        if is_new:
            inquiry.diagnose(deadline)
        candidate = inquiry.search(list(self._chosen.values()), deadline)
        if candidate:
            self._chosen[name] = candidate

    def _prove(self) -> list[str]:
        """Returns the queries whose candidates failed."""
        # In the order of the findings, which is that of the script.
        chosen = {name: (self._baselines[name], self._chosen[name]) for name in self._findings if name in self._chosen}
        proof = prove(self._replay, chosen, self._home, self._deadline)
        self.replayed = proof.statements
        for name, repair in proof.repairs.items():
            self._findings[name].repair = repair
        for name, failure in proof.failures.items():
            attempts = self._findings[name].attempts
            action = self._chosen.pop(name).action
            attempts[action] = replace(attempts[action], failure=failure)
        return list(proof.failures)

    def _explain(self, name: str) -> None:
        finding = self._findings[name]
        tables = self._tables_of(name)
        if not finding.attempts:  # There was no inquiry, so only the replay's own plans can point to a suspect.
            old_plan, new_plan = self._replay.comparison.plans.get(name, ([], []))
            found = alterations(finding.hurt, tables, keys_in(old_plan), keys_in(new_plan))
            finding.suspects = [alteration for alteration in found if alteration.is_suspect]
        table_names = {table.key for table in tables}
        finding.cause, finding.why = cause(self._replay, finding, self._baselines.get(name), table_names)
