"""A gate's whole error, from how two coherences fade along trains of it.

The control's coherence is lost to any flip and to its own phase errors, and so is the target's.
Half the sum of the two rates is the gate's process infidelity, leakage included. The gates have
random signs and spacings, so coherent errors can neither cancel along a train nor pile up.
"""

import math
from collections.abc import Generator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Align, Lookup, Program, Readings, Step, Sweep, Wait
from qubitune.hardware.zx90 import ZX90
from qubitune.tasks.routines.cross_resonance.amplification import negated
from qubitune.tasks.routines.cross_resonance.decay import stored_rates
from qubitune.tasks.routines.cross_resonance.direction import Direction
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.cross_resonance.rounds import leaked
from qubitune.tasks.routines.pairs.joint_readout import Joint, measure_joint
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Estimate, Trace

_TRAINS, _IDLES, _REFERENCES = 24, 8, 4
# Of the length at which the signal should have fallen to 1/e, where a point tells most.
_SHARES = np.repeat(np.linspace(0.5, 1.2, _TRAINS // 4), 4)
_MOST_GATES = 300
# The control is read this far to either side of where it should be, which shows a steady turn.
_ASKEW_RAD = 0.35
_SIDES = np.tile([1.0, -1.0], _TRAINS // 2)
_OTHERS = np.tile([1.0, 1.0, -1.0, -1.0], _TRAINS // 4)


class Decays(NamedTuple):
    """One round."""

    joint: Joint
    gates: Array
    signals: Array
    sigmas: Array
    """These three have a row for the control's coherence, and one for the target's."""
    rates: tuple[Estimate, Estimate]
    """Per gate."""
    turn_rad: float
    """Of the control about Z, per gate."""
    leakage: Estimate
    idle_rates: tuple[Array, Array] | None
    """As `stored_rates` has them, and their errors."""

    @property
    def losses(self) -> Estimate:
        """The faults that are expected in one gate."""
        (control, control_error), (target, target_error) = self.rates
        value = (control + target) / 2 + self.turn_rad**2 / 4
        return Estimate(value, math.hypot(control_error, target_error) / 2)


def spacing_ns(direction: Direction) -> float:
    """Half of the gates are followed by this wait."""
    capabilities = direction.pair.context.capabilities
    return max(capabilities.sample_period_ns, capabilities.shortest_ns)


def measure_decays(
    direction: Direction,
    gate: ZX90,
    budget: ShotBudget,
    rng: np.random.Generator,
    expected: tuple[Array, Array],
    idles: bool,
) -> Generator[Program, Readings, Decays]:
    """`expected` are the two rates per gate, and the four at rest, which set the lengths. With
    `idles` the job also measures those four."""
    pair, control, target = direction.pair, gate.control, gate.target
    gates = 2 * np.clip(np.outer(0.5 / expected[0], _SHARES).round(), 1, _MOST_GATES / 2)
    blocks = _blocks(gate, spacing_ns(direction))
    trains = [[rng.integers(len(blocks), size=int(count)) for count in row] for row in gates]
    # An even number of quarter turns leaves each state as it was, or opposite.
    turned = [np.array([(-1.0) ** (len(t) // 2 + (t % 2).sum()) for t in row]) for row in trains]
    read_rad = np.pi * (_SIDES * turned[0] > 0) + _ASKEW_RAD * _OTHERS
    sweeps = [
        pair.sweep(
            *(pair.x90(control), pair.x90(target, np.pi / 2 * np.roll(_OTHERS, 1)), Align()),
            *(Lookup(blocks, tuple(trains[0])), Align(), pair.x90(control, read_rad)),
        ),
        pair.sweep(
            pair.x180(control, where=_OTHERS < 0),
            Align(),
            *(pair.x180(target, where=_SIDES * turned[1] < 0), Align()),
            Lookup(blocks, tuple(trains[1])),
        ),
    ]
    # The two qubits relax together, and the faster one's rate counts for more.
    waits_ns = 2 * pair.context.on_grid(
        0.5 / np.array([expected[1][::2].max(), *expected[1][1::2]])
    )
    sweeps += _idle_sweeps(direction, waits_ns) if idles else []
    joint = yield from measure_joint(pair, budget, *sweeps, references=_REFERENCES)
    return _fit(direction, joint, gates, float(gate.gate_ns), waits_ns if idles else None)


def _blocks(gate: ZX90, wait_ns: float) -> tuple[tuple[Step, ...], ...]:
    """The odd ones are negated. The echo's sign and the wait change the phase of what leaks."""
    waits = ((), (Wait(wait_ns, gate.echo.channel), Align()))
    return tuple(
        (*replace(signed, echo=replace(gate.echo, phase_rad=phase_rad)).steps(), *wait)
        for wait, phase_rad, signed in product(waits, (0.0, np.pi), (gate, negated(gate)))
    )


def _idle_sweeps(direction: Direction, waits_ns: Array) -> list[Sweep]:
    pair, sides = direction.pair, _SIDES[:_IDLES]
    flips = [pair.x180(qubit, where=sides < 0) for qubit in pair.qubits]
    sweeps = [pair.sweep(*flips, Align(), Wait(waits_ns[0], direction.echo.channel))]
    for qubit, wait_ns in zip((direction.control, direction.target), waits_ns[1:], strict=True):
        wait = Wait(wait_ns / 2, pair.x90(qubit).channel)
        last = pair.x90(qubit, np.where(sides < 0, np.pi, 0.0))
        sweeps.append(pair.sweep(pair.x90(qubit), wait, pair.x180(qubit), wait, last))
    return sweeps


def _fit(
    direction: Direction, joint: Joint, gates: Array, gate_ns: float, waits_ns: Array | None
) -> Decays:
    columns = [direction.pair.column(qubit) for qubit in (direction.control, direction.target)]

    def read(column: int, first: int, count: int) -> tuple[Array, Array]:
        part = joint.part(slice(first, first + count))
        z, start = part.z[:, column], part.start[:, column]
        # Opposite points share an offset, from the readout and from relaxation.
        offset = np.mean(z - _SIDES[:count] * start * (z @ _SIDES[:count]) / start.sum())
        return (z - offset) * _SIDES[:count] / start, part.sigma[:, column] / start

    signals, sigmas = np.stack([read(c, at * _TRAINS, _TRAINS) for at, c in enumerate(columns)], 1)
    signals[0], sigmas[0] = signals[0] / math.cos(_ASKEW_RAD), sigmas[0] / math.cos(_ASKEW_RAD)
    sideways = float(signals[0] @ _OTHERS / max(signals[0].sum(), 1.0)) / math.tan(_ASKEW_RAD)
    noise = float(np.linalg.norm(sigmas[0]) / max(signals[0].sum(), 1.0)) / math.tan(_ASKEW_RAD)
    # Taken for noise, a small turn counts as decay, which errs on the safe side.
    turn_rad = math.atan(sideways) * (abs(sideways) > 3 * noise)
    signals[0] /= np.cos(turn_rad) * (1 + np.tan(turn_rad) * math.tan(_ASKEW_RAD) * _OTHERS).clip(
        0.3
    )
    scale_errors = joint.reference_sigma[columns]
    control, target = (
        _rate(*each) for each in zip(gates, signals, sigmas, scale_errors, strict=True)
    )

    idle_rates = None
    if waits_ns is not None:
        found = [
            _rate(
                np.full(_IDLES, waits_ns[at]),
                *read(column, 2 * _TRAINS + at * _IDLES, _IDLES),
                error,
            )
            for echo, (column, error) in enumerate(zip(columns, scale_errors, strict=True), 1)
            for at in (0, echo)
        ]
        idle_rates = (
            np.array([each.value for each in found]),
            np.array([each.error for each in found]),
        )
    in_trains: NDArray[np.bool_] = np.arange(len(joint.z)) < 2 * _TRAINS
    # Level 2 relaxes twice as fast as level 1, so only the last gates' leakage is still there.
    relaxed = 2 * stored_rates(direction)[0] * gates.mean() * gate_ns
    counted = gates.mean() * -math.expm1(-relaxed) / relaxed
    leakage = Estimate(*(each / counted for each in leaked(joint, columns[0], in_trains)))
    per_gate_rad = turn_rad / gates[0].mean()
    return Decays(
        joint, gates, signals, sigmas, (control, target), per_gate_rad, leakage, idle_rates
    )


def _rate(lengths: Array, signals: Array, sigmas: Array, scale_error: float) -> Estimate:
    """Of a decay from 1. A signal that is lost in the noise gives about its least rate."""
    sigma = math.sqrt(np.mean(sigmas**2))
    mean = max(float(signals.mean()), sigma / math.sqrt(len(signals)))
    rate = -math.log(mean) / lengths.mean()
    for _ in range(4):
        curve = np.exp(-rate * lengths)
        rate += (curve.mean() - mean) / np.mean(lengths * curve)
    # Coherent errors make the trains differ by more than shot noise does.
    scatter = float(np.std(signals - curve, ddof=2))
    sigma = scatter if scatter > 1.3 * sigma else sigma
    error = math.hypot(sigma / math.sqrt(len(signals)), scale_error * mean) / np.mean(
        lengths * curve
    )
    return Estimate(float(rate), float(error))


def traces_of(gate: ZX90, rounds: list[Decays], rates: Array, limits: Array) -> tuple[Trace, ...]:
    """`rates` are those of all rounds together, and `limits` what decay alone would give."""
    traces = []
    for at, name in enumerate((f"Control Q{gate.control}", f"Target Q{gate.target}")):
        gates, signals, sigmas = np.hstack(
            [(r.gates[at], r.signals[at], r.sigmas[at]) for r in rounds]
        )
        traces.append(
            Trace(
                name,
                "gates",
                gates,
                signals,
                np.exp(-rates[at] * gates),
                y_label="coherence left",
                sigma=sigmas,
                model=lambda x, rate=rates[at]: np.exp(-rate * x),  # type: ignore[misc]
                marks={"1/e at the coherence limit": 1 / limits[at]},
                x_span=(0,),
            )
        )
    return tuple(traces)
