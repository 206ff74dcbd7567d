from contextlib import closing

import pytest
import redis
from redis.backoff import NoBackoff
from redis.retry import Retry

from qubitune.ledger.raw import RawStore
from qubitune.ledger.storage import Storage
from qubitune.ledger.store import Append
from qubitune.ledger.transfer.copy import copy_storage
from qubitune.model.errors import BadInputError, UnavailableError
from tests.support.redis_server import DURABLE


def contents(storage):
    with closing(storage.open_to_read()) as ledger:
        return {stream: ledger.read(stream) for stream in ledger.lengths()}


def test_a_redis_that_could_lose_writes_is_refused_with_the_settings_that_mend_it(
    make_redis, tmp_path
):
    server = make_redis(("--maxmemory-policy", "allkeys-lru"))
    with pytest.raises(
        BadInputError, match="appendonly yes, appendfsync always, maxmemory-policy noeviction"
    ):
        Storage.at(tmp_path, server.url).create()
    assert list(tmp_path.iterdir()) == []


def test_what_redis_acknowledged_survives_its_kill(make_redis, tmp_path):
    server = make_redis()
    with closing(Storage.at(tmp_path, server.url).open()) as ledger:
        ledger.append({"s": Append(0, ["x"])})
        server.kill()
        server.start()
        ledger.append({"s": Append(1, ["y"])})
        assert ledger.read("s") == ["x", "y"]


def test_an_append_whose_reply_was_lost_is_not_written_twice(make_redis, tmp_path):
    with closing(Storage.at(tmp_path, make_redis().url).open()) as ledger:
        script = ledger._append
        ledger._append = lambda *arguments: (script(*arguments), script(*arguments))[1]
        ledger.append({"s": Append(0, ["x"])})
        assert ledger.read("s") == ["x"]


def test_a_full_redis_writes_to_no_stream(make_redis, tmp_path):
    server = make_redis()
    with (
        closing(Storage.at(tmp_path, server.url).open()) as ledger,
        redis.from_url(server.url) as client,
    ):
        client.config_set("maxmemory", 1)
        with pytest.raises(UnavailableError, match="maxmemory"):
            ledger.append({"a": Append(0, ["x"]), "b": Append(0, ["y"])})
        client.config_set("maxmemory", 0)
        assert ledger.lengths() == {}


def test_a_newer_format_in_redis_is_refused(make_redis, tmp_path):
    server = make_redis()
    with redis.from_url(server.url) as client:
        client.set("qubitune:format", 99)
        with pytest.raises(BadInputError, match="upgrade"):
            Storage.at(tmp_path, server.url).open()
        assert client.dbsize() == 1


def test_the_password_is_remembered_privately_and_never_shown(make_redis, tmp_path, monkeypatch):
    # A wrong password is retried like a restart, which takes five seconds.
    monkeypatch.setattr("qubitune.ledger.databases.redis._RETRY", Retry(NoBackoff(), retries=8))
    server = make_redis(DURABLE)
    with redis.from_url(server.url) as client:
        client.config_set("requirepass", "sesame")
    with pytest.raises(UnavailableError) as failure:
        Storage.at(tmp_path, server.url.replace("//", "//:wrong-one@")).open()
    assert "wrong-one" not in str(failure.value)
    Storage.at(tmp_path, server.url.replace("//", "//:sesame@")).create()
    assert (tmp_path / "storage.json").stat().st_mode & 0o077 == 0
    assert "sesame" not in repr(Storage.at(tmp_path))
    assert contents(Storage.at(tmp_path)) == {}


def test_a_ledger_goes_to_redis_and_back_whole_and_a_copy_can_be_updated(rig, make_redis, tmp_path):
    rig.run_one({"task": "Tune"})
    source, url = rig.lab.storage, make_redis().url
    with pytest.raises(BadInputError, match="qubitune copy"):
        Storage.at(source.directory, url)
    copy_storage(source, Storage.at(tmp_path / "there", url))
    rig.run_one({"task": "Drive"})
    assert (
        0
        < copy_storage(source, Storage.at(tmp_path / "there")).records
        < sum(map(len, contents(source).values()))
    )
    back = Storage.at(tmp_path / "back")
    copy_storage(Storage.at(tmp_path / "there"), back)
    assert contents(back) == contents(source)
    digest = next(iter(rig.state.actions.values())).jobs[0].raw_data
    assert RawStore(back.raw_data).content(digest) == RawStore(source.raw_data).content(digest)

    with closing(back.open()) as ledger:
        ledger.append({"other": Append(0, ["x"])})
    with pytest.raises(BadInputError, match="other records"):
        copy_storage(source, back)
