"""Measures how far the qubit's state moves its resonator.

Sequence: a gentle readout at a swept frequency, with and without a flip.
Model: `B(f) · (1 - a · ((1 - P) · L0(f) + P · L1(f)))`. Each sweep has its own excited share P, so
    that a warm qubit, a poor flip or a short rest does not shrink the shift.
Accepted if: the flip shows, one resonator explains the data, and the shift is known to 10 %.
"""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Sweep
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.tasks.analysis import Quantity, analyze, evidence, fit_separable, models
from qubitune.tasks.analysis.models import Array
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS, excess_sigmas
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.shots import square_pi
from qubitune.tasks.routines.sweeps import plain_sweeps
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task, Trace
from qubitune.tasks.traces.fitted import trace_of

DISPERSIVE_SHIFT = p.Parameter(name="dispersive_shift", unit="MHz", minimum=-100.0, maximum=100.0)

SPEC = TaskSpec(
    name="CheckDispersiveShift",
    inputs=(
        settings.ANY_FREQUENCY,
        Input(parameter=p.CONTROL_AMPLITUDE),
        *settings.READOUT_INPUTS,
        settings.T1_HINT,
    ),
    outputs=(Output(parameter=DISPERSIVE_SHIFT),),
    run_parameters=(
        plain_sweeps.FREQUENCY_RANGE,
        *plain_sweeps.usual_parameters(points=61, shots=200),
    ),
    typical_chip_seconds=10.0,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

# Two usual linewidths past either state's resonance.
_REACH_GHZ = 0.015
# Of the stored amplitude, at which the readout already stirs the qubit and shrinks the shift.
_GENTLE = 0.5
_MOST_ERROR = 0.1
# Of the residuals' variance over the noise's. The qubit's own randomness adds a little.
_MOST_MISFIT = 2.5
_STATES = ("Ground state", "After a flip")


def measure(context: Context) -> Rounds:
    frequencies_ghz = plain_sweeps.readout_frequencies_ghz(context, _REACH_GHZ)
    usual = settings.readout(context)
    swept = replace(usual, frequency_ghz=frequencies_ghz, amplitude=_GENTLE * usual.amplitude)
    flip = square_pi(context)
    iq = np.array((yield plain_sweeps.program(context, Sweep((), swept), Sweep((flip,), swept))))

    alone = [analyze("resonator_spectroscopy", frequencies_ghz, each) for each in iq]
    traces = tuple(
        replace(trace_of(fit, state, y_label="magnitude"), panel="Magnitude")
        for fit, state in zip(alone, _STATES, strict=True)
    )
    failed = Finding("", "", r2=alone[0].r2, reliability=FitReliability.NO_FIT, traces=traces)
    if missing := [fit for fit in alone if not fit.lines]:
        return replace(failed, status="NO_RESONANCE", reason=missing[0].reason)
    change = iq[1] - iq[0]
    # Second differences leave the noise: of two sweeps, two quadratures, and weights 1, -2, 1.
    # Their median passes over a narrow line.
    noise = float(np.median(np.abs(np.diff(change, 2)) ** 2)) / np.log(2) / 24 + 1e-300
    if excess_sigmas(np.sum(np.abs(change) ** 2) / (2 * noise), 2 * len(change)) < SIGNAL_SIGMAS:
        reason = "A flip does not move the resonance."
        return replace(
            failed, status="NO_SHIFT", reason=reason, reliability=FitReliability.UNRELIABLE
        )

    middle_ghz, half_mhz = frequencies_ghz.mean(), 500 * np.ptp(frequencies_ghz)

    def parts(at_ghz: Array, *shape: float) -> NDArray[np.complex128]:
        """`(background term, sweep, frequency)`. The cable's delay is in radians for each MHz."""
        centre, chi, width, depth, lopsided, warm, flipped, delay = shape
        at_mhz = 1e3 * (at_ghz - middle_ghz)
        ground, excited = (models.resonance(2 * (at_mhz - centre - s) / width) for s in (-chi, chi))
        field = ground + np.outer([warm, flipped], excited - ground)
        line = (1 - complex(depth, lopsided) * field) * np.exp(1j * delay * at_mhz)
        return np.array([k * (at_mhz / half_mhz) ** n * line for n in range(4) for k in (1, 1j)])

    def flat(signal: NDArray[np.complex128]) -> Array:
        return np.ravel([signal.real, signal.imag])

    first, second = (1e3 * (fit.lines[0].centre - middle_ghz) for fit in alone)
    places = (first + second) / 2, (second - first) / 2, 1e3 * alone[0].lines[0].width
    delay = np.median(np.angle(iq[:, 1:] * iq[:, :-1].conj())) * (len(change) - 1) / (2 * half_mhz)
    fit = fit_separable(
        lambda *shape: [flat(part) for part in parts(frequencies_ghz, *shape)],
        flat(iq),
        # A peak, a notch or a reflection; and either way of counting phase.
        [
            [*places[:2], way * places[2], depth, 0.01, 0.02, 0.9, delay]
            for depth in (-3.0, -1.0, 0.3, 0.6, 0.9, 1.6)
            for way in (1, -1)
        ],
    )
    centre, chi, width, *_, warm, flipped, _ = fit.parameters

    def with_neighbour(place: float, breadth: float, *shape: float) -> list[Array]:
        own, at_mhz = parts(frequencies_ghz, *shape), 1e3 * (frequencies_ghz - middle_ghz)
        other = models.resonance(2 * (at_mhz - place) / breadth)
        return [flat(part) for part in (*own, *(own[:2] * other))]

    starts = [[centre + step * width / 2, width, *fit.parameters] for step in range(-4, 5)]
    has_neighbour = evidence(fit, fit_separable(with_neighbour, flat(iq), starts)) > MISFIT_SIGMAS
    resonances_ghz = middle_ghz + (centre + np.array([-chi, chi])) / 1e3

    def trace(sweep: int) -> Trace:
        def model(at_ghz: Array) -> Array:
            return np.asarray(abs(fit.coefficients @ parts(at_ghz, *fit.parameters)[:, sweep]))

        x, marks = frequencies_ghz, {} if sweep else {"resonances": resonances_ghz}
        seen = Trace(_STATES[sweep], "readout frequency (GHz)", x, abs(iq[sweep]), model(x))
        shown = replace(seen, y_label="magnitude", panel="Both states", marks=marks)
        return replace(shown, sigma=fit.variance**0.5, model=model)

    shift = Quantity(chi, fit.errors[1], "MHz")
    finding = Finding(SUCCESS, "", r2=fit.r2, traces=(trace(0), trace(1)))
    failed = replace(finding, status="UNCLEAR_SHIFT", reliability=FitReliability.UNRELIABLE)
    misses = has_neighbour or fit.variance > _MOST_MISFIT * noise
    if misses or abs(centre) + abs(chi) > half_mhz or warm > flipped:
        return replace(failed, reason="One resonator within the sweep does not explain the data.")
    if not shift.error < _MOST_ERROR * abs(chi):
        return replace(failed, reason=f"The shift is known only roughly: {shift}.")
    reason = (
        f"The resonance is at {resonances_ghz[0]:.4f} GHz, and at {resonances_ghz[1]:.4f} GHz with "
        f"the qubit excited. So χ is {shift}, beside a linewidth of {abs(width):.2g} MHz."
    )
    values = {DISPERSIVE_SHIFT.name: Estimate(chi, shift.error)}
    return replace(finding, reason=reason, values=values, metrics={"width_mhz": abs(width)})


TASK = Task(SPEC, measure)
