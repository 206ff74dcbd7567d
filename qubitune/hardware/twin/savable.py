"""Whether a two-qubit gate plausibly exists, from the physics alone. It errs towards yes."""

import math

from qubitune.hardware.twin.flux.tuning import tuned
from qubitune.hardware.twin.pairs.spectrum import bare_frequencies_ghz
from qubitune.hardware.twin.transmon import Transmon

# Two states closer than this many times their matrix element share about a tenth of each other.
_LEAST_SEPARATION = 3.0
# A drive's own Stark shift sweeps the two-photon line over about this much.
_TWO_PHOTON_GHZ = 0.01
# Further from the target, a spectator turns back to its start at some length of the tone.
_SPECTATOR_GHZ = 0.003
# Four of its widths. Any closer to the target, and the tone heats the control.
_LOSSY_MODE_GHZ = 0.02
# Of the distance to the control's nearest line. More drive no longer adds speed.
_MOST_RABI_SHARE = 0.75
# Beyond this error from decay alone, a circuit could hold only a few gates.
_MOST_COHERENCE_LIMIT = 0.1


def shortest_gate_ns(control: Transmon, target: Transmon, exchange_ghz: float) -> float:
    """Of the tones of a ZX90, without ramps or echo pulses."""
    apart_ghz, kerr_ghz = control.frequency_ghz - target.frequency_ghz, control.anharmonicity_ghz
    # On a collision the two mix fully, and the rate stops growing.
    lines = math.hypot(apart_ghz, exchange_ghz) * math.hypot(apart_ghz + kerr_ghz, exchange_ghz)
    zx_ghz = abs(exchange_ghz * kerr_ghz) / lines * _most_rabi_ghz(control, target)
    return 0.25 / zx_ghz if zx_ghz else math.inf


def is_savable(control: Transmon, target: Transmon, exchange_ghz: float) -> bool:
    """In this direction. The control's neighbours are its spectators."""
    return (
        _lasts(shortest_gate_ns(control, target, exchange_ghz), control, target)
        and not _collide_at_rest(control, target, exchange_ghz)
        and not _collide_when_driven(control, target)
    )


def has_cz(pulsed: Transmon, partner: Transmon, exchange_ghz: float) -> bool:
    """With both at their sweet spots, and a pulse that takes neither past the other.

    Slow flux noise is left out, since a pulse with two opposite lobes undoes it.
    """
    if not (pulsed.squid and exchange_ghz):
        return False
    is_higher = pulsed.frequency_ghz > partner.frequency_ghz
    above_ghz = -pulsed.anharmonicity_ghz if is_higher else partner.anharmonicity_ghz
    drop_ghz = pulsed.frequency_ghz - partner.frequency_ghz - above_ghz
    if drop_ghz < 0 or (flux := pulsed.squid.flux_for(drop_ghz)) == 0.5:
        return False
    swing_ns = 1 / (math.sqrt(8) * exchange_ghz)
    lasts = _lasts(swing_ns, tuned(pulsed, flux), tuned(partner, 0.0))
    return lasts and not _collide_at_rest(pulsed, partner, exchange_ghz)


def _lasts(gate_ns: float, *qubits: Transmon) -> bool:
    limit = 0.4 * gate_ns * sum(0.5 / each.t1_ns + 1 / each.t2_echo_ns for each in qubits)
    return limit <= _MOST_COHERENCE_LIMIT


def _most_rabi_ghz(control: Transmon, target: Transmon) -> float:
    apart_ghz = control.frequency_ghz - target.frequency_ghz
    nearest_ghz = min(abs(apart_ghz), abs(apart_ghz + control.anharmonicity_ghz))
    full_scale = control.drive_gain(1.0) * control.line_gain(target.frequency_ghz)
    return min(_MOST_RABI_SHARE * nearest_ghz, control.rabi_ghz_per_amplitude * float(full_scale))


def _collide_at_rest(control: Transmon, target: Transmon, exchange_ghz: float) -> bool:
    control_ghz, target_ghz = bare_frequencies_ghz(control, target, exchange_ghz)
    apart_ghz, least_ghz = control_ghz - target_ghz, _LEAST_SEPARATION * exchange_ghz
    return (
        abs(apart_ghz) < least_ghz
        or abs(apart_ghz + control.anharmonicity_ghz) < math.sqrt(2) * least_ghz
        or abs(apart_ghz - target.anharmonicity_ghz) < math.sqrt(2) * least_ghz
    )


def _collide_when_driven(control: Transmon, target: Transmon) -> bool:
    two_photon_ghz = control.frequency_ghz + control.anharmonicity_ghz / 2
    return (
        abs(two_photon_ghz - target.frequency_ghz) < _TWO_PHOTON_GHZ
        or abs(control.spurious_ghz - target.frequency_ghz) < _LOSSY_MODE_GHZ
        or any(
            each.exchange_ghz and abs(each.frequency_ghz - target.frequency_ghz) < _SPECTATOR_GHZ
            for each in control.neighbours
        )
    )
