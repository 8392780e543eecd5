"""The reader's SQL on one server: its set-up, the variants' dry runs, and the same start for every trial."""

from collections.abc import Iterator
from contextlib import contextmanager, nullcontext
from dataclasses import dataclass
from functools import cached_property

from mysqllab.compare.tables import TableDigest, table_digest
from mysqllab.connection import catalog
from mysqllab.connection.catalog import SchemaObject
from mysqllab.connection.session import Session, quoted
from mysqllab.connection.variables import set_global, variables
from mysqllab.errors import Rejected, Unavailable
from mysqllab.inputs.admission import admit, guard_of
from mysqllab.inputs.pasted import naming
from mysqllab.inputs.reach import Reach
from mysqllab.inputs.restore import Database
from mysqllab.inputs.sql.script import Statement
from mysqllab.servers.base import Server
from mysqllab.studies.variants.agreement import Agreement
from mysqllab.studies.variants.dry_run import DryRun, DryRunner
from mysqllab.studies.variants.reading import Variant
from mysqllab.studies.variants.snapshot import Snapshot, inventory, neutral_settings, tables_among
from mysqllab.studies.variants.static_analysis import StaticAnalysis, is_one_off
from mysqllab.studies.variants.values import Values
from mysqllab.workloads import time_limit

_DRAWS = 5  # A dry run uses this many sets of values, where it can.
# What the latest testbed made, by its scratch schema. The next one drops that, so a cell can be run again.
_MADE_BEFORE: dict[str, set[SchemaObject]] = {}


@dataclass(frozen=True)
class Job:
    """What the reader asked for, which is the same on every server."""

    setup: list[Statement]
    variants: list[Variant]
    analysis: StaticAnalysis
    dump: Database | None
    existing_schema: str  # If the variants query one in place. They may then only read, within the time limit.
    time_limit: float
    seed: int


class Testbed:
    """One server's part in a job. Making it only checks that the SQL may run there. Then call `set_up`."""

    def __init__(self, target: str, server: Server, job: Job) -> None:
        self.dry_runs: dict[str, DryRun] = {}
        self.writers: set[str] = set()  # The variants that write.
        self._server = server
        self._job = job
        self._where = f" on the target “{target}”" if target else ""  # An error names any server but the main one.
        statements = {variant.name: variant.setup + variant.sql for variant in job.variants}
        self._reading_other_schemas = admit(server, job.setup, statements, read_only=bool(job.existing_schema))

        self._opening: list[str] = []  # Each connection runs these statements first.
        if job.existing_schema:
            self._opening = time_limit.read_only_session_sql(server, job.existing_schema, job.time_limit)
        self._there_before: set[SchemaObject] = set()
        self._made_by_setup: set[SchemaObject] = set()
        self._reachable_names = job.analysis.words
        self._global_settings: dict[str, str] = {}  # The value to put back, for each one that a variant changes.
        self._snapshot: Snapshot | None = None

    def set_up(self) -> None:
        """Drops what an earlier job made, and runs the shared set-up."""
        server = self._server
        catalog.drop(self._server.admin, _MADE_BEFORE.pop(server.scratch.name, set()))
        self._there_before = inventory(server)
        with self._noting_what_is_made():
            with server.connect() as db:
                if dump := self._job.dump:
                    db.execute(f"USE {quoted(dump.schema)}")
                    self._reachable_names = Reach(db, dump.schemas).of(self._reachable_names)
                self._run_setup(db)
            self._made_by_setup = inventory(server) - self._there_before
            for table in tables_among(self._made_by_setup):
                server.admin.execute(f"ANALYZE LOCAL TABLE {table}")
            if names := self._job.analysis.global_settings:
                self._global_settings = {
                    name: value for name, value in variables(server.admin).items() if name in names
                }

    def _run_setup(self, db: Session) -> None:
        for statement in self._job.setup:
            with naming(f"The set-up's {statement}{self._where}"):
                if statement in self._reading_other_schemas:  # Or INSERT … SELECT would lock the rows that it reads.
                    db.execute("SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED")
                db.execute(statement.text)
        db.execute("COMMIT")
        # The variants go on in whichever schema the set-up ended in.
        schema = db.value("SELECT DATABASE() LIMIT 1")
        if schema not in (self._server.scratch.name, None):
            self._opening = [f"USE {quoted(schema)}"]

    def fetch_values(self, values: Values) -> None:
        """Runs the SELECTs in `values`, in a session that can only read."""
        if not values.queries:
            return
        needed = {name for variant in self._job.variants for name in variant.placeholders}
        with naming("`values`"):
            for query in values.queries.values():
                guard_of(self._server).read_only(query)
            with self._server.turn(), self._server.connect() as db:
                for sql in [*self._opening, "SET SESSION TRANSACTION READ ONLY"]:
                    db.execute(sql)
                values.run_queries(db, self._job.seed, needed)

    def setup_digests(self) -> dict[str, TableDigest]:
        """A digest of each table that the set-up made, by which to tell whether two servers got the same rows."""
        digests = {}
        with self._server.connect() as db, neutral_settings(db):
            for table in tables_among(self._made_by_setup):
                digests[table.name] = table_digest(db, str(table), catalog.shown_columns(db, str(table)))
        return digests

    def now(self) -> float:
        """The server's clock, as a Unix time."""
        return float(self._server.admin.value("SELECT UNIX_TIMESTAMP(NOW(6))"))

    def dry_run_all(self, timestamp: float) -> None:
        """Gives each variant a dry run from the same state, with NOW() stopped at the timestamp."""
        server = self._server
        job = self._job
        # Of what was there before, only what the SQL can reach is watched and copied. A dump may be very large.
        reachable = {item for item in self._there_before if item.name and item.name.lower() in self._reachable_names}
        watched = self._made_by_setup | reachable
        may_write = self._may_write(watched)
        draws = self._number_of_draws(may_write)
        with self._noting_what_is_made():
            if may_write or (job.analysis.setups_write and not job.existing_schema):
                with server.connect() as db:
                    self._snapshot = Snapshot(server, db, watched)
            ignored = inventory(server) - watched
            for variant in job.variants:
                with self._cleaning_up(keep=watched | ignored), naming(f"The variant “{variant.name}”{self._where}"):
                    self.dry_runs[variant.name] = self._dry_run(variant, draws, timestamp, ignored)
            self._restore_or_discard_snapshot()

    @cached_property
    def agreement(self) -> Agreement:
        """How the dry runs compare. Ask for it only once they are done."""
        return Agreement(self.dry_runs)

    def session_setup(self, variant: Variant) -> list[str]:
        """The statements that each of a variant's connections runs first."""
        return [*self._opening, *(statement.text for statement in variant.session_setup)]

    def start_trial(self, variant: Variant, db: Session) -> None:
        """Undoes what any variant has changed, and runs this one's own set-up."""
        if self._snapshot:
            self._snapshot.restore(db)
        self.put_back_settings(db)
        for sql in [*self._opening, *(statement.text for statement in variant.setup)]:
            db.execute(sql)

    def put_back_settings(self, db: Session) -> None:
        """One variant's SET GLOBAL must not hold for the others."""
        for name, value in self._global_settings.items():
            set_global(db, name, value)

    def _may_write(self, watched: set[SchemaObject]) -> bool:
        """Whether any variant could write. Where there are stored functions, even a SELECT could."""
        job = self._job
        if job.existing_schema:
            return False
        # Only in a dump is it known which functions the SQL can reach.
        callable_objects = watched if job.dump else self._there_before | self._made_by_setup
        has_functions = any(item.type == "FUNCTION" for item in callable_objects)
        return bool(job.analysis.writers) or job.analysis.has_calls or has_functions

    def _number_of_draws(self, may_write: bool) -> int:
        """Tables can be compared only after equally many runs, so with writes all variants must bear several."""
        variants = self._job.variants
        if may_write:
            use_several = all(variant.placeholders and not is_one_off(variant) for variant in variants)
        else:
            use_several = any(variant.placeholders for variant in variants)
        return _DRAWS if use_several else 1

    def _dry_run(self, variant: Variant, draws: int, timestamp: float, ignored: set[SchemaObject]) -> DryRun:
        job = self._job
        with self._server.connect() as db:
            if not job.analysis.waits_on_clock and not job.existing_schema:
                db.execute("SET timestamp = %s", [timestamp])
            self.start_trial(variant, db)
            db.execute("SET character_set_results = utf8mb4")  # The variant's set-up may have asked for another.
            if self._snapshot and (variant.name in job.analysis.writers or self._fails_if_read_only(variant)):
                self.writers.add(variant.name)

            runner = DryRunner(self._server, db, variant, job.seed, job.analysis.user_variables)
            with time_limit.naming_time_limit(job.time_limit) if job.existing_schema else nullcontext():
                if self._snapshot:
                    runner.run_watching_tables(draws, self._snapshot, ignored, job.analysis.temporary_tables)
                else:
                    runner.run(draws)
            if variant.name in self.writers and (not variant.placeholders or is_one_off(variant)):
                runner.check_repeatable()
            return runner.record

    def _fails_if_read_only(self, variant: Variant) -> bool:
        """Only the server knows whether a function writes, even one behind a view."""
        with self._server.connect() as db:
            try:
                for sql in [*self.session_setup(variant), "SET SESSION TRANSACTION READ ONLY"]:
                    db.execute(sql)
                for sql in variant.with_values(db, self._job.seed, 0):
                    db.execute(sql)
            except (Rejected, Unavailable):
                return True
        return False

    def _restore_or_discard_snapshot(self) -> None:
        """After the dry runs, the snapshot is needed only if they showed that something writes."""
        if not self._snapshot:
            return
        if self.writers or self._job.analysis.setups_write:
            with self._server.connect() as db:
                self._snapshot.restore(db)
        else:
            catalog.drop(self._server.admin, set(self._snapshot.copies.values()))
            self._snapshot = None

    @contextmanager
    def _cleaning_up(self, keep: set[SchemaObject]) -> Iterator[None]:
        """Afterwards, drops whatever else a variant made, and has the snapshot do so before every trial."""
        try:
            yield
        finally:
            leftovers = inventory(self._server) - keep
            catalog.drop(self._server.admin, leftovers)
            self.put_back_settings(self._server.admin)
        if self._snapshot:
            self._snapshot.leftovers |= leftovers

    @contextmanager
    def _noting_what_is_made(self) -> Iterator[None]:
        """Takes the server's turn, and afterwards notes all that this job has made, even if the SQL failed."""
        with self._server.turn():
            try:
                yield
            finally:
                _MADE_BEFORE[self._server.scratch.name] = inventory(self._server) - self._there_before
