"""How far a qubit's frequency differs between two settings of the biases, by Ramsey's method.

Each setting gets both quadratures at a ladder of delays. One setting's fringe times the conjugate
of the other's turns at their difference alone. Whatever they share drops out: an error of the
stored frequency, decay, and the beat of a split line. The sign is the backend's own.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Bias, Loop, Play, Program, Readings, Sweep, Wait
from qubitune.model import parameters as p
from qubitune.model.task_spec import Input
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.contrast import read_contrast
from qubitune.tasks.routines.flux.bias import ANY_BIAS
from qubitune.tasks.routines.flux.curve import CURVE_HINTS
from qubitune.tasks.routines.pulses import SQUARE_HPI_NS, GatePulse
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Context, Trace

Array = NDArray[np.float64]

SHIFT_INPUTS = (
    settings.ANY_FREQUENCY,
    Input(parameter=p.CONTROL_AMPLITUDE),
    *settings.READOUT_INPUTS,
    settings.T1_HINT,
    ANY_BIAS,
    *CURVE_HINTS,
)

# Each is short enough for the last to count its turns. All outlast a T2* of 1 us.
_DELAYS_NS = (0.0, 16.0, 44.0, 112.0, 252.0, 480.0)
# In the order of `both_ways`.
_PHASES_RAD = np.array([0.0, 0.5, 1.0, 1.5]) * np.pi
# Over `control_amplitude`. Such pulses still turn a qubit that is this far off.
_STRENGTH, _REACH_GHZ = 2.0, 0.035
_STEP_GHZ = 1e-5
# In chi-squared, over the next best shift. Noise gives a wrong one this lead at 4.5 sigma or more.
_CLEAR_LEAD = 20.0


class Shift(NamedTuple):
    ghz: float
    error_ghz: float
    lead: float
    """Over the next best, in chi-squared."""
    r2: float
    trace: Trace

    @property
    def is_clear(self) -> bool:
        return self.lead > _CLEAR_LEAD


@dataclass(frozen=True)
class BiasFringes:
    values: NDArray[np.complex128]
    """A row for each setting, a column for each delay."""
    sigma: float
    """Of one quadrature."""
    times_ns: Array
    """The delays, and what the pulses add."""
    are_seen: bool
    """However faintly."""

    def shift(self, first: int, second: int, label: str) -> Shift:
        """The frequency at the first setting, less that at the second."""
        one, other = self.values[first], self.values[second]
        turning = one * other.conj()
        # Of the product, across its own direction.
        variance = self.sigma**2 * np.maximum(abs(one) ** 2 + abs(other) ** 2, 2 * self.sigma**2)
        shifts_ghz = np.arange(-_REACH_GHZ, _REACH_GHZ, _STEP_GHZ)
        angles = np.angle(turning) - 2 * np.pi * np.outer(shifts_ghz, self.times_ns)
        weights = abs(turning) ** 2 / variance
        chi_squared = 2 * (1 - np.cos(angles)) @ weights
        best = int(chi_squared.argmin())
        is_rival = abs(shifts_ghz - shifts_ghz[best]) > 0.5 / self.times_ns[-1]
        lead = float(chi_squared[is_rival].min() - chi_squared[best])
        rates = 2 * np.pi * self.times_ns
        information = float(weights @ rates**2) + 1e-12
        left = np.angle(np.exp(1j * angles[best]))
        ghz = float(shifts_ghz[best] + weights @ (rates * left) / information)
        misfit = max(float(chi_squared[best]) / (len(rates) - 1), 1.0)
        trace = Trace(
            label,
            "delay (ns)",
            self.times_ns,
            rates * shifts_ghz[best] + left,
            rates * ghz,
            y_label="phase (rad)",
            sigma=np.minimum(1 / np.sqrt(weights + 1e-12), np.pi),
            model=lambda time_ns: 2 * np.pi * ghz * time_ns,
            panel="Ramsey phase between two biases",
        )
        r2 = max(1 - float(chi_squared[best]) / (2 * float(weights.sum()) + 1e-12), 0.0)
        return Shift(ghz, math.sqrt(misfit / information), lead, r2, trace)


def measure_fringes(
    context: Context,
    budget: ShotBudget,
    frequency_ghz: float,
    biases: Sequence[tuple[Bias, ...]],
) -> Generator[Program, Readings, BiasFringes]:
    """One sweep for each setting of the `biases`."""
    area_ns = context.inputs["control_amplitude"] * SQUARE_HPI_NS
    strongest = min(_STRENGTH * context.inputs["control_amplitude"], context.max_amplitude)
    length_ns = max(area_ns / strongest, context.capabilities.shortest_ns)
    length_ns = float(context.on_grid(length_ns))
    pulse = GatePulse(frequency_ghz, min(area_ns / length_ns, context.max_amplitude), length_ns)
    delays_ns = context.on_grid(_DELAYS_NS)
    loops = Loop("delay", len(delays_ns)), Loop("phase", len(_PHASES_RAD))
    steps: tuple[Play | Wait, ...] = (
        *(pulse.play(), Wait(delays_ns[:, None])),
        pulse.play(_PHASES_RAD[None]),
    )
    sweeps = (Sweep((*each, *steps), settings.readout(context), loops) for each in biases)
    readings = yield budget.program(*sweeps)
    data = read_contrast(readings, budget.shots, budget.relaxed_share, pair_size=1.0)
    budget.noise = data.noise
    budget.allow_for(data.residue)
    return BiasFringes(
        (data.y[::2] + 1j * data.y[1::2]).reshape(len(biases), -1),
        float(np.sqrt(np.mean(data.sigma**2))),
        delays_ns + 2 * pulse.precessing_ns,
        data.strength > 0,
    )
