"""Whether paused turns give the ratio that whole trials give. Arguments choose among the parts.

Where the two differ by more than 5%, that work has to keep whole trials.
"""

import sys
from functools import partial
from pathlib import Path
from random import sample

from numpy import log
from pytest import MonkeyPatch

sys.path.insert(0, str(Path(__file__).parents[1]))
from plants import slow_disk

from mysqllab import Case, Lab, Rows, column
from mysqllab.analysis.paired import estimate
from mysqllab.measuring import timing
from mysqllab.measuring.rounds import CaseRounds

PAIRS = 24  # Whole trials scatter so much that ten would say little.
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
    return [Case("multi-row VALUES", multi_row), Case("LOAD DATA", load_data)], {"setup": BARE, "rows": data(60_000)}


def index_build(lab):
    lab.fixture("source", TABLE.format("source", ""), data(25_000))
    after = [COPY, "ALTER TABLE t ADD KEY (k), ADD KEY (tag)"]
    return [Case("indexes first", COPY, setup=INDEXED), Case("indexes after", after, setup=BARE)], {}


def parallel(_):
    cases = [Case("1 connection", load_data), Case("4 connections", load_data, connections=4)]
    return cases, {"setup": INDEXED, "rows": data(25_000)}


def beyond_memory(_):
    cases = [
        Case("a pool of 5 MB", partial(multi_row, size=1000), settings={"innodb_buffer_pool_size": "5M"}),
        Case("a pool of 128 MB", partial(multi_row, size=1000)),
    ]
    return cases, {"setup": INDEXED, "rows": data(24_000, 200)}


def small_redo_log(_):
    cases = [
        Case("a redo log of 8 MB", partial(multi_row, size=1000), settings={"innodb_redo_log_capacity": "8M"}),
        Case("a redo log of 100 MB", partial(multi_row, size=1000)),
    ]
    return cases, {"setup": INDEXED, "rows": data(12_000, 200)}


def small_commits(count, _):
    """Only one side waits for syncs, so that any time which it got for free would show."""
    inserts = [f"INSERT INTO t VALUES ({n}, 1, 'a')" for n in range(count)]
    return [Case("computing", "DO BENCHMARK(150000, SHA2(RAND(), 512))"), Case("commits", inserts)], {"setup": BARE}


def agree(name, experiment, hardware):
    """Both cases are made to take paused turns, and every other round is played whole instead."""
    chosen = []
    choose, in_paused_turns = timing.to_pause, CaseRounds._in_paused_turns

    def always(cases, warm_ups):
        chosen.append(bool(choose(cases, warm_ups)))
        return [cases]

    def alternating(self, cases, rules):
        round_number = rules.seed[-1]
        if round_number % 2:
            return in_paused_turns(self, cases, rules)
        specs = self._pool.one_each(cases, round_number // 2)
        return {case.name: self._pool.run(rules, case, spec=specs[case.name]) for case in sample(cases, 2)}

    with MonkeyPatch.context() as patch, Lab.open(rounds=2 * PAIRS, hardware=hardware) as lab:
        patch.setattr(timing, "to_pause", always)
        patch.setattr(CaseRounds, "_in_paused_turns", alternating)
        cases, how = experiment(lab)
        steps = lab.measure(name, cases, unit="s", **how).steps
    seconds, cpu = (
        steps.pivot(index="round", columns="case", values=metric) for metric in ("seconds", "statement_cpu")
    )
    ratios = seconds[cases[0].name] / seconds[cases[1].name]
    paused, whole = ratios.iloc[::2], ratios.iloc[1::2]
    # A drift in the cores' speed moves a statement's CPU time along with its time. Work that came for free does not.
    level = ratios / (cpu[cases[0].name] / cpu[cases[1].name])
    print(
        f"{name}: {estimate(paused).centre:.2f}× paused and {estimate(whole).centre:.2f}× whole; "
        f"a gap of {shown(gap(ratios))}, and for equal CPU time {shown(gap(level))}; "
        f"a round scatters by {log(paused).std():.0%} and {log(whole).std():.0%}; "
        f"a trial takes {seconds.mean().mean():.1f} s; the library {'pauses it' if chosen[0] else 'keeps it whole'}",
        flush=True,
    )
    return abs(gap(ratios).centre - 1) <= 0.05 or not chosen[0]


def gap(ratios):
    """Each paused round's ratio over that of the whole round after it."""
    return estimate(ratios.iloc[::2].to_numpy() / ratios.iloc[1::2].to_numpy())


def shown(found):
    return f"{found.centre - 1:+.0%} ({found.low - 1:+.0%} to {found.high - 1:+.0%})"


PARTS = {
    "loads": (loads, None),
    "index_build": (index_build, None),
    "parallel": (parallel, None),
    "commits": (partial(small_commits, 400), None),
    "slow_syncs": (partial(small_commits, 35), partial(slow_disk, sync=5)),
    "beyond_memory": (beyond_memory, None),
    "small_redo_log": (small_redo_log, None),
}
met = []
for name in sys.argv[1:] or PARTS:
    experiment, disk = PARTS[name]
    met.append(agree(name, experiment, disk and disk()))
sys.exit(not all(met))
