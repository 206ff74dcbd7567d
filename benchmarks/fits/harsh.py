"""Harsher traces than `traces.py`: larger blemishes, and files as labs really save them.

Each condition is one function, which gives `x`, the signal, the truth and the tolerance.
"""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.random import Generator

from benchmarks.fits.traces import (
    Array,
    Case,
    Drawn,
    direction,
    draw,
    log_uniform,
    white,
)


def _even(rng: Generator, *sizes: int) -> Array:
    return np.linspace(0, 1, rng.choice(sizes))


def _read(rng: Generator, population: Array, noise: float) -> Array:
    """Half are IQ points. The rest are real, so that nothing shows across the axis."""
    iq = population + noise * white(rng, len(population)) + rng.normal(0, 2)
    return log_uniform(rng, 1e-4, 1e3) * (iq.real if rng.random() < 0.5 else iq * direction(rng))


def _drift(rng: Generator, u: Array, least: float, most: float) -> Array:
    """Half lie exactly along the axis between the states, where they hide best."""
    way = rng.choice([-1, 1]) if rng.random() < 0.5 else direction(rng)
    return np.asarray(rng.uniform(least, most) * way * u)


def _drifting_decay(rng: Generator, least: float, most: float) -> Drawn:
    u, time_us = _even(rng, 31, 51, 76, 101), log_uniform(rng, 5, 200)
    age = rng.uniform(2.5, 7) * u
    population = np.exp(-age) + _drift(rng, u, least, most)
    signal = _read(rng, population, log_uniform(rng, 0.008, 0.04))
    return 1e3 * time_us * age, signal, time_us, time_us / 4


def _with_references(rng: Generator, x: Array, population: Array) -> tuple[Array, Array]:
    states = [[0, 1], [0, 0, 1, 1], [0, 1, 1 + direction(rng)]][rng.choice(3, p=[0.4, 0.5, 0.1])]
    more = x[-1] + (x[-1] - x[-2]) * np.arange(1, len(states) + 1)
    signal = _read(rng, np.append(population, states), log_uniform(rng, 0.008, 0.04))
    return np.append(x, more), signal


def _referenced_decay(rng: Generator, level: float) -> Drawn:
    age, time_us = rng.uniform(3, 7) * _even(rng, 41, 61, 101), log_uniform(rng, 5, 200)
    population = level + (1 - level) * np.exp(-age)
    return *_with_references(rng, 1e3 * time_us * age, population), time_us, time_us / 4


def _fringe(rng: Generator, condition: str) -> Drawn:
    u, span_ns = _even(rng, 41, 61, 101), log_uniform(rng, 2e3, 1e5)
    decays, noise = rng.uniform(0.2, 3), log_uniform(rng, 0.008, 0.04)
    periods, phase = rng.uniform(4, len(u) / 4), rng.uniform(-np.pi, np.pi)
    if condition == "above Nyquist":
        periods = (len(u) - 1) * rng.uniform(0.55, 1.45)
        u[1:-1] += rng.uniform(-1, 1, len(u) - 2) * u[1] * rng.uniform(0.1, 0.45)
    wave = np.cos(2 * np.pi * periods * u + phase)
    if condition == "faint tone":
        other = periods + rng.choice([-1, 1]) * rng.uniform(0.7, 3)
        share = rng.uniform(0.05, 0.25)
        wave = (1 - share) * wave + share * np.cos(2 * np.pi * other * u + phase)
    population = 0.5 + 0.5 * wave * np.exp(-decays * u)
    if condition == "drift":
        population = population + _drift(rng, u, 0.1, 0.3)
    x, signal = u * span_ns, _read(rng, population, noise)
    if condition == "references":
        x, signal = _with_references(rng, x, population)
    return x, signal, 1e3 * periods / span_ns, 30 * periods / span_ns


def _rotations(rng: Generator, condition: str) -> Drawn:
    u, pi = _even(rng, 31, 41, 61), rng.uniform(0.05, 0.8)
    turns = rng.uniform(1.2, 2.5 if condition == "short, fading" else 5) * u
    fallen = rng.uniform(0.1, 0.5) * u ** rng.choice([1, 2]) if "fading" in condition else 0.0
    population = 0.5 - 0.5 * (1 - fallen) * np.cos(np.pi * turns)
    if condition == "drift":
        population = population + _drift(rng, u, 0.02, 0.2)
    return pi * turns, _read(rng, population, log_uniform(rng, 0.005, 0.04)), pi, 0.05 * pi


def _pulsed_line(rng: Generator) -> Drawn:
    """A square pulse of 1 to 1.9 pi. Frequencies are in inverse pulse lengths."""
    u, place = _even(rng, 101, 151, 201), rng.uniform(0.3, 0.7)
    start, span = rng.uniform(4, 8), log_uniform(rng, 0.01, 0.2)
    window, rate = rng.uniform(5, 16), rng.uniform(0.5, 0.95)
    speed = np.hypot(rate, window * (u - place))
    swing = np.exp(-rng.uniform(0, 0.3)) * np.cos(2 * np.pi * speed)
    signal = _read(rng, (rate / speed) ** 2 * (1 - swing) / 2, log_uniform(rng, 0.005, 0.03))
    return start + span * u, signal, start + span * place, 0.3 * span / window


def _resonator(rng: Generator, condition: str) -> Drawn:
    u, place = _even(rng, 101, 201, 401), rng.uniform(0.2, 0.8)
    start, span = rng.uniform(6, 10.5), log_uniform(rng, 0.002, 0.05)
    width, noise = log_uniform(rng, 0.03, 0.15), log_uniform(rng, 0.003, 0.04)
    coupling = rng.uniform(0.5, 0.95) * np.exp(1j * rng.uniform(-0.6, 0.6))
    jitter: Array | float = 0.0
    if condition == "overcoupled":
        coupling = rng.uniform(1.8, 2) * np.exp(1j * rng.normal(0, 0.03))
    elif condition == "narrow window":
        place, width, noise = rng.uniform(0.42, 0.58), rng.uniform(0.45, 0.8), noise / 2
    elif condition == "scatter":
        jitter, noise = rng.uniform(0.05, 0.2) * width * rng.normal(size=len(u)), noise / 2
    s21 = 1 - coupling / (1 + 2j * rng.choice([-1, 1]) * (u - place + jitter) / width)
    s21 = s21 * np.exp(-1j * rng.uniform(0, 15) * u) + noise * white(rng, len(u))
    s21 *= log_uniform(rng, 1e-3, 3) * direction(rng)
    if condition == "decibels":
        s21 = 20 * np.log10(np.abs(s21))
    elif condition != "overcoupled" and rng.random() < 0.4:
        s21 = np.abs(s21)
    return start + span * u, s21, start + span * place, span * width / 4


def _standing_wave(rng: Generator) -> Drawn:
    """Of up to two periods, so that one trough may pass for a wide resonance."""
    u = _even(rng, 101, 201)
    echo = rng.uniform(0.02, 0.2) * direction(rng) * np.exp(-2j * np.pi * rng.uniform(0.5, 2) * u)
    s21 = (1 + echo) * np.exp(-1j * rng.uniform(0, 15) * u)
    s21 += log_uniform(rng, 0.003, 0.04) * white(rng, len(u))
    return 7 + 0.01 * u, np.abs(s21) if rng.random() < 0.4 else s21, None, 0.0


def _short_benchmarking(rng: Generator) -> Drawn:
    lengths = np.round(np.linspace(1, 1000, rng.choice([7, 10, 15, 21])))
    if rng.random() < 0.5:
        lengths = np.round(np.geomspace(2, 1000, rng.choice([9, 12, 15, 21])))
    p = float(np.exp(-rng.uniform(1.6, 2.5) / 1000))
    spread = np.hypot(rng.uniform(0.002, 0.006), rng.uniform(0, 0.025) * (1 - p**lengths))
    survival = 0.5 + 0.47 * p**lengths + spread * rng.normal(size=len(lengths))
    return lengths, survival, p, (1 - p) / 4


def _repeated(rng: Generator, kind: str) -> Drawn:
    """Several sweeps as rows, each so noisy that only their mean is as good as a clean one."""
    case, sweeps = draw(kind, "clean", rng), int(rng.integers(2, 12))
    noise = np.median(np.abs(np.diff(case.signal, 4))) / 10 * white(rng, sweeps * len(case.x))
    noise = (noise if np.iscomplexobj(case.signal) else noise.real).reshape(sweeps, -1)
    rows = case.signal + (noise - noise.mean(axis=0)) * np.sqrt(sweeps)
    return np.tile(case.x, sweeps), rows.ravel(), case.truth, case.tolerance


Condition = Callable[[Generator], Drawn]


def _each(source: Callable[..., Drawn], *names: str) -> dict[str, Condition]:
    return {name: partial(source, condition=name) for name in names}


_DRIFTS: dict[str, Condition] = {
    "drift of 2 to 10 %": partial(_drifting_decay, least=0.02, most=0.1),
    "drift of 10 to 30 %": partial(_drifting_decay, least=0.1, most=0.3),
}
HARSH: dict[str, dict[str, Condition]] = {
    "t1": {**_DRIFTS, "references": partial(_referenced_decay, level=0.0)},
    "t2_echo": {**_DRIFTS, "references": partial(_referenced_decay, level=0.5)},
    "ramsey": _each(_fringe, "faint tone", "references", "drift", "above Nyquist"),
    "rabi_amplitude": _each(_rotations, "short, fading", "fading", "drift"),
    "qubit_spectroscopy": {"over-rotated": _pulsed_line},
    "resonator_spectroscopy": {
        **_each(_resonator, "overcoupled", "narrow window", "scatter", "decibels"),
        "standing wave": _standing_wave,
    },
    "rb": {"two decay times": _short_benchmarking},
}
for _kind in ("t1", "ramsey", "qubit_spectroscopy", "resonator_spectroscopy"):
    HARSH[_kind]["repeated sweeps"] = partial(_repeated, kind=_kind)
# These may be refused. If accepted, they must be right.
_FAULTY = ("drift of 10 to 30 %", "above Nyquist", "standing wave")


def harsh(kind: str, condition: str, count: int, seed: int) -> list[Case]:
    rng = np.random.default_rng([seed, *kind.encode(), *condition.encode()])
    source, good = HARSH[kind][condition], condition not in _FAULTY
    return [Case(kind, condition, good, *source(rng)) for _ in range(count)]
