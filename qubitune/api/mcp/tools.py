"""The tools. Each is a call to the server with the agent's token, so none can do more than that."""

import functools
import time
from collections.abc import Callable, Mapping
from contextlib import suppress
from importlib.metadata import version
from itertools import islice
from typing import Annotated, Any

from mcp.server.mcpserver import Image, MCPServer
from mcp.server.mcpserver.exceptions import ToolError
from mcp_types import ToolAnnotations
from pydantic import Field

from qubitune.api.client.client import Client
from qubitune.api.client.connection import path_of, target_path
from qubitune.api.skill import SKILL_HASH, SKILL_NAME, SKILL_TEXT
from qubitune.model.chip import canonical_target, is_coupling, qubits_of, target_term
from qubitune.model.errors import BadInputError, QubituneError, StaleVersionError
from qubitune.model.grant import Role
from qubitune.model.session.action import ResultRecord
from qubitune.model.statuses import CampaignStatus
from qubitune.model.values.stored import Calibration

_MOST_SHOWN = 32
_EVENTS_SEARCHED = 2000
_REFRESH_S = 0.25

_Plan = Annotated[
    str | dict[str, Any],
    Field(
        description='"tuneup", "bringup", "survey", "couplings", "full", '
        'or a plan such as {"nodes": [{"task": "CheckT1"}]}.'
    ),
]
_Targets = Annotated[
    str | None,
    Field(description="Such as 0-3,mux:2 or coupling:1-4. All of the grant's if left out."),
]
_Limit = Annotated[int, Field(ge=1, le=200)]
_Json = dict[str, Any]

_UNSHOWN = {"qid", "values", "cause", "by", "reason", "at", "commit_id", "failures"}


class AgentTools:
    def __init__(self, client: Client) -> None:
        caller = client.caller
        if caller.role is not Role.AGENT:
            raise BadInputError(
                f"this is the token of {caller.name}, whose role is {caller.role}; "
                "give an agent only an agent's token, from `qubitune grant`"
            )
        self._client, self._server = client, client.server
        self._session = path_of("agent-sessions", caller.session_id)

    def read_grant(self) -> _Json:
        """Your session: its qubits and couplings, tasks, bounds, budget, expiry and status."""
        session = self._server.get(self._session)
        kept = ("session_id", "status", "simulated", "grant", "action_count", "expires_at")
        return {name: session[name] for name in (*kept, "campaign_ids", "skill_hash")}

    def read_chip(self, targets: _Targets = None) -> _Json:
        """The chip, with the wiring and stored values of up to 32 qubits and 32 couplings."""
        if targets:
            named = self._client.stored(targets)
            between = {
                c: each for c, each in self._client.couplings(targets).items() if each.revision
            }
        else:
            granted = self.read_grant()["grant"]["qids"]
            ends = sorted({qubit for each in granted for qubit in qubits_of(each)})
            named = self._client.stored(ends)
            between = {c: each for c, each in self._client.couplings(ends).items() if c in granted}
        qubits = {target: each for target, each in named.items() if not is_coupling(target)}
        couplings = {t: each for t, each in (named | between).items() if is_coupling(t)}
        chip = self._client.chip.model_dump(mode="json", exclude={"couplings"})
        chip |= {"selected": len(qubits), "stored": _stored(qubits)}
        if couplings:
            chip |= {"selected_couplings": len(couplings), "couplings": _stored(couplings)}
        return chip

    def read_task(self, name: str) -> _Json:
        """A task's inputs, outputs and settings, its failures, and what follows each."""
        return dict(self._server.get(path_of("tasks", name)))

    def validate_plan(self, plan: _Plan, targets: _Targets = None) -> _Json:
        """Checks a plan against your grant and estimates its cost, without running it."""
        estimate = self._server.post("/campaigns/validate", {"plan": plan, "targets": targets})
        return {name: value for name, value in estimate.items() if name != "grant"}

    def start_plan(self, plan: _Plan, targets: _Targets = None) -> _Json:
        """Starts a plan on the hardware. It goes on by itself, and commits what passes."""
        # Sent as it came: a name must never be taken for a file on this machine.
        return dict(self._server.post("/campaigns", {"plan": plan, "targets": targets}))

    def follow_campaign(
        self, campaign_id: str, wait_seconds: Annotated[float, Field(ge=0, le=300)] = 30
    ) -> _Json:
        """Waits for the campaign to end or pause. Gives its progress and, by then, its outcome."""
        deadline_s = time.monotonic() + wait_seconds
        while True:
            campaign = self._client.status(campaign_id)
            if campaign.ended or campaign.status is CampaignStatus.PAUSED:
                break
            if time.monotonic() >= deadline_s:
                return campaign.model_dump(mode="json")
            time.sleep(_REFRESH_S)
        shown = {
            "transition",
            "reason",
            "node_path",
            "committed",
            "errors",
            "units",
            "suspect",
            "remarks",
        }
        # Those that need attention first, since only so many are shown.
        stopped = (report := self._client.report(campaign_id)).needs_a_person
        outcome = campaign.model_dump(mode="json")
        for kind, own in (("qubits", report.qubits), ("couplings", report.couplings)):
            first = sorted(own, key=lambda target: target not in stopped)[:_MOST_SHOWN]
            outcome[kind] = {
                each: own[each].model_dump(mode="json", include=shown) for each in first
            }
        return outcome

    def list_results(self, qubit: str, task: str | None = None, limit: _Limit = 40) -> _Json:
        """The latest measurements of a qubit, or of a coupling such as 1-4, oldest first.

        They are yours and earlier ones.
        """
        with suppress(ValueError):  # Then it may be a selection.
            qubit = target_term(canonical_target(qubit))
        return {
            "results": [_summary(each) for each in self._client.results(qubit, task, limit)[::-1]]
        }

    def read_result(self, task_id: str) -> _Json:
        """One measurement, with the inputs and settings that it was made with."""
        result = self._client.result(task_id)
        shown = {"inputs", "run_parameters"}
        candidates = [
            each.model_dump(exclude={"action_id", "task_id"}) for each in result.candidates
        ]
        return (
            _summary(result)
            | result.execution.model_dump(mode="json", include=shown)
            | {"candidates": candidates}
        )

    def see_figure(self, task_id: str) -> Image:
        """The data and the fit of one measurement, as a picture."""
        return Image(data=self._client.result(task_id).figure().png(), format="png")

    def read_watch(self) -> _Json:
        """How the chip's watch stands, and up to 32 targets that are out of spec, with reasons.

        The watch keeps calibrated targets in spec. Only an operator can start or change it.
        """
        status = self._client.watch_status()
        out = status.out_of_spec
        unshown: _Json = {
            "targets": True,
            "windows": True,
            "truth": True,
            "terms": {"spec": {"groups"}},
        }
        return status.model_dump(mode="json", exclude=unshown) | {
            "watched": len(status.targets),
            "out_of_spec_count": len(out),
            "out_of_spec": {t: out[t].model_dump(mode="json") for t in islice(out, _MOST_SHOWN)},
        }

    def list_watch_events(self, target: str | None = None, limit: _Limit = 40) -> _Json:
        """What the watch last did and why, oldest first.

        With a qubit, or a coupling such as 1-4, only its own of the latest 2,000 events.
        """
        events = self._client.watch_events(-(_EVENTS_SEARCHED if target else limit))
        if target:
            path = path_of("chips", self._client.chip.chip_id) + target_path(target)
            own = self._server.get(path)["qid"]
            events = [each for each in events if each.target == own]
        return {
            "events": [e.model_dump(mode="json", exclude_defaults=True) for e in events[-limit:]]
        }

    def cancel_campaign(self, campaign_id: str, reason: str) -> _Json:
        """Stops a campaign. What it has committed stays."""
        return self._client.cancel(campaign_id, reason).model_dump(mode="json")

    def ask_a_person(self, question: Annotated[str, Field(min_length=1, max_length=5000)]) -> _Json:
        """Puts a question to an operator. Your session waits until it is answered."""
        while True:
            state_version = self._server.get(self._session)["state_version"]
            proposal = {
                "idempotency_key": f"question-{state_version}",
                "expected_state_version": state_version,
                "action_type": "request_human",
                "diagnosis": question,
            }
            try:
                action = self._server.post(f"{self._session}/actions", proposal)
            except StaleVersionError:
                continue  # A running plan moves the version on.
            if action["decision"] == "rejected":
                raise ToolError(action["reason"])
            return {"question_id": action["action_id"]}

    def read_answers(self) -> _Json:
        """Your session's questions, newest first, with the answers given so far."""
        return {"questions": self._server.get("/questions", status="any", limit=50)["items"]}


def _stored(targets: Mapping[str, Calibration]) -> _Json:
    shown = {"value", "error", "unit", "origin", "calibrated_at", "suspect", "doubt", "remark"}
    return {
        target: each.model_dump(mode="json", exclude_none=True, exclude=_UNSHOWN)
        | {"values": {n: v.model_dump(mode="json", include=shown) for n, v in each.values.items()}}
        for target, each in islice(targets.items(), _MOST_SHOWN)
    }


def _summary(result: ResultRecord) -> _Json:
    shown = {
        "execution_status",
        "reason",
        "result",
        "veto",
        "objection",
        "committed",
        "ended_at",
        "simulated",
    }
    return {"task_id": result.id, "task_name": result.task} | result.model_dump(
        mode="json", include=shown
    )


def build_server(client: Client, warn: Callable[[str], None]) -> MCPServer[Any]:
    tools = AgentTools(client)
    if tools.read_grant()["skill_hash"] != SKILL_HASH:
        warn("The session records another skill than the one that this command serves.")
    server: MCPServer[Any] = MCPServer(
        SKILL_NAME, instructions=SKILL_TEXT, version=version("qubitune"), log_level="WARNING"
    )
    reading: list[Callable[..., Any]] = [
        tools.read_grant,
        tools.read_chip,
        tools.read_task,
        tools.validate_plan,
        tools.follow_campaign,
        tools.list_results,
        tools.read_result,
        tools.see_figure,
        tools.read_answers,
        tools.read_watch,
        tools.list_watch_events,
    ]
    acting: list[Callable[..., Any]] = [tools.start_plan, tools.cancel_campaign, tools.ask_a_person]
    for tool in reading + acting:
        server.add_tool(
            _explained(tool), annotations=ToolAnnotations(read_only_hint=tool in reading)
        )
    return server


def _explained(tool: Callable[..., Any]) -> Callable[..., Any]:
    """The SDK hides the text of any error but its own."""

    @functools.wraps(tool)
    def call(*arguments: Any, **named: Any) -> Any:
        try:
            return tool(*arguments, **named)
        except QubituneError as error:
            raise ToolError(str(error)) from None

    return call
