"""Whether circuits can rely on a qubit or a coupling, and why not."""

from collections.abc import Mapping

from qubitune.api.setup.qubit_views import StoredCoupling, StoredQubit, StoredTarget
from qubitune.model import parameters as p
from qubitune.model.chip import qubits_of
from qubitune.model.two_qubit_gates import gate_kind
from qubitune.model.values.reliability import spoils_health

_PULSES = tuple(
    each.name
    for each in (p.DRAG_HPI_AMPLITUDE, p.DRAG_HPI_BETA, p.DRAG_PI_AMPLITUDE, p.DRAG_PI_BETA)
)
_FIGURES = tuple(
    each.name
    for each in (p.QUBIT_FREQUENCY, p.T1, p.T2_ECHO, p.READOUT_FIDELITY_0, p.READOUT_FIDELITY_1)
)


def x90_fidelity_name(qubit: StoredQubit) -> str:
    """The later benchmark. A Clifford has one π/2 pulse on average, so either tells its error."""
    times = {
        name: stored.calibrated_at
        for name in (p.X90_GATE_FIDELITY.name, p.AVERAGE_GATE_FIDELITY.name)
        if (stored := qubit.values.get(name)) and stored.calibrated_at and not stored.suspect
    }
    return max(times, key=times.__getitem__, default=p.AVERAGE_GATE_FIDELITY.name)


def reason_against_qubit(qubit: StoredQubit, out_of_spec: Mapping[str, str]) -> str | None:
    return _reason(qubit, out_of_spec, _PULSES, (*_FIGURES, x90_fidelity_name(qubit)))


def reason_against_coupling(
    coupling: StoredCoupling, out_of_spec: Mapping[str, str], left_out: Mapping[str, str]
) -> str | None:
    if lost := [qubit for qubit in qubits_of(coupling.qid) if qubit in left_out]:
        return f"qubit {lost[0]} is left out"
    kind = gate_kind(coupling.values)
    setting = tuple(each.name for each in kind.setting)
    return _reason(coupling, out_of_spec, setting, (kind.fidelity,))


def _reason(
    target: StoredTarget,
    out_of_spec: Mapping[str, str],
    settings: tuple[str, ...],
    figures: tuple[str, ...],
) -> str | None:
    """Settings may be imported, since the figures were measured with them."""
    values, needed = target.values, dict.fromkeys((*settings, *figures))
    if target.excluded:
        return f"excluded: {target.excluded}"
    if target.quarantined:
        return f"quarantined: {target.quarantined}"
    if target.failure:
        return f"failed: {target.failure}"
    if target.qid in out_of_spec:
        return f"out of spec: {out_of_spec[target.qid]}"
    if target.health == "uncalibrated":
        return "not calibrated"
    for name, stored in values.items():
        if spoils_health(name, stored) or (stored.suspect and name in needed):
            return f"suspect: {name} {stored.doubt}"
    unknown = [
        name
        for name in needed
        if name not in values or (name in figures and values[name].origin == "imported")
    ]
    return f"not calibrated: lacks a measured {', '.join(unknown)}" if unknown else None
