"""Keeping stored values true when the chip file gives a qubit a `flux_range`, or takes it away."""

from collections.abc import Collection, Mapping
from datetime import datetime

from qubitune.model.chip import Chip, key_of
from qubitune.model.parameters import FLUX_BIAS, FLUX_SETTING, QUBIT_FREQUENCY
from qubitune.model.values.dependence import biased_in
from qubitune.model.values.stored import Calibration, Mark, StoredValue, given_values, with_mark
from qubitune.model.wiring import mates_of

_BIAS, _FREQUENCY = FLUX_BIAS.name, QUBIT_FREQUENCY.name


def with_lines_followed(
    chip: Chip,
    stored: Mapping[str, Calibration],
    imports: Mapping[str, Calibration],
    by: str,
    at: datetime,
) -> dict[str, Calibration]:
    """The `imports`, which follow the `stored` revisions, and any other target that must change."""
    changes, present = dict(imports), {**stored, **imports}
    biased = {qubit for qubit in chip.qubits if _BIAS in present[qubit].values}
    played = set(filter(chip.is_tunable, biased))
    for target, own in present.items() if biased else ():
        values = _without_lines(target, own.values, biased - played, at)
        if _FREQUENCY in values:
            # One that was stored already was measured before any bias that is imported now.
            is_new = target in imports and _FREQUENCY in own.changed
            biases = {}
            for qubit in filter(played.__contains__, (target, *mates_of(chip, target))):
                then = present if is_new or _BIAS not in stored[qubit].values else stored
                key = _BIAS if qubit == target else key_of(qubit, _BIAS)
                biases[key] = then[qubit].values[_BIAS].value
            values[_FREQUENCY] = _holding_for(values[_FREQUENCY], biases)
        if target in imports:
            changes[target] = own.model_copy(update={"values": values}).judged()
        elif values != own.values:
            changes[target] = own.next("import", by, at, kept=values, reason="the flux lines")
    return changes


def _without_lines(
    target: str, values: Mapping[str, StoredValue], given_back: Collection[str], at: datetime
) -> dict[str, StoredValue]:
    """Without a range the lab's own bias plays again, and we do not know what that is."""
    kept = {n: v for n, v in values.items() if target not in given_back or n not in FLUX_SETTING}
    for name, value in kept.items() if given_back else ():
        lines = [*[target] * (_BIAS in value.holds_for), *biased_in(value.holds_for)]
        if lost := [qubit for qubit in lines if qubit in given_back]:
            reason = f"holds for a flux bias of qubit {lost[0]}, which has lost its flux_range"
            kept[name] = with_mark(value, Mark(cause="import", reason=reason, at=at))
    return kept


def _holding_for(frequency: StoredValue, biases: Mapping[str, float]) -> StoredValue:
    """Also for those biases that it does not name yet."""
    usual = given_values({_FREQUENCY: frequency.value}, biases)[_FREQUENCY].holds_for
    return frequency.model_copy(update={"holds_for": usual | frequency.holds_for})
