"""`Refit`: what today's code makes of a measurement's recorded readings."""

from typing import Any, Literal, Self

from qubitune.api.figures.figure import Figure
from qubitune.api.figures.results import figure_of_finding
from qubitune.model.chip import target_phrase
from qubitune.model.errors import NotFoundError
from qubitune.model.record import Record
from qubitune.model.session.action import ResultRecord
from qubitune.model.session.result import Measured
from qubitune.model.text.notation import html_table, with_error
from qubitune.model.text.printable import printable
from qubitune.tasks.task import Finding


class Refit(Record):
    id: str
    simulated: bool
    status: str
    reason: str
    source: Literal["readings", "traces"]
    """Today's task ran on the readings; or, where it could not, the traces were fitted."""
    values: dict[str, Measured]
    recorded: dict[str, Measured]
    """The values that were found when it was measured."""
    drawing: Figure | None

    @classmethod
    def of(
        cls, result: ResultRecord, finding: Finding, source: Literal["readings", "traces"]
    ) -> Self:
        subject = (
            f"Refit of {result.task} on {target_phrase(result.qubit)}"
            + " (simulated)" * result.simulated
        )
        return cls(
            id=result.id,
            simulated=result.simulated,
            status=str(finding.status),
            reason=finding.reason,
            source=source,
            values=finding.measured,
            recorded=result.result.values if result.result else {},
            drawing=figure_of_finding(finding, subject) if finding.traces else None,
        )

    def figure(self) -> Figure:
        if self.drawing is None:
            raise NotFoundError("this refit has no figure, as nothing was fitted")
        return self.drawing

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json", exclude={"drawing"})

    @property
    def headline(self) -> str:
        return f"Refit of {self.id}{' (simulated)' * self.simulated}: {self.status}. {self.reason}"

    def rows(self) -> list[list[str]]:
        """Each parameter, today and as recorded."""
        return [
            [
                name,
                *(
                    with_error(m.value, m.error) if (m := found.get(name)) else ""
                    for found in (self.values, self.recorded)
                ),
            ]
            for name in self.values | self.recorded
        ]

    def __repr__(self) -> str:
        return printable(self.headline)

    __str__ = __repr__

    def _repr_html_(self) -> str:
        table = html_table(self.headline, ("parameter", "today", "recorded"), self.rows())
        return table + (self.drawing.html() if self.drawing else "")
