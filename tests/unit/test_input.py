"""URLs, option files, server options, parameters and profiles, as people write them."""

from urllib.parse import quote

import pytest
from hypothesis import given
from hypothesis import strategies as st
from support import notebook

from mysqllab.batch.profiles import plan
from mysqllab.connection.address import PASSWORDS_VARIABLE, parse_url, split_password
from mysqllab.errors import BadInput
from mysqllab.servers.options import as_flags, normalise
from mysqllab.servers.targets import server_for


@pytest.mark.parametrize(
    ("url", "expected"),
    [
        ("mysql://u@db", {"user": "u", "host": "db", "port": 3306, "schema": None, "tls": "PREFERRED"}),
        ("mysql+pymysql://u:p@db:3307/s?charset=utf8mb4", {"password": b"p", "port": 3307, "schema": "s"}),
        ("mysql://u:p@ss/w#r?d@db/s", {"password": b"p@ss/w#r?d", "host": "db", "schema": "s"}),
        ("mysql://u:pä€ 100%@db", {"password": "pä€ 100%".encode()}),
        ("mysql://u@db?password=a@b&ssl-mode=required", {"password": b"a@b", "host": "db", "tls": "REQUIRED"}),
        ("mysql://u@azure:p@db", {"user": "u@azure", "password": b"p"}),
        ("mysql://u:p@db/?socket=/home/jo@corp/m.sock", {"password": b"p", "socket": "/home/jo@corp/m.sock"}),
        ("mysql://u@[::1]:3307", {"host": "::1", "port": 3307}),
        ("mysql://u@/s?unix_socket=/run/m.sock", {"socket": "/run/m.sock", "schema": "s", "tls": "DISABLED"}),
        ("mysql://u@%2Frun%2Fm.sock/s", {"socket": "/run/m.sock"}),
        ("mysql://u@(/run/m.sock)/s", {"socket": "/run/m.sock", "schema": "s"}),
        (f"mysql://u@db?ssl_ca={quote(__file__)}", {"tls": "VERIFY_CA"}),
    ],
)
def test_urls(url, expected):
    address = parse_url(url)
    assert {name: getattr(address, name) for name in expected} == expected


@given(st.text(min_size=1))
def test_any_escaped_password_comes_back_and_leaves_the_url(password):
    url = f"mysql://u:{quote(password, safe='')}@db/s"
    assert parse_url(url).password == password.encode()
    assert split_password(url)[0] == "mysql://u@db/s"


@pytest.mark.parametrize(
    "target",
    ["mysql://u:hunter2@db", "mysql://u:hunter2", "mysq://u:hunter2@db", "u:hunter2@db", "mysql://u@db?pwd=hunter2"],
)
def test_a_refused_target_is_not_repeated(target):
    with pytest.raises(BadInput) as refusal:
        server_for(target)
    assert "hunter2" not in str(refusal.value)


def test_the_password_comes_from_the_environment_or_an_option_file(tmp_path, monkeypatch):
    (tmp_path / "more").mkdir()
    (tmp_path / "more/a.cnf").write_text('[client]\npassword = "p#ä ss"  # comment\n[mysqld]\npassword=other\n')
    (tmp_path / ".my.cnf").write_text(
        f"\ufeff[client]\r\nuser=ann\r\nno-beep\r\nssl_mode=REQUIRED\r\n!includedir {tmp_path}/more\r\n"
    )
    monkeypatch.setenv("HOME", str(tmp_path))
    address = parse_url("mysql://db")
    assert (address.user, address.password, address.tls) == ("ann", "p#ä ss".encode(), "REQUIRED")
    assert "ss" not in repr(address).replace("Address", "")
    monkeypatch.setenv("MYSQL_PWD", "from the environment")
    assert parse_url("mysql://db").password == b"from the environment"
    assert parse_url(f"mysql://db?option-file={tmp_path}/.my.cnf").password == "p#ä ss".encode()


def test_server_options():
    written = {"innodb-buffer-pool-size": "8GB", "--sync_binlog": 0, "innodb_doublewrite": False, "skip-log-bin": None}
    flags = ["--innodb-buffer-pool-size=8589934592", "--sync-binlog=0", "--innodb-doublewrite=OFF", "--skip-log-bin"]
    assert as_flags(normalise(written)) == flags


@pytest.mark.parametrize(
    "option", ["datadir", "bind-address", "loose-port", "skip-grant-tables", "innodb_undo_directory"]
)
def test_options_that_would_expose_or_move_the_server_are_refused(option):
    with pytest.raises(BadInput, match="Remove it"):
        normalise({option: "/var/lib/mysql"})


def test_later_profiles_override_earlier_ones_and_p_overrides_all(tmp_path):
    mine = tmp_path / "mine.yaml"
    mine.write_text("label: mine\nserver: {sync-binlog: 0}\nnotebooks:\n  01: {rows: 1e6, pool_mb: 8}\n")
    (batch,) = plan(["1"], ["smoke", str(mine)], [("pool_mb", "1,024"), ("server", "{log_bin: OFF}")], [])
    (job,) = batch.jobs
    assert batch.label == "mine"
    assert [job.value(name) for name in ("rows", "pool_mb", "rounds")] == [1_000_000, 1024, 1]
    assert job.value("server") == {"sync_binlog": 0, "log_bin": "OFF"}


@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("hardwear: {}", "Did you mean 'hardware'"),
        ("hardware: {cpu: 2}", "Did you mean 'cpus'"),
        ("parameters: {round: 2}", "Did you mean 'rounds'"),
        ("notebooks: {01_insert_strategy: {rows: 5000}}", "Did you mean '01_insert_strategies'"),
        ("- a list", "must map keys"),
        ("target: [mysql://u:hunter2@db", "not valid YAML"),
        ("a: &a [*a]", "expands"),
        ("a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [{f'*a{n},' * 9}]\n" for n in range(12)), "expands"),
        pytest.param("#" * 2**20 + "\n", "over 1 MB", id="large"),
        ("server:\n\tsync_binlog: 0", "line 2.*spaces, not tabs"),
        ("server: {sync_binlog: 0}\nserver: {log_bin: OFF}", "'server' again at line 2"),
        ("notebooks: {03: {rows: 8G}}", "03_index_and_fk_timing: rows must be a whole number"),
        ("hardware: {memory: plenty}", "memory"),
        ("matrix: {server: {innodb_buffer_pool_size: 1G}}", "innodb_buffer_pool_size: Input should be a valid list"),
        ("matrix: {server: {a: [1, 2, 3], b: [1, 2, 3], c: [1, 2, 3]}}", "over 26 runs"),
        ("timeout: soon", "such as 90s"),
        ("timeout: 2:00", "ambiguous.*hours or in minutes"),
        ("parameters: {seconds: 1:30}", "seconds must be a number.*'1:30'"),
        ("parameters: {seconds: '0,500'}", "seconds must be a number"),
        pytest.param(f"notebooks: {{07: {{clients: {list(range(1, 202))}}}}}", "1 to 200 numbers", id="long list"),
    ],
)
def test_a_bad_profile_is_refused(tmp_path, text, message):
    (tmp_path / "p.yaml").write_text(text)
    with pytest.raises(BadInput, match=message) as refusal:
        plan([], [str(tmp_path / "p.yaml")], [], [])
    assert "hunter2" not in str(refusal.value)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
@pytest.mark.parametrize("newline", ["\n", "\r\n"])
def test_a_profile_as_people_save_it(tmp_path, encoding, newline):
    text = """label: 8.10
timeout: 30m
hardware: {memory: 8GB}
server: {innodb-buffer-pool-size: 4G, innodb_doublewrite: OFF, max_connections: 1e3}
notebooks:
  07: {table-rows: 1_000_000, clients: [1, 1e2]}
  12: {variants: {on: DO 1, 2: DO 2}}
"""
    (tmp_path / "p.yaml").write_text(text, encoding, newline=newline)
    (batch,) = plan(["07", "12"], [str(tmp_path / "p.yaml")], [], [])
    writes, own = batch.jobs
    assert (batch.label, batch.timeout, list(own.value("variants"))) == ("8.10", 1800, ["on", "2"])
    assert (writes.value("table_rows"), writes.value("clients")) == (1_000_000, [1, 100])
    expected = {"innodb_buffer_pool_size": 2**32, "innodb_doublewrite": "OFF", "max_connections": 1000}
    assert writes.value("server") == expected


@pytest.mark.filterwarnings("error")
def test_numbers_dates_and_times_in_a_profile_arrive_as_written(tmp_path):
    (tmp_path / "p.yaml").write_text(
        "server: &a {default_time_zone: +05:30}\n"
        "parameters: &a {rounds: 010, seed: 9007199254740993, values: {at: [2024-01-31, 12:30:00]}}"
    )
    (batch,) = plan(["12"], [str(tmp_path / "p.yaml")], [], [])
    assert batch.jobs[0].values == {
        "server": {"default_time_zone": "+05:30"},
        "rounds": 10,
        "seed": 9007199254740993,
        "values": {"at": ["2024-01-31", "12:30:00"]},
    }


def test_switches_and_merge_keys_in_a_profile(tmp_path):
    own = notebook(tmp_path / "own.ipynb", parameters="warm = True\nword = ''")
    (tmp_path / "p.yaml").write_text(
        "label: off\nserver: &base {log_bin: no, autocommit: Yes, sync_binlog: 1}\nparameters: {warm: no, word: 'no'}\n"
        "notebooks: {own: {server: {<<: *base, sync_binlog: 0}}}"
    )
    (batch,) = plan([str(own)], [str(tmp_path / "p.yaml")], [], [])
    server = {"log_bin": "OFF", "autocommit": "ON", "sync_binlog": 0}
    assert (batch.label, batch.jobs[0].values) == ("off", {"server": server, "warm": False, "word": "no"})
    assert plan([str(own)], [], [("warm", "yes")], [])[0].jobs[0].values == {"warm": True}


def test_a_matrix_gives_every_combination_and_targets_on_the_command_line_replace_its_own(tmp_path, monkeypatch):
    monkeypatch.setenv(PASSWORDS_VARIABLE, "{}")
    matrix = "matrix: {target: ['container:mysql:8.0', 'local:/opt/9/bin/mysqld'], server: {sync-binlog: [0, 1]}}"
    (tmp_path / "p.yaml").write_text(f"label: new\nserver: {{log_bin: ON}}\n{matrix}")
    batches = plan(["00"], [str(tmp_path / "p.yaml")], [], [])
    shapes = [f"new: {target}, sync-binlog={n}" for target in ("container:mysql:8.0", "local 9") for n in (0, 1)]
    assert [batch.label for batch in batches] == shapes
    assert [batch.jobs[0].value("server") for batch in batches] == [
        {"log_bin": "ON", "sync_binlog": n} for n in (0, 1)
    ] * 2
    batches = plan(["00"], [str(tmp_path / "p.yaml")], [], ["mysql://u:hunter2@one", "mysql://u@two"])
    assert [batch.jobs[0].value("target") for batch in batches] == ["mysql://u@one"] * 2 + ["mysql://u@two"] * 2
    assert parse_url("mysql://u@one").password == b"hunter2"
    assert not any("hunter2" in batch.label + batch.shape for batch in batches)
    assert len(plan(["00"], [str(tmp_path / "p.yaml")], [("server", "{log_bin: OFF}")], [])) == 4
    for override in (("server", "{sync_binlog: 5}"), ("target", "local")):
        with pytest.raises(BadInput, match="conflicts with the targets or the matrix"):
            plan(["00"], [str(tmp_path / "p.yaml")], [override], [])


@pytest.mark.parametrize("example", ["managed", "small-container"])
def test_the_example_profiles_are_valid(example):
    (batch,) = plan([], [example], [], [])
    assert all(job.value("target") != "local" for job in batch.jobs)
