"""Changing a server's global settings: which of them need a restart, setting the others, and reading them back."""

import re
import time
from collections.abc import Collection
from contextlib import suppress
from dataclasses import dataclass

from mysqllab.connection.session import Session, quoted
from mysqllab.connection.variables import REDO_CAPACITY, same_value, set_global, variables
from mysqllab.errors import Rejected, Unavailable
from mysqllab.servers.options import Settings

POOL = "innodb_buffer_pool_size"
REDO_ENABLED = "innodb_redo_log_enabled"
# These are fixed when the data directory is made.
FIXED_AT_INITIALIZE = {"innodb_data_file_path", "innodb_page_size", "lower_case_table_names"}
# SET works for these, but takes too long for cases to take turns.
SLOW_TO_SET = {REDO_CAPACITY, REDO_ENABLED}
# SET accepts these. But it resizes the pool in the background and in chunks, and cannot turn doublewrite on or off.
_ONLY_AT_START = {POOL, "innodb_doublewrite"}
# The size of a named MyISAM key cache, which SHOW VARIABLES leaves out.
_KEY_CACHE = re.compile(r"\w+\.key_buffer_size")


@dataclass(frozen=True)
class Switch:
    """Something that a case may ask for like a setting, although MySQL has no variable for it."""

    read: str  # This query gives ON or OFF, and no row on a server that lacks the switch.
    turn_on: str
    turn_off: str


_LATCHES = "name LIKE 'wait/synch/%'"
SWITCHES = {
    REDO_ENABLED: Switch(
        f"SELECT variable_value FROM performance_schema.global_status WHERE variable_name = '{REDO_ENABLED}'",
        "ALTER INSTANCE ENABLE INNODB REDO_LOG",
        "ALTER INSTANCE DISABLE INNODB REDO_LOG",
    ),
    "time_latch_waits": Switch(
        "SELECT IF(MIN(timed = 'YES'), 'ON', 'OFF') FROM performance_schema.setup_instruments "
        f"WHERE {_LATCHES} HAVING COUNT(*)",
        f"UPDATE performance_schema.setup_instruments SET enabled = 'YES', timed = 'YES' WHERE {_LATCHES}",
        f"UPDATE performance_schema.setup_instruments SET enabled = 'NO', timed = 'NO' WHERE {_LATCHES}",
    ),
}


def switch_states(db: Session, names: Collection[str]) -> dict[str, str]:
    """Return ON or OFF for each of these names that is a switch which the server has."""
    states = {}
    for name in SWITCHES.keys() & names:
        with suppress(Rejected):
            state = db.value(SWITCHES[name].read)
            if state:
                states[name] = state
    return states


def changes(settings: Settings, defaults: dict[str, str]) -> Settings:
    """Return the settings that differ from the defaults."""
    for name in settings:
        if name not in defaults:
            raise Unavailable(f"this server has no {name}; a version that has it would allow this")
    return {name: value for name, value in settings.items() if not same_value(value, defaults[name])}


def wanted(settings: Settings, defaults: dict[str, str]) -> Settings:
    """Return the settings that differ from the defaults, under the names that this version has for them.

    A named key cache is added to `defaults`, with the size 0 that it has until someone sets it.
    """
    settings = dict(settings)
    if REDO_CAPACITY in settings and REDO_CAPACITY not in defaults:  # before 8.0.30
        files = int(defaults["innodb_log_files_in_group"])
        settings["innodb_log_file_size"] = int(settings.pop(REDO_CAPACITY)) // files
    for name in filter(_KEY_CACHE.fullmatch, settings):
        defaults.setdefault(name, "0")
    return changes(settings, defaults)


def steps_between(current: Settings, target: Settings, defaults: dict[str, str]) -> Settings:
    """Return what has to be set to get from one set of changes to another. What `target` omits goes back to default."""
    differing = [name for name in current | target if current.get(name) != target.get(name)]
    return {name: target.get(name, defaults[name]) for name in differing}


def needs_start(db: Session, name: str) -> bool:
    """Return whether only a restart can change this setting. It is tried, by setting it to the value that it has."""
    if name in SWITCHES or _KEY_CACHE.fullmatch(name):
        return False
    try:
        db.execute(f"SET GLOBAL {quoted(name)} = @@GLOBAL.{quoted(name)}")
    except Rejected:
        return True
    return name in _ONLY_AT_START


def try_to_set(db: Session, settings: Settings) -> bool:
    """Set these on the running server, and return False if it takes a restart instead."""
    if any(needs_start(db, name) for name in settings):
        return False
    try:
        set_all(db, settings)
    except Rejected:
        return False
    return True


def set_all(db: Session, settings: Settings) -> None:
    """Set variables and switches, and wait until they are in force."""
    for name, value in settings.items():
        if name in SWITCHES:
            _flip(db, SWITCHES[name], value)
        else:
            set_global(db, name, value)
    if REDO_CAPACITY in settings:
        _wait_for_redo_resize(db)


def _flip(db: Session, switch: Switch, value: int | str) -> None:
    if not same_value(db.value(switch.read), value):
        db.execute(switch.turn_on if same_value(value, "ON") else switch.turn_off)


def _wait_for_redo_resize(db: Session) -> None:
    resizing = "SHOW GLOBAL STATUS WHERE variable_name = 'Innodb_redo_log_resize_status' AND value <> 'OK'"
    deadline = time.monotonic() + 60
    while db.rows(resizing) and time.monotonic() < deadline:
        time.sleep(0.05)


def verify(db: Session, settings: Settings) -> None:
    """Read the settings back from the server, and raise `Unavailable` if one of them did not take."""
    if not settings:
        return
    actual = variables(db, *settings) | switch_states(db, settings)
    for name in filter(_KEY_CACHE.fullmatch, settings):
        actual[name] = str(db.value(f"SELECT @@GLOBAL.{name}"))
    # The server spells out an SQL mode and rounds the pool up to whole chunks. That is still what was asked for.
    exact = dict(settings)
    exact.pop("sql_mode", None)
    pool = settings.get(POOL)
    if isinstance(pool, int) and pool <= int(actual[POOL]) <= pool * 1.25:
        del exact[POOL]
    require_in_force(exact, actual)


def require_in_force(settings: Settings, actual: dict[str, str]) -> None:
    for name, value in settings.items():
        if not same_value(value, actual[name]):
            raise Unavailable(
                f"{name} was set to {value}, but the server uses {actual[name]}; "
                "a value that it accepts unchanged would allow this"
            )
