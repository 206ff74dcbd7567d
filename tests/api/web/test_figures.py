"""Figures, gate errors and the size of changes, in the browser."""

import numpy as np
from playwright.sync_api import expect

from qubitune.api.web.report.writing import write_report
from qubitune.tasks.task import Clouds, Estimate, Finding, Map, Trace
from tests.api.rest.harness import SECRET, TUNE, ok
from tests.api.web.browser import button, cell, sign_in

X = np.linspace(0, 3e5, 9)
TRACES = (
    Trace("Decay", "delay (ns)", X, np.exp(-X / 1e5), sigma=0.1, model=lambda x: np.exp(-x / 1e5)),
    Map("Chevron", "f (GHz)", X[:3], "t (ns)", X[:2], "p", np.arange(6.0).reshape(2, 3)),
    Clouds("Shots", {"0": np.array([0, 1j]), "1": np.array([2, 2 + 1j])}, 0.0, 1.0),
    Trace("Bell", "basis", np.arange(2.0), np.ones(2), x_names=("XX", "<b>ZY")),
)


def test_a_figure_is_enlarged_by_keyboard_and_on_a_phone(page, make_server, script, tmp_path):
    server = make_server()
    script.then(Finding("BROKEN", "No.", traces=TRACES))
    server.finish(server.submit([TUNE], planner="fixed"))
    report = write_report(tmp_path / "report.html", state=server.state).as_uri()
    sign_in(page, server.url, SECRET)
    for address, width, height in ((f"{server.url}/", 1200, 800), (report, 360, 740)):
        page.set_viewport_size({"width": width, "height": height})
        page.goto(f"{address}#/qubit/0")
        decay, chevron, shots = (page.locator("details figure").nth(index) for index in range(3))
        expect(decay).to_contain_text("delay (µs)")
        assert decay.locator(".curve").get_attribute("d").count("L") > 9
        expect(chevron.locator(".cells")).to_be_visible()
        expect(shots).to_contain_text("threshold")
        expect(page.locator("details figure").last).to_contain_text("XX<b>ZY")
        small = decay.locator("svg").bounding_box()
        button(page, "Enlarge Decay").press("Enter")
        large = page.get_by_role("dialog", name="Decay").locator("svg").bounding_box()
        assert max(large["width"], large["height"]) > 2 * small["width"]
        assert large["x"] + large["width"] <= width and large["y"] + large["height"] <= height
        page.keyboard.press("Escape")
        expect(button(page, "Enlarge Decay")).to_be_focused()
        shots.locator("svg").click()
        expect(page.get_by_role("dialog", name="Shots")).to_be_visible()
        page.get_by_role("dialog").locator("svg").click()
        expect(page.get_by_role("dialog")).to_have_count(0)


def test_a_change_is_set_against_the_errors_of_both_values(page, make_server, script):
    server = make_server()
    for moves in ((0, 0), (5e-6, 20e-6)):
        for qubit, (move, error) in enumerate(
            zip(moves, (3e-6, 4e-6) if any(moves) else (4e-6, 3e-6), strict=True)
        ):
            found = {"qubit_frequency": Estimate(5.01 + move, error)}
            script.then(Finding("SUCCESS", "Yes.", found, r2=1.0), qubit=str(qubit))
        server.finish(server.submit([TUNE], "0-1", planner="fixed"))
    sign_in(page, f"{server.url}/#/changes", SECRET)
    rows = page.get_by_role("row")
    expect(rows.filter(has_text="Q0")).to_contain_text(
        "within error, 1.0\N{GREEK SMALL LETTER SIGMA}"
    )
    expect(rows.filter(has_text="Q1").last).to_contain_text("beyond error, 4.0")
    expect(rows.filter(has_text="Frequency")).to_contain_text("1 of 2")
    page.goto(f"{server.url}/#/qubit/0")
    plot = page.locator("#history figure").first
    expect(plot).to_contain_text("changed within error, 1.0")
    assert plot.locator(".exceeds").get_attribute("d").count("L") == 1, "only from the import"


def test_gate_errors_are_coloured_and_plotted_on_a_log_scale(page, make_server):
    server = make_server()
    for qubit, error in enumerate((1e-2, 1e-3, 1e-4)):
        values = {"average_gate_fidelity": 1 - error}
        ok(server.post(f"{server.chip}/qubits/{qubit}/values", {"values": values}))
    sign_in(page, server.url, SECRET)
    page.get_by_label("Colour by").select_option("average_gate_fidelity")
    expect(cell(page, 1)).to_contain_text("1.0e-3")
    expect(cell(page, 1)).to_have_css("background-color", "rgb(128, 134, 140)")  # The middle.
    cell(page, 1).click()
    plot = page.get_by_role("img", name="Gate fidelity over time")
    expect(plot).to_contain_text("gate error")
    expect(plot).to_contain_text("1e-3")
