"""All that is known of a platform when a program is lowered onto it."""

from collections.abc import Mapping
from typing import Any

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.flux import RANGE_ADVICE
from qubitune.hardware.program import Channel
from qubitune.hardware.qibolab.controllers import Controller
from qubitune.hardware.qibolab.flux_lines import Flux
from qubitune.hardware.qibolab.oscillators import Oscillators
from qubitune.hardware.qibolab.platforms import Lines
from qubitune.hardware.qibolab.readouts import Readouts
from qubitune.model.chip import qubits_of


class Wiring:
    def __init__(
        self,
        platform: Any,
        controller: Controller,
        lines: Mapping[str, Lines],
        flux: Mapping[str, Flux],
    ) -> None:
        self.platform, self.controller, self.lines, self.flux = platform, controller, lines, flux
        self.oscillators = Oscillators(platform, controller)
        self.readouts = Readouts(platform, controller)

    def lines_for(self, channel: Channel, target: str) -> Lines:
        """Those of the qubit that a channel of the target's program is on."""
        if (qubit := channel.qubit or target) not in self.lines:
            raise InstrumentError(f"the chip has no qubit '{qubit}'")
        return self.lines[qubit]

    def names_of(self, target: str) -> list[int | str]:
        """The platform's, for a qubit or a coupling's two."""
        return [self.lines[qubit].name for qubit in qubits_of(target)]

    def flux_for(self, qubit: str | None, target: str) -> Flux:
        if (qubit := qubit or target) not in self.flux:
            raise InstrumentError(f"qubit {qubit} is not tunable; {RANGE_ADVICE}")
        return self.flux[qubit]
