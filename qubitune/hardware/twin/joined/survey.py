"""The survey that a twin starts with: upper bounds, as an earlier `CheckCrosstalk` left them."""

from collections.abc import Mapping
from dataclasses import replace
from functools import cache

import numpy as np

from qubitune.hardware.spectra import spilled_share
from qubitune.hardware.twin.faults import stream
from qubitune.hardware.twin.gates import GATES
from qubitune.hardware.twin.joined.line import Tones
from qubitune.hardware.twin.pairs.spectrum import static_zz_ghz
from qubitune.hardware.twin.qubits import Fabrication
from qubitune.hardware.twin.readout import REFERENCE_NS
from qubitune.hardware.twin.transmon import Array, Transmon
from qubitune.model import parameters as p
from qubitune.model.chip import coupling_id

# What the task's margin of error adds: a share, and then about the least that it can rule out.
_MARGIN = 1.15, 1.45
_LEAST_DRIVE, _LEAST_ZZ_MHZ, _LEAST_READOUT = 0.006, 0.015, 0.0015
# It scales the pull of a mate's resonator by a law that overstates a near one.
_STATE_FACTOR = 3.0


class Survey:
    def __init__(self, fabrication: Fabrication, stored: Mapping[str, Mapping[str, float]]) -> None:
        self._made, self._stored = fabrication, stored
        self._transmon = cache(self._as_stored)
        self._resonator = cache(fabrication.resonator_as_seen)
        self._compression = cache(fabrication.amplifier_compression)

    def of(self, qubit: str) -> dict[str, dict[str, float]]:
        mates = self._made.mates(qubit)
        sizes = self.drive(qubit, mates, _LEAST_DRIVE), self.zz_mhz(qubit, mates)
        drive, zz_mhz, readout = *sizes, self.readout(qubit, mates, _STATE_FACTOR)
        rng = stream(self._made.seed, "survey", qubit)
        bounds = rng.uniform(*_MARGIN, (3, len(mates))) * [
            drive,
            np.hypot(zz_mhz, _LEAST_ZZ_MHZ * np.isin(mates, self._made.neighbours(qubit))),
            readout + _LEAST_READOUT * (readout > 0),
        ]
        return {
            parameter.name: dict(
                zip(mates, np.minimum(row, parameter.maximum).tolist(), strict=True)
            )
            for parameter, row in zip(p.CROSSTALK, bounds, strict=True)
        }

    def drive(self, qubit: str, mates: list[str], more: float = 0.0) -> Array:
        """The true values, as the next two give. `more` is added to each share of the drive."""
        own, gate = self._transmon(qubit), GATES["drag_hpi"]
        shares = np.abs([self._made.crosstalk(mate, qubit) for mate in mates]) + more
        carriers_ghz, betas = (
            np.array([self._stored[mate][name] for mate in mates])
            for name in ("qubit_frequency", "drag_hpi_beta")
        )
        form = gate.shape, gate.length_ns, betas
        return np.asarray(
            shares * spilled_share(*form, own.frequency_ghz - carriers_ghz, own.anharmonicity_ghz)
        )

    def zz_mhz(self, qubit: str, mates: list[str]) -> Array:
        found = dict.fromkeys(mates, 0.0)
        for mate in self._made.neighbours(qubit):
            exchange_ghz = self._made.exchange_ghz(coupling_id(qubit, mate))
            found[mate] = static_zz_ghz(self._transmon(qubit), self._transmon(mate), exchange_ghz)
        return np.abs(list(found.values())) * 1e3

    def readout(self, qubit: str, mates: list[str], state_factor: float = 1.0) -> Array:
        mux, own = self._made.chip.qubits[qubit].mux, self._stored[qubit]
        setting = (np.array([own[name]]) for name in ("readout_frequency", "readout_amplitude"))
        tone, found = Tones(next(setting), next(setting), REFERENCE_NS), dict.fromkeys(mates, 0.0)
        clouds = tone.passed(self._made.resonator(qubit))[0]
        for mate in self._made.lines[mux]:
            if mate != qubit:
                low, high = tone.passed(self._resonator(mate))[0]
                power = self._stored[mate]["readout_amplitude"] ** 2
                found[mate] = max(
                    state_factor * abs(high / low - 1), self._compression(mux) * power
                )
        return np.asarray(
            np.array(list(found.values())) * np.abs(clouds).max() / abs(clouds[1] - clouds[0])
        )

    def _as_stored(self, qubit: str) -> Transmon:
        frequency_ghz = self._stored[qubit]["qubit_frequency"]
        return replace(self._made.lone_transmon(qubit), frequency_ghz=frequency_ghz)
