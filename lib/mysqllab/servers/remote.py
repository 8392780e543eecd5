"""Someone's real server. We write only in the scratch schema, and leave everything as it was.

Two named locks (GET_LOCK) keep runs apart. A run holds its *run lock* for as long as it lives, which tells `clean`
to leave its schema alone. The *turn lock* is held for each trial, so that no run measures another's load or settings.
"""

import re
import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mysqllab.connection.address import parse_url
from mysqllab.connection.logins import Logins, run_lock
from mysqllab.connection.session import Session
from mysqllab.connection.variables import processes, same_value, set_global, variables
from mysqllab.errors import BadInput, LabError, Rejected, ServerError, Unavailable
from mysqllab.servers.base import Server
from mysqllab.servers.options import Footprint, Hardware, Settings
from mysqllab.servers.scratch import Change, Scratch, marked_schemas, new_name
from mysqllab.servers.settings import changes, require_in_force
from mysqllab.servers.workspace import Workspace, abandoned
from mysqllab.views.progress import status

# The only global settings that allow-global-changes covers. Each takes effect at once, and is undone at once.
CHANGEABLE = (
    "innodb_flush_log_at_trx_commit",
    "innodb_flush_neighbors",
    "innodb_thread_concurrency",
    "sync_binlog",
)
# Besides the cases' connections: the run lock's, the admin session, the sampler, and one to stop a statement.
OWN_CONNECTIONS = 4
_TURN_LOCK = "mysqllab:turn"
# How Percona XtraDB Cluster, and MariaDB in a Galera cluster, refuse a named lock.
_NO_NAMED_LOCKS = re.compile("prohibits use of GET_LOCK|GET_LOCK in cluster")
# The servers on which this process has the turn. Two of a lab's targets may be one and the same server.
_turns_held: set[str] = set()


class RemoteServer(Server):
    """A server that was running before we came, and that others go on using."""

    def __init__(self, url: str, options: Settings, hardware: Hardware, footprint: Footprint) -> None:
        address = parse_url(url)
        if options or hardware.model_dump(exclude_none=True):
            raise BadInput(
                "`server` and `hardware` cannot be applied to a remote target, which the workbook does not start. "
                "Remove them, or use a local or container target."
            )
        super().__init__(Logins(address.schema or new_name()), borrowed=bool(address.schema))
        self.address = self.logins.address = address
        self.label = f"mysql://{address.user}@{address.place}/{address.schema or ''}".rstrip("/")
        self._url = url
        self._may_change: list[str] = []
        if address.allow_global_changes:
            declared = CHANGEABLE if footprint.settings is None else footprint.settings
            self._may_change = [name for name in CHANGEABLE if name in declared]
        self.announcement = self._announce(footprint)
        self.announced_connections = footprint.connections
        self._run_lock_session: Session | None = None
        self._workspace: Workspace | None = None
        self._changed: dict[str, Change] = {}  # These settings are changed now.
        self._in_marker: dict[str, Change] = {}  # The marker table keeps these until the turn ends.

    def _announce(self, footprint: Footprint) -> str:
        data = "its test data"
        if footprint.bytes:
            data = f"up to about {max(footprint.bytes / 2**20, 1):,.0f} MB"
        schema = "a new scratch schema"
        if self.scratch.borrowed:
            schema = f"the empty schema {self.scratch.name}"
        settings = "It will change no global setting."
        if self._may_change:
            settings = f"For all users of the server, it will change and then restore {', '.join(self._may_change)}."
        return (
            f"This run will load the server at {self.address.place} as {self.address.user}. It will keep {data} "
            f"in {schema}, and open up to {footprint.connections + OWN_CONNECTIONS} connections. {settings}"
        )

    # Starting.

    def reach(self) -> None:
        """Log in and check that a run could start, without changing anything."""
        self._log_in()
        if self.scratch.borrowed:
            self.logins.login(self.scratch.name).close()
        # The server's own refusal is not enough, since an account with SUPER can write to a replica.
        if any(self.defaults.get(name, "OFF") != "OFF" for name in ("read_only", "innodb_read_only")):
            raise ServerError(
                f"The server at {self.address.place} is read-only, as a replica is, and the workbook has to write. "
                "Point the target at a server that takes writes. Notebooks 12 to 14 only read, if `schema` is set."
            )
        # What a killed run left in a borrowed schema does not count, because `start` cleans that up.
        if self.scratch.borrowed and self.scratch.name not in self._marked_names():
            self.scratch.require_empty()
        self._require_connections()

    def _log_in(self) -> None:
        try:
            self.admin.execute("DO 1")
        except Rejected as error:
            if not _NO_NAMED_LOCKS.search(error.server_message):
                raise
            raise ServerError(
                f"The server at {self.address.place} is a cluster node that refuses GET_LOCK, which the workbook needs "
                "to tell its own sessions from others'. Use a server outside the cluster, such as an asynchronous "
                "replica or a local target with a dump, or a node with pxc_strict_mode=MASTER."
            ) from None

    def _require_connections(self) -> None:
        if self.spare_connections() < OWN_CONNECTIONS:
            raise ServerError(f"The server at {self.address.place} has too few connections to spare. Try later.")

    def spare_connections(self) -> int:
        """Leave a fifth of the server's connections, and at least five, free for others."""
        server_limit, account_limit = self.admin.rows("SELECT @@max_connections, @@max_user_connections")[0]
        spare = super().spare_connections() - max(5, server_limit // 5)
        if account_limit > 0:
            in_use = [process.user for process in processes(self.admin)].count(self.address.user)
            spare = min(spare, account_limit - in_use - 1)
        return int(spare)

    def start(self) -> None:
        self.reach()
        self.clean()
        self._hold_run_lock()
        self._workspace = Workspace()
        self._workspace.record(remote=self._url, schema=self.scratch.name)
        self.scratch.create()
        # Only between another run's trials are the settings the server's own.
        with self.turn():
            self.logins.defaults = variables(self.admin)

    def _hold_run_lock(self) -> None:
        """Take the run lock, unless we have it. Its session runs nothing else, so no interrupt can release it."""
        lock = run_lock(self.scratch.name)
        if self._run_lock_session and self._lock_holder(lock) == self._run_lock_session.wire.thread_id():
            return
        session = self.logins.login()
        if not session.value("SELECT GET_LOCK(%s, 1)", [lock]):
            session.close()
            raise BadInput(f"Another run is using the schema {self.scratch.name}. Wait for it, or name another.")
        self._run_lock_session = session

    def _lock_holder(self, lock: str) -> int | None:
        thread: int | None = self.admin.value("SELECT IS_USED_LOCK(%s)", [lock])
        return thread

    def _how_to_free(self, lock: str) -> str:
        # The server can take hours to notice a client that lost its network, and until then it keeps its locks.
        thread = self._lock_holder(lock)
        return f"If its machine is gone, end its connections, starting with KILL {thread}, and then run `clean`"

    # Taking turns with other runs.

    @contextmanager
    def turn(self) -> Iterator[None]:
        """Hold the turn lock, and restore the settings afterwards. Turns nest, so a round of slices can hold one."""
        node = self.scratch.node
        is_outermost = node not in _turns_held
        try:
            if is_outermost:
                self._take_turn()
            yield
        finally:
            if is_outermost:
                _turns_held.discard(node)
            self.apply({})
            if is_outermost:
                self.admin.execute("DO RELEASE_LOCK(%s)", [_TURN_LOCK])

    def _take_turn(self) -> None:
        while not self.admin.value("SELECT GET_LOCK(%s, 30)", [_TURN_LOCK]):
            status(f"Waiting for another run's trial on this server. {self._how_to_free(_TURN_LOCK)}.")
        _turns_held.add(self.scratch.node)
        self._hold_run_lock()
        if self._settings_have_moved():  # Another run may have been killed during its turn.
            self.clean()

    def _settings_have_moved(self) -> bool:
        names = [name for name in CHANGEABLE if name in self.defaults]
        (values,) = self.admin.rows("SELECT " + ", ".join(f"@@GLOBAL.{name}" for name in names))
        return not all(same_value(value, self.defaults[name]) for name, value in zip(names, values, strict=True))

    # Changing global settings.

    def apply(self, settings: Settings) -> bool:
        self._restore_our_settings()
        self.logins.under_test = set(settings)
        wanted = self._permitted_changes(settings)
        for name, value in wanted.items():
            old = self._current(name)
            self._remember(name, Change(old, str(value)))
            set_global(self.admin, name, value)
            actual = self._current(name)
            if not same_value(actual, value):  # The server has rounded it, and we must still know it for ours.
                self._remember(name, Change(old, actual))
            require_in_force({name: value}, {name: actual})
        return False

    def _permitted_changes(self, settings: Settings) -> Settings:
        """Return the settings that differ from the server's own, or raise `Unavailable` if one may not change."""
        for name, value in settings.items():
            if name not in CHANGEABLE and not same_value(value, self.defaults.get(name)):
                raise Unavailable(
                    f"the workbook never changes {name} on a remote server; a local or container target would allow it"
                )
        wanted = changes(settings, self.defaults)
        if wanted and not self.address.allow_global_changes:
            raise Unavailable(
                f"this changes {', '.join(wanted)} for the whole server; allow-global-changes=true in the URL would "
                "allow it"
            )
        for name in sorted(wanted):
            if name not in self._may_change:
                raise Unavailable(
                    f"the notebook does not declare {name}; listing it in its `footprint` would allow this"
                )
        return wanted

    def _current(self, name: str) -> str:
        return variables(self.admin, name)[name]

    def _remember(self, name: str, change: Change) -> None:
        """Note a change here, and in the marker table for the case that this process is killed."""
        self._changed[name] = change
        if self._in_marker.get(name) != change:
            self.scratch.record("setting", name, change.old, change.new)
            self._in_marker[name] = change

    def _revert(self, changed: dict[str, Change]) -> list[str]:
        """Put the old values back, and return a sentence about each."""
        report = []
        for name, change in changed.items():
            # A value that is no longer the one we set is someone's later decision, and stays.
            if name in CHANGEABLE and same_value(self._current(name), change.new):
                set_global(self.admin, name, change.old)
                report.append(f"Restored {name} to {change.old} on {self.address.place}.")
        return report

    def _restore_our_settings(self) -> None:
        # The marker table is not read, and is written last: on a full disk, using it can fail or wait.
        self._revert(self._changed)
        self._changed.clear()
        if self._in_marker and self.scratch.node not in _turns_held:
            for name in list(self._in_marker):
                self.scratch.forget("setting", name)
                del self._in_marker[name]

    # Cleaning up.

    def clean(self) -> list[str]:
        """Undo what killed runs left on this server, and return a sentence about each thing done or left."""
        self._log_in()
        report = []
        for scratch in marked_schemas(self.logins):
            is_ours = scratch.name == self.scratch.name and self._run_lock_session is not None
            if not is_ours:
                report += self._clean_if_abandoned(scratch)
        # The work folders of killed runs are kept only to remind `clean` of their schemas.
        remaining = self._marked_names()
        for folder, record in abandoned():
            if record.get("remote") == self._url and record["schema"] not in remaining:
                shutil.rmtree(folder, ignore_errors=True)
        return report

    def _marked_names(self) -> set[str]:
        return {scratch.name for scratch in marked_schemas(self.logins)}

    def _clean_if_abandoned(self, scratch: Scratch) -> list[str]:
        lock = run_lock(scratch.name)
        if not scratch.was_made_here():
            return [
                f"Could not clean {scratch.name}: it was made on another server and replicated here, where a live "
                "run cannot be told from a dead one. Clean that server; if it is gone, drop the tables by hand"
            ]
        if not self.admin.value("SELECT GET_LOCK(%s, 0)", [lock]):
            return [f"Kept {scratch.name}, which a run is still using. {self._how_to_free(lock)}"]
        try:
            report = self._undo_killed_run(scratch)
            self.logins.defaults = variables(self.admin)
            return report
        except (Rejected, Unavailable) as error:
            return [f"Could not clean {scratch.name}: {error}"]
        finally:
            self.admin.execute("DO RELEASE_LOCK(%s)", [lock])

    def _undo_killed_run(self, scratch: Scratch) -> list[str]:
        self.logins.kill_statements(scratch.name)
        changed = scratch.recorded("setting")
        report = self._revert(changed)
        for name in changed:
            scratch.forget("setting", name)
        scratch.remove()
        action = "Removed our tables from" if scratch.borrowed else "Dropped"
        return [*report, f"{action} {scratch.name} on {self.address.place}."]

    def close(self) -> None:
        workspace = self._workspace
        self._workspace = None
        is_undone = False
        try:
            if workspace:
                self._undo_with_one_retry()
                is_undone = True
        finally:
            if workspace:
                workspace.close(keep=not is_undone)
            self.logins.hang_up()
            self._release_run_lock()

    def _undo_with_one_retry(self) -> None:
        # The admin session may have been cut since it was last used. The second try then opens a new one.
        with suppress(LabError):
            self._undo_this_run()
            return
        time.sleep(0.2)
        try:
            self._undo_this_run()
        except LabError as error:
            raise ServerError(f"Could not clean up: {error} Run `clean` once the server answers.") from None

    def _undo_this_run(self) -> None:
        self._restore_our_settings()
        if self.scratch.name in self._marked_names():
            self.logins.kill_statements(self.scratch.name)
            self.scratch.remove()

    def _release_run_lock(self) -> None:
        if self._run_lock_session:
            # Hanging up would release it too, but only a moment later, when the next run may already want it.
            with suppress(LabError):
                self._run_lock_session.execute("DO RELEASE_LOCK(%s)", [run_lock(self.scratch.name)])
            self._run_lock_session.close()
            self._run_lock_session = None
