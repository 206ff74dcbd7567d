"""The drift probe on a simulated lab's real driver."""

from qubitune import Lab

PROBED = ("qubit_frequency", "drag_hpi_amplitude", "drag_pi_amplitude")
GATES = [
    {"task": "CheckRabi"},
    {
        "task": "CheckRamsey",
        "candidates": ["qubit_frequency"],
        "run_parameters": {"frequency_only": True},
    },
    {"task": "CreateDRAGHPIPulse"},
    {"task": "CreateDRAGPIPulse"},
]


def assert_the_probe_agrees_with_a_tuneup(chip, target, state):
    with Lab(chip, state=state, use_ray=False) as lab:
        tuned = lab.run(GATES, [target], yes=True, quiet=True).qubits[target].committed
        probed = lab.by_hand.measure("CheckDrift", target)
    assert probed.status == "SUCCESS", probed.finding
    for name in PROBED:
        found = probed.result.values[name]
        assert abs(found.value - tuned[name]) < 4 * found.error < 0.03 * tuned[name]
