"""What biases, flux pulses and filters put on the outputs of a Qblox cluster."""

from contextlib import closing
from dataclasses import replace

import numpy as np
import pytest

from qubitune.api.setup.chip_file import load_chip
from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.cost import uploads
from qubitune.hardware.cz import CZ
from qubitune.hardware.program import (
    FLUX,
    Align,
    Bias,
    Channel,
    FluxLine,
    Loop,
    Measure,
    Play,
    Port,
    Program,
    Repeat,
    Shape,
    Sweep,
    waveform,
)
from qubitune.model.errors import BadInputError
from tests.backends.qibolab.echo import TOLERANCE, echo, echo_of
from tests.backends.qibolab.flux.tunable import GATE, edited, give_cz, pulse, tunable
from tests.backends.qibolab.small_platform import small_platform

qibolab = pytest.importorskip("qibolab")

READ, READ_2 = Measure(7.1, 0.08, 450.0), Measure(7.6, 0.1, 800.0)
LABS = {"0/flux": 0.1, "1/flux": 0.2, "2/flux": 0.1 + 0.2, "coupler/flux": -0.25}
VOLTS = 2.5 if qibolab.__version__ >= "0.2.17" else 2.5 / np.sqrt(2)
"""For a unit of offset."""


@pytest.fixture
def flux(lab):
    lab.chip.play = echo
    with closing(load_chip(tunable(lab.folder, couplings=[[0, 2]]))[1]) as backend:
        backend.connect()
        yield backend


def stating(*lines, steps=(), read=READ):
    return Program((Sweep(steps, read),), 2, flux_lines=lines)


def biases(upload):
    return pytest.approx({name: volts / VOLTS for name, volts in upload.biases_volts.items()})


def test_each_bias_is_one_upload_and_the_labs_come_back(lab, flux):
    levels, tone = np.array([[-0.5, 0.0, 0.5]]), Play(np.linspace(5.0, 5.1, 6)[:, None], 0.1, 40.0)
    steps = Bias(levels), Bias(-levels, Channel(Port.FLUX, "1")), tone
    lines = FluxLine(0.1), FluxLine(0.2, qubit="1"), FluxLine(0.35, qubit="2")
    program = Program((Sweep(steps, READ, (Loop("f", 6), Loop("bias", 3))),), 2, flux_lines=lines)
    (iq,) = flux.run({"0": program})["0"]
    assert iq.real == pytest.approx(echo_of(program).real, abs=TOLERANCE)
    wanted = [LABS | {"0/flux": at, "1/flux": -at, "2/flux": 0.35} for at in levels[0]]
    assert [biases(each) for each in lab.uploads] == wanted
    assert uploads(program, flux.capabilities) == 3

    for _ in range(2):
        flux.restore_biases()
    flux.run({"0": stating(FluxLine(0.1))})
    flux.restore_biases()
    assert [biases(each) for each in lab.uploads][3:] == [LABS, LABS]
    assert lab.meter.resets == 1


def test_a_pulse_adds_as_many_volts_as_a_bias_of_its_size(lab, flux):
    shape, amplitudes = Shape.flat_top(4.0), np.array([0.3, -0.2])
    steps = Play(5.1, 0.1, 40.0), Align(), Play(0.0, amplitudes, 21.0, shape, channel=FLUX)
    flux.run({"0": stating(FluxLine(0.3), steps=steps)})
    (upload,) = lab.uploads
    volts = upload.biases_volts["0/flux"] / 0.3
    played = zip(upload.flux_pulses["0/flux"], upload.bursts["0"], upload.probes["0"], strict=True)
    for amplitude, ((start_ns, samples), burst, probe) in zip(amplitudes, played, strict=True):
        wanted = volts * amplitude * waveform(shape, 21.0, 0.0, 21).real
        assert samples == pytest.approx(wanted, abs=2e-4)
        assert (start_ns - burst.start_ns, probe.start_ns - start_ns) == (40, 21)


def test_no_copy_of_a_point_plays_its_pulse_at_another_bias(lab, flux):
    steps = Bias(np.array([-0.5, 0.5])), Play(0.0, np.array([0.9, -0.9]), 20.0, channel=FLUX)
    flux.run({"0": stating(FluxLine(0.1), steps=steps)})
    pulses = [(u, samples) for u in lab.uploads for _, samples in u.flux_pulses["0/flux"]]
    levels = [(u.biases_volts["0/flux"] + samples[0]) / VOLTS for u, samples in pulses]
    assert levels == pytest.approx([0.4, -0.4], abs=1e-3)


def test_a_tail_replaces_one_filter_of_the_labs_and_leaves_the_others(lab, flux):
    quick, slow = ({"kind": "exp", "amplitude": -0.125, "tau": ns} for ns in (20.0, 9000.0))
    with edited(lab.folder) as top:
        top["configs"]["0/flux"]["filters"] = [quick, slow]
        top["configs"]["1/flux"]["filters"] = [quick]
    found = []
    for tail in ((-0.125, 20.0), (0.03125, 40.0), (0.0, 0.0)):
        lines = FluxLine(0.1, *tail), FluxLine(0.2, qubit="1")
        flux.run({"0": stating(*lines, steps=(Play(0.0, 0.1, 20.0, channel=FLUX),))})
        found.append((lab.tail("0/flux"), lab.tail("0/flux", 1), lab.tail("1/flux")))
    assert found == [
        ((-0.125, 20), (-0.125, 9000), (-0.125, 20)),
        ((0.03125, 40), (-0.125, 9000), (-0.125, 20)),
        ((0, 20), (-0.125, 9000), (-0.125, 20)),
    ]
    flux.restore_biases()
    assert lab.tail("0/flux") == (-0.125, 20)


@pytest.mark.parametrize(
    ("line", "count"), [(FluxLine(0.2), 1), (FluxLine(0.25), 2), (FluxLine(0.2, 0.02, 30.0), 1)]
)
def test_programs_share_an_upload_only_if_they_state_a_bias_alike(lab, flux, line, count):
    mate = FluxLine(0.2, qubit="1")
    programs = {"0": stating(mate), "2": stating(replace(line, qubit="1"), read=READ_2)}
    assert not any(isinstance(each, InstrumentError) for each in flux.run(programs).values())
    assert len(lab.uploads) == count and "2" in lab.uploads[-1].probes
    assert biases(lab.uploads[-1]) == LABS | {"1/flux": line.bias}


def pair_program(*lines, count=2):
    reads = [replace(m, channel=Channel(Port.READOUT, q)) for q, m in (("0", READ), ("2", READ_2))]
    steps = Repeat(CZ.stored(GATE, ("0", "2")).steps(), count), reads[0]
    return stating(*lines, steps=steps, read=reads[1])


def test_the_labs_spectators_play_while_the_gate_pulses(lab, flux):
    give_cz(lab.folder)
    beside = Program((Sweep((), Measure(7.3, 0.1, 309.0)),), 2)
    answers = flux.run({"0-2": pair_program(FluxLine(0.3, qubit="2")), "1": beside})
    assert answers["0-2"][0].shape == (1, 2)
    upload = next(each for each in lab.uploads if each.flux_pulses)
    assert set(upload.probes) == {"0", "2"} and biases(upload) == LABS
    starts_ns = [start_ns for start_ns, _ in upload.flux_pulses["2/flux"]][-4::2]
    assert np.diff(starts_ns) == 44
    for channel, amplitude in (("1/flux", 0.4), ("coupler/flux", -0.1)):
        for wanted_ns, (start_ns, volts) in zip(
            starts_ns, upload.flux_pulses[channel][-2:], strict=True
        ):
            assert start_ns == wanted_ns
            assert volts == pytest.approx([2.5 * amplitude] * 36, abs=2e-4)

    refusal = flux.run({"0-2": pair_program(FluxLine(0.6, qubit="1"))})["0-2"]
    assert "takes its spectator 1 to a flux level" in str(refusal)


def test_a_spectators_samples_keep_their_edges_and_their_signs(lab, flux):
    give_cz(lab.folder)
    edge = np.array([0.1, 0.2, 0.3])
    half = np.concatenate([edge, np.full(24, 0.4), edge[::-1]])
    samples = qibolab.Custom(i_=np.concatenate([half, -half, np.zeros(10)]), q_=np.zeros(70))
    with edited(lab.folder) as top:
        sequence = top["native_gates"]["two_qubit"]["2-0"]["CZ"]
        sequence[-1] = pulse("coupler/flux", 70.0, 1.0, samples.model_dump(mode="json"))
    flux.run({"0-2": pair_program(count=1)})
    ((_, volts),) = lab.uploads[0].flux_pulses["coupler/flux"]
    shorter = np.concatenate([edge, np.full(12, 0.4), edge[::-1]])
    assert volts / 2.5 == pytest.approx(np.concatenate([shorter, -shorter]), abs=1e-4)


def test_a_running_backend_never_overrides_a_bias_that_the_lab_has_just_written(lab, flux):
    with edited(lab.folder) as top:
        top["configs"]["1/flux"]["offset"] = 0.27
    old, new = (stating(FluxLine(0.1), FluxLine(bias, qubit="1")) for bias in (0.2, 0.27))
    answers = flux.run({"0": old, "2": stating(read=READ_2)})
    assert "new flux bias for qubit 1" in str(answers["0"])
    for program in (new, old):
        flux.run({"0": program})
    assert [u.biases_volts["1/flux"] / VOLTS for u in lab.uploads] == pytest.approx(
        [0.27, 0.27, 0.2]
    )


def test_our_own_apply_is_no_news_but_the_labs_going_back_is(lab, flux):
    def plays(in_file, stated):
        with edited(lab.folder) as top:
            top["configs"]["0/flux"]["offset"] = in_file
        return not isinstance(flux.run({"0": stating(FluxLine(stated))})["0"], InstrumentError)

    turns = (0.1, 0.1), (0.1, 0.11), (0.11, 0.12), (0.1, 0.12)
    assert [plays(*each) for each in turns] == [True, True, True, False]


def test_a_range_is_for_all_qubits_or_for_some(qblox_platform):
    some = tunable(qblox_platform, flux_range=None, qubits={"Q2": {"flux_range": [0, 0.5]}})
    chip, backend = load_chip(some)
    assert [chip.flux_range_of(qubit) for qubit in chip.qubits] == [None, None, (0, 0.5)]
    assert chip.qubits["2"].design["qubit_frequency"] == 6.0
    biased = {q: v["flux_bias"] for q, v in backend.initial_values().items() if "flux_bias" in v}
    assert biased == {"2": LABS["2/flux"]}


@pytest.mark.parametrize(
    ("more", "words"),
    [
        ({"qubits": {7: {"flux_range": [0, 1]}}}, "qubits.7.*not one of the platform's"),
        ({"flux_range": [-2, 2]}, "flux_range.*wider than the ±1.* that the output of 0/flux"),
    ],
)
def test_a_range_that_cannot_be_is_refused(qblox_platform, more, words):
    with pytest.raises(BadInputError, match=words):
        load_chip(tunable(qblox_platform, **more))


def test_a_range_needs_a_flux_line(tmp_path):
    with pytest.raises(BadInputError, match="qubit A1 has no flux line"):
        load_chip(tunable(small_platform(tmp_path / "lab")))


def test_a_long_circuit_of_czs_fits_since_each_channel_has_a_memory_of_its_own(lab, flux):
    give_cz(lab.folder)
    (sweep,), count = pair_program(count=1).sweeps, 800
    (gate, read), tones = sweep.steps, (("0", 5.1), ("2", 6.0))
    turns = (Play(ghz, 0.1, 40.0, channel=Channel(Port.DRIVE, qubit)) for qubit, ghz in tones)
    circuit = Sweep((Repeat((*gate.steps, *turns), count), read), sweep.measure)
    (iq,) = flux.run({"0-2": Program((circuit,), 2, single_shot=True)})["0-2"]
    assert iq.shape == (1, 2, 2) and len(lab.uploads[0].flux_pulses["1/flux"]) == count
    phases = np.array([burst.samples[0] for burst in lab.uploads[0].bursts["2"]])
    assert np.angle(phases[1:] / phases[:-1]) == pytest.approx(GATE["cz_pulsed_phase"], abs=1e-3)
