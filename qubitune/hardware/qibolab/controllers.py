"""How Qibolab's controllers differ, as read from their drivers in Qibolab 0.2.17."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

_EVERY_SWEEPER = frozenset({"frequency", "amplitude", "duration", "relative_phase"})


@dataclass(frozen=True)
class Controller:
    """The defaults suit a controller of which nothing is known."""

    step_ns: float = 1.0
    shortest_ns: float = 0.0
    sweepers: frozenset[str] = _EVERY_SWEEPER
    uneven_from: int | None = None
    """With at least this many parallel sweepers, their steps need not be even."""
    bandwidth_ghz: float | None = None
    """On each side of a channel's local oscillator."""
    waveform_memory_ns: float = np.inf
    """For the distinct pulses of one channel in one execution."""
    delay_trim_ns: float = 0.0
    """To take off a fixed delay, so that it lasts as long as asked."""
    quadrature_sign: int = -1
    """A mixer plays `Re((I + iQ)·exp(iωt))`, so the qubit sees the conjugate envelope."""
    is_software: bool = False
    """Each shot then starts in the ground state, and nothing plays after an error."""

    def can_sweep(self, sweeps: list[tuple[str, NDArray[np.float64]]]) -> bool:
        if not sweeps or any(parameter not in self.sweepers for parameter, _ in sweeps):
            return False
        if self.uneven_from and len(sweeps) >= self.uneven_from:
            return True
        return all(np.allclose(np.diff(v), v[1] - v[0], rtol=1e-7, atol=0) for _, v in sweeps)


_BY_CLASS = {
    # A swept phase stays on for the pulses after it. I and Q share 16,384 samples.
    "Cluster": Controller(
        shortest_ns=4.0,
        sweepers=_EVERY_SWEEPER - {"relative_phase"},
        bandwidth_ghz=0.5,
        waveform_memory_ns=8000.0,
    ),
    # A fixed delay of d lasts `d // 4 + 1` cycles of 4 ns, and nothing lasts under four.
    "QmController": Controller(
        step_ns=4.0, shortest_ns=16.0, uneven_from=2, bandwidth_ghz=0.4, delay_trim_ns=1.0
    ),
    "KeysightQCS": Controller(uneven_from=1),
    "RFSoC": Controller(),
    # It drives with `I·cos + Q·sin`, where a mixer gives `I·cos − Q·sin`.
    "EmulatorController": Controller(uneven_from=1, quadrature_sign=1, is_software=True),
    "DummyInstrument": Controller(uneven_from=1, is_software=True),
}


def controller_of(instrument: object) -> Controller:
    """By the name of its class, since each driver imports its maker's library."""
    names = (kind.__name__ for kind in type(instrument).__mro__)
    return next((_BY_CLASS[name] for name in names if name in _BY_CLASS), Controller())
