"""Whether a backend can play a program exactly as it is written.

Nothing is changed to fit, since the task would then fit its data against values never played.
"""

from collections.abc import Iterator

import numpy as np

from qubitune.hardware.backend import Band, Capabilities
from qubitune.hardware.program import Play, Program, Readings, Sweep, Swept, Wait, walk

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
    found = (why for sweep in program.sweeps for why in _objections(sweep, target, capabilities))
    return next(found, None)


def lacking_configuration(name: str, capabilities: Capabilities) -> str | None:
    if capabilities.configurations is None or name in capabilities.configurations:
        return None
    return f"the backend has no '{name}' configuration"


def readout_objection(duration_ns: float, capabilities: Capabilities) -> str | None:
    step_ns = capabilities.readout_step_ns
    if step_ns and not abs(duration_ns - round(duration_ns / step_ns) * step_ns) < _ROUNDING_NS:
        return f"a readout of {duration_ns:g} ns is not a multiple of the backend's {step_ns:g} ns"
    return None


def shape_objection(program: Program, readings: Readings) -> str | None:
    if (shapes := [np.shape(array) for array in readings]) == program.shapes:
        return None
    return f"the backend returned data of shapes {shapes}, not {program.shapes}"


def _objections(sweep: Sweep, target: str, capabilities: Capabilities) -> Iterator[str]:
    steps = [step for step in walk(sweep.steps) if isinstance(step, Play | Wait)]
    for step in steps:
        yield from _off_grid(step.duration_ns, capabilities)
    carriers = [step.frequency_ghz for step in steps if isinstance(step, Play)]
    for frequency_ghz in carriers:
        yield from _out_of_band("drive", frequency_ghz, capabilities.drive_bands.get(target))
    band = capabilities.readout_bands.get(target)
    yield from _out_of_band("readout", sweep.measure.frequency_ghz, band)
    if why := readout_objection(sweep.measure.duration_ns, capabilities):
        yield why
    if carriers and (most := capabilities.max_carriers):
        rising = np.sort(np.broadcast_arrays(*carriers), axis=0)
        if (count := 1 + np.count_nonzero(np.diff(rising, axis=0), axis=0).max()) > most:
            yield f"a shot has {count} drive frequencies, and the backend plays {most}"


def _off_grid(duration_ns: Swept, capabilities: Capabilities) -> Iterator[str]:
    wanted_ns = np.atleast_1d(duration_ns)
    playable = np.abs(capabilities.on_grid(wanted_ns) - wanted_ns) < _ROUNDING_NS
    if not playable.all():
        least = f", from {capabilities.shortest_ns:g} ns" if capabilities.shortest_ns else ""
        yield (
            f"a length of {wanted_ns[~playable][0]:g} ns is off the backend's grid (steps of "
            f"{capabilities.sample_period_ns:g} ns{least}); a task snaps with `context.on_grid`"
        )


def _out_of_band(line: str, frequency_ghz: Swept, band: Band | None) -> Iterator[str]:
    wanted_ghz, (low, high) = np.atleast_1d(frequency_ghz), band or (0.0, np.inf)
    if not (within := (low <= wanted_ghz) & (wanted_ghz <= high)).all():
        yield (
            f"a {line} frequency of {wanted_ghz[~within][0]:.4f} GHz is outside the "
            f"{low:.4f} to {high:.4f} GHz that this line reaches"
        )
