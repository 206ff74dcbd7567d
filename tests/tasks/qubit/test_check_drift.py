"""The drift probe against the twin's truth."""

from dataclasses import replace
from functools import reduce

import numpy as np
import pytest

from qubitune.api.figures.results import figure_of_finding
from qubitune.hardware.alignment import Rhythm, rhythm_of
from qubitune.hardware.twin import gates, truth
from qubitune.tasks.qubit.check_drift.task import TASK
from tests.tasks.backends import invert_phases, tuned

AMPLITUDES = ["drag_hpi_amplitude", "drag_pi_amplitude"]
NAMES = ["qubit_frequency", *AMPLITUDES, "t1", "average_readout_fidelity"]


def true_values(bench, names):
    return truth.true_values(bench.twin, "0", dict.fromkeys(names, 1.0), {}, {}, bench.stored)


def drifted(seed=0, khz=0.0, gain=1.0, t1_factor=1.0, **options):
    """A qubit that was tuned up perfectly, and has moved since."""
    bench = tuned(seed, **options)
    before = bench.transmon
    for name in truth.DRAG_GATES:
        best = gates.best_drag(replace(before, neighbours=()), gates.GATES[name])
        bench.stored[f"{name}_amplitude"], bench.stored[f"{name}_beta"] = best
    bench.stored |= true_values(bench, ["t1", "t2_echo", "t2_star"])
    now = replace(
        before,
        frequency_ghz=before.frequency_ghz + khz / 1e6,
        rabi_ghz_per_amplitude=before.rabi_ghz_per_amplitude * gain,
        t1_ns=before.t1_ns * t1_factor,
    )
    bench.twin.transmon = lambda *_: now
    return bench


def probe(bench, **run_parameters):
    """Keeps none of its values."""
    stored = dict(bench.stored)
    finding = bench.run(TASK, **run_parameters)
    bench.stored = stored
    return finding


@pytest.mark.parametrize(("may_join", "seconds"), [(False, 0.35), (True, 0.39)])
@pytest.mark.parametrize("drift", [{}, {"khz": -500, "gain": 1.02}, {"t1_factor": 0.3}])
def test_one_short_job_gives_values_as_near_the_truth_as_their_errors_say(drift, may_join, seconds):
    benches = [drifted(seed, may_join=may_join, **drift) for seed in range(10)]
    pulls, errors = [], []
    for bench in benches:
        true = np.array([*map(true_values(bench, NAMES).get, NAMES)])
        for _ in range(4):
            values, sigmas = np.transpose([*map(probe(bench).values.get, NAMES)])
            pulls.append(np.log(values / true) * values / sigmas)  # T1 errs by a factor.
            errors.append([sigmas[0] * 1e6, *(100 * sigmas / values)[1:3]])
    assert np.abs(np.mean(pulls, axis=0)).max() < 0.7
    assert np.std(pulls, axis=0) == pytest.approx(1, abs=0.4)
    assert (np.median(errors, axis=0) < [9, 0.16, 0.11]).all()
    assert np.median([each.chip_seconds for each in benches]) == pytest.approx(4 * seconds, abs=0.1)


def test_all_probes_can_be_joined_but_for_thorough_ones_and_those_of_a_very_long_t1():
    *usual, long_lived = benches = [drifted(seed, may_join=True) for seed in range(8)]
    long_lived.stored["t1"] = 200.0
    for bench in benches:
        probe(bench)
    programs = [bench.programs[0] for bench in usual]
    assert all(each.sensitivity for each in programs)
    assert reduce(Rhythm.beside, map(rhythm_of, programs))
    probe(usual[0], thorough=True)
    assert usual[0].programs[-1].sensitivity is long_lived.programs[0].sensitivity is None


@pytest.mark.parametrize("is_inverted", [False, True])
@pytest.mark.parametrize("khz", [-1900, 1900])
def test_a_detuning_has_its_sign_and_does_not_pass_for_a_change_of_amplitude(khz, is_inverted):
    bench = drifted(2, khz)
    if is_inverted:
        invert_phases(bench, beta_too=True)
        bench.stored |= {f"{g}_beta": -bench.stored[f"{g}_beta"] for g in truth.DRAG_GATES}
    found = [probe(bench, thorough=True).values for _ in range(4)]
    means = {name: np.mean([each[name].value for each in found]) for name in NAMES}
    assert means["qubit_frequency"] == pytest.approx(bench.transmon.frequency_ghz, abs=15e-6)
    for name in AMPLITUDES:
        assert means[name] == pytest.approx(bench.stored[name], rel=0.0012)


def test_a_qubit_out_of_reach_fails_instead_of_aliasing():
    for seed, khz in enumerate(np.geomspace(2300, 40000, 16)):
        finding = probe(drifted(seed % 4, khz * (-1) ** seed))
        assert finding.status != "SUCCESS" and not finding.values


@pytest.mark.parametrize("gain", [0.35, 0.5, 0.6])
def test_a_gate_far_off_gives_no_amplitude_and_no_figure_that_needs_a_flip(gain):
    bench = drifted(0, gain=gain)
    for _ in range(4):
        assert set(probe(bench).values) <= {"qubit_frequency"}


def test_a_job_lost_to_noise_is_followed_by_a_thorough_one():
    bench = drifted()
    dead, live = tuned(faults=["0:dead_readout_line"]).play, bench.play
    bench.play = lambda program: (dead if len(bench.programs) == 1 else live)(program)
    assert set(probe(bench).values) == set(NAMES)
    assert [each.shots / bench.programs[0].shots for each in bench.programs] == [1, 3]
    bench.play = dead
    assert probe(bench).status == "NO_SIGNAL"


def test_a_known_scatter_widens_the_errors():
    bench = drifted()
    bench.stored |= {"frequency_scatter": 0.03, "t1_scatter": 0.35}
    values = probe(bench, thorough=True).values
    assert values["qubit_frequency"].error == pytest.approx(30e-6, rel=0.1)
    assert 0.35 < values["t1"].error / values["t1"].value < 0.45


def test_without_drag_gates_it_gives_the_rest_and_keeps_traces_only_if_asked():
    bench = tuned(1)
    bench.stored = {name: value for name, value in bench.stored.items() if "drag" not in name}
    finding = probe(bench)
    assert set(finding.values) == set(NAMES) - set(AMPLITUDES)
    assert len(figure_of_finding(finding, "CheckDrift").panels) == 3
    assert not probe(bench, traces=False).traces
