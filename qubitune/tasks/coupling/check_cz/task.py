"""Passes a CZ gate only if all that it adds to its coherence limit is shown to be small.

Sequence: long trains for the decay (`routines/cz/decay.py`), fringes (`routines/cz/phases.py`), and
    trains with a swept spacer, in which what one gate transfers adds up (`transfers.py`).
Model: a peak of `n²·L` for a transferred share L. The excess is the sum of what the phases, the
    leakage and the swaps cost (`tally.py`).
Accepted if: the excess is 4.5 sigma below what is allowed, with the limit taken 3 sigma low.
"""

import math

import numpy as np

from qubitune.hardware.cz import CZ
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS
from qubitune.model.task_spec import Output, TaskSpec
from qubitune.tasks.coupling.check_cz.tally import CZErrorBudget
from qubitune.tasks.coupling.check_cz.transfers import measure_transfers
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.cz.decay import (
    FIRST_SHOTS,
    POINT_SIGMA,
    faded_by,
    lost_in,
    measure_decay,
)
from qubitune.tasks.routines.cz.phases import measure_phases
from qubitune.tasks.routines.cz.resonance import PULSED_QUBIT_INPUTS, SETTING_INPUTS, Resonance
from qubitune.tasks.routines.pairs.coherence_limit import (
    MAX_EXCESS,
)
from qubitune.tasks.routines.pairs.joint_readout import no_signal
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.routines.pairs.rounds import leakage_phrase, total
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task

# By how many sigmas the excess must lie below what is allowed, or above it to be refused at once.
_SIGMAS, _REFUSING_SIGMAS = 4.5, 2.5
# Of the allowed excess. A gate that needs a finer measurement is better made again.
_FINEST_SHARE = 0.07
# About what noise adds to the excess, and more shots would take away.
_HOPEFUL_SIGMAS = 1.5
_MORE_ROUNDS, _LEAST_GROWTH, _MOST_GROWTH = 4, 2.0, 3.0
# The error of z that the first round of the decay, the phases and the transfers aims at.
_POINT_SIGMAS = (POINT_SIGMA, 0.085, 0.1)
# Of one shot's z, beside the readout's noise, for a qubit that is mostly in one state.
_STATE_VARIANCE = 0.5
# In a gate. It is several times what a usual T1 takes.
_NOTABLE_LOSS = 3e-3
_CAUSES = {
    "PHASE_DRIFT": "wrong phases",
    "LEAKAGE": "leakage to the resonant state",
    "SWAP": "what the pulse's edges move",
    "DEFECT": "a swap with a defect or another neighbour",
}

SPEC = TaskSpec(
    name="CheckCZ",
    target="coupling",
    inputs=SETTING_INPUTS,
    qubit_inputs=PULSED_QUBIT_INPUTS,
    outputs=tuple(Output(parameter=each) for each in (*p.CZ_SETTING, p.CZ_LEAKAGE)),
    run_parameters=(MAX_EXCESS, *settings.SHOT_PARAMETERS),
    typical_chip_seconds=8.0,
    typical_rounds=4.5,
    max_chip_seconds=MAX_CHIP_SECONDS,
    moves_flux=True,
)


def measure(context: Context) -> Rounds:
    pair = Pair(context)
    resonance, gate = Resonance.stored(pair), CZ.stored(context.inputs, pair.qubits)
    if finding := resonance.unplayable(gate):
        return finding
    budget, sigmas = pair.budget(FIRST_SHOTS), list(_POINT_SIGMAS)
    decay = yield from measure_decay(resonance, gate, budget, sigmas[0])
    if decay.joint.is_faint:
        return no_signal(pair, decay.joint)
    shots = (budget.noise.sigma**2 + _STATE_VARIANCE) / np.array(sigmas) ** 2
    budgets = [budget, *(pair.budget(math.ceil(each)) for each in shots[1:])]
    faded = faded_by([decay])
    phases = yield from measure_phases(resonance, gate, faded, budgets[1], sigmas[1])
    tally = CZErrorBudget(resonance, [decay], phases)
    if phases.error.value - _REFUSING_SIGMAS * phases.error.error > tally.may_be_allowed:
        return _refused(tally)
    noise = faded, lost_in([decay]).value, tally.wander_rad2
    transfers = yield from measure_transfers(resonance, gate, *noise, budgets[2], sigmas[2])
    if transfers.joint.is_faint:
        return no_signal(pair, transfers.joint)

    for left in range(_MORE_ROUNDS, -1, -1):
        tally.transfers = transfers
        (excess, sigma), allowed = tally.excess, tally.allowed
        if excess + _SIGMAS * sigma < allowed:
            return _passed(tally)
        finest, hoped = _FINEST_SHARE * allowed / budget.precision, tally.may_be_allowed
        times = (_SIGMAS * sigma / max(hoped - excess, hoped / 2)) ** 2
        if hoped - excess + _HOPEFUL_SIGMAS * sigma < _SIGMAS * finest:
            return _refused(tally)
        # What a further round of each part may gain.
        gains = (
            (hoped - allowed) / _SIGMAS,
            tally.phases.error.error,
            total(*transfers.errors).error,
        )
        if max(gains) < finest / 2:
            return _refused(tally)
        at = int(np.argmax(gains))
        growth = float(np.clip(times / 2, _LEAST_GROWTH, _MOST_GROWTH))
        if not (left and budgets[at].add_shots(growth, margin=1.0)):
            break
        sigmas[at] /= math.sqrt(growth)
        more = budgets[at], sigmas[at]
        if at == 0:
            tally.decays.append((yield from measure_decay(resonance, gate, *more, decay.gates)))
        elif at == 1:
            phases = yield from measure_phases(resonance, gate, faded, *more)
            tally.phases = tally.phases.pooled(phases)
        else:
            later = yield from measure_transfers(resonance, gate, *noise, *more)
            transfers = transfers.pooled(later)
    if excess > allowed / 2 and not budget.is_fixed:
        return _refused(tally)
    reason = f"{_errors(tally)} That is too rough to pass or refuse it.{budgets[at].advice(times)}"
    return _finding("TOO_NOISY", reason, tally)


def _errors(tally: CZErrorBudget) -> str:
    excess, limit = tally.excess, tally.limit
    known = f"its coherence limit of {limit.value:.2%}" if limit else "its unknown coherence limit"
    return (
        f"The gate errs by {excess.value:.3%} ± {excess.error:.3%} more than {known}, and "
        f"{tally.allowed:.2%} is allowed."
    )


def _passed(tally: CZErrorBudget) -> Finding:
    leakage, degrees = tally.leakage, np.degrees(tally.phases.conditional_rad)
    reason = (
        f"{_errors(tally)} Its conditional phase is {180 + degrees[0]:.1f}° ± {degrees[1]:.1f}°. "
        f"{leakage_phrase(leakage, 'a gate')}"
    )
    if (lost := lost_in(tally.decays)).value > max(_NOTABLE_LOSS, 3 * lost.error):
        reason += (
            f" Each gate takes {lost.value:.1%} of Q{tally.resonance.pulsed}'s excitation, "
            "as a defect on the pulse's way does."
        )
    values = {**tally.resonance.values(tally.phases.gate), p.CZ_LEAKAGE.name: leakage}
    return _finding(SUCCESS, reason, tally, values)


def _refused(tally: CZErrorBudget) -> Finding:
    status, part = max(tally.parts.items(), key=lambda item: item[1].value)
    reason = f"{_errors(tally)} The largest part, {part.value:.3%}, is {_CAUSES[status]}."
    return _finding(status, reason, tally)


def _finding(
    status: str, reason: str, tally: CZErrorBudget, values: dict[str, Estimate] | None = None
) -> Finding:
    phases, limit = tally.phases, tally.limit
    metrics = {
        "excess_error": tally.excess.value,
        "conditional_phase_error": phases.conditional_rad.value,
        **({"coherence_limit": limit.value} if limit else {}),
    }
    traces = (*phases.traces, *(tally.transfers.traces if tally.transfers else ()))
    return Finding(status, reason, values or {}, phases.r2, metrics, traces=traces)


TASK = Task(SPEC, measure)
