import os
import shutil
from pathlib import Path

import pytest

from qubitune.api.setup.chip_file import load_chip

EXAMPLE = Path(__file__).parents[3] / "examples/qibolab"
PUBLIC_PLATFORMS = ("qw5q_platinum", "tuna5")


@pytest.fixture
def emulator_folder(tmp_path):
    """Before 0.2.17 the emulator imports Qibo, which its extra does not install."""
    pytest.importorskip("qibolab.instruments.emulator")
    return Path(shutil.copytree(EXAMPLE, tmp_path / "lab"))


@pytest.fixture(params=PUBLIC_PLATFORMS)
def public_platform(request, tmp_path):
    """A copy of a real lab's folder."""
    qibolab = pytest.importorskip("qibolab")
    pytest.importorskip("qblox_instruments")
    folder = Path(os.environ.get("QUBITUNE_PLATFORMS", "")) / request.param
    if not (folder / "platform.py").is_file():
        pytest.skip("QUBITUNE_PLATFORMS does not hold the public platforms")
    if not hasattr(qibolab, "IqMixerConfig"):
        pytest.skip("the public platforms are of Qibolab 0.2.16 and older")
    return Path(shutil.copytree(folder, tmp_path / "public" / request.param))


@pytest.fixture
def qblox_platform(tmp_path):
    pytest.importorskip("qibolab")
    pytest.importorskip("qblox_instruments")
    from tests.backends.qibolab.qblox_platform import write_platform

    return write_platform(tmp_path / "small")


@pytest.fixture
def lab(qblox_platform, tmp_path):
    from tests.backends.qibolab.simulated_lab import simulated_lab

    with simulated_lab(tmp_path / "simulated", qblox_platform, seed=0) as simulated:
        yield simulated


@pytest.fixture
def driver(lab):
    """Connected to the simulated lab."""
    from tests.backends.qibolab.qblox_platform import chip_of

    _, backend = load_chip(chip_of(lab.targets, folder=str(lab.folder)))
    backend.connect()
    yield backend
    backend.close()
