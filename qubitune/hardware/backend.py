"""What a backend must do, and how one is found.

A backend's constructor takes the chip, checks its options (raising `BadInputError`) and touches
no instrument, so that a plan can be validated anywhere. Only the device connects.

Failure contract: `InstrumentError` promises that nothing is still playing. Any other exception
leaves that in doubt, and the hardware is quarantined until an operator clears it.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.metadata import entry_points
from typing import Protocol, runtime_checkable

from qubitune.hardware.program import Program, Readings, Reconfigure
from qubitune.model.chip import Chip
from qubitune.model.errors import BadInputError, Problem, suggest


class InstrumentError(Exception):
    """The job failed, and the hardware is known to be idle."""


@dataclass(frozen=True)
class Capabilities:
    load_seconds: float = 0.2
    """What each job costs before its first shot."""
    overlapping_jobs: bool = False
    """False: `run` is called for one batch of compatible programs at a time."""


class Backend(Protocol):
    capabilities: Capabilities
    hardware_id: str
    """Names the instruments. Stored values belong to it, and one process at a time drives it."""

    def initial_values(self) -> dict[str, dict[str, float]]:
        """Each target's last known calibration, to start an empty store from."""


class Driver(Backend, Protocol):
    """A backend that plays programs in real time."""

    def connect(self) -> None: ...

    def run(self, programs: Mapping[str, Program]) -> Mapping[str, Readings]:
        """Plays each target's program, all at once."""

    def reconfigure(self, target: str, configuration: str) -> None: ...

    def close(self) -> None: ...


History = dict[str, float]
"""What a simulator remembers of one target. It starts empty; the device keeps it durably."""


@dataclass(frozen=True)
class Overlap:
    """Another job that was at the device during `share` of this one."""

    target: str
    job: Program | Reconfigure
    share: float


@runtime_checkable
class Simulator(Backend, Protocol):
    """A backend that computes its data, so that the device can run it on a virtual clock."""

    def simulate(
        self, target: str, program: Program, history: History, overlaps: Sequence[Overlap]
    ) -> Readings:
        """The data of one job. Updates `history` in place, also when it raises."""


def load_backend(chip: Chip) -> Driver | Simulator:
    installed = entry_points(group="qubitune.backends")
    name = chip.backend.name
    if name not in installed.names:
        message = f"no backend '{name}' is installed; {suggest(name, sorted(installed.names))}"
        raise BadInputError([Problem("backend.name", message)])
    backend: Driver | Simulator = installed[name].load()(chip)
    return backend
