"""Makes the CZ's flux pulse from trains that amplify its errors, and then its virtual Z turns.

Sequence: trains from 11 for the leak, echoes for the conditional phase (`routines/cz/probes.py`);
    then each qubit's Ramsey fringe across a train (`routines/cz/phases.py`).
Model: the swing between 11 and level 2, fitted to every probe (`routines/cz/model.py`). It gives
    the pulse that leaks nothing and has a conditional phase of 180° (`design.py`).
Accepted if: the corrections settle, and the last fringes confirm the conditional phase.
"""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np

from qubitune.hardware.cz import CZ
from qubitune.hardware.program import Program, Readings
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import RunParameter, TaskSpec
from qubitune.tasks.coupling.create_cz.design import PulseDesign, designs, echoes
from qubitune.tasks.coupling.create_cz.losses import least_lossy
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.cz import model as m
from qubitune.tasks.routines.cz.phases import GatePhases, measure_phases
from qubitune.tasks.routines.cz.probes import Probe, Prober
from qubitune.tasks.routines.cz.resonance import (
    PULSED_QUBIT_INPUTS,
    RAMPS_LOST,
    SETTING_INPUTS,
    UNVERIFIED_OUTPUTS,
    Resonance,
)
from qubitune.tasks.routines.cz.spacer import Spacer
from qubitune.tasks.routines.pairs.joint_readout import no_signal
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.task import Context, Finding, Rounds, Task, Trace

_FIRST_SHOTS, _SIGMA, _PHASE_SIGMA = 200, 0.04, 0.08
_PHASE_ROUNDS, _MORE_SHOTS = 3, 3.0
# A round that misfits by more sigmas than usual widens the doubts. Each round past the second
# with the longest trains widens the aim.
_MOST_ROUNDS, _USUAL_MISFIT, _SLACK_A_ROUND = 9, 1.3, 1.5
# In longer trains slow flux noise washes the leaks out.
_MOST_GATES, _SHARE_OF_COHERENCE = 8, 0.8
# From one round of a pulse to the next. The model may be more sure of itself than it should be.
_MOST_GROWTH = 3
# How far a train's leak, its conditional phase and its spacers' phase may be in doubt.
_LEAK_DOUBT, _PHASE_DOUBT_RAD, _GAP_DOUBT_RAD = 0.3, 0.7, 1.2
# What may stay unknown of the error, by the pulse and by the virtual turns each. It is a twentieth
# of the least that CheckCZ allows. After the last round, more is still worth that task's verdict.
_AIM, _LAST_AIM = 5e-5, 5e-4
# The error hardly depends on this phase, but circuits add it up. It is half a degree.
_PHASE_AIM_RAD = 0.008
# Of the coherence in one gate. It allows about twice the least excess.
_USUAL_FADED = 0.02
# A correction may miss by this share of itself, since the model is not exact.
_CORRECTION_ERROR = 0.15
# Of the swing's rate by the stored length, and in units of it, of the stored lobes' detuning.
_RATE_ERROR, _DETUNING_RATES = 0.15, 0.5
# The first round's single lobes: the detuning in rates, and the length in swings over.
_FIRST_LOBES = (-1.1, 1.0), (-0.4, 1.0), (0.4, 1.0), (1.1, 1.0), (0.0, 1.9), (0.0, 2.5)

SPEC = TaskSpec(
    name="CreateCZ",
    target="coupling",
    inputs=SETTING_INPUTS,
    qubit_inputs=PULSED_QUBIT_INPUTS,
    outputs=UNVERIFIED_OUTPUTS,
    run_parameters=(
        RunParameter(
            name="longer_pulse",
            kind="bool",
            description="Gives the present pulse up for the best of the longer ones.",
            default=False,
        ),
        *settings.SHOT_PARAMETERS,
    ),
    typical_chip_seconds=5.0,
    typical_rounds=6.5,
    max_chip_seconds=MAX_CHIP_SECONDS,
    moves_flux=True,
)


def measure(context: Context) -> Rounds:
    pair = Pair(context)
    resonance, stored = Resonance.stored(pair), CZ.stored(context.inputs, pair.qubits)
    if finding := resonance.unplayable(stored):
        return finding
    if len(stored.amplitudes) < 2:
        reason = "The stored pulse has one lobe, which does not say where a second belongs."
        return Finding("NO_RESONANCE", reason, reliability=FitReliability.NO_FIT)
    prober = Prober(resonance, pair.budget(_FIRST_SHOTS), Spacer.beside(resonance, stored))
    prior, probes = _first_round(resonance, stored)
    prober.rounds.append(seen := (yield from prober.measure(probes, _SIGMA)))
    if seen.joint.is_faint:
        return no_signal(pair, seen.joint)
    belief = prober.fitted(prior, prior)
    if seen.shares[: 2 * len(_FIRST_LOBES)].reshape(2, -1).max(axis=1).min() < 0.4:
        reason = "A lobe of the stored pulse no longer swings 11 to level 2."
        return _finding("NO_RESONANCE", reason, prober, belief)
    # A stored gate is as long as it is for a reason.
    more_ns = max(prober.sample_ns, 2.0) * bool(context.run_parameters["longer_pulse"])
    found = yield from _refined(prober, prior, belief, float(stored.length_ns) + more_ns)
    if isinstance(found, Finding):
        return found
    return (yield from _with_phases(prober, found))


def _first_round(resonance: Resonance, stored: CZ) -> tuple[m.Belief, list[Probe]]:
    """Each lobe across its resonance, and the conditional phase of both."""
    (first, second), ramp_ns = map(float, stored.amplitudes), stored.ramp_ns
    length_ns = float(stored.length_ns)
    swing_ns = max(length_ns - RAMPS_LOST * ramp_ns, length_ns / 5) / 1.05
    rate_ghz = 0.5 / swing_ns
    known_ghz = rate_ghz, _RATE_ERROR * rate_ghz
    prior = m.expected(resonance, known_ghz, first, second, _DETUNING_RATES * rate_ghz)
    probes = [
        Probe(
            resonance.within_reach(amplitude * (1 + rates * rate_ghz / (2 * resonance.drop_ghz))),
            0.0,
            resonance.length_ns(length_ns + (swings - 1) * swing_ns),
            ramp_ns,
        )
        for amplitude in (first, second)
        for rates, swings in _FIRST_LOBES
    ]
    whole = Probe(first, second, length_ns, ramp_ns)
    return prior, [*probes, whole, *echoes(whole)]


def _refined(
    prober: Prober, prior: m.Belief, belief: m.Belief, least_ns: float
) -> Generator[Program, Readings, PulseDesign | Finding]:
    """Longer trains in each round, as far as the last leaves no doubt about their turns."""
    resonance, precision = prober.resonance, prober.budget.precision
    design, sigma = next(iter(designs(resonance, belief, least_ns)), None), _SIGMA
    unknown, count, echoed, at_most = math.inf, 1, 1, 0
    for done in range(_MOST_ROUNDS):
        if design is None:
            break
        most, is_gap_known = _most_gates(prober, design), bool(belief.error.gap_rad < 1)
        count = min(_sure_gates(design), most, _MOST_GROWTH * count)
        echoed = min(_sure_echo_gates(design), 2 * most, _MOST_GROWTH * echoed)
        echoed = int(min(echoed, resonance.most_cycles / 2))
        # Once the trains grow no longer, more shots help a little, and then the aim gives way.
        at_most += count == most
        if at_most in (2, 3) and count == most and prober.budget.add_shots(2.0, margin=1.0):
            sigma /= math.sqrt(2)
        probes = [
            *design.leak_probes(count),
            *design.spacer_probes(max(count, 2), is_gap_known),
            *design.echo_probes(echoed),
        ]
        prober.rounds.append(seen := (yield from prober.measure(probes, sigma)))
        if seen.joint.is_faint:
            return no_signal(resonance.pair, seen.joint)
        belief = prober.fitted(prior, belief)
        # If the trains were misread by a turn, this makes the next ones short enough to tell.
        widened = np.clip(prober.misfit(belief, seen) / _USUAL_MISFIT, 1.0, 4.0) ** 2
        belief = m.Belief(belief.mean, widened * belief.covariance)
        probed, moved = design, design.flaws_by(belief)
        # The first round says too little to choose among the pulses for good.
        design = design.corrected(belief) if done else None
        if not design and (choice := designs(resonance, belief, least_ns, probed)):
            design = yield from least_lossy(prober, choice)
        if not (design and probed.is_near(design.length_ns, design.knobs)):
            unknown, count, echoed = math.inf, 1, 1
            continue
        doubts = np.hypot(design.doubts, _CORRECTION_ERROR * moved)
        unknown = float(m.FLAW_WEIGHTS @ doubts**2)
        slack = _SLACK_A_ROUND ** max(at_most - 2, 0) * _slack(design) / precision
        if unknown < _AIM * slack**2 and doubts[2] < _PHASE_AIM_RAD * slack:
            return design
    if design is None:
        reason = f"No pulse with lobes of {least_ns:g} ns or more makes a CZ within the flux range."
        return _finding("NO_PULSE_LEFT", reason, prober, belief)
    if unknown < _LAST_AIM * _slack(design) ** 2:
        return design
    if prober.budget.is_fixed and math.isfinite(unknown):
        reason = f"The pulse's error is known only to {unknown:.0e}."
        return _finding("TOO_NOISY", reason + prober.budget.advice(unknown / _AIM), prober, belief)
    reason = f"After {_MOST_ROUNDS} corrections, the trains still do not answer as a swing should."
    return _finding("NONLINEARITY", reason, prober, belief)


def _slack(design: PulseDesign) -> float:
    """A gate that decays faster than usual is allowed a larger error too."""
    return math.sqrt(max(design.faded / _USUAL_FADED, 1.0))


def _most_gates(prober: Prober, design: PulseDesign) -> int:
    cycle_ns = design.gate.gate_ns + (prober.spacer.duration_ns if prober.spacer else 0.0)
    fading = max(cycle_ns / prober.resonance.coherence_ns, design.faded)
    return int(
        np.clip(_SHARE_OF_COHERENCE / fading, 2, min(_MOST_GATES, prober.resonance.most_cycles))
    )


def _sure_gates(design: PulseDesign) -> int:
    gaps_rad = m.gap_rad(m.Unknowns.of(design.belief.draws(64)), np.array(0.7))
    return max(int(min(_LEAK_DOUBT / design.doubts[:2].max(), _GAP_DOUBT_RAD / gaps_rad.std())), 1)


def _sure_echo_gates(design: PulseDesign) -> int:
    return max(
        int(_PHASE_DOUBT_RAD / math.hypot(design.doubts[2], design.belief.error.gap_zz_rad)), 2
    )


def _with_phases(prober: Prober, design: PulseDesign, may_correct: bool = True) -> Rounds:
    resonance, belief, pair = prober.resonance, design.belief, prober.resonance.pair
    budget, sigma = pair.budget(_FIRST_SHOTS), _PHASE_SIGMA
    aim, last_aim = (each * _slack(design) ** 2 for each in (_AIM, _LAST_AIM))
    phases: GatePhases | None = None
    for _ in range(_PHASE_ROUNDS):
        seen = yield from measure_phases(resonance, design.gate, design.faded, budget, sigma)
        if seen.joint.is_faint:
            return no_signal(pair, seen.joint)
        phases = phases.pooled(seen) if phases else seen
        excess = phases.unknown_error * budget.precision**2 / aim
        if excess <= 1 or not budget.add_shots(min(excess, _MORE_SHOTS)):
            break
        sigma /= math.sqrt(min(excess, _MORE_SHOTS))
    assert phases
    if phases.unknown_error > last_aim:
        reason = f"The qubits' own phases are known only to an error of {phases.unknown_error:.0e}."
        finding = _finding("TOO_NOISY", reason + budget.advice(excess), prober, belief)
        return replace(finding, traces=phases.traces)
    gate, conditional = phases.corrected, np.degrees(phases.conditional_rad)
    off_rad, sigma_rad = phases.conditional_rad
    if m.FLAW_WEIGHTS[2] * max(abs(off_rad) - 3 * sigma_rad, 0.0) ** 2 > last_aim:
        reason = f"The model's best pulse has a conditional phase of {180 + conditional[0]:.1f}°."
        return replace(_finding("NONLINEARITY", reason, prober, belief), traces=phases.traces)
    is_off = abs(off_rad) > max(3 * sigma_rad, _PHASE_AIM_RAD * _slack(design))
    if is_off and may_correct and (better := design.turned_back(off_rad)):
        return (yield from _with_phases(prober, better, may_correct=False))
    error = float(m.FLAW_WEIGHTS @ design.doubts**2) + phases.unknown_error
    reason = (
        f"With a flux pulse on Q{gate.pulsed}, the gate takes {gate.gate_ns:.0f} ns, with ramps of "
        f"{gate.ramp_ns:.2f} ns. Its conditional phase is {180 + conditional[0]:.1f}° ± "
        f"{conditional[1]:.1f}°."
    )
    finding = _finding(SUCCESS, reason, prober, belief)
    return replace(
        finding,
        values=resonance.values(gate),
        metrics={"coherent_error": error},
        traces=(*finding.traces, *phases.traces),
    )


def _kind_of(probe: Probe) -> str:
    if math.isnan(probe.phase_rad):
        return "leak"
    return "echo" if probe.length_ns else "echo, no gates"


def _finding(status: str, reason: str, prober: Prober, belief: m.Belief) -> Finding:
    seen = prober.rounds[-1]
    kinds = [_kind_of(each) for each in seen.probes]
    fit = prober.predicted(belief.mean, seen.probes)
    traces = []
    for kind in dict.fromkeys(kinds):
        own = np.flatnonzero(np.array(kinds) == kind)
        traces.append(
            Trace(
                *(kind, "probe", own.astype(float), seen.shares[own], fit[own]),
                y_label=f"share of Q{prober.resonance.lower} in 0",
                sigma=seen.sigma[own],
                y_span=(0, 1),
                panel=f"Last round, with up to {max(each.gates for each in seen.probes)} gates",
            )
        )
    return Finding(status, reason, r2=prober.r2(belief), traces=tuple(traces))


TASK = Task(SPEC, measure)
