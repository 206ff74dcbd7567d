"""What the engine does with what a backend states: its reach, its readouts and its costs."""

from dataclasses import replace

import pytest

from qubitune.api.python.lab import Lab
from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program_json import decode
from qubitune.ledger.raw import RawStore
from qubitune.model.errors import BadInputError, ConflictError

RABI = {"nodes": [{"task": "CheckRabi", "candidates": ["rabi_frequency"]}]}
OUT_OF_BAND = {"drive_bands": {"0": (4.0, 4.5)}, "retuned_drive_bands": {"0": (2.0, 8.0)}}


@pytest.fixture
def lab_with(desk, desk_chip, monkeypatch, tmp_path):
    def lab(**limits):
        monkeypatch.setattr(desk, "capabilities", replace(desk.capabilities, **limits))
        return Lab(desk_chip, state=tmp_path / "state", use_ray=False)

    return lab


@pytest.fixture
def played(desk, monkeypatch):
    seen, honest = [], desk.run
    monkeypatch.setattr(desk, "run", lambda self, batch: seen.append(batch) or honest(self, batch))
    return seen


def test_oscillators_move_only_where_needed_and_granted(lab_with, played):
    with lab_with(**OUT_OF_BAND) as lab:
        refused = lab.run(RABI, "0", quiet=True).qubits["0"]
        assert "allow_reconfigure" in refused.reason and not played
        report = lab.run(RABI | {"grant": {"allow_reconfigure": True}}, quiet=True)
    assert not report.needs_a_person
    retunes = {(target, each.retunes) for batch in played for target, each in batch.items()}
    assert retunes == {("0", True), ("1", False)}


def test_oscillators_left_retuned_are_put_back_before_the_quarantine_ends(
    lab_with, desk, monkeypatch
):
    def refuse(*_):
        raise InstrumentError("no answer")

    restored = []
    monkeypatch.setattr(desk, "run", lambda *_: 1 / 0)
    with lab_with(**OUT_OF_BAND, emulated=False) as lab:
        lab.run(RABI | {"grant": {"allow_reconfigure": True}}, "0", yes=True, quiet=True)
    with lab_with() as lab:
        monkeypatch.setattr(desk, "reconfigure", refuse)
        with pytest.raises(ConflictError, match="could not be put back"):
            lab.clear_quarantine()
        monkeypatch.setattr(desk, "reconfigure", lambda _, *given: restored.append(given))
        assert list(lab.clear_quarantine()) == ["0"]
    assert restored == [("0", "ge")]


def test_a_failed_reconfiguration_fails_its_qubit_alone(lab_with, desk, monkeypatch):
    def reconfigure(_, target, configuration):
        if target == "0":
            raise InstrumentError("port 2 did not answer")

    monkeypatch.setattr(desk, "reconfigure", reconfigure)
    with lab_with() as lab:
        report = lab.run({"nodes": [{"task": "Configure"}]}, quiet=True)
        assert not lab.clear_quarantine()
    assert list(report.needs_a_person) == ["0"]


def test_each_qubit_is_read_for_its_own_time_unless_the_plan_says(lab_with, played):
    def lengths():
        found = {(t, p.sweeps[0].measure.duration_ns) for b in played for t, p in b.items()}
        played.clear()
        return found

    with lab_with(own_readouts_ns={"0": 300.0, "1": 452.0}) as lab:
        lab.run(RABI, quiet=True)
        assert lengths() == {("0", 300), ("1", 452)}
        lab.run(RABI | {"run_parameters": {"readout_duration": 800}}, quiet=True)
        assert lengths() == {("0", 800), ("1", 800)}


def test_estimates_and_budgets_count_the_backends_costs(lab_with):
    cheap_s = lab_with().validate(RABI, "0").estimated_chip_seconds
    budget = RABI | {"grant": {"max_chip_seconds": 2 * cheap_s}}
    assert lab_with().validate(budget, "0")
    with lab_with(point_seconds=0.1) as lab:
        with pytest.raises(BadInputError, match="of hardware time"):
            lab.validate(budget, "0")
        estimate_s = lab.validate(RABI, "0").estimated_chip_seconds
        (start_s, end_s), *_ = lab.run(RABI, "0", quiet=True).qubits["0"].jobs
    assert 9 < estimate_s < 15 and 9 < end_s - start_s < 15


def test_a_program_is_stored_with_its_readings(lab_with, played, tmp_path):
    with lab_with(max_points=None) as lab:
        lab.run(RABI, "0", quiet=True)
    raw = RawStore(lab.storage.raw_data)
    files = [raw.get(path.stem) for path in (tmp_path / "state").rglob("*.arrow")]
    jobs = [(arrays, decode(notes["program"])) for arrays, notes in files if "sweep 0" in arrays]
    assert sorted(each.shots for _, each in jobs) == sorted(batch["0"].shots for batch in played)
    for arrays, program in jobs:
        assert [each.shape for each in arrays.values()] == program.shapes
        assert [loop.name for loop in program.sweeps[0].loops] == [
            "drive frequency",
            "pulse length",
        ]
