"""The reader's file: how it is read, what is wrong with it, and the script that loads it."""

import csv
import datetime
import gzip
import io
import itertools
import json
import os
import random
import re
import subprocess
import uuid
from decimal import Decimal
from pathlib import Path

import pyarrow as pa
import pyarrow.parquet as pq
import pytest
from support import managed_account

from mysqllab import Case, Lab
from mysqllab.errors import BadInput, Rejected
from mysqllab.studies.imports.plans import SESSION, Plan

CREATE = """CREATE TABLE t (id INT PRIMARY KEY, zip_code VARCHAR(5) NOT NULL, born DATE, price DECIMAL(8, 2),
            note VARCHAR(40), KEY (zip_code))"""
CLEAN = 'id,zip_code,born,price,note\n1,01234,2024-12-31,1234.50,"a, ""b""\nc"\n2,,2024-01-02,,\n3,00042,,0.25,é\\n\n'
STORED = (
    (1, "01234", datetime.date(2024, 12, 31), Decimal("1234.50"), 'a, "b"\nc'),
    (2, "", datetime.date(2024, 1, 2), None, None),
    (3, "00042", None, Decimal("0.25"), "é\\n"),
)


def rewritten(change=lambda row: row, **dialect):
    out = io.StringIO()
    csv.writer(out, **{"lineterminator": "\n"} | dialect).writerows(map(change, csv.reader(io.StringIO(CLEAN))))
    return out.getvalue()


@pytest.fixture
def importing(lab, tmp_path):
    def read(content, create=CREATE, name="t.csv", **more):
        (tmp_path / name).write_bytes(content.encode() if isinstance(content, str) else content)
        return lab.importing(tmp_path / name, create, **more)

    return read


def mysql(lab, *arguments, **options):
    address = lab._server.logins.address
    command = ["mysql", "--no-defaults", "--local-infile=1", "-h127.0.0.1", f"-P{address.port}", "-uroot"]
    variables = os.environ | {"MYSQL_PWD": address.password.decode()}
    return subprocess.run([*command, *arguments], env=variables, capture_output=True, **options)


@pytest.fixture
def scripted(lab, tmp_path):
    """Runs a plan's script through the mysql client, in an empty schema, and gives the table's rows."""

    def run(job, plan=None, first=(), query="SELECT * FROM t ORDER BY 1"):
        job.write(plan or Plan(), script := tmp_path / "it's a plan.sql")
        for statement in ("DROP DATABASE IF EXISTS theirs", "CREATE DATABASE theirs"):
            lab.db.execute(statement)
        with lab._server.logins.login("theirs") as db, script.open("rb") as file:
            for statement in first:
                db.execute(statement)
            done = mysql(lab, "theirs", stdin=file)
            db.execute("SET time_zone = '+00:00'")
            return done.stderr.decode() if done.returncode else db.rows(query)

    return run


def as_csv(rows):
    """None is a field with nothing in it, and any other value is quoted."""
    out = io.StringIO()
    csv.writer(out, quoting=csv.QUOTE_NOTNULL).writerows(rows)
    return out.getvalue()


def faults_of(job):
    return job.faults[["line", "column", "outcome"]].values.tolist()


SAVED = {
    "clean": CLEAN,
    "marked, with CRLF": "\ufeff" + rewritten(lineterminator="\r\n"),
    "tabs in UTF-16": rewritten(delimiter="\t").encode("utf-16"),
    "all quoted, with pipes": rewritten(delimiter="|", quoting=csv.QUOTE_ALL),
    "title and empty rows": "Orders, by id,,,,\n\n" + CLEAN.replace("\n2,", "\n\n  \n2,") + "\n,,,,\n",
    "other headers": rewritten(lambda row: row[::-1]).replace("zip_code", " Zip Code").replace("born", "BORN"),
    "a space after each separator": rewritten(delimiter="|").replace("|", "| "),
    "a separator at each end": rewritten(lambda row: [*row, ""]),
    "German": rewritten(delimiter=";")
    .replace("2024-12-31", "31.12.2024")
    .replace("2024-01-02", "2.1.2024")
    .replace("1234.50", "1.234,50")
    .replace("0.25", "0,25"),
    "American": CLEAN.replace("2024-12-31", "12/31/2024")
    .replace("2024-01-02", '"Jan 2, 2024"')
    .replace("1234.50", '"1,234.50"'),
    "CR alone": CLEAN.replace("\n", "\r").replace('""\rc', '""\nc'),
    "a separator after each row but the header": rewritten(lambda row: [*row, ""]).replace("note,", "note"),
    "NULL spelt out": CLEAN.replace(",,\n", ",NULL,\\N\n"),
}


@pytest.mark.parametrize("way", SAVED)
def test_a_file_gives_the_same_rows_however_it_was_saved(importing, scripted, way):
    job = importing(SAVED[way])
    assert job.faults.empty and scripted(job) == STORED


def test_gzip_and_parquet_are_read(importing, scripted):
    assert scripted(importing(gzip.compress(CLEAN.encode()), name="t.csv.gz")) == STORED
    moment = datetime.datetime(2024, 6, 1, 12, tzinfo=datetime.timezone(datetime.timedelta(hours=2)))
    columns = {"id": [1, 2], "raw": [b"\0\xff\t\\", None], "at": [moment, None], "text": ["", "\\N"]}
    columns |= {"doc": [{"a": [1]}, None], "flag": [True, False], "share": [0.125, 1e-30]}
    pq.write_table(pa.table(columns), packed := io.BytesIO())
    assert scripted(importing(packed.getvalue(), "", "t.parquet")) == (
        (1, b"\0\xff\t\\", datetime.datetime(2024, 6, 1, 10), "", '{"a": [1]}', 1, 0.125),
        (2, None, None, "\\N", None, 0, 1e-30),
    )


@pytest.mark.parametrize(
    ("content", "cause", "reading"),
    [
        ("id,zip_code,born\n1,1,01/02/2024\n", "'01/02/2024' on line 2 may have the day or", {"dates": "day first"}),
        ("id,zip_code,born\n1,1,13/02/2024\n2,1,02/13/2024\n", "on line 3 the month", None),
        ("id,zip_code,born\n1,1,01/02/24\n", "year of two digits", {"dates": "%d/%m/%y"}),
        ("id;zip_code;price\n1;1;1,230\n", "'1,230' on line 2 may have decimals or thousands", {"decimal": ","}),
        ("id,zip_code\n1,é\n".encode("cp1252"), "is not in utf-8", {"encoding": "cp1252"}),
        ('id,zip_code\n1,"12\n2,3\n', "line 2 has a quote out of place", {"quote": ""}),
        ("1,01234,,,\n", "no header", {"header": False}),
        ("id,zip_code,pirce\n1,1,1\n", "Did you mean 'price'", {"ignore": ["pirce"]}),
        ("id\tzip_code\n1\ta\\\\b\n", "a backslash on line 2 may start an escape", {"dialect": "csv"}),
        ("id\tzip_code\n1\ta\\nb\n2", "a backslash on line 2", None),
        ("id\tzip_code\tnote\n1\t1\tNULL\n", "the word NULL on line 2", {"dialect": "batch"}),
        ('id\tzip_code\n1\t"a"\n', "a quote on line 2 may be part", {"dialect": "batch"}),
        ("id\tzip_code\tnote\n1\t1\t\\N\n2\t1\t\n", "may be an empty string", {"dialect": "csv"}),
        (gzip.compress(CLEAN.encode(), mtime=0)[:-20], "Cannot read", None),
        ("id,price\n1,1\n", "no column zip_code", None),
        ("id,ID,zip_code\n1,1,1\n", "two columns", None),
        ("\n\n", "has no rows", None),
        (b"PK\3\4", "a workbook", None),
        ("id,zip_code\nx,1\n", "rejects every row", None),
    ],
)
def test_an_ambiguous_file_gets_the_cause_and_a_way_out(importing, content, cause, reading):
    with pytest.raises(BadInput, match=cause):
        importing(content)
    assert not reading or importing(content, reading=reading).faults.empty


@pytest.mark.parametrize(
    "create", ["SELECT 1", "CREATE TABLE mysql.t (a INT)", f"{CREATE}; {CREATE}", "CREATE TABLE t LIKE u"]
)
def test_create_is_one_plain_table(importing, create):
    with pytest.raises(BadInput, match="one CREATE TABLE"):
        importing(CLEAN, create)


@pytest.mark.parametrize(
    ("reading", "cause"),
    [
        ({"date": "x"}, "Did you mean 'dates'"),
        ({"quote": "''"}, "one character"),
        ({"dates": "%Q"}, "Check `reading`"),
        ({"zone": "Berlin"}, "Europe/Berlin"),
        ({"encoding": "x"}, "one of Python's"),
        ({"header": 40}, "on line 40"),
    ],
)
def test_a_wrong_reading_is_named(importing, reading, cause):
    with pytest.raises(BadInput, match=cause):
        importing(CLEAN, reading=reading)


def test_a_proposed_table_holds_every_value_as_it_is(importing, scripted):
    job = importing("Zip,Placed On,Sum,Phone\n007,31/12/2024 23:59,1.5,+15550001\n007,01/02/2024,-20,\n", "")
    assert job.faults.empty and scripted(job) == (
        (1, "007", datetime.datetime(2024, 12, 31, 23, 59), Decimal("1.5"), "+15550001"),
        (2, "007", datetime.datetime(2024, 2, 1), Decimal("-20.0"), None),
    )


def test_faults_are_named_by_line_and_column(importing):
    rows = [
        '4,1,,,"two\nlines"',
        "5,123456,,,",
        "6,1,2024-02-30,,",
        "7,1,soon,,",
        "8,1,,1.005,",
        "1,1,,,",
        "9,1",
        "010,1,,,",
    ]
    found = importing(CLEAN + "\n".join([*rows, ",1,,,", "11,1,,12%,"])).faults
    assert found[["line", "column", "outcome"]].values.tolist() == [
        [8, "zip_code", "refused"],
        [9, "born", "refused"],
        [10, "born", "refused"],
        [11, "price", "changed"],
        [12, "id", "refused"],
        [13, "", "refused"],
        [14, "id", "changed"],
        [15, "id", "refused"],
        [16, "price", "refused"],
    ]
    assert found.value[2] == "soon" and found.reason[4] == "it repeats the key of line 2"


EXPORTED = "CREATE TABLE t (id INT PRIMARY KEY, n INT, bits BIT(7), a VARCHAR(40), b VARCHAR(40))"
AWKWARD = ["\\", "\n", "\r", "\t", "\0", '"', "'", ",", ";", "N", "n", "NULL", "\\N", " ", "é", "😀"]


@pytest.mark.parametrize(
    ("export", "reading"),
    [
        ("--batch", {"dialect": "batch"}),
        ("", {"dialect": "outfile"}),
        ("FIELDS TERMINATED BY ','", {"dialect": "outfile", "quote": ""}),
        ("FIELDS TERMINATED BY ';' ENCLOSED BY '\"'", {"dialect": "outfile"}),
        ("FIELDS TERMINATED BY ',' OPTIONALLY ENCLOSED BY '\"' LINES TERMINATED BY '\\r\\n'", {"dialect": "outfile"}),
    ],
)
def test_what_mysql_exported_is_asked_about_and_loaded_as_it_was(lab, importing, scripted, export, reading):
    draw = random.Random(export)

    def text():
        value = "".join(draw.choices(AWKWARD, k=draw.randint(0, 4)))
        # `mysql --batch` writes the word NULL as it writes NULL.
        return None if draw.random() < 0.1 or (value == "NULL" and export == "--batch") else value

    rows = [(1, 1, b"1", "a", "b")]
    rows += [(n, draw.choice([None, n]), draw.choice([None, b"1", b"\3"]), text(), text()) for n in range(2, 300)]
    with lab._server.connect() as db:
        db.execute(EXPORTED)
        db.executemany("INSERT INTO t VALUES (%s, %s, %s, %s, %s)", rows)
        if export == "--batch":
            options = ["--batch", "--default-character-set=utf8mb4", "-e", "SELECT * FROM t"]
            content = mysql(lab, *options, db.value("SELECT DATABASE()")).stdout
        else:
            path = Path(db.value("SELECT @@secure_file_priv")) / f"{uuid.uuid4()}.txt"
            db.execute(f"SELECT * FROM t INTO OUTFILE %s {export}", [str(path)])
            content = path.read_bytes()
        db.execute("DROP TABLE t")
    for less in ({}, {"header": export == "--batch"}):
        with pytest.raises(BadInput, match=f"dialect: {reading['dialect']}"):
            importing(content, EXPORTED, reading=less)
    job = importing(content, EXPORTED, reading=reading)
    assert job.faults.empty and scripted(job) == tuple(rows)


def test_a_backslash_that_mysql_cannot_have_written_is_no_escape(importing, scripted):
    job = importing("id\tzip_code\tnote\n1\t1\tC:\\Users\\new\n")
    assert scripted(job, query="SELECT note FROM t") == (("C:\\Users\\new",),)


@pytest.mark.parametrize("create", ["CREATE TABLE t (id INT PRIMARY KEY, a TEXT)", ""])
def test_quotes_tell_an_empty_string_from_null(importing, scripted, create):
    job = importing('id,a\n1,""\n2,\n3,"\\N"\n4,\\N\n5,NULL\n6,""""\n7,5" x\n', create)
    assert scripted(job) == ((1, ""), (2, None), (3, "\\N"), (4, None), (5, "NULL"), (6, '"'), (7, '5" x'))
    assert "NULL on line 6 is loaded as text" in job.caution


@pytest.mark.parametrize(
    ("content", "lines"),
    [('id,a\n1,x\n,\n\n"",""\n , \n2,y\n,\n', [3, 5, 6]), ("id\n1\n\n2\n\n", [3]), ("7,x\nid,a\n1,x\n2,y\n", [1])],
)
def test_a_row_that_is_not_loaded_is_counted_and_shown(importing, content, lines):
    job = importing(content, "CREATE TABLE t (id INT, a TEXT)")
    assert (job.count, job.refused, list(job.faults.line)) == (2, len(lines), lines)


@pytest.mark.parametrize(
    ("content", "reading", "before", "after"),
    [
        ('"id","a"\n"1",""\n', {"null": ""}, "", None),
        ("id\ta\n1\t\n", {"dialect": "batch"}, None, ""),
        ("id,a\n1,NULL\n", {"null": "NULL"}, "NULL", None),
    ],
)
def test_the_decision_says_how_a_doubtful_null_was_read(importing, scripted, content, reading, before, after):
    create = "CREATE TABLE t (id INT, a TEXT)"
    job = importing(content, create)
    assert "on line 2 is loaded as" in job.caution and scripted(job) == ((1, before),)
    job = importing(content, create, reading=reading)
    assert job.caution is None and scripted(job) == ((1, after),)


def test_a_fault_keeps_its_line_and_value_across_batches(importing):
    rows = [f"{n},{n}" for n in range(2, 130_000)]  # More than one batch of ours, and one row group of DuckDB's.
    job = importing("\n".join(["id,n", *rows, "130000,1.5", "2,2"]), "CREATE TABLE t (id INT PRIMARY KEY, n INT)")
    assert faults_of(job) == [[130_000, "n", "changed"], [130_001, "id", "refused"]]
    assert job.faults.value[0] == "1.5"


def test_a_row_with_a_separator_too_many_is_not_shifted(importing):
    job = importing("id,a,b\n1,x,y\n2,Lee, Ann,\n3,x,\n", "CREATE TABLE t (id INT, a TEXT, b TEXT)")
    assert faults_of(job) == [[3, "", "refused"]]


def test_a_comma_in_a_file_of_one_column_loses_no_row(importing, scripted):
    content = "name\nLee, Ann\nKim, Bo\n"
    names = (("Kim, Bo",), ("Lee, Ann",))
    query = "SELECT name FROM t ORDER BY 1"
    with pytest.raises(BadInput, match=r"\{header: 1\} or \{header: 2\}"):
        importing(content, "")
    assert scripted(importing(content, "", reading={"header": 1}), query=query) == names
    assert scripted(importing(content, "CREATE TABLE t (name TEXT)"), query=query) == names


@pytest.mark.parametrize("title", ["Orders, by id\n\n", "Orders;;\n"])
def test_a_title_is_passed_over_without_a_table_too_and_that_is_said(importing, scripted, title):
    job = importing(f"{title}id;a;sum\n1;x;1.234,50\n2;y;0,25\n3;z;\n", "")
    assert scripted(job) == ((1, "x", Decimal("1234.50")), (2, "y", Decimal("0.25")), (3, "z", None))
    assert "is taken for the header" in job.caution


LOOK_ALIKES = {
    "address": ["10.100.200.123", "192.168.100.200"],
    "tags": ["1,2", "3"],
    "ids": ["100,200,300", "1,234"],
    "version": ["1.10", "1.1"],
    "later_version": ["1.10", "1.9"],
    "spelt_twice": ["1", "1.0"],
    "calendar_version": ["2024.1.5", "2024.2.1"],
    "phone": ["555 123 456", "1 234"],
    "code": ["1e5", "2E3"],
    "minus_zero": ["-0", "1"],
    "long_double": ["1.2345678901234567891e5", "1.5"],
    "nanoseconds": ["2024-01-01 00:00:00.123456789", "2024-01-01"],
    "year_zero": ["0000-01-01", "2024-01-01"],
    "empty_string": ["", None, "1"],
}


def test_what_only_looks_like_a_number_or_a_date_stays_text(importing, scripted):
    rows = [(n + 1, *(values[n % len(values)] for values in LOOK_ALIKES.values())) for n in range(3)]
    job = importing(as_csv([["id", *LOOK_ALIKES], *rows]), "")
    assert job.faults.empty and scripted(job) == tuple(rows)


def test_a_decimal_comma_is_asked_about_when_a_table_is_proposed(importing, scripted):
    with pytest.raises(BadInput, match="'1,2' on line 2 may have a decimal comma"):
        importing("id;a\n1;1,2\n", "")
    assert scripted(importing("id;a\n1;1,2\n", "", reading={"decimal": "."})) == ((1, "1,2"),)
    assert scripted(importing("id;a\n1;1,2\n", "", reading={"decimal": ","})) == ((1, Decimal("1.2")),)


@pytest.mark.parametrize("create", ["CREATE TABLE t (`C#` INT, `a_b` INT, `C++` INT, ab INT)", ""])
def test_exact_names_match_first(importing, scripted, create):
    job = importing("C++,C#,ab,a_b\n1,2,3,4\n", create)
    assert scripted(job, query="SELECT `C++`, `C#`, ab, a_b FROM t") == ((1, 2, 3, 4),)


# For each type of column: values, each with what is stored, or with its outcome in the faults.
OUTCOMES = [
    ("DECIMAL(10, 3)", {"1.234": "refused", "7,5": "7.500"}),
    ("DECIMAL(10, 3)", {"1,234": "refused", "7.5": "7.500", "1.50e-2": "0.015", "1.5e-3": "changed"}),
    ("DECIMAL(10, 3)", {"1.234": "1234.000", "1.234,5": "1234.500"}),
    ("BIGINT", {"1.00000000000000000001e5": "changed", "100e-2": "1", "1e": "refused", "-": "refused"}),
    ("DOUBLE", {"9007199254740993": "changed", "1e-400": "changed", "0.10000000000000001": "0.1"}),
    ("FLOAT", {"1e-50": "changed", "16777217": "changed", "0.5": "0.5"}),
    ("JSON", {"[12345678901234567890123]": "changed", "[0.12345678901234567890]": "changed", "[1e999]": "refused"}),
    ("JSON", {'{"a": 1, "a": 2}': "changed", "[18446744073709551615]": "[18446744073709551615]"}),
    ("BIT(8)", {"00000011": "3", "10000000": "128"}),
    ("BIT(8)", {"00000011": "refused", "11": "changed", "1": "1", "1.5": "refused"}),
    ("TIME", {"2024-01-02 10:11:12": "changed", "1112": "changed", "-100:00:01": "-100:00:01"}),
    ("YEAR", {"2024.5": "changed", "24": "changed", "2024": "2024"}),
    ("DATETIME(6)", {"2024-01-02T03:04:05.1234567Z": "changed", "Jan 2 2024 03:04:05.5": "2024-01-02 03:04:05.500000"}),
    ("SET('a', 'b')", {"b,a": "changed", "a,a": "changed", "a,b": "a,b", "": ""}),
    ("VARCHAR(2)", {"ab\n": "changed", "ab ": "changed", "a ": "a "}),
    ("TINYTEXT", {"é" * 127 + "  ": "changed"}),
]


def test_a_value_is_stored_exactly_or_is_among_the_faults(importing, scripted):
    """Each value has a row to itself, so that no other value's fault hides it."""
    cases = [(n, value, expected) for n, (_, values) in enumerate(OUTCOMES) for value, expected in values.items()]
    names = [f"c{n}" for n in range(len(OUTCOMES))]
    rows = [
        [line, *(value if n == own else None for n in range(len(names)))] for line, (own, value, _) in enumerate(cases)
    ]
    columns = ", ".join(f"{name} {column_type}" for name, (column_type, _) in zip(names, OUTCOMES, strict=True))
    job = importing(as_csv([["id", *names], *rows]), f"CREATE TABLE t (id INT PRIMARY KEY, {columns})")
    shown = [f"{name} + 0" if "BIT" in kind else name for name, (kind, _) in zip(names, OUTCOMES, strict=True)]
    found = dict(
        scripted(job, query=f"SELECT id, CONCAT_WS('', {', '.join(f'CAST({s} AS CHAR)' for s in shown)}) FROM t")
    )
    first_lines = list(itertools.accumulate((1 + value.count("\n") for _, value, _ in cases), initial=2))
    found |= {first_lines.index(fault.line): fault.outcome for fault in job.faults.itertuples()}
    assert [(value, found[n]) for n, (_, value, _) in enumerate(cases)] == [case[1:] for case in cases]


def test_parquet_bytes_that_are_no_text_are_refused(importing):
    pq.write_table(pa.table({"a": [b"ok", b"\xff"]}), packed := io.BytesIO())
    assert faults_of(importing(packed.getvalue(), "CREATE TABLE t (a TEXT)")) == [[2, "a", "refused"]]


def test_times_are_in_the_zone_that_is_given_or_the_decision_says_utc(importing, scripted):
    create = "CREATE TABLE t (id INT PRIMARY KEY, at TIMESTAMP NULL, wall DATETIME)"
    content = "id,at,wall\n1,2024-07-01 12:00,2024-07-01T12:00Z\n2,2024-03-31 02:30,\n3,2024-10-27 02:30,\n"
    caution = importing(content, create).caution
    assert "in at name no time zone, and are taken to be in UTC" in caution
    assert "in wall that name a zone are converted to UTC" in caution
    job = importing(content, create, reading={"zone": "Europe/Berlin"})
    assert scripted(job)[0] == (1, datetime.datetime(2024, 7, 1, 10), datetime.datetime(2024, 7, 1, 14))
    assert faults_of(job) == [[3, "at", "changed"], [4, "at", "changed"]] and "UTC" not in job.caution


def exactly(text):
    return json.loads(text, parse_float=Decimal, object_pairs_hook=sorted)


def duration(text):
    hours, minutes, seconds = re.fullmatch(r"(\d+):(\d+):([\d.]+)", text).groups()
    return int(hours) * 3600 + int(minutes) * 60 + Decimal(seconds)


def moment(text):
    whole, _, fraction = text.partition(".")
    return datetime.datetime.fromisoformat(whole), fraction.rstrip("0")


NUMBER = r"-?[0-9]{1,18}(\.[0-9]{1,2}|\.[0-9]{4,20})?(e-?[0-9]{1,2})?|[0-9]{1,3}(\.[0-9]0*)?"
MOMENT = r"20[0-2][0-9]-0[1-9]-[0-3][0-9]( [01][0-9]:00:[0-5][0-9](\.[0-9]{1,8})?)?"
WORDS = r"([abAB,é¥ \t\"\\N]|NULL){0,5}"
# For each type of column: what its values look like, and what such a text means.
MEANINGS = {
    "INT": (NUMBER, Decimal),
    "DECIMAL(30, 4)": (NUMBER, Decimal),
    "DOUBLE": (NUMBER, lambda text: f"{Decimal(text):.15e}" if Decimal(text) else 0),
    "FLOAT": (NUMBER, Decimal),
    "JSON": (rf'\{{"[ab]": ({NUMBER}), "[ab]": [0-9]\}}', exactly),
    "YEAR": (r"(19|20)?[0-9][0-9](\.5)?", Decimal),
    "DATE": (MOMENT, moment),
    "DATETIME(3)": (MOMENT, moment),
    "TIME(1)": (rf"[0-9]{{1,3}}:[0-5][0-9]:[0-5][0-9](\.[0-9]{{1,2}})?|[0-9]{{1,4}}|{MOMENT}", duration),
    "CHAR(3)": (WORDS, str),
    "VARCHAR(3) CHARSET sjis": (WORDS, str),
    "BINARY(3)": (r"[aé \\]{1,4}", str),
    "ENUM('a', 'b')": (r"[abAB12] ?", str),
    "SET('a', 'b')": (r"[abA3]?(,[ab]){0,2}", str),
}


def text_matching(pattern, draw):
    """A random text that matches a regular expression."""

    def generate(parsed):
        for operation, argument in parsed:
            match operation.name:
                case "LITERAL":
                    yield chr(argument)
                case "RANGE":
                    yield chr(draw.randint(*argument))
                case "IN":
                    yield from generate([draw.choice(argument)])
                case "BRANCH":
                    yield from generate(draw.choice(argument[1]))
                case "SUBPATTERN":
                    yield from generate(argument[3])
                case "MAX_REPEAT":
                    for _ in range(draw.randint(argument[0], min(argument[1], 20))):
                        yield from generate(argument[2])

    return "".join(generate(re._parser.parse(pattern)))


@pytest.mark.parametrize(("seed", "plan"), [(1, Plan()), (2, Plan("INSERT", 100))])
def test_the_script_loads_what_the_file_held_or_the_faults_list_it(importing, scripted, seed, plan):
    draw = random.Random(seed)
    types = list(MEANINGS)
    names = [f"c{n}" for n in range(len(types))]
    rows = []
    for line in range(2, 500):
        position = line % len(types)
        rows.append([line, *[None] * len(types)])
        rows[-1][1 + position] = text_matching(MEANINGS[types[position]][0], draw)
    columns = ", ".join(f"{name} {column_type}" for name, column_type in zip(names, types, strict=True))
    job = importing(as_csv([["id", *names], *rows]), f"CREATE TABLE t (id INT PRIMARY KEY, {columns})")
    as_text = ", ".join(f"CAST({name} AS CHAR)" for name in names)
    stored = dict(scripted(job, plan, query=f"SELECT id, COALESCE({as_text}) FROM t"))
    outcomes = dict(zip(job.faults.line, job.faults.outcome, strict=True))
    for line, *values in rows:
        column_type = types[line % len(types)]
        value = values[line % len(types)]
        assert (line in stored) == (outcomes.get(line) != "refused")
        if line not in outcomes:
            meaning = MEANINGS[column_type][1]
            assert meaning(stored[line]) == meaning(value), (column_type, value)
    assert {types[line % len(types)] for line in stored.keys() - outcomes.keys()} == set(types)


def test_a_proposed_table_gives_every_value_back(importing, scripted):
    draw = random.Random(3)
    patterns = [
        r"[0-9]{1,3}([., ][0-9]{3}){0,3}",
        r"[1-9]\.[0-9]{1,2}",
        r"[-+]?[0-9]{1,22}",
        r"[0-9](,[0-9])?",
        NUMBER,
        WORDS,
    ]
    columns = [[text_matching(pattern, draw) for _ in range(3)] for pattern in patterns for _ in range(4)]
    rows = [[n + 1, *values] for n, values in enumerate(zip(*columns, strict=True))]
    job = importing(as_csv([["id", *(f"c{n}" for n in range(len(columns)))], *rows]), "")
    assert job.faults.empty
    for row, stored in zip(rows, scripted(job), strict=True):
        for value, back in zip(row, stored, strict=True):
            assert back == value if isinstance(back, str) else Decimal(str(back)) == Decimal(value)


WILD = """CREATE TABLE t (
    id INT PRIMARY KEY, name VARCHAR(6), tag CHAR(3) CHARSET latin1, small TINYINT UNSIGNED CHECK (small <> 7),
    at DATETIME, kind ENUM('a', 'b'), doc JSON, body TEXT, twice INT AS (small * 2),
    UNIQUE (name), UNIQUE (tag, small), KEY (at), FULLTEXT (body))"""


@pytest.mark.parametrize(
    "plan",
    [Plan(), Plan(batch=40, sort=True, later="indexes"), Plan("INSERT", 25, later="indexes")],
    ids=lambda plan: plan.name,
)
def test_the_script_stores_what_a_strict_load_row_by_row_does(lab, importing, scripted, plan):
    draw = random.Random(plan.name)

    def word(letters, most):
        return "".join(draw.choices(letters, k=draw.randint(0, most)))

    def mostly(good, *others):
        return draw.choice(others) if draw.random() < 0.06 else good

    rows = [
        [
            mostly(str(draw.randrange(2000)), "x", "1.6", "99999999999"),
            word(["a", "A", "á", "ß", "ss", " ", "b", "😀"], 5),
            mostly(word("aAéxyz ", 3), "中"),
            mostly(str(draw.randrange(12)), "-1", "300", ""),
            mostly("2024-01-31 10:00:00", "2024-02-31", "2024-01-01 00:00:00.6", "0000-00-00", ""),
            mostly("a", "B", "c", ""),
            mostly('{"a": "é"}', "{", ""),
            word(["\t", "\\", "\r\n", "'", '"', "N", "x", ";", "\x1a", "NULL"], 6).replace("\\N", ""),
        ]
        for _ in range(400)
    ]
    names, text = ["id", "name", "tag", "small", "at", "kind", "doc", "body"], io.StringIO()
    csv.writer(text).writerows([names, *rows])
    job = importing(text.getvalue(), WILD)
    with lab._server.connect() as db:
        db.execute(SESSION)
        db.execute(WILD)
        db.execute("BEGIN")
        refused = 0
        for row in rows:
            try:
                db.execute(f"INSERT INTO t ({', '.join(names)}) VALUES %s", [[value or None for value in row]])
            except Rejected:
                refused += 1
        careful = db.rows("SELECT * FROM t ORDER BY 1")
        db.execute("DROP TABLE t")
    assert 100 < refused == job.refused < 300
    assert scripted(job, plan) == careful


def test_bits_uuids_and_a_counter_are_loaded_without_gaps(importing, scripted):
    ids = [uuid.UUID(int=n << 100) for n in range(7)]
    create = "CREATE TABLE t (n INT AUTO_INCREMENT PRIMARY KEY, id BINARY(16), bits BIT(4)) AUTO_INCREMENT=5"
    job = importing("id,bits\n" + "".join(f"{own},{n * 3}\n" for n, own in enumerate(ids)), create)
    assert scripted(job, Plan(batch=2)) == tuple((n + 5, ids[n].bytes, bytes([n * 3])) for n in range(6))


def test_the_script_makes_no_table_where_the_server_would_refuse_its_rows(lab, importing, scripted):
    job = importing("id\n1\n", "CREATE TABLE t (id INT PRIMARY KEY)")
    try:
        assert "needs local_infile = ON" in scripted(job, first=["SET GLOBAL local_infile = OFF"])
        assert not lab.db.rows("SHOW TABLES FROM theirs")
        assert scripted(job, Plan(method="INSERT", batch=10)) == ((1,),)
    finally:
        lab.db.execute("SET GLOBAL local_infile = ON")


def test_an_orphan_is_refused_here_or_stops_the_script(importing, scripted):
    create = """CREATE TABLE t (id INT PRIMARY KEY, boss INT, shop INT,
                FOREIGN KEY (boss) REFERENCES t (id), FOREIGN KEY (shop) REFERENCES shop (id))"""
    job = importing("id,boss,shop\n1,2,1\n2,,2\n3,9,1\n4,3,1\n", create)
    assert list(job.faults.line) == [4, 5] and "REFERENCES `shop`" in repr(job.remarks())
    shop = ["CREATE TABLE shop (id INT PRIMARY KEY)", "INSERT INTO shop VALUES (1)"]
    assert "Only 1 of 2 rows went in" in scripted(job, first=shop)
    assert scripted(job, first=[*shop, "INSERT INTO shop VALUES (2)"]) == ((1, 2, 1), (2, None, 2))


def test_every_plan_loads_a_grown_sample(lab, importing):
    create = """CREATE TABLE t (code CHAR(8) PRIMARY KEY, mail VARCHAR(30) UNIQUE, shop INT, n INT, KEY (n),
                FOREIGN KEY (shop) REFERENCES shop (id))"""
    lines = (f"{n * 7919 % 10007:08x},u{n}@example.org,{n // 2},{n % 5}\n" for n in range(600))
    job = importing("code,mail,shop,n\n" + "".join(lines), create, rows=3000)
    plans = job.plans(
        [{}, {"batch": 10**6}, {"sort": True, "later": "indexes", "connections": 2}, {"method": "INSERT"}]
    )
    plans |= job.plans([{"later": "indexes and foreign keys", "checks": False, "binlog": False}])
    found = lab.observe([job.case(plan, job.scale.smallest) for plan in plans.values()])
    assert list(found.work) == [3000] * 4 and (found.table_bytes > 100_000).all()
    create, load, alter = job.sql(plans["LOAD DATA, sorted, indexes after, 2 connections"]).split(";\n")[:-1]
    assert "KEY `n`" not in create and load.startswith("LOAD DATA") and "ADD KEY `n`" in alter


def test_a_race_warms_nothing_up_and_drops_the_plan_that_is_beaten(lab):
    runs = []

    def case(name, seconds):
        """What its check returns is added to its time, so the machine's speed plays no part."""
        return Case(name, lambda _: runs.append(name), check=lambda _: {"seconds": seconds})

    race = lab.race("plans", [case("quick", 100), case("close", 150), case("slow", 1000)], budget=10_000)
    assert sorted(runs) == ["close"] * 3 + ["quick"] * 3 + ["slow"]
    assert race.compare("slow").finding.rounds == 1


def test_as_a_guest_it_is_guarded_and_forecasts_nothing_beyond_memory(managed, password, tmp_path):
    (path := tmp_path / "t.csv").write_text("id,zip_code\n" + "".join(f"{n},1\n" for n in range(600)))
    with Lab.open(managed_account(managed)) as guest:
        with pytest.raises(BadInput, match="refused"):
            guest.importing(path, CREATE + " ENGINE=FEDERATED")
        job = guest.importing(path, CREATE, 10**8, model_mb=0.1)
        assert "local or container target" in job.scale.declined and not job.scale.smallest.settings
        assert [plan.method for plan in job.plans([{}]).values()] == ["INSERT"]
    assert not managed.admin.rows("SHOW TABLES FROM lent")
