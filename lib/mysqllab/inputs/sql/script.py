"""SQL that a person wrote, as a list of statements that have been checked for what only the mysql client can run."""

from dataclasses import dataclass
from itertools import accumulate

from mysqllab.errors import BadInput
from mysqllab.inputs.sql.session_mode import SessionMode
from mysqllab.inputs.sql.splitter import LONGEST_DELIMITER, Piece, pieces
from mysqllab.sql.grammar import blocks_opened, body, verb
from mysqllab.sql.tokens import UNCLOSED, Mode, Token, tokens

MOST_CHARACTERS = 4_000_000
DEEPEST = 1000
_TOO_DEEP = f"brackets or blocks are nested deeper than the limit of {DEEPEST:,}."
_SPACES = " \t\n\r\v\f"
_CLIENT_COMMANDS = {
    *("SOURCE", "SYSTEM", "TEE", "NOTEE", "PAGER", "NOPAGER", "EDIT", "CONNECT"),
    *("PROMPT", "CHARSET", "STATUS", "WARNINGS", "NOWARNING", "EXIT", "QUIT"),
}


def require_size(characters: int) -> None:
    if characters > MOST_CHARACTERS:
        raise BadInput(
            f"The SQL has {characters:,} characters, and the limit is {MOST_CHARACTERS:,}. "
            "Generate the rows with INSERT … SELECT."
        )


@dataclass(frozen=True)
class Statement:
    text: str  # With the comments before it.
    line: int  # The line of its first word.
    start: int  # Where its first word is in `text`.
    verb: str
    mode: Mode  # As the statements before it left it.
    file: str = ""  # The name of the file that it came from, if any.

    @property
    def tokens(self) -> list[Token]:
        """They are not kept, since those of a pasted dump would take a hundred times its size."""
        return tokens(self.text, self.mode)

    @property
    def place(self) -> str:
        """Where the reader finds it, in words that quote none of it."""
        if self.file:
            return f"{self.file}, line {self.line:,}"
        return f"line {self.line:,}"

    def __str__(self) -> str:
        words = " ".join(self.text[self.start : self.start + 400].split())
        if len(words) > 70:
            words = words[:69] + "…"
        return f"“{words}” ({self.place})"


class Script:
    """Reads one text after another, as one session of the client would: a SET of sql_mode changes what follows."""

    def __init__(self) -> None:
        self._session = SessionMode()

    def split(self, text: str, file: str = "") -> list[Statement]:
        require_size(len(text))
        text = text.removeprefix("\ufeff").replace("\r\n", "\n")
        found = pieces([text.encode(errors="surrogatepass")], "The SQL", self._session)
        statements = (_statement(piece, file) for piece in found)
        return [statement for statement in statements if statement]


def _statement(piece: Piece, file: str) -> Statement | None:
    """The piece as a statement, or None if it holds only comments. Raises if it cannot be sent to a server."""
    code = piece.code.decode(errors="surrogatepass")
    found = tokens(code, piece.mode)
    if not found:
        return None

    def line_of(token: Token) -> int:
        return piece.line + code.count("\n", 0, token.start)

    if mistake := _first_mistake(code, found):
        token, what = mistake
        raise BadInput(f"On line {line_of(token):,}, {what}")
    comments = piece.comments.decode(errors="surrogatepass").lstrip(_SPACES)
    if tokens(comments):  # Only the client takes --this for a comment, so the server must not get it.
        comments = ""
    text = comments + code.rstrip(_SPACES)
    return Statement(text, line_of(found[0]), len(comments) + found[0].start, verb(found), piece.mode, file)


def _first_mistake(code: str, found: list[Token]) -> tuple[Token, str] | None:
    """The token at which the statement goes wrong, and a sentence that says how."""
    not_sql = "is a command of the mysql client, and not SQL. Remove it."
    first = found[0]
    if first.key == "DELIMITER":  # The splitter has taken those that are well formed.
        return first, (
            f"DELIMITER needs a space and then up to {LONGEST_DELIMITER} characters, with no backslash or quote."
        )
    if first.key in _CLIENT_COMMANDS:
        return first, f"{first.text} {not_sql}"
    brackets = 0
    for token in found:
        if token.key == UNCLOSED:
            opened = "comment" if token.text.startswith("/*") else "quote"
            return token, f"a {opened} opens and is never closed."
        if token.key == "\\":
            return token, f"{code[token.start : token.start + 2]} {not_sql}"
        if token.key == "(":
            brackets += 1
        elif token.key == ")":
            brackets -= 1
        if brackets > DEEPEST:
            return token, _TOO_DEEP
    body_start = body(found)
    if body_start is not None and max(accumulate(blocks_opened(found[body_start:]))) > DEEPEST:
        return first, _TOO_DEEP
    return None
