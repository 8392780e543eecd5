import multiprocessing
import os
import resource
import signal
import threading
import time
from concurrent.futures import ProcessPoolExecutor
from types import SimpleNamespace

import psutil
import pytest
from support import ROWS, TABLE, account, eventually, script

from mysqllab import Case, Clients, Lab, LabError, Work, column
from mysqllab.connection.variables import count, variables
from mysqllab.measuring.counters import Counters
from mysqllab.workloads.clients import worker
from mysqllab.workloads.clients.here import InProcessWorkers
from mysqllab.workloads.protocol import ONLY_STEP, TrialContext

KEY = {"id": column.integers(1, len(ROWS))}
POINT = Work("SELECT name FROM t WHERE id = :id", KEY)


@pytest.fixture(scope="module")
def lab():
    with Lab.open(rounds=1) as opened:
        opened.fixture("t", TABLE, ROWS)
        yield opened


def once(lab, clients, **options):
    return lab.observe([Case("c", clients, **options)]).iloc[0]


def finding(lab, clients, **options):
    return lab.measure("e", [Case("c", clients, **options)], unit="queries/s").compare("c").finding


def workers(pid=None):
    children = psutil.Process(pid).children()
    return [child for child in children if "LokyProcess" in " ".join(child.cmdline())]


@pytest.mark.alone  # the server's count is read when this process wakes, which a busy core delays
@pytest.mark.parametrize("options", [{}, {"prepared": False, "workers": 2}, {"rate": 2000}])
def test_our_count_of_statements_agrees_with_the_servers(lab, options):
    write = Work(["BEGIN", "UPDATE t SET name = :name WHERE id = :id", "COMMIT"], KEY | {"name": column.text(9)}, 0.1)
    run = once(lab, Clients([POINT, write], 4, seconds=6, warm_up=0.5, **options))
    assert run.queries == pytest.approx(run.statements, rel=0.01)
    assert run.rows_returned / run.work == pytest.approx(1 / 1.1, abs=0.03)
    assert run.histogram.get_total_count() == pytest.approx(run.work, rel=0.01)
    assert run.timeline.rate.mean() == pytest.approx(run.work / 6, rel=0.01)
    assert 0 < run.latency_p50 <= run.latency_p95 <= run.latency_p99 <= run.latency_max and run.client_cpu > 0


@pytest.mark.parametrize("prepared", [True, False])
def test_values_arrive_as_drawn_and_sql_stays_as_typed(lab, prepared):
    tables = [f"CREATE TABLE s{n} (id INT PRIMARY KEY, again INT, s TEXT, b BLOB, note TEXT)" for n in (1, 2)]
    values = {"n": [1, 2], "id": column.serial(), "s": column.pattern("'\\é#"), "b": column.binary(300)}
    work = Work("INSERT INTO s:n VALUES (:id, :id, :s, :b, ':id {n} %s ?') -- :none", values)

    def check(db):
        for n in (1, 2):
            rows = db.rows(f"SELECT * FROM s{n}")
            assert rows and all(r[0] == r[1] and r[2][:3] == "'\\é" and len(r[3]) == 300 for r in rows)
            assert {row[4] for row in rows} == {":id {n} %s ?"}

    assert once(lab, Clients(work, 2, 0.3, prepared=prepared, workers=2), setup=tables, check=check).work


@pytest.mark.parametrize("prepared", [True, False])
@pytest.mark.parametrize(
    ("sql", "rows"),
    [
        ("SELECT id, REPEAT(name, 40) FROM t WHERE :id", 2000),
        ("SELECT NULL FROM t WHERE :id LIMIT 7", 7),
        ("SELECT '' FROM t WHERE id = -:id", 0),
        ("SELECT REPEAT('x', 17000000) FROM t WHERE :id LIMIT 2", 2),
        ("CALL twice(:id)", 2),
    ],
)
def test_rows_are_counted_in_replies_of_every_shape(lab, prepared, sql, rows):
    setup = "CREATE PROCEDURE twice(n INT) BEGIN SELECT n; SELECT n; END"
    run = once(lab, Clients(Work(sql, KEY), 2, 0.1, prepared=prepared), setup=setup)
    assert run.rows_returned / run.work == pytest.approx(rows)


@pytest.mark.parametrize("prepared", [True, False])
def test_unsigned_values_past_63_bits_arrive_as_drawn(lab, prepared):
    work = Work(
        "SELECT 1 FROM DUAL WHERE :n > 18446744073709551600", {"n": column.integers(2**64 - 9, 2**64 - 1, "skewed")}
    )
    run = once(lab, Clients(work, 1, 0.1, prepared=prepared))
    assert run.rows_returned == run.work > 0


def test_each_connection_runs_its_own_prepared_statements_whatever_their_ids(lab):
    """Every other connection prepares a statement in its set-up, which shifts the ids of those that follow."""
    procedure = "CREATE PROCEDURE shift() IF CONNECTION_ID() % 2 THEN PREPARE other FROM 'DO ?'; END IF"
    work = Work(["BEGIN", POINT.sql, "SELECT id FROM t WHERE :id LIMIT 2", "COMMIT"], KEY)
    run = once(lab, Clients(work, 4, 0.1, setup="CALL shift()"), setup=procedure)
    assert run.rows_returned / run.work == pytest.approx(3)


def test_transactions_are_drawn_between_slices_and_none_is_lost(lab):
    lab.db.execute("CREATE TABLE drawn (id INT PRIMARY KEY, filler TEXT)")
    # The filler makes a block small, so that these slices use several.
    values = {"id": column.serial(), "filler": column.text(50_000)}
    work = Work("INSERT INTO drawn VALUES (:id, LEFT(:filler, 1))", values)
    server = lab._server
    with server.connect() as db:
        context = TrialContext(server, db, None, Counters(server), InProcessWorkers(lab._workers), (1,), False)
        with Clients(work, 1, 1).ready(context) as run_slice:
            ((loop, _, _),) = worker._CONNECTED.values()
            done = 0
            while done < 200:
                in_slice = run_slice(0.004)[ONLY_STEP].metrics["work"]
                assert len(loop._drawn) >= 2 * in_slice
                done += in_slice
    assert lab.db.rows("SELECT COUNT(*), MAX(id) FROM drawn") == ((done, done),)


# The first two sizes make a packet exactly full: as text, and prepared.
@pytest.mark.parametrize(("prepared", "short"), [(False, 47), (True, 18), (True, 19), (True, -99)])
def test_statements_of_16_mb_or_more_are_split(lab, prepared, short):
    size = 0xFFFFFF - short
    work = Work(f"SELECT 1 FROM DUAL WHERE LENGTH(:s) = {size}", {"s": column.text(size)})
    run = once(lab, Clients([work], 1, 1, prepared=prepared, warm_up=0))
    assert run.rows_returned == run.work > 0


def test_a_session_sends_and_reads_16_mb_or_more_and_64_bits(lab):
    large = "x" * 17_000_000
    assert lab.db.value("SELECT %s", [large]) == large
    lab.db.execute("CREATE TABLE large (n BIGINT UNSIGNED, s LONGTEXT)")
    lab.db.prepare("INSERT INTO large VALUES (?, ?)")([2**64 - 1, large])
    assert lab.db.rows("SELECT * FROM large") == ((2**64 - 1, large),)


def test_a_planted_stall_shows_in_the_open_loops_p99_and_hides_in_a_closed_loops(lab):
    # The 1,000th transaction sleeps. A closed loop sees that once; every arrival behind it feels it.
    stalling = Work("DO IF(:n = 1000, SLEEP(0.5), 0)", {"n": column.serial()})
    open_loop = once(lab, Clients(stalling, 1, 3, rate=500, warm_up=0))
    closed_loop = once(lab, Clients(stalling, 1, 3, warm_up=0))
    assert open_loop.latency_p99 > 0.4 and open_loop.work == pytest.approx(1500, rel=0.05)
    assert closed_loop.latency_max > 0.49 and closed_loop.latency_p99 < 0.4


def test_overload_shows_as_latency_and_a_missed_rate(lab):
    run = once(lab, Clients(Work("DO SLEEP(0.01)"), 1, 1, rate=1000, warm_up=0))
    assert run.work <= 100 and run.missed >= 890 and run.latency_p99 > 0.8


def test_the_warm_up_is_left_out(lab):
    run = once(lab, Clients(Work("DO IF(:n = 1, SLEEP(0.8), 0)", {"n": column.serial()}), 1, 0.3, warm_up=1.5))
    assert run.latency_max < 0.8


def test_deadlocks_and_lock_time_outs_are_retried_and_counted(lab):
    def touch(first, second):
        return Work(["BEGIN", *(f"SELECT * FROM t WHERE id = {n} FOR UPDATE" for n in (first, second)), "COMMIT"])

    run = once(lab, Clients([touch(1, 2), touch(2, 1)], 4, 0.5))
    assert run.retries == run.error_1213 > 0 and run.work > 0
    hold = Work(["SET innodb_lock_wait_timeout = 1", *touch(1, 1).sql[:2], "DO SLEEP(1.5)", "COMMIT"])
    assert once(lab, Clients(hold, 2, 1.6, warm_up=0)).error_1205 > 0


@pytest.mark.parametrize(
    ("sql", "reason"),
    [
        ("INSERT INTO t VALUES (:id, 'again')", "1062"),
        ("SELECT nothing FROM t WHERE id = :id", "Unknown column"),
        ("SELECT :id / 0", "warning"),
        ("KILL CONNECTION_ID()", "1317|lost"),
    ],
)
def test_any_other_error_makes_the_trial_invalid(lab, sql, reason):
    found = finding(lab, Clients(Work(sql, KEY), 3, 60))
    assert found.verdict == "invalid" and any(part in found.reason for part in reason.split("|"))


@pytest.mark.parametrize("prepared", [True, False])
def test_a_clients_error_holds_no_value(lab, prepared):
    work = Work("INSERT INTO t VALUES (:s, 'x')", {"s": column.pattern("secret#")})
    found = finding(lab, Clients(work, 2, 60, prepared=prepared))
    assert "1366: Incorrect integer value: '…' for column 'id'" in found.reason
    assert "secret" not in found.reason


def test_2560_connections_with_the_limits_raised_to_fit(lab):
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    if 0 <= hard < 8192:
        pytest.skip(f"this system allows only {hard} open files")
    lab._workers.close()
    resource.setrlimit(resource.RLIMIT_NOFILE, (1024, hard))
    try:
        run = once(lab, Clients(Work("SELECT name AS n:v FROM t WHERE id = :id", KEY | {"v": range(8)}), 2560, 1))
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert run.work > 0 and count(lab._server.admin, "Max_used_connections") >= 2560


def test_jobs_run_on_the_standard_librarys_spawning_executor(lab, monkeypatch):
    spawn = multiprocessing.get_context("spawn")
    with ProcessPoolExecutor(1, spawn) as one, ProcessPoolExecutor(1, spawn) as other:
        monkeypatch.setattr(lab, "_workers", SimpleNamespace(executors=lambda _: [one, other], cluster_size=0))
        assert once(lab, Clients(POINT, 3, 0.2, workers=2)).work > 0


def test_an_interrupt_ends_the_workers_and_their_statements(lab):
    running = "SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'DO BENCH%'"

    def interrupt():
        with lab._server.connect() as db:
            eventually(lambda: db.value(running) == 2, 60)
        signal.pthread_kill(threading.main_thread().ident, signal.SIGINT)

    threading.Thread(target=interrupt).start()
    with pytest.raises(KeyboardInterrupt):
        once(lab, Clients(Work("DO BENCHMARK(1e11, SHA2('stuck', 256))"), 2, 600))
    assert not workers() and lab.db.value(running) == 0
    assert once(lab, Clients(POINT, 1, 0.1)).work > 0


def test_no_worker_outlives_a_killed_parent(home):
    source = (
        "from mysqllab import *\nlab = Lab.open()\nprint(1)\nlab.observe([Case('c', Clients(Work('DO 1'), 2, 600))])"
    )
    with script(source) as process:
        started = eventually(lambda: workers(process.pid))
        time.sleep(2)
        os.kill(process.pid, signal.SIGKILL)
    eventually(lambda: all(not w.is_running() or w.status() == psutil.STATUS_ZOMBIE for w in started))


@pytest.mark.parametrize(
    "make",
    [
        lambda: Work("SELECT :nothing"),
        lambda: Work("SELECT * FROM t:n", {"n": ["; DROP"]}),
        lambda: Clients(POINT, 0, 1),
        lambda: Clients("SELECT 1", 1, 1),
        lambda: Clients(POINT, 1, 1, rate=-1),
    ],
)
def test_a_bad_workload_is_refused(make):
    with pytest.raises(LabError):
        make()


def test_on_a_remote_server_a_sweep_stays_within_its_limits(host, password):
    wide = Work("SELECT name AS n:v FROM t WHERE id = :id", KEY | {"v": range(1000)})
    with Lab.open(account(host, "dba", "ALL ON *.*") + "?ssl-mode=REQUIRED", rounds=1) as remote:
        remote.fixture("t", TABLE, ROWS)
        cases = [Case(str(n), Clients(wide, n, 0.2), x=n) for n in (1, 20, 500)]
        prepares = count(host.admin, "Com_stmt_prepare")
        sweep = remote.measure("sweep", cases, unit="queries/s", axis="clients")
    assert count(host.admin, "Com_stmt_prepare") == prepares and "text protocol" in repr(sweep.answer())
    assert sweep.metrics.value.notna().tolist() == [True, True, False]
    assert "max_connections" in sweep.compare("500").finding.reason
    assert variables(host.admin)["max_connections"] == "151"


@pytest.mark.parametrize("seconds_in", [0, 1])
def test_clients_say_that_our_server_has_died(seconds_in):
    with Lab.open(rounds=1) as doomed:
        server = doomed._server
        mysqld = psutil.Process(server.process_id())
        make_workers = doomed._workers.executors

        def executors(count):
            """Kill it just before the clients log in, or while they run."""
            if seconds_in:
                threading.Timer(seconds_in, mysqld.kill).start()
            else:
                mysqld.kill()
            return make_workers(count)

        doomed._workers.executors = executors
        with pytest.raises(LabError, match="mysqld .*Open the lab again") as raised:
            once(doomed, Clients(Work("DO 1"), 2, 60, warm_up=0))
    assert "firewall" not in str(raised.value)
