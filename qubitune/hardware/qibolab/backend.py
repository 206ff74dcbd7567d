"""Plays programs on a Qibolab platform."""

from collections.abc import Mapping
from pathlib import Path

from qubitune.hardware.backend import InstrumentError, read_options
from qubitune.hardware.limits import lacking_configuration
from qubitune.hardware.program import Program, Readings
from qubitune.hardware.qibolab.capabilities import capabilities_of
from qubitune.hardware.qibolab.controllers import controller_of
from qubitune.hardware.qibolab.parameters import PlatformFiles
from qubitune.hardware.qibolab.platforms import Options, instrument_of, lines_of, load_platform
from qubitune.hardware.qibolab.player import Player
from qubitune.hardware.qibolab.wiring import Wiring
from qubitune.model.chip import Chip


class Qibolab:
    def __init__(self, chip: Chip) -> None:
        self._chip, self._options = chip, read_options(chip.backend.options, Options)
        self.platform, self._folder = load_platform(self._options)
        controller = controller_of(instrument_of(self.platform))
        self._lines = lines_of(
            self.platform, list(chip.qubits), self._options, controller.quadrature_sign
        )
        self._wiring = Wiring(self.platform, controller, self._lines)
        self._player = Player(self._wiring)
        self.hardware_id = f"qibolab-{self.platform.name}"
        self.capabilities = capabilities_of(self._wiring)

    def initial_values(self) -> dict[str, dict[str, float]]:
        return self._files.initial_values(self._chip)

    def parameter_files(self, folder: Path | None) -> PlatformFiles:
        return self._files.in_folder(folder)

    @property
    def _files(self) -> PlatformFiles:
        return PlatformFiles(self.platform, self._folder, self._lines, self._options.gates)

    def connect(self) -> None:
        self._player = Player(self._wiring)
        self.platform.connect()

    def run(self, programs: Mapping[str, Program]) -> Mapping[str, Readings | InstrumentError]:
        return self._player.run(programs)

    def reconfigure(self, target: str, configuration: str) -> None:
        """The 1-2 line needs nothing lasting: a job that cannot reach it retunes for itself."""
        if why := lacking_configuration(configuration, self.capabilities):
            raise InstrumentError(why)
        self._player.load_own_settings(target)

    def close(self) -> None:
        self.platform.disconnect()
