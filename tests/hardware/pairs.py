"""A pair without losses, and a gate for any pair from perturbation theory."""

import cmath

from qubitune.hardware.program import Channel, Port
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.pairs.evolution import level_transfer
from qubitune.hardware.twin.pairs.pair import Pair
from qubitune.hardware.twin.pairs.schedule import Scheduler
from qubitune.hardware.twin.transmon import Transmon

CHANNELS = [Channel(port, qubit) for port in (Port.DRIVE, Port.CROSS) for qubit in "01"]
HIGH, LOW = Transmon(8.9, -0.36, 0.25, 1e12, 0.0, 0.0), Transmon(8.0, -0.39, 0.3, 1e12, 0.0, 0.0)
LOSSLESS = Pair((HIGH, LOW), 0.012, (0.05j, 0.02))


def tuned(pair):
    """Each qubit's stored values, at their best."""
    qubits = {}
    for qubit, transmon in zip("01", pair.transmons, strict=True):
        qubits[qubit] = {"qubit_frequency": transmon.frequency_ghz}
        for name in ("drag_hpi", "drag_pi"):
            amplitude, beta = gates.best_drag(transmon, gates.GATES[name])
            qubits[qubit] |= {f"{name}_amplitude": amplitude, f"{name}_beta": beta}
    return qubits


def weak_drive_rates(pair, control):
    """ZX and IX over the control's Rabi rate, from perturbation theory."""
    driven, target = pair.transmons[control], pair.transmons[1 - control]
    apart_ghz = driven.frequency_ghz - target.frequency_ghz
    through_2 = pair.exchange_ghz / (apart_ghz + driven.anharmonicity_ghz)
    return through_2 - pair.exchange_ghz / apart_ghz, pair.crosstalk[control] - through_2


def gate_by_hand(pair, control=0, flat_ns=700.0, ramp_ns=16.0):
    zx, ix = weak_drive_rates(pair, control)
    rabi_ghz = 1 / (8 * zx * (flat_ns + ramp_ns))
    cancel = -ix * rabi_ghz / pair.transmons[1 - control].rabi_ghz_per_amplitude
    return {
        "cr_reversed": control,
        "cr_amplitude": pair.transmons[control].amplitude_for(abs(rabi_ghz)),
        "cr_phase": cmath.phase(rabi_ghz),
        "cr_duration": flat_ns + 2 * ramp_ns,
        "cr_ramptime": ramp_ns,
        "cancel_amplitude": abs(cancel),
        "cancel_phase": cmath.phase(cancel),
        "rotary_amplitude": 0.03,
        "cr_beta": 0.0,
        "cancel_beta": 0.0,
    }


def transfer(pair, steps, points=1):
    return level_transfer(pair, Scheduler("01", set(CHANNELS), points).schedule(steps))
