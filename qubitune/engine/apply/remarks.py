"""What a person should know after an apply, beyond the values that it wrote."""

import math
from collections.abc import Iterator, Sequence

from qubitune.engine.apply.file_memory import Look
from qubitune.hardware.gate_forms import FORM_PARAMETERS, GATES
from qubitune.hardware.lab_files.parameter_files import ParameterFiles, Remarking
from qubitune.hardware.zx90 import ECHO
from qubitune.model.apply import AppliedValue
from qubitune.model.chip import directed, qubits_of, target_order, target_phrase
from qubitune.model.parameters import (
    CR_REVERSED,
    FLUX_BIAS,
    PARAMETERS,
    QUBIT_FREQUENCY,
    READOUT_AMPLITUDE,
    READOUT_FREQUENCY,
    READOUT_THRESHOLD,
)
from qubitune.model.two_qubit_gates import CZ_KIND, GATE_KINDS
from qubitune.model.values.dependence import EXACT_BIAS, EXACT_FREQUENCY, PULSED_GATE
from qubitune.model.values.reliability import remark_on

_GATE = {each.name for kind in GATE_KINDS for each in kind.setting}


def remarks(applied: Sequence[AppliedValue], files: ParameterFiles, look: Look) -> Iterator[str]:
    changed: dict[str, dict[str, float]] = {}
    for each in applied:
        if each.before is not None and math.isclose(each.before, each.value, rel_tol=1e-9):
            continue
        changed.setdefault(each.target, {})[each.parameter] = each.value
        what = f"{each.parameter} of {target_phrase(each.target)}"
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
        if each.parameter == FLUX_BIAS.name and each.before is not None:
            renews = QUBIT_FREQUENCY.name in changed.get(each.target, ())
            if not (renews or EXACT_BIAS.still_holds(each.before, each.value)):
                yield f"the lab's frequency of qubit {each.target} is for its earlier bias"
    gates = {target for target, named in changed.items() if named.keys() & _GATE}
    for each in applied:
        if each.target in gates and each.parameter in _GATE:
            changed[each.target][each.parameter] = each.value
    for fidelity in (kind.fidelity for kind in GATE_KINDS):
        benchmarked = {each.target for each in applied if each.parameter == fidelity}
        unmeasured = sorted(gates - benchmarked, key=target_order)
        if older := [target for target in unmeasured if look.held(target, fidelity)]:
            yield (
                f"the lab's {fidelity} of coupling {', '.join(older)} is that of its earlier gate; "
                "run couplings, and apply that"
            )
    for outdated, what in (
        (list(_outdated_gates(applied, look)), "frequencies or π pulse"),
        (list(_outdated_czs(applied, look)), "frequencies, biases or filters"),
    ):
        if outdated:
            yield (
                f"the lab's gate of coupling {', '.join(outdated)} is for its qubits' earlier "
                f"{what}; run couplings, and apply that"
            )
    if isinstance(files, Remarking):
        yield from files.remarks(changed)


def _outdated_czs(applied: Sequence[AppliedValue], look: Look) -> Iterator[str]:
    inputs = {each.parameter.name: each for each in PULSED_GATE}
    moved = {
        each.target
        for each in applied
        if each.parameter in inputs and each.before is not None
        if not inputs[each.parameter].still_holds(each.before, each.value)
    }
    written = {each.target for each in applied if each.parameter in _GATE}
    for target in sorted(look.values.keys() - written, key=target_order):
        if look.held(target, CZ_KIND.reversed) and moved.intersection(qubits_of(target)):
            yield target


def _outdated_gates(applied: Sequence[AppliedValue], look: Look) -> Iterator[str]:
    moved, echoes = set(), set()
    for each in applied:
        if each.before is None:
            continue
        if each.parameter == QUBIT_FREQUENCY.name:
            if not EXACT_FREQUENCY.still_holds(each.before, each.value):
                moved.add(each.target)
        elif each.parameter in ECHO:
            tolerance = PARAMETERS[each.parameter].setting_tolerance or 1e-9
            if not math.isclose(each.before, each.value, rel_tol=tolerance):
                echoes.add(each.target)
    written = {each.target for each in applied if each.parameter in _GATE}
    for target in sorted(look.values.keys() - written, key=target_order):
        if (is_reversed := look.played(target, CR_REVERSED.name)) is not None:
            qubits = directed(qubits_of(target), {CR_REVERSED.name: is_reversed})
            if qubits[0] in echoes or moved.intersection(qubits):
                yield target
