"""No value reaches the message of an error or a warning, while names and the rest of the sentence do."""

import pickle
import re
from pathlib import Path

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from mysqllab import LabError
from mysqllab.connection.privacy import SENTENCES, without_values

MARKER = "zq7731"
NUMBER = "7731"
SETUP = [
    """CREATE TABLE users (id INT PRIMARY KEY, email VARCHAR(200), name CHAR(2), age INT, born DATE, facts JSON,
       size ENUM('s'), ascii VARCHAR(99) CHARSET ascii, UNIQUE KEY email (email), CONSTRAINT adult CHECK (age > 17))""",
    "INSERT INTO users (id) VALUES (1), (2)",
    "CREATE TABLE orders (user INT NOT NULL, CONSTRAINT buyer FOREIGN KEY (user) REFERENCES users (id))",
    "CREATE TABLE years (n INT) PARTITION BY LIST (n) (PARTITION p VALUES IN (1))",
    """CREATE PROCEDURE raise(state INT, code INT, words TEXT) BEGIN
       IF state = 45 THEN SIGNAL SQLSTATE '45000' SET MYSQL_ERRNO = code, MESSAGE_TEXT = words; END IF;
       SIGNAL SQLSTATE '01000' SET MYSQL_ERRNO = code, MESSAGE_TEXT = words; END""",
]
# Each fails or warns. A %s is a string with the marker in it.
FAILING = [
    "UPDATE users SET email = %s",
    "UPDATE IGNORE users SET email = %s",
    "UPDATE users SET age = %s",
    "UPDATE users SET born = %s",
    "UPDATE users SET facts = CONCAT(%s, 1)",
    "UPDATE users SET ascii = CONCAT('é', %s)",
    "UPDATE users SET size = %s",
    "SELECT %s + 1",
    "SELECT CAST(%s AS DATETIME)",
    "SELECT * FROM users WHERE born = %s",
    "SELECT STR_TO_DATE(%s, '%%Y-x')",
    "SELECT INET_ATON(%s)",
    "SELECT UUID_TO_BIN(%s)",
    "SELECT JSON_EXTRACT(CONCAT(%s, 1), '$')",
    "SELECT JSON_EXTRACT('1', %s)",
    "SELECT CAST(JSON_QUOTE(%s) AS SIGNED)",
    "SELECT EXTRACTVALUE('<a/>', CONCAT('~', %s))",
    "SELECT CONVERT(CONCAT(X'FF', BINARY %s) USING utf8mb4)",
    "SELECT ~0 + LENGTH(%s)",
    "SELECT * FROM (SELECT %s, %s) AS twice",
    "SELECT 1 FROM WHERE email = %s AND age = 7731",
    "SELECT 1 FROM users WHERE 1 %s, %s",
    "SET time_zone = %s",
    "SET sql_mode = %s",
    "SET lc_time_names = %s",
    "CREATE TABLE twice (a ENUM(%s, %s))",
    *(f"CALL raise({state}, {code}, LEFT(%s, 128))" for state in (45, 1) for code in (1644, 1001, 1062, 1146, 30001)),
]
PIECES = ["'", '"', "`", "\\", "\n", " ", "é😀", "', '", "' for key '", "' for column '", "' at row 1", "' in '", ")"]
values = st.lists(st.sampled_from([MARKER, *PIECES]), max_size=6).map(lambda parts: f"{''.join(parts)}{MARKER}")


@pytest.fixture(scope="module")
def db(host):
    host.admin.execute("CREATE DATABASE shop_of_privacy")
    with host.logins.login("shop_of_privacy") as db:
        for statement in SETUP:
            db.execute(statement)
        yield db
    host.admin.execute("DROP DATABASE shop_of_privacy")


def messages(db, sql, values=None):
    db.wire.take_warnings()
    db.execute("BEGIN")
    try:
        db.execute(sql, values)
        return "\n".join(db.wire.take_warnings().values())
    except LabError as error:
        assert error.code and error.server_message
        return str(error)
    finally:
        db.execute("ROLLBACK")


@settings(max_examples=25)
@given(values, st.sampled_from(["", *PIECES, MARKER * 30]))
def test_a_planted_marker_reaches_no_message(db, start, end):
    for sql in FAILING:
        said = messages(db, sql, [start + end] * sql.count("%s"))
        assert said, sql
        assert "zq" not in said and NUMBER not in said, sql


@pytest.mark.parametrize(
    ("sql", "expected"),
    [
        ("UPDATE users SET email = 'a@b'", "Duplicate entry '…' for key 'users.email'"),
        ("UPDATE users SET name = 'long'", "Data too long for column 'name' at row …"),
        ("UPDATE users SET age = 'x'", "Incorrect integer value: '…' for column 'age' at row …"),
        ("UPDATE users SET age = 3", "Check constraint 'adult' is violated."),
        ("INSERT INTO users () VALUES ()", "Field 'id' doesn't have a default value"),
        ("INSERT INTO orders VALUES (NULL)", "Column 'user' cannot be null"),
        ("INSERT INTO orders VALUES (7731)", "CONSTRAINT `buyer` FOREIGN KEY (`user`) REFERENCES `users` (`id`))"),
        ("INSERT INTO years VALUES (7731)", "Table has no partition for value …"),
        ("SELECT 1 FROM WHERE id = 7731", "an error in your SQL syntax near 'WHERE id = …' at line …"),
        ("SELECT 7731 * ~0", "BIGINT UNSIGNED value is out of range in '(… * ~(…))'"),
        ("SELECT ST_GeomFromText('POINT(7731 0)', 4326)", "Latitude … is out of range in function …"),
        ("SELECT u.label FROM users u", "Unknown column 'u.label' in 'field list'"),
        ("SELECT JSON_OBJECT('label', label) FROM users", "Unknown column 'label' in 'field list'"),
        ("SELECT 1 FROM users WHERE MATCH (email) AGAINST ('zq7731')", "Can't find FULLTEXT index"),
        ("SELECT 7731 UNION SELECT 1, 2", "a different number of columns"),
        ("SELECT * FROM gone", "Table 'shop_of_privacy.gone' doesn't exist"),
        ("SELECT gone()", "FUNCTION shop_of_privacy.gone does not exist"),
        ("SELECT * FROM users FORCE INDEX (old)", "Key 'old' doesn't exist in table 'users'"),
        ("SELECT name FROM users GROUP BY age", "nonaggregated column 'shop_of_privacy.users.name' which is not"),
        ("ALTER TABLE orders DROP user, ADD n INT", "column 'user': needed in a foreign key constraint 'buyer'"),
        ("ALTER TABLE users MODIFY age BIGINT, ALGORITHM = INPLACE", "ALGORITHM=INPLACE is not supported"),
        ("SELECT * FORM users WHERE a = x'77' /* 7731 */ OR b = 7731", "near 'FORM users WHERE a = x… OR b = …'"),
        ("SELECT * FROM users WHERE name = 'O'zq7731 x'", "near '…' at line"),
        ("SELECT * FROM users WHERE name = 'O'zq7731 and O'zq'", "near '…' at line"),
        ("CALL raise(45, 1452, 'Customer zq7731 has no table ''zq7731''')", "error 1452: …"),
    ],
)
def test_names_and_the_sentence_stay(db, sql, expected):
    said = messages(db, sql)
    assert expected in said
    assert "zq" not in said and NUMBER not in said


@pytest.mark.parametrize("state", [45, 1])
def test_a_signal_under_one_of_the_servers_own_codes_keeps_no_word(db, state):
    for code in (*SENTENCES, 1105):
        if code in (1053, 1317, 2006, 2013):  # The server or the driver would take these at their word.
            continue
        for words in ("Account frozen, table 'ann' is over its limit", "Duplicate account for key 'ann'"):
            said = messages(db, "CALL raise(%s, %s, %s)", [state, code, words])
            assert "… (its wording is left out" in said
            assert not re.search("[Aa]ccount f|frozen|ann'|over its", said)


def test_a_sentence_counts_only_under_its_own_code():
    assert without_values(1146, "Table 'ann' doesn't exist") == "Table 'ann' doesn't exist"
    assert "ann" not in without_values(1062, "Table 'ann' doesn't exist")


def test_a_string_that_ansi_quotes_takes_for_a_column_is_blanked(host, db):
    with host.logins.login("shop_of_privacy") as ansi:
        ansi.execute("SET sql_mode = 'ANSI_QUOTES'")
        for value in (MARKER, f"a.{MARKER}", f"{MARKER}' in '{MARKER}", f'{MARKER}""', MARKER * 50, "the key"):
            said = messages(ansi, f'SELECT 1 FROM users WHERE email = "{value}"')
            assert "Unknown column '…'" in said and MARKER not in said
        assert MARKER not in messages(ansi, f"""SELECT 'dear {MARKER} x' FROM users WHERE email = "{MARKER}" """)
        assert "'users.label'" in messages(ansi, 'SELECT "users"."label" FROM users')


def test_the_servers_own_words_and_code_are_kept_beside_the_message(db):
    with pytest.raises(LabError) as raised:
        db.prepare("UPDATE users SET email = ?")([MARKER])
    error = pickle.loads(pickle.dumps(raised.value))
    assert (error.code, error.server_message) == (1062, f"Duplicate entry '{MARKER}' for key 'users.email'")
    assert MARKER not in repr(error)
    db.execute("SELECT %s + 1", [MARKER])
    assert MARKER in db.wire.take_warnings(with_values=True)[1292]


def test_a_value_is_not_taken_for_a_full_disk(db):
    assert messages(db, "UPDATE users SET email = 'No space left'").startswith("MySQL error 1062")
    full = "Got error 28 - 'No space left on device' from storage engine"
    assert without_values(1030, full) == full


def test_in_all_of_the_servers_messages_nothing_after_the_word_value_or_entry_stays(db):
    listing = Path(db.value("SELECT @@lc_messages_dir"), "messages_to_clients.txt").read_text()
    templates = re.findall(r'^\s+eng "(.*\b(?:value|entry|string|record):? \\?[\'"]?%.*)"', listing, re.M)
    assert len(templates) > 30
    for template in templates:
        message = re.sub(r"""(\b(?:value|entry|string|record):? \\?['"]?)%[-.\d*l]*\w""", rf"\g<1>{MARKER}", template)
        message = re.sub(r"%[-.\d*l]*\w", "a", message).replace("\\", "")
        for code in (*SENTENCES, 9999):
            assert MARKER not in without_values(code, message)
