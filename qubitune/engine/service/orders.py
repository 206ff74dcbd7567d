"""An operator's orders that touch no hardware. Each is in the audit trail."""

from collections.abc import Collection, Mapping, Sequence

from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.value_changes import dismiss_failures
from qubitune.engine.service.server_log import ServerLog
from qubitune.gates.grants.authorise import require_operator
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore, until_recorded
from qubitune.model.chip import Chip, is_coupling, target_kind
from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.model.grant import Caller, unphysical
from qubitune.model.knowledge import Tasks, coupling_parameters, known_parameters
from qubitune.model.parameters import FLUX_BIAS
from qubitune.model.server_records import LabEvent, LabEventKind
from qubitune.model.values.stored import Mark, given_values


class Orders:
    def __init__(
        self, ledger: Ledger, hardware_id: str, chip: Chip, tasks: Tasks, server_log: ServerLog
    ) -> None:
        self._ledger, self._hardware_id, self._server_log = ledger, hardware_id, server_log
        self._values, self._parameters = ValueStore(ledger, hardware_id), known_parameters(tasks)
        self._chip, self._of_couplings = chip, coupling_parameters(tasks)

    def exclude(self, targets: Sequence[str], reason: str, caller: Caller) -> LabEvent:
        """New campaigns leave these qubits out, and running plans stop at their next action."""
        why = f"{caller.name}: {reason}" if reason else caller.name
        return self._set_excluded("qubits_excluded", dict.fromkeys(targets, why), reason, caller)

    def include(self, targets: Sequence[str], reason: str, caller: Caller) -> LabEvent:
        before = self._server_log.restrictions.excluded()
        changes = {target: None for target in targets if target in before}
        return self._set_excluded("qubits_included", changes, reason, caller)

    def set_values(
        self, target: str, numbers: Mapping[str, float], reason: str, caller: Caller
    ) -> LabEvent:
        require_operator(caller, "set a value")
        problems = []
        for name, number in numbers.items():
            if (parameter := self._parameters.get(name)) is None:
                fix = suggest(name, self._parameters)
                problems.append(Problem(f"values.{name}", f"no such parameter; {fix}"))
            elif (name in self._of_couplings) != is_coupling(target):
                message = f"is no value of a {target_kind(target)}"
                problems.append(Problem(f"values.{name}", message))
            elif violation := unphysical(parameter, number):
                unit = f"; give it in {parameter.unit}" if parameter.unit else ""
                problems.append(Problem(f"values.{name}", violation + unit))
            elif name == FLUX_BIAS.name and (fault := self._chip.bias_fault(target, number)):
                problems.append(Problem(f"values.{name}", f"{number:g} {fault}"))
        if problems:
            raise BadInputError(problems)

        def attempt() -> LabEvent:
            values, moment = self._values, now()
            stored = values.current(target)
            written = given_values(
                numbers, stored.numbers | values.numbers_beside(target), moment, self._parameters
            )
            changed = stored.next("manual", caller.name, moment, written=written, reason=reason)
            return self._server_log.record(
                "value_set",
                caller.name,
                values.change(target, changed),
                reason=reason,
                targets=[target],
                values=numbers,
                commit_id=values.manual_commit_id(target, changed.revision),
            )

        return until_recorded(attempt)

    def declare_cooldown(self, qubits: Collection[str], reason: str, caller: Caller) -> LabEvent:
        """Every value is kept as a starting point, but none counts as calibrated any more."""
        require_operator(caller, "declare a cooldown")
        values, by, moment = self._values, caller.name, now()
        mark = Mark.of_cooldown(moment)

        def attempt() -> LabEvent:
            couplings = filter(is_coupling, values.targets())
            changed = {
                target: old.next(
                    "cooldown",
                    by,
                    moment,
                    kept=old.marked(dict.fromkeys(old.values, mark)),
                    reason=reason,
                )
                for target, old in values.of([*qubits, *couplings]).items()
            }
            return self._server_log.record(
                "cooldown_declared", by, values.changes(changed), reason=reason
            )

        return until_recorded(attempt)

    def dismiss(self, targets: Sequence[str], reason: str, caller: Caller) -> LabEvent:
        """Ends these qubits' failures, and with them their questions."""
        require_operator(caller, "dismiss a failure")
        ended = dismiss_failures(self._ledger, self._hardware_id, targets, caller.name, reason)
        return self._server_log.record(
            "failure_dismissed", caller.name, reason=reason, targets=list(ended)
        )

    def _set_excluded(
        self, kind: LabEventKind, changes: Mapping[str, str | None], reason: str, caller: Caller
    ) -> LabEvent:
        require_operator(caller, "exclude or include a qubit")

        def attempt() -> LabEvent:
            change = self._server_log.restrictions.exclusion(changes)
            return self._server_log.record(
                kind, caller.name, change, reason=reason, targets=list(changes)
            )

        return until_recorded(attempt)
