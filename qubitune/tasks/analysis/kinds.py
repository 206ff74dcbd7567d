"""The ten kinds of trace, and the way in to their analyses."""

from collections.abc import Iterable

import numpy as np
from numpy.typing import ArrayLike

from qubitune.tasks.analysis.iq import project
from qubitune.tasks.analysis.result import Analysis, Line, Quantity, Verdict
from qubitune.tasks.analysis.separable import evidence, fit_separable

MAX_POINTS = 1_000_000
KINDS = {
    "rabi_time": "MHz",
    "ramsey": "MHz",
    "t1": "us",
    "t2_echo": "us",
    "rabi_amplitude": "",
    "drag": "",
    "qubit_spectroscopy": "GHz",
    "resonator_spectroscopy": "GHz",
    "readout": "",
    "rb": "",
}


def analyze(
    kind: str, x: ArrayLike, signal: ArrayLike, *, sigma: ArrayLike | None = None
) -> Analysis:
    order = np.argsort(x)
    t = np.asarray(x, dtype=float)[order]
    z = np.asarray(signal)[order]
    y = np.abs(z) if kind == "resonator_spectroscopy" else project(z).y
    s = None if sigma is None else np.broadcast_to(sigma, len(t))[order]
    span, size = float(t[-1] - t[0]), len(t)
    lines: tuple[Line, ...] = ()
    if kind in ("rabi_time", "ramsey", "rabi_amplitude"):
        fit = fit_separable(
            lambda w, g: [np.exp(-g * t) * np.cos(w * t), np.exp(-g * t) * np.sin(w * t), 1],
            y,
            [[w / span, 0.5 / span] for w in np.arange(2, 3.1 * size, 1.5)],
            sigma=s,
        )
        (w, g), (dw, dg), (a, b, _) = fit.parameters, fit.errors, fit.coefficients
        found = {
            "frequency": (w * 500 / np.pi, dw * 500 / np.pi),
            "decay_time": (1e-3 / g, 1e-3 * dg / g**2),
            "amplitude": (np.hypot(a, b), fit.coefficient_errors[0]),
            "phase": (np.arctan2(-b, a), fit.coefficient_errors[1] / np.hypot(a, b)),
        }
        if kind == "rabi_amplitude":
            found = {"pi_amplitude": (np.pi / w, np.pi * dw / w**2)}
    elif kind in ("t1", "t2_echo", "rb"):
        starts = np.geomspace(0.2, 50, 12)[:, None] / span
        fit = fit_separable(lambda g: [np.exp(-g * t), 1], y, starts, sigma=s)
        (g,), (dg,) = fit.parameters, fit.errors
        found = {"p": (np.exp(-g), dg)} if kind == "rb" else {}
        found["decay_time"] = (1e-3 / g, 1e-3 * dg / g**2)
    elif kind in ("drag", "readout"):
        fit = fit_separable(lambda: [t, 1], y, sigma=s)
        a, b = fit.coefficients
        found = {"crossing": (-b / a, fit.error_of([b / a**2, -1 / a]))}
        if kind == "readout":
            right = np.mean(((y - b) / a > 0.5) == t)
            found = {"fidelity": (right, np.sqrt(right * (1 - right) / size))}
    else:
        fit = fit_separable(
            lambda c, w: [1 / (1 + (2 * (t - c) / w) ** 2), 1, t - t[0]],
            y,
            [[c, w * span] for c in t for w in (0.02, 0.1)],
            sigma=s,
        )
        (c, w), (dc, dw), height = fit.parameters, fit.errors, fit.coefficients[0]
        found = {"centre": (c, dc), "width": (abs(w), dw)}
        lines = (Line(c, dc, abs(w), height, abs(height) / fit.coefficient_errors[0]),)
    quantities = {
        name: Quantity(float(value), float(error), "", bool(error < 0.15 * abs(value)))
        for name, (value, error) in found.items()
    }
    main = next(iter(quantities.values()))
    good = evidence(fit_separable(lambda: [1], y, sigma=s), fit) > 5
    good = good and (main.accepted or kind == "drag")
    return Analysis(
        kind,
        Verdict.SUCCESS if good else Verdict.NO_SIGNAL,
        "The model fits." if good else "Nothing stands out from the noise.",
        main.value if good else None,
        main.error if good else None,
        KINDS[kind],
        t,
        y,
        fit.curve,
        quantities,
        fit.r2,
        float(np.std(y - fit.curve)),
        lines=lines if good else (),
    )


def analyze_many(kind: str, traces: Iterable[tuple[ArrayLike, ArrayLike]]) -> list[Analysis]:
    return [analyze(kind, x, signal) for x, signal in traces]
