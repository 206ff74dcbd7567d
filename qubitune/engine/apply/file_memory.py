"""Remembering what a lab's files held, to tell someone else's edit from our own writes.

Only a first look, an import and an apply are remembered. Any other look would pass off an edit as
known, though nobody has weighed it.
"""

import math
from collections.abc import Collection, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from functools import cache
from pathlib import Path

from qubitune.engine.apply.git import Repository
from qubitune.engine.records.value_changes import BACKEND
from qubitune.hardware.lab_files.parameter_files import ParameterFiles, Values
from qubitune.ledger.applies import ApplyLog
from qubitune.ledger.sightings import Cause, Sighting, SightingLog
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore
from qubitune.model.apply import Apply, LabEdit
from qubitune.model.errors import BadInputError, UnavailableError
from qubitune.model.reading.documents import read_limited
from qubitune.model.values.stored import Calibration

_ByFile = dict[str, float]


class Look:
    """The files at one moment. One that cannot be read matters only to whoever writes it."""

    def __init__(self, files: ParameterFiles) -> None:
        self.contents: dict[str, bytes] = {}
        self.values: dict[str, dict[str, _ByFile]] = {}
        """By target, parameter and file. The first file is the one that the lab plays."""
        self.unreadable: tuple[str, ...] = ()
        for file in files.files():
            try:
                self.contents[file] = read_limited(files.folder / file)
                found = files.read(file, self.contents[file])
            except BadInputError:
                self.unreadable += (file,)
                continue
            for target, named in found.items():
                for name, value in named.items():
                    if math.isfinite(value):
                        self.values.setdefault(target, {}).setdefault(name, {})[file] = value

    def held(self, target: str, name: str) -> _ByFile:
        return self.values.get(target, {}).get(name, {})

    def played(self, target: str, name: str) -> float | None:
        return next(iter(self.held(target, name).values()), None)


class FileMemory:
    def __init__(
        self, ledger: Ledger, hardware_id: str, files: ParameterFiles, backends_own: bool = False
    ) -> None:
        """`backends_own`: the backend took its first values from files of this kind."""
        self._files, self._backends_own, self._hardware_id = files, backends_own, hardware_id
        self._sightings, self._applies = SightingLog(ledger, hardware_id), ApplyLog(ledger)
        self._store, self._folder = ValueStore(ledger, hardware_id), str(files.folder.resolve())
        self._is_here = cache(self._happened_here)
        self._repository = self._first_git_commit = None
        with suppress(UnavailableError):  # A run needs no Git, and an apply reports its faults.
            self._repository = Repository.around(Path(self._folder))
            self._first_git_commit = self._repository.first_commit() if self._repository else None

    def look(self) -> Look:
        return Look(self._files)

    def look_first(self, targets: Iterable[str], look: Look | None = None) -> None:
        """Gives a folder that was never read a point to compare with."""
        unseen = [
            target
            for target in targets
            if all(each.folder != self._folder for each in self._sightings.newest_first(target))
        ]
        if not unseen or not (look := look or Look(self._files)).values:
            return
        apply_ids = self._applies.ids_of_chip(self._hardware_id)
        applies = list(filter(None, map(self._applies.get, apply_ids)))
        first = {target: self._sighting("first look", look, target) for target in unseen}
        for target, sighting in first.items():
            earlier = self._implied(target, look, applies)
            for name, in_files in sighting.values.items():
                for file, held in in_files.items():
                    telling = [each for each in earlier if file in each.values.get(name, ())]
                    seen = self._last_seen(telling, name, file, held)
                    in_files[file] = held if seen is None else seen
        self._sightings.add(first)

    def started(self, targets: Iterable[str], imports: Mapping[str, Calibration]) -> None:
        """Before a run records what it has taken from the backend's own files."""
        self.look_first(targets)
        if imports:
            self.taken(self.look(), {target: new.changed for target, new in imports.items()})

    def taken(self, look: Look, names: Mapping[str, Collection[str] | None]) -> None:
        """After an import of these parameters of each target. None is all."""
        self._sightings.add({t: self._sighting("import", look, t, own) for t, own in names.items()})

    def written(self, apply: Apply, before: Look) -> None:
        """With the values that followed those of the apply, such as a 1-2 line's."""
        after, names = Look(self._files), dict[str, set[str]]()
        for each in apply.values:
            names.setdefault(each.target, set()).add(each.parameter)
        for target in {*before.values, *after.values}:
            for name in {*before.values.get(target, ()), *after.values.get(target, ())}:
                old, new = before.held(target, name), after.held(target, name)
                if not all(same(old.get(file), new.get(file)) for file in {*old, *new}):
                    names.setdefault(target, set()).add(name)
        self._sightings.add(
            {t: self._sighting("apply", after, t, own, apply.apply_id) for t, own in names.items()}
        )

    def edits(self, look: Look, ours: Values) -> Iterator[LabEdit]:
        """Those that writing `ours` would destroy."""
        for target, named in ours.items():
            sightings = list(self._sightings.newest_first(target))
            for name, value in named.items():
                for file in self._files.files_of(target, name):
                    found = look.held(target, name).get(file)
                    if file in look.unreadable or same(found, value):
                        continue
                    if found is None and look.held(target, name):
                        continue  # It may have moved to another file, which then speaks for it.
                    if not same(seen := self._last_seen(sightings, name, file, found), found):
                        yield LabEdit(
                            target=target,
                            parameter=name,
                            file=file,
                            last_seen=seen,
                            found=found,
                            ours=value,
                        )

    def _sighting(
        self,
        cause: Cause,
        look: Look,
        target: str,
        names: Collection[str] | None = None,
        apply_id: str | None = None,
    ) -> Sighting:
        listed = look.values.get(target, {}) if names is None else names
        return Sighting(
            cause=cause,
            folder=self._folder,
            first_git_commit=self._first_git_commit,
            values={name: dict(look.held(target, name)) for name in listed},
            whole=names is None,
            unreadable=look.unreadable,
            apply_id=apply_id,
        )

    def _last_seen(
        self, newest_first: Sequence[Sighting], name: str, file: str, found: float | None
    ) -> float | None:
        """`found` itself, unless it is someone's edit.

        What we saw in another folder since the last time in this one may have been pulled or
        copied here, or may not.
        """
        telling = [
            each
            for each in newest_first
            if file not in each.unreadable and (each.whole or name in each.values)
        ]
        oldest, expected = next(filter(self._binds, reversed(telling)), None), []
        for each in telling:
            if each.cause == "first look" and each is not oldest:
                continue  # We knew better already.
            held = each.values.get(name, {})
            seen = [held.get(one) for one in ([file] if file in held or not held else held)]
            if any(same(value, found) for value in seen):
                return found
            if self._is_here(each.folder, each.apply_id):
                return seen[0]
            if self._binds(each):
                expected.append(seen[0])
        return expected[0] if expected else found

    def _binds(self, sighting: Sighting) -> bool:
        """A folder that we only wrote to, and that is no clone of this one, says nothing of it."""
        is_clone = self._first_git_commit and sighting.first_git_commit == self._first_git_commit
        is_source = sighting.cause == "import"
        return bool(is_clone or is_source or self._is_here(sighting.folder, sighting.apply_id))

    def _happened_here(self, folder: str, apply_id: str | None) -> bool:
        apply = self._applies.get(apply_id) if apply_id else None
        if apply and not apply.verified:
            return False
        if folder == self._folder:
            return True
        commit = apply and apply.git_commit
        return bool(commit and self._repository and self._repository.contains(commit))

    def _implied(self, target: str, look: Look, applies: Sequence[Apply]) -> list[Sighting]:
        """What imports and applies show, newest first. An older ledger has no other sightings."""
        dated = []
        for change in self._store.history(target):
            source = change.reason.removeprefix("from ")
            is_backends = source in ("", BACKEND)
            if change.cause == "import" and change.at and (self._backends_own or not is_backends):
                values = {
                    name: {file: stored.value}
                    for name, stored in change.changed.items()
                    for file in list(look.held(target, name))[:1]
                }
                folder = self._folder if is_backends else source
                dated.append((change.at, Sighting(cause="import", folder=folder, values=values)))
        for apply in applies:
            own = (each for each in apply.values if each.target == target)
            values = {each.parameter: dict.fromkeys(each.files, each.value) for each in own}
            sighting = Sighting(
                cause="apply", folder=apply.folder, values=values, apply_id=apply.apply_id
            )
            dated.append((apply.ended_at or apply.requested_at, sighting))
        return [sighting for _, sighting in sorted(dated, key=lambda pair: pair[0], reverse=True)]


def same(one: float | None, other: float | None) -> bool:
    """As nearly as a file must read back."""
    if one is None or other is None:
        return one is other
    return math.isclose(one, other, rel_tol=1e-9)
