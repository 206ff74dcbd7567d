"""How the watch's memory of a target changes with each thing that happens to it."""

import math
from collections.abc import Mapping
from datetime import datetime

from qubitune.model import parameters as p
from qubitune.model.session.result import Measured
from qubitune.model.watch.memory import Sample, Seen, Setback, WatchMemory
from qubitune.model.watch.order import HOUR_S
from qubitune.watch import beliefs
from qubitune.watch.drifting import DRIFTING
from qubitune.watch.facts import REPAIR_AT, Facts
from qubitune.watch.steps import DRIVE, FREQUENCY, PROBE, RESTS_ON_T1, STEP_OF, Step, key_of

# A full measurement confirms a move if it sees this part of what called for it.
_CONFIRMING_PART = 0.5
# The first and the longest pause before the next try. A probe is cheap, and a plan is not.
_PROBE_PAUSES_S = 300.0, HOUR_S
_STEP_PAUSES_S = 600.0, 12 * HOUR_S
_PLAN_PAUSES_S = 2 * HOUR_S, 48 * HOUR_S
_UNKNOWN_AGE_S = 1e9


def reconciled(facts: Facts, now_s: float, now: datetime | None) -> WatchMemory:
    """With the values that are new in the store, whoever wrote them.

    `now` is None on a simulated chip, where real time ages nothing.
    """
    memory, values = facts.memory, facts.stored.values
    new = [
        name
        for name in facts.watched
        if name not in memory.seen or memory.seen[name].revision != values[name].revision
    ]
    if not new:
        return memory
    seen, believed, outdated = dict(memory.seen), dict(memory.beliefs), dict(memory.outdated)
    for name in new:
        stored = values[name]
        age_s = (
            ((now or at) - at).total_seconds() if (at := stored.calibrated_at) else _UNKNOWN_AGE_S
        )
        measured_s = now_s - max(age_s, 0.0)
        seen[name] = Seen(stored.revision, measured_s, *map(facts.numbers.get, (DRIVE, FREQUENCY)))
        outdated.pop(name, None)
        if kind := DRIFTING.get(name):
            value, variance = kind.scaled(stored.value, stored.error or 0.0)
            # A value without an error was not measured, so the next probe decides.
            sample = Sample(value, variance or facts.limit(name) ** 2, measured_s)
            believed[name] = beliefs.restarted(believed.get(name), kind, sample)
    renewed = {key_of(STEP_OF[name]) for name in new}
    setbacks = {key: each for key, each in memory.setbacks.items() if key not in renewed}
    if (probing := setbacks.get(key_of(PROBE))) and set(new) & set(facts.probed):
        setbacks[key_of(PROBE)] = probing._replace(retry_s=now_s)
    changes = {"seen": seen, "beliefs": believed, "outdated": outdated, "setbacks": setbacks}
    return memory.model_copy(update=changes)


def after_probe(facts: Facts, read: Mapping[str, Measured], at_s: float) -> WatchMemory:
    believed = dict(facts.memory.beliefs)
    for name in read.keys() & believed.keys():
        sample = _sample(name, read[name], at_s)
        believed[name] = beliefs.after_probe(believed[name], DRIFTING[name], sample)
    return _settled(facts.memory, PROBE).model_copy(update={"beliefs": believed})


def is_false_alarm(
    facts: Facts, step: Step, measured: Mapping[str, Measured], now_s: float
) -> bool:
    """Whether only probes called for the step, and it finds the stored values to be right."""
    alarms = [name for name in step.parameters if facts.offset(name, REPAIR_AT)]
    for name in filter(facts.watched.__contains__, step.parameters):
        stored = facts.stored.values[name]
        is_old = now_s - facts.confirmed_s(name) > facts.spec.max_age_hours * HOUR_S / 2
        if stored.suspect or name in facts.memory.outdated or is_old:
            return False
        if name in alarms and name in measured:
            found = _sample(name, measured[name], now_s)
            least = _CONFIRMING_PART * REPAIR_AT * facts.limit(name)
            noise = beliefs.SIGMAS * math.sqrt(found.variance)
            if abs(found.value - facts.followed(name)) > max(least, noise):
                return False
    return bool(alarms)


def after_false_alarm(
    facts: Facts, step: Step, measured: Mapping[str, Measured], at_s: float
) -> WatchMemory:
    believed = dict(facts.memory.beliefs)
    for name in measured.keys() & believed.keys() & set(step.parameters):
        sample = _sample(name, measured[name], at_s)
        believed[name] = beliefs.after_false_alarm(believed[name], DRIFTING[name], sample)
    return _settled(facts.memory, step).model_copy(update={"beliefs": believed})


def after_commit(facts: Facts, step: Step, written: Mapping[str, float]) -> WatchMemory:
    """`facts` are from before it."""
    memory, name = _settled(facts.memory, step), p.T1.name
    believed = {
        each: belief._replace(false_alarm=0.0) if each in written else belief
        for each, belief in memory.beliefs.items()
    }
    outdated = memory.outdated
    if name in written and facts.offset(name, REPAIR_AT):
        why = f"rests on T1, which went from {facts.numbers[name]:.3g} to {written[name]:.3g} us"
        outdated = outdated | {each: why for each in RESTS_ON_T1 if each in facts.watched}
    return memory.model_copy(update={"beliefs": believed, "outdated": outdated})


def after_failure(
    memory: WatchMemory, step: Step, reason: str, escalates: bool, now_s: float
) -> WatchMemory:
    """The first try is repeated at once, and each later one waits twice as long."""
    earlier = memory.setbacks.get(key := key_of(step))
    tries = earlier.tries + 1 if earlier else 1
    pauses_s = _STEP_PAUSES_S if step.parameters else _PROBE_PAUSES_S
    pause_s = _pause_s(tries - 2, *pauses_s) if tries > 1 else 0.0
    return _with(memory, key, Setback(tries, now_s + pause_s, reason, escalates))


def after_recovery(memory: WatchMemory, plan: str, failure: str, now_s: float) -> WatchMemory:
    """Even a plan that passed waits, or a step that alone keeps failing would repeat it at once."""
    earlier = memory.setbacks.get(plan)
    tries = earlier.tries + 1 if earlier and now_s < earlier.retry_s + _PLAN_PAUSES_S[1] else 1
    if not failure:
        memory = without_pauses(memory, now_s)
    retry_s = now_s + _pause_s(tries - 1, *_PLAN_PAUSES_S)
    return _with(memory, plan, Setback(tries, retry_s, failure))


def without_pauses(memory: WatchMemory, now_s: float) -> WatchMemory:
    again = {key: each._replace(retry_s=now_s) for key, each in memory.setbacks.items()}
    return memory.model_copy(update={"setbacks": again})


def with_cost(memory: WatchMemory, key: str, seconds: float) -> WatchMemory:
    """The mean with the earlier figure, so that one odd run is half forgotten by the next."""
    mean_s = round((memory.seconds.get(key, seconds) + seconds) / 2, 2)
    if not seconds or mean_s == memory.seconds.get(key):
        return memory
    return memory.model_copy(update={"seconds": memory.seconds | {key: mean_s}})


def _sample(name: str, measured: Measured, at_s: float) -> Sample:
    return Sample(*DRIFTING[name].scaled(measured.value, measured.error), at_s)


def _pause_s(doublings: int, first_s: float, longest_s: float) -> float:
    return min(first_s * 2.0 ** min(doublings, 30), longest_s)


def _with(memory: WatchMemory, key: str, setback: Setback) -> WatchMemory:
    """The latest setback stands last."""
    others = {name: each for name, each in memory.setbacks.items() if name != key}
    return memory.model_copy(update={"setbacks": others | {key: setback}})


def _settled(memory: WatchMemory, step: Step) -> WatchMemory:
    """The step has worked, so a failure of its recovery is past, though not the pause after it."""
    if key_of(step) not in memory.setbacks:
        return memory
    setbacks = {
        key: each._replace(reason="") if key == step.recovery else each
        for key, each in memory.setbacks.items()
        if key != key_of(step)
    }
    return memory.model_copy(update={"setbacks": setbacks})
