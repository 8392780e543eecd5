"""A fingerprint keeps all that tells two queries apart, and no value."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mysqllab.inputs.sql.fingerprint import as_text, fingerprint, lacks_values, shape
from mysqllab.inputs.sql.readable import readable
from mysqllab.inputs.sql.session_mode import SessionMode
from mysqllab.sql.tokens import DEFAULT, Mode

ANSI = Mode(ansi_quotes=True)
PLAIN = Mode(no_backslash_escapes=True)


@pytest.mark.parametrize(
    ("statement", "printed"),
    [
        (b"SELECT `it's` FROM t WHERE a = 'secret'", "select `it's` from t where a = ?"),
        (
            b'SELECT `5" disk`, `a#b`, `--` FROM t WHERE a = "secret"',
            'select `5" disk`, `a#b`, `--` from t where a = ?',
        ),
        (b"SELECT `q 1`, `q 2` FROM t", "select `q 1`, `q 2` from t"),
        (rb"SELECT 1 FROM t WHERE a = 'C:\' AND b = 'secret'", "select ? from t where a = ? and b = ?"),
        (rb"INSERT INTO t VALUES ('a\', 'secret', 'b\', 'secret')", "insert into t values (?+)"),
        (rb"SELECT 1 FROM t WHERE a = 'it\'s secret' AND b = 2", "select ? from t where a = ? and b = ?"),
        (rb"SELECT 1 FROM t WHERE a = 'a\' secret' AND b = 'secret and cut o", "select ? from t where a = ?"),
        (b"SELECT 1 FROM t WHERE a = 'O'Secret' AND b = 'secret'", "select ? from t where a = ?"),
        (b"SELECT 1 FROM t WHERE a = 'James' secret car' AND b = 'secret'", "select ? from t where a = ?"),
        (b"SELECT'a'AS b, 'c' d FROM t WHERE a LIKE'x'AND b", "select?as b, ? d from t where a like?and b"),
        (b"SELECT a FROM t WHERE b=1.5AND c BETWEEN -1 AND -.5", "select a from t where b=?and c between ? and ?"),
        (b"SELECT /*+ NO_INDEX(t k1) */ a FROM t /* by secret */", "select /*+ no_index(t k1) */ a from t"),
        (b"SELECT /*+ MAX_EXECUTION_TIME(50) secret's */ 'secret'", "select /*+ max_execution_time(?) */ ?"),
        (b"SELECT /*+ SET_VAR(a = 'se)cret') SET_VAR(b=secret) */ 1", "select /*+ set_var(a =?) set_var(b=?) */ ?"),
        (b"SELECT a /*+ INDEX(secret) */ FROM t", "select a from t"),
        (b'SELECT "a" FROM "t" WHERE "t"."b" = \'secret\'', "select `a` from `t` where `t`.`b` = ?"),
        (b'SELECT TRIM("a" FROM "secret"), \'FROM "\', "secret"', "select trim(? from ?), ?, ?"),
        (b"SELECT  t1.c2 /* 5 o'clock */ FROM `t 3` WHERE x=-1.5e3", "select t1.c2 from `t 3` where x=?"),
        (b"select 1 from t where a in (1, 'b', NULL) and b = \"Joe\"", "select ? from t where a in (?+) and b = ?"),
        (b"INSERT INTO t VALUES (1,0xAB),(2,_binary 'a\\'b'), (3,x'00')", "insert into t values (?+)"),
        (b"INSERT INTO t VALUES (1, NOW()), (2, NOW())", "insert into t values (?, now())"),
        (b"SELECT 2fa FROM t WHERE a = 'never closed", "select 2fa from t where a = ?"),
        (b"SAVEPOINT `s140_x1`", "savepoint ?"),
        (b"RELEASE SAVEPOINT active_record_2", "release savepoint ?"),
        (b"/* c */ ROLLBACK TO SAVEPOINT `s140_x2`", "rollback to savepoint ?"),
        (b"ROLLBACK WORK TO sp1", "rollback work to ?"),
        (b"ROLLBACK", "rollback"),
    ],
)
def test_fingerprints(statement, printed):
    assert fingerprint(statement) == printed


@pytest.mark.parametrize(
    ("one", "other", "mode"),
    [
        (b"SELECT /*+ INDEX(t a) */ 1 FROM t", b"SELECT /*+ INDEX(t b) */ 1 FROM t", DEFAULT),
        (b"UPDATE /*+ NO_ICP(t) */ t SET a = 1", b"UPDATE t SET a = 1", DEFAULT),
        (b'SELECT "a" FROM t', b'SELECT "b" FROM t', ANSI),
        (b'SELECT "a" FROM "t"', b'SELECT "b" FROM "t"', DEFAULT),
        (b"SELECT `it's a`, `b's` FROM t", b"SELECT `it's b`, `b's` FROM t", DEFAULT),
        (b"SELECT a FROM `2023`", b"SELECT a FROM `2024`", DEFAULT),
    ],
)
def test_different_queries_stay_apart(one, other, mode):
    assert fingerprint(one, mode) != fingerprint(other, mode)
    assert shape(one, mode) != shape(other, mode)


VALUE = st.lists(st.sampled_from([*"'\"`\\ ,)#\n", "-- ", "/*", "*/", "secret", " secret "]), max_size=6).map("".join)


@settings(max_examples=200)
@given(st.lists(VALUE, min_size=1, max_size=4), st.booleans(), st.sampled_from("'\""), st.integers(0, 40))
def test_no_value_survives_whatever_mode_the_log_was_written_in(values, has_escapes, quote, cut):
    def literal(value):
        if has_escapes:
            return quote + value.replace("\\", "\\\\").replace(quote, "\\" + quote) + quote
        return quote + value.replace(quote, quote * 2) + quote

    statement = f"SELECT `it's` FROM t WHERE a = {' AND b = '.join(map(literal, values))}".encode()
    for mode in (DEFAULT, PLAIN):
        assert "secret" not in fingerprint(statement, mode)
        assert "secret" not in fingerprint(statement[: len(statement) - cut], mode, is_cut=True)


def test_a_statement_without_backslash_escapes_keeps_its_bytes_and_its_values():
    assert as_text(b"DO 'a\\', '\xe9\\n'", PLAIN) == "DO 'a\\',  X'e95c6e'"
    assert not lacks_values(rb"DO 'a\', 'why?'")
    assert lacks_values(b"SELECT `it's` FROM t WHERE a = ?")


@pytest.mark.parametrize(
    ("statements", "mode"),
    [
        (["/* app */ SET SESSION sql_mode = ANSI"], ANSI),
        (["/*!40101 SET @a = 1, @@sql_mode = 'STRICT_ALL_TABLES,no_backslash_escapes' */"], PLAIN),
        (["SET sql_mode = 1048576"], PLAIN),
        (["SET sql_mode = CONCAT(REPLACE(@@sql_mode, 'ONLY_FULL_GROUP_BY', ''), ',ANSI_QUOTES')"], ANSI),
        (["SET sql_mode = 'ANSI_QUOTES'", "SET sql_mode = (SELECT REPLACE(@@sql_mode, 'ANSI_QUOTES', ''))"], DEFAULT),
        (["SET sql_mode = 'ANSI_QUOTES'", "SET sql_mode = sys.list_drop(@@sql_mode, 'ANSI_QUOTES')"], DEFAULT),
        (["SET sql_mode = 'ANSI_QUOTES'", "SET sql_mode = @@GLOBAL.sql_mode"], DEFAULT),
        (["SET sql_mode = 'ANSI_QUOTES'", "SET sql_mode = DEFAULT"], DEFAULT),
        (["SET sql_mode = 'ANSI'", "SET @old = @@sql_mode, sql_mode = ''", "SET sql_mode = @OLD"], ANSI),
        (["SET sql_mode = IF(@x, 'ANSI_QUOTES', '')"], DEFAULT),
        (["SET GLOBAL sql_mode = 'ANSI_QUOTES'", "UPDATE t SET sql_mode = 'ANSI'"], DEFAULT),
    ],
)
def test_a_sessions_mode_is_followed(statements, mode):
    session = SessionMode()
    for statement in statements:
        session.follow(statement.encode())
    assert session.mode == mode


COLUMNS = ", ".join(f"`shop_order`.`column_{number}`" for number in range(12))
CONDITION = "`shop_order`.`customer_id` = `shop_customer`.`id`"


@pytest.mark.parametrize(
    ("printed", "most", "shown"),
    [
        (
            f"select distinct {COLUMNS} from `shop_order` where `shop_order`.`url` in (?+) limit ?",
            160,
            "SELECT DISTINCT … FROM shop_order WHERE shop_order.url IN (?+) LIMIT ?",
        ),
        (
            f"select {COLUMNS} from `shop_order` where `shop_order`.`url` = ?",
            45,
            "SELECT … FROM shop_order WHERE url = ?",
        ),
        (
            f"select {COLUMNS} from `shop_order` inner join `shop_customer` on ({CONDITION}) where `name` = ?",
            80,
            "SELECT … FROM shop_order INNER JOIN shop_customer ON … WHERE name = ?",
        ),
        (f"insert into `t`({COLUMNS}) values (?+)", 160, "INSERT INTO t(…) VALUES (?+)"),
        (f"update `t` set {COLUMNS.replace(',', ' = ?,')} = ? where `id` = ?", 80, "UPDATE t SET … WHERE id = ?"),
        (
            "select /*+ no_icp(t) */ count(*), `order`, `a b`, t.`2` from`t`",
            160,
            "SELECT /*+ no_icp(t) */ COUNT(*), `order`, `a b`, t.`2` FROM`t`",
        ),
        ("select a from t where b = ? and c = ?", 22, "SELECT a FROM t WHERE…"),
        ("select cast(a as char), b as rank from t", 160, "SELECT CAST(a AS CHAR), b AS rank FROM t"),
        ("(other)", 160, "(other)"),
    ],
)
def test_an_orms_statement_is_made_readable(printed, most, shown):
    assert readable(printed, most) == shown


@given(st.lists(st.sampled_from([*"().,`'? a", "select ", "from ", "insert ", " on ", " set "])).map("".join))
def test_any_text_fits(printed):
    assert len(readable(printed, 20)) <= 20
