"""Logging in as the `mysql` client does, directly and through a proxy."""

import select
import socket
import subprocess
import threading
from contextlib import contextmanager, suppress
from pathlib import Path

import pytest
from support import PASSWORD, account, cli, running

from mysqllab import Case, Clients, Lab, LabError, Work
from mysqllab.connection.address import parse_url
from mysqllab.connection.logins import run_lock
from mysqllab.connection.wire import Wire
from mysqllab.servers.workspace import Workspace


@pytest.fixture
def url(host, password):
    return account(host, "dba", "ALL ON *.*")


@contextmanager
def proxy(url, asks_for=None):
    """Relays to the server, but greets with its own id. Yields its URL, and all that clients sent."""
    sent, port = bytearray(), parse_url(url).port

    def relay(client):
        with client, socket.create_connection(("127.0.0.1", port)) as server, suppress(OSError):
            greeting = server.recv(1000)
            at = greeting.index(b"\0", 5) + 1
            client.sendall(greeting[:at] + b"\7\7\7\7" + greeting[at + 4 :])
            if asks_for:
                client.recv(1000)
                client.sendall((len(asks_for) + 2).to_bytes(3, "little") + b"\2\xfe" + asks_for + b"\0")
                sent.extend(client.recv(1000))
                return
            while data := (ready := select.select([client, server], [], [])[0][0]).recv(65536):
                (server if ready is client else client).sendall(data)

    def accept():
        with suppress(OSError):
            while True:
                threading.Thread(target=relay, args=listener.accept()[:1], daemon=True).start()

    with socket.create_server(("127.0.0.1", 0)) as listener:
        threading.Thread(target=accept, daemon=True).start()
        yield url.replace(f":{port}", f":{listener.getsockname()[1]}") + "?ssl-mode=DISABLED", sent
        listener.shutdown(socket.SHUT_RDWR)


def test_behind_a_proxy_every_connection_holds_the_lock_of_its_true_id(url):
    with proxy(url) as (relayed, _), Lab.open(relayed, rounds=1) as lab:
        lock = f"CONCAT('{run_lock(lab.db.value('SELECT DATABASE()'))}:', CONNECTION_ID())"
        holds = f"SELECT 1 FROM DUAL WHERE IS_USED_LOCK({lock}) = CONNECTION_ID()"
        assert lab.db.value(holds)
        run = lab.observe([Case("c", Clients(Work(holds), 2, 0.1))]).iloc[0]
        assert run.rows_returned == run.work > 0


@pytest.mark.parametrize("plugin", [b"mysql_clear_password", b"dialog"])
def test_a_password_goes_as_clear_text_only_if_that_was_asked_for(url, plugin):
    with proxy(url, plugin) as (relayed, sent):
        with pytest.raises(LabError, match="enable-cleartext-plugin"):
            Wire(parse_url(relayed))
        assert not sent
    with proxy(url, b"mysql_clear_password") as (relayed, sent):
        with pytest.raises(LabError, match="hung up"):
            Wire(parse_url(relayed + "&enable-cleartext-plugin=true"))
        assert PASSWORD.encode() in sent


def test_tls_options_in_a_file_take_effect(host, url, tmp_path):
    def session(*options):
        (tmp_path / "my.cnf").write_text("\n".join(["[client]", *options]))
        with Wire(parse_url(f"{url}?option-file={tmp_path}/my.cnf")) as wire, wire.cursor() as cursor:
            cursor.execute("SHOW STATUS WHERE variable_name IN ('Ssl_cipher', 'Ssl_version')")
            return [value for _, value in cursor.fetchall()]

    data, trusted = Path(host.admin.value("SELECT @@datadir")), tmp_path / "trusted"
    trusted.mkdir()
    for unverifiable in ("loose-ssl-mode=VERIFY_CA", f"ssl-capath={trusted}", "ssl-verify-server-cert"):
        with pytest.raises(LabError, match="TLS failed"):
            session(unverifiable)
    (trusted / "ca.pem").write_bytes((data / "ca.pem").read_bytes())
    subprocess.run(["openssl", "rehash", trusted], check=True)
    cipher = "ECDHE-RSA-AES128-GCM-SHA256"
    assert session(f"ssl-capath={trusted}", "tls-version=TLSv1.2", f"ssl-cipher={cipher}") == [cipher, "TLSv1.2"]
    assert session("skip-ssl", f"server-public-key-path={data}/public_key.pem") == ["", ""]

    (tmp_path / "index").touch()
    (tmp_path / "ca.cnf").write_text(f"[ca]\ndefault_ca=own\n[own]\ndatabase={tmp_path}/index\ndefault_md=sha256")
    authority = ["openssl", "ca", "-config", tmp_path / "ca.cnf", "-cert", "ca.pem", "-keyfile", "ca-key.pem"]
    listing, checked = [*authority, "-gencrl", "-crldays", "1", "-out", tmp_path / "crl"], f"ssl-crl={tmp_path}/crl"
    subprocess.run(listing, cwd=data, check=True)
    assert all(session(f"ssl-capath={trusted}", checked))
    subprocess.run([*authority, "-revoke", "server-cert.pem"], cwd=data, check=True)
    subprocess.run(listing, cwd=data, check=True)
    with pytest.raises(LabError, match="revoked"):
        session(f"ssl-capath={trusted}", checked)


def test_with_partial_revokes_the_grant_that_is_named_works(host, password):
    host.admin.execute("SET GLOBAL partial_revokes = ON")
    try:
        url = account(host, "narrow", r"ALL ON `mysqllab\_%`.*")
        with pytest.raises(LabError, match=r"wildcard grants nothing.*GRANT ALL ON lab\.\*"), running(url):
            pass
        host.admin.execute("CREATE DATABASE lab")
        with running(account(host, "narrow", "ALL ON lab.*") + "/lab") as server:
            assert server.scratch.name == "lab"
    finally:
        for sql in ("SET GLOBAL partial_revokes = OFF", "DROP USER narrow", "DROP DATABASE IF EXISTS lab"):
            host.admin.execute(sql)


def test_clean_with_a_target_leaves_remembered_servers_alone(url, home):
    with socket.create_server(("127.0.0.1", 0)) as other:
        other.setblocking(False)
        earlier = Workspace()
        earlier.record(remote=f"mysql://u@127.0.0.1:{other.getsockname()[1]}", schema="mysqllab_0123456789ab")
        earlier.close(keep=True)
        result = cli("clean", "--target", url, MYSQL_PWD=PASSWORD)
        assert (result.returncode, result.stdout) == (0, "Nothing to clean.\n")
        with pytest.raises(BlockingIOError):
            other.accept()
