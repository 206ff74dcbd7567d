"""Import and revert, beside a host that is running on the same state directory."""

import pytest

from qubitune import Verdicts
from qubitune.ledger.values import ValueStore
from qubitune.model.errors import BadInputError, ConflictError
from tests.engine.records.folders import FILES, fill
from tests.support.scripted import success


def test_an_import_records_only_what_differs(rig, records, commit, tmp_path):
    measured = commit()
    folder = fill(tmp_path / "params")
    records.apply(measured.commit_id, folder=folder)
    changed = records.import_folder(folder)
    assert {target: list(each.changed) for target, each in changed.items()} == {
        "0": ["readout_frequency"],
        "1": ["qubit_frequency"],
    }
    assert rig.stored().values["qubit_frequency"].task_id == measured.candidates[0].task_id
    assert rig.stored("1").numbers == {"qubit_frequency": 4.95, "control_amplitude": 0.1}
    assert records.import_folder(folder) == {}


def test_one_unphysical_value_stops_the_whole_import(rig, records, tmp_path):
    folder = fill(tmp_path / "params", FILES | {"readout_frequency.yaml": "data: {1: 7100}"})
    before = records.stored()
    with pytest.raises(BadInputError, match="readout_frequency of qubit 1: 7100 is above"):
        records.import_folder(folder)
    assert records.stored() == before
    assert list(records.import_folder(folder, targets="0")) == ["0"]


@pytest.mark.parametrize("change", ["import", "revert"])
def test_a_measurement_from_before_the_change_cannot_be_committed(
    rig, records, commit, tmp_path, change
):
    commit()
    measured = rig.measure()
    if change == "import":
        records.import_folder(fill(tmp_path / "params"))
    else:
        records.revert("Q0", to=1)
    assert "changed in the store" in rig.commit(measured).reason


def test_a_revert_is_a_new_commit_that_can_be_applied_and_explained(rig, records, commit, lab):
    good, bad = commit(), commit(frequency=5.05)
    records.apply(bad.commit_id, folder=lab.folder)
    records.import_folder(lab.folder, parameters=["readout_frequency"])
    revert = records.revert(0, good.commit_id, "it sat on a defect")
    assert rig.stored().numbers == {"qubit_frequency": 5.01, "control_amplitude": 0.1}
    causes = [each.cause for each in records.history(0)["0"]]
    assert causes == ["import", "commit", "commit", "import", "revert"]

    with pytest.raises(ConflictError, match="superseded"):
        records.apply(bad.commit_id, folder=lab.folder)
    done = records.apply(revert.commit_id, folder=lab.folder)
    assert "Q0: 5.01 " in (lab.folder / "qubit_frequency.yaml").read_text()
    found = records.explain(0, "qubit_frequency")
    assert found.change.reason == f"to {good.commit_id}: it sat on a defect"
    assert found.measurement.commit == good
    assert [each.git_commit for each in found.applies] == [done.git_commit]
    assert records.explain(0, "qubit_frequency", revision=3).measurement.commit == bad


def test_a_revert_takes_nothing_from_the_measurement_that_it_undoes(rig, script, records, commit):
    good, bad = commit(), commit()
    script.then(success(control_amplitude=0.3), qubit="0")
    rig.commit(rig.measure("Drive"))
    Verdicts(state=records.storage.directory).correct(bad.candidates[0].action_id, "OTHER")
    frequency = records.revert(0, good.commit_id).values["qubit_frequency"]
    assert (frequency.action_id, frequency.suspect) == (good.candidates[0].action_id, False)


def test_a_revert_does_not_make_a_value_from_an_earlier_cooldown_good(rig, records, commit, lab):
    old, stored = commit(), rig.stored()
    cooled = stored.model_copy(update={"revision": stored.revision + 1, "cause": "cooldown"})
    rig.host.ledger.append(
        ValueStore(rig.host.ledger, records.chip.hardware_id).change("0", cooled)
    )
    commit(frequency=5.05)
    with pytest.raises(ConflictError, match="is suspect"):
        records.apply(records.revert(0, old.commit_id).commit_id, folder=lab.folder)


def test_a_revert_needs_an_earlier_state_of_that_qubit(records, commit):
    own, other = commit(), commit("1")
    for to, cause in (
        (other.commit_id, "has no commit"),
        (9, "no commit"),
        (own.commit_id, "alre"),
    ):
        with pytest.raises(BadInputError, match=cause):
            records.revert("0", to)
