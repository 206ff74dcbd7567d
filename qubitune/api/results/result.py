"""`Result`: one measurement, whether from a state directory or from a server."""

from typing import TYPE_CHECKING, Any, Protocol, TypeVar

from pydantic import PrivateAttr

from qubitune.model.errors import NotFoundError
from qubitune.model.session.action import ResultRecord
from qubitune.model.text.notation import html_table, with_error
from qubitune.model.text.printable import printable

if TYPE_CHECKING:
    import xarray as xr

    from qubitune.api.figures.figure import Figure
    from qubitune.api.results.refitted import Refit
    from qubitune.api.traces.result_data import TraceData
    from qubitune.hardware.program import Program

ItemT = TypeVar("ItemT")


class Source(Protocol):
    def raw_file(self, result: ResultRecord, digest: str) -> bytes: ...

    def refit(self, result: ResultRecord) -> "Refit": ...


class Result(ResultRecord):
    """Rounds and sweeps are counted as Python counts: 0 is the first, and -1 the last."""

    _source: Source = PrivateAttr()

    @classmethod
    def of(cls, record: ResultRecord, source: Source) -> "Result":
        result = cls.model_construct(**dict(record))
        result._source = source
        return result

    @property
    def rounds(self) -> int:
        """How many hardware jobs gave readings."""
        return len(self._digests)

    @property
    def has_figure(self) -> bool:
        return bool(self.result and self.result.traces)

    def readings(self, round: int = -1, sweep: int = 0) -> "xr.DataArray":
        """One sweep's complex IQ values, with a coordinate for all that was swept."""
        return _chosen(self.sweeps(round), sweep, "sweep")

    def sweeps(self, round: int = -1) -> "list[xr.DataArray]":
        """As `readings`, for every sweep of a round."""
        from qubitune.api.results.axes import labelled

        arrays, program = self._round(round)
        facts = {"id": self.id, "task": self.task, "qubit": self.qubit}
        facts |= {"simulated": "yes"} if self.simulated else {}
        return [labelled(iq, program, at).assign_attrs(facts) for at, iq in enumerate(arrays)]

    def program(self, round: int = -1) -> "Program":
        if (program := self._round(round)[1]) is None:
            raise NotFoundError(f"{self.id} is of format 1, which kept no programs")
        return program

    def traces(self) -> "list[TraceData]":
        """What was fitted: each with its `label`, `x`, `y` and `fit`."""
        from qubitune.api.traces.result_data import traces_of

        return traces_of(_Files(self), self)

    def figure(self) -> "Figure":
        from qubitune.api.figures.results import figure_of

        return figure_of(_Files(self), self, self.simulated)

    def refit(self) -> "Refit":
        """What today's code finds in these readings. Nothing is played, and nothing is stored."""
        return self._source.refit(self)

    def __repr__(self) -> str:
        return printable(self.headline)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        rows = [
            (each.parameter_name, with_error(each.value, each.error), each.unit, self.fate_of(each))
            for each in self.candidates
        ]
        table = html_table(self.headline, ("parameter", "value", "unit", ""), rows)
        return table + (self.figure().html() if self.has_figure else "")

    @property
    def _digests(self) -> list[str]:
        return [job.raw_data for job in self.jobs if job.raw_data]

    def _round(self, round: int) -> "tuple[list[Any], Program | None]":
        from qubitune.hardware.program_json import decode

        arrays, notes = _Files(self).get(_chosen(self._digests, round, "round"))
        return list(arrays.values()), decode(notes["program"]) if notes else None


class Results(list[Result]):
    def _repr_html_(self) -> str:
        rows = [
            (r.id, f"{r.ended_at:%Y-%m-%d %H:%M:%S}", r.qubit, r.task, r.status, r.finding)
            for r in self
        ]
        caption = f"{len(self)} results" + " (simulated)" * any(each.simulated for each in self)
        return html_table(caption, ("id", "when (UTC)", "qubit", "task", "status", "reason"), rows)


class _Files:
    def __init__(self, result: Result) -> None:
        self._result = result

    def get(self, digest: str) -> tuple[dict[str, Any], Any]:
        from qubitune.ledger.raw import arrays_in

        return arrays_in(self._result._source.raw_file(self._result, digest))


def _chosen(items: list[ItemT], index: int, kind: str) -> ItemT:
    if not -len(items) <= index < len(items):
        raise NotFoundError(f"there is no {kind} {index}: it has {len(items)}, counted from 0")
    return items[index]
