"""Measures the error and the leakage of a coupling's stored gate.

Sequence: n layers of a random Clifford on each qubit, with and without the gate after each, and the
    two-qubit Clifford that undoes them (`pairs/cliffords.py`). Every point has a circuit of its
    own, and starts from 00, 01, 10 or 11, so that the decays have no offset.
Model: without the gate, ZI, IZ and ZZ each decay at a rate of their own. The gate mixes all fifteen
    Paulis, so with it they share one rate: the layers' mean, plus the gate's.
Accepted if: the decay does not bend, and the error is known to 4 % or 2.7e-4.
"""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Align, Program, Readings
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import RunParameter
from qubitune.model.two_qubit_gates import CZ_KIND
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.decays.refinement import RoundResult, Window, refine
from qubitune.tasks.routines.pairs import cliffords
from qubitune.tasks.routines.pairs.benchmarking.decays import (
    LEAST_SIGNAL,
    Played,
    read_decays,
)
from qubitune.tasks.routines.pairs.benchmarking.leakage import (
    Shifts,
    leakage_of,
    signal_shifts,
)
from qubitune.tasks.routines.pairs.coherence_limit import against_limit, coherence_limit, is_beyond
from qubitune.tasks.routines.pairs.gate import Gate, pulses_in
from qubitune.tasks.routines.pairs.joint_readout import (
    BASIS_STATES,
    measure_joint,
    no_signal,
    parities,
)
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.routines.pairs.static_zz import measure_static_zz
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.scatter import Aim
from qubitune.tasks.task import Estimate, Finding

# Lengths in units of the longest with the gate, each for four circuits. The last three are the
# reference's. Those in between find a decay that is much faster than expected.
_LENGTHS = np.repeat([0.0, 0.08, 0.25, 0.5, 1.0, 1.0], [4, 1, 1, 1, 11, 3])
_REFERENCES = 3
# The longest circuits should lose this much, as an exponent. Past the most they are shortened.
_LOSS, _MOST_LOSS = 0.9, 2.2
_FEWEST_SHOTS, _FIRST_SHOTS, _SHOTS_OF_ALL_ROUNDS = 40, 120, 220
# For a first look without lifetimes.
_USUAL_ERROR = 0.01
# One sigma: with the method's own bias, it keeps the error within the larger of 30 % and 2e-3 at
# 4.5 sigma or more.
_RELATIVE_ERROR, _LEAST_ERROR, _LIMIT_SIGMAS = 0.04, 2.7e-4, 6.0
# Leaves room for the undoing.
_SHARE_OF_AN_UPLOAD = 0.8
# The share of the gate's error that one qubit's T1 can be behind.
_SHARE_FROM_T1 = 0.7
# An error that hits some Paulis much more than others reads high, by up to 0.7 times its square.
_SECOND_ORDER, _MOST_ERROR = 0.4, 0.25
# One that commutes with the gate hits the same Paulis twice running, and reads low by this share.
_COHERENT_BIAS = 0.06

RUN_PARAMETERS = (
    RunParameter(
        name="max_n_cliffords",
        kind="int",
        description="No sequence has more random layers than this.",
        default=256,
        minimum=8,
        maximum=4096,
    ),
    RunParameter(
        name="max_excess",
        kind="float",
        description="Fails a gate that is over its coherence limit by this share of it.",
        minimum=0.0,
        maximum=1000.0,
    ),
    *settings.SHOT_PARAMETERS,
)


def benchmark(
    pair: Pair, gate: Gate, limit: Estimate | None
) -> Generator[Program, Readings, Finding]:
    """`limit` is the gate's coherence limit."""
    context = pair.context
    zz_mhz = context.inputs.get(p.STATIC_ZZ.name)
    if zz_mhz is None:
        # Its phase is read as soon as it is clear, whatever the benchmark is told to play.
        found = yield from measure_static_zz(Pair(replace(context, run_parameters={})))
        if found.status != SUCCESS:
            return replace(found, status="NO_SIGNAL")
        zz_mhz = found.values[p.STATIC_ZZ.name].value
    layer, lone_loss = _layer(pair, gate, zz_mhz)
    idle, of_layer = (coherence_limit(pair, each.duration_ns) for each in (gate, layer))
    layer_loss = 4 / 3 * (of_layer.value if of_layer else _USUAL_ERROR / 10) + 2.5 * lone_loss
    expected_loss = layer_loss
    # Each round uploads new circuits. Where that is slow, the first aims to be the only one.
    shots = _SHOTS_OF_ALL_ROUNDS if context.capabilities.pulse_seconds else _FIRST_SHOTS
    budget, rng = pair.budget(shots), np.random.default_rng(context.seed)
    cycle_pulses = pulses_in((*gate.steps, *layer.flips[0], *layer.turns))
    fitting = _SHARE_OF_AN_UPLOAD * (context.capabilities.upload_pulses or math.inf)
    most = min(settings.number(context, "max_n_cliffords") or 0, fitting / cycle_pulses)
    leakages, silent = list[Shifts](), list[Finding]()
    variances, useful_shots = list[tuple[float, float]](), settings.MOST_SHOTS

    def reach(error: float) -> float:
        return min(max(_LOSS / (4 / 3 * max(error, 0.0) + layer_loss), 4), most)

    first = Window(1.2 * limit.value if limit else _USUAL_ERROR, wide=False)
    points = len(BASIS_STATES) * len(_LENGTHS)
    pulses = points * _LENGTHS.mean() * reach(first.guess) * cycle_pulses
    share = budget.shorten(points, pulses, lambda x: (x * np.exp(-_LOSS * x)) ** 2)

    def probe(window: Window) -> Generator[Program, Readings, RoundResult | Finding]:
        nonlocal useful_shots, layer_loss
        longest = max(share * reach(window.guess), 4)
        alone = min(3 * longest, _LOSS / layer_loss, most)
        played, flipped, circuits = _draw(pair, gate, longest, alone, rng)
        # In a random order, what one point leaves the next is alike at all lengths.
        order = rng.permutation(len(circuits))
        steps = cliffords.lookup(gate, layer, [circuits[at] for at in order])
        sweep = pair.sweep(*pair.flips(flipped[order]), Align(), steps)
        budget.shots = min(budget.shots, useful_shots)
        joint = yield from measure_joint(pair, budget, sweep, single_shot=True, references=2)
        joint = joint.part(np.argsort(order))
        decays = read_decays(played, joint, lone_loss)
        seen, curve, shortest, (of_shots, of_circuits), _ = decays
        if joint.is_faint:
            silent.append(no_signal(pair, joint))
            return seen
        if shortest < LEAST_SIGNAL:
            reason = (
                f"Circuits of one to three gates keep only {max(shortest, 0):.0%} of the signal."
            )
            return Finding(
                "WRONG_GATE", reason, reliability=FitReliability.NO_FIT, traces=seen.traces
            )
        if decays.layer_loss * alone > _MOST_LOSS:
            # The one-qubit gates are worse than their lifetimes allow. With the reference gone,
            # neither its rate nor the gate's is known.
            layer_loss = min(decays.layer_loss, 2 * _MOST_LOSS / alone)
            return replace(seen, instead=window)
        error = seen.value.value
        if reach(error) < _LOSS / _MOST_LOSS * longest:
            return replace(seen, instead=Window(min(error, 20 * window.guess, 0.2), wide=False))
        leakages.append(signal_shifts(pair, gate, played, joint, curve))
        # A round that reads high also seems rougher, and must not count less for that.
        variances.append((of_shots * budget.shots, of_circuits))
        of_one_shot, of_circuits = np.maximum(np.mean(variances, axis=0), 0.0)
        # Under a coherent error the circuits differ, and then only new ones tell more.
        if of_circuits * budget.shots > of_one_shot and not budget.is_fixed:
            useful_shots = max(math.ceil(1.5 * of_one_shot / of_circuits), _FEWEST_SHOTS)
        sigma = math.sqrt(of_one_shot / budget.shots + of_circuits)
        return replace(seen, value=Estimate(error, sigma))

    def aim(error: float) -> Aim:
        allowed = max(_RELATIVE_ERROR * error, _LEAST_ERROR)
        scatter = max(settings.scatter_from_t1(qubit) for qubit in context.qubits.values())
        from_t1 = _SHARE_FROM_T1 * min(error, 1.3 * idle.value if idle else error)
        return Aim(allowed / budget.precision, _LIMIT_SIGMAS * allowed, scatter * max(from_t1, 0.0))

    finding, rounds = yield from refine(
        probe, first, budget, aim, "an error of {0.value:.1e} ± {0.error:.0e}".format
    )
    if finding.status == "TOO_NOISY" and layer_loss > expected_loss:
        remark = "The one-qubit gates err much more than their lifetimes allow; tune them up first."
        return replace(finding, reason=f"{finding.reason} {remark}")
    if rounds is None:
        return silent[-1] if finding.status == "NO_SIGNAL" else finding
    max_excess = settings.number(context, "max_excess")
    return _judged(gate, finding, rounds.mean, leakage_of(leakages), limit, max_excess)


def _layer(pair: Pair, gate: Gate, zz_mhz: float) -> tuple[cliffords.Layer, float]:
    """Also what it loses only where no gate is between two of them.

    The static ZZ detunes each qubit by half of itself on average, which virtual turns take out.
    What remains adds up coherently from one layer to the next, unless the gate turns it, as a ZX90
    does and a CZ does not.
    """
    pulses = [
        GatePulse.stored(pair.context.qubits[q], "drag_hpi") for q in (gate.control, gate.target)
    ]
    layer_ns, rad_per_ns = max(pulse.duration_ns for pulse in pulses), np.pi * zz_mhz * 1e-3
    before_ns = np.array([pulse.precessing_ns for pulse in pulses])
    after_ns = before_ns + [layer_ns - pulse.duration_ns for pulse in pulses]
    before, after = (cliffords.virtual_z(gate, *-rad_per_ns * ns) for ns in (before_ns, after_ns))
    turns = *before, *map(pair.x90, pair.qubits), *after
    if gate.kind is not CZ_KIND:
        return cliffords.Layer(((), ()), turns, layer_ns), 16 / 15 * (
            rad_per_ns * layer_ns / 2
        ) ** 2 / 2
    flip_ns = float(pair.x180(gate.control).duration_ns)
    idling = Align(), *cliffords.virtual_z(gate, 0.0, -rad_per_ns * flip_ns)
    plus, minus = ((pair.x180(gate.control, axis_rad), *idling) for axis_rad in (0.0, np.pi))
    return cliffords.Layer((plus, minus), turns, layer_ns + flip_ns), 0.0


def _draw(
    pair: Pair, gate: Gate, longest: float, alone: float, rng: np.random.Generator
) -> tuple[Played, NDArray[np.int64], list[cliffords.Circuit]]:
    """Also which qubits each circuit starts with flipped."""
    with_gate = np.repeat(np.arange(len(_LENGTHS)) < len(_LENGTHS) - _REFERENCES, len(BASIS_STATES))
    shares = np.repeat(_LENGTHS, len(BASIS_STATES))
    lengths = np.maximum(np.round(shares * np.where(with_gate, longest, alone)), 1).astype(np.int64)
    circuits = [
        cliffords.random_circuit(length, gate.kind.title, has_gate, rng)
        for length, has_gate in zip(lengths, with_gate.tolist(), strict=True)
    ]
    control = pair.column(gate.control)
    turned = np.array([circuit.signs for circuit in circuits])[:, [control, 1 - control, 2]]
    # Each length ends in each state equally often, so that no offset of the readout counts.
    ends = np.tile(BASIS_STATES, (len(_LENGTHS), 1))
    gates = np.array([circuit.gates for circuit in circuits], dtype=float)
    layers = np.array([len(circuit.moves) for circuit in circuits]) - gates
    played = Played(lengths, with_gate, layers, gates, parities(ends))
    return played, ends ^ (turned[:, :2] < 0), circuits


def _judged(
    gate: Gate,
    finding: Finding,
    decay: Estimate,
    leakage: Estimate,
    limit: Estimate | None,
    max_excess: float | None,
) -> Finding:
    """`decay` is the error if nothing leaks. What leaks does not even come back by chance."""
    lost = max(decay.value, 0.0)
    leakage = leakage._replace(value=min(leakage.value, 4 / 3 * lost))
    bias = max(_SECOND_ORDER * lost**2, _COHERENT_BIAS * (lost - limit.value if limit else lost))
    sigma = math.hypot(decay.error, leakage.error / 4, bias)
    error = Estimate(lost + leakage.value / 4, sigma)
    if error.value > _MOST_ERROR:
        reason = f"The gate's error is about {error.value:.2f}, which is too large to measure well."
        return replace(finding, status="WRONG_GATE", reason=reason)
    name = gate.kind.title.lower()
    values = {
        gate.kind.fidelity: Estimate(1 - error.value, error.error),
        f"{name}_depolarizing_rate": Estimate(4 / 3 * lost, 4 / 3 * decay.error),
        f"{name}_leakage": leakage,
    }
    if limit:
        values[p.TWO_QUBIT_GATE_COHERENCE_LIMIT.name] = Estimate(1 - limit.value, limit.error)
    reason = (
        f"The gate's error is {error.value:.2e} ± {error.error:.1e}, with a leakage of "
        f"{leakage.value:.1e} ± {leakage.error:.0e}. {against_limit(error, limit)}"
    )
    if limit and max_excess is not None and is_beyond(error, limit, max_excess):
        finding = replace(finding, status="BEYOND_COHERENCE")
    return replace(finding, reason=reason, values=values)
