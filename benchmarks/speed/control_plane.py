"""Times the control plane against bare Ray calls in the same run.

python -m benchmarks.speed.control_plane [--qubits twin-1024]
"""

import argparse
import asyncio
import os
import statistics
import sys
import tempfile
import time
from itertools import pairwise
from pathlib import Path

from qubitune.api.setup.chip_setup import ChipSetup, local_operator
from qubitune.hardware.twin.chips import twin_chip
from qubitune.model.chip import BackendChoice
from qubitune.model.session.action import Proposal

PLUGINS = Path(__file__).parents[1] / "plugins"
NODES, CALLERS, STEPS, TURNS = 8, 15, 300, 5


class Echo:
    async def echo(self, value):
        return value


class Caller:
    async def call(self, echo, times):
        started_s = time.perf_counter()
        for index in range(times):
            await echo.echo.remote(index)
        return (time.perf_counter() - started_s) / times


async def bare_actors(count):
    import ray

    echo = ray.remote(num_cpus=0)(Echo).remote()
    callers = [ray.remote(num_cpus=0)(Caller).remote() for _ in range(count)]
    await asyncio.gather(*(caller.call.remote(echo, 50) for caller in callers))
    return echo, callers


async def bare_calls_per_s():
    """Of 15 actors to one."""
    import ray

    echo, callers = await bare_actors(CALLERS)
    started_s = time.perf_counter()
    await asyncio.gather(*(caller.call.remote(echo, 400) for caller in callers))
    calls_per_s = CALLERS * 400 / (time.perf_counter() - started_s)
    for actor in (echo, *callers):
        ray.kill(actor)
    return calls_per_s


async def step_and_round_trip_s(host, prepared):
    """A machine's speed wanders, so the two take turns, and each is the median of its turns."""
    echo, (caller,) = await bare_actors(1)
    turns = [
        (await runner_step_s(host, prepared), await caller.call.remote(echo, 1000))
        for _ in range(TURNS)
    ]
    return map(statistics.median, zip(*turns, strict=True))


async def runner_step_s(host, prepared):
    """The median time between one qubit's proposals: a whole step, and its planner's decision."""
    operator = local_operator()
    session_id = host.open_session(prepared.grant, prepared.identity, operator)
    campaign_id = await host.submit(session_id, prepared.request, operator)
    assert (await host.progress(session_id, campaign_id, wait_s=600)).passed == 1
    moments = [action.created_at for action in await host.session(session_id).actions.page()]
    await host.retire(session_id)
    return statistics.median(
        (later - earlier).total_seconds() for earlier, later in pairwise(moments)
    )


async def client_step_s(host, prepared):
    """The same for an outside client, which proposes, executes and reads in three calls."""
    operator = local_operator()
    session_id = host.open_session(prepared.grant, prepared.identity, operator)
    actions, times_s = host.session(session_id).actions, []
    for index in range(STEPS):
        proposal = Proposal(
            idempotency_key=str(index), expected_state_version=index, task_name="NoFit", qid="0"
        )
        started_s = time.perf_counter()
        action = await actions.propose(proposal, operator)
        await actions.execute(action.action_id, operator)
        action = await actions.get(action.action_id, wait_s=60)
        times_s.append(time.perf_counter() - started_s)
        assert any(candidate.accepted for candidate in action.candidates), action
    await host.retire(session_id)
    return statistics.median(times_s)


async def visits_per_s(host, prepared):
    """From the first proposal to the end of the last plan, commits included."""
    operator = local_operator()
    session_id = host.open_session(prepared.grant, prepared.identity, operator)
    campaign_id = await host.submit(session_id, prepared.request, operator)
    progress = await host.progress(session_id, campaign_id, wait_s=3600)
    ended_s = time.time()
    assert progress.passed == progress.qubits
    first = await host.session(session_id).actions.get(f"{session_id}.a1")
    return progress.actions_used / (ended_s - first.created_at.timestamp())


async def measure(chip_name="twin-1024", use_ray=True):
    sys.path.append(str(PLUGINS))
    os.environ["PYTHONPATH"] = str(PLUGINS)
    changes = {"id": f"instant-{os.getpid()}", "backend": BackendChoice(name="instant")}
    with tempfile.TemporaryDirectory() as state:
        chip = twin_chip(chip_name).model_copy(update=changes)
        setup = ChipSetup(chip, state=state, task_folders=[PLUGINS], use_ray=use_ray)
        nodes = [{"task": "NoFit"}] * NODES
        prepared = setup.prepare(nodes)
        async with setup.hosting() as host:
            one_qubit = setup.prepare({"stages": [{"nodes": nodes}] * 20}, "0")
            if use_ray:
                step_s, round_trip_s = await step_and_round_trip_s(host, one_qubit)
            else:
                step_s, round_trip_s = await runner_step_s(host, one_qubit), None
            return {
                "round_trip_s": round_trip_s,
                "step_s": step_s,
                "client_step_s": await client_step_s(host, prepared),
                "visits_per_s": await visits_per_s(host, prepared),
                "bare_calls_per_s": await bare_calls_per_s() if use_ray else None,
            }


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--qubits", default="twin-1024")
    parser.add_argument("--no-ray", action="store_true")
    arguments = parser.parse_args()
    print(asyncio.run(measure(arguments.qubits, not arguments.no_ray)))
