"""Flux biases: stated by each job, kept within their limits, restored, and rested on."""

import numpy as np
import pytest
from scipy.signal import lfilter

from qubitune import BadInputError, Lab
from qubitune.engine.preflight.checks import completed
from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.flux import flux_objection, tail_filter
from qubitune.hardware.program import FLUX, FluxLine, Measure, Play, Program, Sweep
from qubitune.hardware.program_json import decode, encode
from qubitune.model.statuses import CommitStatus
from tests.support.rig import OPERATOR, scripted_chip
from tests.support.scripted import ScriptedDriver, failure, success

TUNE, BIAS = {"id": "tune", "task": "Tune"}, {"id": "bias", "task": "Bias"}


def chip(**fields):
    """Qubits 0 and 1 are mates, and so are 2 and 3."""
    return scripted_chip(flux=True) | {"flux_range": [-0.5, 0.5]} | fields


@pytest.fixture
def rig(make_rig):
    return make_rig(chip())


def at_level(level, **more):
    return BIAS | {"run_parameters": {"level": level, **more}}


def test_a_job_states_its_own_bias_and_its_mates_and_the_device_puts_them_back(rig, script):
    assert rig.run_one(BIAS, TUNE).committed == {"flux_bias": 0.3, "qubit_frequency": 5.0}
    rig.run([TUNE], "1")
    assert script.stated == [
        ("0", {"0": 0.1, "1": 0.1}),
        ("0", {"0": 0.3, "1": 0.1}),
        ("1", {"1": 0.1, "0": 0.3}),
    ]
    assert not script.biases


@pytest.mark.parametrize("error", [InstrumentError("timeout"), OSError("connection lost")])
def test_biases_are_put_back_after_a_failure(rig, script, error):
    script.then(*[error] * 5)
    assert rig.run_one(BIAS).transition != "pass"
    assert script.stated
    assert not script.biases


def test_biases_that_cannot_be_put_back_quarantine_and_are_restored_at_the_next_start(
    rig, script, monkeypatch
):
    def refuse(_):
        raise InstrumentError("no answer")

    with monkeypatch.context() as broken:
        broken.setattr(ScriptedDriver, "restore_biases", refuse)
        assert "could not be put back" in rig.run_one(BIAS).reason
    assert script.biases
    rig.restart()
    assert "quarantined" in rig.run_one(TUNE).reason
    assert not script.biases


def test_an_unknown_limit_refuses_to_sweep_and_leaves_the_labs_bias_alone(make_rig, script):
    rig = make_rig(scripted_chip(flux=True))
    with pytest.raises(BadInputError, match=r"limits of qubit 0 are unknown.*flux_range"):
        rig.run([BIAS])
    rig.open(allowed_tasks=["Bias", "Tune"])
    assert "flux line are unknown" in rig.measure("Bias").result.reason
    assert rig.measure("Tune").result.status == "SUCCESS"
    assert script.stated == [("0", {})]


def test_a_level_beyond_the_line_or_the_grant_is_not_played(rig, script):
    assert "outside the -0.5 to 0.5" in rig.run_one(at_level(0.6)).reason
    for granted, level in ([-0.25, 0.25], 0.3), ([-2, 2], 0.6):
        plan = {"nodes": [at_level(level)], "grant": {"flux_range": granted}}
        allowed = min(granted[1], 0.5)
        assert f"outside the {-allowed} to {allowed}" in rig.run(plan, "2").qubits["2"].reason
    assert "not among the task's `mates`" in rig.run_one(at_level(0.2, mate=1)).reason
    assert not script.stated


def test_a_pulse_counts_with_its_bias_and_its_overshoot():
    def objection(amplitude, tail):
        sweep = Sweep((Play(0.0, amplitude, 20.0, channel=FLUX),), Measure(7.0, 0.1, 100.0))
        program = Program((sweep,), 1, flux_lines=(FluxLine(0.2, tail, 30.0, "0"),))
        assert decode(encode(program)).flux_lines == program.flux_lines
        return flux_objection(program, "0", {"0": (-0.5, 0.5)})

    assert objection(0.29, 0.0) is objection(-0.69, 0.0) is None
    assert "0.51" in objection(0.31, 0.0)
    assert "outside" in objection(0.29, -0.1)


def test_the_swapped_filter_undoes_a_tail():
    numerator, denominator = tail_filter(0.04, 30.0, 2.0)
    response = lfilter(numerator, denominator, np.ones(50))
    assert response == pytest.approx(1 + 0.04 * np.exp(-2.0 * np.arange(50) / 30.0))
    assert lfilter(denominator, numerator, response) == pytest.approx(1.0)


def test_a_frequency_holds_for_its_own_bias_and_less_strictly_for_a_mates(rig, script):
    rig.run([TUNE], "all")
    for qubit, bias in (("0", 0.101), ("2", 0.2)):
        script.then(success(flux_bias=bias), qubit=qubit)
        rig.run([BIAS], qubit)
    doubts = [rig.stored(qubit).values["qubit_frequency"].doubt for qubit in "0123"]
    assert doubts == [
        "holds for flux_bias 0.1, which is now 0.101",
        None,
        "holds for flux_bias 0.1, which is now 0.2",
        "holds for Q2.flux_bias 0.1, which is now 0.2",
    ]


def test_a_commit_is_refused_once_a_mates_bias_has_moved(rig):
    rig.open(allowed_tasks=["Bias", "Tune"], output_bounds={"flux_bias": {}, "qubit_frequency": {}})
    tuned = rig.measure("Tune", "0")
    assert rig.commit(rig.measure("Bias", "1")).status is CommitStatus.COMMITTED
    assert "was measured with Q1.flux_bias 0.1" in rig.commit(tuned).refusal


def test_a_qubit_goes_on_only_once_its_mates_have_set_their_biases(rig, script):
    slow = [TUNE, TUNE | {"id": "again"}, BIAS]
    groups = [
        {"targets": qubit, "stages": [{"nodes": first}, {"nodes": [TUNE]}]}
        for qubit, first in (("0", [BIAS]), ("1", slow))
    ]
    rig.run({"groups": groups}, "0-1")
    assert [lines for target, lines in script.stated if target == "0"][-1] == {"0": 0.3, "1": 0.3}
    assert not rig.stored("0").values["qubit_frequency"].suspect


def test_mates_set_their_biases_in_turn_so_that_no_commit_is_refused(rig, script):
    report = rig.run([BIAS, TUNE], "0-1")
    assert [target for target, _ in script.stated] == ["0", "0", "1", "1"]
    assert [each.node_path for each in report.qubits.values()] == [["bias", "tune"]] * 2


def test_a_stage_runs_only_on_its_kind_of_qubit(make_rig):
    mixed = scripted_chip(flux=True)
    mixed["qubits"][0]["flux_range"] = [-0.5, 0.5]
    stages = [
        {"only": "tunable", "nodes": [BIAS]},
        {"only": "fixed", "nodes": [{"id": "drive", "task": "Drive"}]},
        {"nodes": [TUNE]},
    ]
    report = make_rig(mixed).run({"stages": stages}, "0-1")
    assert [each.node_path for each in report.qubits.values()] == [
        ["bias", "tune"],
        ["drive", "tune"],
    ]


def test_a_range_must_rise(make_rig):
    with pytest.raises(BadInputError, match="flux_range: must be a lowest and a highest"):
        make_rig(chip(flux_range=[0.5, -0.5]))


def doubt(rig, qubit):
    return rig.stored(qubit).values["qubit_frequency"].doubt


def test_a_parked_qubit_holds_for_its_mates_bias_without_slack(make_rig, script):
    mixed = scripted_chip(flux=True)
    mixed["qubits"][0]["flux_range"] = [-0.5, 0.5]
    rig = make_rig(mixed)
    rig.run([TUNE], "1")
    script.then(success(flux_bias=0.101))
    rig.run_one(BIAS)
    assert doubt(rig, "1") == "holds for Q0.flux_bias 0.1, which is now 0.101"


def test_a_given_frequency_holds_for_its_mates_biases(rig):
    rig.lab.by_hand.set_values("3", {"qubit_frequency": 5.01})
    for qubit in "02":
        rig.run([BIAS], qubit)
    assert [doubt(rig, qubit) for qubit in "13"] == [
        f"holds for Q{mate}.flux_bias 0.1, which is now 0.3" for mate in "02"
    ]


def test_values_from_before_a_range_was_given_hold_for_the_labs_biases(make_rig):
    rig = make_rig(scripted_chip(flux=True))
    rig.run([TUNE], "all")
    rig.restart(chip(id=rig.lab.chip.id))
    revision = rig.stored().revision
    rig.restart()
    assert (rig.stored().revision, doubt(rig, "0")) == (revision, None)
    rig.run_one(BIAS)
    assert [doubt(rig, qubit) for qubit in "012"] == [
        "holds for flux_bias 0.1, which is now 0.3",
        "holds for Q0.flux_bias 0.1, which is now 0.3",
        None,
    ]


def test_values_do_not_outlast_a_bias_that_no_longer_plays(rig):
    rig.run([BIAS, TUNE], "all")
    rig.run([TUNE], "all")
    parked = chip(id=rig.lab.chip.id, flux_range=None)
    for qubit in (1, 2, 3):
        parked["qubits"][qubit]["flux_range"] = [-0.5, 0.5]
    rig.restart(parked)
    lost = "holds for a flux bias of qubit 0, which has lost its flux_range"
    assert [doubt(rig, qubit) for qubit in "012"] == [lost, lost, None]
    assert "flux_bias" not in rig.stored().values
    rig.run([TUNE], "0-1")
    rig.restart()
    assert [doubt(rig, qubit) for qubit in "01"] == [None, None]


def test_a_bias_that_could_not_be_played_is_refused_at_once(rig, script):
    def refusal(targets, **grant):
        with pytest.raises(BadInputError) as raised:
            rig.run({"nodes": [TUNE], "grant": grant}, targets)
        return str(raised.value)

    assert "does not overlap the flux range of qubit 0" in refusal("0", flux_range=[0.6, 1])
    assert "0.1 is outside the grant's `flux_range`" in refusal("0", flux_range=[0.2, 1])
    with pytest.raises(BadInputError, match=r"0\.6 is outside the line's `flux_range`"):
        rig.lab.by_hand.set_values("0", {"flux_bias": 0.6})
    narrow = chip(id=rig.lab.chip.id)
    narrow["qubits"][1]["flux_range"] = [-0.5, 0.0]
    rig.restart(narrow)
    assert "qubit 1: its flux_bias of 0.1 is outside the line's" in refusal("0")
    assert not script.stated
    assert rig.run([TUNE], "2").qubits["2"].committed


def test_a_qubit_without_a_range_takes_no_bias_by_hand(make_rig):
    with pytest.raises(BadInputError, match="would never be played"):
        make_rig(scripted_chip(flux=True)).lab.by_hand.set_values("0", {"flux_bias": 0.2})


def test_a_survey_and_joining_are_refused_where_nothing_is_joined(tmp_path):
    with pytest.raises(BadInputError, match="joins no qubits on a chip with tunable ones"):
        Lab("twin-flux-16", state=tmp_path, use_ray=False).prepare("survey", "0")
    with pytest.raises(BadInputError, match="joins no qubits"):
        Lab("twin-flux-16", state=tmp_path, use_ray=False, join=True)


def test_a_campaign_is_not_upset_by_a_mate_that_waits_in_another(make_rig):
    rig = make_rig(scripted_chip(3, per_mux=3, flux=True) | {"flux_range": [-0.5, 0.5]})
    bounds = {"flux_bias": {}, "qubit_frequency": {}}
    rig.open(allowed_tasks=["Bias", "Tune"], output_bounds=bounds, max_actions=50)
    # Paused from the start, qubit 0 keeps qubit 1 waiting for its turn.
    campaigns = rig.session.campaigns
    campaigns.submit(
        "first", completed(rig.lab.prepare([BIAS], "0-1").request, rig.lab.tasks), OPERATOR
    )
    campaigns.pause("first", OPERATOR)
    rig.do(rig.host.run_plans(rig.session_id, "first"))
    stages = [{"nodes": [TUNE]}, {"nodes": [TUNE]}]
    assert rig.run({"stages": stages}, "2", in_session=True).qubits["2"].transition == "pass"
    campaigns.resume("first", OPERATOR)
    rig.campaign_id = "first"
    assert [each.committed for each in rig.finish().qubits.values()] == [{"flux_bias": 0.3}] * 2


def test_mates_go_on_without_one_that_fails_and_turn_suspect_if_it_resumes(rig, script):
    script.then(*[failure("BROKEN")] * 3)
    stages = [{"nodes": [BIAS]}, {"nodes": [BIAS]}, {"nodes": [TUNE]}]
    report = rig.run({"stages": stages}, "0-1")
    assert [each.transition == "pass" for each in report.qubits.values()] == [False, True]
    script.queued.clear()
    rig.restart()
    rig.session.campaigns.resume(rig.campaign_id, OPERATOR, ["0"])
    rig.do(rig.host.run_plans(rig.session_id, rig.campaign_id))
    assert rig.finish().qubits["0"].transition == "pass"
    assert doubt(rig, "1") == "holds for Q0.flux_bias 0.1, which is now 0.3"
