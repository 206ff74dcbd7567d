import gc
import pickle
import weakref
from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware.backend import Capabilities, FrequencyChanges
from qubitune.hardware.cost import job_seconds, uploads
from qubitune.hardware.limits import objection
from qubitune.hardware.program import (
    FLUX,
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
from qubitune.hardware.program_json import decode, encode
from qubitune.hardware.timeline import shots_of
from tests.tasks.backends import tuned

READ = Measure(7.0, 0.1, 100.0)
OTHER_DRIVE, OTHER_READOUT = Channel(Port.DRIVE, "1"), Channel(Port.READOUT, "1")
FREQUENCIES, LENGTHS = np.array([[4.9], [5.0], [5.1]]), np.array([[10.0, 30.0]])
CHEVRON = Sweep((Play(FREQUENCIES, 0.1, LENGTHS),), READ, (Loop("frequency", 3), Loop("length", 2)))
PAIR = Sweep(
    (
        Play(5.0, 0.1, 20.0, Shape.gaussian(0.2, 0.0), beta=0.3),
        Play(6.0, 0.1, np.array([10.0, 50.0]), channel=OTHER_DRIVE),
        ShiftPhase(1.0, OTHER_DRIVE),
        Repeat((Play(0.0, 0.3, 8.0, channel=FLUX), Play(5.0, 0.1, 12.0)), 2),
        Lookup(((Play(6.0, 0.1, 4.0, channel=OTHER_DRIVE),),), (np.array([0]), np.zeros(0, int))),
        Align(),
        Measure(7.1, 0.1, 200.0, OTHER_READOUT),
    ),
    READ,
)


@pytest.mark.parametrize("loops", [(), (Loop("length", 2),)])
def test_a_sweeps_arrays_are_freed_without_a_search_for_cycles(loops):
    gc.disable()
    try:
        sweep = Sweep((Repeat((Wait(np.array([4.0, 8.0])),), 2),), READ, loops)
        assert sweep.durations_ns[1] == sweep.part(np.array([1])).durations_ns[0]
        alive = weakref.ref(sweep)
        del sweep
        assert alive() is None
    finally:
        gc.enable()


def test_loops_play_from_the_outermost_in():
    pulses = [shot.pulses[0].pulse for shot in shots_of(Program((CHEVRON,), 1))]
    wanted = [(ghz, ns) for ghz in (4.9, 5.0, 5.1) for ns in (10, 30)]
    assert [(each.frequency_ghz, each.duration_ns) for each in pulses] == wanted
    assert CHEVRON.durations_ns.tolist() == [110, 130] * 3


def test_channels_play_at_once_until_they_are_aligned():
    first, second = shots_of(Program((PAIR,), 1))
    assert [
        (start, pulse.channel.port, pulse.channel.qubit, rad) for start, pulse, rad in first[0]
    ] == [
        (0, "drive", None, 0),
        (0, "drive", "1", 0),
        (20, "flux", None, 0),
        (20, "drive", None, 0),
        (32, "flux", None, 0),
        (32, "drive", None, 0),
        (10, "drive", "1", 1),
    ]
    starts = [[start for start, _ in shot.measurements] for shot in (first, second)]
    assert starts == [[44, 44], [50, 50]]
    assert [first.duration_ns, second.duration_ns] == PAIR.durations_ns.tolist() == [244, 250]
    assert Program((PAIR, CHEVRON), 5, single_shot=True).shapes == [(2, 2, 5), (6, 5)]


@pytest.mark.parametrize(
    ("sweep", "words"),
    [
        (Sweep((Wait(np.zeros(2)), Wait(np.zeros(3))), READ), "differ in length"),
        (Sweep((Wait(np.zeros(2)),), READ, CHEVRON.loops), "does not fit loops"),
        (Sweep((Repeat((READ,), np.array([1, 2])),), READ), "equally often"),
    ],
)
def test_a_sweep_that_makes_no_sense_says_why(sweep, words):
    with pytest.raises(ValueError, match=words):
        _ = Program((sweep,), 1).shapes


@pytest.mark.parametrize(
    ("lacking", "words"),
    [
        ({"ports": frozenset({Port.DRIVE, Port.READOUT})}, "no flux channel"),
        ({"several_qubits": False}, "names 1 too"),
        ({"several_measurements": False}, "only at the end"),
        ({"drive_bands": {"1": (5.0, 5.5)}}, "drive frequency of 6.0"),
    ],
)
def test_a_backend_gets_only_the_forms_that_it_declares(lacking, words):
    able = {"ports": frozenset(Port), "several_qubits": True, "several_measurements": True}
    program = Program((replace(PAIR, steps=(READ, *PAIR.steps)),), 1)
    assert objection(program, "0", Capabilities(**able), 1.0) is None
    assert words in objection(program, "0", Capabilities(**able | lacking), 1.0)


def test_a_stored_program_plays_as_the_original_did():
    program = Program((PAIR, CHEVRON), 7, 1e4, single_shot=True, configuration="ef")
    stored = decode(encode(program))
    assert repr(shots_of(stored)) == repr(shots_of(program))
    assert (stored.shots, stored.rest_ns, stored.configuration) == (7, 1e4, "ef")
    assert stored.sweeps[1].loops == CHEVRON.loops


def test_a_shape_is_itself_in_another_process():
    assert pickle.loads(pickle.dumps(Shape.SQUARE)) is Shape.SQUARE
    stored = decode(encode(Program((PAIR,), 1)))
    assert stored.sweeps[0].steps[0].shape is Shape.gaussian(0.2, 0.0)


@pytest.mark.parametrize(
    ("limits", "nested", "flat"),
    [
        ({}, 1, 1),
        ({"drive_changes": FrequencyChanges.EVEN_STEPS}, 1, 3),
        ({"drive_changes": FrequencyChanges.NONE}, 3, 3),
        ({"readout_changes": FrequencyChanges.NONE}, 1, 1),
        ({"upload_pulses": 4}, 2, 2),
        ({"upload_ns": 2000.0}, 4, 4),
    ],
)
def test_a_stated_loop_saves_uploads_where_the_hardware_has_one(limits, nested, flat):
    program, capabilities = Program((CHEVRON,), 10, 1000.0), Capabilities(**limits)
    assert (uploads(program, capabilities), uploads(program.flat, capabilities)) == (nested, flat)


def test_a_job_costs_its_uploads_points_pulses_samples_and_shots():
    costs = {"point_seconds": 0.01, "pulse_seconds": 0.001, "pass_ratio": 1e3, "shot_seconds": 1e-4}
    pass_s = 6 * 1120e-9
    wanted_s = 0.3 + 6 * 0.01 + 6 * 0.001 + 1e3 * pass_s + 10 * (pass_s + 6e-4)
    found_s = job_seconds(Program((CHEVRON,), 10, 1000.0), Capabilities(0.3, **costs))
    assert found_s == pytest.approx(wanted_s)


def test_on_the_twin_a_shot_goes_on_from_what_it_measured():
    bench = tuned(1)
    stored = bench.stored
    read = Measure(stored["readout_frequency"], stored["readout_amplitude"], 384.0)
    half = Play(stored["qubit_frequency"], stored["control_amplitude"], 20.0)
    sweep = Sweep((half, read, Repeat((half, half), np.array([0, 1]))), read)
    (iq,) = bench.play(Program((sweep,), 4000, 1e6, single_shot=True))
    assert iq.shape == (2, 2, 4000)
    centred = iq - iq.mean()
    along = (centred * np.exp(-0.5j * np.angle(np.sum(centred**2)))).real
    left_alone, flipped = (np.corrcoef(point)[0, 1] for point in along)
    assert left_alone > 0.5 and flipped < -0.5
