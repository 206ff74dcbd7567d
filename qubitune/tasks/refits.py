"""Fits a measurement's recorded traces, for when today's task cannot read its rounds.

Traces are already projected and scaled, by the code of their day, and hold no pulse's settings.
So they give a time, a rate or an error, but no frequency of a qubit and no amplitude of a gate.
"""

import math
from collections.abc import Callable, Mapping, Sequence
from dataclasses import replace
from functools import partial
from typing import NamedTuple

import numpy as np

from qubitune.model.parameters import PARAMETERS
from qubitune.model.session.result import Measured, TaskResult
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.tasks.analysis import Fit, FitStatus, Quantity, evidence, fit_separable, models
from qubitune.tasks.analysis.models import Array
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, misfit
from qubitune.tasks.task import Estimate, Evidence, Finding, Trace

# A value under three of its sigmas from zero is only a bound.
_MOST_ERROR = 1 / 3
# Of T2* in lengths of the sweep, and of the fringes that a trace shows, in turns.
_DECAYS_TO_TRY, _TURNS_TO_TRY = (0.15, 0.5, 1.5), np.linspace(-3.5, 3.5, 56)
# A step turns a usual sweep by a sixth of a period.
_RATES_TO_TRY_MHZ, _DETUNINGS_TO_TRY_MHZ = np.arange(1.0, 60, 0.25), (-3.0, -1.0, 1.0, 3.0)

Recorded = Mapping[str, Measured]


class _Refitted(NamedTuple):
    fit: Fit
    traces: tuple[Trace, ...]
    values: dict[str, Estimate]
    """The first is judged by its relative error."""


def refit_traces(task: str, traces: Sequence[Evidence], recorded: TaskResult) -> Finding | None:
    """None if they do not hold what the task measures."""
    labels, fitter = _FITTERS.get(task, ((), None))
    own = [_plain(t) for t in traces if isinstance(t, Trace) and t.label.startswith(labels)]
    if not (fitter and own) or (task == "CheckRamsey" and _lacks_t2_star(recorded)):
        return None
    seen = f"They cannot overturn what the task saw: {recorded.reason}"
    if recorded.reliability is FitReliability.NO_FIT:
        return Finding(recorded.status, seen, reliability=recorded.reliability, traces=(*traces,))
    fit, fitted, values = fitter(own, recorded.values)
    finding = Finding(SUCCESS, "", r2=fit.r2, traces=fitted, reliability=FitReliability.UNRELIABLE)
    name, (value, error) = next(iter(values.items()))
    rough = f"They suggest {name} {Quantity(value, error, PARAMETERS[name].unit)}."
    if own[0].sigma is not None and misfit(fit) > MISFIT_SIGMAS:
        finding = replace(finding, status=FitStatus.POOR_FIT, reason="The model misses them.")
    elif not error < _MOST_ERROR * abs(value):
        finding = replace(finding, status=FitStatus.LOW_SNR, reason="They fix no value.")
    if recorded.status != SUCCESS:
        return replace(finding, status=recorded.status, reason=f"{finding.reason or rough} {seen}")
    if finding.status != SUCCESS:
        return finding
    # Their scale is itself fitted, and a qubit changes between jobs. The task allowed for both.
    least = {name: each.error for name, each in recorded.values.items()}
    values = {n: Estimate(v, max(e, least.get(n, 0.0))) for n, (v, e) in values.items()}
    return replace(finding, values=values, reliability=FitReliability.RELIABLE)


def _lacks_t2_star(recorded: TaskResult) -> bool:
    return recorded.status == SUCCESS and "t2_star" not in recorded.values


def _plain(trace: Trace) -> Trace:
    """Less what each shot left to the next, where that was recorded."""
    if not (trace.corrected and trace.model and trace.fit is not None):
        return trace
    return replace(trace, y=trace.y - trace.fit + trace.model(trace.x), corrected=False)


def _fit_together(
    traces: Sequence[Trace],
    basis: Callable[..., Sequence[Array]],
    starts: Sequence[Sequence[float]],
) -> tuple[Fit, tuple[Trace, ...]]:
    """`basis(index, x, *parameters)` gives the functions for one trace; all share coefficients."""

    def joined(*parameters: float) -> list[Array]:
        return list(np.hstack([basis(at, each.x, *parameters) for at, each in enumerate(traces)]))

    def model(at: int, x: Array) -> Array:
        return np.asarray(np.dot(fit.coefficients, basis(at, x, *fit.parameters)))

    y, sigma = np.hstack([each.y for each in traces]), None
    with np.errstate(all="ignore"):
        if traces[0].sigma is not None:
            sigma = np.hstack([each.sigma + 0 * each.y for each in traces])  # type: ignore[operator]
        fit = fit_separable(joined, y, starts, sigma=sigma)
    return fit, tuple(
        replace(
            each,
            fit=model(at, each.x),
            model=partial(model, at),
            sigma=fit.variance**0.5 if sigma is None else each.sigma,
        )
        for at, each in enumerate(traces)
    )


def _lifetime(name: str, traces: Sequence[Trace], _: Recorded) -> _Refitted:
    """Each round has its own height. An echo may be stretched, as the task allows."""

    def basis(at: int, x: Array, log_ns: float, power: float = 1.0) -> list[Array]:
        return list(np.outer(np.eye(len(traces))[at], models.decay(x / np.exp(log_ns), power)))

    longest = math.log(max(traces[0].x.max(), 1.0))
    fit, fitted = _fit_together(traces, basis, [[longest + step] for step in range(-4, 3)])
    if name == "t2_echo":
        bent = _fit_together(traces, basis, [[*fit.parameters, 1.0]])
        fit, fitted = bent if evidence(fit, bent[0]) > 3.5 else (fit, fitted)
    return _Refitted(fit, fitted, {name: _in_us(fit)})


def _in_us(fit: Fit) -> Estimate:
    value = math.exp(min(fit.parameters[0], 50.0)) / 1e3
    return Estimate(value, value * fit.errors[0])


def _t2_star(traces: Sequence[Trace], _: Recorded) -> _Refitted:
    """The last two are both quadratures of the clearest round."""
    longest_ns = max(traces[-1].x.max(), 1.0)

    def basis(at: int, x: Array, log_ns: float, turns: float, shape: float) -> list[Array]:
        # From exponential to Gaussian, and a little beyond either.
        power = 1.5 + 0.75 * math.tanh(shape)
        wave = models.fringe(2 * np.pi * turns * x / longest_ns, x / np.exp(log_ns), power)
        return [(wave / 1j**at).real, (1j * wave / 1j**at).real]

    starts = [[math.log(d * longest_ns), t, -0.3] for d in _DECAYS_TO_TRY for t in _TURNS_TO_TRY]
    fit, fitted = _fit_together(traces[-2:], basis, starts)
    return _Refitted(fit, fitted, {"t2_star": _in_us(fit)})


def _rabi(traces: Sequence[Trace], recorded: Recorded) -> _Refitted:
    offsets_mhz = [float(each.label.split()[1]) for each in traces]

    def basis(at: int, x: Array, rate: float, detuning: float, decay: float) -> list[Array]:
        return [x**0, models.rabi(rate, np.array(detuning - offsets_mhz[at]), x / 1e3, decay)]

    starts = [[rate, off, 0.1] for rate in _RATES_TO_TRY_MHZ for off in _DETUNINGS_TO_TRY_MHZ]
    fit, fitted = _fit_together(traces, basis, starts)
    rate = Estimate(abs(fit.parameters[0]), fit.errors[0])
    values = {"rabi_frequency": rate}
    if recorded.keys() >= {"rabi_frequency", "control_amplitude"}:
        # Their product says which amplitude was played.
        played = recorded["control_amplitude"].value * recorded["rabi_frequency"].value
        amplitude = played / rate.value
        values["control_amplitude"] = Estimate(amplitude, amplitude * rate.error / rate.value)
    return _Refitted(fit, fitted, values)


def _benchmark(rate: str, fidelity: str, traces: Sequence[Trace], _: Recorded) -> _Refitted:
    """The error of the last kind of sequence, beyond that of any before it."""
    interleaved = [each.label.startswith("Interleaved") for each in traces]
    longest = max(max(each.x.max() for each in traces), 1.0)

    def basis(at: int, x: Array, *decays: float) -> list[Array]:
        return [models.decay(sum(decays[: 1 + interleaved[at]]) * x / longest)]

    starts = [[decay] * (1 + any(interleaved)) for decay in np.geomspace(0.1, 300, 9)]
    fit, fitted = _fit_together(traces, basis, starts)
    decay, error = fit.parameters[-1] / longest, fit.errors[-1] / longest
    lost = Estimate(-math.expm1(-decay), math.exp(-decay) * error)
    values = {rate: lost, fidelity: Estimate(1 - lost.value / 2, lost.error / 2)}
    return _Refitted(fit, fitted, values)


# Of each task: how the labels of its traces begin, in any format, and their fit.
_FITTERS: dict[str, tuple[tuple[str, ...], Callable[..., _Refitted] | None]] = {
    "CheckT1": (("Relaxation", "Excited population"), partial(_lifetime, "t1")),
    "CheckT2Echo": (("Echo",), partial(_lifetime, "t2_echo")),
    "CheckRamsey": (("In phase", "Quadrature"), _t2_star),
    "CheckRabi": (("Drive ",), _rabi),
    "RandomizedBenchmarking": (
        ("Reference",),
        partial(_benchmark, "depolarizing_rate", "average_gate_fidelity"),
    ),
    "X90InterleavedRandomizedBenchmarking": (
        ("Reference", "Interleaved"),
        partial(_benchmark, "x90_depolarizing_rate", "x90_gate_fidelity"),
    ),
}
