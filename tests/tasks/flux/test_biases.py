"""Finding and keeping a tunable qubit's sweet spot."""

from dataclasses import replace
from importlib.resources import files

import numpy as np
import pytest
import yaml

import qubitune
from qubitune.api.figures.results import figure_of_finding
from qubitune.hardware.twin.chips import twin_chip
from qubitune.hardware.twin.flux.wiring import Wiring
from qubitune.tasks.catalog import load_catalog
from qubitune.tasks.routines.flux.curve import FluxCurve
from tests.tasks.backends import invert_phases
from tests.tasks.bench import Bench
from tests.tasks.flux.tunable import move_off, with_curve

TASKS = load_catalog().tasks
RESONATOR, CURVE, SWEET_SPOT, CROSSTALK = (
    TASKS[f"Check{name}"] for name in ("ResonatorFlux", "QubitFlux", "SweetSpot", "FluxCrosstalk")
)


def from_zero(seed, target, faults=()):
    bench = Bench(seed, target, faults, chip="twin-flux-16", cold=True, biases="zero")
    bench.stored |= bench.chip.design_of(target)
    return bench


def passes(bench, *tasks):
    for task in tasks:
        finding = bench.run(task)
        assert finding.status == "SUCCESS", finding.reason
    return finding


def curve_error_mhz(bench, drop_ghz):
    squid = bench.transmon.squid
    offset = squid.flux_for(drop_ghz) * squid.period
    return abs(FluxCurve.stored(bench.stored).drop_ghz(offset) - drop_ghz) * 1e3


def test_the_curve_has_its_inverse_its_slope_and_its_curvature():
    curve = FluxCurve(5.7, 0.1, 0.8, 0.4, 0.22)
    assert curve.frequency_ghz([0.1, 0.9, 0.5]) == pytest.approx([5.7, 5.7, 5.92 * 0.4**0.5 - 0.22])
    offsets = np.array([0.01, 0.15, 0.35])
    assert curve.offset_for(curve.drop_ghz(offsets)) == pytest.approx(offsets)
    assert curve.offset_for(4.0) == pytest.approx(0.4)
    rise = curve.drop_ghz(offsets - 1e-6) - curve.drop_ghz(offsets + 1e-6)
    assert curve.slope_ghz(offsets) == pytest.approx(rise / 2e-6)
    assert curve.drop_ghz(1e-3) == pytest.approx(curve.curvature_ghz * 1e-6, rel=1e-4)


@pytest.mark.parametrize(
    ("seed", "target", "fault"),
    [(1, "5", "swapped_resonators"), (2, "10", "spurious_line=-60MHz"), (8, "8", "strong_drive")],
)
def test_from_a_bias_of_zero_the_tasks_find_the_nearest_sweet_spot(seed, target, fault):
    """With that strong drive, the two-photon line oscillates at a rate nearly in proportion."""
    bench = from_zero(seed, target, [f"{target}:{fault}"])
    searches = TASKS["CheckResonatorSpectroscopy"], TASKS["CheckQubitSpectroscopy"]
    passes(bench, RESONATOR, *searches, CURVE, SWEET_SPOT)
    period = bench.transmon.squid.period
    assert bench.wrong_values() == [] and abs(bench.found["flux_bias"]) < 0.51 * period
    assert bench.found["flux_period"] == pytest.approx(period, rel=0.02)
    assert curve_error_mhz(bench, 0.5) < 5


@pytest.mark.parametrize(
    ("period", "offset", "spot"), [(0.41, 0.3, -0.11), (5.0, 0.3, 0.3), (5.0, 1.4, None)]
)
def test_the_resonator_shows_a_period_of_any_length_and_no_top_beyond_the_range(
    monkeypatch, period, offset, spot
):
    monkeypatch.setattr(Wiring, "_period_and_offset", lambda *_: (period, offset))
    finding = from_zero(0, "1").run(RESONATOR)
    if spot is None:
        assert finding.status == "NO_SWEET_SPOT"
    else:
        assert finding.values["flux_bias"].value == pytest.approx(spot, abs=0.015 * period)


@pytest.mark.parametrize("fault", ["arc_defect=150MHz", "strong_drive=3", "detuned=60MHz"])
def test_the_curve_needs_no_period_and_leaves_a_good_bias_as_it_is(fault):
    bench = Bench(3, faults=[f"0:{fault}"], chip="twin-flux-16")
    bench.stored.pop("flux_period", None)
    bias = bench.stored["flux_bias"]
    assert bench.run(SWEET_SPOT).status == "NO_CURVE" and not bench.programs
    passes(bench, CURVE, SWEET_SPOT)
    assert bench.found["flux_bias"] == bias and curve_error_mhz(bench, 0.45) < 5


@pytest.mark.parametrize("is_inverted", [False, True])
@pytest.mark.parametrize("limits", [0.2, -0.8, 5.0])
def test_a_bias_is_kept_exactly_while_it_is_well_within_the_limit(limits, is_inverted):
    bench = with_curve(4, ["0:defect=1MHz"])
    bench, true = invert_phases(bench) if is_inverted else bench, bench.stored["flux_bias"]
    move_off(bench, limits)
    before = bench.stored["flux_bias"]
    value, error = passes(bench, SWEET_SPOT).values["flux_bias"]
    assert bench.wrong_values() == [] and abs(value - true) < 4 * error
    assert (value == before) == (limits == 0.2)


def test_recentring_moves_a_bias_that_could_be_kept():
    bench = with_curve(4)
    true = bench.stored["flux_bias"]
    move_off(bench, 0.35)
    off = bench.stored["flux_bias"] - true
    assert abs(bench.run(SWEET_SPOT, recentre=True).values["flux_bias"].value - true) < off / 3


@pytest.mark.parametrize("is_inverted", [False, True])
def test_crosstalk_has_each_mates_share_with_its_sign(is_inverted):
    bench = with_curve(5, ["3:arc_defect=50MHz"], "3")
    finding = passes(invert_phases(bench) if is_inverted else bench, CROSSTALK)
    true = bench.twin.fabrication.wiring.crosstalk("3")
    assert min(true.values()) < -0.01 and max(true.values()) > 0.01
    assert finding.by_qubit["flux_crosstalk"] == pytest.approx(true, abs=0.004)


def test_crosstalk_gives_no_value_without_a_mate():
    context = replace(with_curve(5).context(CROSSTALK.spec, {}), mates={})
    with pytest.raises(StopIteration) as end:
        next(CROSSTALK.measure(context))
    assert end.value.value.status == "SUCCESS" and not end.value.value.values


@pytest.mark.parametrize(
    "task", [RESONATOR, CURVE, SWEET_SPOT, CROSSTALK], ids=lambda t: t.spec.name
)
def test_a_dead_qubit_gives_no_value_and_no_curve_through_its_noise(task):
    finding = with_curve(0, ["0:dead"]).run(task)
    assert finding.status != "SUCCESS" and not finding.values
    panels = figure_of_finding(finding, task.spec.name).panels
    assert panels and not any(panel.residuals for panel in panels)


def first_stages(name, last):
    plan = yaml.safe_load((files("qubitune.graph") / f"plans/{name}.yaml").read_text())
    names = [stage["name"] for stage in plan["stages"]]
    return plan | {"stages": plan["stages"][: names.index(last) + 1]}


def test_mates_come_up_from_zero_and_a_tune_up_then_recovers_from_a_jump(tmp_path):
    chip = twin_chip("twin-flux-16").model_dump(mode="json", exclude_defaults=True)
    chip["backend"]["options"] = {"zero_biases": True}
    with qubitune.Lab(chip, seed=2, state=tmp_path, use_ray=False) as lab:

        def run(plan):
            report = lab.run(plan, "0-1", quiet=True)
            assert not report.needs_a_person and lab.wrong_commits(report) == []
            assert not any(each.suspect for each in report.qubits.values())
            return report.qubits

        first = run(first_stages("bringup", "tunable_gates"))["1"].committed
        jumped = first["flux_bias"] + 0.3 * first["flux_period"]
        lab.by_hand.set_values("1", {"flux_bias": jumped}, "a jump")
        again = run(first_stages("tuneup", "last_bias"))["1"]
    assert "bias_resonator" in again.node_path
    assert again.committed["flux_bias"] == pytest.approx(first["flux_bias"], abs=1e-3)


def test_the_sweet_spot_is_found_through_a_poor_readout():
    bench = from_zero(705, "13", ["13:no_parametric_amplifier=72%"])
    search = TASKS["CheckResonatorSpectroscopy"], TASKS["CheckQubitSpectroscopy"]
    passes(bench, RESONATOR, *search, CURVE, SWEET_SPOT)
    assert "flux_bias" in bench.found
    assert bench.wrong_values() == []
