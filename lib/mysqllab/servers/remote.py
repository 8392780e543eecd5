"""Someone's real server: write only in the scratch schema, and leave everything as it was."""

import shutil
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress

from mysqllab.connection.address import parse_url
from mysqllab.connection.logins import Logins, run_lock
from mysqllab.connection.session import Session
from mysqllab.connection.variables import same_value, set_global, variables
from mysqllab.errors import BadInput, LabError, Rejected, ServerError, Unavailable
from mysqllab.servers.base import Server, changes, read_back
from mysqllab.servers.options import Footprint, Hardware, Settings
from mysqllab.servers.scratch import Scratch, marked, new_name
from mysqllab.servers.workspace import Workspace, abandoned
from mysqllab.views.progress import status

# The only global settings that an opt-in covers. Each takes effect at once and is undone at once.
CHANGEABLE = (
    "innodb_flush_log_at_trx_commit",
    "innodb_flush_neighbors",
    "innodb_thread_concurrency",
    "sync_binlog",
)
OWN_CONNECTIONS = 4  # besides the cases': the run's lock, the admin session, the sampler, and one to stop a statement
_TURN = "mysqllab:turn"
_turns_held: set[str] = set()  # by this process


class RemoteServer(Server):
    def __init__(self, url: str, options: Settings, hardware: Hardware, footprint: Footprint) -> None:
        self._url, self.address, self._footprint = url, parse_url(url), footprint
        super().__init__(Logins(self.address.schema or new_name()), borrowed=bool(self.address.schema))
        self.logins.address, self.announcement = self.address, self._announcement()
        self.label = f"mysql://{self.address.user}@{self.address.place}/{self.address.schema or ''}".rstrip("/")
        if options or hardware.model_dump(exclude_none=True):
            raise BadInput(
                "`server` and `hardware` cannot be applied to a remote target, which the workbook does not start. "
                "Remove them, or use a local or container target."
            )
        self.announced_connections = footprint.connections
        self._keeper: Session | None = None
        self._workspace: Workspace | None = None
        self._changed: dict[str, tuple[str, str]] = {}  # old and new values
        self._marked: dict[str, tuple[str, str]] = {}  # the same, as the marker has them until the turn ends

    @property
    def _may_change(self) -> list[str]:
        declared = self._footprint.settings
        allowed = [name for name in CHANGEABLE if declared is None or name in declared]
        return allowed if self.address.allow_global_changes else []

    def _announcement(self) -> str:
        size = (
            f"up to about {max(self._footprint.bytes / 2**20, 1):,.0f} MB" if self._footprint.bytes else "its test data"
        )
        schema = f"the empty schema {self.scratch.name}" if self.scratch.borrowed else "a new scratch schema"
        connections = self._footprint.connections + OWN_CONNECTIONS
        settings = "It will change no global setting."
        if self._may_change:
            settings = f"For all users of the server, it will change and then restore {', '.join(self._may_change)}."
        return (
            f"This run will load the server at {self.address.place} as {self.address.user}. It will keep {size} "
            f"in {schema}, and open up to {connections} connections. {settings}"
        )

    def reach(self) -> None:
        self.admin.execute("DO 1")
        if self.scratch.borrowed:
            self.logins.login(self.scratch.name).close()
        # Checked here, since an account with SUPER could write to a replica all the same.
        if any(self.defaults.get(name, "OFF") != "OFF" for name in ("read_only", "innodb_read_only")):
            raise ServerError(
                f"The server at {self.address.place} is read-only, as a replica is, and the workbook has to write. "
                "Point the target at a server that takes writes. Notebooks 12 to 14 only read, if `schema` is set."
            )
        if self.scratch.borrowed and self.scratch.name not in [scratch.name for scratch in marked(self.logins)]:
            self.scratch.require_empty()
        self._require_connections()

    def _require_connections(self) -> None:
        if self.spare_connections() < OWN_CONNECTIONS:
            raise ServerError(f"The server at {self.address.place} has too few connections to spare. Try later.")

    def start(self) -> None:
        self.reach()
        self.clean()
        self._keep_alive()
        self._workspace = Workspace()
        self._workspace.record(remote=self._url, schema=self.scratch.name)
        self.scratch.create()
        with self.turn():  # between another run's trials, when the settings are the server's own
            self.logins.defaults = variables(self.admin)

    def _keep_alive(self) -> None:
        """The lock is on a session that runs nothing else, so that no interrupt can release it."""
        lock = run_lock(self.scratch.name)
        if self._keeper and self.admin.value("SELECT IS_USED_LOCK(%s)", [lock]) == self._keeper.wire.thread_id():
            return
        keeper = self.logins.login()
        if not keeper.value("SELECT GET_LOCK(%s, 1)", [lock]):
            keeper.close()
            raise BadInput(f"Another run is using the schema {self.scratch.name}. Wait for it, or name another.")
        self._keeper = keeper

    @contextmanager
    def turn(self) -> Iterator[None]:
        """A turn within a turn is free, so a round of slices holds one. Two targets may be one and the same server."""
        is_outermost = self.scratch.node not in _turns_held
        try:
            if is_outermost:
                while not self.admin.value("SELECT GET_LOCK(%s, 30)", [_TURN]):
                    status(f"Waiting for another run's trial on this server. {self._holder(_TURN)}.")
                _turns_held.add(self.scratch.node)
                self._keep_alive()
                if self._changed_by_others():
                    self.clean()
            yield
        finally:
            if is_outermost:
                _turns_held.discard(self.scratch.node)
            self.apply({})
            if is_outermost:
                self.admin.execute("DO RELEASE_LOCK(%s)", [_TURN])

    def _changed_by_others(self) -> bool:
        """If so, a run may have been killed during its turn."""
        names = [name for name in CHANGEABLE if name in self.defaults]
        (values,) = self.admin.rows("SELECT " + ", ".join(f"@@GLOBAL.{name}" for name in names))
        return not all(same_value(value, self.defaults[name]) for name, value in zip(names, values, strict=True))

    def apply(self, settings: Settings) -> bool:
        self._restore(self.scratch)
        self.logins.under_test = set(settings)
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
        if unannounced := wanted.keys() - set(self._may_change):
            raise Unavailable(f"{min(unannounced)} was not announced; adding it to the footprint would allow this")
        for name, value in wanted.items():
            old = variables(self.admin, name)[name]
            self._mark(name, old, str(value))
            set_global(self.admin, name, value)
            if not same_value(rounded := variables(self.admin, name)[name], value):
                self._mark(name, old, rounded)
        read_back(wanted, variables(self.admin, *wanted) if wanted else {})
        return False

    def _mark(self, name: str, old: str, new: str) -> None:
        self._changed[name] = old, new
        if self._marked.get(name) != (old, new):
            self.scratch.record("setting", name, old, new)
            self._marked[name] = old, new

    def _restore(self, scratch: Scratch) -> list[str]:
        done = []
        # What this process changed, it remembers. The marker may be out of reach by now, on a full disk.
        changed = self._changed if scratch is self.scratch else scratch.recorded("setting")
        for name, (old, new) in changed.items():
            # A value that is no longer the one we set is someone's later decision, and stays.
            if name in CHANGEABLE and same_value(variables(self.admin, name)[name], new):
                set_global(self.admin, name, old)
                done.append(f"Restored {name} to {old}.")
        marked = self._marked if scratch is self.scratch else dict(changed)
        changed.clear()
        if scratch is not self.scratch or scratch.node not in _turns_held:
            for name in list(marked):  # only now, since this writes, and a write can fail or wait
                scratch.forget("setting", name)
                del marked[name]
        return done

    def spare_connections(self) -> int:
        """Leaves a fifth of the server's connections, and at least five, free for others."""
        most, for_account = self.admin.rows("SELECT @@max_connections, @@max_user_connections")[0]
        spare = super().spare_connections() - max(5, most // 5)
        if for_account > 0:
            mine = "SELECT COUNT(*) FROM information_schema.processlist WHERE user = %s"
            spare = min(spare, for_account - self.admin.value(mine, [self.address.user]) - 1)
        return int(spare)

    def clean(self) -> list[str]:
        """Undo what killed runs left on this server."""
        done = []
        for scratch in marked(self.logins):
            if scratch.name == self.scratch.name and self._keeper:
                continue
            if not scratch.is_native():
                done.append(
                    f"Could not clean {scratch.name}: it was made on another server and replicated here, where a live "
                    "run cannot be told from a dead one. Clean that server; if it is gone, drop the tables by hand"
                )
            elif self.admin.value("SELECT GET_LOCK(%s, 0)", [run_lock(scratch.name)]):
                try:
                    done += self._undo(scratch)
                    self.logins.defaults = variables(self.admin)
                except (Rejected, Unavailable) as error:
                    done.append(f"Could not clean {scratch.name}: {error}")
                finally:
                    self.admin.execute("DO RELEASE_LOCK(%s)", [run_lock(scratch.name)])
            else:
                done.append(f"Left {scratch.name} to its live run. {self._holder(run_lock(scratch.name))}")
        left = {scratch.name for scratch in marked(self.logins)}
        for path, made in abandoned():
            if made.get("remote") == self._url and made["schema"] not in left:
                shutil.rmtree(path, ignore_errors=True)
        return done

    def _holder(self, lock: str) -> str:
        # The server can take hours to notice a client that lost its network, and until then it holds its locks.
        thread = self.admin.value("SELECT IS_USED_LOCK(%s)", [lock])
        return f"If its machine is gone, end its connections, starting with KILL {thread}, and then run `clean`"

    def _undo(self, scratch: Scratch) -> list[str]:
        self.logins.kill_statements(scratch.name)
        done = self._restore(scratch)
        scratch.remove()
        return [*done, f"Removed our tables from {scratch.name}." if scratch.borrowed else f"Dropped {scratch.name}."]

    def close(self) -> None:
        workspace, self._workspace = self._workspace, None
        undone = False
        try:
            if workspace:
                for last_try in (False, True):  # the admin session may have been cut since it was last used
                    try:
                        self._restore(self.scratch)
                        if self.scratch.name in [scratch.name for scratch in marked(self.logins)]:
                            self._undo(self.scratch)
                        break
                    except LabError as error:
                        if last_try:
                            raise ServerError(f"Could not clean up: {error} Run `clean` when it is back.") from None
                        time.sleep(0.2)
                undone = True
        finally:
            if workspace:
                workspace.close(keep=not undone)
            self.logins.hang_up()
            if self._keeper:
                with suppress(LabError):  # at once, where hanging up would release it a moment later
                    self._keeper.execute("DO RELEASE_LOCK(%s)", [run_lock(self.scratch.name)])
                self._keeper.close()
                self._keeper = None
