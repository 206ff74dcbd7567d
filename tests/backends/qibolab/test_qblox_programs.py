"""What Qblox's sequencers would play, from the programs and waveforms that reach them."""

from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware import cost
from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import (
    Align,
    Channel,
    Lookup,
    Loop,
    Measure,
    Play,
    Port,
    Program,
    Repeat,
    Shape,
    ShiftPhase,
    Sweep,
    Wait,
)
from qubitune.hardware.splitting import run_within_limits
from qubitune.tasks.routines.clifford import clifford_group
from tests.backends.qibolab.echo import TOLERANCE, echo, echo_of

GHZ = {"0": 5.1, "1": 5.32, "2": 6.0}
READS = {
    "0": Measure(7.1, 0.1, 450.0),
    "1": Measure(7.3, 0.1, 309.0),
    "2": Measure(7.6, 0.1, 800.0),
}
READ, SQUARE = READS["0"], Play(5.1, 0.3, 20.0)
BELL = Play(5.1, 0.3, 40.0, Shape.GAUSSIAN, beta=0.4)
LENGTHS_NS = np.round(640 * np.linspace(0, 1, 30) ** 1.35)
THREE_GHZ = np.array([5.095, 5.1, 5.105])
GRID = Loop("frequency", 3), Loop("length", 30)


def ramsey(points, target="0"):
    half = replace(SQUARE, frequency_ghz=GHZ[target])
    last = replace(half, phase_rad=np.sqrt(np.arange(points)))
    return Sweep((half, Wait(4.0 + 997 * np.arange(points)), last), READS[target])


def turning(counts):
    """Each pulse has a phase that no other has."""
    steps = BELL, ShiftPhase(1.0), Wait(44.0), replace(BELL, frequency_ghz=5.0), ShiftPhase(0.3)
    return Sweep((Repeat(steps, np.array(counts)),), READ)


def benchmark(lengths, target="0"):
    rng = np.random.default_rng(int(target))
    blocks = clifford_group().blocks(replace(BELL, frequency_ghz=GHZ[target]))
    return Sweep((Lookup(blocks, tuple(rng.integers(24, size=n) for n in lengths)),), READS[target])


def two_passes(points):
    half = replace(SQUARE, frequency_ghz=np.array([[5.1003], [5.0997]]))
    wait = Wait(100.0 + 500 * np.arange(points)[None])
    return Sweep((half, wait, half), READ, (Loop("frequency", 2), Loop("delay", points)))


# Sweeps, and the uploads that they take.
PROGRAMS = {
    "whole": ([ramsey(32)], 1),
    "cut": ([ramsey(40), ramsey(24)], 2),
    "chevron": ([Sweep((Play(THREE_GHZ[:, None], 0.2, LENGTHS_NS[None]),), READ, GRID)], 1),
    "cut under a sweeper": ([two_passes(70)], 3),
    "scan among others": (
        [ramsey(3), Sweep((Play(np.linspace(4.9, 5.6, 80), 0.2, 40.0),), READ)],
        3,
    ),
    "resonator": ([Sweep((), replace(READ, frequency_ghz=np.linspace(7.6, 6.8, 801)))], 1),
    "uneven": ([Sweep((Play(np.resize([5.1, 5.13, 5.0], 12), 0.2, 40.0),), READ)], 3),
    "fine amplitudes": ([Sweep((replace(BELL, amplitude=0.3 + 1e-4 * np.arange(20)),), READ)], 1),
    "trains": ([Sweep((Repeat((BELL,), 13 * np.arange(32)),), READ)], 1),
    "benchmark": ([benchmark([2000, 0, 1500, 1] * 3)], 1),
    "long benchmark": ([benchmark([9000] * 4)], 2),
    "many phases": ([turning([400, 3, 250])], 1),
    "waveform memory": ([Sweep((replace(BELL, duration_ns=1000.0 + np.arange(12)),), READ)], 2),
    "second carrier": (
        [Sweep((SQUARE, Play(np.linspace(4.78, 4.8, 9), 0.1, 150.0), SQUARE), READ)],
        1,
    ),
    "long waits": ([Sweep((SQUARE, Wait(2 * 65535.0 + np.arange(-2, 6)), SQUARE), READ)], 1),
}


@pytest.fixture
def play(lab, driver):
    lab.chip.play = echo
    return lambda programs: run_within_limits(driver, programs, 1.0)


def assert_echoed(readings, program):
    assert np.concatenate(readings) == pytest.approx(echo_of(program), abs=TOLERANCE)


@pytest.mark.parametrize("name", PROGRAMS)
def test_each_point_plays_as_written_and_follows_the_right_one(lab, driver, play, name):
    sweeps, uploads = PROGRAMS[name]
    program = Program(tuple(sweeps), 5, rest_ns=100e3)
    assert_echoed(play({"0": program})["0"], program)
    assert lab.meter.uploads == uploads
    assert {upload.shots for upload in lab.uploads} == {5}
    if name not in ("waveform memory", "benchmark", "long benchmark"):
        assert cost.uploads(program, driver.capabilities) == uploads


@pytest.mark.parametrize("sweep", [ramsey(40), two_passes(5)])
def test_single_shots_come_back_by_point(lab, play, sweep):
    program = Program((sweep,), 6, single_shot=True)
    lab.chip.play = lambda *asked, single_shot: echo(*asked, single_shot) + np.arange(6)
    (iq,) = play({"0": program})["0"]
    assert_echoed([iq - np.arange(6)], program)


def test_no_rest_makes_a_wait_that_does_not_compile(play):
    for rest_ns in range(65535 + 1660, 65535 + 1700, 3):
        program = Program((Sweep((SQUARE,), READ),), 2, float(rest_ns))
        assert_echoed(play({"0": program})["0"], program)


def test_qubits_share_uploads_and_each_keeps_its_own_rest_and_shots(lab, play):
    programs = {
        "0": Program((ramsey(40),), 7, rest_ns=50e3),
        "1": Program((ramsey(20, "1"),), 3, rest_ns=170e3, single_shot=True),
        "2": Program((ramsey(50, "2"),), 5, rest_ns=90e3),
    }
    for target, readings in play(programs).items():
        assert_echoed(readings, programs[target])
    assert [len(upload.probes) for upload in lab.uploads] == [3, 2]


def test_benchmarks_that_fit_one_by_one_fit_together(lab, play):
    programs = {target: Program((benchmark([7000] * 3, target),), 2) for target in GHZ}
    for target, readings in play(programs).items():
        assert_echoed(readings, programs[target])
    assert lab.meter.uploads == 1


def test_loud_probes_take_turns(lab, play):
    loud = {t: Program((Sweep((), replace(READS[t], amplitude=0.6)),), 2) for t in "01"}
    assert not any(isinstance(each, InstrumentError) for each in play(loud).values())
    assert [len(upload.probes) for upload in lab.uploads] == [1, 1]


def test_a_program_drives_and_measures_two_qubits_several_times(play):
    other = Play(6.0, 0.2, 22.0 + np.arange(6), channel=Channel(Port.DRIVE, "2"))
    other_read = replace(READS["2"], channel=Channel(Port.READOUT, "2"))
    steps = (SQUARE, other, Align(), BELL, READ, other, other_read, Wait(3000.0), SQUARE)
    program = Program((Sweep(steps, READ),), 4)
    (iq,) = play({"0": program})["0"]
    assert iq[:, [0, 2]].ravel() == pytest.approx(echo_of(program), abs=TOLERANCE)
    assert iq[:, 1] == pytest.approx(echo_of(program, "2"), abs=TOLERANCE)


@pytest.mark.parametrize(
    ("steps", "words"),
    [
        ((READ, SQUARE), "must start 2144 ns apart"),
        ((replace(BELL, duration_ns=9000.0),), "16384 samples"),
        ((Repeat((SQUARE, Wait(8.0)), 6000),), "10000 instructions"),
        ((replace(SQUARE, channel=Channel(Port.DRIVE, "7")),), "no qubit '7'"),
        ((replace(READ, frequency_ghz=7.11), Wait(3000.0)), "two settings of 0/probe"),
    ],
)
def test_what_cannot_be_played_fails_only_its_own_qubit(lab, play, steps, words):
    fine = Program((ramsey(4, "2"),), 2)
    answers = play({"0": Program((Sweep(steps, READ),), 2), "2": fine})
    assert isinstance(answers["0"], InstrumentError) and words in str(answers["0"])
    assert_echoed(answers["2"], fine)
    assert lab.meter.uploads == 1
