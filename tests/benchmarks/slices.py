"""Whether slices give the ratio that whole trials of 2 s give. Where they do not, that work keeps whole trials."""

import sys
from functools import partial

from mysqllab import Case, Clients, Lab, Rows, Work, column

KEY = {"id": column.integers(1, 49_000)}
POINT, RANGE = (Work(f"SELECT SUM(LENGTH(name)) FROM t WHERE id BETWEEN :id AND :id + {n}", KEY) for n in (0, 499))
SCAN = Work("SELECT SUM(LENGTH(name)) FROM t", weight=0.02)
INTO = {"setup": "CREATE TABLE e (id INT PRIMARY KEY)", "rows": Rows(10**9, {"id": column.serial()}), "into": "e"}


def commit_each(db, rows):
    for row in rows:
        db.execute("INSERT INTO e VALUES (%s)", row)


def commit_batches(db, rows):
    for batch in rows.batches(20):
        db.execute("BEGIN")
        commit_each(db, batch.tuples)
        db.execute("COMMIT")


def load(db, rows, size=1000):
    for batch in rows.batches(size):
        db.execute(f"INSERT INTO e VALUES {batch.as_values()}")


def experiments(seconds):
    reads = [
        Case("point reads", Clients(POINT, 4, seconds)),
        Case("range reads", Clients(RANGE, 4, seconds)),
        Case("point reads with a rare scan", Clients([POINT, SCAN], 4, seconds)),
    ]
    yield "reads", reads, {}
    commits = [
        Case("a small commit", commit_each),
        Case("transactions of 20 rows", commit_batches),
        Case("flush at commit = 2, by SET", commit_each, settings={"innodb_flush_log_at_trx_commit": 2}),
        Case("binary log off, on a clone", commit_each, settings={"log_bin": "OFF"}),
    ]
    yield "commits", commits, INTO | {"seconds": seconds}
    # This asks for slices too. It must not get them, since it would commit in each.
    transaction = Case("the same in one transaction", ["BEGIN", commit_each, "COMMIT"])
    yield "transaction", [commits[0], transaction], INTO | {"seconds": seconds}
    loads = [
        Case("a load in memory", load),
        Case("the load in batches of 100", partial(load, size=100)),
    ]
    yield "loads", loads, INTO | {"seconds": seconds}


met = True
with Lab.open(rounds=5) as lab:
    data = Rows(50_000, {"id": column.serial(), "name": column.text(20)})
    lab.fixture("t", "CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(45))", data)
    for (name, cases, how), (_, short, short_how) in zip(experiments(2), experiments(0.3), strict=True):
        if sys.argv[1:] and name not in sys.argv:
            continue
        whole = lab.measure(name, cases, unit="statements/s", **how)
        sliced = lab.measure(f"{name}, sliced", short, unit="statements/s", sliced=True, **short_how)
        for case in cases[1:]:
            a, b = (result.compare(case.name).finding for result in (whole, sliced))
            agree = a.low <= b.high and b.low <= a.high
            shown = " against ".join(f"{f.ratio:.2f}× ({f.low:.2f}–{f.high:.2f})" for f in (b, a))
            print(f"{case.name}, over {a.baseline}: in slices {shown}: {'agree' if agree else 'DIFFER'}", flush=True)
            met &= agree

if not sys.argv[1:] or "twin" in sys.argv:
    with Lab.open(rounds=40) as lab:
        twins = [Case(name, commit_each) for name in ("a", "b", "c", "whole")]
        found = lab.measure("twin", twins, sliced=list("abc"), seconds=0.3, **INTO).compare("whole").finding
    print(
        f"small commits in whole trials, over the same in slices: {found.ratio:.2f}× ({found.low:.2f}–{found.high:.2f})"
    )
    met &= found.verdict == "same"
sys.exit(not met)
