"""A coupling's true values. No task may import this."""

import math
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from qubitune.hardware.program import ShiftPhase, Step, channels_of, steps_duration_ns
from qubitune.hardware.twin.pairs.evolution import Player
from qubitune.hardware.twin.pairs.pair import Pair
from qubitune.hardware.twin.pairs.schedule import Scheduler
from qubitune.hardware.twin.pairs.spectrum import static_zz_ghz
from qubitune.hardware.twin.pairs.superoperators import (
    LEVELS,
    QUBIT_STATES,
    Operator,
    matrix_of,
    state_of,
)
from qubitune.hardware.twin.transmon import TWO_PI
from qubitune.hardware.zx90 import ZX90, Values, drag_pulse
from qubitune.model.parameters import ZX90_SETTING

_I, _X, _Y, _Z = _PAULIS = np.array(
    [[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]
)
_PRODUCTS = np.array([np.kron(one, other) for one in _PAULIS for other in _PAULIS], dtype=complex)
_GROUND = np.diag([1, 0, 0, 0j])
# In a circuit, the two qubits' carriers meet at any phase.
_PHASES_RAD = TWO_PI * np.arange(3) / 3
PULSE_SETTINGS = {each.name for each in ZX90_SETTING} - {"zx_rotation_rate", "zx90_gate_time"}


@dataclass
class CouplingTruth:
    pair: Pair
    settings: Values
    qubits: Mapping[str, Values]
    """Their stored values, in the pair's order."""

    @property
    def has_gate(self) -> bool:
        return self.settings.keys() >= PULSE_SETTINGS

    def value(self, name: str) -> float | None:
        if name == "static_zz_interaction":
            return static_zz_ghz(*self.pair.transmons, self.pair.exchange_ghz) * 1e3
        if name == "qubit_qubit_coupling_strength":
            return self.pair.exchange_ghz * 1e3
        if not self.has_gate:
            return None
        match name:
            case "gate_error":
                return self.gate_error
            case "coherence_limit":
                return self.coherence_limit
            case "zx90_gate_fidelity":
                return 1 - self.gate_error
            case "two_qubit_gate_coherence_limit":
                return 1 - self.coherence_limit
            case "zx90_leakage":
                return _leakage(self._images)
            case "bell_state_fidelity":
                return self._bell_state_fidelity()
        return None

    def wrong(self, committed: Values) -> list[str]:
        """Describes the gate and its fidelity, if they were committed outside their limits."""
        if not self.has_gate:
            return []
        wrong, error, limit = [], self.gate_error, self.coherence_limit
        if committed.keys() & PULSE_SETTINGS and not error - limit <= max(0.25 * limit, 1e-3):
            wrong.append(f"the ZX90 gate's error is {error:.3g}, and decay explains {limit:.3g}")
        stated, within = committed.get("zx90_gate_fidelity"), max(0.3 * error, 2e-3)
        if stated is not None and not abs(1 - stated - error) <= within:
            wrong.append(
                f"zx90_gate_fidelity is {stated:.8g}, not within {within:.2g} of {1 - error:.8g}"
            )
        return wrong

    @cached_property
    def gate_error(self) -> float:
        """One minus the average fidelity, with decay, leakage, slow noise and spectators."""
        return self._error(self._images)

    @cached_property
    def coherence_limit(self) -> float:
        """What relaxation and dephasing, slow noise included, add to the error of this pulse."""
        one, other = (
            replace(each, t1_ns=math.inf, dephasing_per_ns=0.0) for each in self.pair.transmons
        )
        lossless = replace(self.pair, transmons=(one, other))
        images = self._played(lossless, self._gate.steps(), _PRODUCTS, noisy=False)
        return self.gate_error - self._error(images)

    @cached_property
    def _gate(self) -> ZX90:
        return ZX90.stored(self.settings, self.qubits)

    @cached_property
    def _images(self) -> Operator:
        return self._played(self.pair, self._gate.steps(), _PRODUCTS)

    def _quarter_turn(self, on_control: Operator, on_target: Operator) -> Operator:
        one, other = (on_control if q == self._gate.control else on_target for q in self.qubits)
        return np.asarray((np.eye(4) - 1j * np.kron(one, other)) / math.sqrt(2))

    def _error(self, images: Operator) -> float:
        ideal = self._quarter_turn(_Z, _X)
        process_fidelity = np.vdot(ideal @ _PRODUCTS @ ideal.conj().T, images).real / 64
        return float(1 - (4 * process_fidelity + 1 - _leakage(images)) / 5)

    def _bell_state_fidelity(self) -> float:
        """From 00, by the control's X90 and then the gate."""
        x90 = drag_pulse("drag_hpi", self._gate.control, self.qubits[self._gate.control])
        (state,) = self._played(self.pair, (x90, *self._gate.steps()), _GROUND[None], turned=False)
        ideal = (self._quarter_turn(_Z, _X) @ self._quarter_turn(_X, _I))[:, 0]
        return float(np.vdot(ideal, state @ ideal).real)

    def _played(
        self,
        pair: Pair,
        steps: tuple[Step, ...],
        matrices: Operator,
        noisy: bool = True,
        turned: bool = True,
    ) -> Operator:
        """What becomes of matrices of the two qubits, in the frame of their stored frequencies."""
        phases_rad = _PHASES_RAD if turned else _PHASES_RAD[:1]
        steps = ShiftPhase(phases_rad, self._gate.echo.channel), *steps
        scheduler = Scheduler(list(self.qubits), channels_of(steps), len(phases_rad))
        player = Player(pair, scheduler.schedule(steps))
        noise, weights = player.noise_nodes() if noisy else (np.zeros((1, 2)), np.ones(1))
        starts = np.zeros((len(matrices), 9, 9), dtype=complex)
        starts[:, QUBIT_STATES[:, None], QUBIT_STATES] = matrices
        ends = np.tensordot(weights, matrix_of(player.play(noise, state_of(starts))).mean(0), 1)
        stored_ghz = np.array([values["qubit_frequency"] for values in self.qubits.values()])
        back = np.exp(1j * TWO_PI * steps_duration_ns(steps) * (stored_ghz @ LEVELS))
        return np.asarray((ends * np.outer(back, back.conj()))[:, QUBIT_STATES][..., QUBIT_STATES])


def _leakage(images: Operator) -> float:
    """The mean over the four states, which the identity's image gives."""
    return float(1 - np.trace(images[0]).real / 4)
