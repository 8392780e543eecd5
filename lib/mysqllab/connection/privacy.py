"""A server's error or warning, less any value from a row or a statement. Names and the rest of the sentence stay.

Nothing is kept unless it is known to be no value, so a message is shown only if it is a sentence listed here, under
that sentence's own code. The code alone proves nothing, because a stored program can SIGNAL any text under any code.
"""

import re
from functools import cache

from mysqllab.sql.tokens import STRING, UNCLOSED, Token, tokens

BLANK = "…"
_SIGNALS = (1642, 1643, 1644)
_LONGEST_NAME = 64
_LONGEST_LEXED = 100_000  # characters of a statement

# A {value} is blanked, and takes as much as it can, so it may hold quotes or imitate the rest of the sentence.
# A {name} is kept, unless the statement has it only as a string. In {sql} the literals are blanked.
# A {term}, {keywords} and a {clause} are the server's own, and are kept. An {advice} that ends a message is dropped,
# and so is a {pointer} to MySQL's manual.
_SLOTS = {
    "value": ".*",
    "name": "[^'\"\n]*",
    "sql": ".*",
    "term": "[^'\n]*",
    "keywords": "[A-Z_ =/]+",
    "clause": "[a-z/A-Z ]+ (?:list|clause|statement|subquery)",
    "advice": ".*",
    "pointer": "; [^'\n]*",
}
_WRONG_VALUE = "Incorrect {term} value: '{value}' for column '{name}' at row {value}"
_DENIED = "{keywords} command denied to user '{name}'@'{name}' for "
# For each code, the forms that its message may take.
SENTENCES: dict[int, list[str]] = {
    # A row was refused or changed.
    1048: ["Column '{name}' cannot be null"],
    1062: [
        "Duplicate entry '{value}' for key '{name}'",
        "ALTER TABLE causes auto_increment resequencing, resulting in duplicate entry '{value}' for key '{name}'",
    ],
    1136: ["Column count doesn't match value count at row {value}"],
    1138: ["Invalid use of NULL value"],
    1242: ["Subquery returns more than 1 row"],
    1260: ["Row {value} was cut by GROUP_CONCAT()"],
    1264: ["Out of range value for column '{name}' at row {value}"],
    1265: ["Data truncated for column '{name}' at row {value}"],
    1292: [_WRONG_VALUE, "Truncated incorrect {term} value: '{value}'"],
    1300: ["Invalid {term} character string: {value}"],
    1364: ["Field '{name}' doesn't have a default value"],
    1365: ["Division by 0"],
    1366: [_WRONG_VALUE],
    1369: ["CHECK OPTION failed '{name}'"],
    1406: ["Data too long for column '{name}' at row {value}"],
    1451: ["Cannot delete or update a parent row: a foreign key constraint fails ({term}"],
    1452: ["Cannot add or update a child row: a foreign key constraint fails ({term}"],
    1525: ["Incorrect {keywords} value: {value}"],
    1526: ["Table has no partition for value {value}"],
    1690: ["{keywords} value is out of range in '{sql}'"],
    1761: ["Foreign key constraint for table '{name}', record {value}"],
    3105: ["The value specified for generated column '{name}' in table '{name}' is not allowed."],
    3140: ["Invalid JSON text: \"{value}\" at position {value} in value for column '{name}'."],
    3141: ["Invalid JSON text in argument {value}"],
    3617: ["Latitude {value} is out of range in function {value}"],
    3819: ["Check constraint '{name}' is violated."],
    # A name is missing, or is taken.
    1049: ["Unknown database '{name}'"],
    1050: ["Table '{name}' already exists"],
    1051: ["Unknown table '{name}'"],
    1052: ["Column '{name}' in {clause} is ambiguous"],
    1054: [
        "Unknown column '{name}' in '{clause}'",
        "Unknown column '{name}' in '{name}'",
        "Unknown column '{value}' in '{value}'",
    ],
    1060: ["Duplicate column name '{name}'"],
    1061: ["Duplicate key name '{name}'"],
    1066: ["Not unique table/alias: '{name}'"],
    1072: ["Key column '{name}' doesn't exist in table"],
    1091: ["Can't DROP '{name}'; check that column/key exists"],
    1115: ["Unknown character set: '{term}'"],
    1146: ["Table '{name}' doesn't exist"],
    1176: ["Key '{name}' doesn't exist in table '{name}'"],
    1191: ["Can't find FULLTEXT index matching the column list"],
    1193: ["Unknown system variable '{name}'"],
    1273: ["Unknown collation: '{term}'"],
    1286: ["Unknown storage engine '{term}'"],
    1304: ["{keywords} {name} already exists"],
    1305: ["{keywords} {name} does not exist{advice}"],
    1356: ["View '{name}' references invalid table(s) or column(s) or function(s){advice}"],
    1449: ["The user specified as a definer ('{name}'@'{name}') does not exist"],
    1824: ["Failed to open the referenced table '{name}'"],
    # The statement is not valid.
    1055: [
        "Expression #{term} is not in GROUP BY clause and contains nonaggregated column '{name}' which is not {value}"
    ],
    1064: ["You have an error in your SQL syntax{pointer} near '{sql}' at line {value}"],
    1093: ["You can't specify target table '{name}' for update in FROM clause"],
    1140: ["In aggregated query without GROUP BY, {term} contains nonaggregated column '{name}'{advice}"],
    1222: ["The used SELECT statements have a different number of columns"],
    1231: ["Variable '{name}' can't be set to the value of {value}"],
    1235: ["This version of MySQL doesn't yet support '{term}'"],
    1241: ["Operand should contain {term} column(s)"],
    1267: ["Illegal mix of collations {term} for operation '{term}'"],
    1287: ["'{term}' is deprecated and will be removed in a future release{advice}"],
    1298: ["Unknown or incorrect time zone: {value}"],
    1318: ["Incorrect number of arguments for {term}"],
    1739: ["Cannot use {term} access on index '{name}' due to type or collation conversion on field '{name}'"],
    3065: ["Expression #{term} is not in SELECT list, references column '{name}'{advice}"],
    3685: ["Illegal argument to a regular expression."],
    # A table cannot be defined or changed in that way.
    1067: ["Invalid default value for '{name}'"],
    1068: ["Multiple primary key defined"],
    1071: ["Specified key was too long; max key length is {term} bytes"],
    1075: ["Incorrect table definition; there can be only one auto column{advice}"],
    1118: ["Row size too large{advice}"],
    1170: ["BLOB/TEXT column '{name}' used in key specification without a key length"],
    1178: ["The storage engine for the table doesn't support {term}"],
    1215: ["Cannot add foreign key constraint"],
    1553: ["Cannot drop index '{name}': needed in a foreign key constraint"],
    1701: ["Cannot truncate a table referenced in a foreign key constraint ({term}"],
    1828: ["Cannot drop column '{name}': needed in a foreign key constraint '{name}'"],
    1829: ["Cannot drop column '{name}': needed in a foreign key constraint '{name}' of table '{name}'"],
    1832: ["Cannot change column '{name}': used in a foreign key constraint '{name}'"],
    1833: ["Cannot change column '{name}': used in a foreign key constraint '{name}' of table '{name}'"],
    1845: ["{keywords} is not supported for this operation{advice}"],
    1846: ["{keywords} is not supported. Reason: {term}", "{keywords} is not supported{advice}"],
    3108: ["Column '{name}' has a generated column dependency."],
    3730: ["Cannot drop table '{name}' referenced by a foreign key constraint '{name}' on table '{name}'."],
    3780: [
        "Referencing column '{name}' and referenced column '{name}' in foreign key constraint '{name}' "
        "are incompatible."
    ],
    # The account or the server does not allow it.
    1044: ["Access denied for user '{name}'@'{name}' to database '{name}'"],
    1142: [_DENIED + "table '{name}'"],
    1143: [_DENIED + "column '{name}' in table '{name}'"],
    1226: ["User '{name}' has exceeded the '{term}' resource{advice}"],
    1227: ["Access denied; you need {term}"],
    1290: ["The MySQL server is running with the {term} option so it cannot execute this statement"],
    1792: ["Cannot execute statement in a READ ONLY transaction."],
    1836: ["Running in read-only mode"],
    # The statement was stopped, or the server is in trouble.
    1030: ["Got error {term} - '{term}' from storage engine", "Got error {term} from storage engine"],
    1038: ["Out of sort memory{advice}"],
    1053: ["Server shutdown in progress"],
    1114: ["The table '{name}' is full"],
    1205: ["Lock wait timeout exceeded; try restarting transaction"],
    1213: ["Deadlock found when trying to get lock; try restarting transaction"],
    1317: ["Query execution was interrupted"],
    2006: ["MySQL server has gone away{advice}"],
    2013: ["Lost connection to MySQL server{advice}"],
    3024: ["Query execution was interrupted, maximum statement execution time exceeded"],
    3170: ["Memory capacity of {term} bytes for '{term}' exceeded.{advice}"],
}

_IDENTIFIER = re.compile(r"[\w$.]+")
_STRING_PREFIX = re.compile(r"[xbn]|_\w+", re.IGNORECASE)  # as in x'1F' and _utf8mb4'text'


def without_values(code: int, message: str, statement: str = "") -> str:
    """The message with … in place of each value.

    Give the `statement` that caused it, where that is known. It tells whether a "name" was a string, as the
    unknown column of error 1054 is when a server with ANSI_QUOTES is sent "text".
    """
    if code in _SIGNALS:
        return f"a stored program raised it with SIGNAL: {BLANK}"
    if not _may_be_cut(message):
        for sentence in SENTENCES.get(code, ()):
            if match := _pattern(sentence).fullmatch(message):
                return _filled(sentence, match, statement)
    return f"{BLANK} (its wording is left out, as it may hold values)"


def _parts(sentence: str) -> list[str]:
    """Fixed text and the names of slots, by turns."""
    return re.split(r"\{(\w+)\}", sentence)


@cache
def _pattern(sentence: str) -> re.Pattern[str]:
    parts = _parts(sentence)
    parts[0::2] = map(re.escape, parts[0::2])
    parts[1::2] = (f"({_SLOTS[slot]})" for slot in parts[1::2])
    return re.compile("".join(parts), re.DOTALL)


def _filled(sentence: str, match: re.Match[str], statement: str) -> str:
    """The sentence with what may be shown of each slot."""

    def shown(slot: str, text: str) -> str:
        match slot:
            case "term" | "keywords" | "clause":
                return text
            case "name":
                return _name(text, statement)
            case "sql":
                return _without_literals(text, statement)
            case "advice" | "pointer":
                return ""
        return BLANK

    parts = _parts(sentence)
    parts[1::2] = map(shown, parts[1::2], match.groups())
    return "".join(parts)


def _name(name: str, statement: str) -> str:
    """The name, or a blank if it may have come from a string, as the name of the column in SELECT 'text' does."""
    looks_like_one = _IDENTIFIER.fullmatch(name) or f"`{name}`" in statement
    if looks_like_one and not _is_only_a_string(name, statement):
        return name
    return BLANK


def _is_only_a_string(name: str, statement: str) -> bool:
    """Whether the statement has the name in quotes and nowhere else. One with a dot beside it is no string."""
    # The server cuts a long name short, and a short one may end where the string has a quote or an escape.
    ending = "" if len(name) >= _LONGEST_NAME else r"""['"\\](?!\.)"""
    if not re.search(rf"""(?<!\.)['"](?:\s|\\.)*{re.escape(name)}{ending}""", statement):
        return False
    if len(statement) > _LONGEST_LEXED:
        return True
    return not any(token.text == name and token.key not in (STRING, UNCLOSED) for token in tokens(statement))


def _may_be_cut(message: str) -> bool:
    """The server cuts a message at 511 bytes, and its end may then be the middle of a value."""
    return len(message.encode(errors="replace")) > 500


def _without_literals(fragment: str, statement: str) -> str:
    """A piece of SQL with a blank for each string and number, and with no comments."""
    if len(statement) > _LONGEST_LEXED or _has_stray_quote(statement or fragment):
        return BLANK
    shown = ""
    position = 0
    for token in tokens(fragment):
        text = fragment[token.start : token.end]
        if token.start > position and shown:
            shown += " "
        position = token.end
        is_literal = token.key == UNCLOSED or re.match(r"""\w*['"]|\.?\d""", text)
        shown += BLANK if is_literal else text
        if "\\" in text:  # Where this string ends depends on the sql_mode, so what follows may be inside another.
            break
    return shown


def _has_stray_quote(sql: str) -> bool:
    """Whether a quote was left unescaped, as in 'O'Brien', so that the words of a value would pass for SQL."""
    found = tokens(sql)

    def is_glued_to_word(before: Token, token: Token) -> bool:
        word = sql[before.start : before.end]
        is_string = sql[token.start] in "'\""
        return is_string and before.end == token.start and word[-1].isalnum() and not _STRING_PREFIX.fullmatch(word)

    return any(token.key == UNCLOSED for token in found) or any(map(is_glued_to_word, found, found[1:]))
