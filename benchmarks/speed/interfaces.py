"""Wall seconds of the plans that join qubits, through each interface, on a small and a large twin.

python -m benchmarks.speed.interfaces [--chips twin-16 twin-64] [--plans survey together tuneup]

Each run starts from a fresh state, without Ray, and is timed from the request to the outcome. The
command's time includes its start; the server and the MCP process have started before.
"""

import argparse
import asyncio
import json
import tempfile
import time
from pathlib import Path

import qubitune
from benchmarks.speed.year import command_s, mcp_session, seconds, served

_RESTLESS = {"restless": True}
TOGETHER = {
    "name": "together",
    "nodes": [
        {"id": "ramsey", "task": "CheckRamsey", "candidates": ["qubit_frequency"]},
        {"id": "gate", "task": "CreateDRAGHPIPulse"},
        {"id": "together", "task": "SimultaneousRandomizedBenchmarking"},
    ],
    "run_parameters": _RESTLESS,
}


def by_command(plan, chip, state):
    if isinstance(plan, dict):
        (file := state.with_suffix(".json")).write_text(json.dumps(plan))
        plan = file
    return command_s("run", plan, "--chip", chip, "--state", state, "--no-ray")


def by_python(plan, chip, state):
    return seconds(lambda: qubitune.run(plan, chip, state=state, use_ray=False, quiet=True))


def by_rest(plan, chip, state):
    with served(state, {}, chip) as client:
        return seconds(lambda: client.run(plan, quiet=True))


def by_mcp(plan, chip, state):
    async def timed(client):
        grant = client.dry_run(plan).grant.model_dump(mode="json")
        async with mcp_session(state, client, grant) as session:
            started_s = time.perf_counter()
            started = await session.call_tool("start_plan", {"plan": plan})
            campaign_id = json.loads(started.content[0].text)["campaign_id"]
            asked = {"campaign_id": campaign_id, "wait_seconds": 300}
            assert not (await session.call_tool("follow_campaign", asked)).is_error
            assert client.status(campaign_id).ended
            return time.perf_counter() - started_s

    with served(state, {}, chip) as client:
        return asyncio.run(timed(client))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--chips", nargs="+", default=["twin-16", "twin-64"])
    parser.add_argument("--plans", nargs="+", default=["survey", "together", "tuneup"])
    options = parser.parse_args()
    print("| Seconds | Command | Python | REST | MCP |\n|---|---|---|---|---|")
    for name, chip in ((name, chip) for name in options.plans for chip in options.chips):
        plan = TOGETHER if name == "together" else name
        with tempfile.TemporaryDirectory() as scratch:
            ways = by_command, by_python, by_rest, by_mcp
            times = [way(plan, chip, Path(scratch, way.__name__)) for way in ways]
        print(f"| `{name}`, `{chip}` |", *(f"{each:.1f} |" for each in times), flush=True)


if __name__ == "__main__":
    main()
