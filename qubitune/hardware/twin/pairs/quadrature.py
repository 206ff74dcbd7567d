"""Few values of one qubit's slow noise that stand for many. A pair needs every combination."""

import numpy as np

from qubitune.hardware.twin.transmon import Array

_TOLERANCE = 3e-4


def fewest_nodes(
    nodes: Array, weights: Array, memory_ns: float, most: int | None = None
) -> tuple[Array, Array]:
    """The shortest Gauss rule for this distribution that gives its fringes for that long."""
    times_ns = np.linspace(0, memory_ns, 33)
    fringe = np.exp(1j * np.outer(times_ns, nodes)) @ weights
    basis = np.sqrt(weights)[None]
    while len(basis) < len(nodes):
        few, vectors = np.linalg.eigh(basis * nodes @ basis.T)
        shares = vectors[0] ** 2
        missed = np.abs(np.exp(1j * np.outer(times_ns, few)) @ shares - fringe).max()
        if missed < _TOLERANCE or len(few) == most:
            return few, shares
        # Lanczos's next vector. Rounding needs the second projection.
        further = nodes * basis[-1]
        for _ in range(2):
            further = further - basis.T @ (basis @ further)
        basis = np.vstack([basis, further / np.linalg.norm(further)])
    return nodes, weights
