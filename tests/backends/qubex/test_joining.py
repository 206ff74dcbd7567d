"""Aligned programs through Qubex: what leaves the ports, and what comes back."""

from dataclasses import replace
from unittest import mock

import numpy as np
import pytest

from qubitune import Lab
from qubitune.hardware.alignment import aligned
from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.cost import joint_seconds
from qubitune.hardware.program import Companion, Program, Sweep, Wait
from qubitune.hardware.qubex.families import FAMILIES
from qubitune.model.parameters import CROSSTALK
from qubitune.tasks.routines.restless import correlations
from tests.backends.qubex.programs import excitation, flip, played, readout, staircase

# Two on each line. The second line's qubits are driven from one box and read by another.
QUBITS = "0", "1", "12", "14"


def flips(driver, qubit, pattern, shots=1500, rest_ns=6e5, **options):
    """Each qubit has waits of its own, so that only alignment brings the readouts together."""
    waits_ns = 6.0 * (int(qubit) + 1) * np.roll(np.arange(len(pattern)), int(qubit))
    steps = Wait(waits_ns), flip(driver, qubit, np.array(pattern, float))
    return Program((Sweep(steps, readout(driver, qubit)),), shots, rest_ns, **options)


def with_readout(program, **changes):
    (sweep,) = program.sweeps
    return replace(program, sweeps=(replace(sweep, measure=replace(sweep.measure, **changes)),))


def accompanied(programs):
    (target, own), *others = programs.items()
    own = replace(own, beside=tuple(Companion(*each) for each in others))
    return aligned(own.with_companions(target))


def timelines(lab, qubit):
    return [
        (round(each.period_ns), each.shots, [round(probe.start_ns, 1) for probe in each.probes])
        for each in played(lab, qubit)
    ]


def uploads_of(lab, driver, programs):
    """The outcomes, and the qubits that each upload measured."""
    found, play = [], driver._boxes.play

    def noting(upload):
        captured = play(upload)
        found.append(set(captured))
        return captured

    with mock.patch.object(driver._boxes, "play", noting):
        return driver.run(programs), found


@pytest.mark.parametrize(("most_pulses", "uploads"), [(1000, 1), (3, 2)])
def test_readouts_line_up_across_lines_and_boxes(lab, connect, monkeypatch, most_pulses, uploads):
    monkeypatch.setitem(
        FAMILIES, lab.family, FAMILIES[lab.family]._replace(most_pulses=most_pulses)
    )
    driver = connect(lab)
    # Only qubit 12 has enough pulses to need a cut.
    patterns = {"0": [1, 0, 0, 0], "1": [0, 1, 0, 0], "12": [1, 1, 1, 1], "14": [0, 0, 1, 0]}
    programs = {qubit: flips(driver, qubit, own) for qubit, own in patterns.items()}
    programs["1"] = replace(programs["1"], shots=900, rest_ns=5e5, single_shot=True)
    readings = driver.run(aligned(programs))

    assert lab.meter.uploads == uploads
    assert all(timelines(lab, qubit) == timelines(lab, "0") for qubit in QUBITS)
    margin_ns = 32 + FAMILIES[lab.family].guard_ns
    for upload in (each for qubit in QUBITS for each in played(lab, qubit)):
        starts_ns = np.array([probe.start_ns for probe in upload.probes])
        for burst in upload.bursts:
            gap_ns = starts_ns[starts_ns > burst.start_ns][0] - (burst.start_ns + 32)
            assert margin_ns - 0.01 <= gap_ns < margin_ns + 8
    assert readings["1"][0].shape == (4, 1500)
    for qubit, pattern in patterns.items():
        iq = readings[qubit][0].reshape(4, -1).mean(axis=1)
        assert excitation(driver, qubit, iq) == pytest.approx(pattern, abs=0.25)


def test_a_group_stays_aligned_beside_another_program(lab, driver):
    group = aligned({qubit: flips(driver, qubit, [1, 0, 1], 900, 4e4) for qubit in "01"})
    driver.run(group | {"12": flips(driver, "12", [1, 0, 0, 1, 0], 300)})
    assert (lab.meter.uploads, timelines(lab, "0")) == (1, timelines(lab, "1"))


def test_those_that_cannot_play_together_never_overlap(lab, driver):
    programs = {qubit: flips(driver, qubit, [1, 0], 10) for qubit in QUBITS}
    programs |= {qubit: with_readout(programs[qubit], amplitude=0.6) for qubit in "01"}
    swept_ghz = readout(driver, "14").frequency_ghz + np.array([0, 0.01])
    programs["14"] = with_readout(programs["14"], frequency_ghz=swept_ghz)
    outcomes, uploads = uploads_of(lab, driver, aligned(programs))

    assert sorted(uploads, key=min) == [{"0", "12"}, {"1"}, {"14"}]
    assert [own[0].shape for own in outcomes.values()] == [(2,)] * 4


def break_the_drive_of_qubit_12(lab):
    if lab.family == "quel1":
        box, port = lab.boxes.wiring["12"][0]
        lab.boxes.boxes[box].broken_ports.add(port)
    else:
        lab.boxes.refusals.add(("configure", lab.boxes.wiring["12"][0]))


def test_a_members_failure_is_its_own(make_lab, family, connect):
    lab = make_lab(family)
    driver = connect(lab)
    break_the_drive_of_qubit_12(lab)
    programs = {qubit: flips(driver, qubit, [1, 0], 10) for qubit in (*QUBITS, "2")}
    programs["2"] = with_readout(programs["2"], frequency_ghz=5.0)
    outcomes, uploads = uploads_of(lab, driver, aligned(programs))

    failed = {qubit for qubit, own in outcomes.items() if isinstance(own, InstrumentError)}
    assert (failed, uploads) == ({"2", "12"}, [{"0", "1"}, {"14"}])


@pytest.mark.parametrize(
    ("qubit", "changes", "words"),
    [
        ("1", {"amplitude": 0.95}, "of full scale"),
        ("1", {"frequency_ghz": 5.0}, "too far from"),
        ("12", {}, "the upload failed"),
    ],
)
def test_companions_never_take_turns(make_lab, family, connect, qubit, changes, words):
    lab = make_lab(family)
    driver = connect(lab)
    break_the_drive_of_qubit_12(lab)
    programs = {each: flips(driver, each, [1, 0], 10) for each in ("0", "14", qubit)}
    programs[qubit] = with_readout(programs[qubit], **changes)
    outcomes = driver.run(accompanied(programs))
    assert all(words in str(own) for own in outcomes.values())
    assert lab.meter.uploads == 0


def test_a_companion_may_be_silent_at_some_points_or_at_all(lab, driver):
    programs = {qubit: flips(driver, qubit, [1, 0, 0, 1]) for qubit in QUBITS}
    programs["1"] = with_readout(programs["1"], amplitude=np.array([0, 0.1, 0, 0.1]))
    programs["12"] = with_readout(flips(driver, "12", [0] * 4), amplitude=0.0)
    programs["14"] = with_readout(programs["14"], amplitude=0.0)
    (iq,) = driver.run(accompanied(programs))["0"]

    assert (lab.meter.uploads, len(lab.boxes.bursts_to("14"))) == (1, 2)
    assert excitation(driver, "0", iq) == pytest.approx([1, 0, 0, 1], abs=0.2)


def test_a_readout_frequency_may_be_swept_beside_companions(lab, driver):
    swept_ghz = readout(driver, "0").frequency_ghz + np.array([0.0, -0.02, 0.0])
    programs = {qubit: flips(driver, qubit, [1, 0, 0], 400) for qubit in ("0", "1", "12")}
    programs["0"] = with_readout(replace(programs["0"], single_shot=True), frequency_ghz=swept_ghz)
    programs["1"] = with_readout(programs["1"], amplitude=np.array([0.3, 0.3, 0]))
    (beside,) = driver.run(accompanied(programs))["0"]
    (upload,), size, flipped = played(lab, "0"), lab.meter.bytes, lab.boxes.bursts_to("12")
    (alone,) = driver.run({"0": programs["0"]})["0"]

    assert [probe.frequency_ghz for probe in upload.probes] == pytest.approx(swept_ghz, abs=1e-4)
    assert 0 < upload.probes[0].start_ns - flipped[0].start_ns < 210
    assert beside.mean(axis=1) == pytest.approx(alone.mean(axis=1), rel=0.08)
    assert size < 1.2 * (lab.meter.bytes - size)  # No samples come back for the companions.


@pytest.mark.parametrize("other", ["1", "12"])
def test_restless_shots_follow_each_other_around_the_pass_too(lab, driver, other):
    pattern = [0, 1, 0, 1, 1, 0, 1]
    own = flips(driver, "0", pattern, 1000, 4e3, single_shot=True, restless=True)
    (iq,) = driver.run({"0": own, other: staircase(driver, other, 3, 1000, 2e4)})["0"]

    assert [len(each.probes) % 7 for each in played(lab, "0")] == [0]
    assert played(lab, "0")[0].period_ns / len(played(lab, "0")[0].probes) < 4800
    assert (correlations(iq).values * (1 - 2 * np.array(pattern)) > 0.45).all()


def test_restless_shots_are_never_cut_by_points(make_lab, connect, monkeypatch):
    monkeypatch.setitem(FAMILIES, "quel3", FAMILIES["quel3"]._replace(most_pulses=4))
    driver = connect(make_lab("quel3"))
    options = {"single_shot": True, "restless": True}
    patterns = {"0": [1, 0, 1, 1, 1], "1": [1] * 5}
    programs = {q: flips(driver, q, own, 9, 4e3, **options) for q, own in patterns.items()}
    outcomes = driver.run(aligned(programs))
    assert outcomes["0"][0].shape == (5, 9) and "one upload" in str(outcomes["1"])


@pytest.mark.parametrize(("points", "rest_ns"), [(10, 1e5), (50, 4e3), (50, 1e5)])
def test_the_stated_cost_is_near_what_the_boxes_see(make_lab, family, connect, points, rest_ns):
    lab = make_lab(family)
    driver = connect(lab)
    programs = aligned({qubit: staircase(driver, qubit, points, 300, rest_ns) for qubit in "0123"})
    driver.run(programs)
    # The meter leaves out the host's own work.
    stated_s = joint_seconds(programs.values(), driver.capabilities)
    assert 1 <= stated_s / lab.meter.controller_seconds < 1.35


@pytest.mark.parametrize(
    ("rules", "is_surveyed", "joins"),
    [({"join": True}, True, True), ({"join": True}, False, False), ({}, True, False)],
)
def test_real_hardware_joins_only_if_agreed_and_surveyed(
    make_lab, tmp_path, exits, rules, is_surveyed, joins
):
    lab = make_lab("quel1")
    if is_surveyed:
        survey = {each.name: dict.fromkeys(lab.targets, 1e-4) for each in CROSSTALK}
        exits.enter_context(lab.surveyed(lambda _: survey))
    chip, plan = lab.chip_file, [{"task": "CheckRabi", "run_parameters": {"restless": True}}]
    chip["conflicts"] |= rules
    with lab.in_controller_time(), Lab(chip, state=tmp_path / "state", use_ray=False) as ours:
        report = ours.run(plan, "0,1", yes=True, quiet=True).to_json()
    first, second = (report["qubits"][qubit] for qubit in "01")
    assert first["transition"] == second["transition"] == "pass"
    assert (first["jobs"][0] == second["jobs"][0]) is joins
