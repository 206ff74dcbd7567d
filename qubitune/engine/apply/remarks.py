"""What a person should know after an apply, beyond the values that it wrote."""

import math
from collections.abc import Iterator, Sequence

from qubitune.hardware.gate_forms import FORM_PARAMETERS, GATES
from qubitune.hardware.parameter_files import ParameterFiles, Remarking
from qubitune.model.apply import AppliedValue
from qubitune.model.dependence import EXACT_FREQUENCY
from qubitune.model.parameters import (
    QUBIT_FREQUENCY,
    READOUT_AMPLITUDE,
    READOUT_FREQUENCY,
    READOUT_THRESHOLD,
)
from qubitune.model.reliability import remark_on


def remarks(applied: Sequence[AppliedValue], files: ParameterFiles) -> Iterator[str]:
    changed: dict[str, dict[str, float]] = {}
    for each in applied:
        if each.before is not None and math.isclose(each.before, each.value, rel_tol=1e-9):
            continue
        changed.setdefault(each.target, {})[each.parameter] = each.value
        what = f"{each.parameter} of qubit {each.target}"
        if each.parameter in FORM_PARAMETERS and each.before is not None:
            yield f"{what} went from {each.before:g} to {each.value:g}"
        if remark := remark_on(each.parameter, each.value, each.before):
            yield f"{what} {remark}"
    for target, named in changed.items():
        homes = files.files_of(target, READOUT_THRESHOLD.name)
        moved = named.keys() & {READOUT_FREQUENCY.name, READOUT_AMPLITUDE.name}
        if homes and moved and READOUT_THRESHOLD.name not in named:
            yield (
                f"the threshold of qubit {target} in {homes[0]} is for its earlier readout; "
                "run ReadoutClassification, and apply that"
            )
    for each in applied:
        if each.parameter == QUBIT_FREQUENCY.name and each.before is not None:
            has_gates = any(files.files_of(each.target, f"{gate}_amplitude") for gate in GATES)
            renews_one = any(f"{gate}_amplitude" in changed.get(each.target, ()) for gate in GATES)
            if has_gates and not (
                renews_one or EXACT_FREQUENCY.still_holds(each.before, each.value)
            ):
                yield f"the lab's gates of qubit {each.target} are for its earlier frequency"
    if isinstance(files, Remarking):
        yield from files.remarks(changed)
