"""`format-1` was written by version 1 of the format. It must never be edited or written again."""

import json
import shutil
from contextlib import closing
from pathlib import Path

import pytest

from qubitune import Lab, Records
from qubitune.engine.records.journal import load_session
from qubitune.engine.records.summaries import kept_summary, summarise
from qubitune.ledger import streams
from qubitune.ledger.storage import Storage
from qubitune.ledger.store import Append
from qubitune.ledger.values import ValueStore
from qubitune.model.session.events import ActionVetoed


@pytest.fixture
def state(tmp_path):
    return shutil.copytree(Path(__file__).parent / "format-1", tmp_path / "state")


def test_its_values_results_and_raw_data_are_read_whole(state, tmp_path):
    records = Records(state=state)
    stored = records.stored()
    assert stored["0"].numbers["qubit_frequency"] == 4.5939138360520735
    assert stored["1"].values["qubit_frequency"].suspect
    assert [change.cause for change in records.history(0)["0"]] == ["import", "commit"]
    assert "CheckRamsey" in records.explain(0, "qubit_frequency").model_dump_json()
    rows = records.export(tmp_path / "out")
    assert (rows["results.parquet"], rows["raw.parquet"]) == (4, 42)


def test_its_values_get_their_origins_inputs_and_reasons(state):
    records = Records(state=state)
    good, failed = records.stored("0-1").values()
    rabi, old = good.values["control_amplitude"], good.values["hpi_amplitude"]
    assert (rabi.origin, rabi.suspect, old.origin) == ("measured", False, "imported")
    assert rabi.holds_for["qubit_frequency"].value == good.numbers["qubit_frequency"]
    assert old.doubt.startswith("holds for qubit_frequency")
    assert (failed.health, failed.failures[0].task) == ("failed", "CheckRabi")
    assert failed.failure.startswith("CheckRabi ended in NO_SIGNAL")

    assert records.dismiss("failed") == ["1"]
    assert records.stored()["1"].values == failed.values
    assert not any(each.suspect for each in records.revert(0, 1).values.values())


def test_outlines_agree_with_whole_records_of_both_formats(state):
    Records(state=state).revert(0, 1)
    with closing(Storage.at(state).open_to_read()) as ledger:
        values = ValueStore(ledger, streams.campaign_entries(ledger)[0].hardware_id)
        wholes = values.history("0")
        outlines = values.outlines("0", 0, len(wholes))
    assert outlines.keys() == {name for whole in wholes for name in whole.values}
    for name, outline in outlines.items():
        assert [(point[0], point[1], *point[4:]) for point in outline["points"]] == [
            (whole.model_dump(mode="json")["at"], own.value, own.origin, whole.cause == "revert")
            for whole in wholes
            if (own := whole.changed.get(name))
        ]
    assert any(outline["points"][-1][-1] for outline in outlines.values())


def test_its_campaign_can_be_taken_up(state):
    with closing(Storage.at(state).open_to_read()) as ledger:
        (entry,) = streams.campaign_entries(ledger)
        chip, session = streams.chip_of(ledger, entry), load_session(ledger, entry.session_id)[0]
        kept = kept_summary(ledger, entry.session_id)
    newer = {"campaigns": {"__all__": {"progress": {"played_seconds"}}}}
    assert kept.model_dump(exclude=newer) == summarise(session).model_dump(exclude=newer)
    with Lab(chip, state=state, use_ray=False) as lab:
        report = lab.resume(quiet=True)
    assert report.qubits["0"].committed["control_amplitude"] == 0.06456694896893884
    assert list(report.needs_a_person) == ["1"]


def test_its_hand_set_values_reverts_and_vetoes_are_understood(state):
    """These kinds of record are added in format 1's own form."""
    with closing(Storage.at(state).open()) as ledger:
        stream = next(name for name in ledger.streams("values/") if name.endswith("/0"))
        length, last = ledger.last(stream)
        committed = json.loads(last)
        rabi, frequency = (committed["values"][n] for n in ("control_amplitude", "qubit_frequency"))
        by_hand = {"value": 4.7, "unit": "GHz", "revision": 3, "calibrated_at": committed["at"]}

        def record(revision, cause, **values):
            changes = {"revision": revision, "cause": cause, "values": committed["values"] | values}
            return json.dumps(committed | changes, separators=(",", ":"))

        manual = record(3, "manual", qubit_frequency=by_hand)
        back = record(
            4, "revert", qubit_frequency=by_hand, control_amplitude=rabi | {"revision": 4}
        )
        ledger.append({stream: Append(length, [manual, back])})
        veto = ActionVetoed(
            action_id=rabi["action_id"], by="operator", at=committed["at"], reason="spur"
        )
        ledger.append(streams.at_end(ledger, streams.session_stream(rabi["session_id"]), veto))
    records = Records(state=state)
    values = records.stored()["0"].values
    assert values["qubit_frequency"].origin == "manual"
    assert records.history(0)["0"][2].commit_id.startswith("m-")
    assert values["control_amplitude"].doubt == (
        f"was vetoed by operator: spur; holds for qubit_frequency {frequency['value']:.9g}, "
        "which is now 4.7"
    )


def test_a_failure_that_names_only_the_recovery_ends_without_it(state):
    with closing(Storage.at(state).open()) as ledger:
        stream = next(name for name in ledger.streams("values/") if name.endswith("/0"))
        length, last = ledger.last(stream)
        why = "CheckChevron ended in NO_SIGNAL: no line was seen."
        failed = json.loads(last) | {"revision": 3, "cause": "failure", "failure": why}
        ledger.append({stream: Append(length, [json.dumps(failed, separators=(",", ":"))])})
        chip = streams.chip_of(ledger, streams.campaign_entries(ledger)[0])
    with Lab(chip, state=state, use_ray=False) as lab:
        assert lab.stored()["0"].failure == why
        lab.by_hand.commit(lab.by_hand.measure("CheckRamsey", 0, {"frequency_only": True}))
        assert not lab.stored()["0"].failures
