"""The command line.

The exit status is 0 when done, 1 for a failure or a change that is held back, 2 for bad usage, and 3 for
too little evidence. Each command imports what it needs, so that --help does not wait for pandas.
"""

import errno
import os
import signal
import sys
from pathlib import Path
from typing import Annotated

import typer

from mysqllab.batch.passwords import without_password
from mysqllab.errors import BadInput, LabError
from mysqllab.shipped import INSTALLED, KERNELS, NOTEBOOKS

app = typer.Typer(
    help="Ask MySQL performance questions of your own server.",
    add_completion=False,
    pretty_exceptions_enable=False,  # They can show local variables, and so a password.
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)

_TARGET = "local (the default), local:PATH_TO_MYSQLD, container[:IMAGE] or mysql://user@host[:port][/schema]."
_PROFILE = "A shipped profile, such as smoke, or a YAML file. Repeatable."
_OUT = "The folder to write. Default: a new one in runs/."
_RESUME = "Finish the run in --out, or the last in runs/."
_TIMEOUT = "Stop a stalled notebook. Default: 1h."
_REGRESSION = (
    "Exit with the outcome of 13 or 14: 0 for a pass, 1 for a hold or a failure, 2 for bad usage, "
    "3 for too little evidence."
)
_MIGRATE = "The application's own migration command, which makes the change that 14 tests."
_FLIP = "Exit 1 if a conclusion flipped."

Targets = Annotated[list[str] | None, typer.Option("--target", metavar="TARGET", help=_TARGET)]
Profiles = Annotated[list[str] | None, typer.Option("--profile", metavar="PROFILE", help=_PROFILE)]
Out = Annotated[Path | None, typer.Option(metavar="DIR", help=_OUT)]
Folder = Annotated[Path, typer.Argument(metavar="DIR")]


def _split_arguments(words: list[str]) -> tuple[list[str], list[tuple[str, str]]]:
    """Separate the notebooks from the `-p NAME VALUE` pairs, which typer cannot declare."""
    names = []
    pairs = []
    rest = iter(words)
    for word in rest:
        if word == "-p":
            name = next(rest, "")
            value = next(rest, None)
            if value is None or "=" in name:
                raise BadInput("-p takes a name and a value as two words, such as: -p rows 50000")
            pairs.append((name, value))
        elif word.startswith("-"):
            raise BadInput(f"Unknown option {word.partition('=')[0]}. `run --help` lists the options.")
        else:
            names.append(word)
    return names, pairs


@app.command(context_settings={"ignore_unknown_options": True})
def run(
    notebooks: Annotated[list[str] | None, typer.Argument(metavar="[NOTEBOOK]... [-p NAME VALUE]...")] = None,
    target: Targets = None,
    profile: Profiles = None,
    out: Out = None,
    resume: Annotated[bool, typer.Option("--resume", help=_RESUME)] = False,
    timeout: Annotated[str | None, typer.Option(metavar="TIME", help=_TIMEOUT)] = None,
    fail_on_regression: Annotated[bool, typer.Option("--fail-on-regression", help=_REGRESSION)] = False,
    migrate: Annotated[str | None, typer.Option(metavar="COMMAND", help=_MIGRATE)] = None,
) -> None:
    """Run notebooks and write their reports.

    A NOTEBOOK is a number (01), a name or a path; with none, all run. -p sets a parameter, and overrides profiles.
    Several targets run one after another, and are then compared.
    """
    from mysqllab.batch.profiles import plan

    names, overrides = _split_arguments(notebooks or [])
    batches = plan(names, profile or [], overrides, target or [], timeout, migrate)

    # Only now, so that a mistake is reported without the wait for papermill.
    from mysqllab.batch.run import run as run_batches

    raise typer.Exit(run_batches(batches, out, resume, fail_on_regression))


@app.command()
def compare(
    runs: Annotated[list[Path], typer.Argument(metavar="DIR DIR...")],
    out: Out = None,
    fail_on_flip: Annotated[bool, typer.Option("--fail-on-flip", help=_FLIP)] = False,
) -> None:
    """Compare run folders. `reference` stands for the shipped run. Needs no server."""
    from mysqllab.batch.compare import compare as compare_folders

    raise typer.Exit(compare_folders(runs, out, fail_on_flip))


@app.command()
def init(folder: Folder) -> None:
    """Copy the notebooks to a folder for editing. Overwrites nothing."""
    from mysqllab.batch.catalog import copy_all

    print("\n".join(copy_all(folder)))
    print(f"Run a copy by its path, as in: mysqllab run {folder / '12_your_own_sql.ipynb'}")


@app.command("list")
def list_notebooks() -> None:
    """Show each notebook's question and parameters."""
    from mysqllab.batch import catalog
    from mysqllab.views.text import shortened

    notebooks = [catalog.read(path) for path in catalog.numbered()]
    for notebook in notebooks:
        print(f"{notebook.name:<33} {notebook.question}")
    for notebook in notebooks:
        print(f"\nThe parameters of {notebook.name}:")
        for parameter in notebook.parameters.values():
            assignment = f"{parameter.name} = {shortened(repr(parameter.default))}"
            print(f"    {assignment:<30} {parameter.comment}")


@app.command()
def doctor(target: Targets = None, profile: Profiles = None) -> None:
    """Say what works on a target, what will be skipped, and why."""
    from mysqllab.batch.doctor import examine
    from mysqllab.batch.profiles import plan

    for batch in plan([], profile or [], [], target or []):
        print(*examine(batch.jobs), sep="\n", end="\n\n")


@app.command()
def clean(target: Targets = None) -> None:
    """Remove the restored dumps kept for reuse and what killed runs left, and undo their changes of settings."""
    from mysqllab.servers import targets

    done = targets.clean(target or [])
    print("\n".join(done) or "Nothing to clean.")
    if any(line.startswith("Could not") for line in done):
        raise typer.Exit(1)


@app.command()
def report(folder: Folder) -> None:
    """Rebuild a run folder's HTML. Needs no server."""
    from mysqllab.batch.report import rebuild

    rebuild(folder)
    print(f"Report: {folder.absolute() / 'index.html'}")


@app.command(context_settings={"ignore_unknown_options": True})
def jupyter(options: Annotated[list[str] | None, typer.Argument(metavar="[JUPYTERLAB OPTIONS]...")] = None) -> None:
    """Open JupyterLab: on the notebooks in a checkout, and otherwise on this folder (see init)."""
    os.environ["JUPYTER_PATH"] = KERNELS
    options = options or []
    command = [sys.executable, "-m", "jupyterlab"]
    names_a_folder = any("root_dir" in option or "notebook-dir" in option for option in options)
    if not INSTALLED and not names_a_folder:
        command.append(f"--ServerApp.root_dir={NOTEBOOKS}")
    if os.geteuid() == 0:
        command.append("--allow-root")
    os.execv(sys.executable, command + options)


def _hide_passwords() -> None:
    """Start again with any URL's password in the environment, so that `ps` does not go on showing it."""
    words = []
    for word in sys.argv[1:]:
        option = "--target=" if word.startswith("--target=") else ""
        words.append(option + without_password(word.removeprefix(option)))
    if words != sys.argv[1:]:
        os.execv(sys.executable, [sys.executable, "-P", "-m", "mysqllab", *words])


def _treat_signals_as_ctrl_c() -> None:
    """Then a run that is terminated, or whose terminal closes, still stops its servers."""
    for stop in (signal.SIGTERM, signal.SIGHUP):
        if signal.getsignal(stop) != signal.SIG_IGN:  # Under nohup, the run is meant to go on.
            signal.signal(stop, signal.default_int_handler)


def _skip_slow_import() -> None:
    """nbformat imports jsonschema, which loads this optional checker of IRIs if it is installed.

    That takes two seconds, and no notebook is checked with it. None in sys.modules makes the import fail.
    """
    sys.modules.setdefault("rfc3987_syntax", None)  # type: ignore[arg-type]


def main() -> None:
    _hide_passwords()
    _skip_slow_import()
    _treat_signals_as_ctrl_c()
    try:
        app(prog_name="mysqllab")
    except LabError as error:
        print(f"mysqllab: {error}", file=sys.stderr)
        sys.exit(2 if isinstance(error, BadInput) else 1)
    except OSError as error:
        cause = f"Cannot use {error.filename or 'a file'!s:.200} ({error.strerror or error})"
        print(f"mysqllab: {cause}. Check the path, and the free space there.", file=sys.stderr)
        is_bad_path = error.errno in (errno.ENAMETOOLONG, errno.EACCES, errno.ELOOP)
        sys.exit(2 if is_bad_path else 1)
