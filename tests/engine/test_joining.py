"""Qubits of one line that play in one aligned program, each with its own budget and failure."""

import asyncio
from dataclasses import replace
from datetime import timedelta
from itertools import combinations
from types import SimpleNamespace

import numpy as np
import pytest
from typer.testing import CliRunner

from qubitune import Lab
from qubitune.api.cli.main import app
from qubitune.api.terminal.tables import grant_table
from qubitune.engine.core.wall_clock import now
from qubitune.engine.measuring.jobs import Job, Restraints, offer_of
from qubitune.engine.measuring.orders import Order
from qubitune.engine.measuring.players import simulator_player
from qubitune.engine.service.orders import Orders
from qubitune.engine.service.server_log import ServerLog
from qubitune.engine.session.plan_steps import PlanSteps
from qubitune.hardware.program import Companion
from qubitune.hardware.program_json import decode
from qubitune.hardware.twin.chips import twin_chip
from qubitune.ledger.raw import RawStore
from qubitune.model import crosstalk
from qubitune.model.errors import BadInputError, UnavailableError
from tests.support.rig import OPERATOR, scripted_chip
from tests.support.scripted import PROGRAM, ScriptedDriver

T1 = {"id": "t1", "task": "CheckT1", "run_parameters": {"restless": True}}
ECHO = {"id": "echo", "task": "CheckT2Echo", "run_parameters": {"restless": True}}


def twin(**changes):
    """No two qubits of its first line have much crosstalk."""
    changes["backend"] = {"name": "twin", "options": {"seed": 1}}
    return twin_chip("twin-16").model_dump(mode="json", exclude_defaults=True) | changes


def sharing(report):
    """The pairs that have played in one program. No other jobs of theirs may overlap."""
    pairs = set()
    for (one, own), (other, theirs) in combinations(report.qubits.items(), 2):
        for a, b in ((a, b) for a in own.jobs for b in theirs.jobs if a[0] < b[1] and b[0] < a[1]):
            assert a == b
            pairs.add(one + other)
    return pairs


def test_a_line_relaxes_together_and_only_uncoupled_qubits_share_an_echo(make_rig, tmp_path):
    rig = make_rig(twin())
    joined = rig.run([T1], "0-3")
    assert sharing(joined) == {"01", "02", "03", "12", "13", "23"}
    with Lab(twin(), state=tmp_path / "alone", use_ray=False, join=False) as lab:
        alone = lab.run([T1], "0-3", quiet=True)
    assert not sharing(alone) and joined.chip_seconds < 0.75 * alone.chip_seconds
    for qubit, own in joined.qubits.items():
        assert own.committed["t1"] == pytest.approx(alone.qubits[qubit].committed["t1"], rel=0.12)
    assert sharing(rig.run([ECHO], "0-3")) == {"03", "12"}


def test_each_qubit_is_charged_what_it_would_have_taken_alone(make_rig):
    rig = make_rig(twin())
    rig.run([T1], "0-3")
    jobs = [job for action in rig.state.actions.values() for job in action.jobs]
    assert any(job.joined == 3 and job.charged_seconds < job.seconds - 0.01 for job in jobs)
    alone_s = [float(job.outline.split()[-2]) for job in jobs]
    assert [job.charged_seconds for job in jobs] == pytest.approx(alone_s, rel=1e-5)
    assert rig.state.seconds_budget.spent == pytest.approx(sum(alone_s), rel=1e-5)


@pytest.mark.parametrize("backend", ["twin", "driver"])
def test_spare_shots_go_to_those_that_ask_and_are_the_same_after_a_restart(
    make_rig, monkeypatch, backend
):
    def noise(_, programs):
        rng = np.random.default_rng(0)
        return {q: (rng.normal(size=(*own.shapes[0], 2)) @ [1, 1j],) for q, own in programs.items()}

    monkeypatch.setattr(ScriptedDriver, "run", noise)
    chip = twin() if backend == "twin" else scripted_chip(per_mux=4, joins_programs=True)
    rig, kind, jobs = make_rig(chip), crosstalk.Sensitivity.POPULATION, []
    for qubit, shots, spare in zip("0123", (90, 20, 20, 20), (9, 0, 30, 500), strict=True):
        own = replace(PROGRAM, shots=shots, spare_shots=spare, single_shot=True, sensitivity=kind)
        job = Job(qubit, qubit, "session", qubit, own, 1.0, "", now() + timedelta(hours=1))
        jobs.append(job._replace(offer=offer_of(own, {kind: frozenset("0123")})))

    async def play():
        lock = rig.host.lock
        await lock.restrain("session", Restraints(frozenset(), frozenset()))
        await lock.set_aside(["0"], "operator")  # Until all four wait.
        waiting = asyncio.gather(*map(lock.run, jobs))
        await asyncio.sleep(0)
        await lock.give_back(["0"], "operator")
        return await waiting

    first, raw = rig.do(play()), RawStore(rig.lab.storage.raw_data)
    stored = [decode(raw.get(each.record.raw_data)[1]["program"]) for each in first]
    assert [each.shots for each in stored] == [90, 20, 50, 90]
    assert [each.readings[0].shape for each in first] == [each.shapes[0] for each in stored]
    rig.restart()
    for before, after in zip(first, rig.do(play()), strict=True):
        assert after.record == before.record and np.array_equal(after.readings, before.readings)


def test_a_result_with_spare_shots_is_fitted_again_from_all_of_them(tmp_path):
    with Lab(twin(), state=tmp_path, use_ray=False) as lab:
        report = lab.run([T1], "0-3", quiet=True)
        assert all("t1" in report.qubits[qubit].committed for qubit in "0123")
        assert not lab.wrong_commits(report)
        results = lab.results(task="CheckT1")
        assert any(
            each.program(at).shots > int(job.outline.split()[2])
            for each in results
            for at, job in enumerate(each.jobs)
        )
        for each in results:
            again = each.refit()
            assert again.source == "readings" and again.values == each.result.values != {}


def test_a_joined_qubit_whose_task_runs_long_keeps_the_rank_of_its_later_tasks():
    order = Order("session", SimpleNamespace(may_join=True), now(), None, 5.0, usual_s=2.0)
    assert order.seconds_left(used_s=0.5, job_s=0.25) == 4.5
    assert order.seconds_left(used_s=9.0, job_s=0.25) == 3.25


def test_one_qubits_failure_is_its_own(make_rig):
    rig = make_rig(twin(), placed_faults=["1:dead"])
    report = rig.run([T1], "0-3")
    assert report.needs_a_person.keys() == {"1"}
    assert report.qubits["1"].jobs[0] == report.qubits["0"].jobs[0]


def test_a_pair_that_the_chip_file_names_is_never_joined(make_rig):
    assert sharing(make_rig(twin(conflicts={"also": [[3, 0]]})).run([ECHO], "0-3")) == {"12"}


def test_jobs_are_joined_in_real_time_too(make_rig):
    report = make_rig(twin(), time_scale=0.02).run([ECHO], "0-3")
    assert {own.jobs[0] for own in report.qubits.values()} == {
        report.qubits[qubit].jobs[0] for qubit in "01"
    }


def test_no_qubit_waits_to_be_joined_by_one_that_is_kept_from_the_hardware(make_rig):
    rig = make_rig(twin())
    # Qubit 4 is coupled to 1, but not to 0 or 2.
    rig.do(rig.host.lock.set_aside(["4"], "operator"))
    rig.submit([T1, ECHO], "0-2")
    progress = rig.do(rig.host.progress(rig.session_id, rig.campaign_id, wait_s=0))
    while progress.passed < 2:
        progress = rig.do(rig.host.progress(rig.session_id, rig.campaign_id, wait_s=0.05))
    rig.do(rig.host.lock.give_back(["4"], "operator"))
    assert sharing(rig.finish()) == {"02"}


def test_a_survey_ages_and_holds_only_near_its_settings(tmp_path):
    stored = Lab("twin-16", state=tmp_path).calibrations()["0"]

    def mates(days=0, **moves):
        known = {name: stored.numbers[name] + move for name, move in moves.items()}
        found = crosstalk.tolerated(stored.values, known, now() + timedelta(days=days))
        return found.get(crosstalk.Sensitivity.POPULATION)

    assert mates() == mates(days=29) == mates(qubit_frequency=0.004) == {"1", "2", "3"}
    assert mates(days=31) is mates(qubit_frequency=-0.006) is None
    assert mates(readout_frequency=0.02) is mates(readout_amplitude=0.2) is None
    assert mates(drag_hpi_length=-8) is None


def test_an_old_survey_joins_nothing_and_the_grant_says_so(make_rig, monkeypatch):
    monkeypatch.setattr(crosstalk, "MAX_SURVEY_AGE", timedelta(0))
    rig = make_rig(twin())
    prepared = rig.lab.prepare([ECHO], "0-3")
    cells = [
        str(c) for column in grant_table(prepared, rig.lab.chip, True).columns for c in column.cells
    ]
    assert any("0-3 take turns" in cell for cell in cells)
    assert not sharing(rig.run([ECHO], "0-3"))


def test_the_grant_lists_a_qubit_whose_survey_was_set_by_hand(tmp_path):
    with Lab(twin(), state=tmp_path, use_ray=False) as lab:
        lab.by_hand.set_values(1, {"drive_crosstalk": 1e-4})
        assert lab.prepare([ECHO], "0-3").unsurveyed == ("1",)


def test_joining_is_refused_on_a_backend_that_cannot_align(tmp_path):
    with pytest.raises(BadInputError, match="cannot align"):
        Lab(scripted_chip(), state=tmp_path, join=True)


def companions(rig):
    """Of qubit 0's survey, in a session that was granted its whole line."""
    action = rig.measure("CheckCrosstalk")
    assert action.result.status == "SUCCESS"
    played = set(action.result.values["zz_crosstalk"].by_qubit)
    assert action.jobs[0].joined == len(played)
    return played


def surveying(make_rig, **changes):
    rig = make_rig(twin(**changes))
    terms = {"input_bounds": {}, "output_bounds": {}, "sweep_bounds": {}}
    rig.open(qids=list("0123"), allowed_tasks=["CheckCrosstalk"], **terms)
    return rig


def test_a_qubit_that_is_excluded_after_the_grant_plays_beside_no_other(make_rig):
    rig = surveying(make_rig)
    hardware_id, ledger = rig.lab.backend.hardware_id, rig.host.ledger
    orders = Orders(
        ledger, hardware_id, rig.lab.chip, rig.lab.tasks, ServerLog(ledger, hardware_id)
    )
    orders.exclude(["2"], "its line is being mended", OPERATOR)
    assert companions(rig) == {"1", "3"}


@pytest.mark.parametrize(("pair", "expected"), [([3, 0], {"1", "2"}), ([1, 2], {"1", "3"})])
def test_a_pair_that_the_chip_file_names_is_not_played_together_by_a_task(make_rig, pair, expected):
    assert companions(surveying(make_rig, conflicts={"also": [pair]})) == expected


def test_a_driver_that_fails_quarantines_the_companions_too(make_rig, script):
    rig = make_rig(scripted_chip(joins_programs=True))
    script.then(OSError("connection lost"))
    program = replace(PROGRAM, beside=(Companion("2", PROGRAM),))
    job = Job("job", "operation", "session", "0", program, 1.0, "", now() + timedelta(hours=1))
    rig.do(rig.host.lock.restrain("session", Restraints(frozenset(), frozenset())))
    assert rig.do(rig.host.lock.run(job)).maybe_playing
    for _ in range(2):
        assert rig.do(rig.host.lock.quarantined()).keys() == {"0", "2"}
        rig.restart()
    rig.do(rig.host.lock.clear_quarantine(["0", "2"], "operator"))
    rig.restart()
    assert not rig.do(rig.host.lock.quarantined())


def test_explain_says_that_a_value_was_measured_together_and_shows_each_mate(tmp_path):
    def explained(name):
        done = CliRunner().invoke(app, ["explain", "0", name, "--state", str(tmp_path)])
        return " ".join(done.output.split())

    with Lab(twin(), state=tmp_path, use_ray=False) as lab:
        lab.run([T1], "0-3", quiet=True)
        survey = lab.calibrations()["0"].values["zz_crosstalk"].by_qubit
    assert "in one program with up to 3 other qubits" in explained("t1")
    assert all(
        f"{qubit}: {size:.3g}" in explained("zz_crosstalk") for qubit, size in survey.items()
    )


def test_a_qubit_that_waits_for_its_mates_goes_on_after_an_outage_of_the_lock(
    make_rig, monkeypatch
):
    expect_runners, lost = PlanSteps.expect_runners, []

    async def failing_once(self, campaign, targets):
        if len(targets) == 1 and not lost:
            lost.extend(targets)
            raise UnavailableError("the lock does not answer")
        await expect_runners(self, campaign, targets)

    monkeypatch.setattr(PlanSteps, "expect_runners", failing_once)
    assert not make_rig(twin()).run("survey", "0-1").needs_a_person and lost


def test_a_large_chips_jobs_end_a_few_whole_programs_at_a_time(make_rig, monkeypatch):
    whole = make_rig(twin(id="whole")).run([T1], "mux:0,mux:3")
    sizes, record_ends = [], simulator_player.record_ends

    def counted(ended, *more):
        sizes.append((len(ended), len(ended[0][0].works)))
        return record_ends(ended, *more)

    monkeypatch.setattr(simulator_player, "_MOST_HELD", 1)
    monkeypatch.setattr(simulator_player, "record_ends", counted)
    parted = make_rig(twin(id="parted")).run([T1], "mux:0,mux:3")
    assert (4, 4) in sizes and all(ended == playing for ended, playing in sizes)
    assert not parted.needs_a_person and parted.chip_seconds == whole.chip_seconds
