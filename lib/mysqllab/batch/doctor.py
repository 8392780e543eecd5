"""What works on a target, what will be skipped there, and why."""

import textwrap
from collections.abc import Iterator
from contextlib import closing

from mysqllab.batch.profiles import Job
from mysqllab.results.provenance import client_provenance
from mysqllab.servers.describe import ABILITIES, abilities, server_provenance
from mysqllab.servers.targets import server_for
from mysqllab.views.summary import tested_on


def examine(jobs: list[Job]) -> Iterator[str]:
    options, hardware = jobs[0].value("server"), jobs[0].value("hardware")
    with closing(server_for(jobs[0].value("target"), options, hardware)) as server:
        server.start()
        given = server_provenance(server, options, hardware)
        lines = tested_on(client_provenance() | given) | {"Connections": f"{server.spare_connections():,} to spare"}
        reasons = abilities(server)
    yield from (f"{name + ':':<17}{line}" for name, line in lines.items())
    yield ""
    for name, reason in reasons.items():
        yield f"{'NO' if reason else 'yes':<5}{name}"
        if reason:
            users = [job.notebook.name for job in jobs if name in job.footprint.needs]
            skipped = ABILITIES[name][0] + (f", in {', '.join(users)}" if users else "")
            for line in (f"Skipped: {skipped}.", f"Why: {reason}."):
                yield textwrap.fill(line, 110, initial_indent=" " * 7, subsequent_indent=" " * 9)
    yield ""
    yield "Every notebook runs here, less what is skipped above." if any(reasons.values()) else "Everything works."
