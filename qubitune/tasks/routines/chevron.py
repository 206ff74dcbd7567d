"""Rabi oscillations at several drive frequencies, which give the rate and the detuning apart.

A qubit detuned by d oscillates at hypot(rate, d), whichever way a backend counts phase.
"""

import math
from collections.abc import Generator
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Loop, Play, Program, Readings, Step, Sweep
from qubitune.model.parameters import TARGET_RABI_RATE_MHZ
from qubitune.tasks.analysis import fit_separable, models, project
from qubitune.tasks.routines.noise import (
    MISFIT_SIGMAS,
    SIGNAL_SIGMAS,
    ShotNoise,
    excess_sigmas,
    point_variance,
    shot_noise,
)
from qubitune.tasks.routines.restless import Correlations, correlations
from qubitune.tasks.routines.settings import readout
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Context, Estimate, Map, Trace
from qubitune.tasks.traces.fitted import RESTED_POPULATION

# Far enough apart to change a 12.5 MHz oscillation plainly, and in even steps for a sweeper.
CLOSE_OFFSETS_MHZ = np.array([-5.0, 0.0, 5.0])
CLOSE_REACH_GHZ = 0.015
"""How far from a line that a scan has found the close chevrons may drive."""
# Uneven steps, so that a strong drive cannot pass for a weak one.
CLOSE_DURATIONS_NS = 640 * np.linspace(0, 1, 30) ** 1.35

# Seven times the usual rate, which covers the strongest drive line.
_FASTEST_RATE_MHZ = 90.0
_SEARCH_BEYOND_MHZ = 30.0
# Later points would only make the grid finer; the fit then uses them all.
_SEARCH_WITHIN_NS = 700.0
# Chi-squared scatters this much more when the noise differs between points and is itself estimated.
_UNEVEN_NOISE = 1.2


@dataclass(frozen=True)
class Chevron:
    amplitude: float
    rate_mhz: Estimate
    """On resonance."""
    detuning_mhz: Estimate
    """The qubit's frequency less the central drive frequency."""
    decay_ns: float
    strength: float
    """How far the pattern stands out from the noise, in sigmas."""
    misfit: float
    """How far the residuals exceed the noise, in sigmas."""
    residue: float
    """The least share of the excitation that can have outlived the rest."""
    noise: ShotNoise
    r2: float
    traces: tuple[Trace, ...]
    """One for each drive frequency."""
    pattern: Map
    """The same points."""

    @property
    def control_amplitude(self) -> Estimate:
        value = self.amplitude * TARGET_RABI_RATE_MHZ / self.rate_mhz.value
        return Estimate(value, value * self.rate_mhz.error / self.rate_mhz.value)

    def scales_like(self, other: "Chevron") -> bool:
        """Whether the rate follows the amplitude, as a two-photon line's does not."""
        ours, theirs = self.control_amplitude, other.control_amplitude
        errors = math.hypot(ours.error / ours.value, theirs.error / theirs.value)
        return abs(math.log(ours.value / theirs.value)) < 0.25 + 4 * errors


def measure_chevron(
    context: Context,
    budget: ShotBudget,
    frequency_ghz: float,
    amplitude: float,
    offsets_mhz: NDArray[np.float64] = CLOSE_OFFSETS_MHZ,
    durations_ns: NDArray[np.float64] = CLOSE_DURATIONS_NS,
    before: tuple[Step, ...] = (),
) -> Generator[Program, Readings, Chevron]:
    durations_ns = context.on_grid(durations_ns)
    drives_ghz = frequency_ghz + offsets_mhz / 1e3
    loops = Loop("drive frequency", len(drives_ghz)), Loop("pulse length", len(durations_ns))
    pulse = Play(drives_ghz[:, None], amplitude, durations_ns[None])
    sweep, played = Sweep((*before, pulse), readout(context), loops), (frequency_ghz, amplitude)
    chevron = None
    if budget.is_restless and (seen := (yield from _without_rests(budget, sweep))):
        chevron = _fit(seen, budget.shots, *played, offsets_mhz, durations_ns)
        if chevron.strength < SIGNAL_SIGMAS or chevron.misfit > MISFIT_SIGMAS:
            budget.rest_again()
            chevron = None
    if not chevron:
        (iq,) = yield budget.program(sweep)
        chevron = _fit(iq, budget.shots, *played, offsets_mhz, durations_ns)
    budget.noise = chevron.noise
    return chevron


def _without_rests(
    budget: ShotBudget, sweep: Sweep
) -> Generator[Program, Readings, Correlations | None]:
    order = budget.shuffled(sweep.durations_ns)
    if (iq := (yield from budget.play_restless(sweep.part(order)))) is None:
        return None
    return correlations(iq).part(np.argsort(order))


def _fit(
    data: NDArray[np.complex128] | Correlations,
    shots: int,
    frequency_ghz: float,
    amplitude: float,
    offsets_mhz: NDArray[np.float64],
    durations_ns: NDArray[np.float64],
) -> Chevron:
    """Of rested points, or of correlations, which inherit nothing from the point before."""
    drives_ghz = frequency_ghz + offsets_mhz / 1e3
    offset_mhz = np.repeat(offsets_mhz, len(durations_ns))
    time_us = np.tile(durations_ns, len(offsets_mhz)) / 1e3
    if isinstance(data, Correlations):
        y, count, size = data.values - data.values.mean(), 3, 1.0
    else:
        (y, across, _, _), count, size = project(data), 4, float(np.mean(np.abs(data) ** 2))
    previous = np.arange(len(y)) - 1

    def basis(
        rate: float, detuning: float, decay: float, residue: float = 0.0
    ) -> list[NDArray[np.float64] | float]:
        excited = flipped = models.rabi(rate, detuning - offset_mhz, time_us, decay)
        # What is left of the previous point's excitation runs through the pulse upside down.
        inherited = residue * (1 - 2 * flipped)
        for _ in range(6 if residue else 0):
            excited = flipped + inherited * excited[previous]
        return [1.0, excited]

    rate, detuning = _search(y.reshape(len(offsets_mhz), -1), offsets_mhz, durations_ns)
    starts = [[rate, detuning + 1e-3, decay, 0.1][:count] for decay in (0.1, 2.0, 8.0)]
    lower, upper = [0.05, -math.inf, 0, 0], [1e3, 1e3, 1e3, 0.85]
    fit = fit_separable(basis, y, starts, lower=lower[:count], upper=upper[:count])
    (rate, detuning, decay), (ground, swing) = fit.parameters[:3], fit.coefficients
    swing, scatter = swing or 1.0, fit.variance + 1e-12 * size + 1e-300

    if isinstance(data, Correlations):
        variance, noise, residue = data.variances, data.noise, 0.0
    else:
        variance = point_variance(across, swing, (fit.curve - ground) / swing, shots)
        noise, residue = shot_noise(across, swing, shots), fit.parameters[3] - 1.5 * fit.errors[3]
    # The points that fix the rate, half way up each swing, are noisier than the average.
    widen = math.sqrt(max(variance.max() / variance.mean(), variance.max() / scatter))
    allowed = variance.mean() + (0.03 * swing) ** 2
    population, curve = (y - ground) / swing, (fit.curve - ground) / swing
    sigma = np.sqrt(variance) / abs(swing)
    grids = np.reshape([population, curve, sigma], (3, len(offsets_mhz), -1))

    def row_trace(offset: float, *rows: NDArray[np.float64]) -> Trace:
        return Trace(
            f"Drive {offset:+g} MHz",
            "pulse length (ns)",
            durations_ns,
            rows[0],
            rows[1],
            y_label=RESTED_POPULATION,
            sigma=rows[2],
            model=lambda t: models.rabi(rate, np.array(detuning - offset), t / 1e3, decay),
            corrected=True,
        )

    return Chevron(
        amplitude=amplitude,
        rate_mhz=Estimate(rate, fit.errors[0] * widen),
        detuning_mhz=Estimate(detuning, fit.errors[1] * widen),
        decay_ns=1e3 / max(decay, 1e-6),
        strength=math.sqrt(max(float(y @ y) - fit.rss, 0.0) / scatter),
        misfit=excess_sigmas(fit.rss / allowed, fit.dof) / _UNEVEN_NOISE,
        residue=residue,
        noise=noise,
        r2=fit.r2,
        traces=tuple(map(row_trace, offsets_mhz, *grids)),
        pattern=Map(
            "Chevron",
            "drive frequency (GHz)",
            drives_ghz,
            "pulse length (ns)",
            durations_ns,
            "excited population",
            grids[0].T,
            grids[1].T,
            sigma=grids[2].T,
        ),
    )


def _search(
    y: NDArray[np.float64], offsets_mhz: NDArray[np.float64], durations_ns: NDArray[np.float64]
) -> tuple[float, float]:
    """The rate and detuning whose pattern best matches `y`, which has a row for each offset.

    A row depends on the two only through its speed and height, so its sums come from a table.
    """
    early = durations_ns <= durations_ns.min() + _SEARCH_WITHIN_NS
    early[:8] = True
    y, times_us = y[:, early], durations_ns[early] / 1e3
    y = (y - y.mean()) / (y.std() or 1.0)
    step_mhz = 0.25 / max(float(times_us.max()), 0.02)
    # Beyond half the sampling rate, evenly spaced points cannot tell one speed from another.
    fastest_mhz = min(_FASTEST_RATE_MHZ, 0.5 / max(float(np.diff(times_us).min()), 1e-3))
    rates = np.arange(min(step_mhz, 1.0), fastest_mhz + step_mhz, step_mhz, dtype=np.float32)
    reach_mhz = np.abs(offsets_mhz).max() + _SEARCH_BEYOND_MHZ
    detunings = np.arange(-reach_mhz, reach_mhz, 1.5 * step_mhz, dtype=np.float32)

    speed_step_mhz = step_mhz / 3
    speeds = np.arange(0, rates[-1] + 2 * reach_mhz + step_mhz, speed_step_mhz)
    swings = np.sin(np.pi * np.outer(speeds, times_us).astype(np.float32)) ** 2
    totals, squares = swings.sum(axis=1), (swings**2).sum(axis=1)
    overlap, total, square = np.zeros((3, len(rates), len(detunings)), dtype=np.float32)
    for row, offset in zip(y.astype(np.float32), offsets_mhz.tolist(), strict=True):
        speed_squared = rates[:, None] ** 2 + (detunings - offset) ** 2
        height = rates[:, None] ** 2 / speed_squared
        index = (np.sqrt(speed_squared) / speed_step_mhz + 0.5).astype(np.intp)
        overlap += height * (swings @ row)[index]
        total += height * totals[index]
        square += height**2 * squares[index]
    scores = overlap**2 / (square - total**2 / y.size + 1e-9)
    best_rate, best_detuning = np.unravel_index(scores.argmax(), scores.shape)
    return float(rates[best_rate]), float(detunings[best_detuning])
