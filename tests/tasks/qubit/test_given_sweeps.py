"""A sweep that a person gives is the one that plays and is shown, in every qubit's task."""

import re

import numpy as np
import pytest

from qubitune.hardware.program import Measure, Play, Program, Repeat, Wait
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.task import Map, Trace
from tests.tasks.backends import tuned
from tests.tasks.bench import Bench
from tests.tasks.flux.tunable import with_curve
from tests.tasks.mates_bench import MatesBench
from tests.tasks.pair_bench import tuned_up

TASKS = {name: task for name, task in load_catalog().tasks.items() if task.spec.target == "qubit"}
NOT_OF_A_SWEEP = {
    "thorough",
    "traces",
    "precision",
    "target_r2",
    "restless",
    "frequency_only",
    "max_fidelity_drop",
    "with_thermal",
    "recentre",
}
SWEPT = [name for name, task in TASKS.items() if len(task.spec.run_parameters) > 1]
# These add rounds with shots or rests of their own, to check T1 or the frequency.
WITH_OWN_CHECKS = {"ReadoutClassification", "CheckEFSpectroscopy"}
LONGEST_NS = {"CheckRabi": 400, "CheckRamsey": 24_000, "CheckDetunedRamsey": 3600}


def bench_with(faults, plays_mates=False):
    bench = MatesBench(1, faults=faults, granted=["3"]) if plays_mates else Bench(1, faults=faults)
    bench.stored = tuned(1).stored
    # The fidelities need a gate, though not a good one.
    bench.stored.setdefault("drag_hpi_amplitude", 2.4 * bench.stored["control_amplitude"])
    bench.stored = {"drag_hpi_length": 16.0, "drag_hpi_beta": 0.2} | bench.stored
    return bench


def settings_for(name, stored):
    centre_ghz = stored["qubit_frequency" if "Qubit" in name else "readout_frequency"]
    values = {
        "time_range": (0, LONGEST_NS.get(name, 120_000)),
        "points": 21,
        "shots": 222,
        "interval": 333e3,
        "readout_duration": 400,
        "detuning": 0.0015,
        "detuning_range": (-0.02, 0.04),
        "frequency_range": (centre_ghz - 0.02, centre_ghz + 0.03),
        "amplitude_range": (0.04, 0.3),
        "amplitudes": 9,
        "repetitions": 64,
        "max_n_cliffords": 64,
        "n_trials": 6,
        "max_length": 300,
    } | {f"{gate}_duration": 40 for gate in ("hpi", "pi", "drag_hpi", "drag_pi")}
    names = {each.name for each in TASKS[name].spec.run_parameters} - NOT_OF_A_SWEEP
    return {each: values[each] for each in names}


def played(programs, kind, field):
    """Of each step of that kind, the values that the field takes."""
    steps = [step for program in programs for sweep in program.sweeps for step in sweep.all_steps]
    steps += [inner for step in steps if isinstance(step, Repeat) for inner in step.steps]
    return [np.unique(getattr(step, field)) for step in steps if isinstance(step, kind)]


def axes_of(finding):
    shown = [each.x for each in finding.traces if isinstance(each, Trace | Map)]
    return shown + [each.y for each in finding.traces if isinstance(each, Map)]


def has_times(arrays, times_ns):
    return any(np.isclose(times_ns[:, None], each).any(axis=1).all() for each in arrays)


def spans(arrays, ends):
    return any(np.allclose([each.min(), each.max()], ends, atol=1e-6) for each in arrays)


@pytest.mark.parametrize("faults", [[], ["0:defect"], ["0:dead"]], ids=str)
@pytest.mark.parametrize("name", SWEPT)
def test_every_setting_is_played_and_further_rounds_are_named(name, faults):
    spec = TASKS[name].spec
    bench = with_curve(1, faults) if spec.moves_flux else bench_with(faults, bool(spec.mate_inputs))
    if spec.moves_flux and spec.input("drag_hpi_amplitude"):
        bench.stored = tuned_up(bench.twin, bench.target, bench.biases)
    stored, given = dict(bench.stored), settings_for(name, bench.stored)
    finding = bench.run(TASKS[name], **given)
    programs = [each for each in bench.programs if isinstance(each, Program)]
    assert (f"It played {len(programs)} rounds: " in finding.reason) == (len(programs) > 1)
    if faults == ["0:dead"] and name in ("ReadoutClassification", "CheckOptimalReadoutAmplitude"):
        assert finding.status == "NO_SIGNAL"  # Their sweeps rest on a first look at the qubit.
        assert "amplitude_range" not in given or "was not played" in finding.reason
        return

    for setting, value in given.items():
        if setting in ("shots", "interval"):
            seen = [
                getattr(each, "shots" if setting == "shots" else "rest_ns") for each in programs
            ]
            assert value in seen if name in WITH_OWN_CHECKS else set(seen) == {value}
        elif setting == "readout_duration":
            assert set(np.concatenate(played(programs, Measure, "duration_ns"))) == {value}
        elif setting.endswith("_duration"):
            assert set(np.concatenate(played(programs, Play, "duration_ns"))) == {value}
        elif setting == "time_range":
            times_ns = np.linspace(*value, given["points"])
            lengths = played(programs, Play | Wait, "duration_ns")
            assert has_times(lengths, times_ns / (2 if "Echo" in name else 1))
            assert has_times(axes_of(finding), times_ns)
        elif setting in ("frequency_range", "detuning_range"):
            ends = np.add(value, stored["qubit_frequency"] * (setting == "detuning_range"))
            carriers = np.concatenate(played(programs[:1], Play | Measure, "frequency_ghz"))
            assert has_times([carriers], ends) and spans(axes_of(finding), ends)
        elif setting == "amplitude_range":
            assert spans(axes_of(finding), 20 * np.log10(value) if "Punch" in name else value)
        elif setting == "points":
            assert value in map(len, axes_of(finding))
        elif setting == "amplitudes":
            assert len(programs[0].sweeps) == value
        elif setting == "detuning":
            drives = np.unique(played(programs, Play, "frequency_ghz")) - stored["qubit_frequency"]
            assert drives == pytest.approx([-value, value])
        elif setting == "max_length":
            lengths = np.concatenate(played(programs, Play, "duration_ns"))
            assert lengths.max() == value or finding.status == "NO_SIGNAL"
        elif setting == "repetitions":
            for program in programs:
                longest = max(map(max, played([program], Repeat, "count")))
                assert value / 2 - 2 <= longest <= value
        else:
            lengths = [len(each) for each in programs[0].sweeps[-1].steps[0].indices]
            assert len(lengths) % given["n_trials"] == 0
            assert max(lengths) <= given["max_n_cliffords"] * (1 + ("X90" in name)) + 1


@pytest.mark.parametrize("name", ["CheckRabi", "CheckRamsey", "CheckT1", "CheckT2Echo"])
def test_points_alone_give_an_even_sweep(name):
    finding = tuned(1).run(TASKS[name], points=37)
    x = next(each for each in axes_of(finding) if len(each) == 37)
    assert finding.status == "SUCCESS" and np.ptp(np.diff(x)) <= 4.5


def test_a_range_that_the_line_cuts_short_says_so():
    centre_ghz = Bench(1).stored["qubit_frequency"]
    narrow = Bench(1, drive_bands={"0": (centre_ghz - 0.06, centre_ghz + 0.06)})
    assert "was cut" in narrow.run(TASKS["CheckChevron"], detuning_range=(-0.1, 0.02)).reason
    weak = tuned(1, max_amplitude=0.3)
    search = TASKS["CheckOptimalReadoutAmplitude"]
    assert "was cut" in weak.run(search, amplitude_range=(0.04, 0.5)).reason


def test_a_task_that_chooses_its_own_sweeps_does_not_count_them():
    assert "rounds" not in tuned(1).run(TASKS["CheckT1"], precision=1.2).reason


@pytest.mark.parametrize(
    ("name", "settings"),
    [
        ("CheckT1", {"time_range": (0, 200_000), "points": 21, "shots": 400}),
        ("CheckT2Echo", {"time_range": (0, 200_000), "points": 11, "shots": 30}),
        ("CheckRamsey", {"shots": 40}),
        ("CheckRabi", {"time_range": (0, 200), "points": 21, "shots": 30}),
        ("CreateHPIPulse", {"repetitions": 32, "shots": 30}),
    ],
)
def test_too_few_shots_give_a_rough_value_and_a_number_that_works(name, settings):
    bench = tuned(0)
    bench.stored["t1_scatter"] = 0.0
    rough = bench.run(TASKS[name], **settings)
    assert not rough.values and re.search(r"\d ± \d|\d%", rough.reason)
    shots = int(re.search(r"About (\d+) shots would do", rough.reason)[1])
    assert bench.run(TASKS[name], **settings | {"shots": shots}).status == "SUCCESS"


def test_no_number_of_shots_is_advised_for_a_qubit_that_scatters():
    bench = tuned(0)
    bench.stored["t1_scatter"] = 0.2
    assert "leave shots out" in bench.run(TASKS["CheckT1"], shots=400).reason
