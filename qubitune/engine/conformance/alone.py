"""The checks of one qubit by itself. They bear a frequency 4 MHz off, and an amplitude 20 %."""

from collections.abc import Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.engine.conformance.probe import QUARTER_TURN_NS, Check, Probe
from qubitune.hardware.program import (
    Lookup,
    Loop,
    Program,
    Readings,
    Shape,
    ShiftPhase,
    Sweep,
    Wait,
    waveform,
)
from qubitune.model.parameters import TARGET_RABI_RATE_MHZ

_SHOTS = 1000
# Neither pattern survives being reversed, shifted or swapped with the other.
_PATTERNS = np.array([1, 0, 0, 1, 1, 1, 0, 1, 0, 0]), np.array([0, 1, 1, 0, 0])
_LEAST_SIGMAS = 10.0
_PHASES_RAD = np.arange(4) * np.pi / 2
_OFFSET_GHZ, _WAIT_NS = 0.002, 48.0
_DRAG_NS, _BETA_NS = 32.0, 5.0
_FRINGE_POINTS, _FRINGE_SHOTS = 32, 3000
# Overtones of 4 % lengthen or shorten a decay by about 8 %.
_MOST_OVERTONES, _OVERTONE_SIGMAS = 0.04, 4.5
_BRIEF_REST_NS = 1000.0
# The resonator must empty, and a lab's window may outlast its probe.
_EMPTYING_NS = 10e3


class _Levels(NamedTuple):
    ground: complex
    excited: complex

    def of(self, iq: NDArray[np.complex128]) -> NDArray[np.float64]:
        """The excited population."""
        return np.asarray(((iq - self.ground) / (self.excited - self.ground)).real)

    def fringes(self, iq: NDArray[np.complex128]) -> NDArray[np.complex128]:
        """From each four phases of a last π/2 pulse, the qubit's turn about Z as a phasor."""
        return np.asarray(self.of(iq).reshape(-1, 4) @ np.exp(1j * _PHASES_RAD))


class Examination:
    """A check that rests on one that failed is not made. `probe` ends on resonance."""

    def __init__(self, probe: Probe) -> None:
        self.probe, self.checks = probe, list[Check]()

    def rounds(self) -> Generator[Program, Readings, None]:
        if (levels := (yield from self._ordering())) and (yield from self._fresh_data(levels)):
            yield from self._single_shots(levels)
            if self.probe.capabilities.keeps_shot_order:
                yield from self._shot_order(levels)
            if self.probe.capabilities.several_measurements:
                yield from self._within_a_shot(levels)
            if (yield from self._fringes(levels)):
                yield from self._quadrature(levels)
                yield from self._linearity(levels)
            yield from self._units(levels)

    def _note(self, name: str, passed: bool | np.bool_, seen: str, advice: str) -> bool:
        detail = seen if passed else f"{seen} {advice}"
        self.checks.append(Check(name, self.probe.target, bool(passed), detail))
        return bool(passed)

    def _program(self, *sweeps: Sweep) -> Program:
        return Program(sweeps, _SHOTS, self.probe.rest_ns)

    def _patterned(self, repeats: NDArray[np.int64], looked_up: NDArray[np.int64]) -> Program:
        probe = self.probe
        table = Lookup(((), (probe.drive(2 * QUARTER_TURN_NS),)), tuple(looked_up[:, None]))
        return self._program(probe.flips(repeats), probe.sweep(table))

    def _ordering(self) -> Generator[Program, Readings, _Levels | None]:
        flipped = np.concatenate(_PATTERNS) > 0
        iq = np.concatenate((yield self._patterned(*_PATTERNS)))
        centred = iq - iq.mean()
        far = (centred * np.exp(-0.5j * np.angle(np.sum(centred**2)))).real > 0
        sigmas = 0.0
        if far.any() and not far.all():
            near_iq, far_iq = iq[~far].mean(), iq[far].mean()
            scatter = np.std(iq - np.where(far, far_iq, near_iq)) + 1e-9 * abs(far_iq - near_iq)
            sigmas = abs(far_iq - near_iq) / scatter
        seen = f"Points with and without a π pulse lie {sigmas:.0f} sigma apart."
        advice = "Check the stored frequencies and amplitudes, and the units that the driver uses."
        if not self._note("signal", sigmas > _LEAST_SIGMAS, seen, advice):
            return None
        wrong = min(np.sum(far != flipped), np.sum(far == flipped))
        seen = f"{len(iq) - wrong} of {len(iq)} points show the state that they asked for."
        if not self._note("ordering", not wrong, seen, "Return points and sweeps in their order."):
            return None
        return _Levels(complex(iq[~flipped].mean()), complex(iq[flipped].mean()))

    def _fresh_data(self, levels: _Levels) -> Generator[Program, Readings, bool]:
        """Jobs of one shape, so that the data of another would fit."""
        wrong = 0
        for patterns in ([1 - each for each in _PATTERNS], _PATTERNS):
            iq = np.concatenate((yield self._patterned(*patterns)))
            wrong += int(np.sum((levels.of(iq) > 0.5) != np.concatenate(patterns)))
        seen = f"In two more jobs of that shape, {wrong} points show another job's pattern."
        return self._note("fresh data", not wrong, seen, "Wait for each job's own buffer.")

    def _single_shots(self, levels: _Levels) -> Generator[Program, Readings, None]:
        asked = np.array([0, 1, 1])
        (iq,) = yield replace(self._program(self.probe.flips(asked)), single_shot=True)
        self._note("shapes", True, "Means and single shots have the shapes asked for.", "")
        off = np.abs(iq.mean(axis=1) - np.take(levels, asked)).max()
        share = off / abs(levels.excited - levels.ground)
        seen = f"The means of single shots are {share:.0%} of the signal from the averaged values."
        advice = "Return a mean, not a sum, and single shots as (points, shots)."
        self._note("single shots", share < 0.3, seen, advice)

    def _shot_order(self, levels: _Levels) -> Generator[Program, Readings, None]:
        (iq,) = yield Program((self.probe.flips(np.array([1, 0])),), _SHOTS, _BRIEF_REST_NS)
        flipped, next_point = levels.of(iq)
        seen = (
            f"With hardly any rest, a flip to {flipped:.2f} leaves the next point {next_point:.2f}."
        )
        advice = "The shots are not interleaved, or are reset: declare `interleaves_shots=False`."
        self._note("shot order", next_point > 0.4 * flipped, seen, advice)

    def _within_a_shot(self, levels: _Levels) -> Generator[Program, Readings, None]:
        sweep = self.probe.flips(np.array([0, 1]))
        emptying = Wait(float(self.probe.capabilities.on_grid(_EMPTYING_NS)))
        (iq,) = yield self._program(self.probe.sweep(sweep.measure, emptying, *sweep.steps))
        (before, _), (also_before, after) = levels.of(iq)
        seen = f"Around a π pulse in one shot, the qubit reads {also_before:.2f}, then {after:.2f}."
        in_order = max(abs(before), abs(also_before)) < 0.3 and after > 0.55
        self._note("within a shot", in_order, seen, "Return a shot's measurements in their order.")

    def _fringes(self, levels: _Levels) -> Generator[Program, Readings, bool]:
        probe, centre_ghz = self.probe, self.probe.values["qubit_frequency"]
        both_ghz = centre_ghz + np.array([-_OFFSET_GHZ, _OFFSET_GHZ])
        wait = Wait(float(probe.capabilities.on_grid(_WAIT_NS)))
        # A program for each frequency, since a backend may sweep one by other means.
        fringes = []
        for drive_ghz in both_ghz.tolist():
            half = replace(probe.drive(), frequency_ghz=drive_ghz)
            readings = yield self._program(
                probe.sweep(half, wait, replace(half, phase_rad=_PHASES_RAD)),
                probe.sweep(half, wait, ShiftPhase(_PHASES_RAD), half),
            )
            fringes.append(levels.fringes(np.concatenate(readings)))
        turned, shifted = np.transpose(fringes)
        seen = f"Stepping a pulse's phase draws a fringe of height {np.abs(turned).min():.2f}."
        if not self._note("phase", np.abs(turned).min() > 0.5, seen, "Phases are in radians."):
            return False
        apart = np.abs(turned - shifted).max()
        seen = f"A shift of phase differs by {apart:.2f} from the same phase on the pulse."
        self._note("phase shift", apart < 0.3, seen, "It must add to every later pulse's phase.")

        # Phase also gathers during the two pulses.
        rad_per_ghz = 2 * np.pi * (wait.duration_ns + 4 / np.pi * QUARTER_TURN_NS)
        step_rad = np.angle(turned[1] / turned[0])
        ratio = step_rad / (2 * _OFFSET_GHZ * rad_per_ghz)
        seen = f"Moving the drive turns the fringe {abs(ratio):.2f} times as far as it should."
        advice = "Frequencies are in GHz, times in ns, and a carrier runs on through a wait."
        if not self._note("detuning", abs(abs(ratio) - 1) < 0.2, seen, advice):
            return False
        seen = f"Raising the drive turns the fringe {'forwards' if ratio > 0 else 'backwards'}."
        advice = "The phase or the frequency is mirrored, as the other sideband would do."
        self._note("sign of detuning", ratio > 0, seen, advice)
        half = replace(probe.drive(), frequency_ghz=both_ghz[:, None])
        swept = probe.sweep(half, wait, replace(half, phase_rad=_PHASES_RAD[None]))
        loops = Loop("drive frequency", 2), Loop("phase", 4)
        (iq,) = yield self._program(replace(swept, loops=loops))
        apart = np.abs(levels.fringes(iq) - turned).max()
        seen = f"A swept frequency gives fringes {apart:.2f} from those of the same one when set."
        self._note("swept frequency", apart < 0.3, seen, "Its steps are mirrored, or lost.")
        above_ghz = np.sign(ratio) * np.angle(turned[0] * np.exp(0.5j * step_rad)) / rad_per_ghz
        on_resonance = {"qubit_frequency": float(centre_ghz - above_ghz)}
        self.probe = replace(probe, values={**probe.values, **on_resonance})
        return True

    def _quadrature(self, levels: _Levels) -> Generator[Program, Readings, None]:
        probe, square = self.probe, self.probe.drive()
        stretch = max(1.0, 1.25 * float(square.amplitude) / probe.max_amplitude)
        length_ns = float(probe.capabilities.on_grid(_DRAG_NS * stretch))
        heights = waveform(Shape.GAUSSIAN, length_ns, 0.0, 64).real
        drag = replace(
            square,
            amplitude=square.amplitude * QUARTER_TURN_NS / (heights.mean() * length_ns),
            duration_ns=length_ns,
            shape=Shape.GAUSSIAN,
            beta=np.repeat([-_BETA_NS, _BETA_NS], 4),
        )
        last = probe.drive(phase_rad=np.tile(_PHASES_RAD, 2))
        less, more = levels.fringes(*(yield self._program(probe.sweep(drag, last))))
        # To first order, beta turns the qubit about Z by beta·∫Ω²·sin(the angle so far).
        angles_rad = np.pi / 2 * heights / heights.sum()
        rad_per_beta = angles_rad**2 @ np.sin(np.cumsum(angles_rad)) * len(heights) / length_ns
        ratio = np.angle(more / less) / (2 * _BETA_NS * rad_per_beta)
        seen = f"The DRAG quadrature acts as {ratio:+.2f} times a drive at phase +π/2."
        advice = "It should be +1: one of the two is mirrored, or beta is not in ns."
        self._note("sign of phase", 0.55 < ratio < 1.7, seen, advice)

    def _linearity(self, levels: _Levels) -> Generator[Program, Readings, None]:
        """Whatever the pulses' errors, the population is a pure cosine of the last one's phase."""
        last = self.probe.drive(phase_rad=np.linspace(0, 2 * np.pi, _FRINGE_POINTS, endpoint=False))
        (iq,) = yield Program(
            (self.probe.sweep(self.probe.drive(), last),), _FRINGE_SHOTS, self.probe.rest_ns
        )
        heights = np.abs(np.fft.rfft(levels.of(iq)))
        overtones, noise = np.hypot(*heights[2:4]), np.sqrt(np.mean(heights[4:] ** 2))
        is_linear = overtones < max(_MOST_OVERTONES * heights[1], _OVERTONE_SIGMAS * noise)
        seen = f"A fringe has overtones of {overtones / heights[1]:.1%}."
        advice = "The readings are compressed: lower the readout amplitude or the gain."
        self._note("linear readout", is_linear, seen, advice)

    def _units(self, levels: _Levels) -> Generator[Program, Readings, None]:
        full = self.probe.drive(np.array([16.0, 24, 36, 52, 72, 100]))
        half = replace(full, amplitude=full.amplitude / 2, duration_ns=2 * full.duration_ns)
        readings = yield self._program(self.probe.sweep(full), self.probe.sweep(half))
        rate_mhz, half_mhz = (
            _rabi_rate_mhz(np.asarray(pulse.duration_ns), levels.of(iq))
            for pulse, iq in zip((full, half), readings, strict=True)
        )
        seen = (
            f"The stored amplitude drives at {rate_mhz:.1f} MHz, and half of it at {half_mhz:.1f}."
        )
        is_near = abs(rate_mhz / TARGET_RABI_RATE_MHZ - 1) < 0.3
        advice = f"They should be near {TARGET_RABI_RATE_MHZ} MHz and half of that."
        self._note("units", is_near and abs(2 * half_mhz / rate_mhz - 1) < 0.1, seen, advice)


def _rabi_rate_mhz(durations_ns: NDArray[np.float64], excited: NDArray[np.float64]) -> float:
    rates_mhz = np.linspace(0.2, 5, 961) * 1e3 / durations_ns.max()
    curves = np.sin(np.pi * np.outer(rates_mhz, durations_ns) / 1e3) ** 2
    return float(rates_mhz[np.argmax(curves @ excited / np.linalg.norm(curves, axis=1))])
