"""A small slice of `benchmarks/faults.py`."""

import pytest

from benchmarks import faults


@pytest.mark.parametrize(("plan", "seed"), [("tuneup", 4), ("bringup", 5)])
def test_a_faulty_chip_gets_no_wrong_commit_and_every_escalation_is_explained(plan, seed):
    runs = [faults.run_seed(plan, seed, "twin-16", faults=0.5, targets="3-5,7")]
    assert list(faults.problems(runs)) == []
    assert faults.meets_targets(runs)
    outcomes = {(q["fault"] != "none", q["passed"]) for q in runs[0]["qubits"].values()}
    assert outcomes == {(False, True), (True, True), (True, False)}
