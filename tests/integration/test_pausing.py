"""Paused turns: long work on a server for each case, of which all but one are stopped."""

import _thread
import signal
import subprocess
import sys
import time
from itertools import groupby

import psutil
import pytest
from support import account, eventually, servers_under

from mysqllab import Case, Lab
from mysqllab.servers.workspace import home

# Which cases are paused depends on their times in the warm-up, which other tests' load would blur.
pytestmark = pytest.mark.alone

# Each of these statements takes the server some milliseconds.
HASHING = "DO BENCHMARK(10000, SHA2(RAND(), 512))"
STATEMENTS = 15


def hashing(log=None, name=""):
    def run(db):
        for _ in range(STATEMENTS):
            db.execute(HASHING)
            if log is not None:
                log.append((name, db.wire.port))

    return run


def stopped_servers():
    return [server for server in servers_under(home()) if server.status() == psutil.STATUS_STOPPED]


def test_long_work_takes_turns_on_servers_that_rotate_and_each_case_has_its_own_clock(lab):
    log = []
    stopped = []
    wall_seconds = []
    servers_before = len(servers_under(home()))

    def watching(db):
        started = time.perf_counter()
        hashing(log, "b")(db)
        wall_seconds.append(time.perf_counter() - started)
        with db.untimed():
            stopped.append(len(stopped_servers()))
            assert lab.db.value("SELECT @@port") == db.wire.port

    result = lab.measure("turns", [Case("a", hashing(log, "a")), Case("b", watching), Case("far", "DO 1")], unit="s")
    in_rounds = log[-3 * 2 * STATEMENTS :]
    assert len(list(groupby(name for name, _ in in_rounds))) > 3 * 2
    assert len(set(in_rounds)) == 4, "each case has run on both servers"
    assert stopped[-3:] == [1, 1, 1] and not stopped_servers() and len(servers_under(home())) == servers_before
    own = result.steps.query("case == 'b'")
    assert own.seconds.sum() < 0.8 * sum(wall_seconds[-3:]) and own.window_seconds.sum() < 0.9 * sum(wall_seconds[-3:])
    assert (own.statement_cpu <= own.seconds).all()
    assert (result.mean("paused_turns") > 1).tolist() == [True, True, False]
    assert "paused turns" in result.table().caption


@pytest.mark.parametrize(
    "work", [[hashing(), "DO SLEEP(0.05)"], lambda db: hashing()(db) or {"waited": 1}], ids=["sleeps", "own clock"]
)
def test_work_that_would_notice_a_pause_keeps_whole_trials_and_so_do_its_close_rivals(lab, work):
    cases = [Case("baseline", hashing()), Case("twin", hashing()), Case("notices", work)]
    assert lab.measure("whole", cases, unit="s").mean("paused_turns").isna().all()


def test_no_thread_of_a_parallel_case_computes_during_another_cases_turn(lab):
    computing = []
    overlaps = []

    def compute_and_send(own, seconds):
        for _ in range(4):
            computing.append(None)
            time.sleep(seconds)
            computing.pop()
            own.execute(HASHING)

    def watching(db):
        for _ in range(STATEMENTS):
            overlaps.append(len(computing))
            db.execute(HASHING)

    parallel = Case("parallel", lambda db: db.parallel(compute_and_send, [0.005, 0.03]), connections=2)
    result = lab.measure("threads", [watching, parallel], unit="s")
    assert result.mean("paused_turns")["parallel"] >= 1 and not any(overlaps)


def test_a_case_that_fails_in_a_turn_is_invalid_and_the_others_keep_their_rounds(lab):
    def failing(db):
        hashing()(db)
        if stopped_servers():
            db.execute("SELECT * FROM nowhere")

    result = lab.measure("fails", [Case("a", hashing()), Case("b", hashing()), failing], unit="s")
    assert "doesn't exist" in result.compare("failing").finding.reason
    assert result.compare("b").finding.rounds == 3 and result.mean("paused_turns")["b"] > 1
    assert not stopped_servers()


@pytest.mark.parametrize("ending", [KeyboardInterrupt, ZeroDivisionError])
def test_ctrl_c_or_a_bug_in_a_turn_leaves_no_server_paused_and_no_work_running(lab, ending):
    def ends_it(db):
        db.execute(HASHING)
        if stopped_servers():
            if ending is ZeroDivisionError:
                raise ZeroDivisionError
            _thread.interrupt_main()
            db.execute("DO SLEEP(600)")
        hashing()(db)

    servers_before = len(servers_under(home()))
    with pytest.raises(ending):
        lab.measure("ends", [Case("a", hashing()), ends_it], unit="s")
    assert len(servers_under(home())) == servers_before and not stopped_servers()
    assert lab.db.value("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'DO %'") == 0


KILLED = f"""
import os, psutil, signal
from mysqllab import Case, Lab

def work(db):
    for _ in range({STATEMENTS}):
        db.execute({HASHING!r})
    if any(child.status() == psutil.STATUS_STOPPED for child in psutil.Process().children()):
        os.kill(os.getpid(), signal.SIGKILL)

Lab.open(rounds=3).measure("killed", [Case("a", work), Case("b", work)], unit="s")
"""


def test_a_paused_server_goes_when_its_kernel_is_killed(home):
    assert subprocess.run([sys.executable, "-c", KILLED]).returncode == -signal.SIGKILL
    eventually(lambda: not servers_under(home) and not any(home.glob("mysqllab-*")))


def test_a_server_that_we_did_not_start_is_never_paused(host, password):
    with Lab.open(account(host, "paused_dba", "ALL ON *.*"), rounds=3) as remote:
        result = remote.measure("remote", [Case("a", hashing()), Case("b", hashing())], unit="s")
    assert result.compare("b").finding.rounds == 3 and result.mean("paused_turns").isna().all()
