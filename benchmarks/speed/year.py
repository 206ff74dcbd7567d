"""Times each interface on a ledger with one day, and with a year, of 64-qubit campaigns.

One simulated tune-up is run, and its session and stored values are then recorded again under new
ids for each further day. Raw data is shared among the days, and the job log is not repeated.
A year's raw data would fill over 100 GB, so only the one day's is exported.

python -m benchmarks.speed.year [--days 365]
"""

import argparse
import asyncio
import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from contextlib import asynccontextmanager, closing, contextmanager
from importlib import import_module
from pathlib import Path

import qubitune
from qubitune.ledger import streams
from qubitune.ledger.storage import Storage
from qubitune.ledger.store import Append
from qubitune.ledger.values import ValueStore
from qubitune.model.values.stored import Calibration

COMMAND = (sys.executable, "-m", "qubitune")


def repeat_campaign(storage, days):
    with closing(storage.open()) as ledger:
        entry = streams.campaign_entries(ledger)[0]
        lists = {name: ledger.read(name, 0, 1) for name in (streams.SESSIONS, streams.CAMPAIGNS)}
        values = ValueStore(ledger, entry.hardware_id)
        commits = {name: ledger.read(name, 1) for name in ledger.streams("values/")}
        own = {name: ledger.read(name) for name in ledger.lengths() if entry.session_id in name}
        for day in range(1, days):

            def renamed(text, day=day):
                text = text.replace(entry.session_id, f"s-{day:012x}")
                return text.replace(entry.campaign_id, f"c-{day:012x}")

            writes = {renamed(name): Append(0, [*map(renamed, each)]) for name, each in own.items()}
            writes |= {name: Append(day, [renamed(first[0])]) for name, first in lists.items()}
            for name, records in commits.items():
                changes = (_shifted(renamed(each), day * len(records)) for each in records)
                writes |= values.change(name.rpartition("/")[2], *changes)
            ledger.append(writes)


def _shifted(record, revisions):
    change = json.loads(record)
    for item in (change, *change["values"].values()):
        item["revision"] += revisions if item["revision"] > 1 else 0
    return Calibration.model_validate(change)


def seconds(work):
    started_s = time.perf_counter()
    work()
    return time.perf_counter() - started_s


def command_s(*arguments):
    run = [*COMMAND, *map(str, arguments)]
    return seconds(lambda: subprocess.run(run, check=True, capture_output=True))


@contextmanager
def served(state, times, chip="twin-64"):
    started_s = time.perf_counter()
    serve = [*COMMAND, "serve", "--chip", chip, "--port", "0", "--no-ray", "--state", state]
    with subprocess.Popen(serve, stderr=subprocess.PIPE, text=True) as server:
        try:
            assert server.stderr.readline().startswith("Serving")
            times["`serve --no-ray`, until ready"] = time.perf_counter() - started_s
            with qubitune.Client(state=state) as client:
                yield client
        finally:
            server.terminate()


@asynccontextmanager
async def mcp_session(state, client, grant):
    from mcp import ClientSession, StdioServerParameters, stdio_client

    session_id = client.grant(grant)
    token = client.issue_token(session_id, "agent", session_id).secret
    settings = {"QUBITUNE_URL": (state / "server.url").read_text().strip(), "QUBITUNE_TOKEN": token}
    server = StdioServerParameters(command=COMMAND[0], args=[*COMMAND[1:], "mcp"], env=settings)
    with open(os.devnull, "w") as quiet:  # noqa: PTH123
        async with stdio_client(server, quiet) as pipes, ClientSession(*pipes) as session:
            await session.initialize()
            yield session


async def mcp_times(state, client):
    import_module("mcp")  # Not part of the server's start.
    grant, started_s = {"qids": list(range(64)), "allowed_tasks": ["CheckT1"]}, time.perf_counter()
    async with mcp_session(state, client, grant) as session:
        ready_s = time.perf_counter()
        assert not (await session.call_tool("read_chip")).is_error
        read_s = time.perf_counter() - ready_s
        return {"MCP: start": ready_s - started_s, "MCP: read the chip": read_s}


def measure(state):
    at = ("--state", state)
    times = {
        "`--help`": command_s("--help"),
        "`validate tuneup`": command_s("validate", "tuneup", "--chip", "twin-64", *at),
        "`params`": command_s("params", *at),
        "`params --history`, one qubit": command_s("params", "--history", "--targets", 7, *at),
        "`explain`": command_s("explain", 7, "t1", *at),
        "`report`, the median of five": statistics.median(
            command_s("report", "--out", state / "report.html", *at) for _ in range(5)
        ),
        "Python: stored values": seconds(lambda: qubitune.Records(state=state).stored()),
        "Python: one qubit's history": seconds(lambda: qubitune.Records(state=state).history(7)),
    }
    with served(state, times) as client:
        times["REST: stored values"] = seconds(client.stored)
        times["REST: one qubit's history"] = seconds(lambda: client.history(7))
        times["REST: list 20 campaigns"] = seconds(client.campaigns)
        oldest = client.campaigns()[-1].campaign_id
        times["REST: a campaign's report"] = seconds(lambda: client.report(oldest))
        times |= asyncio.run(mcp_times(state, client))
    return times | {"`export --no-raw`": export_s(state, "--no-raw")}


def export_s(state, *options):
    with tempfile.TemporaryDirectory() as out:
        return command_s("export", Path(out, "all"), "--state", state, *options)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--days", type=int, default=365)
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        day, year = Path(scratch, "day"), Path(scratch, "year")
        qubitune.run("tuneup", "twin-64", state=day, use_ray=False, quiet=True)
        command_s("copy", "--state", day, "--to", year)
        repeat_campaign(Storage.at(year), arguments.days)
        small, large, with_raw_s = measure(day), measure(year), export_s(day)
    print(f"| Seconds | 1 day | {arguments.days} days |\n|---|---|---|")
    for name in small:
        print(f"| {name} | {small[name]:.2f} | {large[name]:.2f} |")
    print(f"| `export` | {with_raw_s:.2f} | |")


if __name__ == "__main__":
    main()
