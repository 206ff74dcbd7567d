import shutil
from contextlib import ExitStack
from pathlib import Path

import pytest

from qubitune.api.setup.chip_file import load_chip

EXAMPLE = Path(__file__).parents[3] / "examples/qubex"


@pytest.fixture
def qubex_folder(tmp_path):
    return Path(shutil.copytree(EXAMPLE, tmp_path / "lab"))


@pytest.fixture(params=["quel1", "quel3"])
def family(request):
    return request.param


@pytest.fixture
def exits():
    with ExitStack() as stack:
        yield stack


@pytest.fixture
def make_lab(exits, tmp_path, monkeypatch):
    for library in ("qubex", "qxdriver_quel1", "quelware_client"):
        pytest.importorskip(library)
    from tests.backends.qubex.stand_ins.simulated_lab import simulated_lab

    monkeypatch.chdir(tmp_path)
    return lambda family, seed=0, **options: exits.enter_context(
        simulated_lab(tmp_path / "lab", family, seed, **options)
    )


@pytest.fixture(params=["quel1", "quel1-riken8", "quel3"])
def lab(request, make_lab):
    family, _, box = request.param.partition("-")
    return make_lab(family, riken8=bool(box))


@pytest.fixture
def connect(exits):
    def connected(lab, **options):
        backend = {"name": "qubex", "options": {"folder": str(lab.folder), **options}}
        _, driver = load_chip({"backend": backend})
        driver.connect()
        exits.callback(driver.close)
        return driver

    return connected


@pytest.fixture
def driver(lab, connect):
    return connect(lab)
