"""How a mate's tone and its state move the qubit's clouds.

Both are too small to see in a second, so both are magnified. The mate's tone is louder, and the
gain that it costs goes as its power. The qubit's tone moves to just beside the mate's resonator,
whose pull on it falls as the square of their distance.
"""

import math
from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Companion, Measure, Program, Readings, Repeat, Sweep
from qubitune.tasks.qubit.check_crosstalk.bounds import MARGIN_SIGMAS, SEEN_SIGMAS
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.shots import square_pi
from qubitune.tasks.task import Context, Trace

_SHOTS, _LOUDER, _NEAR_GHZ = 600, 3.0, 0.01
# A loud tone keeps away from every resonator, where it would excite the qubit.
_ASIDE_GHZ = np.linspace(0.04, -0.04, 33)
# Between two flips of one qubit, which then keep at least this share of their contrast.
_REST_LIFETIMES, _FLIPPED_SHARE = 3.0, 0.8
_LONG_T1_NS, _LEAST_REST_NS = 120e3, 20e3
# So near, the pull of a resonator 7 MHz wide is less than the square law says, by this factor.
_NEAR_FACTOR = 1.3


class ReadoutCrosstalk(NamedTuple):
    shifts: dict[str, float]
    """Over the distance between the qubit's clouds."""
    traces: tuple[Trace, ...]


class _Point(NamedTuple):
    tone: Measure
    """The qubit's own."""
    flipped: str | None = None
    loud: str | None = None


_ITSELF = ""


def measure_line(context: Context) -> Generator[Program, Readings, ReadoutCrosstalk | None]:
    """None if the qubit's own flip does not show."""
    mates = {name: mate for name, mate in context.mates.items() if mate.shares_line}
    shifts = {name: 0.0 for name in context.mates if name not in mates}
    low_ghz, high_ghz = context.readout_band  # The qubit's tone must reach the mate's resonator.
    mates = {n: m for n, m in mates.items() if low_ghz <= m.inputs["readout_frequency"] <= high_ghz}
    if not mates:
        return ReadoutCrosstalk(shifts, ())
    usual = settings.readout(context)
    at_ghz = {name: mate.inputs["readout_frequency"] for name, mate in mates.items()}
    apart_ghz = {name: context.inputs["readout_frequency"] - each for name, each in at_ghz.items()}
    near_ghz = {n: at_ghz[n] + np.clip(apart_ghz[n], -_NEAR_GHZ, _NEAR_GHZ) for n in mates}
    taken_ghz = [context.inputs["readout_frequency"], *at_ghz.values()]
    own_loud = _loud(context, taken_ghz)
    loud = {
        n: _loud(mate, [*taken_ghz, float(own_loud.frequency_ghz)]) for n, mate in mates.items()
    }

    def both_states(tones: dict[str, Measure]) -> list[_Point]:
        return [_Point(tones[name], flipped) for name in tones for flipped in (None, name)]

    near = both_states({name: replace(usual, frequency_ghz=f) for name, f in near_ghz.items()})
    # The qubit's own amplitude may punch the mate's resonator out.
    fitting = {
        n: min(m.inputs["readout_amplitude"], context.max_amplitude) for n, m in mates.items()
    }
    on_resonator = both_states(
        {n: Measure(at_ghz[n], fitting[n], usual.duration_ns) for n in mates}
    )
    toned = [_Point(own_loud, loud=name) for name in (None, *mates)]
    points = [*near, *toned, *on_resonator, _Point(usual), _Point(usual, _ITSELF)]
    (iq,) = yield _program(context, points, loud, len(on_resonator) + 2)
    means = iq.mean(axis=1)
    errors = np.sqrt(iq.var(axis=1) / 2 / max(iq.shape[1] - 1, 1e-9))

    def step(first: int, second: int) -> tuple[float, float]:
        return abs(means[second] - means[first]), math.hypot(errors[first], errors[second])

    def has_moved(first: int) -> bool:
        size, error = step(first, first + 1)
        return size > SEEN_SIGMAS * error

    if not has_moved(-2):
        return None
    # A change of gain moves a cloud by that share of its distance from the origin.
    reach, rows = np.abs(means[-2:]).max() / step(-2, -1)[0], []
    for place, (name, mate) in enumerate(mates.items()):
        if not has_moved(len(near) + len(toned) + 2 * place):
            continue
        squared = (_NEAR_GHZ / max(abs(apart_ghz[name]), _NEAR_GHZ)) ** 2
        state = np.multiply(step(2 * place, 2 * place + 1), squared * _NEAR_FACTOR / _FLIPPED_SHARE)
        power = (loud[name].amplitude / settings.readout(mate).amplitude) ** 2
        tone = np.divide(step(len(near), len(near) + 1 + place), power)
        rows.append(
            both := reach * np.array([state, tone]) / abs(means[[2 * place, len(near)], None])
        )
        shifts[name] = float(np.max(both @ [1, MARGIN_SIGMAS]))
    return ReadoutCrosstalk(
        shifts, _traces([name for name in mates if name in shifts], np.array(rows))
    )


def _loud(context: Context, taken_ghz: list[float]) -> Measure:
    """Two play at once, so each stays within half of the limit."""
    usual = settings.readout(context)
    options_ghz = np.clip(usual.frequency_ghz + _ASIDE_GHZ, *context.readout_band)
    room_ghz = np.abs(np.subtract.outer(options_ghz, taken_ghz)).min(axis=1)
    quiet = float(usual.amplitude)
    amplitude = max(min(_LOUDER * quiet, context.max_amplitude / 2), quiet)
    return replace(usual, frequency_ghz=options_ghz[np.argmax(room_ghz)], amplitude=amplitude)


def _program(
    context: Context, points: list[_Point], loud: dict[str, Measure], flips_apart: int
) -> Program:
    """A qubit rests through the points from one of its flips to the next, if they keep order."""
    qubits = {_ITSELF: context} | {name: context.mates[name] for name in loud}
    t1_ns = max(settings.lifetime_ns(each, "t1") or _LONG_T1_NS for each in qubits.values())
    resting = flips_apart if context.capabilities.keeps_shot_order else 1
    rest_ns = max(round(_REST_LIFETIMES * t1_ns / resting, -2), _LEAST_REST_NS)
    precision = settings.number(context, "precision") or 1.0
    shots = round(settings.number(context, "shots") or _SHOTS * precision**2)

    def sweep(name: str, tones: list[Measure]) -> tuple[Sweep]:
        flips = np.array([int(point.flipped == name) for point in points])
        swept = np.array([(tone.frequency_ghz, tone.amplitude) for tone in tones]).T
        measure = Measure(swept[0], swept[1], points[0].tone.duration_ns)
        return (Sweep((Repeat((square_pi(qubits[name]),), flips),), measure),)

    beside = []
    for name, tone in loud.items():
        tones = [tone if point.loud == name else replace(tone, amplitude=0.0) for point in points]
        beside.append(Companion(name, Program(sweep(name, tones), 1, rest_ns)))
    own = sweep(_ITSELF, [point.tone for point in points])
    return Program(own, shots, rest_ns, single_shot=True, beside=tuple(beside))


def _traces(names: list[str], rows: NDArray[np.float64]) -> tuple[Trace, ...]:
    """`rows` hold, for each mate, the shift by its state and by its tone, each with its error."""
    return tuple(
        Trace(
            label,
            "qubit on the line",
            np.arange(len(names), dtype=float),
            100 * rows[:, kind, 0],
            y_label="shift of the clouds (%)",
            sigma=100 * rows[:, kind, 1],
            panel="Readout",
            x_names=names,
            y_span=(0.0,),
        )
        for kind, label in enumerate(("its state", "its tone") if names else ())
    )
