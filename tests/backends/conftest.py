import importlib
import json
import socket
import tomllib
from pathlib import Path

import pytest
from typer.testing import CliRunner

from qubitune.api.cli.main import app
from qubitune.model.reading.documents import Document

EXAMPLES = Path(__file__).parents[2] / "examples"


@pytest.fixture(autouse=True)
def no_network(monkeypatch):
    def refuse(_, address):
        pytest.fail(f"something tried to reach {address}")

    monkeypatch.setattr(socket.socket, "connect", refuse)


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
