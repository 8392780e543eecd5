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
    batches = Feed(Rows(count, COLUMNS, seed=3), Stopwatch()).batches(size)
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


@pytest.mark.parametrize("count", [0, -1, 1.5, "9", True])
def test_a_bad_count_is_refused(count):
    with pytest.raises(BadInput, match="at least 1"):
        Rows(count, COLUMNS)
