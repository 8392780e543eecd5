"""Harmless on someone's real server. The servers here are our own, reached by URL."""

import signal
import socket
import subprocess
import threading
import traceback
from pathlib import Path

import psutil
import pytest
from plants import proxy
from support import (
    OPEN,
    PASSWORD,
    ROWS,
    TABLE,
    account,
    cli,
    cli_command,
    eventually,
    insert,
    managed_account,
    notebook,
    running,
    schemas,
    script,
    with_password,
)

from mysqllab import Case, Lab, LabError
from mysqllab.connection.variables import variables
from mysqllab.servers.describe import describe
from mysqllab.servers.remote import CHANGEABLE
from mysqllab.servers.targets import clean

pytestmark = pytest.mark.usefixtures("password", "home")
OPT_IN = "?allow-global-changes=true"
STUCK = f"""lab.measure('e', [Case('a', "DO BENCHMARK(1e11, SHA2('stuck', 256))", settings={{'sync_binlog': 0}})],
            unit='s', setup={TABLE!r})"""


@pytest.fixture
def url(host):
    own = {host.scratch.name}  # to `clean`, it looks like what a dead run left
    before = schemas(host) - own, variables(host.admin)["sync_binlog"]
    yield account(host, "dba", "ALL ON *.*")
    assert (schemas(host) - own, variables(host.admin)["sync_binlog"]) == before


def stuck(host):
    return host.admin.value("SELECT COUNT(*) FROM information_schema.processlist WHERE info LIKE 'DO BENCHMARK%'")


def test_tls_modes(host, url, tmp_path):
    def tls(options):
        with running(url + options) as server:
            return describe(server)["tls"]

    ca = Path(host.defaults["datadir"], "ca.pem")
    assert tls("?ssl-mode=DISABLED") == "off"
    assert all(tls(options).startswith("TLS") for options in ("", "?ssl-mode=REQUIRED", f"?ssl-ca={ca}"))
    for wrong in ("?ssl-mode=VERIFY_CA", f"?ssl-mode=VERIFY_IDENTITY&ssl-ca={ca}"):
        with pytest.raises(LabError, match="TLS failed"):
            tls(wrong)


def test_a_server_without_tls_over_a_socket(tmp_path_factory):
    with running(options={"tls_version": ""}) as plain:
        url = account(plain, "dba", "ALL ON *.*")
        link = tmp_path_factory.mktemp("s") / "s"
        link.symlink_to(Path(plain.defaults["datadir"], "mysqld.sock"))
        for target in (url, f"mysql://dba@/?socket={link}"):
            with running(target) as server:
                assert describe(server)["tls"] == "off"
        with pytest.raises(LabError, match="TLS failed"), running(url + "?ssl-mode=REQUIRED"):
            pass


def test_settings_change_only_with_the_opt_in_and_only_those_on_the_list(host, url, capsys):
    changes = {"sync_binlog": 0, "innodb_redo_log_enabled": "OFF", "max_connections": 999}
    cases = [Case(name, "DO 1", settings={name: value}) for name, value in changes.items()]

    def measured(target):
        with Lab.open(target, rounds=1, footprint={"bytes": 2**30, "settings": ["sync_binlog"]}) as lab:
            return list(lab.measure("e", cases, unit="s").metrics.value.dropna().index)

    assert measured(url) == []
    assert "change no global setting" in capsys.readouterr().out
    assert measured(url + OPT_IN) == ["sync_binlog"]
    notice = capsys.readouterr().out
    assert all(
        part in notice for part in (f":{host.logins.address.port}", "1,024 MB", "5 connections", "restore sync_binlog.")
    )


def test_the_list_is_documented():
    page = (Path(__file__).parents[2] / "docs/reference/targets.md").read_text()
    assert all(f"`{name}`" in page for name in CHANGEABLE)


def test_settings_are_restored_after_an_error(host, url):
    with Lab.open(url + OPT_IN) as lab:
        with pytest.raises(ZeroDivisionError):
            lab.measure("e", [Case("a", lambda _: 1 / 0, settings={"sync_binlog": 0})], unit="s")
        assert variables(host.admin)["sync_binlog"] == "1"


def test_clean_undoes_a_killed_run_and_spares_a_live_one_and_lookalikes(host, url):
    host.admin.execute("CREATE DATABASE mysqllab_0123456789ab")
    with script(f"from mysqllab import *\nlab = Lab.open({url + OPT_IN!r})\nprint(1)\n{STUCK}"):
        eventually(lambda: stuck(host))
        (live,) = {name for name in schemas(host) if name.startswith("mysqllab_")} - {
            host.scratch.name,
            "mysqllab_0123456789ab",
        }
        host.admin.execute(f"CREATE TABLE mysqllab_0123456789ab._mysqllab LIKE {live}._mysqllab")
        host.admin.execute(f"INSERT INTO mysqllab_0123456789ab._mysqllab SELECT * FROM {live}._mysqllab")
        assert f"Kept {live}, which a run is still using" in " ".join(clean([url]))
        assert stuck(host) and variables(host.admin)["sync_binlog"] == "0"
    without_password = cli("clean")
    assert without_password.returncode == 1 and "MYSQL_PWD" in without_password.stdout
    assert "Restored sync_binlog to 1" in " ".join(clean([]))
    assert not stuck(host) and cli("clean").stdout == "Nothing to clean.\n"
    host.admin.execute("DROP DATABASE mysqllab_0123456789ab")


@pytest.mark.parametrize("stop", [signal.SIGINT, signal.SIGHUP])
def test_ctrl_c_in_a_batch_run_restores_the_server_and_the_password_is_nowhere(host, url, tmp_path, monkeypatch, stop):
    monkeypatch.delenv("MYSQL_PWD")
    path = notebook(tmp_path / "stuck.ipynb", OPEN, STUCK)
    command = cli_command("run", path, "--target", with_password(url) + OPT_IN, "--out", tmp_path / "out")
    with subprocess.Popen(
        command,
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
        preexec_fn=lambda: signal.signal(stop, signal.SIG_DFL),
    ) as process:
        try:
            eventually(lambda: stuck(host), 60)
            family = [psutil.Process(process.pid), *psutil.Process(process.pid).children(recursive=True)]
            assert not any("s3cr3t" in " ".join(member.cmdline()) for member in family)
            process.send_signal(stop)
            said = process.communicate(timeout=60)[0]
        finally:
            process.kill()
    assert process.returncode == 130 and not stuck(host)
    assert "This run will load" in said and "s3cr3t" not in said and "Traceback" not in said
    assert not any(b"s3cr3t" in file.read_bytes() for file in tmp_path.rglob("*") if file.is_file())


def test_every_setting_is_restored_when_the_marker_cannot_be_written(host, url):
    relaxed = {"sync_binlog": 0, "innodb_flush_log_at_trx_commit": 0}
    case = Case("a", lambda _: host.admin.execute("SET GLOBAL super_read_only = ON"), settings=relaxed)
    with Lab.open(url + OPT_IN) as lab:
        try:
            with pytest.raises(LabError, match="read-only"):
                lab.measure("e", [case], unit="s")
            assert [variables(host.admin)[name] for name in relaxed] == ["1", "1"]
        finally:
            host.admin.execute("SET GLOBAL read_only = OFF")


def test_clean_spares_a_schema_that_was_replicated_and_refuses_a_mistyped_target(host, url):
    with running(url) as server:
        server.scratch.record("made", server.scratch.name, "the uuid of another server")
        server._run_lock_session.close()  # as on a replica, nobody holds its lock
        result = cli("clean", "--target", with_password(url))
        assert result.returncode == 1 and "another server" in result.stdout and server.scratch.name in schemas(host)
    assert cli("clean", "--target", "dba@127.0.0.1").returncode == 2


def test_two_runs_take_turns(host, url):
    other = f"""from mysqllab import *
lab = Lab.open({url + OPT_IN!r}, rounds=10)
print(1)
result = lab.measure('e', [Case('a', 'DO SLEEP(0.05)', settings={{'sync_binlog': 0}})], unit='s')
lab.close()
print(result.compare('a').finding.rounds)"""
    with script(other) as process, Lab.open(url + OPT_IN, rounds=10) as lab:
        mine = Case("a", [insert], check=lambda db: db.value("SELECT @@sync_binlog") == 1)
        assert lab.measure("e", [mine], setup=TABLE, rows=ROWS, into="t").compare("a").finding.rounds == 10
        assert process.stdout.readline() == "10\n"


def test_connections_are_left_for_others(host, url):
    with Lab.open(url) as lab:
        result = lab.measure("e", [Case("many", "DO 1", connections=130)], unit="s")
    assert "max_connections" in result.compare("many").finding.reason


def test_a_lent_schema_must_be_empty_and_only_our_objects_leave_it(managed):
    url = managed_account(managed)

    def contents():
        routines = "SELECT routine_name FROM information_schema.routines WHERE routine_schema = 'lent'"
        return {name for (name,) in (*managed.admin.rows("SHOW TABLES FROM lent"), *managed.admin.rows(routines))}

    make = f"lab.db.execute({TABLE!r})\nlab.db.execute('CREATE PROCEDURE p() DO 1')"
    with script(f"from mysqllab import *\nlab = Lab.open({url!r})\n{make}\nprint(1)\nimport time\ntime.sleep(600)"):
        with pytest.raises(LabError, match="Another run"):
            Lab.open(url)
        assert contents() == {"_mysqllab", "t", "p"}
    managed.admin.execute("CREATE TABLE lent.theirs (id INT PRIMARY KEY)")
    assert cli("clean", MYSQL_PWD=PASSWORD).returncode == 0
    assert contents() == {"theirs"}
    with pytest.raises(LabError, match="not empty .it holds theirs"):
        Lab.open(url)
    assert contents() == {"theirs"}
    managed.admin.execute("DROP TABLE lent.theirs")
    with pytest.raises(LabError, match="name an empty schema"):
        Lab.open(url.removesuffix("/lent"))


def test_doctor_says_what_will_be_skipped_and_why(managed):
    result = cli("doctor", "--target", with_password(managed_account(managed)))
    said = " ".join(result.stdout.split())
    assert result.returncode == 0 and "yes procedures" in said and "local_infile=ON would allow" in said
    assert all(f"NO {name}" in said for name in ("load data local", "functions", "myisam", "performance schema"))
    assert "01_insert_strategies" in said and not managed.admin.rows("SHOW TABLES FROM lent")


def test_server_options_and_hardware_are_refused(url):
    with pytest.raises(LabError, match="cannot be applied"):
        Lab.open(url, hardware={"cpus": 1})


def test_a_wrong_password_is_named_and_not_shown(url, monkeypatch):
    monkeypatch.setenv("MYSQL_PWD", "hunter" + "2")
    with pytest.raises(LabError, match="Access denied.*Check the password") as failure:
        Lab.open(url)
    assert "hunter2" not in "".join(traceback.format_exception(failure.value))


def test_a_password_that_expires_in_mid_run_is_named_and_the_server_is_left_clean(host, url):
    def expire(_):
        host.admin.execute("ALTER USER dba IDENTIFIED BY 'the next token'")

    with Lab.open(url + OPT_IN) as lab, pytest.raises(LabError, match="expired") as failure:
        lab.measure("e", [Case("a", expire, settings={"sync_binlog": 0})], unit="s", setup=TABLE)
    assert "Check the password" not in str(failure.value)


@pytest.mark.parametrize("read_only", [False, True])
def test_a_cluster_node_that_refuses_get_lock_is_named(host, url, read_only):
    refusal = b"""\x03SIGNAL SQLSTATE 'HY000' SET MYSQL_ERRNO = 1105,
        MESSAGE_TEXT = 'Percona-XtraDB-Cluster prohibits use of GET_LOCK with pxc_strict_mode = ENFORCING'"""

    def as_percona_would(packet):
        if b"GET_LOCK" in packet:
            return len(refusal).to_bytes(4, "little") + refusal
        return packet

    port = host.logins.address.port
    with proxy(port, rewrite=as_percona_would) as node, pytest.raises(LabError, match="refuses GET_LOCK.*Use a server"):
        Lab.open(url.replace(str(port), str(node)) + "?ssl-mode=DISABLED", footprint={"read_only": read_only})


def test_a_read_only_server_is_refused_even_to_an_account_that_could_write(host, url):
    host.admin.execute("SET GLOBAL read_only = ON")
    try:
        with pytest.raises(LabError, match="read-only"):
            Lab.open(url)
    finally:
        host.admin.execute("SET GLOBAL read_only = OFF")


@pytest.mark.parametrize(
    ("port", "message"), [("closed", "refused"), ("silent", "nothing answered"), ("http", "does not speak")]
)
def test_a_port_with_no_mysql_is_named(port, message):
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        if port != "closed":
            listener.listen()
        if port == "http":
            threading.Thread(target=lambda: listener.accept()[0].sendall(b"HTTP/1.1 400 Bad\r\n"), daemon=True).start()
        with pytest.raises(LabError, match=message):
            Lab.open(f"mysql://u@127.0.0.1:{listener.getsockname()[1]}?connect-timeout=1")
