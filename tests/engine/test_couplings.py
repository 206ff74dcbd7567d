"""A coupling as a target: when it runs, what it holds, and what its values rest on."""

import random
from itertools import combinations
from unittest.mock import patch

import pytest

from qubitune.engine.service.orders import Orders
from qubitune.engine.service.server_log import ServerLog
from qubitune.graph.scheduling.scheduler import Schedule
from qubitune.graph.scheduling.topology import conflict_graph
from qubitune.hardware.twin.chips import twin_chip
from qubitune.ledger.values import ValueStore
from qubitune.model.chip import canonical_target, qubits_of
from qubitune.model.errors import BadInputError
from qubitune.model.statuses import ActionDecision, CommitStatus, FailureClass, Transition
from tests.support.rig import BOUNDS, OPERATOR, scripted_chip
from tests.support.scripted import SCRIPT, failure, success

TUNE, COUPLE = ({"nodes": [{"task": task}]} for task in ("Tune", "Couple"))
BOTH = {"stages": [TUNE, COUPLE]}


@pytest.fixture
def rig(make_rig):
    return make_rig(scripted_chip() | {"couplings": [[0, 1], [2, 1], [2, 3]]})


def orders(rig):
    hardware_id, ledger = rig.lab.backend.hardware_id, rig.host.ledger
    return Orders(ledger, hardware_id, rig.lab.chip, rig.lab.tasks, ServerLog(ledger, hardware_id))


def as_agent(rig):
    bounds = BOUNDS | {"zx90_gate_fidelity": {}}
    rig.open(qids=["0", "1", "Q01-Q00"], allowed_tasks=["Tune", "Couple"], output_bounds=bounds)


def test_a_coupling_has_one_id_however_it_is_written():
    assert {canonical_target(each) for each in ("4-10", "10-4", "Q10-Q04", " 4 - 10")} == {"4-10"}
    with pytest.raises(ValueError, match="twice"):
        canonical_target("4-Q04")


def test_a_coupling_starts_once_its_own_qubits_have_passed_and_reads_what_they_committed(rig):
    SCRIPT.then(success(qubit_frequency=5.01), qubit="1")
    SCRIPT.then(failure("NOISY"), failure("FUZZY"), None, qubit="3")
    report = rig.run(BOTH, "all")
    assert not report.needs_a_person
    assert list(report.to_json()["couplings"]) == ["0-1", "1-2", "2-3"]
    for coupling, result in report.couplings.items():
        assert all(report.qubits[q].jobs[-1][1] <= result.jobs[0][0] for q in qubits_of(coupling))
    (inputs,) = (each.inputs for each in rig.executions if each.qid == "0-1")
    assert inputs == {"Q0.qubit_frequency": 5.0, "Q1.qubit_frequency": 5.01} | {
        "Q2.qubit_frequency": 5.0
    }


def test_a_coupling_is_skipped_for_a_failed_qubit_and_goes_on_with_it(rig):
    SCRIPT.then(failure("BROKEN"), qubit="1")
    report = rig.run(BOTH, "all")
    assert list(report.needs_a_person) == ["1", "0-1", "1-2"]
    assert report.couplings["0-1"].reason == "skipped, since qubit 1 did not pass"
    assert report.couplings["0-1"].failure_class is FailureClass.MISSING_PREREQUISITE
    assert {"0-1", "1-2"}.isdisjoint(SCRIPT.played)

    assert rig.session.campaigns.resume(rig.campaign_id, OPERATOR, ["1"]) == ["1", "0-1", "1-2"]
    rig.do(rig.host.run_plans(rig.session_id, rig.campaign_id))
    assert not rig.finish().needs_a_person
    assert rig.stored("0-1").health == "good"


def test_a_coupling_is_not_measured_on_qubits_that_are_not_calibrated(rig):
    assert "has only imported values" in rig.run(COUPLE, "0,1").couplings["0-1"].reason
    rig.run(TUNE, "0,1")
    assert rig.run(COUPLE, "0,1").couplings["0-1"].transition is Transition.PASS
    orders(rig).declare_cooldown(["0", "1"], "", OPERATOR)
    assert "cooldown" in rig.stored("0-1").values["zx90_gate_fidelity"].doubt
    assert "before the present cooldown" in rig.run(COUPLE, "0,1").couplings["0-1"].reason


@pytest.mark.parametrize(
    ("plan", "targets", "expected"),
    [
        (BOTH, "0-2", {"0", "1", "2", "0-1", "1-2"}),
        (BOTH, "coupling:2-1", {"1", "2", "1-2"}),
        (BOTH, "coupling:0-1,coupling:2-3", {"0", "1", "2", "3", "0-1", "2-3"}),
        (COUPLE, "1-3", {"1-2", "2-3"}),
        (TUNE, "all", {"0", "1", "2", "3"}),
    ],
)
def test_what_a_selection_covers(rig, plan, targets, expected):
    assert set(rig.lab.prepare(plan, targets).grant.qids) == expected


def test_an_excluded_qubit_takes_its_couplings_with_it(rig):
    as_agent(rig)
    orders(rig).exclude(["1"], "noisy", OPERATOR)
    assert set(rig.lab.prepare(BOTH).grant.qids) == {"0", "2", "3", "2-3"}
    assert rig.propose("Couple", "0-1").reason == "qubit 1 was excluded by operator: noisy"


def test_a_task_runs_only_on_its_own_kind_of_target(rig):
    with pytest.raises(BadInputError, match="separate stages"):
        rig.lab.prepare([{"task": "Tune"}, {"task": "Couple"}])
    as_agent(rig)
    for task, target in (("Tune", "0-1"), ("Couple", "0")):
        assert rig.propose(task, target).decision is ActionDecision.REJECTED
    with pytest.raises(BadInputError, match="no value of a coupling"):
        orders(rig).set_values("0-1", {"t1": 20.0}, "", OPERATOR)
    with pytest.raises(BadInputError, match="no value of a qubit"):
        orders(rig).set_values("0", {"cr_amplitude": 0.5}, "", OPERATOR)


@pytest.mark.parametrize("qubit", ["0", "1"])
def test_a_moved_qubit_marks_its_couplings_until_it_is_back(rig, qubit):
    rig.run(BOTH, "all")
    orders(rig).set_values("0-1", {"cr_amplitude": 0.5}, "", OPERATOR)
    orders(rig).set_values(qubit, {"qubit_frequency": 5.001}, "", OPERATOR)
    doubts = {each.doubt for each in rig.stored("0-1").values.values()}
    assert doubts == {f"holds for Q{qubit}.qubit_frequency 5, which is now 5.001"}
    assert [rig.stored(each).health for each in ("0-1", "2-3")] == ["suspect", "good"]
    orders(rig).set_values(qubit, {"qubit_frequency": 5.00001}, "", OPERATOR)
    assert rig.stored("0-1").health == "good"


def test_a_given_fidelity_does_not_outlive_its_gate(rig):
    given = {"cr_amplitude": 0.5, "zx90_gate_fidelity": 0.99, "static_zz_interaction": 0.2}
    orders(rig).set_values("0-1", given, "", OPERATOR)
    orders(rig).set_values("0-1", {"cr_amplitude": 0.6}, "", OPERATOR)
    suspect = {name for name, each in rig.stored("0-1").values.items() if each.suspect}
    assert suspect == {"zx90_gate_fidelity"}


def test_a_commit_is_refused_if_a_qubit_has_moved_even_at_the_last_moment(rig):
    as_agent(rig)
    action, real_beside = rig.measure("Couple", "1-0"), ValueStore.beside
    moves = [lambda: orders(rig).set_values("1", {"qubit_frequency": 5.001}, "", OPERATOR)]

    def beside(store, target, *more):
        found = real_beside(store, target, *more)
        if moves and target == "0-1":
            moves.pop()()
        return found

    with patch.object(ValueStore, "beside", beside):
        commit = rig.commit(action)
    assert commit.status is CommitStatus.FAILED
    assert "Q1.qubit_frequency 5, but 5.001" in commit.reason
    assert rig.commit(rig.measure("Couple", "0-1")).status is CommitStatus.COMMITTED


def test_a_commit_is_refused_if_it_rests_on_a_suspect_value(rig):
    as_agent(rig)
    tuned = rig.measure("Tune", "0")
    rig.commit(tuned)
    action = rig.measure("Couple", "0-1")
    rig.session.actions.veto(tuned.action_id, OPERATOR, "a side lobe")
    assert "rests on Q0.qubit_frequency, which was vetoed" in rig.commit(action).reason


def test_no_two_playing_targets_have_qubits_that_conflict():
    chip, rng = twin_chip("twin-64"), random.Random(0)
    between_qubits, schedule = conflict_graph(chip), Schedule(conflict_graph(chip))
    waiting, playing, most = rng.sample(chip.targets, len(chip.targets)), [], 0
    for _ in range(2 * len(waiting)):
        if waiting:
            schedule.add(waiting[-1], waiting.pop(), 1.0)
        playing += [target for (target,) in schedule.start_jobs()]
        most = max(most, len(playing))
        for one, other in combinations(playing, 2):
            near = {each for qubit in qubits_of(one) for each in (qubit, *between_qubits[qubit])}
            assert near.isdisjoint(qubits_of(other))
        if playing and (not waiting or rng.random() < 0.5):
            schedule.vacate(playing.pop(rng.randrange(len(playing))))
    assert most > 6
    assert not playing
    assert not schedule.start_jobs()
