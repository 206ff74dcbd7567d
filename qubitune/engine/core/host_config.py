"""What every part needs to know about the lab that it serves."""

from pathlib import Path

from pydantic import Field

from qubitune.hardware.backend import Capabilities, joins
from qubitune.ledger.hardware_file import hardware_directory
from qubitune.ledger.storage import Storage
from qubitune.model.chip import Chip
from qubitune.model.record import Record


class HostConfig(Record):
    storage: Storage
    chip: Chip
    chip_revision: int
    hardware_id: str
    simulated: bool
    capabilities: Capabilities
    task_folders: tuple[str, ...] = ()
    time_scale: float | None = None
    """On a simulator, real seconds for each second of chip time."""
    hardware_directory: Path = Field(default_factory=hardware_directory)

    @property
    def joins(self) -> bool:
        return joins(self.chip, self.capabilities, self.simulated)

    @property
    def virtual_clock(self) -> bool:
        return self.simulated and self.time_scale is None and not self.capabilities.emulated
