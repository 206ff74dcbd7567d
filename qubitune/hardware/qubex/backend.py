"""The backend for QuEL boxes. Qubex connects and configures them, and its drivers play.

Qubex's notes go to a scratch folder, so a measurement changes no file and no setting of the lab.
"""

import sys
import tempfile
from collections.abc import Mapping
from contextlib import ExitStack, redirect_stdout
from importlib import import_module
from pathlib import Path

from qubitune.hardware.backend import Capabilities, InstrumentError, lacking, read_options
from qubitune.hardware.program import Port, Program, Readings
from qubitune.hardware.qubex.bands import bands_of
from qubitune.hardware.qubex.cross_channels import cross_advice, cross_bands_of
from qubitune.hardware.qubex.families import FAMILIES, UPLOAD_SECONDS, Family
from qubitune.hardware.qubex.files.chip_files import ChipFiles
from qubitune.hardware.qubex.folder import Folder, Options
from qubitune.hardware.qubex.playing.batch import play
from qubitune.hardware.qubex.playing.boxes import Boxes, nothing_playing
from qubitune.hardware.qubex.pulses import ReadoutForm
from qubitune.model.chip import Chip
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.task_spec import BASE_CONFIGURATION, EF_CONFIGURATION

_LIBRARIES = {"quel1": "qxdriver_quel1", "quel3": "quelware_client"}


class Qubex:
    def __init__(self, chip: Chip) -> None:
        self._options = read_options(chip.backend.options, Options)
        self._folder = folder = Folder.read(self._options)
        if unwired := [target for target in chip.qubits if target not in folder.qubits]:
            raise BadInputError([Problem(f"qubits.{t}", "is not in the wiring") for t in unwired])
        self._muxes = {target: folder.qubits[target].mux for target in chip.qubits}
        self._exits, family = ExitStack(), FAMILIES[folder.kind]
        self._form = form = ReadoutForm.read(folder.parameters.folder / "measurement_defaults.yaml")
        bands = bands_of(folder, self._options.configuration_mode)
        self.hardware_id = f"qubex-{folder.system_id}"
        self.capabilities = Capabilities(
            load_seconds=UPLOAD_SECONDS,
            point_seconds=family.probe_seconds,
            pulse_seconds=family.pulse_seconds,
            # The drive line, and half of the readout line, whose chunks often repeat.
            pass_ratio=1.5 * family.pass_ratio,
            shot_seconds=(family.guard_ns + form.pre_margin_ns) * 1e-9,
            upload_pulses=family.most_pulses,
            upload_ns=family.most_ns,
            interleaves_shots=True,
            sample_period_ns=family.sample_ns,
            readout_step_ns=family.step_ns,
            usual_readout_ns=form.duration_ns,
            drive_bands=bands.drive,
            readout_bands=bands.readout,
            retuned_drive_bands=bands.retuned_drive,
            retuned_readout_bands=bands.retuned_readout,
            carrier_spans_ghz=bands.carrier_spans_ghz,
            cross_bands=cross_bands_of(folder, self._options.configuration_mode),
            cross_advice=cross_advice(folder),
            ports=frozenset({Port.DRIVE, Port.READOUT, Port.CROSS}),
            several_qubits=True,
            several_measurements=True,
            joins_programs=True,
            configurations=frozenset({BASE_CONFIGURATION, EF_CONFIGURATION}),
        )

    def initial_values(self) -> dict[str, dict[str, float]]:
        return {target: dict(values) for target, values in self._folder.values.items()}

    def parameter_files(self, folder: Path | None) -> ChipFiles:
        return ChipFiles(self._folder, self._options.configuration_mode, folder)

    def connect(self) -> None:
        kind = self._folder.kind
        try:
            qubex = import_module("qubex")
            import_module(_LIBRARIES[kind])
        except ModuleNotFoundError as error:
            raise BadInputError(f"{lacking('qubex', error)} and qubex[{kind}]") from None
        scratch = Path(self._exits.enter_context(tempfile.TemporaryDirectory()))
        with redirect_stdout(sys.stderr):  # Qubex prints a table, where our JSON may go.
            self.experiment = qubex.Experiment(
                system_id=self._folder.system_id,
                qubits=list(map(int, self._muxes)),
                config_dir=self._folder.config,
                params_dir=self._folder.parameters.folder,
                configuration_mode=self._options.configuration_mode,
                calib_note_path=scratch / "calib_note.json",
                classifier_dir=scratch,
            )
        lab = self.experiment.ctx
        family = _within_labs_limit(FAMILIES[kind], lab.config_loader.measurement_config)
        if (found_ns := lab.measurement.sampling_period) != family.sample_ns:
            raise BadInputError(f"Qubex samples every {found_ns} ns, not {family.sample_ns} ns")
        self.experiment.connect()
        self._exits.callback(self.experiment.disconnect)
        build = getattr(import_module(f"{__package__}.playing.{kind}"), kind.capitalize())
        self._boxes: Boxes = build(lab, family, self._form, self._options.pump)
        self._boxes.read_settings()

    def run(self, programs: Mapping[str, Program]) -> Mapping[str, Readings | InstrumentError]:
        return play(self._boxes, programs, self._muxes)

    def reconfigure(self, target: str, configuration: str) -> None:
        """The 1-2 line needs no settings of its own: a job that plays it retunes for itself."""
        if configuration == BASE_CONFIGURATION:
            with nothing_playing("Configure"):
                self._boxes.configure(target)
        elif configuration != EF_CONFIGURATION:
            raise InstrumentError(f"the backend has no '{configuration}' configuration")

    def close(self) -> None:
        self._exits.close()


def _within_labs_limit(family: Family, settings: Mapping[str, Mapping[str, float]]) -> Family:
    """system.yaml may say for how long one upload plays at most."""
    most_ns = (settings.get("schedule_packing") or {}).get("max_repeated_timeline_duration_ns")
    seconds = min(float(most_ns or "inf") * 1e-9, family.most_playing_seconds)
    return family._replace(most_playing_seconds=seconds)
