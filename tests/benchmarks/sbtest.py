"""sysbench's tables and transactions, as the workbook makes them."""

import re
import resource

from pairs import sysbench

from mysqllab import Case, Clients, Rows, Work, column

TABLES, ROWS = 4, 25_000
table, key = range(1, TABLES + 1), column.integers(1, ROWS)
text = {"c": column.pattern("-".join(["#" * 11] * 10)), "pad": column.pattern("-".join(["#" * 11] * 5))}
WORKLOADS = {
    "oltp_point_select": Work("SELECT c FROM sbtest:t WHERE id = :id", {"t": table, "id": key}),
    "oltp_write_only": Work(
        [
            "BEGIN",
            "UPDATE sbtest:t1 SET k = k + 1 WHERE id = :id1",
            "UPDATE sbtest:t2 SET c = :new_c WHERE id = :id2",
            "DELETE FROM sbtest:t3 WHERE id = :id3",
            "INSERT INTO sbtest:t3 (id, k, c, pad) VALUES (:id3, :k, :c, :pad)",
            "COMMIT",
        ],
        dict.fromkeys(["t1", "t2", "t3"], table)
        | dict.fromkeys(["id1", "id2", "id3", "k"], key)
        | text
        | {"new_c": text["c"]},
    ),
}


def fill(lab, count, name="sbtest1"):
    rows = Rows(
        count,
        {
            "id": column.serial(),
            "k": column.integers(1, count),
        }
        | text,
    )
    create = f"""CREATE TABLE {name} (id INT NOT NULL AUTO_INCREMENT PRIMARY KEY, k INT NOT NULL DEFAULT 0,
                 c CHAR(120) NOT NULL DEFAULT '', pad CHAR(60) NOT NULL DEFAULT '')"""
    lab.fixture(name, create, rows, then=[f"CREATE INDEX k_1 ON {name} (k)"])


def fill_all(lab):
    for number in table:
        fill(lab, ROWS, f"sbtest{number}")


def ours(lab, name, clients, seconds, warm_up=0, **more):
    """The rate, p95 and client CPU a query, in µs. By default with no warm-up, since sysbench 1.0 has none."""
    run = lab.observe([Case(name, Clients(WORKLOADS[name], clients, seconds, warm_up=warm_up, **more))]).iloc[0]
    return run.work / run.seconds, run.latency_p95 * 1e6, run.client_cpu / run.queries * 1e6


def theirs(lab, name, clients, seconds):
    """The same from sysbench, less the CPU time of its start, as ours leaves out connecting too."""

    def run(*length):
        size = [f"--tables={TABLES}", f"--table-size={ROWS}", "--rand-type=uniform", f"--threads={clients}"]
        before = sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2])
        said = sysbench(lab, *size, *length, "--histogram", name, "run")
        return said, sum(resource.getrusage(resource.RUSAGE_CHILDREN)[:2]) - before

    _, start = run("--events=1")
    lab.observe([Case("the same flush and wait as before our own trials", "DO 1")])
    said, cpu = run(f"--time={seconds}")
    # Its own p95 is rounded to 0.01 ms, which is coarse beside a point lookup; its histogram is finer.
    buckets = [(float(ms), int(count)) for ms, count in re.findall(r"^ +([\d.]+) \|\** +(\d+)", said, re.MULTILINE)]
    left = 0.95 * sum(count for _, count in buckets)
    p95 = next(ms for ms, count in buckets if (left := left - count) <= 0)
    rate, queries = re.search(r"transactions:.*\(([\d.]+) per sec", said)[1], re.search(r"queries: +(\d+)", said)[1]
    return float(rate), p95 * 1000, (cpu - start) / int(queries) * 1e6
