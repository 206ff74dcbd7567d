"""What an apply says and does about values that someone else has changed in the lab's files."""

from collections.abc import Collection, Iterable, Mapping, Sequence

from qubitune.engine.apply.file_memory import FileMemory, Look, same
from qubitune.engine.records.commit_lookup import ValuesInForce, values_in_force
from qubitune.hardware.gate_forms import GATES
from qubitune.hardware.lab_files.parameter_files import ParameterFiles, Values
from qubitune.ledger.applies import ApplyLog
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore
from qubitune.model.apply import Apply, LabEdit
from qubitune.model.parameters import CLASSIFIER, FLUX_SETTING, FLUX_TAIL
from qubitune.model.two_qubit_gates import GATE_KINDS
from qubitune.model.values.stored import Calibration

_EDITS_SHOWN = 20
_CLASSIFIER = {each.name for each in CLASSIFIER}


def refusal(edits: Sequence[LabEdit]) -> str:
    shown = [str(each) for each in edits[:_EDITS_SHOWN]]
    if more := len(edits) - len(shown):
        shown.append(f"and {more} more, which `qubitune apply --list --json` shows")
    return (
        f"the lab's files have changed since we last read or wrote them: {'; '.join(shown)}. "
        "Nothing was written. Apply again with `--keep lab` to store the lab's values and apply "
        "the rest, or with `--keep ours` to overwrite them (`keep` in Python and REST)"
    )


def edited_sets(edits: Iterable[LabEdit], look: Look, ours: Values) -> dict[str, set[str]]:
    """By target, the edited parameters with the rest of their gate or classifier."""
    names: dict[str, set[str]] = {}
    for edit in edits:
        known = {edit.parameter, *ours[edit.target], *look.values.get(edit.target, ())}
        together = {name for name in known if _set_of(name) == _set_of(edit.parameter)}
        names.setdefault(edit.target, set()).update(together)
    return names


def lines_to_import(memory: FileMemory, stored: Mapping[str, Calibration]) -> Values:
    """The biases and filters that the lab has edited, or that are not stored yet. Every job states
    the stored ones, which would otherwise override the lab's without a word."""
    look = memory.look()
    ours = {
        q: {n: v for n, v in own.numbers.items() if n in FLUX_SETTING} for q, own in stored.items()
    }
    edits = memory.edits(look, ours)
    played = (e for e in edits if e.file == next(iter(look.held(e.target, e.parameter)), None))
    edited = edited_sets(played, look, ours)
    return {
        qubit: {
            name: value
            for name in FLUX_SETTING
            if name not in named or name in edited.get(qubit, ())
            if (value := look.played(qubit, name)) is not None
        }
        for qubit, named in ours.items()
    }


def without(in_force: ValuesInForce, kept: Mapping[str, Collection[str]]) -> ValuesInForce:
    values = {
        target: {name: v for name, v in named.items() if name not in kept.get(target, ())}
        for target, named in in_force.values.items()
    }
    return in_force._replace(values=values)


def _set_of(name: str) -> str:
    if kind := next((kind for kind in GATE_KINDS if name in kind.with_fidelity), None):
        return kind.title
    if any(name == each.name for each in FLUX_TAIL):
        return "flux tail"
    gate = next((gate for gate in GATES if name.startswith(f"{gate}_")), None)
    return "classifier" if name in _CLASSIFIER else gate or name


def never_applied(
    ledger: Ledger, apply: Apply, files: ParameterFiles, look: Look
) -> tuple[str, ...]:
    """Other commits with a value that still stands, and that these files lack."""
    log, store = ApplyLog(ledger), ValueStore(ledger, apply.hardware_id)
    lacking: dict[tuple[str, str], str] = {}
    for target, calibration in store.of(store.targets()).items():
        for name, stored in calibration.values.items():
            if same(look.played(target, name), stored.value):
                continue
            commit_id = store.at(target, stored.revision).commit_id
            if commit_id and commit_id not in apply.request.commit_ids:
                earlier = filter(None, map(log.get, log.ids_of_commit(commit_id)))
                if files.files_of(target, name) and not any(each.verified for each in earlier):
                    lacking[target, name] = commit_id
    standing = values_in_force(ledger, apply.hardware_id, list({*lacking.values()})).values
    return tuple(
        dict.fromkeys(c for (t, name), c in lacking.items() if name in standing.get(t, ()))
    )
