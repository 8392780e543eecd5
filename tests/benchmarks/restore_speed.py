"""How long a dump in chunks takes to restore: with one session, in parallel, and from the cache. It needs mydumper.

python tests/benchmarks/restore_speed.py
"""

import os
import subprocess
import time
from collections import defaultdict
from contextlib import closing
from pathlib import Path
from statistics import median
from tempfile import TemporaryDirectory

from mysqllab.inputs.restore import restore
from mysqllab.inputs.restore_cache import restore_or_reuse
from mysqllab.servers import cache
from mysqllab.servers.local import sharing_templates
from mysqllab.servers.targets import server_for
from mysqllab.servers.workspace import home

ROWS = 500_000
ROUNDS = 3
FILL = f"""INSERT INTO shop.sale WITH RECURSIVE n (i) AS (SELECT 1 UNION ALL SELECT i + 1 FROM n WHERE i < {ROWS})
    SELECT i, CRC32(i) % 50000, CRC32(-i) % 10000 / 100, SHA2(i, 384) FROM n"""


def make_dump(folder):
    with closing(server_for("local", {"cte_max_recursion_depth": ROWS}, None)) as server:
        server.start()
        server.admin.execute("CREATE DATABASE shop")
        server.admin.execute(
            "CREATE TABLE shop.sale (id INT PRIMARY KEY, customer INT, amount DECIMAL(6, 2), note TEXT, KEY (customer))"
        )
        server.admin.execute(FILL)
        address = server.logins.address
        login = ["--defaults-file=/dev/null", f"--host={address.host}", f"--port={address.port}", "--user=root"]
        command = ["mydumper", *login, "--database=shop", f"--rows={ROWS // 10}", f"--outputdir={folder}"]
        subprocess.run(command, env=os.environ | {"MYSQL_PWD": address.password.decode()}, check=True)


def timed(how, folder, cores=None):
    with closing(server_for("local", None, None)) as server:
        server.start()
        server.cores = cores or server.cores
        started_at = time.perf_counter()
        database = how(server, [folder], "")
        seconds = time.perf_counter() - started_at
        assert server.admin.value("SELECT COUNT(*) FROM shop.sale") == ROWS
        return seconds, database.cache


home().mkdir(parents=True, exist_ok=True)
with TemporaryDirectory(dir=home()) as private:
    os.environ["MYSQLLAB_HOME"] = private  # The user's own cache stays as it is.
    folder = Path(private, "dump")
    times = defaultdict(list)
    with sharing_templates():
        make_dump(folder)
        print(f"{sum(file.stat().st_size for file in folder.iterdir()) / 1e6:.0f} MB, {os.cpu_count()} cores")
        for _ in range(ROUNDS):
            times["one session"].append(timed(restore, folder, cores=1)[0])
            times["parallel"].append(timed(restore, folder)[0])
            for _ in ("first run", "second run"):
                seconds, outcome = timed(restore_or_reuse, folder)
                times[f"parallel, {outcome or 'too quick to keep'}"].append(seconds)
            print(cache.clear(), {name: round(each[-1], 2) for name, each in times.items()}, flush=True)
    for name, each in times.items():
        print(f"{name}: {median(each):.1f} s ({min(each):.1f} to {max(each):.1f})")
