"""`qubitune analyze`, and the files that it reads."""

import json

import numpy as np
import pytest
from typer.testing import CliRunner

from qubitune.api.cli.main import app
from qubitune.api.traces.files import MAX_FILE_BYTES, read_trace
from qubitune.model.errors import BadInputError

X = [0, 1500, 2250]
IQ = [0.5 - 1j, -0.25 + 2e-5j, 1.125 + 0j]
ROWS = "0,0.5,-1\n1500,-0.25,2e-05\n2250,1.125,0\n"
IN_US = "0,0.5,-1\n1.5,-0.25,2e-05\n2.25,1.125,0\n"
CLEAN = "time_ns,i,q\n" + ROWS


def read(tmp_path, content, kind="t1"):
    path = tmp_path / "trace.csv"
    path.write_bytes(content if isinstance(content, bytes) else content.encode())
    return read_trace(path, kind)


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        CLEAN.upper(),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", " | "),
        CLEAN.replace(",", "   "),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\r\n,,\r\n\r\n"),
        CLEAN.replace("-0", "−0").replace("1500", '"1,500"'),
        "\ufeff" + CLEAN,
        "# " + CLEAN,
        CLEAN.replace("\n", "\n#a note\n"),
        "time_ns,i,q,magnitude,phase_deg\n" + ROWS.replace("\n", ",1,0\n"),
        "T1 of Q3, delay in ns\nwait time,153 us\nshots,1024\n\n" + CLEAN,
        "sep=;\n" + CLEAN.replace(",", ";"),
        "time_us,i,q\n" + IN_US,
        "Time (µs),I (V),Q (V)\n" + IN_US,
        "Delay [μs] real imag\n" + IN_US.replace(",", " "),
        ",q,note,time_ns,i\n0,-1,first,0,0.5\n1,2e-5,,1500,-0.25\n2,0,,2250,1.125\n",
        "time_ns;i;q\n0;0,5;-1\n1.500;-0,25;2E-05\n2.250;1,125;0\n",
    ],
)
def test_a_file_as_labs_save_it_reads_like_a_clean_one(tmp_path, text):
    x, signal = read(tmp_path, text)
    assert (x.tolist(), signal.tolist()) == (X, IQ)


def test_decibels_and_degrees_become_iq(tmp_path):
    text = "Frequency (MHz),Magnitude (dB),Phase (deg)\n7000,-20,90\n"
    x, signal = read(tmp_path, text, "resonator_spectroscopy")
    assert (x[0], signal[0]) == (7, pytest.approx(0.1j))


def test_an_empty_cell_is_a_missing_point(tmp_path):
    _, signal = read(tmp_path, CLEAN.replace("-0.25", ""))
    assert np.isnan(signal).tolist() == [False, True, False]


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("time,i,q\n" + ROWS, "line 1: the unit of 'time' is not clear"),
        ("time_ns,delay_us,signal\n" + ROWS, "'time_ns' and 'delay_us' could be the swept value"),
        ("time_ns,q0,q1\n" + ROWS, "the signal is not clear"),
        ("time_ns,i\n0,1\n", "the signal is not clear"),
        ("time_ns,I (mV),Q (V)\n" + ROWS, "may not share one unit"),
        ("frequency_ghz,i,q\n" + ROWS, "no header that names the swept value"),
        (ROWS, "no header"),
        ("", "no header"),
        ("time_ns,i,q\n", "no data"),
        ("time_ns,i,q\n0,1,\n", "no values under 'q'"),
        (CLEAN + "3000,1\n", "line 5: '3000,1' does not have the header's 3 values"),
        (CLEAN.replace(".", ","), "line 2: .* does not have the header's 3 values"),
        (CLEAN.replace("1500", "soon"), "line 3: 'soon' is not a number"),
        ("time_ns;signal\n0;1\n1,500;2\n", "line 3: '1,500' could be a fraction or"),
        (CLEAN.encode("utf-16"), "not UTF-8"),
    ],
)
def test_an_unclear_file_is_refused_with_its_cause(tmp_path, content, message):
    with pytest.raises(BadInputError, match=message):
        read(tmp_path, content)


def test_a_file_past_the_size_limit_is_refused(tmp_path):
    with pytest.raises(BadInputError, match="limit of 20 MB"):
        read(tmp_path, bytes(MAX_FILE_BYTES + 1))


@pytest.fixture
def files(tmp_path):
    t = np.linspace(0, 100_000, 51)
    noise = 0.01 * np.random.default_rng(0).normal(size=51)
    paths = {"missing": str(tmp_path / "missing.csv")}
    for name, signal in (("good", np.exp(-t / 25_000) + noise), ("dead", noise)):
        (tmp_path / name).mkdir()
        paths[name] = str(tmp_path / name / "q$0$.csv")
        np.savetxt(paths[name], np.c_[t, signal], delimiter=",", header="time_ns,signal")
    return paths


def run(*arguments):
    return CliRunner().invoke(app, ["analyze", *arguments])


@pytest.mark.parametrize(
    ("names", "exit_code"),
    [(["good"], 0), (["good", "dead"], 3), (["missing", "dead", "good"], 2)],
)
def test_every_file_is_listed_in_order_and_the_worst_sets_the_exit(files, names, exit_code):
    result = run("t1", *(files[name] for name in names), "--json")
    expected = {
        "good": ("SUCCESS", True, pytest.approx(25, rel=0.04)),
        "dead": ("NO_SIGNAL", False, None),
        "missing": ("UNREADABLE", False, None),
    }
    entries = json.loads(result.stdout)
    assert result.exit_code == exit_code
    assert [(e["file"], e["unit"]) for e in entries] == [(files[name], "us") for name in names]
    assert [(e["status"], e["accepted"], e["value"]) for e in entries] == [
        expected[name] for name in names
    ]


def test_text_output_gives_the_value_or_the_reason(files):
    good, dead, reason = run("t1", files["good"], files["dead"]).stdout.splitlines()
    assert "SUCCESS, decay_time 2" in good
    assert (dead, reason) == (
        f"{files['dead']}: NO_SIGNAL",
        "  No decay stands out from the noise.",
    )


def test_an_unknown_kind_is_bad_input(files):
    result = run("t2", files["good"])
    assert result.exit_code == 2
    assert "'t2' is unknown" in result.stderr


def test_plots_are_drawn_on_demand_and_for_failures_too(files, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    run("t1", files["good"])
    assert not list(tmp_path.rglob("*.png"))
    run("t1", files["good"], files["dead"], "--plot")
    (tmp_path / "shots.csv").write_text("prepared,i,q\n0,1,1\n")
    run("readout", "shots.csv", "--plot-dir", "plots")
    pictures = list(tmp_path.rglob("*.png"))
    assert {path.name for path in pictures} == {"q$0$.t1.png", "q$0$-2.t1.png", "shots.readout.png"}
    assert all(path.read_bytes().startswith(b"\x89PNG") for path in pictures)
