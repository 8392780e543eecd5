"""Telling whether a server is still as it started, so that replacing its data would lose nothing."""

import re
import time
from typing import NamedTuple

from mysqllab.connection.variables import processes, variables
from mysqllab.servers.base import Server

# The server counts statements by kind. Any kind but these may have changed something. A SET shows in the variables.
_CHANGES_NOTHING = re.compile(
    r"Com_(select|show_.*|do|set_option|admin_commands|change_db|stmt_.*|(prepare|dealloc)_sql|begin|commit|rollback)"
)
_LEAVING_SECONDS = 0.3  # A session that has just been closed may stay in the process list for a moment.


class State(NamedTuple):
    process: int | None
    changes: dict[str, str]  # The counts of statements, by kind.


def state(server: Server) -> State:
    counts = server.admin.rows("SHOW GLOBAL STATUS LIKE 'Com\\_%'")
    return State(server.process_id(), {kind: count for kind, count in counts if not _CHANGES_NOTHING.fullmatch(kind)})


def is_still(server: Server, at_start: State | None) -> bool:
    """Return whether it has the state and the settings that it started with, and no session but the admin's."""
    if state(server) != at_start or not variables(server.admin).items() <= server.defaults.items():
        return False
    deadline = time.monotonic() + _LEAVING_SECONDS
    while sum(process.command != "Daemon" for process in processes(server.admin)) > 1:
        if time.monotonic() > deadline:
            return False
        time.sleep(0.01)
    return True
