from dataclasses import replace

import numpy as np
import pytest

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Align, Lookup, Play, Program, Shape, Sweep, Wait
from qubitune.hardware.qubex.families import FAMILIES
from qubitune.hardware.qubex.pulses import sampled
from tests.backends.qubex.programs import (
    excitation,
    flip,
    frequency_ghz,
    played,
    readout,
    staircase,
)

# The boxes round a period up, to 128 ns or to twice 102.4.
WRAP_NS = 210


def test_each_point_plays_at_the_frequencies_that_it_asks_for(lab, driver):
    steps_ghz = np.array([-0.04, 0.0, 0.013, 0.04])
    pulse, measure = flip(driver, "0"), readout(driver, "0")
    drive_ghz, read_ghz = pulse.frequency_ghz + steps_ghz, measure.frequency_ghz - steps_ghz
    sweep = Sweep((Play(drive_ghz, 0.1, 80.0),), replace(measure, frequency_ghz=read_ghz))
    driver.run({"0": Program((sweep,), 8)})

    (upload,) = played(lab, "0")
    assert list(map(frequency_ghz, upload.bursts)) == pytest.approx(drive_ghz, abs=2e-6)
    assert [probe.frequency_ghz for probe in upload.probes] == pytest.approx(read_ghz, abs=2e-6)


def test_a_long_scan_of_the_line_is_averaged_in_the_boxes_and_keeps_its_phase(lab, driver):
    measure = readout(driver, "0", frequency_ghz=np.linspace(10.05, 10.08, 400))
    (iq,) = driver.run({"0": Program((Sweep((), measure),), 4000, 2e3)})["0"]
    assert lab.meter.bytes < 10e6
    assert np.abs(np.angle(iq[1:] / iq[:-1])).max() < 0.3


def test_a_swept_readout_frequency_reads_as_strongly_as_it_does_alone(driver):
    measure = readout(driver, "0")
    read_ghz = measure.frequency_ghz + np.array([-0.05, 0.0, 0.03])

    def read(ghz):
        sweep = Sweep((), replace(measure, frequency_ghz=ghz))
        return np.abs(driver.run({"0": Program((sweep,), 8000, 6e5)})["0"][0])

    assert read(read_ghz) == pytest.approx(np.concatenate(list(map(read, read_ghz))), rel=0.04)


@pytest.mark.parametrize("points", [3, 60])
def test_a_program_is_one_upload_with_exactly_its_rests(lab, driver, points):
    program = staircase(driver, "0", points, 50, 1e5)
    steps = (*program.sweeps[0].steps, Wait(2.0 * np.arange(points) ** 2))
    driver.run({"0": replace(program, sweeps=(replace(program.sweeps[0], steps=steps),))})

    (upload,) = played(lab, "0")
    assert (lab.meter.uploads, upload.shots) == (1, 50)
    assert upload.heights == [(at + 1) / 1000 for at in range(points)]
    assert upload.rests_ns[:-1] == pytest.approx(1e5, abs=10)
    assert upload.rests_ns[-1] == pytest.approx(1e5, abs=WRAP_NS)


def test_rests_are_not_uploaded_where_the_chunks_can_hold_them(lab, driver):
    driver.run({"0": staircase(driver, "0", 15, 10, 1e6)})
    assert (lab.meter.uploads, lab.meter.bytes < 50_000) == (1, True)


def test_a_quel1_repeats_a_chunk_for_readouts_that_are_evenly_spaced(make_lab, connect):
    lab = make_lab("quel1")
    driver = connect(lab)
    waits_ns = np.repeat(800.0 * np.arange(14), 6)
    driver.run({"0": Program((Sweep((Wait(waits_ns),), readout(driver, "0")),), 10, 1e5)})
    (upload,) = played(lab, "0")
    assert np.diff([p.start_ns for p in upload.probes]) == pytest.approx(100_544 + waits_ns[1:])
    assert lab.meter.bytes < 50_000


def test_a_program_that_is_split_repeats_the_point_before_each_piece(lab, connect, monkeypatch):
    monkeypatch.setitem(FAMILIES, lab.family, FAMILIES[lab.family]._replace(most_probes=4))
    driver = connect(lab)
    (iq,) = driver.run({"0": staircase(driver, "0", 7, 9, 5e4, single_shot=True)})["0"]

    pieces = [[round(1000 * height) for height in each.heights] for each in played(lab, "0")]
    assert (pieces, iq.shape) == ([[7, 1, 2, 3], [3, 4, 5, 6], [6, 7]], (7, 9))


def test_the_labs_limit_on_an_upload_splits_the_shots(lab, connect):
    path = lab.folder / "config/system.yaml"
    packing = '"measurement": {"schedule_packing": {"max_repeated_timeline_duration_ns": 2000000}}'
    path.write_text(path.read_text().replace('"backend"', f'{packing}, "backend"'))
    driver = connect(lab)
    (iq,) = driver.run({"0": staircase(driver, "0", 2, 20, 1e5, single_shot=True)})["0"]
    assert [each.shots for each in played(lab, "0")] == [7, 7, 6]
    assert np.unique(iq).size == 40


def test_unlike_programs_share_an_upload_and_each_keeps_its_order(lab, driver):
    pattern = np.array([1.0, 0, 0, 1, 0])
    flips = Sweep((flip(driver, "12", pattern),), readout(driver, "12"))
    programs = {
        "0": staircase(driver, "0", 3, 900, 4e4),
        "12": Program((flips,), 300, 6e5, single_shot=True),
    }
    readings = driver.run(programs)

    (upload,) = played(lab, "0")
    assert lab.meter.uploads == 1
    assert lab.meter.playing_seconds < 1.3 * programs["12"].playing_seconds
    # Any padding comes before a throw-away point, and nowhere else.
    assert upload.rests_ns[:-1] == pytest.approx(4e4, abs=10)
    assert upload.heights[0] == 0.003 or upload.rests_ns[-1] == pytest.approx(4e4, abs=WRAP_NS)
    assert upload.heights[-3:] == [0.001, 0.002, 0.003]
    assert len(upload.heights) // 3 * upload.shots >= 900
    assert readings["12"][0].shape == (5, 300)
    found = excitation(driver, "12", readings["12"][0].mean(axis=1))
    assert found == pytest.approx(pattern, abs=0.15)


@pytest.mark.parametrize(("amplitude", "uploads"), [(0.2, 1), (0.3, 2)])
def test_tones_that_would_overdrive_their_line_take_turns(lab, driver, amplitude, uploads):
    sweeps = {q: Sweep((), readout(driver, q, amplitude=amplitude)) for q in "0123"}
    readings = driver.run({qubit: Program((sweep,), 10) for qubit, sweep in sweeps.items()})

    assert [own[0].shape for own in readings.values()] == [(1,)] * 4
    assert lab.meter.uploads == uploads
    heard = [played(lab, qubit)[0].probes[0].amplitude for qubit in sweeps]
    assert heard == pytest.approx([amplitude] * 4, rel=0.01)


def an_upload_later(lab, qubit, iq):
    """As it would read by then, since the line's phase drifts."""
    return iq * np.exp(1j * lab.chip.readout(qubit).line.drift_rad_per_job)


def test_a_program_may_play_and_measure_several_qubits_several_times(lab, driver):
    which, rest = np.array([0.0, 1.0]), Wait(1000.0)
    own, mate = readout(driver, "0"), readout(driver, "1", named=True)
    far = readout(driver, "12", named=True)
    pulses = flip(driver, "0", which), flip(driver, "12", 1 - which, named=True)
    steps = own, rest, Align(), *pulses, Align(), far, mate
    (iq,) = driver.run({"0": Program((Sweep(steps, own),), 2000, 6e5)})["0"]

    assert (iq.shape, lab.meter.uploads) == ((2, 4), 1)
    starts_ns = {played(lab, qubit)[0].probes[-1].start_ns for qubit in ("0", "1", "12")}
    assert max(starts_ns) - min(starts_ns) < 1
    own_iq = an_upload_later(lab, "0", iq[:, [0, 3]])
    assert excitation(driver, "0", own_iq) == pytest.approx(np.diag([0, 1]), abs=0.1)
    assert excitation(driver, "12", iq[:, 1]) == pytest.approx([1, 0], abs=0.1)
    assert excitation(driver, "1", iq[:, 2]) == pytest.approx([0, 0], abs=0.1)


def test_a_long_pulse_and_a_long_train_are_played_whole(lab, driver):
    pulse = flip(driver, "0")
    train = Lookup(((pulse,), (replace(pulse, phase_rad=1.0),)), (np.arange(500) % 2,))
    steps = Play(pulse.frequency_ghz, 0.01, 30_000.0), train
    driver.run({"0": Program((Sweep(steps, readout(driver, "0")),), 2)})
    (upload,) = played(lab, "0")
    area_ns = sum(np.abs(burst.samples).sum() * burst.sample_ns for burst in upload.bursts)
    assert area_ns == pytest.approx(300 + 500 * 20 * pulse.amplitude, rel=1e-3)


def test_the_readout_is_the_labs_own_and_reads_as_qubexs_does(lab, connect):
    form = "{duration_ns: 512, ramp_time_ns: 16, pre_margin_ns: 64, post_margin_ns: 96}"
    (lab.params / "measurement_defaults.yaml").write_text(f"readout: {form}\n")
    if lab.family == "quel1":
        (lab.params / "capture_delay_word.yaml").write_text("meta: {unit: word}\ndata: {0: 19}")
        lab.boxes.delay_ns += 19 * 8
    driver = connect(lab)
    measure = readout(driver, "0", duration_ns=driver.capabilities.readout_ns("0"))
    program = Program((Sweep((flip(driver, "0"),), measure),), 20_000, 6e5)
    ((ours,),) = driver.run({"0": program})["0"]
    with lab.experiment(connected=True) as experiment:
        waveforms = {"Q00": experiment.pulse.get_pi_pulse("Q00").values}
        result = experiment.measure(waveforms, n_shots=20_000, shot_interval=6e5, plot=False)

    def seen(upload):
        (burst,), (probe,) = upload.bursts, upload.probes
        return probe.start_ns - burst.start_ns, *probe[1:]

    first, second = map(seen, played(lab, "0"))
    assert first == pytest.approx(second, rel=1e-3)
    assert first[-1] == pytest.approx(512)
    ours = an_upload_later(lab, "0", ours)
    assert ours == pytest.approx(complex(result.data["Q00"].kerneled), rel=0.02)


@pytest.mark.parametrize("length_ns", [16, 24, 48])
def test_our_samples_are_qubexs_own(lab, length_ns):
    from qubex.pulse import Drag, FlatTop

    drag = Drag(duration=length_ns, amplitude=1, beta=0.5).values
    assert sampled(Shape.GAUSSIAN, length_ns, 0.5, lab.sample_ns) == pytest.approx(drag, abs=1e-8)
    flat = FlatTop(duration=length_ns, amplitude=1, tau=6).values
    assert sampled(Shape.flat_top(6), length_ns, 0, lab.sample_ns) == pytest.approx(flat, abs=1e-12)


def test_what_cannot_be_played_fails_its_own_qubit_only(lab, connect):
    for name in ("qubit_frequency", "control_frequency"):
        path = lab.params / f"{name}.yaml"
        path.write_text("".join(x for x in path.read_text().splitlines(True) if "Q01" not in x))
    driver = connect(lab)
    loud = readout(driver, "2", amplitude=0.6), readout(driver, "3", named=True, amplitude=0.6)
    sweeps = {
        "0": Sweep((Play(5.0, 0.1, 40.0),), readout(driver, "0")),
        "1": Sweep((Play(8.9, 0.1, 40.0),), readout(driver, "1")),
        "2": Sweep(loud[1:], loud[0]),
        "13": Sweep((), readout(driver, "13", duration_ns=64_000.0)),
        "12": Sweep((), readout(driver, "12")),
    }
    outcomes = driver.run({qubit: Program((sweep,), 4) for qubit, sweep in sweeps.items()})

    causes = {"0": "too far from", "1": "no channel", "2": "add up to 1.2", "13": "window"}
    for qubit, cause in causes.items():
        assert isinstance(outcomes[qubit], InstrumentError) and cause in str(outcomes[qubit])
    assert (outcomes["12"][0].shape, lab.meter.uploads) == ((1,), 1)


def test_an_upload_that_one_port_refuses_fails_that_qubit_only(make_lab, connect):
    lab = make_lab("quel1")
    driver = connect(lab)
    lab.boxes.boxes["UNIT3B"].broken_ports.add(2)
    outcomes = driver.run({qubit: staircase(driver, qubit, 2, 4, 1e4) for qubit in ("0", "12")})
    assert isinstance(outcomes["12"], InstrumentError) and "refuses" in str(outcomes["12"])
    assert outcomes["0"][0].shape == (2,)
    assert not lab.boxes.boxes["UNIT1A"].get_names_of_wavedata(2, 0)


def test_the_labs_skews_delay_its_ports(make_lab, connect):
    lab = make_lab("quel1")
    driver = connect(lab)
    driver.experiment.ctx.backend_controller.qubecalib.sysdb.port_skew["UNIT1A"] = {2: 7}
    driver.run({"0": staircase(driver, "0", 1, 4, 1e4)})
    assert played(lab, "0")[0].bursts[0].start_ns == 14


def test_the_pump_covers_each_readout_if_it_is_asked_for(make_lab, family, connect):
    lab = make_lab(family)
    path = lab.folder / "config/wiring.yaml"
    path.write_text(path.read_text().replace('"mux": 0,', '"mux": 0, "pump": "UNIT1A:3",'))
    pump = "data: {0: {pump_frequency: 10.9, pump_amplitude: 0.25}}"
    (lab.params / "jpa_params.yaml").write_text(pump)
    lab.configure()
    driver = connect(lab, pump=True)
    driver.run({qubit: staircase(driver, qubit, 2, 4, 1e4) for qubit in "01"})

    (upload,) = played(lab, "0")
    bursts = lab.boxes.bursts_of("UNIT1A", 3)
    assert list(map(frequency_ghz, bursts)) == pytest.approx([10.9] * 2, abs=1e-5)
    for burst, probe in zip(bursts, upload.probes, strict=True):
        assert np.abs(burst.samples).max() == pytest.approx(0.25, abs=1e-3)
        assert burst.start_ns == pytest.approx(probe.start_ns - 32)
        assert len(burst.samples) * burst.sample_ns == pytest.approx(32 + 384 + 128)


@pytest.mark.parametrize("request_name", ["configure", "arm"])
def test_what_a_quel3_refuses_to_load_fails_only_its_qubit(make_lab, connect, request_name):
    lab = make_lab("quel3")
    driver = connect(lab)
    programs = {qubit: staircase(driver, qubit, 3, 4, 1e4) for qubit in ("2", "13")}
    driver.run(programs)
    assert lab.meter.uploads == 1

    lab.boxes.refusals.add((request_name, lab.boxes.wiring["2"][0]))
    outcomes = driver.run(programs)
    assert isinstance(outcomes["2"], InstrumentError) and "does not fit" in str(outcomes["2"])
    assert (outcomes["13"][0].shape, lab.meter.uploads) == ((3,), 2)


def test_a_refusal_of_qubexs_second_try_does_not_hide_that_the_first_played(make_lab, connect):
    lab = make_lab("quel3")
    driver = connect(lab)

    def fail():
        lab.boxes.refusals.add(("configure", lab.boxes.wiring["2"][0]))
        raise TimeoutError("no answer")

    lab.boxes.before_playing = fail
    with pytest.raises(Exception, match="does not fit") as raised:
        driver.run({"2": staircase(driver, "2", 3, 4, 1e4)})
    assert not isinstance(raised.value, InstrumentError)
