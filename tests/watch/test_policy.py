"""The watch's decisions, as pure functions of what is stored and what probes have read."""

import math
from datetime import UTC, datetime, timedelta

import numpy as np
import pytest

from qubitune.model.session.result import Measured
from qubitune.model.values.stored import Calibration, Mark, StoredValue
from qubitune.model.watch.memory import WatchMemory
from qubitune.model.watch.order import HOUR_S, WatchOrder, WatchProgress, WatchTerms, Window
from qubitune.model.watch.spec import Spec
from qubitune.watch import allowance, learning
from qubitune.watch.facts import Facts
from qubitune.watch.needs import Need, Policy, Rank, needs_of
from qubitune.watch.steps import FREQUENCY, PROBE, STEP_OF
from qubitune.watch.verdict import defect_of, shortfalls
from qubitune.watch.waves import Wiring, next_wave

AT = datetime(2027, 1, 1, tzinfo=UTC)
VALUES = {
    FREQUENCY: (8.0, 5e-6),
    "drag_pi_amplitude": (0.2, 1e-4),
    "t1": (40.0, 2.0),
    "average_readout_fidelity": (0.92, 0.002),
    "average_gate_fidelity": (0.9996, 5e-5),
}
TASKS = [PROBE.task, "gates", *(step.task for step in STEP_OF.values())]
POLICY = Policy(share=0.02, turns=4, usual_seconds=dict.fromkeys(TASKS, 0.4), start_s=-1.0)


def tuned(now=AT, **spec):
    values = {
        name: StoredValue(value=value, error=error, revision=1, origin="measured", calibrated_at=AT)
        for name, (value, error) in VALUES.items()
    }
    facts = Facts("0", Spec(**spec), Calibration(revision=1, values=values), WatchMemory())
    return knowing(facts, learning.reconciled(facts, 0.0, now))


def knowing(facts, memory):
    return Facts(facts.target, facts.spec, facts.stored, memory)


def probed(facts, at_s, off_khz=0.0, error_khz=8.0):
    read = {
        FREQUENCY: Measured(value=8.0 + off_khz * 1e-6, error=error_khz * 1e-6),
        "drag_pi_amplitude": Measured(value=0.2, error=2e-4),
    }
    return knowing(facts, learning.after_probe(facts, read, at_s))


def due(facts, now_s, policy=POLICY):
    return [need.key for need in needs_of(facts, policy) if need.due_s <= now_s]


def probe_wait_s(facts, policy=POLICY):
    probe = needs_of(facts, policy)[0]
    return probe.due_s - probe.since_s


def test_noise_alone_calls_for_no_repair():
    facts, noise_khz = tuned(), np.random.default_rng(0).normal(0, 25, 2000)
    for index, off_khz in enumerate(noise_khz):
        facts = probed(facts, at_s := 60.0 * index + 60, off_khz, error_khz=25)
        assert FREQUENCY not in due(facts, at_s)
    assert np.abs(noise_khz).max() > 80


def test_one_reading_of_a_jump_calls_for_its_repair_and_for_nothing_that_rests_on_it():
    facts = probed(tuned(), 600, off_khz=300)
    assert due(facts, 600) == [FREQUENCY]
    assert shortfalls(facts, 600) == {FREQUENCY: "qubit_frequency has moved by +300 kHz"}


def test_a_move_is_mended_before_it_leaves_the_spec():
    facts = probed(tuned(), 600, off_khz=80)
    assert (due(facts, 600), shortfalls(facts, 600)) == ([FREQUENCY], {})
    assert due(probed(tuned(frequency_khz=200), 600, off_khz=80), 600) == []


def test_a_qubit_that_wanders_is_probed_more_often_and_so_is_each_with_a_larger_share():
    def after_two_days(khz_in_an_hour):
        steps_khz = np.random.default_rng(1).normal(0, khz_in_an_hour, 48)
        facts = tuned()
        for hour, off_khz in enumerate(np.cumsum(steps_khz), 1):
            facts = probed(facts, hour * HOUR_S, off_khz)
        # Back at the stored value, so that only what it has learnt differs.
        belief = facts.memory.beliefs[FREQUENCY]._replace(mean=8.0)
        beliefs = facts.memory.beliefs | {FREQUENCY: belief}
        return knowing(facts, facts.memory.model_copy(update={"beliefs": beliefs}))

    calm = after_two_days(5)
    assert probe_wait_s(after_two_days(100)) < 0.8 * probe_wait_s(calm)
    assert probe_wait_s(calm, POLICY._replace(share=0.08)) < 0.3 * probe_wait_s(calm)


def test_a_value_is_out_of_spec_when_old_unless_probes_have_confirmed_it():
    facts = probed(tuned(now=AT + timedelta(hours=50)), 1.0)
    assert shortfalls(facts, 1.0) == {
        "t1": "t1 is 50 h old",
        "average_gate_fidelity": "average_gate_fidelity is 50 h old",
        "average_readout_fidelity": "average_readout_fidelity is 50 h old",
    }
    assert due(facts, 1.0) == ["t1", "average_gate_fidelity", "average_readout_fidelity"]


def storing(facts, values, now_s=0.0):
    facts = Facts(facts.target, facts.spec, Calibration(revision=2, values=values), facts.memory)
    return knowing(facts, learning.reconciled(facts, now_s, AT))


def test_a_doubt_that_values_share_is_told_once():
    facts, marks = tuned(), (Mark.of_veto("the operator", AT),)
    vetoed = {"marks": marks, "doubt": "was vetoed", "suspect": True}
    marked = {
        name: facts.stored.values[name].model_copy(update=vetoed)
        for name in ("t1", "average_gate_fidelity")
    }
    found = shortfalls(storing(facts, facts.stored.values | marked), 1.0)
    assert list(found.values()) == ["t1 was vetoed (also average_gate_fidelity)"]


def test_a_figure_that_was_never_measured_meets_no_limit():
    def without_readout(facts):
        return storing(facts, {n: v for n, v in facts.stored.values.items() if "readout" not in n})

    facts = without_readout(tuned())
    assert list(shortfalls(facts, 1.0).values()) == ["has no average_readout_fidelity"]
    assert defect_of(facts, 1.0) == ("has no average_readout_fidelity", False)
    assert not shortfalls(without_readout(tuned(min_readout_fidelity=0)), 1.0)


def test_probes_of_the_drive_confirm_no_amplitude_that_was_never_measured():
    imported = {"hpi_amplitude": StoredValue(value=0.06, revision=2, origin="imported")}
    facts = probed(storing(facts := tuned(), facts.stored.values | imported), 1.0)
    assert shortfalls(facts, 1.0) == {"hpi_amplitude": "hpi_amplitude is of unknown age"}
    assert due(facts, 1.0) == ["hpi_amplitude"]


def test_a_new_watch_looks_at_the_frequency_before_it_measures_what_rests_on_it():
    old, policy = tuned(now=AT + timedelta(hours=50)), POLICY._replace(start_s=0.0)
    assert due(old, 0.0, policy) == [PROBE.task, FREQUENCY]
    assert "t1" in due(probed(old, 1.0), 1.0, policy)


def test_a_qubit_that_could_not_be_probed_is_tried_at_once_when_it_has_new_values():
    facts = tuned()
    for _ in range(8):
        facts = knowing(facts, learning.after_failure(facts.memory, PROBE, "lost", False, 0.0))
    assert due(facts, 60) == []
    found = {FREQUENCY: StoredValue(value=8.1, revision=2, origin="manual", calibrated_at=AT)}
    assert due(storing(facts, facts.stored.values | found, 60), 60) == [PROBE.task]


def test_a_full_measurement_that_finds_no_move_commits_nothing():
    facts, step = probed(tuned(), 600, off_khz=300), STEP_OF[FREQUENCY]
    found = [{FREQUENCY: Measured(value=8.0 + khz * 1e-6, error=5e-6)} for khz in (10, 290)]
    assert [learning.is_false_alarm(facts, step, each, 601) for each in found] == [True, False]


def test_tries_at_a_lasting_failure_grow_rare():
    facts, now_s, recoveries = tuned(), 1.0, 0
    while now_s < 30 * 24 * HOUR_S:
        need = min(needs_of(facts, POLICY), key=lambda each: each.due_s)
        now_s, recoveries = max(now_s, need.due_s), recoveries + need.recovers
        memory = (
            learning.after_recovery(facts.memory, need.key, "no signal", now_s)
            if need.recovers
            else learning.after_failure(facts.memory, need.step, "no signal", True, now_s)
        )
        facts = knowing(facts, memory)
    assert 10 < recoveries < 25
    assert facts.memory.setbacks[PROBE.task].tries < 31 * 24


WIRING = Wiring({"0": {"1"}, "1": {"0"}, "2": set(), "3": set()}, overlapping=True)


def order_with(*windows, **terms):
    return WatchOrder(
        watch_id="k",
        terms=WatchTerms(**terms),
        revisions=dict.fromkeys(WIRING.rivals, 1),
        spec=Spec(),
        approved_by="operator",
        approved_at=AT,
        simulated=True,
        start_s=0.0,
        end_s=24 * HOUR_S,
        windows=tuple(
            Window(window_id="n", kind=kind, start_s=start_s, end_s=end_s, targets=on, by="lab")
            for kind, start_s, end_s, on in windows
        ),
    )


def probe_of(target, due_s):
    return Need(target, PROBE, Rank.PROBE, "", 0.0, 0.7 * due_s, due_s, seconds=0.4)


def wave_at(now_s, order, credit_s=100.0, barred=None):
    needs = [probe_of(*each) for each in zip("0123", (600, 700, 800, 2000), strict=True)]
    progress = WatchProgress(at_s=now_s, credit_s=credit_s)
    wave = next_wave(needs, WIRING, order, progress, barred or {})
    return [need.target for need in wave.needs] or (wave.waits_for, wave.next_s)


def test_a_wave_takes_along_what_is_nearly_due_and_can_play_beside_it():
    assert wave_at(500, order_with()) == ("", 600)
    assert wave_at(600, order_with()) == ["0", "2"]
    assert wave_at(750, order_with(), barred={"0": "a hold"}) == ["1", "2"]


def test_probes_that_can_be_joined_share_a_wave_whose_credit_would_also_pay_for_turns():
    wiring = WIRING._replace(probed_together={"0": {"1"}, "1": {"0"}})
    probes = [probe_of("0", 600), probe_of("1", 700)]

    def wave_of(needs, credit_s=100.0):
        return next_wave(
            needs, wiring, order_with(), WatchProgress(at_s=600, credit_s=credit_s), {}
        )

    joined, alone = wave_of(probes), wave_of(probes[:1])
    assert joined.needs == tuple(probes) and joined.allowed_s == alone.allowed_s / 2
    for enough_for_one_s in (4.7, 5.5):
        assert wave_of(probes, enough_for_one_s).waits_for == "its share of the time"
    recoveries = [each._replace(recovers=True) for each in probes]
    assert wave_of(recoveries).needs == (recoveries[0],)


def test_a_refused_window_keeps_it_off_all_that_shares_the_hardware():
    assert wave_at(900, order_with(("refuse", 800, 1000, ("1",)))) == ["2"]
    assert wave_at(900, order_with(("refuse", 800, 1000, None))) == ("a window", 1000)
    assert wave_at(900, order_with(("refuse", 900.5, 1000, None)))[0] == "a window"


def test_a_lab_may_let_it_play_only_when_offered():
    order = order_with(("offer", 1000, 1100, ("1",)), only_when_offered=True)
    assert [wave_at(now_s, order) for now_s in (900, 1000)] == [("a window", 1000), ["1"]]


def test_a_repair_that_it_can_never_pay_for_holds_up_no_probe():
    repair = Need("0", PROBE, Rank.REPAIR, "", -math.inf, 0.0, 0.0, seconds=20.0, recovers=True)
    needs, order = [repair, probe_of("2", 600)], order_with()

    def played(earned_to_s):
        progress = WatchProgress(at_s=900, credit_s=10.0, earned_to_s=earned_to_s)
        return [need.target for need in next_wave(needs, WIRING, order, progress, {}).needs]

    assert (played(HOUR_S), played(order.end_s)) == ([], ["2"])


def test_it_waits_for_its_share_and_never_earns_more_than_that():
    waits_for, next_s = wave_at(900, order := order_with(), credit_s=0.0)
    assert waits_for == "its share of the time" and 900 < next_s < math.inf
    progress = WatchProgress()
    for now_s in np.linspace(0, order.end_s, 500):
        progress = allowance.earned(order, progress, now_s)
        progress = allowance.charged(progress, progress.credit_s)
    assert progress.spent_s == pytest.approx(0.02 * order.end_s)
