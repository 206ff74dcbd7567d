"""The ledger in Redis, shared by the nodes of a cluster. Each stream is a list.

A Redis may be reconfigured, emptied or restored from an old file at any time. So each connection
and each append first checks for a record that we know of, and each append for its durability.
"""

import itertools
import json
import threading
import uuid
from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from typing import Any

import redis
from redis.backoff import ExponentialBackoff, NoBackoff
from redis.retry import Retry

from qubitune.ledger.databases.redis_mark import REDIS_MARK, RedisMark, Witness
from qubitune.ledger.store import (
    FORMAT_VERSION,
    Append,
    LengthConflictError,
    UntrustedStoreError,
    check_format,
)
from qubitune.ledger.streams import SESSIONS
from qubitune.model.errors import BadInputError, UnavailableError

_STREAM, _NAMES, _FORMAT = "qubitune:stream:", "qubitune:streams", "qubitune:format"
_DURABLE_SETTINGS = {
    "appendonly": "yes",
    "appendfsync": "always",
    "no-appendfsync-on-rewrite": "no",
    "maxmemory-policy": "noeviction",
}
# About five seconds in all: enough to ride out a restart.
_RETRY = Retry(ExponentialBackoff(cap=1.0, base=0.05), retries=8)

# The writer's last serial is kept, so that an append whose reply was lost can be sent again.
# With the shebang, a Redis that is out of memory refuses the script before its first write.
_APPEND = """#!lua
if redis.call('GET', KEYS[1]) == ARGV[1] then return 0 end
for _, known in ipairs(cjson.decode(ARGV[3])) do
  if redis.call('LLEN', known[1]) <= known[2] then return -1 end
end
local streams = cjson.decode(ARGV[2])
for i, stream in ipairs(streams) do
  if redis.call('LLEN', KEYS[i + 2]) ~= stream[2] then return i end
end
local next_record = 4
for i, stream in ipairs(streams) do
  for _ = 1, stream[3] do
    redis.call('RPUSH', KEYS[i + 2], ARGV[next_record])
    next_record = next_record + 1
  end
  if stream[2] == 0 and stream[3] > 0 then redis.call('ZADD', KEYS[2], 0, stream[1]) end
end
redis.call('SET', KEYS[1], ARGV[1], 'EX', 3600)
return 0
"""
_LENGTHS = """#!lua flags=no-writes
local found = {}
for i, name in ipairs(redis.call('ZRANGE', KEYS[1], 0, -1)) do
  found[i] = {name, redis.call('LLEN', ARGV[1] .. name)}
end
return found
"""


class RedisLedger:
    def __init__(self, url: str, mark: RedisMark | None, writable: bool = True) -> None:
        self._redis = _client(url, _RETRY, redis_connect_func=self._on_connect)
        # A connection that is being made cannot yet take the client's commands.
        self._probe = _client(url, Retry(NoBackoff(), retries=1))
        # Messages never show the URL, which may hold a password.
        options = self._redis.connection_pool.connection_kwargs
        self._name = (
            f"Redis at {options.get('path') or options.get('host')}:{options.get('port', 6379)}"
            f", database {options.get('db', 0)},"
        )
        self._writer_key, self._serials = f"qubitune:writer:{uuid.uuid4().hex}", itertools.count()
        self._one_append, self._append = threading.Lock(), self._redis.register_script(_APPEND)
        self._mark, self._known = mark, list[Witness]()
        with self._guarded():
            version = int(self._redis.get(_FORMAT) or 0)
            check_format(self._name, version)
            if writable:
                self._require_durability(self._redis)
                if version < FORMAT_VERSION:
                    self._redis.set(_FORMAT, FORMAT_VERSION)

    def append(self, writes: Mapping[str, Append]) -> None:
        layout = [(name, each.expected_length, len(each.records)) for name, each in writes.items()]
        keys = [self._writer_key, _NAMES, *(_STREAM + name for name in writes)]
        records = [record for each in writes.values() for record in each.records]
        with self._one_append, self._guarded():
            self._require_durability(self._redis)
            known = json.dumps([(_STREAM + each.stream, each.position) for each in self._known])
            conflict = self._append(
                keys, [next(self._serials), json.dumps(layout), known, *records]
            )
            if conflict < 0:
                raise self._loss()
            if conflict:
                raise LengthConflictError(layout[conflict - 1][0])
            self._remember(writes)

    def read(self, stream: str, start: int = 0, limit: int | None = None) -> list[str]:
        if limit == 0:
            return []
        with self._guarded():
            last = -1 if limit is None else start + limit - 1
            return list(self._redis.lrange(_STREAM + stream, start, last))

    def last(self, stream: str) -> tuple[int, str | None]:
        key = _STREAM + stream
        with self._guarded():
            length, record = self._redis.pipeline().llen(key).lindex(key, -1).execute()
        return length, record

    def streams(self, prefix: str) -> list[str]:
        with self._guarded():
            return list(self._redis.zrangebylex(_NAMES, f"[{prefix}", f"({prefix}\U0010ffff"))

    def lengths(self) -> dict[str, int]:
        with self._guarded():
            return dict(self._redis.eval(_LENGTHS, 1, _NAMES, _STREAM))

    def close(self) -> None:
        self._redis.close()
        self._probe.close()

    def _remember(self, writes: Mapping[str, Append]) -> None:
        written = [name for name, each in writes.items() if each.records]
        for name in [SESSIONS] if SESSIONS in written else written[-1:]:
            start, records = writes[name]
            self._known = [Witness.of(name, start + len(records) - 1, records[-1])]
            if self._mark:
                self._mark.note(self._known[0])

    def _on_connect(self, connection: Any) -> None:
        """Runs before a command that lost its connection is sent again."""
        connection.on_connect()
        marked = self._mark.read() if self._mark else []
        for each in (*self._known, *marked):
            record = self._probe.lindex(_STREAM + each.stream, each.position)
            if record is None or Witness.of(each.stream, each.position, record) != each:
                raise self._loss()
        self._known = self._known or marked
        if self._one_append.locked():
            self._require_durability(self._probe)

    def _loss(self) -> UntrustedStoreError:
        fault = "has lost its latest records, or is another ledger"
        if not self._probe.exists(_NAMES):
            fault = "is empty, though records were written from this state directory"
        return UntrustedStoreError(
            f"{self._name} {fault}, so nothing is written to it. Check its address, or restore "
            "it from its own files or with `qubitune copy`. To go on with what it holds, stop "
            f"qubitune and delete {REDIS_MARK} in the state directory"
        )

    def _require_durability(self, client: Any) -> None:
        try:
            settings = client.config_get(*_DURABLE_SETTINGS)
        except redis.ResponseError as error:
            message = f"{self._name} must be version 7 or later and allow CONFIG GET: {error}"
            raise UntrustedStoreError(message) from None
        if wrong := [f"{k} {v}" for k, v in _DURABLE_SETTINGS.items() if settings.get(k) != v]:
            raise UntrustedStoreError(
                f"{self._name} could lose or evict writes that it has acknowledged; "
                f"put this in its redis.conf and restart it: {', '.join(wrong)}"
            )

    @contextmanager
    def _guarded(self) -> Iterator[None]:
        try:
            yield
        except redis.RedisError as error:
            raise UnavailableError(f"the ledger, {self._name} failed: {error}") from error


def _client(url: str, retry: Retry, **options: Any) -> Any:
    try:
        return redis.Redis.from_url(
            url,
            decode_responses=True,
            retry=retry,
            socket_timeout=30,
            socket_connect_timeout=5,
            **options,
        )
    except ValueError as error:
        raise BadInputError(f"the store's URL is not valid: {error}") from None
