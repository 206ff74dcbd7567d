"""Changes to stored values that no measurement makes: an import and a revert.

Each is one append that holds only if no commit came between, so a running server is no obstacle.
A measurement that was under way is then stale, and its commit is refused.
"""

import math
import secrets
from collections.abc import Callable, Mapping

from qubitune.engine.core.wall_clock import now
from qubitune.hardware.gate_forms import GATES, form_of
from qubitune.hardware.parameter_files import Values
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore, imported, until_recorded
from qubitune.ledger.verdicts import VerdictLog
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.grant import unphysical
from qubitune.model.parameters import PARAMETERS
from qubitune.model.stored import Calibration


def import_values(
    ledger: Ledger, hardware_id: str, values: Values, initial: Values, by: str, source: str
) -> dict[str, Calibration]:
    """The new records, of all qubits or none. A value that is already stored keeps its record.

    `initial` fills the gaps of a qubit that has no record yet.
    """
    store = ValueStore(ledger, hardware_id)
    problems = [
        Problem(f"{source}: {name} of qubit {target}", f"{fault}; is its unit right?")
        for target, named in values.items()
        for name, value in named.items()
        if name in PARAMETERS and (fault := unphysical(PARAMETERS[name], value))
    ]
    if problems:
        raise BadInputError(problems)

    def changes() -> dict[str, Calibration]:
        records = {}
        for target, stored in store.of(values).items():
            numbers = dict(values[target])
            if not stored.revision:
                numbers = {**initial.get(target, {}), **numbers}
            held = stored.numbers
            fresh = {
                name: value
                for name, value in numbers.items()
                if not math.isclose(value, held.get(name, math.inf), rel_tol=1e-9)
            }
            fresh = _estimates_for_new_forms(fresh, initial.get(target, {})) | fresh
            if fresh:
                written = imported(fresh, by, now()).values
                why = f"from {source}"
                records[target] = stored.next("import", by, now(), written=written, reason=why)
        return records

    return _recorded(ledger, store, changes)


def _estimates_for_new_forms(
    fresh: Mapping[str, float], initial: Mapping[str, float]
) -> dict[str, float]:
    """The stored amplitude of a gate does not suit another length or envelope."""
    reformed = [gate for gate in GATES if fresh.keys() & form_of(gate, {})]
    return {name: initial[name] for gate in reformed if (name := f"{gate}_amplitude") in initial}


def revert_values(
    ledger: Ledger, hardware_id: str, target: str, to: str | int, by: str, reason: str
) -> Calibration:
    """Puts back the whole set as it stood after a commit or revision, since values go together."""
    store = ValueStore(ledger, hardware_id)
    history = store.history(target)
    earlier = next(
        (each for each in history if str(to) in (each.commit_id, str(each.revision))), None
    )
    if earlier is None:
        raise BadInputError(
            f"qubit {target} has no commit or revision '{to}'; see `qubitune params --history`"
        )
    why = f"to {earlier.commit_id or f'revision {earlier.revision}'}" + (
        f": {reason}" * bool(reason)
    )

    def changes() -> dict[str, Calibration]:
        stored = store.current(target)
        if stored.numbers == earlier.numbers:
            raise BadInputError(f"qubit {target} already has the values of '{to}'")
        # An equal number from another measurement, such as a pulse's length, goes back too.
        kept = {
            name: value
            for name, value in stored.values.items()
            if (then := earlier.values.get(name))
            and (then.value, then.action_id) == (value.value, value.action_id)
        }
        written = {name: value for name, value in earlier.values.items() if name not in kept}
        warmed = any(each.cause == "cooldown" for each in store.history(target, earlier.revision))
        for name, value in written.items():
            if warmed or VerdictLog(ledger, hardware_id).rejection(value.action_id):
                written[name] = value.model_copy(update={"suspect": True})
        commit_id = f"r-{secrets.token_hex(6)}"
        reverted = stored.next(
            "revert", by, now(), written=written, kept=kept, reason=why, commit_id=commit_id
        )
        return {target: reverted}

    return _recorded(ledger, store, changes)[target]


def _recorded(
    ledger: Ledger, store: ValueStore, changes: Callable[[], dict[str, Calibration]]
) -> dict[str, Calibration]:
    def attempt() -> dict[str, Calibration]:
        ledger.append(store.changes(records := changes()))
        return records

    return until_recorded(attempt)
