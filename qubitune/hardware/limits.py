"""Whether a backend can play a program exactly as it is written.

Nothing is changed to fit, since the task would then fit its data against values never played.
"""

from collections.abc import Iterator
from itertools import dropwhile

import numpy as np

from qubitune.hardware.backend import Band, Capabilities
from qubitune.hardware.program import (
    Bias,
    Channel,
    Measure,
    Play,
    Port,
    Program,
    Readings,
    Sweep,
    Swept,
    Wait,
    channels_of,
    walk,
)
from qubitune.model.chip import is_coupling, qubits_of

_ROUNDING_NS = 1e-6


def objection(
    program: Program, target: str, capabilities: Capabilities, max_amplitude: float
) -> str | None:
    """Why the program cannot be played, if it cannot. `max_amplitude` is the chip file's."""
    limit = min(max_amplitude, capabilities.max_amplitude)
    if not program.peak_amplitude <= limit:
        return f"an amplitude of {program.peak_amplitude:.3g} is over the limit of {limit:g}"
    if lacking := lacking_configuration(program.configuration, capabilities):
        return lacking
    for sweep in program.sweeps:
        if why := next(_objections(sweep, target, capabilities, program.retunes), None):
            return why
    return None


def lacking_configuration(name: str, capabilities: Capabilities) -> str | None:
    if capabilities.configurations is None or name in capabilities.configurations:
        return None
    return f"the backend has no '{name}' configuration"


def readout_objection(duration_ns: float, capabilities: Capabilities) -> str | None:
    step_ns = capabilities.readout_step_ns
    if step_ns and not abs(duration_ns - round(duration_ns / step_ns) * step_ns) < _ROUNDING_NS:
        return f"a readout of {duration_ns:g} ns is not a multiple of the backend's {step_ns:g} ns"
    return None


def coupling_objection(capabilities: Capabilities) -> str | None:
    if not capabilities.several_qubits:
        return "the backend plays one qubit in a program"
    return None


def shape_objection(program: Program, readings: Readings) -> str | None:
    if (shapes := [np.shape(array) for array in readings]) == program.shapes:
        return None
    return f"the backend returned data of shapes {shapes}, not {program.shapes}"


def _objections(
    sweep: Sweep, target: str, capabilities: Capabilities, retuned: bool
) -> Iterator[str]:
    channels, partners = channels_of(sweep.all_steps), _partners(target)
    later = dropwhile(lambda step: isinstance(step, Bias), sweep.steps)
    if any(isinstance(step, Bias) for step in walk(tuple(later))):
        yield "a bias holds for the whole shot, so it comes before the other steps"
    if partners and (why := coupling_objection(capabilities)):
        yield why
    for port, qubit in sorted(channels, key=str):
        if port not in capabilities.ports:
            yield f"the backend plays no {port} channel"
        if partners and qubit not in partners:
            yield f"each channel of coupling {target} must name one of its two qubits"
        elif port is Port.CROSS and not partners:
            yield "only a coupling has a cross-resonance channel"
        elif port is Port.CROSS and qubit and not capabilities.cross_band(qubit, partners[qubit]):
            yield f"the backend has no cross-resonance channel from {qubit} to {partners[qubit]}"
        if qubit == target:
            yield f"the channels of its own qubit must not name it ({target})"
        elif qubit and not capabilities.several_qubits:
            yield f"the backend plays one qubit in a program, and this names {qubit} too"
    measured = sum(port is Port.READOUT for port, _ in channels)
    if sweep.measurements > measured and not capabilities.several_measurements:
        yield "the backend measures only at the end of a shot"
    carriers: dict[Channel, list[Swept]] = {}
    for step in dict.fromkeys(walk(sweep.all_steps)):
        if isinstance(step, Bias) and step.channel.port is not Port.FLUX:
            yield "only a flux channel has a bias"
        if not isinstance(step, Play | Wait | Measure):
            continue
        port, qubit = step.channel
        if isinstance(step, Measure) != (port is Port.READOUT):
            yield "a readout channel takes measurements and nothing else"
        if not isinstance(step, Measure):
            yield from _off_grid(step.duration_ns, capabilities)
        elif why := readout_objection(step.duration_ns, capabilities):
            yield why
        if not isinstance(step, Wait):
            band = capabilities.band(port, qubit or target, retuned)
            if port is Port.CROSS and qubit in partners:
                band = capabilities.cross_band(qubit, partners[qubit]) or band
            yield from _out_of_band(port, step.frequency_ghz, band)
        if isinstance(step, Play):
            carriers.setdefault(step.channel, []).append(step.frequency_ghz)
    for own in carriers.values() if (most := capabilities.max_carriers) else ():
        rising = np.sort(np.broadcast_arrays(*own), axis=0)
        if (count := 1 + np.count_nonzero(np.diff(rising, axis=0), axis=0).max()) > most:
            yield f"a shot has {count} drive frequencies, and the backend plays {most}"


def _partners(target: str) -> dict[str, str]:
    """Each of a coupling's qubits, with the other."""
    qubits = qubits_of(target)
    return dict(zip(qubits, qubits[::-1], strict=True)) if is_coupling(target) else {}


def _off_grid(duration_ns: Swept, capabilities: Capabilities) -> Iterator[str]:
    wanted_ns = np.atleast_1d(duration_ns)
    playable = np.abs(capabilities.on_grid(wanted_ns) - wanted_ns) < _ROUNDING_NS
    if not playable.all():
        least = f", from {capabilities.shortest_ns:g} ns" if capabilities.shortest_ns else ""
        yield (
            f"a length of {wanted_ns[~playable][0]:g} ns is off the backend's grid (steps of "
            f"{capabilities.sample_period_ns:g} ns{least}); a task snaps with `context.on_grid`"
        )


def _out_of_band(line: str, frequency_ghz: Swept, band: Band) -> Iterator[str]:
    wanted_ghz, (low, high) = np.atleast_1d(frequency_ghz), band
    if not (within := (low <= wanted_ghz) & (wanted_ghz <= high)).all():
        yield (
            f"a {line} frequency of {wanted_ghz[~within][0]:.4f} GHz is outside the "
            f"{low:.4f} to {high:.4f} GHz that this line reaches"
        )
