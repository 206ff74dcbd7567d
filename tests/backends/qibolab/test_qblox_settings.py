"""What the cluster is left with: the lab's pulses, biases and oscillators, also after an error."""

import json
from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Measure, Play, Program, Shape, Sweep
from qubitune.hardware.splitting import run_within_limits
from tests.backends.qibolab.echo import TOLERANCE, echo, echo_of

qibolab = pytest.importorskip("qibolab")

from tests.backends.qibolab.qblox_platform import FLIGHT_NS, QUBITS  # noqa: E402

READ, FLIP = Measure(7.1, 0.08, 450.0), Play(5.1, 0.1, 40.0)
PLAIN = Program((Sweep((FLIP,), READ),), 2)
FAR = Program((Sweep((Play(np.linspace(4.3, 6.2, 20), 0.1, 40.0),), READ),), 2, retunes=True)


def test_our_gate_and_readout_are_the_labs_own_and_so_is_the_iq(lab, driver):
    lab.chip.play = echo
    for target, (drive_ghz, probe_ghz, rx_ns, rx, probe_ns, probe, window_ns) in QUBITS.items():
        assert driver.capabilities.readout_ns(target) == probe_ns
        gate = Play(drive_ghz, rx, rx_ns, Shape.gaussian(0.25, lowered=0), beta=0.3)
        sweep = Sweep((gate,), Measure(probe_ghz, probe, probe_ns))
        ((iq,),) = driver.run({target: Program((sweep,), 2)})[target]

        natives = driver.platform.natives.single_qubit[int(target)]
        (own_iq,) = driver.platform.execute(
            [natives.RX() | natives.MZ()],
            acquisition_type=qibolab.AcquisitionType.INTEGRATION,
            averaging_mode=qibolab.AveragingMode.CYCLIC,
        ).values()
        ours, own = list(lab.uploads)[-2:]
        assert np.array_equal(ours.bursts[target][0].samples, own.bursts[target][0].samples)
        assert ours.probes[target][0][1:] == own.probes[target][0][1:]
        assert ours.windows[target] == own.windows[target] == {(FLIGHT_NS + 340, window_ns)}
        assert iq.real == pytest.approx(own_iq[0], abs=TOLERANCE)


def test_another_probe_length_keeps_the_windows_overhang(lab, driver):
    driver.run({"0": Program((Sweep((), replace(READ, duration_ns=601.0)),), 2)})
    (upload,) = lab.uploads
    assert upload.probes["0"][0].duration_ns == 601
    assert upload.windows["0"] == {(FLIGHT_NS + 340, 1752)}


def test_flux_biases_never_drop_after_the_first_execution(lab, driver):
    other = Program((Sweep((), Measure(7.6, 0.1, 800.0)),), 2)
    biases = []
    for programs in ({"0": PLAIN}, {"2": other}, {"0": FAR}, {"0": PLAIN}):
        driver.run(programs)
        biases.append([lab.bias_volts(f"{name}/flux") for name in QUBITS])
    assert lab.meter.resets == 1
    assert all(each == biases[0] for each in biases)
    assert np.divide(biases[0], biases[0][0]) == pytest.approx([1, 2, 3])


def test_a_wide_scan_moves_the_oscillator_for_itself_alone(lab, driver):
    lab.chip.play = echo
    assert "outside" in str(run_within_limits(driver, {"0": replace(FAR, retunes=False)}, 1)["0"])
    neighbour = Program((Sweep((Play(5.32, 0.1, 40.0),), Measure(7.3, 0.1, 309.0)),), 2)
    answers = run_within_limits(driver, {"0": FAR, "1": neighbour}, 1.0)
    assert answers["0"][0].real == pytest.approx(echo_of(FAR).real, abs=TOLERANCE)
    assert {u.oscillators_ghz["1/drive"] for u in lab.uploads if "1" in u.probes} == {5.25}
    assert lab.oscillator_ghz("0/drive") == 5.25

    def settings():
        played = [(upload, burst) for upload in lab.uploads for burst in upload.bursts["0"]]
        return {(round(b.carrier_ghz, 6), u.oscillators_ghz["0/drive"]) for u, b in played}

    wide = settings()
    assert {ghz for _, ghz in wide} == {4.45, 5.25, 6.05}
    lab.uploads.clear()
    driver.run({"0": replace(FAR, sweeps=(FAR.sweeps[0].part(np.array([1, 4, 5, 18])),))})
    assert len(settings()) == 4 and settings() < wide


def test_one_setting_reaches_both_lines_of_a_shot(lab, driver):
    lab.chip.play = echo
    probe = Play(np.linspace(4.5, 4.85, 12), 0.1, 40.0)
    program = Program((Sweep((FLIP, probe, FLIP), READ),), 2, retunes=True)
    (iq,) = run_within_limits(driver, {"0": program}, 1.0)["0"]
    assert iq == pytest.approx(echo_of(program), abs=TOLERANCE)
    assert lab.uploads[0].oscillators_ghz["0/drive"] == pytest.approx(4.8)
    assert (lab.meter.uploads, lab.oscillator_ghz("0/drive")) == (2, 5.25)


def test_a_failure_while_playing_leaves_doubt_but_no_oscillator_moved(lab, driver):
    def fail_once(*_, **__):
        lab.chip.play = echo
        raise TimeoutError("no answer")

    lab.chip.play = fail_once
    with pytest.raises(TimeoutError):
        driver.run({"0": FAR})
    assert lab.oscillator_ghz("0/drive") == 5.25


def test_reconfiguring_undoes_what_a_dead_process_left(lab, driver):
    driver.run({"0": PLAIN})
    driver.connect()
    lab.cluster.modules[1].out0_lo_freq(4.45e9)
    driver.reconfigure("0", "ge")
    assert lab.oscillator_ghz("0/drive") == 5.25
    assert not lab.uploads[-1].bursts["0"] and lab.uploads[-1].probes["0"][0].amplitude == 0


def test_what_qblox_refuses_fails_only_its_own_qubit(lab, driver):
    """The mixer's correction is out of the range that Qblox's own package accepts."""
    place = "qcm_rf1/o1/mixer" if hasattr(qibolab, "IqMixerConfig") else "2/drive"
    driver.platform.update({f"configs.{place}.scale_q": 9.0})
    other = Program((Sweep((Play(6.0, 0.1, 40.0),), Measure(7.6, 0.1, 800.0)),), 2)
    answers = driver.run({"0": PLAIN, "2": other})
    assert isinstance(answers["2"], InstrumentError) and "9.0" in str(answers["2"])
    assert np.isfinite(answers["0"][0]).all() and lab.meter.uploads == 1


def test_a_running_backend_follows_edits_of_the_platforms_file(lab, driver):
    file = lab.folder / "parameters.json"
    top = json.loads(file.read_text())
    driver.run({"0": PLAIN})
    before_volts = lab.bias_volts("0/flux")

    top["configs"]["0/flux"]["offset"] *= 3
    top["configs"]["0/drive"]["frequency"] = 5.11e9
    file.write_text(json.dumps(top))
    driver.run({"0": PLAIN})
    assert lab.bias_volts("0/flux") == pytest.approx(3 * before_volts)
    assert (lab.meter.resets, driver.initial_values()["0"]["qubit_frequency"]) == (1, 5.11)

    whole = json.dumps(top)
    top["configs"]["qcm_rf0/o1/lo"]["frequency"] = 5.0e9
    for content, words in ((whole[:100], "not valid JSON"), (json.dumps(top), "start it again")):
        file.write_text(content)
        with pytest.raises(InstrumentError, match=words):
            driver.run({"0": PLAIN})
    assert lab.meter.uploads == 2
    file.write_text(whole)
    assert np.isfinite(driver.run({"0": PLAIN})["0"][0]).all()
