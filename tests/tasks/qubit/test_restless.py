"""Tasks that start each shot from the last one's outcome, and when they go back to resting."""

from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware.program import Play, Program, Repeat, Sweep, Wait
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.routines.restless import correlations
from qubitune.tasks.routines.settings import readout
from tests.tasks.backends import tuned

TASKS = load_catalog().tasks
IN_TURN = (
    "CreateHPIPulse",
    "CreateDRAGHPIPulse",
    "CreateDRAGPIPulse",
    "CheckT1",
    "CheckT2Echo",
    "RandomizedBenchmarking",
    "CheckRamsey",
)


def run_all(bench, names=IN_TURN, **given):
    for name in names:
        finding = bench.run(TASKS[name], **given)
        assert finding.status == "SUCCESS", (name, finding.reason)
    assert bench.wrong_values() == []
    return [program.single_shot for program in bench.programs]


@pytest.mark.parametrize("seed", [0, 3, 11])
def test_the_same_values_take_far_less_playing_time(seed):
    def playing_s(bench):
        return bench.chip_seconds - len(bench.programs) * bench.capabilities.load_seconds

    rested, restless = tuned(seed), tuned(seed)
    assert not any(run_all(rested))
    assert all(run_all(restless, restless=True))
    assert restless.found.keys() == rested.found.keys()
    assert playing_s(restless) < 0.6 * playing_s(rested)


def test_a_shot_is_like_the_last_or_its_opposite_and_forgets_it_in_t1():
    bench = tuned(0)
    stored, t1_ns = bench.stored, bench.transmon.t1_ns
    half = Play(stored["qubit_frequency"], stored["control_amplitude"], 20.0)
    halves = np.array([1, 0, 1, 2, 1, 0])
    waits_ns = bench.capabilities.on_grid(t1_ns * (np.arange(6) == 5))
    reading = readout(bench.context(TASKS["CheckT1"].spec, {}))
    sweep = Sweep((Repeat((half,), halves), Wait(waits_ns)), reading)
    (iq,) = bench.play(Program((sweep,), 20_000, 1000.0, single_shot=True))
    mixed, kept, _, flipped, _, waited = correlations(iq, even=slice(0, None, 2)).values
    assert abs(mixed) < 0.06 and kept > 0.7 and flipped < -0.6
    assert waited / kept == pytest.approx(np.exp(-1), abs=0.035)


@pytest.mark.parametrize("name", ["CheckT1", "CheckT2Echo", "CreateHPIPulse"])
def test_shots_that_do_not_follow_each_other_cost_one_round(name):
    bench = tuned(1)
    play, rng = bench.play, np.random.default_rng(0)
    bench.play = lambda program: tuple(
        rng.permuted(iq, axis=1) if program.single_shot else iq for iq in play(program)
    )
    first, *later = run_all(bench, [name], restless=True)
    assert first and later and not any(later)


def test_a_readout_that_builds_up_leakage_gets_its_rests():
    def restless_rounds(power):
        bench = tuned(3)
        bench.stored["readout_amplitude"] *= power
        return run_all(bench, ["CreateDRAGHPIPulse"], restless=True)

    assert all(restless_rounds(1.0))
    first, *later = restless_rounds(1.6)
    assert first and later and not any(later)


@pytest.mark.parametrize(
    ("faults", "limits", "given"),
    [
        ([], {"interleaves_shots": False}, {}),
        ([], {"max_points": 500}, {}),
        ([], {"upload_readouts": 16}, {}),
        ([], {}, {"interval": 250e3}),
        ([], {}, {"points": 21}),
        (["0:short_t1=6us"], {}, {}),
    ],
    ids=str,
)
def test_it_is_not_tried_where_it_cannot_work_or_a_sweep_is_given(faults, limits, given):
    bench = tuned(1, faults, **limits)
    bench.stored["t1"] = bench.transmon.t1_ns / 1e3
    assert not any(run_all(bench, ["CheckT1"], restless=True, **given))


def test_the_gap_grows_with_the_readout():
    bench = tuned(3)
    bench.run(TASKS["CreateHPIPulse"], restless=True, readout_duration=2000)
    assert bench.programs[0].single_shot and bench.programs[0].rest_ns == 6000


def test_a_failure_is_confirmed_with_rests():
    """Here the qubit seems 2 MHz off its drive, but only while it does not rest."""
    bench = tuned(2)
    play = bench.play

    def shifted(step):
        if isinstance(step, Repeat):
            return Repeat(tuple(map(shifted, step.steps)), step.count)
        is_pulse = isinstance(step, Play)
        return replace(step, frequency_ghz=step.frequency_ghz + 0.002) if is_pulse else step

    def with_photons(program):
        sweeps = (replace(s, steps=tuple(map(shifted, s.steps))) for s in program.flat.sweeps)
        return play(replace(program, sweeps=tuple(sweeps)) if program.single_shot else program)

    bench.play = with_photons
    first, *_, last = run_all(bench, ["CreateDRAGHPIPulse"], restless=True)
    assert first and not last
