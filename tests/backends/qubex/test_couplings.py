"""A coupling through Qubex's cross-resonance channels, and the gate that Qubex then builds."""

import json
from dataclasses import replace
from datetime import datetime

import numpy as np
import pytest

from qubitune import Lab, Records
from qubitune.api.setup.chip_file import load_chip
from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Align, Lookup, Program, Repeat, Sweep, walk
from qubitune.hardware.qubex.families import FAMILIES
from qubitune.hardware.qubex.files.cross_gates import Pair
from qubitune.hardware.qubex.playing.layout import Train
from qubitune.hardware.zx90 import ZX90
from qubitune.model.chip import coupling_id, directed, qubits_of
from tests.backends.qubex.programs import played, readout
from tests.backends.qubex.stand_ins.coupled_chip import Ports, coupled, twin_of

ENTRY = {"duration": 112.0, "ramptime": 15.3, "cr_amplitude": 0.6, "cr_phase": 0.7}
ENTRY |= {"cancel_amplitude": 0.07, "cancel_phase": -2.0, "rotary_amplitude": 0.03}
ENTRY |= {"cr_beta": -0.2, "cancel_beta": 0.4, "zx_rotation_rate": 0.002}


def noted_gate(lab, connect, control, target):
    """A driver, and the gate that it imports from the lab's own entry."""
    label, stamp = Pair(control, target).label(2), f"{datetime.now():%Y-%m-%d %H:%M:%S}"
    lab.edit_note("cr_params", label, target=label, timestamp=stamp, **ENTRY)
    values = (driver := connect(lab)).initial_values()
    coupling = coupling_id(control, target)
    return driver, ZX90.stored(values[coupling], {q: values[q] for q in qubits_of(coupling)})


def program_of(driver, gate, counts, shots=4):
    first, second = (readout(driver, q, named=True) for q in (gate.control, gate.target))
    sweep = Sweep((Repeat(gate.steps(), np.array(counts)), Align(), first), second)
    return Program((sweep,), shots, 1e4, single_shot=True)


def test_qubex_plays_the_applied_gate_within_the_limit(make_lab, family, tmp_path):
    pytest.importorskip("qxsimulator")
    from tests.backends.qubex.stand_ins.simulated_gate import NotedGate

    lab, state = make_lab(family), tmp_path / "state"
    settings, twin = lab.boxes.settings(), twin_of(lab, "0-1")
    with coupled(lab, "0-1") as programs, Lab(lab.chip_file, state=state, use_ray=False) as ours:
        outcome = ours.run("full", "coupling:0-1", yes=True, quiet=True).to_json()["couplings"][
            "0-1"
        ]
    assert outcome["transition"] == "pass", outcome["reason"]
    assert len(set(outcome["node_path"])) == 6 and lab.boxes.settings() == settings
    steps = {type(s) for each in programs for sweep in each.sweeps for s in walk(sweep.steps)}
    assert {Lookup, Repeat} <= steps and any(each.single_shot for each in programs)
    Records(lab.folder, state=state).apply()

    found = outcome["committed"]
    pair = Pair(*directed(qubits_of("0-1"), found))
    gate = NotedGate(lab, twin, *pair).judged()
    assert gate.is_within_limit, gate
    assert 1 - found["zx90_gate_fidelity"] == pytest.approx(gate.error, rel=0.3, abs=2e-3)
    with lab.experiment() as experiment:
        for name, label, unit in (
            ("zx90_gate_fidelity", pair.label(2), 1),
            ("static_zz_interaction", "Q00-Q01", 1e-3),
            ("qubit_qubit_coupling_strength", "Q00-Q01", 1e-3),
        ):
            held = experiment.config_loader.load_param_data(name)
            assert held == {label: pytest.approx(found[name] * unit, rel=1e-9)}
    assert Records(lab.folder, state=state).import_folder() == {}

    lab.edit_note("cr_params", pair.label(2), cr_phase=found["cr_phase"] + 0.1)
    excess = NotedGate(lab, twin, *pair).error(decays=False)
    assert not gate._replace(error=gate.coherence_limit + excess).is_within_limit


@pytest.mark.parametrize("pair", [("1", "0"), ("0", "2")])
def test_our_gate_leaves_the_ports_as_qubexs_own_does(lab, connect, pair):
    if pair == ("0", "2") and pair not in load_chip(lab.folder)[1].capabilities.cross_bands:
        pair = "2", "0"  # Qubit 0's port has one channel.
    driver, gate = noted_gate(lab, connect, *pair)

    def skew(experiment):
        if lab.family == "quel1":
            ports = (lab.boxes.wiring[qubit][0][1] for qubit in pair)
            database = experiment.ctx.backend_controller.qubecalib.sysdb
            database.port_skew["UNIT1A"] = dict(zip(ports, (3, 8), strict=True))

    def heard():
        """Each half, and each echo. Only the two tones' common phase is free."""
        start_ns = min(burst.start_ns for burst in lab.boxes.bursts_to(pair[0]))
        signals = Ports(lab, pair).signals(start_ns, start_ns + 4000)[:, : round(310 / ns)]
        half, echo = (round(each / ns) for each in (gate.duration_ns, gate.echo.duration_ns))
        is_echo = np.zeros(signals.shape, bool)
        is_echo[0] = np.arange(signals.shape[1]) % (half + echo) >= half
        parts = signals[~is_echo], signals[is_echo]
        return np.concatenate([p * np.exp(-1j * np.angle(p[echo // 2])) for p in parts])

    ns = lab.sample_ns
    skew(driver.experiment)
    driver.run({coupling_id(*pair): program_of(driver, gate, [1])})
    ours = heard()
    with lab.experiment(connected=True) as experiment:
        skew(experiment)
        experiment.measure(experiment.zx90(*Pair(*pair).label(2).split("-")), n_shots=4)
    assert np.abs(ours).max() > 0.5 and ours == pytest.approx(heard(), abs=2e-4)


def test_long_sequences_are_cut_to_what_an_upload_holds(make_lab, family, connect, monkeypatch):
    monkeypatch.setitem(FAMILIES, family, FAMILIES[family]._replace(most_pulses=900))
    lab = make_lab(family)
    driver, gate = noted_gate(lab, connect, "0", "1")
    with coupled(lab, "0-1"):
        (iq,) = driver.run({"0-1": program_of(driver, gate, [60, 0, 61, 62, 3, 63])})["0-1"]
    assert iq.shape == (6, 2, 4) and np.unique(iq).size == iq.size
    assert len(played(lab, "0")) > 2


def test_the_simulated_pair_notices_a_tone_that_is_out_of_phase(make_lab, connect, monkeypatch):
    lab, right = make_lab("quel3"), Train.phases_at
    driver, gate = noted_gate(lab, connect, "0", "1")
    monkeypatch.setattr(
        Train, "phases_at", lambda t, *at: right(t, *at) + 0.01 * bool(t.line.toward)
    )
    with coupled(lab, "0-1"), pytest.raises(Exception, match="samples are not those"):
        driver.run({"0-1": program_of(driver, gate, [1])})


@pytest.mark.parametrize("mode", ["ge-cr-cr", "ge-ef-cr", "ge-ef-fh"])
def test_the_cross_bands_lie_around_the_oscillators_that_qubex_chooses(lab, mode):
    from qubex.system import ConfigLoader

    backend = {"name": "qubex", "options": {"folder": str(lab.folder), "configuration_mode": mode}}
    chip, driver = load_chip({"backend": backend})
    system = ConfigLoader(
        system_id="sim16",
        config_dir=lab.folder / "config",
        params_dir=lab.params,
        configuration_mode=mode,
    ).get_experiment_system()
    for pair in (Pair(*each[::way]) for each in chip.couplings for way in (1, -1)):
        band, own = driver.capabilities.cross_band(*pair), system.gen_targets.get(pair.label(2))
        if lab.family == "quel3":
            assert band == pytest.approx((own.frequency - 0.1, own.frequency + 0.1))
        elif band:
            assert own.fine_frequency - 0.25 <= band[0] < band[1] <= own.fine_frequency + 0.25
        else:
            assert own is None or not own.is_available, pair


def test_a_frequency_beyond_the_channel_fails_before_anything_plays(make_lab, family, connect):
    lab = make_lab(family)
    driver, gate = noted_gate(lab, connect, "0", "1")
    steps = replace(gate, frequency_ghz=gate.frequency_ghz + 0.3).half()[:2]
    sweep = Sweep(steps, readout(driver, "0", named=True))
    failure = driver.run({"0-1": Program((sweep,), 4, retunes=True)})["0-1"]
    assert isinstance(failure, InstrumentError) and "Q00-Q01" in str(failure)
    assert (lab.meter.uploads, lab.meter.retunings) == (0, 0)


def test_a_gate_is_withheld_if_a_new_frequency_will_retune_its_channel(make_lab, connect):
    driver, _ = noted_gate(make_lab("quel1"), connect, "0", "1")
    held, files = driver.initial_values(), driver.parameter_files(None)

    def withheld(moved_ghz):
        target = {"qubit_frequency": held["1"]["qubit_frequency"] + moved_ghz}
        return {each: names for each, names, _ in files.withheld({"0-1": held["0-1"], "1": target})}

    assert withheld(1e-5) == {}
    assert {"cr_phase", "zx90_gate_fidelity"} <= set(withheld(0.05)["0-1"])


def test_a_mode_without_the_channels_is_refused_with_advice(make_lab, cli, tmp_path):
    options = {"folder": str(make_lab("quel1").folder), "configuration_mode": "ge-ef-fh"}
    chip = tmp_path / "chip.yaml"
    chip.write_text(json.dumps({"backend": {"name": "qubex", "options": options}}))
    status, refusal = cli("run", "full", "--chip", chip, "--yes", "--no-ray")
    assert status == 2 and "Configure the boxes in `ge-cr-cr`" in str(refusal)
