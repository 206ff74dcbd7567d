"""A small slice of `benchmarks/faults.py` and of `benchmarks/couplings.py`."""

import pytest

from benchmarks import couplings, faults


@pytest.mark.parametrize(("plan", "shots"), [("tuneup", "unordered"), ("bringup", "ordered")])
def test_a_faulty_chip_gets_no_wrong_commit_and_every_escalation_is_explained(plan, shots):
    placed = ["4:narrow_resonator", "5:dead"]
    runs = [faults.run_seed(plan, 4, "twin-16", 0.0, "3-5", shots, placed)]
    assert list(faults.problems(runs)) == []
    assert faults.meets_targets(runs)
    outcomes = {(q["fault"] != "none", q["passed"]) for q in runs[0]["qubits"].values()}
    assert outcomes == {(False, True), (True, True), (True, False)}


def test_the_full_plan_saves_the_couplings_that_can_be_saved_and_explains_the_rest():
    placed = ["coupling:0-1:reversed_only", "coupling:0-2:missing_coupling"]
    run = couplings.run_full("twin-16", 1, targets="0-2", share=0.0, placed=placed)
    assert couplings.report_full("a slice", [run])
    assert {each: own["passed"] for each, own in run["couplings"].items()} == {
        "0-1": True,
        "0-2": False,
    }
