import os
import shutil
import tempfile
import uuid
from contextlib import ExitStack
from pathlib import Path

import pytest

# The matrices are tiny; threads only slow them down. This must precede numpy's import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")

_MEMORY = Path("/dev/shm")
_ROOM_BYTES = 4 * 2**30  # Ray and Chromium need some too.


def pytest_addoption(parser):
    parser.addoption(
        "--in-memory",
        action="store_true",
        help=f"Keep temporary files in {_MEMORY}, if it has room, and remove them at the end.",
    )


@pytest.hookimpl(tryfirst=True)
def pytest_configure(config):
    """A campaign syncs thousands of times, and on a disk each sync waits for milliseconds."""
    if config.option.in_memory and not config.option.basetemp and _memory_will_do():
        config.option.basetemp = folder = tempfile.mkdtemp(dir=_MEMORY)
        config.add_cleanup(lambda: shutil.rmtree(folder, ignore_errors=True))


def _memory_will_do():
    """A container's is often small, and may refuse to run the tests' Git hooks."""
    return (
        os.access(_MEMORY, os.W_OK)
        and shutil.disk_usage(_MEMORY).free > _ROOM_BYTES
        and not os.statvfs(_MEMORY).f_flag & os.ST_NOEXEC
    )


@pytest.fixture(scope="session", autouse=True)
def _hardware_directories(tmp_path_factory):
    """No test shares a device lock with the machine, or leaves a quarantine on it."""
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("QUBITUNE_HARDWARE_DIRECTORY", str(tmp_path_factory.mktemp("hardware")))
        yield


@pytest.fixture(autouse=True)
def hardware_directory(_hardware_directories, monkeypatch):
    own = Path(os.environ["QUBITUNE_HARDWARE_DIRECTORY"], uuid.uuid4().hex)
    monkeypatch.setenv("QUBITUNE_HARDWARE_DIRECTORY", str(own))
    return own


@pytest.fixture
def script():
    from tests.support.scripted import SCRIPT

    SCRIPT.reset()
    yield SCRIPT
    SCRIPT.gate.set()


@pytest.fixture
def make_rig(tmp_path, script):
    from tests.support.rig import Rig

    rigs = []

    def make(chip=None, **options):
        rigs.append(Rig(tmp_path / "state", chip, **options))
        return rigs[-1]

    yield make
    script.gate.set()
    for rig in rigs:
        rig.stop()


@pytest.fixture
def rig(make_rig):
    return make_rig()


@pytest.fixture(scope="session")
def shared_ray(tmp_path_factory):
    """One private Ray for all tests. A `Lab` in this process uses it and leaves it running."""
    from qubitune.actors.local_ray import environment, local_ray

    here = Path(__file__).parent
    plugins = {"PYTHONPATH": os.pathsep.join(map(str, [here.parent, here / "support/plugins"]))}
    with ExitStack() as stack:
        with environment(plugins):
            dashboard = stack.enter_context(local_ray(tmp_path_factory.mktemp("ray")))
        yield dashboard


@pytest.fixture
def make_redis(tmp_path_factory):
    from tests.support import redis_server

    if not redis_server.INSTALLED and os.environ.get("CI") != "true":
        pytest.skip("redis-server is not installed")
    servers = []

    def make(*settings):
        servers.append(redis_server.RedisServer(tmp_path_factory.mktemp("redis"), *settings))
        return servers[-1]

    yield make
    for server in servers:
        server.kill()
