"""Whether a qubit measures the same beside others as alone."""

from dataclasses import replace

import numpy as np

from qubitune.engine.conformance.probe import QUARTER_TURN_NS, Probe
from qubitune.hardware.program import Program, Readings, Wait

_SHOTS = 4000
_MOST_SIGMAS = 4.5
_MOST_NOISE_RISE = 1.15
_QUARTER_TURNS = np.array([0.0, 2, 10, 11])
_LONGEST_WAIT_NS = 2000.0
_KINDS = ("readout",) * 2 + ("drive strength",) * 2 + ("frequency or coherence",) * 2


def comparison(probe: Probe, rest_ns: float, place: int) -> Program:
    """Each `place` has its own order, so that data returned to the wrong qubit differs."""
    turns = probe.drive(np.roll(_QUARTER_TURNS, place) * QUARTER_TURN_NS)
    fringe = probe.drive(phase_rad=np.array([0, np.pi / 2]))
    sweeps = probe.sweep(turns), probe.sweep(probe.drive(), Wait(_wait_ns(probe)), fringe)
    return replace(Program(sweeps, _SHOTS, rest_ns), single_shot=True)


def compare(probe: Probe, place: int, alone: Readings, beside: Readings) -> tuple[bool, str]:
    """Whether the two agree, and what was seen."""
    first, second = (np.vstack([np.roll(a, -place, axis=0), b]) for a, b in (alone, beside))
    swing = abs(first[1].mean() - first[0].mean()) + 1e-300
    errors = np.sqrt((first.var(axis=1) + second.var(axis=1)) / _SHOTS) + 1e-3 * swing
    sigmas = np.abs(first.mean(axis=1) - second.mean(axis=1)) / errors
    if sigmas.max() > _MOST_SIGMAS:
        kinds = dict.fromkeys(k for k, s in zip(_KINDS, sigmas, strict=True) if s > _MOST_SIGMAS)
        return False, f"its {', '.join(kinds)} changed, by up to {sigmas.max():.0f} sigma"
    before, after = (shots[0].std() + 0.05 * swing for shots in (first, second))
    if after > _MOST_NOISE_RISE * before:
        return False, f"its readout noise rose {after / before:.1f} times"
    # The steeper point of each pair moves by at least a third of the swing for each radian.
    least_rad = 3 * _MOST_SIGMAS * errors[2:].max() / swing
    amplitude = least_rad / (_QUARTER_TURNS[2] * np.pi / 2)
    frequency_khz = least_rad / (2 * np.pi * (_wait_ns(probe) + QUARTER_TURN_NS)) * 1e6
    return True, f"nothing changed, down to about {amplitude:.1%} and {frequency_khz:.0f} kHz"


def _wait_ns(probe: Probe) -> float:
    t2_star_ns = 1e3 * probe.values.get("t2_star", np.inf)
    return float(probe.capabilities.on_grid(min(t2_star_ns / 3, _LONGEST_WAIT_NS)))
