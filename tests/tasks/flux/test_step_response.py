"""The cryoscope, on the twin and on lines as real ones may be."""

import numpy as np
import pytest

from qubitune.api.figures.results import figure_of_finding
from qubitune.tasks.catalog import load_catalog
from tests.tasks.bench import Bench
from tests.tasks.flux.lines import Line
from tests.tasks.pair_bench import tuned_up

TASK = load_catalog().tasks["CheckFluxStepResponse"]
NAMES = "flux_tail_amplitude", "flux_tail_time"
COARSE = {"sample_period_ns": 4.0, "shortest_ns": 16.0, "interleaves_shots": False}


def tail_of(finding):
    assert finding.status == "SUCCESS", finding.reason
    return tuple(finding.values[name].value for name in NAMES)


def played_by(bench):
    (line,) = bench.programs[-1].flux_lines
    return line.tail_amplitude, line.tail_ns


def test_the_twins_tail_is_found_and_then_kept_exactly():
    bench = Bench(chip="twin-flux-16")
    bench.stored = tuned_up(bench.twin, bench.target, bench.biases) | dict.fromkeys(NAMES, 0.0)
    finding = bench.run(TASK)
    assert tail_of(finding) == played_by(bench) and bench.wrong_values() == []
    for name, (value, error) in finding.values.items():
        assert abs(value - bench.true_values()[name]) < 4 * error < 0.5 * value
    bench.programs.clear()
    assert tail_of(bench.run(TASK)) == tail_of(finding) and len(bench.programs) == 3


@pytest.mark.parametrize(
    ("tail", "line", "limits"),
    [
        ((0.2, 300.0), {}, COARSE),
        ((-0.2, 100.0), {"sense": -1}, {"sample_period_ns": 1.0}),
        ((0.03, 30.0), {"period": 0.2, "gain": 1.5}, {}),
        ((0.03, 30.0), {"period": 4.0, "asymmetry": 0.7}, {}),
        ((0.03, 30.0), {"defect_ghz": 0.29}, {}),
    ],
)
def test_a_tail_is_found_whatever_the_curve_the_grid_and_the_defects(tail, line, limits):
    assert tail_of(Line((tail,), **line).bench(**limits).run(TASK)) == pytest.approx(tail, rel=0.08)


def test_a_small_fast_tail_does_not_pass_for_none():
    assert np.prod(tail_of(Line(((0.01, 10.0),)).bench().run(TASK))) == pytest.approx(0.1, rel=0.3)


@pytest.mark.parametrize(("stored", "rise_ns"), [((), 2.5), ((0.03, 40.0), 1.0)])
def test_a_line_without_a_tail_gets_none_however_slowly_it_rises(stored, rise_ns):
    bench = Line(rise_ns=rise_ns).bench()
    bench.stored |= dict(zip(NAMES, stored, strict=False))
    assert tail_of(bench.run(TASK)) == (0.0, 0.0) == played_by(bench)


def test_a_backend_that_cannot_predistort_is_told_of_the_tail_and_plays_none():
    bench = Line(((0.03, 30.0),)).bench(predistorts=False)
    finding = bench.run(TASK)
    assert (finding.status, finding.values, played_by(bench)) == ("SUCCESS", {}, (0.0, 0.0))
    assert "cannot predistort" in finding.reason


@pytest.mark.parametrize(
    ("line", "settings", "status"),
    [
        ({"tails": ((0.03, 15.0), (0.02, 200.0))}, {}, "NOT_EXPONENTIAL"),
        ({"gain": 0.0}, {}, "WEAK_PULSE"),
        ({"t2_star_ns": 40.0}, {}, "FADES"),
        ({"tails": ((0.01, 10.0),)}, {"shots": 20}, "TOO_NOISY"),
    ],
)
def test_a_line_that_is_not_shown_to_be_flat_gets_no_values(line, settings, status):
    finding = Line(**line).bench().run(TASK, **settings)
    assert (finding.status, finding.values) == (status, {})
    assert status == "WEAK_PULSE" or figure_of_finding(finding, TASK.spec.name).panels
