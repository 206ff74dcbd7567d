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
    ECHO = "echo"
    """How much of that phase an echo brings back."""
    GATE = "gate"
    """The exact angle of its pulses."""
    READOUT = "readout"
    """Where its single shots lie, after a flip."""


PROBE_SENSITIVITY = Sensitivity.GATE
"""Of the watch's probe, whose trains tolerate least."""

# Each keeps the bias from several such mates within a fifth of what a committed value may err by.
MOST_CROSSTALK = {
    # A stray or a detuned flip costs contrast, alike at every delay, and has decayed before resting
    # shots count. With this ZZ, the pair's level 11 is about 2 % level 2. A mate's signal is far
    # less than a cloud's width, and shots that are correlated feel it as its square.
    # Three resonant mates with this drive move T1 by 1 %, the thermal share by under 0.1 points.
    Sensitivity.POPULATION: (0.08, 2.0, 0.05),
    # An echo sits at the top of its fringe, and so feels a stray pulse as its square.
    Sensitivity.ECHO: (0.04, 0.005, 0.05),
    # A stray pulse ripples the fringe by 3 %, at a rate that the delays do not follow. Four mates
    # that are half excited move the frequency by 10 kHz. See also `_MOST_ZZ_CYCLES`.
    Sensitivity.PHASE: (0.02, 0.005, 0.02),
    # Trains add in step where the detuning is whole turns a pulse. The spectrum there is at most
    # half of what the survey counts, so an amplitude moves by 0.1 %. The frequency moves as above.
    # A mate's signal does not move the phase of a long train, but mixes into a benchmark's decay.
    Sensitivity.GATE: (0.002, 0.005, 0.03),
    # Four stray pulses excite (π·drive)², 0.2 points in half of the shots. Four mates that are
    # half excited move the frequency by 0.3 MHz, and more would fail the task's check of it.
    # Clouds that close by 1 % cost at most 0.24 points of fidelity.
    Sensitivity.READOUT: (0.015, 0.15, 0.004),
}
"""From one other qubit, in the order of `CROSSTALK`: drive, ZZ in MHz, and readout."""

# A mate that flips with the echo leaves cos(π·ZZ·t). With so many cycles in T2, four take 3 % off.
_MOST_ZZ_CYCLES = 0.04
_LONG_T2_US = 300.0

Tolerated = Mapping[Sensitivity, frozenset[str]]


def tolerated(
    values: Mapping[str, StoredValue], known: Mapping[str, float], now: datetime
) -> Tolerated:
    """Empty without a survey that holds. `known` are the values that the qubit is played with."""
    survey = [values[each.name] for each in p.CROSSTALK if each.name in values]
    if len(survey) < len(p.CROSSTALK) or not all(_holds(each, known, now) for each in survey):
        return {}
    most = dict(MOST_CROSSTALK)
    for kind in (Sensitivity.PHASE, Sensitivity.ECHO):
        drive, zz_mhz, readout = most[kind]
        t2_us = known.get(p.T2_ECHO.name, _LONG_T2_US)
        most[kind] = drive, min(zz_mhz, _MOST_ZZ_CYCLES / t2_us), readout
    return {
        kind: frozenset.intersection(*map(_within, survey, limits)) for kind, limits in most.items()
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
        bool(stored.by_qubit)  # One that was set by hand has no bound for any mate.
        and not stored.suspect
        and stored.calibrated_at is not None
        and now - stored.calibrated_at <= MAX_SURVEY_AGE
        and all(used.holds_at(known.get(n, used.value)) for n, used in stored.holds_for.items())
    )
