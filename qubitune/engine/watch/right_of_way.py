"""Which targets the watch must leave alone just now: people and their work come first."""

from collections.abc import Callable, Collection, Mapping

from qubitune.engine.host import Host
from qubitune.graph.scheduling.topology import conflict_graph
from qubitune.ledger.restrictions import Restrictions, read_lock
from qubitune.model.chip import is_coupling, qubits_of

BusyTargets = Callable[[], Collection[str]]
"""Those that other sessions are working on."""


class RightOfWay:
    def __init__(self, host: Host, targets: Collection[str], busy: BusyTargets = tuple) -> None:
        self._ledger, self._config, self._busy = host.ledger, host.host_config, busy
        self._restrictions = Restrictions(host.ledger, host.host_config.hardware_id)
        self.graph = conflict_graph(self._config.chip, filter(is_coupling, targets))
        self.rivals: Mapping[str, Collection[str]] = {t: set(self.graph[t]) for t in self.graph}

    def barred(self) -> dict[str, str]:
        """By target, what it waits for."""
        lock = read_lock(self._ledger, self._config.hardware_id)[1]
        barred = dict.fromkeys(self._around(self._busy()), "other work on the chip")
        for holder in set(lock.set_aside.values()):
            held = [qubit for qubit, by in lock.set_aside.items() if by == holder]
            barred |= dict.fromkeys(self._around(held), f"the hold of {holder}")
        if lock.quarantined:
            is_apart = self._config.capabilities.overlapping_jobs and all(
                map(self._config.chip.has, lock.quarantined)
            )
            stuck = self._around(lock.quarantined) if is_apart else set(self.rivals)
            barred |= dict.fromkeys(stuck, "a quarantine")
        if excluded := self._restrictions.excluded():
            left_out = (
                t for t in self.rivals if not excluded.keys().isdisjoint((t, *qubits_of(t)))
            )
            barred |= dict.fromkeys(left_out, "an exclusion")
        return barred

    def _around(self, targets: Collection[str]) -> set[str]:
        qubits = {qubit for target in targets for qubit in qubits_of(target)}
        return qubits.union(*(self.rivals.get(qubit, ()) for qubit in qubits))
