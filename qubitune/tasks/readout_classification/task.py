"""Counts how often single shots of each state are read right, from a qubit that has relaxed."""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Measure, Program, Sweep, Wait
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.tasks.analysis import Analysis, analyze, fit_separable
from qubitune.tasks.effort import MAX_CHIP_SECONDS
from qubitune.tasks.pulses import Pulse
from qubitune.tasks.settings import EFFORT_PARAMETERS, T1_HINT, number, readout
from qubitune.tasks.shots import NOISE_RISE, Signal, amplifier_noise, probe_relaxation
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace

_TARGET_ERROR = 0.0018
# What outlives the rest costs half as much in fidelity: 0.2 points after the excited shot. The
# ground shot leaves only the few percent that the readout itself excited.
_LIFETIMES_AFTER_EXCITED, _LIFETIMES_AFTER_GROUND = 5.5, 3.7
_LEAST_REST_NS = 20e3
_LEAST_SHOTS, _MOST_SHOTS = 1500, 100_000
_LEAST_FIDELITY = 0.7

# Fringes this early show a detuning of 0.5 to 15 MHz, and a smaller one spoils no pi pulse.
_FRINGE_DELAYS_NS = np.array([0.0, 30.0, 100.0])
_FRINGE_SHOTS = 200
_LARGEST_FRINGE = 0.3


def measure(context: Context) -> Rounds:
    half, reading = Pulse.stored(context, "drag_hpi"), readout(context)
    flip = (half.play(), half.play())
    probed = yield from probe_relaxation(context, flip, reading)
    if isinstance(probed, Finding):
        return probed
    t1_ns, noises = probed[0], [probed[1]]
    rest_ns = round(max(_LIFETIMES_AFTER_GROUND * t1_ns, _LEAST_REST_NS), -2)
    longer_ns = round(max(_LIFETIMES_AFTER_EXCITED * t1_ns - rest_ns, 0), -2)
    if not context.capabilities.keeps_shot_order:  # Any shot may follow an excited one.
        rest_ns, longer_ns = rest_ns + longer_ns, 0.0
    sweeps = (Sweep((Wait(float(context.on_grid(longer_ns))),), reading), Sweep(flip, reading))

    target_error = _TARGET_ERROR / (number(context, "precision") or 1.0)
    fixed_shots = number(context, "shots")
    states, seconds, wanted = np.empty((2, 0), dtype=complex), 0.0, 0.0
    for _ in range(4):
        more = int(
            fixed_shots or np.clip(1.04 * wanted - states.shape[1], _LEAST_SHOTS, _MOST_SHOTS)
        )
        shot_seconds = Program(sweeps, 1, rest_ns).playing_seconds
        more = min(more, max(int((0.8 * MAX_CHIP_SECONDS - seconds) / shot_seconds), 1))
        seconds += more * shot_seconds
        batch = np.concatenate((yield Program(sweeps, more, rest_ns, single_shot=True)))
        states = np.hstack([states, batch])
        noises.append(amplifier_noise(batch))
        wanted = _shots_for(target_error, *states)
        if fixed_shots or wanted <= states.shape[1] or max(noises) > NOISE_RISE * min(noises):
            break

    sweep = _fringes(context, half, reading)
    (fringes,) = yield Program((sweep,), _FRINGE_SHOTS, rest_ns, single_shot=True)
    noises.append(amplifier_noise(fringes))
    return _judge(states, fringes, noises, wanted <= states.shape[1])


def _shots_for(target_error: float, ground: Signal, excited: Signal) -> float:
    """For each state, from a quick count. A readout that has failed is not worth many."""
    axis, middle = np.conj(excited.mean() - ground.mean()), (excited.mean() + ground.mean()) / 2
    right = float(np.mean((np.array([middle - ground, excited - middle]) * axis).real > 0))
    return right * (1 - right) / (2 * target_error**2) if right > _LEAST_FIDELITY else 0.0


def _fringes(context: Context, half: Pulse, reading: Measure) -> Sweep:
    """Pairs of points that read alike only if the drive is on the qubit's frequency."""
    phases_rad = np.tile([np.pi / 2, -np.pi / 2], len(_FRINGE_DELAYS_NS))
    wait = Wait(context.on_grid(np.repeat(_FRINGE_DELAYS_NS, 2)))
    return Sweep((half.play(), wait, half.play(phases_rad)), reading)


def _judge(states: Signal, fringes: Signal, noises: list[float], is_precise: bool) -> Finding:
    found = analyze("readout", np.repeat([0, 1], states.shape[1]), states.ravel())
    swing = complex(states[1].mean() - states[0].mean()) or 1e-300
    along = ((states - states[0].mean()) / swing).real
    traces, r2 = _histograms(along)
    finding = Finding(SUCCESS, "", r2=r2, traces=traces)
    if (rise := max(noises) / min(noises)) > NOISE_RISE:
        reason = f"The readout noise changed by a factor of {rise:.1f} during the measurement."
        return replace(finding, status="NOISE_BURST", reason=reason)
    pairs = (fringes / swing).real
    tilt = float(np.abs(np.diff(pairs.mean(axis=1).reshape(-1, 2))).max())
    if tilt > max(_LARGEST_FRINGE, 4 * float(pairs.std()) * math.sqrt(2 / _FRINGE_SHOTS)):
        reason = "The qubit is off its drive frequency, so the pi pulse does not fully excite it."
        return replace(finding, status="FREQUENCY_MISMATCH", reason=reason)
    if found.value is None or found.value < _LEAST_FIDELITY:
        reason = f"Single shots barely tell the two states apart. {found.reason}"
        return replace(
            finding, status="OVERLAPPING_BLOBS", reason=reason, reliability=found.reliability
        )
    if not is_precise:
        reason = f"{states.shape[1]} shots give the fidelity only to {found.error:.2%}."
        return replace(
            finding, status="TOO_FEW_SHOTS", reason=reason, reliability=FitReliability.UNRELIABLE
        )
    return replace(
        finding, reason=f"{found.value:.1%} of single shots are read right.", values=_values(found)
    )


def _values(found: Analysis) -> dict[str, Estimate]:
    names = {
        "average_readout_fidelity": "fidelity",
        "readout_fidelity_0": "fidelity_0",
        "readout_fidelity_1": "fidelity_1",
    }
    return {name: Estimate(*found.quantities[quantity][:2]) for name, quantity in names.items()}


def _histograms(along: NDArray[np.float64]) -> tuple[tuple[Trace, ...], float]:
    """Each state as two Gaussian clouds of one width, and the r2 of the poorer fit."""
    centres = np.median(along, axis=1)
    width = 1.4826 * float(np.median(np.abs(along[0] - centres[0]))) + 1e-9
    edges = np.linspace(centres.min() - 4 * width, centres.max() + 4 * width, 61)
    x = (edges[1:] + edges[:-1]) / 2
    clouds = list(np.exp(-(((x - centres[:, None]) / width) ** 2) / 2))
    counts = [np.histogram(shots, edges)[0].astype(float) for shots in along]
    fits = [fit_separable(lambda: clouds, y) for y in counts]
    traces = tuple(
        Trace(f"Prepared in {state}", "signal along the axis", x, counts[state], fit.curve)
        for state, fit in enumerate(fits)
    )
    return traces, min(fit.r2 for fit in fits)


TASK = Task(
    TaskSpec(
        name="ReadoutClassification",
        inputs=(
            Input(parameter=p.QUBIT_FREQUENCY, tolerance=700e-6),
            Input(parameter=p.DRAG_HPI_AMPLITUDE, relative_tolerance=0.015),
            Input(parameter=p.DRAG_HPI_LENGTH, tolerance=0.0),
            Input(parameter=p.DRAG_HPI_BETA),
            Input(parameter=p.READOUT_FREQUENCY, tolerance=20e-6),
            Input(parameter=p.READOUT_AMPLITUDE, relative_tolerance=0.005),
            T1_HINT,
        ),
        outputs=(
            Output(parameter=p.AVERAGE_READOUT_FIDELITY),
            Output(parameter=p.READOUT_FIDELITY_0),
            Output(parameter=p.READOUT_FIDELITY_1),
        ),
        run_parameters=tuple(each for each in EFFORT_PARAMETERS if each.name != "interval"),
        typical_chip_seconds=5,
        max_chip_seconds=MAX_CHIP_SECONDS,
    ),
    measure,
)
