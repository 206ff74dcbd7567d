"""All that is known of a platform when a program is lowered onto it."""

from collections.abc import Mapping
from typing import Any

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Channel
from qubitune.hardware.qibolab.controllers import Controller
from qubitune.hardware.qibolab.oscillators import Oscillators
from qubitune.hardware.qibolab.platforms import Lines
from qubitune.hardware.qibolab.readouts import Readouts


class Wiring:
    def __init__(self, platform: Any, controller: Controller, lines: Mapping[str, Lines]) -> None:
        self.platform, self.controller, self.lines = platform, controller, lines
        self.oscillators = Oscillators(platform, controller)
        self.readouts = Readouts(platform, controller)

    def lines_for(self, channel: Channel, target: str) -> Lines:
        """Those of the qubit that a channel of the target's program is on."""
        if (qubit := channel.qubit or target) not in self.lines:
            raise InstrumentError(f"the chip has no qubit '{qubit}'")
        return self.lines[qubit]
