"""One apply's work in the folder: edit, read back, commit and push."""

from collections.abc import Mapping

from qubitune.engine.apply.file_memory import FileMemory, Look, same
from qubitune.engine.apply.lab_folder import Edit, LabFolder, applied
from qubitune.engine.apply.remarks import remarks
from qubitune.engine.apply.selection import Selection
from qubitune.hardware.lab_files.parameter_files import ParameterFiles, Values
from qubitune.model.apply import AppliedValue, Apply
from qubitune.model.chip import target_kind, target_phrase
from qubitune.model.errors import BadInputError, ConflictError, Problem
from qubitune.model.parameters import CR_REVERSED, ZX90_GATE_FIDELITY
from qubitune.model.reading.documents import read_limited

_ByFile = dict[str, dict[str, dict[str, float]]]


def write_back(
    apply: Apply,
    selection: Selection,
    files: ParameterFiles,
    folder: LabFolder,
    memory: FileMemory,
    look: Look,
) -> Apply:
    """For a folder that is held and pulled. If this raises, `folder.settle` undoes it."""
    repository = folder.repository
    by_file, without_file = _placed(selection.values, files)
    for file in by_file:
        if (folder.path / file).is_symlink():
            message = "is a link; apply to the folder that holds the file itself"
            raise BadInputError([Problem(str(folder.path / file), message)])
    # As they were when compared, so that an edit since then fails the write.
    old = {
        file: look.contents.get(file) or read_limited(folder.path / file)
        for file in by_file
        if (folder.path / file).exists()
    }
    in_git = repository.covered(list(by_file)) if repository else []
    if repository and in_git:
        repository.require_unedited(in_git)
    if apply.request.push:
        if repository is None:
            raise ConflictError(f"{folder.path} is not in Git, so there is nowhere to push")
        repository.require_pushable()
    before = {file: files.read(file, old[file]) if file in old else {} for file in by_file}
    new = {
        file: files.edit(file, old.get(file, b""), _directed(own, selection.values))
        for file, own in by_file.items()
    }
    edits = {f: Edit(old=old.get(f), new=new[f]) for f in new if new[f] != old.get(f)}
    base = commit = repository.head() if repository else None
    listed = _listed(by_file, before)
    plan = {
        "values": listed,
        "remarks": tuple(remarks(listed, files, look)),
        "without_file": without_file,
        "outdated": selection.left_out,
        "target_files": tuple(by_file),
        "changed_files": tuple(edits),
        "base_git_commit": base,
    }
    apply = apply.model_copy(update=plan)

    folder.write(apply, edits)
    _read_back(files, by_file, new)
    memory.written(apply, look)
    if repository and base and (changed := [file for file in edits if file in in_git]):
        commit = repository.commit(changed, _message(apply), apply.apply_id, apply.requested_by)
        _read_back(files, by_file, new)
        repository.require_unedited(changed)
        if not repository.holds_only(commit, base, changed):
            raise ConflictError("something else was added to the Git commit as it was made")
    if repository and commit and apply.request.push:
        repository.push(commit)
    apply = applied(apply, commit)
    folder.note(apply, {})
    return apply


def _placed(values: Values, files: ParameterFiles) -> tuple[_ByFile, dict[str, tuple[str, ...]]]:
    by_file: _ByFile = {}
    without_file: dict[str, tuple[str, ...]] = {}
    for target, named in values.items():
        for name, value in named.items():
            homes = files.files_of(target, name)
            for file in homes:
                by_file.setdefault(file, {}).setdefault(target, {})[name] = value
            if not homes:
                without_file[name] = (*without_file.get(name, ()), target)
    require_files(files)
    if not by_file:
        raise ConflictError(f"{files.folder} has no file for {', '.join(sorted(without_file))}")
    return by_file, without_file


def _directed(own: Values, values: Values) -> Values:
    """A gate's fidelity may stand under its direction."""
    return {
        target: {CR_REVERSED.name: values[target][CR_REVERSED.name], **named}
        if ZX90_GATE_FIDELITY.name in named
        else named
        for target, named in own.items()
    }


def _listed(by_file: _ByFile, before: Mapping[str, Values]) -> tuple[AppliedValue, ...]:
    homes: dict[tuple[str, str], list[str]] = {}
    for file, values in by_file.items():
        for target, named in values.items():
            for name in named:
                homes.setdefault((target, name), []).append(file)
    return tuple(
        AppliedValue(
            target=target,
            parameter=name,
            value=by_file[held_in[0]][target][name],
            files=tuple(held_in),
            before=before[held_in[0]].get(target, {}).get(name),
        )
        for (target, name), held_in in homes.items()
    )


def _read_back(files: ParameterFiles, by_file: _ByFile, written: Mapping[str, bytes]) -> None:
    for file, values in by_file.items():
        if (content := read_limited(files.folder / file)) != written[file]:
            raise ConflictError(f"{file} was edited while it was being applied to")
        found = files.read(file, content)
        for target, named in values.items():
            for name, value in named.items():
                held = found.get(target, {}).get(name)
                if not same(held, value):
                    what = f"{name} of {target_phrase(target)}"
                    raise ConflictError(f"{file} reads back {held} for {what}, not {value}")


def _message(apply: Apply) -> str:
    kinds = [target_kind(target) for target in {each.target for each in apply.values}]
    counts = {word: kinds.count(word) for word in ("qubit", "coupling") if word in kinds}
    what = " and ".join(f"{count} {word}{'s' * (count > 1)}" for word, count in counts.items())
    kind = "simulated calibration" if apply.simulated else "calibration"
    subject = f"Apply the {kind} of {what} of {apply.hardware_id}"
    commits = "\n".join(f"  {commit_id}" for commit_id in apply.request.commit_ids)
    by = " ".join(apply.requested_by.split())
    return f"{subject}\n\nRequested by {by}, from the qubitune commits:\n{commits}"


def require_files(files: ParameterFiles) -> None:
    if not files.files():
        raise ConflictError(f"{files.folder} holds no parameter file; is it in a folder below?")
