"""The commit rules as a pure function, on the state that one real measurement left."""

import pytest

from qubitune.engine.core.wall_clock import now
from qubitune.gates.commits.commit import decide_commit
from qubitune.model.values.stored import given_values


@pytest.fixture
def decide(rig):
    rig.open()
    action = rig.measure("Drive")
    state, request, before = rig.state, rig.commit_request(action), rig.stored()

    def decided(moved=None, **conditions):
        written = given_values(moved or {}, before.numbers, now())
        stored = before.next("manual", "me", now(), written=written) if moved else before
        return decide_commit(state, rig.lab.tasks, request, stored, "me", now(), **conditions)

    decided.action = action
    return decided


def test_it_writes_the_candidate_and_keeps_the_rest(decide, rig):
    commit, stored = decide({"qubit_frequency": 5.00005})
    (candidate,) = decide.action.candidates
    assert stored.numbers == {"qubit_frequency": 5.00005, "control_amplitude": candidate.value}
    assert (list(stored.changed), stored.commit_id) == (["control_amplitude"], commit.commit_id)
    assert rig.stored().revision == 1


@pytest.mark.parametrize(
    ("conditions", "words", "moved_input"),
    [
        ({"moved": {"qubit_frequency": 5.001}}, "5.001 would be stored", "qubit_frequency"),
        ({"moved": {"control_amplitude": 0.3}}, "changed in the store", None),
        ({"cooldown_revision": 2}, "before the present cooldown", None),
    ],
)
def test_what_happened_since_the_measurement_makes_it_stale(decide, conditions, words, moved_input):
    commit, stored = decide(**conditions)
    (refusal,) = commit.refusals
    assert (stored, refusal.stale, refusal.moved_input) == (None, True, moved_input)
    assert words in refusal.reason


def test_an_objection_is_final(decide):
    commit, stored = decide(objections={decide.action.action_id: "was rejected by a person"})
    assert (stored, commit.refusals[0].stale) == (None, False)
