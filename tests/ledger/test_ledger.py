import sqlite3
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress

import numpy as np
import pytest

from qubitune.ledger.raw import RawStore
from qubitune.ledger.storage import Storage
from qubitune.ledger.store import Append, LengthConflictError
from qubitune.model.errors import BadInputError, UnavailableError


@pytest.fixture(params=["sqlite", "redis"])
def storage(request, tmp_path):
    url = request.getfixturevalue("make_redis")().url if request.param == "redis" else None
    return Storage.at(tmp_path / "state", url)


def test_records_are_read_back_in_order_after_reopening(storage):
    with closing(storage.open()) as ledger:
        ledger.append(
            {"a/1": Append(0, ["x", "y"]), "a/2": Append(0, ["ü"]), "b": Append(0, ["z"])}
        )
        ledger.append({"a/1": Append(2, ["w"])})
    with closing(storage.open()) as ledger:
        assert (ledger.read("a/1"), ledger.read("a/1", 1, 1)) == (["x", "y", "w"], ["y"])
        assert (ledger.last("a/2"), ledger.last("none")) == ((1, "ü"), (0, None))
        assert ledger.streams("a/") == ["a/1", "a/2"]
        assert ledger.lengths() == {"a/1": 3, "a/2": 1, "b": 1}


@pytest.mark.parametrize("expected", [0, 2])
def test_one_wrong_length_writes_to_no_stream(storage, expected):
    with closing(storage.open()) as ledger:
        ledger.append({"b": Append(0, ["x"])})
        with pytest.raises(LengthConflictError, match="b"):
            ledger.append({"a": Append(0, ["y"]), "b": Append(expected, ["y"])})
        assert (ledger.read("a"), ledger.read("b")) == ([], ["x"])


def test_racing_writers_never_take_the_same_position(storage):
    storage.open().close()

    def write(_):
        with closing(storage.open()) as ledger:
            while (length := ledger.last("s")[0]) < 50:
                with suppress(LengthConflictError):
                    ledger.append({"s": Append(length, [str(length)])})

    with ThreadPoolExecutor(4) as pool:
        list(pool.map(write, range(4)))
    with closing(storage.open()) as ledger:
        assert ledger.read("s") == [str(position) for position in range(50)]


def test_reading_a_ledger_that_does_not_exist_creates_nothing(storage):
    with closing(storage.open_to_read()) as ledger:
        assert ledger.read("a") == []
    assert not storage.directory.exists()


def test_a_newer_format_is_refused_untouched(tmp_path):
    path = tmp_path / "ledger.sqlite"
    with closing(sqlite3.connect(path)) as database:
        database.execute("PRAGMA user_version = 99")
    before = path.read_bytes()
    with pytest.raises(BadInputError, match="upgrade"):
        Storage.at(tmp_path).open()
    assert path.read_bytes() == before


@pytest.mark.parametrize("scheme", ["", "file://"])
def test_raw_data_comes_back_exactly_and_damage_is_noticed(tmp_path, scheme):
    store = RawStore(f"{scheme}{tmp_path}")
    arrays = {"shots": np.arange(6).reshape(2, 3) * (0.1 + 2j), "x": np.array([0.5])}
    digest = store.put(arrays, {"label": "Rabi"})
    read, notes = store.get(digest)
    assert notes == {"label": "Rabi"}
    for name, array in arrays.items():
        np.testing.assert_array_equal(read[name], array, strict=True)
    store.path_of(digest).write_bytes(b"x")
    with pytest.raises(UnavailableError, match="damaged"):
        store.get(digest)


def test_raw_data_can_be_kept_on_a_filesystem_that_is_not_local(tmp_path):
    remote, local = RawStore("mock:///raw"), RawStore(tmp_path)
    digest = remote.put({"x": np.array([1.5])})
    assert (remote.copy_to(local).copied, remote.copy_to(local).copied) == (1, 0)
    assert local.get(digest)[0]["x"] == remote.get(digest)[0]["x"] == [1.5]
