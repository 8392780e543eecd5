"""The one object that a notebook opens."""

import atexit
import inspect
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from functools import partial
from pathlib import Path
from typing import TYPE_CHECKING, Any, ClassVar, Self

import pandas as pd

from mysqllab.analysis import claims
from mysqllab.analysis.forecast import too_wide
from mysqllab.analysis.race import left_behind, out_of_the_race
from mysqllab.analysis.scale import Model, Scale
from mysqllab.connection import bulk, catalog
from mysqllab.connection.session import Session
from mysqllab.data.rows import Rows
from mysqllab.errors import BadInput, Rejected, Skipped, unknown
from mysqllab.inputs.digests import read_digests
from mysqllab.inputs.files import DIGESTS_AS_LOG, paths_in
from mysqllab.inputs.log import Log, read_log
from mysqllab.inputs.restore import Database
from mysqllab.lab.changing import make_change
from mysqllab.lab.fleet import ServerGroup, start
from mysqllab.lab.parameters import arguments_in, check_numbers, results_place
from mysqllab.measuring.design import design_for, fit_protocol, to_slice
from mysqllab.measuring.models import on_each_model, scale_on, too_large
from mysqllab.measuring.observe import observe
from mysqllab.measuring.rounds import measure
from mysqllab.measuring.scheduler import Effort
from mysqllab.measuring.trial import Rules
from mysqllab.results.metrics import METRICS
from mysqllab.results.model import Design
from mysqllab.results.provenance import client_provenance
from mysqllab.results.store import Recorder, as_text, write_text
from mysqllab.servers.base import Server
from mysqllab.servers.describe import ABILITIES, abilities, differences, server_provenance
from mysqllab.servers.options import Footprint, Settings, normalise
from mysqllab.servers.targets import server_for
from mysqllab.studies.imports.importing import ImportJob, open_import
from mysqllab.studies.migrations.checks import read_migration
from mysqllab.studies.migrations.rehearsal import Rehearsal
from mysqllab.studies.replay.change import Change
from mysqllab.studies.replay.evidence import Evidence
from mysqllab.studies.replay.judgement import Judgement, save_outcome
from mysqllab.studies.replay.outcome import THRESHOLD, evidence_between_servers, outcome
from mysqllab.studies.replay.policy import read_policy
from mysqllab.studies.replay.replay import Replay
from mysqllab.studies.replay.rounds import Paired, measure_pairs
from mysqllab.studies.replay.sentences import between_servers
from mysqllab.studies.variants.reading import read_variants
from mysqllab.studies.variants.values import Values
from mysqllab.studies.variants.variants import Variants
from mysqllab.views.experiment import Experiment
from mysqllab.views.forecast import Forecast
from mysqllab.views.progress import Progress
from mysqllab.views.sentences import Comparison
from mysqllab.views.summary import tested_on
from mysqllab.views.tables import Table, claims_table, table
from mysqllab.views.text import Text
from mysqllab.workloads.actions import Actions
from mysqllab.workloads.case import Case
from mysqllab.workloads.clients.pool import LocalWorkers, workers_for
from mysqllab.workloads.clients.workers import Workers

if TYPE_CHECKING:  # These two studies need sqlglot, which is slow to import, so each is imported when it is used.
    from mysqllab.studies.indexes.advisor import Advisor
    from mysqllab.studies.repair.report import Repairs

_SWEEP_ROUNDS = 3
_FORECAST_SECONDS = 60  # within which a plan whose range is still wide takes further rounds


class Lab:
    """A server, a scratch schema on it, and the record of what was measured there."""

    _current: ClassVar["Lab | None"] = None

    def __init__(
        self,
        server: Server,
        notebook: str,
        rounds: int,
        seed: int,
        provenance: dict[str, Any],
        footprint: Footprint,
        workers: Workers,
    ) -> None:
        self._fleet = ServerGroup(server)
        self._footprint = footprint
        self._notebook = notebook
        self._rounds = rounds
        self._seed = seed
        self._provenance = provenance
        self.folder, self._stem = results_place(notebook)
        self._recorder = Recorder(self.folder, self._stem, provenance)
        self._db: Session | None = None
        self._db_address = server.logins.address
        self._step_names: list[str] = []
        self._workers = workers
        self._sampler = LocalWorkers()
        self._real: Settings = {}  # the sizes in `server` that were left to the models
        self._on_close = ExitStack()

    @classmethod
    def open(
        cls,
        target: str = "local",
        *,
        server: Mapping[str, Any] | None = None,
        hardware: Mapping[str, Any] | None = None,
        rounds: int = 5,
        seed: int = 1,
        notebook: str = "lab",
        parameters: Mapping[str, Any] | None = None,
        footprint: Mapping[str, Any] | None = None,
        scheduler: str = "",
    ) -> "Lab":
        """Start or reach the target. This closes the lab that was open, so a cell that calls it can run again."""
        parameters = {"rounds": rounds, "seed": seed, **(parameters or {})}
        declared = Footprint.check(footprint, "footprint")
        check_numbers(parameters, declared.models)
        if not re.fullmatch(r"\w[\w .-]*", notebook):
            raise BadInput("`notebook` must be the notebook's file name without its folder and ending.")
        real = too_large(server) if declared.models else {}
        options = {name: value for name, value in normalise(server).items() if name not in real}
        started = server_for(target, options, hardware, declared)
        if cls._current:
            cls._current.close()
        with ExitStack() as on_failure:
            on_failure.callback(started.close)
            workers = workers_for(scheduler)
            on_failure.callback(workers.disconnect)
            start(started)
            workers.check_access(started)
            provenance = client_provenance() | {"parameters": parameters} | server_provenance(started, server, hardware)
            if scheduler:
                provenance["client"] = provenance["client"] | {"cluster_threads": workers.cluster_size}
            lab = cls(started, notebook, rounds, seed, provenance, declared, workers)
            on_failure.pop_all()
        cls._current = lab
        lab._real = real
        atexit.register(lab.close)
        return lab

    @classmethod
    def here(cls, notebook: str = "lab") -> "Lab":
        """Open the lab of the calling notebook, from its parameters and `footprint` as they now stand."""
        return cls.open(**arguments_in(inspect.stack(0)[1].frame.f_globals), notebook=notebook)

    def add_target(
        self,
        name: str,
        target: str,
        *,
        server: Mapping[str, Any] | None = None,
        hardware: Mapping[str, Any] | None = None,
        required: bool = True,
    ) -> Table:
        """Start or reach a further server, for cases with `target=name`. Later fixtures are made there too.

        It gets the dump that was restored, as a copy of the lab's own server where it runs the same program.
        Unless it is `required`, a target that this machine cannot offer only makes those cases skip.
        """
        self._fleet.free_name(name)
        try:
            added = server_for(target, server, hardware, self._footprint)
        except BadInput as error:
            if required:
                raise
            self._fleet.named[name] = f"there is no such server here; naming one would allow this ({error})"
            return table({name: [str(error)]})
        with ExitStack() as on_failure:
            on_failure.callback(added.close)
            self._fleet.start_alike(name, added)
            self._provenance.setdefault("others", {})[name] = server_provenance(added, server, hardware)
            self._workers.check_access(added)
            on_failure.pop_all()
        self._fleet.named[name] = added
        self._recorder.save()
        both = [tested_on(self._provenance), tested_on(self._provenance | self._provenance["others"][name])]
        frame = pd.DataFrame(both, index=["this server", name]).T.drop(["Client", "Workbook"]).rename_axis(" ")
        refused = self._fleet.refused.get(name, {})
        return table(frame, "\n".join(f"It refuses {item} from the dump: {why}" for item, why in refused.items()))

    def differences(self, name: str) -> pd.DataFrame:
        """The settings that differ between the lab's own server and an added one: `own`, `other` and `matchable`."""
        if not name or name not in self._fleet.named:
            raise unknown("added target", name, filter(None, self._fleet.named))
        other = self._provenance.get("others", {}).get(name, self._provenance)
        return differences(self._provenance, other)

    def close(self) -> None:
        """Stop our own servers, and leave remote ones as they were found."""
        atexit.unregister(self.close)
        self._workers.disconnect()
        self._sampler.close()
        if self._db:
            self._db.close()
        with self._on_close:
            self._fleet.close()

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *_: object) -> None:
        self.close()

    def _summary(self) -> Table:
        lines = tested_on(self._provenance)
        return table({"measured on": list(lines), "": list(lines.values())})

    def __repr__(self) -> str:
        return repr(self._summary())

    def _repr_html_(self) -> str:
        return self._summary()._repr_html_()

    @property
    def _server(self) -> Server:
        return self._fleet.own

    @property
    def db(self) -> Session:
        """A session in the scratch schema, for work that is not measured. It is renewed after a restart."""
        address = self._server.logins.address  # a new one after each start
        if self._db is None or not self._db.wire.open or self._db_address is not address:
            self._db = self._server.connect()
            self._db_address = address
        return self._db

    @property
    def settings(self) -> pd.DataFrame:
        """The server's global settings at the start, by name: `value`, and whether it is the built-in `default`."""
        server = self._provenance["server"]
        frame = pd.DataFrame({"value": server["settings"]}).rename_axis("setting")
        return frame.assign(default=~frame.index.isin(server["not_default"]) if server["not_default"] else None)

    @property
    def machine(self) -> dict[str, float | None]:
        """The server's `cores` and `memory`, within `hardware`. Both are None for a remote server."""
        return {"cores": self._server.cores, "memory": self._server.memory}

    def abilities(self) -> Table:
        """What this account can do here, found by trying."""
        rows = [
            (name, "no" if reason else "yes", ABILITIES[name][0], reason)
            for name, reason in abilities(self._server).items()
        ]
        frame = pd.DataFrame(rows, columns=["ability", "works", "needed for", "why not"])
        return table(frame if frame["why not"].any() else frame.drop(columns="why not"))

    def load(self, name: str, data: pd.DataFrame | Rows) -> float:
        """Append rows to a table as fast as the server takes them, and return rows/s. Raises if any was changed."""
        with self._server.turn(), Progress(f"loading {name}", len(data)) as progress:
            return bulk.load(self._server.logins, self._server.spare_connections(), name, data, progress.advance)

    def fixture(self, name: str, create: str, rows: Rows | pd.DataFrame, then: Sequence[str] = ()) -> None:
        """Make a table anew with `create`, fill it, and run `then`. It lasts until the lab closes."""
        self._fleet.fixture(name, create, rows, [then] if isinstance(then, str) else then)

    def restore(self, dump: str | Path | Sequence[str | Path], schema: str = "") -> Database:
        """Restore the reader's dump on every server, in place of any earlier one. Raises unless all of it goes in."""
        paths = paths_in(dump, "dump", folders=True)
        if not paths:
            raise BadInput("`dump` must be a path, or a list of paths.")
        return self._fleet.restore(paths, schema)

    def read_log(self, log: str | Path | Sequence[str | Path], schema: str = "") -> Log:
        """The queries in the reader's log, or for "performance_schema", in the target's own record."""
        if log in (DIGESTS_AS_LOG, [DIGESTS_AS_LOG]):
            return read_digests(self._server, schema)
        paths = paths_in(log, "log", folders=True)
        if not paths:
            raise BadInput("Set `log` to a slow log, a general log or a file of statements.")
        return read_log(paths, self._seed, programs=self._programs_run_by_the_server(schema))

    def _programs_run_by_the_server(self, schema: str) -> list[str]:
        """A general log also holds the statements inside triggers and functions, which must not be replayed twice."""
        schemas = self._fleet.database.schemas if self._fleet.database else [schema]
        programs = catalog.programs(self._server.admin, *filter(None, schemas))
        return [program.body for program in programs if program.type in ("TRIGGER", "FUNCTION")]

    def skip_unless_throw_away(self, since: str) -> None:
        """End the notebook on a remote target. In a batch that is no failure, so the others can still run there."""
        if not self._server.runs_any_sql:
            self.close()
            raise Skipped(f"{since.rstrip('.')}; a local or container target would allow it.")

    def save(self, suffix: str, content: str | pd.DataFrame) -> str:
        """Add the file NOTEBOOK.SUFFIX to the run folder, and return its name. A DataFrame is written as CSV."""
        if not re.fullmatch(r"\w+\.\w+", suffix) or suffix in ("samples.csv", "results.json"):
            raise BadInput(f"A file's suffix must be a new name with an ending, such as forecast.csv, not {suffix!r}.")
        name = f"{self._stem}.{suffix}"
        write_text(self.folder / name, as_text(content))
        return name

    def importing(
        self,
        file: str | Path,
        create: str = "",
        rows: int = 0,
        *,
        reading: Mapping[str, Any] | None = None,
        model_mb: float = 16,
        most_mb: float = 500,
    ) -> ImportJob:
        """Read the reader's file, check each row against the table, and size the models for an import of `rows`."""
        self._refuse_open_transaction()
        sizing = partial(scale_on, self._server, self._real, model_mb, most_mb)
        return self._on_close.enter_context(open_import(self._server, file, create, rows, reading, sizing, self._seed))

    def check_migration(self, statement: Any) -> None:
        """Refuse SQL, a file or a folder of migrations that has a syntax error or may not run. It needs no dump."""
        read_migration(self._server, statement)

    def rehearsal(
        self,
        statement: Any,
        rows: int | Mapping[str, int] = 0,
        *,
        log: Any = (),
        stall_seconds: float = 1.0,
        model_mb: float = 16,
        most_mb: float = 500,
    ) -> Rehearsal:
        """Try a migration on the dump, or else on the scratch schema, and size the models for `rows`."""
        self.skip_unless_throw_away("A rehearsal rewrites the table, so it never runs on your server")
        self._refuse_open_transaction()
        statements = read_migration(self._server, statement)
        schema = self._fleet.database.schema if self._fleet.database else self._server.scratch.name
        traffic = self.read_log(log, schema) if log else None
        sizing = partial(scale_on, self._server, self._real, model_mb, most_mb)
        return Rehearsal(self._server, statements, schema, rows, sizing, traffic, self._seed, stall_seconds, self._real)

    def race(
        self,
        name: str,
        cases: Sequence[Case],
        *,
        eligible: Collection[str] | None = None,
        title: str = "",
        budget: float = 0,
    ) -> Experiment:
        """Time each case once, and again within `budget` unless one of the `eligible` cases has clearly beaten it."""
        chosen, design = design_for(name, cases, title, "s", "", None, None, None)
        effort = Effort(self._rounds, 0, dropped=partial(out_of_the_race, eligible, self._rounds, budget))
        return self._run(design, chosen, self._rules_for_models(), effort)

    def _rules_for_models(self) -> Rules:
        """A forecast needs absolute times. A trial makes its own table, so a warm-up would only double the cost."""
        return Rules(self._workers, (self._seed,), may_pause=False, warms_up=False)

    def forecast(
        self,
        name: str,
        scale: Scale,
        cases: Callable[[Model], Sequence[Case]],
        *,
        title: str = "Time on the scale models, where 1:8 has an eighth of the rows",
        race: Experiment | None = None,
    ) -> Forecast:
        """Time the `cases` of each model, under its settings, and give ranges for the real job.

        A case that was beaten in a `race` on the smallest model does not run again. Its range rests on that race.
        """
        dropped = {}
        if race:
            dropped = left_behind(race.measurement, [case.name for case in cases(scale.smallest)], scale.smallest)
        given = on_each_model(scale, lambda model: [case for case in cases(model) if case.name not in dropped])
        if not given:
            return Forecast(scale)
        chosen, design = design_for(name, given, title, "s", "", None, None, None)
        budget = 0 if scale.declined else _FORECAST_SECONDS
        effort = Effort(self._rounds, budget, still_open=lambda measurement, _: too_wide(scale.rows, measurement))
        return Forecast(scale, self._run(design, chosen, self._rules_for_models(), effort), dropped=dropped)

    def variants(
        self,
        variants: Mapping[str, Any],
        *,
        setup: str | Sequence[str] = (),
        values: Mapping[str, Any] | str | None = None,
        schema: str = "",
        time_limit: float = 10,
    ) -> Variants:
        """Read pasted SQL, run its set-up, and try each variant. Raises if one fails, and names it."""
        self._refuse_open_transaction()
        drawn = Values.read(values)
        read = read_variants(variants, drawn)
        return Variants(self._fleet.running, read, drawn, setup, schema, self._fleet.database, time_limit, self._seed)

    def measure(
        self,
        name: str,
        cases: Sequence[Case | Callable[..., Any]],
        *,
        title: str = "",
        unit: str = "rows/s",
        setup: Actions = (),
        rows: Rows | None = None,
        into: str | None = None,
        check: Callable[[Session], Any] | None = None,
        seconds: float | None = None,
        budget: float = 0,
        axis: str = "",
        sliced: bool | Collection[str] = False,
        rounds: int = 0,
    ) -> Experiment:
        """Run the cases in interleaved rounds. Measuring a name again replaces its samples."""
        chosen, design = design_for(name, cases, title, unit, axis, rows, into, seconds)
        if isinstance(chosen[0].workload, Paired):
            return self._measure_in_pairs(name, chosen, title, unit, budget)
        chosen, note = fit_protocol(chosen, self._fleet.running)
        rules = Rules(self._workers, (self._seed,), setup, rows, into, check, seconds, not design.is_duration)
        if _is_rate_by_step(design, chosen):  # `forecast` takes absolute times from such a curve.
            rules = replace(rules, may_pause=False)
        design = replace(design, note=note, sliced=to_slice(chosen, sliced, self._fleet.running, rules))
        return self._run(design, chosen, rules, Effort(self._rounds_for(design, chosen, rounds), budget))

    def _rounds_for(self, design: Design, cases: Sequence[Case], asked: int) -> int:
        """A curve has many points that support each other, so each needs fewer rounds than a single comparison."""
        if asked > 0:
            return min(self._rounds, asked)
        if design.axis or _is_rate_by_step(design, cases):
            return min(self._rounds, max(self._rounds - 2, _SWEEP_ROUNDS))
        return self._rounds

    def _run(self, design: Design, cases: list[Case], rules: Rules, effort: Effort) -> Experiment:
        self._refuse_open_transaction()
        measurement = measure(self._fleet.named, self._recorder, self._sampler, design, cases, rules, effort)
        if design.is_duration:
            self._step_names += [step for case in cases for step in case.workload.step_names()]
        return Experiment(measurement, list(METRICS), tuple(self._step_names))

    def check_accept(self, accept: Any) -> None:
        """Refuse a list of accepted harms that is malformed. It needs no dump."""
        read_policy(THRESHOLD, accept)

    def apply_change(
        self,
        change: str | Sequence[str] = (),
        *,
        schema: str = "",
        rows: Mapping[str, int] | None = None,
        stall_seconds: float = 1.0,
    ) -> Change:
        """Make the change on the added server, and judge each of its statements. Give the result to `replay`."""
        return make_change(
            self._server,
            self._fleet.running[self._second_target()],
            self._fleet.database.schema if self._fleet.database else schema,
            change,
            rows=rows or {},
            stall_seconds=stall_seconds,
            real=self._real,
            seed=self._seed,
        )

    def _second_target(self) -> str:
        names = list(self._fleet.running)
        if len(names) != 2:
            raise BadInput("A replay compares two servers. Add the second with lab.add_target.")
        return names[1]

    def replay(
        self,
        log: Log,
        *,
        schema: str = "",
        change: Change | str | Sequence[str] = (),
        time_limit: float = 10,
        budget: float = 60,
        show_values: bool = False,
        threshold: float = THRESHOLD,
        accept: Sequence[Mapping[str, Any]] = (),
    ) -> Replay:
        """Replay the log on both servers in lockstep. `change` is from `apply_change`, or else is applied first."""
        policy = read_policy(threshold, accept)
        added = self._second_target()
        if self._fleet.database:
            schema = self._fleet.database.schema
        made = change if isinstance(change, Change) else self.apply_change(change, schema=schema)
        if any(fault.type == "error" for fault in made.faults):
            evidence = Evidence((), statements=log.statements, migration=tuple(made.faults))
            save_outcome(evidence, replace(outcome(evidence), gaps=()), self.save)
            raise Rejected(" ".join(["Hold this change.", *(fault.sentence for fault in made.faults)]))
        return Replay(
            self._fleet.running,
            log,
            schema,
            made,
            servers_differ=self._is_another_setup(added),
            refused=self._fleet.refused.get(added, {}),
            policy=policy,
            time_limit=time_limit,
            budget=budget,
            rounds=self._rounds,
            show_values=show_values,
            save=self.save,
        )

    def _is_another_setup(self, name: str) -> bool:
        """Whether an added server differs from the lab's own in its program, its options or its hardware."""
        ours = self._provenance
        theirs = ours["others"][name]
        if any(ours[key] != theirs[key] for key in ("options", "hardware")):
            return True
        return any(ours["server"][key] != theirs["server"][key] for key in ("version", "build", "target"))

    def repair(self, replay: Replay, judged: Judgement, *, budget: float = 120) -> "Repairs":
        """Find why each hurt query is hurt, and the least intrusive repair that is shown to work."""
        from mysqllab.studies.repair.search import find_repairs

        self._refuse_open_transaction()
        return find_repairs(replay, judged, budget)

    def advisor(self, log: Log, *, budget: float, worth: float, time_limit: float = 10) -> "Advisor":
        """For trying indexes on the added server. One is `worth` having if it saves that share of the time."""
        from mysqllab.studies.indexes.advisor import Advisor

        if not self._fleet.database:
            raise BadInput("Indexes are tried on a copy of your database. Give `dump`.")

        def replay(seconds: float) -> Replay:
            return self.replay(log, time_limit=time_limit, budget=seconds)

        return Advisor(self._fleet.database, replay, budget, worth, self._seed)

    def measure_pairs(self, name: str, cases: Sequence[Case], *, title: str = "", budget: float = 0) -> Experiment:
        """As `measure`, for the cases of a replay. There may be hundreds of them, or none."""
        return self._measure_in_pairs(name, cases, title, "runs/s", budget)

    def _measure_in_pairs(self, name: str, cases: Sequence[Case], title: str, unit: str, budget: float) -> Experiment:
        self._refuse_open_transaction()
        design = Design(name, title or name, unit, ())
        if cases:
            _, design = design_for(name, cases, title, unit, "", None, None, None)
        measurement = measure_pairs(self._recorder, design, cases, self._seed, self._rounds, budget)
        return Experiment(measurement, list(METRICS))

    def outcome(
        self,
        experiments: Sequence[Experiment],
        *,
        with_rows: Collection[str] = (),
        threshold: float = THRESHOLD,
        risky: bool = False,
    ) -> Text:
        """Judge the cases that ran on an added server against their baselines. This also saves the outcome.

        `with_rows` names the experiments whose cases must also be shown to give equal rows.
        """
        evidence = evidence_between_servers((experiment.measurement for experiment in experiments), with_rows)
        found = outcome(evidence, read_policy(threshold, ()).threshold)
        save_outcome(evidence, found, self.save)
        return between_servers(evidence, found, risky)

    def observe(
        self,
        cases: Sequence[Case | Callable[..., Any]],
        columns: Sequence[str] = (),
        *,
        setup: Actions = (),
        rows: Rows | None = None,
        into: str | None = None,
    ) -> pd.DataFrame:
        """Run each case once, for evidence that needs no verdict.

        A case's row holds its metrics and the dict that it returns, or why it was `skipped`. `columns` names that
        dict's keys, so that they are there even if every case is skipped.
        """
        chosen, _ = design_for("observe", cases, "", "s", "", rows, into, None)
        self._refuse_open_transaction()
        rules = Rules(self._workers, (self._seed,), setup, rows, into)
        return observe(self._fleet.named, fit_protocol(chosen, self._fleet.running)[0], rules, list(columns))

    def _refuse_open_transaction(self) -> None:
        if self._server and self._db and self._db.in_transaction:
            raise BadInput("lab.db has a transaction open, whose locks would hold up the trials. Commit or roll back.")

    def published(self, tests: Mapping[str | tuple[str, str], Comparison]) -> Table:
        """This notebook's published claims, each beside the comparison that tests it.

        A key is the claim's case in published.csv, or its case and baseline.
        """
        known = claims.published(self._notebook)
        for key in tests:
            if not any(key in (claim.case, (claim.case, claim.baseline)) for claim in known):
                raise unknown("published claim", key, {claim.case for claim in known})
        scored = []
        for claim in known:
            test = tests.get((claim.case, claim.baseline)) or tests.get(claim.case)
            scored.append(claims.scored(claim, test.finding if test else None))
        self._recorder.claims(scored)
        return claims_table(scored, claims.credits())


def _is_rate_by_step(design: Design, cases: Sequence[Case]) -> bool:
    return not design.is_duration and all(case.workload.step_names() for case in cases)
