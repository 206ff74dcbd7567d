"""An apply never overwrites, unasked, what someone else has put in the lab's files."""

import json
import shutil
import sqlite3
from contextlib import closing
from pathlib import Path

import pytest

from qubitune import Lab, Records
from qubitune.model.errors import BadInputError, ConflictError
from tests.api.rest.harness import SECRET, Server, ok, until
from tests.engine.records.folders import FILES, contents, fill, git
from tests.engine.records.test_record_commands import cli
from tests.support.scripted import success

BARE, CONTROL = "qubit_frequency.yaml", "control_frequency.yaml"
EDITED = FILES[CONTROL].replace("4900", "4930")
BOTH = f"qubit_frequency of qubit 0 in {CONTROL} went from 4.9 to 4.93, and ours is 5.01"


def forget_sightings(records):
    """As in a ledger from before they were kept."""
    with closing(sqlite3.connect(records.storage.directory / "ledger.sqlite")) as db, db:
        assert db.execute("DELETE FROM records WHERE stream LIKE 'sightings/%'").rowcount


@pytest.mark.parametrize("history", ["never read", "imported", "imported by an earlier release"])
def test_a_pulled_edit_is_refused_until_a_person_keeps_ours(records, commit, lab, history):
    if history != "never read":
        records.import_folder(lab.folder)
    commit_id, theirs = commit().commit_id, lab.colleague_pushes(CONTROL, EDITED)
    if "earlier" in history:
        forget_sightings(records)
        lab.git("pull")
    command = (records.storage.directory, "apply", commit_id, "--folder", lab.folder, "--push")
    for _ in range(2):
        said = cli(*command, status=1)
        assert BOTH in said and "--keep lab" in said and "--keep ours" in said
    assert contents(lab.folder) == FILES | {CONTROL: EDITED}
    assert git(lab.remote, "rev-parse", "main") == theirs
    assert [each.found for each in records.applies()[-1].lab_edits] == [4.93]

    assert f"Overwrote the lab's value: {BOTH}" in cli(*command, "--keep", "ours")
    assert "0: 5010.0" in git(lab.remote, "show", f"main:chip/params/{CONTROL}")
    assert records.apply(commit(frequency=5.02).commit_id, folder=lab.folder).lab_edits == ()


def test_keeping_the_labs_value_stores_it_and_applies_what_holds_without_ours(
    rig, records, tmp_path
):
    drive = "control_amplitude.yaml"
    folder = fill(tmp_path / "params", FILES | {drive: "data: {0: 0.05, 1: 0.05}"})
    records.import_folder(folder, parameters=["control_amplitude"])
    rig.run({"nodes": [{"task": "Tune"}, {"task": "Drive"}]}, "0-1")
    fill(folder, {CONTROL: EDITED})
    with pytest.raises(BadInputError, match="'lab' or 'ours'"):
        records.apply(folder=folder, keep="mine")
    done = records.apply(folder=folder, keep="lab")
    assert {each.target for each in done.values} == {"1"}
    assert "control_amplitude of qubit 0" in done.outdated[0]
    assert contents(folder)[CONTROL] == EDITED.replace("4950", "5000.0")
    assert "0: 0.05," in contents(folder)[drive]
    assert records.stored()["0"].numbers["qubit_frequency"] == 4.93

    rig.run({"nodes": [{"task": "Tune"}]}, "0")
    assert records.apply(folder=folder).values[0].before == 4.93


def test_keeping_the_labs_value_succeeds_with_nothing_left_to_write(records, commit, lab):
    commit_id, _ = commit().commit_id, lab.colleague_pushes(CONTROL, EDITED)
    command = ("apply", commit_id, "--folder", lab.folder, "--keep", "lab")
    said = cli(records.storage.directory, *command)
    assert "Applied nothing" in said and f"Kept the lab's value: {BOTH}" in said
    assert contents(lab.folder) == FILES | {CONTROL: EDITED}


@pytest.mark.parametrize(
    ("edit", "refusal"),
    [
        ({BARE: FILES[BARE].replace("4.9 ", "4.8 ")}, f"{BARE} went from 4.9 to 4.8"),
        ({BARE: "data: {Q0: null}", CONTROL: "data: {1: 4.95}"}, "from 4.9 to no value"),
        ({CONTROL: "data: {0: 5.01, 1: 4.7}"}, None),
        ({CONTROL: "meta: {unit: Hz}\ndata: {Q0: 4900000000}"}, None),
    ],
    ids=["in a second file", "removed", "to our value", "in another unit"],
)
def test_what_counts_as_an_edit(records, commit, tmp_path, edit, refusal):
    records.import_folder(folder := fill(tmp_path / "plain"))
    commit_id = commit().commit_id
    fill(folder, edit)
    records.import_folder(folder, parameters=["readout_frequency"])
    if refusal:
        with pytest.raises(ConflictError, match=refusal):
            records.apply(commit_id, folder=folder)
        records.import_folder(folder)
        commit_id = commit(frequency=5.02).commit_id
    assert records.apply(commit_id, folder=folder).lab_edits == ()


def test_a_second_clone_takes_our_own_applies_but_not_their_undoing(records, commit, lab):
    second = lab.other / "chip" / "params"
    records.apply(commit().commit_id, folder=lab.folder, push=True)
    records.apply(commit(frequency=5.02).commit_id, folder=second, push=True)
    lab.hook("pre-commit", "exit 1")
    with pytest.raises(ConflictError, match="git commit failed"):
        records.apply(commit(frequency=5.03).commit_id, folder=lab.folder)
    git(lab.other, "revert", "--no-edit", "HEAD")
    git(lab.other, "push")
    commit_id = commit(frequency=5.04).commit_id
    for _ in ("as recorded", "as an earlier release recorded it"):
        with pytest.raises(ConflictError, match=r"went from 5\.02 to 5\.01"):
            records.apply(commit_id, folder=lab.folder)
        forget_sightings(records)


def test_a_new_folder_is_held_to_its_clones_and_our_imports_only(records, commit, lab, tmp_path):
    records.apply(commit().commit_id, folder=lab.folder)
    commit_id, _ = commit(frequency=5.02).commit_id, lab.colleague_pushes(CONTROL, EDITED)
    with pytest.raises(ConflictError, match=r"to 4\.93"):
        records.apply(commit_id, folder=lab.other / "chip" / "params")
    assert records.apply(commit_id, folder=fill(tmp_path / "a", {CONTROL: EDITED})).verified
    records.import_folder(fill(tmp_path / "source"))
    with pytest.raises(ConflictError, match=BOTH):
        records.apply(commit().commit_id, folder=fill(tmp_path / "b", {CONTROL: EDITED}))


def test_a_run_remembers_the_files_that_its_first_values_came_from(tmp_path):
    home = shutil.copytree(Path(__file__).parents[3] / "examples/qubex", tmp_path / "lab")
    lab, state = Lab(home, state=tmp_path / "state"), tmp_path / "state"
    lab.storage.create()
    with closing(lab.storage.open()) as ledger:
        lab.record_chip(ledger)
    (file,), records = home.rglob("control_frequency.yaml"), Records(home, state=state)
    original, first = file.read_text(), lab.stored()["0"].numbers["qubit_frequency"]
    trial = fill(tmp_path / "trial", {CONTROL: "data: {0: 7.5}"})
    records.import_folder(trial)
    records.import_folder(fill(trial, {CONTROL: "data: {0: 7.6}"}))
    commit_id = records.revert(0, 2).commit_id
    file.write_text(original.replace(f"{first:g}", "7.7", 1))
    with pytest.raises(ConflictError, match=rf"went from {first:g} to 7\.7"):
        records.apply(commit_id)
    file.write_text(original)
    assert records.apply(commit_id).verified


def test_the_labs_gate_is_kept_whole(tmp_path):
    home = shutil.copytree(Path(__file__).parents[3] / "examples/qubex", tmp_path / "lab")
    records, notes = Records(home, state=tmp_path / "state"), home / "calibration/demo16"

    def note(amplitude, beta):
        gate = {"target": "Q00", "duration": 24, "amplitude": amplitude, "beta": beta}
        return fill(notes, {"calib_note.json": json.dumps({"drag_pi_params": {"Q00": gate}})})

    for amplitude, beta in ((0.1, 0.5), (0.2, 0.6)):
        note(amplitude, beta)
        records.import_folder()
    commit_id = records.revert(0, records.stored()["0"].revision - 1).commit_id
    theirs = contents(note(0.2, 0.7))
    (edit,) = records.apply(commit_id, keep="lab").lab_edits
    assert (edit.parameter, contents(notes)) == ("drag_pi_beta", theirs)
    stored = records.stored()["0"].numbers
    assert (stored["drag_pi_amplitude"], stored["drag_pi_beta"]) == (0.2, 0.7)


def test_an_apply_names_the_commits_that_were_passed_over(rig, records, commit, lab):
    commit("1", 5.03)
    skipped, last, _ = commit("1"), commit(), rig.commit(rig.measure("Drive"))
    said = cli(records.storage.directory, "apply", last.commit_id, "--folder", lab.folder)
    assert f"Never applied, and still in force: {skipped.commit_id}; --stored" in said
    assert records.apply(stored=True, folder=lab.folder).unapplied_commits == ()
    assert records.apply(last.commit_id, folder=lab.folder).unapplied_commits == ()


def test_over_rest_an_agent_is_stopped_and_only_an_operator_decides(script, lab, tmp_path):
    server = Server(tmp_path / "state", folder=lab.folder)

    def applied(token, **body):
        ok(server.post(f"{path}/apply", agent.envelope() | body, token))
        until(lambda: server.get(path)["backend_status"] in ("applied", "failed"))
        return server.get(path)

    try:
        lab.colleague_pushes(CONTROL, EDITED)
        lab.git("pull")
        script.then(success(qubit_frequency=5.01))
        agent = server.session()
        path = f"{agent.path}/commits/{ok(agent.commit(agent.measure()))['commit_id']}"
        refused = applied(agent.token)
        assert BOTH in refused["backend_error"]
        assert refused["backend_lab_edits"][0]["found"] == 4.93
        ok(server.post(f"{path}/apply", agent.envelope() | {"keep": "ours"}, agent.token), 403)
        assert applied(SECRET, keep="ours")["backend_verified"]
        assert "0: 5010.0" in contents(lab.folder)[CONTROL]
    finally:
        server.stop()
