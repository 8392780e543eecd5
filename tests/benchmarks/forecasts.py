"""Forecasts six jobs from samples with notebooks 16 and 17, and then runs each at its full size.

    forecasts.py                  all six
    forecasts.py JOB [STAGE...]   one; its stages are prepare, forecast and run, and keep their files in runs/forecasts

A job is 10 times its larger model, and over 4 times the buffer pool. It runs once by each plan, with no second try.
"""

import json
import os
import shutil
import subprocess
import sys
import threading
import time
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pandas as pd
import pyarrow.csv
from pairs import run, seconds

from mysqllab import Lab, Rows, column
from mysqllab.data.encode import as_values
from mysqllab.inputs.sql.script import Script

FOLDER = Path("runs/forecasts").absolute()
POOL_MB = 100
SAMPLE = 20_000
STALL_SECONDS = 1
SERVER = {"innodb_buffer_pool_size": f"{POOL_MB}M"}
BEST = {"sort": True, "later": "indexes"}
TRIED = [{}, {"sort": True}, BEST, BEST | {"batch": 5000}, BEST | {"method": "INSERT"}]


@dataclass(frozen=True)
class Job:
    columns: str
    rows: Rows
    statement: str = ""  # or else it is an import

    @property
    def create(self):
        return f"CREATE TABLE t ({self.columns})"


def wide(count, width, **kinds):
    return Rows(count, kinds | {"body": column.text(width // 2, width * 3 // 2)}, seed=17)


KINDS = {
    "id": column.serial(),
    "account": column.integers(1, 10**6),
    "code": column.text(16),
    "state": column.integers(0, 9),
}
PLAIN = "id INT PRIMARY KEY, account INT NOT NULL, code CHAR(16) NOT NULL, state TINYINT NOT NULL, body VARCHAR(2500)"
JOBS = {
    "sorted": Job(PLAIN, wide(450_000, 850, **KINDS)),
    "random": Job(
        "id CHAR(36) PRIMARY KEY, body VARCHAR(2500)",
        wide(260_000, 1500, id=column.pattern("-".join("x" * n for n in (8, 4, 4, 4, 12)))),
    ),
    "secondary": Job(f"{PLAIN}, KEY (account), KEY (code), KEY (state, account)", wide(450_000, 800, **KINDS)),
    "index": Job(PLAIN, wide(1_000_000, 360, **KINDS), "CREATE INDEX by_code ON t (code, body(60))"),
    "rebuild": Job(f"{PLAIN}, KEY (account)", wide(500_000, 760, **KINDS), "ALTER TABLE t FORCE"),
    "delete": Job(f"{PLAIN}, KEY (account)", wide(500_000, 760, **KINDS), "DELETE FROM t WHERE state < 4"),
}


def write_csv(rows, count, path):
    with pyarrow.csv.CSVWriter(path, rows.slice(0, 1).schema) as file:
        for start in range(0, count, 50_000):
            file.write(rows.slice(start, min(start + 50_000, count)))


def prepare(job, folder):
    """The sample, and for an import the scripts that load the whole file."""
    shutil.rmtree(folder, ignore_errors=True)
    folder.mkdir(parents=True)
    if job.statement:
        values = (as_values(job.rows.slice(start, start + 1000)) for start in range(0, SAMPLE, 1000))
        (folder / "sample.sql").write_text(f"{job.create};\n" + "".join(f"INSERT INTO t VALUES {v};\n" for v in values))
        return
    write_csv(job.rows, SAMPLE, folder / "sample.csv")
    write_csv(job.rows, len(job.rows), folder / "whole.csv")
    with Lab.open() as lab:
        whole = lab.importing(folder / "whole.csv", job.create)
        for name, plan in whole.plans([*TRIED, {"later": "indexes"}]).items():
            whole.write(plan, folder / f"{name}.sql")
    (folder / "whole.csv").unlink()


def forecast(job, folder):
    """Run the job's notebook on its sample."""
    if job.statement:
        notebook = "17"
        parameters = {"dump": ["sample.sql"], "statement": job.statement}
    else:
        notebook = "16"
        parameters = {"file": "sample.csv", "create": job.create}
    parameters["rows"] = len(job.rows)
    profile = folder / "profile.yaml"
    profile.write_text(json.dumps({"server": SERVER, "notebooks": {notebook: parameters}}))
    run(sys.executable, "-m", "mysqllab", "run", notebook, "--profile", profile, "--out", folder / "run")


def table_file(lab):
    return float(lab.db.value("SELECT file_size FROM information_schema.innodb_tablespaces WHERE name LIKE '%/t'"))


def run_script(lab, path):
    """Give a script to the mysql client, and return the seconds that it took."""
    os.sync()
    address = lab._server.logins.address  # a new one after each start
    command = ["mysql", "--no-defaults", "--local-infile=1", "-h127.0.0.1", f"-P{address.port}", "-uroot"]
    command.append(lab.db.value("SELECT DATABASE()"))
    with path.open("rb") as script:
        started = time.perf_counter()
        subprocess.run(command, stdin=script, env=os.environ | {"MYSQL_PWD": address.password.decode()}, check=True)
    return time.perf_counter() - started


def imports(lab, job, folder, ranges):
    """Load the whole file by each plan, and yield what that took."""
    # The rows that fit into an INSERT differ a little between the sample and the whole.
    inserts = next((plan for plan in ranges.plan if plan.startswith("INSERT")), None)
    paths = sorted(folder.glob("*.sql"))
    scripts = {inserts if inserts and path.stem.startswith("INSERT") else path.stem: path for path in paths}
    for name in dict.fromkeys([*ranges.plan, *scripts]):
        lab.db.execute("DROP TABLE IF EXISTS t")
        lab.db.restart_server()
        took = run_script(lab, scripts[name])
        assert lab.db.value("SELECT COUNT(*) FROM t") == len(job.rows)
        yield name, {"seconds": took, "bytes": table_file(lab), "table": table_file(lab)}


@contextmanager
def watched(lab, count):
    """Apart from the notebook's own instruments: the disk's free space, and a writer that really commits."""
    seen = {"bytes": 0, "stall_seconds": 0}
    done = threading.Event()
    data = lab.db.value("SELECT @@datadir")
    os.sync()
    before = shutil.disk_usage(data).used

    def disk():
        while not done.wait(0.02):
            seen["bytes"] = max(seen["bytes"], shutil.disk_usage(data).used - before)

    def write():
        with lab._server.connect() as db:
            db.execute("SET innodb_lock_wait_timeout = 1000")
            draw = np.random.default_rng(1)
            while not done.wait(0.02):
                sql = f"UPDATE t SET account = account + 1 WHERE id = {draw.integers(1, count)}"
                seen["stall_seconds"] = max(seen["stall_seconds"], seconds(lambda: db.execute(sql)))  # noqa: B023

    threads = [threading.Thread(target=disk), threading.Thread(target=write)]
    for thread in threads:
        thread.start()
    try:
        yield seen
    finally:
        done.set()
        for thread in threads:
            thread.join()


def changes(lab, job, folder, ranges):
    """Run the statement on the whole table by each plan, and yield what that took."""
    lab.fixture("t", job.create, job.rows.first(2 * SAMPLE))
    ways = lab.rehearsal(job.statement).ways([100, 1000, 10_000])
    for name in dict.fromkeys(ranges.plan):
        lab.fixture("t", job.create, job.rows)
        size = table_file(lab)
        with watched(lab, len(job.rows)) as seen:
            started = time.perf_counter()
            for statement in Script().split(ways[name].script):
                lab.db.execute(statement.text)
            seen["seconds"] = time.perf_counter() - started
        yield name, seen | {"table": size}


def run_whole(job, folder):
    ranges = pd.read_csv(next(folder.glob("run/*.forecast.csv")))
    with Lab.open(server=SERVER) as lab:
        each_plan = changes if job.statement else imports
        truth = dict(each_plan(lab, job, folder, ranges))
    (folder / "truth.json").write_text(json.dumps(truth))
    for rows in folder.glob("*.rows"):
        shutil.rmtree(rows)


def score(name, folder):
    """For the recommended plan: whether its time is in the range, and whether it meets the other targets."""
    ranges = pd.read_csv(next(folder.glob("run/*.forecast.csv")))
    truth = json.loads((folder / "truth.json").read_text())
    ranges["true"] = [truth[plan][quantity] for plan, quantity in zip(ranges.plan, ranges.quantity, strict=True)]
    ranges = ranges.assign(ratio=ranges.estimate / ranges.true, width=ranges.high / ranges.low)
    ranges["inside"] = ranges.true.between(ranges.low, ranges.high)
    took = ranges[ranges.quantity == "seconds"].iloc[0]
    disk = ranges[ranges.quantity == "bytes"].iloc[0]
    gentle = [seen["seconds"] for seen in truth.values() if seen.get("stall_seconds", 0) <= STALL_SECONDS]
    behind = took.true / min([took.true, *gentle])
    outgrown = truth[took.plan]["table"] / POOL_MB / 2**20
    print(f"\n{name}: {outgrown:.1f}× the pool; “{took.plan}” took {behind:.2f}× the best plan's time")
    print(ranges.to_string(index=False, float_format="%.2f"))
    print({plan: round(seen["seconds"], 2) for plan, seen in truth.items()}, flush=True)
    is_narrow = (ranges.width[ranges.quantity == "seconds"] <= 2).all()
    return took.inside, is_narrow and abs(disk.ratio - 1) <= 0.15 and behind <= 1.15 and outgrown >= 4


def main():
    stages = {"prepare": prepare, "forecast": forecast, "run": run_whole}
    chosen = sys.argv[2:] or list(stages)
    scores = []
    for name in sys.argv[1:2] or JOBS:
        for stage in chosen:
            stages[stage](JOBS[name], FOLDER / name)
        if "run" in chosen:
            scores.append(score(name, FOLDER / name))
    missed = sum(not inside for inside, _ in scores)
    sys.exit(missed > len(scores) // 6 or not all(others for _, others in scores))


if __name__ == "__main__":
    main()
