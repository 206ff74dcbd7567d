"""Flux lines and qubits that the twin does not have, for the step response."""

from dataclasses import dataclass, field

import numpy as np
from scipy.signal import bilinear, lfilter

from qubitune.hardware.program import Repeat
from qubitune.tasks.routines.flux.curve import FluxCurve
from tests.tasks.bench import Bench

_STEP_NS = 0.5


@dataclass
class Line:
    """It plays a Ramsey sequence around flux pulses, with ideal π/2 pulses."""

    tails: tuple[tuple[float, float], ...] = ()
    """Each amplitude and time."""
    period: float = 0.6
    asymmetry: float = 0.2
    gain: float = 1.0
    rise_ns: float = 1.0
    beside_sweet_spot: float = 0.0
    defect_ghz: float | None = None
    """How far below the qubit a defect takes its phase within 30 ns, for 20 MHz around."""
    t2_star_ns: float = 1000.0
    """At 300 MHz."""
    sense: int = 1
    rng: np.random.Generator = field(default_factory=lambda: np.random.default_rng(0))

    def bench(self, **limits):
        bench = Bench(chip="twin-flux-16", **limits)
        bench.stored |= {"drag_hpi_amplitude": 0.1, "drag_hpi_beta": 0.3, "t1": 50.0}
        for name in ("flux_tail_amplitude", "flux_tail_time"):
            bench.stored.pop(name, None)
        bench.play = lambda program: self._play(program, bench.target)
        return bench

    def _play(self, program, qubit):
        (sweep,), (line,) = program.sweeps, (e for e in program.flux_lines if e.qubit == qubit)
        train = next(step for step in sweep.steps if isinstance(step, Repeat))
        pulse, gap = train.steps
        periods_ns = (pulse.duration_ns + gap.duration_ns)[:, None]
        times_ns = np.arange(_STEP_NS / 2, (train.count[:, None] * periods_ns).max(), _STEP_NS)
        levels = pulse.amplitude[:, None] * (times_ns % periods_ns < pulse.duration_ns[:, None])
        if line.tail_amplitude:
            undone = [line.tail_ns, 1], [(1 + line.tail_amplitude) * line.tail_ns, 1]
            levels = _filtered(levels, *undone)
        levels = levels + sum(_filtered(levels, [size * ns, 0], [ns, 1]) for size, ns in self.tails)
        levels = self.gain * _filtered(levels, [1], [self.rise_ns, 1])
        curve = FluxCurve(5.5, 0.0, self.period, self.asymmetry)
        drops_ghz = curve.drop_ghz(self.beside_sweet_spot + levels)
        drops_ghz -= curve.drop_ghz(self.beside_sweet_spot)
        drops_ghz *= times_ns < train.count[:, None] * periods_ns
        at_defect_ns = _STEP_NS * (np.abs(drops_ghz - (self.defect_ghz or -1.0)) < 0.02).sum(axis=1)
        phases_rad = self.sense * 2 * np.pi * _STEP_NS * drops_ghz.sum(axis=1)
        sizes = np.exp(-((phases_rad / (1.9 * self.t2_star_ns)) ** 2) - at_defect_ns / 30)
        excited = (1 + sizes * np.cos(phases_rad - sweep.steps[-1].phase_rad)) / 2
        noise = self.rng.normal(0, 0.3 / np.sqrt(program.shots), (len(excited), 2)) @ [1, 1j]
        return (self.rng.binomial(program.shots, excited) / program.shots + noise,)


def _filtered(levels, numerator, denominator):
    return lfilter(*bilinear(numerator, denominator, 1 / _STEP_NS), levels)
