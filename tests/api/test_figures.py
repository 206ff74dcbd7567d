import json
import shutil
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
from scipy.interpolate import Akima1DInterpolator

from qubitune import Records
from qubitune.api.figures.axes import scale_over
from qubitune.api.figures.figure import Figure
from qubitune.api.figures.results import figure_of, figure_of_finding, panels_of
from qubitune.api.figures.spline import spline_through
from qubitune.api.traces.plot import figure_of_analysis
from qubitune.ledger.raw import RawStore
from qubitune.model.errors import BadInputError
from qubitune.tasks.analysis import analyze
from qubitune.tasks.task import Clouds, Finding, Map, Trace
from qubitune.tasks.traces.stored import packed, unpacked

DELAYS_NS = np.linspace(0, 300e3, 21)
NOISE = np.random.default_rng(0).normal(size=(2, 1000))


def wave(delay_ns):
    return np.cos(delay_ns / 7e3)


FRINGE = Trace("Fringe", "delay (ns)", DELAYS_NS, wave(DELAYS_NS) + 0.2, wave(DELAYS_NS))
GRID = np.arange(6.0).reshape(2, 3)
MAP = Map("Map", "f (GHz)", np.array([5.2, 5.1, 5.0]), "t (ns)", np.array([10.0, 30]), "p", GRID)
SHOTS = NOISE[0] + 1j * NOISE[1]
CLOUDS = Clouds("Shots", {"0": SHOTS, "1": SHOTS + 6j}, np.pi / 2, 3.0)


def layer(panel, style):
    (found,) = (each for each in panel.layers if each.style == style)
    return found


def test_a_stored_model_is_drawn_between_its_points_with_errors_and_residuals(tmp_path):
    raw = RawStore(tmp_path)
    digest = raw.put(*packed([replace(FRINGE, model=wave, sigma=np.float32(0.1), y_label="p")]))
    (panel,) = panels_of(unpacked(*raw.get(digest)))
    assert (panel.x.label, panel.y.label) == ("delay (µs)", "p")
    curve, dense_us = layer(panel, "curve"), np.linspace(0, 300, 2000)
    assert np.interp(dense_us, curve.every_x, curve.y) == pytest.approx(
        wave(dense_us * 1e3), abs=0.02
    )
    assert layer(panel, "points").error == [0.1] * 21
    assert panel.residuals.layers[0].y == [2.0] * 21


def test_spans_widen_the_axes_and_carry_a_model_beyond_its_points(tmp_path):
    raw, one = RawStore(tmp_path), np.ones(1)
    lone = Trace("Lone", "n", 40 * one, one / 2, model=lambda n: 1 - n / 80, x_span=np.zeros(1))
    (panel,) = panels_of(unpacked(*raw.get(raw.put(*packed([replace(lone, y_span=(-1, 1))])))))
    assert panel.x.low < 0 and panel.y.low < -1
    curve = layer(panel, "curve")
    assert np.interp([0, 20, 40], curve.every_x, curve.y) == pytest.approx([1, 0.75, 0.5])


def test_named_places_are_the_only_ticks():
    named = Trace("Bell", "basis", np.arange(2.0), np.ones(2), x_names=("XX", "ZY"))
    (axes,) = figure_of_finding(Finding("SUCCESS", "", traces=(named,)), "A").to_matplotlib().axes
    assert [each.get_text() for each in axes.get_xticklabels()] == ["XX", "ZY"]


def test_without_a_model_a_fit_is_joined_only_where_its_points_say_how():
    slow = np.exp(-DELAYS_NS / 30e3)
    sparse, close = panels_of([FRINGE, replace(FRINGE, fit=slow)])
    assert [each.style for each in sparse.layers] == ["points", "fit_points"]
    curve = layer(close, "curve")
    assert len(curve.every_x) > 21 and curve.y == pytest.approx(
        np.exp(-np.array(curve.every_x) / 30), abs=0.02
    )
    assert close.residuals.y.label == "residual / scatter"


def test_an_analysed_fringe_of_three_points_a_period_is_drawn_at_its_frequency():
    def fringe(time_ns):
        return np.exp(-time_ns / 4e3) * np.cos(2 * np.pi * time_ns / 310)

    time_ns = np.arange(60) * 100.0
    found = analyze("ramsey", time_ns, fringe(time_ns) + 0.01 * NOISE[0, :60])
    curve = layer(figure_of_analysis(found).panels[0], "curve")
    assert curve.y == pytest.approx(fringe(np.array(curve.every_x) * 1e3), abs=0.06)


@pytest.mark.parametrize(
    ("label", "ends", "shown", "last"),
    [
        ("delay (ns)", (0, 640), "delay (ns)", 640),
        ("delay (us)", (0, 4000), "delay (ms)", 4),
        ("detuning (GHz)", (-0.02, 0.02), "detuning (MHz)", 20),
        ("drive (Hz)", (4.9e9, 5.1e9), "drive (GHz)", 5.1),
        ("drive (GHz)", (5.0119, 5.0121), "drive - 5.012 GHz (kHz)", 100),
        ("signal (V)", (0, 3e-5), "signal (10⁻⁶ V)", 30),
    ],
)
def test_axes_are_in_natural_units(label, ends, shown, last):
    scale = scale_over(label, ends)
    assert (scale.axis.label, scale.places(ends)[1]) == (shown, last)


def test_a_map_is_sorted_and_the_threshold_parts_the_clouds():
    fitted = replace(MAP, fit=GRID - 1, sigma=0.5)
    data, fit, residuals, clouds = figure_of_finding(
        Finding("BAD", "", traces=(fitted, CLOUDS)), ""
    ).panels
    assert data.cells.values == [[2, 1, 0], [5, 4, 3]] and data.cells.y_edges == [0, 20, 40]
    assert fit.cells.scale == data.cells.scale and residuals.cells.values == [[2] * 3] * 2
    ground, excited, threshold = clouds.layers
    assert threshold.y == [3, 3] and np.mean(ground.y) < 1 < 5 < np.mean(excited.y)
    assert len(ground.x) <= 300


def test_any_numbers_give_a_figure_that_survives_json():
    x, none = np.arange(4.0), np.empty(0)
    odd = [np.full(4, np.nan), np.zeros(4), np.array([1e308, -1e308, np.inf, 1e-320]), x * 1j]
    traces = [Trace("$", "$^ (ns)", a, b, c, sigma=c) for a in (x, *odd) for b in odd for c in odd]
    traces += [
        Trace("", "", none, none, none),
        Trace("", "", x, x[:3]),
        Trace("", "", x[:1], x[:1]),
    ]
    traces += [replace(MAP, z=GRID * np.nan, fit=GRID), Clouds("", {"0": none}, 0, 1.0)]
    traces += [replace(FRINGE, log_y=True, model=lambda t: t * np.nan)]
    figure = figure_of_finding(Finding("BAD", "$x^", traces=tuple(traces)), "")
    assert Figure.model_validate(json.loads(figure.model_dump_json())) == figure
    few = figure.model_copy(update={"panels": [figure.panels[0], *figure.panels[-5:-1:3]]})
    assert few._repr_png_().startswith(b"\x89PNG")


def test_a_figure_is_saved_in_the_format_of_its_name(tmp_path):
    figure = figure_of_finding(Finding("BAD", "Why.", traces=(FRINGE,)), "Ramsey")
    assert figure.to_matplotlib().get_suptitle() == "Ramsey: BAD\nWhy."
    assert "<svg" in figure.save(tmp_path / "new" / "a.svg").read_text()
    with pytest.raises(BadInputError, match="cannot write the plot"):
        figure.save(tmp_path / "a.yaml")
    assert not (tmp_path / "a.yaml").exists()


def test_results_of_the_first_format_still_have_their_figures(tmp_path):
    state = shutil.copytree(Path(__file__).parents[1] / "ledger" / "format-1", tmp_path / "state")
    action = Records(state=state).explain(0, "control_amplitude").measurement.action
    figure = figure_of(RawStore(state / "raw"), action, simulated=True)
    assert figure.title == "CheckRabi on qubit 0 (simulated): SUCCESS"
    assert [len(layer(panel, "points").x) for panel in figure.panels] == [30] * 3
    assert all(panel.residuals for panel in figure.panels)


@pytest.mark.parametrize("points", [3, 5, 40])
def test_the_spline_is_scipys(points):
    random = np.random.default_rng(points)
    x, y = np.sort(random.uniform(size=points)), random.normal(size=points)
    y[points // 2 : points // 2 + 6] = 1  # Where it is flat, both weights are zero.
    places = np.linspace(x[0], x[-1], 500)
    expected = Akima1DInterpolator(x, y, method="makima")(places)
    assert spline_through(x, y)(places) == pytest.approx(expected)
