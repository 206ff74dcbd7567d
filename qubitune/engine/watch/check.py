"""One look at every target. It writes no value."""

from collections.abc import Mapping

from qubitune.engine.host import Host
from qubitune.engine.watch.clock import WatchClock
from qubitune.engine.watch.grants import steps_grant
from qubitune.engine.watch.outcomes import take_probe
from qubitune.engine.watch.right_of_way import RightOfWay
from qubitune.engine.watch.tracker import Tracker
from qubitune.engine.watch.watch_session import WatchSession, played_seconds
from qubitune.gates.grants.authorise import require_operator
from qubitune.model.chip import is_coupling
from qubitune.model.grant import Caller
from qubitune.model.watch.order import HOUR_S, WatchTerms
from qubitune.model.watch.report import CheckReport, TargetVerdict
from qubitune.model.watch.spec import Spec
from qubitune.watch.facts import Facts
from qubitune.watch.steps import PROBE, THOROUGH_PROBE, key_of


async def check(
    host: Host, clock: WatchClock, specs: Mapping[str, Spec], caller: Caller, keeps: bool = True
) -> CheckReport:
    """Probes the qubits, and judges the couplings by their stored values.

    It `keeps` what it finds as a watch would, which it must not while one is running.
    """
    require_operator(caller, "check the chip")
    config, now_s = host.host_config, await clock.now_s()
    tracker = Tracker(host.ledger, config.hardware_id, specs, None, config.simulated)
    tracker.refresh(specs, now_s)
    barred = RightOfWay(host, specs).barred()
    qubits = [t for t, f in tracker.facts.items() if f.is_calibrated and not is_coupling(t)]
    unreached = {qubit: barred[qubit] for qubit in qubits if qubit in barred}
    chip_s, waiting = 0.0, [qubit for qubit in qubits if qubit not in barred]
    if waiting:
        await clock.catch_up()
        grant = steps_grant([PROBE], waiting, host.tasks, WatchTerms(), HOUR_S)
        session = WatchSession(host, grant, caller.name)
        # A second look at what seems wrong, so that one odd job condemns no qubit.
        for _ in range(PROBE.tries):
            proposals = [
                session.proposal(t, tracker.facts[t].stored, THOROUGH_PROBE, "a check", None)
                for t in waiting
            ]
            actions = await session.measure(proposals)
            chip_s, now_s = chip_s + played_seconds(actions), await clock.now_s()
            for action in actions:
                take_probe(tracker, THOROUGH_PROBE, action, now_s)
            waiting = [t for t in waiting if _seems_wrong(tracker.facts[t])]
        await session.close()
    tracker.judge(specs, now_s, at_once=True)
    if keeps:
        tracker.save_whole(now_s, None)
    verdicts = {target: tracker.verdict(target, now_s) for target in specs} | {
        qubit: TargetVerdict(in_spec=False, reasons=(f"cannot be probed, because of {why}",))
        for qubit, why in unreached.items()
    }
    return CheckReport(
        chip_id=config.chip.id, simulated=config.simulated, chip_seconds=chip_s, targets=verdicts
    )


def _seems_wrong(facts: Facts) -> bool:
    has_moved = any(facts.offset(name, 1.0) for name in facts.memory.beliefs)
    return has_moved or key_of(PROBE) in facts.memory.setbacks
