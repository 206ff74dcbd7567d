"""A three-level transmon: what one pulse or one wait does to its density matrix.

A state is nine real numbers: three populations, then the X and Y parts of the 0-1, 1-2 and 0-2
coherences. A propagator is a real 9x9 matrix. Rates are per ns, and detunings in rad/ns.
"""

import math
from dataclasses import dataclass, replace
from typing import NamedTuple, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Shape, Swept, envelope
from qubitune.hardware.twin.flux.squid import Squid
from qubitune.hardware.twin.slow_noise import slow_noise

Array = NDArray[np.float64]
NumberT = TypeVar("NumberT", np.float64, np.complex128)
TWO_PI = 2 * math.pi
IDENTITY = np.eye(9)

_COHERENCES = ((0, 1), (1, 2), (0, 2))
_MAX_SLICES = 256
_MAX_TURN_PER_SLICE = 3.0
_MATRICES_PER_BATCH = 512
_SPURIOUS_WIDTH_GHZ = 0.005
_NOTCH_WIDTH_GHZ = 0.02


def _basis() -> NDArray[np.complex128]:
    basis = np.zeros((9, 3, 3), dtype=complex)
    basis[range(3), range(3), range(3)] = 1
    for index, (low, high) in enumerate(_COHERENCES):
        for part, value in enumerate((1, 1j)):
            basis[3 + 2 * index + part, high, low] = value / math.sqrt(2)
            basis[3 + 2 * index + part, low, high] = np.conj(value) / math.sqrt(2)
    return basis


_BASIS = _basis()


def _in_basis(images: NDArray[np.complex128]) -> Array:
    return np.array(np.einsum("aij,bji->ab", _BASIS, images).real)


def _coherent(hamiltonian: NDArray[np.complex128]) -> Array:
    return _in_basis(-1j * (hamiltonian @ _BASIS - _BASIS @ hamiltonian))


def _dissipative(jump: NDArray[np.complex128]) -> Array:
    loss = jump.conj().T @ jump
    return _in_basis(jump @ _BASIS @ jump.conj().T - (loss @ _BASIS + _BASIS @ loss) / 2)


_LOWER = np.diag([1, math.sqrt(2)], 1).astype(complex)
_NUMBER = _LOWER.T @ _LOWER
_DETUNE = _coherent(_NUMBER)
_KERR = _coherent(_NUMBER @ (_NUMBER - np.eye(3)) / 2)
_RELAX = _dissipative(_LOWER)
_WARM = _dissipative(np.diag([1, 0], -1).astype(complex))
_DEPHASE = 2 * _dissipative(_NUMBER)
_DRIVE_X = _coherent((_LOWER.T + _LOWER) / 2)
_DRIVE_Y = _coherent(1j * (_LOWER.T - _LOWER) / 2)
_PUMP = _dissipative(_LOWER.T)


class Neighbour(NamedTuple):
    """A coupled qubit that idles."""

    qubit: str
    frequency_ghz: float
    exchange_ghz: float
    zz_ghz: float
    excited: float
    """The share of shots that it spends in level 1, and so shifts the qubit by `zz_ghz`."""


@dataclass(frozen=True)
class Transmon:
    frequency_ghz: float
    anharmonicity_ghz: float
    rabi_ghz_per_amplitude: float
    t1_ns: float
    dephasing_per_ns: float
    """Pure dephasing, which an echo does not undo."""
    wander_rad_per_ns: float
    """One sigma of the frequency noise that is fixed within a shot."""
    defect_splitting_ghz: float = 0.0
    defect_occupation: float = 0.5
    """A slow defect, or charge parity, moves the qubit to either side of `frequency_ghz`."""
    spurious_ghz: float = 0.0
    spurious_strength: float = 0.0
    """A lossy mode on the drive line, which heats the qubit when it is driven."""
    thermal_population: float = 0.0
    """Of level 1, at rest. The rates up and down add to 1/T1, and heat does not reach level 2."""
    compression: float = 0.0
    """The share of a full-scale drive that its amplifier loses."""
    notch_ghz: float = 0.0
    notch_gain: float = 1.0
    """The drive line passes only this share of an amplitude at that frequency."""
    neighbours: tuple[Neighbour, ...] = ()
    """`frequency_ghz` is the line with all of them in level 0."""
    squid: Squid | None = None
    """Of a tunable qubit."""

    @property
    def tunable(self) -> Squid:
        if self.squid is None:
            raise InstrumentError("a flux pulse was sent to a qubit that has no flux line")
        return self.squid

    def without(self, qubit: str) -> Self:
        return replace(self, neighbours=tuple(n for n in self.neighbours if n.qubit != qubit))

    def line_gain(self, carrier_ghz: Swept) -> Array:
        return self.notch_gain ** _bell(carrier_ghz - self.notch_ghz, _NOTCH_WIDTH_GHZ)

    def heating_ns(self, carrier_ghz: Swept) -> Array:
        """The lossy mode's pumping rate, over the squared Rabi rate."""
        near = _bell(carrier_ghz - self.spurious_ghz, _SPURIOUS_WIDTH_GHZ)
        return self.spurious_strength * near / (TWO_PI * _SPURIOUS_WIDTH_GHZ)

    @property
    def thermal_state(self) -> Array:
        return np.array([1 - self.thermal_population, self.thermal_population, 0.0])

    def drive_gain(self, power: Swept) -> Array:
        """Third-order compression, at each moment's squared amplitude."""
        return np.asarray(1 - self.compression * np.minimum(power, 1.0))

    def amplitude_for(self, rabi_ghz: float, fullness: float = 1.0) -> float:
        """What drives at that rate. An envelope e compresses with `fullness` = ∫e³ / ∫e."""
        amplitude = linear = rabi_ghz / self.rabi_ghz_per_amplitude
        while (more := linear / float(self.drive_gain(fullness * amplitude**2))) > amplitude + 1e-9:
            amplitude = more
        return more

    def relaxation(self, duration_ns: Swept) -> Array:
        """How populations move in that time."""
        warm, lifetimes = self.thermal_population, np.asarray(duration_ns) / self.t1_ns
        kept, kept_2 = np.exp(-lifetimes), np.exp(-2 * (1 - warm) * lifetimes)
        result = np.zeros((*kept.shape, 3, 3))
        result[..., 1, :] = warm * (1 - kept[..., None])
        result[..., 1, 1] += kept
        result[..., 1, 2] += (2 - 3 * warm) / (1 - 2 * warm) * (kept - kept_2)
        result[..., 2, 2] = kept_2
        result[..., 0, :] = 1 - result.sum(axis=-2)
        return result

    @property
    def t2_echo_ns(self) -> float:
        return 1 / (0.5 / self.t1_ns + self.dephasing_per_ns)

    def noise_nodes(self, memory_ns: float, driven_ns: float = 0.0) -> tuple[Array, Array]:
        """Detunings and weights that average slow noise over a phase gathered for that long,
        and during pulses that last `driven_ns` in all."""
        shifts = tuple((TWO_PI * each.zz_ghz, each.excited) for each in self.neighbours)
        noise = slow_noise(self.wander_rad_per_ns, shifts)
        memory_ns += min(driven_ns, noise.longest_driven_ns)
        nodes, weights = noise.nodes(
            min(memory_ns, 8 * self.t2_echo_ns), driven_ns > noise.longest_driven_ns
        )
        if not self.defect_splitting_ghz:
            return nodes, weights
        shifts = TWO_PI * self.defect_splitting_ghz * (np.array([0, 1]) - self.defect_occupation)
        shares = [1 - self.defect_occupation, self.defect_occupation]
        return np.add.outer(shifts, nodes).ravel(), np.outer(shares, weights).ravel()

    def wait(self, detuning: Array, duration_ns: Array) -> Array:
        """Free evolution, in closed form. The arguments broadcast."""
        turn = detuning * duration_ns
        kerr = TWO_PI * self.anharmonicity_ghz
        relax, warm, _ = self.thermal_state / self.t1_ns
        dephase = self.dephasing_per_ns
        rate_01, rate_12 = (relax + warm) / 2 + dephase, 1.5 * relax + dephase + 1j * kerr
        kept_01, kept_12 = np.exp(-rate_01 * duration_ns), np.exp(-rate_12 * duration_ns)
        kept_02 = np.exp(-(relax + warm / 2 + 4 * dephase + 1j * kerr) * duration_ns)
        spin = np.exp(-1j * turn)

        result = np.zeros((*turn.shape, 9, 9))
        result[..., :3, :3] = self.relaxation(duration_ns)
        _put(result, 3, 3, spin * kept_01)
        _put(result, 5, 5, spin * kept_12)
        _put(result, 7, 7, spin**2 * kept_02)
        _put(result, 3, 5, spin * math.sqrt(2) * relax * (kept_01 - kept_12) / (rate_12 - rate_01))
        return result

    def further_decay(self, lifetimes: Array, dephasings: Array) -> Array:
        """For each of so many more relaxation times, and dephasing times."""
        relax = _RELAX + self.thermal_population * (_WARM - _RELAX)
        return exponential(
            np.multiply.outer(lifetimes, relax) + np.multiply.outer(dephasings, _DEPHASE)
        )

    def pulses(
        self, shape: Shape, settings: Array, noise: Array, shifts: Array | None = None
    ) -> Array:
        """Propagators `(rows, noise, 9, 9)` in the carrier's frame, for pulses about +X.

        A row of `settings` is the carrier in GHz, the amplitude, the duration and beta. One of
        `shifts` is how far flux detunes the qubit, in each of some equal slices of the pulse.
        """
        shifts = np.zeros((len(settings), 1)) if shifts is None else shifts
        carrier_ghz, amplitude, duration_ns, _ = settings.T
        fastest = TWO_PI * (
            abs(self.anharmonicity_ghz)
            + np.abs(self.frequency_ghz + shifts[:, 0] / TWO_PI - carrier_ghz).max()
            + self.rabi_ghz_per_amplitude * np.abs(amplitude).max() / 2
        )
        edges_ns = _slice_edges(shape, duration_ns, max(1.0, fastest / _MAX_TURN_PER_SLICE))
        if shifts.shape[1] > 1:
            edges_ns = np.outer(duration_ns, np.linspace(0, 1, shifts.shape[1] + 1))
        rows = max(1, _MATRICES_PER_BATCH // (len(noise) * (edges_ns.shape[1] - 1)))
        return np.concatenate(
            [
                self._sliced(
                    shape, noise, *(x[at : at + rows] for x in (settings, edges_ns, shifts))
                )
                for at in range(0, len(settings), rows)
            ]
        )

    def _sliced(
        self, shape: Shape, noise: Array, settings: Array, edges_ns: Array, shifts: Array
    ) -> Array:
        """The fourth-order Magnus expansion over each slice. Axes: slice, row, noise."""
        carrier_ghz, amplitude, duration_ns, beta = settings.T[:, :, None]
        width_ns = np.diff(edges_ns).T[:, :, None]
        middle_ns = edges_ns.T[:-1, :, None] + width_ns / 2
        rabi = TWO_PI * self.rabi_ghz_per_amplitude * amplitude * self.line_gain(carrier_ghz)
        pump = self.heating_ns(carrier_ghz)
        idle = (
            TWO_PI * self.anharmonicity_ghz * _KERR
            + (_RELAX + self.thermal_population * (_WARM - _RELAX)) / self.t1_ns
            + self.dephasing_per_ns * _DEPHASE
        )
        terms = np.stack([idle, _DETUNE, _DRIVE_X, _DRIVE_Y, _PUMP]).reshape(5, 81)
        length_ns = np.maximum(duration_ns, 1e-9)

        def generator(time_ns: Array) -> Array:
            before, now, after = envelope(shape, length_ns, np.add.outer([-1e-4, 0, 1e-4], time_ns))
            quadrature = beta * (after - before) / 2e-4
            driven = rabi * self.drive_gain(amplitude**2 * (now**2 + quadrature**2))
            weights = np.empty((*width_ns.shape[:2], len(noise), 5))
            weights[..., 0] = 1
            weights[..., 1] = (
                TWO_PI * (self.frequency_ghz - carrier_ghz) + noise + shifts.T[..., None]
            )
            weights[..., 2] = driven * now
            weights[..., 3] = driven * quadrature
            weights[..., 4] = pump * (driven * now) ** 2
            weights *= width_ns[..., None]
            return (weights.reshape(-1, 5) @ terms).reshape(*weights.shape[:3], 9, 9)

        if shape is Shape.SQUARE or len(width_ns) >= _MAX_SLICES:
            # Slices too long for the expansion belong to a pulse that barely changes across one.
            return chain(exponential(generator(middle_ns)))
        early, late = (generator(middle_ns + side * width_ns / math.sqrt(12)) for side in (-1, 1))
        exponents = (early + late) / 2 + (late @ early - early @ late) * (math.sqrt(3) / 12)
        if shape.kind == "flat_top":
            # A long plateau would multiply the squarings of every short slice.
            top = len(exponents) // 2
            parts = np.split(exponents, [top, top + 1])
            return chain(np.concatenate([exponential(part) for part in parts]))
        return chain(exponential(exponents))


def _bell(off_ghz: Swept, width_ghz: float) -> Array:
    return np.asarray(np.exp(-((off_ghz / width_ghz) ** 2) / 2))


def rotation(angle_rad: Array) -> Array:
    """Advances the phase of each level by `angle_rad` over the one below it."""
    spin = np.exp(1j * angle_rad)
    result = np.zeros((*spin.shape, 9, 9))
    result[..., :3, :3] = np.eye(3)
    for at, factor in ((3, spin), (5, spin), (7, spin**2)):
        _put(result, at, at, factor)
    return result


def chain(propagators: NDArray[NumberT]) -> NDArray[NumberT]:
    """The product along the first axis, earliest first."""
    while len(propagators) > 1:
        pairs = propagators[1::2] @ propagators[:-1:2]
        if len(propagators) % 2:
            pairs[-1] = propagators[-1] @ pairs[-1]
        propagators = pairs
    return np.asarray(propagators[0])


def _put(matrix: Array, row: int, column: int, factor: NDArray[np.complex128]) -> None:
    """Writes multiplication by a complex number as a 2x2 block."""
    matrix[..., row, column] = matrix[..., row + 1, column + 1] = factor.real
    matrix[..., row + 1, column], matrix[..., row, column + 1] = factor.imag, -factor.imag


def _slice_edges(shape: Shape, duration_ns: Array, slices_per_ns: float) -> Array:
    if shape is Shape.SQUARE:
        return np.outer(duration_ns, [0.0, 1.0])
    if shape.kind == "gaussian":
        slices = min(max(math.ceil(duration_ns.max() * slices_per_ns), 8), _MAX_SLICES)
        return np.outer(duration_ns, np.linspace(0, 1, slices + 1))
    slices = min(math.ceil(shape.ramp_ns * slices_per_ns), _MAX_SLICES // 2)
    rise_ns = np.outer(np.minimum(shape.ramp_ns, duration_ns / 2), np.linspace(0, 1, slices + 1))
    return np.hstack([rise_ns, duration_ns[:, None] - rise_ns[:, ::-1]])


def exponential(exponents: NDArray[NumberT]) -> NDArray[NumberT]:
    """Scaling and squaring over a whole stack at once, which scipy does one matrix at a time."""
    squarings = max(0, math.ceil(math.log2(np.abs(exponents).max() / 0.25 + 1e-12)))
    first = exponents * 0.5**squarings
    second = first @ first
    powers = np.stack([first, second, second @ first])
    low, middle, high = (_TAYLOR @ powers.reshape(3, -1)).reshape(powers.shape)
    result = np.eye(first.shape[-1]) + low + powers[2] @ (middle + powers[2] @ high)
    for _ in range(squarings):
        result = result @ result
    return np.asarray(result)


_TAYLOR = np.array([1 / math.factorial(order) for order in range(1, 10)]).reshape(3, 3)
