"""A body past a limit is refused to every role, before the work."""

import asyncio

import pytest
from mcp.server.mcpserver.exceptions import ToolError

from qubitune import Client
from qubitune.api.mcp.tools import build_server
from qubitune.api.rest.access import ACCESS
from tests.api.rest.harness import SECRET, TUNE, ok


def unknown_keys(count):
    return {"nodes": [TUNE]} | {f"k{n}": 0 for n in range(count)}


@pytest.mark.parametrize("role", ["viewer", "agent", "operator"])
def test_a_plan_with_very_many_unknown_keys_gets_a_short_refusal(server, role):
    token = server.session().token if role == "agent" else server.token(role).secret

    def problems(count):
        reply = server.post("/campaigns/validate", {"plan": unknown_keys(count)}, token)
        return ok(reply, 422)["problems"]

    assert [each["path"] for each in problems(100_000)] == ["body"]
    assert len(problems(4000)) == 101


@pytest.mark.parametrize(
    ("content", "expected"),
    [
        ("[" * 40 + "]" * 40, "over 32 levels"),
        ('{"a": 1' + "0" * 100 + "}", "over 40 digits"),
        ("[0" + ",0" * 5000 + "]", "over 5,000 entries"),
    ],
    ids=lambda text: text[:16],
)
def test_every_route_checks_its_body_first(server, content, expected):
    headers = {"Authorization": f"Bearer {SECRET}", "Content-Type": "application/json"}
    for route in (each for each in ACCESS if each.startswith("POST ")):
        path = route.removeprefix("POST ").replace("{", "").replace("}", "")
        reply = server.http.post(path, content=content, headers=headers)
        assert expected in ok(reply, 422)["detail"], route


def test_a_pipelines_settings_are_counted_before_each_node_gets_them(server):
    spec = {"targets": {"qids": ["0"]}, "steps": [{"type": "CustomOneQubit", "tasks": ["Tune"]}]}
    spec["default_run_parameters"] = {f"k{n}": 0 for n in range(5000)}
    body = {"chip_id": server.chip_id, "spec": spec}
    (problem,) = ok(server.post("/calibration-pipelines/validate", body))["problems"]
    assert problem == {"path": "default_run_parameters", "message": "must have at most 100 items"}


def test_an_agents_tools_give_the_same_refusals(server):
    with Client(server.url, server.session().token) as client:
        tools = build_server(client, print)
        for tool, arguments, expected in (
            ("validate_plan", {"plan": unknown_keys(4000)}, "over 100 problems"),
            ("start_plan", {"plan": unknown_keys(6000)}, "over 5,000 entries"),
            ("start_plan", {"plan": {"name": "x" * 3_000_000}}, "413|large|limit"),
            ("read_chip", {"targets": "0," * 100_000}, "too long"),
        ):
            with pytest.raises(ToolError, match=expected):
                asyncio.run(tools.call_tool(tool, arguments))
