"""The one object that a notebook opens."""

import atexit
import inspect
import os
import re
from collections.abc import Callable, Collection, Mapping, Sequence
from contextlib import ExitStack
from dataclasses import replace
from datetime import datetime
from functools import partial
from itertools import dropwhile, takewhile
from numbers import Real
from pathlib import Path
from typing import Any, ClassVar, Self

import pandas as pd

from mysqllab.analysis import claims
from mysqllab.analysis.scale import Model, Scale
from mysqllab.connection import bulk
from mysqllab.connection.session import Session, quoted
from mysqllab.data.rows import Rows
from mysqllab.data.stock import explained
from mysqllab.errors import BadInput, Skipped, unknown
from mysqllab.measuring.bench import Servers
from mysqllab.measuring.design import design_for, fit_protocol, to_slice
from mysqllab.measuring.models import on_each_model, scale_on, too_large
from mysqllab.measuring.observe import observe
from mysqllab.measuring.pairs import PairScheduler
from mysqllab.measuring.scheduler import Effort, Scheduler
from mysqllab.measuring.trial import Rules
from mysqllab.results.metrics import METRICS
from mysqllab.results.provenance import client_provenance
from mysqllab.results.store import Recorder, as_text, write_text
from mysqllab.servers import upkeep
from mysqllab.servers.base import Server
from mysqllab.servers.describe import ABILITIES, abilities, differences, server_provenance
from mysqllab.servers.digests import read_digests
from mysqllab.servers.options import Footprint, Settings, normalise
from mysqllab.servers.restore import Database, drop_schemas, restore
from mysqllab.servers.targets import server_for
from mysqllab.servers.workspace import Workspace
from mysqllab.sql.files import OWN_DIGESTS, paths_in
from mysqllab.sql.log import Log, read_log
from mysqllab.views.experiment import Experiment
from mysqllab.views.forecast import Forecast
from mysqllab.views.progress import Progress
from mysqllab.views.sentences import Comparison
from mysqllab.views.summary import tested_on
from mysqllab.views.tables import Table, claims_table, table
from mysqllab.workloads.actions import Actions
from mysqllab.workloads.advice.advisor import Advisor
from mysqllab.workloads.case import Case
from mysqllab.workloads.clients.pool import LocalWorkers, workers_for
from mysqllab.workloads.clients.workers import Workers
from mysqllab.workloads.jobs.importing import Import
from mysqllab.workloads.jobs.rehearsal import Rehearsal, one_change
from mysqllab.workloads.pasted.reading import read_variants
from mysqllab.workloads.pasted.values import Values
from mysqllab.workloads.pasted.variants import Variants
from mysqllab.workloads.replay.replay import Replay

# Set by the batch runner to the run folder and the notebook's stem, as FOLDER/STEM.
RESULTS_VARIABLE = "MYSQLLAB_RESULTS"
_SWEEP_ROUNDS = 3
_LITERALS = (str, int, float, list, tuple, dict, type(None))
_COMMON = ("target", "server", "hardware", "rounds", "seed")
_SECOND_TARGET = ("other", "other_server", "other_hardware")  # recorded with that server, and not as sizes


def _check_numbers(values: Mapping[str, Any], has_models: bool) -> None:
    """For a scale model, 0 rows stand for as many as the reader's data has."""
    for name, value in values.items():
        least = 1 if name == "rounds" or (name == "rows" and not has_models) else 0
        if name in ("rounds", "seed") and type(value) is not int:
            raise BadInput(f"{name} must be a whole number of at least {least}, not {value!r}.")
        if isinstance(value, Real) and not float(value) >= least:
            raise BadInput(f"{name} must be at least {least}, not {value!r}.")


def _results_place(notebook: str) -> tuple[Path, str]:
    if given := os.environ.get(RESULTS_VARIABLE):
        return Path(given).parent, Path(given).name
    return Path("runs", f"{datetime.now():%Y-%m-%d-%H%M%S-%f}-{notebook}").absolute(), notebook


def _parameters_in(scope: dict[str, Any]) -> dict[str, Any]:
    """A kernel sees no cell's tags, but names keep their order: from `target` up to `footprint` or an import."""
    public = dropwhile(lambda name: name != "target", (name for name in scope if not name.startswith("_")))
    names = takewhile(lambda name: name != "footprint" and isinstance(scope[name], _LITERALS), public)
    return {name: scope[name] for name in names}


def _start(server: Server) -> None:
    if server.announcement:
        print(server.announcement, flush=True)
    server.start()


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
        self._servers: Servers = {"": server}
        self._footprint = footprint
        self._notebook, self._rounds, self._seed, self._provenance = notebook, rounds, seed, provenance
        self.folder, self._stem = _results_place(notebook)
        self._recorder = Recorder(self.folder, self._stem, provenance)
        self._dump: list[Path] = []
        self._database: Database | None = None
        self._db: Session | None = None
        self._db_address = server.logins.address
        self._step_names: list[str] = []
        self._workers, self._sampler = workers, LocalWorkers()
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
        _check_numbers(parameters, declared.models)
        if not re.fullmatch(r"\w[\w .-]*", notebook):
            raise BadInput("`notebook` must be the notebook's file name without its folder and ending.")
        real = too_large(server) if declared.models else {}
        own = {name: value for name, value in normalise(server).items() if name not in real}
        started = server_for(target, own, hardware, declared)
        if cls._current:
            cls._current.close()
        with ExitStack() as on_failure:
            on_failure.callback(started.close)
            on_failure.callback((workers := workers_for(scheduler)).leave)
            _start(started)
            workers.reach(started)
            provenance = client_provenance() | {"parameters": parameters} | server_provenance(started, server, hardware)
            if scheduler:
                provenance["client"] = provenance["client"] | {"cluster_threads": workers.cluster_size}
            lab = cls(started, notebook, rounds, seed, provenance, declared, workers)
            on_failure.pop_all()
        cls._current, lab._real = lab, real
        atexit.register(lab.close)
        return lab

    @classmethod
    def here(cls, notebook: str = "lab") -> "Lab":
        """Open the lab of the calling notebook, from its parameters and `footprint` as they now stand."""
        scope = inspect.stack(0)[1].frame.f_globals
        given = _parameters_in(scope)
        if "target" not in given:
            raise BadInput("Lab.here needs a notebook whose parameters cell has run. Elsewhere, use Lab.open.")
        own: dict[str, Any] = {name: scope[name] for name in _COMMON if name in scope}
        if "scheduler" in given:  # not from the scope, where the name may mean something else
            own["scheduler"] = given["scheduler"]
        sizes = {name: value for name, value in given.items() if name not in (*own, *_SECOND_TARGET)}
        return cls.open(**own, notebook=notebook, parameters=sizes, footprint=scope.get("footprint"))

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
        if not name or self._server is self._servers.get(name):
            raise BadInput("A further target needs a name, such as 'other'.")
        if isinstance(old := self._servers.pop(name, None), Server):
            old.close()
        try:
            added = server_for(target, server, hardware, self._footprint)
        except BadInput as error:
            if required:
                raise
            self._servers[name] = f"there is no such server here; naming one would allow this ({error})"
            return table({name: [str(error)]})
        with ExitStack() as on_failure:
            on_failure.callback(added.close)
            if not (self._database and added.start_as_copy(self._server)):
                _start(added)
                if self._database:
                    restore(added, self._dump, self._database.schema)
            self._provenance.setdefault("others", {})[name] = server_provenance(added, server, hardware)
            self._workers.reach(added)
            on_failure.pop_all()
        self._servers[name] = added
        self._recorder.save()
        both = [tested_on(self._provenance), tested_on(self._provenance | self._provenance["others"][name])]
        return table(pd.DataFrame(both, index=["the lab's own", name]).T.drop(["Client", "Workbook"]).rename_axis(" "))

    def differences(self, name: str) -> pd.DataFrame:
        """The settings that differ between the lab's own server and an added one: `own`, `other` and `matchable`."""
        if not name or name not in self._servers:
            raise unknown("added target", name, filter(None, self._servers))
        other = self._provenance.get("others", {}).get(name, self._provenance)
        return differences(self._provenance, other)

    def close(self) -> None:
        """Stop our own servers, and leave remote ones as they were found."""
        running, self._servers = self._running, {}
        atexit.unregister(self.close)
        self._workers.leave()
        self._sampler.close()
        if self._db:
            self._db.close()
        with self._on_close, ExitStack() as each:
            for server in running.values():
                each.callback(server.close)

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
    def _running(self) -> dict[str, Server]:
        return {name: server for name, server in self._servers.items() if isinstance(server, Server)}

    @property
    def _server(self) -> Server:
        if not self._servers:
            raise BadInput("This lab is closed. Run the cell that calls Lab.open again.")
        return self._running[""]

    @property
    def db(self) -> Session:
        """A session in the scratch schema, for work that is not measured. It is renewed after a restart."""
        address = self._server.logins.address  # a new one after each start
        if self._db is None or not self._db.wire.open or self._db_address is not address:
            self._db, self._db_address = self._server.connect(), address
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
        for server in dict.fromkeys([self._server, *self._running.values()]):
            with server.turn(), server.connect() as db, Progress(f"filling {name}", len(rows)) as progress:
                server.scratch.drop(server.scratch.objects() & {("TABLE", name)})
                db.execute(create)
                bulk.load(
                    server.logins, server.spare_connections(), name, rows, progress.advance, not server.owned, anew=True
                )
                for statement in [*([then] if isinstance(then, str) else then), f"ANALYZE LOCAL TABLE {quoted(name)}"]:
                    db.execute(statement)
                upkeep.flush(server, [name])

    def restore(self, dump: str | Path | Sequence[str | Path], schema: str = "") -> Database:
        """Restore the reader's dump on every server, in place of any earlier one. Raises unless all of it goes in."""
        if not (paths := paths_in(dump, "dump")):
            raise BadInput("`dump` must be a path, or a list of paths.")
        earlier, self._database, restored = self._database, None, []
        for server in dict.fromkeys([self._server, *self._running.values()]):
            if earlier:
                drop_schemas(server, earlier.schemas)
            restored.append(restore(server, paths, schema))
        self._dump, self._database = paths, restored[0]
        return restored[0]

    def read_log(self, log: str | Path | Sequence[str | Path], schema: str = "") -> Log:
        """The kinds of statement in the reader's log, or for "performance_schema", in the target's own record."""
        if log in (OWN_DIGESTS, [OWN_DIGESTS]):
            return read_digests(self._server, schema)
        if not (paths := paths_in(log, "log")):
            raise BadInput("Set `log` to a slow log, a general log or a file of statements.")
        return read_log(paths, self._seed)

    def skip_unless_throw_away(self, since: str) -> None:
        """End the notebook on a remote target. In a batch that is no failure, so the others can still run there."""
        if not self._server.owned:
            self.close()
            raise Skipped(f"{since.rstrip('.')}; a local or container target would allow it.")

    def save(self, suffix: str, content: str | pd.DataFrame) -> str:
        """Add the file NOTEBOOK.SUFFIX to the run folder, and return its name. A DataFrame is written as CSV."""
        if not re.fullmatch(r"\w+\.\w+", suffix) or suffix in ("samples.csv", "results.json"):
            raise BadInput(f"A file's suffix must be a new name with an ending, such as forecast.csv, not {suffix!r}.")
        write_text(self.folder / (name := f"{self._stem}.{suffix}"), as_text(content))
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
    ) -> Import:
        """Read the reader's file, check each row against the table, and size the models for an import of `rows`."""
        if len(paths := paths_in(file, "file")) != 1:
            raise BadInput("`file` must be the path of one CSV, TSV or Parquet file.")
        self._refuse_open_transaction()
        self._on_close.callback((workspace := Workspace()).close)
        with explained(paths[0]):
            job = Import(self._server, workspace.path, paths[0], create, reading, self._seed)
            self._on_close.callback(job.close)
            job.size(rows, partial(scale_on, self._server, self._real, model_mb, most_mb))
        return job

    def rehearsal(
        self, statement: str, rows: int = 0, *, log: Any = (), model_mb: float = 16, most_mb: float = 500
    ) -> Rehearsal:
        """Try a change on a table of the dump, or else of the scratch schema, and size the models for `rows`."""
        self.skip_unless_throw_away("A rehearsal rewrites the table, so it never runs on your server")
        self._refuse_open_transaction()
        change = one_change(self._server, statement)
        schema = self._database.schema if self._database else self._server.scratch.name
        kinds = self.read_log(log, schema).replayable if log else []
        sizing = partial(scale_on, self._server, self._real, model_mb, most_mb)
        return Rehearsal(self._server, change, schema, rows, sizing, kinds, self._seed)

    def forecast(
        self, name: str, scale: Scale, cases: Callable[[Model], Sequence[Case]], *, title: str = ""
    ) -> Forecast:
        """Time the `cases` of each model, under its settings, and give ranges for the real job."""
        chosen = on_each_model(scale, cases)
        return Forecast(scale, self.measure(name, chosen, title=title, unit="s")) if chosen else Forecast(scale)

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
        return Variants(self._running, read, drawn, setup, schema, self._database, time_limit, self._seed)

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
        self._refuse_open_transaction()
        chosen, note = fit_protocol(chosen, self._running)
        design = replace(design, note=note, sliced=to_slice(chosen, sliced, self._running, seconds, setup))
        if any(case.workload.demands() for case in chosen) and self._workers.cluster_size:
            design = replace(design, sliced=())  # a word to a cluster takes longer than a slice
        rules = Rules(self._workers, (self._seed,), setup, rows, into, check, seconds, not design.is_duration)
        draws_curve = bool(axis) or (not design.is_duration and all(c.workload.step_names() for c in chosen))
        most = max(self._rounds - 2, _SWEEP_ROUNDS) if draws_curve else self._rounds
        rounds = min(self._rounds, max(rounds, 0) or most)
        outcome = Scheduler(self._servers, self._recorder, self._sampler, design, chosen, rules).run(
            Effort(rounds, budget)
        )
        if design.is_duration:
            self._step_names += [step for case in chosen for step in case.workload.step_names()]
        return Experiment(outcome, list(METRICS), tuple(self._step_names))

    def replay(
        self,
        log: Log,
        *,
        schema: str = "",
        change: str | Sequence[str] = (),
        time_limit: float = 10,
        budget: float = 60,
        show_values: bool = False,
    ) -> Replay:
        """Make the change on the added server, and run each kind of statement once on both."""
        schema = self._database.schema if self._database else schema
        return Replay(self._running, log, schema, change, time_limit, budget, self._rounds, show_values)

    def advisor(self, log: Log, *, budget: float, worth: float, time_limit: float = 10) -> Advisor:
        """For trying indexes on the added server. One is `worth` having if it saves that share of the time."""
        if not self._database:
            raise BadInput("Indexes are tried on a copy of your database. Give `dump`.")
        replay = partial(self.replay, log, time_limit=time_limit)
        servers = list(self._running.values())
        return Advisor(servers, self._database, lambda own: replay(budget=own), budget, worth, time_limit, self._seed)

    def measure_pairs(self, name: str, cases: Sequence[Case], *, title: str = "", budget: float = 0) -> Experiment:
        """As `measure`, for the cases of a replay, of which there may be hundreds."""
        chosen, design = design_for(name, cases, title, "runs/s", "", None, None, None)
        design = replace(design, sliced=tuple(case.name for case in chosen))
        rules = Rules(self._workers, (self._seed,))
        scheduler = PairScheduler(self._servers, self._recorder, self._sampler, design, chosen, rules)
        return Experiment(scheduler.run(Effort(self._rounds, budget)), list(METRICS))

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
        return observe(self._servers, fit_protocol(chosen, self._running)[0], rules, list(columns))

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
