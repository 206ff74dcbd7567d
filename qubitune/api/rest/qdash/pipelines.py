"""QDash's calibration pipelines, compiled to a campaign with one plan for each step."""

import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field

from qubitune.api.rest.submissions import Submission, Submissions
from qubitune.api.setup.plan_file import PlanFile
from qubitune.engine.runner.plan_runner import BUILT_IN_PLANNERS
from qubitune.model.chip import Label
from qubitune.model.documents import Document
from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.model.grant import Caller
from qubitune.model.knowledge import Tasks
from qubitune.model.plan import MAX_NODES, Settings
from qubitune.model.record import Record

STEP_TASKS: dict[str, tuple[str, ...]] = {
    "ConfigureAll": ("Configure",),
    "BringUp": (),
    "OneQubitCheck": ("CheckRamsey", "CheckRabi", "CreateHPIPulse", "CheckT1", "CheckT2Echo"),
    "OneQubitFineTune": (
        "CreateHPIPulse",
        "CreateDRAGHPIPulse",
        "CreateDRAGPIPulse",
        "ReadoutClassification",
        "RandomizedBenchmarking",
    ),
    "CustomOneQubit": (),
    "FilterByStatus": (),
}
"""What each type of step runs unless it lists its own tasks."""
_UNSUPPORTED = {
    "FilterByMetric": "set a bound or a quality gate in the session's grant instead",
    **dict.fromkeys(
        ("GenerateCRSchedule", "TwoQubitCalibration", "CustomTwoQubit"),
        "only single qubits are calibrated",
    ),
}


class _Targets(Record):
    qids: list[Label] = []
    mux_ids: list[Label] = []
    exclude_qids: list[Label] = []


class _Step(Record):
    type: str
    tasks: list[str] = Field(default=[], max_length=MAX_NODES)
    step_name: Label | None = None
    mode: str = ""
    """Accepted and ignored: the hardware lock does the scheduling."""


class _Spec(Record):
    name: Label = "pipeline"
    targets: _Targets
    steps: list[_Step] = Field(min_length=1, max_length=20)
    default_run_parameters: Settings = {}
    task_run_parameters: dict[str, Settings] = {}
    tags: list[str] = []


class PipelineRequest(Record):
    chip_id: str
    spec: dict[str, Any]
    backend_name: str | None = None
    session_id: str | None = None


class PipelineProblem(Record):
    path: str
    message: str


class PipelineStep(Record):
    index: int
    type: str
    name: str
    kind: Literal["calibration", "filter"]
    tasks: list[str]


class PipelineVerdict(Record):
    valid: bool
    problems: list[PipelineProblem]
    backend_name: str
    spec: dict[str, Any]
    targets: list[str] = []
    steps: list[PipelineStep] = []
    task_run_count: int = 0


class InvalidPipelineError(BadInputError):
    """Its problems are sent in QDash's form too."""


class Pipeline:
    """One request, to be judged or executed once."""

    def __init__(self, request: PipelineRequest, submissions: Submissions) -> None:
        self._request, self._submissions = request, submissions
        self._service = submissions.service
        self._service.require_chip(request.chip_id)
        self._tasks: Tasks = self._service.host.tasks
        self._steps: list[PipelineStep] = []
        self._step_of_group: list[int] = []

    async def verdict(self, caller: Caller) -> PipelineVerdict:
        facts: dict[str, Any] = {}
        try:
            prepared = await self._submissions.check(self._compile(), caller)
            if prepared is None:
                raise BadInputError([Problem("targets", "select no qubit that is not excluded")])
            facts = {"targets": prepared.grant.qids, "task_run_count": prepared.straight_actions}
            problems = []
        except BadInputError as error:
            problems = self._in_the_spec(error)
        return PipelineVerdict(
            valid=not problems,
            problems=[PipelineProblem(path=place, message=why) for place, why in problems],
            backend_name=self._service.host_config.chip.backend.name,
            spec=self._request.spec,
            steps=self._steps,
            **facts,
        )

    async def execute(self, caller: Caller) -> str:
        try:
            return await self._submissions.submit(self._compile(), caller)
        except BadInputError as error:
            raise InvalidPipelineError(self._in_the_spec(error)) from None

    def _compile(self) -> Submission:
        document = Document("", self._request.spec)
        if (spec := document.validate(_Spec)) is None or document.problems:
            raise BadInputError(document.problems)
        problems, groups = [], []
        if self._request.backend_name not in (
            None,
            backend := self._service.host_config.chip.backend.name,
        ):
            problems.append(Problem("backend_name", f"this chip runs on {backend}"))
        for index, step in enumerate(spec.steps):
            try:
                plans = self._plans(step, f"steps[{index}]")
            except BadInputError as error:
                problems += error.problems
                continue
            self._step_of_group += [index] * len(plans)
            groups += [self._group(plan, spec) for plan in plans]
            self._steps.append(
                PipelineStep(
                    index=index,
                    type=step.type,
                    name=step.step_name or step.type,
                    kind="calibration" if plans else "filter",
                    tasks=[n["task"] for p in plans for n in p["nodes"] if not n.get("recovery")],
                )
            )
        problems = problems or list(self._unused_settings(spec, groups))
        if not groups and not problems:
            problems.append(Problem("steps", "no step runs a task"))
        if problems:
            raise BadInputError(problems)
        return Submission(
            plan={"name": spec.name, "groups": groups},
            targets=self._targets(spec.targets),
            session_id=self._request.session_id,
        )

    def _plans(self, step: _Step, place: str) -> list[dict[str, Any]]:
        if step.type not in STEP_TASKS:
            fix = _UNSUPPORTED.get(step.type) or suggest(step.type, STEP_TASKS)
            raise BadInputError([Problem(f"{place}.type", f"cannot run {step.type}; {fix}")])
        if step.type == "FilterByStatus":
            return []  # A qubit stops at its first plan that does not pass anyway.
        if step.type == "BringUp" and not step.tasks:
            (group,) = PlanFile("bringup", self._tasks, BUILT_IN_PLANNERS).groups
            return [plan.model_dump(mode="json", exclude_defaults=True) for plan in group.plans]
        if not (names := step.tasks or STEP_TASKS[step.type]):
            raise BadInputError([Problem(f"{place}.tasks", "list the tasks to run")])
        start = "design" if step.type == "BringUp" else "stored"
        nodes = [{"task": name} for name in names]
        return [{"name": step.step_name or step.type, "start_from": start, "nodes": nodes}]

    def _group(self, plan: dict[str, Any], spec: _Spec) -> dict[str, Any]:
        shared = {n: v for n, v in spec.default_run_parameters.items() if self._takes(plan, n)}
        for node in plan["nodes"]:
            own = spec.task_run_parameters.get(node["task"], {})
            node["run_parameters"] = node.get("run_parameters", {}) | own
        return plan | {"targets": "all", "run_parameters": plan.get("run_parameters", {}) | shared}

    def _takes(self, plan: dict[str, Any], setting: str) -> bool:
        known = filter(None, map(self._tasks.get, {node["task"] for node in plan["nodes"]}))
        return any(task.spec.run_parameter(setting) for task in known)

    def _unused_settings(self, spec: _Spec, groups: list[dict[str, Any]]) -> Iterator[Problem]:
        for name in spec.default_run_parameters:
            if not any(self._takes(group, name) for group in groups):
                yield Problem(f"default_run_parameters.{name}", "no task of the pipeline has it")
        used = {node["task"] for group in groups for node in group["nodes"]}
        for task in spec.task_run_parameters.keys() - used:
            yield Problem(f"task_run_parameters.{task}", "no step runs this task")

    def _targets(self, targets: _Targets) -> list[str]:
        terms = [*targets.qids, *(f"mux:{mux}" for mux in targets.mux_ids)]
        left_out = set(self._service.select(targets.exclude_qids) if targets.exclude_qids else ())
        if chosen := [target for target in self._service.select(terms) if target not in left_out]:
            return chosen
        raise BadInputError([Problem("targets", "every qubit is excluded")])

    def _in_the_spec(self, error: BadInputError) -> list[Problem]:
        def step(match: re.Match[str]) -> str:
            return f"steps[{self._step_of_group[int(match[1])]}]"

        problems = []
        for place, message in error.problems:
            place = re.sub(r"^plan\.groups\[(\d+)\]", step, place.removeprefix(": "))
            place = re.sub(r"\.nodes(\[\d+\])(\.task$)?", r".tasks\1", place)
            problems.append(Problem(place, message))
        return list(dict.fromkeys(problems))
