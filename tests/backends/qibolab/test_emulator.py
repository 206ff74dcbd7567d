import json
import shutil

import pytest

from qubitune.api.setup.chip_file import load_chip


def transfers(folder):
    """What the platform's own RX does to each qubit, played by Qibolab alone."""
    from qibolab import AveragingMode, PulseSequence

    platform = load_chip(folder / "chip.yaml")[1].platform
    found = []
    for natives in platform.natives.single_qubit.values():
        sequence = PulseSequence(natives.RX()) | natives.MZ()
        (excited,) = platform.execute([sequence], averaging_mode=AveragingMode.CYCLIC).values()
        found.append(float(excited))
    return found


def test_both_qubits_tune_up_and_the_platform_then_plays_a_pi_pulse(emulator_folder, cli):
    chip, file = emulator_folder / "chip.yaml", emulator_folder / "emulator/parameters.json"
    before = file.read_bytes()
    top = json.loads(before)
    configs = top["configs"]
    start = load_chip(chip)[1].initial_values()
    assert max(transfers(emulator_folder)) < 0.95

    status, report = cli("run", emulator_folder / "quick.yaml", "--chip", chip, "--no-ray")
    assert (status, report["simulated"]) == (0, True)
    assert file.read_bytes() == before
    for target, way in (("0", 1), ("1", -1)):
        true = configs["hamiltonian"]["qubits"][target]
        true_ghz, square = (
            true["frequency"] / 1e9,
            12.5e6 / configs[f"{target}/drive"]["rabi_frequency"],
        )
        assert start[target]["qubit_frequency"] == pytest.approx(true_ghz + way * 0.003)
        assert start[target]["control_amplitude"] / square == pytest.approx(1 + way * 0.1, abs=1e-3)
        found = report["qubits"][target]["committed"]
        assert found["qubit_frequency"] == pytest.approx(true_ghz, abs=50e-6)
        assert found["control_amplitude"] == pytest.approx(square, rel=0.02)
        # The platform's own Gaussian of 40 ns has the area of 19.80 ns.
        assert found["drag_pi_amplitude"] == pytest.approx(square * 40 / 19.80, rel=0.005)
        assert found["t1"] == pytest.approx(true["t1"]["0-1"] / 1e3, rel=0.05)
        configs[f"{target}/drive"]["frequency"] = true["frequency"]
        top["native_gates"]["single_qubit"][target]["RX"][0][1]["amplitude"] = square * 40 / 19.80

    moved = shutil.copytree(emulator_folder, emulator_folder.with_name("moved") / "lab")
    assert cli("apply", "--chip", moved / "chip.yaml")[0] == 0
    assert file.read_bytes() == before
    # Decay within the pulse takes 3 %, so the measure is a pulse of the true values.
    file.write_text(json.dumps(top))
    assert transfers(moved) == pytest.approx(transfers(emulator_folder), abs=0.006)
    assert min(transfers(emulator_folder)) > 0.96


def test_the_emulator_keeps_our_conventions(emulator_folder, cli):
    status, report = cli("check-backend", "--chip", emulator_folder / "chip.yaml", "--targets", "1")
    assert status == 0, report
    assert {"sign of detuning", "sign of phase", "units"} <= {c["name"] for c in report["checks"]}
