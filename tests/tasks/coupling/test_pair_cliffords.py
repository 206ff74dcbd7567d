"""Random two-qubit circuits, against their own matrices."""

from functools import reduce

import numpy as np
import pytest

from qubitune.tasks.routines.pairs.cliffords import random_circuit, unitary

Z = np.diag([1, -1])
READ = np.kron(Z, np.eye(2)), np.kron(np.eye(2), Z), np.kron(Z, Z)


@pytest.mark.parametrize("gate", ["ZX90", "CZ"])
@pytest.mark.parametrize("with_gate", [False, True])
def test_a_circuit_returns_each_z_with_its_stated_sign_in_three_more_gates_at_most(with_gate, gate):
    rng = np.random.default_rng(0)
    for length in range(1, 40):
        circuit = random_circuit(length, gate, with_gate, rng)
        whole = reduce(lambda so_far, move: unitary(move, gate) @ so_far, circuit.moves, np.eye(4))
        for pauli, sign in zip(READ, circuit.signs, strict=True):
            assert np.allclose(whole @ pauli @ whole.conj().T, sign * pauli)
        assert 0 <= circuit.gates - length * with_gate <= 3 * with_gate
