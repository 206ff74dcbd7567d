"""The truth of a CZ that is tuned by hand, against what the twin's own data say of it."""

import math
from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.cz import CZ
from qubitune.hardware.program import Align, Channel, Lookup, Play, Port, ShiftPhase, channels_of
from qubitune.hardware.twin import truth
from qubitune.hardware.twin.pairs.evolution import level_transfer
from qubitune.hardware.twin.pairs.schedule import Scheduler
from qubitune.hardware.zx90 import drag_pulse
from tests.hardware.twins import make_twin
from tests.tasks.pair_bench import PairBench

BENCH = PairBench(seed=1, chip="twin-flux-16")
STORED = BENCH._committed()[-1]
PAIR = truth.coupling_truth(BENCH.twin, "0-1", {}, STORED).pair
X90 = [drag_pulse("drag_hpi", qubit, values) for qubit, values in BENCH.qubit_values.items()]


def played(steps, points=1, is_random=False):
    schedule = Scheduler("01", channels_of(steps), points).schedule(steps)
    return level_transfer(PAIR, schedule, is_random)[..., 0].reshape(points, 3, 3)


def phase_of(gate, qubit, other_flipped):
    """What a Ramsey experiment says that the gate advances the qubit's state by."""
    before = [X90[qubit], *[X90[1 - qubit]] * 2 * other_flipped]
    last = replace(X90[qubit], phase_rad=np.arange(4) * math.pi / 2)
    excited = played((*before, *gate.steps(), last), 4).sum(axis=2 - qubit)[:, 1]
    return np.angle(excited @ 1j ** np.arange(4))


@pytest.fixture(scope="module")
def gate():
    low, high = PAIR.transmons
    drop_ghz = high.frequency_ghz + high.anharmonicity_ghz - low.frequency_ghz
    amplitude = high.squid.period * high.squid.flux_for(drop_ghz)
    swing_ns = 1 / (math.sqrt(8) * PAIR.exchange_ghz)

    def settings(level, phases=(0.0, 0.0)):
        """With one lobe, whose ramps take about 6 ns from the swing."""
        return {
            **{"cz_reversed": 1, "cz_ramp": 4.0, "cz_padding": 8.0, "cz_second_amplitude": 0.0},
            **{"cz_amplitude": level, "cz_length": 2 * round(swing_ns / 2 + 3)},
            **{"cz_pulsed_phase": phases[1], "cz_partner_phase": phases[0]},
        }

    def missed_rad(level):
        trial = CZ.stored(settings(level), "01")
        conditional = phase_of(trial, 0, True) - phase_of(trial, 0, False)
        return math.remainder(conditional - math.pi, math.tau)

    levels = amplitude * np.array([0.997, 1.003])
    level = np.interp(0, [missed_rad(each) for each in levels], levels)
    bare = CZ.stored(settings(level), "01")
    return settings(level, [phase_of(bare, qubit, False) for qubit in (0, 1)])


def judged(committed, **changes):
    facts = BENCH.twin, "0-1", committed, {}, {}, STORED | changes
    return truth.true_values(*facts), truth.wrong_commits(*facts)


def test_a_gate_tuned_from_data_is_at_its_coherence_limit(gate):
    true, wrong = judged(gate | {"cz_leakage": 0.0, "bell_state_fidelity": 1.0})
    assert wrong == []
    assert 5e-4 < true["coherence_limit"] < true["gate_error"] < 0.01
    assert 0 < true["cz_leakage"] < 1e-3
    assert 0.99 < true["bell_state_fidelity"] < 1


def test_a_virtual_turn_that_is_off_adds_its_textbook_error(gate):
    errors = [
        judged(gate | {"cz_pulsed_phase": gate["cz_pulsed_phase"] + off})[0]["gate_error"]
        for off in (-0.2, 0.0, 0.2)
    ]
    assert np.diff(errors, 2) / 2 == pytest.approx([0.2**2 / 5], rel=0.03)
    assert "the CZ gate's error is" in judged(gate | {"cz_partner_phase": 0.3})[1][0]


def test_the_gate_is_judged_with_the_stored_predistortion_and_biases(gate):
    assert judged(gate, **{"Q1.flux_tail_amplitude": 0.0})[1]
    assert judged(gate, **{"Q1.flux_bias": STORED["Q1.flux_bias"] + 0.005})[1]


def test_a_stored_fidelity_has_its_limit(gate):
    error = judged(gate)[0]["gate_error"]
    within = max(0.3 * error, 2e-3)
    found = [
        judged(gate | {"cz_gate_fidelity": 1 - error - share * within})[1] for share in (0.97, 1.03)
    ]
    assert [len(each) for each in found] == [0, 1]


def test_random_gates_agree_with_the_same_steps_in_full(gate):
    turns = (ShiftPhase(math.pi / 2, each.channel) for each in X90)
    blocks = (CZ.stored(gate, "01").steps(), (Align(), *X90), *((each,) for each in turns))
    steps = (Lookup(blocks, tuple(np.random.default_rng(0).integers(4, size=(3, 70)))),)
    assert played(steps, 3, is_random=True) == pytest.approx(played(steps, 3), abs=0.01)


def test_a_drive_during_a_pairs_flux_pulse_is_refused():
    with pytest.raises(InstrumentError, match="during one of its flux pulses"):
        played((Play(0.0, 0.1, 20.0, channel=Channel(Port.FLUX, "1")), X90[0]))


@pytest.mark.parametrize(
    ("fault", "recoverable"),
    [
        ("coupling:0-1:weak_coupling=2MHz", True),
        ("coupling:0-1:missing_coupling", False),
        ("coupling:0-1:cz_defect=60MHz", True),
        ("coupling:0-1:cz_defect=1kHz", False),
        ("1:off_design=-600MHz", True),
        ("1:off_design=-700MHz", False),
    ],
)
def test_whether_a_cz_can_be_had_follows_from_the_physics(fault, recoverable):
    twin = make_twin(fault, name="twin-flux-16", seed=1)  # Qubit 0 is at 5.025 GHz.
    assert truth.true_values(twin, "0-1", {}, {}, {})["recoverable"] is recoverable
