"""A second run reuses a restored data directory only if a new restore would give the same one."""

import os
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from support import running, schemas

from mysqllab import Lab, LabError
from mysqllab.inputs import restore_cache
from mysqllab.inputs.dump import Dump
from mysqllab.inputs.dump_parts import Part
from mysqllab.servers import cache, targets

DUMP = """CREATE USER app IDENTIFIED BY 'the dumped password';
CREATE TABLE t (id INT PRIMARY KEY); INSERT INTO t VALUES (1), (2);
CREATE TABLE m (id INT) ENGINE=MEMORY; INSERT INTO m VALUES (3);
CREATE VIEW v AS SELECT id FROM t UNION SELECT id FROM m;"""
KEYS = [digit * 64 for digit in "abc"]


@pytest.fixture(autouse=True)
def cache_on(monkeypatch):
    monkeypatch.delenv(cache.CAP_VARIABLE)
    monkeypatch.setattr(restore_cache, "WORTH_KEEPING_SECONDS", 0)
    yield
    cache.clear()


@pytest.fixture
def dump(tmp_path):
    (tmp_path / "dump.sql").write_text(DUMP)
    return tmp_path / "dump.sql"


def test_a_second_run_reuses_the_restore_and_a_damaged_copy_is_replaced(dump):
    with Lab.open() as lab:
        first = lab.restore(dump)
        password = lab._server._password
        lab.db.execute("DELETE FROM restored.t")
    assert first.cache == "kept" and "clean" in first._repr_html_()
    (entry,) = cache._folder().iterdir()
    assert cache._folder().stat().st_mode & 0o777 == 0o700
    for file in filter(os.path.isfile, entry.rglob("*")):
        contents = file.read_bytes()
        assert password not in contents and b"the dumped password" not in contents

    with Lab.open() as lab:
        second = lab.restore(dump)
        assert second.cache == "reused" and second.left_out == {"accounts": 1} and second.tables.equals(first.tables)
        assert lab.db.rows("SELECT * FROM restored.v") == ((1,), (2,), (3,))
        assert {name for name in schemas(lab._server) if name.startswith("mysqllab")} == {lab._server.scratch.name}
        lab.add_target("other", "local")
        assert lab.differences("other").empty
        assert lab._fleet.named["other"].admin.value("SELECT COUNT(*) FROM restored.v") == 3

    with (entry / "data" / "ibdata1").open("r+b") as system_tablespace:
        system_tablespace.write(b"damage" * 20_000)
    with Lab.open() as lab:
        assert lab.restore(dump).cache == "kept"
        assert lab.db.value("SELECT COUNT(*) FROM restored.v") == 3
    assert "kept for reuse: 1" in " ".join(targets.clean(["local"]))
    assert not list(cache._folder().iterdir())


def test_the_key_follows_contents_names_and_order_but_not_the_place(tmp_path):
    def key(*paths):
        return restore_cache._key("", list(paths))

    one, two, folder = tmp_path / "one", tmp_path / "two", tmp_path / "folder"
    one.write_text("1")
    two.write_text("1")
    assert key(one) == key(two)
    before = two.stat()
    two.write_text("2")
    os.utime(two, ns=(before.st_atime_ns, before.st_mtime_ns))
    keys = [key(one), key(two), key(one, two), key(two, one), restore_cache._key("another schema", [one])]
    folder.mkdir()
    moved = one.rename(folder / "a.t.sql")
    keys.append(key(folder))
    moved.rename(folder / "a.u.sql")
    keys.append(key(folder))
    assert len(set(keys)) == len(keys)


def test_only_a_server_that_is_as_it_started_has_an_identity_which_holds_its_settings():
    with running(options={"sql_mode": "ANSI"}) as server:
        assert "sql-mode=ANSI" in server.pristine_identity().replace("_", "-")
        with server.connect():
            assert server.pristine_identity() is None
        server.admin.execute("SET GLOBAL sort_buffer_size = 65536")
        assert server.pristine_identity() is None
        server.admin.execute("SET GLOBAL sort_buffer_size = DEFAULT")
        assert server.pristine_identity()
        server.admin.execute("CREATE USER someone")
        assert server.pristine_identity() is None


def test_a_dump_that_reads_the_clock_is_not_kept(dump):
    dump.write_text("CREATE TABLE t (at DATETIME); INSERT INTO t VALUES (NOW());")
    with running() as server:
        assert restore_cache.restore_or_reuse(server, [dump], "").cache == ""


@pytest.mark.parametrize(
    ("top", "rows", "reads_clock"),
    [
        ("", "INSERT INTO t (id) VALUES (1);", True),
        ("-- Server version\t8.4.2\n", "INSERT INTO t VALUES (1, '2024-01-01');", False),
        ("-- Server version\t8.4.2\n", "UPDATE t SET at = at + INTERVAL DATEDIFF(CURDATE(), '2024-01-01') DAY;", True),
    ],
)
def test_a_default_of_now_reads_the_clock_only_where_no_tool_wrote_the_rows(dump, top, rows, reads_clock):
    dump.write_text(f"{top}CREATE TABLE t (id INT, at DATETIME DEFAULT CURRENT_TIMESTAMP);\n{rows}")
    reader = Dump("", str)
    list(reader.statements(Part(dump), int))
    assert reader.reads_clock == reads_clock


def keep(folder, key, megabytes=1):
    folder.mkdir()
    (folder / "data").write_bytes(bytes(megabytes * 2**20))
    return cache.keep(key, cache.Entry(folder, {"key": key}))


def is_kept(key):
    with cache.reading(key) as entry:
        return entry is not None


def test_the_cap_drops_what_was_used_least_lately(tmp_path, monkeypatch):
    monkeypatch.setenv(cache.CAP_VARIABLE, str(2.5 / 1024))
    assert keep(tmp_path / "a", KEYS[0]) and keep(tmp_path / "b", KEYS[1]) and is_kept(KEYS[0])
    assert not keep(tmp_path / "too large", KEYS[2], megabytes=3)
    assert keep(tmp_path / "c", KEYS[2])
    assert [is_kept(key) for key in KEYS] == [True, False, True]
    os.truncate(cache._folder() / KEYS[0] / "data", 5)
    assert not is_kept(KEYS[0])
    monkeypatch.setenv(cache.CAP_VARIABLE, "10G")
    with pytest.raises(LabError, match="number of gigabytes"):
        cache.cap_bytes()


def test_runs_that_save_and_read_one_key_at_once_see_it_whole(tmp_path):
    together = threading.Barrier(4)

    def save_and_read(number):
        together.wait()
        keep(tmp_path / str(number), KEYS[0])
        with cache.reading(KEYS[0]) as entry:
            return len((entry.image / "data").read_bytes())

    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(save_and_read, range(4))) == [2**20] * 4


def test_a_run_that_is_killed_while_it_saves_leaves_no_entry(tmp_path):
    (tmp_path / "data").write_text("rows")
    script = f"""import os, pathlib; from mysqllab.servers import cache
cache.sync = lambda path: os.kill(os.getpid(), 9)
cache.keep({KEYS[0]!r}, cache.Entry(pathlib.Path({str(tmp_path)!r}), {{}}))"""
    assert subprocess.run([sys.executable, "-c", script]).returncode == -signal.SIGKILL
    assert not list(cache._folder().glob("*"))
