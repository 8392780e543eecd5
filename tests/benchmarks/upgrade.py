"""Planted slowdowns among 40 kinds of query: what the replay finds, and what pt-upgrade finds on the same servers.

Each kind scans a table of its own. The change adds rows that no query returns, so a scan takes that much longer.
"""

import re
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from mysqllab import Lab

RUNS, KINDS, ROWS = int(sys.argv[1]) if sys.argv[1:] else 3, 40, 4000
PLANTED = dict(enumerate([1.2, 2, 20] * 3))
FILL = """INSERT INTO t{} WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {})
          SELECT {} + i, {}, CRC32(i) % 1000 FROM n;"""
DEEP = "SET cte_max_recursion_depth = 1000000;"
DUMP = DEEP + "CREATE DATABASE planted; USE planted;"
DUMP += "".join(
    f"CREATE TABLE t{n} (id INT PRIMARY KEY, k INT, v INT); {FILL.format(n, ROWS, 0, 'i % 50')}" for n in range(KINDS)
)
CHANGE = DEEP + "".join(FILL.format(n, round(ROWS * (factor - 1)), ROWS, -1) for n, factor in PLANTED.items())
LOG = "".join(
    f"# User@Host: app[app] @ localhost []\n# Query_time: 0.001  Lock_time: 0\nuse planted;\n"
    f"SELECT SUM(v) FROM {'t' + str(n)} AS {chr(97 + n // 26)}{chr(97 + n % 26)}_ WHERE k = {k};\n"  # it ignores digits
    for k in range(10)
    for n in range(KINDS)
)


def by_pt_upgrade(lab, log):
    places = []
    for server in lab._fleet.named.values():
        server.admin.execute("CREATE USER guest@localhost")
        server.admin.execute("GRANT ALL ON *.* TO guest@localhost")
        places.append(f"h=127.0.0.1,P={server.logins.address.port},u=guest")
    done = subprocess.run(["pt-upgrade", "--no-version-check", *places, log], capture_output=True, text=True)
    assert re.search(rf"queries_read\s+{10 * KINDS}\nqueries_with_diffs", done.stdout), (
        done.stdout[-2000:] + done.stderr
    )
    classes = (own for own in done.stdout.split("# Query class") if "## Query time diffs" in own)
    return {int(re.search(r"FROM t(\d+)", own)[1]) for own in classes}


found, ratios = {"mysqllab": Counter(), "pt-upgrade": Counter()}, {factor: [] for factor in PLANTED.values()}
with tempfile.TemporaryDirectory() as scratch:
    (dump := Path(scratch, "dump.sql")).write_text(DUMP)
    (log := Path(scratch, "slow.log")).write_text(LOG)
    for seed in range(RUNS):
        with Lab.open(seed=seed) as lab:
            lab.restore(dump)
            lab.add_target("after", "local")
            replay = lab.replay(lab.read_log(log), change=CHANGE, budget=50)
            queries = replay.judge(lab.measure_pairs("each kind", replay.cases(), budget=50)).queries
            queries.index = queries.fingerprint.str.extract(r"from t(\d+)")[0].astype(int)
            flagged = {"mysqllab": queries.index[queries.verdict == "slower"], "pt-upgrade": by_pt_upgrade(lab, log)}
        for tool, numbers in flagged.items():
            found[tool].update(PLANTED.get(number, 1) for number in numbers)
        for number, factor in PLANTED.items():
            ratios[factor].append(1 / queries.ratio[number])
        print(queries.verdict.value_counts().to_dict(), flush=True)
for factor, own in ratios.items():
    counts = ", ".join(f"{tool} {counted[factor]}" for tool, counted in found.items())
    print(f"{factor}× the rows (measured {min(own):.2f}–{max(own):.2f}× the time): of {len(own)}, {counts}")
print(f"False alarms, of {RUNS * (KINDS - len(PLANTED))}:", {tool: counted[1] for tool, counted in found.items()})
ours = found["mysqllab"]
sys.exit(not (all(ours[factor] >= 0.8 * len(own) for factor, own in ratios.items()) and ours[1] <= 0.05 * ours.total()))
