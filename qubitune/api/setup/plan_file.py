"""Loading a plan or a campaign: built in, from a file, or from Python data."""

from collections.abc import Collection, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

from pydantic import Field

import qubitune.graph
from qubitune.graph.validation import plan_problems, with_defaults
from qubitune.model.chip import Selection
from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.model.grant import GrantTerms
from qubitune.model.knowledge import Tasks
from qubitune.model.plan import MAX_NODES, Node, Plan, PlanSettings
from qubitune.model.reading.documents import PLACEHOLDER, Document, located
from qubitune.model.record import Number
from qubitune.model.session.campaign import DEFAULT_PAUSE_SHARE

PlanSource = str | Path | Plan | Mapping[str, Any] | Sequence[Mapping[str, Any]]

BUILT_IN_PLANS = {
    path.stem: path
    for path in sorted((Path(qubitune.graph.__file__).parent / "plans").glob("*.yaml"))
}
MAX_NODES_IN_ALL, MAX_SUBMITTED_NODES = 20_000, 10_000
_MAX_REFERENCED = 1024  # One for each qubit of a large chip.


class _Stages(PlanSettings):
    nodes: tuple[Node, ...] = Field(default=(), max_length=MAX_NODES)
    stages: tuple[Plan, ...] = Field(default=(), max_length=20)


class _Group(_Stages):
    targets: Selection
    plan: str | list[str] = []
    """Built-in plans or files, run in turn."""


class _File(_Stages):
    groups: tuple[_Group, ...] = Field(default=(), max_length=4096)
    grant: GrantTerms = GrantTerms()
    pause_when_failing: Number | None = Field(default=DEFAULT_PAUSE_SHARE, gt=0, le=1)


@dataclass(frozen=True)
class Group:
    place: str
    targets: Selection
    plans: list[Plan]


class PlanFile:
    """The plans that could be read. Whatever is wrong with them is in `problems`.

    A plan that was `submitted` over the network can name no file.
    """

    def __init__(
        self, source: PlanSource, tasks: Tasks, planners: Collection[str], submitted: bool = False
    ) -> None:
        self._tasks, self._submitted = tasks, submitted
        self._nodes_read = 0
        self._origins: dict[int, tuple[Document, str]] = {}
        self._referenced: dict[str, tuple[Document, _File, Path] | BadInputError] = {}
        self._documents: list[Document] = []
        self.document, file, self._folder = self._read(source, Path())
        self.name, self.grant, self.pause_when_failing = (
            file.name,
            file.grant,
            file.pause_when_failing,
        )
        self._for_all_groups = file.run_parameters if file.groups else {}
        if file.groups:
            self._expect_one(self.document, "", file, ("groups", "nodes", "stages"))
            self.groups = [self._group(f"groups[{i}]", g, file) for i, g in enumerate(file.groups)]
            nodes = [node for group in self.groups for plan in group.plans for node in plan.nodes]
            for name in (each for each in file.run_parameters if not self._takes(nodes, each)):
                self.document.note(
                    [Problem(f"run_parameters.{name}", "no task of any group has it")]
                )
        else:
            self.groups = [Group("", "all", self._plans(self.document, "", file, PlanSettings()))]
        # Only now, when it is known that there are not too many.
        for plan in (plan for group in self.groups for plan in group.plans):
            document, place = self._origins[id(plan)]
            document.note(plan_problems(plan, tasks, planners), under=place)

    @property
    def problems(self) -> list[Problem]:
        found = (problem for document in self._documents for problem in document.problems)
        return list(dict.fromkeys(found))

    def note(self, plan: Plan, problem: Problem) -> None:
        document, place = self._origins[id(plan)]
        document.note([problem], under=place)

    def _read(self, source: PlanSource, folder: Path) -> tuple[Document, _File, Path]:
        name = "plan"
        if isinstance(source, str | Path):
            if self._submitted and source not in BUILT_IN_PLANS:
                fix = suggest(str(source)[:200], BUILT_IN_PLANS)
                message = f"is not a built-in plan, and a server reads no files; {fix}"
                raise BadInputError([Problem(name, message)])
            path = BUILT_IN_PLANS.get(str(source)) or located(source, folder)
            if not path.exists():
                fix = suggest(str(source), BUILT_IN_PLANS)
                raise BadInputError([Problem(str(path), f"no such file or built-in plan; {fix}")])
            document, folder, name = Document.read(path), path.parent, path.stem
            if source in BUILT_IN_PLANS:
                document.name = name
        elif isinstance(source, Plan):
            document = Document(name, source.model_dump(mode="json", exclude_unset=True))
        else:
            document = Document(name, dict(source) if isinstance(source, Mapping) else list(source))
        if isinstance(document.data, list):
            document.data = {"nodes": document.data}
        if isinstance(document.data, dict):
            document.data = {"name": name, **document.data}
        file = document.validate(_File, {"task": PLACEHOLDER, "targets": "all"})
        if file is None:
            raise BadInputError(document.problems)
        self._documents.append(document)
        return document, file, folder

    def _read_once(self, reference: str) -> tuple[Document, _File, Path] | BadInputError:
        if reference not in self._referenced:
            if len(self._referenced) >= _MAX_REFERENCED:
                message = f"names over {_MAX_REFERENCED:,} different plans"
                raise BadInputError([Problem(self.document.name, message)])
            try:
                self._referenced[reference] = self._read(reference, self._folder)
            except BadInputError as error:
                self._referenced[reference] = error
        return self._referenced[reference]

    def _group(self, place: str, group: _Group, file: _File) -> Group:
        self._expect_one(self.document, place, group, ("plan", "nodes", "stages"))
        if not group.plan:
            return Group(place, group.targets, self._plans(self.document, place, group, file))
        plans = []
        imposed = PlanSettings(**_merged(file, group))
        named = [group.plan] if isinstance(group.plan, str) else group.plan
        for reference in (part for each in named for part in self._parts(each)):
            if isinstance(found := self._read_once(reference), BadInputError):
                self.document.note(Problem(f"{place}.plan", str(each)) for each in found.problems)
                continue
            document, other, _ = found
            for key in {"groups", "grant", "pause_when_failing"} & other.model_fields_set:
                document.note([Problem(key, "belongs to the campaign; move it to that file")])
            plans += self._plans(document, "", other, PlanSettings(), imposed)
        return Group(place, group.targets, plans)

    def _parts(self, reference: str) -> list[str]:
        """A built-in plan may be a campaign that runs other ones on all targets."""
        found = self._read_once(reference) if reference in BUILT_IN_PLANS else None
        groups = found[1].groups if isinstance(found, tuple) else ()
        return [part for group in groups for part in group.plan] or [reference]

    def _plans(
        self,
        document: Document,
        place: str,
        spec: _Stages,
        inherited: PlanSettings,
        imposed: PlanSettings | None = None,
    ) -> list[Plan]:
        self._expect_one(document, place, spec, ("nodes", "stages"))
        stages: list[tuple[str, Plan | _Stages]] = [(place, spec)] if spec.nodes else []
        stages += [(f"{place}.stages[{index}]", stage) for index, stage in enumerate(spec.stages)]
        everywhere = [node for _, stage in stages for node in stage.nodes]
        self._nodes_read += max(len(everywhere), 1)
        if self._nodes_read > (
            most := MAX_SUBMITTED_NODES if self._submitted else MAX_NODES_IN_ALL
        ):
            message = f"has over {most:,} nodes in all; give groups more targets"
            raise BadInputError([Problem(self.document.name, message)])
        plans = []
        for at, stage in stages:
            for index, node in enumerate(stage.nodes):
                if (
                    "candidates" in node.model_fields_set
                    and not node.candidates
                    and self._gives_values(node)
                ):
                    message = "is empty; to measure without writing, set commit_on_success: false"
                    document.note([Problem(f"nodes[{index}].candidates", message)], under=at)
            settings = _merged(inherited, spec, stage, imposed or PlanSettings())
            # A setting for several stages is an error only if no stage has a use for it.
            settings["run_parameters"] = {
                name: value
                for name, value in settings["run_parameters"].items()
                if self._takes(stage.nodes, name)
                or not (self._takes(everywhere, name) or name in self._for_all_groups)
            }
            name = spec.name if stage is spec else f"{spec.name}/{stage.name}"
            plan = with_defaults(Plan(name=name[:200], nodes=stage.nodes, **settings), self._tasks)
            self._origins[id(plan)] = document, at
            plans.append(plan)
        return plans

    def _gives_values(self, node: Node) -> bool:
        return node.task in self._tasks and bool(self._tasks[node.task].spec.outputs)

    def _takes(self, nodes: Sequence[Node], setting: str) -> bool:
        tasks = self._tasks.keys() & {node.task for node in nodes}
        return any(self._tasks[task].spec.run_parameter(setting) for task in tasks)

    @staticmethod
    def _expect_one(document: Document, place: str, spec: _Stages, keys: Sequence[str]) -> None:
        given = [key for key in keys if getattr(spec, key)]
        if len(given) > 1:
            document.note([Problem(place, f"has both `{given[0]}` and `{given[1]}`; keep one")])
        elif not given and not document.is_faulty:
            choices = " or ".join(f"`{key}`" for key in keys)
            document.note([Problem(place, f"has nothing to run; add {choices}")])


def _merged(*layers: PlanSettings) -> dict[str, Any]:
    """The settings that the layers state, later ones winning. Names are not inherited."""
    merged: dict[str, Any] = {}
    for layer in layers:
        stated = layer.model_fields_set & (PlanSettings.model_fields.keys() - {"name"})
        merged |= {key: getattr(layer, key) for key in stated}
    merged["run_parameters"] = {n: v for layer in layers for n, v in layer.run_parameters.items()}
    return merged
