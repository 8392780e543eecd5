"""What a migration does to a database's values, stored programs and writers."""

import json
import random
from contextlib import closing, contextmanager
from dataclasses import asdict

import pytest
from support import running

from mysqllab.errors import BadInput
from mysqllab.inputs.sql.script import Script
from mysqllab.studies.migrations.apply import apply_migration
from mysqllab.studies.migrations.checks import check_statements
from mysqllab.studies.migrations.views import doubts, harms, statements_table

NUMBERS = "WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})"
SHOP = f"""
CREATE TABLE shop (id INT PRIMARY KEY);
INSERT INTO shop VALUES (0), (1), (2);
CREATE TABLE t (
  id INT PRIMARY KEY, label VARCHAR(40), other VARCHAR(40), price DECIMAL(6, 2), flag INT, seen DATETIME(3),
  size ENUM('s', 'm', 'l'), spare INT, twice DECIMAL(8, 2) AS (id * 2) STORED);
INSERT INTO t (id, label, other, price, flag, seen, size) {NUMBERS.format(100)}
  SELECT i, CONCAT('SECRET', i), IF(i % 10, CONCAT('é', i), '日本'), i / 4, i % 2,
  '2020-01-01' + INTERVAL i * 250000 MICROSECOND, i % 3 + 1 FROM n;
"""
KEYLESS = "CREATE TABLE k AS SELECT flag, price, size FROM t UNION ALL SELECT flag, price, size FROM t;"
PARTITIONED = """
CREATE TABLE p (id INT PRIMARY KEY) PARTITION BY RANGE (id) (
  PARTITION low VALUES LESS THAN (31), PARTITION high VALUES LESS THAN MAXVALUE);
INSERT INTO p SELECT id FROM t; CREATE TABLE old_p (id INT PRIMARY KEY);"""
CHILD = """CREATE TABLE child (t INT, FOREIGN KEY (t) REFERENCES t (id) ON DELETE CASCADE);
INSERT INTO child SELECT id FROM t WHERE id <= 10;"""
LENIENT = "SET sql_mode = '';"


@pytest.fixture(scope="module")
def server(private_folders):
    options = {"sync_binlog": 0, "innodb_flush_log_at_trx_commit": 0, "log_bin_trust_function_creators": "ON"}
    with running(options=options) as started:
        yield started


def run(server, sql):
    with server.connect() as db:
        db.execute("USE shop")
        return [db.rows(statement.text) for statement in Script().split(sql)]


def reset(server, more=""):
    server.admin.execute("DROP DATABASE IF EXISTS shop")
    server.admin.execute("CREATE DATABASE shop CHARACTER SET utf8mb4")
    run(server, SHOP + more)


@pytest.fixture
def migrate(server):
    def apply(sql, more="", **options):
        reset(server, more)
        reports = apply_migration(server, "shop", Script().split(sql), **options)
        everything = json.dumps([asdict(report) for report in reports])
        everything += repr([harms(reports), doubts(reports), statements_table(reports)])
        assert "SECRET" not in everything
        return reports

    return apply


def losses(reports):
    assert not [report.error for report in reports if report.error]
    return {(c.table, c.column, c.kind): c.count for report in reports for c in report.losses}


# The SELECT of each of these finds exactly the rows.
ALTERS = [
    ("ALTER TABLE t DROP COLUMN label, ADD COLUMN label VARCHAR(40)", "", {("t", "label", "lost"): 100}),
    ("ALTER TABLE t DROP label, RENAME COLUMN other TO label", "", {("t", "label", "lost"): 100}),
    ("ALTER TABLE t DROP flag, ADD flag INT AS (id % 2)", "", {("t", "flag", "lost"): 100}),
    ("ALTER TABLE t CHANGE price cost DECIMAL(6, 1)", "", {("t", "price", "altered"): 50}),
    ("ALTER TABLE t MODIFY price INT", "", {("t", "price", "altered"): 75}),
    ("ALTER TABLE t MODIFY seen DATETIME", "", {("t", "seen", "altered"): 75}),
    (LENIENT + "ALTER TABLE t MODIFY seen DATE", "", {("t", "seen", "altered"): 100}),
    (LENIENT + "ALTER TABLE t MODIFY label VARCHAR(7)", "", {("t", "label", "altered"): 91}),
    (LENIENT + "ALTER TABLE t CONVERT TO CHARACTER SET latin1", "", {("t", "other", "altered"): 10}),
    (LENIENT + "ALTER TABLE t MODIFY size ENUM('s', 'm')", "", {("t", "size", "altered"): 33}),
    (
        LENIENT + "ALTER TABLE t MODIFY flag INT NOT NULL",
        "UPDATE t SET flag = NULL WHERE id < 9;",
        {("t", "flag", "altered"): 8},
    ),
    ("ALTER TABLE t MODIFY size INT", "", {("t", "size", "altered"): 100}),
    ("ALTER TABLE t MODIFY label BINARY(9)", "", {("t", "label", "altered"): 99}),
    ("ALTER TABLE t MODIFY twice DECIMAL(8, 2) AS (id * 3) STORED", "", {("t", "twice", "altered"): 100}),
    ("ALTER TABLE k MODIFY price DECIMAL(6, 1)", KEYLESS, {("k", "price", "altered"): 100}),
    (
        "ALTER TABLE d MODIFY id DECIMAL(6, 1)",
        "CREATE TABLE d (id DECIMAL(6, 2) PRIMARY KEY, flag INT) SELECT price AS id, flag FROM t;",
        {("d", "id", "altered"): 50},
    ),
    (
        "ALTER TABLE shop DROP PRIMARY KEY, DROP id, ADD id SERIAL PRIMARY KEY",
        "ALTER TABLE shop ADD name INT;",
        {("shop", "id", "lost"): 3},
    ),
    ("ALTER TABLE p DROP PARTITION low", PARTITIONED, {("p", "", "deleted"): 30}),
    ("ALTER TABLE p TRUNCATE PARTITION high", PARTITIONED, {("p", "", "deleted"): 70}),
    ("ALTER TABLE shop COMMENT 'x' ENGINE=BLACKHOLE", "", {("shop", "", "deleted"): 3}),
    ("TRUNCATE t", "", {("t", "", "deleted"): 100}),
    ("DROP TABLE t; CREATE TABLE t (id INT)", "", {("t", "", "deleted"): 100}),
    ("DELETE FROM k WHERE flag = 1", KEYLESS, {("k", "", "deleted"): 100}),
    ("UPDATE t SET flag = 1 - flag", "", {("t", "flag", "altered"): 100}),
    ("UPDATE t SET id = id + 1000 WHERE id > 90", "", {("t", "id", "altered"): 10}),
    ("BEGIN; UPDATE t SET label = NULL WHERE id <= 7; COMMIT", "", {("t", "label", "lost"): 7}),
    ("LOCK TABLES t WRITE; ALTER TABLE t DROP flag; UNLOCK TABLES", "", {("t", "flag", "lost"): 100}),
    ("SET @s = 'ALTER TABLE t DROP flag'; PREPARE s FROM @s; EXECUTE s", "", {("t", "flag", "lost"): 100}),
    ("CREATE PROCEDURE go() ALTER TABLE t DROP flag; CALL go()", "", {("t", "flag", "lost"): 100}),
    ("UPDATE t JOIN shop ON shop.id = t.id SET t.flag = 7", "", {("t", "flag", "altered"): 2}),
]


@pytest.mark.parametrize(("sql", "more", "expected"), ALTERS, ids=[case[0] for case in ALTERS])
def test_each_lost_or_altered_value_is_counted_and_can_be_found(server, migrate, sql, more, expected):
    reports = migrate(sql, more)
    assert losses(reports) == expected
    (harm,) = harms(reports)
    reset(server, more)
    assert len(run(server, harm.sql)[0]) == harm.count


COPY_AND_SWAP = """CREATE TABLE new LIKE t; {}
INSERT INTO new (id, label, other, price, flag, seen, size) SELECT id, label, other, price, flag, seen, size FROM t;
RENAME TABLE t TO old, new TO t; DROP TABLE old"""
COPY_COLUMN = "ALTER TABLE t ADD cost DECIMAL(9, 3); UPDATE t SET cost = {}; ALTER TABLE t DROP price;"


@pytest.mark.parametrize(
    ("sql", "more", "expected"),
    [
        ("DELETE FROM t WHERE id > 5", CHILD, {("t", "", "deleted"): 95, ("child", "", "deleted"): 5}),
        (COPY_COLUMN.format("ROUND(price)"), "", {("t", "price", "lost"): 75}),
        (COPY_COLUMN.format("price") + "ALTER TABLE t DROP cost", "", {("t", "cost", "lost"): 100}),
        (COPY_AND_SWAP.format("ALTER TABLE new MODIFY price DECIMAL(6, 1);"), "", {("old", "price", "altered"): 50}),
        ("ALTER TABLE t DROP spare, ADD spare INT DEFAULT 1", "UPDATE t SET spare = 1;", {("t", "spare", "lost"): 100}),
        ("ALTER TABLE t DROP spare", "UPDATE t SET spare = flag;", {("t", "spare", "lost"): 100}),
        ("REPLACE INTO t (id, flag) VALUES (1, 0), (500, 0)", "UPDATE t SET label = NULL, other = NULL, seen = NULL, "
         "size = NULL;", {("t", "flag", "altered"): 1, ("t", "price", "lost"): 1}),
        (
            "INSERT INTO shop VALUES (5)",
            "CREATE TRIGGER counts AFTER INSERT ON shop FOR EACH ROW UPDATE t SET flag = 9 WHERE id = NEW.id;",
            {("t", "flag", "altered"): 1},
        ),
        (
            "UPDATE t SET spare = 1",
            "ALTER TABLE t ADD at DATETIME DEFAULT '2001-01-01' ON UPDATE CURRENT_TIMESTAMP;",
            {("t", "at", "altered"): 100},
        ),
        ("DROP DATABASE shop", "", {("t", "", "deleted"): 100, ("shop", "", "deleted"): 3}),
    ],
)  # fmt: skip
def test_losses_are_followed_through_statements_triggers_and_cascades(migrate, sql, more, expected):
    assert losses(migrate(sql, more)) == expected


@pytest.mark.parametrize(
    ("sql", "more"),
    [
        ("ALTER TABLE t CHANGE label other VARCHAR(50), CHANGE other label VARCHAR(50)", ""),
        ("ALTER TABLE t RENAME COLUMN LABEL TO name, ADD label INT, MODIFY flag BIGINT FIRST, RENAME TO u", ""),
        ("ALTER TABLE t MODIFY price DECIMAL(9, 4), MODIFY seen DATETIME(6), MODIFY flag VARCHAR(9)", ""),
        ("ALTER TABLE t MODIFY size ENUM('xs', 'l', 'm', 's'), MODIFY other TEXT CHARSET utf16", ""),
        ("ALTER TABLE t DROP PRIMARY KEY, ADD PRIMARY KEY (label), MODIFY id BIGINT", ""),
        ("ALTER TABLE t DROP twice, DROP spare", ""),
        ("ALTER TABLE k MODIFY price DOUBLE, ORDER BY size", KEYLESS),
        ("ALTER TABLE p REORGANIZE PARTITION low, high INTO (PARTITION one VALUES LESS THAN MAXVALUE)", PARTITIONED),
        ("ALTER TABLE p EXCHANGE PARTITION low WITH TABLE old_p", PARTITIONED),
        ("RENAME TABLE t TO swap, shop TO t, swap TO shop", ""),
        ("UPDATE t SET spare = id; INSERT INTO shop VALUES (9)", ""),
        ("ALTER TABLE t ADD n INT DEFAULT 0; UPDATE t SET n = id; ALTER TABLE t DROP n", ""),
        ("CREATE TABLE work SELECT * FROM t; DELETE FROM work WHERE flag; DROP TABLE work", ""),
        (COPY_COLUMN.format("price") + "ALTER TABLE t RENAME COLUMN cost TO price", ""),
        (COPY_AND_SWAP.format(""), ""),
        ("CREATE TABLE labels SELECT id, label FROM t; ALTER TABLE t DROP label", ""),
        ("CREATE PROCEDURE go() ALTER TABLE t RENAME COLUMN flag TO mark; CALL go(); DROP PROCEDURE go", ""),
    ],
)
def test_values_that_only_move_raise_no_alarm(migrate, sql, more):
    reports = migrate(sql, more)
    assert not harms(reports) and not doubts(reports)


@pytest.mark.parametrize("seed", range(6))
def test_in_any_shuffle_of_names_exactly_the_dropped_columns_are_lost(migrate, seed):
    draw = random.Random(seed)
    names = ["a", "b", "c", "d", "e"]
    columns = ", ".join(f"id * {factor} AS {name}" for factor, name in enumerate(names, 1))
    dropped = draw.sample(names, draw.randrange(3))
    clauses = [
        f"DROP {old}, ADD {new} INT" if old in dropped else f"CHANGE {old} {new} DECIMAL(9, 2)"
        for old, new in zip(names, draw.sample(names, len(names)), strict=True)
    ]
    draw.shuffle(clauses)
    reports = migrate(f"ALTER TABLE wide {', '.join(clauses)}", f"CREATE TABLE wide SELECT {columns} FROM t;")
    assert losses(reports) == {("wide", name, "lost"): 100 for name in dropped}


PROGRAMS = """
CREATE TABLE log (what VARCHAR(40), n INT);
CREATE VIEW labels AS SELECT id, label FROM t;
CREATE TRIGGER noted AFTER INSERT ON t FOR EACH ROW INSERT INTO log (what) VALUES (NEW.other);
CREATE PROCEDURE mark(IN flag INT, most INT) BEGIN
  DECLARE found, total INT DEFAULT 0;
  DECLARE each_one CURSOR FOR SELECT seen FROM t LIMIT most;
  IF (SELECT COUNT(size) FROM t WHERE id > found) THEN UPDATE t SET flag = flag WHERE id = most; END IF;
  SELECT COUNT(*) INTO total FROM shop;
END;
CREATE FUNCTION cost(n INT) RETURNS INT READS SQL DATA RETURN (SELECT price FROM t WHERE id = n);
CREATE PROCEDURE dynamic() BEGIN SET @q = 'SELECT spare FROM t'; PREPARE q FROM @q; EXECUTE q; END;
CREATE EVENT nightly ON SCHEDULE EVERY 1 DAY DISABLE DO INSERT INTO log VALUES (cost(1), 1);
CREATE PROCEDURE rotten() SELECT nothing FROM t;
"""


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("ALTER TABLE t RENAME COLUMN other TO name", {"trigger noted"}),
        ("ALTER TABLE t RENAME COLUMN label TO name", {"view labels"}),
        ("ALTER TABLE t RENAME COLUMN flag TO name", {"procedure mark"}),
        ("ALTER TABLE t RENAME COLUMN seen TO name", {"procedure mark"}),
        ("ALTER TABLE t RENAME COLUMN size TO name", {"procedure mark"}),
        ("ALTER TABLE t RENAME COLUMN price TO name", {"function cost"}),
        ("ALTER TABLE t DROP spare", {"procedure dynamic"}),
        ("RENAME TABLE shop TO store", {"procedure mark"}),
        ("ALTER TABLE log ADD more INT", {"event nightly"}),
        ("ALTER TABLE log MODIFY n INT NOT NULL", {"trigger noted"}),
        ("DROP FUNCTION cost", {"event nightly"}),
        ("CREATE PROCEDURE wrong(n INT) SELECT missing FROM t WHERE id = n", {"procedure wrong"}),
        (COPY_AND_SWAP.format(""), {"trigger noted"}),
        ("ALTER TABLE t ADD found INT, ADD INDEX (label); DROP TRIGGER noted", set()),
        ("ALTER TABLE t RENAME COLUMN label TO name; ALTER VIEW labels AS SELECT id, name AS label FROM t", set()),
        (
            "CREATE PROCEDURE fine(n INT) BEGIN CREATE TEMPORARY TABLE work (a INT); "
            "INSERT INTO work SELECT id FROM t WHERE id = EXTRACT(DAY FROM n); END",
            set(),
        ),
    ],
)
def test_what_is_left_broken_is_named(migrate, sql, expected):
    reports = migrate(sql, PROGRAMS)
    assert not any(report.error for report in reports)
    assert {f"{item.kind} {item.name}" for report in reports for item in report.broken} == expected


def test_a_broken_object_is_blamed_on_the_statement_that_broke_it(migrate):
    reports = migrate("ALTER TABLE t ADD a INT; ALTER TABLE t DROP other; ALTER TABLE t ADD b INT", PROGRAMS)
    assert [len(report.broken) for report in reports] == [0, 1, 0]
    (report,) = migrate("ALTER TABLE t DROP price", PROGRAMS)
    assert "Unknown column 'price'" in report.broken[0].error


def test_what_an_update_asks_for_is_intended_unless_the_server_cuts_it(migrate):
    reports = migrate("UPDATE t SET price = price / 7; UPDATE IGNORE t SET label = REPEAT('x', 99)")
    assert [harm.intended for harm in harms(reports)] == [True, False]


def test_a_failure_counts_the_rows_in_the_way_and_stops_the_migration(server, migrate):
    more = "UPDATE t SET label = 'SECRET' WHERE id <= 5;"
    failed, skipped = migrate(
        "ALTER TABLE t ADD UNIQUE (label), ADD CONSTRAINT low CHECK (id < 99); DROP TABLE t", more
    )
    assert failed.error and not skipped.ran
    found = {violation.what: violation.count for violation in failed.violations}
    assert found == {"duplicates of (label)": 4, "rows that fail the check low": 2}
    assert [len(run(server, violation.select)[0]) for violation in failed.violations] == [1, 2]


def test_orphans_are_counted_where_the_server_does_not_look(migrate):
    reports = migrate("SET foreign_key_checks = 0; ALTER TABLE t ADD FOREIGN KEY (id) REFERENCES shop (id)")
    assert [(harm.kind, harm.count) for harm in harms(reports)] == [("data", 98)]


def test_each_statement_has_the_algorithm_that_the_server_chooses(migrate):
    reports = migrate(
        "ALTER TABLE t ADD a INT; CREATE INDEX i ON t (a); ALTER TABLE t MODIFY a BIGINT;"
        "ALTER TABLE t ADD INDEX (flag), LOCK=SHARED; UPDATE t SET a = 1 WHERE id = 5; UPDATE t SET a = 2"
    )
    assert [report.algorithm for report in reports] == ["INSTANT", "INPLACE", "COPY", "INPLACE", "", ""]
    assert [report.blocks for report in reports] == [False, False, True, True, False, True]
    assert [report.safer for report in reports if report.safer] == [
        "ALTER TABLE t ALGORITHM=INPLACE, LOCK=NONE, ADD INDEX (flag);\n"
    ]


def test_a_new_foreign_key_has_a_safer_form_that_gives_the_same_table(server, migrate):
    add_key = "ADD CONSTRAINT to_shop FOREIGN KEY (`{}`) REFERENCES `shop`(`id`)"
    (report,) = migrate(f"ALTER TABLE `t` ADD COLUMN `shop_id` int NULL , {add_key.format('shop_id')}")
    assert report.blocks
    definition = run(server, "SHOW CREATE TABLE t")
    reports = migrate(report.safer)
    assert [report.algorithm for report in reports if report.algorithm] == ["INSTANT", "INPLACE"]
    assert not any(report.blocks for report in reports) and not harms(reports)
    assert run(server, "SHOW CREATE TABLE t") == definition

    (report,) = migrate(f"ALTER TABLE t {add_key.format('flag')}")
    assert migrate(report.safer, "UPDATE t SET flag = 7 WHERE id < 4;")[0].error_code == 1242


def test_a_programs_row_by_row_writes_are_judged_together(migrate):
    writes = "".join(f"UPDATE t SET name = 'SECRET{n}', flag = 0 WHERE id = {n};" for n in range(1, 101))
    sql = f"ALTER TABLE t ADD name TEXT; SET autocommit = 0; {writes} COMMIT; UPDATE t SET spare = LENGTH('SECRET')"
    reports = migrate(sql, show_literals=False, rows={"t": 10**9})
    assert [report.count for report in reports] == [1, 100, 1]
    assert {(c.column, c.kind, c.count) for c in reports[1].changes} == {
        ("name", "filled", 100),
        ("flag", "altered", 50),
    }
    assert reports[1].stalls


@pytest.mark.parametrize(
    ("sql", "more", "doubt"),
    [
        ("ALTER TABLE t DROP spare", "", "empty in the dump"),
        ("CREATE TABLE copy SELECT * FROM t", "", "no scale model"),
        ("ALTER TABLE t MODIFY flag BIGINT", "DELETE FROM t;", "no rows of t"),
    ],
)
def test_what_a_sample_cannot_show_is_unknown(migrate, sql, more, doubt):
    assert doubt in migrate(sql, more, rows={"t": 10**6})[0].unknown


def test_only_a_statement_that_is_not_instant_is_forecast(server, migrate):
    more = f"INSERT INTO shop {NUMBERS.format(900)} SELECT i + 2 FROM n;"
    reset(server, more)
    image = server.save_image()
    copies = []

    @contextmanager
    def original():
        with closing(server.clone()) as copy:
            copy.start_from(image, {})
            copies.append(copy)
            yield copy

    sql = "ALTER TABLE t RENAME TO u; ALTER TABLE u ADD a INT; ALTER TABLE u MODIFY a BIGINT; CHECK TABLE shop"
    reports = migrate(sql, more, rows={"t": 50_000_000}, original=original)
    assert [report.cost.basis for report in reports] == ["dump", "dump", "at least", "dump"]
    assert [(harm.kind, harm.table) for harm in harms(reports)] == [("stall", "u")]
    assert len(copies) == 1 and run(server, "SELECT COUNT(*) FROM u") == [((100,),)]

    options = {"rows": {"shop.shop": 3000}, "original": original, "stall_seconds": 600}
    (report,) = migrate("DELETE FROM shop WHERE id % 2", more, **options)
    assert report.cost.basis == "forecast" and report.cost.rows == 3000 and not report.stalls


def test_mistakes_are_refused_without_a_table(server):
    check_statements(server, Script().split("ALTER TABLE nowhere ADD a INT; BEGIN; CREATE PROCEDURE p() DO 1"))
    for sql in ("ALTER TABLE t ADD COLUM a INT", "CREATE PROCEDURE p() SELEC 1"):
        with pytest.raises(BadInput, match="line 2.*not valid SQL"):
            check_statements(server, Script().split(f"DO 1;\n{sql}"))


def test_rows_must_name_a_table(migrate):
    with pytest.raises(BadInput, match="Did you mean 'shop'"):
        migrate("DO 1", rows={"shops": 5})
