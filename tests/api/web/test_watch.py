"""The watch in the console: health against the spec, values over days, and an operator's orders."""

import shutil
from datetime import UTC, datetime

import pytest
from playwright.sync_api import expect

from qubitune.api.web.readings_view import SLICES
from qubitune.ledger.watch import WatchStore
from qubitune.model.watch.events import WatchEvent
from qubitune.model.watch.memory import Reading
from tests.api.rest.harness import SECRET, Server, ok, until
from tests.api.web.browser import button, cell, press, sign_in
from tests.api.web.test_values import SPOILT_NUMBERS

TWIN, BOTH = {"task_folders": []}, "0,15"
MARKUP = "<img src=x onerror=alert(1)>"
FREQUENCY = "qubit_frequency"


@pytest.fixture(scope="module")
def tuned_up(tmp_path_factory):
    server = Server(tmp_path_factory.mktemp("tuned") / "state", "twin-16", TWIN)
    server.client.run("tuneup", BOTH, quiet=True)
    server.stop()
    return server.state


@pytest.fixture
def serve(tuned_up, tmp_path, make_server):
    shutil.copytree(tuned_up, tmp_path / "state")
    return lambda *faults, **options: make_server(
        "twin-16", setup=TWIN | {"placed_faults": faults}, **options
    )


@pytest.fixture
def page(page):
    """It polls ten times as often."""
    page.add_init_script("{const wait = setTimeout; setTimeout = (f, ms) => wait(f, ms / 10);}")
    return page


def store_of(server):
    return WatchStore(server.service.host.ledger, server.service.host_config.hardware_id)


def test_what_a_check_finds_shows_on_the_map_until_the_watch_mends_it(page, serve):
    server = serve("0:detuned=300kHz")
    sign_in(page, f"{server.url}/#/watch", SECRET)
    expect(page.locator("h1")).to_have_text("This chip has had no watch")
    press(page, "Check the chip now")
    expect(page.locator("#check")).to_contain_text("Q0 qubit_frequency has moved by")
    page.goto(f"{server.url}/#/chip")
    expect(cell(page, 0)).to_have_class("cell astray n w")
    expect(page.locator("h1")).to_contain_text("1 of 2 qubits good")
    page.goto(f"{server.url}/#/chip?campaign={server.client.status().campaign_id}")
    expect(page.locator("h1")).to_contain_text("1 passed, and now out of spec")

    page.goto(f"{server.url}/#/watch")
    page.get_by_label("Targets").fill(BOTH)
    page.get_by_label("Share of the time").fill("7")
    press(page, "Review the terms")
    expect(page.locator("#watch-draft")).to_contain_text("7 % of 24 h (simulated)")
    assert store_of(server).order() is None
    press(page, "Approve and start")
    expect(page.locator("#log")).to_contain_text("regained spec")
    assert server.get("/watch")["terms"]["share"] == 0.07
    page.locator("#log").get_by_role("link", name="CheckRamsey").click()
    expect(page.locator("details[open] tbody")).to_contain_text("committed")
    page.get_by_role("link", name="← Q0").click()
    expect(page.locator("h1 .tag")).to_have_text(["✓ good", "✓ in spec"])
    plot = page.get_by_role("img", name="Frequency (GHz) against simulated time")
    expect(plot.locator(".commit.watch")).to_have_count(1)

    results = f"{server.chip}/results"
    until(lambda: server.get("/watch")["probes"])
    tasks = [each["proposal"]["task_name"] for each in server.get(results, limit=99)["items"]]
    (probe,) = server.get(results, task="CheckDrift", limit=1)["items"]
    assert "CheckDrift" not in tasks and probe["proposal"]["diagnosis"] != "a check"
    (newest,) = server.get(results, task="CheckRamsey", targets="0", limit=1)["items"]
    assert newest["proposed_by"] == "the watch"


def test_a_defect_and_a_lapsing_grant_are_plain_and_only_an_operator_can_act(page, serve):
    server = serve(watch_speed=40)
    spec = {"groups": {"15": {"min_readout_fidelity": 0.9999}}}
    ok(server.post("/watch", {"targets": BOTH, "spec": spec, "hours": 8}))
    # At this speed, its end is later than JavaScript's last date.
    until_further_notice = {"start": "2099-01-01T00:00Z", "end": "9999-12-31T00:00Z"}
    ok(server.post("/watch/windows", {"kind": "refuse", "reason": MARKUP} | until_further_notice))
    until(lambda: server.get("/watch")["probes"])
    ok(server.post("/watch/renew", {"hours": 1.9}))
    page.set_viewport_size({"width": 375, "height": 700})
    sign_in(page, server.url, server.token("viewer").secret)
    expect(cell(page, 15)).to_have_class("cell defective s e")
    for name in ("chip", "qubit/15", "inbox", "watch"):
        page.goto(f"{server.url}/#/{name}")
        page.wait_for_selector(f"main[id^=page-{name.partition('/')[0]}][aria-busy=false]")
        expect(page.locator("#lapsing")).to_contain_text("The watch's grant lapses within")
        assert page.evaluate(SPOILT_NUMBERS) == [], name
        assert page.evaluate("document.documentElement.scrollWidth") <= 375, name
    expect(page.locator("#out-of-spec")).to_contain_text("The watch could not mend it")
    expect(page.locator("#windows")).to_contain_text(MARKUP)
    expect(page.locator("#terms")).not_to_contain_text("of 8 h")  # It has been renewed since.
    expect(page.locator("main form")).to_have_count(0)

    press(page, "Sign out")
    sign_in(page, f"{server.url}/#/inbox", SECRET)
    press(page, "Renew on the same terms")
    expect(page.locator("#lapsing")).to_have_count(0)
    assert server.get("/watch")["hours_left"] > 7
    page.goto(f"{server.url}/#/watch")
    page.once("dialog", lambda dialog: dialog.accept())
    press(page, "Stop")
    expect(button(page, "Review the terms")).to_be_visible()
    assert server.get("/watch")["status"] == "stopped"


def test_a_month_is_thinned_without_losing_an_outlier_or_a_commit(serve):
    server, at = serve(), datetime.now(UTC)
    now = server.value(0, FREQUENCY)
    before, jump_s, odd_s = now - 1e-3, 500 * 3001, 500 * 3002

    def reading(at_s):
        stored = before if at_s <= jump_s else now
        # Between the two levels, so it is neither the lowest nor the highest of its slice.
        value = now - 4e-4 if at_s == odd_s else stored + 1e-8 * (at_s % 997)
        own = {"values": {FREQUENCY: (value, 1e-5)}, "stored": {FREQUENCY: stored}}
        return Reading(at_s=at_s, at=at, task="CheckDrift", result_id="r", **own)

    change = {"before": {FREQUENCY: before}, "after": {FREQUENCY: now}}
    commit = WatchEvent(kind="recalibrated", watch_id="k", at_s=jump_s, at=at, target="0", **change)
    readings = [reading(500 * number) for number in range(5000)]
    store_of(server).record(readings={"0": readings}, events=[commit])

    def frequency(**span):
        return server.get("/console/qubits/0/readings", **span)["series"][0]

    month = frequency(hours=744)
    assert month["read"] == 5000 and len(month["points"]) <= 3 * SLICES
    assert odd_s in [point[0] for point in month["points"]]
    assert [level[:3] for level in month["levels"]] == [[0, before, ""], [jump_s, now, "watch"]]
    day = frequency(hours=24, until_s=200_000)
    assert day["read"] == 172 and [level[1] for level in day["levels"]] == [before]
    assert server.send("GET", "/console/qubits/0/readings?hours=nan").status_code == 422
