import numpy as np
import pytest

from qubitune.api.python.lab import Lab
from qubitune.api.setup.chip_file import load_chip
from qubitune.hardware.program import Measure, Play, Program, Shape, Sweep, Wait, waveform


def contents(folder):
    return {path: path.read_bytes() for path in folder.rglob("*") if path.is_file()}


@pytest.fixture
def driver(quel, qubex_folder):
    _, driver = load_chip(qubex_folder)
    driver.connect()
    yield driver
    driver.close()


def test_two_qubits_tune_up_in_one_campaign(quel, qubex_folder, tmp_path, monkeypatch):
    monkeypatch.chdir(qubex_folder)
    before = contents(qubex_folder)
    with Lab(qubex_folder, state=tmp_path / "state", use_ray=False) as lab:
        report = lab.run("tuneup", "0,12", yes=True, quiet=True).to_json()

    for target, label in (("0", "Q00"), ("12", "Q12")):
        outcome, true = report["qubits"][target], quel.qubits[label]
        assert outcome["transition"] == "pass", outcome["reason"]
        found = outcome["committed"]
        assert found["qubit_frequency"] == pytest.approx(true.frequency_ghz, abs=50e-6)
        square = 0.0125 / true.rabi_ghz_per_amplitude
        assert found["control_amplitude"] == pytest.approx(square, rel=0.02)
        # A flat top of 32 ns has the area of 20 ns, which is a quarter turn at 12.5 MHz.
        assert found["hpi_amplitude"] == pytest.approx(square, rel=0.005)
        assert found["t1"] == pytest.approx(true.t1_ns / 1e3, rel=0.15)
        assert found["t2_echo"] == pytest.approx(true.t2_ns / 1e3, rel=0.15)
        assert found["t2_star"] == pytest.approx(true.t2_ns / 1e3, rel=0.15)
        # Clouds five sigma apart are told apart 99.4 % of the time.
        assert found["average_readout_fidelity"] == pytest.approx(0.993, abs=0.01)
    assert any({"Q00", "Q12"} <= set(each.fixed_timelines) for each in quel.payloads)
    assert contents(qubex_folder) == before


def test_qubex_uploads_the_program_and_keeps_its_settings(quel, driver):
    def settings():
        lab = driver.experiment
        return {k: t.frequency for k, t in lab.targets.items()}, dict(lab.params.readout_amplitude)

    before = settings()
    drag = Play(8.07, 0.3, 16.0, Shape.GAUSSIAN, phase_rad=1.0, beta=0.4)
    long = Program((Sweep((drag, Wait(100.0), drag), Measure(10.131, 0.07, 512.0)),), 5, 2e4)
    bare = Program((Sweep((), Measure(10.142, 0.05, 512.0)),), 3, 3e4, single_shot=True)
    readings = driver.run({"0": long, "12": bare})

    assert [readings["0"][0].shape, readings["12"][0].shape] == [(1,), (1, 3)]
    (payload,) = quel.payloads
    lines = payload.fixed_timelines
    assert (payload.n_iterations, payload.shot_interval_ns) == (5, 3e4)
    hertz = {label: lines[label].frequency_hz for label in ("Q00", "RQ00", "RQ12")}
    assert hertz == pytest.approx({"Q00": 8.07e9, "RQ00": 10.131e9, "RQ12": 10.142e9})
    first, second = lines["Q00"].events
    assert second.start_offset_ns - first.start_offset_ns == pytest.approx(116)
    played = payload.waveform_library[first.waveform_name].iq_array * first.gain
    wanted = 0.3 * np.exp(1j) * waveform(Shape.GAUSSIAN, 16.0, 0.4, 40)
    assert played * np.exp(1j * np.radians(first.phase_offset_deg)) == pytest.approx(wanted)
    assert settings() == before


def test_our_drag_is_qubexs_own(driver):
    from qubex.pulse import Drag

    theirs = Drag(duration=16, amplitude=1, beta=0.5).values
    assert theirs == pytest.approx(waveform(Shape.GAUSSIAN, 16.0, 0.5, 40), abs=0.005)


def test_a_qubit_without_frequencies_fails_alone(quel, qubex_folder):
    for name in ("qubit_frequency", "control_frequency"):
        path = qubex_folder / "params/demo16" / f"{name}.yaml"
        path.write_text(path.read_text().replace("  Q01: 8.96\n", ""))
    _, driver = load_chip(qubex_folder)
    driver.connect()
    program = Program((Sweep((), Measure(10.14, 0.1, 384.0)),), 4)
    outcomes = driver.run({"1": program, "12": program})
    driver.close()
    assert "no channel" in str(outcomes["1"])
    assert outcomes["12"][0].shape == (1,)


def test_reconfiguring_pushes_only_the_qubits_boxes_and_never_prompts(driver, monkeypatch):
    pushed = []
    manager = type(driver.experiment.system_manager)
    monkeypatch.setattr(
        manager, "_sync_experiment_system_to_hardware", lambda _, boxes, **__: pushed.extend(boxes)
    )
    monkeypatch.setattr(manager, "_supports_box_settings_cache_sync", lambda _: False)
    driver.reconfigure("12", "ge")
    assert [box.id for box in pushed] == ["UNIT2A"]


def test_qubex_keeps_our_conventions(quel, qubex_folder, cli):
    status, report = cli("check-backend", "--chip", qubex_folder, "--targets", "0,12", "--yes")
    assert status == 0, report
    assert {"sign of detuning", "sign of phase", "together"} <= {
        c["name"] for c in report["checks"]
    }
