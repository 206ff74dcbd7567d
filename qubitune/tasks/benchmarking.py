"""Randomized benchmarking of the DRAG π/2 gate, plain or interleaved.

Each random sequence is closed once to the ground state and once to the excited state. The
difference decays as `A p^n` with no offset, so the lengths can stay near `1 / (1 - p)`.
"""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Lookup, Program, Readings, Sweep
from qubitune.model import parameters as p
from qubitune.model.statuses import FitReliability
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.tasks import settings
from qubitune.tasks.analysis import Fit, evidence, fit_separable
from qubitune.tasks.clifford import clifford_group
from qubitune.tasks.contrast import Contrast, both_ways, read_contrast
from qubitune.tasks.decay import Look, Plan, refine
from qubitune.tasks.effort import MAX_CHIP_SECONDS, Effort
from qubitune.tasks.ladder import FrequencyGuard, ladder_trace
from qubitune.tasks.pulses import Pulse
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task

# Lengths in units of the longest. Neighbours are alike, so that what one leaves the next cancels.
_CLOSE = np.array([0.8, 1.0, 0.9, 0.45, 0.0, 0.6])
_WIDE = np.array([0.4, 1.0, 0.12, 0.03, 0.0, 0.2])
_USUAL_ERROR = 3e-4
_RELATIVE_ERROR = 0.085
_LEAST_ERROR = 1.8e-5


def benchmarking_task(
    name: str, fidelity: p.Parameter, rate: p.Parameter, interleaved: bool
) -> Task:
    spec = TaskSpec(
        name=name,
        inputs=(
            settings.EXACT_FREQUENCY,
            Input(parameter=p.DRAG_HPI_AMPLITUDE, relative_tolerance=0.003),
            Input(parameter=p.DRAG_HPI_BETA, tolerance=0.03),
            Input(parameter=p.DRAG_HPI_LENGTH, tolerance=0.0),
            *settings.READOUT_INPUTS,
            settings.T1_HINT,
            settings.T2_ECHO_HINT,
            settings.T2_STAR_HINT,
        ),
        outputs=(Output(parameter=fidelity), Output(parameter=rate)),
        run_parameters=(
            RunParameter(
                name="max_n_cliffords",
                kind="int",
                description="No sequence is longer than this.",
                default=2048,
                minimum=8,
                maximum=16_384,
            ),
            RunParameter(
                name="n_trials",
                kind="int",
                description="Random sequences at each length, in each round; rounded up to even.",
                default=4,
                minimum=2,
                maximum=100,
            ),
            *settings.EFFORT_PARAMETERS,
        ),
        typical_chip_seconds=1.5 if interleaved else 0.7,
        max_chip_seconds=MAX_CHIP_SECONDS,
    )
    return Task(spec, lambda context: _benchmark(context, fidelity.name, rate.name, interleaved))


def _benchmark(context: Context, fidelity: str, rate: str, interleaved: bool) -> Rounds:
    if (amplitude := context.inputs["drag_hpi_amplitude"]) > context.max_amplitude:
        reason = (
            f"The gate's amplitude is {amplitude:.3g}, over the {context.max_amplitude:g} limit."
        )
        return Finding("AMPLITUDE_LIMIT", reason, reliability=FitReliability.NO_FIT)
    gate, measure = Pulse.stored(context, "drag_hpi"), settings.readout(context)
    effort, guard = Effort(context, shots=40), FrequencyGuard(context)
    rng = np.random.default_rng(context.seed)
    trials = 2 * math.ceil((settings.number(context, "n_trials") or 0) / 2)
    most = settings.number(context, "max_n_cliffords") or 0

    def probe(plan: Plan) -> Generator[Program, Readings, Look | Finding]:
        # The guess is of the error, and the signal falls to 1/e in half its inverse.
        reach = (0.3 if interleaved else 0.5) / plan.guess
        longest = min(max(reach * (1.5 if plan.wide else 1.0), 8), most)
        lengths = np.repeat(np.round(longest * (_WIDE if plan.wide else _CLOSE)), trials)
        with_x90 = np.zeros(len(lengths), dtype=bool)
        if interleaved:
            lengths, with_x90 = np.tile(lengths, 2), np.append(with_x90, ~with_x90)
        sweep = Sweep((_sequences(gate, lengths, with_x90, rng),), measure)
        readings = yield effort.program(guard.sweep(gate, measure), sweep)

        data = read_contrast(readings, effort.shots)
        fringes, data = data.part(slice(guard.SETTINGS)), data.part(slice(guard.SETTINGS, None))
        if objection := guard.objection(fringes, guard.read(fringes)):
            return objection
        look = _read(lengths, with_x90, data)
        spanned = look.value.value * lengths[lengths > 0].min() < 0.5
        return replace(look, sound=not effort.allow_for(data.residue), in_window=spanned)

    def allowed_error(error: float) -> float:
        return max(_RELATIVE_ERROR * error, _LEAST_ERROR)

    finding, error = yield from refine(probe, _first_plan(context, gate), effort, allowed_error)
    if error is None:
        return finding
    unit = "X90 gate" if interleaved else "Clifford"
    values = {
        fidelity: Estimate(1 - error.value, error.error),
        rate: Estimate(2 * error.value, 2 * error.error),
    }
    reason = f"The error is {error.value:.2e} ± {error.error:.1e} for each {unit}."
    return replace(finding, reason=reason, values=values)


def _first_plan(context: Context, gate: Pulse) -> Plan:
    """Starts from the error that decay alone would give."""
    t1_ns, t2_ns = (settings.lifetime_ns(context, name) for name in ("t1", "t2_echo"))
    if t1_ns and t2_ns:
        return Plan(1.15 * gate.duration_ns * (1 / t1_ns + 2 / t2_ns) / 6, wide=False)
    return Plan(_USUAL_ERROR, wide=True)


def _sequences(
    gate: Pulse, lengths: NDArray[np.float64], with_x90: NDArray[np.bool_], rng: np.random.Generator
) -> Lookup:
    group, endings = clifford_group(), []
    for length, interleave in zip(lengths.astype(int), with_x90, strict=True):
        sequence = rng.integers(len(group.shifts), size=length)
        if interleave:
            sequence = np.column_stack((sequence, np.full(length, group.x90))).ravel()
        home = group.undoing(sequence)
        endings.append([np.append(sequence, last) for last in (home, group.then[home, group.x180])])
    points = zip(*both_ways(len(lengths)), strict=True)
    indices = tuple(endings[setting][int(flip_rad > 0)] for setting, flip_rad in points)
    return Lookup(group.blocks(gate.play()), indices)


def _read(lengths: NDArray[np.float64], with_x90: NDArray[np.bool_], data: Contrast) -> Look:
    """The error of the last kind of sequence, beyond that of any before it."""
    longest = lengths.max()
    x = lengths / longest
    exposures = np.array([x, x * with_x90][: 1 + bool(with_x90.any())])
    count = len(exposures)

    def fit_with(
        bend: bool, starts: NDArray[np.float64] | list[float], sigma: NDArray[np.float64]
    ) -> Fit:
        def basis(*numbers: float) -> list[NDArray[np.float64]]:
            lost = np.asarray(numbers[:count]) @ exposures
            return [np.exp(-(lost ** numbers[count]) if bend else -lost)]

        return fit_separable(basis, data.y, starts, sigma=sigma, lower=[1e-4] * (count + bend))

    fit = fit_with(False, np.outer(np.geomspace(0.1, 300, 9), np.ones(count)), data.sigma)
    # Sequences of one length differ as well, most where half of the signal is left.
    left = fit.basis[0]
    spread = (left * (1 - left)) ** 2
    surplus = (data.y - fit.curve) ** 2 - data.sigma**2
    scatter = max(float(surplus @ spread / (spread @ spread + 1e-12)), 0.0)
    sigma = np.sqrt(data.sigma**2 + scatter * spread)
    fit = fit_with(False, fit.parameters, sigma)

    decay, decay_error = fit.parameters[-1] / longest, fit.errors[-1] / longest
    kinds = {"Reference": ~with_x90, "Interleaved": with_x90}
    whole = ladder_trace("", "Cliffords", np.arange(len(x), dtype=float), data, fit)
    return Look(
        value=Estimate(-math.expm1(-decay) / 2, math.exp(-decay) * decay_error / 2),
        strength=float(np.linalg.norm(fit.curve / data.sigma)),
        misfit=evidence(fit, fit_with(True, [*fit.parameters, 1.0], sigma)),
        r2=fit.r2,
        traces=tuple(
            replace(whole, label=label, x=lengths[own], y=whole.y[own], fit=abs(fit.curve[own]))
            for label, own in kinds.items()
            if own.any()
        ),
    )
