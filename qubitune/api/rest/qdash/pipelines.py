"""QDash's calibration pipelines, compiled to a campaign with one plan for each step."""

import math
import re
from collections.abc import Iterator
from typing import Any, Literal

from pydantic import Field, StrictBool

from qubitune.api.rest.submissions import Submission, Submissions
from qubitune.api.setup.plan_file import PlanFile
from qubitune.engine.runner.plan_runner import BUILT_IN_PLANNERS
from qubitune.model.chip import NOTHING_TO_RUN_ON, Label
from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.model.grant import Caller
from qubitune.model.knowledge import Tasks
from qubitune.model.parameters import AVERAGE_GATE_FIDELITY, X90_GATE_FIDELITY
from qubitune.model.plan import MAX_NODES, Settings
from qubitune.model.reading.documents import Document
from qubitune.model.record import Count, Number, Record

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
    "FilterByMetric": (),
    "GenerateCRSchedule": (),
    "TwoQubitCalibration": (),
    "CustomTwoQubit": (),
}
"""What each type of step runs unless it lists its own tasks."""
_BUILT_IN = {"BringUp": "bringup", "TwoQubitCalibration": "couplings"}
_OF_COUPLINGS = ("TwoQubitCalibration", "CustomTwoQubit")
# A qubit stops at its first plan that does not pass anyway, and the hardware lock schedules.
_WITHOUT_A_PLAN = ("FilterByStatus", "FilterByMetric", "GenerateCRSchedule")
_METRICS = {"x90_fidelity": X90_GATE_FIDELITY.name, "rb_fidelity": AVERAGE_GATE_FIDELITY.name}
_X90_BENCHMARK = "X90InterleavedRandomizedBenchmarking"


class _Targets(Record):
    qids: list[Label] = []
    mux_ids: list[Label] = []
    exclude_qids: list[Label] = []


class _Step(Record):
    type: str
    tasks: list[str] = Field(default=[], max_length=MAX_NODES)
    step_name: Label | None = None
    mode: str = ""
    max_parallel_ops: Count | None = None
    """These two are accepted and ignored: the hardware lock does the scheduling."""
    inverse: StrictBool = False
    metric: Label = "x90_fidelity"
    threshold: Number = 0.9

    @property
    def parameter(self) -> str | None:
        """What a filter reads."""
        return _METRICS.get(self.metric, self.metric) if self.type == "FilterByMetric" else None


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
                raise BadInputError([Problem("targets", f"select {NOTHING_TO_RUN_ON}")])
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
        problems: list[Problem] = []
        groups: list[dict[str, Any]] = []
        minimums: dict[str, float] = {}
        if self._request.backend_name not in (
            None,
            backend := self._service.host_config.chip.backend.name,
        ):
            problems.append(Problem("backend_name", f"this chip runs on {backend}"))
        for index, step in enumerate(spec.steps):
            try:
                plans = self._plans(step, f"steps[{index}]", spec.steps[index + 1 :])
                self._require_its_place(step, f"steps[{index}]")
            except BadInputError as error:
                problems += error.problems
                continue
            if name := step.parameter:
                minimums = minimums | {name: max(step.threshold, minimums.get(name, -math.inf))}
            plans = [plan | {"minimums": minimums} for plan in plans]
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

    def _plans(self, step: _Step, place: str, later: list[_Step]) -> list[dict[str, Any]]:
        if step.type not in STEP_TASKS:
            fix = suggest(step.type, STEP_TASKS)
            raise BadInputError([Problem(f"{place}.type", f"cannot run {step.type}; {fix}")])
        if step.inverse:
            fix = "each coupling takes its better direction, unless the chip's file lists them"
            raise BadInputError([Problem(f"{place}.inverse", fix)])
        if step.type in _WITHOUT_A_PLAN:
            return []
        if step.type in _BUILT_IN and not step.tasks:
            (group,) = PlanFile(_BUILT_IN[step.type], self._tasks, BUILT_IN_PLANNERS).groups
            return [plan.model_dump(mode="json", exclude_defaults=True) for plan in group.plans]
        if not (names := step.tasks or STEP_TASKS[step.type]):
            raise BadInputError([Problem(f"{place}.tasks", "list the tasks to run")])
        kind = "coupling" if step.type in _OF_COUPLINGS else "qubit"
        for at, name in enumerate(step.tasks):
            if name in self._tasks and self._tasks[name].spec.target != kind:
                raise BadInputError([Problem(f"{place}.tasks[{at}]", f"{name} measures no {kind}")])
        is_usual_fine_tune = step.type == "OneQubitFineTune" and not step.tasks
        if is_usual_fine_tune and any(each.parameter == X90_GATE_FIDELITY.name for each in later):
            names = (*names, _X90_BENCHMARK)
        start = "design" if step.type == "BringUp" else "stored"
        nodes = [{"task": name} for name in names]
        return [{"name": step.step_name or step.type, "start_from": start, "nodes": nodes}]

    def _require_its_place(self, step: _Step, place: str) -> None:
        on_qubits = [each for each in self._steps if each.type not in _OF_COUPLINGS]
        if step.type not in (*_WITHOUT_A_PLAN, *_OF_COUPLINGS) and on_qubits != self._steps:
            fix = "would retune the qubits under their new gates; put it before the two-qubit steps"
            raise BadInputError([Problem(place, fix)])
        if step.parameter:
            tasks = filter(None, (self._tasks.get(name) for s in on_qubits for name in s.tasks))
            measured = sorted({each.parameter.name for t in tasks for each in t.spec.outputs})
            if step.parameter not in measured:
                fix = suggest(step.parameter, measured) if measured else "put such a step first"
                said = f"no earlier one-qubit step measures {step.parameter}; {fix}"
                raise BadInputError([Problem(f"{place}.metric", said)])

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
        qubits = self._service.selector().hardware
        left_out = set(qubits(targets.exclude_qids) if targets.exclude_qids else ())
        if chosen := [target for target in qubits(terms) if target not in left_out]:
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
