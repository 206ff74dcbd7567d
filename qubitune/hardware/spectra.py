"""How much of a pulse reaches a transition that it is not tuned to."""

import math
from functools import cache

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Shape, Swept, envelope

Array = NDArray[np.float64]

_SAMPLES, _PADDING = 1024, 64
# A qubit's own gates give it side bands about this far out, which also span a spectrum's nulls.
_SIDE_BANDS_GHZ = np.linspace(-0.02, 0.02, 9)


def spectrum_ns(shape: Shape, duration_ns: Swept, beta: Swept, off_ghz: Swept) -> Array:
    """`∫ s(t) exp(2πi·off·t) dt` from the pulse's middle, for a transition that far above the
    carrier. It is real, since every envelope is even."""
    cycles = np.asarray(off_ghz * duration_ns)
    if shape.kind == "square":
        return np.asarray(duration_ns * np.sinc(cycles))
    if shape.kind == "flat_top":
        ramp_ns = np.minimum(shape.ramp_ns, duration_ns / 2)
        ramp = np.pi / 4 * sum(np.sinc(off_ghz * ramp_ns + side) for side in (-0.5, 0.5))
        area_ns = duration_ns - ramp_ns
        bell_ns, edge = area_ns * np.sinc(off_ghz * area_ns) * ramp, 0.0
    else:
        tabled, heights, edge = _above_edge(shape)
        bell_ns = duration_ns * np.interp(np.abs(cycles), tabled, heights, right=0.0)
    drag = 1 + math.tau * beta * off_ghz
    return np.asarray(bell_ns * drag + edge * duration_ns * np.sinc(cycles))


@cache
def _above_edge(shape: Shape) -> tuple[Array, Array, float]:
    """For a pulse of length 1: frequencies, the spectrum of what lies above its ends' height, and
    that height."""
    edge = float(envelope(shape, 1.0, np.zeros(1))[0])
    half = envelope(shape, 1.0, 0.5 + np.arange(_SAMPLES // 2) / _SAMPLES) - edge
    heights = (2 * np.fft.rfft(half, _SAMPLES * _PADDING).real - half[0]) / _SAMPLES
    kept = len(heights) // 2
    return np.arange(kept) / _PADDING, heights[:kept], edge


def spilled_share(
    shape: Shape, duration_ns: float, beta: Swept, off_ghz: Swept, anharmonicity_ghz: float
) -> Array:
    """The most of a gate's angle by which it would turn another qubit, at the full drive, between
    levels 0 and 1 or 1 and 2. That qubit lies `off_ghz` above the carrier."""
    lines_ghz = np.add.outer([0.0, anharmonicity_ghz], np.add.outer(_SIDE_BANDS_GHZ, off_ghz))
    lower, upper = np.abs(spectrum_ns(shape, duration_ns, beta, lines_ghz)).max(axis=1)
    return np.asarray(
        np.maximum(lower, math.sqrt(2) * upper) / spectrum_ns(shape, duration_ns, 0.0, 0.0)
    )
