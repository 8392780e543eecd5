import re

import pytest
from hypothesis import given
from hypothesis import strategies as st

from mysqllab import Rows, column
from mysqllab.connection.stopwatch import Stopwatch
from mysqllab.errors import BadInput
from mysqllab.workloads.feed import Feed

# The blob makes chunks of 19 rows, so that small tests cross them.
COLUMNS = {"id": column.serial(), "k": column.integers(1, 9), "s": column.text(1, 8), "b": column.binary(200_000)}


@given(st.integers(1, 60), st.integers(1, 70))
def test_rows_are_the_same_however_they_are_read(count, size):
    batches = Feed(Rows(count, COLUMNS, seed=3), Stopwatch(), lambda: 0).batches(size)
    whole = Rows(70, COLUMNS, seed=3).head(count)
    assert [row for batch in batches for row in batch] == list(whole.itertuples(index=False, name=None))


def test_the_seed_changes_the_rows():
    assert not Rows(9, COLUMNS, seed=1).head().equals(Rows(9, COLUMNS, seed=2).head())


def test_columns_have_their_shapes():
    kinds = {"p": column.pattern("##-xx"), "n": column.numbered("e-", 4), "r": column.serial(repeat=3)}
    frame = Rows(500, kinds | {"t": column.text(2, 4)}).head(500)
    assert all(re.fullmatch(r"\d\d-[\da-f]{2}", value) for value in frame.p)
    assert set("".join(frame.p)) == set("0123456789abcdef-")
    assert (frame.n[41], list(frame.r[:4]), set(frame.t.str.len())) == ("e-0042", [1, 1, 1, 2], {2, 3, 4})


@pytest.mark.parametrize("count", [0, -1, 1.5, "9", True, 10**30])
def test_a_bad_count_is_refused(count):
    with pytest.raises(BadInput, match="number of rows must be a whole number from 1"):
        Rows(count, COLUMNS)


@pytest.mark.parametrize(
    ("kind", "arguments", "message"),
    [
        *((kind, [size], "to 100,000,000") for kind in ("text", "binary") for size in (10**9, -1, "9", 1.5, None)),
        ("text", [9, 3], "from 9"),
        ("numbered", ["", 10**9], "to 100,000,000"),
        ("numbered", [1, 2], "must be text"),
        ("pattern", [12], "must be text"),
        ("pattern", [""], "from 1"),
        ("serial", [2**64], "start"),
        ("serial", [1, 0], "repeat"),
        ("integers", [0, 2**64], "to 18,446,744,073,709,551,615"),
        ("integers", [0, float("nan")], "whole number"),
        ("integers", [-1, 2**63], "neither BIGINT"),
    ],
)
def test_a_kind_past_its_limits_is_refused(kind, arguments, message):
    with pytest.raises(BadInput, match=message):
        getattr(column, kind)(*arguments)


def test_a_row_too_wide_and_a_bad_seed_are_refused():
    with pytest.raises(BadInput, match="bytes in a row"):
        Rows(1, dict.fromkeys("ab", column.binary(60_000_000)))
    with pytest.raises(BadInput, match="seed"):
        Rows(1, COLUMNS, seed=-1)


@pytest.mark.parametrize("distribution", ["uniform", "skewed"])
@pytest.mark.parametrize(("low", "high"), [(0, 2**64 - 1), (2**64 - 2, 2**64 - 1), (-(2**63), 2**63 - 1), (1, 1e6)])
def test_integers_cover_their_range(low, high, distribution):
    drawn = Rows(999, {"n": column.integers(low, high, distribution)}).head(999).n.tolist()
    assert low <= min(drawn) <= low + (high - low) // 10 and high - (high - low) // 10 <= max(drawn) <= high


def test_a_serial_counts_on_past_63_bits():
    assert Rows(2, {"n": column.serial(2**63 - 1)}).head().n.tolist() == [2**63 - 1, 2**63]
