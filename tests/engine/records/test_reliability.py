"""What holds for what, on a twin with real gates, and what is remarked on."""

import json
import shutil
from contextlib import closing
from unittest.mock import patch

import pytest

from qubitune import BadInputError, Lab, QubituneError, Records
from qubitune.engine.apply.apply import Applier
from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.commit_lookup import commits_in_force
from qubitune.ledger.storage import Storage
from qubitune.ledger.values import ValueStore
from qubitune.model.apply import ApplyRequest
from qubitune.model.parameters import DAILY
from qubitune.model.values.dependence import usual_inputs
from qubitune.model.values.stored import given_values
from tests.engine.records.folders import fill
from tests.engine.records.test_record_commands import cli
from tests.engine.records.test_selection import OneFile
from tests.support.rig import TASK_FOLDER, catalog_of, scripted_chip
from tests.support.scripted import ScriptedDriver, success

GATE = ("drag_pi_amplitude", "drag_pi_beta", "drag_pi_length")


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    with Lab("twin-16", state=tmp_path_factory.mktemp("tuned"), use_ray=False) as lab:
        assert not lab.run("tuneup", "0", quiet=True).needs_a_person
    return lab


class Qubit:
    def __init__(self, tuned, tmp_path):
        self.state = shutil.copytree(tuned.storage.directory, tmp_path / "state")
        self.storage, self.hardware_id = Storage.at(self.state), tuned.backend.hardware_id
        self.folder, self.start = tmp_path, tuned.stored()["0"]

    def set(self, **numbers):
        with closing(self.storage.open()) as ledger:
            store = ValueStore(ledger, self.hardware_id)
            written = given_values(numbers, (old := store.current("0")).numbers, now())
            ledger.append(store.change("0", old.next("manual", "me", now(), written=written)))
            return store.current("0")

    def apply(self, *commit_ids):
        (self.folder / "values.json").write_text("{}")
        with closing(self.storage.open()) as ledger:
            ids = commit_ids or tuple(commits_in_force(ledger, self.hardware_id))
        request = ApplyRequest(commit_ids=ids, idempotency_key="a", skip_outdated=not commit_ids)
        done = Applier(self.storage, self.hardware_id, True, OneFile(self.folder)).apply(
            request, "me"
        )
        return json.loads((self.folder / "values.json").read_text()), done


@pytest.fixture
def qubit(tuned, tmp_path):
    return Qubit(tuned, tmp_path)


def test_a_tune_up_renews_every_daily_value_and_leaves_none_in_doubt(tuned):
    stored = tuned.stored()["0"]
    measured = {name: each for name, each in stored.values.items() if each.origin == "measured"}
    assert measured.keys() >= DAILY and not any(each.suspect for each in measured.values())
    assert stored.health == "good" and "0" not in tuned.stored("stale:1h")


def test_a_given_value_is_held_as_its_task_would_hold_it():
    compared = 0
    for task in catalog_of(()).infos.values():
        for output in (each for each in task.spec.outputs if not each.provisional):
            for usual in usual_inputs(output.parameter.name):
                own = task.spec.input(usual.parameter.name)
                if own and own.allowed_move(1.0):
                    assert own.allowed_move(1.0) == usual.allowed_move(1.0), task.spec.name
                    compared += 1
    assert compared > 20


def test_a_moved_frequency_takes_the_gates_out_of_an_apply_and_leaves_the_lifetimes(qubit):
    moved_ghz = qubit.start.numbers["qubit_frequency"] + 0.002
    stored = qubit.set(qubit_frequency=moved_ghz)
    assert stored.health == "suspect"
    written, done = qubit.apply()
    assert written["qubit_frequency"] == moved_ghz and "t1" in written
    assert not [name for name in written if name.startswith(("drag", "hpi", "average_"))]
    assert any("holds for qubit_frequency" in reason for reason in done.outdated)
    assert "holds for qubit_frequency" in cli(qubit.state, "status")
    assert qubit.set(qubit_frequency=qubit.start.numbers["qubit_frequency"]).health == "good"


def test_an_amplitude_set_by_hand_is_labelled_remarked_on_and_applied_with_its_gate(qubit):
    doubled = 2 * qubit.start.numbers["drag_pi_amplitude"]
    stored = qubit.set(drag_pi_amplitude=doubled)
    said = cli(qubit.state, "params", "--targets", "0", "-p", "drag_pi_amplitude")
    assert "set by hand" in said and "drag_pi_amplitude moved far" in said
    assert "set by hand" in cli(qubit.state, "explain", "0", "drag_pi_amplitude")
    written, _ = qubit.apply(stored.commit_id)
    assert [written[name] for name in GATE] == [stored.numbers[name] for name in GATE]


def test_a_length_set_by_hand_does_not_reach_the_files_without_a_new_amplitude(qubit):
    written, done = qubit.apply(qubit.set(drag_pi_length=40).commit_id)
    assert not written and "calibrate that gate again" in done.error


def test_a_readout_amplitude_set_by_hand_is_applied_without_the_old_classifier(qubit):
    amplitude = 1.1 * qubit.start.numbers["readout_amplitude"]
    qubit.set(readout_amplitude=amplitude)
    written, _ = qubit.apply()
    assert written["readout_amplitude"] == amplitude and "readout_threshold" not in written


def test_a_poor_figure_is_flagged_and_still_good(qubit):
    stored = qubit.set(average_readout_fidelity=0.72)
    assert (stored.values["average_readout_fidelity"].remark, stored.health) == (
        "is poor, below 0.85",
        "good",
    )


def test_a_campaign_remarks_on_a_doubled_amplitude(rig, script):
    script.then(success(control_amplitude=0.2), success(control_amplitude=0.21))
    assert (
        "moved far, from 0.1 to 0.2" in rig.run_one({"task": "Drive"}).remarks["control_amplitude"]
    )
    assert not rig.run_one({"task": "Drive"}).remarks


def test_refining_a_large_move_does_not_hide_it(rig, script):
    script.then(success(qubit_frequency=5.02), success(qubit_frequency=5.02001))
    rig.run({"stages": [{"nodes": [{"task": "Tune"}]}] * 2})
    assert "moved far, from 5 to" in rig.stored().values["qubit_frequency"].remark


def test_explain_tells_a_carried_input_from_an_override(tuned):
    said = cli(tuned.storage.directory, "explain", "0", "hpi_amplitude")
    assert "(measured earlier in the plan)" in said and "override" not in said


@pytest.mark.parametrize("ghz", [4.59e9, float("nan"), "4.59"])
def test_a_backends_first_values_must_be_physical(tmp_path, ghz):
    first = {"0": {"qubit_frequency": ghz}}
    lab = Lab(scripted_chip(), state=tmp_path, task_folders=[TASK_FOLDER], use_ray=False)
    folder = fill(tmp_path / "params", {"t1.yaml": "meta: {unit: us}\ndata: {0: 20}"})
    with patch.object(ScriptedDriver, "initial_values", lambda _: first):
        with pytest.raises(BadInputError, match="qubit_frequency of qubit 0"):
            lab.run([{"task": "Tune"}], "0", yes=True)
        with pytest.raises(QubituneError, match="qubit_frequency of qubit 0"):
            Records(lab.chip, state=tmp_path).import_folder(folder)


def test_a_chip_with_a_parameter_of_the_labs_own_is_imported_and_applied(tmp_path):
    chip = scripted_chip() | {"design": {"qubit_frequency": 5.0, "flux_offset": 0.1}}
    folder = fill(tmp_path / "params", {"t1.yaml": "meta: {unit: us}\ndata: {0: 20}"})
    records = Records(chip, state=tmp_path / "state")
    assert list(records.import_folder(folder)["0"].changed) == ["t1"]
    records.import_folder(fill(folder, {"t1.yaml": "meta: {unit: us}\ndata: {0: 30}"}))
    assert records.apply(records.revert(0, 2).commit_id, folder=folder).verified


def test_a_gate_measured_before_its_envelope_was_first_stored_is_not_committed(qubit):
    with Lab("twin-16", state=qubit.state, use_ray=False) as lab:
        result = lab.by_hand.measure("CreateHPIPulse", 0)
        lab.by_hand.set_values(0, {"hpi_ramp": 4.0})
        with pytest.raises(QubituneError, match="measured with hpi_ramp 12, but 4"):
            lab.by_hand.commit(result)


def test_an_amplitude_set_after_a_cooldown_is_applied_with_its_length(qubit):
    with Lab("twin-16", state=qubit.state, use_ray=False) as lab:
        lab.by_hand.declare_cooldown()
    qubit.set(qubit_frequency=qubit.start.numbers["qubit_frequency"])
    written, _ = qubit.apply(qubit.set(hpi_amplitude=0.05).commit_id)
    assert written["hpi_length"] == qubit.start.numbers["hpi_length"]


def test_a_search_that_stops_says_nothing_against_a_readout_beside_the_dip(qubit):
    nodes = [
        {"task": "CheckResonatorSpectroscopy"},
        {"task": "CheckT1", "parameter_overrides": {"hpi_amplitude": 1e-5}},
    ]
    with Lab("twin-16", state=qubit.state, use_ray=False) as lab:
        assert lab.run(nodes, "0", quiet=True).needs_a_person
        values = lab.stored()["0"].values
    assert not any(each.suspect for name, each in values.items() if name.startswith("readout"))
