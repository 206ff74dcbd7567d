"""Keeps a stored bias from overriding one that the lab writes into its file while we run."""

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import FluxLine, Program
from qubitune.hardware.qibolab.flux_lines import tail_in
from qubitune.hardware.qibolab.wiring import Wiring

_Setting = tuple[float, float, float]


class LabBiases:
    """Once a line has changed in the file, the next job that states it must state just that. After
    an import or our own apply, it does."""

    def __init__(self, wiring: Wiring) -> None:
        self._in_file = _settings(wiring)
        self._news: dict[str, _Setting] = {}

    def follow(self, wiring: Wiring) -> None:
        before, self._in_file = self._in_file, _settings(wiring)
        for qubit, setting in self._in_file.items():
            if setting != before[qubit]:
                self._news[qubit] = setting

    def refusal(self, program: Program, target: str) -> InstrumentError | None:
        stated = {line.qubit or target: _setting(line) for line in program.flux_lines}
        for qubit, setting in stated.items():
            if self._news.get(qubit, setting) != setting:
                return InstrumentError(
                    f"nothing was played: the lab's file has a new flux bias or filter for qubit "
                    f"{qubit}; take it with `qubitune params import`, or start qubitune again"
                )
            self._news.pop(qubit, None)
        return None


def _setting(line: FluxLine) -> _Setting:
    return line.bias, line.tail_amplitude, line.tail_ns if line.tail_amplitude else 0.0


def _settings(wiring: Wiring) -> dict[str, _Setting]:
    found = {}
    for qubit, flux in wiring.flux.items():
        config = wiring.platform.config(flux.channel)
        filters = [each.model_dump() for each in config.filters] if flux.predistorts else []
        found[qubit] = config.offset, *tail_in(filters)
    return found
