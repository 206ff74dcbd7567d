"""A sweep's readings as xarray, with a coordinate for all that its program swept."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import xarray as xr
from numpy.typing import NDArray

from qubitune.hardware.program import (
    Lookup,
    Measure,
    Play,
    Program,
    Repeat,
    ShiftPhase,
    Step,
    Sweep,
    Wait,
)

_PREFIXES = {Wait: "wait", ShiftPhase: "shift", Measure: "readout", Repeat: "repeat"}
_UNITS = {"ghz": "GHz", "ns": "ns", "rad": "rad", "beta": "ns"}


def labelled(iq: NDArray[np.complex128], program: Program | None, index: int) -> xr.DataArray:
    """A result of format 1 has no program, and so only its points' numbers."""
    if program is None:
        return xr.DataArray(iq, dims=("point", "shot")[: iq.ndim], name="iq")
    sweep = program.sweeps[index]
    loops = [loop.name.replace(" ", "_") for loop in sweep.loops] or ["point"]
    inner = ["measurement"] * (sweep.measurements > 1) + ["shot"] * program.single_shot
    facts = {"shots": program.shots, "rest_ns": program.rest_ns}
    values = iq.reshape(*sweep.lengths, *iq.shape[1:])
    array = xr.DataArray(values, dims=loops + inner, name="iq", attrs=facts)
    for name, swept in _coordinates(sweep).items():
        along = [loop for loop, size in zip(loops, swept.shape, strict=False) if size > 1]
        unit = _UNITS.get(name.rstrip("_0123456789").rpartition("_")[2])
        array.coords[name] = along, np.squeeze(swept), {"units": unit} if unit else {}
    # Where one thing alone changes along a loop, it is that loop's axis.
    for loop in loops:
        own = [name for name, each in array.coords.items() if each.dims == (loop,)]
        if len(own) == 1 and own != [loop] and len(set(array[own[0]].data)) == array.sizes[loop]:
            array = array.swap_dims({loop: own[0]})
    return array


def _coordinates(sweep: Sweep) -> dict[str, NDArray[Any]]:
    """Two pulses that are swept alike, such as an echo's waits, share one."""
    found: dict[str, NDArray[Any]] = {}
    for name, values in _swept(sweep.all_steps, len(sweep.lengths)):
        earlier = [each for key, each in found.items() if key.rstrip("_0123456789") == name]
        if not any(np.array_equal(each, values) for each in earlier):
            found[f"{name}_{len(earlier) + 1}" if earlier else name] = values
    return found


def _swept(steps: tuple[Step, ...], loops: int) -> Iterator[tuple[str, NDArray[Any]]]:
    for step in steps:
        if isinstance(step, Lookup):
            lengths = np.array([len(chosen) for chosen in step.indices])
            yield "sequence_length", lengths.reshape(*[1] * (loops - 1), -1)
            continue
        prefix = step.channel.port.value if isinstance(step, Play) else _PREFIXES.get(type(step))
        for field, values in vars(step).items():
            # These are worth knowing even where they are not swept: sweeps may differ in no other.
            is_kept = field == "frequency_ghz" or (field, type(step)) == ("amplitude", Measure)
            if (isinstance(values, np.ndarray) and values.ndim) or is_kept:
                values = np.asarray(values)
                yield f"{prefix}_{field}", values if np.ptp(values) else np.array(values.flat[0])
        if isinstance(step, Repeat):
            yield from _swept(step.steps, loops)
