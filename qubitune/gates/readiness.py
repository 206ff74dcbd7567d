"""Whether a target's qubits are calibrated well enough for its plan to start."""

from collections.abc import Collection, Mapping

from qubitune.gates.campaign_state import CampaignState, RunState
from qubitune.model.knowledge import Tasks
from qubitune.model.values.stored import Calibration


def reason_to_leave_out(
    run: RunState, qubits: Mapping[str, Calibration], session_ids: Collection[str]
) -> str | None:
    """By the plan's `minimums`. Only what these sessions measured counts."""
    for qubit, stored in qubits.items():
        for name, minimum in run.plan.minimums.items():
            found = stored.values.get(name)
            if found is None or found.session_id not in session_ids:
                return f"left out, since no earlier plan measured {name} of qubit {qubit}"
            if found.value < minimum:
                low = f"{found.value:.6g}, below {minimum:g}"
                return f"left out, since {name} of qubit {qubit} is {low}"
    return None


def reason_to_skip(
    campaign: CampaignState, run: RunState, tasks: Tasks, qubits: Mapping[str, Calibration]
) -> str | None:
    """For a coupling whose qubits have ended their plans, if they have any."""
    nodes = (node for each in campaign.runs[run.target] for node in each.plan.nodes)
    inputs = [each for node in nodes for each in tasks[node.task].spec.qubit_inputs]
    required = [each.parameter.name for each in inputs if each.required]
    exact = [each.parameter.name for each in inputs if each.allowed_move(1.0) is not None]
    for qubit, stored in qubits.items():
        if qubit in campaign.runs and campaign.stopped_run(qubit):
            return f"skipped, since qubit {qubit} did not pass"
        if stored.failure:
            why = "failed its last plan"
        elif missing := [name for name in required if name not in stored.values]:
            why = f"has no {missing[0]}"
        elif doubted := [n for n, value in stored.values.items() if value.suspect and n in exact]:
            why = f"has a {doubted[0]} that {stored.values[doubted[0]].doubt}"
        elif exact and stored.health == "uncalibrated":
            why = "has only imported values"
        else:
            continue
        return f"skipped, since qubit {qubit} {why}. Run the plan full, which tunes it up first"
    return None
