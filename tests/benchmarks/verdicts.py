"""How often the method is right on comparisons whose truth is known. Arguments choose among the parts below."""

import subprocess
import sys
import time
from collections import Counter
from contextlib import contextmanager

from mysqllab import Case, Clients, Lab, Rows, Work, column

QUERY, KEY = "SELECT SUM(LENGTH(name)) FROM t WHERE id BETWEEN :id AND :id + 99", {"id": column.integers(1, 9900)}
KEYS = Rows(10**9, KEY)
HOG = """
import random, time
while True:
    time.sleep(random.uniform(0.1, 1.5))
    until = time.monotonic() + random.uniform(0.1, 1.5)
    while time.monotonic() < until: pass
"""


@contextmanager
def hogs():
    processes = [subprocess.Popen([sys.executable, "-c", HOG]) for _ in range(2)]
    try:
        yield
    finally:
        for process in processes:
            process.kill()
            process.wait()


def reads(extra=0):
    """This share of the runs sends the query twice, so the true ratio is 1 + extra."""

    def run(db, keys):
        for (key,) in keys:
            for _ in range(1 + (key * 7919 % 9900 < extra * 9900)):
                db.execute(QUERY.replace(":id", str(key)))

    return run


def in_ten_seconds(lab, extra):
    work = [Work(QUERY, KEY, 1 - extra), *([Work([QUERY, QUERY], KEY, extra)] if extra else [])]
    cases = [Case("baseline", Clients(work, 1, 0.4)), Case("case", Clients(Work(QUERY, KEY), 1, 0.4))]
    started = time.monotonic()
    finding = lab.measure(f"e {started}", cases, unit="queries/s", sliced=True).compare("case").finding
    return finding, time.monotonic() - started


def sharp(lab):
    lab.observe([Case("start the workers", Clients(Work(QUERY, KEY), 1, 0.1))])
    planted, alike = ([in_ten_seconds(lab, extra) for _ in range(10)] for extra in (0.05, 0))
    found, same = sum(f.low > 1 for f, _ in planted), sum(f.verdict == "same" for f, _ in alike)
    longest = max(seconds for _, seconds in planted + alike)
    reach = sorted(f.high / f.ratio - 1 for f, _ in planted + alike)[10]
    print(f"sharp: 5% resolved in {found} of 10, identical `same` in {same}, ±{reach:.1%}, in up to {longest:.1f} s")
    return min(found, same) >= 9 and longest <= 10


def many(lab, name="many"):
    cases, verdicts = [Case(str(n), reads()) for n in range(40)], Counter()
    for n in range(5):
        result = lab.measure(f"{name} {n}", cases, rows=KEYS, seconds=0.04, sliced=True, budget=20)
        verdicts.update(result.compare(case.name).finding.verdict for case in cases[1:])
    winners = verdicts["faster"] + verdicts["slower"]
    print(f"{name}: {winners} of {verdicts.total()} named a winner (target: 1%); {dict(verdicts)}")
    return winners <= 0.01 * verdicts.total()


def hog(lab):
    with hogs():
        return many(lab, "beside two CPU hogs")


def cover(lab):
    """The trials are so short that most experiments have to decide whether to go on."""
    cases = [Case("baseline", reads(0.1)), Case("case", reads())]
    how = {"rows": KEYS, "seconds": 0.02, "budget": 2}
    results = (lab.measure(f"cover {n}", cases, sliced=bool(n % 2), **how) for n in range(100))
    found = [result.compare("case").finding for result in results]
    covered, rounds = sum(f.low <= 1.1 <= f.high for f in found), Counter(f.rounds for f in found)
    print(f"cover: {covered} of 100 held a planted 1.1× (target: 94), after {min(rounds)} to {max(rounds)} rounds")
    return covered >= 94


def copying(name, rows):
    return Case(name, f"INSERT INTO copied SELECT * FROM source WHERE id <= {rows}")


def long(lab):
    """One statement cannot be sliced, so this takes paused turns."""
    create = "CREATE TABLE {} (id INT PRIMARY KEY, k INT, name VARCHAR(45){})"
    columns = {"id": column.serial(), "k": column.integers(1, 10**6), "name": column.text(20)}
    lab.fixture("source", create.format("source", ""), Rows(23_000, columns))
    cases = [copying("baseline", 20_000), copying("twin", 20_000), copying("15% more rows", 23_000)]
    right = 0
    for n in range(10):
        started = time.monotonic()
        result = lab.measure(f"long {n}", cases, unit="s", setup=create.format("copied", ", KEY (k)"), budget=17)
        seconds = time.monotonic() - started
        twin, more = (result.compare(case.name).finding for case in cases[1:])
        shown = ", ".join(f"{f.case} {f.verdict} {f.ratio:.2f}× ({f.low:.2f}–{f.high:.2f})" for f in (twin, more))
        print(f"  {shown}, {max(twin.rounds, more.rounds)} rounds in {seconds:.1f} s", flush=True)
        right += (twin.verdict, more.verdict) == ("same", "slower") and seconds <= 20
    print(f"long: the twin `same` and 15% more rows `slower`, within 20 s, in {right} of 10 (target: 9)")
    return right >= 9


PARTS = {part.__name__: part for part in (sharp, long, many, hog, cover)}
met = []
for name in sys.argv[1:] or PARTS:
    with Lab.open(rounds=5) as lab:
        data = Rows(10_000, {"id": column.serial(), "name": column.text(20)})
        lab.fixture("t", "CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(45))", data)
        met.append(PARTS[name](lab))
sys.exit(not all(met))
