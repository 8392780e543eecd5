"""A statement of a dump that the server would not take, and what the reader can do about it."""

import re

from pymysql.constants import ER

from mysqllab.connection.privacy import without_values
from mysqllab.inputs.dump import DumpStatement
from mysqllab.inputs.dump_warnings import has_stray_bytes

BEYOND_ITS_SCHEMAS = {1044, 1045, 1142, 1148, 1227, 1370, 2068, 3948}
_BAD_TEXT = {1067, ER.INVALID_CHARACTER_STRING, 1366, 1977, 3140, 3854}


def _line_with_stray_bytes(statement: DumpStatement) -> int | None:
    """The line of the statement's first byte that is not UTF-8, if it has one."""
    try:
        statement.code.decode()
    except UnicodeDecodeError as error:
        return statement.line + statement.code.count(b"\n", 0, error.start)
    return None


def _about_collation(name: str) -> str:
    """Another collation would change what is equal and how rows sort, so the choice is left to the reader."""
    if "_0900_" in name:
        return f"The collation {name} came with MySQL 8.0. Use a target of that version or a later one."
    character_set = name.partition("_")[0]
    if name.endswith("_bin"):
        nearest = f"{character_set}_bin"
    elif character_set == "utf8mb4" and name.endswith(("_as_cs", "_as_ci")):
        nearest = f"utf8mb4_0900{name[-6:]}"
    elif character_set == "utf8mb4":
        nearest = "utf8mb4_0900_ai_ci"
    elif character_set in ("utf8", "utf8mb3", "ucs2", "utf16", "utf32"):
        nearest = f"{character_set}_unicode_520_ci"
    else:
        nearest = f"{character_set}_general_ci"
    return (
        f"MySQL lacks the collation {name}. Replace it throughout the dump, as with sed 's/{name}/{nearest}/g'. "
        "Some text may then sort and compare differently, as with trailing spaces."
    )


class Refusal(Exception):
    """The server refused a statement of the dump, or stored a value other than the one it was given."""

    def __init__(self, statement: DumpStatement, code: int, message: str, is_warning: bool = False) -> None:
        self.statement = statement
        self.code = code
        self.is_warning = is_warning
        self._collation = re.fullmatch(r"Unknown collation: '(\w+)'", message)
        self.is_definition = statement.verb in ("CREATE", "ALTER")
        if code == ER.PARSE_ERROR and not self.is_definition:
            # The server quotes the statement. After a stray quote among rows, values would pass for its words.
            message = "it is not valid SQL"
        else:
            message = without_values(code, message, statement.code.decode(errors="replace"))
        self.text = f"{'warning' if is_warning else 'error'} {code}: {' '.join(message.split()).rstrip('.')}"

    def advice(self, is_from_mariadb: bool) -> str:
        """What the reader can do about it."""
        if self._collation:
            return _about_collation(self._collation[1])
        if self.code == ER.SP_DOES_NOT_EXIST:
            return "If that routine is your own, make the dump again with --routines."
        if self.code in BEYOND_ITS_SCHEMAS:
            return "A dump may only fill its own schemas, and reaches no file. Remove that statement."
        if re.match(rb"(source|system|tee)\b|\\", self.statement.code, re.IGNORECASE):
            return "The client's own commands are not run. To read further files, list them in `dump`."
        line = _line_with_stray_bytes(self.statement)
        if line and (self.code in _BAD_TEXT or (self.is_warning and has_stray_bytes(self.statement))):
            return (
                f"The text on line {line:,} is not UTF-8. If an editor saved the dump in another encoding, such as "
                "Latin-1, use the file as it was first written, or convert it back with iconv."
            )
        if self.statement.verb == "LOAD":
            return "The rows do not fit their table. If either has been edited, make the dump again."
        if self.is_warning:
            return "The server would store another value than the dump has. Correct the value, or its column's type."
        if self.is_definition and is_from_mariadb:
            return (
                "The dump is from MariaDB. MySQL lacks some of what that has, such as sequences, system versioning, "
                "Aria's options and the types UUID and INET6. Rewrite that statement for MySQL."
            )
        if self.is_definition:
            return "Correct that statement, or if the dump is from another version, use a target of that version."
        return "Correct that statement."
