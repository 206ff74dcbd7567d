from dataclasses import replace

import numpy as np
import pytest

from qubitune.api.python.lab import Lab
from qubitune.hardware.alignment import aligned
from qubitune.hardware.backend import Capabilities, InstrumentError
from qubitune.hardware.points import Pause, points_of
from qubitune.hardware.program import (
    Lookup,
    Measure,
    Play,
    Program,
    Repeat,
    Shape,
    ShiftPhase,
    Sweep,
    Wait,
)
from qubitune.hardware.splitting import run_within_limits
from qubitune.model.errors import BadInputError

READ = Measure(7.0, 0.1, 384.0)
PULSE = Play(5.0, 0.1, 20.0)


class Ruler:
    """Answers each point with its length, and each shot with its number so far."""

    def __init__(self, **limits):
        self.capabilities, self.seen = Capabilities(**limits), []

    def run(self, programs):
        self.seen.append(programs)
        readings = {}
        for target, program in programs.items():
            lengths = np.array([point.drive_ns for point in points_of(program)])
            shots = np.add.outer(lengths, 1j * np.arange(program.shots))
            readings[target] = program.by_sweep(shots if program.single_shot else lengths)
        return readings


def one(*steps, measure=READ, **settings):
    return Program((Sweep(steps, measure),), 10, **settings)


@pytest.mark.parametrize("single_shot", [False, True])
def test_a_split_program_returns_what_the_whole_would(single_shot):
    table = Lookup(((PULSE,), (Wait(2.0),)), tuple(np.arange(n) % 2 for n in range(1, 6)))
    nested = Repeat((Wait(np.arange(7) * 2.0), PULSE), np.arange(7))
    sweeps = Sweep((nested,), READ), Sweep((), READ), Sweep((table,), READ)
    programs = {"0": Program(sweeps, 10, single_shot=single_shot), "1": one(PULSE)}
    driver = Ruler(max_points=3, max_shots=4)
    split, whole = run_within_limits(driver, programs, 1.0), Ruler().run(programs)

    for target in programs:
        for found, wanted in zip(split[target], whole[target], strict=True):
            assert found.real == pytest.approx(wanted.real)
    if single_shot:
        assert split["0"][0][0].imag.tolist() == [0, 1, 2, 3, 0, 1, 2, 3, 0, 1]
    pieces = [piece for batch in driver.seen for piece in batch.values()]
    assert max(len(points_of(piece)) for piece in pieces) == 3
    assert max(piece.shots for piece in pieces) == 4


@pytest.mark.parametrize(
    ("program", "words"),
    [
        (one(replace(PULSE, amplitude=np.array([0.1, -0.6]))), "amplitude of 0.6"),
        (one(replace(PULSE, amplitude=np.nan)), "amplitude of nan"),
        (one(Lookup(((replace(PULSE, amplitude=0.7),),), (np.array([0]),))), "amplitude"),
        (one(Play(5.0, 0.45, 16.0, Shape.GAUSSIAN, beta=9.0)), "amplitude"),
        (one(measure=replace(READ, amplitude=0.51)), "amplitude"),
        (one(Wait(30.0)), "30 ns is off"),
        (one(Wait(8.0)), "8 ns is off"),
        (one(Wait(-16.0)), "-16 ns is off"),
        (one(replace(PULSE, frequency_ghz=5.6)), "drive frequency of 5.6"),
        (one(measure=replace(READ, frequency_ghz=np.array([7.0, 7.2]))), "readout frequency"),
        (one(measure=replace(READ, duration_ns=100.0)), "readout of 100 ns"),
        (one(PULSE, replace(PULSE, frequency_ghz=np.array([5.0, 4.8]))), "2 drive frequencies"),
        (one(configuration="ef"), "no 'ef' configuration"),
    ],
)
def test_what_is_out_of_limits_never_reaches_the_driver_and_fails_alone(program, words):
    driver = Ruler(
        sample_period_ns=4.0,
        shortest_ns=16.0,
        readout_step_ns=8.0,
        drive_bands={"0": (4.5, 5.5)},
        readout_bands={"0": (6.9, 7.1)},
        max_carriers=1,
        configurations=frozenset({"ge"}),
    )
    at_the_limit = one(Play(9.0, 0.5, 16.0, Shape.GAUSSIAN, beta=1.0))
    outcomes = run_within_limits(driver, {"0": program, "1": at_the_limit}, 0.5)
    assert isinstance(outcomes["0"], InstrumentError) and words in str(outcomes["0"])
    assert outcomes["1"][0].tolist() == [16]
    assert [list(batch) for batch in driver.seen] == [["1"]]


def test_times_snap_to_the_nearest_that_can_be_played():
    snapped = Capabilities(sample_period_ns=4.0, shortest_ns=16.0).on_grid([0, 7, 9, 17, 19, 101])
    assert snapped.tolist() == [0, 0, 16, 16, 20, 100]


def test_points_carry_shifts_of_phase_and_merge_waits():
    turn = Repeat((ShiftPhase(np.pi / 2), Wait(4.0)), np.array([0, 3]))
    first, second = points_of(one(turn, replace(PULSE, phase_rad=np.pi), Wait(0.0)))
    assert [event.phase_rad for event in first.events] == [np.pi]
    assert second.events[0] == Pause(12.0)
    assert second.events[1].phase_rad == pytest.approx(np.pi / 2)


@pytest.mark.parametrize(
    ("limits", "plan", "words"),
    [
        ({}, "bringup", "no 'ef' configuration"),
        ({"drive_bands": {"1": (5.0, 5.302)}}, "tuneup", "on qubit 1, a drive frequency of 5.305"),
        ({"readout_step_ns": 10.0}, "tuneup", "readout of 384 ns"),
    ],
)
def test_preflight_refuses_what_the_backend_cannot_run(
    desk, desk_chip, monkeypatch, tmp_path, limits, plan, words
):
    monkeypatch.setattr(desk, "capabilities", replace(desk.capabilities, **limits))
    with pytest.raises(BadInputError, match=words):
        Lab(desk_chip, state=tmp_path / "state").validate(plan)


def test_tasks_fit_the_times_that_a_coarse_grid_really_plays(
    desk, desk_chip, monkeypatch, tmp_path
):
    limits = {"sample_period_ns": 20.0, "shortest_ns": 20.0, "usual_readout_ns": 1000.0}
    monkeypatch.setattr(desk, "capabilities", replace(desk.capabilities, **limits))
    seen, honest = [], desk.run
    monkeypatch.setattr(desk, "run", lambda self, batch: seen.append(batch) or honest(self, batch))
    nodes = [
        {"task": "CheckRamsey", "candidates": "qubit_frequency"},
        {"task": "CheckRabi", "candidates": "control_amplitude"},
    ]
    with Lab(desk_chip, state=tmp_path / "state", use_ray=False) as lab:
        report = lab.run({"nodes": nodes}, quiet=True).to_json()

    for target, true_ghz in (("0", 5.001), ("1", 5.301)):
        found = report["qubits"][target]["committed"]
        assert found["qubit_frequency"] == pytest.approx(true_ghz, abs=50e-6)
        assert found["control_amplitude"] == pytest.approx(0.0125 / 0.13, rel=0.02)
    assert any(len(batch) == 2 for batch in seen)
    programs = [program for batch in seen for program in batch.values()]
    assert {sweep.measure.duration_ns for each in programs for sweep in each.sweeps} == {1000}


def test_aligned_programs_start_afresh_if_one_stops_between_their_pieces():
    class Failing(Ruler):
        def run(self, programs):
            failure = {"1": InstrumentError("timed out")} if len(self.seen) == 1 else {}
            return super().run(programs) | failure

    program, driver = one(Wait(2.0 * np.arange(6))), Failing(max_points=2)
    outcomes = run_within_limits(driver, aligned({"0": program, "1": program}), 1.0)
    assert [list(batch) for batch in driver.seen] == [["0", "1"]] * 2 + [["0"]] * 4
    assert str(outcomes["1"]) == "timed out"
    assert outcomes["0"][0].real == pytest.approx(2.0 * np.arange(6))
