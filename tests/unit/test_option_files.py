import pytest

from mysqllab.connection.address import parse_url
from mysqllab.errors import BadInput


@pytest.fixture
def file(tmp_path, monkeypatch):
    monkeypatch.setenv("HOME", str(tmp_path))
    return tmp_path / ".my.cnf"


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("loose-ssl-mode=VERIFY_CA", {"tls": "VERIFY_CA"}),
        ("loose_password = 'a\\'#\u2028b' # note", {"password": "a'#\u2028b".encode()}),
        ("password=old\npassword", {"password": b""}),
        ("password1=first", {"password": b"first"}),
        ("ssl-capath=/", {"tls": "VERIFY_CA", "ca_folder": "/"}),
        ("ssl-ca=", {"tls": "PREFERRED"}),
        ("ssl", {"tls": "REQUIRED"}),
        ("skip-ssl", {"tls": "DISABLED"}),
        ("ssl\nssl-verify-server-cert", {"tls": "VERIFY_IDENTITY"}),
        ("tls_version=TLSv1.1,TLSv1.3", {"tls_versions": ("TLSv1.3",)}),
        ("enable-cleartext-plugin", {"cleartext": True}),
        ("enable-cleartext-plugin\nskip-enable-cleartext-plugin", {"cleartext": False}),
        ("connect_timeout=30\nbind-address=::1", {"login_seconds": 30, "bind_to": "::1"}),
        (
            "get-server-public-key\nhost=other\nport=3306\nsocket=/s\ndatabase=shop",
            {"place": "db:3306", "schema": None},
        ),
    ],
)
def test_what_bears_on_the_login_is_honoured(file, text, expected):
    file.write_text(f"[client]\n{text}\n")
    address = parse_url("mysql://u@db")
    assert {name: getattr(address, name) for name in expected} == expected


@pytest.mark.parametrize(
    "name",
    [
        *("tls-ciphersuites", "tls-sni-servername", "ssl-fips-mode", "ssl-session-data", "ssl-mode", "tls-version"),
        *("password2", "default-auth", "dns-srv-name", "network-namespace", "oci-config-file", "ssl-crl", "port"),
    ],
)
def test_or_else_it_is_refused_by_name(file, name):
    file.write_text(f"[mysql]\nloose-{name}=3307\n")
    with pytest.raises(BadInput, match=name):
        parse_url("mysql://u@db")


@pytest.mark.parametrize(("encoding", "mode", "cause"), [("utf-16", 0o600, "UTF-16"), ("utf-8", 0o666, "chmod 600")])
def test_a_file_that_the_client_would_not_read_is_named(file, encoding, mode, cause):
    file.write_text("[client]\npassword=hunter2\n", encoding)
    file.chmod(mode)
    with pytest.raises(BadInput, match=f"{file}.*{cause}"):
        parse_url("mysql://u@db")
