"""A watch's truth, on watches made by hand from campaigns and idle time."""

from dataclasses import replace

import numpy as np
import pytest

from benchmarks.watch.periodic import periodic_out_of_spec_hours
from qubitune import Records
from qubitune.api.setup.watch_truth import watch_truth
from qubitune.hardware.backend import DRIFT_S
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.drift.paths import HOUR_S
from qubitune.hardware.twin.truth import coupling_truth
from qubitune.model.chip import keyed
from tests.hardware.twins import make_twin

RAMSEY = [{"id": "ramsey", "task": "CheckRamsey"}]


class HandWatch:
    def __init__(self, rig, targets, drifting):
        self.rig, self.lock, self.session_ids = rig, rig.blocking(rig.host.lock), []
        self.lock.set_drift(drifting)
        self.start, self.drifting = self.lock.clock(), drifting
        self.revisions = {target: rig.stored(target).revision for target in targets}

    def idle_until(self, hour):
        self.lock.idle_until(self.start.clock_s + hour * HOUR_S)

    def run(self, plan):
        report = self.rig.run(plan)
        self.session_ids.append(report.session_id)
        return report

    def truth(self, twin=None):
        return watch_truth(
            twin or self.rig.lab.backend,
            self.rig.host.ledger,
            revisions=self.revisions,
            session_ids=self.session_ids,
            start_s=self.start.clock_s,
            end_s=self.lock.clock().clock_s,
            drift_at_start_s=self.start.drift_s,
            drifting=self.drifting,
        )


def exactly_out_of_spec(twin, stored, drift_s):
    now = replace(twin.transmon("0", {DRIFT_S: drift_s}, 0), neighbours=())
    if abs(off_ghz := stored["qubit_frequency"] - now.frequency_ghz) > 100e-6:
        return "frequency"
    for name in ("drag_hpi", "drag_pi"):
        gate = gates.gate_of(name, stored)
        setting = stored[f"{name}_amplitude"], stored[f"{name}_beta"]
        error = gates.gate_error(now, gate, *setting, off_ghz=off_ghz)
        if error - gates.gate_error(now, gate, *gates.best_drag(now, gate)) > 2e-4:
            return "gates"
    return None


def test_a_pair_left_alone_drifts_out_of_spec_as_the_exact_errors_say(make_rig):
    rig = make_rig("twin-16", seed=35)  # Its qubit 0 jumps, and leaves spec for both causes.
    report = rig.run("full", "0-1")
    watch = HandWatch(rig, ["0", "0-1"], drifting=True)
    watch.idle_until(24)
    truth, twin, stored = watch.truth(), rig.lab.backend, rig.stored().numbers
    causes = [exactly_out_of_spec(twin, stored, s) for s in np.arange(300, 24 * HOUR_S, 600)]
    expected = {cause: causes.count(cause) / 6 for cause in ("frequency", "gates")}
    assert min(expected.values()) > 2
    assert truth.out_of_spec_by_cause == pytest.approx(expected, abs=0.4)
    assert truth.in_spec_share == pytest.approx(1 - truth.out_of_spec_qubit_hours / 24)
    jumps = twin.drift.jumps("0", 24 * HOUR_S)
    assert jumps
    assert [jump.size_khz for jump in truth.jumps] == [jump.size_ghz * 1e6 for jump in jumps]
    first, *_, last = truth.couplings
    stated = 1 - report.couplings["0-1"].committed["zx90_gate_fidelity"]
    assert (first.hour, last.hour) == pytest.approx((0, 24))
    assert first.worst_gate_error == pytest.approx(stated, rel=0.3)
    gate = rig.stored("0-1").numbers | keyed("0", stored) | keyed("1", rig.stored("1").numbers)
    drifted = coupling_truth(twin, "0-1", {DRIFT_S: 24 * HOUR_S}, gate).gate_error
    assert last.worst_gate_error == pytest.approx(drifted)
    assert first.worst_gate_error != pytest.approx(drifted, rel=0.01)
    assert first.worst_gate_error - first.worst_coherence_limit < 1e-3
    assert not rig.lab.wrong_commits(report)


@pytest.fixture
def jumped(make_rig):
    """A watch that finds a jump of 300 kHz after half an hour."""
    rig = make_rig("twin-16")
    rig.run("tuneup")
    rig.stop()
    rig._settings["placed_faults"] = ["0:detuned=300kHz"]
    rig.start()
    watch = HandWatch(rig, ["0"], drifting=False)
    watch.idle_until(0.5)
    watch.mended_s = 0.5 * HOUR_S + watch.run(RAMSEY).chip_seconds
    watch.idle_until(2)
    return watch


def test_a_commit_takes_effect_when_its_last_job_ends_whoever_made_it(jumped):
    truth = jumped.truth()
    (jump,) = truth.jumps
    assert jump.size_khz == pytest.approx(300, abs=20)
    assert jump.mended_after_minutes == pytest.approx(jumped.mended_s / 60)
    assert truth.out_of_spec_by_cause == pytest.approx({"frequency": 0.5, "gates": 0}, abs=0.02)
    assert truth.wrong_commits == 0
    unmoved = make_twin()
    assert "qubit 0 at hour 0.50: qubit_frequency" in jumped.truth(unmoved).wrong[0]
    jumped.session_ids.clear()
    assert jumped.truth() == truth
    assert jumped.truth(unmoved).wrong_commits == 0


def test_a_change_by_hand_counts_from_the_commit_before_it(jumped):
    records = Records(state=jumped.rig.lab.storage.directory)
    records.revert(0, to=jumped.revisions["0"])
    assert jumped.truth().in_spec_share == 0


def test_the_fault_that_jumps_after_some_jobs_counts_from_then(make_rig):
    rig = make_rig("twin-16", placed_faults=["0:frequency_jump=400kHz"])
    watch = HandWatch(rig, ["0"], drifting=False)
    watch.run(RAMSEY)
    for hour in range(1, 11):
        watch.idle_until(hour)
        watch.run([{"id": "rabi", "task": "CheckRabi"}])
    truth = watch.truth()
    (jump,) = truth.jumps
    assert (jump.size_khz, jump.mended_after_minutes) == (pytest.approx(400), None)
    assert truth.out_of_spec_by_cause["frequency"] == pytest.approx(10 - jump.hour, abs=0.03)


def test_rarer_ideal_tuneups_leave_more_hours_out_of_spec():
    twin, qubits = make_twin(), ["0", "5", "10"]
    often, rarely = (periodic_out_of_spec_hours(twin, qubits, 48, 144, s) for s in (0.02, 0.002))
    assert 0 < 3 * often < rarely < 48 * len(qubits)


def test_one_ideal_tuneup_is_in_spec_until_the_exact_errors_say_otherwise():
    twin = make_twin(seed=35)
    fresh = replace(twin.transmon("0", {}, 0), neighbours=())
    stored = {"qubit_frequency": fresh.frequency_ghz}
    for name in ("drag_hpi", "drag_pi"):
        best = gates.best_drag(fresh, gates.GATES[name])
        stored[f"{name}_amplitude"], stored[f"{name}_beta"] = best
    out = [exactly_out_of_spec(twin, stored, s) for s in np.arange(600, 24 * HOUR_S, 1200)]
    found = periodic_out_of_spec_hours(twin, ["0"], 24, 0.02 * 24 * HOUR_S, share=0.02)
    assert 2 < found == pytest.approx(sum(map(bool, out)) / 3, abs=0.8)


def test_a_tunable_qubit_leaves_its_spec_when_its_flux_offset_jumps(make_rig):
    rig = make_rig("twin-flux-16", seed=82)
    rig.run(RAMSEY)
    watch, twin = HandWatch(rig, ["0"], drifting=True), rig.lab.backend
    ((at_s, _),) = twin.drift.flux_jumps("0", 6 * HOUR_S)
    watch.idle_until(6)
    watch.run(RAMSEY)
    truth = watch.truth()
    before, after = (twin.transmon("0", {DRIFT_S: at_s + s}, 0).frequency_ghz for s in (-0.1, 0.1))
    assert abs(after - before) > 200e-6
    (jump,) = truth.jumps
    assert jump.size_khz == pytest.approx((after - before) * 1e6, abs=1)
    assert jump.mended_after_minutes == pytest.approx(360 - at_s / 60, abs=1)
    assert truth.out_of_spec_by_cause["frequency"] == pytest.approx(6 - at_s / HOUR_S, abs=0.05)
    assert truth.wrong == []
