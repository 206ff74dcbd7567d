"""A watch and a check, as users see them."""

from typing import Any

from qubitune.model.chip import is_coupling
from qubitune.model.record import Record
from qubitune.model.session.report import counted
from qubitune.model.watch.truth import WatchTruth


class TargetVerdict(Record):
    in_spec: bool
    reasons: tuple[str, ...] = ()
    defect: str | None = None
    """What calibration has failed to mend."""
    offsets: dict[str, float] = {}
    """How far probes put each value from the stored one, in its unit."""
    age_hours: float | None = None
    """Of the value that was longest ago measured or confirmed."""


class CheckReport(Record):
    chip_id: str
    simulated: bool
    chip_seconds: float = 0.0
    targets: dict[str, TargetVerdict] = {}

    @property
    def out_of_spec(self) -> dict[str, TargetVerdict]:
        return {target: each for target, each in self.targets.items() if not each.in_spec}

    def to_json(self) -> dict[str, Any]:
        return self.model_dump(mode="json")

    def __repr__(self) -> str:
        return f"{self._in_spec()}; the check took {self.chip_seconds:.1f} s of chip time"

    def __str__(self) -> str:
        return repr(self)

    def _in_spec(self) -> str:
        couplings = sum(map(is_coupling, self.targets))
        return (
            f"{self.chip_id}{' (simulated)' * self.simulated}: "
            f"{len(self.targets) - len(self.out_of_spec)} of "
            f"{counted(len(self.targets) - couplings, couplings)} in spec"
        )


class WatchReport(CheckReport):
    watch_id: str
    status: str
    hours: float
    """That it has watched."""
    hours_left: float
    share: float
    chip_share: float
    """Of those hours, the part in which any of its jobs held hardware."""
    probes: int
    measurements: int
    commits: int
    waits_for: str = ""
    truth: WatchTruth | None = None

    def __repr__(self) -> str:
        return (
            f"{self._in_spec()} after {self.hours:.3g} h; {self.probes} probes, "
            f"{self.measurements} measurements and {self.commits} commits "
            f"took {self.chip_share:.2%} of the time"
        )
