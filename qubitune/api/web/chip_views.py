"""The pages about many qubits: the map, the timeline and the changes.

Without a campaign's id, the map shows each qubit's health and its stored values, and the
other two show the newest campaign.
"""

import math
from collections import defaultdict

from qubitune.api.web.campaign_index import CampaignIndex, View
from qubitune.api.web.health import as_committed, as_stored, found_before
from qubitune.api.web.outcomes import (
    campaign_card,
    measurement_state,
)
from qubitune.graph.topology import by_mux
from qubitune.model.chip import Chip, target_order
from qubitune.model.parameters import PARAMETERS

_CAMPAIGNS_LISTED = 100


def overview(campaign_index: CampaignIndex, campaign_id: str | None) -> View:
    chip, scope = campaign_index.chip, campaign_index.scope(campaign_id)
    shown = [*map(campaign_index.open, scope[:1]), *campaign_index.at_work(scope)]
    latest, places = campaign_index.shown_for(chip.qubits, scope), _places(chip)
    qubits, stands = [], as_committed if campaign_id else as_stored
    units: dict[str, str] = {}
    for target in sorted(chip.qubits, key=target_order):
        standing = stands(campaign_index, latest.get(target), target)
        units |= standing.units
        qubit = chip.qubits[target]
        wiring = {"id": target, "mux": qubit.mux, "boxes": qubit.boxes, "place": places[target]}
        qubits.append(wiring | standing.view)
    return {
        "qubits": qubits,
        "units": _in_usual_order(units),
        "stored": campaign_id is None,
        "groups": list(chip.groups),
        "campaigns": [campaign_card(each) for each in dict.fromkeys(shown)],
    }


def masthead(campaign_index: CampaignIndex) -> View:
    """What every page shows at its top."""
    campaigns = [
        {"id": each.campaign_id, "name": each.name, "at": each.submitted_at}
        | {"qubits": len(each.targets)}
        for each in campaign_index.headings[:_CAMPAIGNS_LISTED]
    ]
    return {
        "chip_id": campaign_index.chip.id,
        "simulated": campaign_index.simulated,
        "campaigns": campaigns,
    }


def timeline(campaign_index: CampaignIndex, campaign_id: str | None) -> View:
    """A lane for each MUX. Each job is [qubit, task, failed, start in ms, end in ms]."""
    if not (headings := campaign_index.up_to(campaign_id)):
        return {"campaign": None}
    state, campaign = opened = campaign_index.open(headings[0])
    runs = {run.run_id: run for runs in campaign.runs.values() for run in runs}
    visits = {visit.action_id: visit for run in runs.values() for visit in run.state.visits}
    qubits, origin_s = campaign_index.chip.qubits, campaign.first_job_s
    lanes: dict[str, list[tuple[str, int, int, int, int]]] = defaultdict(list)
    tasks: dict[str, int] = {}
    for action in list(state.actions.values()):
        # A result carried over from an earlier grant was measured before this campaign began.
        if action.plan_run_id not in runs or action.session_id != state.terms.session_id:
            continue
        failed = int(measurement_state(state, action, visits.get(action.action_id))[0] == "stopped")
        for job in action.own_jobs:
            task = tasks.setdefault(action.proposal.task_name or "", len(tasks))
            start_ms = round(1e3 * (job.start_s - origin_s))
            end_ms = start_ms + round(1e3 * job.seconds)
            mux = qubits[job.target].mux if job.target in qubits else "?"
            lanes[mux].append((job.target, task, failed, start_ms, end_ms))
    return {
        "campaign": campaign_card(opened),
        "tasks": list(tasks),
        "lanes": [{"mux": mux, "jobs": lanes[mux]} for mux in sorted(lanes, key=target_order)],
    }


def changes(campaign_index: CampaignIndex, campaign_id: str | None) -> View:
    """Against each qubit's health and values before the campaign."""
    if not (headings := campaign_index.up_to(campaign_id)):
        return {"campaign": None}
    opened = campaign_index.open(headings[0])
    qubits = []
    units: dict[str, str] = {}
    for target in sorted(headings[0].targets, key=target_order):
        standing = as_committed(campaign_index, opened, target)
        units |= standing.units
        was, errors = found_before(campaign_index, opened, target)
        qubits.append({"id": target, "was": was, "errors_before": errors} | standing.view)
    return {"campaign": campaign_card(opened), "qubits": qubits, "units": _in_usual_order(units)}


def _in_usual_order(units: dict[str, str]) -> dict[str, str]:
    return {name: units[name] for name in (*PARAMETERS, *sorted(units)) if name in units}


def _places(chip: Chip) -> dict[str, tuple[int, int]]:
    """Row and column from 0. Unless each qubit has a place of its own, MUXes are laid in rows."""
    given = {target: qubit.position for target, qubit in chip.qubits.items() if qubit.position}
    if len(set(given.values())) == len(chip.qubits):
        rows, columns = (
            {number: rank for rank, number in enumerate(sorted(set(axis)))}
            for axis in zip(*given.values(), strict=True)
        )
        return {target: (rows[row], columns[column]) for target, (row, column) in given.items()}
    muxes = list(by_mux(chip).values())
    side = math.ceil(math.sqrt(max(map(len, muxes))))
    across = math.ceil(math.sqrt(len(muxes)))
    return {
        target: (index // across * side + place // side, index % across * side + place % side)
        for index, members in enumerate(muxes)
        for place, target in enumerate(members)
    }
