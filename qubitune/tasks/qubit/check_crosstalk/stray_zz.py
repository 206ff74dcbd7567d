"""The ZZ of mates that the chip file does not couple, on the scale of the qubit's own echo time.

Each mate is excited for one half of an echo, which turns the echo by `±π·ZZ·t`. The halves follow
a Hadamard matrix, so every shot counts for every mate, and neither opposite signs nor an offset
hide one. A mate that is flipped back stays mostly in level 0, however long it lives.
"""

import math
from collections.abc import Generator, Sequence

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Companion, Program, Readings, Repeat, Sweep, Wait
from qubitune.tasks.qubit.check_crosstalk.bounds import MARGIN_SIGMAS, SEEN_SIGMAS, slowest_rate
from qubitune.tasks.qubit.check_crosstalk.pulses import quarter_turn
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.pulses import silence
from qubitune.tasks.routines.restless import with_clearer_readout
from qubitune.tasks.task import Context, Trace

Array = NDArray[np.float64]

# Shorter echoes rule out a whole turn of the next, down to where a plain echo has done so.
_LONGEST_T2S, _STEP, _SHORT_NS = 0.6, 4.0, 12e3
# Of the longest echo, this turn would take 5 to 8 % off a joined T2. Of the others, this is plain.
_HARMFUL_RAD, _PLAIN_RAD, _CLEAR_SIGMAS = 0.125, 0.5, 2.0
# A round's shots of each reading, and how many times as many the longest echo's turn gets.
_SHOTS, _REPEATS, _MOST_ROUNDS = 560, 10, 10
_REST_ECHOES, _USUAL_T1_NS, _LEAST_REST_NS = 2.0, 50e3, 20e3
# What is left of the turn by a mate that is warm and not fully rested, and a T1 to fear.
_LEAST_POLARISED, _SHORT_T1_NS = 0.5, 10e3


def measure_stray_zz(
    context: Context, names: Sequence[str], t2_ns: float
) -> Generator[Program, Readings, tuple[dict[str, float], Trace]]:
    """In MHz: 0 for a mate whose ZZ is shown to be harmless, or else an upper bound."""
    echoes = _Echoes(context, names, t2_ns)
    program, rounds = echoes.program(), []
    limits_rad = np.append(np.full(len(echoes.times_ns) - 1, _PLAIN_RAD), _HARMFUL_RAD)[:, None]
    is_clear = np.zeros(len(names), dtype=bool)
    for _ in range(1 if settings.number(context, "shots") else _MOST_ROUNDS):
        rounds.append(echoes.contrasts((yield program)[0]))
        kept, kept_var, turned, turned_var = (np.mean(e, axis=0) for e in zip(*rounds, strict=True))
        kept_sigma, sigma = np.sqrt(kept_var / len(rounds)), np.sqrt(turned_var / len(rounds))
        # What the other mates take off the echo, they also take off this one's turn.
        most_rad = np.arctan2(np.abs(turned) + _CLEAR_SIGMAS * sigma, kept)
        is_clear = (most_rad <= limits_rad).all(axis=0)
        is_harmful = np.abs(turned) - SEEN_SIGMAS * sigma > limits_rad * np.abs(kept)
        if (is_clear | is_harmful.any(axis=0)).all():
            break

    most_rad = np.arctan2(np.abs(turned) + MARGIN_SIGMAS * sigma, kept - MARGIN_SIGMAS * kept_sigma)
    zz_mhz = {
        name: 0.0 if clear else 1e3 * slowest_rate(echoes.exposures_ns(name), angles_rad, math.pi)
        for name, clear, angles_rad in zip(names, is_clear, most_rad.T, strict=True)
    }
    return zz_mhz, Trace(
        f"{echoes.times_ns[-1] / 1e3:.0f} us",
        "uncoupled qubit",
        np.arange(len(names), dtype=float),
        np.arctan2(turned[-1], kept[-1]),
        y_label="turn of the echo (rad)",
        sigma=sigma[-1] / np.hypot(kept[-1], sigma[-1]),
        panel="Stray ZZ",
        x_names=list(names),
        y_span=(-_HARMFUL_RAD, _HARMFUL_RAD),
    )


class _Echoes:
    """Blocks of every pattern, each with both signs of the last pulse: one block for what each echo
    keeps, one for how far it turns, and more of those for the longest."""

    def __init__(self, context: Context, names: Sequence[str], t2_ns: float) -> None:
        self._context, self._names = context, names
        self._flips_ns = {n: 2 * quarter_turn(context.mates[n]).duration_ns for n in names}
        longest_ns = max(_LONGEST_T2S * t2_ns, 4 * max(self._flips_ns.values()))
        count = 1 + max(math.ceil(math.log(longest_ns / _SHORT_NS, _STEP)), 0)
        self.times_ns = 2 * context.on_grid(longest_ns / 2 / _STEP ** np.arange(count)[::-1])
        self._echo = np.r_[:count, :count, np.full(_REPEATS - 1, count - 1)]
        signs = np.ones((1, 1), dtype=int)
        while len(signs) <= len(names):
            signs = np.block([[signs, signs], [signs, -signs]])
        self._signs = signs[:, 1 : len(names) + 1]
        """By pattern and mate: 1 if it is excited for the second half, and -1 for the first."""

    def program(self) -> Program:
        context, block = self._context, 2 * len(self._signs)
        half, waits_ns = quarter_turn(context), np.repeat(self.times_ns[self._echo] / 2, block)
        is_turn = np.repeat(np.arange(len(self._echo)) >= len(self.times_ns), block)
        phases_rad = np.pi / 2 * is_turn + np.resize([0.0, np.pi], len(is_turn))
        steps = half, Wait(waits_ns), half, half, Wait(waits_ns), quarter_turn(context, phases_rad)
        own = Sweep(steps, settings.readout(context))
        if not settings.number(context, "shots"):  # A person who gives those gets the plain sweep.
            own = with_clearer_readout(own)
        t1_ns = settings.lifetime_ns(context, "t1") or _USUAL_T1_NS
        rest_ns = float(round(max(_REST_ECHOES * self.times_ns[-1], t1_ns, _LEAST_REST_NS), -2))
        beside = []
        for name, signs in zip(self._names, self._signs.T, strict=True):
            late = np.resize(np.repeat(signs > 0, 2), len(waits_ns)).astype(int)
            mate, flip_ns = context.mates[name], self._flips_ns[name]
            forth, back = quarter_turn(mate), quarter_turn(mate, np.pi)
            # Every flip falls in a wait. A stray drive there tips the qubit, but does not turn it.
            flips = (
                Repeat((back,), 2 - 2 * late),
                Wait(waits_ns - flip_ns + 2 * half.duration_ns),
                *(forth, forth),
                Wait(np.maximum(waits_ns - flip_ns * (1 + late), 0.0)),
                Repeat((back,), 2 * late),
                Wait(half.duration_ns),
            )
            sweep = Sweep(flips, silence(mate, own.measure))
            beside.append(Companion(name, Program((sweep,), 1, rest_ns)))
        precision = settings.number(context, "precision") or 1.0
        shots = round(settings.number(context, "shots") or max(_SHOTS * precision**2 / block, 2))
        return Program((own,), shots, rest_ns, single_shot=True, beside=tuple(beside))

    def contrasts(self, iq: NDArray[np.complex128]) -> tuple[Array, Array, Array, Array]:
        """By echo: what it keeps, and how far each mate turns it, each with its variance."""
        count, shots = len(self.times_ns), iq.shape[1]
        pairs = iq.reshape(len(self._echo), len(self._signs), 2, shots)
        steps = pairs[:, :, 0] - pairs[:, :, 1]
        along = (steps * np.exp(-1j * np.angle(steps[0].mean()))).real
        kept, turned = along[:count], along[count:]
        by_echo = [turned[self._echo[count:] == echo] for echo in range(count)]
        return (
            kept.mean(axis=(1, 2))[:, None],
            kept.var(axis=(1, 2), ddof=1)[:, None] / kept[0].size,
            np.array([each.mean(axis=(0, 2)) for each in by_echo]) @ self._signs / len(self._signs),
            np.array([[each.var(ddof=1) / each.size] for each in by_echo]),
        )

    def exposures_ns(self, name: str) -> Array:
        """The least turn of each echo for a ZZ, from a mate that relaxes meanwhile."""
        stored_ns = settings.lifetime_ns(self._context.mates[name], "t1")
        t1_ns = stored_ns / 2 if stored_ns else _SHORT_T1_NS
        return np.asarray(-np.pi * _LEAST_POLARISED * t1_ns * np.expm1(-self.times_ns / t1_ns))
