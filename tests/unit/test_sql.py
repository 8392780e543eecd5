import cProfile
import subprocess
import sys
from random import Random

import pytest
import sql_samples
from hypothesis import given
from hypothesis import strategies as st

from mysqllab.errors import BadInput
from mysqllab.inputs.pasted import statements
from mysqllab.inputs.sql.guard import Guard, Source
from mysqllab.inputs.sql.script import Script
from mysqllab.inputs.sql.splitter import pieces
from mysqllab.sql import names
from mysqllab.sql.tokens import tokens
from mysqllab.studies.variants.reading import read_variants
from mysqllab.studies.variants.values import Values

PROCEDURE = "CREATE PROCEDURE p() BEGIN IF 1 THEN DO CASE WHEN 1 THEN 2 END; END IF; DO 2; END"
TRIGGER = "CREATE DEFINER = event@localhost TRIGGER g BEFORE INSERT ON t FOR EACH ROW"
GUARD = Guard(80402, {"shop", "2024db"}, {"my_plugin"})


def split(text):
    return [statement.text for statement in statements(text, "it", Script())]


def one(sql):
    (statement,) = Script().split(sql)
    return statement


@pytest.mark.parametrize(
    ("pasted", "expected"),
    [
        ("SELECT 1;", ["SELECT 1"]),
        ("\ufeffDO 1;;\r\nDO 2; -- that's all; folks\r\n", ["DO 1", "DO 2"]),
        ("--\nDO 1;\nDO 2--1;", ["--\nDO 1", "DO 2--1"]),
        ("/* a; b */ SELECT `a;b` # c; d\nFROM t\\G", ["/* a; b */ SELECT `a;b` # c; d\nFROM t"]),
        ("/*!40101 SET NAMES utf8mb4 */;", ["/*!40101 SET NAMES utf8mb4 */"]),
        (f"DO 0; {PROCEDURE}; CALL p();", ["DO 0", PROCEDURE, "CALL p()"]),
        (f"DELIMITER $$\n{PROCEDURE}$$\nDELIMITER ;\nCALL p();", [PROCEDURE, "CALL p()"]),
        (f"DELIMITER $$ -- routines\n{PROCEDURE}$$", [PROCEDURE]),
        ("DELIMITER #\nDO 1; DO @a#DO 3", ["DO 1", "DO @a", "DO 3"]),
        ("CREATE TABLE t (\ndelimiter CHAR(1)\n);", ["CREATE TABLE t (\ndelimiter CHAR(1)\n)"]),
        ("--mine\nDO 1", ["DO 1"]),
        ("use shop\nDO 1", ["use shop", "DO 1"]),
        (["BEGIN; DO 1", "COMMIT;"], ["BEGIN", "DO 1", "COMMIT"]),
    ],
)
def test_splitting(pasted, expected):
    assert split(pasted) == expected


@pytest.mark.parametrize(
    "whole",
    [
        [f"{TRIGGER} BEGIN SET NEW.end = 1; SET NEW.a = 2; END", "DO 1"],
        [f"{TRIGGER} IF NEW.a THEN SET NEW.a = 2; END IF", "DO 1"],
        [f"{TRIGGER} SET NEW.begin = 1", "DO 1"],
        ["CREATE PROCEDURE p() SELECT begin FROM t", "DO 1"],
        ["CREATE FUNCTION f(a SET('x')) RETURNS CHAR(1) CHARSET ascii BEGIN DO 1; RETURN 1; END", "DO 1"],
        ["CREATE EVENT e ON SCHEDULE EVERY 1 DAY DO BEGIN DO 1; END", "DO 1"],
        ["SET @old = @@sql_mode, sql_mode = 'NO_BACKSLASH_ESCAPES'", "DO '\\'", "SET sql_mode = @old", "DO '\\';'"],
        ["SET sql_mode = CONCAT(@@sql_mode, ',ANSI_QUOTES')", 'SELECT 1 AS "\\"', "DO 1"],
    ],
)
def test_statements_stay_whole_without_delimiter(whole):
    assert split(";\n".join(whole)) == whole


def test_any_body_stays_whole_without_delimiter():
    for seed in range(200):
        whole = [
            f"CREATE PROCEDURE p() {sql_samples.body(Random(seed), lambda: 'SELECT begin, end FROM t', 4)}",
            "DO 1",
        ]
        assert split("; ".join(whole)) == whole


@given(st.lists(st.text(";:'\"`\\%?{}#-/* ax\n"), min_size=1, max_size=4))
def test_whatever_is_in_a_string_stays_there(texts):
    given = ["SELECT '" + text.replace("\\", "\\\\").replace("'", "''") + "'" for text in texts]
    (variant,) = read_variants({"v": ";\n".join(given) + ";"}, Values())
    assert [statement.variants for statement in variant.work.statements] == [((sql,),) for sql in given]


@given(st.text("'\"`\\#-/*!@:=.1ea \n", max_size=60), st.integers(1, 100))
def test_tokens_do_not_depend_on_where_the_text_starts(text, shift):
    assert [token[:2] for token in tokens(" " * shift + text)] == [token[:2] for token in tokens(text)]


def test_a_stream_is_split_alike_wherever_its_chunks_end():
    for seed in range(100):
        text = f"{sql_samples.script(Random(seed))}{PROCEDURE}".encode()
        size = 1 + seed % 23
        chunks = [text[start : start + size] for start in range(0, len(text), size)]
        assert list(pieces(chunks, "it")) == list(pieces([text], "it"))


@pytest.mark.parametrize("piece", ["/* x */\n", "#'\n", "a$$", ";", "/*!*/", "'\\'' ", "1.", "IF a THEN ", "@a"])
def test_reading_takes_a_linear_number_of_calls(piece):
    def calls(count):
        with cProfile.Profile() as profile, pytest.raises(BadInput):
            for statement in Script().split(f"DELIMITER $$\n{piece * count} FLUSH LOGS"):
                GUARD.read_only(statement)
        return sum(entry.callcount for entry in profile.getstats())

    assert calls(2000) < 8 * 1.2 * calls(250)


@pytest.mark.parametrize(
    ("variants", "values", "message"),
    [
        ({"mine": "SELECT :ids"}, {"id": "integers(1, 9)"}, "“mine”.*Did you mean 'id'"),
        ({"mine": "-- nothing"}, {}, "“mine”.*no statement"),
        ({"mine": {"sql": "DO 1", "set-up": "DO 2"}}, {}, "Did you mean 'setup'"),
        ({"mine": "DO :id"}, {"id": "__import__('os')"}, r"a generator like integers\(1, 1000\)"),
        ({"mine": {"sql": "DO 1", "setup": "CREATE TEMPORARY TABLE t (a INT)"}}, {}, "an ordinary one"),
        ({}, {}, "at least one"),
        ({"mine": "DO 1;\nDO 'a"}, {}, "line 2, a quote opens"),
        ({"mine": "DO 1;\n\nsource other.sql"}, {}, "line 3, source is a command of the mysql client"),
        ({"mine": "\\! ls"}, {}, "command of the mysql client"),
        ({"mine": "DELIMITER\nDO 1"}, {}, "DELIMITER needs"),
        (dict.fromkeys(range(5000), "DO 1"), {}, "5,000 variants, and the limit is 100"),
        ({"a": "DO 1;" * 500_000, "b": "DO 1;" * 500_000}, {}, "the limit is 4,000,000"),
        ({"mine": "DO " + "(" * 1001}, {}, "deeper than the limit of 1,000"),
        ({"mine": "CREATE PROCEDURE p() " + "BEGIN " * 1001 + "DO 1; END"}, {}, "deeper than the limit of 1,000"),
    ],
)
def test_bad_variants_are_named(variants, values, message):
    with pytest.raises(BadInput, match=message):
        read_variants(variants, Values.read(values))


@pytest.mark.parametrize(
    "sql",
    [
        "USE shop",
        "/* first */ DROP DATABASE shop",
        "/*!40000 DROP DATABASE shop */",
        "SET GLOBAL sync_binlog = 0",
        "SET @a = 1, @@persist.sync_binlog = 0",
        "SET PASSWORD = 'x'",
        "SET DEFAULT ROLE ALL TO me",
        "SET RESOURCE GROUP slow FOR 7",
        "SET NAMES gbk",
        "DROP TABLE `Shop` . orders",
        'DROP TABLE "shop"."orders"',
        "DELETE FROM 2024db.1st",
        "DELETE FROM shop.orders",
        "WITH x AS (SELECT 1) DELETE FROM shop.orders",
        "INSERT INTO shop.orders SELECT * FROM t",
        "CREATE VIEW v AS SELECT * FROM shop.orders",
        "CALL shop.purge()",
        "SELECT 'a' LIKE shop.purge()",
        "SET @@SESSION.SQL_LOG_BIN= 0",
        "SET @@gtid_next = 'AUTOMATIC'",
        "INSERT INTO t SELECT * FROM shop.orders FOR SHARE",
        "CREATE PROCEDURE p() DROP DATABASE shop",
        "CREATE PROCEDURE p() BEGIN CREATE USER x; END",
        "CREATE PROCEDURE p() BEGIN PREPARE s FROM 'DROP DATABASE shop'; EXECUTE s; END",
        "CREATE PROCEDURE p() BEGIN PREPARE s FROM @sql; EXECUTE s; END",
        "/*!50003 CREATE*/ /*!50003 TRIGGER g AFTER INSERT ON t FOR EACH ROW SET GLOBAL sync_binlog = 0 */",
        "CREATE EVENT e ON SCHEDULE EVERY 1 DAY DO DO 1",
        "CREATE TABLE f (a INT) ENGINE = FEDERATED",
        "CREATE TABLE f (a INT) TABLESPACE theirs",
        "DO 1 --\xa0, shop.purge()",
        "DO 1 /*!99999 ' */, shop.purge() -- ' */",
        "DO 'a\\', shop.purge() -- '",
        "DO group_replication_set_as_primary('x')",
        "DO my_plugin(1)",
        "DROP FUNCTION my_plugin",
        "DO RELEASE_ALL_LOCKS()",
        "DELETE FROM _mysqllab",
        "EXPLAIN ANALYZE FOR SCHEMA shop SELECT purge()",
        "LOCK INSTANCE FOR BACKUP",
        "XA START 'x'",
        "KILL 7",
    ],
)
def test_sql_that_reaches_beyond_the_scratch_schema_is_refused(sql):
    with pytest.raises(BadInput, match="is refused"):
        GUARD.as_guest(one(sql), may_copy=True)


@pytest.mark.parametrize(
    "sql",
    [
        "UPDATE t SET a = 'shop.x', global = 1, password = 2 WHERE connection = 'it\\'s' AND engine = 'V8'",
        "CREATE TABLE t (data TEXT, engine INT, event INT, INDEX directory (engine)) ENGINE=MyISAM COMMENT 'DROP USER'",
        "ALTER TABLE t ADD engine INT, ADD tablespace INT, ALGORITHM = INSTANT",
        "/*!50001 CREATE */ /*!50013 DEFINER=`a`@`%` SQL SECURITY DEFINER */ /*!50001 VIEW v AS TABLE t */",
        f"{TRIGGER} FOLLOWS other SET NEW.password = 1, @shop.x = 2",
        "CREATE PROCEDURE p() BEGIN DECLARE c CURSOR FOR SELECT 1; PREPARE s FROM 'DO ?'; EXECUTE s USING @a; END",
        "SET NAMES utf8mb4 COLLATE utf8mb4_bin, @global = @@global.sync_binlog, character_set_client = @saved",
        "SET SESSION TRANSACTION ISOLATION LEVEL READ COMMITTED, READ WRITE",
        "SET @MYSQLDUMP_TEMP_LOG_BIN = @@SESSION.SQL_LOG_BIN",
        "(SELECT 1) UNION (SELECT 2)",
        "START TRANSACTION",
        "LOCK TABLES t WRITE",
        "ANALYZE LOCAL TABLE t",
        "DROP TEMPORARY TABLE IF EXISTS t",
        "/*!99999 DROP DATABASE shop */",
    ],
)
def test_what_stays_in_the_scratch_schema_is_accepted(sql):
    assert GUARD.as_guest(one(sql)) == set()


def test_only_the_shared_set_up_may_copy_from_another_schema():
    like, rows = one("CREATE TABLE t LIKE shop.orders"), one("INSERT INTO t SELECT * FROM shop.a, shop.b")
    assert GUARD.as_guest(like, may_copy=True) == {Source("shop", "orders", like=True)}
    assert GUARD.as_guest(rows, may_copy=True) == {Source("shop", "a", like=False), Source("shop", "b", like=False)}
    with pytest.raises(BadInput, match="in `setup`"):
        GUARD.as_guest(rows)


def test_a_refusal_gives_the_statement_its_line_and_the_reason():
    _, second = Script().split("DO 1;\n-- ------\n-- Banner\n-- ------\nFLUSH   TABLES;")
    with pytest.raises(BadInput, match=r"^“FLUSH TABLES” \(line 5\) is refused: FLUSH is not known to stay inside"):
        GUARD.as_guest(second)


@pytest.mark.parametrize(
    "sql",
    [
        "SELECT 1 INTO OUTFILE 'x'",
        "SELECT 1e0INTO DUMPFILE 'x'",
        "SELECT `load_file`('x')",
        "LOAD DATA LOCAL INFILE 'x' INTO TABLE t",
        "CREATE TABLE t (a INT) DATA DIRECTORY = 'x'",
        "CREATE FUNCTION f RETURNS STRING SONAME 'x.so'",
        "INSTALL COMPONENT 'file://x'",
        "CREATE PROCEDURE p() SET GLOBAL general_log_file = 'x'",
        "SET @s = CONCAT('SET GLOBAL slow_query_log_file = ', @name)",
    ],
)
def test_no_server_is_made_to_touch_a_file(sql):
    with pytest.raises(BadInput, match="read or write a file"):
        GUARD.on_throw_away_server(one(sql), prepares=True)


@pytest.mark.parametrize(
    "sql",
    [
        "SET SESSION TRANSACTION READ WRITE",
        "SET @@transaction_read_only = 0",
        "START TRANSACTION READ WRITE",
        "SET max_execution_time = 0",
        "SELECT /*+ MAX_EXECUTION_TIME(0) */ 1",
        "SELECT /*+ SET_VAR(max_execution_time = 0) */ 1",
        "SET @a = (SELECT SLEEP(100))",
        "SELECT * FROM t FOR SHARE",
        "CALL p()",
    ],
)
def test_what_would_lift_the_read_only_session_or_its_time_limit_is_refused(sql):
    GUARD.read_only(one("SET @start_time = '2024-01-01', sort_buffer_size = 300000"))
    with pytest.raises(BadInput, match="read-only"):
        GUARD.read_only(one(sql))


@pytest.mark.parametrize(
    ("sql", "made"),
    [
        ("-- c\nCREATE TABLE IF NOT EXISTS `a``b` LIKE c", ["a`b"]),
        ("/*!50001 CREATE DEFINER=a@b */ /*!50001 VIEW lent.v AS SELECT 1 */", ["v"]),
        ("RENAME TABLE a TO b, c TO d", ["b", "d"]),
        ("ALTER TABLE a RENAME COLUMN x TO y, RENAME b", ["b"]),
        ("CREATE PROCEDURE p() BEGIN CREATE TABLE a (i INT); PREPARE s FROM 'CREATE VIEW v AS TABLE a'; END", [*"pav"]),
        ("INSERT INTO t VALUES ('CREATE TABLE x')", []),
    ],
)
def test_the_names_that_a_statement_makes(sql, made):
    assert names.created(sql) == made


def test_a_worker_does_not_wait_for_the_sql_reader():
    source = "import sys, mysqllab.workloads.clients.worker; sys.exit('sqlglot' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", source]).returncode == 0
