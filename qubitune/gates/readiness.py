"""Whether a coupling's qubits are calibrated well enough for its plan to start."""

from collections.abc import Mapping

from qubitune.gates.campaign_state import CampaignState, RunState
from qubitune.model.knowledge import Tasks
from qubitune.model.stored import Calibration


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
