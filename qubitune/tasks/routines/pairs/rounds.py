"""Rounds with enough shots for the readout as it is, and the leakage that they show."""

import math
from collections.abc import Generator, Iterable
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.hardware.program import Program, Readings, Sweep
from qubitune.tasks.routines.pairs.joint_readout import Joint, measure_joint
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Estimate

_TRIES, _MOST_GROWTH = 4, 5.0


def measure_to(
    sigma: float,
    pair: Pair,
    budget: ShotBudget,
    qubit: str,
    *sweeps: Sweep,
    single_shot: bool = False,
) -> Generator[Program, Readings, Joint]:
    """Again with more shots if that qubit's points are far noisier than `sigma`. It leaves the
    budget with the shots that give that."""
    for _ in range(_TRIES):
        joint = yield from measure_joint(pair, budget, *sweeps, single_shot=single_shot)
        seen = float(np.median(joint.sigma[:, pair.column(qubit)]))
        times = (seen * budget.precision / sigma) ** 2
        is_enough = times < 2.5 and not joint.is_faint
        growth = min(max(times, 3.0 * joint.is_faint, 0.4), _MOST_GROWTH)
        if not budget.add_shots(growth, margin=1.0) or is_enough:
            break
    return joint


def pooled(estimates: Iterable[Estimate]) -> Estimate:
    return Estimate(*map(float, pooled_points(*estimates)))


def pooled_points(*rounds: tuple[ArrayLike, ArrayLike]) -> tuple[NDArray[Any], NDArray[Any]]:
    """The mean of the rounds' values at each point, weighted by their sigmas, and its sigma."""
    weights = [np.power(sigma, -2.0) for _, sigma in rounds]
    weighted = [weight * values for weight, (values, _) in zip(weights, rounds, strict=True)]
    whole = np.sum(weights, axis=0)
    return np.sum(weighted, axis=0) / whole, whole**-0.5


def total(*parts: Estimate) -> Estimate:
    return Estimate(sum(each.value for each in parts), math.hypot(*(each.error for each in parts)))


def scaled(factor: float, estimate: Estimate) -> Estimate:
    return Estimate(factor * estimate.value, factor * estimate.error)


def leaked(joint: Joint, column: int, driven: NDArray[np.bool_]) -> Estimate:
    """About the mean share of level 2 at those points, by its signal off the line from 0 to 1."""
    own = float(joint.off_axis_sigma[0, column]) / math.sqrt(driven.sum())
    error = math.hypot(own, joint.reference_sigma[column])
    return Estimate(abs(float(joint.off_axis[driven, column].mean())), error)


def leakage_phrase(leakage: Estimate, per: str) -> str:
    if leakage.value > 3 * leakage.error:
        return f"Leakage is about {leakage.value:.0e} {per}."
    return f"Leakage is below {leakage.value + 2 * leakage.error:.0e} {per}."
