"""The pages about many qubits: the map, the timeline and the changes.

Without a campaign's id, the map shows each qubit's health and its stored values, and the
other two show the newest campaign.
"""

from collections import defaultdict

from qubitune.api.web.campaign_index import CampaignIndex, View
from qubitune.api.web.health import Standing, as_committed, as_stored, found_before
from qubitune.api.web.outcomes import (
    campaign_card,
    measurement_state,
)
from qubitune.graph.layout import places_of
from qubitune.model.chip import qubits_of, target_kind, target_order
from qubitune.model.parameters import PARAMETERS

_CAMPAIGNS_LISTED = 100


def overview(campaign_index: CampaignIndex, campaign_id: str | None) -> View:
    chip, scope = campaign_index.chip, campaign_index.scope(campaign_id)
    shown = [*map(campaign_index.open, scope[:1]), *campaign_index.at_work(scope)]
    targets = [*chip.qubits, *campaign_index.couplings_shown(campaign_id)]
    latest, stands = (
        campaign_index.shown_for(targets, scope),
        as_committed if campaign_id else as_stored,
    )
    view = _by_kind({each: stands(campaign_index, latest.get(each), each) for each in targets})
    places = places_of(chip)
    for listed in view["qubits"]:
        qubit = chip.qubits[listed["id"]]
        listed |= {"mux": qubit.mux, "boxes": qubit.boxes, "place": places[listed["id"]]}
    return view | {
        "stored": campaign_id is None,
        "groups": list(chip.groups),
        "campaigns": [campaign_card(each) for each in dict.fromkeys(shown)],
    }


def masthead(campaign_index: CampaignIndex) -> View:
    """What every page shows at its top."""
    campaigns = [
        {"id": each.campaign_id, "name": each.name, "at": each.submitted_at}
        | {"qubits": len(each.targets) - each.couplings, "couplings": each.couplings}
        for each in campaign_index.headings[:_CAMPAIGNS_LISTED]
    ]
    return {
        "chip_id": campaign_index.chip.id,
        "simulated": campaign_index.simulated,
        "campaigns": campaigns,
    }


def timeline(campaign_index: CampaignIndex, campaign_id: str | None) -> View:
    """A lane for each MUX. Each job is [target, task, failed, start in ms, end in ms].

    A coupling between two MUXes is in both lanes.
    """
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
            for mux in {qubits[q].mux if q in qubits else "?" for q in qubits_of(job.target)}:
                lanes[mux].append((job.target, task, failed, start_ms, end_ms))
    return {
        "campaign": campaign_card(opened),
        "tasks": list(tasks),
        "lanes": [{"mux": mux, "jobs": lanes[mux]} for mux in sorted(lanes, key=target_order)],
    }


def changes(campaign_index: CampaignIndex, campaign_id: str | None) -> View:
    """Against each target's health and values before the campaign."""
    if not (headings := campaign_index.up_to(campaign_id)):
        return {"campaign": None}
    opened = campaign_index.open(headings[0])
    view = _by_kind({t: as_committed(campaign_index, opened, t) for t in headings[0].targets})
    for listed in (*view["qubits"], *view["couplings"]):
        listed["was"], listed["errors_before"] = found_before(campaign_index, opened, listed["id"])
    return view | {"campaign": campaign_card(opened)}


def _by_kind(standings: dict[str, Standing]) -> View:
    view: View = {}
    ordered = sorted(standings, key=target_order)
    for kind, units_key in (("qubit", "units"), ("coupling", "coupling_units")):
        own = {target: standings[target] for target in ordered if target_kind(target) == kind}
        units = {name: unit for each in own.values() for name, unit in each.units.items()}
        listed = [{"id": target} | each.view for target, each in own.items()]
        view |= {f"{kind}s": listed, units_key: _in_usual_order(units)}
    return view


def _in_usual_order(units: dict[str, str]) -> dict[str, str]:
    return {name: units[name] for name in (*PARAMETERS, *sorted(units)) if name in units}
