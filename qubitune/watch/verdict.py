"""Whether a target meets its spec."""

from collections.abc import Iterator
from itertools import chain

from qubitune.model import parameters as p
from qubitune.model.chip import is_coupling
from qubitune.model.two_qubit_gates import GATE_KINDS, gate_kind
from qubitune.model.watch.order import HOUR_S
from qubitune.model.watch.spec import Spec
from qubitune.watch.drifting import DRIFTING
from qubitune.watch.facts import REPAIR_AT, Facts, first_parameter
from qubitune.watch.steps import FREQUENCY, PROBE, RECOVERIES, STEP_OF, key_of

IN_THE_SPEC = p.DAILY | p.DAILY_OF_COUPLINGS
"""A doubt about any other value, or its age, leaves the target in spec."""


def shortfalls(facts: Facts, now_s: float, at_once: bool = False) -> dict[str, str]:
    """By parameter, why the target is out of spec.

    Unless `at_once`, one failed probe counts for nothing, nor does a doubt that the watch's own
    small repair has raised and its next step will clear.
    """
    if not facts.is_calibrated:
        first = first_parameter(facts.target, facts.stored)
        return {first: _with_failure(facts, "has not been calibrated")}
    memory, found = facts.memory, _missing_figures(facts) | dict(poor_figures(facts, probed=True))
    doubts_count = at_once or bool(memory.out_of_spec) or is_coupling(facts.target)
    in_doubt: dict[str | None, list[str]] = {}
    for name in facts.watched:
        stored, age_h = facts.stored.values[name], (now_s - facts.confirmed_s(name)) / HOUR_S
        if name in DRIFTING and DRIFTING[name].is_in_spec and (offset := facts.offset(name, 1.0)):
            found[name] = f"{name} has moved by {facts.move_phrase(name, offset)}"
        elif name not in IN_THE_SPEC:
            continue
        elif stored.suspect and (doubts_count or _stays(facts, name)):
            in_doubt.setdefault(stored.doubt, []).append(name)
        elif age_h > facts.spec.max_age_hours:
            age = "of unknown age" if stored.calibrated_at is None else f"{age_h:.0f} h old"
            found.setdefault(name, f"{name} is {age}")
    probing = memory.setbacks.get(key_of(PROBE))
    if probing and (at_once or probing.tries >= PROBE.tries):
        # The doubts only follow from that.
        others = {name: why for name, why in found.items() if name != FREQUENCY}
        return {FREQUENCY: f"cannot be probed: {probing.reason.rstrip('.')}"} | others
    for doubt, (first, *later) in in_doubt.items():
        found[first] = f"{first} {doubt}" + f" (also {', '.join(later)})" * bool(later)
    return found


def poor_figures(facts: Facts, probed: bool = False) -> Iterator[tuple[str, str]]:
    """The benchmarks that fall short. The gates may well be as good as they can be.

    With `probed`, the readout counts as probes see it, where that differs from the stored figure.
    """
    spec, numbers, readout = facts.spec, facts.numbers, p.AVERAGE_READOUT_FIDELITY.name
    if probed and (offset := facts.offset(readout, REPAIR_AT)):
        numbers = numbers | {readout: numbers[readout] + offset}
    for name, (what, most) in greatest_errors(spec).items():
        if (error := 1 - numbers.get(name, 1.0)) > most:
            over = f"{error * 100:.3g} %, over the {most * 100:.3g} % allowed"
            yield name, f"the {what} error is {over}"


def greatest_errors(spec: Spec) -> dict[str, tuple[str, float]]:
    """By fidelity, its name in a reason and how far below 1 it may be."""
    return {
        p.AVERAGE_GATE_FIDELITY.name: ("gate", spec.max_gate_error),
        p.AVERAGE_READOUT_FIDELITY.name: ("readout", 1 - spec.min_readout_fidelity),
        **{kind.fidelity: ("two-qubit", spec.max_two_qubit_error) for kind in GATE_KINDS},
    }


def defect_of(facts: Facts, now_s: float) -> tuple[str | None, bool]:
    """For a target that is out of spec: why the watch cannot mend it, and if that is a failure."""
    memory = facts.memory
    if memory.defect_is_failure and memory.setbacks.keys() - RECOVERIES:
        return memory.defect, True
    if failure := _lasting_failure(facts, now_s):
        return failure, True
    fresh = (why for name, why in poor_figures(facts) if not facts.stored.values[name].suspect)
    # While a known figure is measured again, it is still the same defect.
    known = None if memory.defect_is_failure or not any(poor_figures(facts)) else memory.defect
    return next(chain(fresh, _missing_figures(facts).values()), known), False


def _lasting_failure(facts: Facts, now_s: float) -> str | None:
    paused = {key: s for key, s in facts.memory.setbacks.items() if s.retry_s > now_s}
    steps = (step for step in (PROBE, *STEP_OF.values()) if key_of(step) in paused)
    for step in steps:
        own, recovery = paused[key_of(step)], paused.get(step.recovery)
        if recovery or not own.escalates:  # Else its recovery has yet to be tried.
            return (recovery.reason if recovery else "") or own.reason
    failed = [each.reason for key, each in paused.items() if key in RECOVERIES and each.reason]
    return failed[-1] if failed else None


def _missing_figures(facts: Facts) -> dict[str, str]:
    """A limit is not met by a figure that is unknown, as after a plan that stopped half way."""
    own_gate = gate_kind(facts.numbers).fidelity
    missing = [
        name
        for name, (_, most) in greatest_errors(facts.spec).items()
        if most < 1
        and name not in facts.numbers
        and (name == own_gate if is_coupling(facts.target) else name not in p.OF_COUPLINGS)
    ]
    if not missing:
        return {}
    return {missing[0]: _with_failure(facts, f"has no {' and no '.join(missing)}")}


def _with_failure(facts: Facts, reason: str) -> str:
    return f"{reason}: {facts.stored.failure}" if facts.stored.failure else reason


def _stays(facts: Facts, name: str) -> bool:
    """Whether the doubt comes from a failure or a person, or has outlasted a try to clear it."""
    return bool(facts.stored.values[name].marks) or key_of(STEP_OF[name]) in facts.memory.setbacks
