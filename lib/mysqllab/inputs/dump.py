"""A dump as statements that fit a throw-away server.

What belongs to the server that the dump came from is left out. What the dump takes for granted of that server is
supplied. A dump that is cut off is an error.
"""

import re
from collections import Counter
from collections.abc import Callable, Iterator
from itertools import islice, pairwise
from typing import NamedTuple

from mysqllab.connection.catalog import SYSTEM_SCHEMAS
from mysqllab.connection.session import quoted
from mysqllab.errors import BadInput
from mysqllab.inputs import dump_mariadb
from mysqllab.inputs.dump_parts import Part
from mysqllab.inputs.files import chunks
from mysqllab.inputs.sql.session_mode import SessionMode
from mysqllab.inputs.sql.splitter import Piece, pieces
from mysqllab.sql import names
from mysqllab.sql.grammar import after_account, assignments, subject
from mysqllab.sql.tokens import DEFAULT, STRING, Mode, Token, key_at, outermost, scan, tokens

UNNAMED = "restored"  # The schema for a dump that names none.
_HEAD = 1000  # This many bytes of a statement say what it is about.
_ROWS = re.compile(rb"(?:insert|replace)\b", re.IGNORECASE)
_REPLICATION = {"MASTER", "SLAVE", "REPLICA", "REPLICATION"}
_CLOCK = re.compile(
    rb"\b(?:now|sysdate|curdate|curtime|unix_timestamp)\s*\(|\b(?:current_|utc_|local)(?:date|time)", re.IGNORECASE
)
_USES_VALUES = re.compile(rb"insert|replace|update|delete|set|select", re.IGNORECASE)
_TYPED_BYTES = 4096  # In a dump that a tool wrote, a longer statement is taken to be the tool's own.
_NEEDS_NO_SCHEMA = {"SET", "START", "BEGIN", "COMMIT", "SELECT", ""}

# What the comments at the top of a dump say about where it came from.
_SOURCE_SCHEMA = re.compile(rb"^(?:-- |# )(?:Host: .* )?Database: `?([^`\n]+)`?$", re.MULTILINE)
_SOURCE_VERSION = re.compile(rb"^(?:-- Server version:?\s+|(?:-- Adminer|# Host:) .*MySQL )(\d+)\.(.*)", re.MULTILINE)
_FROM_MARIADB = re.compile(rb"^(?:-- MariaDB dump|-- Server version.*MariaDB|/\*M?!999999)", re.MULTILINE)
# What a tool writes at the top of a dump, and what it then writes at the very end.
_CLOSING_LINES = {
    b"-- MySQL dump": b"-- Dump completed",
    b"-- MariaDB dump": b"-- Dump completed",
    b"SET @OLD_CHARACTER_SET_CLIENT=": b"=@OLD_CHARACTER_SET_CLIENT",
}

# 5.7 writes these flags into the sql_mode of stored programs, and 8.0 refuses them.
_REMOVED_MODES = {
    *("NO_AUTO_CREATE_USER", "NO_FIELD_OPTIONS", "NO_KEY_OPTIONS", "NO_TABLE_OPTIONS"),
    *("DB2", "MAXDB", "MSSQL", "MYSQL323", "MYSQL40", "ORACLE", "POSTGRESQL"),
}
# Before 8.0, utf8mb4 without a collation meant utf8mb4_general_ci. The newer default would sort the rows differently,
# and find duplicates in unique keys.
OLD_COLLATION = b"""/*!80011 SET default_collation_for_utf8mb4 = utf8mb4_general_ci, collation_server =
    IF(@@collation_server = 'utf8mb4_0900_ai_ci', 'utf8mb4_general_ci', @@collation_server) */"""
_NEW_COLLATION = b"/*!80011 SET default_collation_for_utf8mb4 = DEFAULT, collation_server = DEFAULT */"
# mysqldump --compact leaves out these settings, although its tables and rows still need them. It is known by the
# line that mysqldump writes before each table.
_BEFORE_EACH_TABLE = b"/*!40101 SET @saved_cs_client"
_MYSQLDUMP_SETTINGS = b"SET foreign_key_checks = 0, sql_mode = 'NO_AUTO_VALUE_ON_ZERO', time_zone = '+00:00'"
# In a dump without comments, this line of the mysqldump of 5.7 is all that tells its age.
_FROM_AN_OLD_MYSQLDUMP = b"/*!40101 SET character_set_client = utf8 */"
# Tables and rows go in under a mode that keeps the dates that an old server allowed, such as 0000-00-00. Notes are on,
# since some tell of a rounded value. All else runs under the dump's own mode, which a stored program would remember.
_BEFORE_DATA = b"""SET @_mysqllab_mode = @@sql_mode, sql_notes = 1, sql_mode = CONCAT(
    REPLACE(REPLACE(REPLACE(@@sql_mode, 'TRADITIONAL', ''), 'NO_ZERO_IN_DATE', ''), 'NO_ZERO_DATE', ''),
    IF(@@sql_mode LIKE '%STRICT%', '', ',ALLOW_INVALID_DATES'))"""
_AFTER_DATA = b"SET sql_mode = @_mysqllab_mode"


class DumpStatement(NamedTuple):
    line: int
    code: bytes
    schema: str  # The default schema when it runs.
    mode: Mode = DEFAULT

    @property
    def is_rows(self) -> bool:
        """Whether it is an INSERT or a REPLACE. This is quicker to tell than its verb."""
        return bool(_ROWS.match(self.code))

    @property
    def verb(self) -> str:
        return key_at(list(islice(self._tokens(), 1)), 0)

    @property
    def target(self) -> names.Target | None:
        """The object that it defines or fills, with its schema."""
        found = list(islice(self._tokens(), 30))
        if key_at(found, 0) == "LOAD":
            name = next((after for token, after in pairwise(found) if token.key == "TABLE"), None)
            return names.Target("TABLE", self.schema, name.text) if name else None
        target = names.target(found)
        if target and not target.schema:
            return target._replace(schema=self.schema)
        return target

    def _tokens(self) -> Iterator[Token]:
        return scan(self.code[:_HEAD].decode(errors="replace"), self.mode)


def _byte_tokens(code: bytes, mode: Mode) -> list[Token]:
    """Tokens whose places are those of their bytes, since Latin-1 has one character for each byte."""
    return tokens(code.decode("latin-1"), mode)


def _name_in(token: Token) -> str:
    return token.text.encode("latin-1").decode(errors="replace")


def _server_topic(found: list[Token], code: bytes) -> str:
    """What the statement is about, if that is the dump's old server and not its data."""
    first = key_at(found, 0)
    second = key_at(found, 1)
    if first in ("GRANT", "REVOKE", "FLUSH") or (first in ("CREATE", "ALTER", "DROP") and second in ("USER", "ROLE")):
        return "accounts"
    if first in ("CHANGE", "START", "STOP", "RESET") and second in _REPLICATION:
        return "replication"
    if first in ("CREATE", "ALTER", "DROP") and second == "TABLESPACE":
        return "tablespaces"
    if first != "SET":
        return ""
    parts = list(assignments(found))
    if any(part.name in ("sql_log_bin", "gtid_purged", "gtid_slave_pos") for part in parts):
        return "replication"
    if any(part.scope == "GLOBAL" for part in parts):
        return "global settings"
    # mysqldump writes this line before an event, which will never run. Our server knows no zone by its name.
    if re.match(rb"/\*!50003 SET time_zone += '(?!SYSTEM)[A-Z]", code):
        return "the time zones of events"
    return ""


def _without_removed_modes(code: bytes, found: list[Token]) -> bytes:
    if not any(token.text.lower() == "sql_mode" for token in found):
        return code
    for token in reversed(found):
        flags = token.text.upper().split(",")
        if token.key == STRING and _REMOVED_MODES.intersection(flags):
            kept = ",".join(flag for flag in flags if flag not in _REMOVED_MODES)
            code = code[: token.start + 1] + kept.encode() + code[token.end - 1 :]
    return code


def _without_definer(code: bytes, found: list[Token]) -> bytes:
    """Makes the restoring account the definer, since the dump's own accounts do not exist here."""
    for index, token in enumerate(found[: subject(found)]):
        if token.key == "DEFINER" and key_at(found, index + 1) == "=":
            after = after_account(found, index + 2)
            if after < len(found):
                return code[: found[index + 2].start] + b" CURRENT_USER " + code[found[after - 1].end :]
    return code


def _without_storage_options(code: bytes, mode: Mode) -> bytes:
    """A CREATE less its tablespaces and its encryption, which need files and keys of the old server."""
    if not re.search(rb"TABLESPACE|ENCRYPTION", code, re.IGNORECASE):
        return code
    found = _byte_tokens(code, mode)
    if key_at(found, subject(found)) == "TABLE":  # The options follow the columns, which may have any name.
        options = next((index for index in outermost(found) if found[index].key == ")"), len(found))
    else:
        options = 3
    stretches = []
    for index in range(options, len(found)):
        key = found[index].key
        if key == "SELECT":
            break
        value = index + 2 if key_at(found, index + 1) == "=" else index + 1
        if key == "ENCRYPTION" and key_at(found, value) == STRING:
            stretches.append((found[value].start, found[value].end, b"'N'"))
        elif key == "TABLESPACE" and value < len(found) and key_at(found, value) not in (")", ","):
            stretches.append((found[index].start, found[value].end, b""))
    for start, end, replacement in reversed(stretches):
        code = code[:start] + replacement + code[end:]
    return code


def _follow_closing_lines(text: bytes, awaited: dict[bytes, bytes]) -> None:
    """Adds to `awaited` the closing line of each opening line in the text, and removes those that have come."""
    for opening, closing in _CLOSING_LINES.items():
        if text.rfind(opening) > text.rfind(closing):
            awaited[opening] = closing
        elif closing in text:
            awaited.pop(opening, None)


class Dump:
    """Reads the parts that share one session. `on_schema` is called before the first statement that needs each schema.

    `last_schema` is the schema of the part that came before these.
    """

    def __init__(self, schema: str, on_schema: Callable[[str], None], last_schema: str = "") -> None:
        self.left_out: Counter[str] = Counter()  # Statements, by what they were about.
        self.reads_clock = False  # Whether its rows may depend on when it is restored.
        self.is_from_mariadb = False
        self._part: Part
        self._asked_schema = schema
        self._on_schema = on_schema
        self._session = SessionMode()
        self._schema = last_schema  # The schema in use, or until the file chooses one, the last that was named.
        self._has_chosen_schema = False
        self._source_schema = ""  # As the comments at the top of the file name it.
        self._is_in_data = False  # Whether _BEFORE_DATA is in force.
        self._has_set_mode = False
        self._knows_version = False
        self._generated_columns: dict[names.Target | None, dict[str, bool]] = {}  # Of MariaDB's tables that have any.

    def statements(self, part: Part, advance: Callable[[int], None]) -> Iterator[DumpStatement]:
        """Yields what to run for one part. Raises, perhaps only at the end, if its file was cut off."""
        for statement in self._statements(part, advance):
            yield self._for_mysql(statement) if self.is_from_mariadb else statement

    def _pieces(self, part: Part, advance: Callable[[int], None]) -> Iterator[Piece]:
        if part.statement:
            yield Piece(1, b"", part.statement)
            return
        for piece in pieces(chunks(part.path, advance), part.path, self._session):
            yield piece._replace(code=part.mend(piece.code)) if part.mend else piece

    def _statements(self, part: Part, advance: Callable[[int], None]) -> Iterator[DumpStatement]:
        path = part.path
        self._part = part
        self._has_chosen_schema = False
        self._source_schema = ""
        if part.settings:
            self._has_set_mode = True
            for code in (*self._leave_data(), *part.settings):
                yield DumpStatement(1, code, self._schema)
        awaited: dict[bytes, bytes] = {}
        line = 1
        for piece in self._pieces(part, advance):
            line = piece.line
            is_rows = bool(_ROWS.match(piece.code))
            if piece.comments.strip() or not is_rows:
                _follow_closing_lines(piece.comments + piece.code[:60], awaited)
                if _FROM_MARIADB.search(piece.comments):
                    self.is_from_mariadb = True
                if source := _SOURCE_SCHEMA.search(piece.comments):
                    self._source_schema = source[1].decode(errors="replace").strip()
                for code in self._settings_taken_for_granted(piece):
                    yield DumpStatement(line, code, self._schema)
            must_end = is_rows or awaited or part.schema
            if piece.ending == "quote" or (piece.ending == "nothing" and piece.code and must_end):
                raise BadInput(
                    f"{path} is cut off: the statement on line {line:,} never ends. Make the dump again, or if that "
                    "statement is whole, check its quotes and end it with a semicolon."
                )
            if not part.schema and not self.reads_clock:
                self.reads_clock = self._may_read_clock(piece.code)
            if is_rows and self._is_in_data and self._has_chosen_schema:  # Most of a dump takes this short way.
                yield DumpStatement(line, piece.code, self._schema, piece.mode)
            elif piece.code:
                for code in self._fitted(piece):
                    yield DumpStatement(line, code, self._schema, piece.mode)
        for opening, closing in awaited.items():
            raise BadInput(
                f"{path} is cut off at line {line:,}: it has “{opening.decode()}” at its top, and no "
                f"“{closing.decode()}” at its end. Make the dump again, or if you shortened it, remove that top line."
            )
        yield DumpStatement(line, b"COMMIT", self._schema)
        yield DumpStatement(line, b"UNLOCK TABLES", self._schema)

    def _may_read_clock(self, code: bytes) -> bool:
        """A tool writes every value out, so in its dump only a statement that someone has added can ask the time."""
        if not self._knows_version:
            return bool(_CLOCK.search(code))
        if code[:4].upper() == b"CALL":
            return True
        return len(code) <= _TYPED_BYTES and bool(_USES_VALUES.match(code) and _CLOCK.search(code))

    def _for_mysql(self, statement: DumpStatement) -> DumpStatement:
        """One of MariaDB's statements as MySQL takes it."""
        code = statement.code
        if code.startswith(b"CREATE TABLE"):
            if columns := dump_mariadb.generated_columns(code, statement.mode):
                self._generated_columns[statement.target] = columns
            code = dump_mariadb.with_bracketed_defaults(code, statement.mode)
        elif self._generated_columns and statement.is_rows and statement.target in self._generated_columns:
            columns = self._generated_columns[statement.target]
            code = dump_mariadb.without_generated_values(code, statement.mode, columns)
        return statement._replace(code=code)

    def _settings_taken_for_granted(self, piece: Piece) -> Iterator[bytes]:
        """Yields the settings that the dump needs from here on, as far as this piece shows what wrote it."""
        if version := _SOURCE_VERSION.search(piece.comments):
            self._knows_version = True
            is_old = int(version[1]) < 8 or b"MariaDB" in version[2]
            yield OLD_COLLATION if is_old else _NEW_COLLATION
        elif piece.code == _FROM_AN_OLD_MYSQLDUMP and not self._knows_version:
            self._knows_version = True
            yield OLD_COLLATION
        if piece.code.startswith(_BEFORE_EACH_TABLE) and not self._has_set_mode:
            self._has_set_mode = True
            yield from self._leave_data()
            yield _MYSQLDUMP_SETTINGS
        elif b"sql_mode" in piece.code[:_HEAD].lower():
            self._has_set_mode = True

    def _leave_data(self) -> Iterator[bytes]:
        if self._is_in_data:
            self._is_in_data = False
            yield _AFTER_DATA

    def _fitted(self, piece: Piece) -> Iterator[bytes]:
        """Yields what to run in the place of one statement, which may be nothing."""
        code = piece.code
        found = _byte_tokens(code[:_HEAD], piece.mode)
        first = key_at(found, 0)
        about = key_at(found, subject(found)) if first in ("CREATE", "ALTER", "DROP") else ""
        schema = self._schema if self._has_chosen_schema else self._part.schema
        is_in_system_schema = schema.lower() in SYSTEM_SCHEMAS
        is_data = first in ("INSERT", "REPLACE", "LOAD") or about in ("TABLE", "INDEX")
        if not is_data or is_in_system_schema:
            yield from self._leave_data()

        if first == "USE" or (about in ("DATABASE", "SCHEMA") and first != "ALTER"):
            yield from self._about_a_schema(piece, found)
        elif topic := _server_topic(found, code):
            self.left_out[topic] += 1
        elif first in _NEEDS_NO_SCHEMA:
            yield _without_removed_modes(code, found)
        elif is_in_system_schema:
            self.left_out["the server's own schemas"] += 1
        else:
            if not self._has_chosen_schema:
                yield from self._enter(schema or self._asked_schema or self._source_schema or self._schema or UNNAMED)
            if is_data and not self._is_in_data:
                self._is_in_data = True
                yield _BEFORE_DATA
            if (first, about) == ("CREATE", "TABLE"):
                yield _without_storage_options(code, piece.mode)
            elif about in ("DATABASE", "SCHEMA"):
                yield self._with_our_schema(code, found)
            else:
                yield _without_definer(code, found) if about else code

    def _about_a_schema(self, piece: Piece, found: list[Token]) -> Iterator[bytes]:
        """Follows a USE, a CREATE DATABASE or a DROP DATABASE, and yields it unless the schema is a system's."""
        first = found[0].key
        after_keywords = found[1:] if first == "USE" else found[subject(found) + 1 :]
        name = next((token for token in after_keywords if token.key not in ("IF", "NOT", "EXISTS")), None)
        if name is None:  # The server will say what is wrong with it.
            yield piece.code
            return
        schema = _name_in(name)
        if first == "USE" or (first == "CREATE" and not self._has_chosen_schema):
            self._schema = schema
            self._has_chosen_schema = first == "USE"
            self._source_schema = ""
        if schema.lower() not in SYSTEM_SCHEMAS:
            self._on_schema(schema)
            yield _without_storage_options(piece.code, piece.mode)

    def _with_our_schema(self, code: bytes, found: list[Token]) -> bytes:
        """An ALTER DATABASE, with the name that the schema has here. mysqldump writes these around stored programs."""
        if len(found) > 2 and _name_in(found[2]) == self._source_schema:
            return code[: found[2].start] + quoted(self._schema).encode() + code[found[2].end :]
        return code

    def _enter(self, schema: str) -> Iterator[bytes]:
        """Yields the statements that give a schema to a file which chooses none."""
        if schema.lower() in SYSTEM_SCHEMAS:
            raise BadInput(f"The dump would go into {schema}, which is the server's own. Set `schema` to another name.")
        self._schema = schema
        self._has_chosen_schema = True
        self._on_schema(schema)
        if not self._part.table:  # This statement would wait for all the other chunks that are being loaded.
            yield f"CREATE DATABASE IF NOT EXISTS {quoted(schema)}".encode()
        yield f"USE {quoted(schema)}".encode()
