"""What `Lab.variants` returns: the reader's variants after their dry runs, ready to be measured."""

from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass
from functools import partial
from inspect import cleandoc

import pandas as pd

from mysqllab.connection.session import Session
from mysqllab.errors import BadInput
from mysqllab.inputs.admission import is_for_replication
from mysqllab.inputs.pasted import naming, statements
from mysqllab.inputs.restore import Database
from mysqllab.inputs.sql.script import Script
from mysqllab.servers.base import Server
from mysqllab.sql.grammar import CHANGES
from mysqllab.studies.variants.dry_run import DryRun
from mysqllab.studies.variants.reading import Variant
from mysqllab.studies.variants.static_analysis import analyse, global_settings
from mysqllab.studies.variants.testbed import Job, Testbed
from mysqllab.studies.variants.values import Values
from mysqllab.views.experiment import Experiment
from mysqllab.views.numbers import number
from mysqllab.views.tables import Table, table
from mysqllab.views.text import Text, answer, joined, listed, say
from mysqllab.workloads.actions import as_workload, perform
from mysqllab.workloads.case import Case
from mysqllab.workloads.clients.driver import Clients
from mysqllab.workloads.protocol import RunWork, TrialContext, Workload
from mysqllab.workloads.time_limit import Limited, too_long

_MAIN = ""  # The name of the target that the lab was opened on.
# The columns of EXPLAIN that are shown, with their headings.
_PLAN_COLUMNS = {"table": "table", "type": "access", "key": "index", "rows": "estimated rows", "Extra": "notes"}


@dataclass(frozen=True)
class _SingleRun(Workload):
    """A trial that runs a variant once, with the values that all variants get in this round."""

    variant: Variant

    def ready(self, context: TrialContext) -> AbstractContextManager[RunWork]:
        texts = self.variant.with_values(context.db, seed=context.seed[0], draw=context.seed[-1])

        def run(db: Session) -> int:
            perform(texts, db)
            return 1

        return as_workload(run).ready(context)


class Variants:
    """Making one runs the set-up and the dry runs on each of the `servers`, which are given by their targets' names."""

    def __init__(
        self,
        servers: dict[str, Server],
        variants: list[Variant],
        values: Values,
        setup: str | Sequence[str],
        schema: str,
        database: Database | None,
        time_limit: float,
        seed: int,
    ) -> None:
        if not time_limit > 0:
            raise BadInput(f"time_limit must be above 0 seconds, not {time_limit!r}.")
        existing_schema = "" if database else schema  # With a dump, `schema` only names the dump's default one.
        with naming("The set-up"):
            given = [] if existing_schema else statements(setup, "`setup`", Script())
        self._left_out = [statement for statement in given if is_for_replication(statement)]
        kept = [statement for statement in given if not is_for_replication(statement)]
        self._job = Job(kept, variants, analyse(kept, variants), database, existing_schema, time_limit, seed)
        self._variants = {variant.name: variant for variant in variants}

        self._testbeds = {target: Testbed(target, server, self._job) for target, server in servers.items()}
        for testbed in self._testbeds.values():
            testbed.set_up()
        self._testbeds[_MAIN].fetch_values(values)
        self._targets_with_other_data = self._find_targets_with_other_data()
        timestamp = max(testbed.now() for testbed in self._testbeds.values())
        for testbed in self._testbeds.values():
            testbed.dry_run_all(timestamp)

    @property
    def is_steady(self) -> bool:
        """Whether the variants may be sliced: none of them writes, whatever their own set-ups do."""
        return self._all_are_repeatable() and not any(testbed.writers for testbed in self._testbeds.values())

    def cases(self, clients: int, seconds: float, target: str = "") -> list[Case]:
        """A case for each variant. Its work is the number of times that the whole variant ran."""
        return [self._case(variant, clients, seconds, target) for variant in self._variants.values()]

    def sql(self, name: str) -> str:
        """A variant as a script, after its own set-up."""
        variant = self._variants[name]
        return "\n".join(f"{cleandoc(statement.text)};" for statement in variant.setup + variant.sql)

    def texts(self) -> Text:
        """Each variant's name and SQL."""
        return joined([say("**{name}**{sql:sql}", name=name, sql=self.sql(name)) for name in self._variants], "")

    def plans(self) -> Table:
        """What EXPLAIN says of each statement, for the first values drawn."""
        rows = []
        for target, testbed in self._testbeds.items():
            for name, dry_run in testbed.dry_runs.items():
                labels = {"variant": name}
                if len(self._testbeds) > 1:
                    labels["server"] = target or "this server"
                for plan in dry_run.plans:
                    steps = plan.reindex(columns=list(_PLAN_COLUMNS)).rename(columns=_PLAN_COLUMNS)
                    rows += [labels | step for step in steps.to_dict("records")]
        return table(pd.DataFrame(rows).convert_dtypes())

    def remarks(self) -> Text:
        """Whether the variants do the same thing, and whatever else the reader should know before the timings."""
        lines = [
            *self._testbeds[_MAIN].agreement.sentences(),
            *self._remarks_across_servers(),
            *self._remarks_on_setup(),
            *self._remarks_on_dry_runs(),
        ]
        return answer("{lines}", lines=lines or "There is one variant, so nothing is compared.")

    def caveats(self, result: Experiment) -> Text | None:
        """A warning for each variant that is meant to change rows, and in the trials mostly found none."""
        lines: list[Text] = []
        for case in result.measurement.design.cases:
            name = case.family or case.name  # Where servers are compared, a variant's cases form a family.
            testbed = self._testbeds.get(case.target)
            if testbed and name in testbed.writers:
                metrics = result.metrics.loc[case.name]
                lines += _lack_of_rows(case.name, self._variants[name], testbed.dry_runs[name], metrics)
        return answer("{lines}", lines=lines) if lines else None

    def _find_targets_with_other_data(self) -> list[str]:
        """The targets on which the set-up left other rows than on the main one."""
        if len(self._testbeds) == 1:
            return []
        digests = {target: testbed.setup_digests() for target, testbed in self._testbeds.items()}
        return [target for target in digests if digests[target] != digests[_MAIN]]

    def _dry_runs_of(self, name: str) -> list[DryRun]:
        """A variant's dry run on each server."""
        return [testbed.dry_runs[name] for testbed in self._testbeds.values()]

    def _all_are_repeatable(self) -> bool:
        return all(dry_run.is_repeatable for name in self._variants for dry_run in self._dry_runs_of(name))

    def _case(self, variant: Variant, clients: int, seconds: float, target: str) -> Case:
        testbed = self._testbeds.get(target)  # An optional target that did not start has none. Its cases are skipped.
        session_setup = testbed.session_setup(variant) if testbed else []
        workload: Workload = Clients(variant.work, clients, seconds, setup=session_setup, prepared=False)
        if not self._all_are_repeatable():
            workload = _SingleRun(variant)
        elif self._job.existing_schema:
            workload = Limited(workload, self._job.time_limit)
        return Case(
            variant.name,
            workload,
            setup=partial(self._start_trial, target, variant),
            check=testbed.put_back_settings if testbed else None,
            warnings=[code for dry_run in self._dry_runs_of(variant.name) for code in dry_run.warnings],
            target=target,
            # A set-up that reaches beyond its own session would change the server under the other variants.
            apart=any(statement.verb != "SET" or global_settings(statement) for statement in variant.setup),
            rows=self._digests(variant.name).get(target),
        )

    def _start_trial(self, target: str, variant: Variant, db: Session) -> None:
        testbed = self._testbeds[target]
        if testbed.dry_runs[variant.name].cut_short:
            raise too_long(self._job.time_limit)
        testbed.start_trial(variant, db)

    def _digests(self, name: str) -> dict[str, str]:
        """By target, a digest of what a variant returned and left. It is empty if equality would prove nothing."""
        agreements = {
            target: testbed.agreement
            for target, testbed in self._testbeds.items()
            if target not in self._targets_with_other_data and not testbed.dry_runs[name].cut_short
        }
        digests = {target: agreement.digest(name) for target, agreement in agreements.items()}
        # Finding no rows proves nothing by itself. It does once another server, or another variant, finds some.
        if len(set(digests.values())) > 1:
            return digests
        if _MAIN not in agreements or not agreements[_MAIN].is_conclusive(name):
            return {}
        if not agreements[_MAIN].is_telling(name):
            return {_MAIN: digests[_MAIN]}
        return digests

    def _remarks_across_servers(self) -> Iterator[Text]:
        if len(self._testbeds) == 1:
            return
        digests = {name: list(self._digests(name).values()) for name in self._variants}
        if differing := [name for name in digests if len(set(digests[name])) > 1]:
            wording = "⚠ **The servers return different rows**, or end with different data, for {names}."
            yield say(wording, names=listed(differing))
        if self._targets_with_other_data:
            yield say(
                "⚠ `setup` did not leave the same rows on each server, as when it uses RAND() or the time, so what the "
                "variants return is not compared between servers."
            )
        elif unknown := [name for name in digests if len(digests[name]) < len(self._testbeds)]:
            wording = "⚠ Too little could be compared to say whether the servers agree on {names}."
            yield say(wording, names=listed(unknown))
        elif not differing:
            yield say("Each variant returned the same rows, and left the same data, on every server.")

    def _remarks_on_setup(self) -> Iterator[Text]:
        sets = [statement for statement in self._job.setup if statement.verb == "SET"]
        if not all(map(global_settings, sets)):
            yield say("The SET statements in `setup` applied only there. Repeat them in the `setup` of each variant.")
        if any(map(global_settings, sets)):
            yield say("A SET GLOBAL in `setup` holds only until the server restarts. Give the setting in `server`.")
        if self._left_out:
            wording = "Left out of `setup`, because only a new replica needs it: {statements}."
            yield say(wording, statements=", ".join(map(str, self._left_out)))

    def _remarks_on_dry_runs(self) -> Iterator[Text]:
        dry_runs = {name: self._dry_runs_of(name) for name in self._variants}
        if cut_short := [name for name, runs in dry_runs.items() if any(run.cut_short for run in runs)]:
            wording = "⚠ **`time_limit` cut {names} short**, so neither rows nor time can be compared. Raise it."
            yield say(wording, names=listed(cut_short))
        if one_offs := [name for name, runs in dry_runs.items() if not all(run.is_repeatable for run in runs)]:
            wording = "A second run of {names} would not do the same work, so each trial is one run on one connection."
            yield say(wording, names=listed(one_offs))
        for name, runs in dry_runs.items():
            warnings = {code: message for run in runs for code, message in run.warnings.items()}
            for message in warnings.values():
                yield say("“{name}” warns: {text}", name=name, text=message)


def _lack_of_rows(case: str, variant: Variant, dry_run: DryRun, metrics: pd.Series) -> Iterator[Text]:
    """A warning if a variant changed far fewer rows in its trials than in its dry run, or none in either."""
    # On a busy machine the counters may cover less than the whole trial. Their own count of statements shows that.
    runs = min(metrics["work"], metrics["statements"] / len(variant.sql))
    each_run = metrics / runs
    for metric, at_first in dry_run.rows_changed.items():
        if each_run[metric] < at_first / 2:
            wording = (
                "⚠ **“{name}” ran out of rows to change**, so its rate is misleading: it changed {now} rows per run, "
                "down from {first} at first. Give it more data or fewer `seconds`."
            )
            yield say(wording, name=case, now=number(each_run[metric], 2), first=number(at_first, 2))
            return

    is_meant_to_change = any(statement.verb in (*CHANGES, "CALL") for statement in variant.sql)
    changed = each_run["row_updates"] + each_run["row_deletes"] + each_run["rows_written"]
    if is_meant_to_change and changed < 0.1 and not any(dry_run.rows_changed.values()):
        wording = (
            "⚠ **“{name}” found next to no rows to change**, so its rate is misleading. Check its WHERE "
            "clause against the data and the values."
        )
        yield say(wording, name=case)
