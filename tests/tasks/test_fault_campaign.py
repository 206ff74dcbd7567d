"""A small slice of `benchmarks/faults.py`."""

import pytest

from benchmarks import faults


@pytest.mark.parametrize(("plan", "shots"), [("tuneup", "unordered"), ("bringup", "ordered")])
def test_a_faulty_chip_gets_no_wrong_commit_and_every_escalation_is_explained(plan, shots):
    placed = ["4:narrow_resonator", "5:dead"]
    runs = [faults.run_seed(plan, 4, "twin-16", 0.0, "3-5", shots, placed)]
    assert list(faults.problems(runs)) == []
    assert faults.meets_targets(runs)
    outcomes = {(q["fault"] != "none", q["passed"]) for q in runs[0]["qubits"].values()}
    assert outcomes == {(False, True), (True, True), (True, False)}
