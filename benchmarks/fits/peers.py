"""Qibocal's and Qubex's own fit code, given each trace in the form that suits it best.

Each adapter prepares the trace, untimed, and returns the call to time. That call gives the value,
or None for a refusal. Qibocal has no gate, so it refuses only by failing; Qubex's fits must reach
an R² of 0.7.
"""

import logging
from collections.abc import Callable
from types import SimpleNamespace
from typing import Any

import numpy as np
from qibocal.fitting.classifier.qubit_fit import QubitFit
from qibocal.protocols.coherence.utils import exponential_fit
from qibocal.protocols.drag.drag_simple import _fit as fit_drag
from qibocal.protocols.rabi import amplitude_signal, length_signal
from qibocal.protocols.ramsey.processing import fitting as fit_fringe
from qibocal.protocols.randomized_benchmarking.fitting import fit_exp1B_func
from qibocal.protocols.utils import lorentzian_fit
from qubex.analysis import fitting
from qubex.measurement.classifiers.state_classifier_gmm import StateClassifierGMM

from benchmarks.fits.traces import Array, Case

Call = Callable[[], float | None]
MIN_R2 = 0.7
logging.disable(logging.CRITICAL)


def _real(case: Case) -> Array:
    """Projected on the best axis, and scaled from 0 to 1. A decay falls, and a line rises."""
    y = case.signal
    if case.kind == "resonator_spectroscopy":
        y = np.abs(y)
    elif np.iscomplexobj(y):
        y = y - y.mean()
        y = (y * np.exp(-0.5j * np.angle((y * y).sum()))).real
    y = (y - y.min()) / np.ptp(y)
    if case.kind.endswith("spectroscopy"):
        return y if np.median(y) < 0.5 else 1 - y
    if case.kind == "rabi_amplitude":
        return y if y[np.abs(case.x).argmin()] < 0.5 else 1 - y
    return y if y[: max(len(y) // 8, 1)].mean() > y.mean() else 1 - y


def _survival(case: Case) -> Array:
    y = case.signal
    is_probability = not np.iscomplexobj(y) and y.min() >= 0 and y.max() <= 1.05
    return y if is_probability else 0.5 + 0.5 * _real(case)


class _OneQubit(dict[Any, Any]):
    """Stands for Qibocal's container of acquired data."""

    qubits, durations, amplitudes, rx90 = (0,), {}, {}, False


def qibocal(case: Case) -> Call:
    kind, x, y = case.kind, case.x, _real(case)
    data = _OneQubit({0: SimpleNamespace(wait=x, amp=x, length=x, freq=x * 1e9, signal=y)})
    if kind == "ramsey":
        return lambda: fit_fringe(x, y)[0][2] * 500 / np.pi
    if kind == "rabi_time":
        return lambda: 1e3 / length_signal._fit(data).fitted_parameters[0][2]
    if kind == "rabi_amplitude":
        return lambda: amplitude_signal._fit(data).amplitude[0]
    if kind in ("t1", "t2_echo"):
        return lambda: exponential_fit(data)[0][0][0] / 1e3
    if kind == "rb":
        survival = _survival(case)
        return lambda: fit_exp1B_func(x, survival, bounds=[0, 1])[0][1] or None
    if kind == "drag":
        for name, sign in (("YpX9", 0.5), ("XpY9", -0.5)):
            data[0, name] = {"beta": x, "prob": 0.5 + sign * case.signal, "error": np.ones(len(x))}
        return lambda: fit_drag(data).betas[0]
    if kind == "readout":
        points = np.column_stack((case.signal.real, case.signal.imag))

        def classify() -> float | None:
            model = QubitFit()
            model.fit(points, x)
            return (1 + model.fidelity) / 2

        return classify
    return lambda: lorentzian_fit(data[0], "2D", "qubit")[0] / 1e9


def _gated(result: Any, value: Callable[[Any], float]) -> float | None:
    return value(result) if result["r2"] > MIN_R2 else None


def qubex(case: Case) -> Call:
    kind, x, y = case.kind, case.x, _real(case)
    common = {"target": "Q", "plot": False}
    if kind == "ramsey":
        guesses = {"amplitude_est": 1.0, "offset_est": 0.0}
        return lambda: _gated(
            fitting.fit_ramsey(times=x, data=2 * y - 1, **guesses, **common),
            lambda fit: fit["f"] * 1e3,
        )
    if kind == "rabi_time":
        return lambda: _gated(
            fitting.fit_rabi(times=x, data=y + 0j, is_damped=True, **common),
            lambda fit: fit["frequency"] * 1e3,
        )
    if kind == "rabi_amplitude":
        # It looks for the extremum nearest the middle of the sweep, so its period is used instead.
        return lambda: _gated(
            fitting.fit_cosine(x, 2 * y - 1, **common), lambda fit: 0.5 / fit["f"]
        )
    if kind in ("t1", "t2_echo"):
        return lambda: _gated(fitting.fit_exp_decay(x, y, **common), lambda fit: fit["tau"] / 1e3)
    if kind == "rb":
        survival = _survival(case)
        return lambda: _gated(fitting.fit_rb(x=x, y=survival, **common), lambda fit: fit["p"])
    if kind == "drag":
        return lambda: _gated(
            fitting.fit_linear(x, case.signal, intercept=True, **common),
            lambda fit: -fit["b"] / fit["a"],
        )
    if kind == "readout":
        signal = case.signal / np.median(np.abs(case.signal - case.signal[0]))
        shots = {state: signal[x == state] for state in (0, 1)}

        def classify() -> float | None:
            counts = StateClassifierGMM.fit(shots).confusion_matrix
            return float(np.mean(np.diag(counts) / counts.sum(axis=1)))

        return classify
    return lambda: _gated(fitting.fit_lorentzian(x, y, **common), lambda fit: fit["f0"])


PEERS = {"Qibocal": qibocal, "Qubex": qubex}
