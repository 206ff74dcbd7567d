"""Each task's figure, on the twin."""

import numpy as np
import pytest

from qubitune.api.figures.results import figure_of_finding
from qubitune.tasks.catalog import load_catalog
from tests.tasks.bench import Bench

TASKS = load_catalog(()).tasks
IN_ORDER = [
    "CheckChevron",
    "CheckRabi",
    "CheckRamsey",
    "CreateHPIPulse",
    "CheckT1",
    "CheckT2Echo",
    "CreateDRAGHPIPulse",
    "X90InterleavedRandomizedBenchmarking",
    "ReadoutClassification",
    "CheckThermalPopulation",
    "CheckOptimalReadoutFrequency",
    "CheckEFSpectroscopy",
]


def panels(bench, name):
    finding = bench.run(TASKS[name])
    return finding.status, figure_of_finding(finding, name).panels


@pytest.mark.parametrize("fault", ["0:detuned=2MHz", "0:charge_parity=20kHz"])
def test_every_curve_passes_through_its_points_as_their_error_bars_say(fault):
    bench = Bench(faults=[fault])
    for name in IN_ORDER:
        status, shown = panels(bench, name)
        misses = []
        for panel in filter(lambda each: each.residuals, shown):
            points = [each for each in panel.layers if each.style == "points"]
            curves = [each for each in panel.layers if each.style == "curve"]
            for seen, curve in zip(points, curves, strict=True):
                misses += list((seen.y - np.interp(seen.x, curve.every_x, curve.y)) / seen.error)
        assert status == "SUCCESS" and 0.35 < np.sqrt(np.mean(np.square(misses))) < 1.7, name


def test_a_lifetime_falls_without_a_sawtooth_and_is_in_microseconds():
    bench = Bench()
    panels(bench, "CheckRamsey")
    (panel,) = panels(bench, "CheckT1")[1]
    assert panel.x.label == "delay (µs)" and (np.diff(panel.layers[-1].y) < 0).all()


@pytest.mark.parametrize("name", IN_ORDER)
@pytest.mark.filterwarnings("error::RuntimeWarning")
def test_a_dead_qubit_has_a_figure_with_no_model_drawn_through_its_noise(name):
    bench = Bench(faults=["0:dead"])
    if "Thermal" in name:
        bench.stored["t1"] = 40.0
    status, shown = panels(bench, name)
    assert status != "SUCCESS" or "Thermal" in name
    for panel in shown:
        assert panel.cells or panel.layers
        assert not panel.residuals and "curve" not in [each.style for each in panel.layers]
