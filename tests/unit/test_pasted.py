import pytest
from hypothesis import given
from hypothesis import strategies as st

from mysqllab.errors import BadInput
from mysqllab.sql import guard
from mysqllab.workloads.pasted.reading import read_variants, statements

PROCEDURE = "CREATE PROCEDURE p() BEGIN IF 1 THEN DO CASE WHEN 1 THEN 2 END; END IF; DO 2; END"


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
        (["BEGIN; DO 1", "COMMIT;"], ["BEGIN", "DO 1", "COMMIT"]),
    ],
)
def test_splitting(pasted, expected):
    assert statements(pasted, "it") == expected


@given(st.lists(st.text(";:'\"`\\%?{}#-/* ax\n"), min_size=1, max_size=4))
def test_whatever_is_in_a_string_stays_there(texts):
    given = ["SELECT '" + text.replace("\\", "\\\\").replace("'", "''") + "'" for text in texts]
    (variant,) = read_variants({"v": ";\n".join(given) + ";"}, {})
    assert [statement.variants for statement in variant.work.statements] == [((sql,),) for sql in given]


@pytest.mark.parametrize(
    ("variants", "values", "message"),
    [
        ({"mine": "SELECT :ids"}, {"id": "integers(1, 9)"}, "“mine”.*Did you mean 'id'"),
        ({"mine": "-- nothing"}, {}, "“mine”.*no statement"),
        ({"mine": {"sql": "DO 1", "set-up": "DO 2"}}, {}, "Did you mean 'setup'"),
        ({"mine": "DO :id"}, {"id": "__import__('os')"}, r"Write it like integers\(1, 1000\)"),
        ({"mine": {"sql": "DO 1", "setup": "CREATE TEMPORARY TABLE t (a INT)"}}, {}, "an ordinary one"),
        ({}, {}, "at least one"),
    ],
)
def test_bad_variants_are_named(variants, values, message):
    with pytest.raises(BadInput, match=message):
        read_variants(variants, values)


@pytest.mark.parametrize(
    "sql",
    [
        "USE shop",
        "/* first */ DROP DATABASE shop",
        "/*!40000 DROP DATABASE shop */",
        "SET GLOBAL sync_binlog = 0",
        "SET @a = 1, @@persist.sync_binlog = 0",
        "DROP TABLE `Shop` . orders",
        "DELETE FROM shop.orders",
        "WITH x AS (SELECT 1) DELETE FROM shop.orders",
        "INSERT INTO shop.orders SELECT * FROM t",
        "CREATE VIEW v AS SELECT * FROM shop.orders",
        "CALL shop.purge()",
        "SELECT 1 INTO OUTFILE 'x'",
        "SET @@SESSION.SQL_LOG_BIN= 0",
        "SET @@gtid_next = 'AUTOMATIC'",
        "INSERT INTO t SELECT * FROM shop.orders FOR SHARE",
    ],
)
def test_sql_that_reaches_beyond_the_scratch_schema_is_refused(sql):
    with pytest.raises(BadInput):
        guard.in_scratch(sql, {"shop"}, may_copy=True)


def test_copying_from_another_schema_and_mentioning_one_are_allowed():
    allowed = [
        "CREATE TABLE t LIKE shop.orders",
        "INSERT INTO t SELECT * FROM shop.orders",
        "UPDATE t SET a = 'shop.x'",
    ]
    assert [guard.in_scratch(sql, {"shop"}, may_copy=True) for sql in allowed] == [True, True, False]
    with pytest.raises(BadInput, match="in `setup`"):
        guard.in_scratch(allowed[1], {"shop"})
    assert guard.read_only("SET @start_time = '2024-01-01'") is None


@pytest.mark.parametrize(
    "sql",
    [
        "SET SESSION TRANSACTION READ WRITE",
        "SET @@transaction_read_only = 0",
        "START TRANSACTION READ WRITE",
        "SET max_execution_time = 0",
        "SELECT /*+ MAX_EXECUTION_TIME(0) */ 1",
        "SET @a = (SELECT SLEEP(100))",
        "SELECT * FROM t FOR SHARE",
        "CALL p()",
    ],
)
def test_what_would_lift_the_read_only_session_or_its_time_limit_is_refused(sql):
    with pytest.raises(BadInput, match="read-only"):
        guard.read_only(sql)
