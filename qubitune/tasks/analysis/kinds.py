"""The ten kinds of trace, and the way in to their analyses."""

import cmath
import math
from collections.abc import Callable, Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import ArrayLike

from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.tasks.analysis.amplitude import judge_rabi_amplitude
from qubitune.tasks.analysis.crossing import judge_crossing
from qubitune.tasks.analysis.decay import BENCHMARKING, ECHO, RELAXATION, judge_decay
from qubitune.tasks.analysis.fitting.iq import project
from qubitune.tasks.analysis.fitting.separable import r_squared, weights_from
from qubitune.tasks.analysis.fitting.stacking import Array, Steps, run, run_one
from qubitune.tasks.analysis.fitting.standard_form import (
    FEWEST_POINTS_TO_SPARE_ONE,
    Assessment,
    RawTrace,
)
from qubitune.tasks.analysis.fringe import judge_fringe
from qubitune.tasks.analysis.lines.spectroscopy import judge_qubit_line, judge_resonance
from qubitune.tasks.analysis.readout import judge_readout
from qubitune.tasks.analysis.result import Analysis, FitStatus
from qubitune.tasks.analysis.rows import averaged, without_references

MAX_POINTS = 200_000


class TraceKind(NamedTuple):
    axis: str
    """What `x` is, with its unit."""
    quantity: str
    """The one that is the analysis's value."""
    unit: str
    fewest_points: int
    judge: Callable[[RawTrace], Steps[Assessment] | Assessment]


KINDS = {
    "rabi_time": TraceKind("time_ns", "frequency", "MHz", 9, judge_fringe),
    "ramsey": TraceKind("time_ns", "frequency", "MHz", 9, judge_fringe),
    "t1": TraceKind("time_ns", "decay_time", "us", 5, partial(judge_decay, RELAXATION)),
    "t2_echo": TraceKind("time_ns", "decay_time", "us", 5, partial(judge_decay, ECHO)),
    "rabi_amplitude": TraceKind("amplitude", "pi_amplitude", "", 8, judge_rabi_amplitude),
    "drag": TraceKind("beta", "crossing", "", 5, judge_crossing),
    "qubit_spectroscopy": TraceKind("frequency_ghz", "centre", "GHz", 12, judge_qubit_line),
    "resonator_spectroscopy": TraceKind("frequency_ghz", "centre", "GHz", 12, judge_resonance),
    "readout": TraceKind("prepared", "fidelity", "", 2, judge_readout),
    "rb": TraceKind("n_cliffords", "p", "", 5, partial(judge_decay, BENCHMARKING)),
}


def kind_named(name: str) -> TraceKind:
    if name not in KINDS:
        raise BadInputError([Problem("kind", f"'{name}' is unknown; {suggest(name, KINDS)}")])
    return KINDS[name]


def analyze(
    kind: str, x: ArrayLike, signal: ArrayLike, *, sigma: ArrayLike | None = None
) -> Analysis:
    """Fits and judges one trace. No values in the arrays make it raise; a wrong call does."""
    return run_one(_analysis(kind, x, signal, sigma))


def analyze_many(
    kind: str,
    traces: Iterable[tuple[ArrayLike, ArrayLike] | tuple[ArrayLike, ArrayLike, ArrayLike | None]],
) -> list[Analysis]:
    """`analyze` for each `(x, signal)` or `(x, signal, sigma)`, in order. Their sweeps may
    differ; those of equal length share their array work."""
    return run([_analysis(kind, *trace) for trace in traces])


def _checked(x: ArrayLike, signal: ArrayLike, sigma: ArrayLike | None) -> RawTrace:
    try:
        xs, values = np.array(x, dtype=float), np.asarray(signal, dtype=complex)
        weights = None if sigma is None else weights_from(sigma, xs.size)
    except (TypeError, ValueError) as error:
        raise BadInputError(f"x, signal and sigma must be numbers of one length: {error}") from None
    if xs.ndim != 1 or values.shape != xs.shape:
        shapes = f"{xs.shape} and {values.shape}"
        raise BadInputError(f"x and signal must be flat and of one length, not {shapes}")
    if len(xs) > MAX_POINTS:
        raise BadInputError(f"{len(xs):,} points are more than the limit of {MAX_POINTS:,}")
    if not (cmath.isfinite(np.vdot(xs, values)) and not np.count_nonzero(xs[1:] < xs[:-1])):
        kept = np.flatnonzero(np.isfinite(xs) & np.isfinite(values))
        kept = kept[np.argsort(xs[kept], kind="stable")]
        xs, values = xs[kept], values[kept]
        weights = None if weights is None else weights[kept]
    if weights is None or not len(xs) or not np.any(np.asarray(sigma) > 0):
        return RawTrace(xs, values, np.ones(len(xs)))
    most = float(weights.max())
    return RawTrace(xs, values, weights / most, 1 / most)


def _analysis(
    name: str, x: ArrayLike, signal: ArrayLike, sigma: ArrayLike | None = None
) -> Steps[Analysis]:
    kind, trace = kind_named(name), _checked(x, signal, sigma)
    distinct = 1 + np.count_nonzero(trace.x[1:] != trace.x[:-1])
    if distinct < kind.fewest_points:
        reason = f"At least {kind.fewest_points} different swept values, with data, are needed."
        return _assemble(name, trace, Assessment(FitStatus.TOO_FEW_POINTS, reason))
    if not np.count_nonzero(trace.signal != trace.signal[0]):
        return _assemble(name, trace, Assessment(FitStatus.NO_SIGNAL, "The signal never changes."))
    # The scatter between shots, or between random sequences, is part of what is measured.
    if distinct < len(trace.x) and name not in ("readout", "rb"):
        trace = averaged(trace)
    if kind.axis in ("time_ns", "n_cliffords", "amplitude"):
        trace = without_references(trace, kind.fewest_points)
    try:
        judgement = yield from _judged(kind, trace)
        if (suspect := _overlooked_glitch(judgement)) is not None:
            second = yield from _judged(kind, trace.without(suspect))
            judgement = second if second.status is FitStatus.SUCCESS else judgement
    except (ArithmeticError, ValueError):
        # Python's floats raise where numpy's overflow, which takes values like 1e300.
        judgement = Assessment(FitStatus.POOR_FIT, "The numbers are too extreme to fit.")
    return _assemble(name, trace, judgement)


def _judged(kind: TraceKind, trace: RawTrace) -> Steps[Assessment]:
    outcome = kind.judge(trace)
    return outcome if isinstance(outcome, Assessment) else (yield from outcome)


def _overlooked_glitch(judgement: Assessment) -> int | None:
    """A fit can bend to a large glitch, as to a very fast decay, and so hide it. After a refusal,
    this is the one point that stands far further from its neighbours than any other."""
    sweep = judgement.sweep
    if judgement.status is FitStatus.SUCCESS or judgement.lines or sweep is None:
        return None
    signal = sweep.trace.signal
    steps = np.abs(signal[1:] - signal[:-1])
    apart = np.minimum(np.concatenate((steps[:1], steps)), np.concatenate((steps, steps[-1:])))
    # Where the second point is the glitch, the first is as far from its only neighbour.
    apart[[0, -1]] -= apart[[1, -2]]
    worst = int(apart.argmax())
    largest, apart[worst] = apart[worst], 0.0
    is_new = sweep.trace.weights[worst] > 0 and len(signal) >= FEWEST_POINTS_TO_SPARE_ONE
    return worst if is_new and largest > 1.7 * apart.max() else None


def _assemble(name: str, trace: RawTrace, judgement: Assessment) -> Analysis:
    """The one place where results leave, so the one that keeps them finite."""
    kind, sweep, fit = KINDS[name], judgement.sweep, judgement.fit
    curve, noise, r2 = None, 0.0, 0.0
    if judgement.shown is not None:
        y, curve, noise = judgement.shown
    elif sweep is not None:
        y = sweep.in_signal(sweep.y)
        noise = sweep.scale * math.sqrt(abs(fit.variance if fit else sweep.energy / len(y)))
        curve = None if fit is None else sweep.in_signal(fit.curve)
    else:
        y = project(trace.signal if trace.signal.imag.any() else trace.signal.real).y
    if sweep is not None and fit is not None and sweep.energy > fit.rss:
        r2 = 1 - fit.rss / sweep.energy
    elif name == "readout" and "separation" in judgement.quantities:
        r2 = 1 - 1 / (1 + min(judgement.quantities["separation"].value, 1e9) ** 2 / 4)
    elif fit is None and curve is not None:
        r2 = r_squared(y, np.ones(len(y)), float((y - curve) @ (y - curve)))
    if not np.isfinite(y if curve is None else y + curve).all():
        y, curve = np.nan_to_num(y), None
    quantities = {
        key: quantity
        for key, quantity in judgement.quantities.items()
        if math.isfinite(quantity.value + quantity.error)
    }
    status, reason, main = judgement.status, judgement.reason, quantities.get(kind.quantity)
    if status is FitStatus.SUCCESS and main is None:
        status, reason, quantities = FitStatus.POOR_FIT, "The fit did not settle.", {}
    accepted = main if status is FitStatus.SUCCESS else None
    suggested = judgement.suggested_range
    glitches = sweep.trace.glitches if sweep else ()
    if trace.references:
        reason += f" The last {trace.references} points are left out, as references."
    caveat = judgement.caveat if accepted else ""
    noise = noise if math.isfinite(noise) else 0.0
    return Analysis(
        name,
        status,
        f"{reason} {caveat}" if caveat else reason,
        None if accepted is None else accepted.value,
        None if accepted is None else accepted.error,
        kind.unit,
        trace.x,
        y,
        curve,
        quantities,
        r2 if math.isfinite(r2) else 0.0,
        noise,
        suggested if suggested and math.isfinite(sum(suggested)) else None,
        tuple(line for line in judgement.lines if math.isfinite(sum(line))),
        trace.x[sorted(glitches)] if glitches else trace.x[:0],
        None if curve is None or judgement.model is None else partial(_at, judgement.model),
        noise / (trace.weights + (trace.weights == 0)),
        caveat,
        trace.signal,
    )


def _at(model: Callable[[Array], Array], x: ArrayLike) -> Array:
    places = np.asarray(x, dtype=float)
    with np.errstate(all="ignore"):
        return model(places.ravel()).reshape(places.shape)
