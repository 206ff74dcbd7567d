"""The console and the report, as a person uses them."""

import re

import numpy as np
from playwright.sync_api import expect

from qubitune import Lab
from qubitune.api.web.report.writing import write_report
from qubitune.tasks.task import Finding, Trace
from tests.api.rest.harness import SECRET, TUNE, ok
from tests.api.web.browser import cell, press, sign_in
from tests.support.named_chip import NAMES, named_chip
from tests.support.rig import scripted_chip
from tests.support.scripted import failure

HOSTILE = """</script></noscript><img src=x onerror="document.title='owned'"><b id=owned>{{7*7}}"""


def test_an_operator_submits_two_groups_judges_a_stopped_qubit_and_resumes_it(page, make_server):
    server = make_server("twin-16", setup={"task_folders": [], "placed_faults": ["5:dead"]})
    requested = []
    page.on("request", lambda request: requested.append(request.url))
    sign_in(page, server.url, SECRET)
    expect(page.locator("header")).to_contain_text("simulated")

    press(page, "New campaign")
    cell(page, 0).click()
    page.get_by_label("Plan", exact=True).select_option("only CheckRabi")
    press(page, "Add a group with another plan")
    cell(page, 5).click()
    page.get_by_label("Plan", exact=True).select_option("tuneup")
    expect(page.locator(".cell.selected")).to_have_count(8)
    press(page, "Review the grant")
    expect(page.locator("#draft")).to_contain_text("CheckRabi on mux:0; tuneup on mux:1")
    assert server.client.campaigns(5) == []
    press(page, "Approve and start")

    expect(page.locator("h1")).to_contain_text("7 of 8 qubits good (simulated)")
    expect(page.locator(".campaign")).to_contain_text("finished")
    question = server.question_on("5")
    expect(page.locator("#stopped")).to_contain_text(question.text)
    before = server.finish(question.campaign_id)
    page.get_by_label("Colour by").select_option("t1")
    expect(page.locator(".cell.valued")).to_have_count(3)
    shown = float(cell(page, 4).locator("span").inner_text())
    assert abs(shown - before.qubits["4"].committed["t1"]) <= 0.05

    cell(page, 5).click()
    expect(page.locator("details[open] svg .cells").first).to_be_attached()
    page.get_by_label("Your verdict").select_option("It is OTHER")
    page.get_by_label("Note").fill("a loose cable")
    press(page, "Record verdict")
    expect(page.locator(".verdict")).to_contain_text("corrected it to OTHER. a loose cable")
    (verdict,) = server.get("/verdicts")["items"]
    assert (verdict["qid"], verdict["agrees"]) == ("5", False) and verdict["evaluation_id"]

    visits = len(before.qubits["5"].node_path)
    expect(page.locator("details")).to_have_count(visits)
    page.get_by_label("Answer").fill("tightened it")
    press(page, "Resume")
    expect(page.locator("details").nth(visits)).to_be_visible()
    answered = server.get("/questions", status="any")["items"][-1]
    assert (answered["status"], answered["answer"]) == ("answered", "tightened it")
    assert all(url.startswith(server.url) and SECRET not in url for url in requested)
    assert page.context.cookies() == []


def test_hostile_text_stays_text_in_the_console_and_the_report(page, make_server, script, tmp_path):
    chip = scripted_chip(3)
    for qubit in chip["qubits"].values():
        qubit |= {"mux": HOSTILE, "boxes": [HOSTILE]}
    server = make_server(chip)
    trace = Trace(HOSTILE, HOSTILE, np.arange(3.0), np.array([1, np.nan, 2]), np.ones(3))
    script.then(Finding("BROKEN", HOSTILE, traces=(trace,)))
    node = TUNE | {"id": HOSTILE, "diagnosis": HOSTILE}
    server.finish(server.submit([node], "0-1", name=HOSTILE))
    task_id = server.get("/console/qubits/0")["plans"][0]["measurements"][0]["task_id"]
    ok(server.post(f"/task-results/{task_id}/verdicts", {"agrees": True, "note": HOSTILE}))
    server.session().ask(HOSTILE)
    server.session(autonomy="confirm_each").propose(diagnosis=HOSTILE)
    report = write_report(tmp_path / "report.html", state=server.state).as_uri()
    places = {
        "chip": ["#stopped", ".campaign"],
        "timeline": [".lanes"],
        "changes": [".campaign"],
        "qubit/0": ["h1", "#reason", "figcaption >> nth=0", ".plot >> nth=0", ".verdict"],
    }
    inbox = {"inbox": [f"main .card >> nth={index}" for index in range(3)]}
    sign_in(page, server.url, SECRET)
    for address, pages in ((f"{server.url}/", places | inbox), (report, places)):
        for name, selectors in pages.items():
            page.goto(f"{address}#/{name}")
            for selector in selectors:
                expect(page.locator(selector)).to_contain_text(HOSTILE)
            assert page.locator("img, #owned").count() == 0
    assert page.locator("form").count() == 0


def test_the_inbox_confirms_and_answers_and_keeps_what_is_being_typed(page, make_server):
    server = make_server()
    asking, careful = server.session(), server.session(autonomy="confirm_each")
    asking.ask("May I go on?")
    sign_in(page, f"{server.url}/#/inbox", SECRET)
    page.get_by_label("Answer").fill("Yes, ")

    action = careful.propose()
    ok(careful.post(f"/actions/{action['action_id']}/execute"))
    server.session().ask("And I?")
    expect(page.locator("main .card")).to_have_count(3)
    page.keyboard.type("go on")
    page.keyboard.press("Enter")
    expect(page.locator("#closed")).to_contain_text("Yes, go on")
    assert asking.view()["status"] == "active"

    assert careful.read(action)["result"] is None
    press(page, "Confirm")
    assert careful.result(action)["result"]["status"] == "SUCCESS"
    page.goto(f"{server.url}/#/qubit/0")
    expect(page.locator("details")).to_contain_text("Tune✓ SUCCESS")

    declined = careful.propose()
    ok(careful.post(f"/actions/{declined['action_id']}/execute"))
    page.goto(f"{server.url}/#/inbox")
    press(page, "Decline")
    expect(page.get_by_text("to confirm")).to_have_count(0)
    assert careful.post(f"/actions/{declined['action_id']}/execute").status_code == 409


def test_a_qubit_left_stopped_goes_on_later_under_a_new_grant(page, make_server, script):
    server = make_server()
    script.then(failure("BROKEN"))
    stopped = server.finish(server.submit([TUNE], token=server.session().token))
    sign_in(page, f"{server.url}/#/inbox", SECRET)
    press(page, "Dismiss the failure")
    expect(page.get_by_text("Nothing waits")).to_be_visible()
    page.locator("#closed").get_by_role("link", name="Q0").click()
    expect(page.locator("#reason")).to_contain_text(stopped.qubits["0"].reason)
    page.get_by_label("New action budget").fill("7")
    press(page, "Renew the grant and resume")
    expect(page.locator(".notice")).to_contain_text("Q0 goes on under a new grant")
    page.get_by_label("Campaign").select_option("")
    expect(page.locator("h1")).to_contain_text("good")
    token = re.search(r"qt_\S+", page.locator(".notice").inner_text())[0]
    (renewed,) = server.get("/campaigns", token)["items"]
    assert renewed["progress"]["max_actions"] == 7


def test_a_viewer_reads_by_keyboard_and_no_other_token_gets_in(page, make_server, script):
    server = make_server()
    script.then(failure("BROKEN"), qubit="2")
    server.finish(server.submit([TUNE], "0-2"))
    page.goto(server.url)
    for token, refusal in (("wrong", "does not know"), (server.session().token, "agent's token")):
        page.get_by_label("Token").fill(token)
        page.keyboard.press("Enter")
        expect(page.get_by_role("alert")).to_contain_text(refusal)
    viewer = server.token("viewer")
    sign_in(page, server.url, viewer.secret)
    assert [cell(page, q).locator("i").inner_text() for q in range(4)] == ["✓", "✓", "✕", ""]

    page.get_by_label("Colour by").focus()
    for key in ("Tab", "ArrowRight", "ArrowRight", "Enter"):
        page.keyboard.press(key)
    expect(page.locator("#reason")).to_contain_text("Look at the cables")
    assert page.locator("form").count() == 0

    server.client.revoke_token(viewer.name)
    expect(page.get_by_label("Token")).to_be_visible()
    assert "Look at the cables" not in page.content()


def test_qubits_keep_the_labs_names(page, make_server):
    server = make_server(named_chip(), setup={"task_folders": []})
    sign_in(page, server.url, SECRET)
    expect(page.locator(".cell b")).to_have_text(["Q7", *NAMES[1:]])
    press(page, "New campaign")
    page.get_by_label("Targets").fill("q07, A2-A10")
    page.get_by_label("Plan", exact=True).select_option("only CheckT1")
    expect(page.locator(".cell.selected b")).to_have_text(["Q7", "A2", "A10"])
    press(page, "Review the grant")
    expect(page.locator("#draft")).to_contain_text("7, A2, A10 (3)")
    press(page, "Approve and start")
    expect(page.locator("h1")).to_contain_text("3 of 3 qubits good")
    cell(page, "A10").click()
    expect(page.locator("h1")).to_contain_text(re.compile("^A10 "))
    assert server.get(f"{server.chip}/qubits/A10")["values"]["t1"]
    assert "did you mean 'A10'" in server.send("GET", f"{server.chip}/qubits/a10").text


def test_the_timeline_shows_each_joined_job_and_counts_their_time_once(page, tmp_path):
    with Lab("twin-16", seed=1, state=tmp_path, use_ray=False) as lab:
        plan = [{"task": "CheckT1", "run_parameters": {"restless": True}}]
        report = lab.run(plan, "0-3", quiet=True)
    page.goto(write_report(tmp_path / "report.html", state=tmp_path).as_uri() + "#/timeline")
    expect(page.locator("tbody tr")).to_contain_text(f"{report.played_seconds:.1f} s")
    box, named = page.locator(".lanes").bounding_box(), set()
    for above in range(2, 34, 3):
        page.mouse.move(box["x"] + 90, box["y"] + box["height"] - above)
        named.add(page.locator("#pointed").inner_text().split(",")[0])
    assert named == {"Q0", "Q1", "Q2", "Q3"}
