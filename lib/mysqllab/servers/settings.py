"""Changing the settings of a server that the workbook started: which need a restart, and setting the others."""

import re
import time
from contextlib import suppress
from dataclasses import dataclass

from mysqllab.connection.session import Session, quoted
from mysqllab.connection.variables import REDO_CAPACITY, same_value, set_global, variables
from mysqllab.errors import Rejected
from mysqllab.servers.base import changes, read_back
from mysqllab.servers.options import Settings

POOL, REDO_ENABLED = "innodb_buffer_pool_size", "innodb_redo_log_enabled"
# Fixed when the data directory is made.
FIXED_AT_BIRTH = {"innodb_data_file_path", "innodb_page_size", "lower_case_table_names"}
# SET accepts these, but resizes the pool in the background and in chunks, and takes doublewrite not to or from OFF.
_ONLY_AT_START = {POOL, "innodb_doublewrite"}
# SET works for these, and takes too long for cases to take turns.
SLOW_TO_SET = {REDO_CAPACITY, REDO_ENABLED}
_KEY_CACHE = re.compile(r"\w+\.key_buffer_size")


@dataclass(frozen=True)
class Switch:
    """What a case may ask for like a setting, although MySQL has no variable for it."""

    read: str  # a query that gives ON or OFF, and nothing on a server without the switch
    on: str
    off: str


_WAITS = "name LIKE 'wait/synch/%'"
SWITCHES = {
    REDO_ENABLED: Switch(
        f"SELECT variable_value FROM performance_schema.global_status WHERE variable_name = '{REDO_ENABLED}'",
        "ALTER INSTANCE ENABLE INNODB REDO_LOG",
        "ALTER INSTANCE DISABLE INNODB REDO_LOG",
    ),
    "time_latch_waits": Switch(
        f"SELECT IF(MIN(timed = 'YES'), 'ON', 'OFF') FROM performance_schema.setup_instruments WHERE {_WAITS} "
        "HAVING COUNT(*)",
        f"UPDATE performance_schema.setup_instruments SET enabled = 'YES', timed = 'YES' WHERE {_WAITS}",
        f"UPDATE performance_schema.setup_instruments SET enabled = 'NO', timed = 'NO' WHERE {_WAITS}",
    ),
}


def switch_states(db: Session, names: set[str]) -> dict[str, str]:
    states: dict[str, str] = {}
    for name in names & SWITCHES.keys():
        with suppress(Rejected):
            states |= {name: state} if (state := db.value(SWITCHES[name].read)) else {}
    return states


def wanted(settings: Settings, defaults: dict[str, str]) -> Settings:
    """Those that differ from the start, under the names that this version has for them."""
    settings = dict(settings)
    if REDO_CAPACITY in settings and REDO_CAPACITY not in defaults:  # before 8.0.30
        files = int(defaults["innodb_log_files_in_group"])
        settings["innodb_log_file_size"] = int(settings.pop(REDO_CAPACITY)) // files
    for name in filter(_KEY_CACHE.fullmatch, settings):  # SHOW VARIABLES leaves these out
        defaults.setdefault(name, "0")
    return changes(settings, defaults)


def needs_start(db: Session, name: str) -> bool:
    if name in SWITCHES or _KEY_CACHE.fullmatch(name):
        return False
    try:
        db.execute(f"SET GLOBAL {quoted(name)} = @@GLOBAL.{quoted(name)}")
    except Rejected:
        return True
    return name in _ONLY_AT_START


def set_all(db: Session, settings: Settings) -> None:
    for name, value in settings.items():
        if name not in SWITCHES:
            set_global(db, name, value)
        elif not same_value(db.value(SWITCHES[name].read), value):
            db.execute(SWITCHES[name].on if same_value(value, "ON") else SWITCHES[name].off)
    deadline = time.monotonic() + 60
    resizing = "SHOW GLOBAL STATUS WHERE variable_name = 'Innodb_redo_log_resize_status' AND value <> 'OK'"
    while REDO_CAPACITY in settings and db.rows(resizing) and time.monotonic() < deadline:
        time.sleep(0.05)


def verify(db: Session, settings: Settings) -> None:
    if not settings:
        return
    actual = variables(db, *settings) | switch_states(db, set(settings))
    actual |= {name: str(db.value(f"SELECT @@GLOBAL.{name}")) for name in filter(_KEY_CACHE.fullmatch, settings)}
    # The server rounds the buffer pool up to whole chunks and spells out a mode, which is still what was asked for.
    rounded = isinstance(size := settings.get(POOL), int) and size <= int(actual[POOL]) <= size * 1.25
    as_asked = {"sql_mode", POOL} if rounded else {"sql_mode"}
    read_back({name: value for name, value in settings.items() if name not in as_asked}, actual)
