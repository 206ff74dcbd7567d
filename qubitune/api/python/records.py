"""A state directory's record, from Python: values, import, revert, apply, explain and export.

Nothing here starts Ray or touches an instrument, and all of it may run beside a server.
Imports are inside the methods, since `qubitune params` must start quickly.
"""

import getpass
import secrets
from collections.abc import Collection, Iterable, Sequence
from contextlib import closing, nullcontext, suppress
from datetime import UTC, datetime
from pathlib import Path
from typing import TYPE_CHECKING

from qubitune.api.publish.publisher import Publisher
from qubitune.api.setup.recorded_chips import RecordedChip, last_task_folders, recorded_chips
from qubitune.ledger.storage import DEFAULT_STATE_DIRECTORY, Storage
from qubitune.ledger.store import Ledger, LengthConflictError
from qubitune.ledger.streams import describe_chip
from qubitune.ledger.values import ValueStore
from qubitune.model.chip import Chip, Selection, canonical_target, is_coupling, target_phrase
from qubitune.model.errors import BadInputError, ConflictError, NotFoundError, Problem, suggest
from qubitune.model.parameters import OF_COUPLINGS, PARAMETERS, Parameter
from qubitune.model.reading.collector import collector_paused
from qubitune.model.reading.limits import USUALLY_LISTED
from qubitune.model.values.stored import Calibration

if TYPE_CHECKING:
    from qubitune.api.publish.publication import Publication
    from qubitune.api.results.result import Result, Results
    from qubitune.api.setup.chip_file import ChipSource
    from qubitune.engine.preflight.playable import ChipOnBackend
    from qubitune.engine.records.provenance import Provenance
    from qubitune.graph.targets import Selector
    from qubitune.hardware.backend import Backend
    from qubitune.hardware.lab_files.parameter_files import ParameterFiles
    from qubitune.model.apply import Apply


class Records(Publisher):
    """Without `chip`, reading takes the last chip run, and writing needs there to be only one."""

    def __init__(
        self,
        chip: "ChipSource | None" = None,
        *,
        state: str | Path = DEFAULT_STATE_DIRECTORY,
        seed: int | None = None,
        store: str | None = None,
        task_folders: Sequence[str | Path] = (),
    ) -> None:
        self._task_folders = tuple(str(Path(each).expanduser().absolute()) for each in task_folders)
        self.storage = Storage.at(state, store)
        self._source, self._seed = chip, seed

    @property
    def chip(self) -> RecordedChip:
        return self._chips()[0]

    @property
    def has_chip(self) -> bool:
        try:
            return bool(self._chips())
        except BadInputError:
            return False

    def stored(self, targets: Selection | None = None) -> dict[str, Calibration]:
        """The selected qubits, and the couplings that the selection names."""
        hardware_id, chip, _ = self.chip
        with self._reading() as ledger:
            store = ValueStore(ledger, hardware_id)
            if targets is None:
                return store.of(each for each in store.targets() if not is_coupling(each))
            return store.of(_selector(chip, store).named(targets, "--targets"))

    def couplings(self, targets: Selection | None = None) -> dict[str, Calibration]:
        """Those with a record, of the couplings named or between the selected qubits."""
        with self._reading() as ledger:
            store = ValueStore(ledger, self.chip.hardware_id)
            recorded = list(filter(is_coupling, store.targets()))
            chosen = set(self.covered(targets) if recorded and targets is not None else recorded)
            return store.of(each for each in recorded if each in chosen)

    def covered(self, targets: Selection) -> list[str]:
        """The selected qubits, the couplings between them, and those named."""
        hardware_id, chip, _ = self.chip
        with self._reading() as ledger:
            return _selector(chip, ValueStore(ledger, hardware_id)).covered(targets, "--targets")

    def history(self, targets: Selection | int | None = None) -> dict[str, list[Calibration]]:
        """Every change to each target, oldest first."""
        return self.history_of(self.stored(str(targets) if isinstance(targets, int) else targets))

    def history_of(self, chosen: Iterable[str]) -> dict[str, list[Calibration]]:
        with self._reading() as ledger, collector_paused():
            store = ValueStore(ledger, self.chip.hardware_id)
            return {target: store.history(target) for target in chosen}

    def explain(
        self, qubit: str | int, parameter: str, revision: int | None = None
    ) -> "Provenance":
        """What stands behind the present value, or behind the one stored at `revision`."""
        from qubitune.engine.records.provenance import trace_value

        (hardware_id, _, simulated), target = self.chip, _target(qubit)
        if parameter in PARAMETERS and (parameter in OF_COUPLINGS) != is_coupling(target):
            owners = "qubits" if is_coupling(target) else "couplings"
            raise BadInputError(f"{parameter} belongs to {owners}, not to {target_phrase(target)}")
        with self._reading() as ledger:
            return trace_value(ledger, hardware_id, simulated, target, parameter, revision)

    def results(
        self, targets: Selection = "all", task: str | None = None, limit: int = USUALLY_LISTED
    ) -> "Results":
        """The chip's latest measurements, newest first."""
        from qubitune.api.python.stored_results import StoredResults

        stored = StoredResults(self.storage, self.on_backend)
        return stored.recent(self.chip.hardware_id, self.covered(targets), task, limit)

    def result(self, result_id: str) -> "Result":
        from qubitune.api.python.stored_results import StoredResults

        return StoredResults(self.storage, self.on_backend).one(result_id)

    def lab_files(self) -> "ParameterFiles | None":
        """Those that `apply` writes to unless it is given a folder."""
        from qubitune.hardware.lab_files.parameter_files import parameter_files

        try:
            return parameter_files(*self._load(self.only_chip()), None)
        except BadInputError:
            return None

    def on_backend(self, hardware_id: str) -> "ChipOnBackend":
        """With the tasks that it last ran with, unless others were named. It connects nothing."""
        from qubitune.engine.preflight.playable import ChipOnBackend

        with self._reading() as ledger:
            recorded = next(
                c for c in recorded_chips(ledger, self.storage) if c.hardware_id == hardware_id
            )
            folders = self._task_folders or last_task_folders(ledger, hardware_id)
        chip, backend = self._load(recorded)
        return ChipOnBackend(chip, backend.capabilities, folders)

    def import_folder(
        self,
        folder: str | Path | None = None,
        targets: Selection | None = None,
        parameters: Collection[str] = (),
    ) -> dict[str, Calibration]:
        """Stores the values in a lab's files. Returns the new record of each qubit that changed."""
        from qubitune.api.setup.chip_file import load_chip
        from qubitune.engine.apply.apply import recover
        from qubitune.engine.apply.file_memory import FileMemory, Look
        from qubitune.engine.apply.lab_folder import LabFolder
        from qubitune.engine.core.logs import logger_of
        from qubitune.engine.records.value_changes import import_values
        from qubitune.hardware.backend import first_values
        from qubitune.hardware.lab_files.parameter_files import (
            KeepsParameterFiles,
            LeavingAlone,
            all_values,
            parameter_files,
        )
        from qubitune.ledger.applies import ApplyLog

        known = _parameters_of(self._task_folders)
        if self._source is None:
            chip, backend = self._load(self.only_chip())
        else:
            chip, backend = load_chip(self._source, seed=self._seed)
        files = parameter_files(chip, backend, folder)
        lab_folder, source = LabFolder(files.folder), str(files.folder)
        with self._reading() as ledger:
            selector = _selector(chip, ValueStore(ledger, backend.hardware_id))
            chosen = selector.covered("all" if targets is None else targets, "--targets")
        # A folder that was never applied to has no lock, and may be one that we cannot write.
        with lab_folder.held() if lab_folder.applied_to else nullcontext():
            if lab_folder.unfinished:
                with closing(self.storage.open()) as ledger:
                    recover(lab_folder, ApplyLog(ledger))
            look, found = Look(files), all_values(files)
        for remark in files.left_alone(chosen) if isinstance(files, LeavingAlone) else ():
            logger_of(__name__).warning("%s", remark)
        names = sorted({name for target in chosen for name in found.get(target, ())})
        if not names:
            raise BadInputError([Problem(source, "holds no parameter file with these qubits")])
        for name in parameters:
            if name not in names:
                raise BadInputError([Problem(source, f"has no '{name}'; {suggest(name, names)}")])
        values = {
            target: {n: v for n, v in found[target].items() if n in (parameters or names)}
            for target in chosen
            if target in found
        }
        self.storage.create()
        with closing(self.storage.open()) as ledger:
            hardware_id, initial = backend.hardware_id, first_values(chip, backend)
            memory = FileMemory(
                ledger, hardware_id, files, isinstance(backend, KeepsParameterFiles)
            )
            memory.look_first(chip.targets, look)
            changed = import_values(
                ledger, hardware_id, values, initial, getpass.getuser(), source, known
            )
            memory.taken(look, dict.fromkeys(chosen, parameters or None))
            with suppress(LengthConflictError):  # Then another process has just described it.
                describe_chip(ledger, hardware_id, chip)
        return changed

    def revert(self, qubit: str | int, to: str | int, reason: str = "") -> Calibration:
        """Gives a target the values it had after a commit or a revision, as a new commit."""
        from qubitune.engine.records.value_changes import revert_values

        hardware_id = self.only_chip().hardware_id
        with closing(self.storage.open()) as ledger:
            return revert_values(ledger, hardware_id, _target(qubit), to, getpass.getuser(), reason)

    def revert_campaign(
        self, campaign_id: str, targets: Selection = "all", reason: str = ""
    ) -> dict[str, Calibration]:
        """Gives each qubit the values it had before a campaign, or a session, first committed."""
        from qubitune.engine.records.commit_lookup import commits_of
        from qubitune.engine.records.value_changes import revert_commits

        hardware_id, chosen = self.only_chip().hardware_id, set(self.covered(targets))
        with closing(self.storage.open()) as ledger:
            try:
                commits = commits_of(ledger, hardware_id, [campaign_id])
            except NotFoundError as error:
                raise BadInputError(f"{error}; see `qubitune status --list`") from None
            commits = {
                commit_id: target for commit_id, target in commits.items() if target in chosen
            }
            return revert_commits(ledger, hardware_id, commits, getpass.getuser(), reason)

    def dismiss(self, targets: Selection, reason: str = "") -> list[str]:
        """These qubits no longer count as failed. Returns those that did."""
        from qubitune.engine.records.value_changes import dismiss_failures

        hardware_id, chosen = self.only_chip().hardware_id, self.stored(targets)
        with closing(self.storage.open()) as ledger:
            return list(dismiss_failures(ledger, hardware_id, chosen, getpass.getuser(), reason))

    def apply(
        self,
        ids: str | Sequence[str] = (),
        *,
        folder: str | Path | None = None,
        stored: bool = False,
        targets: Selection | None = None,
        push: bool = False,
        keep: str | None = None,
    ) -> "Apply":
        """Writes commits to the lab's files, as one Git commit. Raises if that fails.

        `ids` name commits, campaigns or sessions; the default is the chip's latest campaign.
        `stored` takes every measured, set or reverted value that is in force instead.
        `keep` is "lab" or "ours", where the files have changed since we last read or wrote them.
        """
        from qubitune.engine.apply.apply import Applier, OutdatedError
        from qubitune.engine.records.commit_lookup import commits_in_force, commits_of
        from qubitune.ledger.own_campaigns import is_watched_since, own_campaigns
        from qubitune.model.apply import ApplyRequest, Keep

        named = [ids] if isinstance(ids, str) else list(ids)
        if stored and named:
            raise BadInputError("name commits or give --stored, not both")
        if keep not in (None, *Keep):
            raise BadInputError(f"keep must be 'lab' or 'ours', not {keep!r}")
        recorded = self.only_chip()
        hardware_id, _, simulated = recorded
        if simulated and folder is not None and self._source is None:
            # In the wrong working directory, the only chip may be one that someone once tried.
            raise BadInputError(
                f"the values of {hardware_id} are simulated; to write them to {folder} all the "
                "same, name that chip with --chip"
            )
        loaded, backend = self._load(recorded)
        applier = Applier.of(self.storage, loaded, backend, simulated, folder)
        with self._reading() as ledger:
            chosen = set(self.covered("all" if targets is None else targets))
            latest = own_campaigns(ledger, hardware_id)[-1:]
            usual = [each.campaign_id for each in latest if not is_watched_since(ledger, each)]
            if stored or not (named := named or usual):
                stored, commits = True, commits_in_force(ledger, hardware_id)
            else:
                try:
                    commits = commits_of(ledger, hardware_id, named)
                except NotFoundError as error:
                    raise BadInputError(f"{error}; see `qubitune params --history`") from None
        if not (commit_ids := tuple(each for each, target in commits.items() if target in chosen)):
            source = ", ".join(named) or hardware_id
            raise ConflictError(
                f"{source} has no commit{' of these qubits' * bool(targets)} to apply"
            )
        request = ApplyRequest(
            commit_ids=commit_ids,
            idempotency_key=secrets.token_hex(8),
            push=push,
            skip_outdated=stored,
            keep=None if keep is None else Keep(keep),
        )
        try:
            apply = applier.apply(request, getpass.getuser())
        except OutdatedError as error:
            advice = "" if stored else "; --stored applies the values in force"
            raise OutdatedError(f"nothing was applied: {error}{advice}") from None
        if not apply.verified:
            raise ConflictError(f"the apply {apply.apply_id} failed: {apply.error}")
        return apply

    def applies(self) -> list["Apply"]:
        """Oldest first."""
        from qubitune.engine.apply.apply import applies_now
        from qubitune.ledger.applies import ApplyLog

        with self._reading() as ledger:
            apply_ids = ApplyLog(ledger).ids_of_chip(self.chip.hardware_id)
        return applies_now(self.storage, apply_ids)

    def export(
        self,
        folder: str | Path,
        targets: Selection | None = None,
        *,
        since: datetime | None = None,
        raw: bool = True,
    ) -> dict[str, int]:
        """Writes Parquet files to a new folder, and returns the number of rows in each.

        Without `chip` and `targets`, it takes every chip. A `since` with no time zone is UTC.
        """
        from qubitune.ledger.raw import RawStore
        from qubitune.ledger.transfer.export import Scope, export

        chips = self._chips() if targets is None else [self.chip]
        scope = Scope(
            {each.hardware_id: each.simulated for each in chips},
            None if targets is None else set(self.covered(targets)),
            since and since.replace(tzinfo=since.tzinfo or UTC),
        )
        with self._reading() as ledger:
            arrays = RawStore(self.storage.raw_data) if raw else None
            return export(ledger, arrays, scope, Path(folder).expanduser().resolve())

    def _publication(self) -> "Publication":
        from qubitune.api.publish.gathering import gather

        recorded = self.only_chip()
        chip, backend = self._load(recorded)
        return gather(self.storage, recorded._replace(chip=chip), backend.capabilities)

    def _reading(self) -> closing[Ledger]:
        return closing(self.storage.open_to_read())

    def _chips(self) -> list[RecordedChip]:
        with self._reading() as ledger:
            return recorded_chips(ledger, self.storage, self._source, self._seed)

    def only_chip(self) -> RecordedChip:
        """Never a guess: the last chip run may be a twin that someone tried a plan on."""
        first, *others = self._chips()
        if others:
            names = ", ".join(each.hardware_id for each in (first, *others))
            raise BadInputError(f"{self.storage.directory} holds {names}; give --chip or --seed")
        return first

    def _load(self, recorded: RecordedChip) -> tuple[Chip, "Backend"]:
        """From the chip's file if one was named, since its folder may have moved.

        A twin's name says nothing of its seed and faults, so it comes from the record.
        """
        from qubitune.api.setup.chip_file import load_chip
        from qubitune.hardware.backend import load_backend

        if self._source is None or recorded.chip.backend.name == "twin":
            chip, backend = recorded.chip, load_backend(recorded.chip)
        else:
            chip, backend = load_chip(self._source)
        if backend.hardware_id != recorded.hardware_id:
            raise BadInputError(
                f"the values are of {recorded.hardware_id}, but the chip is {backend.hardware_id}"
            )
        return chip, backend


def _parameters_of(task_folders: Sequence[str | Path]) -> dict[str, Parameter]:
    if not task_folders:
        return PARAMETERS
    from qubitune.model.knowledge import known_parameters
    from qubitune.tasks.catalog import load_catalog

    return known_parameters(load_catalog(task_folders).infos)


def _target(spelling: str | int) -> str:
    try:
        return canonical_target(spelling)
    except ValueError as error:
        raise BadInputError(str(error)) from None


def _selector(chip: Chip, store: ValueStore) -> "Selector":
    from qubitune.graph.targets import Selector

    return Selector(chip, lambda: store.of(store.targets()), datetime.now(UTC))
