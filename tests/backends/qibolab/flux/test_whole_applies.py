"""What an apply writes of a tunable chip, and what it refuses to write alone."""

import json

import pytest

import qubitune
from qubitune.model.errors import ConflictError
from tests.backends.qibolab.flux.tunable import GATE, chip_file, edited, give_cz, pulse

pytest.importorskip("qibolab")

BELL = {"kind": "gaussian", "rel_sigma": 0.2}


@pytest.fixture
def records(lab, tmp_path):
    """The lab's CZ has a form of its own."""
    give_cz(lab.folder, own=[pulse("2/flux", 60.0, 0.2, BELL)])
    records = qubitune.Records(chip_file(lab.folder), state=tmp_path / "state")
    records.import_folder()
    return records


@pytest.fixture
def session(lab, records, tmp_path):
    with qubitune.Lab(chip_file(lab.folder), state=tmp_path / "state", use_ray=False) as opened:
        yield opened.by_hand


def held(lab):
    return (lab.folder / "parameters.json").read_bytes()


@pytest.mark.parametrize(
    ("values", "name"),
    [
        ({"flux_bias": 0.3001}, "flux_bias"),
        ({"flux_tail_amplitude": 0.02, "flux_tail_time": 30.0}, "flux_tail_amplitude"),
        ({"qubit_frequency": 6.0001}, "qubit_frequency"),
    ],
)
def test_a_cz_goes_only_with_what_it_holds_for(lab, session, records, values, name):
    own, before = session.set_values("2", values).commit_id, held(lab)
    gate = session.set_values("0-2", GATE).commit_id
    with pytest.raises(ConflictError, match=f"coupling 0-2 holds for a {name} of .* on qubit 2"):
        records.apply(gate)
    assert held(lab) == before

    done = records.apply([own, gate])
    assert {each.parameter: each.value for each in done.values} == values | GATE
    remarks = " ".join(done.remarks)
    assert "had another form" in remarks and "now pulses 1/flux, coupler/flux" in remarks


def test_one_new_setting_takes_the_whole_cz_along(lab, session, records):
    session.set_values("0-2", GATE)
    done = records.apply(session.set_values("0-2", {"cz_padding": 12.0}).commit_id)
    assert {each.parameter: each.value for each in done.values} == GATE | {"cz_padding": 12.0}

    with edited(lab.folder) as top:
        top["native_gates"]["two_qubit"]["2-0"]["CZ"][0][1]["amplitude"] *= 1.01
    later = session.set_values("0-2", {"cz_padding": 16.0}).commit_id
    with pytest.raises(ConflictError, match="cz_amplitude of coupling 0-2 in parameters"):
        records.apply(later)


def test_a_frequency_goes_only_onto_its_bias(lab, session, records):
    bias = session.set_values("2", {"flux_bias": 0.32}).commit_id
    frequency = session.set_values("2", {"qubit_frequency": 6.01}).commit_id
    with pytest.raises(ConflictError, match=r"qubit_frequency of qubit 2 holds for a flux_bias"):
        records.apply(frequency)
    remarks = " ".join(records.apply(bias).remarks)
    assert "frequency of qubit 2 is for its earlier bias" in remarks
    assert "CZ of coupling 0-2 is for its qubits' earlier biases" in remarks
    records.apply(frequency)
    configs = json.loads(held(lab))["configs"]
    assert (configs["2/flux"]["offset"], configs["2/drive"]["frequency"]) == (0.32, 6.01e9)
