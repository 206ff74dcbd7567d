from dataclasses import replace
from itertools import product

import numpy as np
import pytest

from qubitune.hardware.program import Wait
from qubitune.hardware.twin.evolution import level_transfer
from qubitune.hardware.twin.pairs.evolution import _under_random_gates
from qubitune.hardware.twin.truth import true_values
from tests.hardware.twins import make_twin, transmon_of, true_pulse


def test_a_neighbours_shift_follows_from_the_exchange():
    twin = make_twin("coupling:1-3:missing_coupling")
    qubit = transmon_of(twin, "3")
    shifts = {each.qubit: each.zz_ghz for each in qubit.neighbours}
    assert list(shifts) == ["1", "2", "6", "9"]
    for name, zz_ghz in shifts.items():
        other = transmon_of(twin, name)
        exchange_ghz = twin.fabrication.exchange_ghz("-".join(sorted(["3", name])))
        apart_ghz = qubit.frequency_ghz - other.frequency_ghz
        lines = 1 / (apart_ghz - other.anharmonicity_ghz) - 1 / (
            apart_ghz + qubit.anharmonicity_ghz
        )
        assert zz_ghz == pytest.approx(2 * exchange_ghz**2 * lines, rel=0.02)


@pytest.mark.parametrize("placed", [(), ("coupling:1-3:collision_12",)])
@pytest.mark.parametrize("longest_ns", [100.0, 2e3, 60e3])
@pytest.mark.parametrize("echo", [False, True])
def test_a_qubit_is_the_mean_over_its_neighbours_states(placed, longest_ns, echo):
    twin = make_twin(*placed, seed=2)
    qubit, half = transmon_of(twin, "3"), true_pulse(twin, "hpi", "3")
    wait = Wait(np.linspace(0, longest_ns, 9) / (1 + echo))
    steps = (half, wait, *([half, half, wait] if echo else []), replace(half, phase_rad=0.6))

    expected = np.zeros((9, 3, 3))
    for levels in product((0, 1), repeat=4):
        states = list(zip(levels, qubit.neighbours, strict=True))
        shift_ghz = sum(level * each.zz_ghz for level, each in states)
        share = np.prod([each.excited if level else 1 - each.excited for level, each in states])
        alone = replace(qubit, frequency_ghz=qubit.frequency_ghz + shift_ghz, neighbours=())
        expected += share * level_transfer(alone, steps, 9)
    assert level_transfer(qubit, steps, 9) == pytest.approx(expected, abs=1e-3)


def test_the_true_t2_star_is_where_the_rippled_fringe_falls_to_one_over_e():
    twin = make_twin(seed=2)
    qubit, half = transmon_of(twin, "3"), true_pulse(twin, "hpi", "3")
    t2_star_ns = 1e3 * true_values(twin, "3", {"t2_star": 1}, {}, {})["t2_star"]
    delays_ns = t2_star_ns * np.linspace(0.65, 1.35, 201)

    def fringe(transmon):
        up, down = (
            level_transfer(transmon, (half, Wait(delays_ns), replace(half, phase_rad=phase)), 201)
            for phase in (0, np.pi)
        )
        return (up - down)[:, 1, 0]

    alone = fringe(replace(qubit, neighbours=()))
    assert alone[100] > 1.1 / np.e
    assert alone[100] * np.mean(fringe(qubit) / alone) == pytest.approx(1 / np.e, rel=0.02)


def test_under_random_gates_a_rare_large_shift_leaves_the_other_shots_alone():
    pair = make_twin(name="twin-64", seed=1, faults=0.2).pair("19-33", {})
    at_rest = np.prod([1 - n.excited for each in pair.transmons for n in each.neighbours])
    assert max(abs(n.zz_ghz) for n in pair.transmons[1].neighbours) > 0.01
    noise, weights = _under_random_gates(pair.transmons, 20e3)
    wanders = [each.wander_rad_per_ns for each in pair.transmons]
    unshifted = (np.abs(noise) <= 1.01 * np.array(wanders)).all(axis=1)
    assert weights.sum() == pytest.approx(1)
    assert weights[unshifted].sum() == pytest.approx(at_rest)
