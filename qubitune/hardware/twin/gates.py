"""The true error of a gate, and the settings that make it least."""

import math
from collections.abc import Mapping
from functools import cache
from typing import NamedTuple

import numpy as np

from qubitune.hardware import gate_forms
from qubitune.hardware.program import Shape, Swept, envelope
from qubitune.hardware.twin.transmon import TWO_PI, Array, Transmon

_QUBIT_PART = [0, 1, 3, 4]


class Gate(NamedTuple):
    """A turn about X."""

    shape: Shape
    length_ns: float
    angle_rad: float


def gate_of(name: str, values: Mapping[str, float]) -> Gate:
    """With the length and envelope that `values` give it."""
    angle_rad = math.pi / 2 if name.endswith("hpi") else math.pi
    return Gate(
        gate_forms.gate_shape(name, values), gate_forms.gate_length_ns(name, values), angle_rad
    )


GATES = {name: gate_of(name, {}) for name in gate_forms.GATES}


def area_amplitude(transmon: Transmon, gate: Gate) -> float:
    """The amplitude that would be right for two levels."""
    area_ns, cubed_ns = (_area_ns(gate.shape, gate.length_ns, power) for power in (1, 3))
    return transmon.amplitude_for(gate.angle_rad / (TWO_PI * area_ns), cubed_ns / area_ns)


@cache
def _area_ns(shape: Shape, length_ns: float, power: int) -> float:
    times_ns = (np.arange(200) + 0.5) / 200 * length_ns
    return float(np.mean(envelope(shape, length_ns, times_ns) ** power)) * length_ns


def first_order_beta(transmon: Transmon) -> float:
    return -0.5 / (TWO_PI * transmon.anharmonicity_ghz)


def gate_error(
    transmon: Transmon,
    gate: Gate,
    amplitude: Swept,
    beta: Swept,
    repeats: int = 1,
    off_ghz: Swept = 0.0,
) -> Array:
    """One minus the average fidelity, with decay, leakage and slow noise.

    The carrier, and the frame that the gate is judged in, lie `off_ghz` above the qubit.
    """
    columns = np.broadcast_arrays(transmon.frequency_ghz + off_ghz, amplitude, gate.length_ns, beta)
    noise, weights = transmon.noise_nodes(10 * repeats * gate.length_ns)
    pulses = np.linalg.matrix_power(
        transmon.pulses(gate.shape, np.column_stack(columns), noise), repeats
    )
    actual = np.einsum("pnij,n->pij", pulses, weights)[:, _QUBIT_PART][:, :, _QUBIT_PART]
    cos, sin = math.cos(repeats * gate.angle_rad), math.sin(repeats * gate.angle_rad) / math.sqrt(2)
    stay, flip = (1 + cos) / 2, (1 - cos) / 2
    ideal = [[stay, flip, 0, sin], [flip, stay, 0, -sin], [0, 0, 1, 0], [-sin, sin, 0, cos]]
    process_fidelity = (actual * ideal).sum(axis=(1, 2)) / 4
    unleaked = actual[:, :2, :2].sum(axis=(1, 2)) / 2
    return np.asarray(1 - (2 * process_fidelity + unleaked) / 3)


def clifford_error(transmon: Transmon, x90: Gate, amplitude: float, beta: float) -> float:
    """Of the 24 Cliffords, 4 take no pulse, 16 take one X90, and 4 take two."""
    one, two = (gate_error(transmon, x90, amplitude, beta, repeats)[0] for repeats in (1, 2))
    return float(16 * one + 4 * two) / 24


def best_amplitude(transmon: Transmon, gate: Gate, beta: float) -> float:
    amplitude = area_amplitude(transmon, gate)
    for width in (0.02, 0.002):
        trials = amplitude * (1 + width * np.array([-1, 0, 1]))
        low, middle, high = gate_error(transmon, gate, trials, beta)
        amplitude *= 1 + width * float((low - high) / (2 * (low - 2 * middle + high)))
    return amplitude


def best_drag(transmon: Transmon, gate: Gate) -> tuple[float, float]:
    """The amplitude and beta of least error, by Newton steps on a paraboloid."""
    best = np.array([area_amplitude(transmon, gate), first_order_beta(transmon)])
    x, y = np.array([[0, 1, -1, 0, 0, 1], [0, 0, 0, 1, -1, 1]])
    terms = np.column_stack([np.ones(6), x, y, x**2 / 2, x * y, y**2 / 2])
    for widths in ((0.01, 0.2), (0.002, 0.04)):
        steps = best * widths
        errors = gate_error(transmon, gate, best[0] + steps[0] * x, best[1] + steps[1] * y)
        _, slope_x, slope_y, xx, xy, yy = np.linalg.solve(terms, errors)
        best = best - steps * np.linalg.solve([[xx, xy], [xy, yy]], [slope_x, slope_y])
    return float(best[0]), float(best[1])
