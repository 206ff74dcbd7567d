"""The outlines of history that are recorded beside a target's values."""

from contextlib import closing
from datetime import UTC, datetime, timedelta

import pytest

from qubitune.ledger.databases.sqlite import SqliteLedger
from qubitune.ledger.store import Append
from qubitune.ledger.value_outlines import DOUBT, outlines_of
from qubitune.ledger.values import ValueStore
from qubitune.model.values.stored import Calibration, Mark, StoredValue

START = datetime(2027, 1, 1, tzinfo=UTC)
STREAM = "values/chip/0"


def history():
    """T1 changes at each revision but 41. T2 changes at every ninth, and is vetoed at 41."""
    last = Calibration()
    for revision in range(1, 91):
        at = START + timedelta(hours=revision)
        new = StoredValue(
            value=revision, revision=0, origin="measured", calibrated_at=at, action_id=str(revision)
        )
        if revision == 41:
            last = last.next("veto", "me", at, kept=last.marked({"t2": Mark.of_veto("me", at)}))
        else:
            written = dict.fromkeys(("t1", "t2") if revision % 9 == 0 else ("t1",), new)
            last = last.next("revert" if revision == 18 else "commit", "me", at, written=written)
        yield last


@pytest.fixture
def ledger(tmp_path):
    """The first 25 revisions are as an earlier release wrote them, and 45 come in one write."""
    with closing(SqliteLedger(tmp_path / "ledger.sqlite")) as ledger:
        store, changes = ValueStore(ledger, "chip"), list(history())
        ledger.append({STREAM: Append(0, store.change("0", *changes[:25])[STREAM].records)})
        for change in changes[25:45]:
            ledger.append(store.change("0", change))
        ledger.append(store.change("0", *changes[45:]))
        yield ledger


@pytest.mark.parametrize(("start", "end"), [(0, 90), (20, 80), (39, 41), (19, 61), (40, 60)])
def test_any_span_is_outlined_as_from_its_whole_records(ledger, start, end):
    expected = outlines_of(ledger.read(STREAM, start, end - start))
    assert ValueStore(ledger, "chip").outlines("0", start, end) == expected


def test_a_value_keeps_its_time_and_gains_a_mark_of_a_later_stretch(ledger):
    outline = ValueStore(ledger, "chip").outlines("0", 0, 50)["t2"]
    assert outline["action_ids"] == ["9", "18", "27", "36", "45"]
    assert [point[DOUBT] for point in outline["points"]] == [*[None] * 3, "was vetoed by me", None]
    assert outline["points"][1] == ["2027-01-01T18:00:00Z", 18, None, None, "measured", True]


def test_whole_stretches_are_not_read_again(ledger, monkeypatch):
    monkeypatch.delattr(SqliteLedger, "read")
    assert len(ValueStore(ledger, "chip").outlines("0", 20, 80)["t1"]["points"]) == 59
