"""Helpers for tests: real servers to stand in for remote ones, small notebooks, and the command line."""

import os
import subprocess
import sys
import time
from contextlib import contextmanager
from pathlib import Path
from urllib.parse import quote

import nbformat
import psutil

from mysqllab import Rows, column
from mysqllab.connection.address import PASSWORDS_VARIABLE
from mysqllab.servers.targets import server_for

ROOT = Path(__file__).resolve().parents[1]
PASSWORD = "s3cr3t-pä$$/w@rd?#"
TABLE = "CREATE TABLE t (id INT PRIMARY KEY, name VARCHAR(45))"
ROWS = Rows(2000, {"id": column.serial(), "name": column.text(5, 20)})
# As a cloud provider would set it up, with awkward defaults on top.
MANAGED = {
    "local_infile": "OFF",
    "disabled_storage_engines": "MyISAM",
    "sql_require_primary_key": "ON",
    "max_allowed_packet": "1M",
    "gtid_mode": "ON",
    "enforce_gtid_consistency": "ON",
    "sql_mode": "ANSI,NO_BACKSLASH_ESCAPES",
    "character_set_server": "latin1",
    "autocommit": "OFF",
    "wait_timeout": 2,
    "max_execution_time": 20,
    "default_time_zone": "+05:30",
    "auto_increment_increment": 7,
    "transaction_isolation": "SERIALIZABLE",
}


def insert(db, rows):
    for batch in rows.batches(100):
        db.execute(f"INSERT INTO t VALUES {batch.as_values()}")


@contextmanager
def running(target="local", options=None, hardware=None):
    server = server_for(target, options, hardware)
    try:
        server.start()
        yield server
    finally:
        server.close()


def account(host, user, *grants, options=""):
    """Makes an account on a server of ours, and returns its URL without the password."""
    host.admin.execute(f"DROP USER IF EXISTS {user}")
    host.admin.execute(f"CREATE USER {user} IDENTIFIED BY %s {options}", [PASSWORD])
    for grant in grants:
        host.admin.execute(f"GRANT {grant} TO {user}")
    return f"mysql://{user}@127.0.0.1:{host.logins.address.port}"


def managed_account(host):
    host.admin.execute("CREATE DATABASE IF NOT EXISTS lent")
    return account(host, "tenant", "ALL ON lent.*") + "/lent"


def with_password(url):
    return url.replace("@", f":{quote(PASSWORD, safe='')}@", 1)


def schemas(host):
    return {name for (name,) in host.admin.rows("SHOW DATABASES")}


def eventually(condition, seconds=20):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.05)
    return result


def servers_under(folder):
    """The live mysqld processes whose command line mentions this folder."""
    processes = psutil.process_iter(["name", "cmdline", "status"])
    alive = (p for p in processes if p.info["name"] == "mysqld" and p.info["status"] != psutil.STATUS_ZOMBIE)
    return [p for p in alive if str(folder) in " ".join(p.info["cmdline"] or ())]


def cli_command(*arguments):
    return [sys.executable, "-m", "mysqllab", *map(str, arguments)]


def cli(*arguments, **variables):
    environment = {k: v for k, v in os.environ.items() if k not in ("MYSQL_PWD", PASSWORDS_VARIABLE)} | variables
    return subprocess.run(cli_command(*arguments), capture_output=True, text=True, env=environment, timeout=900)


@contextmanager
def script(source, **options):
    """Runs Python in a process of its own until it prints a line, and kills it afterwards."""
    with subprocess.Popen([sys.executable, "-uc", source], stdout=subprocess.PIPE, text=True, **options) as process:
        try:
            while (line := process.stdout.readline()).startswith("This run will"):
                pass
            assert line, "the script failed"
            yield process
        finally:
            process.kill()


def notebook(path, *sources, parameters=""):
    common = 'target = "local"\nserver = {}\nhardware = {}\nrounds = 3\n'
    cells = [
        nbformat.v4.new_markdown_cell(f"# Does {path.stem} work?"),
        nbformat.v4.new_code_cell(common + parameters, metadata={"tags": ["parameters"]}),
        *map(nbformat.v4.new_code_cell, sources),
    ]
    nbformat.write(nbformat.v4.new_notebook(cells=cells), path)
    return path


OPEN = "from mysqllab import *\nlab = Lab.open(target, server=server, hardware=hardware, rounds=rounds)"
