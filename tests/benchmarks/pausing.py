"""Whether paused turns give the ratio that whole trials of about a second give. Arguments choose among the parts.

Where the two differ by more than 5%, that work has to keep whole trials.
"""

import sys
from contextlib import contextmanager
from functools import partial
from pathlib import Path

sys.path.insert(0, str(Path(__file__).parents[1]))
from plants import slow_disk

from mysqllab import Case, Lab, Rows, column
from mysqllab.measuring import timing

WHOLE_ROUNDS = 16
PAUSED_ROUNDS = 8
TABLE = "CREATE TABLE {} (id INT PRIMARY KEY, k INT NOT NULL, tag VARCHAR(200) NOT NULL{}) CHARSET=ascii"
BARE = TABLE.format("t", "")
INDEXED = TABLE.format("t", ", KEY (k), KEY (tag)")
COPY = "INSERT INTO t SELECT * FROM source"


def data(count, width=20):
    return Rows(count, {"id": column.serial(), "k": column.integers(1, count), "tag": column.text(width)})


def multi_row(db, rows, size=5000):
    for batch in rows.batches(size):
        db.execute(f"INSERT INTO t VALUES {batch.as_values()}")


def load_data(db, rows):
    for wave in rows.batches(400_000):
        parts = wave.split(db.connections)
        db.parallel(lambda own, part: own.load_data("LOAD DATA LOCAL INFILE 't' INTO TABLE t", part.as_tsv()), parts)


def loads(_):
    return [Case("multi-row VALUES", multi_row), Case("LOAD DATA", load_data)], {"setup": BARE, "rows": data(120_000)}


def index_build(lab):
    lab.fixture("source", TABLE.format("source", ""), data(60_000))
    after = [COPY, "ALTER TABLE t ADD KEY (k), ADD KEY (tag)"]
    return [Case("indexes first", COPY, setup=INDEXED), Case("indexes after", after, setup=BARE)], {}


def parallel(_):
    cases = [Case("1 connection", load_data), Case("4 connections", load_data, connections=4)]
    return cases, {"setup": INDEXED, "rows": data(60_000)}


def beyond_memory(_):
    cases = [
        Case("a pool of 5 MB", partial(multi_row, size=1000), settings={"innodb_buffer_pool_size": "5M"}),
        Case("a pool of 128 MB", partial(multi_row, size=1000)),
    ]
    return cases, {"setup": INDEXED, "rows": data(20_000, 200)}


def small_redo_log(_):
    cases = [
        Case("a redo log of 8 MB", partial(multi_row, size=1000), settings={"innodb_redo_log_capacity": "8M"}),
        Case("a redo log of 100 MB", partial(multi_row, size=1000)),
    ]
    return cases, {"setup": INDEXED, "rows": data(25_000, 200)}


def small_commits(count, _):
    """Only one side waits for syncs, so that any time which it got for free would show."""
    inserts = [f"INSERT INTO t VALUES ({n}, 1, 'a')" for n in range(count)]
    return [Case("computing", "DO BENCHMARK(1000000, SHA2(RAND(), 512))"), Case("commits", inserts)], {"setup": BARE}


@contextmanager
def choosing(to_pause):
    """Take the choice away from the library."""
    own = timing.to_pause
    timing.to_pause = to_pause
    try:
        yield
    finally:
        timing.to_pause = own


def agree(name, experiment, hardware):
    chosen = []

    def always(cases, warm_ups, choose=timing.to_pause):
        chosen.append(bool(choose(cases, warm_ups)))
        return [cases]

    with Lab.open(rounds=WHOLE_ROUNDS, hardware=hardware) as lab:
        cases, how = experiment(lab)
        with choosing(lambda *_: []):
            whole = lab.measure("whole", cases, unit="s", **how)
        with choosing(always):
            paused = lab.measure("paused", cases, unit="s", rounds=PAUSED_ROUNDS, **how)
    ours, truth = (result.compare(cases[1].name).finding for result in (paused, whole))
    gap = ours.ratio / truth.ratio - 1
    shown = " against ".join(f"{found.ratio:.2f}× ({found.low:.2f}–{found.high:.2f})" for found in (ours, truth))
    times = (paused.mean("seconds") / whole.mean("seconds")).round(2).to_dict()
    choice = "pauses it" if chosen[0] else "keeps whole trials"
    print(f"{name}: paused {shown} whole, a gap of {gap:+.1%}; times {times}; the library {choice}", flush=True)
    return abs(gap) <= 0.05 or not chosen[0]


PARTS = {
    "loads": (loads, None),
    "index_build": (index_build, None),
    "parallel": (parallel, None),
    "commits": (partial(small_commits, 1000), None),
    "slow_syncs": (partial(small_commits, 80), partial(slow_disk, sync=5)),
    "beyond_memory": (beyond_memory, None),
    "small_redo_log": (small_redo_log, None),
}
met = []
for name in sys.argv[1:] or PARTS:
    experiment, disk = PARTS[name]
    met.append(agree(name, experiment, disk and disk()))
sys.exit(not all(met))
