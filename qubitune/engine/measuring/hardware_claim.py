"""The device's hold on the instruments, and what it tells whoever drives them next."""

import asyncio
from collections.abc import Iterable, Mapping, Sequence

from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.runtime import own_incarnation
from qubitune.engine.core.wall_clock import now
from qubitune.engine.measuring.jobs import Job
from qubitune.ledger.hardware_file import HardwareFile, HardwareState
from qubitune.ledger.restrictions import CUT_OFF, DeviceRecord
from qubitune.model.errors import ConflictError

# A device that has just died may take a moment to let go.
_LOCK_TRIES, _LOCK_PAUSE_S = 20, 0.05


class HardwareClaim:
    def __init__(self, host_config: HostConfig) -> None:
        self._hardware_id, self._is_real = host_config.hardware_id, not host_config.simulated
        self._file, self._incarnation = _file_for(host_config), own_incarnation()
        self.quarantined: dict[str, str] = {}
        self.retuned: set[str] = set()
        self._playing: set[str] = set()

    async def take(self) -> None:
        for _ in range(_LOCK_TRIES):
            if self._file.try_lock():
                return
            await asyncio.sleep(_LOCK_PAUSE_S)
        raise ConflictError(f"another process is driving {self._hardware_id}")

    def release(self) -> None:
        self._file.unlock()

    def take_up(self, recorded: DeviceRecord) -> None:
        """The ledger's record counts too, since a state may come from another machine."""
        found = self._file.read()
        cut_off = dict.fromkeys(recorded.playing, CUT_OFF)
        self.quarantined = dict.fromkeys(found.playing, CUT_OFF)
        self.quarantined |= found.quarantines_with(cut_off, recorded.at)
        self.retuned = {*found.retuned, *recorded.retuned} & set(self.quarantined)
        self._cleared_at = dict(found.cleared_at)
        self._save()

    def begin(self, jobs: Sequence[Job]) -> None:
        self._playing |= {target for job in jobs for target in job.held}
        self.retuned |= {job.target for job in jobs if job.changes_settings}
        self._save()

    def end(self, jobs: Sequence[Job], quarantined: Mapping[str, str]) -> None:
        targets = {target for job in jobs for target in job.held}
        self.quarantined |= quarantined
        self._playing -= targets
        self.retuned -= targets - set(self.quarantined)
        # If a power cut loses a plain end, its qubits are only quarantined.
        self._save(synced=bool(quarantined))

    def clear(self, targets: Iterable[str]) -> None:
        for target in self.quarantined.keys() & targets:
            del self.quarantined[target]
            self.retuned.discard(target)
            self._cleared_at[target] = now()
        self._save()

    def _save(self, synced: bool = True) -> None:
        """A simulator's jobs end with its process; an instrument's may still be playing."""
        if self._is_real:
            state = HardwareState(
                playing=tuple(self._playing),
                quarantined=self.quarantined,
                retuned=tuple(self.retuned),
                cleared_at=self._cleared_at,
            )
            with self._incarnation.fatal_if_unsure():
                self._file.write(state, synced)


def _file_for(host_config: HostConfig) -> HardwareFile:
    """A simulated chip is shared only by those who share its ledger."""
    storage, hardware_id = host_config.storage, host_config.hardware_id
    if not host_config.simulated:
        return HardwareFile(host_config.hardware_directory, hardware_id)
    if storage.redis_url:
        return HardwareFile(host_config.hardware_directory, f"{hardware_id} {storage.redis_url}")
    return HardwareFile(storage.directory, hardware_id)
