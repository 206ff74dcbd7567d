import importlib
import json
import shutil
import socket
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from qubitune.api.cli.main import app
from qubitune.model.documents import Document

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(_, address):
        pytest.fail(f"something tried to reach {address}")

    monkeypatch.setattr(socket.socket, "connect", refuse)


@pytest.fixture
def qubex_folder(tmp_path):
    return Path(shutil.copytree(EXAMPLES / "qubex", tmp_path / "lab"))


@pytest.fixture
def emulator_folder(tmp_path):
    pytest.importorskip("qibolab")
    return Path(shutil.copytree(EXAMPLES / "qibolab", tmp_path / "lab"))


@pytest.fixture
def quel(monkeypatch):
    """Qubex with two simulated qubits as its controller. Its connection code never runs."""
    qubex = pytest.importorskip("qubex")
    from qubex.backend.quel3 import Quel3BackendController

    from tests.backends.quel import Controller, Qubit

    controller = Controller(
        {
            "Q00": Qubit(8.0612, 0.0125 / 0.054, 90e3, 30e3, 10.13, 0.1),
            "Q12": Qubit(8.1082, 0.0125 / 0.073, 14e3, 9e3, 10.14, 0.12),
        }
    )
    monkeypatch.setattr(qubex.Experiment, "connect", lambda _: None)
    monkeypatch.setattr(qubex.Experiment, "disconnect", lambda _: None)
    monkeypatch.setattr(Quel3BackendController, "execute_sync", controller.execute_sync)
    return controller


@pytest.fixture
def desk(tmp_path, monkeypatch):
    """The example backend's class, found through the entry point that its project declares."""
    project = tomllib.loads((EXAMPLES / "backend/pyproject.toml").read_text())["project"]
    ((name, value),) = project["entry-points"]["qubitune.backends"].items()
    record = tmp_path / "site/qubitune_desk-0.dist-info"
    record.mkdir(parents=True)
    (record / "METADATA").write_text("Name: qubitune-desk\n")
    (record / "entry_points.txt").write_text(f"[qubitune.backends]\n{name} = {value}\n")
    monkeypatch.syspath_prepend(record.parent)
    monkeypatch.syspath_prepend(EXAMPLES / "backend")
    return importlib.import_module("desk").Desk


@pytest.fixture
def desk_chip(desk):
    return Document.read(EXAMPLES / "backend/chip.yaml").data


@pytest.fixture
def cli(tmp_path):
    """Runs a command with --json, and returns its exit status and its document."""

    def run(*words, answer=None):
        words = [*map(str, words), "--json", "--state", str(tmp_path / "state")]
        result = CliRunner().invoke(app, words, input=answer, catch_exceptions=False)
        return result.exit_code, json.loads(result.stdout.splitlines()[-1])

    return run
