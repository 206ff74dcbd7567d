"""Places a line by Ramsey fringes, once a sweep of frequency has found it.

A drive line's gain may slope across the line. That moves the sweep's peak, just as a shift of the
line would. A fringe is played at one frequency, so the gain changes only its height.
"""

import math
from dataclasses import replace
from functools import partial
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.hardware.program import Loop, Play, Step, Wait
from qubitune.tasks.analysis import Fit, fit_separable, project
from qubitune.tasks.analysis.fitting.separable import significance
from qubitune.tasks.task import Context, Trace
from qubitune.tasks.traces.fitted import fitted_trace

Array = NDArray[np.float64]

# Short beside any usable T2*.
_STEP_NS, _DELAYS = 16.0, 20
# The second pulse's phase gains this much from delay to delay, so a line on resonance has fringes.
_TURNS_PER_STEP = 0.25
# A backend may count phase either way round, and two drive frequencies show which. They are a
# fringe apart at the longest delay.
_NUDGES_MHZ = np.array([-1.5, 1.5])
# Further off, the pulses hardly reach the line.
_REACH_MHZ = 10.0
# Charge parity splits the 1-2 line some 40 times as far as the 0-1 line. Any further, and a sweep
# shows two peaks. Each range is fitted by itself, since the second one's beat has a node.
_SPLITTINGS_MHZ = (0.0, 1.5), (1.5, 4.0)
# Half of what the anharmonicity may be off by.
_SAME_LINE_MHZ = 0.5

HALF_NS = 76.0
"""The length of each π/2 pulse. A lossy mode nearby heats the qubit less in a long, weak one."""
LOOPS = Loop("drive frequency", len(_NUDGES_MHZ)), Loop("delay and phase", _DELAYS)


class LineFringes(NamedTuple):
    fit: Fit
    sigmas: float
    """How much better it fits than any other account of the fringes."""
    traces: tuple[Trace, ...]

    @property
    def offset_mhz(self) -> float:
        """Of the line, from where it was thought to be."""
        return self.fit.parameters[0]

    @property
    def error_mhz(self) -> float:
        """Shots are noisiest on a fringe's flanks, which place it."""
        return max(self.fit.errors[0], math.sqrt(self.fit.uneven_variances()[0]))

    @property
    def swing(self) -> float:
        """From trough to crest, of the larger fringe."""
        cosines, sines, _ = np.reshape(self.fit.coefficients, (-1, 3)).T
        return 2 * float(np.hypot(cosines, sines).max())


def fringe_steps(context: Context, half: Play) -> tuple[Step, ...]:
    """For a sweep over `LOOPS`, from a π/2 pulse on the line. All points are equally long, so
    that pulses around these steps make no fringes of their own."""
    delays_ns = _delays_ns(context)[None]
    first = replace(half, frequency_ghz=half.frequency_ghz + _NUDGES_MHZ[:, None] / 1e3)
    turns = _TURNS_PER_STEP * np.arange(_DELAYS)[None] % 1
    second = replace(first, phase_rad=2 * np.pi * turns)
    return Wait(delays_ns.max() - delays_ns), first, Wait(delays_ns), second


def fit_fringes(context: Context, name: str, iq: NDArray[np.complex128]) -> LineFringes:
    delays_ns, y = _delays_ns(context), project(iq).y
    drives, all_delays_ns = (a.ravel() for a in np.meshgrid(_NUDGES_MHZ, delays_ns, indexing="ij"))
    lines_mhz = np.arange(0.25 - _REACH_MHZ, _REACH_MHZ, 0.5)

    def basis(
        way: int, drive_mhz: ArrayLike, delay_ns: Array, line_mhz: float, splitting_mhz2: float
    ) -> list[ArrayLike]:
        fringe_mhz = 1e3 * _TURNS_PER_STEP / delays_ns[1] + way * np.subtract(line_mhz, drive_mhz)
        phase_rad = math.tau * fringe_mhz * delay_ns / 1e3
        # The qubit precesses during the pulses too. Over so short a time, this also fits a decay.
        beat = np.cos(math.sqrt(splitting_mhz2) * (math.pi * delay_ns + 4 * HALF_NS) / 1e3)
        parts = beat * np.cos(phase_rad), beat * np.sin(phase_rad), 1.0
        return [np.equal(drive_mhz, nudge) * part for nudge in _NUDGES_MHZ for part in parts]

    def fitted(way: int, splittings_mhz: tuple[float, float]) -> Fit:
        least, most = np.square(splittings_mhz)
        starts = list(product(lines_mhz, np.linspace(least, most, 4)[1:3]))
        curve = partial(basis, way, drives, all_delays_ns)
        return fit_separable(curve, y, starts, lower=[-_REACH_MHZ, least], upper=[_REACH_MHZ, most])

    fits = [(way, fitted(way, each)) for way, each in product((1, -1), _SPLITTINGS_MHZ)]
    way, fit = min(fits, key=lambda each: each[1].rss)
    # The wrong way round fits either fringe alone just as well. An uneven pair of lines may fit
    # both as its middle and as its stronger line.
    rival_rss = min(
        other.rss
        for other_way, other in fits
        if other_way != way or abs(other.parameters[0] - fit.parameters[0]) > _SAME_LINE_MHZ
    )
    traces = tuple(
        replace(
            fitted_trace(
                f"{name} {nudge:+g} MHz",
                "delay (ns)",
                delays_ns,
                y[drives == nudge],
                fit,
                partial(basis, way, nudge),
                panel=f"Fringes of the {name}",
            ),
            fit=fit.curve[drives == nudge],
        )
        for nudge in _NUDGES_MHZ
    )
    return LineFringes(fit, significance(rival_rss - fit.rss, 1, fit.variance, fit.dof), traces)


def _delays_ns(context: Context) -> Array:
    return context.on_grid(_STEP_NS) * np.arange(_DELAYS)
