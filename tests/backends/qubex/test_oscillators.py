from dataclasses import replace

import numpy as np
import pytest

from qubitune.api.setup.chip_file import load_chip
from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Play, Program, Sweep
from tests.backends.qubex.programs import flip, frequency_ghz, played, readout


def wide_sweep(driver, qubit):
    steps_ghz, measure = np.linspace(-0.7, 0.7, 15), readout(driver, qubit)
    pulse = Play(flip(driver, qubit).frequency_ghz + steps_ghz, 0.1, 80.0)
    measure = replace(measure, frequency_ghz=10.25 + steps_ghz * 0.6)
    return Program((Sweep((pulse,), measure),), 4, 1e4, retunes=True)


def test_a_retuned_job_reaches_its_frequencies_and_puts_the_oscillators_back(lab, driver):
    before, program = lab.boxes.settings(), wide_sweep(driver, "0")
    quiet = Program((Sweep((), readout(driver, "1")),), 4)
    outcomes = driver.run({"0": program, "1": quiet})

    assert [own[0].shape for own in outcomes.values()] == [(15,), (1,)]
    assert lab.boxes.settings() == before
    (pulse,), measure = program.sweeps[0].steps, program.sweeps[0].measure
    heard = {
        (round(frequency_ghz(burst), 4), round(probe.frequency_ghz, 4))
        for upload in played(lab, "0")
        for burst, probe in zip(upload.bursts, upload.probes, strict=True)
    }
    assert heard == set(
        zip(pulse.frequency_ghz.round(4), measure.frequency_ghz.round(4), strict=True)
    )


@pytest.mark.parametrize(("riken8", "least"), [(False, 0.1), (True, 0.05)])
def test_a_drive_keeps_out_of_the_roll_off_unless_the_lab_plays_there(
    make_lab, connect, riken8, least
):
    lab = make_lab("quel1", riken8=riken8)
    driver = connect(lab)
    pulse = Play(flip(driver, "0").frequency_ghz + np.linspace(-0.6, 0.6, 121), 0.1, 80.0)
    driver.run({"0": Program((Sweep((pulse,), readout(driver, "0")),), 1, 1e4, retunes=True)})
    heights = [height for upload in played(lab, "0") for height in upload.heights]
    assert min(heights) == pytest.approx(least, rel=0.2 if riken8 else 0)


def test_an_undriven_point_stays_in_the_upload_of_a_retuned_drive(lab, driver):
    pulse = Play(flip(driver, "0").frequency_ghz + 0.6, 0.1, 80.0)
    sweeps = Sweep((), readout(driver, "0")), Sweep((pulse,), readout(driver, "0"))
    driver.run({"0": Program(sweeps, 4, 1e4, retunes=True)})
    assert [len(upload.probes) for upload in played(lab, "0")] == [2]


def test_a_job_without_the_right_moves_nothing(lab, driver):
    outcome = driver.run({"0": replace(wide_sweep(driver, "0"), retunes=False)})["0"]
    assert isinstance(outcome, InstrumentError)
    assert (lab.meter.retunings, lab.meter.uploads) == (0, 0)


def test_the_oscillators_go_back_when_the_boxes_fail_while_playing(lab, driver):
    before = lab.boxes.settings()

    def fail():
        if lab.boxes.settings() != before:
            raise TimeoutError("no answer")

    lab.boxes.before_playing = fail
    with pytest.raises(Exception, match="no answer") as raised:
        driver.run({"0": wide_sweep(driver, "0")})
    assert not isinstance(raised.value, InstrumentError)
    assert lab.boxes.settings() == before


@pytest.mark.parametrize(("qubit", "below_ghz"), [("0", 0.56), ("12", 0.44)])
def test_a_shot_plays_both_lines_also_on_a_port_of_one_channel(lab, driver, qubit, below_ghz):
    lower = Play(flip(driver, qubit).frequency_ghz, 0.1, 80.0)
    upper = replace(lower, frequency_ghz=lower.frequency_ghz - below_ghz)
    driver.reconfigure(qubit, "ef")
    assert lab.meter.retunings == 0
    sweep = Sweep((lower, upper), readout(driver, qubit))
    driver.run({qubit: Program((sweep,), 4, configuration="ef", retunes=True)})

    (upload,) = played(lab, qubit)
    halves = [
        burst._replace(samples=part)
        for burst in sorted(upload.bursts, key=lambda burst: burst.start_ns)
        for part in np.split(burst.samples, 2 // len(upload.bursts))
    ]
    wanted_ghz = [lower.frequency_ghz, upper.frequency_ghz]
    assert list(map(frequency_ghz, halves)) == pytest.approx(wanted_ghz, abs=1e-5)


def test_configure_loads_the_files_and_not_what_the_boxes_had(lab, driver):
    before = lab.boxes.settings()
    lab.set_frequency("control_frequency.yaml", "Q00", 7.5)
    program = Program((Sweep((Play(7.5, 0.1, 40.0),), readout(driver, "0")),), 4)
    assert "run Configure" in str(driver.run({"0": program})["0"])

    driver.reconfigure("0", "ge")
    assert driver.run({"0": program})["0"][0].shape == (1,)
    lab.set_frequency("control_frequency.yaml", "Q00", flip(driver, "0").frequency_ghz)
    driver.reconfigure("0", "ge")
    assert lab.boxes.settings() == before


def test_configure_fails_if_a_port_does_and_leaves_the_others_usable(lab, driver):
    if lab.family == "quel1":
        lab.boxes.boxes["UNIT1A"].broken_ports.add(lab.boxes.wiring["1"][0][1])
    else:
        lab.boxes.broken_ports.add("UNIT1A:tx_p04")
    with pytest.raises(InstrumentError, match="does not answer"):
        driver.reconfigure("1", "ge")
    sweep = Sweep((flip(driver, "0"),), readout(driver, "0"))
    assert driver.run({"0": Program((sweep,), 4)})["0"][0].shape == (1,)


@pytest.mark.parametrize("mode", ["ge-cr-cr", "ge-ef-cr"])
@pytest.mark.parametrize("riken8", [False, True])
def test_bands_lie_around_the_oscillators_that_qubex_would_set(make_lab, riken8, mode):
    from qubex.system import ConfigLoader

    lab = make_lab("quel1", riken8=riken8)
    options = {"folder": str(lab.folder), "configuration_mode": mode}
    bands = load_chip({"backend": {"name": "qubex", "options": options}})[1].capabilities
    where = {"config_dir": lab.folder / "config", "params_dir": lab.params}
    loader = ConfigLoader(system_id="sim16", configuration_mode=mode, **where)

    for qubit in lab.targets:
        channels = loader.get_experiment_system().get_control_port(int(qubit)).n_channels
        assert (qubit in bands.carrier_spans_ghz) == (channels == 1)
        for prefix, own in (("Q", bands.drive_bands), ("RQ", bands.readout_bands)):
            centre_ghz = loader.get_experiment_system().get_nco_frequency(f"{prefix}{qubit:0>2}")
            low_ghz, high_ghz = own[qubit]
            reach_ghz = 0.25 if prefix == "RQ" or (channels, mode) == (2, "ge-cr-cr") else 0.15
            assert reach_ghz - 0.024 < centre_ghz - low_ghz <= reach_ghz
            assert reach_ghz - 0.024 < high_ghz - centre_ghz <= reach_ghz


def test_a_quel3s_bands_are_the_labs_margins(qubex_folder):
    margins = "meta: {unit: MHz}\ndata: {CTRL_GE: 200}\n"
    (qubex_folder / "params/demo16/frequency_margin.yaml").write_text(margins)
    capabilities = load_chip(qubex_folder)[1].capabilities
    assert capabilities.drive_bands["0"] == pytest.approx((7.86, 8.26))
    assert capabilities.readout_bands["0"] == pytest.approx((10.03, 10.23))
