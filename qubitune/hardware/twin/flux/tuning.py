"""A qubit and its resonator, away from the sweet spot at which they are drawn."""

import math
from dataclasses import replace

from qubitune.hardware.program import FluxLine
from qubitune.hardware.twin.flux.squid import Squid
from qubitune.hardware.twin.readout import Resonator
from qubitune.hardware.twin.transmon import Transmon

# Of the decay at T2*, the share that an echo leaves. In 1/f noise, an echo lasts 4 to 5 T2*.
_UNECHOED_SHARE = 0.2
_NOISE_STATED_BELOW_GHZ = 0.3
# About the coupling of a qubit to its resonator. Any closer, and the pull stops growing.
_NEAREST_GHZ = 0.1


def with_noise(squid: Squid, transmon: Transmon, t2_star_ns: float) -> Squid:
    """With the flux noise that leaves the qubit that T2*, 300 MHz below its sweet spot."""
    slope = abs(float(squid.slope(squid.flux_for(_NOISE_STATED_BELOW_GHZ))))
    own = t2_star_ns / transmon.t2_echo_ns + (transmon.wander_rad_per_ns * t2_star_ns) ** 2 / 2
    left = 1 - own
    return replace(
        squid,
        wander_quanta=math.sqrt(2 * (1 - _UNECHOED_SHARE) * left) / t2_star_ns / slope,
        dephasing_quanta=_UNECHOED_SHARE * left / t2_star_ns / slope,
    )


def tuned(transmon: Transmon, flux: float) -> Transmon:
    """From the qubit as it is at its sweet spot, without its defects."""
    if transmon.squid is None:
        return transmon
    squid = replace(transmon.squid, top_ghz=transmon.frequency_ghz, flux=flux)
    (frequency_ghz, loss), slope = map(float, squid.line(flux)), abs(float(squid.slope(flux)))
    return replace(
        transmon,
        squid=squid,
        frequency_ghz=frequency_ghz,
        rabi_ghz_per_amplitude=transmon.rabi_ghz_per_amplitude * float(squid.drive_gain(flux)),
        t1_ns=1 / (1 / transmon.t1_ns + loss),
        dephasing_per_ns=transmon.dephasing_per_ns + squid.dephasing_quanta * slope,
        wander_rad_per_ns=math.hypot(transmon.wander_rad_per_ns, squid.wander_quanta * slope),
    )


def predistorted(transmon: Transmon, line: FluxLine, sample_ns: float) -> Transmon:
    if (squid := transmon.squid) is None:
        return transmon
    undone = {"undone_amplitude": line.tail_amplitude, "undone_ns": line.tail_ns}
    response = replace(squid.response, sample_ns=sample_ns, **undone)
    return replace(transmon, squid=replace(squid, response=response))


def following(resonator: Resonator, squid: Squid | None, flux: float) -> Resonator:
    """Its qubit pushes it by g²/Δ, and the qubit's level moves it by g²Ec/(Δ(Δ + Ec))."""
    if squid is None:
        return resonator
    bare_ghz = resonator.frequency_ghz - resonator.lamb_shift_ghz

    def nearness(qubit_ghz: float) -> float:
        return (bare_ghz - qubit_ghz) / ((bare_ghz - qubit_ghz) ** 2 + _NEAREST_GHZ**2)

    first, second = (
        nearness(float(squid.arc_ghz(flux)) - lower_ghz) / nearness(squid.top_ghz - lower_ghz)
        for lower_ghz in (0.0, squid.charging_ghz)
    )
    _, one_ghz, two_ghz = (first * second * each for each in resonator.level_shifts_ghz)
    return replace(
        resonator,
        frequency_ghz=bare_ghz + first * resonator.lamb_shift_ghz,
        lamb_shift_ghz=first * resonator.lamb_shift_ghz,
        level_shifts_ghz=(0.0, one_ghz, two_ghz),
    )
