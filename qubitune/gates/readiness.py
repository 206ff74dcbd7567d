"""Whether a target's qubits are calibrated well enough for its plan to start."""

from collections.abc import Collection, Mapping

from qubitune.gates.state.campaign import CampaignState, RunState
from qubitune.model.chip import Chip
from qubitune.model.knowledge import Tasks
from qubitune.model.parameters import FLUX_BIAS
from qubitune.model.values.stored import Calibration
from qubitune.model.wiring import by_mux, mates_of

_BIAS = FLUX_BIAS.name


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


def plays_mates(run: RunState, tasks: Tasks) -> bool:
    """A task that only moves their biases needs none of their pulses."""
    specs = (tasks[node.task].spec for node in run.plan.nodes)
    return any(spec.mate_inputs and not spec.moves_flux for spec in specs)


def are_preparing(campaign: CampaignState, qubits: Collection[str], tasks: Tasks) -> bool:
    """Whether any of them has yet to end or to reach a plan that plays its mates. Until then its
    stored values may be stale, so no other qubit's task should play it."""
    for qubit in campaign.unfinished.intersection(qubits):
        runs = campaign.runs[qubit]
        begun = [*(run for run in runs if run.passed), campaign.current_run(qubit)]
        if not any(plays_mates(run, tasks) for run in begun):
            return True
    return False


def are_biasing(campaign: CampaignState, qubit: str, mates: Collection[str], tasks: Tasks) -> bool:
    """Whether a mate has yet to pass a plan that sets its bias, where the qubit has passed its
    own. That bias moves the qubit too, so what the qubit measured before it would not hold."""

    def passed(target: str) -> list[bool]:
        return [run.passed for run in campaign.runs[target] if _sets_bias(run, tasks)]

    # With none of its own left, it waits for all of theirs.
    count = None if all(own := passed(qubit)) else sum(own)
    return not all(all(passed(mate)[:count]) for mate in campaign.unfinished.intersection(mates))


def waits_its_turn(campaign: CampaignState, qubit: str, chip: Chip, tasks: Tasks) -> bool:
    """Mates set their biases one after another, so that none moves while another measures its own.

    They go by their places on their readout lines, so that distant qubits need not wait in a chain.
    """

    def turn(target: str) -> tuple[int, int, str] | None:
        run = campaign.current_run(target)
        if not _sets_bias(run, tasks) or plays_mates(run, tasks):
            return None
        passed = sum(each.passed and _sets_bias(each, tasks) for each in campaign.runs[target])
        return passed, by_mux(chip)[chip.qubits[target].mux].index(target), target

    if not (own := turn(qubit)):
        return False
    theirs = map(turn, campaign.unfinished.intersection(mates_of(chip, qubit)))
    return any(each and each < own for each in theirs)


def _sets_bias(run: RunState, tasks: Tasks) -> bool:
    return any(tasks[node.task].spec.output(_BIAS) for node in run.plan.nodes)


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
