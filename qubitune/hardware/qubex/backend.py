"""Plays programs through Qubex, one point at a time, as its own experiments do.

Frequencies and amplitudes go with each call, and Qubex's notes go to a scratch folder, so a
measurement changes no file and no setting of the lab.
"""

import tempfile
from collections.abc import Mapping
from contextlib import ExitStack
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np

from qubitune.hardware.backend import Band, Capabilities, InstrumentError, lacking, read_options
from qubitune.hardware.parameter_files import all_values
from qubitune.hardware.points import Row, RowData, points_of, readings_of, rows_of
from qubitune.hardware.program import Program, Readings
from qubitune.hardware.qubex.folder import Folder, Options
from qubitune.hardware.qubex.params import QubexParams
from qubitune.model.chip import Chip
from qubitune.model.documents import Document
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.task_spec import BASE_CONFIGURATION


class _Family(NamedTuple):
    sample_period_ns: float
    readout_step_ns: float
    drive_reach_ghz: float
    readout_reach_ghz: float
    """From the frequency that the boxes were configured for."""


_FAMILIES = {"quel1": _Family(2.0, 8.0, 0.25, 0.25), "quel3": _Family(0.4, 0.8, 0.5, 0.1)}
# QuEL-1 reaches a frequency by modulating its samples, which beyond this would alias.
_QUEL1_NYQUIST_GHZ = 0.25


class Qubex:
    def __init__(self, chip: Chip) -> None:
        self._options = read_options(chip.backend.options, Options)
        self._folder = folder = Folder.read(self._options)
        if unwired := [target for target in chip.qubits if target not in folder.qubits]:
            raise BadInputError([Problem(f"qubits.{t}", "is not in the wiring") for t in unwired])
        self._targets, self._exits = list(chip.qubits), ExitStack()
        self._values = all_values(self.parameter_files(None))
        family = _FAMILIES[folder.kind]
        self.hardware_id = f"qubex-{folder.system_id}"
        self.capabilities = Capabilities(
            sample_period_ns=family.sample_period_ns,
            readout_step_ns=family.readout_step_ns,
            usual_readout_ns=_usual_readout_ns(folder.params / "measurement_defaults.yaml"),
            drive_bands=self._bands("qubit_frequency", family.drive_reach_ghz),
            readout_bands=self._bands("readout_frequency", family.readout_reach_ghz),
            max_carriers=1,
            configurations=frozenset({BASE_CONFIGURATION}),
        )

    def initial_values(self) -> dict[str, dict[str, float]]:
        return {target: dict(values) for target, values in self._values.items()}

    def parameter_files(self, folder: Path | None) -> QubexParams:
        return QubexParams(folder or self._folder.params, self._folder.qubit_count)

    def connect(self) -> None:
        try:
            import qubex
        except ModuleNotFoundError as error:
            raise BadInputError(lacking("qubex", error)) from None
        scratch = Path(self._exits.enter_context(tempfile.TemporaryDirectory()))
        self.experiment = qubex.Experiment(
            system_id=self._folder.system_id,
            qubits=list(map(int, self._targets)),
            config_dir=self._folder.config,
            params_dir=self._folder.params,
            configuration_mode=self._options.configuration_mode,
            calib_note_path=scratch / "calib_note.json",
            classifier_dir=scratch,
        )
        self._lab = self.experiment.ctx
        if (found_ns := self._lab.measurement.sampling_period) != self._period_ns:
            raise BadInputError(f"Qubex samples every {found_ns} ns, not {self._period_ns} ns")
        self._labels = {t: self.experiment.get_qubit_label(int(t)) for t in self._targets}
        self.experiment.connect()
        self._exits.callback(self.experiment.disconnect)

    def run(self, programs: Mapping[str, Program]) -> Mapping[str, Readings | InstrumentError]:
        refused = {t: error for t, each in programs.items() if (error := self._refusal(t, each))}
        playable = {target: each for target, each in programs.items() if target not in refused}
        if playable:
            self._lab.reset_awg_and_capunits(qubits=[self._labels[t] for t in playable])
        return {**readings_of(playable, list(map(self._play, rows_of(playable)))), **refused}

    def reconfigure(self, target: str, configuration: str) -> None:
        """Pushes the lab's own configuration to the qubit's boxes, as its files gave it."""
        if configuration != BASE_CONFIGURATION:
            raise InstrumentError(f"the backend has no '{configuration}' configuration")
        boxes = self._folder.qubits[target].boxes
        self._lab.system_manager.push(boxes, target_labels=list(self._lab.targets), confirm=False)

    def close(self) -> None:
        self._exits.close()

    @property
    def _period_ns(self) -> float:
        return self.capabilities.sample_period_ns

    def _bands(self, parameter: str, reach_ghz: float) -> dict[str, Band]:
        centres = {t: held[parameter] for t, held in self._values.items() if parameter in held}
        return {target: (ghz - reach_ghz, ghz + reach_ghz) for target, ghz in centres.items()}

    def _frequencies(
        self, target: str, drive_ghz: float | None, read_ghz: float
    ) -> dict[str, float]:
        label = self._labels[target]
        readout = {self._lab.resolve_read_label(label): read_ghz}
        return readout | ({label: drive_ghz} if drive_ghz else {})

    def _refusal(self, target: str, program: Program) -> InstrumentError | None:
        if self._labels[target] not in self._lab.qubit_labels:
            return InstrumentError("Qubex has no channel for it; give its frequencies in params")
        for point in points_of(program) if self._folder.kind == "quel1" else ():
            for label, ghz in self._frequencies(
                target, point.carrier_ghz, point.readout_ghz
            ).items():
                centre_ghz = self._lab.experiment_system.get_nco_frequency(label)
                if not abs(ghz - centre_ghz) < _QUEL1_NYQUIST_GHZ:
                    where = f"{label}'s oscillator at {centre_ghz:.4f} GHz"
                    return InstrumentError(f"{ghz:.4f} GHz is too far from {where}")
        return None

    def _play(self, row: Row) -> RowData:
        """One call has one readout length, so qubits that differ in it take turns."""
        data: dict[str, Any] = {}
        for readout_ns in {point.readout_ns for point in row.points.values()}:
            points = {t: p for t, p in row.points.items() if p.readout_ns == readout_ns}
            data |= self._execute(row._replace(points=points), readout_ns)
        return data

    def _execute(self, row: Row, readout_ns: float) -> RowData:
        from qubitune.hardware.qubex.schedules import schedule_of

        by_label = {self._labels[target]: point for target, point in row.points.items()}
        frequencies: dict[str, float] = {}
        for target, point in row.points.items():
            frequencies |= self._frequencies(target, point.carrier_ghz, point.readout_ghz)
        result = self._lab.measurement.execute(
            schedule_of(by_label, self._period_ns),
            n_shots=row.shots,
            shot_interval=row.rest_ns,
            shot_averaging=not row.single_shot,
            time_integration=True,
            final_measurement=True,
            frequencies=frequencies,
            readout_amplitudes={label: p.readout_amplitude for label, p in by_label.items()},
            readout_duration=readout_ns,
            readout_amplification=self._options.pump,
        )
        return {t: np.asarray(result.data[self._labels[t]][0].kerneled) for t in row.points}


def _usual_readout_ns(path: Path) -> float | None:
    found = Document.read(path).data if path.is_file() else None
    for key in ("readout", "duration_ns"):
        found = found.get(key) if isinstance(found, dict) else None
    if found is not None and type(found) not in (int, float):
        raise BadInputError([Problem(f"{path}: readout.duration_ns", "must be a number")])
    return None if found is None else float(found)
