"""T2* from the envelope of one round, and the shots that a round needs for it.

One round says little about the envelope's power, or about the height that warm neighbours take off
it at once. T2* rests on both, so what the round shows is combined with what is usual.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis import Fit, models
from qubitune.tasks.qubit.check_ramsey.designs import PULSES_NS, RamseyDesign
from qubitune.tasks.routines.noise import errors_of
from qubitune.tasks.task import Estimate

Array = NDArray[np.float64]

# The envelope of most transmons is a little steeper than exponential.
_USUAL_POWER, _POWER_SPREAD = 1.2, 0.2
# Each warm neighbour adds a side line of a few percent, too faint to fit. Together they leave this
# ripple, as a share of the fringes' height, once they are out of step with the qubit's own line.
_RIPPLE, _RIPPLE_ONSET_US = 0.07, 0.25
# On average they take this share off the height. A fit that left it out would start too low, and
# so reach 1/e too late.
_USUAL_LOSS, _LOSS_SPREAD = 0.07, 0.03
# Of the last round's shots. An estimate from so much fainter a round is itself rough.
_TIMES = np.geomspace(0.1, 16, 100)


def ripple_at(times_us: Array) -> Array:
    return _RIPPLE * np.minimum(times_us / _RIPPLE_ONSET_US, 1.0)


def read_t2_star(
    free: Fit, fit_at: Callable[[float], Fit], times_us: Array, echo_us: float | None
) -> tuple[Estimate, float]:
    """The logarithm of the time in ns, and the likeliest power. The parameters of `free` end with
    the logarithm of the time in us and the power, and `fit_at` fits the same at a given power."""
    *_, log_decay, seen = free.parameters
    usual = _usual_power(math.exp(log_decay), echo_us)
    power = usual + (seen - usual) / (1 + (errors_of(free)[-1] / _POWER_SPREAD) ** 2)
    # Errors are taken there, since those at a power that is mostly noise are as noisy.
    fit = fit_at(power)
    log_decay, x = fit.parameters[-1], times_us / math.exp(fit.parameters[-1])
    weighted = np.asarray(fit.coefficients) @ fit.jacobian[: len(fit.coefficients)]
    lost = _share_lost_at(times_us)
    # By the power and by the loss, and how the fit's own parameters would stand in for each.
    slopes = -weighted * np.array([x**power * np.log(x), lost])
    mimic = slopes @ fit.jacobian.T @ fit.inverse
    unexplained, priors = (
        slopes - mimic @ fit.jacobian,
        np.array([_POWER_SPREAD, _LOSS_SPREAD]) ** -2,
    )
    covariance = np.linalg.inv(unexplained @ unexplained.T + np.diag(priors))
    steps = covariance @ (slopes @ fit.residuals + priors * [usual - power, _USUAL_LOSS])
    # The loss also hastens the fall to 1/e.
    gradient = -mimic[:, -1] - [0.0, _share_lost_at(np.exp(log_decay)) / power]
    shift = min(max(gradient @ steps, -0.3), 0.3)
    error = math.hypot(errors_of(fit)[-1], math.sqrt(gradient @ covariance @ gradient))
    return Estimate(log_decay + shift + math.log(1e3), error), power + steps[0]


def shots_for(
    design: RamseyDesign, error: float, t2_star_us: float, power: float, noise: float
) -> float:
    """For that error in the logarithm of T2*, in units of the shots that leave each setting this
    `noise`, as a share of the fringes' height."""
    x = design.times_us / t2_star_us
    height = models.decay(x, power)
    y = height * math.cos(design.phase_rad)
    # By the height, the logarithm of T2* and the power.
    slopes = np.array([y, y * power * x**power, -y * x**power * np.log(x)])
    variances = noise**2 / _TIMES[:, None] + (height * ripple_at(design.times_us)) ** 2
    information = np.einsum("ap,bp,tp->tab", slopes, slopes, 1 / variances)
    information += np.diag([1e-9, 1e-9, _POWER_SPREAD**-2])
    return float(np.interp(error**-2, 1 / np.linalg.inv(information)[:, 1, 1], _TIMES))


def _share_lost_at(times_us: Array) -> Array:
    return np.clip((times_us - PULSES_NS / 1e3) / _RIPPLE_ONSET_US, 0.0, 1.0)


def _usual_power(t2_star_us: float, echo_us: float | None) -> float:
    """The part of the decay that an echo undoes is Gaussian, and the rest exponential."""
    return 2 - min(t2_star_us / echo_us, 1.0) if echo_us else _USUAL_POWER
