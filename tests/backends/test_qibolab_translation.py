"""What reaches each kind of controller, read back by a dummy instrument that bears its name."""

import signal
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from qubitune.api.setup.chip_file import load_chip
from qubitune.hardware.program import Measure, Play, Program, Shape, Sweep, Wait, waveform
from qubitune.model.errors import BadInputError

qibolab = pytest.importorskip("qibolab")

READ = Measure(5.2, 0.1, 400.0)
EVEN_NS, UNEVEN_NS = 16.0 + 8 * np.arange(10), 16.0 + 4 * np.arange(10) ** 2


def dummy_chip(**options):
    qubits = {name: {"mux": name, "boxes": [name]} for name in "01"}
    backend = {"name": "qibolab", "options": {"platform": "dummy", **options}}
    return {"id": "dummy", "backend": backend, "qubits": qubits}


@pytest.fixture
def behind(monkeypatch):
    """Gives a driver, and its calls. I is the area of a shot's pulses, and Q their frequency."""
    from qibolab._core.dummy import platform
    from qibolab._core.instruments.emulator.emulator import update_configs, update_sequence

    def read(configs, sequence, channel):
        drive = channel.replace("acquisition", "drive")
        pulses = [each for each in sequence.channel(drive) if each.kind == "pulse"]
        return sum(pulse.i(1).sum() for pulse in pulses), configs[drive].frequency / 1e9

    def play(_, configs, sequences, options, sweepers):
        calls.append((sequences, sweepers, options))
        parallel, results = sweepers[0] if sweepers else [], {}
        for sequence in sequences:
            for channel, readout in sequence.acquisitions:
                values = []
                for point in range(len(parallel[0]) if parallel else 1):
                    updates = {}
                    for each in parallel:
                        (key,) = each.channels or [pulse.id for pulse in each.pulses]
                        updates.setdefault(key, {})[each.parameter.name] = each.values[point]
                    now = update_configs(configs, updates), update_sequence(sequence, updates)
                    values.append(read(*now, channel))
                values = values if parallel else values[0]
                results[readout.id] = np.broadcast_to(values, options.results_shape(sweepers))
        return results

    def build(name, **options):
        kind = type(name, (platform.DummyInstrument,), {"play": play, "__module__": __name__})
        monkeypatch.setattr(platform, "DummyInstrument", kind)
        return load_chip(dummy_chip(**options))[1], calls

    calls = []
    return build


@pytest.mark.parametrize("single_shot", [False, True])
@pytest.mark.parametrize("controller", ["Cluster", "QmController", "KeysightQCS", "RFSoC"])
@pytest.mark.parametrize("lengths_ns", [EVEN_NS, UNEVEN_NS])
def test_each_point_returns_to_its_own_qubit(behind, controller, lengths_ns, single_shot):
    driver, calls = behind(controller)
    before, frequencies = driver.platform.parameters.model_dump_json(), np.resize([4.0, 4.1], 13)
    rabi = Program((Sweep((Play(4.3, 0.5, lengths_ns),), READ),), 3, single_shot=single_shot)
    scan = Program((Sweep((Play(frequencies, 0.25, 20.0),), READ),), 7)
    readings = driver.run({"0": rabi, "1": scan})

    wanted = 0.5 * lengths_ns + 4.3j
    assert readings["0"][0] == pytest.approx(np.outer(wanted, [1] * 3) if single_shot else wanted)
    assert readings["1"][0] == pytest.approx(5 + 1j * frequencies)
    assert len(calls[0][0][0].acquisitions) == 2
    assert driver.platform.parameters.model_dump_json() == before


@pytest.mark.parametrize(
    ("controller", "pulse", "sweepers"),
    [
        ("Cluster", Play(4.0, 0.5, EVEN_NS), 2),
        ("Cluster", Play(4.0, 0.5, UNEVEN_NS), 0),
        ("Cluster", Play(4.0, 0.5, 20.0, phase_rad=EVEN_NS / 100), 0),
        ("Cluster", Play(4 + EVEN_NS / 1e3, 0.5, 20.0), 1),
        ("QmController", Play(4.0, 0.5, UNEVEN_NS), 2),
        ("QmController", Play(4.0, UNEVEN_NS / 1e3, 20.0), 0),
        ("KeysightQCS", Play(4.0, UNEVEN_NS / 1e3, 20.0), 1),
    ],
)
def test_a_sweep_is_one_execution_with_the_sweepers_that_the_driver_takes(
    behind, controller, pulse, sweepers
):
    driver, calls = behind(controller)
    driver.run({"0": Program((Sweep((pulse,), READ),), 3)})
    ((sequences, used, _),) = calls
    assert (len(sequences), sum(map(len, used))) == (1 if sweepers else 10, sweepers)
    assert controller != "Cluster" or all(each.irange for group in used for each in group)


def test_qblox_waveform_memory_is_never_exceeded(behind):
    driver, calls = behind("Cluster")
    driver.run({"0": Program((Sweep((Play(4.0, 0.5, 25 * EVEN_NS),), READ),), 3)})
    played = [sum(each.channel_duration("0/drive") for each in call[0]) for call in calls]
    assert len(played) == 2 and max(played) <= 2**14 / 2


@pytest.mark.parametrize("side", [1, -1])
def test_a_mixer_gets_the_conjugate_waveform(behind, side):
    from qibolab._core.pulses.modulation import rotate

    driver, calls = behind("QmController", lower_sideband=side < 0)
    drag = Play(4.0, 0.5, 16.0, Shape.GAUSSIAN, phase_rad=1.0, beta=0.7)
    driver.run({"0": Program((Sweep((drag, Wait(100.0)), READ),), 3)})
    pulse, delay = calls[0][0][0].channel("0/drive")
    sent = [1, -1j * side] @ rotate(pulse.envelopes(1), pulse.relative_phase)
    assert sent == pytest.approx(0.5 * np.exp(1j) * waveform(Shape.GAUSSIAN, 16.0, 0.7, 16))
    assert 4 * (int(delay.duration) // 4 + 1) == 100


def test_the_labs_own_readout_is_kept_at_its_own_length(behind):
    driver, calls = behind("QmController")
    assert driver.capabilities.usual_readout_ns == 2000
    for duration_ns in (2000.0, 400.0):
        driver.run({"0": Program((Sweep((), Measure(5.2, 0.07, duration_ns)),), 3)})
    own, other = (call[0][0].acquisitions[0][1].probe for call in calls)
    assert (own.envelope.kind, own.amplitude, other.envelope.kind) == (
        "gaussian",
        0.07,
        "rectangular",
    )
    assert ["0/acquisition" in call[2].updates[0] for call in calls] == [False, True]


def test_an_error_on_real_instruments_leaves_their_state_in_doubt(behind, monkeypatch):
    driver, _ = behind("Cluster")
    monkeypatch.setattr(driver.platform, "execute", lambda *_, **__: 1 / 0)
    with pytest.raises(ZeroDivisionError):
        driver.run({"0": Program((Sweep((), READ),), 3)})


def test_a_platform_loads_by_name_in_any_thread_and_leaves_ctrl_c_alone(
    emulator_folder, monkeypatch
):
    monkeypatch.setenv("QIBOLAB_PLATFORMS", str(emulator_folder))
    chip, before = (
        dummy_chip(platform="emulator", names={0: 1, 1: 0}),
        signal.getsignal(signal.SIGINT),
    )
    assert load_chip(chip)[1].initial_values()["0"]["qubit_frequency"] == 2.897
    assert signal.getsignal(signal.SIGINT) is before
    with ThreadPoolExecutor() as threads:
        assert threads.submit(load_chip, chip).result()[1].hardware_id == "qibolab-emulator"


@pytest.mark.parametrize(
    ("options", "words"),
    [
        ({"platform": "absent"}, "backend.options.platform: Qibolab .* cannot load it"),
        ({"folder": "."}, "either `platform` or `folder`"),
        ({"names": {1: "B4"}}, "qubits.1: the platform has no qubit 'B4'"),
        ({"names": {1: 0}}, "as another qubit is"),
    ],
)
def test_a_wrong_option_is_named(options, words):
    with pytest.raises(BadInputError, match=words):
        load_chip(dummy_chip(**options))
