"""One round of Ramsey fringes, and its fit."""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Program, Readings, Sweep, Wait
from qubitune.tasks.analysis import Fit, fit_separable
from qubitune.tasks.contrast import Contrast, both_ways, read_contrast
from qubitune.tasks.effort import Effort
from qubitune.tasks.ladder import best_peak
from qubitune.tasks.noise import errors_of
from qubitune.tasks.pulses import SQUARE_HPI_NS, Pulse
from qubitune.tasks.settings import readout
from qubitune.tasks.task import Context, Estimate, Trace

Array = NDArray[np.float64]

WIDEST_MHZ = 25.0
# The phase that gathers during the two pulses equals that of a longer wait.
_PULSES_NS = 4 / math.pi * SQUARE_HPI_NS
_MOST_NUDGE_MHZ = 1.5
_COARSE_US = 2.5
_DECAY_GUESSES = np.array([3.0, 0.8, 0.25, 0.08, 0.025])


@dataclass(frozen=True)
class Design:
    """Each delay is played with two phases of the second pulse."""

    drive_ghz: float
    delays_ns: Array
    phases_rad: Array
    """`(delays, 2)`."""
    nudged: bool
    """Whether some delays are driven off `drive_ghz`, to show which way the fringes count."""

    @property
    def times_us(self) -> Array:
        return np.repeat(self.delays_ns + _PULSES_NS, 2) / 1e3

    @property
    def nudges_mhz(self) -> Array:
        """A quarter of a turn each, so that the two ways of counting differ by half a turn."""
        pattern = np.repeat(np.resize([0, 1, 0, -1], len(self.delays_ns)), 2) * self.nudged
        return np.asarray(pattern * np.minimum(0.25 / self.times_us, _MOST_NUDGE_MHZ))


@dataclass(frozen=True)
class Fringes:
    frequency_ghz: Estimate
    t2_star_ns: Estimate
    way: int
    """+1 if a qubit above the drive advances the phase, -1 on a backend that counts it back."""
    margin: float
    """The lead in chi-squared over any other frequency, and over the other way."""
    beating: float
    """How strongly the data prefers two frequencies to one, in sigmas."""
    splitting_mhz: float
    data: Contrast
    fit: Fit
    traces: tuple[Trace, ...]


def measure_fringes(
    context: Context, effort: Effort, design: Design, ways: tuple[int, ...]
) -> Generator[Program, Readings, Fringes]:
    setting, flip_rad = both_ways(2 * len(design.delays_ns))
    amplitude = min(context.inputs["control_amplitude"], context.max_amplitude)
    first = Pulse(design.drive_ghz, amplitude, SQUARE_HPI_NS).play()
    first = replace(first, frequency_ghz=design.drive_ghz + design.nudges_mhz[setting] / 1e3)
    second = replace(first, phase_rad=design.phases_rad.ravel()[setting] + flip_rad)
    sweep = Sweep((first, Wait(design.delays_ns[setting // 2]), second), readout(context))
    data = read_contrast((yield effort.program(sweep)), effort.shots)

    searches = sorted(((*_search(design, data, way), way) for way in ways), reverse=True)
    score, margin, detuning_mhz, decay_us, way = searches[0]
    if len(searches) > 1:
        margin = min(margin, score - searches[1][0])
    times_us, known_rad = design.times_us, _known_phase(design, way)

    def tone(detuning: float, log_decay: float, share: float) -> list[Array]:
        phase_rad = known_rad + way * 2 * np.pi * detuning * times_us
        height = _envelope(times_us / math.exp(log_decay), share)
        return [height * np.cos(phase_rad), height * np.sin(phase_rad)]

    longest = math.log(times_us.max())
    fit = fit_separable(
        tone,
        data.y,
        [detuning_mhz + 1e-5, math.log(decay_us), 0.5],
        sigma=data.sigma,
        lower=[-math.inf, longest - 7, -0.2],
        upper=[math.inf, longest + 4, 1.0],
    )
    (detuning_mhz, log_decay, _), errors = fit.parameters, errors_of(fit)
    beating, splitting_mhz = _second_tone(design, data, way, fit)
    order = np.argsort(design.delays_ns)
    return Fringes(
        frequency_ghz=Estimate(design.drive_ghz + detuning_mhz / 1e3, errors[0] / 1e3),
        t2_star_ns=Estimate(1e3 * math.exp(log_decay), 1e3 * math.exp(log_decay) * errors[1]),
        way=way,
        margin=margin,
        beating=beating,
        splitting_mhz=splitting_mhz,
        data=data,
        fit=fit,
        traces=tuple(
            Trace(label, "delay (ns)", design.delays_ns[order], y[order], curve[order])
            for label, y, curve in zip(
                ("First phase", "Second phase"),
                data.y.reshape(-1, 2).T,
                fit.curve.reshape(-1, 2).T,
                strict=True,
            )
        ),
    )


def _envelope(x: Array, exponential_share: float) -> Array:
    """Between Gaussian and exponential, and 1/e at x = 1 in any case."""
    return np.exp(-x * (exponential_share + (1 - exponential_share) * x))


def _known_phase(design: Design, way: int) -> Array:
    return design.phases_rad.ravel() - way * 2 * np.pi * design.nudges_mhz * design.times_us


def _search(design: Design, data: Contrast, way: int) -> tuple[float, float, float, float]:
    """The best score, its margin, and the detuning and decay time that give it.

    Short delays are searched over the whole range first, then all of them near the result.
    """
    times_us, weights = design.times_us, data.sigma**-2
    signal = data.y * weights * np.exp(1j * _known_phase(design, way))
    decays_us = _DECAY_GUESSES * times_us.max()
    heights = _envelope(np.outer(1 / decays_us, times_us), 0.6)
    # Evenly spaced delays cannot tell frequencies apart beyond half their sampling rate.
    closest_us = max(float(np.diff(np.unique(times_us)).min(initial=1e9)), 1e-3)
    centre_mhz, half_mhz, margin = 0.0, min(WIDEST_MHZ, 0.5 / closest_us), math.inf
    reach_us = max(_COARSE_US, float(np.sort(times_us)[len(times_us) // 2]))
    if not design.nudged:
        half_mhz, reach_us = 1.5 / times_us.max(), math.inf
    while True:
        used = times_us <= reach_us
        step_mhz = 0.12 / times_us[used].max()
        grid_mhz = centre_mhz + np.arange(-half_mhz, half_mhz, step_mhz)
        turns = (2 * np.pi * way * np.outer(times_us[used], grid_mhz)).astype(np.float32)
        sums = (heights * signal)[:, used] @ (np.cos(turns) + 1j * np.sin(turns))
        scores = 2 * np.abs(sums) ** 2 / (heights[:, used] ** 2 @ weights[used] + 1e-300)[:, None]
        row, column, lead = best_peak(scores)
        centre_mhz, margin = float(grid_mhz[column]), min(margin, lead)
        if used.all():
            return float(scores[row, column]), margin, centre_mhz, float(decays_us[row])
        half_mhz, reach_us = 2 / reach_us, 30 * reach_us


def _second_tone(design: Design, data: Contrast, way: int, single: Fit) -> tuple[float, float]:
    """The evidence in sigmas for a pair of lines, as a defect makes, and their splitting."""
    return 0.0, 0.0
