"""No page shows a value as good that cannot be relied on, and every mark says why."""

from playwright.sync_api import expect

from qubitune.api.web.report.writing import write_report
from tests.api.rest.harness import DRIVE, SECRET, TUNE, cli, ok
from tests.api.web.browser import button, cell, press, sign_in
from tests.support.rig import scripted_chip
from tests.support.scripted import failure, success

# Each number that is broken over two lines, or that lies beyond the screen or its own box.
SPOILT_NUMBERS = r"""() => {
    const spoilt = [], range = new Range();
    const texts = document.createTreeWalker(document.querySelector("main"), NodeFilter.SHOW_TEXT);
    while (texts.nextNode()) {
        const node = texts.currentNode, box = node.parentElement.closest(".cell, .scrolls, html");
        if (node.parentElement.closest("option, title, .graph")) continue;
        for (const found of node.data.matchAll(/\d[\d.,()]*\d\)?|\d/g)) {
            range.setStart(node, found.index);
            range.setEnd(node, found.index + found[0].length);
            const lines = [...range.getClientRects()], edge = box.getBoundingClientRect();
            const isCut = lines.some(({left, right}) => left < edge.left || right > edge.right);
            if (isCut || new Set(lines.map(({top}) => top)).size > 1) spoilt.push(found[0]);
        }
    }
    return spoilt;
}"""


def test_a_rejected_value_is_marked_with_its_reason_on_every_page(
    page, make_server, script, tmp_path
):
    server = make_server()
    script.then(success(qubit_frequency=5.01))
    first = server.finish(server.submit([TUNE, DRIVE], planner="fixed")).campaign_id
    sign_in(page, f"{server.url}/#/qubit/0", SECRET)
    expect(page.locator("#remarks")).to_contain_text("control_amplitude moved far, from 0.1 to 0.2")
    page.locator("summary").first.click()
    expect(page.locator("details[open] tbody")).to_contain_text("5.0100000(10) GHz")
    page.get_by_label("Your verdict").select_option("It is NOISY")
    page.get_by_label("Note").fill("two peaks")
    asked = []
    page.once("dialog", lambda dialog: (asked.append(dialog.message), dialog.dismiss()))
    press(page, "Record verdict")
    assert "Tune on Q0" in asked[0] and server.get("/verdicts")["total"] == 0
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Record verdict")
    expect(page.locator("h1 .tag")).to_have_text("? suspect")
    why = server.get(f"{server.chip}/qubits/0")["values"]["qubit_frequency"]["doubt"]
    assert "two peaks" in why
    page.goto(f"{server.url}/#/chip")
    expect(cell(page, 0)).to_have_accessible_name("Q0, MUX 0, suspect")
    expect(page.locator("#suspect")).to_contain_text(f"Q0 qubit_frequency {why}")

    # It stays marked once it is replaced, and its campaign's report shows nothing later.
    script.then(success(qubit_frequency=5.0321))
    server.finish(server.submit([TUNE, DRIVE], planner="fixed"))
    expect(cell(page, 0)).to_have_accessible_name("Q0, MUX 0, good")
    report = write_report(tmp_path / "report.html", state=server.state, campaign_id=first)
    assert f"<li>Q0 suspect: qubit_frequency {why}</li>" in report.read_text()
    for address, scope, newest, points in (
        (f"{server.url}/", f"?campaign={first}", "5.0321000(10)", 3),
        (report.as_uri(), "", "5.0100000(10)", 2),
    ):
        page.goto(f"{address}#/changes{scope}")
        expect(page.locator("#turns")).to_contain_text("Passed, with a suspect value: 1")
        expect(page.locator("tr.noted")).to_contain_text("? suspect")
        expect(page.locator("tr.note")).to_contain_text(why)
        page.goto(f"{address}#/qubit/0")
        plot = page.locator("#history .plots > div").first
        expect(plot.locator("figcaption strong")).to_have_text(newest)
        expect(plot.locator(".point")).to_have_count(points)
        expect(plot.locator(".point.suspect title")).to_contain_text("5.01")
        expect(plot.locator("p", has_text=why)).to_be_visible()


def test_an_open_page_follows_a_value_set_by_hand_and_its_revert(page, make_server):
    server = make_server()
    server.finish(server.submit([TUNE, DRIVE], planner="fixed"))
    sign_in(page, server.url, SECRET)
    row = page.get_by_role("row").filter(has_text="Q0").last
    expect(row).to_contain_text("good")
    ok(server.post(f"{server.chip}/qubits/0/values", {"values": {"qubit_frequency": 5.002}}))
    expect(row).to_contain_text("set by hand 5.002")
    why = "control_amplitude holds for qubit_frequency 5, which is now 5.002"
    expect(page.locator("tr.note")).to_contain_text(why)
    expect(cell(page, 0)).to_have_accessible_name("Q0, MUX 0, suspect")
    cli(server, "params", "revert", "0", "--to", "2", "--state", str(server.state))
    expect(cell(page, 0)).to_have_accessible_name("Q0, MUX 0, good")


def test_a_failure_outlasts_a_campaign_that_passes_until_it_is_dismissed(page, make_server, script):
    server = make_server()
    script.then(failure("BROKEN"))
    server.finish(server.submit([TUNE], planner="fixed"))
    later = server.finish(server.submit([DRIVE], planner="fixed"))
    assert later.qubits["0"].transition == "pass"
    sign_in(page, f"{server.url}/#/changes", SECRET)
    expect(page.locator("#turns")).to_contain_text("Passed, but an earlier failure stands: 1")
    for scope in (f"?campaign={later.campaign_id}", ""):
        page.goto(f"{server.url}/#/chip{scope}")
        expect(page.locator("h1")).to_contain_text(
            "0 of 1 qubit " + ("passed" if scope else "good")
        )
        expect(cell(page, 0)).to_have_accessible_name("Q0, MUX 0, failed, Tune")
    cell(page, 0).click()
    expect(page.locator("#reason")).to_contain_text("This stands until Tune succeeds")
    expect(button(page, "Resume")).to_be_visible()
    page.get_by_label("Reason").fill("rewired")
    press(page, "Dismiss the failure of Q0")
    expect(page.locator("#reason")).to_have_count(0)
    stored = server.get(f"{server.chip}/qubits/0")
    expect(page.locator("h1 .tag")).to_contain_text(stored["health"])
    assert stored["failure"] is None and server.client.questions() == []


def test_on_a_phone_no_number_is_cut_or_broken(page, make_server, script):
    server = make_server(scripted_chip(64, per_mux=4))
    for qubit in range(2):
        script.then(success(qubit_frequency=10.0123 + 1e-3 * qubit), qubit=str(qubit))
    server.finish(server.submit([TUNE, DRIVE], "0-1", planner="fixed"))
    page.set_viewport_size({"width": 375, "height": 700})
    sign_in(page, server.url, SECRET)
    page.get_by_label("Colour by").select_option("qubit_frequency")
    press(page, "New campaign")
    for name in ("chip", "timeline", "changes", "qubit/0"):
        page.goto(f"{server.url}/#/{name}")
        page.wait_for_selector(f"main[id^=page-{name.partition('/')[0]}][aria-busy=false]")
        if name == "qubit/0":
            page.locator("summary").first.click()
            expect(page.locator("details[open] table")).to_be_visible()
        assert page.evaluate(SPOILT_NUMBERS) == [], name
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, name
