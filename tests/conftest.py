import fcntl
import os
import shutil
import signal
import subprocess
from pathlib import Path
from tempfile import TemporaryDirectory

import pytest
from hypothesis import HealthCheck, settings
from support import MANAGED, PASSWORD, ROOT, running

from mysqllab import Lab
from mysqllab.servers.cache import CAP_VARIABLE
from mysqllab.servers.local import TEMPLATES_VARIABLE
from mysqllab.servers.workspace import sweep

MEMORY = Path("/dev/shm")

settings.register_profile(
    "quick", max_examples=60, derandomize=True, deadline=None, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("quick")
# A shell starts background commands with SIGINT ignored, and the tests of Ctrl-C would then wait for ever.
signal.signal(signal.SIGINT, signal.default_int_handler)


def folder_for_servers():
    """Most tests do not care what a sync costs, so where there is room, their servers keep their files in memory."""
    has_room = MEMORY.is_dir() and shutil.disk_usage(MEMORY).free > 8 * 2**30
    return TemporaryDirectory(prefix="tests-", dir=MEMORY if has_room else None)


def pytest_configure(config):
    config.option.loadscopereorder = False  # xdist would start with the groups that have the most tests.
    if TEMPLATES_VARIABLE not in os.environ:  # The workers inherit it, and so share their templates.
        templates = folder_for_servers()
        config.add_cleanup(templates.cleanup)
        os.environ[TEMPLATES_VARIABLE] = templates.name


def pytest_xdist_auto_num_workers(config):
    """Tests with a server often wait for it, so a third worker fills two cores. Unit tests do not wait."""
    if all("unit" in Path(argument).parts for argument in config.args):
        return 2
    return 3


def pytest_collection_modifyitems(items):
    """Group the tests for the workers, and hand out the longest first, so that none is left over at the end.

    The tests of a file share its servers, and so stay together. Those in the top folder run notebooks, and share
    nothing. A test marked `alone` waits for the other workers' tests to end, so it comes last, among short ones.
    """

    def turn(item):
        if item.get_closest_marker("alone"):
            return 3
        return {"tests": 0, "integration": 1, "unit": 2}[item.path.parent.name]

    for item in items:
        if item.get_closest_marker("alone"):
            item.add_marker(pytest.mark.xdist_group("alone"))
        elif item.path.parent.name != "tests":
            item.add_marker(pytest.mark.xdist_group(f"{item.path.parent.name}-{item.path.stem}"))
    items.sort(key=turn)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_protocol(item):
    """Tests run side by side, but for those marked `alone`. The gate keeps others from overtaking one of those."""
    if not hasattr(item.config, "workerinput"):
        return (yield)
    shared = Path(item.config.option.basetemp).parent
    with (shared / "gate").open("a") as gate, (shared / "cores").open("a") as cores:
        fcntl.flock(gate, fcntl.LOCK_EX)
        fcntl.flock(cores, fcntl.LOCK_EX if item.get_closest_marker("alone") else fcntl.LOCK_SH)
        fcntl.flock(gate, fcntl.LOCK_UN)
        try:
            return (yield)
        finally:
            fcntl.flock(cores, fcntl.LOCK_UN)


@pytest.fixture(scope="session", autouse=True)
def private_folders(tmp_path_factory):
    """Keeps the tests' servers and results apart from the user's."""
    before = os.getcwd()  # noqa: PTH109
    os.chdir(tmp_path_factory.mktemp("cwd"))
    with folder_for_servers() as folder:
        os.environ["MYSQLLAB_HOME"] = folder
        os.environ.pop("MYSQL_PWD", None)
        os.environ[CAP_VARIABLE] = "0"  # Otherwise it would depend on the time that a restore takes whether it is kept.
        yield
        sweep()
    os.chdir(before)


@pytest.fixture(scope="module", autouse=True)
def disk_where_needed(request, private_folders, tmp_path_factory):
    """A file whose `pytestmark` is `on_disk` gets servers whose syncs are real."""
    with pytest.MonkeyPatch.context() as patch:
        if request.node.get_closest_marker("on_disk"):
            patch.setenv("MYSQLLAB_HOME", str(tmp_path_factory.mktemp("home")))
        yield


@pytest.fixture
def home(tmp_path, monkeypatch):
    monkeypatch.setenv("MYSQLLAB_HOME", str(tmp_path / "home"))
    return tmp_path / "home"


@pytest.fixture
def password(monkeypatch):
    monkeypatch.setenv("MYSQL_PWD", PASSWORD)


@pytest.fixture(scope="module")
def lab():
    with Lab.open(rounds=3) as opened:
        yield opened


@pytest.fixture(scope="session")
def host(private_folders):
    """A server of ours that tests reach by URL, as if it were someone else's."""
    with running() as server:
        yield server


@pytest.fixture(scope="session")
def managed(private_folders):
    with running(options=MANAGED) as server:
        yield server


@pytest.fixture(scope="session")
def image():
    if not shutil.which("docker") or subprocess.run(["docker", "info"], capture_output=True).returncode:
        pytest.skip("no Docker engine answers `docker info`")
    built = subprocess.run([ROOT / "tests/image/build"], stdout=subprocess.PIPE, text=True, check=True)
    return built.stdout.split()[-1]
