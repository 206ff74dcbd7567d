"""The chip, its stored values, and taking over by hand."""

import asyncio

from fastapi import APIRouter

from qubitune.api.rest.qdash.replies import ActionReply
from qubitune.api.rest.routes.common import Paged, Served, ServedChip, Who
from qubitune.api.setup.plan_file import BUILT_IN_PLANS
from qubitune.api.setup.qubit_views import StoredCoupling, StoredQubit, Views
from qubitune.api.wire.bodies import (
    ChipView,
    Chosen,
    Group,
    NewValues,
    OneTask,
    Page,
    Reason,
    TaskOnTargets,
)
from qubitune.engine.service.service import Service
from qubitune.graph.targets import Selector
from qubitune.model.chip import is_coupling, target_term
from qubitune.model.plan import Node
from qubitune.model.reading.collector import collector_paused
from qubitune.model.server_records import LabEvent
from qubitune.model.values.stored import Calibration

router = APIRouter(prefix="/chips", tags=["chip"])


@router.get("")
async def list_chips(service: Served, page: Paged) -> Page[ChipView]:
    return page.of([await read_chip(service)], lambda chip: chip)


@router.get("/{chip_id}")
async def read_chip(service: ServedChip) -> ChipView:
    host_config = service.host_config
    return ChipView(
        chip_id=host_config.chip.id,
        hardware_id=host_config.hardware_id,
        backend=host_config.chip.backend.name,
        simulated=host_config.simulated,
        qubits=len(host_config.chip.qubits),
        couplings=[list(pair) for pair in host_config.chip.couplings],
        plans=list(BUILT_IN_PLANS),
        planners=list(service.host.planners),
    )


@router.get("/{chip_id}/groups")
async def list_groups(service: ServedChip, page: Paged) -> Page[Group]:
    """Each name can be used in `targets`."""
    groups = await asyncio.to_thread(Selector(service.host_config.chip).groups)
    return page.of(groups, lambda name: Group(name=name, targets=groups[name]))


@router.get("/{chip_id}/qubits")
async def list_qubits(service: ServedChip, page: Paged, targets: str = "all") -> Page[StoredQubit]:
    views, current = _views(service), service.host.values.current
    return page.of(service.selector().select(targets), lambda t: views.qubit(t, current(t)))


@router.get("/{chip_id}/qubits/{qid}")
async def read_qubit(qid: str, service: ServedChip) -> StoredQubit:
    target = service.target(qid, "qubit")
    return _views(service).qubit(target, service.host.values.current(target))


@router.get("/{chip_id}/couplings")
async def list_couplings(
    service: ServedChip, page: Paged, targets: str = "all", between: bool = True
) -> Page[StoredCoupling]:
    """Those that `targets` names and, with `between`, those between the qubits that it selects."""
    selector, views, current = service.selector(), _views(service), service.host.values.current
    chosen = selector.covered(targets) if between else selector.named(targets)
    return page.of(list(filter(is_coupling, chosen)), lambda t: views.coupling(t, current(t)))


@router.get("/{chip_id}/couplings/{qid}")
async def read_coupling(qid: str, service: ServedChip) -> StoredCoupling:
    """`1-4` and `4-1` are the same coupling. Its `direction` says which is the control."""
    target = service.target(qid, "coupling")
    return _views(service).coupling(target, service.host.values.current(target))


@router.get("/{chip_id}/couplings/{qid}/history")
@router.get("/{chip_id}/qubits/{qid}/history")
async def read_history(qid: str, service: ServedChip, page: Paged) -> Page[Calibration]:
    """Every change, oldest first, each with all the values as they then stood."""
    values, target = service.host.values, service.target(qid)
    with collector_paused():
        changes = values.history(target, page.start, page.limit)
    return page.holding(changes, values.current(target).revision)


@router.post("/{chip_id}/couplings/{qid}/values")
@router.post("/{chip_id}/qubits/{qid}/values")
async def set_values(qid: str, body: NewValues, service: ServedChip, caller: Who) -> LabEvent:
    return service.orders.set_values(service.target(qid), body.values, body.reason, caller)


@router.post("/{chip_id}/couplings/{qid}/measure", status_code=201)
@router.post("/{chip_id}/qubits/{qid}/measure", status_code=201)
async def measure(qid: str, body: OneTask, service: ServedChip, caller: Who) -> ActionReply:
    """Starts one task in a session of its own, in which its candidates can then be committed."""
    on_it = TaskOnTargets(**dict(body), targets=target_term(service.target(qid)))
    return (await measure_each(on_it, service, caller)).items[0]


@router.post("/{chip_id}/measure", status_code=201)
async def measure_each(body: TaskOnTargets, service: ServedChip, caller: Who) -> Page[ActionReply]:
    """As for one qubit, with all of these in one session."""
    node = Node(**body.model_dump(exclude={"targets"}))
    known = service.host.tasks.get(body.task)
    chosen = service.selector().for_task(body.targets, known.spec if known else None)
    actions = await service.takeover.measure(chosen, node, caller)
    replies = [ActionReply.of(service.sessions.state(each.session_id), each) for each in actions]
    return Page(items=replies, total=len(replies))


@router.post("/{chip_id}/hold")
async def hold(body: Chosen, service: ServedChip, caller: Who) -> LabEvent:
    """Answers once the qubits' hardware is idle. It then stays so until it is released.

    A coupling stands for its two qubits.
    """
    return await service.takeover.hold(
        service.selector().hardware(body.targets), body.reason, caller
    )


@router.post("/{chip_id}/release")
async def release(body: Chosen, service: ServedChip, caller: Who) -> LabEvent:
    return await service.takeover.release(
        service.selector().hardware(body.targets), body.reason, caller
    )


@router.post("/{chip_id}/clear-quarantine")
async def clear_quarantine(body: Chosen, service: ServedChip, caller: Who) -> LabEvent:
    targets = service.selector().hardware(body.targets)
    return await service.takeover.clear_quarantine(targets, body.reason, caller)


@router.post("/{chip_id}/exclude")
async def exclude(body: Chosen, service: ServedChip, caller: Who) -> LabEvent:
    return service.orders.exclude(service.select(body.targets), body.reason, caller)


@router.post("/{chip_id}/include")
async def include(body: Chosen, service: ServedChip, caller: Who) -> LabEvent:
    return service.orders.include(service.select(body.targets), body.reason, caller)


@router.post("/{chip_id}/dismiss")
async def dismiss_failures(body: Chosen, service: ServedChip, caller: Who) -> LabEvent:
    """The qubits no longer count as failed. Their suspect values stay so."""
    return service.orders.dismiss(service.select(body.targets), body.reason, caller)


@router.post("/{chip_id}/cooldown")
async def declare_cooldown(
    service: ServedChip, caller: Who, body: Reason | None = None
) -> LabEvent:
    return service.orders.declare_cooldown(
        service.host_config.chip.qubits, body.reason if body else "", caller
    )


def _views(service: Service) -> Views:
    return Views(service.host.ledger, service.host_config.hardware_id, service.host_config.chip)
