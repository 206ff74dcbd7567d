import json
import subprocess
import sys
from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware.backend import Overlap, Simulator
from qubitune.hardware.program import Measure, Play, Program, Reconfigure, Sweep, Wait
from qubitune.hardware.twin.backend import Twin
from qubitune.hardware.twin.truth import true_values
from qubitune.model.chip import Chip, ConflictRules
from tests.hardware.twins import excited, make_twin, program_of, transmon_of, true_pulse


def truth(twin, target, *names):
    found = true_values(twin, target, dict.fromkeys(names, 0.1), {}, {})
    return [found[name] for name in names]


def test_it_is_a_simulator_named_for_its_chip_and_seed():
    twin = make_twin(seed=3)
    assert isinstance(twin, Simulator)
    assert twin.hardware_id == "twin-16.seed3"


def test_importing_it_does_not_load_scipy():
    code = "import sys, qubitune.hardware.twin.backend; sys.exit('scipy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", code], check=False).returncode == 0


def test_true_and_stale_values_lie_in_their_ranges():
    twin = make_twin(name="twin-144", seed=1, changes={"couplings": []})
    chip, rows = twin.fabrication.chip, []
    for target, stale in twin.initial_values().items():
        design, readout = chip.design_of(target), twin.readout(target)
        names = (
            "qubit_frequency",
            "control_amplitude",
            "anharmonicity",
            "t1",
            "t2_echo",
            "t2_star",
        )
        frequency, amplitude, anharmonicity, t1, echo, star = truth(twin, target, *names)
        assert -0.45 <= anharmonicity <= -0.3
        assert 15 <= t1 <= 120
        assert 0.4 <= echo / t1 <= 1.6
        assert 0.3 <= star / echo <= 0.9
        assert 0.498 <= design["control_amplitude"] / amplitude <= 2
        assert 0.9 <= replace(readout, thermal_population=0.0).best_setting()[2] <= 0.99
        assert 0 <= readout.thermal_population <= 0.06
        assert 50e-6 < abs(stale["qubit_frequency"] - frequency) <= 2e-3
        assert 0.02 < abs(stale["control_amplitude"] / amplitude - 1) <= 0.1
        resonator_ghz = readout.resonator.frequency_ghz - design["readout_frequency"]
        rows.append([frequency - design["qubit_frequency"], resonator_ghz, np.log(amplitude)])
    assert np.std(rows, axis=0) == pytest.approx([0.06, 0.015, 0.3], rel=0.2)


def test_any_chip_file_can_be_simulated():
    design = {"anharmonicity": -0.22, "control_amplitude": 0.2, "readout_amplitude": 0.03}
    design |= {"qubit_frequency": 4.5, "readout_frequency": 6.1}
    qubits = {"Q41": {"mux": "left", "boxes": ["rack"]}}
    twin = Twin(Chip(id="mine", backend={"name": "twin"}, qubits=qubits, design=design))
    frequency, amplitude = truth(twin, "41", "qubit_frequency", "control_amplitude")

    turns = excited(twin, [Play(frequency, amplitude, np.array([20.0, 40.0, 80.0]))], "41")

    assert twin.hardware_id == "twin-mine.seed0"
    assert turns == pytest.approx([0.5, 1, 0], abs=0.02)


def test_lifetimes_are_where_the_signals_fall_to_one_over_e():
    twin = make_twin()
    t1, echo, star = (1e3 * value for value in truth(twin, "0", "t1", "t2_echo", "t2_star"))
    half, full = true_pulse(twin, "hpi"), true_pulse(twin, "pi")

    relaxed = excited(twin, [full, Wait(t1)])
    echoed = excited(twin, [half, Wait(echo / 2), full, Wait(echo / 2), half])
    fringe = excited(twin, [half, Wait(star * np.linspace(1, 12, 23)), half])

    assert [relaxed[0], 1 - 2 * echoed[0], 2 * fringe[0] - 1] == pytest.approx(
        [1 / np.e] * 3, abs=0.01
    )
    assert fringe[6:] == pytest.approx(0.5, abs=0.005), "the noise average must not revive"


def test_a_short_rest_leaves_the_next_point_excited():
    twin = make_twin()
    full = true_pulse(twin, "pi")
    alternating = replace(full, amplitude=np.array([full.amplitude, 0.0]))

    flipped, idle = excited(twin, [alternating], rest_ns=transmon_of(twin).t1_ns)

    assert flipped == pytest.approx(1 / (1 + np.exp(-2)), abs=0.01)
    assert idle == pytest.approx(flipped / np.e, abs=0.01)


def test_single_shots_and_means_have_the_same_statistics():
    twin = make_twin()
    steps = [replace(true_pulse(twin, "hpi"), beta=np.zeros(2000))]
    resonator = twin.readout("0").resonator
    sweep = Sweep(
        tuple(steps), Measure(resonator.good_frequency_ghz, resonator.good_amplitude, 384)
    )

    (means,) = twin.simulate("0", Program((sweep,), 50), {}, [])
    (shots,) = twin.simulate("0", Program((sweep,), 50, single_shot=True), {}, [])

    assert shots.shape == (2000, 50)
    assert abs(means.mean() - shots.mean()) < 0.15 * means.std()
    assert means.std() == pytest.approx(shots.std() / np.sqrt(50), rel=0.05)


def test_the_true_readout_fidelity_is_what_single_shots_give():
    twin = make_twin()
    frequency, amplitude, fidelity = twin.readout("0").best_setting()
    measure = Measure(frequency, amplitude, 384.0)
    sweeps = (Sweep((), measure), Sweep((true_pulse(twin, "pi"),), measure))

    (zero,), (one,) = twin.simulate("0", Program(sweeps, 40_000, 1e7, single_shot=True), {}, [])

    zero, one = (np.real((s - zero.mean()) / (one.mean() - zero.mean())) for s in (zero, one))
    counted = max(np.mean(zero < cut) + np.mean(one > cut) for cut in np.linspace(0.3, 0.7, 9)) / 2
    assert counted == pytest.approx(fidelity, abs=0.004)


def test_a_line_shows_all_its_resonators_and_high_power_punches_them_out():
    twin = make_twin()
    frequencies = np.arange(10.05, 10.45, 0.0002)
    for target in "0123":
        resonator = twin.readout(target).resonator
        near = frequencies[abs(frequencies - resonator.frequency_ghz) < 0.02]
        sweeps = tuple(Sweep((), Measure(near, amplitude, 384.0)) for amplitude in (0.02, 0.9))

        low, high = (
            near[abs(s).argmin()] for s in twin.simulate("0", Program(sweeps, 10**6), {}, [])
        )

        assert low == pytest.approx(resonator.frequency_ghz, abs=4e-4)
        assert low - high == pytest.approx(resonator.lamb_shift_ghz, abs=1e-3)


def test_a_qubit_at_rest_is_warm_and_relaxes_towards_that():
    twin = make_twin(seed=1)
    qubit, (frequency, amplitude, _) = transmon_of(twin), twin.readout("0").best_setting()
    measure = Measure(frequency, amplitude / 4, 16.0)
    ground, flipped, _ = twin.readout("0").respond(*np.c_[[frequency, amplitude / 4]], 16.0)[0][0]
    waits = Wait(qubit.t1_ns * np.array([1.0, 20.0]))
    sweeps = Sweep((), measure), Sweep((true_pulse(twin, "pi"), waits), measure)

    signal = np.concatenate(twin.simulate("0", Program(sweeps, 10**12, 1e8), {}, []))

    (warm,) = truth(twin, "0", "thermal_population")
    assert warm > 0.02
    expected = [warm, warm + (1 - 2 * warm) / np.e, warm]
    assert ((signal - ground) / (flipped - ground)).real == pytest.approx(expected, abs=0.003)


def test_a_weak_drive_compresses_and_the_true_amplitudes_allow_for_it():
    twin = make_twin("0:weak_drive=0.07", seed=1)
    qubit, (amplitude,) = transmon_of(twin), truth(twin, "0", "control_amplitude")
    assert amplitude * qubit.rabi_ghz_per_amplitude > 1.03 * 0.0125
    turns = excited(twin, [Play(qubit.frequency_ghz, amplitude, np.array([20.0, 420.0]))])
    assert turns == pytest.approx(0.5, abs=0.02)


def test_the_line_delays_ripples_and_drifts():
    twin, history = make_twin(seed=1), {}
    line, frequencies = twin.readout("0").line, np.arange(8.0, 8.4, 0.001)
    program = Program((Sweep((), Measure(frequencies, 0.1, 384.0)),), 10**12)

    (first,), (second,) = (twin.simulate("0", program, history, []) for _ in range(2))

    delay_ns = -np.polyfit(frequencies, np.unwrap(np.angle(first)), 1)[0] / (2 * np.pi)
    assert 30 < delay_ns == pytest.approx(line.delay_ns, abs=0.3)
    assert np.ptp(abs(first)) / abs(first).mean() / 2 == pytest.approx(abs(line.echo), rel=0.1)
    assert np.angle(second / first) == pytest.approx(line.drift_rad_per_job, rel=0.02)


def test_without_ordered_shots_each_point_follows_itself():
    twin = make_twin(ordered_shots=False)
    full = true_pulse(twin, "pi")
    alternating = replace(full, amplitude=np.array([full.amplitude, 0.0]))
    signal = excited(twin, [alternating], rest_ns=transmon_of(twin).t1_ns)
    assert signal == pytest.approx([1 / (1 + np.exp(-1)), 0], abs=0.01)
    assert not twin.capabilities.keeps_shot_order


def test_too_much_readout_power_excites_the_qubit():
    readout = make_twin().readout("0")
    amplitudes = readout.resonator.critical_amplitude * np.array([0.3, 1.3])
    response = readout.respond(np.full(2, readout.resonator.frequency_ghz), amplitudes, 384.0)
    gentle, hard = response.level_transfer()[:, 1, 0]
    assert gentle < 1e-3 < 0.2 < hard


def test_noise_depends_on_the_seed_and_the_qubits_own_history_only():
    def run(order, seed=0):
        twin, histories, data = make_twin(seed=seed), {}, {}
        for target in order:
            history = json.loads(histories.get(target, "{}"))
            (signal,) = twin.simulate(target, program_of(twin, [], target, shots=9), history, [])
            data[target, history["jobs"]], histories[target] = signal[0], json.dumps(history)
        return data

    first = run("0015")
    assert first == run("5010")
    assert first["0", 1] != first["0", 2]
    assert first["0", 1] != run("0", seed=1)["0", 1]


@pytest.mark.parametrize(
    ("other", "disturbs"),
    [("2", True), ("4", True), ("19", True), ("40", False)],
    ids=["mux", "coupled", "box", "unrelated"],
)
def test_crosstalk_follows_the_wiring_whatever_the_conflict_rules(other, disturbs):
    rules = ConflictRules(mux=False, box=False, coupling=False)
    twin = make_twin(name="twin-64", changes={"conflicts": rules, "couplings": [("1", "4")]})
    half = true_pulse(twin, "hpi", "1")
    steps = [half, Wait(np.linspace(0, 3000, 7)), *[half] * 5]

    change = excited(twin, steps, "1", [Overlap(other, Reconfigure(), 1.0)]) - excited(
        twin, steps, "1"
    )

    assert abs(change).max() > 0.05 if disturbs else not change.any()
