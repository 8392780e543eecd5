"""The recipes in docs/capture.md, run as they are written, on a server that an application is using."""

import itertools
import re
import subprocess
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager

import pymysql
import pytest
from replays import untimed
from support import MANAGED, PASSWORD, ROOT, account, eventually, running

from mysqllab import Lab

CUSTOMERS = (1, 2, 3)
SCHEMA = [
    "CREATE DATABASE shop",
    "CREATE TABLE shop.orders (customer INT, number INT, note VARCHAR(50), PRIMARY KEY (customer, number))",
    "CREATE TABLE shop.visits (customer INT, number INT, PRIMARY KEY (customer, number))",
]
# RDS gives its first account no SUPER, FILE or SYSTEM_VARIABLES_ADMIN. Neither recipe may need a global lock.
GRANTS = ["ALL ON shop.*", "SELECT ON *.*"]
# On RDS, the reader would not have time limits so short that they end mysqldump.
LIKE_RDS = {name: value for name, value in MANAGED.items() if name not in ("max_execution_time", "wait_timeout")}


def commands(heading):
    """The commands of each numbered step under a heading of the page."""
    section = (ROOT / "docs/capture.md").read_text().split(f"## {heading}\n")[1].split("\n## ")[0]
    steps = re.split(r"^\d\. ", section.replace("\\\n", ""), flags=re.MULTILINE)[1:]
    return [re.findall(r"^ {7}(\S.*)", step, re.MULTILINE) for step in steps]


class Application:
    """Customers who each place orders in their own session. Every read shows whether any write is lost or doubled."""

    def __init__(self, port):
        self.port = port
        self.orders = dict.fromkeys(CUSTOMERS, 0)
        self.must_reconnect = set()
        self.waiting = set()
        self.may_commit = threading.Event()
        self.may_commit.set()
        self.is_stopped = False

    def connect(self, customer):
        db = pymysql.connect(host="127.0.0.1", port=self.port, user="dba", password=PASSWORD.encode(), database="shop")
        cursor = db.cursor()
        # The replay must keep these settings, although they are made before the dump.
        cursor.execute("SET autocommit = 1, sql_mode = '', transaction_isolation = 'READ-COMMITTED'")
        cursor.execute(f"SET @me = {customer}")
        if customer == 1:
            cursor.execute("SET time_zone = '-08:00'")
        return cursor

    def serve(self, customer):
        cursor = self.connect(customer)
        for number in itertools.count():
            if customer in self.must_reconnect:
                cursor.connection.close()
                cursor = self.connect(customer)
                self.must_reconnect.remove(customer)
            cursor.execute(f"INSERT INTO visits VALUES (@me, {number})")
            cursor.execute("SET autocommit = 0" if customer == 2 else "BEGIN")
            cursor.execute(f"INSERT INTO orders VALUES (@me, {number}, 'it''s\ta\n\\\\ é')")
            while not self.may_commit.wait(0.01):
                self.waiting.add(customer)
                cursor.execute("SELECT number FROM orders WHERE customer = @me")
            cursor.execute("ROLLBACK" if number % 5 == 4 else "COMMIT")
            cursor.execute("SET autocommit = 1")
            cursor.execute("SELECT number FROM orders WHERE customer = @me AND note = 'it''s\ta\n\\\\ é'")
            cursor.execute("SELECT number FROM visits WHERE customer = @me")
            self.orders[customer] += 1
            if self.is_stopped:
                cursor.connection.close()
                return
            threading.Event().wait(0.02)

    def run_for(self, orders):
        start = dict(self.orders)
        eventually(lambda: all(self.orders[customer] >= start[customer] + orders for customer in CUSTOMERS))

    def reconnect(self):
        self.must_reconnect.update(CUSTOMERS)
        eventually(lambda: not self.must_reconnect)
        self.run_for(3)


@contextmanager
def traffic(port):
    application = Application(port)
    with ThreadPoolExecutor(len(CUSTOMERS)) as pool:
        sessions = [pool.submit(application.serve, customer) for customer in CUSTOMERS]
        try:
            application.run_for(2)
            yield application
        finally:
            application.is_stopped = True
            application.may_commit.set()
            for session in sessions:
                session.result()


def follow(steps, server, application, folder):
    login = f"--no-defaults -h127.0.0.1 -P{application.port} -udba"
    clients = "".join(f'{name}() {{ command {name} {login} "$@"; }}; ' for name in ("mysql", "mysqldump"))

    def start(command):
        return subprocess.Popen(["bash", "-o", "pipefail", "-c", clients + command], cwd=folder)

    def has_its_snapshot():
        return server.admin.value(
            "SELECT COUNT(*) FROM performance_schema.events_statements_summary_by_digest "
            "WHERE digest_text LIKE 'START TRANSACTION%CONSISTENT SNAPSHOT%'"
        )

    for step in steps:
        if not step:  # the one step that has no command
            application.reconnect()
        for command in step:
            if command.startswith("aws "):
                for name, value in re.findall(r"ParameterName=(\w+),ParameterValue=(\w+)", command):
                    server.admin.execute(f"SET GLOBAL {name} = {value if value.isdigit() else repr(value)}")
            elif command.startswith("sleep "):
                application.run_for(10)
            elif command.startswith("mysqldump "):
                # Every session is inside a transaction at the snapshot. None commits in that very instant, since
                # no log can tell on which side of it such a commit fell.
                application.may_commit.clear()
                eventually(lambda: len(application.waiting) == len(CUSTOMERS))
                with start(command) as dump:
                    eventually(has_its_snapshot)
                    application.may_commit.set()
                assert dump.returncode == 0
            else:
                assert start(command).wait() == 0, command


@pytest.mark.parametrize("where", ["On your own server", "On RDS"])
def test_the_recipe_gives_a_dump_and_a_log_that_fit(where, tmp_path, password):
    steps = commands("On your own server")
    options = {}
    grants = [*GRANTS, "SYSTEM_VARIABLES_ADMIN ON *.*"]
    if where == "On RDS":
        turn_on, _, export = commands(where)
        steps = [turn_on, *steps[1:3], export]
        options = LIKE_RDS
        grants = GRANTS
    with running(options=options) as server:
        for sql in SCHEMA:
            server.admin.execute(sql)
        account(server, "dba", *grants)
        with traffic(server.logins.address.port) as application:
            follow(steps, server, application, tmp_path)
        if where == "On your own server":
            assert server.admin.rows("SELECT @@GLOBAL.long_query_time, @@slow_query_log") == ((10, 0),)

    with Lab.open(rounds=1) as lab:
        lab.restore(tmp_path / "shop.sql.gz")
        lab.add_target("after", "local")
        log = lab.read_log(tmp_path / "slow.log.gz")
        replay = lab.replay(log)
        evidence = untimed(lab, replay).evidence
    assert not any(query.role == "unreplayable" for query in log.kinds)
    assert replay.comparison.lockstep.with_counts > 200 and replay.comparison.lockstep.already_there == 0
    assert evidence.fidelity == 1
