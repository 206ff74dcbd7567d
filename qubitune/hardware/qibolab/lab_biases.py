"""Keeps a stored bias from overriding one that the lab writes into its file while we run."""

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Program
from qubitune.hardware.qibolab.wiring import Wiring


class LabBiases:
    """Once the lab has changed a bias, the next job that states the line must state just that."""

    def __init__(self, wiring: Wiring) -> None:
        self._in_file = _biases(wiring)
        self._labs, self._stated = set(self._in_file.items()), set[tuple[str, float]]()
        self._news: dict[str, float] = {}

    def follow(self, wiring: Wiring) -> None:
        before, self._in_file = self._in_file, _biases(wiring)
        for qubit, bias in self._in_file.items() - before.items():
            self._news.pop(qubit, None)
            # What came first from a job of ours, our own apply has written.
            if (qubit, bias) not in self._stated - self._labs:
                self._news[qubit] = bias
            self._labs.add((qubit, bias))

    def refusal(self, program: Program, target: str) -> InstrumentError | None:
        stated = {line.qubit or target: line.bias for line in program.flux_lines}
        for qubit, bias in stated.items():
            if self._news.get(qubit, bias) != bias:
                return InstrumentError(
                    f"nothing was played: the lab's file has a new flux bias for qubit {qubit}; "
                    "take it with `qubitune params import`, or start qubitune again"
                )
            self._news.pop(qubit, None)
        self._stated.update(stated.items())
        return None


def _biases(wiring: Wiring) -> dict[str, float]:
    return {q: wiring.platform.config(flux.channel).offset for q, flux in wiring.flux.items()}
