"""What the backend needs of either family's boxes, through a connected Qubex experiment."""

from abc import ABC, abstractmethod
from collections.abc import Iterator
from contextlib import contextmanager
from typing import Any

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Port
from qubitune.hardware.qubex.families import Family
from qubitune.hardware.qubex.playing.layout import Line, Point, Probe, Tuning
from qubitune.hardware.qubex.playing.packing import Track, Upload
from qubitune.hardware.qubex.pulses import ReadoutForm

Captured = dict[str, NDArray[np.complex128]]
"""By qubit, in Qubex's units: a row for each probe, of each repeat's value or of their mean."""


class Boxes(ABC):
    def __init__(self, lab: Any, family: Family, form: ReadoutForm, pump: bool) -> None:
        self.lab, self.family, self.form, self._pump = lab, family, form, pump

    @abstractmethod
    def read_settings(self) -> None:
        """Notes the oscillators as the boxes have them, which is what retuning goes back to."""

    @abstractmethod
    def tuning(self, point: Point, retunes: bool) -> Tuning:
        """Raises `InstrumentError` if the point's frequencies cannot be reached."""

    @abstractmethod
    def play(self, upload: Upload) -> Captured:
        """With the upload's tuning, which it undoes in all cases."""

    @abstractmethod
    def configure(self, qubit: str) -> None:
        """Loads the lab's files, and sets the qubit's ports as they say. Raises if one fails."""

    def label(self, qubit: str) -> str:
        return str(self.lab.quantum_system.get_qubit(int(qubit)).label)

    def target(self, port: Port, qubit: str, toward: str | None = None) -> Any:
        """Qubex's record of a line."""
        system, name = self.lab.experiment_system, self.label(qubit)
        if port is Port.READOUT:
            name = system.get_qubit(name).resonator
        elif toward:
            name += f"-{self.label(toward)}"
        if name not in system.gen_targets:
            raise InstrumentError(
                f"Qubex has no channel for {name}; give its frequency in the parameter files"
            )
        return system.gen_targets[name]

    def mux(self, qubit: str) -> Any:
        return self.lab.experiment_system.get_mux_by_qubit(self.label(qubit))

    def pumps(self, track: Track) -> Iterator[tuple[Any, float, list[tuple[float, Probe]]]]:
        """Each pump's record and amplitude, with the probes that it serves."""
        system, probes = self.lab.experiment_system, dict[int, list[tuple[float, Probe]]]()
        for qubit, own in track.probes.items() if self._pump else ():
            probes.setdefault(self.mux(qubit).index, []).extend(own)
        for index, own in probes.items():
            if pump := system.gen_targets.get(system.get_mux(index).label):
                yield pump, system.control_params.get_pump_amplitude(index), own

    def reload_files(self) -> None:
        lab = self.lab
        lab.system_manager.load(
            system_id=lab.config_loader.system_id,
            config_dir=lab.config_path,
            params_dir=lab.params_path,
            configuration_mode=lab.configuration_mode,
            backend_controller=lab.backend_controller,
        )


def carriers_of(point: Point) -> dict[Line, set[float]]:
    found: dict[Line, set[float]] = {}
    for train in point.trains:
        found.setdefault(train.line, set()).add(float(train.pulse.frequency_ghz))
    for probe in point.probes:
        found.setdefault(Line(Port.READOUT, probe.qubit), set()).add(probe.frequency_ghz)
    return found


def tile_ghz(frequency_ghz: float, usual_ghz: float, width_ghz: float) -> float:
    """A moved oscillator stands a whole number of tiles from the lab's setting, so that a
    frequency always meets the same one."""
    return usual_ghz + width_ghz * round((frequency_ghz - usual_ghz) / width_ghz)


def out_of_reach(frequency_ghz: float, label: str, centre_ghz: float) -> InstrumentError:
    return InstrumentError(
        f"{frequency_ghz:.4f} GHz is too far from {label}'s oscillator at {centre_ghz:.4f} GHz; "
        "if the lab's files have changed since the boxes were configured, run Configure"
    )


@contextmanager
def nothing_playing(doing: str) -> Iterator[None]:
    """Whatever fails in here leaves the boxes idle."""
    try:
        yield
    except InstrumentError:
        raise
    except Exception as error:
        raise InstrumentError(f"{doing} failed: {type(error).__name__}: {error}") from error
