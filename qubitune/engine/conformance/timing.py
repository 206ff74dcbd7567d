"""Measures what an upload, a point, a pulse and a shot cost, beside what the backend states."""

from collections.abc import Mapping

import numpy as np

from qubitune.engine.conformance.probe import Check, Probe
from qubitune.hardware.alignment import aligned
from qubitune.hardware.backend import Capabilities
from qubitune.hardware.cost import job_seconds, joint_seconds, pulses_of
from qubitune.hardware.program import Lookup, Program, ShiftPhase

_FEW_SHOTS, _MANY_SHOTS = 4, 10_000
_POINTS, _PULSES = 200, 1000
_REST_NS = 20e3
# Estimates and caps bear a job that is this much slower than stated.
_MOST_EXCESS, _SLACK_SECONDS = 2.0, 0.5


def timed_programs(probe: Probe) -> dict[str, Program]:
    """Each of the last three has more of one thing than the first. Their data is not used."""
    one = probe.sweep(probe.drive())
    phases = probe.sweep(probe.drive(phase_rad=np.sqrt(np.arange(_POINTS))))
    # In no order, so that the backend cannot make a loop of them.
    blocks = tuple((ShiftPhase(quarters * np.pi / 2), probe.drive()) for quarters in range(4))
    count = min(_PULSES, (probe.capabilities.upload_pulses or 2 * _PULSES) // 2)
    train = Lookup(blocks, (np.random.default_rng(0).integers(4, size=count),))
    return {
        "an upload": Program((one,), _FEW_SHOTS, _REST_NS),
        "a point": Program((phases,), _FEW_SHOTS, _REST_NS),
        "a pulse": Program((probe.sweep(train),), _FEW_SHOTS, _REST_NS),
        "a shot": Program((one,), _MANY_SHOTS, _REST_NS),
    }


def cost_check(probe: Probe, programs: Mapping[str, Program], took_s: Mapping[str, float]) -> Check:
    stated_s = {kind: job_seconds(each, probe.capabilities) for kind, each in programs.items()}
    measured, stated = (_unit_costs_ms(programs, seconds) for seconds in (took_s, stated_s))
    listed = (f"{kind} {measured[kind]:.3g} ms (stated {stated[kind]:.3g})" for kind in programs)
    detail = f"Beyond its playing time, {', '.join(listed)}."
    slow = [k for k in programs if took_s[k] > _MOST_EXCESS * stated_s[k] + _SLACK_SECONDS]
    if slow:
        detail += (
            f" Estimates and caps would fall short: the backend must state more for {slow[0]}."
        )
    return Check("cost", probe.target, not slow, detail)


def has_taken_turns(
    programs: Mapping[str, Program], capabilities: Capabilities, took_s: float
) -> bool:
    """For joined programs that play for far longer than they load."""
    works = aligned(programs).values()
    half_a_turn_s = min(each.playing_seconds for each in works) / 2
    return took_s > joint_seconds(works, capabilities) + half_a_turn_s + _SLACK_SECONDS


def _unit_costs_ms(
    programs: Mapping[str, Program], seconds: Mapping[str, float]
) -> dict[str, float]:
    spare_s = {
        kind: max(seconds[kind] - each.playing_seconds, 0) for kind, each in programs.items()
    }
    upload_s = spare_s.pop("an upload")
    more = {
        "a point": _POINTS - 1,
        "a pulse": int(pulses_of(programs["a pulse"]).sum()) - 1,
        "a shot": _MANY_SHOTS - _FEW_SHOTS,
    }
    each_s = {kind: max(spare - upload_s, 0.0) / more[kind] for kind, spare in spare_s.items()}
    return {kind: round(1e3 * cost, 6) for kind, cost in {"an upload": upload_s, **each_s}.items()}
