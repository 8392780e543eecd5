"""The plans for carrying out a statement: each algorithm that the server accepts, safer steps, or chunks."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace

from mysqllab.connection import catalog
from mysqllab.connection.session import Session, quoted
from mysqllab.errors import Rejected, Unavailable
from mysqllab.inputs.table_model import TableModel
from mysqllab.servers.base import Server
from mysqllab.studies.migrations.change import RowChange, SchemaChange
from mysqllab.studies.migrations.scratch import empty_twin
from mysqllab.studies.migrations.violations import on_twin, orphan_condition, parent_of

ONE_STATEMENT = "one statement"
IN_STEPS = "online, in steps"
PROCEDURE = "change_in_chunks"
# In the order in which the server prefers them.
_LOCKS_BY_ALGORITHM = {"INSTANT": [""], "INPLACE": ["NONE", "SHARED", "EXCLUSIVE"], "COPY": ["SHARED", "EXCLUSIVE"]}
# The server cannot use the algorithm, or cannot use it with that lock.
_REFUSALS = (1845, 1846)
_CHUNKS = """CREATE PROCEDURE {procedure}() BEGIN
  DECLARE chunk_first, chunk_next {key_type};
  SET chunk_first = (SELECT MIN({key}) FROM {table});
  WHILE chunk_first IS NOT NULL DO
    SET chunk_next = (SELECT {key} FROM {table} WHERE {key} > chunk_first ORDER BY {key} LIMIT {skip}, 1);
    IF chunk_next IS NULL THEN
      {last};
    ELSE
      {chunk};
    END IF;
    SET chunk_first = chunk_next;
  END WHILE;
END"""
# A subquery that returns a second row is an error, which stops a script where a mere result would go unread.
_ORPHAN_CHECK = """-- This fails, with error 1242, if a row has no parent.
SELECT (SELECT 'none' UNION ALL SELECT 'some' FROM {child} AS child WHERE {condition} LIMIT 2) AS orphans"""
_CHUNKS_CAUTION = (
    "Each chunk commits by itself, and sees what the earlier ones did. If the script stops half-way, run it again "
    "only if the statement is idempotent."
)
_STEPS_CAUTION = (
    "The server does not check the existing rows for the new foreign key, so the script does. If it stops half-way, go "
    "on from the step that failed. If the application can write an orphan meanwhile, run the check again at the end."
)


@dataclass(frozen=True)
class Plan:
    name: str
    statements: tuple[str, ...] = ()
    blocks: bool = False  # writers wait for as long as it takes
    rebuilds: bool = False
    grows: bool = True  # its time grows with the table
    procedure: str = ""  # the CREATE PROCEDURE for a statement that calls one
    caution: str | None = None
    refusal: str = ""  # why it cannot be used
    # Where the statement is part of a longer migration, the scripts of what comes before and after it.
    before: str = ""
    after: str = ""

    @property
    def script(self) -> str:
        """What to give to the mysql client."""
        return self.before + self.own_script + self.after

    @property
    def own_script(self) -> str:
        """The script without the rest of the migration."""
        text = "".join(f"{statement};\n" for statement in self.statements)
        if self.procedure:
            text = (
                f"DROP PROCEDURE IF EXISTS {PROCEDURE};\nDELIMITER //\n{self.procedure}//\nDELIMITER ;\n"
                f"SET autocommit = 1;\n{text}DROP PROCEDURE {PROCEDURE};\n"
            )
        return text

    def run(self, db: Session) -> None:
        for statement in self.statements:
            db.execute(statement)


def run_with(db: Session, change: SchemaChange, algorithm: str, lock: str = "") -> Plan:
    """Run the statement with this algorithm, and unless one is given, with the weakest lock that the server allows.

    If the server refuses the algorithm, nothing has changed, and the plan says why. Any other error is raised.
    """
    indexes_before = catalog.innodb_index_ids(db)
    refusal = ""
    for tried_lock in [lock] if lock else _LOCKS_BY_ALGORITHM[algorithm]:
        statement = change.using(algorithm, tried_lock)
        try:
            db.execute(statement)
        except Rejected as error:
            # INSTANT reads no row, so if it fails for a reason of the statement's, the next algorithm will too.
            if error.code not in _REFUSALS and algorithm != "INSTANT":
                raise
            # With no row read, the server's message quotes no value.
            refusal = error.server_message.partition(" Try ")[0] or str(error)
            continue
        # An index gets a new id each time that it is built, so the ids tell what the server really did.
        indexes_after = catalog.innodb_index_ids(db)
        builds = algorithm == "COPY" or bool(indexes_after.keys() - indexes_before.keys())
        lost_rows_index = any(indexes_before[gone] for gone in indexes_before.keys() - indexes_after.keys())
        return Plan(
            algorithm,
            (statement,),
            blocks=builds and tried_lock not in ("", "NONE"),
            rebuilds=algorithm == "COPY" or (builds and lost_rows_index),
            grows=builds,
        )
    return Plan(algorithm, refusal=refusal)


def run_as_written(db: Session, change: SchemaChange) -> Plan:
    """Run the statement, and find out which algorithm and lock the server chooses for it.

    The server does not say. But it takes the first that it can use, so they are asked for in its own order.
    """
    algorithms = list(_LOCKS_BY_ALGORITHM)
    if change.algorithm:
        algorithms = [change.algorithm]
    elif db.value("SELECT @@old_alter_table"):
        algorithms = ["COPY"]
    for algorithm in algorithms:
        plan = run_with(db, change, algorithm, change.lock)
        if not plan.refusal:
            return plan
    return plan


def each_algorithm(db: Session, change: SchemaChange, make_empty_table: Callable[[], None]) -> Iterator[Plan]:
    for algorithm in _LOCKS_BY_ALGORITHM:
        make_empty_table()
        try:
            yield run_with(db, change, algorithm)
        except (Rejected, Unavailable) as error:
            yield Plan(algorithm, refusal=str(error))


def online_form(server: Server, table: TableModel, change: SchemaChange, default_schema: str) -> Plan | None:
    """Another way to the same table that lets writers through, if an empty twin of the table shows that there is one.

    A new foreign key makes the server copy the table, unless foreign_key_checks is off. So it is added in a step of
    its own, after a check for orphans that takes no lock. Any other statement may only have asked for a worse
    algorithm or lock than it needs.
    """
    if change.renamed_to:
        return None
    unforced = replace(change, algorithm="", lock="")
    steps = [unforced]
    if change.foreign_key_clauses:
        steps = [unforced.only(clauses) for clauses in (change.other_clauses, change.foreign_key_clauses) if clauses]
    plans = []
    with empty_twin(server, table) as db:
        db.execute("SET sql_mode = 'STRICT_ALL_TABLES'")  # Making a column NOT NULL is online only in strict mode.
        for step in steps:
            keys_before = TableModel.read(db, table.name).definition.keys
            try:
                plan = run_as_written(db, on_twin(step))
            except (Rejected, Unavailable):
                return None
            if plan.refusal or plan.blocks:
                return None
            lock = "" if plan.name == "INSTANT" else "NONE"
            plans.append(replace(plan, statements=(step.using(plan.name, lock),)))
        foreign_keys = TableModel.read(db, table.name).definition.of_kind("FOREIGN")
    if not change.foreign_key_clauses:
        return plans[0]

    *first_steps, add_keys = (plan.statements[0] for plan in plans)
    orphan_checks = [
        _ORPHAN_CHECK.format(
            child=change.written_table,
            condition=orphan_condition(key, parent_of(key, change.table).in_sql(default_schema)),
        )
        for key in foreign_keys
        if key not in keys_before
    ]
    return Plan(
        IN_STEPS,
        (*first_steps, *orphan_checks, "SET foreign_key_checks = 0", add_keys, "SET foreign_key_checks = 1"),
        rebuilds=any(plan.rebuilds for plan in plans),
        caution=_STEPS_CAUTION,
    )


def one_statement(table: TableModel, change: RowChange) -> Plan:
    """It keeps every row that it has read locked until it commits, unless it names its few rows by a unique key."""
    unique_keys = [key for key in table.definition.keys if key.is_unique and key.is_plain]
    is_by_key = any(all(name.lower() in change.pinned for name in key.columns) for key in unique_keys)
    scans = change.joins or not is_by_key
    return Plan(ONE_STATEMENT, (change.text,), blocks=scans, grows=scans)


def in_chunks(table: TableModel, change: RowChange, size: int) -> Plan:
    """A procedure that walks along the first column of the primary key, and commits after every `size` rows."""
    name = f"chunks of {size:,}"
    if not table.clustered:
        return Plan(name, refusal="the table has no primary key to split it by")
    column = table.fields[table.clustered.columns[0]]
    if column.name.lower() in change.assigned:
        return Plan(name, refusal="it changes the primary key, so a row could be changed twice")
    if column.data_type in ("enum", "set"):
        return Plan(name, refusal="the primary key starts with an ENUM, which sorts by position but compares as text")
    key_type = column.column_type
    if column.charset:
        key_type += f" CHARSET {column.charset} COLLATE {column.collation}"
    key = quoted(column.name)
    key_in_statement = f"{change.alias}.{key}" if change.joins else key
    procedure = _CHUNKS.format(
        procedure=PROCEDURE,
        key_type=key_type,
        key=key,
        table=change.written_table,
        skip=size - 1,
        last=change.within(f"{key_in_statement} >= chunk_first"),
        chunk=change.within(f"{key_in_statement} >= chunk_first AND {key_in_statement} < chunk_next"),
    )
    return Plan(name, (f"CALL {PROCEDURE}()",), procedure=procedure, caution=_CHUNKS_CAUTION)
