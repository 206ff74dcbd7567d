"""Seeded traces, good and faulty, for judging any fitter. Nothing here comes from qubitune.

A good trace is one that a physicist would use, blemishes and all. A faulty one should be refused;
accepting it counts as wrong if it has no true value, or the value misses it.
"""

import csv
from collections.abc import Callable
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.random import Generator
from numpy.typing import NDArray

Array = NDArray[Any]


class Case(NamedTuple):
    kind: str
    condition: str
    good: bool
    x: Array
    signal: Array
    truth: float | None
    tolerance: float

    def is_right(self, value: float) -> bool:
        return self.is_within(value, self.tolerance)

    def is_within(self, value: float, distance: float) -> bool:
        return self.truth is not None and abs(value - self.truth) <= distance


Drawn = tuple[Array, Array, float | None, float]
"""x, signal, truth, tolerance."""


def log_uniform(rng: Generator, low: float, high: float) -> float:
    return float(np.exp(rng.uniform(np.log(low), np.log(high))))


def direction(rng: Generator) -> complex:
    return complex(np.exp(2j * np.pi * rng.random()))


def white(rng: Generator, points: int) -> Array:
    return rng.normal(size=points) + 1j * rng.normal(size=points)


def _grid(rng: Generator, condition: str, sizes: tuple[int, ...]) -> Array:
    grid = np.linspace(0, 1, rng.choice(sizes))
    if condition == "uneven":
        grid[1:-1] += rng.uniform(-0.45, 0.45, len(grid) - 2) * grid[1]
    return grid


def _read_out(rng: Generator, condition: str, population: Array, noise: float) -> Array:
    """Excited-state population as an amplifier chain reports it. The contrast is 1."""
    points = len(population)
    order = np.linspace(0, 1, points)
    if condition.startswith("dead"):
        population = np.zeros(points)
    shot_noise = np.sqrt(np.clip(population * (1 - population), 0, None) / 2000)
    iq = population + shot_noise * rng.normal(size=points) + noise * white(rng, points)
    if condition == "glitch":
        iq[rng.integers(points)] += log_uniform(rng, 0.4, 8) * direction(rng)
    elif condition == "drift":
        iq += rng.uniform(0.03, 0.15) * direction(rng) * (order + rng.normal(0, 0.2) * order**2)
    elif condition == "dead, ramp":
        iq += noise * rng.uniform(2, 30) * direction(rng) * (order + rng.normal(0, 0.2) * order**2)
    elif condition == "dead, wander":
        iq += noise * rng.uniform(0.2, 2) * white(rng, points).cumsum()
    gain = log_uniform(rng, 1e-5, 1e3)
    if rng.random() < 0.25:
        return gain * rng.choice([-1, 1]) * (iq.real + rng.normal(0, 2))
    return gain * direction(rng) * (iq + rng.normal(0, 2) * direction(rng))


def _fringes(rng: Generator, condition: str, span_ns: float, decays: float) -> Drawn:
    u = _grid(rng, condition, (41, 51, 76, 101))
    periods = rng.uniform(max(2.5, 1.2 * decays), len(u) / 4)
    noise, phase, power = log_uniform(rng, 0.008, 0.05), rng.uniform(-np.pi, np.pi), 1.0
    if condition == "gaussian":
        power = rng.uniform(1.3, 2)
    elif condition == "few periods":
        periods, decays, noise = rng.uniform(1.3, 2.5), rng.uniform(0, 0.6), noise / 2
    elif condition == "coarse":
        periods = (len(u) - 1) / rng.uniform(2.25, 4)
    elif condition == "at the sampling limit":
        periods = (len(u) - 1) / rng.uniform(1.92, 2.08)
    elif condition == "short window":
        periods, decays = rng.uniform(0.05, 0.7), rng.uniform(0, 1)
    elif condition == "rapid decay":
        decays = rng.uniform(6, 40)
        periods = decays * rng.uniform(0.05, 0.35)
    elif condition == "noisy":
        noise = rng.uniform(0.2, 0.8)
    wave = np.cos(2 * np.pi * periods * u + phase)
    truth: float | None = 1e3 * periods / span_ns
    if condition == "beating":
        decays, share = min(decays, 2.0), rng.uniform(0.33, 0.5)
        other = periods + rng.uniform(1, 4)
        wave = (1 - share) * wave + share * np.cos(2 * np.pi * other * u + phase)
        truth = None
    population = 0.5 + 0.5 * wave * np.exp(-((decays * u) ** power))
    return u * span_ns, _read_out(rng, condition, population, noise), truth, 30 * periods / span_ns


def _ramsey(rng: Generator, condition: str) -> Drawn:
    return _fringes(rng, condition, log_uniform(rng, 2e3, 1e5), rng.uniform(0.2, 3.5))


def _rabi_time(rng: Generator, condition: str) -> Drawn:
    return _fringes(rng, condition, log_uniform(rng, 100, 1e3), rng.uniform(0, 1))


def _decay(rng: Generator, condition: str) -> Drawn:
    u = _grid(rng, condition, (41, 51, 76, 101))
    time_us, decays = log_uniform(rng, 5, 200), rng.uniform(2.5, 7)
    noise = log_uniform(rng, 0.008, 0.04)
    if condition == "log spaced":
        u = np.geomspace(0.002, 1, len(u))
    elif condition == "short window":
        decays = rng.uniform(0.05, 0.7)
    elif condition == "rapid decay":
        decays = len(u) * rng.uniform(1, 5)
    elif condition == "noisy":
        noise = rng.uniform(0.15, 0.8)
    age = decays * u
    population = np.exp(-(age ** (rng.uniform(1.2, 2) if condition == "gaussian" else 1)))
    truth: float | None = time_us
    if condition == "two rates":
        share = rng.uniform(0.35, 0.65)
        population = share * population + (1 - share) * np.exp(-age * rng.uniform(8, 20))
        truth = None
    elif condition == "swings":
        population, truth = population * np.cos(age * rng.uniform(1.5, 5)), None
    return 1e3 * time_us * age, _read_out(rng, condition, population, noise), truth, time_us / 4


def _benchmarking(rng: Generator, condition: str) -> Drawn:
    lengths = np.array([0, *2 ** np.arange(12)], dtype=float)
    if rng.random() < 0.5:
        lengths = np.round(np.linspace(1, 2048, 21))
    decays = rng.uniform(0.02, 0.4) if condition == "short window" else rng.uniform(2, 8)
    p = float(np.exp(-decays / 2048))
    survival = 0.5 + 0.47 * p**lengths
    # Random sequences differ more from each other the longer they are.
    spread = np.hypot(rng.uniform(0.002, 0.006), rng.uniform(0, 0.012) * (1 - p**lengths))
    if condition == "dead":
        survival[:] = 0.5
    return lengths, survival + spread * rng.normal(size=len(lengths)), p, (1 - p) / 4


def _rabi_amplitude(rng: Generator, condition: str) -> Drawn:
    u, pi = _grid(rng, condition, (31, 41, 61)), rng.uniform(0.05, 0.8)
    reach, noise = rng.uniform(1.5, 5), log_uniform(rng, 0.008, 0.04)
    if condition == "half a period":
        reach, noise = rng.uniform(1.1, 1.4), noise / 2
    elif condition == "short window":
        reach = rng.uniform(0.1, 0.75)
    elif condition == "noisy":
        noise = rng.uniform(0.2, 0.8)
    turns = reach * (2 * u - 1 if condition == "symmetric" else u)
    angle = turns
    if condition == "compressed":
        knee = reach * rng.uniform(1.5, 3)
        angle = np.tanh(turns / knee) / np.tanh(1 / knee)
    elif condition == "phase":
        shift = rng.uniform(-0.2, 0.2)
        angle = shift + (1 - shift) * turns
    population = np.sin(np.pi * angle / 2) ** 2
    return pi * turns, _read_out(rng, condition, population, noise), pi, 0.05 * pi


def _drag(rng: Generator, condition: str) -> Drawn:
    u, span = _grid(rng, condition, (21, 31, 41)), log_uniform(rng, 0.2, 4)
    place = rng.uniform(0.2, 0.8)
    if condition == "outside":
        place = 0.5 + rng.choice([-1, 1]) * rng.uniform(0.6, 2)
    bend = rng.uniform(2, 3.5) if condition == "curved" else 0.1
    signal = np.sin(bend * (u - place)) / bend * (condition != "dead")
    signal = signal + log_uniform(rng, 0.005, 0.04) * rng.normal(size=len(u))
    if condition == "glitch":
        signal[rng.integers(len(u))] += rng.choice([-1, 1]) * log_uniform(rng, 0.4, 8)
    start, gain = rng.uniform(-1, 0) * span, rng.choice([-1, 1]) * log_uniform(rng, 1e-3, 1)
    return start + span * u, gain * signal, start + span * place, 0.05 * span


def _line_place(rng: Generator, condition: str) -> tuple[Array, float, float]:
    u = _grid(rng, condition, (101, 151, 201))
    width = log_uniform(rng, 3 / len(u), 0.12)
    if condition == "beyond the edge":
        return u, 0.5 + rng.choice([-1, 1]) * (0.5 + width * rng.uniform(0, 1.5)), width
    return u, rng.uniform(0.15, 0.85), width


def _ripple(rng: Generator, u: Array) -> Array:
    return np.sin(2 * np.pi * (rng.uniform(2, 12) * u + rng.random()))


def _qubit_line(rng: Generator, condition: str) -> Drawn:
    u, place, width = _line_place(rng, condition)
    start, span = rng.uniform(4, 8), log_uniform(rng, 0.01, 0.3)
    noise = rng.uniform(0.4, 1) if condition == "noisy" else log_uniform(rng, 0.01, 0.1)

    def saturated(centre: float, full_width: float) -> Array:
        return full_width**2 / (full_width**2 + 4 * (u - centre) ** 2)

    if condition == "two-photon":
        span, place, width = 0.4, rng.uniform(0.65, 0.85), rng.uniform(0.04, 0.08)
    population, truth = saturated(place, width), start + span * place
    if condition == "two-photon":
        partner = place - rng.uniform(0.09, 0.22) / span
        population += rng.uniform(0.3, 1.1) * saturated(partner, width * rng.uniform(0.2, 0.5))
    elif condition == "gaussian":
        population = 0.5 ** (4 * ((u - place) / width) ** 2)
    elif condition == "two lines":
        span = min(span, 0.05)
        other = (place + rng.uniform(0.3, 0.4) - 0.1) % 0.8 + 0.1
        population += rng.uniform(0.7, 1) * saturated(other, width)
    elif condition == "doublet":
        population += rng.uniform(0.7, 1) * saturated(
            place + np.sign(0.5 - place) * width * rng.uniform(1.5, 3), width
        )
        span = min(span, 0.05)
    elif condition == "slope":
        population += rng.uniform(-1, 1) * u + rng.uniform(-0.5, 0.5) * u * u
    elif condition == "ripple":
        population += rng.uniform(0.03, 0.15) * _ripple(rng, u)
    elif condition == "ripple alone":
        population = _ripple(rng, u)
    missing = condition in ("two lines", "doublet", "ripple alone")
    signal = _read_out(rng, condition, population, noise)
    return start + span * u, signal, None if missing else truth, span * width / 2


def _resonator(rng: Generator, condition: str) -> Drawn:
    u, place, width = _line_place(rng, condition)
    start, span = rng.uniform(6, 10.5), log_uniform(rng, 0.004, 0.08)
    depth = rng.uniform(0.5, 0.95)
    tilt = rng.uniform(-1, 1) if condition == "asymmetric" else rng.uniform(-0.15, 0.15)
    response = 1 / (1 + 2j * (u - place) / width)
    s21 = 1 - depth * np.exp(1j * tilt) * response
    if condition == "peak":
        s21 = response + 0.05 * direction(rng)
    elif condition == "reflection":
        s21 = 1 - rng.uniform(1.2, 2) * response
    elif condition == "two lines":
        other = (place + rng.uniform(0.3, 0.4) - 0.1) % 0.8 + 0.1
        s21 *= 1 - depth * rng.uniform(0.8, 1) / (1 + 2j * (u - other) / width)
    elif condition in ("dead", "ripple alone"):
        s21 = np.ones(len(u), dtype=complex)
    if condition.startswith("ripple"):
        s21 *= 1 + rng.uniform(0.01, 0.06) * _ripple(rng, u)
    elif condition == "slope":
        s21 *= 1 + rng.uniform(-0.4, 0.4) * (u - 0.5) + rng.uniform(-0.8, 0.8) * (u - 0.5) ** 2
    s21 = s21 * np.exp(-1j * rng.uniform(0, 30) * u)
    s21 += log_uniform(rng, 0.004, 0.04) * white(rng, len(u))
    if condition == "glitch":
        s21[rng.integers(len(u))] += log_uniform(rng, 0.4, 8) * direction(rng)
    s21 *= log_uniform(rng, 1e-4, 1e3) * direction(rng)
    truth = None if condition in ("two lines", "ripple alone") else start + span * place
    magnitude_only = condition != "reflection" and rng.random() < 0.25
    return start + span * u, np.abs(s21) if magnitude_only else s21, truth, span * width / 2


def _shots(rng: Generator, condition: str) -> Drawn:
    from scipy.special import ndtr

    shots = int(rng.choice([1024, 2048]))
    gap = {"overlap": rng.uniform(0.3, 1.2), "dead": 0.0}.get(condition, rng.uniform(2.8, 7))
    relaxed, hot = rng.uniform(0, 0.08), rng.uniform(0, 0.03)
    excited = np.concatenate((rng.random(shots) < hot, rng.random(shots) > relaxed))
    noise = white(rng, 2 * shots)
    iq = gap * excited + noise.real + 1j * noise.imag * rng.uniform(1, 1.5)
    if condition == "glitch":
        iq[rng.integers(len(iq))] = 1e4 * direction(rng)
    fidelity = 0.5 + (1 - relaxed - hot) * (ndtr(gap / 2) - 0.5)
    signal = (iq + 5 * direction(rng)) * direction(rng) * log_uniform(rng, 1e-4, 1e3)
    return np.repeat([0.0, 1.0], shots), signal, float(fidelity), 0.02


class Source(NamedTuple):
    draw: Callable[[Generator, str], Drawn]
    good: tuple[str, ...]
    faulty: tuple[str, ...]


_USUAL = ("clean", "glitch", "drift", "uneven")
_DEAD = ("dead", "dead, ramp", "dead, wander", "noisy")
_BAD_FRINGES = (*_DEAD, "short window", "rapid decay", "beating", "at the sampling limit")
_BAD_DECAYS = (*_DEAD, "short window", "rapid decay", "two rates", "swings")
_BAD_LINES = ("two lines", "ripple alone", "beyond the edge")
SOURCES = {
    "rabi_time": Source(_rabi_time, (*_USUAL, "few periods", "coarse"), _BAD_FRINGES),
    "ramsey": Source(_ramsey, (*_USUAL, "gaussian", "few periods", "coarse"), _BAD_FRINGES),
    "t1": Source(_decay, (*_USUAL, "log spaced"), _BAD_DECAYS),
    "t2_echo": Source(_decay, (*_USUAL, "log spaced", "gaussian"), _BAD_DECAYS),
    "rabi_amplitude": Source(
        _rabi_amplitude,
        (*_USUAL, "symmetric", "half a period", "compressed", "phase"),
        (*_DEAD, "short window"),
    ),
    "drag": Source(_drag, ("clean", "glitch", "uneven", "curved"), ("dead", "outside")),
    "qubit_spectroscopy": Source(
        _qubit_line,
        (*_USUAL, "two-photon", "gaussian", "slope", "ripple"),
        (*_DEAD, *_BAD_LINES, "doublet"),
    ),
    "resonator_spectroscopy": Source(
        _resonator,
        ("clean", "glitch", "uneven", "asymmetric", "peak", "reflection", "slope", "ripple"),
        ("dead", *_BAD_LINES),
    ),
    "readout": Source(_shots, ("clean", "glitch"), ("dead", "overlap")),
    "rb": Source(_benchmarking, ("clean",), ("dead", "short window")),
}


def draw(kind: str, condition: str, rng: Generator) -> Case:
    source = SOURCES[kind]
    x, signal, truth, tolerance = source.draw(rng, condition)
    truth = None if condition.startswith("dead") else truth
    return Case(kind, condition, condition in source.good, x, signal, truth, tolerance)


def simulated(kind: str, count: int, seed: int) -> list[Case]:
    """Three in five are good."""
    source, rng = SOURCES[kind], np.random.default_rng([seed, *kind.encode()])
    pools = [source.good if index % 5 < 3 else source.faulty for index in range(count)]
    return [draw(kind, str(rng.choice(pool)), rng) for pool in pools]


def measured(folder: Path) -> list[Case]:
    """The traces in a folder's `index.csv`, less those labelled unclear."""
    with (folder / "index.csv").open(encoding="utf-8") as index:
        rows = [row for row in csv.DictReader(index) if row["usable"] != "unclear"]
    cases = []
    for row in rows:
        x, *columns = np.loadtxt(folder / row["file"], delimiter=",", skiprows=1).T
        signal = columns[0] if len(columns) == 1 else columns[0] + 1j * columns[1]
        good = row["usable"] == "yes"
        truth = float(row["expected_value"]) if good else None
        cases.append(
            Case(row["kind"], row["file"], good, x, signal, truth, float(row["tolerance"] or 0))
        )
    return cases
