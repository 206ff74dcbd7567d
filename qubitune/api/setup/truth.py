"""Setting a finished simulated run beside the twin's true values."""

from collections.abc import Callable, Iterator, Mapping
from typing import Any

from qubitune.engine.measuring.job_log import read_memory
from qubitune.gates.state.campaign import CampaignState
from qubitune.hardware.twin.backend import Twin
from qubitune.hardware.twin.truth import true_values, wrong_commits
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore
from qubitune.model.chip import is_coupling, key_of, qubits_of, target_phrase
from qubitune.model.grant import Caller, Role
from qubitune.model.parameters import FLUX_BIAS
from qubitune.model.session.report import CampaignReport
from qubitune.model.values.stored import Calibration


def may_see_truth(campaign: CampaignState, caller: Caller) -> bool:
    """Only people, and only afterwards: an agent that knew it would prove nothing on the twin."""
    return not campaign.unfinished and caller.role is not Role.AGENT


def with_truth(report: CampaignReport, backend: object, ledger: Ledger) -> CampaignReport:
    qubits, couplings = dict(report.qubits), dict(report.couplings)
    for target, facts, drift_s in _facts(report, backend, ledger):
        truth = true_values(*facts, measured_at_drift_s=drift_s)
        own = couplings if is_coupling(target) else qubits
        own[target] = own[target].model_copy(update={"truth": truth})
    return report.model_copy(update={"qubits": qubits, "couplings": couplings})


def find_wrong_commits(report: CampaignReport, backend: object, ledger: Ledger) -> list[str]:
    return [
        f"{target_phrase(target)}: {description}"
        for target, facts, drift_s in _facts(report, backend, ledger)
        for description in wrong_commits(*facts, measured_at_drift_s=drift_s)
    ]


def settings_of(calibration: Calibration) -> dict[str, float]:
    """Its values, with the length of readout that its fidelity was measured at."""
    fidelity = calibration.values.get("average_readout_fidelity")
    if fidelity and fidelity.readout_duration:
        return calibration.numbers | {"readout_duration": fidelity.readout_duration}
    return calibration.numbers


def mate_biases(
    twin: Twin, target: str, stored_of: Callable[[str], Mapping[str, float]]
) -> dict[str, float]:
    """Under their keys, the stored biases that reach a target's tunable qubits."""
    wiring, name = twin.fabrication.wiring, FLUX_BIAS.name
    mates = {m for q in qubits_of(target) if q in wiring.qubits for m in wiring.crosstalk(q)}
    return {key_of(m, name): stored[name] for m in mates if name in (stored := stored_of(m))}


def _facts(
    report: CampaignReport, backend: object, ledger: Ledger
) -> Iterator[tuple[str, tuple[Any, ...], dict[str, float]]]:
    if not isinstance(backend, Twin):
        return
    values = ValueStore(ledger, backend.hardware_id)
    for target, qubit in report.targets.items():
        history = read_memory(ledger, backend.hardware_id, target)[1].history
        stored = settings_of(values.current(target)) | values.numbers_beside(target)
        stored |= mate_biases(backend, target, lambda mate: values.current(mate).numbers)
        facts = backend, target, qubit.committed, history, qubit.measured_at_job, stored
        yield target, facts, qubit.measured_at_drift_s
