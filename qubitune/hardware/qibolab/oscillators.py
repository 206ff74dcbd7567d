"""What each channel reaches from its local oscillator, and where that goes to reach more."""

import math
from typing import Any

from qubitune.hardware.backend import Band
from qubitune.hardware.qibolab.controllers import Controller

# A moved oscillator serves this share of its band, since the gain falls towards the edges.
_USED_SHARE = 0.8
_BETWEEN_CARRIERS_STEP_GHZ = 0.05


class Oscillators:
    """A channel that has none, or a controller of unknown bandwidth, reaches any frequency."""

    def __init__(self, platform: Any, controller: Controller) -> None:
        self.reach_ghz, self._range_ghz = controller.bandwidth_ghz or 0.0, controller.oscillator_ghz
        named = {name: getattr(each, "lo", None) for name, each in platform.channels.items()}
        self.of: dict[str, str] = {name: lo for name, lo in named.items() if lo and self.reach_ghz}
        """Each channel's oscillator."""
        self.usual_ghz = {lo: float(platform.config(lo).frequency) / 1e9 for lo in self.of.values()}

    def usual_band(self, channel: str) -> Band:
        centre_ghz = self.usual_ghz[self.of[channel]]
        return centre_ghz - self.reach_ghz, centre_ghz + self.reach_ghz

    def retuned_band(self, channel: str) -> Band:
        low_ghz, high_ghz = self.usual_band(channel)
        lowest_ghz, highest_ghz = self._range_ghz
        return min(low_ghz, lowest_ghz + self.reach_ghz), max(
            high_ghz, highest_ghz - self.reach_ghz
        )

    def setting_ghz(self, channel: str, low_ghz: float, high_ghz: float) -> float:
        """For carriers in that range. One frequency always gets one setting, and so one gain."""
        usual_ghz = self.usual_ghz[self.of[channel]]
        if max(usual_ghz - low_ghz, high_ghz - usual_ghz) <= self.reach_ghz:
            return usual_ghz
        is_one = low_ghz == high_ghz
        step_ghz = 2 * _USED_SHARE * self.reach_ghz if is_one else _BETWEEN_CARRIERS_STEP_GHZ
        steps = math.floor(((low_ghz + high_ghz) / 2 - usual_ghz) / step_ghz + 0.5)
        return usual_ghz + steps * step_ghz
