"""From a chip's stored values to its publication."""

from collections import Counter
from collections.abc import Mapping
from contextlib import closing

from qubitune.api.publish.publication import (
    MAX_QUBIT_COUNT,
    Operation,
    Publication,
    PublishedCoupling,
    PublishedQubit,
)
from qubitune.api.publish.reliance import (
    reason_against_coupling,
    reason_against_qubit,
    x90_fidelity_name,
)
from qubitune.api.setup.qubit_views import StoredCoupling, StoredQubit, Views
from qubitune.api.setup.recorded_chips import RecordedChip
from qubitune.engine.core.wall_clock import now
from qubitune.graph.layout import places_of
from qubitune.hardware.backend import Capabilities
from qubitune.hardware.cz import CZ
from qubitune.hardware.gate_forms import gate_length_ns
from qubitune.hardware.zx90 import ZX90
from qubitune.ledger.storage import Storage
from qubitune.ledger.values import ValueStore
from qubitune.ledger.watch import WatchStore
from qubitune.model import parameters as p
from qubitune.model.chip import Chip, directed, qubits_of, target_order
from qubitune.model.errors import BadInputError
from qubitune.model.two_qubit_gates import CZ_KIND, gate_kind


def gather(storage: Storage, recorded: RecordedChip, capabilities: Capabilities) -> Publication:
    hardware_id, chip, simulated = recorded
    with closing(storage.open_to_read()) as ledger:
        stored = ValueStore(ledger, hardware_id).of(chip.targets)
        views = Views(ledger, hardware_id, chip)
        out_of_spec = WatchStore(ledger, hardware_id).out_of_spec()

    qubits, couplings, left_out = {}, [], dict[str, str]()
    for name in sorted(chip.qubits, key=target_order):
        qubit = views.qubit(name, stored[name])
        if reason := reason_against_qubit(qubit, out_of_spec):
            left_out[name] = reason
        else:
            qubits[name] = qubit
    if not qubits:
        raise BadInputError(_nothing_to_publish(chip, left_out))
    for name in chip.coupling_ids:
        coupling = views.coupling(name, stored[name])
        if reason := reason_against_coupling(coupling, out_of_spec, left_out):
            left_out[name] = reason
        else:
            couplings.append(coupling)

    indices, places = _indices(chip), places_of(chip)
    values = (each for target in (*qubits.values(), *couplings) for each in target.values.values())
    return Publication(
        version=1,
        chip_id=chip.id,
        hardware_id=hardware_id,
        simulated=simulated,
        published_at=now(),
        calibrated_at=max(each.calibrated_at for each in values if each.calibrated_at),
        qubit_count=max(indices.values()) + 1,
        sample_period_ns=capabilities.sample_period_ns,
        qubits=[_qubit(q, indices[name], places[name], capabilities) for name, q in qubits.items()],
        couplings=[_coupling(each, qubits, indices) for each in couplings],
        left_out=left_out,
    )


def _indices(chip: Chip) -> dict[str, int]:
    """Of every qubit, so that none moves when another is left out."""
    if all(name.isdigit() and int(name) < MAX_QUBIT_COUNT for name in chip.qubits):
        return {name: int(name) for name in chip.qubits}
    return {name: index for index, name in enumerate(sorted(chip.qubits, key=target_order))}


def _qubit(
    qubit: StoredQubit, index: int, position: tuple[int, int], capabilities: Capabilities
) -> PublishedQubit:
    numbers = qubit.numbers
    sx_ns, x_ns = gate_length_ns("drag_hpi", numbers), gate_length_ns("drag_pi", numbers)
    sx_error = 1 - numbers[x90_fidelity_name(qubit)]
    from_0, from_1 = (qubit.values[f.name] for f in (p.READOUT_FIDELITY_0, p.READOUT_FIDELITY_1))
    return PublishedQubit(
        index=index,
        name=qubit.qid,
        position=position,
        frequency_ghz=numbers[p.QUBIT_FREQUENCY.name],
        t1_us=numbers[p.T1.name],
        # The two are measured at different times, and noise models refuse an unphysical pair.
        t2_us=min(numbers[p.T2_ECHO.name], 2 * numbers[p.T1.name]),
        sx=Operation(duration_ns=sx_ns, error=sx_error),
        # No task benchmarks the π pulse. Decay, which grows with length, is most of its error.
        x=Operation(duration_ns=x_ns, error=min(sx_error * x_ns / sx_ns, 1.0)),
        measure=Operation(
            duration_ns=from_1.readout_duration or capabilities.readout_ns(qubit.qid),
            error=1 - (from_0.value + from_1.value) / 2,
        ),
        prob_meas1_prep0=1 - from_0.value,
        prob_meas0_prep1=1 - from_1.value,
    )


def _coupling(
    coupling: StoredCoupling, qubits: Mapping[str, StoredQubit], indices: Mapping[str, int]
) -> PublishedCoupling:
    numbers, names = coupling.numbers, qubits_of(coupling.qid)
    if (kind := gate_kind(numbers)) is CZ_KIND:
        gate_ns = CZ.stored(numbers, names).gate_ns
    else:
        gate_ns = ZX90.stored(numbers, {name: qubits[name].numbers for name in names}).gate_ns
    gate = Operation(duration_ns=float(gate_ns), error=1 - numbers[kind.fidelity])
    control, target = (indices[name] for name in directed(names, numbers))
    return PublishedCoupling(control=control, target=target, **{kind.title.lower(): gate})


def _nothing_to_publish(chip: Chip, left_out: Mapping[str, str]) -> str:
    kinds = {qubit: reason.partition(":")[0] for qubit, reason in left_out.items()}
    counts = Counter(kinds.values())
    example = max(kinds, key=lambda qubit: counts[kinds[qubit]])
    tally = ", ".join(f"{count} {kind}" for kind, count in counts.most_common())
    return (
        f"nothing to publish, since no qubit of {chip.id} can be relied on ({tally}); the plan "
        f"full measures all that is needed. For example, qubit {example}: {left_out[example]}"
    )
