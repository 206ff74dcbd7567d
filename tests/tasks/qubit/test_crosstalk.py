"""The survey and simultaneous benchmarking, on the twin."""

from dataclasses import replace

import numpy as np
import pytest

from qubitune.api.figures.results import figure_of_finding
from qubitune.hardware.twin.joined.survey import Survey
from qubitune.tasks.qubit.check_crosstalk.task import TASK as SURVEY
from qubitune.tasks.qubit.simultaneous_randomized_benchmarking.task import TASK as SIMULTANEOUS
from tests.tasks.mates_bench import MatesBench


def bounds_and_truth(bench, **settings):
    """Each `(drive, ZZ, readout)` by mate."""
    finding = bench.run(SURVEY, **settings)
    assert finding.status == "SUCCESS"
    survey = Survey(bench.twin.fabrication, bench.values)
    truth = [of(bench.target, bench.mates) for of in (survey.drive, survey.zz_mhz, survey.readout)]
    bounds = [
        [each.get(mate, np.inf) for mate in bench.mates] for each in finding.by_qubit.values()
    ]
    return np.array(bounds), np.array(truth)


@pytest.mark.parametrize("seed", range(2, 6))
def test_bounds_cover_the_truth_and_stay_near_it(seed):
    bench = MatesBench(seed, "3", chip="twin-64")
    bounds, truth = bounds_and_truth(bench, restless=True)

    assert (bounds >= truth).all() and bench.chip_seconds < 12
    assert (bounds <= truth * [[4], [1.5], [3]] + [[0.004], [0], [0.005]]).all()


@pytest.mark.parametrize(
    "fault",
    [
        "coupling:1-3:collision_12=8MHz",
        "coupling:1-3:collision_01=9MHz",
        "coupling:1-3:strong_crosstalk=50%",
        "3:overlapping_resonators=4MHz",
        "3:no_parametric_amplifier=72%",
        "3:short_t1=4us",
    ],
)
def test_bounds_cover_the_truth_on_a_faulty_chip(fault):
    bounds, truth = bounds_and_truth(MatesBench(1, "3", [fault]), restless=True)
    # Beyond this, a flip is too slow to see a ZZ whole, and no limit is nearly as large.
    assert (bounds >= np.minimum(truth, [[np.inf], [5.0], [0.1]])).all()


def test_a_plain_controller_gets_rested_shots_on_its_own_grid():
    limits = {"interleaves_shots": False, "sample_period_ns": 4.0, "shortest_ns": 16.0}
    bench = MatesBench(2, "3", max_amplitude=0.15, several_qubits=False, **limits)
    bounds, truth = bounds_and_truth(bench, restless=True)

    assert (truth <= bounds).all() and np.isfinite(bounds).all()
    turns, *long_echoes, line = bench.programs
    assert min(turns.rest_ns, line.rest_ns) > 100e3 and long_echoes
    assert not any(program.restless for program in bench.programs)


def test_a_mate_that_does_not_flip_is_left_out():
    finding = MatesBench(0, "3", ["1:dead"]).run(SURVEY, restless=True)

    assert "1" not in finding.by_qubit["zz_crosstalk"] | finding.by_qubit["readout_crosstalk"]
    assert "2" in finding.by_qubit["zz_crosstalk"] and "showed: qubit 1." in finding.reason


def with_hidden_couplings(bench, *names):
    told = bench.context

    def without_coupling(*arguments):
        context = told(*arguments)
        hidden = {name: replace(context.mates[name], is_coupled=False) for name in names}
        return replace(context, mates={**context.mates, **hidden})

    bench.context = without_coupling
    return bench


def test_a_coupling_that_the_chip_file_leaves_out_still_shows():
    bench = with_hidden_couplings(MatesBench(0, "3"), "1")
    bounds, truth = bounds_and_truth(bench, restless=True)

    assert bounds[1, bench.mates.index("1")] >= truth[1, bench.mates.index("1")] > 0.05


@pytest.mark.parametrize("seed", range(3))
@pytest.mark.parametrize("hidden", ["1", "12"])
def test_a_stray_zz_that_would_shorten_a_joined_echo_is_seen_and_its_mate_named(seed, hidden):
    usual = MatesBench(seed, "3")
    made, wanted_mhz = usual.twin.fabrication, 0.2e3 / usual.transmon.t2_echo_ns
    zz_mhz = dict(
        zip(usual.mates, Survey(made, usual.values).zz_mhz("3", usual.mates), strict=True)
    )
    faults = [
        f"coupling:{mate}-3:weak_coupling="
        f"{1e3 * made.exchange_ghz(f'{mate}-3') * np.sqrt(wanted_mhz / zz_mhz[mate]):.3f}MHz"
        for mate in hidden
    ]
    bench = with_hidden_couplings(MatesBench(seed, "3", faults), *hidden)
    bounds, truth = bounds_and_truth(bench, restless=True)

    assert (bounds[1] >= truth[1]).all() and np.isfinite(bounds[1]).all()
    assert truth[1, bench.mates.index("1")] < 0.02 and bounds[1, bench.mates.index("0")] == 0


def test_a_dead_qubit_gives_no_bound_but_a_figure():
    finding = MatesBench(0, "3", ["3:dead"]).run(SURVEY, restless=True)

    assert (finding.status, finding.values) == ("NO_SIGNAL", {})
    assert figure_of_finding(finding, "CheckCrosstalk").panels


@pytest.mark.parametrize("task", [SURVEY, SIMULTANEOUS])
def test_with_no_granted_mate_nothing_is_played(task):
    bench = MatesBench(granted=[])
    finding = bench.run(task)

    assert (finding.status, finding.values, bench.programs) == ("SUCCESS", {}, [])


@pytest.mark.parametrize(("mates", "is_costly"), [("0", False), ("126", True)])
def test_simultaneous_benchmarking_shows_what_coupled_mates_cost(mates, is_costly):
    bench = MatesBench(1, "3", granted=list(mates))
    bench.stored |= {"t1": bench.transmon.t1_ns / 1e3, "t2_echo": bench.transmon.t2_echo_ns / 1e3}

    finding = bench.run(SIMULTANEOUS, restless=True)

    alone, added = finding.metrics["error_alone"], finding.metrics["added_error"]
    assert 1 - bench.found["simultaneous_gate_fidelity"] == pytest.approx(alone + added)
    assert (abs(added) > 0.3 * alone) == is_costly and added > -0.3 * alone
    assert not bench.programs[0].beside and bench.programs[-1].beside
    assert not any(program.sensitivity for program in bench.programs)
