"""A tunable transmon's frequency against the level of its flux line.

With `x = π · (level - sweet spot) / period`, the junctions' asymmetry `d` and the charging energy
`Ec`, it is `(top + Ec) · (1 - (1 - d²) · sin²x)^¼ - Ec`.
"""

import math
from collections.abc import Mapping
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from qubitune.model import parameters as p
from qubitune.model.task_spec import Input

CURVE_HINTS = tuple(
    Input(parameter=each, required=False)
    for each in (p.FLUX_PERIOD, p.FLUX_ASYMMETRY, p.ANHARMONICITY)
)
"""What `FluxCurve.stored` reads beside `qubit_frequency` and `flux_bias`."""

# An error of 100 MHz in this changes a drop by 2 %.
_USUAL_ANHARMONICITY_GHZ = -0.25


def charging_ghz(values: Mapping[str, float]) -> float:
    return -values.get(p.ANHARMONICITY.name, _USUAL_ANHARMONICITY_GHZ)


@dataclass(frozen=True)
class FluxCurve:
    top_ghz: float
    sweet_spot: float
    period: float
    asymmetry: float = 0.0
    charging_ghz: float = -_USUAL_ANHARMONICITY_GHZ

    @classmethod
    def stored(cls, values: Mapping[str, float]) -> Self | None:
        """Of a qubit that is biased at its sweet spot. None while it has no period."""
        if p.FLUX_PERIOD.name not in values:
            return None
        return cls(
            values[p.QUBIT_FREQUENCY.name],
            values.get(p.FLUX_BIAS.name, 0.0),
            values[p.FLUX_PERIOD.name],
            values.get(p.FLUX_ASYMMETRY.name, 0.0),
            charging_ghz(values),
        )

    def frequency_ghz(self, level: ArrayLike) -> NDArray[np.float64]:
        return self.top_ghz - self.drop_ghz(np.subtract(level, self.sweet_spot))

    def drop_ghz(self, offset: ArrayLike) -> NDArray[np.float64]:
        """How far below its top the qubit is, at this distance from the sweet spot."""
        lost = (1 - self.asymmetry**2) * np.sin(np.pi / self.period * np.asarray(offset)) ** 2
        return np.asarray(self._plasma_ghz * (1 - (1 - lost) ** 0.25))

    def offset_for(self, drop_ghz: ArrayLike) -> NDArray[np.float64]:
        """The inverse, from 0 to half a period. A drop that is out of reach gives that end."""
        lost = 1 - np.clip(1 - np.asarray(drop_ghz) / self._plasma_ghz, 0, 1) ** 4
        sine = np.sqrt(np.minimum(lost / (1 - self.asymmetry**2), 1))
        return np.asarray(self.period / np.pi * np.arcsin(sine))

    def slope_ghz(self, offset: ArrayLike) -> NDArray[np.float64]:
        """Of the frequency, for each unit of level. It is negative at a small positive offset."""
        kept = 1 - self.drop_ghz(offset) / self._plasma_ghz
        sine = np.sin(2 * np.pi / self.period * np.asarray(offset))
        return np.asarray(-self.curvature_ghz * self.period / np.pi * sine / kept**3)

    @property
    def curvature_ghz(self) -> float:
        """Near the top, the drop is this times the square of the offset."""
        return self._plasma_ghz * (1 - self.asymmetry**2) * (math.pi / self.period) ** 2 / 4

    @property
    def deepest_drop_ghz(self) -> float:
        return float(self.drop_ghz(self.period / 2))

    @property
    def _plasma_ghz(self) -> float:
        return self.top_ghz + self.charging_ghz
