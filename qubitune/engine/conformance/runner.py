"""Runs the checks on a device of their own, which takes the same OS lock as a campaign's."""

import asyncio
import math
import secrets
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from datetime import timedelta

from qubitune.engine.conformance.alone import Examination
from qubitune.engine.conformance.probe import Check, Probe
from qubitune.engine.conformance.timing import cost_check, has_taken_turns, timed_programs
from qubitune.engine.conformance.together import compare, comparison
from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.runtime import LocalRuntime
from qubitune.engine.core.wall_clock import now
from qubitune.engine.measuring.device import Device
from qubitune.engine.measuring.jobs import QUARANTINE_ADVICE, Job, JobOutcome, cost_and_outline
from qubitune.engine.measuring.screening.screened_driver import REPEATED
from qubitune.graph.scheduling.topology import conflict_graph
from qubitune.hardware.program import Program, Readings
from qubitune.model.errors import ConflictError

_EPOCH = 1
_CHECKS_BY_WORD = {"shapes": "shapes", REPEATED: "fresh data", "saturated": "linear readout"}


class _UnplayedError(Exception):
    """No more is played after this, since the hardware may not be idle."""


async def check_backend(host_config: HostConfig, probes: Sequence[Probe]) -> list[Check]:
    """`host_config` should have a scratch storage, which gets the device's log."""
    runtime, checks = LocalRuntime(), list[Check]()
    device = runtime.spawn(Device, "device", host_config)
    try:
        require_idle(await device.adopt(_EPOCH))
        sound = [
            probe for each in probes if (probe := await _examine(host_config, device, each, checks))
        ]
        # An emulator's jobs are charged what it states, so there is nothing to measure.
        if sound and not host_config.simulated:
            checks.append(await _cost(host_config, device, sound[0]))
        if len(sound) > 1:
            checks += await _together(host_config, device, sound)
    except _UnplayedError as error:
        target, reason = error.args
        name = next((name for word, name in _CHECKS_BY_WORD.items() if word in reason), "playing")
        checks.append(Check(name, target, False, reason))
    except asyncio.CancelledError:
        await device.adopt(_EPOCH)  # After Ctrl-C, the job that is playing ends first.
        raise
    finally:
        await runtime.stop("device")
    return checks


def require_idle(quarantined: Collection[str]) -> None:
    if quarantined:
        raise ConflictError(
            f"qubit {', '.join(sorted(quarantined))} may be playing; wait for its campaign, or "
            "check the instruments and run `qubitune clear-quarantine --chip` with this chip"
        )


async def _examine(
    host_config: HostConfig, device: Device, probe: Probe, checks: list[Check]
) -> Probe | None:
    """Adds to `checks`. Returns the probe on resonance, if all passed."""
    examination = Examination(probe)
    rounds = examination.rounds()
    try:
        with suppress(StopIteration):
            program = next(rounds)
            while True:
                played = await _play(host_config, device, {probe.target: program})
                program = rounds.send(played[probe.target])
    finally:
        checks += examination.checks
    return examination.probe if all(check.passed for check in examination.checks) else None


async def _cost(host_config: HostConfig, device: Device, probe: Probe) -> Check:
    """The quicker of two tries, since the first may fill caches and either may be held up."""
    programs, took_s = timed_programs(probe), dict[str, float]()
    for kind, program in [*programs.items()] * 2:
        (outcome,) = (await _outcomes(host_config, device, {probe.target: program})).values()
        assert outcome.record
        took_s[kind] = min(outcome.record.seconds, took_s.get(kind, math.inf))
    return cost_check(probe, programs, took_s)


async def _together(
    host_config: HostConfig, device: Device, probes: Sequence[Probe]
) -> list[Check]:
    rest_ns, conflicts = max(probe.rest_ns for probe in probes), conflict_graph(host_config.chip)
    programs = {p.target: comparison(p, rest_ns, place) for place, p in enumerate(probes)}
    alone = {t: (await _play(host_config, device, {t: each}))[t] for t, each in programs.items()}
    beside = await _play(host_config, device, programs)
    checks = []
    for place, probe in enumerate(probes):
        target = probe.target
        others = [other for other in programs if other != target]
        same, seen = compare(probe, place, alone[target], beside[target])
        is_kept_apart = any(conflicts.has_edge(target, other) for other in others)
        advice = {
            (True, True): " That speaks for relaxing the rule that keeps them apart.",
            (False, True): " Keep the rule that keeps them apart.",
            (False, False): " The chip file lets them run together: add them to `conflicts.also`.",
        }.get((same, is_kept_apart), "")
        detail = f"Beside qubit {', '.join(others)}, {seen}.{advice}"
        checks.append(Check("together", target, same or is_kept_apart, detail))
    if not host_config.capabilities.why_not_joined:
        joined = await _outcomes(host_config, device, programs, group="joined")
        for place, probe in enumerate(probes):
            outcome, rivals = joined[probe.target], conflicts[probe.target]
            assert outcome.record
            same, seen = compare(probe, place, alone[probe.target], outcome.readings)
            may_differ = any(other in rivals for other in programs)
            took_turns = has_taken_turns(programs, probe.capabilities, outcome.record.seconds)
            detail = f"In one aligned program, {seen}."
            detail += " It took as long as if the qubits had taken turns." * took_turns
            passed = (same or may_differ) and not took_turns
            checks.append(Check("joined", probe.target, passed, detail))
    return checks


async def _play(
    host_config: HostConfig, device: Device, programs: Mapping[str, Program]
) -> dict[str, Readings]:
    outcomes = await _outcomes(host_config, device, programs)
    return {target: outcome.readings for target, outcome in outcomes.items()}


async def _outcomes(
    host_config: HostConfig,
    device: Device,
    programs: Mapping[str, Program],
    group: str | None = None,
) -> dict[str, JobOutcome]:
    jobs, expiry = {}, now() + timedelta(days=1)
    for target, program in programs.items():
        name, cost = secrets.token_hex(8), cost_and_outline(program, host_config.capabilities)
        jobs[name] = Job(name, name, "check-backend", target, program, *cost, expiry, group=group)
    outcomes = await device.play(_EPOCH, list(jobs.values()))
    while len(outcomes) < len(jobs):
        outcomes += await device.play(_EPOCH, [])
    for outcome in outcomes:
        if not outcome.readings:
            reason = (outcome.record and outcome.record.error) or outcome.reason
            reason += QUARANTINE_ADVICE * outcome.maybe_playing
            raise _UnplayedError(jobs[outcome.job_id].target, reason)
    return {jobs[outcome.job_id].target: outcome for outcome in outcomes}
