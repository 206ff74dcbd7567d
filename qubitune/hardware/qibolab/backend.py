"""Plays programs on a Qibolab platform."""

from collections.abc import Mapping
from contextlib import suppress
from pathlib import Path
from typing import Any

from qubitune.hardware.backend import InstrumentError, read_options
from qubitune.hardware.limits import lacking_configuration
from qubitune.hardware.program import Program, Readings
from qubitune.hardware.qibolab.capabilities import capabilities_of
from qubitune.hardware.qibolab.controllers import controller_of
from qubitune.hardware.qibolab.files.parameters import FILE, PlatformFiles
from qubitune.hardware.qibolab.flux_lines import flux_of
from qubitune.hardware.qibolab.lab_biases import LabBiases
from qubitune.hardware.qibolab.platforms import Options, instrument_of, lines_of
from qubitune.hardware.qibolab.playing.player import Player
from qubitune.hardware.qibolab.source import PlatformSource
from qubitune.hardware.qibolab.wiring import Wiring
from qubitune.model.chip import Chip
from qubitune.model.errors import BadInputError


class Qibolab:
    def __init__(self, chip: Chip) -> None:
        self._chip, self._options = chip, read_options(chip.backend.options, Options)
        self._source = PlatformSource(self._options)
        self.platform = self._played_as = self._source.latest()
        self._wiring = self._wiring_of(self.platform)
        self._player, self._lab_biases = Player(self._wiring), LabBiases(self._wiring)
        self.hardware_id = f"qibolab-{self.platform.name}"
        self.capabilities = capabilities_of(self._wiring)

    def initial_values(self) -> dict[str, dict[str, float]]:
        return self._files.initial_values(self._chip)

    def parameter_files(self, folder: Path | None) -> PlatformFiles:
        return self._files.in_folder(folder)

    @property
    def _files(self) -> PlatformFiles:
        own, folder = self._wiring, self._source.folder
        wiring = Wiring(self._source.latest(), own.controller, own.lines, own.flux)
        return PlatformFiles(wiring, folder, self._options.gates, self._chip.coupling_ids)

    def connect(self) -> None:
        self._player = Player(self._wiring)
        self.platform.connect()

    def run(self, programs: Mapping[str, Program]) -> Mapping[str, Readings | InstrumentError]:
        self._follow_the_file()
        refused = {t: why for t, p in programs.items() if (why := self._lab_biases.refusal(p, t))}
        return self._player.run({t: p for t, p in programs.items() if t not in refused}) | refused

    def restore_biases(self) -> None:
        with suppress(InstrumentError):  # Then the file's last good state is the lab's.
            self._follow_the_file()
        self._player.restore_biases()

    def reconfigure(self, target: str, configuration: str) -> None:
        """The 1-2 line needs nothing lasting: a job that cannot reach it retunes for itself."""
        if why := lacking_configuration(configuration, self.capabilities):
            raise InstrumentError(why)
        self._follow_the_file()
        self._player.load_own_settings(target)

    def close(self) -> None:
        self.platform.disconnect()

    def _wiring_of(self, platform: Any) -> Wiring:
        controller, targets = controller_of(instrument_of(platform)), list(self._chip.qubits)
        lines = lines_of(platform, targets, self._options, controller.quadrature_sign)
        return Wiring(
            platform, controller, lines, flux_of(platform, self._chip, lines, self._options)
        )

    def _follow_the_file(self) -> None:
        """A server outlives edits of a flux offset or an attenuation, and must follow them."""
        try:
            if (latest := self._source.latest()) is self._played_as:
                return
            wiring = self._wiring_of(latest)
        except BadInputError as error:
            raise InstrumentError(f"nothing was played: {error}") from error
        # Plans were checked against these, and tasks choose their sweeps by them.
        before = self.capabilities, self._wiring.lines, self._wiring.flux
        if (capabilities_of(wiring), wiring.lines, wiring.flux) != before:
            raise InstrumentError(
                f"nothing was played: an oscillator, a readout's length or a flux output has "
                f"changed in {FILE} since qubitune started; start it again"
            )
        # The instruments that are connected stay.
        self.platform.parameters, self._played_as = latest.parameters, latest
        self._wiring = self._wiring_of(self.platform)
        self._player.rewire(self._wiring)
        self._lab_biases.follow(self._wiring)
