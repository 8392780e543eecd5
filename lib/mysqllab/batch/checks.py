"""What is checked before the first notebook starts: the targets, and that a resumed run is the same run."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from mysqllab.batch.profiles import Batch, Job
from mysqllab.errors import BadInput
from mysqllab.results.provenance import client_provenance
from mysqllab.results.store import read_record
from mysqllab.servers.base import Server
from mysqllab.servers.describe import describe
from mysqllab.servers.remote import RemoteServer
from mysqllab.servers.targets import server_for
from mysqllab.studies.runs.folder import stored_results
from mysqllab.views.progress import tell
from mysqllab.workloads.clients.pool import workers_for

# These follow the shell that starts the server, so they may differ after a reboot.
_INHERITED_SETTINGS = ("open_files_limit", "system_time_zone")


def check_targets(batch: Batch) -> None:
    """Refuse what cannot work, and say what a remote server is in for."""
    notices: list[str] = []
    for job in batch.jobs:
        footprint = job.footprint
        servers = [_server_of(job), *(server_for(other, footprint=footprint) for other in footprint.others)]
        for server in servers:
            notices += server.logins.notes
            if isinstance(server, RemoteServer):
                with closing(server):
                    server.reach()
                notices.append(f"{job.notebook.name}: {server.announcement}")
    for scheduler in {job.value("scheduler", "") for job in batch.jobs}:
        workers_for(scheduler).disconnect()  # Connecting is the check.
    for notice in dict.fromkeys(notices):
        tell(notice)


def _server_of(job: Job) -> Server:
    return server_for(job.value("target", "local"), job.value("server"), job.value("hardware"), job.footprint)


def try_server(job: Job) -> dict[str, Any]:
    """Start or reach the job's server for a moment, and return its description."""
    with closing(_server_of(job)) as server:
        server.start()
        return describe(server)


def parameters_of(job: Job) -> dict[str, Any]:
    """Return all of the job's parameters, as they read once run.json has held them."""
    return dict(json.loads(json.dumps(job.notebook.defaults() | job.values, default=str)))


def check_resume(batch: Batch, folder: Path) -> None:
    """Raise if anything has changed that would make the rest of a run unlike its finished part."""
    entries = read_record(folder)["notebooks"]
    jobs = {job.notebook.name: job for job in batch.jobs}
    _refuse_change(folder, "the list of", {"notebooks": sorted(entries)}, {"notebooks": sorted(jobs)})
    for name, job in jobs.items():
        entry = entries[name]
        _refuse_change(folder, f"in {name}, the parameter", entry["parameters"], parameters_of(job))
        _refuse_change(folder, f"in {name},", _migrate_option(entry.get("migrate")), _migrate_option(job.migrate))

    finished = [name for name, entry in entries.items() if entry["status"] == "done"]
    provenances = {name: stored_results(folder, name, entries[name])[0] for name in finished}
    if len(finished) == len(entries):
        return
    for name, then in provenances.items():
        if then:  # The first notebook that reached its server stands for them all.
            now = client_provenance() | {"server": try_server(jobs[name])}
            _refuse_change(folder, "the", _conditions(then), _conditions(now))
            return


def _migrate_option(given: object) -> dict[str, str]:
    return {"--migrate": "given" if given else "left out"}


def _refuse_change(folder: Path, what: str, then: dict[str, Any], now: dict[str, Any]) -> None:
    for name in then | now:
        if then.get(name) != now.get(name):
            raise BadInput(
                f"Cannot resume {folder}: {what} {name} was {then.get(name)!s:.80} "
                f"and is now {now.get(name)!s:.80}. "
                "Repeat the first command on the same server, or start a new run with another --out."
            )


def _conditions(provenance: dict[str, Any]) -> dict[str, Any]:
    """Return the facts of the server and of the client that bear on a measurement."""
    server = provenance["server"]
    facts = {key: server[key] for key in ("version", "build", "storage", "tls")} | server["settings"]
    conditions = {f"server's {key}": facts[key] for key in facts if key not in _INHERITED_SETTINGS}
    return conditions | {f"client's {key}": provenance["client"][key] for key in ("processor", "cores")}
