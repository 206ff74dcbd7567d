"""Plays programs on a Qibolab platform."""

from collections.abc import Mapping
from pathlib import Path

from qubitune.hardware.backend import Band, Capabilities, InstrumentError, read_options
from qubitune.hardware.points import Pause, Row, RowData, readings_of, rows_of
from qubitune.hardware.program import Program, Readings
from qubitune.hardware.qibolab.batching import batches_of
from qubitune.hardware.qibolab.controllers import controller_of
from qubitune.hardware.qibolab.execution import Execution
from qubitune.hardware.qibolab.parameters import PlatformFiles
from qubitune.hardware.qibolab.platforms import (
    Options,
    instrument_of,
    lines_of,
    load_platform,
    own_readout,
)
from qubitune.model.chip import Chip
from qubitune.model.task_spec import BASE_CONFIGURATION


class Qibolab:
    def __init__(self, chip: Chip) -> None:
        self._chip, self._options = chip, read_options(chip.backend.options, Options)
        self.platform, self._folder = load_platform(self._options)
        self._controller = controller = controller_of(instrument_of(self.platform))
        self._lines = lines = lines_of(
            self.platform, list(chip.qubits), self._options, controller.quadrature_sign
        )
        readouts = filter(None, (own_readout(self.platform, each) for each in lines.values()))
        self.hardware_id = f"qibolab-{self.platform.name}"
        # Drivers cut a list of sequences into batches of their own, so no order is promised.
        self.capabilities = Capabilities(
            sample_period_ns=controller.step_ns,
            shortest_ns=controller.shortest_ns,
            readout_step_ns=controller.step_ns,
            usual_readout_ns=max((each.probe.duration for each in readouts), default=None),
            drive_bands=self._bands({target: each.drive for target, each in lines.items()}),
            readout_bands=self._bands({target: each.probe for target, each in lines.items()}),
            max_carriers=1,
            configurations=frozenset({BASE_CONFIGURATION}),
            emulated=controller.is_software,
        )

    def initial_values(self) -> dict[str, dict[str, float]]:
        return self._files.initial_values(self._chip)

    def parameter_files(self, folder: Path | None) -> PlatformFiles:
        return self._files.in_folder(folder)

    @property
    def _files(self) -> PlatformFiles:
        return PlatformFiles(self.platform, self._folder, self._lines, self._options.gates)

    def connect(self) -> None:
        self.platform.connect()

    def run(self, programs: Mapping[str, Program]) -> Mapping[str, Readings]:
        rows = rows_of(programs)
        if self._controller.is_software:
            rows = list(map(_without_first_pause, rows))
        data: dict[int, RowData] = {}
        for batch in batches_of(rows, self._controller):
            playing = False
            try:
                execution = Execution(self.platform, self._lines, self._controller, batch, rows)
                playing = not self._controller.is_software
                data |= zip(batch.rows, execution.play(), strict=True)
            except Exception as error:
                if playing:
                    raise
                raise InstrumentError(f"Qibolab cannot play this: {error!r}") from error
        return readings_of(programs, [data[index] for index in range(len(rows))])

    def reconfigure(self, target: str, configuration: str) -> None:
        """Every execution loads the platform's configuration, and there is no other."""
        if configuration != BASE_CONFIGURATION:
            raise InstrumentError(f"the backend has no '{configuration}' configuration")

    def close(self) -> None:
        self.platform.disconnect()

    def _bands(self, channels: Mapping[str, str | None]) -> dict[str, Band]:
        """Local oscillators are often shared, so none is ever moved."""
        bands, half_ghz, known = {}, self._controller.bandwidth_ghz, self.platform.channels
        for target, channel in channels.items():
            if half_ghz and (oscillator := getattr(known.get(channel), "lo", None)):
                centre_ghz = self.platform.config(oscillator).frequency / 1e9
                bands[target] = centre_ghz - half_ghz, centre_ghz + half_ghz
        return bands


def _without_first_pause(row: Row) -> Row:
    """An emulated qubit starts in its ground state, and each nanosecond is slow to compute."""
    points = {
        target: p._replace(events=p.events[1:])
        if p.events and isinstance(p.events[0], Pause)
        else p
        for target, p in row.points.items()
    }
    return row._replace(points=points)
