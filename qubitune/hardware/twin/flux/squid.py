"""A transmon's frequency, noise and loss against the flux through its SQUID, in flux quanta."""

import math
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Swept
from qubitune.hardware.twin.flux.line import Array, Response


class Defect(NamedTuple):
    """A lossy two-level system. It pushes the qubit's line aside, and takes its energy."""

    frequency_ghz: float
    coupling_ghz: float
    linewidth_ghz: float


class FluxEffect(NamedTuple):
    """What a flux pulse adds to a qubit at its bias. Rates per ns, or their sums over a time."""

    detuning: Array
    wander: Array
    """One sigma of the detuning that is fixed within a shot, with the slope's sign."""
    dephasing: Array
    loss: Array


@dataclass(frozen=True)
class Squid:
    top_ghz: float
    """At the sweet spot, but for defects."""
    charging_ghz: float
    asymmetry: float
    period: float
    response: Response
    wander_quanta: float = 0.0
    """One sigma of the flux noise that is fixed within a shot."""
    dephasing_quanta: float = 0.0
    """Times the slope, the dephasing that an echo does not undo."""
    defects: tuple[Defect, ...] = ()
    flux: float = 0.0
    """Where its bias holds it."""

    def _squeeze(self, flux: Swept) -> Array:
        """The squared share of the Josephson energy that is left."""
        return np.asarray(1 - (1 - self.asymmetry**2) * np.sin(np.pi * flux) ** 2)

    def arc_ghz(self, flux: Swept) -> Array:
        plasma_ghz = self.top_ghz + self.charging_ghz
        return np.asarray(plasma_ghz * np.sqrt(np.sqrt(self._squeeze(flux))) - self.charging_ghz)

    def drive_gain(self, flux: Swept) -> Array:
        """The charge that a drive couples to goes as the root of the plasma frequency."""
        return np.asarray(self._squeeze(flux) ** 0.125)

    def slope(self, flux: Swept) -> Array:
        """In rad/ns for each flux quantum."""
        steepness = (self.top_ghz + self.charging_ghz) * (1 - self.asymmetry**2) * np.pi**2 / 2
        return np.asarray(-steepness * np.sin(math.tau * flux) / self._squeeze(flux) ** 0.75)

    def flux_for(self, below_ghz: float) -> float:
        """What takes it that far below the sweet spot; half a quantum, if nothing does."""
        squeeze = max(1 - below_ghz / (self.top_ghz + self.charging_ghz), 0.0) ** 4
        return math.asin(math.sqrt(min((1 - squeeze) / (1 - self.asymmetry**2), 1.0))) / math.pi

    def by_defects(self, from_ghz: Swept, to_ghz: Swept) -> tuple[Array, Array]:
        """The mean push in GHz, and the mean rate of loss, along an even sweep of the qubit.

        A fast sweep then loses what Landau and Zener say, however narrow the defect.
        """
        energy_ghz = np.zeros(np.shape(from_ghz), dtype=complex)
        for at_ghz, coupling_ghz, linewidth_ghz in self.defects:
            off_ghz = from_ghz - at_ghz + 0.5j * linewidth_ghz
            swept_ghz = np.where(np.abs(to_ghz - from_ghz) < 1e-9, 1e-9, to_ghz - from_ghz)
            energy_ghz += coupling_ghz**2 * np.log(1 + swept_ghz / off_ghz) / swept_ghz
        return energy_ghz.real, -2 * math.tau * energy_ghz.imag

    def line(self, flux: Swept) -> tuple[Array, Array]:
        """Its frequency when it is held there, and the rate at which defects take its energy."""
        arc_ghz = self.arc_ghz(flux)
        push_ghz, loss = self.by_defects(arc_ghz, arc_ghz)
        return arc_ghz + push_ghz, loss

    def moved(self, mean: Array, change: Array) -> FluxEffect:
        """Over steps in which a pulse adds that mean flux, and changes by that much."""
        flux, (idle_ghz, idle_loss) = self.flux + mean, self.line(self.flux)
        early_ghz, late_ghz = (self.arc_ghz(flux + s * change / math.sqrt(12)) for s in (-1, 1))
        arc_ghz, half_ghz = (early_ghz + late_ghz) / 2, (late_ghz - early_ghz) * math.sqrt(3) / 2
        push_ghz, loss = self.by_defects(arc_ghz - half_ghz, arc_ghz + half_ghz)
        slope, idle_slope = self.slope(flux), self.slope(self.flux)
        # The idle qubit's own wander holds the noise at its bias, so variances add.
        further = np.sign(slope) * np.sqrt(np.maximum(slope**2 - idle_slope**2, 0))
        return FluxEffect(
            math.tau * (arc_ghz + push_ghz - idle_ghz),
            self.wander_quanta * further,
            self.dephasing_quanta * (np.abs(slope) - np.abs(idle_slope)),
            loss - idle_loss,
        )
