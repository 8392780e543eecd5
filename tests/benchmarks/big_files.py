"""A dump against the mysql client alone, and a log of 1 GB: their time, and the memory that reading them takes."""

import random
import subprocess
import sys
import tempfile
from pathlib import Path

from pairs import guest, interleave, report, run, seconds

from mysqllab import Lab

TABLE = "CREATE TABLE t (id INT PRIMARY KEY, k INT, c VARCHAR(200), KEY (k));\n"
ENTRY = """# Time: 2024-03-01T12:00:01.852235Z
# User@Host: app[app] @  [10.0.0.1]  Id: 780496
# Query_time: 0.000153  Lock_time: 0.000063 Rows_sent: 1  Rows_examined: 1
SET timestamp=1709294401;
SELECT o.id, o.placed, o.amount FROM orders_{} o WHERE o.customer = {} AND o.status = 'state {}' AND o.shop IN ({});
"""
# In a process of its own, so that the peak is this job's.
READ = """import re, sys, time; from pathlib import Path
from mysqllab.inputs.dump import Dump; from mysqllab.inputs.log import read_log
from mysqllab.inputs.dump_parts import Part
path, started = Path(sys.argv[1]), time.perf_counter()
read_log([path]) if path.suffix == ".log" else sum(1 for _ in Dump("", str).statements(Part(path), int))
peak = re.search(r"VmHWM:\\s*(\\d+)", Path("/proc/self/status").read_text())[1]  # getrusage would give the parent's
print(time.perf_counter() - started, int(peak) / 1024)"""
draw = random.Random(1)


def inserts(rows, each):
    values = [f"({n},{draw.randrange(10**6)},'it\\'s {draw.randbytes(50).hex()}')" for n in range(rows)]
    return "".join(f"INSERT INTO t VALUES {','.join(values[n : n + each])};\n" for n in range(0, rows, each))


def entries():
    shops = [",".join(str(draw.randrange(999)) for _ in range(1 + n % 9)) for n in range(20_000)]
    return "".join(ENTRY.format(n % 400, draw.randrange(10**6), n, own) for n, own in enumerate(shops))


def against_the_client(folder):

    with Lab.open() as lab:
        port, schema = guest(lab)
        client = ["mysql", "--no-defaults", "-h127.0.0.1", f"-P{port}", "-uguest", "--ssl-mode=DISABLED", schema]
        client.append("--init-command=SET sql_log_bin = 0")  # as ours
        (dump := folder / "dump.sql").write_text(TABLE + inserts(100_000, 8000))

        def alone():
            with dump.open() as file:
                lab.db.execute("DROP TABLE IF EXISTS t")
                subprocess.run(client, stdin=file, check=True)

        ours, theirs = interleave(lambda: seconds(lambda: lab.restore(dump)), lambda: seconds(alone))
        rates = ([100_000 / own for own in times] for times in (ours, theirs))
        return report("A dump of 12 MB, against the client alone", *rates, "rows/s", round(1 / 1.2, 2))


def in_flat_memory(path, block, most_seconds):
    figures = []
    for megabytes in (100, 1000):
        with path.open("w") as file:
            file.writelines(block for _ in range(megabytes * 2**20 // len(block)))
        figures.append(tuple(map(float, run(sys.executable, "-c", READ, path).split())))
        print(f"Reading {path.name} of {megabytes:,} MB: {figures[-1][0]:.1f} s, {figures[-1][1]:.0f} MB", flush=True)
    return figures[1][1] <= 1.2 * figures[0][1] and figures[1][0] <= most_seconds


with tempfile.TemporaryDirectory() as scratch:
    folder = Path(scratch)
    results = [in_flat_memory(folder / "slow.log", entries(), 75)]
    results += [in_flat_memory(folder / "big.sql", inserts(24_000, 8000), 75), against_the_client(folder)]
sys.exit(not all(results))
