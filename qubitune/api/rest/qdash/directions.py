"""QDash names a coupling with its control first, and a gate's inputs by each qubit's part."""

from qubitune.model.chip import canonical_target, control_first, is_coupling, keyed, unkeyed
from qubitune.model.grant import Grant
from qubitune.model.session.action import Action


def as_granted(grant: Grant, target: str) -> str:
    """A coupling in the order that the grant's sender gave."""
    spellings = grant.qids_as_sent if is_coupling(target) else ()
    return next((each for each in spellings if canonical_target(each) == target), target)


def directed_id(action: Action) -> str:
    """As it was measured, so that no value is filed under the other direction."""
    assert action.execution
    return "-".join(_ends(action) or [action.execution.qid])


def directed_inputs(action: Action) -> dict[str, float]:
    assert action.execution
    inputs = dict(action.execution.inputs)
    for part, qubit in zip(("control", "target"), _ends(action) or (), strict=False):
        own = unkeyed(qubit, inputs)
        for key in keyed(qubit, own):
            del inputs[key]
        inputs |= {f"{part}_{name}": value for name, value in own.items()}
    return inputs


def _ends(action: Action) -> list[str] | None:
    assert action.execution
    found = {each.parameter_name: each.value for each in action.candidates}
    return control_first(action.execution.qid, action.execution.inputs | found)
