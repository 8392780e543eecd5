"""The catalog's records, against a schema that has one of everything."""

import pytest

from mysqllab.connection import catalog, variables
from mysqllab.connection.catalog import ForeignKey, IndexPart, SchemaObject
from mysqllab.inputs.reach import Reach

SCHEMA = "cat`s 100%"
SETUP = [
    "CREATE TABLE parent (a INT, b INT, PRIMARY KEY (a, b)) COMMENT 'marked'",
    """CREATE TABLE child (
        id INT AUTO_INCREMENT PRIMARY KEY, a INT, b INT NOT NULL, name VARCHAR(20) CHARSET utf8mb4 DEFAULT 'x',
        price DECIMAL(8, 2), size ENUM('it''s', 'large'), twice INT AS (id2 * 2) STORED, id2 INT,
        UNIQUE by_name (name(5), a), FULLTEXT words (name),
        CONSTRAINT up FOREIGN KEY (b, a) REFERENCES parent (a, b) ON DELETE CASCADE ON UPDATE RESTRICT)""",
    "CREATE TABLE audit (id INT) ENGINE = MyISAM",
    "CREATE TRIGGER second AFTER INSERT ON child FOR EACH ROW CALL note()",
    "CREATE TRIGGER third AFTER INSERT ON child FOR EACH ROW PRECEDES second SET @x = 1",
    "CREATE PROCEDURE note() SQL SECURITY INVOKER INSERT INTO audit VALUES (1)",
    "CREATE VIEW parents AS SELECT a FROM parent",
    "CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DISABLE DO DELETE FROM audit",
]


@pytest.fixture(scope="module")
def db(host):
    host.admin.execute(f"CREATE DATABASE IF NOT EXISTS {host.scratch.name}")  # a test of `clean` may have dropped it
    with host.connect() as db:
        db.execute("CREATE DATABASE `cat``s 100%`")
        db.execute("USE `cat``s 100%`")
        for statement in SETUP:
            db.execute(statement)
        yield db
        db.execute("DROP DATABASE `cat``s 100%`")


def test_schemas_and_tables(db):
    assert SCHEMA in catalog.user_schemas(db)
    assert "mysql" in set(catalog.schemas(db)) - set(catalog.user_schemas(db))
    assert catalog.schemas_with_table(db, "parent", "marked") == [SCHEMA]
    found = [(table.name, table.engine, table.is_transactional) for table in catalog.tables(db, SCHEMA)]
    assert found == [("audit", "MyISAM", False), ("child", "InnoDB", True), ("parent", "InnoDB", True)]
    assert catalog.table(db, "parent").data_bytes == db.size("parent") == 16384
    assert catalog.table(db, "parents") is None
    assert catalog.tables(db) == []
    assert any(name.endswith("/parent") and size > 0 for name, size in catalog.file_sizes(db).items())
    assert set(catalog.innodb_index_ids(db).values()) == {True, False}


def test_columns(db):
    columns = {column.name: column for column in catalog.columns(db, "child")}
    assert list(columns) == ["id", "a", "b", "name", "price", "size", "twice", "id2"]
    assert [name for name, column in columns.items() if column.is_required] == ["b"]
    assert columns["id"].is_auto_increment
    assert (columns["name"].length, columns["name"].octets, columns["name"].default) == (20, 80, "x")
    assert (columns["price"].data_type, columns["price"].precision, columns["price"].scale) == ("decimal", 8, 2)
    assert columns["size"].labels == ["it's", "large"]
    assert columns["twice"].is_generated
    assert "id2" in columns["twice"].expression
    for shown in catalog.shown_columns(db, "child"):
        for name in ("data_type", "column_type", "charset", "collation", "nullable", "default", "extra"):
            assert getattr(shown, name) == getattr(columns[shown.name], name)
    db.execute("CREATE TEMPORARY TABLE brief (n INT UNSIGNED)")
    assert [column.data_type for column in catalog.shown_columns(db, "brief")] == ["int"]


def test_keys(db):
    indexes = {index.name: index for index in catalog.indexes(db, "child")}
    assert next(iter(indexes)) == "PRIMARY"
    assert indexes["by_name"].parts == (IndexPart("name", 5), IndexPart("a"))
    assert [name for name, index in indexes.items() if index.unique] == ["PRIMARY", "by_name"]
    assert [name for name, index in indexes.items() if not index.is_plain] == ["words"]
    expected = ForeignKey(SCHEMA, "child", "up", SCHEMA, "parent", "RESTRICT", "CASCADE", ("b", "a"), ("a", "b"))
    assert catalog.foreign_keys(db, SCHEMA) == [expected]
    assert catalog.histograms(db, "parent") == {}


def test_programs_and_what_they_reach(db):
    programs = catalog.programs(db, SCHEMA)
    assert [program.name for program in programs] == ["parents", "third", "second", "note", "nightly"]
    assert (programs[2].table, programs[2].event, programs[2].body) == ("child", "INSERT", "CALL note()")
    assert programs[3].security == "INVOKER"
    objects = catalog.objects(db, SCHEMA, "missing")
    assert sorted(item.type for item in objects) == ["DATABASE", "EVENT", "PROCEDURE", *["TABLE"] * 3, "VIEW"]
    for item in {*objects, SchemaObject("TRIGGER", SCHEMA, "second")}:
        assert catalog.create_statement(db, item).sql.startswith("CREATE")
    reach = Reach(db, [SCHEMA])
    assert {"parent", "child", "note", "audit"} <= reach.of(["parents"])
    assert reach.of(["audit"]) == {"audit"}


def test_the_state_of_the_server(db):
    (mine,) = (process for process in variables.processes(db) if process.id == db.wire.thread_id())
    assert (mine.schema, mine.command) == (SCHEMA, "Query")
    assert variables.innodb_metric(db, "trx_rseg_history_len") >= 0
    assert variables.innodb_metric(db, "no such") is None
    assert "Trx id counter" in variables.innodb_status(db)
