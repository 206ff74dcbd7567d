"""The values that a probe reads: how far each may be off, and how it is first taken to move."""

import math
from collections.abc import Callable, Mapping
from typing import NamedTuple

from qubitune.model import parameters as p
from qubitune.model.watch.order import HOUR_S
from qubitune.model.watch.spec import Spec

Limit = Callable[[Spec, Mapping[str, float]], float]

# A gate's amplitude may use this much of its excess error; detuning and beta need the rest.
_AMPLITUDE_PART = 0.75


class Drifting(NamedTuple):
    limit: Limit
    """From the spec and the stored values."""
    hourly: float
    """One sigma of its wander in an hour, until its own is learnt."""
    is_relative: bool = False
    """Then it is followed as a logarithm, and the two figures above are shares."""
    is_in_spec: bool = True
    """False: a move only says that the stored figure is out of date."""
    jumps: bool = False

    @property
    def wander(self) -> float:
        return self.hourly**2 / HOUR_S

    def scaled(self, value: float, error: float = 0.0) -> tuple[float, float]:
        """As it is followed, with its variance."""
        if self.is_relative:
            return math.log(value), (error / value) ** 2
        return value, error**2

    def unscaled(self, followed: float) -> float:
        return math.exp(followed) if self.is_relative else followed


def amplitude_limit(spec: Spec, angle_rad: float) -> float:
    """A turn that is wrong by d adds an error of d²/6."""
    return math.sqrt(6 * _AMPLITUDE_PART * spec.gate_excess) / angle_rad


DRIFTING = {
    p.QUBIT_FREQUENCY.name: Drifting(lambda spec, _: spec.frequency_khz * 1e-6, 15e-6, jumps=True),
    p.DRAG_HPI_AMPLITUDE.name: Drifting(
        lambda spec, _: amplitude_limit(spec, math.pi / 2), 0.0015, is_relative=True
    ),
    p.DRAG_PI_AMPLITUDE.name: Drifting(
        lambda spec, _: amplitude_limit(spec, math.pi), 0.0015, is_relative=True
    ),
    # T1 breathes by tens of per cent, so less than a factor of two is no news.
    p.T1.name: Drifting(lambda *_: 1.25, 0.2, is_relative=True, is_in_spec=False),
    p.AVERAGE_READOUT_FIDELITY.name: Drifting(lambda *_: 0.07, 0.005, is_in_spec=False),
}

FOLLOWS_THE_DRIVE: dict[str, Callable[[Spec], float]] = {
    p.CONTROL_AMPLITUDE.name: lambda spec: amplitude_limit(spec, math.pi / 2),
    p.HPI_AMPLITUDE.name: lambda spec: amplitude_limit(spec, math.pi / 2),
    p.PI_AMPLITUDE.name: lambda spec: amplitude_limit(spec, math.pi),
}
"""With their limits. No probe reads them, since they move as the DRAG π gate's amplitude does."""
