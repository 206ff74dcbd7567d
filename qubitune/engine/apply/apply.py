"""Applying commits to a lab's parameter files: a separate operation, with its own record.

It needs no host and no live session, and any number of processes may apply at once. The caller
decides who may. A process holds a lock on its apply until the end is recorded, so an apply that
was killed is never left running: the next look at it puts the files back and fails it.
"""

import asyncio
import fcntl
import hashlib
import json
import socket
from contextlib import ExitStack, closing, suppress
from datetime import timedelta
from pathlib import Path

from filelock import FileLock

from qubitune.engine.apply.file_memory import FileMemory, Look
from qubitune.engine.apply.lab_edits import edited_sets, never_applied, refusal, without
from qubitune.engine.apply.lab_folder import INTERRUPTED, LabFolder, applied, failed, took_lock
from qubitune.engine.apply.selection import Selection, select
from qubitune.engine.apply.write_back import require_files, write_back
from qubitune.engine.core.wall_clock import now
from qubitune.engine.records.commit_lookup import ValuesInForce, session_of, values_in_force
from qubitune.engine.records.value_changes import import_values
from qubitune.hardware.backend import IDEAL, Backend, Capabilities
from qubitune.hardware.lab_files.parameter_files import (
    KeepsParameterFiles,
    ParameterFiles,
    parameter_files,
)
from qubitune.ledger.applies import ApplyLog
from qubitune.ledger.storage import Storage
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore
from qubitune.model.apply import Apply, ApplyRequest, ApplyStatus, Keep
from qubitune.model.chip import Chip, without_keyed
from qubitune.model.errors import ConflictError, QubituneError

_REASONS_SHOWN = 5
# Longer than the wait for the folder and all of Git's timeouts together.
_LONGEST_APPLY = timedelta(hours=2)


class Applier:
    def __init__(
        self,
        storage: Storage,
        hardware_id: str,
        simulated: bool,
        files: ParameterFiles,
        capabilities: Capabilities = IDEAL,
        backends_own: bool = False,
    ) -> None:
        """`backends_own`: the backend took its first values from files of this kind."""
        self._storage, self._hardware_id, self._simulated = storage, hardware_id, simulated
        self._files, self._capabilities = files, capabilities
        self._backends_own = backends_own
        self._working: set[asyncio.Future[Apply]] = set()

    @classmethod
    def of(
        cls,
        storage: Storage,
        chip: Chip,
        backend: Backend,
        simulated: bool,
        folder: Path | str | None,
    ) -> "Applier":
        """Without `folder`, for the backend's own."""
        files, own = (
            parameter_files(chip, backend, folder),
            isinstance(backend, KeepsParameterFiles),
        )
        return cls(storage, backend.hardware_id, simulated, files, backend.capabilities, own)

    @property
    def folder(self) -> Path:
        return self._files.folder

    def look_first(self) -> None:
        """Reads files that were never read, so that an edit from now on is noticed."""
        with closing(self._storage.open()) as ledger:
            self._memory(ledger)

    def require_usable(self) -> None:
        """For applies that nobody will attend, whose folder is better refused now."""
        require_files(self._files)
        self.look_first()

    async def request(self, request: ApplyRequest, by: str) -> Apply:
        """Records the apply and returns, while it goes on in a thread.

        A key that the commit's session has used before returns that apply as it stands. Raises
        `NotFoundError` or `ConflictError`, and records nothing, if the commits cannot be applied.
        """
        # Shielded, so that a caller who hangs up cannot leave an apply queued and never run.
        return await asyncio.shield(self._start(request, by))

    async def status(self, commit_id: str) -> Apply | None:
        """The commit's latest apply."""
        return await asyncio.to_thread(latest_apply, self._storage, commit_id)

    async def close(self) -> None:
        """Waits for the applies that are under way."""
        await asyncio.gather(*self._working, return_exceptions=True)

    def apply(self, request: ApplyRequest, by: str) -> Apply:
        """As `request`, but blocks until the apply has ended."""
        apply, claim = self._admit(request, by)
        return self._run(apply, claim) if claim else apply

    async def _start(self, request: ApplyRequest, by: str) -> Apply:
        apply, claim = await asyncio.to_thread(self._admit, request, by)
        if claim:
            work = asyncio.ensure_future(asyncio.to_thread(self._run, apply, claim))
            self._working.add(work)
            work.add_done_callback(self._working.discard)
        return apply

    def _admit(self, request: ApplyRequest, by: str) -> tuple[Apply, ExitStack | None]:
        """The apply, and its lock if it is new and so the caller's to run."""
        scope = (self._hardware_id, session_of(request.commit_ids[0]), request.idempotency_key)
        apply_id = f"w-{hashlib.sha256(json.dumps(scope).encode()).hexdigest()[:16]}"
        with (
            closing(self._storage.open()) as ledger,
            FileLock(self._storage.directory / "apply.lock"),
            ExitStack() as claim,
        ):
            log = ApplyLog(ledger)
            if earlier := log.get(apply_id):
                if earlier.request != request:
                    key = request.idempotency_key
                    message = f"idempotency key '{key}' was already used with other arguments"
                    raise ConflictError(message)
                return _settled(log, earlier), None
            self._in_force(ledger, request)
            latest = {each for c in request.commit_ids for each in log.ids_of_commit(c)[-1:]}
            for other in filter(None, map(log.get, latest)):
                if (other := _settled(log, other)).status.in_flight:
                    under_way = f"the apply {other.apply_id} of this is still under way"
                    raise ConflictError(other.error or under_way)
            apply = Apply(
                apply_id=apply_id,
                request=request,
                hardware_id=self._hardware_id,
                simulated=self._simulated,
                folder=str(self._files.folder.resolve()),
                host=socket.gethostname(),
                lock_file=str(self._storage.directory / f"{apply_id}.lock"),
                requested_by=by,
                requested_at=now(),
            )
            claim.enter_context(FileLock(apply.lock_file, timeout=0, thread_local=False))
            claim.callback(Path(apply.lock_file).unlink, missing_ok=True)
            log.add(apply)
            return apply, claim.pop_all()

    def _run(self, apply: Apply, claim: ExitStack) -> Apply:
        with claim, closing(self._storage.open()) as ledger:
            log, unended = ApplyLog(ledger), None
            try:
                folder = LabFolder(Path(apply.folder))
                with folder.held():
                    recover(folder, log)
                    unended = folder
                    log.update(self._write(ledger, apply, folder))
                    folder.forget()
            except QubituneError as error:
                if unended and unended.unfinished:
                    raise  # The next look at the apply settles it.
                log.update(failed(apply, str(error)))
            return log.get(apply.apply_id) or apply

    def _write(self, ledger: Ledger, apply: Apply, folder: LabFolder) -> Apply:
        apply = apply.model_copy(update={"status": ApplyStatus.APPLYING})
        ApplyLog(ledger).update(apply)
        try:
            memory = self._memory(ledger)
            if folder.repository:
                folder.repository.pull()
            # Again, since the wait for the folder and the pull took time.
            in_force = self._in_force(ledger, apply.request)
            look, keep = Look(self._files), apply.request.keep
            selection = self._select(ledger, in_force, apply.request)
            edits = tuple(memory.edits(look, selection.values))
            unapplied = never_applied(ledger, apply, self._files, look)
            apply = apply.model_copy(update={"lab_edits": edits, "unapplied_commits": unapplied})
            if edits and keep is None:
                raise ConflictError(refusal(edits))
            if edits and keep is Keep.LAB:
                kept = edited_sets(edits, look, in_force.values)
                self._take(ledger, apply, memory, look, kept)
                selection = self._select(ledger, without(in_force, kept), apply.request)
            if keep is Keep.LAB and not any(selection.values.values()):
                return applied(apply.model_copy(update={"outdated": selection.left_out}), None)
            return write_back(apply, selection, self._files, folder, memory, look)
        except Exception as error:
            cause = str(error) if isinstance(error, QubituneError | OSError) else repr(error)
            return folder.settle(cause) or failed(apply, cause)
        except BaseException:
            recover(folder, ApplyLog(ledger))
            raise

    def _memory(self, ledger: Ledger) -> FileMemory:
        memory = FileMemory(ledger, self._hardware_id, self._files, self._backends_own)
        memory.look_first(ValueStore(ledger, self._hardware_id).targets())
        return memory

    def _select(self, ledger: Ledger, in_force: ValuesInForce, request: ApplyRequest) -> Selection:
        """To keep the lab's values is to do without ours that do not go with them, even all."""
        store, yields = ValueStore(ledger, self._hardware_id), request.keep is Keep.LAB
        skips = request.skip_outdated or yields
        try:
            return select(in_force, self._files, self._capabilities.readout_ns, store, skips)
        except ConflictError as misfit:
            if not yields:
                raise
            return Selection({}, (*in_force.outdated, str(misfit)))

    def _take(
        self,
        ledger: Ledger,
        apply: Apply,
        memory: FileMemory,
        look: Look,
        kept: dict[str, set[str]],
    ) -> None:
        """Imports the lab's values, or else the next apply would offer ours again."""
        values = {
            target: {n: v for n in sorted(names) if (v := look.played(target, n)) is not None}
            for target, names in kept.items()
        }
        whole = {target: without_keyed(named) for target, named in values.items()}
        import_values(ledger, self._hardware_id, whole, {}, apply.requested_by, apply.folder)
        memory.taken(look, values)

    def _in_force(self, ledger: Ledger, request: ApplyRequest) -> ValuesInForce:
        in_force = values_in_force(ledger, self._hardware_id, request.commit_ids)
        if not in_force.values or (in_force.outdated and not request.skip_outdated):
            reasons = "; ".join(in_force.outdated[:_REASONS_SHOWN]) or "it holds no value"
            more = len(in_force.outdated) - _REASONS_SHOWN
            raise OutdatedError(reasons + (f"; and {more} more" if more > 0 else ""))
        return in_force


class OutdatedError(ConflictError):
    """A commit's values are no longer the ones to use."""


def latest_apply(storage: Storage, commit_id: str) -> Apply | None:
    with closing(storage.open_to_read()) as ledger:
        apply_ids = ApplyLog(ledger).ids_of_commit(commit_id)
    return next(iter(applies_now(storage, apply_ids[-1:])), None)


def applies_now(storage: Storage, apply_ids: list[str]) -> list[Apply]:
    """As they stand, with any that was killed settled first."""
    with closing(storage.open_to_read()) as ledger:
        applies = list(filter(None, map(ApplyLog(ledger).get, apply_ids)))
    if storage.read_only or not any(each.status.in_flight for each in applies):
        return applies
    with closing(storage.open()) as ledger:
        log = ApplyLog(ledger)
        return [each if _is_copied(each, storage) else _settled(log, each) for each in applies]


def _is_copied(apply: Apply, storage: Storage) -> bool:
    """Its end is for the original to record. A backup that wrote one could not be updated again."""
    if apply.lock_file and not storage.redis_url:
        with suppress(OSError):  # A state that was moved is its own original.
            return not storage.directory.samefile(Path(apply.lock_file).parent)
    return False


def recover(folder: LabFolder, log: ApplyLog) -> None:
    """Ends the apply that was killed while it held this folder, if there is one."""
    if ended := folder.settle():
        if log.get(ended.apply_id) is None:
            folder.leave_ending(ended)
        log.update(ended)
        folder.forget()


def _settled(log: ApplyLog, apply: Apply) -> Apply:
    if not apply.status.in_flight or _may_be_running(apply):
        return apply
    if folder := _folder_of(apply):
        try:
            if folder.unfinished:
                with folder.held():
                    recover(folder, log)
        except QubituneError as error:
            why = f"{INTERRUPTED}, and cannot be settled yet: {error}"
            return apply.model_copy(update={"error": why})
        if ended := folder.ending_left(apply):
            log.update(ended)
            folder.forget_ending(apply)
    log.update(failed(apply, INTERRUPTED))
    return log.get(apply.apply_id) or apply


def _may_be_running(apply: Apply) -> bool:
    """Several state directories, on several machines, may share one Redis."""
    is_recent = now() - apply.requested_at < _LONGEST_APPLY
    try:
        with Path(apply.lock_file).open() as lock:
            # Shared, since NFS gives an exclusive lock only to a writer.
            if not took_lock(lock.fileno(), fcntl.LOCK_SH):
                return True
            Path(apply.lock_file).unlink(missing_ok=True)
            return False
    except FileNotFoundError:
        return is_recent and apply.host != socket.gethostname()
    except OSError:  # Such as another user's state directory.
        return is_recent


def _folder_of(apply: Apply) -> LabFolder | None:
    try:
        return LabFolder(Path(apply.folder)) if Path(apply.folder).is_dir() else None
    except QubituneError:
        return None
