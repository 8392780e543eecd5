import datetime as dt
from decimal import Decimal

import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from mysqllab import LabError, Rows, column

AWKWARD = st.lists(
    st.sampled_from(["\t", "\n", "\r", "\\", "\\N", "NULL", "'", '"', "\0", "\x1a", "%s", "😀", "é", " "])
)
COLUMNS = {
    "whole": ("BIGINT", "Int64", st.integers(-(2**63), 2**63 - 1)),
    "fraction": ("DOUBLE", "float64", st.floats(allow_infinity=False)),
    "text": ("TEXT", object, st.text() | AWKWARD.map("".join)),
    "latin": ("VARCHAR(20) CHARSET latin1", "str", st.text("aé\\\t", max_size=9)),
    "bytes": ("BLOB", object, st.binary() | AWKWARD.map(lambda parts: b"\xf0" + "".join(parts).encode())),
    "day": ("DATE", object, st.dates(dt.date(1000, 1, 1))),
    "moment": ("DATETIME(6)", "datetime64[us]", st.datetimes(dt.datetime(1000, 1, 1))),
    "span": ("TIME(6)", "timedelta64[us]", st.timedeltas(dt.timedelta(hours=-800), dt.timedelta(hours=800))),
    "money": ("DECIMAL(20, 8)", object, st.decimals(-(10**9), 10**9, places=8)),
    "flag": ("BOOL", "boolean", st.booleans()),
}


@pytest.fixture(params=["ON", "OFF"])
def either_way(request, lab):
    lab.db.execute(f"SET GLOBAL local_infile = {request.param}")
    lab.db.execute("DROP TABLE IF EXISTS t")
    yield lab
    lab.db.execute("SET GLOBAL local_infile = ON")


@given(st.lists(st.tuples(*(st.none() | kind for _, _, kind in COLUMNS.values())), min_size=1, max_size=8))
@example([(None, float("nan"), "\\N", "", b"", None, None, None, None, None)])
def test_values_round_trip_exactly(either_way, rows):
    db = either_way.db
    definitions = ", ".join(f"`{name}` {sql}" for name, (sql, _, _) in COLUMNS.items())
    db.execute(f"CREATE TABLE IF NOT EXISTS t (id INT AUTO_INCREMENT PRIMARY KEY, {definitions})")
    db.execute("DELETE FROM t")
    frame = pd.DataFrame(
        {
            name: pd.Series([row[i] for row in rows], dtype=dtype)
            for i, (name, (_, dtype, _)) in enumerate(COLUMNS.items())
        }
    )
    assert either_way.load("t", frame) > 0
    expected = [tuple(None if value != value else value for value in row) for row in rows]  # NaN is stored as NULL
    assert [row[1:] for row in db.rows("SELECT * FROM t ORDER BY id")] == expected


@pytest.mark.parametrize(
    ("definition", "values"),
    [
        ("VARCHAR(3)", ["abcd"]),
        ("INT PRIMARY KEY", [1, 1]),
        ("TINYINT", [300]),
        ("INT", [1.5]),
        ("INT", ["x"]),
        ("INT NOT NULL", [1, None]),
        ("DOUBLE", [float("inf")]),
        ("DECIMAL(5, 2)", [Decimal("1.234")]),
        ("DATETIME", [dt.datetime(2020, 1, 1, microsecond=5000)]),
        ("DATE", [dt.datetime(2020, 1, 1, 12)]),
        ("VARCHAR(9) CHARSET latin1", ["😀"]),
        ("VARCHAR(9)", [b"\xff\xfe"]),
        ("VARCHAR(9)", [1, "mixed"]),
    ],
)
def test_what_the_server_would_change_raises_and_is_not_stored(either_way, definition, values):
    either_way.db.execute(f"CREATE TABLE t (v {definition})")
    with pytest.raises(LabError):
        either_way.load("t", pd.DataFrame({"v": values}))
    assert either_way.db.value("SELECT COUNT(*) FROM t") == 0


def test_names_stay_text_and_special_types_are_converted(either_way):
    db = either_way.db
    db.execute("CREATE OR REPLACE VIEW unrelated AS SELECT 1")
    db.execute("CREATE TABLE t (`a``%s; --` JSON, b BIT(4), e ENUM('x', 'é'), z TIMESTAMP NULL)")
    noon = pd.Timestamp("2020-01-01 12:00+02:00")
    frame = pd.DataFrame({"a`%s; --": ['{"k": "é"}'], "B": [5], "e": pd.Categorical(["é"]), "z": [noon]})
    either_way.load("t", frame)
    assert db.rows("SELECT * FROM t") == (('{"k": "é"}', b"\5", "é", dt.datetime(2020, 1, 1, 10)),)


def test_a_fixture_of_many_chunks_holds_its_rows_and_can_be_made_again(either_way):
    rows = Rows(9000, {"id": column.serial(), "b": column.binary(1000), "s": column.text(0, 9)})
    for _ in range(2):
        either_way.fixture("t", "CREATE TABLE t (id INT PRIMARY KEY, b BLOB, s VARCHAR(9))", rows)
    assert either_way.db.checksum("t") == (9000, rows.checksum(9000))


def test_generated_ids_follow_the_order_of_the_frame(lab):
    lab.db.execute("CREATE TABLE ordered (id INT AUTO_INCREMENT PRIMARY KEY, n INT)")
    lab.load("ordered", pd.DataFrame({"n": range(120_000)}))
    assert lab.db.query("SELECT n FROM ordered ORDER BY id").n.is_monotonic_increasing


def test_an_unknown_column_is_named(lab):
    lab.db.execute("CREATE TABLE named (name TEXT)")
    with pytest.raises(LabError, match="Did you mean 'name'"):
        lab.load("named", pd.DataFrame({"nmae": ["x"]}))
