"""The server's global variables and status counters."""

import re

from mysqllab.connection.session import Session, quoted

REDO_CAPACITY = "innodb_redo_log_capacity"


def variables(db: Session, *names: str) -> dict[str, str]:
    """Those of these that the server has, or with no names, all."""
    show = "SHOW GLOBAL VARIABLES"
    found = dict(db.rows(f"{show} WHERE variable_name IN %s", [names]) if names else db.rows(show))
    # Where innodb_log_file_size decided the capacity, the variable still shows its default.
    if REDO_CAPACITY in found and (real := count(db, "Innodb_redo_log_capacity_resized")):
        found[REDO_CAPACITY] = str(real)
    return found


def status(db: Session, *names: str) -> dict[str, float]:
    """Those of these status counters that the server has."""
    return {name: float(value) for name, value in db.rows("SHOW GLOBAL STATUS WHERE variable_name IN %s", [names])}


def count(db: Session, name: str) -> int:
    return int(status(db, name).get(name, 0))


def set_global(db: Session, name: str, value: int | str) -> None:
    typed = float(value) if re.fullmatch(r"\d+\.\d+", str(value)) else int(value) if str(value).isdigit() else value
    db.execute(f"SET GLOBAL {'.'.join(map(quoted, name.split('.')))} = %s", [typed])


def same_value(one: object, other: object) -> bool:
    def plain(value: object) -> object:
        word = str(value).upper()
        word = {"ON": "1", "TRUE": "1", "OFF": "0", "FALSE": "0"}.get(word, word)
        return float(word) if re.fullmatch(r"\d{1,15}(\.\d*)?", word) else word

    return plain(one) == plain(other)


def node_of(settings: dict[str, str]) -> str:
    """What tells this server from any other, its replicas included."""
    return settings.get("server_uuid") or f"{settings['hostname']}:{settings['port']}"
