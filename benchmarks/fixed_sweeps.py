"""QDash's and Qubex's fixed sweeps for the tasks of `tuneup`, with a fit for each.

The sweeps keep their number of points, one job a sweep, and the default rest. A window is how far
and how the points are spread. Every doubt goes in the sweeps' favour:

- Each task starts from the true value of all that it does not measure, and each fit starts at the
  truth, so nothing aliases, and nothing is judged or repeated.
- The fits of lifetimes model what outlives the rest, with the true T1 unless it is the unknown.
- The readout line's drift in phase is taken out, as if it were known.
- Benchmarking is given its asymptote. Classification is played as if the qubit had relaxed, since
  at the default rest no number of shots would be right for a long-lived one.
"""

from collections.abc import Callable
from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import (
    DEFAULT_REST_NS,
    Lookup,
    Measure,
    Play,
    Program,
    Repeat,
    Sweep,
    Wait,
)
from qubitune.hardware.twin import gates, truth
from qubitune.hardware.twin.stale import stale_values
from qubitune.tasks.analysis import analyze, fit_separable, project
from qubitune.tasks.routines.clifford import clifford_group

RELAXED_NS = 1e7


class Qubit:
    """A twin's qubit, with its truth in plain sight."""

    def __init__(self, twin, target):
        self.twin, self.target = twin, target
        self.transmon = twin.transmon(target, {}, 0)
        stale = stale_values(twin.fabrication, target)
        self.measure = Measure(stale["readout_frequency"], stale["readout_amplitude"], 384.0)
        self.residue = np.exp(-DEFAULT_REST_NS / self.transmon.t1_ns)

    @cached_property
    def true(self):
        values = {}
        for name, gate in gates.GATES.items():
            best = gates.best_drag(self.transmon, gate) if "drag" in name else None
            amplitude, beta = best or (gates.best_amplitude(self.transmon, gate, 0.0), 0.0)
            values |= {f"{name}_amplitude": amplitude, f"{name}_beta": beta}
        names = ("qubit_frequency", "control_amplitude", "t1", "t2_echo", "t2_star")
        asked = dict.fromkeys((*names, "average_gate_fidelity"), 0.0)
        return values | truth.true_values(self.twin, self.target, asked, {}, {}, values)

    def pulse(self, gate, **changes):
        shape, length_ns, _ = gates.GATES[gate]
        amplitude, beta = self.true[f"{gate}_amplitude"], self.true[f"{gate}_beta"]
        play = Play(self.transmon.frequency_ghz, amplitude, length_ns, shape, beta=beta)
        return replace(play, **changes)

    def play(self, programs, first_job=0):
        history = {"jobs": first_job}
        drift_rad = self.twin.fabrication.readout(self.target).line.drift_rad_per_job
        return np.array(
            [
                self.twin.simulate(self.target, each, history, ())[0] / np.exp(1j * drift_rad * job)
                for job, each in enumerate(programs, first_job)
            ]
        )

    def is_right(self, values):
        return not truth.wrong_commits(self.twin, self.target, values, {}, {}, self.true)


class FixedTask(NamedTuple):
    sweeps: Callable
    """From a qubit and a window: the steps of each job."""
    fit: Callable
    """From a qubit, a window and the IQ data of each job: the values found."""
    shots: int
    windows: tuple
    """The first is the default."""
    single_shot: bool = False

    def programs(self, qubit, window, shots):
        return [
            Program((Sweep(steps, qubit.measure),), shots, single_shot=self.single_shot)
            for steps in self.sweeps(qubit, window)
        ]

    def is_right(self, qubit, window, shots, first_job):
        programs = self.programs(qubit, window, shots)
        if self.single_shot:
            programs = [replace(each, rest_ns=RELAXED_NS) for each in programs]
        return qubit.is_right(self.fit(qubit, window, qubit.play(programs, first_job)))


def _fit(iq, model, starts):
    """The parameters of `model`, with a free offset and scale."""
    y = project(iq.ravel()).y
    with np.errstate(all="ignore"):
        return fit_separable(lambda *numbers: [1.0, model(*numbers).ravel()], y, starts).parameters


def _with_residue(flipped, residue):
    """What the point before left runs through the pulses upside down."""
    excited = flipped
    for _ in range(5):
        excited = flipped + residue * np.roll(excited, 1, axis=-1) * (1 - 2 * flipped)
    return excited


def _delays_ns(window, points):
    first_ns, last_ns = window
    return np.geomspace(*window, points) if first_ns else np.linspace(0, last_ns, points)


def _rabi(qubit, longest_ns):
    durations_ns = np.linspace(0, longest_ns, 51)
    return [(Play(qubit.transmon.frequency_ghz, qubit.true["control_amplitude"], durations_ns),)]


def _fit_rabi(qubit, longest_ns, iq):
    angles_rad = np.pi * np.linspace(0, longest_ns, 51) / 80
    (rate,) = _fit(iq, lambda k: _with_residue(np.sin(k * angles_rad) ** 2, qubit.residue), [1.0])
    return {"control_amplitude": qubit.true["control_amplitude"] / rate}


def _ramsey(qubit, window):
    half, wait = qubit.pulse("hpi"), Wait(_delays_ns(window, 101))
    return [(half, wait, replace(half, phase_rad=phase)) for phase in (0.0, np.pi / 2)]


def _fit_ramsey(qubit, window, iq):
    x = (_delays_ns(window, 101) + 24) / (1e3 * qubit.true["t2_star"])
    gaussian_share = 1 - qubit.true["t2_star"] / qubit.true["t2_echo"]

    def model(turn_rad, rate):
        envelope = np.exp(-(1 - gaussian_share) * rate * x - gaussian_share * (rate * x) ** 2)
        fringes = envelope * np.array([np.cos(turn_rad * x), np.sin(turn_rad * x)])
        return _with_residue((1 + fringes) / 2, qubit.residue)

    turn_rad, rate = _fit(iq, model, [0.01, 1.0])
    off_ghz = turn_rad / (2e3 * np.pi * qubit.true["t2_star"])
    return {
        "qubit_frequency": qubit.true["qubit_frequency"] + off_ghz,
        "t2_star": qubit.true["t2_star"] / rate,
    }


def _gate_task(gate, default_turns):
    """A window is the number of whole turns; the amplitudes span one period of the signal.

    A DRAG gate has two sweeps of its amplitude and two of its beta, and each pair is averaged.
    """
    quarters, x = (1 if "hpi" in gate else 2), np.linspace(-1, 1, 20)
    beta_span_ns, pairs = 0.2, 40 // quarters

    def sweeps(qubit, turns):
        amplitudes = qubit.true[f"{gate}_amplitude"] * (1 + 0.5 * x / turns)
        train = (Repeat((qubit.pulse(gate, amplitude=amplitudes),), 4 * turns // quarters),)
        if "drag" not in gate:
            return [train]
        there = qubit.pulse(gate, beta=qubit.true[f"{gate}_beta"] + beta_span_ns * x)
        return [train, (Repeat((there, replace(there, phase_rad=np.pi)), pairs),)] * 2

    def middle(iq):
        return _fit(iq.mean(axis=0), lambda at, k: np.cos(k * (x - at)), [0.01, np.pi])[0]

    def fit(qubit, turns, iq):
        amplitude = qubit.true[f"{gate}_amplitude"] * (1 + 0.5 * middle(iq[::2]) / turns)
        if "drag" not in gate:
            return {f"{gate}_amplitude": amplitude}
        beta = qubit.true[f"{gate}_beta"] + beta_span_ns * middle(iq[1::2])
        return {f"{gate}_amplitude": amplitude, f"{gate}_beta": beta}

    return FixedTask(sweeps, fit, 2048, (default_turns, 8, 16))


def _classification(qubit, _):
    return [(Repeat((qubit.pulse("drag_pi"),), np.arange(2)),)]


def _fit_classification(_qubit, _window, iq):
    found = analyze("readout", np.repeat([0, 1], iq.shape[-1]), iq.ravel()).quantities
    return {"average_readout_fidelity": found["fidelity"].value if found else 0.0}


def _t1(qubit, window):
    return [(qubit.pulse("hpi"), qubit.pulse("hpi"), Wait(_delays_ns(window, 51)))]


def _fit_t1(qubit, window, iq):
    def model(rate):
        kept = excited = np.exp(-rate * _delays_ns(window, 51) / qubit.transmon.t1_ns)
        for _ in range(5):
            excited = (1 - qubit.residue**rate * np.roll(excited, 1)) * kept
        return excited

    return {"t1": qubit.true["t1"] / _fit(iq, model, [1.0])[0]}


def _echo(qubit, window):
    half, wait = qubit.pulse("hpi"), Wait(_delays_ns(window, 51) / 2)
    return [(half, wait, qubit.pulse("drag_pi"), wait, half)]


def _fit_echo(qubit, window, iq):
    x = _delays_ns(window, 51) / qubit.transmon.t2_echo_ns
    (rate,) = _fit(iq, lambda k: _with_residue((1 - np.exp(-k * x)) / 2, qubit.residue), [1.0])
    return {"t2_echo": qubit.true["t2_echo"] / rate}


def _lengths(longest):
    return np.repeat([0, *np.round(np.geomspace(1, longest, 12))], 10).astype(int)


def _benchmark(qubit, longest):
    group, rng = clifford_group(), np.random.default_rng(0)
    sequences = [rng.integers(24, size=length) for length in _lengths(longest)]
    indices = tuple(np.append(each, group.undoing(each)) for each in sequences)
    return [(Lookup(group.blocks(qubit.pulse("drag_hpi")), indices),)]


def _fit_benchmark(qubit, longest, iq):
    ends = Program((Sweep(_classification(qubit, None)[0], qubit.measure),), 10**9, RELAXED_NS)
    ((ground, excited),) = qubit.play([ends])
    y = 1 - 2 * ((iq[0] - ground) / (excited - ground)).real
    error = 1 - qubit.true["average_gate_fidelity"]

    def basis(times):
        flipped = (1 - np.exp(-2 * times * error * _lengths(longest))) / 2
        return [1 - 2 * _with_residue(flipped, qubit.residue)]

    with np.errstate(all="ignore"):
        return {"average_gate_fidelity": 1 - error * fit_separable(basis, y, [1.0]).parameters[0]}


# First and last delay in ns: spaced evenly from zero, or else evenly in the logarithm.
_DECAY_WINDOWS = (
    *((first, last) for first in (1e3, 3e3, 10e3) for last in (150e3, 300e3, 500e3, 800e3)),
    *((0, last) for last in (100e3, 200e3, 400e3)),
)
_RAMSEY_WINDOWS = (
    *((first, last) for first in (300, 1e3, 3e3) for last in (60e3, 120e3, 240e3)),
    *((0, last) for last in (50e3, 100e3)),
)
TASKS = {
    "CheckRabi": FixedTask(_rabi, _fit_rabi, 2048, (400, 800)),
    "CheckRamsey": FixedTask(_ramsey, _fit_ramsey, 1024, ((0, 10e3), *_RAMSEY_WINDOWS)),
    "CreateHPIPulse": _gate_task("hpi", 1),
    "CreateDRAGHPIPulse": _gate_task("drag_hpi", 4),
    "CreateDRAGPIPulse": _gate_task("drag_pi", 4),
    "ReadoutClassification": FixedTask(_classification, _fit_classification, 1024, (None,), True),
    "CheckT1": FixedTask(_t1, _fit_t1, 1024, ((100, 500e3), *_DECAY_WINDOWS)),
    "CheckT2Echo": FixedTask(_echo, _fit_echo, 1024, ((300, 100e3), *_DECAY_WINDOWS)),
    "RandomizedBenchmarking": FixedTask(_benchmark, _fit_benchmark, 2048, (2048, 4096)),
}
