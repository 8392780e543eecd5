"""Cases whose limit is known because we put it there. The first of each is a test; all are in the benchmark."""

import asyncio
import os
import shutil
import subprocess
import threading
import time
from contextlib import contextmanager
from pathlib import Path

from support import PASSWORD, account, running

from mysqllab import Case, Clients, Lab, Rows, Work, column
from mysqllab.servers.workspace import home

SECONDS = 0.25
ROWS = 60_000
KEY = {"id": column.integers(1, ROWS)}
POINT = Work("SELECT k FROM t WHERE id = :id", KEY)


def slow_disk(sync=0, read=0, write=0):
    """`hardware` for a disk that takes this many more milliseconds."""
    if not shutil.which("gcc"):
        import pytest

        pytest.skip("there is no C compiler (gcc) to build the slow disk")
    library = home() / f"slow-{sync}-{read}-{write}.so"
    library.parent.mkdir(parents=True, exist_ok=True)
    delays = [f"-D{name}_US={int(ms * 1000)}" for name, ms in {"SYNC": sync, "READ": read, "WRITE": write}.items()]
    if not library.exists():
        source = Path(__file__).with_name("slow_disk.c")
        subprocess.run(["gcc", "-shared", "-fPIC", *delays, "-o", library, source, "-ldl"], check=True)
    return {"preload": str(library)}


@contextmanager
def delaying_proxy(port, seconds):
    """The port of a proxy on loopback that holds back each request."""

    async def relay(reader, writer, delay):
        try:
            while data := await reader.read(65536):
                await asyncio.sleep(delay)
                writer.write(data)
        finally:
            writer.close()

    async def serve(reader, writer):
        far_reader, far_writer = await asyncio.open_connection("127.0.0.1", port)
        await asyncio.gather(relay(reader, far_writer, seconds), relay(far_reader, writer, 0), return_exceptions=True)

    loop = asyncio.new_event_loop()
    proxy = loop.run_until_complete(asyncio.start_server(serve, "127.0.0.1", 0))
    thread = threading.Thread(target=loop.run_forever, daemon=True)
    thread.start()
    try:
        yield proxy.sockets[0].getsockname()[1]
    finally:
        time.sleep(0.1)  # for the connections to hang up
        loop.call_soon_threadsafe(proxy.close)
        loop.call_soon_threadsafe(loop.stop)
        thread.join()
        loop.close()


@contextmanager
def own(options=None, **disk):
    with Lab.open(server=options, hardware=slow_disk(**disk) if disk else None, rounds=3) as lab:
        data = Rows(ROWS, {"id": column.serial(), "k": column.serial(), "pad": column.text(250)})
        lab.fixture("t", "CREATE TABLE t (id INT PRIMARY KEY, k INT, pad CHAR(250)) CHARSET=ascii", data)
        yield lab


@contextmanager
def tenant(delay=0, **disk):
    """By URL, with rights on one schema and no access to performance_schema."""
    os.environ["MYSQL_PWD"] = PASSWORD
    try:
        with running(hardware=slow_disk(**disk) if disk else None) as host:
            url, port = account(host, "tenant", "ALL ON `mysqllab\\_%`.*"), host.logins.address.port
            with (
                delaying_proxy(port, delay) as slow_port,
                Lab.open(url.replace(str(port), str(slow_port if delay else port)), rounds=3) as lab,
            ):
                data = Rows(ROWS, {"id": column.serial(), "k": column.serial()})
                lab.fixture("t", "CREATE TABLE t (id INT PRIMARY KEY, k INT)", data)
                yield lab
    finally:
        del os.environ["MYSQL_PWD"]


def repeat(step):
    def run(db):
        count, deadline = 0, time.perf_counter() + SECONDS
        while time.perf_counter() < deadline:
            count += 1
            db.execute(step) if isinstance(step, str) else step(db)
        return count

    return run


def compute_in_client(db):
    db.execute("SELECT k FROM t WHERE id = %s", [sum(n * n for n in range(30_000)) % ROWS + 1])


def queue_for_table(db):
    hold = repeat(lambda own: [own.execute(s) for s in ("LOCK TABLES t WRITE", "DO SLEEP(0.01)", "UNLOCK TABLES")])
    return sum(db.parallel(lambda own, _: hold(own), range(db.connections)))


def clients(work, count):
    return Clients(work, count, SECONDS)


SMALL_POOL = {"innodb_buffer_pool_size": "5M"}
# So that page reads and writes go through the calls that the slow disk delays.
PLAIN_IO = {"innodb_use_native_aio": "OFF"}
NO_SYNCS = {"innodb_flush_log_at_trx_commit": 0, "log_bin": "OFF"}
ONE_ROW = "UPDATE t SET k = k + 1 WHERE id = 1"
REWRITE = "UPDATE t SET pad = REVERSE(pad) WHERE id <= 15000"
SCAN = "SELECT SUM(k * SQRT(id)) FROM t"
HOT_ROW = Work(["BEGIN", ONE_ROW, "DO SLEEP(0.002)", "COMMIT"])

# For each lab, its cases: the planted limit, and the case.
PLANTS = [
    (
        lambda: own(sync=5),
        [
            ("commit flush", Case("slow syncs, one connection", repeat(ONE_ROW))),
            ("client", Case("computing in Python", repeat(compute_in_client))),
            ("server cpu", Case("hashing in SQL", repeat("SELECT BENCHMARK(20000, SHA2(RAND(), 512))"))),
            ("locks", Case("one hot row", clients(HOT_ROW, 8))),
            (
                "commit flush",
                Case("slow syncs, 4 clients", clients(Work("UPDATE t SET k = k + 1 WHERE id = :id", KEY), 4)),
            ),
            ("client", Case("decoding large results", repeat("SELECT id, k, k, k FROM t LIMIT 5000"))),
            ("server cpu", Case("scans by 4 clients", clients(Work(f"{SCAN} WHERE id < 10000"), 4))),
            ("locks", Case("one locked table", queue_for_table, connections=6)),
        ],
    ),
    (
        lambda: tenant(delay=0.002),
        [
            ("round trips", Case("proxy, one connection", repeat("SELECT k FROM t WHERE id = 1"))),
            ("round trips", Case("proxy, 2 clients", clients(POINT, 2))),
        ],
    ),
    (
        lambda: own(SMALL_POOL | PLAIN_IO, read=0.5),
        [
            ("cache misses", Case("tiny pool, one client", clients(POINT, 1))),
            ("cache misses", Case("tiny pool, 4 clients", clients(POINT, 4))),
        ],
    ),
    (
        lambda: own({"innodb_redo_log_capacity": "8M"} | PLAIN_IO | NO_SYNCS, write=3),
        [("page flushing", Case("tiny redo log", REWRITE))],
    ),
    (
        lambda: own(SMALL_POOL | PLAIN_IO | NO_SYNCS, write=3),
        [("page flushing", Case("tiny pool, slow writes", REWRITE))],
    ),
    (
        lambda: tenant(sync=5),
        [
            ("commit flush", Case("managed: slow syncs", repeat(ONE_ROW))),
            ("server cpu", Case("managed: scans", repeat(SCAN))),
            ("client", Case("managed: computing in Python", repeat(compute_in_client))),
            ("locks", Case("managed: one hot row", clients(HOT_ROW, 8))),
        ],
    ),
]
