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
from qubitune.tasks.analysis import Fit, evidence, fit_separable
from qubitune.tasks.analysis.fitting.separable import r_squared
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.clifford import clifford_group
from qubitune.tasks.routines.contrast import Contrast, both_ways, read_contrast
from qubitune.tasks.routines.effort import MAX_CHIP_SECONDS, Effort
from qubitune.tasks.routines.ladder import FrequencyGuard, contrast_trace
from qubitune.tasks.routines.noise import errors_of, excess_sigmas
from qubitune.tasks.routines.pulses import Pulse
from qubitune.tasks.routines.refinement import Aim, Look, refine
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task

# Lengths in units of the longest. Neighbours are alike, so that what one leaves the next cancels.
_CLOSE = np.array([0.9, 1.0, 0.95, 0.5, 0.0, 0.0])
_WIDE = np.array([0.4, 1.0, 0.12, 0.03, 0.0, 0.2])
_MOST_TRIALS = 36
_SHARE_OF_AN_UPLOAD = 0.8
_USUAL_ERROR = 3e-4
# One sigma: it keeps the error within the larger of 50 % and 1e-4 at 4.5 sigma or more.
_RELATIVE_ERROR = 0.085
_LEAST_ERROR = 2e-5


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
            *settings.envelope_inputs("drag_hpi"),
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
                description="Random sequences at each length, at first; rounded up to even.",
                default=4,
                minimum=2,
                maximum=100,
            ),
            *settings.EFFORT_PARAMETERS,
        ),
        typical_chip_seconds=1.5 if interleaved else 0.9,
        typical_rounds=1.5,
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
    effort, guard = Effort(context, shots=52), FrequencyGuard(context)
    rng = np.random.default_rng(context.seed)
    trials = 2 * math.ceil((settings.number(context, "n_trials") or 0) / 2)
    first, kinds = _first_aim(context, gate), 1 + interleaved
    # A Clifford is one pulse on average, and a sequence must fit one upload.
    fitting = _SHARE_OF_AN_UPLOAD * (context.capabilities.upload_pulses or math.inf) / kinds
    most = min(settings.number(context, "max_n_cliffords") or 0, fitting)

    def reach(aim: Aim) -> float:
        """The guess is of the error, and the signal falls to 1/e in half its inverse."""
        return (0.3 if interleaved else 0.5) / max(aim.guess, _LEAST_ERROR)

    points, fallen = 2 * kinds * trials * len(_CLOSE), min(most / reach(first), 1.0)
    pulses = points * _CLOSE.mean() * fallen * reach(first) * (1 + interleaved / 2)
    share = effort.shorten(points, pulses, lambda x: (x * np.exp(-fallen * x)) ** 2)

    def probe(aim: Aim) -> Generator[Program, Readings, Look | Finding]:
        nonlocal trials
        longest = max(share * min(reach(aim) * (1.5 if aim.wide else 1.0), most), 8)
        lengths = np.repeat(np.round(longest * (_WIDE if aim.wide else _CLOSE)), trials)
        with_x90 = np.zeros(len(lengths), dtype=bool)
        if interleaved:
            lengths, with_x90 = np.tile(lengths, 2), np.append(with_x90, ~with_x90)
        sweep = Sweep((_sequences(gate, lengths, with_x90, rng),), measure)
        readings = yield effort.program(guard.sweep(gate, measure), sweep)

        data = read_contrast(readings, effort)
        fringes, data = data.part(slice(guard.settings)), data.part(slice(guard.settings, None))
        if objection := guard.objection(guard.read(fringes)):
            return objection
        look, sequences_differ = _read(lengths, with_x90, data)
        if sequences_differ and trials <= _MOST_TRIALS / 3:
            trials *= 3
            effort.spread_over(3)
        # If the shortest sequences have lost the signal, the fit is only a lower bound.
        lost = 2 * look.value.value * lengths[lengths > 0].min() > 1.5
        if effort.allow_for(data.residue) or lost:
            return replace(look, instead=Aim(min(look.value.value, 30 * aim.guess), wide=True))
        return look

    def allowed_error(error: float) -> float:
        return max(_RELATIVE_ERROR * error, _LEAST_ERROR)

    finding, error = yield from refine(probe, first, effort, allowed_error)
    if error is None:
        return finding
    unit = "X90 gate" if interleaved else "Clifford"
    values = {
        fidelity: Estimate(1 - error.value, error.error),
        rate: Estimate(2 * error.value, 2 * error.error),
    }
    reason = f"The error is {error.value:.2e} ± {error.error:.1e} for each {unit}."
    return replace(finding, reason=reason, values=values)


def _first_aim(context: Context, gate: Pulse) -> Aim:
    """Starts from the error that decay alone would give."""
    t1_ns, t2_ns = (settings.lifetime_ns(context, name) for name in ("t1", "t2_echo"))
    if t1_ns and t2_ns:
        return Aim(1.15 * gate.duration_ns * (1 / t1_ns + 2 / t2_ns) / 6, wide=False)
    return Aim(_USUAL_ERROR, wide=True)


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


def _read(
    lengths: NDArray[np.float64], with_x90: NDArray[np.bool_], data: Contrast
) -> tuple[Look, bool]:
    """The error of the last kind of sequence, beyond that of any before it, and whether
    the sequences of one length differ by more than their shots do."""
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
    beyond_chance = excess_sigmas(fit.rss, fit.dof) > 1.5
    scatter = max(float(surplus @ spread / (spread @ spread + 1e-12)), 0.0) * beyond_chance
    sigma = np.sqrt(data.sigma**2 + scatter * spread)
    fit = fit_with(False, fit.parameters, sigma)

    decay, decay_error = fit.parameters[-1] / longest, errors_of(fit)[-1] / longest
    kinds = {"Reference": ~with_x90, "Interleaved": with_x90}
    look = Look(
        value=Estimate(-math.expm1(-decay) / 2, math.exp(-decay) * decay_error / 2),
        strength=float(np.linalg.norm(fit.curve / data.sigma)),
        misfit=evidence(fit, fit_with(True, [*fit.parameters, 1.0], sigma)),
        r2=_r2_of_means(lengths + 0.5 * with_x90, data.y, fit.curve),
        traces=tuple(
            contrast_trace(label, "Cliffords", lengths, data, fit, 1.0 * own)
            for label, own in kinds.items()
            if own.any()
        ),
    )
    return look, bool(np.mean(sigma**2) > 1.5 * np.mean(data.sigma**2))


def _r2_of_means(
    groups: NDArray[np.float64], y: NDArray[np.float64], curve: NDArray[np.float64]
) -> float:
    """Over the mean of each length's sequences, as benchmarking curves are judged."""
    _, member, counts = np.unique(groups, return_inverse=True, return_counts=True)
    means, model = (np.bincount(member, each) / counts for each in (y, curve))
    return r_squared(means, np.sqrt(counts), float(counts @ (means - model) ** 2))
