"""The stored calibration of a qubit or a coupling."""

from collections.abc import Collection, Mapping
from datetime import datetime
from typing import Any, Literal, Self

from pydantic import Field

from qubitune.model.parameters import PARAMETERS, Parameter
from qubitune.model.record import Record
from qubitune.model.values.dependence import Held, biased_in, held, held_of_qubits, usual_inputs
from qubitune.model.values.reliability import Health, health_of, judgement

Cause = Literal[
    "import",
    "commit",
    "failure",
    "recovery",
    "dismissal",
    "manual",
    "revert",
    "cooldown",
    "verdict",
    "veto",
]
Origin = Literal["measured", "imported", "manual"]

DERIVED: Any = {"failure": True, "health": True} | {
    "values": {"__all__": {"suspect", "doubt", "remark"}}
}
"""What `Calibration.judged` fills in. It is never recorded."""


class Mark(Record):
    """Something that happened to a value, and that only a new value undoes."""

    cause: Cause
    reason: str
    """Reads on from the parameter's name."""
    at: datetime | None = None

    @classmethod
    def of_veto(cls, veto: str, at: datetime | None) -> "Mark":
        return cls(cause="veto", reason=f"was vetoed by {veto}", at=at)

    @classmethod
    def of_cooldown(cls, at: datetime | None) -> "Mark":
        return cls(cause="cooldown", reason="is from before the present cooldown", at=at)


class StoredValue(Record):
    value: float
    error: float | None = None
    unit: str = ""
    revision: int
    """The change that wrote it, counted from 1."""
    origin: Origin
    calibrated_at: datetime | None = None
    """None for an imported value, whose age is unknown."""
    session_id: str | None = None
    action_id: str | None = None
    task_id: str | None = None
    readout_duration: float | None = None
    # A plain default would be deep-copied, which is a third of the time to read a record.
    holds_for: dict[str, Held] = Field(default_factory=dict)
    by_qubit: dict[str, float] = Field(default_factory=dict, exclude_if=lambda each: not each)
    """For a value that is the worst over other qubits, that of each."""
    marks: tuple[Mark, ...] = ()
    moved_from: float | None = None
    """The value before, if the move was large."""
    followed_since: datetime | None = None
    """Since then only the watch has changed it, in step with the chip's own drift."""

    suspect: bool = False
    doubt: str | None = None
    """Why it is suspect."""
    remark: str | None = None
    """That it is poor, or has moved far. Neither makes it suspect."""

    def following(self, earlier: "StoredValue | None") -> Self:
        if earlier is None or earlier.marks:
            return self
        since = earlier.followed_since or earlier.calibrated_at
        return self.model_copy(update={"followed_since": since})


class Failure(Record):
    """What stopped a plan. It stands until that succeeds, or a person dismisses it."""

    task: str | None = None
    """None if every node passed and the commit was refused."""
    parameters: tuple[str, ...] = ()
    reason: str
    revision: int


class Calibration(Record):
    """One change to a qubit's values, and all of them as they then stood."""

    revision: int = 0
    cause: Cause = "import"
    by: str = ""
    reason: str = ""
    at: datetime | None = None
    commit_id: str | None = None
    values: dict[str, StoredValue] = {}
    failures: tuple[Failure, ...] = ()

    failure: str | None = None
    """The reasons of `failures`."""
    health: Health = "uncalibrated"

    @property
    def numbers(self) -> dict[str, float]:
        return {name: stored.value for name, stored in self.values.items()}

    @property
    def biased(self) -> list[str]:
        """The other qubits whose flux biases these values hold for."""
        return biased_in(sorted({key for each in self.values.values() for key in each.holds_for}))

    @property
    def changed(self) -> dict[str, StoredValue]:
        return {name: s for name, s in self.values.items() if s.revision == self.revision}

    def judged(self, beside: Mapping[str, StoredValue] | None = None) -> Self:
        """With each value's reliability and the target's health. Reading the store does this.

        A coupling's values rest on those of its qubits, which are `beside` under their keys.
        """
        values, together = {}, {**self.values, **beside} if beside else self.values
        for name, stored in self.values.items():
            found = judgement(name, together)
            if (found["doubt"], found["remark"]) != (stored.doubt, stored.remark):
                stored = stored.model_copy(update=found)
            values[name] = stored
        failure = " ".join(dict.fromkeys(each.reason for each in self.failures)) or None
        health = health_of(values, self.failures)
        return self.model_copy(update={"values": values, "failure": failure, "health": health})

    def next(
        self,
        cause: Cause,
        by: str,
        at: datetime,
        *,
        written: Mapping[str, StoredValue] | None = None,
        kept: Mapping[str, StoredValue] | None = None,
        failures: Collection[Failure] | None = None,
        reason: str = "",
        commit_id: str | None = None,
    ) -> "Calibration":
        """The next revision. It writes `written` over `kept`, which is all by default."""
        revision = self.revision + 1
        new = {
            name: stored.model_copy(
                update={"revision": revision, "moved_from": self._far_from(name, stored)}
            )
            for name, stored in (written or {}).items()
        }
        return Calibration(
            revision=revision,
            cause=cause,
            by=by,
            reason=reason,
            at=at,
            commit_id=commit_id,
            values={**(self.values if kept is None else kept), **new},
            failures=self.failures if failures is None else tuple(failures),
        ).judged()

    def marked(self, marks: Mapping[str, Mark]) -> dict[str, StoredValue]:
        """All values, with these marks. Of each cause, a value keeps the latest."""
        return self.values | {name: with_mark(self.values[name], m) for name, m in marks.items()}

    def _far_from(self, name: str, new: StoredValue) -> float | None:
        old, parameter = self.values.get(name), PARAMETERS.get(name)
        if old is None or parameter is None:
            return None
        # A session that refines its own large move must not hide it.
        is_refined = new.session_id is not None and new.session_id == old.session_id
        before = old.moved_from if is_refined and old.moved_from is not None else old.value
        return before if parameter.is_large_move(before, new.value) else None


def with_mark(stored: StoredValue, mark: Mark) -> StoredValue:
    others = (each for each in stored.marks if each.cause != mark.cause)
    return stored.model_copy(update={"marks": (*others, mark)})


def given_values(
    numbers: Mapping[str, float],
    beside: Mapping[str, float],
    set_at: datetime | None = None,
    parameters: Mapping[str, Parameter] = PARAMETERS,
) -> dict[str, StoredValue]:
    """Imported values, or with `set_at` a person's. They hold for the others as those then are."""
    together = {**beside, **numbers}
    return {
        name: StoredValue(
            value=value,
            unit=parameters[name].unit if name in parameters else "",
            revision=0,
            origin="manual" if set_at else "imported",
            calibrated_at=set_at,
            holds_for=held(usual_inputs(name), together) | held_of_qubits(name, together),
        )
        for name, value in numbers.items()
    }
