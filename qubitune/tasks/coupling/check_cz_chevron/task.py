"""Finds the flux amplitudes at which 11 swings to level 2, and how fast it does.

Sequence: π on both qubits, and one lobe of swept amplitude (`search.py`); then of swept length too.
Model: Rabi's formula between 11 and the state with level 2 (`routines/cz/model.py`).
Accepted if: the model fits, J is known to 8 %, the flux range leaves room, and the pulsed qubit by
    itself keeps 65 % of its excitation there.
"""

import math
from collections.abc import Generator
from dataclasses import replace
from itertools import product
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Program, Readings
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import TaskSpec
from qubitune.tasks.coupling.check_cz_chevron.search import (
    RAMP_NS,
    Hit,
    Search,
    predicted_size,
)
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.cz import model as m
from qubitune.tasks.routines.cz.probes import ProbeData, Prober
from qubitune.tasks.routines.cz.resonance import (
    PULSED_QUBIT_INPUTS,
    RAMPS_LOST,
    UNVERIFIED_OUTPUTS,
    Resonance,
)
from qubitune.tasks.routines.pairs.joint_readout import no_signal
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.task import Context, Evidence, Finding, Map, Rounds, Task, Trace

_FIRST_SHOTS = 80
# The length of each search's pulse, and whether it keeps near the stored curve's amplitude. The
# first length shows a J of 3 to 20 MHz, the second one of 1 MHz, and the third one of 0.3 MHz.
_SEARCHES = (16.0, True), (16.0, False), (56.0, True), (200.0, True), (56.0, False)
# The chevron's lengths, and its detunings times that, in units of the search's length.
_LENGTHS, _DETUNINGS = 0.375 * np.arange(1, 8), np.linspace(-0.85, 0.85, 9)
_CHEVRON_SIGMA = 0.08
_MOST_CHEVRONS, _MOST_MISFIT, _MOST_RATE_ERROR = 3, 3.0, 0.08
# CreateCZ tries detunings up to this many times the rate, for which the range must leave room.
_ROOM_RATES = 1.2
# Of its excitation, by itself. No gate can be made where the pulsed qubit loses more.
_MOST_LOST = 0.35

SPEC = TaskSpec(
    name="CheckCZChevron",
    target="coupling",
    qubit_inputs=PULSED_QUBIT_INPUTS,
    outputs=UNVERIFIED_OUTPUTS,
    run_parameters=(
        settings.range_parameter(
            "amplitude_range",
            "The least and the greatest size of flux pulse to search.",
            0.0,
            10.0,
        ),
        *settings.SHOT_PARAMETERS,
    ),
    typical_chip_seconds=3.5,
    typical_rounds=6.0,
    max_chip_seconds=MAX_CHIP_SECONDS,
    moves_flux=True,
)


class _Chevron(NamedTuple):
    belief: m.Belief
    seen: ProbeData


def measure(context: Context) -> Rounds:
    pair = Pair(context)
    ways = [Resonance(pair, *two) for two in (pair.qubits, pair.qubits[::-1])]
    possible = sorted((each for each in ways if each.is_possible), key=lambda each: -each.drop_ghz)
    if not possible:
        needed = max(ways, key=lambda each: each.drop_ghz)
        reason = f"The gate must lower Q{needed.pulsed}, which has no flux range."
        return Finding("OUT_OF_REACH", reason, reliability=FitReliability.NO_FIT)
    searches = {
        (swing_ns, way): Search(Prober(way, pair.budget(_FIRST_SHOTS)), swing_ns)
        for (swing_ns, _), way in product(_SEARCHES, possible)
    }
    for (swing_ns, is_near), way in product(_SEARCHES, possible):
        search = searches[swing_ns, way]
        if hit := (yield from _hit(search, is_near)):
            return (yield from _from_hit(search, hit))
        if search.faint:
            return no_signal(pair, search.faint)
    return _not_found(next(iter(searches.values())))


def _hit(search: Search, is_near: bool) -> Generator[Program, Readings, Hit | None]:
    resonance = search.resonance
    # A sweet spot has the resonance on both sides, so the one with less room adds nothing.
    sign = max((1.0, -1.0), key=resonance.reach)
    if isinstance(sizes := resonance.pair.context.run_parameters.get("amplitude_range"), tuple):
        return (yield from search.between(sign, *sizes)) if is_near else None
    if not is_near:
        return (yield from search.between(sign))
    size = predicted_size(resonance)
    return (yield from search.near(sign * size)) if size else None


def _from_hit(search: Search, hit: Hit) -> Rounds:
    resonance, prober = search.resonance, search.prober
    belief, seen = yield from _chevron(search, hit)
    first, rate_ghz = float(belief.value.first), abs(float(belief.value.rate_ghz))
    evidence: tuple[Evidence, ...] = _map(prober, belief, seen), *_searched(search)
    finding = Finding(SUCCESS, "", r2=prober.r2(belief), traces=evidence)
    coupling_mhz = 1e3 * np.array([rate_ghz, belief.error.rate_ghz]) / math.sqrt(8)
    where = f"a pulse of {first:.4g} on Q{resonance.pulsed}"

    pulsed_row = 1 + (resonance.pulsed == resonance.higher)
    fallen = yield from search.fallen(first, np.array([0.5, 1.0]) / rate_ghz)
    if (lost := fallen[pulsed_row - 1][pulsed_row].max()) > _MOST_LOST:
        reason = (
            f"At the resonance, {where}, that qubit loses {lost:.0%} of its excitation even with "
            f"Q{resonance.partner} at rest. A defect or another neighbour lies at that frequency."
        )
        return replace(finding, status="DEFECT", reason=reason)
    if prober.misfit(belief, seen) > _MOST_MISFIT:
        reason = f"Q{resonance.lower} falls near {where}, but not in the pattern of one resonance."
        return replace(finding, status="NO_CHEVRON", reason=reason)
    if (excess := (coupling_mhz[1] / coupling_mhz[0] / _MOST_RATE_ERROR) ** 2) > 1:
        reason = f"J is about {coupling_mhz[0]:.0f} MHz, which is too rough to build a gate on."
        return replace(finding, status="TOO_NOISY", reason=reason + prober.budget.advice(excess))
    if not _has_room(resonance, first, rate_ghz):
        reason = f"The resonance needs {where}, which is at the very end of its flux range."
        return replace(finding, status="OUT_OF_REACH", reason=reason)

    second = yield from _other_sign(search, belief)
    swing_ns = 0.5 / rate_ghz
    length_ns = resonance.length_ns(swing_ns + RAMPS_LOST * RAMP_NS)
    ramp_ns = min((length_ns - swing_ns) / RAMPS_LOST, length_ns / 2)
    reason = (
        f"11 swings to level 2 of Q{resonance.higher} in {swing_ns:.1f} ns under {where}, so J is "
        f"{coupling_mhz[0]:.1f} ± {coupling_mhz[1]:.1f} MHz. "
    ) + (
        f"With the other sign it takes {second:.4g}."
        if second
        else "The other sign does not reach it, so flux noise will dephase the gate more."
    )
    return replace(
        finding,
        reason=reason,
        values=resonance.values(resonance.gate(first, second or first, length_ns, ramp_ns)),
        metrics={"coupling_mhz": float(coupling_mhz[0])},
    )


def _chevron(search: Search, hit: Hit) -> Generator[Program, Readings, _Chevron]:
    """Again about the fitted centre, if that lies off the middle of the sweep."""
    resonance, prober, unit_ns = search.resonance, search.prober, search.swing_ns
    rate_ghz = np.array([0.6, 0.45]) / unit_ns
    prior = m.expected(resonance, rate_ghz, hit.amplitude, hit.amplitude, 0.6 / unit_ns)
    shares = np.clip(_DETUNINGS / unit_ns / (2 * resonance.drop_ghz), -0.5, 0.5)
    prober.rounds, centre = [hit.seen], hit.amplitude
    for _ in range(_MOST_CHEVRONS):
        sizes = centre * (1 + shares)
        probes = [search.probe(a, unit_ns * times) for times in _LENGTHS for a in sizes]
        prober.rounds.append(seen := (yield from prober.measure(probes, _CHEVRON_SIGMA)))
        belief = prober.fitted(prior, prior, ageing=1.0)
        moved, centre = abs(belief.value.first / centre - 1), float(belief.value.first)
        if moved < shares[-3] and prober.misfit(belief, seen) < _MOST_MISFIT:
            break
    return _Chevron(belief, seen)


def _other_sign(search: Search, belief: m.Belief) -> Generator[Program, Readings, float | None]:
    resonance, first = search.resonance, float(belief.value.first)
    rate_ghz = abs(float(belief.value.rate_ghz))
    mirror = Search(Prober(resonance, search.prober.budget), 0.5 / rate_ghz)
    hit = (yield from mirror.near(-first)) or (
        yield from mirror.between(-first, most=3 * abs(first))
    )
    if not hit:
        return None
    known_ghz = rate_ghz, float(belief.error.rate_ghz)
    prior = m.expected(resonance, known_ghz, hit.amplitude, hit.amplitude, rate_ghz)
    mirror.prober.rounds = [hit.seen]
    second = float(mirror.prober.fitted(prior, prior).value.first)
    return second if _has_room(resonance, second, rate_ghz) else None


def _has_room(resonance: Resonance, amplitude: float, rate_ghz: float) -> bool:
    most = abs(amplitude) * (1 + _ROOM_RATES * rate_ghz / (2 * resonance.drop_ghz))
    return most <= resonance.reach(amplitude)


def _not_found(search: Search) -> Finding:
    resonance, size = search.resonance, predicted_size(search.resonance)
    status = "NO_RESONANCE"
    reason = f"No flux pulse on Q{resonance.pulsed} swings 11 to level 2 of Q{resonance.higher}."
    if size and size > (reach := max(map(resonance.reach, (1, -1)))):
        status = "OUT_OF_REACH"
        reason += f" By its curve that takes {size:.3g}, and its range leaves {reach:.3g}."
    elif search.losses:
        reason += f" At {search.losses[0]:.4g} it loses its excitation to something else."
    return Finding(status, reason, reliability=FitReliability.NO_FIT, traces=_searched(search))


def _map(prober: Prober, belief: m.Belief, seen: ProbeData) -> Map:
    shape = len(_LENGTHS), len(_DETUNINGS)
    amplitudes, _, lengths_ns, *_ = np.array(seen.probes).T.reshape(-1, *shape)
    # The range and the shortest pulse may have made some columns and rows the same.
    (x, columns), (y, rows) = (
        np.unique(each, return_index=True) for each in (amplitudes[0], lengths_ns[:, 0])
    )
    z, fit, sigma = (
        each.reshape(shape)[np.ix_(rows, columns)]
        for each in (seen.shares, prober.predicted(belief.mean, seen.probes), seen.sigma)
    )
    half_ns = 0.5 / abs(belief.value.rate_ghz) + RAMPS_LOST * RAMP_NS
    return Map(
        f"Chevron of Q{prober.resonance.lower}",
        *("flux pulse", x, "length (ns)", y, "share in 0", z, fit),
        sigma=sigma,
        marks={"swung over": (belief.value.first, half_ns)},
    )


def _searched(search: Search) -> tuple[Trace, ...]:
    if not search.looked:
        return ()
    points = np.hstack(
        [np.array([np.array(s.probes)[:, 0], s.shares, s.sigma]) for s in search.looked]
    )
    x, y, sigma = points[:, points[0].argsort()]
    label = f"Search, by Q{search.resonance.lower}"
    return (Trace(label, "flux pulse", x, y, y_label="share in 0", sigma=sigma, y_span=(0, 1)),)


TASK = Task(SPEC, measure)
