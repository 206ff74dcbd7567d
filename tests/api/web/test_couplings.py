"""Couplings in the console and the report."""

from playwright.sync_api import expect

from qubitune.api.web.report.writing import write_report
from tests.api.rest.harness import SECRET
from tests.api.rest.test_couplings import BOTH, GATE, TUNE, coupled_chip
from tests.api.web.browser import press, sign_in
from tests.support.scripted import failure


def edge(page, coupling):
    return page.locator(f'.edge[data-coupling="{coupling}"]')


def test_couplings_are_shown_once_one_has_a_record_and_follow_their_qubits(make_server):
    server = make_server(coupled_chip())
    campaign_id = server.client.run(TUNE, yes=True).campaign_id
    assert server.get("/console/overview")["couplings"] == []

    def states():
        return {each["id"]: each["state"] for each in server.get("/console/overview")["couplings"]}

    version = server.get("/console/masthead")["version"]
    server.client.by_hand.set_values("1-4", GATE)
    assert server.get("/console/masthead")["version"] != version
    assert states() == dict.fromkeys(["0-1", "1-2", "2-3"], "uncalibrated") | {"1-4": "good"}
    assert server.get("/console/overview", campaign=campaign_id)["couplings"] == []
    server.client.by_hand.set_values(4, {"qubit_frequency": 5.01})
    assert states()["1-4"] == "suspect"


def test_an_operator_reads_resumes_and_selects_couplings(page, make_server, script, tmp_path):
    server = make_server(coupled_chip())
    script.then(failure("BROKEN"), qubit="0-1")
    script.then(failure("BROKEN"), qubit="3")
    server.client.run(BOTH, yes=True)
    server.client.by_hand.set_values("1-4", GATE)
    report = write_report(tmp_path / "report.html", state=server.state)

    sign_in(page, server.url, SECRET)
    expect(page.locator("h1")).to_contain_text("4 of 5 qubits and 2 of 4 couplings good")
    expect(edge(page, "1-4")).to_have_attribute("aria-label", "Q4→Q1, good, gate error 1.00 %")
    expect(page.locator(".edge.stopped, .edge.cancelled")).to_have_text(["✕", "–"])
    expect(page.locator("#gates tr", has_text="Q4→Q1")).to_contain_text("0.75")
    expect(page.locator("#gates tr", has_text="Q2-Q3")).to_contain_text("skipped")

    edge(page, "0-1").click()
    expect(page.locator("dt", has_text="Inputs of Q1").locator("+ dd")).to_contain_text(
        "qubit_frequency 5"
    )
    expect(page.locator("#reason")).to_contain_text("Look at the cables")
    press(page, "Resume")
    expect(page.locator("h1")).to_contain_text("Q0-Q1 ✓ good")
    page.goto(f"{server.url}/#/coupling/2-3")
    press(page, "Dismiss the failure of Q2-Q3")
    expect(page.locator("#reason")).to_have_count(0)
    assert list(server.client.stored("failed")) == ["3"]

    page.get_by_role("link", name="Timeline").click()
    expect(page.locator("tr", has_text="Couple").locator("td").nth(1)).to_have_text("4")
    page.get_by_role("link", name="Changes").click()
    expect(page.get_by_label("Each coupling's")).to_have_value("zx90_gate_fidelity")
    page.get_by_role("link", name="Chip", exact=True).click()
    press(page, "New campaign")
    edge(page, "1-2").click()
    expect(page.get_by_label("Targets")).to_have_value("coupling:1-2")
    expect(page.locator("#selected")).to_have_text("1 coupling selected")

    assert "6 of 9 qubits and couplings passed" in report.read_text()
    page.goto(report.as_uri())
    edge(page, "1-2").click()
    expect(page.locator("#gate")).to_contain_text("Gate error1.00")
    page.locator("#gate").get_by_role("link", name="Q2").click()
    expect(page.locator("#couplings")).to_have_text("Its couplings: Q1-Q2 Q2-Q3")
