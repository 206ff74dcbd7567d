"""A tunable twin at a bias: its ranges, its data, its truth and its faults."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware.backend import DRIFT_S
from qubitune.hardware.program import (
    Align,
    Bias,
    Channel,
    FluxLine,
    Loop,
    Measure,
    Play,
    Port,
    Program,
    Sweep,
)
from qubitune.hardware.twin.drift.in_spec import QubitOverTime
from qubitune.hardware.twin.drift.paths import HOUR_S
from qubitune.hardware.twin.faults import TRAITS, Kind
from qubitune.hardware.twin.flux.biases import remembered
from qubitune.hardware.twin.flux.pulsed import pulsed_transfer
from qubitune.hardware.twin.flux.tuning import tuned
from qubitune.hardware.twin.truth import true_values, wrong_commits
from qubitune.model.chip import key_of
from qubitune.model.errors import BadInputError
from tests.hardware.twins import make_twin, program_of, transmon_of, true_pulse

NAME, FLUX = "twin-flux-16", Channel(Port.FLUX)
TWIN = make_twin(name=NAME)
SWEET = TWIN.fabrication.wiring.biases_for({})
KEYED = {key_of(qubit, "flux_bias"): bias for qubit, bias in SWEET.items()}


def lines(**changes):
    biases = SWEET | {qubit.removeprefix("q"): bias for qubit, bias in changes.items()}
    return tuple(FluxLine(bias, qubit=qubit) for qubit, bias in biases.items())


def bias_for(qubit, below_ghz):
    squid = transmon_of(TWIN, qubit).squid
    return SWEET[qubit] + squid.period * squid.flux_for(below_ghz)


def test_only_a_chip_with_a_flux_range_has_flux():
    mixed = dict(make_twin().fabrication.chip.qubits)
    mixed["1"] = mixed["1"].model_copy(update={"flux_range": (0.0, 0.5)})
    fixed, one = make_twin(), make_twin(changes={"qubits": mixed})
    assert [Port.FLUX in each.capabilities.ports for each in (fixed, one)] == [False, True]
    stored = one.initial_values()
    assert stored["0"] == fixed.initial_values()["0"]
    assert 0 < stored["1"]["flux_bias"] < 0.5
    assert transmon_of(one, "1").frequency_ghz == pytest.approx(
        stored["1"]["qubit_frequency"], abs=0.002
    )


def test_tunable_qubits_are_drawn_within_their_ranges():
    rows = []
    for twin in (make_twin(name=NAME, seed=seed) for seed in range(4)):
        for qubit, stored in twin.initial_values().items():
            top, stale = twin.fabrication.lone_transmon(qubit), transmon_of(twin, qubit)
            down = tuned(top, top.squid.flux_for(0.3))
            assert top.frequency_ghz - down.frequency_ghz == pytest.approx(0.3)
            t2_star_ns = np.roots([down.wander_rad_per_ns**2 / 2, 1 / down.t2_echo_ns, -1]).max()
            assert 1.2 * t2_star_ns < down.t2_echo_ns < top.t2_echo_ns
            line, shares = top.squid.response, twin.fabrication.wiring.crosstalk(qubit)
            rows.append(
                [
                    *(-top.anharmonicity_ghz, top.squid.period, line.tail_amplitude, line.tail_ns),
                    *(t2_star_ns, shares[min(shares)], top.frequency_ghz - stale.frequency_ghz),
                    stored["qubit_frequency"] - stale.frequency_ghz,
                ]
            )
    low = np.array([0.2, 0.4, 0.01, 10, 1e3, -0.03, 0, -0.002])
    high = np.array([0.24, 1, 0.04, 60, 3e3, 0.03, 0.002, 0.002])
    shares = (np.array(rows) - low) / (high - low)
    assert shares.min(axis=0) == pytest.approx(np.full(8, 0.075), abs=0.075)
    assert shares.max(axis=0) == pytest.approx(np.full(8, 0.925), abs=0.075)


def test_a_new_chip_has_every_bias_at_zero():
    new = make_twin(name=NAME, zero_biases=True)
    assert {stored["flux_bias"] for stored in new.initial_values().values()} == {0}
    assert transmon_of(new) == TWIN.transmon("0", {}, 0, dict.fromkeys(SWEET, 0.0))
    with pytest.raises(BadInputError, match="zero_biases: must be true or false"):
        make_twin(name=NAME, zero_biases=1)


def test_a_map_of_the_qubit_follows_its_own_bias_and_a_mates():
    top, share = TWIN.transmon("1", {}, 0, SWEET), TWIN.fabrication.wiring.crosstalk("1")["0"]
    below_ghz, own = np.array([0.04, 0.0, 0.02]), bias_for("1", 0.01)
    levels = np.array([bias_for("1", each) for each in below_ghz])[:, None]
    carriers_ghz = top.frequency_ghz - np.linspace(0, 0.05, 11)[None]
    probe = Play(carriers_ghz, top.amplitude_for(0.001), 500.0)
    by_mate = (
        Bias(own + 0 * levels),
        Bias(SWEET["0"] + (levels - own) / share, Channel(Port.FLUX, "0")),
    )
    for biases in ((Bias(levels),), by_mate):
        program = program_of(TWIN, [], "1", flux_lines=lines())
        sweep = Sweep((*biases, probe), program.sweeps[0].measure, (Loop("b", 3), Loop("f", 11)))
        iq = TWIN.simulate("1", replace(program, sweeps=(sweep,)), {}, ())[0].reshape(3, 11)
        assert list(np.abs(iq - iq[:, -1:]).argmax(axis=1)) == [8, 0, 4]


def test_the_resonator_and_its_shift_follow_the_qubit():
    top, bias = TWIN.readout("1").resonator, bias_for("1", 0.8)
    bare_ghz, qubit = top.frequency_ghz - top.lamb_shift_ghz, TWIN.transmon("1", {}, 0, SWEET)
    apart_ghz = bare_ghz - qubit.frequency_ghz - np.array([0, qubit.anharmonicity_ghz])
    first, second = apart_ghz / (apart_ghz + 0.8)
    tones_ghz = top.frequency_ghz + np.linspace(-0.015, 0.003, 181)
    sweep = Sweep((Bias(bias),), Measure(tones_ghz, 0.01, 2000.0))
    (iq,) = TWIN.simulate("1", Program((sweep,), 10**8, flux_lines=lines()), {}, ())
    dip_ghz = tones_ghz[np.abs(iq / TWIN.readout("1").line.transmission(tones_ghz)).argmin()]
    assert top.frequency_ghz - dip_ghz > 0.001
    assert dip_ghz == pytest.approx(bare_ghz + first * top.lamb_shift_ghz, abs=2e-4)
    shift_ghz = TWIN.readout_at("1", SWEET | {"1": bias}).resonator.level_shifts_ghz[1]
    assert shift_ghz == pytest.approx(first * second * top.level_shifts_ghz[1], rel=0.01)


def test_a_bias_is_judged_with_the_mates_as_they_are_stored():
    def wrong(below_khz, **mates):
        committed = {"flux_bias": bias_for("1", below_khz * 1e-6)}
        return wrong_commits(TWIN, "1", committed, {}, {}, KEYED | mates)

    assert wrong(190) == []
    assert "210 kHz below its sweet spot" in wrong(210)[0]
    share = TWIN.fabrication.wiring.crosstalk("1")["0"]
    undoing = SWEET["0"] - (bias_for("1", 0.001) - SWEET["1"]) / share
    assert wrong(1000, **{"Q0.flux_bias": undoing}) == []
    period = transmon_of(TWIN, "1").squid.period
    further = {"flux_bias": SWEET["1"] + 1.001 * period, "flux_period": 1.0}
    true = true_values(TWIN, "1", further, {}, {}, KEYED)
    assert [true[name] for name in further] == pytest.approx([SWEET["1"] + period, period])


def test_a_value_is_judged_at_the_bias_that_it_was_measured_with():
    history, top_ghz = {}, TWIN.transmon("1", {}, 0, SWEET).frequency_ghz
    for below_ghz in (0.1, 0.1, 0.2):
        program = program_of(TWIN, [], "1", flux_lines=lines(q1=bias_for("1", below_ghz)))
        TWIN.simulate("1", program, history, ())

    def found_ghz(**jobs):
        committed = {"qubit_frequency": 0.0, "flux_bias": SWEET["1"]}
        return top_ghz - true_values(TWIN, "1", committed, history, jobs, KEYED)["qubit_frequency"]

    assert found_ghz(qubit_frequency=2, flux_bias=3) == pytest.approx(0.1)
    assert found_ghz(qubit_frequency=3, flux_bias=2) == pytest.approx(0.2)
    assert found_ghz(qubit_frequency=3, flux_bias=3) == pytest.approx(0, abs=1e-9)
    for bias in range(100):
        TWIN.simulate("1", program_of(TWIN, [], "1", flux_lines=lines(q1=bias / 100)), history, ())
    assert len(history) < 50
    assert remembered(history, 100)["1"] == 0.96


def test_each_kind_of_chip_is_dealt_the_faults_that_suit_it():
    made = make_twin(name="twin-1024", faults=0.25, changes={"flux_range": (-1, 1)}).fabrication
    kinds = Counter(fault.kind for fault in (made.faults | made.coupling_faults).values())
    assert set(kinds) == {kind for kind, traits in TRAITS.items() if traits.only != "fixed"}
    assert kinds[Kind.FLUX_JUMP] > 3


@pytest.mark.parametrize(
    ("name", "fault", "expected"),
    [
        ("twin-16", "3:flux_jump", "a fault of tunable qubits, and qubit 3 has no flux_range"),
        (NAME, "coupling:0-1:reversed_only", "of fixed qubits, and coupling 0-1 has a flux_range"),
    ],
)
def test_a_fault_of_the_other_kind_of_chip_is_refused(name, fault, expected):
    with pytest.raises(BadInputError, match=expected):
        make_twin(fault, name=name)


def test_a_flux_jump_spoils_the_first_bias_or_moves_the_offset():
    spoiled, moved = (
        make_twin("1:flux_jump=-20MHz", name=NAME),
        make_twin(name=NAME, moves=["1:flux_jump=0.02GHz"]),
    )
    top_ghz = TWIN.transmon("1", {}, 0, SWEET).frequency_ghz
    assert top_ghz - transmon_of(spoiled, "1").frequency_ghz == pytest.approx(0.02)
    assert top_ghz - spoiled.initial_values()["1"]["qubit_frequency"] < 0.004
    assert top_ghz - moved.transmon("1", {}, 0, SWEET).frequency_ghz == pytest.approx(0.02)


def test_a_defect_bends_the_arc_and_takes_the_energy_of_a_qubit_that_is_pulsed_to_it():
    twin = make_twin("1:arc_defect=300MHz", name=NAME)
    near = [twin.transmon("1", {}, 0, SWEET | {"1": bias_for("1", x)}) for x in (0.29, 0.31)]
    assert near[0].frequency_ghz - near[1].frequency_ghz > 0.0203
    assert max(each.t1_ns for each in near) < 2000
    amplitudes = np.array([bias_for("1", x) for x in (0.1, 0.3, 0.5)]) - SWEET["1"]
    top, pi = twin.transmon("1", {}, 0, SWEET), true_pulse(twin, "pi", "1")
    steps = (
        replace(pi, frequency_ghz=top.frequency_ghz),
        Align(),
        Play(0, amplitudes, 600.0, channel=FLUX),
    )
    kept = pulsed_transfer(top, "1", steps, 3)[:, 1, 0]
    assert kept == pytest.approx([0.95, 0.05, 0.95], abs=0.06)


def test_the_offset_drifts_and_the_watchs_truth_follows_it_and_the_stored_biases():
    times_s = np.arange(0, 40 * 24 * HOUR_S, 6 * HOUR_S)
    jumps = [size for qubit in SWEET for _, size in TWIN.drift.flux_jumps(qubit, times_s[-1])]
    assert len(jumps) == pytest.approx(16 * 10, rel=0.2)
    drops_ghz = -np.diff(transmon_of(TWIN, "1").squid.arc_ghz(np.array([0, max(jumps)])))
    assert drops_ghz == pytest.approx([0.001], rel=0.25)
    steps = np.diff(TWIN.drift.flux("1", times_s))
    assert 10e-6 < steps[np.abs(steps) < 1e-3].std() / 6**0.5 < 30e-6

    times_s, biases = (
        times_s[[0, 40, 41]],
        [SWEET, SWEET, SWEET | {"0": 0.5, "1": bias_for("1", 0.05)}],
    )
    followed_ghz = QubitOverTime(TWIN, "1", times_s, biases=biases).frequency_ghz
    each = zip(times_s, biases, strict=True)
    exact_ghz = [
        TWIN.transmon("1", {DRIFT_S: at_s}, 0, lines).frequency_ghz for at_s, lines in each
    ]
    assert followed_ghz == pytest.approx(exact_ghz, abs=1e-5)
    assert exact_ghz[1] < exact_ghz[0] + TWIN.drift.of("1", times_s).frequency_ghz[1] - 1e-5
