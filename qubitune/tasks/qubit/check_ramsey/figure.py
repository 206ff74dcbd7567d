"""Shows a round of fringes in both quadratures, as if every delay had one drive frequency."""

import math
from collections.abc import Callable
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.tasks.analysis import Fit
from qubitune.tasks.qubit.check_ramsey.designs import RamseyDesign
from qubitune.tasks.routines.contrast import Contrast
from qubitune.tasks.task import Trace
from qubitune.tasks.traces.fitted import excerpt

Array = NDArray[np.float64]

# The delays grow in a geometric series, so later periods have a point each, or none.
_PERIODS_SHOWN = 3.0


def fringe_traces(
    design: RamseyDesign,
    data: Contrast,
    way: int,
    fit: Fit,
    envelope: Callable[[Array], NDArray[np.complex128]],
) -> tuple[Trace, ...]:
    """`envelope` takes times in us. Of many fringes, the first few are shown; and then all
    delays with the fitted detuning taken out, which leaves the envelope."""
    order, (cosine, sine) = np.argsort(design.delays_ns, kind="stable"), fit.coefficients
    delays_ns, times_us = design.delays_ns[order], design.times_us[::2][order]
    plus, minus = np.reshape([data.y, fit.curve], (2, -1, 2))[:, order].transpose(2, 0, 1)
    along, across = 2 * math.cos(design.phase_rad), 2 * math.sin(design.phase_rad)
    upright, detuning_mhz = math.copysign(1.0, cosine), fit.parameters[0]
    measured = upright * ((plus + minus) / along + 1j * (minus - plus) / across)
    sigma = np.hypot.reduce(data.sigma.reshape(-1, 2), axis=1)[order]

    def quadrature(label: str, panel: str, frame_mhz: float, phase: complex, shown: slice) -> Trace:
        def model(delay_ns: Array) -> Array:
            at_us = times_us[0] + (delay_ns - delays_ns[0]) / 1e3
            wave = np.exp(2j * np.pi * way * (detuning_mhz - frame_mhz) * at_us) * envelope(at_us)
            return np.asarray((upright * complex(cosine, -sine) * phase * wave).real)

        turn = phase * np.exp(2j * np.pi * way * (design.offsets_mhz[order] - frame_mhz) * times_us)
        y, curve = (measured * turn).real
        error = sigma * np.hypot(turn.real / along, turn.imag / across)
        return Trace(
            label,
            "delay (ns)",
            delays_ns[shown],
            y[shown],
            curve[shown],
            y_label="contrast",
            sigma=error[shown],
            model=model,
            panel=panel,
        )

    def both(panel: str, frame_mhz: float) -> tuple[Trace, ...]:
        phases, swept = {"In phase": 1 + 0j, "Quadrature": -1j}, slice(design.added_zeros, None)
        return tuple(quadrature(label, panel, frame_mhz, at, swept) for label, at in phases.items())

    def whole(panel: str, frame_mhz: float) -> tuple[Trace, ...]:
        if not design.added_zeros:
            return both(panel, frame_mhz)
        zeros = quadrature("No delay", panel, frame_mhz, 1 + 0j, slice(design.added_zeros))
        return *both(panel, frame_mhz), replace(zeros, fit=None, model=None)

    name = "Search" if design.nudged else "On resonance"
    if abs(detuning_mhz) * times_us[-1] <= _PERIODS_SHOWN:
        return whole(name, 0.0)
    until_ns = max(
        _PERIODS_SHOWN * 1e3 / abs(detuning_mhz), delays_ns[design.added_zeros :][:6].max()
    )
    first = (excerpt(each, each.label, 0, until_ns) for each in both(f"{name}: first fringes", 0.0))
    return *first, *whole(f"{name}: less the fitted detuning", detuning_mhz)
