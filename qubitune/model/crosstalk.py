"""Which qubits may play beside one, for each kind of measurement, by its stored survey."""

from collections.abc import Mapping
from datetime import datetime, timedelta
from enum import StrEnum

from qubitune.model import parameters as p
from qubitune.model.values.stored import StoredValue, given_values

MAX_SURVEY_AGE = timedelta(days=30)


class Sensitivity(StrEnum):
    """What a program's result rests on, and so what another qubit could spoil."""

    POPULATION = "population"
    """How often the qubit is excited after a wait."""
    PHASE = "phase"
    """The phase that it gathers between a few pulses."""
    GATE = "gate"
    """The exact angle of its pulses."""
    READOUT = "readout"
    """Where its single shots lie, after a flip."""


MOST_CROSSTALK = {
    #                        drive, ZZ in MHz, readout
    Sensitivity.POPULATION: (0.03, 3.0, 0.1),
    Sensitivity.PHASE: (0.01, 0.0015, 0.1),
    Sensitivity.GATE: (0.0015, 0.01, 0.1),
    Sensitivity.READOUT: (0.01, 0.3, 0.003),
}
"""From one other qubit, in the order of `CROSSTALK`."""

Tolerated = Mapping[Sensitivity, frozenset[str]]


def tolerated(
    values: Mapping[str, StoredValue], known: Mapping[str, float], now: datetime
) -> Tolerated:
    """Empty without a survey that holds. `known` are the values that the qubit is played with."""
    survey = [values[each.name] for each in p.CROSSTALK if each.name in values]
    if len(survey) < len(p.CROSSTALK) or not all(_holds(each, known, now) for each in survey):
        return {}
    return {
        kind: frozenset.intersection(*map(_within, survey, limits))
        for kind, limits in MOST_CROSSTALK.items()
    }


def surveyed_values(
    survey: Mapping[str, dict[str, float]], beside: Mapping[str, float], at: datetime
) -> dict[str, StoredValue]:
    """From a simulator's own survey: by parameter, the crosstalk from each other qubit."""
    worst = {name: max(by_qubit.values()) for name, by_qubit in survey.items() if by_qubit}
    return {
        name: stored.model_copy(update={"by_qubit": survey[name], "calibrated_at": at})
        for name, stored in given_values(worst, beside).items()
    }


def _within(stored: StoredValue, most: float) -> frozenset[str]:
    return frozenset(qubit for qubit, size in stored.by_qubit.items() if size <= most)


def _holds(stored: StoredValue, known: Mapping[str, float], now: datetime) -> bool:
    return (
        not stored.suspect
        and stored.calibrated_at is not None
        and now - stored.calibrated_at <= MAX_SURVEY_AGE
        and all(used.holds_at(known.get(n, used.value)) for n, used in stored.holds_for.items())
    )
