"""Text with any number of statements, and the names that a statement makes."""

from itertools import pairwise

from mysqllab.sql.tokens import tokens

_PROGRAMS = {"PROCEDURE", "FUNCTION", "TRIGGER"}


def split(text: str) -> list[str]:
    """As the mysql client would, except that a stored program needs no DELIMITER."""
    pieces, delimiter, start, depth, keys = [], ";", 0, 0, list[str]()
    for token in (token for token in tokens(text) if token.start >= start):
        ends = [] if text[token.start] in "'\"`" or (depth > 0 and delimiter == ";") else [delimiter, "\\g", "\\G"]
        if token.key == "DELIMITER" and not keys:
            line = text[token.start :].partition("\n")[0]
            delimiter, start = [*line.split(), ";"][1], token.start + len(line)
        elif end := next((end for end in ends if end in text[token.start : token.end + len(end) - 1]), None):
            at = text.index(end, token.start)
            pieces.append(text[start:at])
            start, depth, keys = at + len(end), 0, []
        else:
            if keys[:1] == ["CREATE"] and not _PROGRAMS.isdisjoint(keys[:12]):
                reopened = keys[-1] == "END" and token.key in ("IF", "WHILE", "LOOP", "REPEAT")
                opened = keys[-1] != "END" and token.key in ("BEGIN", "CASE")
                depth += (opened or reopened) - (token.key == "END")
            keys.append(token.key)
    return [piece.strip() for piece in [*pieces, text[start:]] if tokens(piece)]


def created(sql: str) -> list[str]:
    """The tables, views, routines and events that it makes, or gives a new name."""
    if sql[:2].isalpha() and not sql[:6].upper().startswith(("CREATE", "ALTER", "RENAME")):  # spares a timed INSERT
        return []
    found = [token for token in tokens(sql) if token.key not in ("IF", "NOT", "EXISTS", "AS")]
    keys = [token.key for token in found]
    if keys[:1] == ["CREATE"]:
        return [b.text for a, b in pairwise(found) if a.key in ("TABLE", "VIEW", "EVENT", *_PROGRAMS)][:1]
    renames = pairwise(found if "RENAME" in keys else [])
    return [b.text for a, b in renames if a.key in ("RENAME", "TO") and b.key not in ("TABLE", "TO")]
