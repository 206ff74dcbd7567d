"""A publication as QDash's device description, the reply of its `POST /device-topology`."""

import math
from datetime import datetime

from qubitune.api.publish.publication import Publication
from qubitune.model.record import Record

_PITCH = 5 / 3  # Between neighbours, in QDash's drawings.


class Position(Record):
    x: float
    y: float


class MeasError(Record):
    prob_meas1_prep0: float
    prob_meas0_prep1: float
    readout_assignment_error: float


class QubitLifetime(Record):
    """In µs."""

    t1: float
    t2: float


class DeviceQubit(Record):
    id: int
    """Counts the published qubits, without gaps."""
    physical_id: int
    position: Position
    fidelity: float
    meas_error: MeasError
    qubit_lifetime: QubitLifetime
    gate_duration: dict[str, int]
    """Of `rz`, `sx` and `x`, in ns."""


class DeviceCoupling(Record):
    """Between two values of `id`."""

    control: int
    target: int
    fidelity: float
    gate_duration: dict[str, int]
    """Of the whole `rzx90` or `cz`, in ns."""


class Device(Record):
    """QDash's fields, and then `simulated` and `left_out`."""

    name: str
    device_id: str
    qubits: list[DeviceQubit]
    couplings: list[DeviceCoupling]
    calibrated_at: datetime
    simulated: bool
    left_out: dict[str, str]


def as_device(publication: Publication) -> Device:
    ids = {qubit.index: place for place, qubit in enumerate(publication.qubits)}
    rows, columns = zip(*(qubit.position for qubit in publication.qubits), strict=True)
    bottom, left = max(rows), min(columns)
    qubits = [
        DeviceQubit(
            id=ids[qubit.index],
            physical_id=qubit.index,
            position=Position(x=(column - left) * _PITCH, y=(bottom - row) * _PITCH),
            fidelity=1 - qubit.sx.error,
            meas_error=MeasError(
                prob_meas1_prep0=qubit.prob_meas1_prep0,
                prob_meas0_prep1=qubit.prob_meas0_prep1,
                readout_assignment_error=qubit.measure.error,
            ),
            qubit_lifetime=QubitLifetime(t1=qubit.t1_us, t2=qubit.t2_us),
            gate_duration={
                "rz": 0,
                "sx": math.ceil(qubit.sx.duration_ns),
                "x": math.ceil(qubit.x.duration_ns),
            },
        )
        for qubit, row, column in zip(publication.qubits, rows, columns, strict=True)
    ]
    couplings = [
        DeviceCoupling(
            control=ids[each.control],
            target=ids[each.target],
            fidelity=1 - each.gate.error,
            gate_duration={"rzx90" if each.zx90 else "cz": math.ceil(each.gate.duration_ns)},
        )
        for each in publication.couplings
    ]
    return Device(
        name=publication.title,
        device_id=publication.chip_id,
        qubits=qubits,
        couplings=couplings,
        calibrated_at=publication.calibrated_at,
        simulated=publication.simulated,
        left_out=publication.left_out,
    )
