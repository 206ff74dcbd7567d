import shutil

import pytest

from tests.engine.records.folders import LabRepository


@pytest.fixture(autouse=True)
def _own_git_settings(monkeypatch):
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
    monkeypatch.setenv("GIT_CONFIG_SYSTEM", "/dev/null")


@pytest.fixture(scope="session")
def _repositories(tmp_path_factory):
    root = tmp_path_factory.mktemp("repositories")
    with pytest.MonkeyPatch.context() as patch:
        patch.setenv("GIT_CONFIG_GLOBAL", "/dev/null")
        patch.setenv("GIT_CONFIG_SYSTEM", "/dev/null")
        LabRepository.create(root)
    return root


@pytest.fixture
def lab(_repositories, tmp_path):
    return LabRepository(shutil.copytree(_repositories, tmp_path / "git"))


@pytest.fixture
def commit(rig, script):
    """Commits 5.01 GHz on qubit 0, or what it is told to."""
    from tests.support.scripted import success

    rig.open()

    def make(qubit="0", frequency=5.01):
        script.then(success(qubit_frequency=frequency), qubit=qubit)
        return rig.commit(rig.measure(qid=qubit))

    return make


@pytest.fixture
def records(rig):
    from qubitune.api.python.records import Records

    return Records(state=rig.lab.storage.directory)
