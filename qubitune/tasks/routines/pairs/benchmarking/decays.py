"""The fit of the random circuits' decays."""

import math
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis import fit_separable, models
from qubitune.tasks.routines.decays.refinement import RoundResult
from qubitune.tasks.routines.pairs.joint_readout import (
    Joint,
)
from qubitune.tasks.task import Estimate, Trace

Array = NDArray[np.float64]

# The shortest circuits hold up to three gates. With less signal than this, those err by a third.
LEAST_SIGNAL = 0.3


class Played(NamedTuple):
    """A row for each circuit, and a column for each of the two qubits' Z and for their product."""

    lengths: NDArray[np.int64]
    with_gate: NDArray[np.bool_]
    layers: Array
    gates: Array
    """Both count the undoing too."""
    signs: Array
    """What each column should end as."""


class CircuitDecays(NamedTuple):
    seen: RoundResult
    curve: Array
    """The model of each circuit's three columns."""
    shortest: float
    """The signal of the shortest circuits."""
    variances: tuple[float, float]
    """Of the result: what the shots give, and what the choice of circuits adds."""
    layer_loss: float
    """The exponent by which a layer of the reference shrinks the signal that it shrinks most."""


def read_decays(played: Played, joint: Joint, lone_loss: float) -> CircuitDecays:
    """`lone_loss` is what a layer loses more in the reference than beside the gate."""
    y, sigma = played.signs * joint.z / joint.start, joint.sigma / joint.start
    with_gate, longest = played.with_gate, played.lengths[played.with_gate].max()
    # A point's own noise follows its value, and must not weigh it.
    groups = np.unique(2 * played.lengths + with_gate, return_inverse=True)[1]
    sigma = np.sqrt([np.mean(sigma[groups == group] ** 2, axis=0) for group in groups])

    def layer_rate(alone: Array) -> float:
        """Of the fifteen Paulis, three are on each qubit alone."""
        return float(alone @ [0.2, 0.2, 0.6]) - float(lone_loss * longest)

    def basis(gate_rate: float, *alone: float) -> list[Array]:
        mixed = gate_rate * played.gates + layer_rate(np.array(alone)) * played.layers
        lost = np.where(with_gate[:, None], mixed[:, None], np.outer(played.layers, alone))
        return [(models.decay(lost / longest) * column).ravel() for column in np.eye(3)]

    starts = [[rate, 0.1, 0.1, 0.1] for rate in np.geomspace(0.3, 30, 5)]
    fit = fit_separable(basis, y.ravel(), starts, sigma=sigma.ravel(), lower=[-0.5] * 4)
    # Circuits differ by more than their shots, and the three columns of one move together.
    pulls = (fit.inverse @ fit.jacobian)[3] * fit.residuals
    from_circuits = np.sum(pulls.reshape(y.shape).sum(axis=1) ** 2) * len(y) / (len(y) - 10)
    kept = math.exp(-fit.parameters[0] / longest)
    of_shots, in_all = (0.75 * kept / longest) ** 2 * np.array([fit.inverse[3, 3], from_circuits])

    scale = max(float(np.mean(fit.coefficients)), LEAST_SIGNAL)
    mean, curve = y.mean(axis=1), fit.curve.reshape(y.shape).mean(axis=1)
    noise = np.hypot.reduce(sigma, axis=1) / 3
    between = (mean - curve)[with_gate & (played.lengths > 1) & (played.lengths < longest)]
    # Slow noise bends the decay a little, without moving the result.
    bend_error = math.hypot(max(between.std(), noise.mean()) / math.sqrt(len(between)), 0.03)

    def trace(label: str, own: NDArray[np.bool_], rates: Array) -> Trace:
        undoing = np.mean((played.layers - played.lengths)[own])
        return Trace(
            label,
            "random layers",
            played.lengths[own].astype(float),
            mean[own] / scale,
            curve[own] / scale,
            y_label="mean of ZI, IZ and ZZ",
            sigma=noise[own] / scale,
            model=lambda n: models.decay(np.multiply.outer(n + undoing, rates) / longest).mean(
                axis=-1
            ),
            corrected=True,
            panel="Random circuits",
            x_span=(0,),
            y_span=(0, 1),
        )

    alone = np.array(fit.parameters[1:])
    seen = RoundResult(
        value=Estimate(0.75 * (1 - kept), math.sqrt(max(of_shots, in_all))),
        strength=float(joint.strength.min()),
        misfit=abs(float(between.mean())) / bend_error,
        r2=fit.r2,
        traces=(
            trace("Reference", ~with_gate, alone),
            trace("Interleaved", with_gate, np.array([fit.parameters[0] + layer_rate(alone)])),
        ),
    )
    shortest = float(mean[with_gate & (played.lengths == 1)].mean())
    variances, layer_loss = (of_shots, in_all - of_shots), float(alone.max() / longest)
    return CircuitDecays(seen, fit.curve.reshape(y.shape), shortest, variances, layer_loss)
