"""A coupling's true values. No task may import this."""

import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from dataclasses import dataclass, replace
from functools import cached_property
from typing import ClassVar

import numpy as np

from qubitune.hardware.cz import CZ
from qubitune.hardware.program import (
    Channel,
    Port,
    ShiftPhase,
    Step,
    channels_of,
    steps_duration_ns,
)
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
from qubitune.hardware.twin.transmon import TWO_PI, Array
from qubitune.hardware.zx90 import ZX90, Values, drag_pulse
from qubitune.model.parameters import CZ_SETTING, ZX90_SETTING

_I, _X, _Y, _Z = _PAULIS = np.array(
    [[[1, 0], [0, 1]], [[0, 1], [1, 0]], [[0, -1j], [1j, 0]], [[1, 0], [0, -1]]]
)
_PRODUCTS = np.array([np.kron(one, other) for one in _PAULIS for other in _PAULIS], dtype=complex)
_GROUND = np.diag([1, 0, 0, 0j])
# In a circuit, the two qubits' carriers meet at any phase.
_PHASES_RAD = TWO_PI * np.arange(3) / 3
_ZX90_PULSE = {each.name for each in ZX90_SETTING} - {"zx_rotation_rate", "zx90_gate_time"}
_CZ_PULSE = {each.name for each in CZ_SETTING} - {"cz_gate_time"}
PULSE_SETTINGS = _ZX90_PULSE | _CZ_PULSE
GATE_FIDELITIES = "zx90_gate_fidelity", "cz_gate_fidelity"


@dataclass
class CouplingTruth(ABC):
    name: ClassVar[str]
    """Of its kind of gate, as parameters start."""
    pulse: ClassVar[set[str]]

    pair: Pair
    settings: Values
    qubits: Mapping[str, Values]
    """Their stored values, in the pair's order."""

    @property
    def has_gate(self) -> bool:
        return self.settings.keys() >= self.pulse

    def value(self, name: str) -> float | None:
        if name == "static_zz_interaction":
            return static_zz_ghz(*self.pair.transmons, self.pair.exchange_ghz) * 1e3
        if name == "qubit_qubit_coupling_strength":
            return self.pair.exchange_ghz * 1e3
        if not self.has_gate:
            return None
        match name.replace(f"{self.name}_", "own_"):
            case "gate_error":
                return self.gate_error
            case "coherence_limit":
                return self.coherence_limit
            case "own_gate_fidelity":
                return 1 - self.gate_error
            case "two_qubit_gate_coherence_limit":
                return 1 - self.coherence_limit
            case "own_leakage":
                return _leakage(self._images)
            case "bell_state_fidelity":
                return self._bell_state_fidelity()
        return None

    def wrong(self, committed: Values) -> list[str]:
        """Describes the gate and its fidelity, if they were committed outside their limits."""
        if not self.has_gate:
            return []
        wrong, error, limit = [], self.gate_error, self.coherence_limit
        if committed.keys() & self.pulse and not error - limit <= max(0.25 * limit, 1e-3):
            gate = self.name.upper()
            wrong.append(f"the {gate} gate's error is {error:.3g}, and decay explains {limit:.3g}")
        stated, within = (
            committed.get(fidelity := f"{self.name}_gate_fidelity"),
            max(0.3 * error, 2e-3),
        )
        if stated is not None and not abs(1 - stated - error) <= within:
            wrong.append(f"{fidelity} is {stated:.8g}, not within {within:.2g} of {1 - error:.8g}")
        return wrong

    @cached_property
    def gate_error(self) -> float:
        """One minus the average fidelity, with decay, leakage, slow noise and spectators."""
        return self._error(self._images)

    @cached_property
    def coherence_limit(self) -> float:
        """What relaxation and dephasing, slow noise included, add to the error of this pulse."""
        return self.gate_error - self._error(self._lossless_images())

    @property
    @abstractmethod
    def _steps(self) -> tuple[Step, ...]: ...

    @property
    @abstractmethod
    def _ideal(self) -> Operator: ...

    @abstractmethod
    def _lossless_images(self) -> Operator: ...

    @abstractmethod
    def _before_bell(self) -> list[str]:
        """The qubits that get an X90, so that the gate then makes a Bell state of 00."""

    @cached_property
    def _images(self) -> Operator:
        return self._played(self.pair, self._steps, _PRODUCTS)

    def _quarter_turn(self, paulis: Mapping[str, Operator]) -> Operator:
        one, other = (paulis.get(qubit, _I) for qubit in self.qubits)
        return np.asarray((np.eye(4) - 1j * np.kron(one, other)) / math.sqrt(2))

    def _error(self, images: Operator) -> float:
        process_fidelity = np.vdot(self._ideal @ _PRODUCTS @ self._ideal.conj().T, images).real / 64
        return float(1 - (4 * process_fidelity + 1 - _leakage(images)) / 5)

    def _bell_state_fidelity(self) -> float:
        x90s = (drag_pulse("drag_hpi", qubit, self.qubits[qubit]) for qubit in self._before_bell())
        (state,) = self._played(self.pair, (*x90s, *self._steps), _GROUND[None], turned=False)
        turns = [self._quarter_turn({qubit: _X}) for qubit in self._before_bell()]
        ideal = np.linalg.multi_dot([self._ideal, *turns])[:, 0]
        return float(np.vdot(ideal, state @ ideal).real)

    def _played(
        self,
        pair: Pair,
        steps: tuple[Step, ...],
        matrices: Operator,
        noisy: bool = True,
        turned: bool = True,
        decays: bool = True,
    ) -> Operator:
        """What becomes of matrices of the two qubits, in the frame of their stored frequencies."""
        turns = self._turns() if turned else []
        steps, points = (*turns, *steps), len(_PHASES_RAD) if turns else 1
        player = Player(
            pair, Scheduler(list(self.qubits), channels_of(steps), points).schedule(steps)
        )
        noise, weights = player.noise_nodes() if noisy else (np.zeros((1, 2)), np.ones(1))
        starts = np.zeros((len(matrices), 9, 9), dtype=complex)
        starts[:, QUBIT_STATES[:, None], QUBIT_STATES] = matrices
        ends = matrix_of(player.play(noise, state_of(starts), decays))
        ends = np.tensordot(weights, ends.mean(0), 1)
        stored_ghz = np.array([values["qubit_frequency"] for values in self.qubits.values()])
        frames_rad = TWO_PI * steps_duration_ns(steps) * stored_ghz - self._virtual_turns_rad()
        back = np.exp(1j * frames_rad @ LEVELS)
        return np.asarray((ends * np.outer(back, back.conj()))[:, QUBIT_STATES][..., QUBIT_STATES])

    def _turns(self) -> list[Step]:
        """Before the gate, where the phase between the qubits' carriers matters to it."""
        return []

    def _virtual_turns_rad(self) -> Array:
        """How far the gate advances each qubit's later pulses."""
        shifts = [step for step in self._steps if isinstance(step, ShiftPhase)]
        drives = (Channel(Port.DRIVE, qubit) for qubit in self.qubits)
        return np.array([sum(s.angle_rad for s in shifts if s.channel == own) for own in drives])


class _ZX90Truth(CouplingTruth):
    name, pulse = "zx90", _ZX90_PULSE

    @cached_property
    def _gate(self) -> ZX90:
        return ZX90.stored(self.settings, self.qubits)

    @property
    def _steps(self) -> tuple[Step, ...]:
        return self._gate.steps()

    @property
    def _ideal(self) -> Operator:
        return self._quarter_turn({q: _Z if q == self._gate.control else _X for q in self.qubits})

    def _lossless_images(self) -> Operator:
        """What a tone does to spectators, or through a lossy mode, stays the gate's own error."""
        one, other = (
            replace(each, t1_ns=math.inf, dephasing_per_ns=0.0) for each in self.pair.transmons
        )
        lossless = replace(self.pair, transmons=(one, other))
        return self._played(lossless, self._steps, _PRODUCTS, noisy=False)

    def _before_bell(self) -> list[str]:
        return [self._gate.control]

    def _turns(self) -> list[Step]:
        return [ShiftPhase(_PHASES_RAD, self._gate.echo.channel)]


class _CZTruth(CouplingTruth):
    """Of one gate, on lines that have settled."""

    name, pulse = "cz", _CZ_PULSE

    @property
    def _steps(self) -> tuple[Step, ...]:
        return CZ.stored(self.settings, list(self.qubits)).steps()

    @property
    def _ideal(self) -> Operator:
        return np.diag([1, 1, 1, -1 + 0j])

    def _lossless_images(self) -> Operator:
        return self._played(self.pair, self._steps, _PRODUCTS, noisy=False, decays=False)

    def _before_bell(self) -> list[str]:
        return list(self.qubits)


def coupling_truth_of(pair: Pair, settings: Values, qubits: Mapping[str, Values]) -> CouplingTruth:
    kind = _CZTruth if settings.keys() >= _CZ_PULSE else _ZX90Truth
    return kind(pair, settings, qubits)


def _leakage(images: Operator) -> float:
    """The mean over the four states, which the identity's image gives."""
    return float(1 - np.trace(images[0]).real / 4)
