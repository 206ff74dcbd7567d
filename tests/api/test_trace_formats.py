"""One trace, as each program saves it, reads the same."""

import json

import h5py
import numpy as np
import pytest
import xarray as xr
from typer.testing import CliRunner

from qubitune import BadInputError, read_trace
from qubitune.api.cli.main import app

TIME_S = np.linspace(0, 1e-4, 41)
IQ = (0.3 + 0.4j) * np.exp(-TIME_S / 2e-5) + 0.1
HZ = np.linspace(6.99e9, 7.01e9, 201)
NOISE = np.random.default_rng(0).normal(size=(2, 201)).T @ [1e-3, 1e-3j]
S21 = 1 - 0.9 * np.exp(0.5j) / (1 + 1j * (HZ - 7e9) / 1e6) + NOISE


def described(name, long_name, units):
    return {"name": name, "long_name": long_name, "units": units}


def quantify(time_s=TIME_S, iq=IQ, **others):
    signals = {
        "y0": ("dim_0", np.abs(iq), described("magn", "Magnitude", "V")),
        "y1": ("dim_0", np.angle(iq, deg=True), described("phase", "Phase", "deg")),
    }
    return xr.Dataset(signals, {"x0": ("dim_0", time_s, described("tau", "Delay", "s")), **others})


def qcodes(iq=IQ, **others):
    delay = "awg_gap", TIME_S, {"units": "s", "long_name": "Gap"}
    return xr.Dataset(
        {"digitizer_trace": ([*others, "awg_gap"], iq, {"units": "V"})},
        {"awg_gap": delay, **others},
    )


def in_groups(path):
    with h5py.File(path, "w") as file:
        file["run/delay"], file["run/I"], file["run/Q"] = TIME_S, IQ.real, IQ.imag
        file["run/delay"].attrs["unit"] = "s"
        file["run/shots"] = 1000


WRITERS = {
    "dataset.hdf5": lambda path: quantify().to_netcdf(path, engine="h5netcdf"),
    "classic.nc": lambda path: quantify().to_netcdf(path, engine="scipy"),
    "qcodes_1.nc": lambda path: qcodes().to_netcdf(path, engine="h5netcdf"),
    "plain.h5": in_groups,
    "records.npz": lambda path: np.savez(path, q0=np.rec.fromarrays([TIME_S, IQ], names="t_s,iq")),
    "t1.npz": lambda path: np.savez_compressed(path, delay_us=TIME_S * 1e6, iq=IQ, notes={"a": 1}),
}


def assert_is_the_decay(found):
    assert found[0] == pytest.approx(TIME_S * 1e9) and found[1] == pytest.approx(IQ)


@pytest.mark.parametrize("name", WRITERS)
def test_a_file_reads_as_it_was_saved_and_a_damaged_one_says_so(name, tmp_path):
    WRITERS[name](path := tmp_path / name)
    assert_is_the_decay(read_trace(path, "t1"))
    path.write_bytes(path.read_bytes()[:300])
    with pytest.raises(BadInputError, match=name):
        read_trace(path, "t1")


@pytest.mark.parametrize(
    ("dataset", "select"),
    [
        (qcodes(np.array([0 * IQ, IQ]), qubit=["q1", "q2"]), {"qubit": "q2"}),
        (qcodes(np.array([IQ, 0 * IQ]), bias=[0.1, 0.2]), {"bias": 0.1}),
        (
            quantify(
                np.tile(TIME_S, 2),
                np.r_[IQ, 2 * IQ],
                x1=("dim_0", np.repeat([1.5, 2], 41), described("flux", "Flux", "V")),
            ),
            {"flux": 1.5},
        ),
    ],
)
def test_several_traces_are_never_averaged_unasked(dataset, select, tmp_path):
    dataset.to_netcdf(path := tmp_path / "map.nc", engine="h5netcdf")
    with pytest.raises(BadInputError, match="holds a trace for each"):
        read_trace(path, "t1")
    assert_is_the_decay(read_trace(path, "t1", select=select))
    assert len(read_trace(path, "t1", select=dict.fromkeys(select, "all"))[0]) == 82
    with pytest.raises(BadInputError, match="is never 7"):
        read_trace(path, "t1", select=dict.fromkeys(select, 7))


def test_repetitions_are_one_trace(tmp_path):
    qcodes(np.array([IQ, IQ]), repetition=[0, 1]).to_netcdf(
        path := tmp_path / "a.nc", engine="h5netcdf"
    )
    x, signal = read_trace(path, "t1")
    assert_is_the_decay((np.unique(x), signal[np.unique(x, return_index=True)[1]]))


@pytest.mark.parametrize("measured", [0, 1])
def test_touchstone_gives_the_parameter_that_was_measured(measured, tmp_path):
    parts = np.full((201, 4, 2), -200.0)
    parts[:, measured] = np.c_[20 * np.log10(np.abs(S21)), np.angle(S21, deg=True)]
    table = np.c_[HZ / 1e6, parts.reshape(201, 8)]
    np.savetxt(
        path := tmp_path / "R1.S2P",
        table,
        header="!5 °C\r\n# MHz S DB R 50",
        comments="",
        newline="\r\n",
        encoding="latin-1",
    )
    x, signal = read_trace(path, "resonator_spectroscopy")
    assert x == pytest.approx(HZ / 1e9) and signal == pytest.approx(S21)
    assert (
        np.abs(read_trace(path, "resonator_spectroscopy", "frequency=1,signal=S22")[1]).max() < 1e-9
    )


@pytest.mark.parametrize(
    ("header", "separator", "columns"),
    [
        ("", ",", "-,time_us,i,q"),
        ("", " ", "q=4,i=3,time_us=2"),
        ("Run 7\nn;wait (us);ch A;ch B", ";", "time=wait (us),i=CH A,q=ch B"),
        ("n,wait (ms),a,b", ",", "-,time_us,i,q"),
    ],
)
def test_columns_can_be_named(header, separator, columns, tmp_path):
    table = np.c_[np.arange(41), TIME_S * 1e6, IQ.real, IQ.imag]
    np.savetxt(path := tmp_path / "t1.txt", table, delimiter=separator, header=header, comments="")
    assert_is_the_decay(read_trace(path, "t1", columns))
    np.save(path := tmp_path / "t1.npy", table)
    assert_is_the_decay(read_trace(path, "t1", "-,time_us,i,q"))
    with pytest.raises(BadInputError, match="'9' is not one column"):
        read_trace(path, "t1", "time_us=2,signal=9")


@pytest.mark.parametrize("gain_db", [-30, 25])
def test_decibels_beside_a_phase_are_never_taken_for_a_magnitude(gain_db, tmp_path):
    def analyzed(magnitude, *options):
        table = np.c_[HZ, magnitude, np.angle(S21, deg=True)]
        np.savetxt(path := tmp_path / "r.csv", table, delimiter=",", header="freq_hz,mag,phase_deg")
        done = CliRunner().invoke(
            app, ["analyze", "resonator_spectroscopy", str(path), "--json", *options]
        )
        return json.loads(done.stdout)[0]

    decibels = gain_db + 20 * np.log10(np.abs(S21))
    assert "magnitude_db" in analyzed(decibels)["reason"]
    named = analyzed(decibels, "--columns", "frequency,magnitude_db,phase")
    assert named["value"] == pytest.approx(analyzed(20 * np.abs(S21))["value"], abs=1e-8)
    assert named["value"] == pytest.approx(7, abs=5e-4)


def test_a_small_file_that_unpacks_to_too_much_is_refused(tmp_path):
    with h5py.File(path := tmp_path / "empty.h5", "w") as file:
        file.create_dataset("time_ns", shape=(10**10,), dtype=float, chunks=True)
    with pytest.raises(BadInputError, match="more than the limit"):
        read_trace(path, "t1")


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("name", [*WRITERS, "line.s1p"])
def test_a_file_with_odd_bytes_is_read_or_refused(name, tmp_path):
    path, rng = tmp_path / name, np.random.default_rng(1)
    if name in WRITERS:
        WRITERS[name](path)
    else:
        np.savetxt(path, np.c_[HZ, S21.real, S21.imag][:9], header="Hz S RI R 50")
    content, refused = np.frombuffer(path.read_bytes(), np.uint8), 0
    for _ in range(25):
        changed = content.copy()
        changed[rng.integers(min(len(content), 1500), size=4)] = rng.integers(256, size=4)
        path.write_bytes(changed.tobytes())
        try:
            x, signal = read_trace(path, "t1" if name in WRITERS else "resonator_spectroscopy")
            assert x.shape == signal.shape
        except BadInputError:
            refused += 1
    assert refused


@pytest.mark.parametrize("turn", [np.array, np.transpose])
def test_a_table_reads_the_same_either_way_round(tmp_path, turn):
    np.save(tmp_path / "t1.npy", turn([TIME_S, IQ.real, IQ.imag]))
    assert_is_the_decay(read_trace(tmp_path / "t1.npy", "t1", "time_s,i,q"))


@pytest.mark.parametrize(
    ("header", "columns", "footer", "signal"),
    [
        (
            "BEGIN CH1_DATA\nFreq(Hz),S21(DB),S21(DEG)",
            [20 * np.log10(abs(S21)), np.angle(S21, True)],
            "END",
            S21,
        ),
        ("frequency_hz,Power (mW)", [abs(S21) ** 2], "", abs(S21)),
        ("frequency_hz,V1,V1_err", [abs(S21), 0 * HZ + 0.1], "", abs(S21)),
    ],
)
def test_units_and_error_bars_tell_the_columns_apart(tmp_path, header, columns, footer, signal):
    path = tmp_path / "r.csv"
    np.savetxt(path, np.transpose([HZ, *columns]), "%.12g", ",", "\n", header, footer, "")
    assert read_trace(path, "resonator_spectroscopy")[1] == pytest.approx(signal)
