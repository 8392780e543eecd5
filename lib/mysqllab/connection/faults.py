"""MySQL's error codes in the user's terms."""

import re

import pymysql

from mysqllab.connection.address import Address
from mysqllab.errors import LabError, Rejected, ServerError, Unavailable

DISK_FULL = re.compile(r"No space left|Disk (is )?full|disk is full|errno:? 28\b|error (number )?28\b|quota exceeded")
_LOST = {0, 1053, 1152, 1927, 2003, 2006, 2013, 3169, 4031}
_LOCAL_INFILE = "LOAD DATA LOCAL is off on this server; local_infile=ON would allow it"
_PRIVILEGE = "the account lacks a privilege, and granting it would allow this"
_WOULD_ALLOW = {
    1044: _PRIVILEGE,
    1045: _PRIVILEGE,
    1142: _PRIVILEGE,
    1143: _PRIVILEGE,
    1227: _PRIVILEGE,
    1370: _PRIVILEGE,
    1148: _LOCAL_INFILE,
    3948: _LOCAL_INFILE,
    4166: _LOCAL_INFILE,
    1419: "with the binary log on, a function needs SUPER; log_bin_trust_function_creators=ON would allow it",
    1286: "the storage engine is missing; a server that has it would allow this",
    3161: "the storage engine is disabled; taking it out of disabled_storage_engines would allow this",
    1178: "the storage engine does not support it; a server version that does would allow this",
    1616: "the storage engine refuses INSERT DELAYED; MyISAM would allow it",
    3750: "the server requires a primary key; sql_require_primary_key=OFF would allow this",
    1197: "the transaction is too large for the binary log; a larger max_binlog_cache_size would allow it",
    1461: "the server is out of prepared statements; a larger max_prepared_stmt_count would allow this",
}


def _parts(error: pymysql.Error) -> tuple[int, str]:
    if len(error.args) > 1 and isinstance(error.args[0], int):
        return error.args[0], str(error.args[1])
    return 0, str(error)


def statement_failed(error: pymysql.Error) -> LabError:
    code, message = _parts(error)
    said = f"error {code}: {message}"
    if code == 1114:
        return ServerError(f"The server's disk is full, or a table has reached its size limit ({said}). Make room.")
    if code == 1021 or DISK_FULL.search(message):
        return ServerError(f"The server's disk is full ({said}). Free some space, or use smaller sizes.")
    if code in (1290, 1836) and re.search("read.only", message):
        return ServerError(f"The server is read-only ({said}). Point the target at one that takes writes.")
    if code in _LOST:
        return ServerError(f"The connection to the server was lost ({said}).", only_connection=True)
    if code in _WOULD_ALLOW:
        return Unavailable(f"{_WOULD_ALLOW[code]} ({said})")
    return Rejected(f"MySQL {said}", code)


class LoginRefused(ServerError):
    """The server is up and said no, so waiting will not help."""


def login_failed(error: pymysql.Error, address: Address, waited: float) -> ServerError:
    code, message = _parts(error)
    where = address.place
    if code in (1045, 1698):
        sent = "Check the password" if address.password else "No password was sent; give one"
        advice = f"{sent} in the URL, in MYSQL_PWD or in an option file, and that the account may log in from here."
        return LoginRefused(f"Access denied for {address.user!r} at {where}. {advice}")
    if code in (1044, 1049):
        cause = f"{message}. Name an empty schema that the account may use, or none."
    elif code == 3159:
        cause = "it requires TLS. Add ?ssl-mode=REQUIRED to the URL."
    elif code in (1040, 1203, 1226):
        cause = f"it has no connection to spare ({message}). Try later, or raise the limit."
    elif code == 2026 or "SSL" in message:
        cause = f"TLS failed ({message}). Check ssl-mode and ssl-ca in the URL."
    elif "timed out" in message and code == 2013:
        cause = f"the port accepts connections, but nothing answered in {waited:g} s. Check that it is MySQL's port."
    elif code == 2003:
        reason = getattr(error, "original_exception", message)
        cause = f"{reason}. Check the host and port, that the server is running, and any firewall."
    elif code in (0, 2013):
        cause = f"what answered does not speak MySQL, or hung up ({message}). Check the port."
    else:
        cause = f"error {code}: {message}"
    kind = LoginRefused if code in (1130, 3159) else ServerError
    return kind(f"Cannot connect to the server at {where}: {cause}")
