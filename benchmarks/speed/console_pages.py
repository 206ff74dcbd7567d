"""Times each page of the console and of the report in Chromium, at 1,024 qubits.

python -m benchmarks.speed.console_pages [--state DIR]

The campaign has the shape of tuneup (11 measurements and 3 commits a qubit), on a driver that
answers at once. With --state it is made once and then reused.
"""

import argparse
import asyncio
import statistics
import sys
import tempfile
import time
from contextlib import AsyncExitStack
from pathlib import Path

from benchmarks.plugins.stand_in.task import OUTPUTS_BY_NODE
from qubitune.api.cli.main import main
from qubitune.api.loop_thread import LoopThread
from qubitune.api.python.lab import Lab
from qubitune.api.rest.server import serving
from qubitune.api.web.report.writing import write_report
from qubitune.hardware.twin.chips import twin_chip
from qubitune.model.chip import BackendChoice
from qubitune.model.server_records import new_secret
from tests.api.web.browser import chromium, sign_in

PLUGINS = Path(__file__).parents[1] / "plugins"
PAGES, REPEATS = ("chip", "timeline", "changes", "qubit/500"), 5
DRAWN = """async () => {
    while (!document.querySelector("main[aria-busy=false]")) await new Promise(setTimeout);
    await new Promise((painted) => requestAnimationFrame(() => setTimeout(painted)));
    return document.querySelector(".problem")?.textContent ?? performance.now() / 1000;
}"""


def tuneup_shaped_plan():
    nodes = [
        {"task": "StandIn", "candidates": names, "run_parameters": {"node": node}}
        for node, names in enumerate(OUTPUTS_BY_NODE)
    ]
    stages = {"gates": nodes[:6], "readout": nodes[6:7], "coherence": nodes[7:]}
    return {"name": "stand-in", "stages": [{"name": n, "nodes": s} for n, s in stages.items()]}


def load_s(page, address):
    """From the request for a fresh document to the first frame with its data."""
    page.goto("about:blank")
    page.goto(address, wait_until="commit")
    seconds = page.evaluate(DRAWN)
    assert not isinstance(seconds, str), seconds
    return seconds


def page_loads(page, address, names):
    for name in names:
        first_s, *later_s = (load_s(page, f"{address}#/{name}") for _ in range(1 + REPEATS))
        median_s = statistics.median(later_s)
        print(f"  {name:10} first {first_s:5.2f} s, then a median of {median_s:.2f} s")


async def note_stalls(stalls_s):
    """The CPU time that this process spends between two turns of the server's loop."""
    while True:
        started_s = time.process_time()
        await asyncio.sleep(0.005)
        stalls_s.append(time.process_time() - started_s)


async def watched_server(exits, lab, secret, stalls_s):
    running = await exits.enter_async_context(serving(lab, 0, secret=secret))
    exits.callback(asyncio.create_task(note_stalls(stalls_s)).cancel)
    return running.url


def measure(state, chip_name):
    main()  # Sets the collector as every command does.
    sys.path.append(str(PLUGINS))
    changes = {"id": f"instant-{chip_name}", "backend": BackendChoice(name="instant")}
    chip = twin_chip(chip_name).model_copy(update=changes)
    lab = Lab(chip, state=state, task_folders=[PLUGINS], use_ray=False)
    if not (state / "ledger.sqlite").exists():
        with lab:
            print(lab.run(tuneup_shaped_plan(), yes=True, quiet=True))
    started_s = time.perf_counter()
    report = write_report(state / "report.html", state=state)
    size_mb, took_s = report.stat().st_size / 1e6, time.perf_counter() - started_s
    loop, exits, secret = LoopThread(), AsyncExitStack(), new_secret()
    with chromium() as browser:
        page = browser.new_page()
        print(f"Report, {size_mb:.1f} MB, written in {took_s:.1f} s")
        page_loads(page, report.absolute().as_uri(), PAGES)
        try:
            stalls_s = []
            url = loop.run(watched_server(exits, lab, secret, stalls_s))
            started_s = time.perf_counter()
            sign_in(page, url, secret)
            print(f"Console, {time.perf_counter() - started_s:.2f} s to sign in after a restart")
            page_loads(page, f"{url}/", (*PAGES, "inbox"))
            print(f"The server's longest stall was {max(stalls_s):.2f} s of CPU")
        finally:
            loop.run(exits.aclose())
            loop.stop()


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--state", type=Path)
    parser.add_argument("--qubits", default="twin-1024")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        measure(arguments.state or Path(scratch), arguments.qubits)
