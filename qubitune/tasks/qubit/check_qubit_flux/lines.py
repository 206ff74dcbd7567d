"""The qubit's lines at each of a few biases, and the curve that most of them lie on."""

import math
from collections.abc import Generator, Sequence
from dataclasses import dataclass, replace
from itertools import combinations, product
from typing import NamedTuple

import numpy as np
import scipy  # Its submodules load on first use, which keeps every command's start short.
from numpy.typing import ArrayLike, NDArray

from qubitune.hardware.backend import Band
from qubitune.hardware.program import Bias, Play, Program, Readings, Sweep
from qubitune.model import parameters as p
from qubitune.tasks.analysis import models
from qubitune.tasks.routines.chevron import measure_chevron
from qubitune.tasks.routines.flux.curve import FluxCurve
from qubitune.tasks.routines.flux.ridge import Peak, find_peaks
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS, ShotNoise
from qubitune.tasks.routines.settings import readout
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Context, Estimate

Array = NDArray[np.float64]

# Short of a π pulse, so that a drive which is stronger elsewhere still leaves a single peak.
_PULSE_NS = 32.0
_WIDTH_GHZ, _STEP_GHZ = 0.025, 0.008
_LINES_A_ROW = 3
# A side lobe lies up to 50 MHz from its line. The lengths tell 4 MHz from 50.
_RABI_OFFSETS_MHZ, _RABI_DURATIONS_NS = (
    np.array([-20.0, 0.0, 20.0]),
    200 * np.linspace(0, 1, 14) ** 1.5,
)
# A line that only saturates fits any rate, with a far larger share of error.
_MOST_STRENGTH_ERROR = 0.1
# Two centres that are closer belong to one line.
_SAME_GHZ = 0.004
_BLEND_GHZ = 0.6 * _WIDTH_GHZ
# What the model leaves out: a drive's own shift, and the push of neighbours that it nears.
_LEAST_ERROR_GHZ, _MODEL_ERROR = 0.0007, 0.004
_OUTLIER_SIGMAS = 4.0


class Row(NamedTuple):
    bias: float
    frequency_ghz: Array
    change: Array
    """Of the signal from its median, in sigmas."""
    peaks: list[Peak]


class PeakAtBias(NamedTuple):
    bias: float
    peak: Peak


def measure_rows(
    context: Context, budget: ShotBudget, windows: Sequence[tuple[float, Band]], strength: float
) -> Generator[Program, Readings, list[Row]]:
    """A scan of the drive at each bias, with `strength` times `control_amplitude`."""
    amplitude = min(strength * context.inputs["control_amplitude"], context.max_amplitude)
    length_ns = float(context.on_grid(_PULSE_NS))
    scans = [np.linspace(*band, max(round(np.ptp(band) / _STEP_GHZ), 7) + 1) for _, band in windows]
    sweeps = (
        Sweep((Bias(bias), Play(scan, amplitude, length_ns)), readout(context))
        for (bias, _), scan in zip(windows, scans, strict=True)
    )
    readings = yield replace(budget.program(*sweeps), single_shot=True)
    # The whole spread of the shots, since an excited qubit adds to it. It has one direction.
    variance = max(np.var(np.concatenate(readings), axis=1).mean() / 1.5, 1e-300)
    noise = math.sqrt(variance / budget.shots)

    def shape(detuning_ghz: Array) -> Array:
        return models.rabi(p.TARGET_RABI_RATE_MHZ / 1e3, detuning_ghz, length_ns)

    rows = []
    for (bias, _), scan, shots in zip(windows, scans, readings, strict=True):
        iq = shots.mean(axis=1)
        iq = iq - complex(np.median(iq.real), np.median(iq.imag))
        peaks = find_peaks(scan, iq, noise, shape, _WIDTH_GHZ, most=_LINES_A_ROW)
        rows.append(Row(bias, scan, np.abs(iq) / noise, peaks))
    return rows


def right_strength(
    context: Context, budget: ShotBudget, bias: float, frequency_ghz: float, strength: float
) -> Generator[Program, Readings, Estimate | None]:
    """What drives the line at the usual rate, in multiples of `control_amplitude`, if it shows
    Rabi oscillations. Driven too hard, its side lobes or its two-photon line would pass for it."""
    usual = context.inputs["control_amplitude"]
    amplitude = min(strength * usual, context.max_amplitude)
    chevron = yield from measure_chevron(
        *(context, budget, frequency_ghz, amplitude, _RABI_OFFSETS_MHZ, _RABI_DURATIONS_NS),
        before=(Bias(bias),),
    )
    # The scans choose their shots by their own lines, and not by this round's noise.
    budget.noise = ShotNoise()
    value, error = chevron.control_amplitude
    is_clear = chevron.strength > SIGNAL_SIGMAS and chevron.misfit < MISFIT_SIGMAS
    is_clear = is_clear and error < _MOST_STRENGTH_ERROR * value
    return Estimate(value / usual, error / usual) if is_clear else None


def fixed_lines_ghz(rows: Sequence[Row]) -> list[float]:
    """Those that three rows have at the same frequency. An arc passes each only twice."""
    return [
        peak.ghz
        for row in rows
        for peak in row.peaks
        if sum(any(abs(o.ghz - peak.ghz) < _SAME_GHZ for o in other.peaks) for other in rows) >= 3
    ]


def moving(row: Row, fixed_ghz: Sequence[float]) -> list[PeakAtBias]:
    """Not those that blend with a fixed line."""
    peaks = (one for one in row.peaks if all(abs(one.ghz - f) > _BLEND_GHZ for f in fixed_ghz))
    return [PeakAtBias(row.bias, each) for each in peaks]


class Parabola(NamedTuple):
    top_ghz: float
    sweet_spot: float
    curvature_ghz: float
    points: list[PeakAtBias]


def best_parabola(rows: Sequence[list[PeakAtBias]]) -> Parabola | None:
    """Of those through any three points that bend down, the one that meets the most rows."""
    found = []
    for three in (each for chosen in combinations(rows, 3) for each in product(*chosen)):
        middle = three[1].bias
        terms = np.polyfit([t.bias - middle for t in three], [t.peak.ghz for t in three], 2)
        if terms[0] >= 0:
            continue
        on = [
            point
            for row in rows
            for point in row
            if abs(np.polyval(terms, point.bias - middle) - point.peak.ghz) < 2 * _SAME_GHZ
        ]
        terms = np.polyfit([t.bias - middle for t in on], [t.peak.ghz for t in on], 2)
        if terms[0] < 0:
            offset = -terms[1] / (2 * terms[0])
            numbers = np.polyval(terms, offset), middle + offset, -terms[0]
            found.append(Parabola(float(numbers[0]), float(numbers[1]), float(numbers[2]), on))
    return max(
        found,
        key=lambda each: (len(each.points), sum(point.peak.sigmas for point in each.points)),
        default=None,
    )


@dataclass(frozen=True)
class CurveFit:
    curve: FluxCurve
    errors: Array
    """Of the curve's first four fields."""
    biases: Array
    frequency_ghz: Array
    sigma_ghz: Array
    is_on: NDArray[np.bool_]

    @property
    def deepest_ghz(self) -> float:
        return self.curve.top_ghz - float(self.frequency_ghz[self.is_on].min(initial=np.inf))


def fit_curve(start: FluxCurve, points: Sequence[PeakAtBias], period: Estimate) -> CurveFit:
    """Near the top, a longer period and more asymmetry look alike, so what is known of the
    `period` joins the fit. Points at an avoided crossing get little weight."""
    biases = np.array([each.bias for each in points])
    frequency_ghz, error_ghz, _ = np.transpose([each.peak for each in points])
    flaw_ghz = np.hypot(_LEAST_ERROR_GHZ, _MODEL_ERROR * (start.top_ghz - frequency_ghz))
    sigma_ghz = np.hypot(error_ghz, flaw_ghz)

    def curve_of(numbers: Array) -> FluxCurve:
        top_ghz, spot, length, squared = numbers.tolist()
        return FluxCurve(top_ghz, spot, length, math.sqrt(squared), start.charging_ghz)

    def misses(numbers: Array) -> Array:
        off = (curve_of(numbers).frequency_ghz(biases) - frequency_ghz) / sigma_ghz
        return np.append(off, math.log(numbers[2] / period.value) * period.value / period.error)

    most = p.FLUX_ASYMMETRY.maximum**2 - 1e-6

    def solved(numbers: ArrayLike, loss: str) -> "scipy.optimize.OptimizeResult":
        return scipy.optimize.least_squares(
            misses,
            numbers,
            bounds=([0, -np.inf, start.period / 10, 0], [np.inf, np.inf, np.inf, most]),
            x_scale=[1e-3, start.period * 1e-3, start.period * 1e-2, 0.02],
            loss=loss,
            f_scale=2.5,
        )

    # From the start alone, the fit would hold to a few false points and give up all later ones.
    first = [start.top_ghz, start.sweet_spot, start.period, np.clip(start.asymmetry**2, 1e-3, most)]
    fits = (solved(each, "cauchy") for each in (first, solved(first, "soft_l1").x))
    fit = min(fits, key=lambda each: each.cost)
    errors = np.sqrt(np.abs(np.diag(np.linalg.pinv(fit.jac.T @ fit.jac, rcond=1e-15))))
    curve = curve_of(fit.x)
    errors[3] = math.sqrt(fit.x[3] + errors[3]) - curve.asymmetry
    is_on = np.abs(fit.fun[:-1]) < _OUTLIER_SIGMAS
    return CurveFit(curve, errors, biases, frequency_ghz, sigma_ghz, is_on)
