"""A real MCP client, talking to `qubitune mcp` as a process of its own."""

import asyncio
import base64
import hashlib
import json
import sys

from mcp import Client, StdioServerParameters

from tests.api.rest.harness import cli

PLAN = {"nodes": [{"task": "CheckRamsey", "candidates": ["qubit_frequency"]}]}


def test_an_agent_calibrates_within_its_grant_and_asks_for_a_person(twin_server, tmp_path):
    (plan_file := tmp_path / "plan.json").write_text(json.dumps(PLAN))
    token = cli(twin_server, "grant", str(plan_file), "--targets", "13", "--agent", "mcp-agent")
    command = StdioServerParameters(
        command=sys.executable,
        args=["-m", "qubitune", "mcp"],
        env={"QUBITUNE_URL": twin_server.url, "QUBITUNE_TOKEN": token.strip()},
    )

    async def work(client):
        async def call(tool, refused=False, **arguments):
            result = await client.call_tool(tool, arguments)
            assert result.is_error == refused, result.content
            return result.structured_content or result.content[0]

        grant = await call("read_grant")
        assert grant["skill_hash"] == hashlib.sha256(client.instructions.encode()).hexdigest()
        for tool in (await client.list_tools()).tools:
            assert tool.description
        assert list((await call("read_chip"))["stored"]) == ["13"]
        assert (
            "SUCCESS" in (await call("read_task", name="CheckRamsey"))["knowledge"]["next_actions"]
        )
        assert "does not allow" in (await call("validate_plan", True, plan="tuneup")).text
        assert "does not cover" in (await call("start_plan", True, plan=PLAN, targets="14")).text
        assert "reads no files" in (await call("start_plan", True, plan=str(plan_file))).text
        assert (await call("validate_plan", plan=PLAN))["estimated_chip_seconds"] > 0

        campaign_id = (await call("start_plan", plan=PLAN))["campaign_id"]
        qubit = (await call("follow_campaign", campaign_id=campaign_id))["qubits"]["13"]
        assert qubit["committed"] == {"qubit_frequency": twin_server.value(13, "qubit_frequency")}
        report = f"/campaigns/{campaign_id}/report"
        assert twin_server.get(report, token.strip())["qubits"]["13"]["truth"] is None
        truth = twin_server.get(report)["qubits"]["13"]["truth"]
        assert abs(truth["qubit_frequency"] - qubit["committed"]["qubit_frequency"]) < 50e-6

        task_id = (await call("list_results", qubit="Q13"))["results"][-1]["task_id"]
        assert base64.b64decode((await call("see_figure", task_id=task_id)).data)[1:4] == b"PNG"
        asked = await call("ask_a_person", question="May I have qubit 14?")
        twin_server.client.answer(asked["question_id"], "Not tonight.")
        assert (await call("read_answers"))["questions"][0]["answer"] == "Not tonight."

    async def connect():
        async with Client(command) as client:
            await work(client)

    asyncio.run(connect())


def test_it_refuses_an_operators_token(twin_server):
    assert cli(twin_server, "mcp", status=2) == ""
