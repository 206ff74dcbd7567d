import asyncio
from concurrent.futures import ThreadPoolExecutor

import pytest

from qubitune.engine.apply.apply import Applier
from qubitune.hardware.qubex.files.params import QubexParams
from qubitune.model.apply import ApplyRequest
from qubitune.model.errors import BadInputError, ConflictError
from tests.engine.records.folders import FILES, contents, fill, git
from tests.support.rig import OPERATOR
from tests.support.scripted import success

BARE, CONTROL = "qubit_frequency.yaml", "control_frequency.yaml"


def applier_of(rig, folder, files=QubexParams):
    return Applier(rig.lab.storage, rig.host.host_config.hardware_id, False, files(folder, 4))


def request_for(commit, key="key", **fields):
    return ApplyRequest(commit_ids=[commit.commit_id], idempotency_key=key, **fields)


def test_apply_pulls_writes_pushes_and_records_both_versions(records, commit, lab):
    pulled = lab.colleague_pushes(CONTROL, FILES[CONTROL].replace("4950", "4960"))
    done = records.apply(commit().commit_id, folder=lab.folder, push=True)
    assert contents(lab.folder) == FILES | {
        BARE: FILES[BARE].replace("4.9 ", "5.01 "),
        CONTROL: "meta: {unit: MHz}\ndata:\n  0: 5010.0\n  1: 4960\n",
    }
    assert done.base_git_commit == pulled == lab.git("rev-parse", "HEAD^")
    assert done.git_commit == git(lab.remote, "rev-parse", "main")
    assert (done.values[0].before, done.values[0].value) == (4.9, 5.01)
    assert lab.git("status", "--porcelain") == ""
    assert records.applies() == [done]


def test_a_campaign_is_one_git_commit_and_values_with_no_file_are_reported(rig, records, lab):
    report = rig.run({"nodes": [{"task": "Tune"}, {"task": "Drive"}]}, "0-2")
    done = records.apply(folder=lab.folder)
    assert len(done.request.commit_ids) == 3
    assert lab.git("rev-list", "--count", "HEAD") == "2"
    assert git(lab.remote, "rev-list", "--count", "main") == "1"
    assert done.without_file == {"control_amplitude": ("0", "1", "2")}
    assert (lab.folder / BARE).read_text().endswith("  Q0: 5.0  # drifts\n  Q1: 5.0\n  Q2: 5.0\n")

    again = records.apply(report.campaign_id, folder=lab.folder, targets="1", push=True)
    assert (again.changed_files, len(again.values)) == ((), 1)
    assert again.git_commit == done.git_commit == git(lab.remote, "rev-parse", "main")


def test_apply_fails_if_nothing_has_a_file(records, commit, tmp_path):
    commit_id, other = commit().commit_id, {"t1.yaml": "meta: {unit: us}\ndata:"}
    for files, cause in (({}, "no parameter file"), (other, "no file for qubit_frequency")):
        with pytest.raises(ConflictError, match=cause):
            records.apply(commit_id, folder=fill(tmp_path / "params", files))


def test_a_folder_outside_git_is_written_but_cannot_be_pushed(records, commit, tmp_path):
    folder, commit_id = fill(tmp_path / "plain"), commit().commit_id
    (folder / BARE).chmod(0o640)
    with pytest.raises(ConflictError, match="nowhere to push"):
        records.apply(commit_id, folder=folder, push=True)
    assert (folder / BARE).read_text() == FILES[BARE]
    assert records.apply(commit_id, folder=folder).git_commit is None
    assert "Q0: 5.01 " in (folder / BARE).read_text()
    assert (folder / BARE).stat().st_mode & 0o777 == 0o640


def test_other_peoples_edits_are_neither_committed_nor_lost(records, commit, lab):
    (lab.clone / "notes.txt").write_text("staged\n")
    lab.git("add", "notes.txt")
    (lab.folder / "readout_frequency.yaml").write_text("unfinished: [")
    before = lab.git("status", "--porcelain")
    records.apply(commit().commit_id, folder=lab.folder, push=True)
    assert lab.git("status", "--porcelain") == before
    changed = lab.git("diff", "--name-only", "HEAD^", "HEAD").split()
    assert changed == [f"chip/params/{CONTROL}", f"chip/params/{BARE}"]


def edit(lab):
    (lab.folder / BARE).write_text(FILES[BARE] + "  Q2: 4.7\n")


def staged_edit(lab):
    edit(lab)
    lab.git("add", ".")
    (lab.folder / BARE).write_text(FILES[BARE])


def unpushed_work(lab):
    lab.git("commit", "--allow-empty", "-m", "Not ready")


def diverged(lab):
    unpushed_work(lab)
    lab.colleague_pushes(BARE, FILES[BARE] + "# more\n")
    lab.git("fetch")


def rejected_push(lab):
    (lab.clone / "notes.txt").write_text("staged\n")
    lab.git("add", "notes.txt")
    lab.hook("pre-receive", "echo protected branch; exit 1", remote=True)


def hidden_edit(lab):
    lab.git("update-index", "--assume-unchanged", f"chip/params/{BARE}")
    edit(lab)


def ignored_file_in_the_pulls_way(lab):
    (lab.other / "chip/params/mine.json").write_text("theirs")
    git(lab.other, "add", ".")
    lab.colleague_pushes(BARE, FILES[BARE])
    lab.git("config", "core.excludesFile", str(lab.clone / ".git/ignored"))
    (lab.clone / ".git/ignored").write_text("mine.json\n")
    (lab.folder / "mine.json").write_text("mine")
    lab.git("fetch")


def broken_second_file(lab):
    (lab.folder / BARE).write_text("meta: {unit: THz}\ndata: {}\n")
    lab.git("commit", "-am", "Break it")
    lab.git("push")


@pytest.mark.parametrize(
    ("obstacle", "cause"),
    [
        (edit, f"{BARE}: not committed"),
        (staged_edit, f"{BARE}: not committed"),
        (hidden_edit, "overlook edits"),
        (ignored_file_in_the_pulls_way, "would be overwritten.*mine.json"),
        (lambda lab: lab.git("switch", "-c", "trial", "origin/main"), "would go to .*main"),
        (unpushed_work, "would also publish .* Not ready"),
        (diverged, "each gained commits"),
        (rejected_push, "protected branch.*the files are as they were"),
        (broken_second_file, "'THz' is not known"),
        (lambda lab: lab.hook("pre-commit", "echo not today; exit 1"), "not today"),
        (lambda lab: lab.git("switch", "--detach"), "not on a branch"),
        (lambda lab: lab.git("remote", "set-url", "origin", "../gone"), "git fetch failed"),
        (lambda lab: (lab.clone / ".git" / "index.lock").touch(), "index.lock"),
    ],
)
def test_a_failed_apply_leaves_files_index_and_branch_as_they_were(
    records, commit, lab, obstacle, cause
):
    obstacle(lab)
    before, published = lab.snapshot(), git(lab.remote, "rev-parse", "main")
    with pytest.raises(ConflictError, match=cause):
        records.apply(commit().commit_id, folder=lab.folder, push=True)
    assert lab.snapshot() == before
    assert git(lab.remote, "rev-parse", "main") == published
    assert [each.status for each in records.applies()] == ["failed"]


def test_an_edit_made_during_the_apply_is_kept_and_not_committed(records, commit, lab):
    head = lab.git("rev-parse", "HEAD")
    lab.hook("pre-commit", f"echo '# mine' >> chip/params/{BARE}")
    with pytest.raises(ConflictError, match=f"someone else has edited {BARE}"):
        records.apply(commit().commit_id, folder=lab.folder)
    assert (lab.folder / BARE).read_text().endswith("# mine\n")
    assert (lab.folder / CONTROL).read_text() == FILES[CONTROL]
    assert lab.git("rev-parse", "HEAD") == head


def test_a_value_that_reads_back_wrong_is_undone(rig, commit, lab):
    class Careless(QubexParams):
        def edit(self, file, content, values):
            return super().edit(file, content, values).replace(b"5010.0", b"5.01")

    before = lab.snapshot()
    done = applier_of(rig, lab.folder, Careless).apply(request_for(commit()), "me")
    assert not done.verified
    assert "reads back 0.00501" in done.error
    assert lab.snapshot() == before


def test_only_commits_that_still_stand_are_applied(rig, script, records, commit, lab):
    old, new, vetoed = commit(), commit(frequency=5.02), commit("1")
    rig.session.actions.veto(vetoed.candidates[0].action_id, OPERATOR, "a spur")
    script.then(success(qubit_frequency=6.0), qubit="2")
    refused = rig.commit(rig.measure(qid="2"))
    for each, cause in ((old, "superseded"), (vetoed, "vetoed"), (refused, "was not committed")):
        with pytest.raises(ConflictError, match=cause):
            records.apply(each.commit_id, folder=lab.folder)
    with pytest.raises(BadInputError, match="has no commit"):
        records.apply(f"{rig.session_id}.c99", folder=lab.folder)
    assert (contents(lab.folder), records.applies()) == (FILES, [])

    both = records.apply([new.commit_id, old.commit_id], folder=lab.folder)
    assert [each.value for each in both.values] == [5.02]
    in_force = records.apply(stored=True, folder=lab.folder)
    assert in_force.outdated == (
        "qubit_frequency of qubit 1 is suspect: it was vetoed by operator: a spur",
    )
    assert "Q1: null" in (lab.folder / BARE).read_text()


def test_a_pulse_is_never_applied_without_the_frequency_that_it_holds_at(
    rig, records, commit, tmp_path
):
    drive = "control_amplitude.yaml"
    folder = fill(tmp_path / "params", FILES | {drive: "data: {0: 0.1}"})
    frequency, amplitude = commit(), rig.commit(rig.measure("Drive"))
    with pytest.raises(ConflictError, match=r"holds at 5\.010000 GHz, but .* has 4\.900000"):
        records.apply(amplitude.commit_id, folder=folder)
    (folder / CONTROL).write_text("data: {0: 5.01002}")
    assert records.apply(amplitude.commit_id, folder=folder).changed_files == (drive,)

    folder = fill(tmp_path / "other", FILES | {drive: "data: {0: 0.1}"})
    commit("1")
    rig.session.actions.veto(frequency.candidates[0].action_id, OPERATOR, "a spur")
    assert "control_amplitude of qubit 0" in records.apply(stored=True, folder=folder).outdated[1]
    assert (folder / drive).read_text() == "data: {0: 0.1}"


def test_requests_are_idempotent_and_leave_the_session_alone(rig, commit, lab, tmp_path):
    first, other, go = commit(), commit("1"), tmp_path / "go"
    lab.hook("pre-commit", f"while [ ! -e {go} ]; do sleep 0.01; done")
    applier, events = applier_of(rig, lab.folder), rig.events

    async def drive():
        assert await applier.status(first.commit_id) is None
        try:
            twice = [applier.request(request_for(first), "agent") for _ in range(2)]
            assert len({each.apply_id for each in await asyncio.gather(*twice)}) == 1
            assert (await applier.status(first.commit_id)).status.in_flight
            with pytest.raises(ConflictError, match="still under way"):
                await applier.request(request_for(first, "another"), "agent")
            for changed in (request_for(first, push=True), request_for(other)):
                with pytest.raises(ConflictError, match="other arguments"):
                    await applier.request(changed, "agent")
        finally:
            go.touch()
        await applier.close()
        return await applier.status(first.commit_id)

    done = asyncio.run(drive())
    assert done.verified
    assert rig.events == events
    commit(frequency=5.02)
    assert applier.apply(request_for(first), "agent") == done


def test_applies_at_once_each_keep_the_others_values(rig, commit, lab):
    requests = [request_for(commit(str(q), 5 + q / 100), f"key-{q}", push=True) for q in range(3)]
    with ThreadPoolExecutor() as pool:
        done = list(pool.map(lambda r: applier_of(rig, lab.folder).apply(r, "me"), requests))
    assert [each.error for each in done] == [""] * 3
    assert (lab.folder / CONTROL).read_text().endswith("0: 5000.0\n  1: 5010.0\n  2: 5020.0\n")
