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
    """Start or reach the jobs' server, and yield the lines that `doctor` prints about it."""
    options = jobs[0].value("server")
    hardware = jobs[0].value("hardware")
    with closing(server_for(jobs[0].value("target"), options, hardware)) as server:
        server.start()
        facts = tested_on(client_provenance() | server_provenance(server, options, hardware))
        facts["Connections"] = f"{server.spare_connections():,} to spare"
        obstacles = abilities(server)  # For each ability, why it is lacking, if it is.

    for name, fact in facts.items():
        yield f"{name + ':':<17}{fact}"
    yield ""
    for ability, obstacle in obstacles.items():
        if obstacle:
            yield f"NO   {ability}"
            yield _indented(f"Skipped: {_what_needs(ability, jobs)}.")
            yield _indented(f"Why: {obstacle}.")
        else:
            yield f"yes  {ability}"
    yield ""
    if any(obstacles.values()):
        yield "Every notebook runs here, except for the parts that are skipped above."
    else:
        yield "Everything works."


def _what_needs(ability: str, jobs: list[Job]) -> str:
    purpose = ABILITIES[ability].needed_for
    notebooks = [job.notebook.name for job in jobs if ability in job.footprint.needs]
    if not notebooks:
        return purpose
    return f"{purpose}, in {', '.join(notebooks)}"


def _indented(line: str) -> str:
    return textwrap.fill(line, 110, initial_indent=" " * 7, subsequent_indent=" " * 9)
