"""A gate's error from all but the target's rotations, by how two coherences fade along trains.

The control's coherence is lost to any flip and to its own phase errors, and so is the target's.
Half the sum of the two rates is the gate's process infidelity, leakage included. The echo has
random signs and the gates random spacings, so the control's errors neither cancel nor pile up.

Four gates turn the target once, and the next four turn it back. That cancels its wrong rotations,
and with them what warm neighbours and slow noise add. A warm neighbour of the control still spoils
a few shots. The slope between short and long trains leaves most of those out, for more shots.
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
from qubitune.tasks.analysis import models
from qubitune.tasks.routines.cross_resonance.amplification import negated
from qubitune.tasks.routines.cross_resonance.decay import stored_rates
from qubitune.tasks.routines.cross_resonance.direction import USUAL_WARMTH, Direction
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.pairs.cliffords import virtual_z
from qubitune.tasks.routines.pairs.joint_readout import Joint, measure_joint
from qubitune.tasks.routines.pairs.rounds import leaked
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Estimate, Trace

_TRAINS, _IDLES, _REFERENCES = 24, 8, 4
# Of the length at which the signal should have fallen to 1/e, where a point tells most.
_SHARES = np.repeat(np.linspace(0.5, 1.2, _TRAINS // 4), 4)
_SHORT_TRAINS = 8
_SLOPE_SHARES = np.where(np.arange(_TRAINS) < _SHORT_TRAINS, 0.3, 1.6)
# Neighbours cannot take more. Below it, what is left may decay slowly and still be a bad gate's.
_LEAST_SHORT_SIGNAL = 0.5
_MOST_GATES = 300
# The control is read this far to either side of where it should be, which shows a steady turn.
_ASKEW_RAD = 0.35
_SIDES = np.tile([1.0, -1.0], _TRAINS // 2)
_OTHERS = np.tile([1.0, 1.0, -1.0, -1.0], _TRAINS // 4)
# Each coherence starts along two axes in turn, since either alone is blind to some errors.
_IS_TURNED = np.arange(_TRAINS) % 8 >= 4
_IS_TARGET_EXCITED = _SIDES * _OTHERS < 0


class Expected(NamedTuple):
    """What sets the lengths."""

    rates: Array
    """Of the two coherences, per gate."""
    idle_rates: Array


class TrainDecays(NamedTuple):
    """One round."""

    is_slope: bool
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
    idle_rates: tuple[Array, Array]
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
    expected: Expected,
    is_slope: bool,
) -> Generator[Program, Readings, TrainDecays]:
    """The job also measures the four rates at rest. Lifetimes that have grown since they were
    stored would excuse a bad gate, and ones that have dropped would blame a good one."""
    pair, control, target = direction.pair, gate.control, gate.target
    gates = train_lengths(expected.rates, is_slope)
    blocks = _blocks(direction, gate)
    trains = [
        [
            2 * rng.integers(len(blocks) // 2, size=count) + np.arange(count) // 4 % 2
            for count in row
        ]
        for row in gates.astype(int)
    ]
    read_rad = np.pi * (_SIDES > 0) + _ASKEW_RAD * _OTHERS
    axis_rad, is_flipped = np.where(_IS_TURNED, np.pi / 2, 0.0), _OTHERS < 0
    sweeps = [
        pair.sweep(
            *(pair.x180(target, where=_IS_TARGET_EXCITED), Align()),
            *(direction.control_quarter_turn(axis_rad, _IS_TARGET_EXCITED), Align()),
            *(Lookup(blocks, tuple(trains[0])), Align()),
            # By now the target may be in either state.
            direction.control_quarter_turn(axis_rad + read_rad, 0.5),
        ),
        pair.sweep(
            pair.x180(control, where=is_flipped),
            Align(),
            *(direction.half_turn(0.0, is_flipped, where=_SIDES < 0), Align()),
            *(direction.quarter_turn(0.0, _IS_TURNED, is_flipped), Align()),
            *(Lookup(blocks, tuple(trains[1])), Align()),
            direction.quarter_turn(np.pi, _IS_TURNED, is_flipped),
        ),
    ]
    # The two qubits relax together, and the faster one's rate counts for more.
    waits_ns = 2 * pair.context.on_grid(
        0.5 / np.array([expected.idle_rates[::2].max(), *expected.idle_rates[1::2]])
    )
    sweeps += _idle_sweeps(direction, waits_ns)
    joint = yield from measure_joint(pair, budget, *sweeps, references=_REFERENCES)
    return _fit(direction, joint, gates, float(gate.gate_ns), waits_ns, is_slope)


def train_lengths(rates: Array, is_slope: bool) -> Array:
    """In gates, with a row for each of those rates."""
    shares = _SLOPE_SHARES if is_slope else _SHARES
    most_turns = np.clip(shares.max() / (4 * rates), 3 * is_slope, _MOST_GATES / 4)
    turns = np.maximum(np.outer(most_turns, shares / shares.max()).round(), 1)
    if is_slope:
        # An odd turn is not turned back. If only the short trains lost by that, it would flatten
        # the slope and excuse a bad gate.
        turns -= (turns - turns[:, :1]) % 2
    return np.asarray(4 * turns)


def _blocks(direction: Direction, gate: ZX90) -> tuple[tuple[Step, ...], ...]:
    """The odd ones are negated. The echo's sign and the wait change the phase of what leaks."""
    wait_ns = spacing_ns(direction)
    # No echo takes out what the ZZ turns the control by in a wait, which is not the gate's doing.
    back = virtual_z(gate, -np.pi * direction.static_zz_ghz[0] * wait_ns, 0.0)
    waits = ((), (Wait(wait_ns, gate.echo.channel), *back, Align()))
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
    direction: Direction,
    joint: Joint,
    gates: Array,
    gate_ns: float,
    waits_ns: Array,
    is_slope: bool,
) -> TrainDecays:
    columns = [direction.pair.column(qubit) for qubit in (direction.control, direction.target)]

    def read(column: int, first: int, count: int) -> tuple[Array, Array]:
        part = joint.part(slice(first, first + count))
        z, start = part.z[:, column], part.start[:, column]
        # Opposite points share an offset, from the readout and from relaxation.
        offset = np.mean(z - _SIDES[:count] * start * (z @ _SIDES[:count]) / start.sum())
        return (z - offset) * _SIDES[:count] / start, part.sigma[:, column] / start

    signals, sigmas = np.stack([read(c, at * _TRAINS, _TRAINS) for at, c in enumerate(columns)], 1)
    read_share = math.cos(_ASKEW_RAD) * math.cos(_misread_rad(direction))
    signals[0], sigmas[0] = signals[0] / read_share, sigmas[0] / read_share
    sideways = float(signals[0] @ _OTHERS / max(signals[0].sum(), 1.0)) / math.tan(_ASKEW_RAD)
    noise = float(np.linalg.norm(sigmas[0]) / max(signals[0].sum(), 1.0)) / math.tan(_ASKEW_RAD)
    # Taken for noise, a small turn counts as decay, which errs on the safe side.
    turn_rad = math.atan(sideways) * (abs(sideways) > 3 * noise and not is_slope)
    signals[0] /= np.cos(turn_rad) * (1 + np.tan(turn_rad) * math.tan(_ASKEW_RAD) * _OTHERS).clip(
        0.3
    )
    scale_errors = joint.reference_sigma[columns]
    control, target = (
        (_slope if is_slope else _rate)(*each)
        for each in zip(gates, signals, sigmas, scale_errors, strict=True)
    )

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
        np.array([each.value for each in found]) - _from_warm_partner(direction, waits_ns),
        np.array([each.error for each in found]),
    )
    in_trains: NDArray[np.bool_] = np.arange(len(joint.z)) < 2 * _TRAINS
    # Level 2 relaxes twice as fast as level 1, so only the last gates' leakage is still there.
    relaxed = 2 * stored_rates(direction)[0] * gates.mean() * gate_ns
    counted = gates.mean() * -math.expm1(-relaxed) / relaxed
    leakage = Estimate(*(each / counted for each in leaked(joint, columns[0], in_trains)))
    per_gate_rad = turn_rad / gates[0].mean()
    return TrainDecays(
        is_slope,
        joint,
        gates,
        signals,
        sigmas,
        (control, target),
        per_gate_rad,
        leakage,
        idle_rates,
    )


def _misread_rad(direction: Direction) -> float:
    """How far the last pulse reads the control to one side or the other, by the target's state.
    A ZZ that is only a guess earns no correction."""
    zz_ghz, error_ghz = direction.static_zz_ghz
    pulse = GatePulse.stored(direction.pair.context.qubits[direction.control], "drag_hpi")
    return math.pi * max(abs(zz_ghz) - error_ghz, 0.0) * pulse.precessing_ns


def _from_warm_partner(direction: Direction, waits_ns: Array) -> Array:
    """What the four rates at rest read too high, which would excuse a bad gate. A qubit's echo is
    lost to the ZZ whenever the other qubit is heated, or was warm and relaxes."""
    echoes_ns = waits_ns[1:]
    relaxed = stored_rates(direction)[[2, 0]] * echoes_ns
    turn_rad = np.pi / 2 * direction.static_zz_ghz[0] * echoes_ns
    lost = USUAL_WARMTH * (relaxed - np.expm1(-relaxed)) * turn_rad**2 / (1 + turn_rad**2)
    return np.insert(lost / echoes_ns, [0, 1], 0.0)


def _rate(lengths: Array, signals: Array, sigmas: Array, scale_error: float) -> Estimate:
    """Of a decay from 1. A signal that is lost in the noise gives about its least rate."""
    sigma = math.sqrt(np.mean(sigmas**2))
    mean = max(float(signals.mean()), sigma / math.sqrt(len(signals)))
    rate = -math.log(mean) / lengths.mean()
    for _ in range(4):
        curve = models.decay(rate * lengths)
        rate += (curve.mean() - mean) / np.mean(lengths * curve)
    # Coherent errors make the trains differ by more than shot noise does.
    scatter = float(np.std(signals - curve, ddof=2))
    sigma = scatter if scatter > 1.3 * sigma else sigma
    error = math.hypot(sigma / math.sqrt(len(signals)), scale_error * mean) / np.mean(
        lengths * curve
    )
    return Estimate(float(rate), float(error))


def _slope(lengths: Array, signals: Array, sigmas: Array, scale_error: float) -> Estimate:
    def mean(own: slice) -> tuple[float, float]:
        # The two sides of a pair cancel the offset of their length.
        pairs = signals[own].reshape(-1, 2).mean(axis=1)
        sigma, scatter = math.sqrt(np.mean(sigmas[own] ** 2) / 2), float(pairs.std(ddof=1))
        error = (scatter if scatter > 1.4 * sigma else sigma) / math.sqrt(len(pairs))
        return max(float(pairs.mean()), error), error

    (short, short_error), (long, long_error) = map(
        mean, (slice(_SHORT_TRAINS), slice(_SHORT_TRAINS, None))
    )
    if short < _LEAST_SHORT_SIGNAL:
        return _rate(lengths, signals, sigmas, scale_error)
    error = math.hypot(short_error / short, long_error / long)
    return Estimate(*np.array([math.log(short / long), error]) / (lengths[-1] - lengths[0]))


def traces_of(
    gate: ZX90, rounds: list[TrainDecays], rates: Array, limits: Array
) -> tuple[Trace, ...]:
    """`rates` are those of all rounds together, and `limits` what decay alone would give."""
    traces = []
    for at, name in enumerate((f"Control Q{gate.control}", f"Target Q{gate.target}")):
        gates, signals, sigmas = np.hstack(
            [(r.gates[at], r.signals[at], r.sigmas[at]) for r in rounds]
        )
        curve = models.decay(rates[at] * gates)
        # A slope does not start from 1.
        start = float(signals @ curve / (curve @ curve)) if rounds[-1].is_slope else 1.0
        traces.append(
            Trace(
                name,
                "gates",
                gates,
                signals,
                start * curve,
                y_label="coherence left",
                sigma=sigmas,
                model=lambda x, rate=rates[at], start=start: start * models.decay(rate * x),  # type: ignore[misc]
                marks={"1/e at the coherence limit": 1 / limits[at]},
                x_span=(0,),
            )
        )
    return tuple(traces)
