"""Single shots of two prepared states: how well a threshold tells them apart."""

import cmath
import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis.fitting.stacking import Array
from qubitune.tasks.analysis.fitting.standard_form import Assessment, RawTrace, Shown
from qubitune.tasks.analysis.result import FitStatus, Quantity

# Below this the two blobs are one: their centres are about a width apart.
MIN_FIDELITY = 0.7
MAX_FIDELITY_ERROR = 0.02
_FEWEST_SHOTS = 20
_BINS = 256


def judge_readout(trace: RawTrace) -> Assessment:
    """A shot reads as 1 if `(signal * exp(-1j * angle)).real > threshold`. States other than 0
    and 1 are left out."""
    first, middle, second, last = trace.x.searchsorted([0, 1e-9, 1, 1 + 1e-9]).tolist()
    shots = [trace.signal[first:middle], trace.signal[second:last]]
    if min(len(state) for state in shots) < _FEWEST_SHOTS:
        reason = f"Each of the prepared states 0 and 1 needs at least {_FEWEST_SHOTS} shots."
        return Assessment(FitStatus.TOO_FEW_POINTS, reason)

    angle, levels, width = _discriminant(shots)
    y = (trace.signal * cmath.exp(-1j * angle)).real.copy()
    low, high = y[first:middle], y[second:last]
    threshold = _threshold(low, high, levels[0] - 2 * width, levels[1] + 2 * width, width)

    rights = [np.count_nonzero(low <= threshold), np.count_nonzero(high > threshold)]
    counts = [len(low), len(high)]
    shares = [int(right) / count for right, count in zip(rights, counts, strict=True)]
    # One more shot each way keeps the error above zero when no shot is wrong.
    errors = [
        math.sqrt((right + 1) * (count - right + 1) / (count + 2) ** 3)
        for right, count in zip(rights, counts, strict=True)
    ]
    fidelity, error = sum(shares) / 2, math.hypot(*errors) / 2
    judgement = _verdict(fidelity, error)
    good = judgement.status is FitStatus.SUCCESS
    why = "" if good else judgement.reason
    separation, per_shot = (levels[1] - levels[0]) / width, math.sqrt(1 / len(low) + 1 / len(high))
    judgement.quantities = {
        name: Quantity(value, spread, unit, good, why)
        for name, value, spread, unit in (
            ("fidelity", fidelity, error, ""),
            ("fidelity_0", shares[0], errors[0], ""),
            ("fidelity_1", shares[1], errors[1], ""),
            ("separation", separation, per_shot * math.sqrt(1 + separation**2 / 8), "sigma"),
            ("angle", angle, per_shot / max(separation, per_shot), "rad"),
            ("threshold", threshold, width * per_shot, ""),
        )
    }
    curve = np.where(trace.x > 0.5, levels[1], levels[0])
    judgement.shown = Shown(y, curve, width)
    return judgement


def _discriminant(shots: list[NDArray[Any]]) -> tuple[float, list[float], float]:
    """Fisher's axis, which allows for blobs that are not round: its angle, and along it each
    state's mean and their width."""
    # A few wild shots would own the means and widths, so those use shots near the rest.
    sample = np.concatenate([state[:: max(len(state) // 32, 1)] for state in shots])
    centre = complex(np.sort(sample.real)[len(sample) // 2], np.sort(sample.imag)[len(sample) // 2])
    scale = float(np.sort(np.abs(sample - centre))[9 * len(sample) // 10]) or 1.0
    means, spread, skew = [], 1e-12, 0j
    for state in shots:
        near = (state - centre) * (1 / scale)
        if not np.abs(near.view(float)).max() < 4 and (tame := np.abs(near) < 4).any():
            near = near[tame]
        mean = complex(near.sum()) / len(near)
        spread += (float(np.vdot(near, near).real) / len(near) - abs(mean) ** 2) / 2
        skew += (complex(near @ near) / len(near) - mean * mean) / 2
        means.append(mean)
    gap = means[1] - means[0]
    angle = cmath.phase(1.001 * spread * gap - skew * gap.conjugate())
    turn = cmath.exp(-1j * angle)
    width = math.sqrt(max(spread + (skew * turn * turn).real, 1e-12) / 2) * scale
    return angle, [((centre + mean * scale) * turn).real for mean in means], width


def _threshold(low: Array, high: Array, start: float, end: float, width: float) -> float:
    """The best one for the smoothed histograms: on the raw ones it would fit their noise, and
    overstate the fidelity."""
    step = (end - start) / _BINS
    lead = np.zeros(_BINS)
    for shots, sign in ((low, 1), (high, -1)):
        bins = np.minimum(np.maximum((shots - start) / step, 0), _BINS - 1).astype(np.intp)
        lead += np.bincount(bins, minlength=_BINS) * (sign / len(shots))
    offsets = np.arange(-_BINS // 4, _BINS // 4 + 1) * (step / max(0.4 * width, 4 * step))
    smooth = np.convolve(lead.cumsum(), np.exp(-0.5 * offsets * offsets), "same")
    best = np.flatnonzero(smooth >= smooth.max() - 1e-9)
    return start + (int(best[len(best) // 2]) + 1) * step


def _verdict(fidelity: float, error: float) -> Assessment:
    if fidelity - 0.5 < 4 * error:
        return Assessment(FitStatus.NO_SIGNAL, "The two prepared states read the same.")
    if fidelity < MIN_FIDELITY:
        reason = f"The two states overlap: the fidelity is only {Quantity(fidelity, error)}."
        return Assessment(FitStatus.POOR_SEPARATION, reason)
    if error > MAX_FIDELITY_ERROR:
        reason = f"The fidelity is known only to {error:.1%}: take more shots."
        return Assessment(FitStatus.TOO_FEW_POINTS, reason)
    return Assessment(
        FitStatus.SUCCESS, f"A threshold assigns {fidelity:.1%} of the shots rightly."
    )
