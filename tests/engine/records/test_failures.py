"""When a qubit's failure begins and ends, and which of its values that puts in doubt."""

import pytest

from tests.engine.records.folders import fill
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


def test_a_result_from_before_a_failure_does_not_end_it(rig, script):
    rig.open()
    earlier, its_session = rig.measure("Drive"), rig.session_id
    script.then(failure("BROKEN"))
    rig.run_one(DRIVE)
    rig.session_id = its_session
    assert "before Drive failed" in rig.commit(earlier).reason
    assert rig.stored().health == "failed" and "control_amplitude" in doubts(rig)


def test_a_refused_commit_waits_for_nothing_that_only_a_recovery_gives(rig, script):
    script.then(failure("LOST"), success(qubit_frequency=5.02))
    assert "nothing was committed" in rig.run_one(DRIVE, SEARCH).reason
    rig.run_one(DRIVE)
    assert not rig.stored().failures


def test_a_plan_that_passes_marks_what_its_recovery_found_to_be_otherwise(rig, script):
    rig.run_one(TUNE)
    script.then(failure("LOST"), success(qubit_frequency=5.02))
    assert rig.run_one(DRIVE, SEARCH, commit_on_success=False).transition == "pass"
    assert "was measured as 5.02" in doubts(rig)["qubit_frequency"]


def test_an_import_does_not_clear_an_earlier_result(rig, script, records, tmp_path):
    script.then(success(control_amplitude=0.11), success(qubit_frequency=5.002))
    rig.run_one(DRIVE)
    rig.lab.by_hand.declare_cooldown()
    rig.run_one(TUNE, DRIVE)
    records.import_folder(fill(tmp_path / "lab", {"control_amplitude.yaml": "data: {0: 0.11}"}))
    assert rig.stored().values["control_amplitude"].doubt == (
        "is from before the present cooldown; holds for qubit_frequency 5, which is now 5.002"
    )
