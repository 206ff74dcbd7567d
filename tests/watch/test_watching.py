"""The watch and the check on a small twin, as Python and the command line call them."""

import json
import shutil
from contextlib import closing
from unittest.mock import patch

import pytest
from typer.testing import CliRunner

from qubitune import BadInputError, Lab, Records
from qubitune.api.cli.main import app
from qubitune.engine.watch.watch_session import WatchSession
from qubitune.ledger.watch import WatchStore
from qubitune.model.errors import ConflictError

TARGETS = "0,8"


@pytest.fixture(scope="module")
def tuned(tmp_path_factory):
    with Lab("twin-16", state=(state := tmp_path_factory.mktemp("tuned")), use_ray=False) as lab:
        lab.run("tuneup", TARGETS, quiet=True)
    return state


@pytest.fixture
def state(tuned, tmp_path):
    return shutil.copytree(tuned, tmp_path / "state")


@pytest.fixture
def lab_with(state):
    return lambda *faults: Lab("twin-16", state=state, placed_faults=faults, use_ray=False)


def still(lab, hours=0.5, **terms):
    return lab.watch(TARGETS, hours=hours, drift=False, quiet=True, **terms)


def log_of(lab, *kinds):
    with closing(lab.storage.open_to_read()) as ledger:
        events = WatchStore(ledger, lab.backend.hardware_id).events()
    return [event for event in events if event.kind in kinds]


def run(state, *words):
    result = CliRunner().invoke(app, [*words, "--state", str(state), "--json"])
    return result.exit_code, json.loads(result.stdout or "null")


def test_it_keeps_drifting_qubits_in_spec_within_its_share(state):
    code, report = run(state, "watch", "--chip", "twin-16", "--targets", TARGETS, "--hours", "12")
    assert (code, report["hours"], report["truth"]["wrong_commits"]) == (0, 12, 0)
    assert report["commits"] > 0 and report["truth"]["in_spec_share"] > 0.98
    assert 0 < report["chip_share"] < 0.02


def test_without_drift_it_changes_nothing_and_asks_before_it_lapses(lab_with):
    with lab_with() as lab:
        before = lab.calibrations()
        report = still(lab, hours=4)
        assert report.probes > 30 and report.measurements == 0
        assert lab.calibrations() == before
        asked, ended = log_of(lab, "lapsing", "ended")
        assert ended.at_s - asked.at_s == pytest.approx(3600, abs=1)


def test_mates_are_probed_together_and_find_no_move_in_each_other(tmp_path):
    with Lab("twin-64", state=tmp_path, use_ray=False) as lab:
        lab.run("tuneup", "0,5", quiet=True)
        report = lab.watch("0,5", hours=3, drift=False, quiet=True)
    assert report.probes > 20 and report.measurements == 0
    assert report.chip_seconds < 0.3 * report.probes  # Alone, a probe takes 0.35 s.


@pytest.mark.parametrize("jump", ["300kHz", "15MHz"])
def test_a_jump_is_announced_and_mended_with_all_that_rests_on_it(lab_with, jump):
    with lab_with(f"0:detuned={jump}") as lab:
        report = still(lab)
        assert report.truth.jumps[0].mended_after_minutes < 1 and not report.truth.wrong
        assert not report.out_of_spec
        stored = lab.stored("0")["0"].values.values()
        assert not [each for each in stored if each.suspect and each.origin == "measured"]
        assert not log_of(lab, "defect")
        told = [(each.kind, each.target) for each in log_of(lab, "left_spec", "regained_spec")]
        assert told == [("left_spec", "0"), ("regained_spec", "0")]
        assert {each.target for each in log_of(lab, "recalibrated")} == {"0"}


@pytest.mark.parametrize("jump", ["1.5MHz", "15MHz"])
def test_a_move_beyond_the_largest_step_is_left_to_a_person(lab_with, jump):
    with lab_with(f"0:detuned={jump}") as lab:
        before = lab.calibrations()["0"].numbers
        report = still(lab, hours=0.3, share=0.1, largest_step_mhz=1)
        assert lab.calibrations()["0"].numbers == before
        assert "largest step" in report.targets["0"].defect
        # The person's answer is a wider grant, which waits out no pause of the earlier one.
        assert jump == "15MHz" or not still(lab, hours=0.1, share=0.2).out_of_spec


def test_a_dead_qubit_is_reported_once_and_not_looped_on(lab_with):
    with lab_with("0:dead") as lab:
        report = still(lab, hours=6)
        assert list(report.out_of_spec) == ["0"] and report.commits == 0
        assert [each.target for each in log_of(lab, "defect")] == ["0"]
        assert len(log_of(lab, "failed")) <= 3 and report.chip_share < 0.01


def test_a_poor_figure_hides_no_later_failure(lab_with):
    with lab_with("0:dead") as lab:
        report = lab.watch("0", hours=0.05, share=1, spec={"max_gate_error": 1e-5}, quiet=True)
        poor, dead = (each.reason for each in log_of(lab, "defect"))
    assert "gate error" in poor and "gate error" not in dead and report.targets["0"].defect == dead


def test_a_small_share_holds_even_when_a_repair_is_wanted(lab_with):
    with lab_with("0:detuned=15MHz") as lab:
        report = still(lab, hours=1, share=0.001)
    assert 0 < report.chip_share <= 0.001 and "0" in report.out_of_spec


def test_it_leaves_a_held_qubit_alone(lab_with):
    with lab_with("0:detuned=300kHz") as lab:
        lab.on_host(lambda host: host.lock.set_aside(["0"], "a person"), True)
        report = still(lab)
        assert report.probes > 0 and not lab.results("0", "CheckDrift")
        assert report.waits_for == "the hold of a person"
        assert report.targets["8"].in_spec and "never probed" in report.targets["0"].reasons[0]


def test_a_probe_that_is_refused_is_reported_and_not_looped_on(lab_with):
    answers = ["it is refused"] * 20
    with lab_with() as lab, patch("qubitune.gates.grants.authorise._rejection") as rejection:
        rejection.side_effect = lambda _, __, proposal, *___: proposal.qid and answers.pop()
        assert "it is refused" in lab.check("0").targets["0"].reasons[0]
        assert "it is refused" in still(lab, hours=0.1).targets["8"].defect


def test_a_watch_that_was_cut_off_goes_on_under_its_approved_terms(lab_with, state, tmp_path):
    (file := tmp_path / "params" / "qubit_frequency.yaml").parent.mkdir()
    file.write_text(text := "meta: {unit: GHz}\ndata: {0: 8.0}\n")
    dies = patch.object(WatchSession, "commit", side_effect=OSError)
    with lab_with("0:detuned=300kHz") as lab, dies, pytest.raises(OSError):
        still(lab, folder=file.parent)
    assert run(state, "watch", "--resume", "--hours", "5")[0] == 2
    assert run(state, "watch", "--renew", "--hours", "0")[0] == 2
    code, report = run(state, "watch", "--resume")
    assert (code, report["hours"], report["status"]) == (0, 0.5, "ended")
    assert report["commits"] > 0 and report["targets"]["0"]["in_spec"]
    assert file.read_text() != text


def test_it_applies_what_it_commits_if_granted(lab_with, tmp_path):
    (folder := tmp_path / "params").mkdir()
    with lab_with("0:detuned=300kHz") as lab:
        with pytest.raises(ConflictError, match="no parameter file"):
            still(lab, folder=folder)
        (folder / "qubit_frequency.yaml").write_text("meta: {unit: GHz}\ndata: {0: 8.0}\n")
        still(lab, folder=folder)
        frequency_ghz = lab.calibrations()["0"].numbers["qubit_frequency"]
        assert not [each.reason for each in log_of(lab, "apply_failed")]
        assert log_of(lab, "applied")
    assert any(f"{frequency_ghz:.9f}"[:8] in each.read_text() for each in folder.rglob("*.*"))


def test_its_recoveries_are_not_the_latest_campaign_and_apply_takes_its_values(lab_with, tmp_path):
    (path := tmp_path / "qubit_frequency.yaml").write_text("meta: {unit: GHz}\ndata: {0: 8.0}\n")
    with lab_with("0:detuned=15MHz") as lab:
        still(lab, hours=0.25)
        assert any("plan" in each.task for each in log_of(lab, "recalibrated"))
        assert lab.resume(quiet=True).name == "tuneup"
        applied = Records("twin-16", state=lab.storage.directory).apply(folder=path.parent)
        stored = {q: lab.calibrations()[q].numbers["qubit_frequency"] for q in ("0", "8")}
    assert {each.target: each.value for each in applied.values} == stored


def test_a_check_finds_a_move_writes_nothing_and_keeps_it_from_circuits(state):
    def left_out():
        return Records(state=state).publish().left_out

    revisions = [len(Lab("twin-16", state=state).history(q)) for q in (0, 8)]
    assert run(state, "check", "--targets", TARGETS)[0] == 0 and "0" not in left_out()
    code, report = run(state, "check", "--targets", TARGETS, "--fault", "0:detuned=300kHz")
    assert code == 3 and report["chip_seconds"] < 3 and report["targets"]["8"]["in_spec"]
    assert report["targets"]["0"]["offsets"]["qubit_frequency"] == pytest.approx(3e-4, abs=4e-5)
    assert left_out()["0"].startswith("out of spec: qubit_frequency has moved")
    assert [len(Lab("twin-16", state=state).history(q)) for q in (0, 8)] == revisions


def test_a_group_has_a_spec_of_its_own(lab_with):
    with lab_with() as lab:
        report = lab.check(TARGETS, spec={"groups": {"mux:2": {"max_gate_error": 1e-5}}})
    assert list(report.out_of_spec) == ["8"]
    assert "gate error" in report.targets["8"].reasons[0]


@pytest.mark.parametrize(
    ("terms", "said"),
    [
        ({"share": 0}, "share"),
        ({"hours": float("nan")}, "hours"),
        ({"spec": {"frequency_kHz": 100}}, "frequency_khz"),
        ({"spec": {"groups": {"mux:99": {}}}}, "mux:99"),
    ],
)
def test_bad_terms_are_refused_before_anything_runs(tmp_path, terms, said):
    with Lab("twin-16", state=tmp_path / "new") as lab, pytest.raises(BadInputError, match=said):
        lab.watch(**terms)
    assert not (tmp_path / "new").exists()


def test_after_a_flux_jump_it_finds_the_sweet_spot_and_measures_the_mate_again(tmp_path):
    def lab_of(*faults):
        return Lab("twin-flux-16", state=tmp_path, placed_faults=faults, use_ray=False)

    with lab_of() as lab:
        before = lab.run("tuneup", "0-1", quiet=True).qubits["0"].committed
    with lab_of("0:flux_jump=3MHz") as lab:
        report = lab.watch("0-1", hours=1, drift=False, quiet=True)
        after = lab.stored("0")["0"].numbers
        reasons = [each.reason for each in log_of(lab, "recalibrated") if each.target == "1"]
    assert abs(after["flux_bias"] - before["flux_bias"]) > 0.004
    assert after["qubit_frequency"] == pytest.approx(before["qubit_frequency"], abs=200e-6)
    assert any("holds for Q0.flux_bias" in reason for reason in reasons)
    assert all(each.in_spec for each in report.targets.values())
    assert report.truth.wrong_commits == 0
