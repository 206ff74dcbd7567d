"""Programs through Qibolab's Quantum Machines driver, which builds QUA without a connection."""

import re

import numpy as np
import pytest
from scipy.signal import lfilter

from qubitune.hardware.flux import tail_filter
from qubitune.hardware.program import (
    FLUX,
    Align,
    FluxLine,
    Loop,
    Measure,
    Play,
    Program,
    Shape,
    Sweep,
    Wait,
)
from qubitune.model.chip import Chip

qibolab = pytest.importorskip("qibolab")
qm = pytest.importorskip("qm")

from qibolab.instruments import qm as driver  # noqa: E402

from qubitune.hardware.qibolab.controllers import controller_of  # noqa: E402
from qubitune.hardware.qibolab.flux_lines import flux_of  # noqa: E402
from qubitune.hardware.qibolab.platforms import Options, lines_of  # noqa: E402
from qubitune.hardware.qibolab.playing.execution import Execution  # noqa: E402
from qubitune.hardware.qibolab.playing.pieces import pieces_of  # noqa: E402
from qubitune.hardware.qibolab.wiring import Wiring  # noqa: E402
from tests.backends.qibolab.qblox_platform import chip_of  # noqa: E402

pytestmark = pytest.mark.filterwarnings("ignore:Not connected", "ignore::DeprecationWarning")


@pytest.fixture
def build():
    """Gives the QUA text and the configuration of each execution of a program."""
    channels = {
        "0/drive": qibolab.IqChannel(device="octave", path="2", mixer=None, lo="drive_lo"),
        "0/probe": qibolab.IqChannel(device="octave", path="1", mixer=None, lo="probe_lo"),
        "0/acquisition": qibolab.AcquisitionChannel(device="octave", path="1", probe="0/probe"),
        "0/flux": qibolab.DcChannel(device="opx", path="5"),
    }
    octaves = {"octave": driver.Octave("octave", port=0, connectivity="opx")}
    controller = driver.QmController(address="none.invalid:0", octaves=octaves, channels=channels)
    configs = {
        "0/drive": qibolab.IqConfig(frequency=5.1e9),
        "0/probe": qibolab.IqConfig(frequency=7.1e9),
        "0/acquisition": driver.QmAcquisitionConfig(delay=224, smearing=0),
        "0/flux": driver.OpxOutputConfig(offset=0.1),
        "drive_lo": driver.OctaveOscillatorConfig(frequency=5e9, power=0),
        "probe_lo": driver.OctaveOscillatorConfig(frequency=7e9, power=0),
    }
    with pytest.MonkeyPatch.context() as patched:
        patched.setattr("signal.signal", lambda *_: None)
        platform = qibolab.Platform(
            name="qm",
            parameters=qibolab.Parameters.model_construct(configs=configs),
            instruments={"qm": controller},
            qubits={0: qibolab.Qubit.default(0)},
        )
    chip = Chip.model_validate(chip_of("0") | {"flux_range": [-0.5, 0.5]})
    lines = lines_of(platform, ["0"], Options(), -1)
    flux = flux_of(platform, chip, lines, Options())
    wiring = Wiring(platform, controller_of(controller), lines, flux)

    def built(program):
        for piece in pieces_of(program, "0", wiring, is_alone=True):
            made = Execution([piece], wiring)._execute(program.shots, program.single_shot)
            yield qm.generate_qua_script(made["program"]), made["config"]

    return lambda program: list(built(program))


def starts_ns(script, config):
    """Of each element's pulses in one turn of the loops, and the length of that."""
    free_ns, starts = dict.fromkeys(("0/drive", "0/acquisition"), 0), {}
    for name, words in re.findall(r"\b(play|measure|wait)\((.*)\)", script.split("for_(")[-1]):
        first, element, *_ = (word.strip(" '\"") for word in f"{words},".split(","))
        if name != "wait":
            starts.setdefault(element, []).append(free_ns[element])
            pulse = config["elements"][element]["operations"][first]
            free_ns[element] += config["pulses"][pulse]["length"]
        elif element:
            free_ns[element] += 4 * int(first)
        else:
            return (
                starts["0/drive"],
                starts["0/acquisition"],
                max(free_ns.values()) + 4 * int(first),
            )
    raise AssertionError("the shot has no rest")


@pytest.mark.parametrize("single_shot", [False, True])
def test_points_and_rests_have_their_times_within_a_frequency_loop(build, single_shot):
    half = Play(np.array([[5.1], [5.102]]), 0.2, 40.0, Shape.gaussian(0.25, 0), beta=0.3)
    delays_ns, loops = np.array([16.0, 100, 2000]), (Loop("frequency", 2), Loop("delay", 3))
    sweep = Sweep((half, Wait(delays_ns[None]), half), Measure(7.1, 0.1, 998.0), loops)
    ((script, config),) = build(Program((sweep,), 7, 50e3, single_shot))

    pulses_ns, probes_ns, period_ns = starts_ns(script, config)
    # The probe ends within a clock cycle, and the rest starts after that.
    lengths_ns = 80 + delays_ns + 1000 + 50e3
    origins_ns = pulses_ns[0] + np.cumsum(lengths_ns) - lengths_ns
    assert pulses_ns == np.column_stack((origins_ns, origins_ns + 40 + delays_ns)).ravel().tolist()
    assert (probes_ns, period_ns) == ((origins_ns + 80 + delays_ns).tolist(), lengths_ns.sum())
    shots, frequencies = re.findall(r"with for_\((.*)\):", script)
    assert "<7" in shots and re.search("100000000.*<=102000000.*2000000", frequencies)


def test_a_second_carrier_and_a_moved_oscillator_build(build):
    flip, probe = Play(5.1, 0.2, 40.0), Play(np.linspace(4.5, 4.6, 40), 0.1, 152.0)
    program = Program((Sweep((flip, probe, flip), Measure(7.1, 0.1, 1000.0)),), 7, retunes=True)
    executions = build(program)
    assert [script.count("measure(") for script, _ in executions] == [30, 12]
    for _, config in executions:
        assert config["octaves"]["octave"]["RF_outputs"][2]["LO_frequency"] == 4.8e9
        assert config["elements"]["0/drive"]["intermediate_frequency"] == 0.3e9


def test_a_bias_and_a_flux_pulse_are_both_in_volts_and_a_tail_is_undone(build):
    steps = Play(5.1, 0.2, 40.0), Align(), Play(0.0, -0.3, 24.0, channel=FLUX)
    line = FluxLine(0.2, tail_amplitude=0.03, tail_ns=25.0)
    ((_, config),) = build(Program((Sweep(steps, Measure(7.1, 0.1, 1e3)),), 7, flux_lines=(line,)))
    output = config["controllers"]["opx"]["analog_outputs"][5]
    (name,) = config["elements"]["0/flux"]["operations"].values()
    waveform = config["waveforms"][config["pulses"][name]["waveforms"]["single"]]
    assert (output["offset"], waveform["sample"]) == pytest.approx((0.2, -0.3))
    forward, (back,) = output["filter"]["feedforward"], output["filter"]["feedback"]
    step = lfilter(*tail_filter(0.03, 25.0, 1.0), lfilter(forward, [1, -back], np.ones(100)))
    assert step == pytest.approx(1, abs=1.5e-3)
