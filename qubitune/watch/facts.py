"""All that the policy knows of one target."""

import math
from dataclasses import dataclass
from functools import cached_property

from qubitune.model import parameters as p
from qubitune.model.chip import is_coupling
from qubitune.model.two_qubit_gates import gate_kind
from qubitune.model.values.stored import Calibration
from qubitune.model.watch.memory import WatchMemory
from qubitune.model.watch.spec import Spec
from qubitune.watch.beliefs import SIGMAS
from qubitune.watch.drifting import DRIFTING, FOLLOWS_THE_DRIVE
from qubitune.watch.steps import DRIVE, FREQUENCY, STEP_OF

REPAIR_AT = 0.6
"""Of a limit. Beyond this, a repair costs less than the probes that it would take to go on."""
# A checked bias may be 72 kHz below the sweet spot, and 200 kHz is the limit.
_SWEET_SPOT_DOUBT_GHZ = 120e-6


def first_parameter(target: str, stored: Calibration) -> str:
    return gate_kind(stored.values).amplitude if is_coupling(target) else FREQUENCY


def is_calibrated(target: str, stored: Calibration) -> bool:
    """The watch keeps values right. To find them is a campaign's work."""
    first = stored.values.get(first_parameter(target, stored))
    return first is not None and first.origin != "imported"


@dataclass(frozen=True)
class Facts:
    target: str
    spec: Spec
    stored: Calibration
    memory: WatchMemory

    @property
    def is_calibrated(self) -> bool:
        return is_calibrated(self.target, self.stored)

    @cached_property
    def numbers(self) -> dict[str, float]:
        return self.stored.numbers

    @cached_property
    def watched(self) -> list[str]:
        """The lab's own values that no tune-up measures are left alone, as is a bias that a person
        chose."""

        def is_watched(name: str, origin: str) -> bool:
            if name == p.FLUX_BIAS.name:
                return origin == "measured"
            return origin != "imported" or name in p.DAILY

        values = self.stored.values
        return [n for n in STEP_OF if n in values and is_watched(n, values[n].origin)]

    @property
    def probed(self) -> list[str]:
        """A probe that leaves one of these out has found it far off."""
        return [name for name in self.watched if name in DRIFTING and DRIFTING[name].is_in_spec]

    def is_seen_after(self, at_s: float) -> bool:
        """Of a calibrated qubit: whether its frequency has been read since."""
        return self.memory.beliefs[FREQUENCY].at_s > at_s

    def limit(self, name: str) -> float:
        return DRIFTING[name].limit(self.spec, self.numbers)

    def followed(self, name: str) -> float:
        return DRIFTING[name].scaled(self.numbers[name])[0]

    def offset(self, name: str, part: float) -> float:
        """How far probes put the value from the stored one, if that is beyond both noise and
        this part of its limit. Else 0."""
        if (belief := self.memory.beliefs.get(name)) is None or name not in self.numbers:
            return 0.0
        offset = belief.mean - self.followed(name)
        least = max(part * self.limit(name), SIGMAS * math.sqrt(belief.variance))
        return offset if abs(offset) > least else 0.0

    def drive_move(self, name: str) -> float:
        """How far the drive has been corrected since `name` was measured, if that matters."""
        then, limit = self.memory.seen[name].drive, FOLLOWS_THE_DRIVE.get(name)
        if limit is None or then is None or DRIVE not in self.numbers:
            return 0.0
        move = math.log(self.numbers[DRIVE] / then)
        return move if abs(move) > REPAIR_AT * limit(self.spec) else 0.0

    def frequency_move(self, name: str) -> float:
        """How far the frequency has been corrected since a bias was checked, if that may mean
        that the flux has left the sweet spot."""
        if name != p.FLUX_BIAS.name or (then := self.memory.seen[name].frequency) is None:
            return 0.0
        move = self.numbers[FREQUENCY] - then
        return move if abs(move) > _SWEET_SPOT_DOUBT_GHZ else 0.0

    def confirmed_s(self, name: str) -> float:
        """When it was last measured, or seen to hold."""
        seen, beliefs = self.memory.seen, self.memory.beliefs
        # The drive's probes show that an amplitude has not moved, and not that it was ever right.
        follows = name in FOLLOWS_THE_DRIVE and self.stored.values[name].origin == "measured"
        witness = DRIVE if follows else name
        if witness in beliefs and DRIFTING[witness].is_in_spec:
            return max(seen[name].measured_s, beliefs[witness].at_s)
        kind = gate_kind(self.stored.values)
        if name == kind.amplitude and (benchmark := seen.get(kind.fidelity)):
            return max(seen[name].measured_s, benchmark.measured_s)
        return seen[name].measured_s

    def move_phrase(self, name: str, move: float) -> str:
        if name == FREQUENCY:
            return f"{move * 1e6:+.0f} kHz"
        if name in FOLLOWS_THE_DRIVE or DRIFTING[name].is_relative:
            return f"{math.expm1(move) * 100:+.3g} %"
        return f"{move:+.2g} {self.stored.values[name].unit}".strip()
