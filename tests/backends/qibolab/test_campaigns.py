"""Whole plans through Qibolab's Qblox driver, on simulated qubits."""

import json
import math

import pytest

from qubitune.api.setup.chip_file import load_chip
from tests.backends.probing import assert_the_probe_agrees_with_a_tuneup

qibolab = pytest.importorskip("qibolab")
pytest.importorskip("qblox_instruments")

from tests.backends.qibolab.campaigns import run_plan  # noqa: E402
from tests.backends.qibolab.simulated_lab import simulated_lab  # noqa: E402


def assert_passes(outcome):
    assert outcome.report.qubits and not outcome.report.needs_a_person
    assert (outcome.unplayed, outcome.wrong) == ([], {})


def own_rx(lab, target):
    """What reaches the qubit when Qibolab alone plays the RX of the platform's files."""
    platform = load_chip(lab.folder)[1].platform
    natives = platform.natives.single_qubit[int(target)]
    platform.connect()
    platform.execute([natives.RX() | natives.MZ()], averaging_mode=qibolab.AveragingMode.CYCLIC)
    platform.disconnect()
    (burst,) = lab.uploads[-1].bursts[target]
    return burst


def test_two_qubits_tune_up_together_and_the_lab_then_plays_their_gates(lab, tmp_path, cli):
    targets = ["0", "2"]
    assert all(lab.chip.wrong_gate(t, own_rx(lab, t), math.pi) for t in targets)
    before = (lab.folder / "parameters.json").read_bytes()
    outcome = run_plan(lab, "tuneup", targets, tmp_path / "state")
    assert_passes(outcome)
    assert any(len(upload.probes) == 2 for upload in lab.uploads)
    assert (lab.folder / "parameters.json").read_bytes() == before

    assert cli("apply", "--chip", lab.folder)[0] == 0
    for target, length_ns in zip(targets, (40, 32), strict=True):
        burst = own_rx(lab, target)
        assert (len(burst.samples), lab.chip.wrong_gate(target, burst, math.pi)) == (length_ns, [])


def test_the_drift_probe_plays(lab, tmp_path):
    assert_the_probe_agrees_with_a_tuneup(lab.folder, "2", tmp_path / "state")


def test_bringup_moves_an_oscillator_to_the_1_2_line_and_back(lab, tmp_path):
    outcome = run_plan(lab, "bringup", "2", tmp_path / "state")
    assert_passes(outcome)
    assert "anharmonicity" in outcome.report.qubits["2"].committed
    assert lab.oscillators_ghz["2/drive"] > {6.3}
    assert lab.uploads[-1].oscillators_ghz["2/drive"] == 6.3


@pytest.mark.parametrize(
    ("gates", "task", "envelope", "area"),
    [
        ("drag", "CreateDRAGPIPulse", {"kind": "rectangular"}, 0.6),
        ("flat_top", "CreatePIPulse", {"kind": "gaussian", "rel_sigma": 0.25}, 1.0),
    ],
)
def test_a_revert_never_writes_an_estimate_as_the_labs_gate(
    lab, tmp_path, cli, gates, task, envelope, area
):
    file, chip, plan = (
        lab.folder / "parameters.json",
        tmp_path / "chip.json",
        tmp_path / "plan.json",
    )

    def held():
        top = json.loads(file.read_text())
        return top, top["configs"]["2/drive"], top["native_gates"]["single_qubit"]["2"]["RX"][0][1]

    top, first_drive, first_rx = held()
    first_rx |= {"envelope": envelope, "amplitude": area * first_rx["amplitude"]}
    file.write_text(json.dumps(top, indent=4))
    options = {"folder": str(lab.folder), "gates": gates}
    chip.write_text(json.dumps({"backend": {"name": "qibolab", "options": options}}))
    ramsey = {"candidates": ["qubit_frequency"], "run_parameters": {"frequency_only": True}}
    nodes = [{"task": "CheckRamsey", **ramsey}, {"task": task}]
    plan.write_text(json.dumps({"name": "gate", "nodes": nodes}))
    assert cli("run", plan, "--chip", chip, "--targets", "2", "--yes", "--no-ray")[0] == 0
    assert cli("apply")[0] == 0
    _, drive, calibrated = held()
    assert drive != first_drive and calibrated["envelope"]["kind"] == "custom"

    assert cli("params", "revert", "2", "--to", "1")[0] == 0
    status, answer = cli("apply", "--stored")
    assert status == 0 and "only an estimate" in json.dumps(answer)
    assert held()[1:] == (first_drive, calibrated)


def test_the_backend_keeps_our_conventions(lab, cli):
    _, report = cli("check-backend", "--chip", lab.folder, "--yes")
    # The cost is a wall time, of which most here is the stand-in's.
    checks = {(c["name"], c["passed"]) for c in report["checks"] if c["name"] != "cost"}
    assert all(passed for _, passed in checks), report
    assert {"shot order", "sign of detuning", "sign of phase", "together"} <= dict(checks).keys()


def test_a_public_platform_validates_and_tunes_up_as_it_is(public_platform, tmp_path, cli):
    for plan in ("tuneup", "bringup"):
        assert cli("validate", plan, "--chip", public_platform)[0] == 0
    natives = json.loads((public_platform / "parameters.json").read_text())["native_gates"]
    ((_, readout),) = natives["single_qubit"]["2"]["MZ"]
    with simulated_lab(tmp_path / "simulated", public_platform, seed=1) as lab:
        outcome = run_plan(lab, "tuneup", "2", tmp_path / "state")
    assert_passes(outcome)
    assert outcome.report.qubits["2"].committed["drag_pi_length"] == 40
    probes = {probe.duration_ns for upload in lab.uploads for probe in upload.probes["2"]}
    windows = {length_ns for upload in lab.uploads for _, length_ns in upload.windows["2"]}
    # Only the thermal population is read for longer, with a window that grows as much.
    usual_ns, long_ns = sorted(probes)
    assert usual_ns == readout["probe"]["duration"]
    window_ns = readout["acquisition"]["duration"]
    assert sorted(windows) == pytest.approx([window_ns, window_ns + long_ns - usual_ns], abs=4)
    # Catches a backend that stops batching. A benchmark judges the median qubit's time.
    assert outcome.uploads < 4 * len(outcome.report.qubits["2"].jobs)


@pytest.mark.parametrize("plan", ["couplings", "full"])
def test_a_plan_for_couplings_is_refused_before_anything_plays(lab, cli, tmp_path, plan):
    backend, chip = {"name": "qibolab", "options": {"folder": str(lab.folder)}}, tmp_path / "c.yaml"
    chip.write_text(json.dumps({"backend": backend, "couplings": [[0, 2]]}))
    status, refusal = cli("run", plan, "--chip", chip, "--yes", "--no-ray")
    assert status == 2 and not lab.uploads
    assert "for a CZ, give `flux_range` in the chip file" in str(refusal)
    assert cli("validate", "tuneup", "--chip", chip)[0] == 0
    assert cli("validate", "full", "--chip", chip, "--targets", "0")[0] == 0
