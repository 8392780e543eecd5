"""Text with any number of statements, split as the mysql client splits it."""

from collections.abc import Iterator
from dataclasses import dataclass

from mysqllab.errors import BadInput
from mysqllab.sql.grammar import assignments, body, unwrap, verb
from mysqllab.sql.tokens import DELIMITER, STRING, UNCLOSED, VARIABLE, Mode, Scanner, Token, tokens

MOST_CHARACTERS, DEEPEST = 4_000_000, 1000
_SPACES = " \t\n\r\v\f"
_COMMANDS = {"SOURCE", "SYSTEM", "TEE", "NOTEE", "PAGER", "NOPAGER", "EDIT", "CONNECT", "PROMPT", "CHARSET", "STATUS"}
_COMMANDS |= {"WARNINGS", "NOWARNING", "EXIT", "QUIT"}
_ANSI_MODES = {"ANSI_QUOTES", "ANSI", "DB2", "MAXDB", "MSSQL", "ORACLE", "POSTGRESQL"}


def require_size(characters: int) -> None:
    if characters > MOST_CHARACTERS:
        raise BadInput(
            f"The SQL has {characters:,} characters, and the limit is {MOST_CHARACTERS:,}. "
            "Generate the rows with INSERT … SELECT."
        )


@dataclass(frozen=True)
class Statement:
    text: str  # with its comments
    line: int  # of its first word
    start: int  # of its first word, in `text`
    verb: str
    mode: Mode  # as the statements before it left it

    @property
    def tokens(self) -> list[Token]:
        """Not kept, since those of a dump would take a hundred times its size."""
        return tokens(self.text, self.mode)

    def __str__(self) -> str:
        words = " ".join(self.text[self.start : self.start + 400].split())
        return f"“{words if len(words) <= 70 else words[:69] + '…'}” (line {self.line:,})"


class Script:
    """Reads one text after another, as one session of the client would: a SET of sql_mode changes what follows."""

    def __init__(self) -> None:
        self._modes: dict[tuple[bool, str], set[str]] = {}  # by whether it is a user variable, and its name

    @property
    def _mode(self) -> Mode:
        flags = self._modes.get((False, "sql_mode"), set())
        return Mode(bool(flags & _ANSI_MODES), "NO_BACKSLASH_ESCAPES" in flags)

    def _follow(self, found: list[Token]) -> None:
        for scope, name, value in assignments(found):
            if scope == VARIABLE or (scope, name) == ("SESSION", "sql_mode"):
                flags: set[str] = set()
                for token in value:
                    said = {word.strip() for word in token.text.upper().split(",")}
                    said &= {*_ANSI_MODES, "NO_BACKSLASH_ESCAPES"}
                    flags = flags - said if value[0].key == "REPLACE" else flags | said
                    if token.key != STRING:
                        flags |= self._modes.get((token.key == VARIABLE, token.text.lower()), set())
                self._modes[scope == VARIABLE, name] = flags

    def split(self, text: str) -> list[Statement]:
        """Unlike the client, it also keeps a stored program whole without DELIMITER."""
        require_size(len(text))
        cutter, statements = _Cutter(text.removeprefix("\ufeff").replace("\r\n", "\n"), self._mode), []
        line, counted = 1, 0
        for start, end, found in cutter:
            line, counted = line + cutter.text.count("\n", counted, found[0].start), found[0].start
            own = cutter.text[start:end].lstrip(_SPACES)
            first = found[0].start - (end - len(own))
            statements.append(Statement(own.rstrip(_SPACES), line, first, verb(found), self._mode))
            if found[0].key == "SET":
                self._follow(found)
                cutter.scanner.mode = self._mode
        return statements


class _Cutter:
    """Yields where each statement starts and ends, and its tokens."""

    def __init__(self, text: str, mode: Mode) -> None:
        self.text, self.scanner = text, Scanner(text, mode)
        self._begin(0)

    def _begin(self, start: int) -> None:
        self._start, self._found = start, list[Token]()
        self._brackets = self._blocks = 0
        self._read = 0  # how many of the tokens have been searched for blocks

    def _error(self, token: Token, what: str) -> BadInput:
        return BadInput(f"On line {self.text.count('\n', 0, token.start) + 1:,}, {what}")

    def _rest_of_line(self, start: int) -> str:
        end = self.text.find("\n", start)
        return self.text[start:] if end < 0 else self.text[start:end]

    def __iter__(self) -> Iterator[tuple[int, int, list[Token]]]:
        for token in self.scanner:
            if not self._found and token.key == "DELIMITER":
                self._change_delimiter(token)
            elif self._ends_statement(token):
                if self._found:
                    yield self._start, token.start, self._found
                self._begin(self.scanner.at)
            else:
                self._add(token)
                if len(self._found) == 2 and self._found[0].key == "USE" and self._ends_line(token):
                    yield self._start, token.end, self._found
                    self._begin(token.end)
        if self._found:
            yield self._start, len(self.text), self._found

    def _ends_line(self, token: Token) -> bool:
        return self.text[token.end : token.end + 80].lstrip(" \t").startswith(("\n", "#", "-- "))

    def _change_delimiter(self, token: Token) -> None:
        rest = self._rest_of_line(token.end)
        given = rest.strip()
        quoted = given[:1] in ("'", '"', "`")
        delimiter = given[1:].partition(given[0])[0] if quoted else given.partition(" ")[0]
        if not delimiter or len(delimiter) > 15 or set(delimiter) & set("\\'\"`") or not rest[0].isspace():
            raise self._error(
                token, "DELIMITER needs a space and then up to 15 characters, with no backslash or quote."
            )
        self.scanner.delimiter = "" if delimiter == ";" else delimiter
        self.scanner.at = token.end + len(rest)
        self._begin(self.scanner.at)

    def _ends_statement(self, token: Token) -> bool:
        if token.key == "\\" and self.text.startswith(("g", "G"), token.end):
            self.scanner.at = token.end + 1
            return True
        if token.key == ";" and not self.scanner.in_versioned_comment:
            # Under another delimiter too, since the client lets the server take several statements at once.
            start = self._read or body(self._found)
            if start is not None:
                self._blocks += unwrap(self._found[start:])[0]
                self._read = len(self._found) + 1
            return self._blocks <= 0
        return token.key == DELIMITER

    def _add(self, token: Token) -> None:
        if token.key == UNCLOSED:
            raise self._error(token, f"a {'comment' if token.text[0] == '/' else 'quote'} opens and is never closed.")
        if token.key == "\\" or (not self._found and token.key in _COMMANDS):
            command = self.text[token.start : token.start + 2] if token.key == "\\" else token.text
            raise self._error(token, f"{command} is a command of the mysql client, and not SQL. Remove it.")
        self._brackets += (token.key == "(") - (token.key == ")")
        if max(self._brackets, self._blocks) > DEEPEST:
            raise self._error(token, f"brackets or blocks are nested deeper than the limit of {DEEPEST:,}.")
        self._found.append(token)
