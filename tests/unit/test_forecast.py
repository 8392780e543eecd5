"""Scale models and grown samples."""

import numpy as np
import pyarrow as pa
import pytest
from hypothesis import given
from hypothesis import strategies as st

from mysqllab.analysis.scale import FARTHEST, MB, SMALLEST_POOL, scale_for, size_at, time_at
from mysqllab.data.table_column import Column
from mysqllab.errors import BadInput
from mysqllab.inputs.growth import resized

POOL = "innodb_buffer_pool_size"


def scale(rows, pool_mb=128, sample=10_000, most_mb=500, resizable=True):
    return scale_for(rows, 200, sample, pool_mb * MB, 100 * MB, 16, most_mb, resizable)


@given(st.floats(2, 10), st.floats(2.4, 17))
def test_a_model_outgrows_its_pool_as_far_as_the_real_job_does(digits, doublings):
    real = scale(int(10**digits), int(2**doublings))
    for model in () if real.declined else real.models:
        pool = model.settings[POOL]
        assert pool >= SMALLEST_POOL and real.rows / real.models[-1].rows < 1.2 * FARTHEST
        if real.fits:
            assert model.rows * 200 * 1.99 <= pool <= real.pool
        else:
            assert model.rows / pool == pytest.approx(real.rows / real.pool, rel=0.02)


def test_a_small_job_is_run_whole():
    assert [(model.rows, model.name) for model in scale(5000).models] == [(5000, "full size")]


def test_it_declines_with_what_would_allow_it():
    assert "too few" in scale(10**6, sample=100).declined and not scale(100, sample=100).declined
    assert "local or container" in scale(10**7, resizable=False).declined
    assert "most_mb=1491" in scale(10**8).declined and not scale(10**8, most_mb=1491).declined
    assert "1,000 times smaller" in scale(10**11, 10**6).declined


def test_the_range_widens_with_noise_disagreement_and_distance():
    def width(small, large, rows=2000):
        found = time_at(rows, {100: small, 200: large})
        return found.high / found.low

    level = time_at(2000, {100: [1, 1, 1], 200: [2, 2, 2]})
    assert level.estimate == pytest.approx(20) and 1.2 < (least := level.high / level.low) < 2
    assert width([0.8, 1, 1.25], [1.6, 2, 2.5]) > least < width([1.5] * 3, [2] * 3)
    assert width([1] * 3, [2] * 3, 200_000) > least < width([1], [2])
    assert time_at(2000, {100: [1.5] * 3, 200: [2] * 3}).estimate < 20 < time_at(2000, {100: [0.7], 200: [2]}).estimate
    assert size_at(2000, {100: [9 * MB], 200: [16 * MB]}).estimate == 160 * MB


def field(name, kind, length=None):
    return Column(name, kind, kind, "utf8mb4" if length else None, None, length, 10, 0, 0, True, None, "")


FIELDS = [field("id", "int"), field("token", "varchar", 40), field("user", "int"), field("state", "varchar", 5)]
FIELDS += [field("day", "date"), field("line", "tinyint")]


def sample_of(size, seed):
    draw = np.random.default_rng(seed)
    columns = {
        "id": np.arange(size) // 2 + 1,
        "token": [f"tok-{draw.bytes(draw.integers(8, 12)).hex()}" if n % 10 else None for n in range(size)],
        "user": draw.integers(size // 2, size=size),
        "state": draw.choice(["new", "paid"], size),
        "day": np.datetime64("2020-01-01") + np.arange(size) // 3,
        "line": np.arange(size) % 2,
    }
    return pa.table({name: pa.array(values).cast(pa.string()) for name, values in columns.items()})


@given(st.integers(250, 500), st.floats(1.01, 12), st.integers(0, 99))
def test_a_grown_sample_keeps_what_matters(half, factor, seed):
    sample, count = sample_of(2 * half, seed), int(2 * half * factor)
    unique = [{"id": 0, "line": 0}, {"token": 10}]
    old, new = sample.to_pandas(), resized(sample, count, FIELDS, unique, {"user", "state", "day"}, {"day"}).to_pandas()
    tokens = new.token.dropna()
    assert len(new) == count and not new.duplicated(["id", "line"]).any() and tokens.str[:10].str.lower().is_unique
    assert new.id.astype(int).is_monotonic_increasing and new.day.is_monotonic_increasing
    assert abs(np.corrcoef(tokens.rank(), tokens.index)[0, 1]) < 0.2 and tokens.str.startswith("tok-").all()
    assert list(new.token.str.len().fillna(0)) == list(np.resize(old.token.str.len().fillna(0), count))
    assert set(new.state) == set(old.state) and new.user.nunique() / count == pytest.approx(
        old.user.nunique() / len(old), 0.25
    )
    assert (new.day < "2020-03-01").mean() == pytest.approx((old.day < "2020-03-01").mean(), abs=0.01)


def test_a_smaller_sample_is_some_of_the_rows_in_their_order():
    rows = resized(sample_of(1000, 1), 100, FIELDS, [], ()).to_pandas()
    assert len(rows) == 100 and rows.day.is_monotonic_increasing and rows.day.iloc[-1] > "2020-10"


def test_a_key_without_room_is_named():
    with pytest.raises(BadInput, match=r"\(line tinyint\) has no room for 1,000 rows"):
        resized(sample_of(2, 1), 1000, FIELDS, [{"line": 0}], ())
