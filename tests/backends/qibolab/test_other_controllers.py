"""What reaches the other controllers, read back by a dummy instrument that bears each one's name.

Their own drivers do not run here, so this tests our side of what those were read to do.
"""

import numpy as np
import pytest

from qubitune.api.setup.chip_file import load_chip
from qubitune.engine.preflight.playable import ChipOnBackend
from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.cost import pulses_of, seconds_per_pulse
from qubitune.hardware.gate_forms import GATES
from qubitune.hardware.program import Measure, Play, Program, Repeat, Shape, Sweep, Wait, waveform
from qubitune.tasks.catalog import load_catalog

qibolab = pytest.importorskip("qibolab")

from tests.backends.qibolab.qblox_platform import chip_of  # noqa: E402

READ = Measure(5.2, 0.1, 400.0)
LENGTHS_NS = 16.0 + 4 * np.arange(40)


@pytest.fixture
def behind(monkeypatch):
    """Gives a driver, and its calls. I is the area of a shot's pulses, and Q their frequency."""
    from qibolab._core.dummy import platform

    def areas(sequence, acquisition):
        """Of the pulses between each readout and the one before."""
        times_ns, found = {}, []
        for channel, event in sequence:
            start_ns = times_ns.get(channel, 0.0)
            times_ns[channel] = start_ns + event.duration + trim_ns[0] * (event.kind == "delay")
            if channel.split("/")[0] == acquisition.split("/")[0] and event.kind != "delay":
                found.append((start_ns, event))
        area = 0.0
        for _, event in sorted(found, key=lambda each: each[0]):
            if event.kind == "readout":
                yield event.id, area
            area = 0.0 if event.kind == "readout" else area + np.hypot(*event.envelopes(1)).sum()

    def play(_, configs, sequences, options, sweepers):
        (sequence,), results = sequences, {}
        calls.append((sequence, sweepers, options))
        swept = {each.channels[0]: each.values for group in sweepers for each in group}
        for acquisition in {channel for channel, _ in sequence.acquisitions}:
            drive = acquisition.replace("acquisition", "drive")
            for identity, area in areas(sequence, acquisition):
                iq = np.broadcast_arrays(area, swept.get(drive, configs[drive].frequency) / 1e9)
                shape = options.results_shape(sweepers)
                results[identity] = np.broadcast_to(np.stack(iq, axis=-1), shape)
        return results

    def build(name, **options):
        trim_ns[0] = float(name == "QmController")
        kind = type(name, (platform.DummyInstrument,), {"play": play, "__module__": __name__})
        monkeypatch.setattr(platform, "DummyInstrument", kind)
        return load_chip(chip_of("01", platform="dummy", **options))[1], calls

    calls, trim_ns = [], [0.0]
    return build


@pytest.mark.parametrize("single_shot", [False, True])
@pytest.mark.parametrize("controller", ["QmController", "KeysightQCS", "RFSoC", "Unheard"])
def test_each_point_returns_to_its_own_qubit(behind, controller, single_shot):
    driver, _ = behind(controller)
    before, frequencies = driver.platform.parameters.model_dump_json(), np.linspace(4.1, 4.2, 5)
    rabi = Program((Sweep((Play(4.3, 0.5, LENGTHS_NS),), READ),), 3, single_shot=single_shot)
    scan = Program((Sweep((Play(frequencies, 0.25, 20.0),), READ),), 7)
    readings = driver.run({"0": rabi, "1": scan})

    wanted = 0.5 * LENGTHS_NS + 4.3j
    assert readings["0"][0] == pytest.approx(np.outer(wanted, [1] * 3) if single_shot else wanted)
    assert readings["1"][0] == pytest.approx(5 + 1j * frequencies)
    assert driver.platform.parameters.model_dump_json() == before


@pytest.mark.parametrize(
    ("controller", "readouts", "sweeps", "keeps_order"),
    [
        ("QmController", [30, 12], True, True),
        ("KeysightQCS", [40], True, False),
        ("RFSoC", [1] * 40, False, False),
    ],
)
def test_an_execution_holds_what_the_driver_takes(
    behind, controller, readouts, sweeps, keeps_order
):
    driver, calls = behind(controller)
    assert driver.capabilities.interleaves_shots == keeps_order
    driver.run({"0": Program((Sweep((Play(4.0, 0.5, LENGTHS_NS),), READ),), 3)})
    assert [len(sequence.acquisitions) for sequence, _, _ in calls] == readouts
    calls.clear()
    driver.run({"0": Program((Sweep((Play(np.linspace(4, 4.1, 5), 0.5, 20.0),), READ),), 3)})
    assert [len(sweepers) for _, sweepers, _ in calls] == ([1] if sweeps else [0] * 5)


def test_a_point_too_long_for_an_rfsoc_fails_alone_before_it_is_sent(behind):
    driver, calls = behind("RFSoC")
    most = driver.capabilities.upload_pulses
    assert seconds_per_pulse(driver.capabilities) == 0
    trains = (Sweep((Repeat((Play(4.0, 0.5, 20.0),), count),), READ) for count in (most, 200))
    readings = driver.run({t: Program((sweep,), 3) for t, sweep in zip("01", trains, strict=True)})
    assert readings["0"][0] == pytest.approx([10 * most + 4j])
    assert isinstance(readings["1"], InstrumentError) and len(calls) == 1


@pytest.mark.parametrize("gate", ["HPI", "PI", "DRAGHPI", "DRAGPI"])
@pytest.mark.parametrize("length_ns", [16.0, 60.0])
def test_the_trains_of_a_gate_fit_an_rfsoc(behind, gate, length_ns):
    driver, _ = behind("RFSoC")
    task = load_catalog(()).tasks[f"Create{gate}Pulse"]
    values = driver.initial_values()["0"] | {f"{name}_length": length_ns for name in GATES}
    values["control_amplitude"] = 0.05
    chip = ChipOnBackend(load_chip(chip_of("0", platform="dummy"))[0], driver.capabilities)
    settings = task.spec.with_defaults({}) | {"readout_duration": 2000.0}
    program = next(task.measure(chip.context("0", values, settings, False)))
    assert pulses_of(program).max() > 30
    assert not isinstance(driver.run({"0": program})["0"], InstrumentError)


@pytest.mark.parametrize("side", [1, -1])
def test_a_mixer_gets_the_conjugate_waveform(behind, side):
    from qibolab._core.pulses.modulation import rotate

    driver, calls = behind("QmController", lower_sideband=side < 0)
    drag = Play(4.0, 0.5, 16.0, Shape.GAUSSIAN, phase_rad=1.0, beta=0.7)
    driver.run({"0": Program((Sweep((drag, Wait(100.0), drag), READ),), 3)})
    _, pulse, delay, _ = calls[0][0].channel("0/drive")
    sent = [1, -1j * side] @ rotate(pulse.envelopes(1), pulse.relative_phase)
    assert sent == pytest.approx(0.5 * np.exp(1j) * waveform(Shape.GAUSSIAN, 16.0, 0.7, 16))
    assert 4 * (int(delay.duration) // 4 + 1) == 100


@pytest.mark.parametrize(("controller", "kind"), [("RFSoC", "drag"), ("KeysightQCS", "custom")])
def test_a_drag_pulse_is_qibolabs_own_unless_the_driver_drops_its_beta(behind, controller, kind):
    driver, calls = behind(controller)
    drag = Play(4.0, 0.5, 40.0, Shape.gaussian(0.2, lowered=0), beta=0.7)
    driver.run({"0": Program((Sweep((drag,), READ),), 3)})
    (pulse,) = calls[0][0].channel("0/drive")
    assert pulse.envelope.kind == kind and pulse.q(1).any()


def test_the_labs_kernel_is_kept_only_at_the_labs_length(behind):
    driver, calls = behind("QmController")
    assert driver.capabilities.readout_ns("0") == 2000
    for duration_ns in (2000.0, 400.0):
        driver.run({"0": Program((Sweep((), Measure(5.2, 0.07, duration_ns)),), 3)})
    own, other = (call[0].acquisitions[0][1].probe for call in calls)
    assert (own.envelope.kind, own.amplitude, other.duration) == ("gaussian", 0.07, 400)
    assert ["0/acquisition" in call[2].updates[0] for call in calls] == [False, True]
