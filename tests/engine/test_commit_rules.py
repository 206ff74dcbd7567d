import math

import pytest

from qubitune.model.errors import BadInputError, ConflictError
from tests.support.rig import BOUNDS, OPERATOR
from tests.support.scripted import failure, success


def test_a_measurement_writes_nothing_and_a_commit_costs_no_action(rig, script):
    rig.open()
    script.then(success(qubit_frequency=5.01))
    action = rig.measure()
    assert rig.stored().numbers["qubit_frequency"] == 5.0
    rig.commit(action)
    stored, view = rig.stored().values["qubit_frequency"], rig.session.view()
    assert (stored.value, stored.error, stored.task_id) == (5.01, 1e-6, action.execution.task_id)
    assert (view.state_version, view.actions_used) == (2, 1)


def test_only_the_latest_measured_value_can_be_committed(rig, script):
    rig.open()
    script.then(None, failure("NOISY"), None, success(qubit_frequency=5.2))
    first, _ = rig.measure(), rig.measure()
    assert rig.commit(first).status == "committed"
    third, _out_of_bounds = rig.measure(), rig.measure()
    assert "measured again" in rig.commit(third).reason


def test_a_vetoed_result_cannot_be_committed(rig):
    rig.open()
    action = rig.measure()
    rig.session.actions.veto(action.action_id, OPERATOR, "the figure looks wrong")
    assert "vetoed by operator" in rig.commit(action).reason


@pytest.mark.parametrize(("used", "status"), [(5.00009, "committed"), (5.00011, "failed")])
def test_an_amplitude_must_be_measured_at_the_frequency_that_will_be_stored(rig, used, status):
    rig.open()
    assert (
        rig.commit(rig.measure("Drive", parameter_overrides={"qubit_frequency": used})).status
        == status
    )


def test_a_value_that_changed_in_the_store_after_the_measurement_is_not_overwritten(rig, script):
    rig.open()
    mine, first_session = rig.measure(), (rig.session_id, rig.agent)
    rig.open()
    script.then(success(qubit_frequency=5.02))
    rig.commit(rig.measure())
    rig.session_id, rig.agent = first_session
    assert "changed in the store" in rig.commit(mine).reason
    assert rig.stored().numbers["qubit_frequency"] == 5.02


def test_a_frequency_is_committed_only_at_ramsey_precision(rig, script):
    rig.open()
    assert "rough" in rig.commit(rig.measure("Search")).reason
    script.then(success(qubit_frequency=5.01, error=1e-4))
    assert "uncertain" in rig.commit(rig.measure()).reason


def test_a_value_that_is_not_finite_is_never_a_candidate(rig, script):
    rig.open()
    script.then(success(qubit_frequency=math.nan), success(qubit_frequency=5.0, error=math.inf))
    assert rig.measure().candidates == rig.measure().candidates == ()


def test_a_commit_takes_one_qubit_and_each_parameter_once(rig):
    rig.open()
    first, second = rig.measure(), rig.measure("Drive", "1")
    with pytest.raises(ConflictError, match="one qubit"):
        rig.commit(first, second)
    with pytest.raises(ConflictError, match="once"):
        rig.commit(first, first)


def test_input_and_output_bounds_are_separate_grants(rig):
    rig.open(output_bounds={})
    assert "not a parameter that the grant may write" in rig.measure().candidates[0].reason


def test_a_relative_bound_stays_where_the_grant_put_it(rig, script):
    near = {"relative_to": "stored", "minimum": -0.01, "maximum": 0.01}
    rig.open(output_bounds={"qubit_frequency": near})
    script.then(success(qubit_frequency=5.009), success(qubit_frequency=5.018))
    assert rig.commit(rig.measure()).status == "committed"
    assert rig.commit(rig.measure()).status == "failed"


def test_bounds_may_be_per_qubit_and_gates_per_task(rig):
    tight = {"qubit_frequency": {"relative_to": "design", "by": "factor", "maximum": 0.999}}
    rig.open(
        qubit_bounds={"Q01": {"output_bounds": tight}},
        task_quality_gates={"Drive": {"r2": {"minimum": 0.999}}},
    )
    accepted = [
        rig.measure(*step).candidates[0].accepted
        for step in [("Tune", "0"), ("Tune", "1"), ("Drive", "0")]
    ]
    assert accepted == [True, False, False]


def test_a_grant_whose_names_mean_nothing_is_refused(rig):
    with pytest.raises(BadInputError) as refusal:
        rig.open(
            qids=["9"],
            task_quality_gates={"Tuen": {}},
            output_bounds=BOUNDS | {"qubit_frequncy": {"minimum": 1}},
        )
    for expected in ("no qubit 9", "did you mean 'Tune'", "did you mean 'qubit_frequency'"):
        assert expected in str(refusal.value)
    with pytest.raises(BadInputError, match="no stored value"):
        rig.open(output_bounds={"t1": {"relative_to": "stored", "minimum": 0}})
