"""Randomized benchmarking of the DRAG π/2 gate, plain or interleaved.

Each random sequence is closed once to the ground state and once to the excited state. The
difference decays as `A p^n` with no offset, so the lengths can stay near `1 / (1 - p)`.

Sequence: n random Cliffords, and the one that undoes them (`clifford.py`).
Model: `A p^n`; the error of a Clifford is `(1 - p) / 2`.
Accepted if: the qubit is within 100 kHz, the decay does not bend, and the error is known to 6.5 %
    or 2e-5.
"""

import math
from collections.abc import Generator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Lookup, Program, Readings, Sweep
from qubitune.model import parameters as p
from qubitune.model.crosstalk import Sensitivity
from qubitune.model.statuses import FitReliability
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.model.values.dependence import BENCHMARKED_GATE
from qubitune.tasks.analysis import Fit, evidence, fit_separable, models
from qubitune.tasks.analysis.fitting.separable import r_squared
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.clifford import clifford_group
from qubitune.tasks.routines.contrast import Contrast, both_ways, measure_contrast
from qubitune.tasks.routines.decays.refinement import RoundResult, Window, refine
from qubitune.tasks.routines.ladder import FrequencyGuard, contrast_trace
from qubitune.tasks.routines.noise import errors_of, excess_sigmas
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.routines.scatter import Aim
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace

# Lengths in units of the longest. Neighbours are alike, so that what one leaves the next cancels.
# None is zero: the shots in which a warm neighbour detunes the qubit are lost within a few gates.
_CLOSE = np.array([0.9, 1.0, 0.95, 0.5, 0.06, 0.06])
_WIDE = np.array([0.4, 1.0, 0.12, 0.03, 0.0, 0.2])
# Sequences that still differ then have a coherent error, which more would not average.
_MOST_TRIALS = 36
_FIRST_SHOTS, _SHOTS_OF_ALL_ROUNDS = 52, 150
# Without rests they take less time than a second round would to load, and nearly always do.
_RESTLESS_SHOTS = 160
# Of a shared scale. With a usual gate that makes 1400 Cliffords, which serve any error up to 9e-4.
_SHARED_SHARE, _SHARED_RATIO = 0.7, 4.0
# Too short a sweep loses more than too long a one, whose middle length stands in.
_RATHER_LONGER = 1.25
# Leaves room to spare, also for the Clifford that closes a sequence.
_SHARE_OF_AN_UPLOAD = 0.7
# Of a good transmon gate, for a first look without lifetimes.
_USUAL_ERROR = 3e-4
# One sigma, which keeps the error within the larger of 50 % and 1e-4. Warm neighbours take up to
# 12 % of that, and the share is of the value found, which is the larger if it errs upwards.
_RELATIVE_ERROR = math.log(1.5 / 1.12) / 4.5
_LEAST_ERROR = 2e-5
_RELATIVE_LIMIT, _LEAST_LIMIT = 0.5 - 0.12, 9e-5


def benchmarking_task(
    name: str, fidelity: p.Parameter, rate: p.Parameter, interleaved: bool
) -> Task:
    spec = TaskSpec(
        name=name,
        inputs=(
            *BENCHMARKED_GATE,
            Input(parameter=p.DRAG_HPI_LENGTH, tolerance=0.0),
            *settings.envelope_inputs("drag_hpi"),
            *settings.READOUT_INPUTS,
            settings.T1_HINT,
            settings.T1_SCATTER_HINT,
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
            *settings.SHOT_PARAMETERS,
            settings.RESTLESS,
        ),
        typical_chip_seconds=0.8 if interleaved else 0.4,
        typical_rounds=1.1,
        max_chip_seconds=MAX_CHIP_SECONDS,
    )
    task = Task(spec, lambda context: benchmark(context, fidelity.name, rate.name, interleaved))
    return naming_rounds(task, "new sequences in each, and more of them if they differed")


def benchmark(
    context: Context, fidelity: str, rate: str, interleaved: bool, checks_frequency: bool = True
) -> Rounds:
    if (amplitude := context.inputs["drag_hpi_amplitude"]) > context.max_amplitude:
        reason = (
            f"The gate's amplitude is {amplitude:.3g}, over the {context.max_amplitude:g} limit."
        )
        return Finding("AMPLITUDE_LIMIT", reason, reliability=FitReliability.NO_FIT)
    gate, measure = GatePulse.stored(context, "drag_hpi"), settings.readout(context)
    # Each round uploads new sequences. Where that is slow, the first aims to be the only one.
    shots = _SHOTS_OF_ALL_ROUNDS if context.capabilities.pulse_seconds else _FIRST_SHOTS
    budget, guard = (
        ShotBudget(context, shots, sensitivity=Sensitivity.GATE),
        FrequencyGuard(context),
    )
    budget.start_restless_with(_RESTLESS_SHOTS)
    rng = np.random.default_rng(context.seed)
    trials = 2 * math.ceil((settings.number(context, "n_trials") or 0) / 2)
    first, kinds = _first_window(context, gate), 1 + interleaved
    # A Clifford is one pulse on average, and a sequence must fit one upload.
    fitting = _SHARE_OF_AN_UPLOAD * (context.capabilities.upload_pulses or math.inf) / kinds
    most = min(settings.number(context, "max_n_cliffords") or 0, fitting)

    def reach(window: Window) -> float:
        """The guess is of the error, and the signal falls to 1/e in half its inverse."""
        return (0.3 if interleaved else 0.5) / max(window.guess, _LEAST_ERROR)

    points, fallen = 2 * kinds * trials * len(_CLOSE), min(most / reach(first), 1.0)
    pulses = points * _CLOSE.mean() * fallen * reach(first) * (1 + interleaved / 2)
    share = budget.shorten(points, pulses, lambda x: (x * np.exp(-fallen * x)) ** 2)

    def probe(window: Window) -> Generator[Program, Readings, RoundResult | Finding]:
        nonlocal trials
        longest = share * min(reach(window) * (1.5 if window.wide else 1.0), most)
        if context.may_join and budget.is_restless:
            longest = min(_shared_length(context, gate, longest), most)
        longest = max(longest, 8)
        lengths = np.repeat(np.round(longest * (_WIDE if window.wide else _CLOSE)), trials)
        with_x90 = np.zeros(len(lengths), dtype=bool)
        if interleaved:
            lengths, with_x90 = np.tile(lengths, 2), np.append(with_x90, ~with_x90)
        sweep = Sweep((_sequences(gate, lengths, with_x90, rng),), measure)
        data = yield from measure_contrast(budget, guard.sweep(gate, measure), sweep)
        fringes, data = data.part(slice(guard.settings)), data.part(slice(guard.settings, None))
        if checks_frequency and (objection := guard.objection(guard.read(fringes))):
            return (yield from probe(window)) if budget.rest_again() else objection
        seen, sequences_differ = _read(lengths, with_x90, data)
        if sequences_differ and trials <= _MOST_TRIALS / 3:
            trials *= 3
            budget.spread_over(3)
        # If the shortest sequences have lost the signal, the fit is only a lower bound.
        lost = 2 * seen.value.value * lengths[lengths > lengths.min()].min() > 1.5
        if budget.allow_for(data.residue) or lost:
            return replace(
                seen, instead=Window(min(seen.value.value, 30 * window.guess), wide=True)
            )
        return seen

    def aim(error: float) -> Aim:
        allowed = max(_RELATIVE_ERROR * error, _LEAST_ERROR)
        scatter = settings.scatter_from_t1(context) * error
        return Aim(allowed / budget.precision, max(_RELATIVE_LIMIT * error, _LEAST_LIMIT), scatter)

    finding, rounds = yield from refine(
        probe, first, budget, aim, "an error of {0.value:.1e} ± {0.error:.0e}".format
    )
    if rounds is None:
        return finding
    error = rounds.mean
    unit = "X90 gate" if interleaved else "Clifford"
    values = {
        fidelity: Estimate(1 - error.value, error.error),
        rate: Estimate(2 * error.value, 2 * error.error),
    }
    reason = f"The error is {error.value:.2e} ± {error.error:.1e} for each {unit}."
    return replace(finding, reason=reason, values=values)


def _shared_length(context: Context, gate: GatePulse, best: float) -> float:
    clifford_ns = gate.duration_ns / _SHARED_SHARE
    scale_ns = settings.shared_ns(context, _RATHER_LONGER * best * clifford_ns, _SHARED_RATIO)
    return scale_ns / clifford_ns


def _first_window(context: Context, gate: GatePulse) -> Window:
    """Starts from the error that decay alone would give."""
    t1_ns, t2_ns = (settings.lifetime_ns(context, name) for name in ("t1", "t2_echo"))
    if t1_ns and t2_ns:
        return Window(1.15 * gate.duration_ns * (1 / t1_ns + 2 / t2_ns) / 6, wide=False)
    return Window(_USUAL_ERROR, wide=True)


def _sequences(
    gate: GatePulse,
    lengths: NDArray[np.float64],
    with_x90: NDArray[np.bool_],
    rng: np.random.Generator,
) -> Lookup:
    group, endings = clifford_group(), []
    for length, interleave in zip(lengths.astype(int), with_x90, strict=True):
        sequence = group.draw(length, rng)
        if interleave:
            sequence = np.column_stack((sequence, np.full(length, group.x90))).ravel()
        home = group.undoing(sequence)
        # In bytes, since every qubit of a joined chip holds its sequences at once.
        lasts = home, group.then[home, group.x180]
        endings.append([np.append(sequence, last).astype(np.int8) for last in lasts])
    points = zip(*both_ways(len(lengths)), strict=True)
    indices = tuple(endings[setting][int(flip_rad > 0)] for setting, flip_rad in points)
    return Lookup(group.blocks(gate.play()), indices)


def _read(
    lengths: NDArray[np.float64], with_x90: NDArray[np.bool_], data: Contrast
) -> tuple[RoundResult, bool]:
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
            return [models.decay(lost, numbers[count] if bend else 1.0)]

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

    def kind_trace(kind: int) -> Trace:
        label, rate = ("Reference", "Interleaved")[kind], sum(fit.parameters[: kind + 1]) / longest
        shown, own = data._replace(sigma=sigma), 1.0 * (with_x90 == kind)
        trace = contrast_trace(
            label, "Cliffords", lengths, shown, fit, lambda n: models.decay(rate * n), own
        )
        return replace(trace, panel="Random sequences", log_y=True)

    seen = RoundResult(
        value=Estimate(-math.expm1(-decay) / 2, math.exp(-decay) * decay_error / 2),
        strength=float(np.linalg.norm(fit.curve / data.sigma)),
        misfit=evidence(fit, fit_with(True, [*fit.parameters, 1.0], sigma)),
        r2=_r2_of_means(lengths + 0.5 * with_x90, data.y, fit.curve),
        traces=tuple(map(kind_trace, range(count))),
    )
    return seen, bool(np.mean(sigma**2) > 1.5 * np.mean(data.sigma**2))


def _r2_of_means(
    groups: NDArray[np.float64], y: NDArray[np.float64], curve: NDArray[np.float64]
) -> float:
    """Over the mean of each length's sequences, as benchmarking curves are judged."""
    _, member, counts = np.unique(groups, return_inverse=True, return_counts=True)
    means, model = (np.bincount(member, each) / counts for each in (y, curve))
    return r_squared(means, np.sqrt(counts), float(counts @ (means - model) ** 2))
