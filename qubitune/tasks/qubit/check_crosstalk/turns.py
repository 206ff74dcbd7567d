"""How a mate's drive and its state turn the qubit.

A mate can play only near its own frequency. So it plays square pulses, whose spectrum is wide, and
steps their phase so that each adds to the last on this qubit. That gives the share of its drive
that arrives, and its gate's spectrum says how much of that share would turn the qubit.
"""

import math
from collections.abc import Generator, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.gate_forms import gate_length_ns, gate_shape
from qubitune.hardware.program import (
    Companion,
    Measure,
    Play,
    Program,
    Readings,
    Repeat,
    Shape,
    ShiftPhase,
    Step,
    Sweep,
    Wait,
)
from qubitune.hardware.spectra import spectrum_ns, spilled_share
from qubitune.model.parameters import TARGET_RABI_RATE_MHZ
from qubitune.tasks.analysis import models
from qubitune.tasks.qubit.check_crosstalk.bounds import MARGIN_SIGMAS, SEEN_SIGMAS, slowest_rate
from qubitune.tasks.qubit.check_crosstalk.pulses import quarter_turn
from qubitune.tasks.qubit.check_crosstalk.stray_zz import measure_stray_zz
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.pulses import SQUARE_HPI_NS, silence
from qubitune.tasks.routines.restless import correlations
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Context, Trace

Array = NDArray[np.float64]

# The first cannot turn the qubit past a quarter. Excited neighbours would dephase a longer last.
_TRAINS_NS = np.array([24.0, 72.0, 168.0, 400.0])
# From several MHz down to 20 kHz. Each is the wait on either side of the flip.
_ECHO_WAITS_NS = np.array([0.0, 88.0, 370.0, 1380.0, 5000.0])
# With no mate flipped, these give the echo's own time well enough to choose others by.
_LONE_WAITS_NS, _T2S_NS = np.array([15e3, 45e3]), np.geomspace(2e3, 250e3, 60)
# Times `control_amplitude`: about as strong as a gate.
_PROBE_STRENGTH, _LONGEST_PROBE_NS = 2.0, 24.0
_RESTLESS_SHOTS, _RESTED_SHOTS = 480, 200
# For pulses that are a few percent off, and a mate that relaxes.
_MODEL_MARGIN = 1.1
# As a correlation, from -2 to 2. Below this, resting is no slower.
_LEAST_RESTLESS_CONTRAST = 0.4
_MOST_SIGMA = 0.15
_USUAL_ANHARMONICITY_GHZ = -0.3


class DriveCrosstalk(NamedTuple):
    has_signal: bool
    drive: dict[str, float]
    zz_mhz: dict[str, float]
    traces: tuple[Trace, ...]


class _MateTrain(NamedTuple):
    pulse: Play
    counts: Array
    step_rad: float
    turn_rad: float
    """Of one pulse on this qubit, if all of the mate's drive arrived."""


def measure_turns(context: Context) -> Generator[Program, Readings, DriveCrosstalk]:
    probes = {name: _probe(context, mate) for name, mate in context.mates.items()}
    # Qubits that the chip file does not couple should have little ZZ, so they share an echo.
    flipped = [[name] for name, mate in context.mates.items() if mate.is_coupled]
    if others := [name for name, mate in context.mates.items() if not mate.is_coupled]:
        flipped.append(others)
    layout = _Layout(context, probes, flipped)
    y, sigma = yield from _contrasts(context, layout)

    echoes, lone, fringes, trains = layout.parts(y)
    echo_sigmas, _, _, train_sigmas = layout.parts(sigma)
    times_ns = 2 * (layout.waits_ns + SQUARE_HPI_NS)
    labels = ["none", *(each[0] if each is not others else "rest" for each in flipped)]
    shown = Trace("Echo", "qubits flipped with it", y, y, y_label="contrast", x_names=labels)
    traces = _by_length(shown, times_ns, echoes, echo_sigmas)
    if not echo_sigmas[0, 0] < _MOST_SIGMA:
        return DriveCrosstalk(False, {}, {}, traces)

    zz_mhz: dict[str, float] = {}
    stray_mhz: dict[str, float] = {}
    for names, seen, own_sigmas in zip(flipped, echoes[1:], echo_sigmas[1:], strict=True):
        if bound_mhz := _zz_mhz(times_ns, echoes[0], echo_sigmas[0], seen, own_sigmas):
            zz_mhz |= dict.fromkeys(names, bound_mhz)
        elif names is others:
            t2_ns = _t2_ns(np.append(times_ns, 2 * _LONE_WAITS_NS), np.append(echoes[0], lone))
            stray_mhz, trace = yield from measure_stray_zz(context, others, t2_ns)
            traces += (trace,)

    sizes, errors = np.linalg.norm(trains, axis=2), train_sigmas.max(axis=2)
    # A train's pulses add up less where the qubit's phase runs off meanwhile.
    adding = np.minimum.accumulate(np.clip((1 + fringes) / 2, 1e-6, 1.0)) ** 0.75
    # So it does for a half-excited neighbour, even if that brings the fringe round again.
    cycles = np.outer([min(each, 1e3) for each in zz_mhz.values()], _TRAINS_NS * 1e-3)
    adding = np.minimum(adding, np.prod((1 + np.sinc(np.minimum(2 * cycles, 1.0))) / 2, axis=0))
    most_rad = np.arcsin(np.minimum((sizes + MARGIN_SIGMAS * errors) / adding, 1.0))
    drive = {}
    for (name, probe), angles_rad in zip(probes.items(), most_rad, strict=True):
        share = _MODEL_MARGIN * slowest_rate(probe.counts * probe.turn_rad, angles_rad, math.pi)
        # On a coarse grid every length may be near a null. No line drives another qubit harder
        # than its own, and one that turned this qubit in the shortest train has no bound.
        share = min(share, 1.0) if math.isfinite(share) else share
        drive[name] = share * _spilled(context, context.mates[name])
    zz_mhz |= stray_mhz
    shown = Trace(
        "Stray drive", "qubit that plays", y, y, y_label="sine of the turn", x_names=list(probes)
    )
    return DriveCrosstalk(
        True, drive, zz_mhz, _by_length(shown, _TRAINS_NS, sizes, errors) + traces
    )


def _t2_ns(times_ns: Array, echoes: Array) -> float:
    decays = models.decay(times_ns / _T2S_NS[:, None])
    return float(_T2S_NS[np.argmax(decays @ echoes / np.linalg.norm(decays, axis=1))])


def _zz_mhz(
    times_ns: Array, alone: Array, alone_sigmas: Array, seen: Array, sigmas: Array
) -> float | None:
    """None if the flip changes no echo."""
    has_echo, alone = alone > SEEN_SIGMAS * alone_sigmas, np.maximum(alone, 1e-6)
    if not (alone - seen > SEEN_SIGMAS * np.hypot(sigmas, alone_sigmas)).any():
        return None
    errors = np.hypot(sigmas, alone_sigmas * np.minimum(np.abs(seen) / alone, 1.0))
    least = (np.minimum(seen, alone) - MARGIN_SIGMAS * errors) / alone
    most_rad = np.arccos(np.where(has_echo, np.maximum(least, -1.0), -1.0))
    return _MODEL_MARGIN * 1e3 * slowest_rate(np.pi * times_ns, most_rad, math.tau)


def _by_length(panel: Trace, lengths_ns: Array, y: Array, sigma: Array) -> tuple[Trace, ...]:
    """From a row for each of the panel's names, and a column for each length."""
    places = np.arange(len(y), dtype=float)
    return tuple(
        replace(panel, label=f"{ns:g} ns", x=places, y=seen, sigma=errors, panel=panel.label)
        for ns, seen, errors in zip(lengths_ns, y.T, sigma.T, strict=True)
    )


def _off_ghz(context: Context, mate: Context) -> float:
    return context.inputs["qubit_frequency"] - mate.inputs["qubit_frequency"]


def _spilled(context: Context, mate: Context) -> float:
    known = {"anharmonicity": _USUAL_ANHARMONICITY_GHZ, **context.design, **context.inputs}
    form = gate_shape("drag_hpi", mate.inputs), gate_length_ns("drag_hpi", mate.inputs)
    beta = mate.inputs.get("drag_hpi_beta", 0.0)
    return float(spilled_share(*form, beta, _off_ghz(context, mate), known["anharmonicity"]))


def _probe(context: Context, mate: Context) -> _MateTrain:
    """With the length that turns this qubit fastest, which is never at a null."""
    off_ghz, usual = _off_ghz(context, mate), mate.inputs["control_amplitude"]
    lengths_ns = mate.on_grid(np.linspace(1.0, _LONGEST_PROBE_NS, 24))
    lengths_ns = lengths_ns[lengths_ns > 0]
    areas_ns = np.abs(spectrum_ns(Shape.SQUARE, lengths_ns, 0.0, off_ghz))
    # Each pulse costs time to upload, so a longer one that is nearly as good will do.
    best = np.flatnonzero(areas_ns / lengths_ns >= 0.8 * np.max(areas_ns / lengths_ns))[-1]
    length_ns, amplitude = lengths_ns[best], min(_PROBE_STRENGTH * usual, mate.max_amplitude)
    return _MateTrain(
        Play(mate.inputs["qubit_frequency"], amplitude, float(length_ns)),
        np.ceil(_TRAINS_NS / length_ns),
        float(-math.tau * off_ghz * length_ns % math.tau),
        float(math.tau * TARGET_RABI_RATE_MHZ * 1e-3 * amplitude / usual * areas_ns[best]),
    )


class _Layout:
    """Echoes, first with no mate flipped; two long ones alone; the qubit's own fringe; then each
    mate's trains, read about X and about Y. Each is played with both signs of its last pulse."""

    def __init__(
        self, context: Context, probes: dict[str, _MateTrain], flipped: Sequence[list[str]]
    ) -> None:
        self._context, self._probes, self._flipped = context, probes, [[], *flipped]
        self.waits_ns = context.on_grid(_ECHO_WAITS_NS)
        self._half = quarter_turn(context)

    def parts(self, values: Array) -> tuple[Array, Array, Array, Array]:
        ends = np.cumsum(
            [len(self._flipped) * len(self.waits_ns), len(_LONE_WAITS_NS), len(_TRAINS_NS)]
        )
        echoes, lone, fringes, trains = np.split(values, ends)
        return (
            echoes.reshape(len(self._flipped), -1),
            lone,
            fringes,
            trains.reshape(-1, len(fringes), 2),
        )

    def sweeps(self, measure: Measure) -> tuple[Sweep, ...]:
        half, wait = self._half, Wait(self._echo_waits_ns)
        delays_ns = np.repeat(self._context.on_grid(_TRAINS_NS), 2)
        # The first of each two points brings an undisturbed echo or fringe back to its start.
        echo = half, wait, half, half, wait, self._last(len(self._echo_waits_ns), 0.0, np.pi)
        fringe = half, Wait(delays_ns), self._last(len(delays_ns), np.pi, 0.0)
        turned = self._last(self._train_points, 0.0, np.pi, np.pi / 2, -np.pi / 2)
        return Sweep(echo, measure), Sweep(fringe, measure), Sweep((turned,), measure)

    def with_mates(self, program: Program) -> Program:
        beside = [
            Companion(name, Program(self._of_mate(name, program), 1, program.rest_ns))
            for name in self._probes
        ]
        return replace(program, beside=tuple(beside))

    def _of_mate(self, name: str, program: Program) -> tuple[Sweep, ...]:
        """Its shots end with the qubit's, so it waits for as long as that still plays."""
        mate, probe, half_ns = self._context.mates[name], self._probes[name], self._half.duration_ns
        silent = silence(mate, program.sweeps[0].measure)
        flips = np.repeat([2 * (name in each) for each in self._flipped], 2 * len(self.waits_ns))
        flips = np.append(flips, np.zeros(2 * len(_LONE_WAITS_NS), dtype=int))
        echo = Repeat((quarter_turn(mate),), flips), Wait(self._echo_waits_ns + half_ns)
        own = np.repeat([each == name for each in self._probes], 4 * len(_TRAINS_NS))
        counts = own * np.resize(np.repeat(probe.counts, 4), len(own)).astype(int)
        train: tuple[Step, ...] = probe.pulse, ShiftPhase(probe.step_rad)
        return (
            Sweep(echo, silent),
            Sweep((Wait(np.zeros(2 * len(_TRAINS_NS))),), silent),
            Sweep((Repeat(train, counts), Wait(half_ns)), silent),
        )

    @property
    def _echo_waits_ns(self) -> Array:
        shared_ns = np.tile(self.waits_ns, len(self._flipped))
        return np.repeat(np.append(shared_ns, self._context.on_grid(_LONE_WAITS_NS)), 2)

    @property
    def _train_points(self) -> int:
        return 4 * len(_TRAINS_NS) * len(self._probes)

    def _last(self, points: int, *phases_rad: float) -> Play:
        return replace(self._half, phase_rad=np.resize(phases_rad, points))


def _contrasts(
    context: Context, layout: _Layout
) -> Generator[Program, Readings, tuple[Array, Array]]:
    """Of each setting, over that of the shortest echo, with their errors."""
    budget, sweeps = ShotBudget(context, _RESTED_SHOTS), layout.sweeps(settings.readout(context))
    rested_shots, budget.shots = budget.shots, round(_RESTLESS_SHOTS * budget.precision**2)
    if program := budget.restless_program(*sweeps):
        seen = correlations(np.concatenate((yield layout.with_mates(program))))
        if seen.values[0] - seen.values[1] > _LEAST_RESTLESS_CONTRAST:
            return _differences(seen.values, seen.variances)
    budget.shots = rested_shots
    program = replace(budget.program(*sweeps), single_shot=True)
    iq = np.concatenate((yield layout.with_mates(program)))
    along = (iq * np.exp(-1j * np.angle(np.mean(iq[0] - iq[1])))).real
    return _differences(along.mean(axis=1), along.var(axis=1) / max(program.shots - 1, 1e-9))


def _differences(values: Array, variances: Array) -> tuple[Array, Array]:
    y = values[::2] - values[1::2]
    full = max(y[0], 1e-300)
    return y / full, np.sqrt(variances[::2] + variances[1::2]) / full
