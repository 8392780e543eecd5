"""What is checked before the first notebook starts: the targets, and that a resumed run is the same run."""

import json
from contextlib import closing
from pathlib import Path
from typing import Any

from mysqllab.analysis.runs import stored_results
from mysqllab.batch.profiles import Batch, Job
from mysqllab.errors import BadInput
from mysqllab.results.provenance import client_provenance
from mysqllab.results.store import read_record
from mysqllab.servers.describe import describe
from mysqllab.servers.remote import RemoteServer
from mysqllab.servers.targets import server_for
from mysqllab.views.progress import tell
from mysqllab.workloads.clients.pool import workers_for

_BY_THE_SHELL = ("open_files_limit", "system_time_zone")


def check_targets(batch: Batch) -> None:
    """Refuse what cannot work, and say what a remote server is in for."""
    notices: dict[str, None] = {}
    for job in batch.jobs:
        footprint = job.footprint
        own = server_for(job.value("target", "local"), job.value("server"), job.value("hardware"), footprint)
        for server in [own, *(server_for(other, footprint=footprint) for other in footprint.others)]:
            notices |= dict.fromkeys(server.logins.notes)
            if isinstance(server, RemoteServer):
                with closing(server):
                    server.reach()
                notices[f"{job.notebook.name}: {server.announcement}"] = None
    for scheduler in {job.value("scheduler", "") for job in batch.jobs}:
        workers_for(scheduler).leave()
    for notice in notices:
        tell(notice)


def try_server(job: Job) -> dict[str, Any]:
    target = job.value("target", "local")
    with closing(server_for(target, job.value("server"), job.value("hardware"), job.footprint)) as server:
        server.start()
        return describe(server)


def parameters_of(job: Job) -> dict[str, Any]:
    """All of them, as run.json holds them."""
    return dict(json.loads(json.dumps(job.notebook.defaults() | job.values, default=str)))


def _refuse_change(folder: Path, what: str, then: dict[str, Any], now: dict[str, Any]) -> None:
    for name in then | now:
        if then.get(name) != now.get(name):
            raise BadInput(
                f"Cannot resume {folder}: {what} {name} was {then.get(name)!s:.80} and is now {now.get(name)!s:.80}. "
                "Repeat the first command on the same server, or start a new run with another --out."
            )


def _conditions(provenance: dict[str, Any]) -> dict[str, Any]:
    server = provenance["server"]
    facts = {key: server[key] for key in ("version", "build", "storage", "tls")} | server["settings"]
    machine = {f"client's {key}": provenance["client"][key] for key in ("processor", "cores")}
    return {f"server's {key}": facts[key] for key in facts if key not in _BY_THE_SHELL} | machine


def check_resume(batch: Batch, folder: Path) -> None:
    entries, jobs = read_record(folder)["notebooks"], {job.notebook.name: job for job in batch.jobs}
    _refuse_change(folder, "the list of", {"notebooks": sorted(entries)}, {"notebooks": sorted(jobs)})
    for name, job in jobs.items():
        _refuse_change(folder, f"in {name}, the parameter", entries[name]["parameters"], parameters_of(job))
    done = {name: stored_results(folder, name, own)[0] for name, own in entries.items() if own["status"] == "done"}
    for name, then in done.items():
        if then and len(done) < len(entries):
            now = client_provenance() | {"server": try_server(jobs[name])}
            return _refuse_change(folder, "the", _conditions(then), _conditions(now))
