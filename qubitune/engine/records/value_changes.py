"""Changes to stored values that no measurement makes: an import, a revert and a dismissal.

Each is one append that holds only if no commit came between, so a running server is no obstacle.
A measurement that was under way is then stale, and its commit is refused.
"""

import math
import secrets
from collections.abc import Callable, Collection, Iterator, Mapping, Sequence
from functools import reduce
from numbers import Real

from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.commit_lookup import SessionReader
from qubitune.hardware.gate_forms import GATES, form_of
from qubitune.hardware.lab_files.parameter_files import Values
from qubitune.ledger.store import Append, Ledger
from qubitune.ledger.values import ValueStore, until_recorded
from qubitune.model.chip import (
    is_coupling,
    key_of,
    keyed,
    qubits_of,
    target_phrase,
    target_term,
    targets_phrase,
)
from qubitune.model.errors import BadInputError, ConflictError, Problem
from qubitune.model.grant import unphysical
from qubitune.model.parameters import FLUX_BIAS, PARAMETERS, Parameter
from qubitune.model.values.stored import Calibration, Mark, StoredValue, given_values, with_mark

BACKEND = "the chip's backend"
# Some 25 tune-ups. A year of them would take an import minutes to read.
_REVISIONS_RECALLED = 100


def require_physical(values: Values, source: str, parameters: Mapping[str, Parameter]) -> None:
    problems = [
        Problem(f"{source}: {name} of {target_phrase(target)}", fault)
        for target, named in values.items()
        for name, value in named.items()
        if (fault := _fault(value, parameters.get(name)))
    ]
    if problems:
        raise BadInputError(problems)


def _fault(value: object, parameter: Parameter | None) -> str | None:
    if not isinstance(value, Real) or not math.isfinite(value):
        return f"{value!r:.40} is not a finite number"
    if parameter and (fault := unphysical(parameter, float(value))):
        return f"{fault}; is its unit right?" + f" It is {parameter.unit}" * bool(parameter.unit)
    return None


def import_values(
    ledger: Ledger,
    hardware_id: str,
    values: Values,
    initial: Values,
    by: str,
    source: str,
    parameters: Mapping[str, Parameter] = PARAMETERS,
) -> dict[str, Calibration]:
    """The new records, of all qubits or none. A value that is already stored keeps its record.

    For a qubit that has no record yet, an earlier revision takes from `initial` what `values` lack.
    """
    store, reader = ValueStore(ledger, hardware_id), SessionReader(ledger, hardware_id)
    require_physical(values, source, parameters)

    bias = FLUX_BIAS.name
    biases = {key_of(qubit, bias): own[bias] for qubit, own in values.items() if bias in own}

    def of_qubits(target: str) -> dict[str, float]:
        """A coupling's values hold for its qubits' as this import leaves them."""
        found = store.numbers_beside(target)
        for key in found.keys() & biases.keys():
            found[key] = biases[key]
        for qubit in qubits_of(target) if is_coupling(target) else ():
            before = store.current(qubit).numbers or initial.get(qubit, {})
            found |= keyed(qubit, {**before, **values.get(qubit, {})})
        return found

    def revisions(target: str, stored: Calibration) -> Iterator[Calibration]:
        numbers, first = values[target], initial.get(target, {})
        gaps = {n: v for n, v in first.items() if not stored.revision and n not in numbers}
        held = stored.numbers | gaps
        fresh = {
            name: value
            for name, value in numbers.items()
            if not math.isclose(value, held.get(name, math.inf), rel_tol=1e-9)
        }
        estimates = _estimates_for_new_forms(fresh, first) if stored.revision else {}
        estimates = {name: value for name, value in estimates.items() if name not in fresh}
        require_physical({target: gaps | estimates}, BACKEND, parameters)
        if gaps:
            written = given_values(gaps, {**first, **of_qubits(target)}, parameters=parameters)
            stored = stored.next("import", by, now(), written=written, reason=f"from {BACKEND}")
            yield stored
        if fresh:
            written = given_values(
                estimates | fresh, held | of_qubits(target), parameters=parameters
            )
            recent = store.history(target, max(stored.revision - _REVISIONS_RECALLED, 0))
            written |= {name: _recalled(name, written[name], recent, reader) for name in fresh}
            yield stored.next("import", by, now(), written=written, reason=f"from {source}")

    def attempt() -> dict[str, Calibration]:
        new = {target: list(revisions(target, old)) for target, old in store.of(values).items()}
        writes: dict[str, Append] = {}
        for target, records in new.items():
            writes |= store.change(target, *records) if records else {}
        ledger.append(writes)
        return {target: records[-1] for target, records in new.items() if records}

    return until_recorded(attempt)


def _recalled(
    name: str, imported: StoredValue, history: Sequence[Calibration], reader: SessionReader
) -> StoredValue:
    """An earlier result that comes back from the files holds only as it did, with its marks."""
    for at, change in reversed(list(enumerate(history))):
        old = change.values.get(name)
        # Without an error it is a setting, such as a length, which may be equal by chance.
        if old and old.error and math.isclose(old.value, imported.value, rel_tol=1e-9):
            marks = _as_known_now(name, old, history[at + 1 :], reader).marks
            return imported.model_copy(update={"holds_for": old.holds_for, "marks": marks})
    return imported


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
    store, reader = ValueStore(ledger, hardware_id), SessionReader(ledger, hardware_id)
    earlier = next(
        (each for each in store.history(target) if str(to) in (each.commit_id, str(each.revision))),
        None,
    )
    if earlier is None:
        raise BadInputError(
            f"{target_phrase(target)} has no commit or revision '{to}'; "
            "see `qubitune params --history`"
        )

    def changes() -> dict[str, Calibration]:
        since = store.history(target, earlier.revision - 1)
        if since[-1].numbers == earlier.numbers:
            raise BadInputError(f"{target_phrase(target)} already has the values of '{to}'")
        return {target: _reverted(since, reader, by, reason)}

    return _recorded(ledger, store, changes)[target]


def revert_commits(
    ledger: Ledger, hardware_id: str, commits: Mapping[str, str], by: str, reason: str
) -> dict[str, Calibration]:
    """Takes every qubit, or none, back to before its commits. `commits` gives each one's qubit."""
    store, reader = ValueStore(ledger, hardware_id), SessionReader(ledger, hardware_id)

    def changes() -> dict[str, Calibration]:
        records, overtaken = {}, []
        for target in dict.fromkeys(commits.values()):
            history = store.history(target)
            first = next(at for at, each in enumerate(history) if each.commit_id in commits)
            since = [Calibration(), *history][first:]
            if since[-1].numbers == since[0].numbers:
                continue
            if any(each.changed and each.commit_id not in commits for each in since[1:]):
                overtaken.append(target)
            records[target] = _reverted(since, reader, by, reason)
        if overtaken:
            terms = ",".join(map(target_term, overtaken))
            raise ConflictError(
                f"nothing was reverted: {targets_phrase(overtaken)} has had other changes since, "
                f"which would be lost. Leave it out with --targets 'not ({terms})', "
                "or revert it by itself with --to"
            )
        return records

    return _recorded(ledger, store, changes)


def _reverted(
    since: Sequence[Calibration], reader: SessionReader, by: str, reason: str
) -> Calibration:
    """From the last of these revisions back to the first."""
    earlier, stored = since[0], since[-1]
    kept = {n: v for n, v in stored.values.items() if _is_same(v, earlier.values.get(n))}
    written = {
        name: _as_known_now(name, value, since[1:], reader)
        for name, value in earlier.values.items()
        if name not in kept
    }
    why = f"to {earlier.commit_id or f'revision {earlier.revision}'}" + f": {reason}" * bool(reason)
    commit_id = f"r-{secrets.token_hex(6)}"
    return stored.next(
        "revert", by, now(), written=written, kept=kept, reason=why, commit_id=commit_id
    )


def _is_same(one: StoredValue, other: StoredValue | None) -> bool:
    """An equal number from another measurement, such as a pulse's length, is another value."""
    facts = {"value", "action_id", "calibrated_at", "holds_for"}
    return other is not None and all(getattr(one, f) == getattr(other, f) for f in facts)


def _as_known_now(
    name: str, value: StoredValue, since: Sequence[Calibration], reader: SessionReader
) -> StoredValue:
    later = (*_marks_since(name, value, since), *reader.objections(value.action_id))
    return reduce(with_mark, later, value)


def _marks_since(name: str, value: StoredValue, since: Sequence[Calibration]) -> Iterator[Mark]:
    """Going back to before something was learnt does not unlearn it."""
    for change in since:
        if change.cause == "cooldown":
            yield Mark.of_cooldown(change.at)
        if _is_same(value, change.values.get(name)):
            yield from change.values[name].marks


def dismiss_failures(
    ledger: Ledger, hardware_id: str, targets: Collection[str], by: str, reason: str
) -> dict[str, Calibration]:
    """The new record of each qubit that had any. Its suspect values stay so."""
    store = ValueStore(ledger, hardware_id)

    def changes() -> dict[str, Calibration]:
        return {
            target: stored.next("dismissal", by, now(), failures=(), reason=reason)
            for target, stored in store.of(targets).items()
            if stored.failures
        }

    return _recorded(ledger, store, changes)


def _recorded(
    ledger: Ledger, store: ValueStore, changes: Callable[[], dict[str, Calibration]]
) -> dict[str, Calibration]:
    def attempt() -> dict[str, Calibration]:
        ledger.append(store.changes(records := changes()))
        return records

    return until_recorded(attempt)
