"""Whether a qubit's stored values are in spec, at many moments at once. No task may import this."""

from collections.abc import Sequence
from dataclasses import replace
from itertools import combinations_with_replacement, pairwise, starmap
from typing import NamedTuple

import numpy as np
from numpy.polynomial import polynomial
from numpy.typing import NDArray

from qubitune.hardware.twin import gates
from qubitune.hardware.twin.backend import Twin
from qubitune.hardware.twin.flux.wiring import Biases
from qubitune.hardware.twin.transmon import Array, Transmon
from qubitune.hardware.twin.truth import DRAG_GATES, Values, is_dead

SAMPLE_EVERY_S = 60.0
FREQUENCY_LIMIT_GHZ = 100e-6
EXCESS_ERROR_LIMIT = 2e-4

# Each is about what takes a gate out of spec: shares of amplitude and of beta, and a detuning.
_STEPS = np.array([0.01, 0.2, FREQUENCY_LIMIT_GHZ])
_GAINS = np.array([1, 0.97, 1.03])
_PAIRS = list(combinations_with_replacement(range(3), 2))


class OutOfSpec(NamedTuple):
    frequency: NDArray[np.bool_]
    gates: NDArray[np.bool_]
    """While the frequency is in spec."""


class ExcessError:
    """A DRAG gate's error above the least for its shape, as a paraboloid about the best setting.

    The drive's gain moves that setting. Decay adds alike to every setting near it, so T1 drops out.
    """

    def __init__(self, transmon: Transmon, gate: gates.Gate) -> None:
        driven = [
            replace(transmon, rabi_ghz_per_amplitude=transmon.rabi_ghz_per_amplitude * gain)
            for gain in _GAINS
        ]
        best = np.array([gates.best_drag(each, gate) for each in driven])
        self._best_by_gain = polynomial.polyfit(1 / _GAINS, best, 2)
        unit = np.eye(3)
        stencil = np.array([*-unit, *unit / 2, *((unit[i] + unit[j]) / 2 for i, j in _PAIRS)])
        off = np.vstack([np.zeros(3), stencil, -stencil]) * _STEPS
        amplitude, beta = (best[0] * (1 + off[:, :2])).T
        errors = gates.gate_error(transmon, gate, amplitude, beta, off_ghz=off[:, 2])
        self._weights = np.linalg.lstsq(_terms(off.T), errors - errors[0])[0]

    def of(self, amplitude: float, beta: float, off_ghz: Array, drive_gain: Array) -> Array:
        best = polynomial.polyval(1 / drive_gain, self._best_by_gain)
        off = np.vstack([amplitude / best[0] - 1, beta / best[1] - 1, off_ghz])
        return np.asarray(_terms(off) @ self._weights)


def _terms(off: Array) -> Array:
    steps = off / _STEPS[:, None]
    return np.column_stack([*steps, *(steps[i] * steps[j] for i, j in _PAIRS)])


class QubitOverTime:
    def __init__(
        self,
        twin: Twin,
        qubit: str,
        drift_s: Array,
        shift_ghz: Array | float = 0.0,
        biases: Sequence[Biases] = ({},),
    ) -> None:
        """`shift_ghz` is how far something other than drift has moved it at each moment.
        `biases` are its own and its mates': one set for all moments, or one for each."""
        self._at_first = replace(twin.transmon(qubit, {}, 0, biases[0]), neighbours=())
        self._is_dead = is_dead(twin, qubit)
        drifted = twin.drift.of(qubit, drift_s)
        self.frequency_ghz = self._at_first.frequency_ghz + drifted.frequency_ghz + shift_ghz
        self._drive_gain = drifted.drive_gain
        if squid := self._at_first.squid:
            flux = twin.drift.flux(qubit, drift_s) + [twin.flux(qubit, each) for each in biases]
            self.frequency_ghz += squid.line(flux)[0] - self._at_first.frequency_ghz
            self._drive_gain *= squid.drive_gain(flux) / squid.drive_gain(squid.flux)
        self._excess: dict[gates.Gate, ExcessError] = {}

    @staticmethod
    def settings_in(stored: Values) -> Values:
        """Only the values that matter here."""
        starts = ("qubit_frequency", *DRAG_GATES)
        return {name: value for name, value in stored.items() if name.startswith(starts)}

    def out_of_spec(self, firsts: Sequence[int], stored: Sequence[Values]) -> OutOfSpec:
        """Each set of stored values holds from the moment with that index until the next does."""
        spans = starmap(slice, pairwise([*firsts, None]))
        return OutOfSpec(*np.hstack(list(map(self._during, spans, stored))))

    def _during(self, during: slice, stored: Values) -> OutOfSpec:
        off_ghz = stored.get("qubit_frequency", 0.0) - self.frequency_ghz[during]
        is_off, has_bad_gate = np.abs(off_ghz) > FREQUENCY_LIMIT_GHZ, np.zeros(len(off_ghz), bool)
        if self._is_dead:
            return OutOfSpec(is_off, ~is_off)
        for name in DRAG_GATES:
            if (amplitude := stored.get(f"{name}_amplitude")) is not None:
                if (gate := gates.gate_of(name, stored)) not in self._excess:
                    self._excess[gate] = ExcessError(self._at_first, gate)
                beta, gain = stored.get(f"{name}_beta", 0.0), self._drive_gain[during]
                excess = self._excess[gate].of(amplitude, beta, off_ghz, gain)
                has_bad_gate |= excess > EXCESS_ERROR_LIMIT
        return OutOfSpec(is_off, has_bad_gate & ~is_off)


def sample_times_s(start_s: float, end_s: float) -> Array:
    """The middle of each minute, or of a span that is shorter."""
    count = max(round((end_s - start_s) / SAMPLE_EVERY_S), 1)
    return start_s + (np.arange(count) + 0.5) * (end_s - start_s) / count
