"""Following a session's SET statements, to know how the server reads the statements after them."""

import re

from mysqllab.sql import lexical
from mysqllab.sql.grammar import assignments
from mysqllab.sql.tokens import DEFAULT, STRING, VARIABLE, Mode, Token, key_at, tokens

_IMPLY_ANSI_QUOTES = {"ANSI_QUOTES", "ANSI", "DB2", "MAXDB", "MSSQL", "ORACLE", "POSTGRESQL"}
_LEXICAL_FLAGS = {*_IMPLY_ANSI_QUOTES, "NO_BACKSLASH_ESCAPES"}
_FLAG_BITS = {"ANSI_QUOTES": 1 << 2, "ANSI": 1 << 18, "NO_BACKSLASH_ESCAPES": 1 << 20}  # sql_mode may be a number.
_REMOVING_FUNCTIONS = {"REPLACE", "LIST_DROP"}
_KNOWN_FUNCTIONS = {*_REMOVING_FUNCTIONS, "CONCAT", "CONCAT_WS", "LIST_ADD", "TRIM", "UPPER", "NULLIF", ""}
_SET = lexical.for_bytes(rf"(?:{lexical.SPACE}++|{lexical.COMMENT}|{lexical.VERSIONED_OPENING})*+set\b", re.IGNORECASE)


class SessionMode:
    """One session's sql_mode, as far as it decides how text is read. It starts as the default."""

    def __init__(self) -> None:
        self.mode = DEFAULT
        self._flags: set[str] = set()
        self._saved: dict[str, set[str]] = {}  # The flags that user variables hold, as after SET @old = @@sql_mode.

    def follow(self, statement: bytes) -> None:
        """Takes note of a statement that has run. It is quick for any statement but a SET."""
        if not _SET.match(statement):
            return
        if b"@" not in statement and b"sql_mode" not in statement.lower():
            return
        for scope, name, value in assignments(tokens(statement.decode("latin-1"), self.mode)):
            if scope == VARIABLE:
                self._saved.pop(name, None)
                if flags := self._flags_in(value):
                    self._saved[name] = flags
            elif (scope, name) == ("SESSION", "sql_mode"):
                self._flags = self._flags_in(value)
        self.mode = Mode(bool(self._flags & _IMPLY_ANSI_QUOTES), "NO_BACKSLASH_ESCAPES" in self._flags)

    def _flags_in(self, value: list[Token]) -> set[str]:
        """The flags that an expression yields. One that cannot be worked out yields none.

        That is the safe guess, since a wrong ANSI_QUOTES would turn private strings into names.
        """
        if len(value) == 1 and re.fullmatch("[0-9]{1,20}", value[0].key):
            return {flag for flag, bit in _FLAG_BITS.items() if int(value[0].key) & bit}
        flags: set[str] = set()
        functions: list[str] = []  # The calls that are open, with "" for a plain bracket.
        for index, token in enumerate(value):
            if token.key == "(":
                before = value[index - 1].text.upper() if index else ""
                functions.append(before if before.isidentifier() and before != "SELECT" else "")
                if functions[-1] not in _KNOWN_FUNCTIONS:
                    return set()
            elif token.key == ")":
                del functions[-1:]
            elif functions and functions[-1] in _REMOVING_FUNCTIONS and key_at(value, index - 1) == ",":
                flags -= self._flags_at(value, index)
            else:
                flags |= self._flags_at(value, index)
        return flags

    def _flags_at(self, value: list[Token], index: int) -> set[str]:
        token = value[index]
        if token.key == VARIABLE:
            return self._saved.get(token.text.lower(), set())
        if token.key != STRING and token.text.lower() == "sql_mode":
            return set() if key_at(value, index - 2) == "GLOBAL" else self._flags
        return {word.strip() for word in token.text.upper().split(",")} & _LEXICAL_FLAGS
