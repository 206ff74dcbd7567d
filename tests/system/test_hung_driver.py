"""The process ends, with the right status and message, whatever its driver does."""

import json
import os
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from qubitune import Client
from tests.api.rest.harness import until
from tests.support.faulty import RABI, faulty_chip

ROOT = Path(__file__).parents[2]
COMMAND = "-m", "qubitune"
CHIP = "--chip", "chip.yaml"
RUN = *COMMAND, "run", "plan.yaml", *CHIP, "--yes", "--no-ray"
CHECK = *COMMAND, "check-backend", *CHIP, "--yes"
SERVE = *COMMAND, "serve", *CHIP, "--port", "0", "--no-ray"
SCRIPT = """
from qubitune import Lab
print(Lab("chip.yaml", use_ray=False).run("plan.yaml", yes=True).qubits["0"].reason)
"""


@pytest.fixture
def start(tmp_path):
    started = []

    def start(words, **options):
        (tmp_path / "chip.yaml").write_text(json.dumps(faulty_chip(timeout_s=2, **options)))
        (tmp_path / "plan.yaml").write_text(json.dumps(RABI))
        paths = {"PYTHONPATH": f"{ROOT}:{ROOT / 'tests/support/plugins'}", "COLUMNS": "500"}
        pipes = {"stdout": subprocess.PIPE, "stderr": subprocess.STDOUT, "text": True}
        started.append(
            subprocess.Popen(
                [sys.executable, *words], cwd=tmp_path, env=os.environ | paths, **pipes
            )
        )
        return started[-1]

    yield start
    for process in started:
        process.kill()


def ending(process):
    said = process.communicate(timeout=90)[0]
    assert "Traceback" not in said, said
    return process.returncode, said


@pytest.mark.parametrize(
    ("words", "during", "fails", "status", "message"),
    [
        (RUN, "run", "hang", 3, "it hung"),
        (RUN, "run", "hang at exit too", 3, "it hung"),
        (RUN, "run", "exit", 3, "tried to end the process"),
        (RUN, "close", "hang", 0, "1 of 1 qubits passed"),
        (CHECK, "connect", "hang", 1, "could not connect: TimeoutError: it hung"),
        (SERVE, "connect", "hang", 1, "could not connect: TimeoutError: it hung"),
        (("-c", SCRIPT), "run", "hang", 0, "it hung"),
    ],
)
def test_the_process_ends(start, words, during, fails, status, message):
    found, said = ending(start(words, during=during, fails=fails))
    assert (found, message in said) == (status, True), said


def test_a_server_stops_after_its_driver_has_hung(start, tmp_path, monkeypatch):
    server = start(SERVE, during="run", fails="hang")
    monkeypatch.chdir(tmp_path)
    until((tmp_path / ".qubitune/server.url").exists, timeout_s=90)
    with Client() as client:
        assert "it hung" in client.run(RABI, yes=True, quiet=True).qubits["0"].reason
        assert client.status().hardware_quiet is False
    server.send_signal(signal.SIGTERM)
    assert ending(server)[0] == 0
