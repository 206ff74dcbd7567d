"""Programs that labs wrote against an earlier release must go on working.

`examples/` here is a copy from commit 8ddbffc. If one fails, mend the package, never the copy.
"""

import json
import os
import subprocess
import sys
import tomllib
from pathlib import Path

import pytest

from qubitune import Lab

RELEASED = Path(__file__).parent / "examples"


def test_the_task_commits_its_own_parameter(tmp_path):
    options = {"task_folders": [RELEASED / "tasks"], "state": tmp_path, "use_ray": False}
    with Lab("twin-16", **options) as lab:
        report = lab.run(RELEASED / "linearity.yaml", "0", quiet=True)
    assert report.qubits["0"].committed["drive_linearity"] == pytest.approx(1, abs=0.02)


def test_the_campaign_calibrates_both_groups(tmp_path):
    with Lab(RELEASED / "chip.yaml", state=tmp_path, use_ray=False) as lab:
        report = lab.run(RELEASED / "campaign.yaml", quiet=True)
        assert (report.needs_a_person, lab.wrong_commits(report)) == ({}, [])
    daily = {"qubit_frequency", "t2_star", "control_amplitude", "hpi_amplitude"}
    whole = daily | {"drag_pi_amplitude", "t1", "average_readout_fidelity", "average_gate_fidelity"}
    for qubit in range(8):
        assert report.qubits[str(qubit)].committed.keys() >= (whole if qubit < 4 else daily)


def test_the_backend_passes_the_check_and_its_qubit_is_found(tmp_path):
    backend = RELEASED / "backend"
    project = tomllib.loads((backend / "pyproject.toml").read_text())["project"]
    ((name, value),) = project["entry-points"]["qubitune.backends"].items()
    (record := tmp_path / "qubitune_desk-0.dist-info").mkdir()
    (record / "METADATA").write_text("Name: qubitune-desk\n")
    (record / "entry_points.txt").write_text(f"[qubitune.backends]\n{name} = {value}\n")

    def command(*words):
        # In a process of its own, since today's example has a module of the same name.
        path = os.pathsep.join(map(str, [tmp_path, backend, Path(__file__).parents[2]]))
        options = ["--chip", backend / "chip.yaml", "--targets", "0", "--json"]
        printed = subprocess.check_output(
            [sys.executable, "-m", "qubitune", *words, *options],
            cwd=tmp_path,
            env=os.environ | {"PYTHONPATH": path},
        )
        return json.loads(printed)

    assert command("check-backend")["passed"]
    found = command("run", RELEASED / "frequency.yaml", "--no-ray")["qubits"]["0"]["committed"]
    # Its qubit is 1 MHz above the design, and turns at 0.13 GHz for a full amplitude.
    assert found["qubit_frequency"] == pytest.approx(5.001, abs=50e-6)
    assert found["control_amplitude"] == pytest.approx(0.0125 / 0.13, rel=0.02)
