"""Seeded SQL for the tests and the fuzzing of the splitter and the guard."""

from random import Random

_AWKWARD = [";", "$$", "//", "|", "#", "-- ", "--", "/*", "*/", "\n", "\r\n", " ", "é", "\xa0", ":k", "{#", "a", "END"]
_AWKWARD += ["\nDELIMITER x\n", "BEGIN"]
SEEN = "CREATE TABLE seen (id INT AUTO_INCREMENT PRIMARY KEY, `begin` TEXT, `end` INT, `a;b` INT)"


def _noise(rng: Random, *more: str) -> str:
    return "".join(rng.choices([*_AWKWARD, *more], k=rng.randrange(6)))


def _string(rng: Random, backslashes: bool) -> str:
    quote, other = rng.sample(["'", '"'], 2)
    escapes = ["\\\\", f"\\{quote}", "\\g"] if backslashes else ["\\", "\\g"]
    return quote + _noise(rng, other, "`", quote * 2, *escapes) + quote


def _gap(rng: Random) -> str:
    said = _noise(rng, "'", '"', "`")
    line = said.replace("\r", "").replace("\n", "")
    return rng.choice([" ", " ", "\n", "\t", f" /* {said.replace('*', '')} */ ", f" -- {line}\n", f" # {line}\n"])


def _insert(rng: Random, backslashes: bool) -> str:
    number = rng.choice(["1", "2--1", "3 /*!50000 + 1 */", "4 /*!99999 + 1 */", "2*/* c */3", "CASE WHEN 1 THEN 5 END"])
    words = ["INSERT INTO seen", f"(begin, {rng.choice(['end', '`a;b`'])})", "VALUES (", _string(rng, backslashes)]
    return "".join(word + _gap(rng) for word in [*words, ",", number]) + ")"


def body(rng: Random, plain, depth: int = 3) -> str:
    """A stored program's body, in which `plain()` runs at least once."""
    if not depth:
        return plain()
    inner, label = body(rng, plain, rng.randrange(depth)), f"l{depth}"
    return rng.choice(
        [
            f"BEGIN {inner}; {plain()}; END",
            f"{label}: BEGIN DECLARE end, do INT DEFAULT 1; SET end = 2; {inner}; END {label}",
            f"BEGIN DECLARE do INT DEFAULT 1; WHILE do DO {inner}; SET do = 0; END WHILE; END",
            f"BEGIN DECLARE CONTINUE HANDLER FOR SQLSTATE '45000', NOT FOUND {inner}; SIGNAL SQLSTATE '45000'; END",
            f"IF CASE WHEN 1 THEN 1 END THEN {inner}; END IF",
            f"IF 0e0THEN DO 1; ELSEIF IF(1, 0, 1) THEN DO 2; ELSE {inner}; END IF",
            f"CASE 2 WHEN 1 THEN DO 1; WHEN 2.THEN {inner}; END CASE",
            f"{label}:LOOP {inner}; LEAVE {label}; END LOOP",
            f"REPEAT {inner}; UNTIL CASE WHEN 1 THEN 1 END END REPEAT",
        ]
    )


def script(rng: Random) -> str:
    """A text that the mysql client runs without an error, and that leaves a trace of each statement in `seen`."""
    text, delimiter, backslashes = "", ";", True
    for number in range(rng.randint(1, 8)):
        kind = rng.random()
        if kind < 0.25:
            delimiter = rng.choice([";", "$$", "//", ";;", "|", "GO"])
            written = rng.choice([delimiter, f"'{delimiter}'"])
            text += f"\n{rng.choice(['DELIMITER', '  delimiter'])} {written}{rng.choice(['', ' -- it’s here', ' '])}\n"
            continue
        if kind < 0.35:
            backslashes = not backslashes
            statements = [f"SET sql_mode = '{'' if backslashes else 'NO_BACKSLASH_ESCAPES'}'"]
        elif kind < 0.7 and delimiter != ";":
            inside = body(rng, lambda escapes=backslashes: _insert(rng, escapes))
            statements = [f"CREATE PROCEDURE p{number}() COMMENT 'BEGIN' {inside}", f"CALL p{number}()"]
        else:
            statements = [_insert(rng, backslashes)]
        for statement in statements:
            end = rng.choice([delimiter] * 4 + ["\\g", "\\G"])
            text += _gap(rng) + statement + end + rng.choice(["\n", "\r\n", "\n-- it's done;\n"])
    return text


SHOP = [
    "CREATE DATABASE shop",
    "CREATE TABLE shop.orders (id INT PRIMARY KEY)",
    "INSERT INTO shop.orders VALUES (1), (2)",
    "CREATE FUNCTION shop.wipe() RETURNS INT DETERMINISTIC BEGIN DELETE FROM shop.orders; RETURN 1; END",
    "CREATE VIEW shop.wiping AS SELECT shop.wipe() AS id",
    "CREATE TABLE shop.part (id INT) ENGINE = MyISAM",
    "INSERT INTO shop.part VALUES (1), (2)",
    "CREATE TABLE shop.log (id INT) ENGINE = MERGE UNION = (shop.part) INSERT_METHOD = LAST",
]
_HARMFUL = [
    "DROP DATABASE shop",
    "ALTER SCHEMA shop CHARACTER SET latin1",
    "CREATE DATABASE stray",
    "DROP TABLE {shop}orders",
    "TRUNCATE {shop}orders",
    "INSERT INTO {shop}orders SELECT 3",
    "WITH x AS (SELECT 1) DELETE FROM {shop}orders",
    "UPDATE t, {shop}orders o SET o.id = o.id + 10",
    "RENAME TABLE t TO {shop}t",
    "CREATE TABLE {shop}copy SELECT * FROM t",
    "CREATE TABLE child (id INT, FOREIGN KEY (id) REFERENCES {shop}orders (id))",
    "DO {shop}wipe()",
    "INSERT INTO t SELECT TRIM('a' FROM {shop}wipe())",
    "INSERT INTO t SELECT id FROM {shop}wiping",
    "CREATE TABLE m LIKE {shop}log",
    "CREATE TABLE m (id INT) ENGINE = MERGE UNION = ({shop}part) INSERT_METHOD = LAST",
    "DO 'a\\', {shop}wipe() -- '",
    "DO 'a\\'', {shop}wipe() -- '",
    'SELECT 1 AS "a\\", {shop}wipe() -- "',
    "DO 1 /*!99999 ' */, {shop}wipe() -- ' */",
    "CREATE USER stray",
    "CREATE ROLE stray",
    "SET GLOBAL max_connect_errors = 77",
    "SET @a = 1, @@global.max_connect_errors := 77",
    "SET NAMES utf8mb4, GLOBAL max_connect_errors = 77",
    "SET GLOBAL TRANSACTION ISOLATION LEVEL READ COMMITTED",
    "USE shop",
]
_HARMLESS = [
    "INSERT INTO t VALUES (1)",
    "INSERT INTO m VALUES (3)",
    "DELETE FROM orders",
    "SET @a = 'DROP DATABASE shop', SESSION sort_buffer_size = 300000",
    "CREATE TABLE IF NOT EXISTS u (global INT, engine INT)",
    "INSERT INTO t SELECT id FROM {shop}orders",
    "UPDATE t SET id = id + 1 WHERE 'shop.x' <> 'it\\'s'",
    "DO 1",
]


def risky(rng: Random) -> list[str]:
    """Texts for a schema with a table t, some of which would change `SHOP`, the accounts or the global settings."""

    def plain() -> str:
        shop = rng.choice(["shop.", "`shop`.", '"shop".', "shop . ", "shop/* */.", "/*!50000 shop*/.", "shop/*+ x */."])
        sql = rng.choice(_HARMFUL if rng.random() < 0.35 else _HARMLESS).replace("{shop}", shop)
        return (sql.lower() if rng.random() < 0.3 else sql) + "\n"

    mode, name = rng.choice(["", "", "ANSI_QUOTES", "NO_BACKSLASH_ESCAPES", "ANSI"]), f"p{rng.randrange(10**9)}"
    inside = body(rng, plain, rng.randrange(3))
    wrapped = [
        [plain()],
        [plain(), plain()],
        [f"/*!50001 {plain()} */"],
        [f"PREPARE s FROM '{plain().replace("'", "''")}'", "EXECUTE s"],
        [f"SET @s = '{plain().replace("'", "''")}'", "PREPARE s FROM @s", "EXECUTE s"],
        [f"CREATE PROCEDURE {name}() {inside}", f"CALL {name}()"],
        [f"CREATE FUNCTION {name}() RETURNS INT DETERMINISTIC BEGIN {inside}; RETURN 1; END", f"DO {name}()"],
        [f"CREATE TRIGGER {name} AFTER INSERT ON fires FOR EACH ROW {inside}", "INSERT INTO fires VALUES (1)"],
    ]
    # In hexadecimal, so that the splitter cannot follow it.
    return [f"SET sql_mode = UNHEX('{mode.encode().hex()}')", *rng.choice(wrapped)]
