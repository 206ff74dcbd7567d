"""The chip beneath the stand-ins gives what the twin gives, from samples alone."""

import importlib
import math
from dataclasses import replace
from functools import cache

import numpy as np
import pytest

from qubitune.hardware.program import (
    Lookup,
    Measure,
    Play,
    Program,
    Repeat,
    Shape,
    ShiftPhase,
    Sweep,
    Wait,
    waveform,
)
from qubitune.hardware.timeline import shots_of
from qubitune.hardware.twin import gates
from tests.hardware.twins import make_twin
from tests.support.sampled_chip import Burst, Probe, SampledChip
from tests.tasks.bench import Bench

TWIN = make_twin(seed=2, changes={"couplings": []})
QUBIT = TWIN.transmon("0", {}, 0)
RESONATOR = TWIN.readout("0").resonator
MEASURE = Measure(RESONATOR.good_frequency_ghz, RESONATOR.good_amplitude, 384.0)
X90, X180 = (
    Play(QUBIT.frequency_ghz, amplitude, gate.length_ns, gate.shape, beta=beta)
    for gate in (gates.GATES["drag_hpi"], gates.GATES["drag_pi"])
    for amplitude, beta in [gates.best_drag(QUBIT, gate)]
)
# The sample's length, and how far below the qubit the oscillator of a 16-bit converter is.
CONVERTERS = {"2 ns, modulated": (2.0, 0.2), "1 ns": (1.0, None), "0.4 ns": (0.4, None)}


def chip_like(twin, **options):
    chip = twin.fabrication.chip
    designs = {q: {"mux": chip.qubits[q].mux, **chip.design_of(q)} for q in chip.qubits}
    return SampledChip(designs, twin.fabrication.seed, **options)


@cache
def samples_of(pulse, sample_ns):
    count = round(pulse.duration_ns / sample_ns)
    return pulse.amplitude * waveform(pulse.shape, pulse.duration_ns, pulse.beta, count)


def play(chip, program, sample_ns, below_ghz):
    bursts, probes, now_ns = [], [], 0.0
    for shot in shots_of(program):
        for start_ns, pulse, phase_rad in shot.pulses:
            samples = samples_of(pulse, sample_ns) * np.exp(1j * phase_rad)
            carrier_ghz = pulse.frequency_ghz
            if below_ghz:
                carrier_ghz = chip.transmon("0").frequency_ghz - below_ghz
                times_ns = start_ns + (np.arange(len(samples)) + 0.5) * sample_ns
                samples *= np.exp(-2j * np.pi * (pulse.frequency_ghz - carrier_ghz) * times_ns)
                samples = (samples * 32767).round() / 32767
            else:  # A program's carriers start again in each shot.
                samples *= np.exp(2j * np.pi * carrier_ghz * now_ns)
            bursts.append(Burst(now_ns + start_ns, carrier_ghz, sample_ns, samples))
        probes += [
            Probe(now_ns + start_ns, measure.frequency_ghz, measure.amplitude, measure.duration_ns)
            for start_ns, measure in shot.measurements
        ]
        now_ns += shot.duration_ns + program.rest_ns
    values = chip.play("0", bursts, probes, now_ns, program.shots, program.single_shot)
    return program.by_sweep(values)


def program_of(*steps, rest_ns=20_000.0, measure=MEASURE):
    return Program((Sweep(steps, measure),), 10**9, rest_ns)


def distance(program, converter):
    """From the twin's signal, as a share of the distance between the two states."""
    (ours,), (theirs,) = (
        play(chip_like(TWIN), program, *converter),
        TWIN.simulate("0", program, {}, ()),
    )
    response = TWIN.readout("0").respond(*np.c_[[MEASURE.frequency_ghz, MEASURE.amplitude]], 384.0)
    contrast = abs(response.centres[0, 1] - response.centres[0, 0])
    assert np.ptp(np.abs(theirs - theirs[0])) > 0.05 * contrast
    return np.abs(ours - theirs).max() / contrast


OFF = replace(X90, frequency_ghz=QUBIT.frequency_ghz + 0.0002)
WEAK = 0.0125 / QUBIT.rabi_ghz_per_amplitude
SPAN = np.linspace(-1, 1, 21)
F12_GHZ = QUBIT.frequency_ghz + QUBIT.anharmonicity_ghz
PROGRAMS = {
    "chevron": program_of(
        Play(QUBIT.frequency_ghz + 0.01, WEAK, np.arange(24.0, 600, 28), Shape.FLAT_TOP)
    ),
    "ramsey": program_of(OFF, Wait(np.arange(0.0, 40_000, 2000)), ShiftPhase(1.0), OFF),
    "echo": program_of(X90, *(wait := Wait(np.arange(0.0, 6e4, 4e3)), X180, wait), X90),
    "spectroscopy": program_of(
        X90, Play(QUBIT.frequency_ghz + 0.02 * SPAN, WEAK / 3, 2000.0, Shape.FLAT_TOP)
    ),
    "second level": program_of(
        X180, Play(F12_GHZ + 0.02 * SPAN, WEAK, 200.0, Shape.FLAT_TOP), X180
    ),
    "hot probes": program_of(
        rest_ns=2000.0, measure=replace(MEASURE, amplitude=MEASURE.amplitude * (1.3 + 0.5 * SPAN))
    ),
}


@pytest.mark.parametrize("converter", CONVERTERS.values(), ids=CONVERTERS)
@pytest.mark.parametrize("program", PROGRAMS.values(), ids=PROGRAMS)
def test_it_agrees_with_the_twin(program, converter):
    # Eight samples of a bell have 0.3 % more area than the bell.
    assert distance(program, converter) < (0.01 if converter[0] == 2 else 0.003)


def test_long_sequences_feel_beta_and_decay_as_on_the_twin():
    pulse = replace(X90, beta=X90.beta * (1 + SPAN))
    there_and_back = Repeat((pulse, replace(pulse, phase_rad=math.pi)), 10)
    assert distance(program_of(there_and_back, X90), (0.4, None)) < 0.01
    blocks = tuple((ShiftPhase(turns * math.pi / 2), X90) for turns in range(4))
    rng = np.random.default_rng(0)
    sequences = Lookup(blocks, tuple(rng.integers(4, size=2**n) for n in range(12)))
    assert distance(program_of(sequences), (0.4, None)) < 0.01


def test_one_long_burst_is_its_pulses_and_the_period_wraps_round():
    pulse, probe = samples_of(X90, 1.0), Probe(500.0, MEASURE.frequency_ghz, MEASURE.amplitude, 384)

    def signal(*starts_and_samples):
        bursts = [Burst(at, QUBIT.frequency_ghz, 1.0, part) for at, part in starts_and_samples]
        return chip_like(TWIN).play("0", bursts, [probe], 1e6, 10**9)[0]

    apart, ground = signal((0, pulse), (116, pulse)), signal()
    assert signal((0, np.concatenate([pulse, np.zeros(100), pulse]))) == pytest.approx(apart)
    wrapped = signal((1e6 - 132, pulse), (1e6 - 16, pulse))
    assert abs(wrapped - apart) < 0.02 * abs(apart - ground)
    for bad, message in (
        ([(0, pulse), (8, pulse)], "at once"),
        ([(600, pulse)], "while it is probed"),
        ([(0, 100 * pulse)], "full scale"),
    ):
        with pytest.raises(ValueError, match=message):
            signal(*bad)


def test_the_tasks_calibrate_it():
    bench, converter = Bench(seed=2), CONVERTERS["2 ns, modulated"]
    chip = chip_like(bench.twin)
    assert chip.stale_values("0") == pytest.approx(bench.stored)
    bench.play = lambda program: play(chip, program, *converter)
    for name in (
        "check_ramsey",
        "check_rabi",
        "create_hpi_pulse",
        "create_drag_hpi_pulse",
        "create_drag_pi_pulse",
        "readout_classification",
        "check_t1",
        "check_t2_echo",
        "randomized_benchmarking",
    ):
        task = importlib.import_module(f"qubitune.tasks.qubit.{name}.task").TASK
        assert bench.run(task).status == "SUCCESS", name
    assert chip.wrong_values("0", bench.found, bench.stored, converter[0]) == []
    assert chip.wrong_values("0", chip.stale_values("0"), bench.stored, converter[0])


@pytest.mark.parametrize("sample_ns", [2.0, 0.4])
def test_a_gate_is_judged_from_its_samples(sample_ns):
    chip = chip_like(TWIN)
    forms = {"drag_pi_length": 40.0, "drag_pi_sigma": 0.2, "drag_pi_lowered": 0.0}
    gate = gates.gate_of("drag_pi", forms)
    amplitude, beta = gates.best_drag(QUBIT, gate)
    least = gates.gate_error(QUBIT, gate, amplitude, beta)[0]

    def burst(amplitude, beta, off_ghz=0.0):
        samples = 1j * amplitude * waveform(gate.shape, 40.0, beta, round(40 / sample_ns))
        return Burst(0.0, QUBIT.frequency_ghz + off_ghz, sample_ns, samples)

    def wrong(*settings):
        return " ".join(chip.wrong_gate("0", burst(*settings), math.pi))

    assert chip.gate_error("0", burst(amplitude, beta), math.pi) == pytest.approx(least, rel=0.03)
    assert not wrong(1.003 * amplitude, 1.1 * beta)
    assert "amplitude" in wrong(1.007 * amplitude, beta)
    assert "beta" in wrong(amplitude, 1.3 * beta) and "error" in wrong(amplitude, -beta)
    assert "beta" in wrong(amplitude, 0.0)
    assert "qubit_frequency" in wrong(amplitude, beta, 1e-4)
    committed = {"drag_pi_amplitude": amplitude, "drag_pi_beta": beta}
    assert not chip.wrong_values("0", committed, forms, sample_ns)
    assert chip.wrong_values("0", committed, {"drag_pi_length": 40.0}, sample_ns)


def test_a_pinned_qubit_is_near_its_stored_values():
    stored = {"qubit_frequency": 4.8, "readout_frequency": 7.2, "readout_amplitude": 0.004}
    stored |= {"drag_pi_amplitude": 0.4, "drag_pi_length": 48.0, "drag_pi_lowered": 0.0}
    lifetimes = {"t1": 20.0, "t2_echo": 15.0, "t2_star": 8.0}
    chip = SampledChip({"Q01": {"mux": 0}}, near={"Q01": stored | lifetimes})
    stale = chip.stale_values("Q01")
    assert {name: stale[name] for name in stored} == pytest.approx(stored)
    true = chip.true_values("Q01", stored | lifetimes)
    assert {name: true[name] for name in lifetimes} == pytest.approx(lifetimes, rel=1e-3)
    assert 1e-4 <= abs(true["qubit_frequency"] - 4.8) <= 2e-3
    assert 0.02 < abs(true["drag_pi_amplitude"] / 0.4 - 1) < 0.12
    assert abs(true["readout_frequency"] - 7.2) < 2e-3
