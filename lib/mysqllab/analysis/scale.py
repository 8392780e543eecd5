"""Scale models of a job: how far to shrink it, and what the models' trials say of the real thing.

A model has fewer rows, a smaller buffer pool and a smaller redo log, all by one factor. So it runs out of memory at
the same point as the real job does.
"""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace

import numpy as np
from scipy.special import stdtrit

MB = 2**20
SMALLEST_POOL = 5 * MB  # InnoDB does not start with less, nor with a smaller redo log than the next.
SMALLEST_REDO = 8 * MB
FARTHEST = 1000  # A real job may be at most this many times the larger model.
FEWEST_ROWS = 500  # A sample that has to grow needs this many.
_FEWEST_MODEL_ROWS = 100
_POOL_HEADROOM = 2  # A pool of this many times the table's estimated size is sure to hold it.
_POOL_CHUNK = 128 * MB  # A pool that is larger than this comes in multiples of it.

# How far a forecast may be off, on a log scale, beyond what its own trials show. docs/benchmarks.md has the evidence.
_MODEL_ERROR = 0.2
_TESTED_FACTOR = 10  # That error was found for jobs of this many times the larger model.
_ERROR_FOR_EACH_DOUBLING = 0.05  # It grows by this much whenever the factor doubles beyond that.
_SIZE_ERROR = 0.12
_RERUN_ERROR = 0.1  # For a job that was run whole, and so needed no model.
_ASSUMED_NOISE = 0.3  # For trials that are too few to show their own.


@dataclass(frozen=True)
class Model:
    rows: int
    factor: float  # How many times larger the real job is.
    settings: dict[str, int]

    @property
    def name(self) -> str:
        if self.factor == 1:
            return "full size"
        if self.factor < 10:
            return f"1:{self.factor:.2g}"
        return f"1:{self.factor:,.0f}"


@dataclass(frozen=True)
class Scale:
    """A real job, with the bytes of its buffer pool and redo log, and its models from the smallest up."""

    rows: int
    pool: int
    redo: int
    models: tuple[Model, ...]
    fits: bool  # Whether the real table fits in the real buffer pool.
    declined: str = ""  # Why there is no forecast. The one model then serves only to compare plans with each other.

    @property
    def smallest(self) -> Model:
        return self.models[0]


def scale_for(
    rows: int, row_bytes: float, sample: int, pool: int, redo: int, model_mb: float, most_mb: float, resizable: bool
) -> Scale:
    """Plans two models of a job, one twice as large as the other. A job that is hardly larger is run whole.

    The larger model takes `model_mb`, or more where InnoDB's smallest buffer pool demands it, up to `most_mb`.
    `sample` is the number of rows at hand, and `resizable` says whether the server can be given a smaller pool.
    """
    size = rows * row_bytes
    fits = size * _POOL_HEADROOM <= pool
    wanted_factor = min(size / (model_mb * MB), rows / _FEWEST_MODEL_ROWS)
    factor = min(wanted_factor, FARTHEST)
    if not fits:  # The pool shrinks with the rows, and that of the smaller model must still be possible.
        factor = min(factor, pool / SMALLEST_POOL / 2)
    factors = [2 * factor, factor] if factor >= 2 else [1]
    needed_mb = math.ceil(size / factors[-1] / MB)

    declined = ""
    if sample < min(FEWEST_ROWS, rows):
        declined = f"{sample:,} rows are too few to stand for {rows:,}. Give a sample of at least {FEWEST_ROWS}"
        factors = [rows / sample]
    elif not resizable and not fits:
        declined = "a scale model needs a smaller buffer pool than this server's. Use a local or container target"
        factors = [max(2 * wanted_factor, 1)]
    elif needed_mb > max(most_mb, 2 * model_mb):
        declined = (
            f"a scale model can be at most {factors[-1]:,.0f} times smaller than this job, and would take "
            f"{needed_mb:,} MB. Set most_mb={needed_mb} to allow that"
        )
        if factor < FARTHEST:
            declined += ", or give production's innodb_buffer_pool_size in `server` if it is larger"
        factors = [2 * wanted_factor]

    job = Scale(rows, pool, redo, (), fits, declined)
    return replace(job, models=tuple(_model(job, size, each, resizable) for each in factors))


def _model(job: Scale, size: float, factor: float, resizable: bool) -> Model:
    """A model that is about `factor` times smaller than the job, whose table takes `size` bytes."""
    if not resizable:
        return Model(max(round(job.rows / factor), 1), factor, {})

    pool = job.pool
    if job.fits:  # The model only has to fit too, and the smallest pools have troubles of their own.
        chunks = math.ceil(_POOL_HEADROOM * size / factor / _POOL_CHUNK)
        pool = min(job.pool, chunks * _POOL_CHUNK)
    elif factor > 1:
        unit = MB if job.pool / factor < _POOL_CHUNK else _POOL_CHUNK
        pool = max(round(job.pool / factor / unit) * unit, SMALLEST_POOL)
        # The pool had to be rounded, so the rows follow it. A declined model need not be faithful, only small.
        least_factor = factor if job.declined else 1
        factor = max(job.pool / pool, least_factor)

    settings = {"innodb_buffer_pool_size": pool, "innodb_redo_log_capacity": _model_redo(job, size, factor)}
    return Model(max(round(job.rows / factor), 1), factor, settings)


def _model_redo(job: Scale, size: float, factor: float) -> int:
    """The bytes of a model's redo log: in proportion, but no more than the model could ever fill."""
    redo = min(job.redo / factor, 16 * size / factor + _POOL_CHUNK)
    if redo == job.redo:
        return job.redo
    unit = 2 * MB  # Before 8.0.30, the log is two files of whole megabytes.
    return max(round(redo / unit) * unit, SMALLEST_REDO)


@dataclass(frozen=True)
class Range:
    """A forecast, with the least and the most that are likely."""

    estimate: float
    low: float
    high: float

    @classmethod
    def around(cls, estimate: float, log_error: float) -> "Range":
        return cls(estimate, estimate * math.exp(-log_error), estimate * math.exp(log_error))


type Trials = Mapping[int, Sequence[float]]  # For each model's number of rows, the value that each of its trials gave.


def time_at(rows: int, trials: Trials) -> Range:
    """The seconds at the real number of rows, for work that grows with the rows.

    A faithful model has the real job's cost for each row. Where two models differ in it, a fixed cost is still fading
    or a new one is setting in, or it is noise. So the estimate follows half of that step, and the range takes the rest.
    """
    sizes = sorted(trials)
    log_costs = [np.log(np.asarray(trials[size]) / size) for size in sizes]
    largest_cost = log_costs[-1].mean()
    factor = rows / sizes[-1]
    if factor == 1:
        return Range.around(rows * math.exp(largest_cost), math.hypot(_noise(log_costs[-1:]), _RERUN_ERROR))

    half_step = float(largest_cost - log_costs[0].mean()) / 2
    untested_doublings = max(math.log2(factor / _TESTED_FACTOR), 0)
    model_error = _MODEL_ERROR + _ERROR_FOR_EACH_DOUBLING * untested_doublings
    trial_error = max(_noise(log_costs), abs(half_step))  # They are not added, since the step holds the noise too.
    return Range.around(rows * math.exp(largest_cost + half_step), math.hypot(model_error, trial_error))


def _noise(logs_by_model: list[np.ndarray]) -> float:
    """Half the 95% interval of the last model's mean, with the variance pooled over all the models."""
    freedom = sum(len(logs) - 1 for logs in logs_by_model)
    if not freedom:
        return _ASSUMED_NOISE
    squares = sum(float(((logs - logs.mean()) ** 2).sum()) for logs in logs_by_model)
    return float(stdtrit(freedom, 0.975)) * math.sqrt(squares / freedom / len(logs_by_model[-1]))


def size_at(rows: int, trials: Trials) -> Range:
    """The bytes at the real number of rows. Space comes in whole extents of 1 MB, so the larger model says the most."""
    largest = max(trials)
    factor = rows / largest
    estimate = float(np.median(trials[largest])) * factor
    rounding_error = 0.0
    if factor > 1:
        rounding_error = min(MB * factor / max(estimate, 1), 0.5)
    return Range.around(estimate, math.hypot(_SIZE_ERROR, rounding_error))


def level_at(rows: int, trials: Trials, is_longest: bool = False) -> Range:
    """The value at the real number of rows, of something that does not grow with the rows.

    Set `is_longest` for the longest of many waits, which does grow a little because there are more of them.
    """
    values = [value for model_values in trials.values() for value in model_values]
    largest = max(trials)
    headroom = 1.5
    if is_longest:
        headroom = max(headroom, math.sqrt(rows / largest))
    return Range(float(np.median(trials[largest])), min(values) / 1.5, max(values) * headroom)
