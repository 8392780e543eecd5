"""Scale models of a job: how far to shrink it, and what the models' trials say of the real thing."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

MB = 2**20
SMALLEST_POOL, SMALLEST_REDO = 5 * MB, 8 * MB  # that InnoDB starts with
FARTHEST = 1000  # times the larger model
FEWEST_ROWS = 500  # in a sample that has to grow
_FEWEST_MODEL_ROWS = 100
_ROOMY = 2  # a pool of this many times the table's estimated size is sure to hold it
_CHUNK = 128 * MB  # a larger pool comes in these

# How far a forecast may be off, on a log scale, beyond what its own trials show. docs/benchmarks.md has the evidence.
_MODEL_ERROR, _FOR_EACH_DOUBLING, _TESTED_FACTOR = 0.2, 0.05, 10
_SIZE_ERROR, _RERUN_ERROR, _UNSEEN_NOISE = 0.12, 0.1, 0.3


@dataclass(frozen=True)
class Model:
    rows: int
    factor: float
    settings: dict[str, int]

    @property
    def name(self) -> str:
        if self.factor == 1:
            return "full size"
        return f"1:{self.factor:,.0f}" if self.factor >= 10 else f"1:{self.factor:.2g}"


@dataclass(frozen=True)
class Scale:
    """A real job, and its models from the smallest up. If it is `declined`, its one model is good for ratios only."""

    rows: int
    pool: int
    redo: int
    models: tuple[Model, ...]
    fits: bool  # in the real buffer pool
    declined: str = ""

    @property
    def smallest(self) -> Model:
        return self.models[0]


def _model(real: Scale, size: float, factor: float) -> Model:
    pool = real.pool
    if real.fits:  # it needs no more than room, and the smallest pools have troubles of their own
        pool = min(pool, _CHUNK * math.ceil(_ROOMY * size / factor / _CHUNK))
    elif factor > 1:
        unit = MB if pool / factor < _CHUNK else _CHUNK
        pool = max(round(real.pool / factor / unit) * unit, SMALLEST_POOL)
        factor = max(factor if real.declined else 1, real.pool / pool)  # the pool is rounded, so the rows give way
    redo = min(real.redo / factor, 16 * size / factor + _CHUNK)
    redo = (
        real.redo if redo == real.redo else max(2 * MB * round(redo / 2 / MB), SMALLEST_REDO)
    )  # before 8.0.30, two files
    return Model(
        max(round(real.rows / factor), 1), factor, {"innodb_buffer_pool_size": pool, "innodb_redo_log_capacity": redo}
    )


def scale_for(
    rows: int, row_bytes: float, sample: int, pool: int, redo: int, model_mb: float, most_mb: float, resizable: bool
) -> Scale:
    """Two models, one twice the other: the larger of `model_mb`, or as large as the smallest buffer pool demands."""
    size = rows * row_bytes
    fits, wished = size * _ROOMY <= pool, min(size / (model_mb * MB), rows / _FEWEST_MODEL_ROWS)
    factor = min(wished, FARTHEST, math.inf if fits else pool / SMALLEST_POOL / 2)
    factors, why = [2 * factor, factor] if factor >= 2 else [1], ""
    if sample < min(FEWEST_ROWS, rows):
        why = f"{sample:,} rows are too few to stand for {rows:,}; a sample of {FEWEST_ROWS} would allow it"
        factors = [rows / sample]
    elif not resizable and not fits:
        why = "a model of this job needs a smaller buffer pool; a local or container target would allow it"
        factors = [max(2 * wished, 1)]
    elif (needed := math.ceil(size / factors[-1] / MB)) > max(most_mb, 2 * model_mb):
        why = f"a faithful model is at most {factors[-1]:,.0f} times smaller than the job, and so takes {needed:,} MB; "
        why += f"most_mb={needed} would allow it"
        why += ", and so might the real innodb_buffer_pool_size under `server`" if factor < FARTHEST else ""
        factors = [2 * wished]
    real = Scale(rows, pool, redo, (), fits, why)
    models = (_model(real, size, own) if resizable else Model(max(round(rows / own), 1), own, {}) for own in factors)
    return replace(real, models=tuple(models))


@dataclass(frozen=True)
class Range:
    estimate: float
    low: float
    high: float

    @classmethod
    def around(cls, estimate: float, reach: float) -> "Range":
        return cls(estimate, estimate * math.exp(-reach), estimate * math.exp(reach))

    def within(self, most: float) -> "Range":
        return Range(self.estimate, self.low, min(self.high, most))


type Trials = Mapping[int, Sequence[float]]  # the values that each model gave, by its rows


def _noise(logs: list[np.ndarray]) -> float:
    """Half the 95% interval of the last one's mean, with the spread taken from them all."""
    if not (freedom := sum(len(own) - 1 for own in logs)):
        return _UNSEEN_NOISE
    variance = sum(float(((own - own.mean()) ** 2).sum()) for own in logs) / freedom
    return float(stdtrit(freedom, 0.975)) * math.sqrt(variance / len(logs[-1]))


def _distance(factor: float) -> float:
    return _FOR_EACH_DOUBLING * max(math.log2(factor / _TESTED_FACTOR), 0)


def time_at(rows: int, trials: Trials) -> Range:
    """For work that grows with the rows.

    A faithful model has the real job's cost for each row. Where two models differ in it, a fixed cost is still fading
    or a new one is setting in, or it is noise. So the estimate follows half of that step, and the range takes the rest.
    """
    sizes = sorted(trials)
    logs = [np.log(np.asarray(trials[size]) / size) for size in sizes]
    if (factor := rows / sizes[-1]) == 1:
        return Range.around(rows * math.exp(logs[-1].mean()), math.hypot(_noise(logs[-1:]), _RERUN_ERROR))
    step = float(logs[-1].mean() - logs[0].mean()) / 2
    reach = math.hypot(_MODEL_ERROR + _distance(factor), max(_noise(logs), abs(step)))  # the step holds the noise too
    return Range.around(rows * math.exp(logs[-1].mean() + step), reach)


def size_at(rows: int, trials: Trials) -> Range:
    """Space is handed out in whole extents, so the larger model says the most."""
    factor = rows / (largest := max(trials))
    estimate = float(np.median(trials[largest])) * factor
    slack = min(MB * factor / max(estimate, 1), 0.5) if factor > 1 else 0
    return Range.around(estimate, math.hypot(_SIZE_ERROR, slack))


def level_at(rows: int, trials: Trials, is_longest: bool = False) -> Range:
    """For what does not grow with the rows. The longest of many waits does a little, as there are more of them."""
    seen, largest = [value for own in trials.values() for value in own], max(trials)
    growth = math.sqrt(rows / largest) if is_longest else 1
    return Range(float(np.median(trials[largest])), min(seen) / 1.5, max(seen) * max(1.5, growth))
