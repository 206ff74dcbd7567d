"""A whole backend. To drive your own electronics, replace `acquire`."""

from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from scipy.spatial.transform import Rotation

from qubitune.hardware.backend import Capabilities, InstrumentError
from qubitune.hardware.points import Pause, Point, points_of
from qubitune.hardware.program import Program, Readings, Shape, waveform
from qubitune.model.chip import Chip


class Desk:
    # No program reaches `run` unless it keeps to these. A larger one arrives in pieces.
    capabilities = Capabilities(
        sample_period_ns=4.0,
        shortest_ns=8.0,
        max_amplitude=0.8,
        max_carriers=1,
        max_points=64,
        configurations=frozenset({"ge"}),
        emulated=True,  # Remove this for real instruments.
    )

    def __init__(self, chip: Chip) -> None:
        """Checks `chip.backend.options`, if there are any, and touches no instrument."""
        self.chip, self.hardware_id = chip, f"desk-{chip.id}"

    def initial_values(self) -> dict[str, dict[str, float]]:
        return {target: self.chip.design_of(target) for target in self.chip.qubits}

    def connect(self) -> None:
        self.rng = np.random.default_rng(0)

    def run(self, programs: Mapping[str, Program]) -> dict[str, Readings]:
        """Raise `InstrumentError` only when nothing is still playing."""
        readings = {}
        for target, program in programs.items():
            iq = np.array([self.acquire(target, p, program) for p in points_of(program)])
            readings[target] = program.by_sweep(iq if program.single_shot else iq.mean(axis=1))
        return readings

    def reconfigure(self, target: str, configuration: str) -> None:
        if configuration != "ge":
            raise InstrumentError(f"there is no '{configuration}' configuration")

    def close(self) -> None:
        """Lets go of the instruments."""

    def acquire(self, target: str, point: Point, program: Program) -> NDArray[np.complex128]:
        """Each shot's IQ value, from a simulated qubit that is 1 MHz above its design."""
        qubit_ghz = self.chip.design_of(target)["qubit_frequency"] + 0.001
        detuning_ghz, bloch = (point.carrier_ghz or qubit_ghz) - qubit_ghz, np.array([0, 0, 1.0])
        for event in point.events:
            samples = np.zeros(1, dtype=complex)
            if not isinstance(event, Pause):
                count = 1 if event.shape is Shape.SQUARE else round(event.duration_ns / 4)
                shape = waveform(event.shape, event.duration_ns, event.beta, count)
                samples = event.amplitude * np.exp(1j * event.phase_rad) * shape
            for rabi_ghz in 0.13 * samples:
                axis_ghz = np.array([rabi_ghz.real, rabi_ghz.imag, detuning_ghz])
                turn_rad = 2 * np.pi * axis_ghz * event.duration_ns / len(samples)
                bloch = Rotation.from_rotvec(turn_rad).apply(bloch)
            bloch = [0, 0, 1] + (bloch - [0, 0, 1]) * np.exp(-event.duration_ns / 20e3)
        excited = self.rng.random(program.shots) < (1 - bloch[2]) / 2
        return excited + self.rng.normal(0, 0.2, (program.shots, 2)) @ [1, 1j]
