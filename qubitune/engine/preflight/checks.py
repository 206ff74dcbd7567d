"""Everything that is checked about a campaign's plans before any action exists."""

from collections.abc import Collection, Iterator, Mapping

from qubitune.engine.preflight.backend_support import BackendSupport
from qubitune.engine.preflight.playable import ChipOnBackend
from qubitune.graph.preflight import Flows, preflight
from qubitune.graph.validation import can_be_followed, kind_of, plan_problems, with_defaults
from qubitune.model.chip import target_kind, target_phrase
from qubitune.model.errors import Problem
from qubitune.model.knowledge import Tasks
from qubitune.model.plan import Plan
from qubitune.model.session.campaign import CampaignRequest
from qubitune.model.values.stored import Calibration


def completed(request: CampaignRequest, tasks: Tasks) -> CampaignRequest:
    """The request with every node's id and candidates filled in."""
    assignments = tuple(
        each.model_copy(update={"plans": tuple(with_defaults(plan, tasks) for plan in each.plans)})
        for each in request.assignments
    )
    return request.model_copy(update={"assignments": assignments})


def plans_problems(
    request: CampaignRequest,
    on_backend: ChipOnBackend,
    tasks: Tasks,
    stored: Mapping[str, Calibration],
    planners: Collection[str],
) -> Iterator[tuple[Plan, Problem]]:
    """Each problem with the plan that its place is in."""
    chip, support, unsound = on_backend.chip, BackendSupport(on_backend), set()
    for plan in request.plans:
        for problem in plan_problems(plan, tasks, planners):
            yield plan, problem
            unsound.add(id(plan))
    # A qubit in several groups runs their plans in turn, so its data flows through them all.
    sequences: dict[tuple[int, ...], tuple[list[Plan], list[str]]] = {}
    for target, plans in request.plans_by_target().items():
        if others := [plan for plan in plans if kind_of(plan, tasks) != target_kind(target)]:
            message = f"measure a {kind_of(others[0], tasks)}, and not {target_phrase(target)}"
            yield others[0], Problem("nodes", message)
        elif chip.has(target):
            sequences.setdefault(tuple(map(id, plans)), (plans, []))[1].append(target)
    flows: Flows = {}
    broken = {id(p) for p in request.plans if id(p) in unsound and not can_be_followed(p, tasks)}
    for plan_ids, (plans, targets) in sequences.items():
        if broken.isdisjoint(plan_ids):
            for index, problem in preflight(
                plans, targets, chip, tasks, stored, on_backend.capabilities.readout_ns, flows
            ):
                yield plans[index], problem
        if unsound.isdisjoint(plan_ids):
            for plan in plans:
                yield from ((plan, each) for each in support.problems(plan, targets, tasks, stored))
