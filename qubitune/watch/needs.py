"""What one target needs next, and from when that is worth its chip time."""

import math
from collections.abc import Mapping
from enum import IntEnum
from typing import NamedTuple

from qubitune.model.chip import is_coupling
from qubitune.model.two_qubit_gates import gate_kind
from qubitune.model.watch.order import HOUR_S
from qubitune.watch.beliefs import USUAL_JUMP_RATE, chance_beyond
from qubitune.watch.drifting import DRIFTING
from qubitune.watch.facts import REPAIR_AT, Facts
from qubitune.watch.steps import (
    FREQUENCY,
    PROBE,
    QUBIT_STEPS,
    STEP_OF,
    STEPS_OF_GATE,
    Step,
    key_of,
)
from qubitune.watch.verdict import IN_THE_SPEC, poor_figures

# With 2 % of the time, a usual qubit is probed every 12 minutes, and with 4 % every 6. Where
# probes are slow or many qubits take turns, they get a third of the share and no more.
_USUAL_SHARE, _USUAL_INTERVAL_S, _PROBES_PART = 0.02, 720.0, 1 / 3
_INTERVALS_S = 60.0, 24 * HOUR_S
# A probe costs no more chip time beside another's, so there it may come this early.
_RIDES_AT = 0.7
# Of the greatest age: from when a value is measured beside others, and from when by itself.
_AGE_RIDES_AT, _AGE_DUE_AT = 0.55, 0.75
_POOR_FIGURE_LOOKS_S = 6 * HOUR_S


class Rank(IntEnum):
    REPAIR = 0
    PROBE = 1
    UPKEEP = 2


class Need(NamedTuple):
    target: str
    step: Step
    rank: Rank
    reason: str
    since_s: float
    rides_from_s: float
    due_s: float
    seconds: float = 0.0
    recovers: bool = False
    """The step's recovery is to run, and not its task."""

    @property
    def key(self) -> str:
        return self.step.recovery if self.recovers else key_of(self.step)

    def worth(self, now_s: float) -> float:
        """It passes 1 when it is due, and rises with the harm that a second of it would avert."""
        return (now_s - self.since_s) / max(self.due_s - self.since_s, 1.0)


class Policy(NamedTuple):
    share: float
    turns: float
    """How many of the watched qubits must be probed one after another."""
    usual_seconds: Mapping[str, float]
    """By task or recovery."""
    start_s: float


def needs_of(facts: Facts, policy: Policy) -> list[Need]:
    """Its next probe, and the steps that are called for. None of them depends on the time."""
    if not facts.is_calibrated:
        return []
    needs: list[Need] = []
    if not is_coupling(facts.target):
        needs += _attempts(facts, _probe(facts, policy))
    if key_of(PROBE) not in facts.memory.setbacks:
        for step in _steps_of(facts, policy):
            if need := _call_for(facts, step):
                needs += _attempts(facts, need)
                if step.is_basic and need.due_s == -math.inf:
                    break
    return [each._replace(seconds=_seconds(facts, each, policy)) for each in needs]


def _steps_of(facts: Facts, policy: Policy) -> tuple[Step, ...]:
    """All else rests on the frequency, so it waits until the watch has seen that."""
    if is_coupling(facts.target):
        return STEPS_OF_GATE[gate_kind(facts.numbers).title]
    return QUBIT_STEPS if facts.is_seen_after(policy.start_s) else (STEP_OF[FREQUENCY],)


def _seconds(facts: Facts, need: Need, policy: Policy) -> float:
    usual = need.step.recovery if need.recovers else need.step.task
    return facts.memory.seconds.get(need.key) or policy.usual_seconds[usual]


def _attempts(facts: Facts, need: Need) -> list[Need]:
    """The need itself, later if it has failed; and its recovery once it has failed often."""
    setbacks, step = facts.memory.setbacks, need.step
    if (setback := setbacks.get(key_of(step))) is None:
        return [need]
    again = need._replace(
        since_s=setback.retry_s - 1, rides_from_s=setback.retry_s, due_s=setback.retry_s
    )
    if not setback.escalates or setback.tries < step.tries:
        return [again]
    earlier = setbacks.get(step.recovery)
    due_s = earlier.retry_s if earlier else -math.inf
    # Only a first recovery is urgent. Later ones are looks at a known defect.
    is_urgent = step.recovery == PROBE.recovery and not (earlier and earlier.reason)
    reason = f"{step.task} failed: {setback.reason}"
    rank = Rank.REPAIR if is_urgent else Rank.UPKEEP
    return [again, Need(facts.target, step, rank, reason, -math.inf, due_s, due_s, recovers=True)]


def _call_for(facts: Facts, step: Step) -> Need | None:
    """Why the step must run now; or else when its values' age will call for it."""
    if not (names := [name for name in step.parameters if name in facts.watched]):
        return None
    target = facts.target
    # Couplings and lifetimes are slow to measure, and a probe must never wait for their credit.
    is_quick = step.is_basic or step.task == "RandomizedBenchmarking"
    rank = Rank.REPAIR if is_quick and not is_coupling(target) else Rank.UPKEEP
    for name in names:
        if reason := _reason_now(facts, name):
            return Need(target, step, rank, reason, -math.inf, -math.inf, -math.inf)
    # A coupling's benchmark confirms its gate too.
    name = min(names, key=facts.confirmed_s)
    if name not in IN_THE_SPEC or (step.is_basic and is_coupling(target)):
        return None
    since_s, span_s = facts.confirmed_s(name), facts.spec.max_age_hours * HOUR_S
    reason = f"{name} nears its greatest age"
    if poor := dict(poor_figures(facts)).get(name):
        reason, span_s = f"another look, since {poor}", min(span_s, _POOR_FIGURE_LOOKS_S)
    rides_s, due_s = since_s + _AGE_RIDES_AT * span_s, since_s + _AGE_DUE_AT * span_s
    return Need(target, step, Rank.UPKEEP, reason, since_s, rides_s, due_s)


def _reason_now(facts: Facts, name: str) -> str | None:
    if offset := facts.offset(name, REPAIR_AT):
        return f"probes put {name} at {facts.move_phrase(name, offset)} from the stored value"
    if doubt := facts.stored.values[name].doubt or facts.memory.outdated.get(name):
        return f"{name} {doubt}"
    if move := facts.drive_move(name):
        return f"the drive has been corrected by {facts.move_phrase(name, move)} since {name}"
    if move := facts.frequency_move(name):
        return f"the frequency has moved by {facts.move_phrase(FREQUENCY, move)} since {name}"
    return None


def _probe(facts: Facts, policy: Policy) -> Need:
    """A probe is due once the time out of spec that it would avert reaches the price of its chip
    time. After a wait t, with a chance P of being out, that is about t * P / 2."""
    memory = facts.memory
    since_s = memory.beliefs[FREQUENCY].at_s
    if not facts.is_seen_after(start_s := policy.start_s):
        reason = "the watch has not seen it yet"
        return Need(facts.target, PROBE, Rank.PROBE, reason, since_s - 1, start_s, start_s)
    seconds = memory.seconds.get(key_of(PROBE)) or policy.usual_seconds[PROBE.task]
    usual_s = (
        max(_USUAL_INTERVAL_S * _USUAL_SHARE, policy.turns * seconds / _PROBES_PART) / policy.share
    )
    price_s = USUAL_JUMP_RATE * usual_s**2 / 2
    followed = [
        (belief, DRIFTING[name], facts.followed(name), facts.limit(name))
        for name, belief in memory.beliefs.items()
        if DRIFTING[name].is_in_spec
        and name in facts.watched
        # More probes would tell nothing of a value that they do not read, or that awaits repair.
        and since_s - belief.at_s < 2 * usual_s
        and not facts.offset(name, REPAIR_AT)
    ]
    span_s = facts.spec.max_age_hours * HOUR_S
    low_s, high_s = _INTERVALS_S[0], min(_INTERVALS_S[1], _AGE_RIDES_AT * span_s)
    if facts.offset(FREQUENCY, REPAIR_AT):
        high_s = max(min(high_s, usual_s), low_s)
    while high_s > 1.05 * low_s:
        wait_s = math.sqrt(low_s * high_s)
        stays = math.prod(1 - chance_beyond(*each, since_s + wait_s) for each in followed)
        if wait_s * (1 - stays) / 2 < price_s:
            low_s = wait_s
        else:
            high_s = wait_s
    due_s = since_s + low_s
    rides_s = since_s + _RIDES_AT * low_s
    return Need(facts.target, PROBE, Rank.PROBE, "it may have drifted", since_s, rides_s, due_s)
