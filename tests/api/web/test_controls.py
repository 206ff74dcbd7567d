"""Each control does what it says, to what the person saw."""

import pytest
from playwright.sync_api import expect

from tests.api.rest.harness import DRIVE, SECRET, TUNE, ok, until
from tests.api.rest.security.test_secrets import stranger_on
from tests.api.web.browser import button, cell, press, sign_in
from tests.support.scripted import failure


def centre(locator):
    locator.click(trial=True)
    box = locator.bounding_box()
    return box["x"] + box["width"] / 2, box["y"] + box["height"] / 2


def test_a_click_acts_only_on_what_the_person_saw(page, make_server):
    server = make_server()
    agent = server.session(autonomy="confirm_each")
    first, second, third, fourth = [agent.propose(qid=qubit) for qubit in "0120"]
    sign_in(page, f"{server.url}/#/inbox", SECRET)
    orders, cards = [], page.locator("main .card")
    page.on("request", lambda sent: sent.method == "POST" and orders.append(sent.url))
    place = centre(button(page, "Confirm").first)

    # However slow the double click, its second half finds another card.
    page.mouse.click(*place)
    expect(cards).to_have_count(3)
    assert centre(button(page, "Confirm").first) == place
    page.mouse.down(click_count=2)
    page.mouse.up(click_count=2)

    # A single click, in the very frame in which another operator's answer moves the cards.
    page.evaluate(
        """([x, y]) => new MutationObserver((_, observer) => {
            if (document.querySelectorAll("main .card").length > 2) return;
            observer.disconnect();
            window.hit = document.elementFromPoint(x, y);
            const how = {bubbles: true, cancelable: true, detail: 1};
            for (const type of ["pointerdown", "click"])
                hit.dispatchEvent(new PointerEvent(type, how));
        }).observe(document.body, {childList: true, subtree: true})""",
        place,
    )
    ok(server.post(f"{agent.path}/actions/{second['action_id']}/confirm"))
    expect(cards).to_have_count(2)
    assert page.evaluate("hit.value") == "confirm"

    press(page.locator(f'[id="{fourth["action_id"]}"]'), "Confirm")
    expect(cards).to_have_count(1)
    assert [url.split("/")[-2] for url in orders] == [first["action_id"], fourth["action_id"]]
    assert agent.read(third)["confirmed_by"] is None

    server.client.revoke_token(agent.name)
    expect(page.get_by_text("Nothing waits")).to_be_visible()


def test_a_campaign_keeps_its_controls_under_a_newer_one_and_tells_how_it_stands(
    page, make_server, script
):
    server = make_server()
    script.gate.clear()
    older = server.submit([TUNE, DRIVE], "0-1")
    until(script.entered.is_set)
    sign_in(page, server.url, SECRET)
    expect(cell(page, 0)).to_have_accessible_name("Q0, MUX 0, in progress, Tune")
    card, status = page.locator(f"#{older}"), page.locator(f"#{older} h2 .tag")
    press(card, "Pause")
    expect(cell(page, 1)).to_have_accessible_name("Q1, MUX 0, paused, Tune")
    expect(card).to_contain_text("The hardware is not quiet")
    script.gate.set()
    expect(card).to_contain_text("The hardware is quiet")
    newer = server.finish(server.submit([TUNE], "0-2")).campaign_id
    expect(page.locator(f"#{newer}")).to_contain_text("finishedOn qubits 0-2")
    expect(card).to_contain_text("pausedOn qubits 0-1")

    # A button that changes while it is held down.
    script.gate.clear()
    page.mouse.move(*centre(button(card, "Resume")))
    page.mouse.down()
    ok(server.post(f"/campaigns/{older}/resume"))
    expect(button(card, "Pause")).to_be_enabled()
    page.mouse.up()
    assert page.locator("form[aria-busy]").count() == 0
    assert server.client.status(older).status == "running"
    press(card, "Pause")
    press(card, "Resume")
    expect(status).to_have_text("running")

    asked = []
    page.on("dialog", lambda dialog: (asked.append(dialog.message), dialog.accept()))
    press(card, "Cancel")
    expect(status).to_have_text("cancelled")
    assert "on qubits 0-1?" in asked[0]
    script.gate.set()
    server.finish(older)
    progress = server.client.status(older).progress
    assert progress.nodes_done < progress.nodes
    page.goto(f"{server.url}/#/changes?campaign={older}")
    expect(page.locator("#turns")).to_contain_text("Cancelled before a result: 2")
    expect(card).to_contain_text("Qubits passed0 of 2")
    assert "%" not in card.inner_text()


def test_a_declined_measurement_ends_and_resume_proposes_it_again(page, make_server, script):
    server = make_server()
    agent = server.session(autonomy="confirm_each")
    campaign_id = server.submit([TUNE], token=agent.token, planner="fixed")
    sign_in(page, f"{server.url}/#/inbox", SECRET)
    press(page, "Decline")
    press(page, "Resume")
    expect(button(page, "Confirm")).to_be_visible()
    page.goto(f"{server.url}/#/qubit/0")
    expect(page.locator("summary .tag")).to_have_text(["– declined", "‖ to be confirmed"])
    assert script.played == []
    page.go_back()
    press(page, "Confirm")
    assert not server.finish(campaign_id).needs_a_person

    # A cancelled campaign cannot be resumed, so no page offers that.
    campaign_id = server.submit([TUNE], "1-2", token=agent.token, planner="fixed")
    press(page.locator(".card", has_text="Tune on Q1"), "Decline")
    expect(button(page, "Resume")).to_be_visible()
    server.client.cancel(campaign_id)
    expect(page.locator("#unasked a")).to_have_text(["Q1"])
    assert "resume" not in page.locator("main").inner_text().lower()
    page.locator("#unasked a").click()
    expect(page.locator("#reason button")).to_have_text(["Dismiss the failure of Q1"])

    # With no question to answer, a qubit goes on only with its whole campaign.
    server.finish(campaign_id)
    campaign_id = server.submit([TUNE], "1-2", token=agent.token, planner="fixed")
    waiting = until(lambda: server.get("/console/inbox")["confirmations"][1:])[0]
    ok(server.post(f"{agent.path}/actions/{waiting['action_id']}/veto", {"reason": "not now"}))
    target = waiting["proposal"]["qid"]
    until(lambda: any(each.campaign_id == campaign_id for each in server.client.questions()))
    server.client.by_hand.dismiss(target)
    server.client.pause(campaign_id)
    page.goto(f"{server.url}/#/qubit/{target}?campaign={campaign_id}")
    expect(page.locator("#reason button")).to_have_text(["Resume it and its paused campaign"])


def test_an_open_page_sends_no_token_to_what_takes_the_servers_port(page, make_server):
    server = make_server()
    sign_in(page, server.url, SECRET)
    server.stop()
    with stranger_on(server.url, echoes=False) as heard:
        until(lambda: len(heard) > 1)
    assert not any(SECRET in each for each in heard)
    expect(page.get_by_text("Trying again")).to_be_visible()
    server.start()
    expect(page.get_by_text("Trying again")).to_have_count(0)
    expect(cell(page, 0)).to_be_visible()


@pytest.fixture
def composing(page, make_server, script):
    server = make_server()
    script.then(failure("BROKEN"), qubit="1")
    server.finish(server.submit([TUNE], "0-2"))
    ok(server.post(f"{server.chip}/exclude", {"targets": "7"}))
    sign_in(page, server.url, SECRET)
    press(page, "New campaign")
    return server


def test_the_composers_map_marks_what_the_server_would_run(page, composing):
    marked, targets = page.locator(".cell.selected b"), page.get_by_label("Targets")
    for text in ("failed", "stale:12h", "colour:0", "box:box1, 5-7", "all"):
        targets.fill(text)
        estimate = ok(composing.post("/campaigns/validate", {"plan": [TUNE], "targets": text}))
        expect(marked).to_have_text([f"Q{each}" for each in estimate["grant"]["qids"]])
    page.get_by_label("A click selects").select_option("qubit")
    cell(page, 3).click()
    expect(targets).to_have_value("0-2, 4-7")
    page.get_by_label("A click selects").select_option("mux")
    cell(page, 0).click()
    cell(page, 3).click()
    expect(marked).to_have_text(["Q2", "Q3", "Q4", "Q5", "Q6"])

    targets.fill("0, mux:9")
    expect(page.locator("#selected")).to_contain_text("1 qubit selected; ")
    page.get_by_label("Plan", exact=True).select_option("only Tune")
    for leave_it in (lambda: cell(page, 4).click(), lambda: targets.fill("0")):
        press(page, "Review the grant")
        expect(page.get_by_role("alert")).to_contain_text("no mux '9'")
        leave_it()
        expect(page.get_by_role("alert")).to_have_count(0)
