"""Draws each tunable qubit's SQUID, and the flux that every line sends through it."""

import math
from collections.abc import Mapping
from functools import cache

import numpy as np

from qubitune.hardware.twin.faults import stream
from qubitune.hardware.twin.flux.line import Response
from qubitune.hardware.twin.flux.squid import Defect, Squid
from qubitune.hardware.twin.flux.tuning import with_noise
from qubitune.hardware.twin.transmon import Transmon
from qubitune.model.chip import Chip
from qubitune.model.wiring import mates_of

Biases = Mapping[str, float]
"""By qubit."""


class Wiring:
    def __init__(self, chip: Chip, seed: int) -> None:
        self._chip, self._seed = chip, seed
        self.qubits = [qubit for qubit in chip.qubits if chip.is_tunable(qubit)]
        self.crosstalk = cache(self._crosstalk)
        self.period_and_offset = cache(self._period_and_offset)

    def squid(self, qubit: str, healthy: Transmon) -> Squid:
        rng = stream(self._seed, "squid", qubit)
        squid = Squid(
            top_ghz=healthy.frequency_ghz,
            charging_ghz=-healthy.anharmonicity_ghz,
            asymmetry=rng.uniform(0.05, 0.5),
            period=self.period_and_offset(qubit)[0],
            response=Response(rng.uniform(0.01, 0.04), rng.uniform(10, 60)),
        )
        # Flux noise only ever shortens the T2* that the qubit has at its sweet spot.
        rate, wander = 1 / healthy.t2_echo_ns, healthy.wander_rad_per_ns
        own_ns = 2 / (rate + math.sqrt(rate**2 + 2 * wander**2))
        return with_noise(squid, healthy, min(rng.uniform(1e3, 3e3), 0.8 * own_ns))

    def defect(self, frequency_ghz: float, label: str) -> Defect:
        rng = stream(self._seed, "two-level system", label)
        return Defect(frequency_ghz, rng.uniform(0.0015, 0.005), rng.uniform(0.004, 0.01))

    def _period_and_offset(self, qubit: str) -> tuple[float, float]:
        """The offset is a sweet spot's bias, with every other line at 0."""
        rng = stream(self._seed, "flux period", qubit)
        low, high = self._chip.flux_range_of(qubit) or (-1.0, 1.0)
        period = rng.uniform(0.4, 1.0) * (high - low) / 2
        return period, (low + high) / 2 + period * rng.uniform(-0.5, 0.5)

    def _crosstalk(self, qubit: str) -> dict[str, float]:
        """The share of each tunable mate's level that acts as the qubit's own."""
        mates = [mate for mate in mates_of(self._chip, qubit) if self._chip.is_tunable(mate)]
        shares = stream(self._seed, "flux crosstalk", qubit).uniform(-0.03, 0.03, len(mates))
        return dict(zip(mates, shares.tolist(), strict=True))

    def leak(self, line: str, qubit: str) -> float:
        return self.crosstalk(qubit).get(line, 0.0) if self._chip.is_tunable(qubit) else 0.0

    def flux(self, qubit: str, biases: Biases) -> float:
        period, offset = self.period_and_offset(qubit)
        leaked = sum(share * biases[mate] for mate, share in self.crosstalk(qubit).items())
        return (biases[qubit] + leaked - offset) / period

    def biases_for(self, fluxes: Mapping[str, float]) -> dict[str, float]:
        """Those that give every tunable qubit its flux at once, which is 0 unless it is named."""
        from scipy.sparse import eye_array  # Slow to import, and most twins never need it.
        from scipy.sparse.linalg import spsolve

        places = {qubit: at for at, qubit in enumerate(self.qubits)}
        matrix, levels = eye_array(len(places), format="lil"), []
        for qubit, row in places.items():
            for mate, share in self.crosstalk(qubit).items():
                matrix[row, places[mate]] = share
            period, offset = self.period_and_offset(qubit)
            levels.append(offset + period * fluxes.get(qubit, 0.0))
        return dict(zip(places, spsolve(matrix.tocsr(), np.array(levels)).tolist(), strict=True))
