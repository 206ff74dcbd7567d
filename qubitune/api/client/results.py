"""A server's results."""

from typing import TYPE_CHECKING, Any

from qubitune.api.client.connection import Connection, path_of
from qubitune.api.results.result import Result, Results
from qubitune.model.session.action import ResultRecord

if TYPE_CHECKING:
    from qubitune.api.results.refitted import Refit


class ServedResults:
    def __init__(self, server: Connection, chip_id: str) -> None:
        self._server, self._path = server, path_of("chips", chip_id, "results")

    def one(self, result_id: str) -> Result:
        return self._result(self._server.get(self._path + path_of(result_id)))

    def recent(self, targets: str, task: str | None, limit: int) -> Results:
        query = {"targets": targets, "limit": limit} | ({"task": task} if task else {})
        return Results(map(self._result, self._server.get(self._path, **query)["items"]))

    def raw_file(self, result: ResultRecord, digest: str) -> bytes:
        return self._server.send("GET", self._path + path_of(result.id, "files", digest)).content

    def refit(self, result: ResultRecord) -> "Refit":
        from qubitune.api.results.refitted import Refit

        return Refit.model_validate(self._server.get(self._path + path_of(result.id, "refit")))

    def _result(self, record: Any) -> Result:
        return Result.of(ResultRecord.model_validate(record), self)
