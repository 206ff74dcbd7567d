"""Whether a stored value can be relied on, and why not. Every surface shows this answer."""

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any, Literal

from qubitune.model.parameters import DAILY, DAILY_OF_COUPLINGS, PARAMETERS
from qubitune.model.values.dependence import FOLLOWED_SLACK, Held

if TYPE_CHECKING:
    from qubitune.model.values.stored import Failure, Mark, StoredValue

Health = Literal["good", "suspect", "failed", "uncalibrated"]


def judgement(name: str, values: Mapping[str, "StoredValue"]) -> dict[str, Any]:
    """The fields of this one of a target's values that are never recorded."""
    stored, doubt = values[name], doubt_about(name, values)
    remark = remark_on(name, stored.value, stored.moved_from)
    return {"suspect": doubt is not None, "doubt": doubt, "remark": remark}


def doubt_about(name: str, values: Mapping[str, "StoredValue"]) -> str | None:
    """Why this one of a target's values should not be relied on, if it should not."""
    stored = values[name]
    doubts, inherited = [mark.reason for mark in stored.marks], []
    for input_name, used in stored.holds_for.items():
        if (present := values.get(input_name)) is None:
            continue
        if not _widened(used, input_name, present, stored).holds_at(present.value):
            doubts.append(
                f"holds for {input_name} {used.value:.9g}, which is now {present.value:.9g}"
            )
        # An earlier mark says nothing against it: it was measured with that input all the same.
        elif later := [mark for mark in present.marks if _is_later(mark, stored)]:
            inherited.append(f"rests on {input_name}, which {later[0].reason}")
    return "; ".join(doubts or inherited[:1]) or None


def remark_on(name: str, value: float, before: float | None) -> str | None:
    """What a person should notice about a value that may well be right."""
    if (parameter := PARAMETERS.get(name)) is None:
        return None
    remarks = []
    if parameter.poor_below is not None and value < parameter.poor_below:
        remarks.append(f"is poor, below {parameter.poor_below:g}")
    if parameter.poor_above is not None and value > parameter.poor_above:
        remarks.append(f"is poor, above {parameter.poor_above:g}")
    if before is not None and parameter.is_large_move(before, value):
        remarks.append(f"moved far, from {before:.6g} to {value:.6g} {parameter.unit}".strip())
    return "; ".join(remarks) or None


def health_of(values: Mapping[str, "StoredValue"], failures: tuple["Failure", ...]) -> Health:
    """For judged values. A stale value that no tune-up measures leaves the qubit good."""
    if failures:
        return "failed"
    if all(each.origin == "imported" for each in values.values()):
        return "uncalibrated"
    return "suspect" if any(spoils_health(*each) for each in values.items()) else "good"


def spoils_health(name: str, stored: "StoredValue") -> bool:
    return stored.suspect and (
        name in DAILY
        or name in DAILY_OF_COUPLINGS
        or any(mark.cause in ("verdict", "veto") for mark in stored.marks)
    )


def _widened(used: Held, key: str, present: "StoredValue", stored: "StoredValue") -> Held:
    """A coupling bears more of a qubit's move if the watch has followed all of it."""
    since, measured = present.followed_since, stored.calibrated_at
    if since is None or measured is None or since > measured:
        return used
    return Held(used.value, used.tolerance * FOLLOWED_SLACK.get(key.partition(".")[2], 1.0))


def _is_later(mark: "Mark", stored: "StoredValue") -> bool:
    return mark.at is not None and (stored.calibrated_at is None or mark.at > stored.calibrated_at)
