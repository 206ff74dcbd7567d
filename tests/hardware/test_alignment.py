"""Programs of several qubits on one timeline."""

from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware.alignment import aligned, rhythm_of
from qubitune.hardware.backend import IDEAL
from qubitune.hardware.cost import job_seconds, joint_seconds
from qubitune.hardware.program import Companion, Loop, Measure, Play, Program, Repeat, Sweep, Wait
from qubitune.hardware.program_json import decode, encode, to_json
from qubitune.hardware.timeline import shots_of


def decay(delays_ns, pulse_ns=32.0, readout_ns=384.0, shots=10, rest_ns=4000.0, **more):
    steps = Play(5.0, 0.1, pulse_ns), Wait(np.array(delays_ns, dtype=float))
    return Program((Sweep(steps, Measure(7.0, 0.1, readout_ns)),), shots, rest_ns, **more)


def readout_starts_ns(program):
    """In two passes, from the written-out timeline."""
    starts, at_ns = [], 0.0
    for shot in shots_of(program) * 2:
        starts += [at_ns + start_ns for start_ns, _ in shot.measurements]
        at_ns += shot.duration_ns + program.rest_ns
    return starts


def test_readouts_start_together_and_each_pulse_keeps_its_distance_from_its_own():
    nested = Sweep(
        (Repeat((Play(5.2, 0.1, 16.0),), np.array([[1, 2], [3, 40]])),),
        Measure(7.1, 0.1, 768.0),
        (Loop("outer", 2), Loop("inner", 2)),
    )
    two_sweeps = decay([0, 50], 24.0).sweeps + decay([700, 10], 24.0).sweeps
    own = {
        "0": decay([0, 100, 200, 300], shots=30),
        "1": Program((nested,), 7, 9000.0),
        "2": Program(two_sweeps, 12, 500.0),
    }
    joined = aligned(own)
    for qubit, program in joined.items():
        assert readout_starts_ns(program) == readout_starts_ns(joined["0"])
        assert (program.shots, program.aligned_with) == (30, ("0", "1", "2"))
        assert program.rest_ns >= own[qubit].rest_ns
        for now, before in zip(shots_of(program), shots_of(own[qubit]), strict=True):
            assert [now.duration_ns - each.start_ns for each in now.pulses] == [
                before.duration_ns - each.start_ns for each in before.pulses
            ]
    assert joint_seconds(joined.values(), IDEAL) == pytest.approx(job_seconds(joined["0"], IDEAL))


def test_no_shot_waits_for_longer_than_its_own_program_allows():
    short, long = decay([0, 100], slack_ns=50), decay([0, 150])
    assert rhythm_of(short).beside(rhythm_of(long)).playing_seconds == long.playing_seconds
    assert not rhythm_of(short).beside(rhythm_of(decay([0, 152], slack_ns=1e6)))
    assert not rhythm_of(short).beside(rhythm_of(replace(long, rest_ns=4002.0)))
    assert not rhythm_of(short).beside(rhythm_of(decay([0, 100, 100], slack_ns=1e6)))
    # Two that each suit a third may be too much for it together.
    late_pulse, long_rest = (
        decay([40, 140], slack_ns=1e3),
        decay([0, 100], rest_ns=4040.0, slack_ns=1e3),
    )
    assert rhythm_of(short).beside(rhythm_of(long_rest))
    assert not rhythm_of(short).beside(rhythm_of(late_pulse)).beside(rhythm_of(long_rest))


def test_a_program_that_measures_twice_or_retunes_is_never_aligned():
    plain = decay([0, 100])
    (sweep,) = plain.sweeps
    twice = replace(plain, sweeps=(replace(sweep, steps=sweep.all_steps),))
    for program in (twice, replace(plain, retunes=True)):
        assert rhythm_of(program) is None
        with pytest.raises(ValueError, match="play together"):
            aligned({"0": plain, "1": program})


def test_companions_are_paid_for_and_stored_with_their_program():
    program = decay([0, 100], beside=(Companion("3", decay([5000, 5000])),))
    assert job_seconds(program, IDEAL) == pytest.approx(job_seconds(decay([5000, 5000]), IDEAL))
    assert to_json(decode(encode(program))) == to_json(program)
