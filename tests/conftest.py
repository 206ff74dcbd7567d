import os

import pytest

# The matrices are tiny; threads only slow them down. This must precede numpy's import.
os.environ.setdefault("OPENBLAS_NUM_THREADS", "1")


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
    from qubitune.actors.local_ray import local_ray

    with local_ray(tmp_path_factory.mktemp("ray")) as dashboard:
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
