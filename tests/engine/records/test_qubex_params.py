import pytest
import yaml  # Qubex's own reader, which follows YAML 1.1.
from hypothesis import given, settings
from hypothesis import strategies as st

from qubitune.hardware.lab_files.parameter_files import all_values
from qubitune.hardware.qubex.files.params import QubexParams
from qubitune.model.errors import BadInputError
from tests.engine.records.folders import fill


def edited(folder, text, name="qubit_frequency", **numbers):
    values = {key[1:]: {name: value} for key, value in numbers.items()}
    return QubexParams(folder, 64).edit(f"{name}.yaml", text.encode(), values).decode()


@pytest.mark.parametrize(
    ("before", "after"),
    [
        ("data:\n  Q00: 1 # µ\n\n# end", "data:\n  Q00: 8.5 # µ\n  Q01: 9.0\n\n# end"),
        ("data:\n    0:   ~\n", "data:\n    0:   8.5\n    1: 9.0\n"),
        ("data:\n  Q00:", "data:\n  Q00: 8.5\n  Q01: 9.0"),
        ("data:\n  Q00: # none\n  Q01:\n", "data:\n  Q00: 8.5 # none\n  Q01: 9.0\n"),
        ("\ufeffdata:\r\n  'Q00': .nan\r\n", "\ufeffdata:\r\n  'Q00': 8.5\r\n  Q01: 9.0\r\n"),
        ("data: {Q000: 1}\n", "data: {Q001: 9.0, Q000: 8.5}\n"),
        ("data: {}\n", "data: {0: 8.5, 1: 9.0}\n"),
        ("data: null\n", "data: {0: 8.5, 1: 9.0}\n"),
        (
            "data:\nmeta: {unit: hz}",
            "data:\n  0: 8500000000.0\n  1: 9000000000.0\nmeta: {unit: hz}",
        ),
        ("data: {0: 8.50, 1: 9}", "data: {0: 8.50, 1: 9}"),
    ],
)
def test_an_edit_changes_nothing_but_its_numbers(tmp_path, before, after):
    assert edited(tmp_path, before, q0=8.5, q1=9.0) == after


@settings(derandomize=True, max_examples=40, deadline=None)
@given(st.floats(0.05, 1e4), st.sampled_from([("s", 1e6), ("ns", 1e-3), ("us", 1), ("μs", 1)]))
def test_a_lifetime_is_written_in_the_files_unit_as_qubex_can_read_it(tmp_path_factory, t1, unit):
    text = edited(tmp_path_factory.getbasetemp(), f"meta: {{unit: {unit[0]}}}\ndata:", "t1", q3=t1)
    assert yaml.safe_load(text)["data"][3] * unit[1] == pytest.approx(t1, rel=1e-11)


@pytest.mark.parametrize(
    ("text", "cause"),
    [
        ("data:\n  Q00: 8\n  0: 8\n", r"yaml:3: data.0: is the same qubit as Q00"),
        ("data:\n  Q0: 8\n", "write Q00"),
        ("data:\n  010: 8\n", "is not a qubit"),
        ("data:\n  0: 8,5\n", "must be a number or null, not '8,5'"),
        ("data:\n  0: &same 8\n  1: *same\n", "cannot be edited safely"),
        ("meta: {unit: us}\ndata:\n", "'us' is not known"),
        ("Q00: 8\n", "has no `data`"),
        ("data:\n<<<<<<< HEAD\n  0: 8\n", "not valid YAML"),
    ],
)
def test_a_file_that_could_be_misread_is_refused(tmp_path, text, cause):
    with pytest.raises(BadInputError, match=cause):
        edited(tmp_path, text, q0=8.5)


def test_a_lifetime_without_a_unit_is_not_guessed(tmp_path):
    with pytest.raises(BadInputError, match=r"meta\.unit: is missing"):
        edited(tmp_path, "data:\n  0: 30\n", "t1", q0=40.0)


def test_a_folder_reads_as_qubex_would_play_it(tmp_path):
    files = {
        "control_frequency.yaml": "meta: {unit: MHz}\ndata: {Q00: 8010, Q01: .nan}",
        "qubit_frequency.yaml": "data: {0: 8.0, 1: 9.0}",
        "resonator_frequency.yaml": "data: {0: 10.1}",
        "control_amplitude.yaml": "meta: {default: 0.05}\ndata: {1: null}",
    }
    folder = QubexParams(fill(tmp_path, files), 64)
    assert all_values(folder) == {
        "0": {"qubit_frequency": 8.01, "readout_frequency": 10.1},
        "1": {"qubit_frequency": 9.0, "control_amplitude": 0.05},
    }
    assert folder.files_of("0", "readout_frequency") == []


PROPS = """\
144Q: {t1: {Q000: 5.0}}
64Q:  # ours
  qubit_frequency:
    Q00: 8.0  # drifts
    Q01: 9.0
  control_frequency: {Q00: 8.1}
  resonator_frequency: {Q00: 10.1}
  t1:
    Q00: 30000.0
    Q01: 20000.0
"""


def test_a_parameters_own_file_overrules_the_combined_one_qubit_by_qubit(tmp_path):
    files = {
        "props.yaml": PROPS,
        "params.yaml": "64Q: {control_amplitude: {Q00: 0.04}}",
        "qubit_frequency.yaml": "data: {0: 8.2, 1: 9.2}",
        "t1.yaml": "meta: {unit: us}\ndata: {1: null}",
    }
    assert all_values(QubexParams(fill(tmp_path / "64Q/params", files), 64)) == {
        "0": {
            "qubit_frequency": 8.1,
            "readout_frequency": 10.1,
            "t1": 30,
            "control_amplitude": 0.04,
        },
        "1": {"qubit_frequency": 9.2},
    }


def test_a_combined_file_is_edited_in_its_own_units_and_under_its_own_chip(tmp_path):
    files = QubexParams(fill(tmp_path, {"props.yaml": PROPS}), 64, ["64Q"])
    values = {"0": {"qubit_frequency": 8.5}, "1": {"qubit_frequency": 9.5, "t1": 41.5}}
    assert files.files_of("1", "qubit_frequency") == files.files_of("1", "t1") == ["props.yaml"]
    after = files.edit("props.yaml", PROPS.encode(), values).decode()
    wanted = PROPS.replace("8.0 ", "8.5 ").replace("9.0", "9.5").replace("20000.0", "41500.0")
    assert after == wanted.replace("{Q00: 8.1}", "{Q01: 9.5, Q00: 8.5}")


def test_a_combined_file_that_could_be_misread_is_refused(tmp_path):
    with pytest.raises(BadInputError, match="holds several chips: 144Q, 64Q"):
        all_values(QubexParams(fill(tmp_path, {"props.yaml": PROPS}), 64))
    shared = "64Q: &both\n  t1: {Q00: 1.0}\nspare: *both\n"
    files = QubexParams(fill(tmp_path, {"props.yaml": shared}), 64, ["64Q"])
    with pytest.raises(BadInputError, match="cannot be edited safely"):
        files.edit("props.yaml", shared.encode(), {"0": {"t1": 40.0}})
