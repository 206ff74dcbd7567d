"""When a qubit's failure begins and ends, and which of its values that puts in doubt."""

import pytest

from tests.support.scripted import failure, success

TUNE, DRIVE = {"task": "Tune"}, {"task": "Drive"}
SEARCH = {"task": "Search", "recovery": True}


def doubts(rig):
    return {name: each.doubt for name, each in rig.stored().values.items() if each.suspect}


def test_a_failure_outlasts_every_plan_that_does_not_mend_it(rig, script):
    script.then(failure("BROKEN"))
    rig.run_one(DRIVE)
    for other in ({"task": "Configure"}, TUNE):
        report = rig.run_one(other)
        assert report.transition == "pass" and "BROKEN" in report.unresolved_failure
        assert (rig.stored().health, list(rig.lab.stored("failed"))) == ("failed", ["0"])
    rig.run_one(DRIVE)
    assert (rig.stored().health, rig.stored().failure, doubts(rig)) == ("good", None, {})


def test_two_failures_end_one_by_one(rig, script):
    script.then(failure("BROKEN"), failure("BROKEN"))
    rig.run_one(DRIVE)
    rig.run_one(TUNE)
    rig.open()
    rig.commit(rig.measure())
    assert [each.task for each in rig.stored().failures] == ["Drive"]
    rig.run_one(DRIVE, commit_on_success=False)
    assert not rig.stored().failures
    assert "Drive failed" in doubts(rig)["control_amplitude"]


def test_what_failed_is_the_node_and_not_its_recovery(rig, script):
    script.then(failure("LOST"), failure("BROKEN"))
    rig.run_one(DRIVE, SEARCH)
    assert [each.task for each in rig.stored().failures] == ["Drive"]


def test_a_dismissal_ends_the_failure_and_clears_no_value(rig, script, records):
    script.then(failure("BROKEN"))
    rig.run_one(DRIVE)
    assert records.dismiss("all", "a cable") == ["0"]
    assert (rig.stored().failure, list(doubts(rig))) == (None, ["control_amplitude"])


def test_a_failure_marks_only_what_the_node_was_to_measure(rig, script):
    rig.run_one(TUNE, DRIVE)
    script.then(success(qubit_frequency=5.000001), failure("BROKEN"))
    rig.run_one(TUNE, DRIVE)
    assert doubts(rig) == {"control_amplitude": "could not be measured again: Drive failed"}


@pytest.mark.parametrize("stop", [failure("BROKEN"), RuntimeError("the driver broke")])
def test_a_plan_that_stops_marks_what_it_found_to_be_otherwise(rig, script, stop):
    rig.run_one(TUNE, DRIVE)
    script.then(success(qubit_frequency=5.002), stop)
    rig.run_one(TUNE, DRIVE)
    assert "was measured as 5.002" in doubts(rig)["qubit_frequency"]
    assert "control_amplitude" in doubts(rig)
