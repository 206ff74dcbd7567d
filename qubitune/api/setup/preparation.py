"""From a plan file to a checked campaign and its grant, without Ray and without writing."""

import hashlib
from collections import Counter
from collections.abc import Collection, Mapping
from dataclasses import dataclass
from importlib.metadata import version
from itertools import islice, product
from typing import Any, get_args

from qubitune.api.setup.plan_file import PlanFile
from qubitune.engine.core.wall_clock import now
from qubitune.engine.preflight.backend_support import bias_problems
from qubitune.engine.preflight.checks import plans_problems
from qubitune.engine.preflight.playable import ChipOnBackend
from qubitune.gates.grants.admission import (
    covering_grant,
    straight_seconds,
    trial_problems,
)
from qubitune.gates.grants.bounds import grant_problems
from qubitune.graph.scheduling.topology import conflict_graph, heaviest_clique_seconds
from qubitune.graph.targets import Selector
from qubitune.graph.validation import kind_of
from qubitune.model.chip import (
    Chip,
    Selection,
    TargetKind,
    is_coupling,
    qubits_of,
    target_kind,
    target_order,
)
from qubitune.model.crosstalk import tolerated
from qubitune.model.errors import MAX_PROBLEMS, BadInputError, Problem, first_problems
from qubitune.model.grant import Grant, Identity
from qubitune.model.knowledge import Tasks
from qubitune.model.session.campaign import Assignment, CampaignRequest
from qubitune.model.session.summary import CampaignEstimate
from qubitune.model.values.stored import Calibration

MAX_PLAN_RUNS, MAX_NODE_RUNS = 50_000, 100_000
_NODES_A_QUBIT = 80  # The largest chips may pass that total, to run both built-in plans.


@dataclass(frozen=True)
class Prepared:
    """A campaign that is ready for approval."""

    request: CampaignRequest
    grant: Grant
    identity: Identity
    straight_actions: int
    """If nothing fails."""
    estimated_chip_seconds: float
    """If conflicting qubits take turns."""
    unsurveyed: tuple[str, ...] | None = None
    """Where qubits may be joined, those that play alone for want of a survey that holds."""

    @property
    def couplings(self) -> int:
        return sum(map(is_coupling, self.grant.qids))

    @property
    def qubits(self) -> int:
        return len(self.grant.qids) - self.couplings

    def estimate(self, simulated: bool, excluded: Mapping[str, str]) -> CampaignEstimate:
        return CampaignEstimate(
            name=self.request.name,
            qubits=self.qubits,
            couplings=self.couplings,
            straight_actions=self.straight_actions,
            estimated_chip_seconds=self.estimated_chip_seconds,
            simulated=simulated,
            grant=self.grant,
            excluded=dict(excluded),
        )

    def to_json(self) -> dict[str, Any]:
        return {
            "name": self.request.name,
            "qubits": self.qubits,
            "couplings": self.couplings,
            "straight_actions": self.straight_actions,
            "max_actions": self.grant.max_actions,
            "estimated_chip_seconds": self.estimated_chip_seconds,
            "joins": self.unsurveyed is not None,
            "unsurveyed": list(self.unsurveyed or ()),
            "grant": self.grant.model_dump(mode="json", exclude_none=True),
        }


def prepare(
    file: PlanFile,
    targets: Selection | None,
    on_backend: ChipOnBackend,
    tasks: Tasks,
    stored: Mapping[str, Calibration],
    planners: Collection[str],
    evaluator_name: str,
    excluded: Collection[str] = (),
    joins: bool = False,
) -> Prepared | None:
    """None if no qubit is selected. Raises one error that lists every problem."""
    chip = on_backend.chip
    selector, problems = Selector(chip, stored, now()), []
    try:
        wanted = set(selector.covered("all" if targets is None else targets, "--targets"))
    except BadInputError as error:
        wanted, problems = set(chip.targets), error.problems
    if has_couplings := any(kind_of(p, tasks) == "coupling" for g in file.groups for p in g.plans):
        wanted = _with_their_qubits(wanted)
    wanted = {t for t in wanted if not any(each in excluded for each in (t, *qubits_of(t)))}
    assignments, plan_runs, node_runs = [], 0, 0
    most_nodes = max(MAX_NODE_RUNS, _NODES_A_QUBIT * len(chip.qubits))
    for group in file.groups:
        try:
            members = selector.covered(group.targets, f"{group.place}.targets")
        except BadInputError as error:
            file.document.note(error.problems)
            continue
        if has_couplings:
            members = sorted(_with_their_qubits(members), key=target_order)
        by_flux = any(plan.only for plan in group.plans)
        for kind, is_tunable in product(get_args(TargetKind), (False, True)):
            plans = tuple(
                p for p in group.plans if kind_of(p, tasks) == kind and p.suits(is_tunable)
            )
            chosen = tuple(
                t
                for t in members
                if t in wanted
                and (target_kind(t), by_flux and chip.is_tunable(t)) == (kind, is_tunable)
            )
            if not (plans and chosen):
                continue
            plan_runs += len(chosen) * len(plans)
            node_runs += len(chosen) * sum(len(plan.nodes) for plan in plans)
            if plan_runs > MAX_PLAN_RUNS or node_runs > most_nodes:
                most = f"{MAX_PLAN_RUNS:,} plans or {most_nodes:,} nodes"
                message = f"asks for over {most}, counted qubit by qubit"
                raise BadInputError([Problem(file.document.name, message)])
            assignments.append(Assignment(targets=chosen, plans=plans))
    if not assignments or len(file.problems) > MAX_PROBLEMS:
        if problems := problems + file.problems:
            raise BadInputError(problems)
        return None
    request = CampaignRequest(
        name=file.name, assignments=tuple(assignments), pause_when_failing=file.pause_when_failing
    )
    for plan, problem in islice(
        plans_problems(request, on_backend, tasks, stored, planners), 3 * MAX_PROBLEMS
    ):
        file.note(plan, problem)
    grant = covering_grant(request, tasks, file.grant)
    file.document.note(_grant_problems(request, grant, chip, tasks, stored, bool(file.problems)))
    problems += file.problems or first_problems(bias_problems(grant, chip, stored))
    if problems:
        raise BadInputError(problems)
    actions, seconds = 0, Counter[str]()
    for assignment in request.assignments:
        actions += len(assignment.targets) * sum(len(p.straight_path()) for p in assignment.plans)
        each_s = sum(straight_seconds(plan, tasks) for plan in assignment.plans)
        seconds.update(dict.fromkeys(assignment.targets, each_s))
    estimate_s = heaviest_clique_seconds(
        conflict_graph(chip, filter(is_coupling, seconds)), dict(seconds)
    )
    qubits = [target for target in grant.qids if joins and not is_coupling(target)]
    unsurveyed = tuple(q for q in qubits if not tolerated(stored[q].values, {}, now()))
    identity = _identity(request, grant, tasks, evaluator_name)
    return Prepared(request, grant, identity, actions, estimate_s, unsurveyed if qubits else None)


def _with_their_qubits(targets: Collection[str]) -> set[str]:
    """So that `full` on one coupling tunes up both of its qubits."""
    return {each for target in targets for each in (target, *qubits_of(target))}


def _grant_problems(
    request: CampaignRequest,
    grant: Grant,
    chip: Chip,
    tasks: Tasks,
    stored: Mapping[str, Calibration],
    plans_are_faulty: bool,
) -> list[Problem]:
    if (problems := first_problems(grant_problems(grant, chip, tasks, stored))) or plans_are_faulty:
        return problems
    return trial_problems(request, grant, chip, tasks, stored, now())


def _identity(request: CampaignRequest, grant: Grant, tasks: Tasks, evaluator: str) -> Identity:
    """A campaign's instructions are its plans and the task knowledge that steers them."""
    texts = [plan.model_dump_json() for plan in request.plans]
    texts += [tasks[name].knowledge.sha256 for name in grant.allowed_tasks]
    return Identity(
        skill_name=request.name,
        skill_version=version("qubitune"),
        skill_hash=hashlib.sha256("\n".join(texts).encode()).hexdigest(),
        model_name=evaluator,
    )
