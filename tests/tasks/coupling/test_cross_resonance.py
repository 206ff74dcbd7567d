"""The tasks that make and verify a coupling's gate, on the twin."""

from functools import cache

import numpy as np
import pytest

from qubitune.hardware.twin.truth import true_values
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.coupling.check_zx90 import trains
from qubitune.tasks.routines.cross_resonance import echo
from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.decay import stored_rates
from qubitune.tasks.routines.cross_resonance.drives import drive_of, drives_after
from qubitune.tasks.routines.cross_resonance.tones import Tones
from qubitune.tasks.routines.cross_resonance.transmons import Transmons, tone_errors
from qubitune.tasks.routines.pairs.pair import Pair
from tests.tasks.pair_bench import PairBench

TASKS = load_catalog().tasks
ZZ, TOMOGRAPHY, CREATE, CHECK = (
    TASKS[name] for name in ("CheckStaticZZ", "CheckCrossResonance", "CreateZX90", "CheckZX90")
)
# Lines 215 MHz apart give this pair a static ZZ of 1.2 MHz.
LARGE_ZZ = {"seed": 2, "target": "2-8", "share": 0.2}
# A static ZZ of 4.5 MHz.
NEAR_COLLISION = {"seed": 8, "target": "2-8", "share": 0.2}


def made(*faults, settings=None, **options):
    bench = PairBench(faults=faults, **options)
    assert bench.run(ZZ).status == "SUCCESS"
    for task in (TOMOGRAPHY, CREATE):
        finding = bench.run(task, **settings or {})
        assert finding.status == "SUCCESS", finding.reason
    return bench, finding


@cache
def _usual_gate():
    return made(seed=1)[0].stored


def with_usual_gate():
    bench = PairBench(seed=1)
    bench.stored |= _usual_gate()
    return bench


def error_and_limit(bench):
    twin, target, _, *rest = bench._committed()
    true = true_values(twin, target, bench.stored, *rest)
    return true["gate_error"], true["coherence_limit"]


def test_only_a_checked_gate_may_be_committed_and_it_is_near_its_limit():
    bench, _ = made(seed=1, target="4-5")
    assert "cr_amplitude" in bench.stored.keys() - bench.found.keys()
    finding = bench.run(CHECK)
    error, limit = error_and_limit(bench)
    assert finding.status == "SUCCESS" and "cr_amplitude" in bench.found
    assert error < 1.1 * limit
    assert finding.metrics["gate_error"] == pytest.approx(error, rel=0.15)
    assert finding.metrics["coherence_limit"] == pytest.approx(limit, rel=0.1)


def test_the_check_waits_less_for_a_qubit_that_far_outlives_the_other_and_still_reads_right():
    bench = with_usual_gate()
    finding, (error, _) = bench.run(CHECK, precision=2), error_and_limit(bench)
    longer_ns = 1e3 * max(values["t1"] for values in bench.qubit_values.values())
    assert min(program.rest_ns for program in bench.programs) < 1.5 * longer_ns
    assert finding.metrics["gate_error"] == pytest.approx(error, rel=0.1)


def _turned_back(stored):
    """Both tones negated, which is the gate's inverse."""
    turned = {name: stored[name] + np.pi for name in ("cr_phase", "cancel_phase")}
    return turned | {"rotary_amplitude": -stored["rotary_amplitude"]}


@pytest.mark.parametrize(
    "spoil",
    [
        lambda stored: {"cr_duration": stored["cr_duration"] + 6},
        lambda stored: {"cr_phase": stored["cr_phase"] + 0.2},
        lambda stored: {"cancel_beta": stored["cancel_beta"] + 4},
        _turned_back,
    ],
)
def test_a_gate_with_wrong_rotations_is_refused(spoil):
    bench = with_usual_gate()
    bench.stored |= spoil(bench.stored)
    error, limit = error_and_limit(bench)
    assert error > 1.25 * limit
    assert bench.run(CHECK).status == "AMPLITUDE_DRIFT"
    assert not bench.found


def test_a_lifetime_that_has_dropped_is_not_blamed_on_the_gate():
    bench = with_usual_gate()
    for values in bench.qubit_values.values():
        values["t1"], values["t2_echo"] = 2 * values["t1"], 2 * values["t2_echo"]
    assert bench.run(CHECK).status == "SUCCESS"


def test_a_lifetime_that_has_grown_does_not_excuse_the_gate():
    bench = with_usual_gate()
    for values in bench.qubit_values.values():
        values["t1"], values["t2_echo"] = 0.6 * values["t1"], 0.6 * values["t2_echo"]
        values["drag_pi_amplitude"] *= 1.05
    error, limit = error_and_limit(bench)
    finding = bench.run(CHECK)
    assert error > 1.25 * limit and finding.status != "SUCCESS"
    assert finding.metrics["coherence_limit"] == pytest.approx(limit, rel=0.15)


@pytest.mark.parametrize("kind", ["strong_crosstalk", "reversed_only", "spectator_collision"])
def test_a_fault_that_leaves_a_gate_is_overcome(kind):
    bench, _ = made(f"coupling:0-1:{kind}", seed=1)
    assert bench.run(CHECK).status == "SUCCESS"
    assert bench.wrong_values() == []
    is_other_way = bench.stored["cr_reversed"] != _usual_gate()["cr_reversed"]
    assert is_other_way or kind == "strong_crosstalk"


@pytest.mark.parametrize(
    ("kind", "status", "words"),
    [
        ("missing_coupling", "WEAK_ZX", "weak or missing"),
        ("collision_12=2MHz", "COLLISION", "1-2 line"),
        ("collision_01=2MHz", "COLLISION", "0-1 line lies"),
    ],
)
def test_a_coupling_without_a_gate_says_why(kind, status, words):
    bench = PairBench(faults=[f"coupling:0-1:{kind}"])
    finding = bench.run(ZZ)
    if finding.status == "SUCCESS":
        finding = bench.run(TOMOGRAPHY)
    assert (finding.status, words in finding.reason) == (status, True), finding.reason


def test_a_large_zz_slows_the_gate_unless_more_excess_is_allowed():
    (slow, finding), (fast, _) = made(**LARGE_ZZ), made(settings={"max_excess": 3.0}, **LARGE_ZZ)
    (slow_error, slow_limit), (fast_error, fast_limit) = map(error_and_limit, (slow, fast))
    assert "static ZZ keeps it this slow" in finding.reason
    assert slow_error - slow_limit < 0.25 * slow_limit
    assert fast_error < 0.6 * slow_error

    # The model that chose them knows what the echo leaves.
    pair = Pair(fast.context(CHECK.spec, {}))
    tones, setting = Tones.stored(pair), r.Setting.of(pair.stored_gate())
    flips = echo.flip_error(tones, tones.unknowns()[0], setting)
    assert flips == pytest.approx(fast_error - fast_limit, rel=0.5)


@cache
def _near_collision():
    return made(**NEAR_COLLISION)[0].stored


def near_collision():
    bench = PairBench(**NEAR_COLLISION)
    bench.stored |= _near_collision()
    return bench


def test_a_gate_is_found_where_the_zz_is_several_mhz():
    bench = near_collision()
    assert bench.stored["static_zz_interaction"] > 4
    error, limit = error_and_limit(bench)
    assert error < 1.15 * limit < 0.1


def test_the_check_does_not_blame_the_gate_for_what_the_zz_does_to_its_own_pulses():
    bench = near_collision()
    pair = Pair(bench.context(CHECK.spec, {}))
    direction, rates = Tones.stored(pair).direction, np.array([0.08, 0.05])
    expected, rng = trains.Expected(rates, stored_rates(direction)), np.random.default_rng(0)
    rounds = trains.measure_decays(
        direction, pair.stored_gate(), pair.budget(3000), rng, expected, is_slope=False
    )
    assert abs(bench._drive(rounds).turn_rad) < 0.01


def test_a_slow_gate_for_a_large_zz_still_has_a_replacement():
    bench = near_collision()
    bench.stored["cr_duration"] = 1800.0
    pair = Pair(bench.context(CHECK.spec, {}))
    assert drives_after(drive_of(Tones.stored(pair).direction, pair.stored_gate()))


def test_a_slope_leaves_its_short_and_long_trains_turned_alike():
    turns = trains.train_lengths(np.geomspace(0.002, 0.3, 60), is_slope=True) / 4
    further = turns[:, -1] - turns[:, 0]
    assert further.min() > 0 and not (further % 2).any()


def test_another_drive_is_slower_than_the_one_that_it_replaces():
    bench = with_usual_gate()
    lengths_ns = [bench.stored["zx90_gate_time"]]
    for _ in range(2):
        assert bench.run(CREATE, other_drive=True).status == "SUCCESS"
        lengths_ns.append(bench.stored["zx90_gate_time"])
    assert np.diff(np.log(lengths_ns)).min() > 0.15


def test_the_model_finds_a_resonance_that_needs_both_qubits():
    def error(target_anharmonicity_ghz):
        pair = Transmons(0.73, -0.397, target_anharmonicity_ghz, 0.012)
        return tone_errors(pair, np.array([0.3]), np.array([12.0])).item()

    # There three photons lift the excited control and the target both to level 2.
    assert error(-0.362) > 10 * error(-0.25)
