"""SQL text as tokens. Hints and versioned comments count as code; other comments are left out."""

from contextlib import suppress
from functools import cache
from itertools import pairwise
from typing import Any, NamedTuple


class Token(NamedTuple):
    key: str  # a keyword or symbol in capitals; else ` for a name that cannot be a keyword, and ' for a string
    text: str  # without its quotes
    start: int
    end: int


@cache
def _tokenizer() -> Any:
    from sqlglot.dialects.mysql import MySQL  # takes 0.1 s, which a process that reads no SQL is spared
    from sqlglot.tokens import TokenType

    keywords = dict.fromkeys(["/*!", ":="], TokenType.UNKNOWN)
    return type("Plain", (MySQL.Tokenizer,), {"KEYWORDS": keywords, "COMMANDS": set()})


def tokens(sql: str) -> list[Token]:
    from sqlglot.errors import TokenError

    tokenizer, found = _tokenizer()("mysql"), list[Token]()
    with suppress(TokenError):  # the server has the better message for a quote that is never closed
        tokenizer.tokenize(sql.replace("/*+", "/*!"))
    for raw in tokenizer.tokens:
        kind, last = raw.token_type.name, found[-1].key if found else ""
        named = kind == "IDENTIFIER" or (kind == "VAR" and last in (".", "@"))
        key = "'" if kind.endswith("STRING") else "`" if named else raw.text.upper()
        if (last, key) == ("*", "/") or (last == "/*!" and key.isdigit()):
            found.pop()
        else:
            found.append(Token(key, raw.text, raw.start, raw.end + 1))
    return [token for token in found if token.key != "/*!"]


def keys(sql: str) -> list[str]:
    return [token.key for token in tokens(sql)]


def verb(sql: str) -> str:
    return next((key for key in keys(sql) if key != "("), "")


def marks(sql: str) -> list[Token]:
    """Each :name, from its colon on."""
    pairs = ((a, b) for a, b in pairwise(tokens(sql)) if a.key == ":" and sql[a.end : b.end].isidentifier())
    return [name._replace(start=colon.start) for colon, name in pairs]
