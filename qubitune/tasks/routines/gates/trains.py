"""Trains of one pulse that amplify an error in its amplitude or in its beta."""

from dataclasses import replace

import numpy as np

from qubitune.hardware.program import Measure, Repeat, Sweep
from qubitune.tasks.routines.contrast import Contrast, both_ways
from qubitune.tasks.routines.ladder import Ladder, climb
from qubitune.tasks.routines.pulses import GatePulse
from qubitune.tasks.task import Estimate

# Of a quarter turn: just under the 45° at which the shortest train is ambiguous.
_WIDEST_TURN_ERROR_RAD = 0.7
# Several times a transmon's beta, so that the wrong sign is found too.
_WIDEST_BETA_ERROR_NS = 0.9
# A gate that tilts further errs by a tenth.
_WIDEST_TILT_RAD = 0.4


def half_of(pulse: GatePulse, quarter_turns: int) -> GatePulse:
    """A π/2 pulse of the same shape."""
    return replace(pulse, amplitude=pulse.amplitude / quarter_turns)


class AmplitudeTrains:
    """Turns the qubit by q quarters, then by one more either way: the contrast is sin(q·angle)."""

    def __init__(self, pulse: GatePulse, quarter_turns: int, longest: int) -> None:
        self._pulse, self._quarter_turns = pulse, quarter_turns
        rungs = 2 * np.round(np.geomspace(1, longest / 2 * 0.6, 7)).astype(np.int64)
        # Odd counts show the cosine of the error, even ones its sine, which the last points need.
        top = longest // 2 * 2 - np.array([3, 2])
        self._quarters = np.concatenate((np.add.outer(rungs, [-1, 0]).ravel(), top))
        self.settings = len(self._quarters)

    def sweep(self, measure: Measure) -> Sweep:
        setting, flip_rad = both_ways(self.settings)
        whole, odd = np.divmod(self._quarters[setting], self._quarter_turns)
        half = half_of(self._pulse, self._quarter_turns)
        first = (Repeat((half.play(),), odd),) if odd.any() else ()
        return Sweep((*first, Repeat((self._pulse.play(),), whole), half.play(flip_rad)), measure)

    def read(self, data: Contrast) -> tuple[Estimate, Ladder]:
        quarters = self._quarters.astype(float)
        found = climb(
            ("Amplitude trains", "quarter turns"),
            quarters,
            quarters * np.pi / 2,
            data,
            _WIDEST_TURN_ERROR_RAD,
        )
        angle_rad = np.pi / 2 + found.rate
        amplitude = self._pulse.amplitude * np.pi / 2 / angle_rad
        return Estimate(amplitude, amplitude * found.error / angle_rad), found


class BetaTrains:
    """Plays the pulse and its opposite n times. Any error in amplitude cancels, and any turn about
    Z adds up. Each rung has two betas, which should turn the qubit by ±45° from the middle one."""

    def __init__(
        self, pulse: GatePulse, quarter_turns: int, longest: int, extra_rungs: int
    ) -> None:
        self._pulse, self._quarter_turns = pulse, quarter_turns
        angle_rad, heights = quarter_turns * np.pi / 2, pulse.heights
        slice_ns = pulse.duration_ns / len(heights)
        rates = angle_rad * heights / pulse.area_ns
        # A turn about Z counts by how near the qubit is to the middle of its path.
        weights_ns = (
            2 * slice_ns * np.cos((np.cumsum(rates) - rates / 2) * slice_ns - angle_rad / 2)
        )
        self._rad_per_beta = float(weights_ns @ rates**2)
        self._exposure_ns = float(weights_ns.sum())
        self._height = np.sin(angle_rad / 2)

        most = longest / quarter_turns
        top = most * np.linspace(1.0, 0.65, 1 + extra_rungs)[::-1]
        rungs = np.round(np.append(np.geomspace(most / 48, most * 0.55, 6), top))
        # Two settings without a train go first, and fix the size and polarity of the signal.
        self._pairs = np.repeat(np.append(0, np.maximum(rungs, 1)), 2).astype(np.int64)
        self._offsets_rad = np.where(
            self._pairs > 0, np.resize([1, -1], len(self._pairs)) * np.pi / 4, 0.0
        )

    def sweep(self, measure: Measure) -> Sweep:
        setting, flip_rad = both_ways(len(self._pairs))
        offsets_ns = self._offsets_rad / np.maximum(self._pairs, 1) / self._rad_per_beta
        beta, pairs = self._pulse.beta + offsets_ns[setting], self._pairs[setting]
        half = half_of(self._pulse, self._quarter_turns)
        steps = (
            Repeat((half.play(np.pi / 2),), (pairs == 0).astype(np.int64)),
            Repeat((self._pulse.play(0.0, beta), self._pulse.play(np.pi, beta)), pairs),
            half.play(np.pi / 2 + flip_rad),
        )
        return Sweep(steps, measure)

    def read(self, data: Contrast, precession: Ladder) -> tuple[Estimate, Ladder]:
        """A detuning also turns the qubit about Z, so the measured `precession` is taken off."""
        pairs, trained = self._pairs.astype(float), self._pairs > 0
        heights = np.where(trained, self._height, 1.0)
        widest = _WIDEST_BETA_ERROR_NS * self._rad_per_beta
        # Which way beta turns the qubit depends on the backend's conventions.
        forwards, backwards = (
            climb(
                ("Beta trains", "pairs of pulses"),
                pairs,
                np.where(trained, way * self._offsets_rad, np.pi / 2),
                data,
                widest,
                heights,
            )
            for way in (1, -1)
        )
        lead = backwards.fit.rss - forwards.fit.rss
        way, found = (1, forwards) if lead > 0 else (-1, backwards)
        found = found._replace(margin=min(found.margin, abs(lead)))
        surplus_rad = found.rate - self._exposure_ns * precession.rate
        error_rad = np.hypot(found.error, self._exposure_ns * precession.error)
        beta = self._pulse.beta - way * surplus_rad / self._rad_per_beta
        return Estimate(beta, float(error_rad / self._rad_per_beta)), found


class TiltTrains:
    """A pulse without DRAG turns about an axis that its own Stark shift tilts towards Z. A turn by
    π and its opposite then add up to a turn about Y of four times the tilt."""

    def __init__(self, pulse: GatePulse, quarter_turns: int) -> None:
        self._pulse, self._quarter_turns = pulse, quarter_turns
        self._pairs = np.repeat([0, 1, 3, 8], 2)
        self._from_equator = np.resize([0, 1], len(self._pairs))

    def sweep(self, measure: Measure) -> Sweep:
        setting, flip_rad = both_ways(len(self._pairs))
        half, in_a_flip = half_of(self._pulse, self._quarter_turns), 2 // self._quarter_turns
        pair = (self._pulse.play(),) * in_a_flip + (self._pulse.play(np.pi),) * in_a_flip
        steps = (
            Repeat((half.play(np.pi / 2),), self._from_equator[setting]),
            Repeat(pair, self._pairs[setting]),
            half.play(np.pi / 2 + flip_rad),
        )
        return Sweep(steps, measure)

    def read(self, data: Contrast) -> tuple[float, Ladder]:
        """By what share the best amplitude lies below the one that turns by the gate's angle.

        A weaker pulse turns too little but tilts less. This share makes the sum least.
        """
        labels = "Tilt trains", "pairs of flips"
        phases_rad = self._from_equator * np.pi / 2
        found = climb(labels, self._pairs.astype(float), phases_rad, data, 4 * _WIDEST_TILT_RAD)
        per_tilt_squared = 4 / np.pi**2 if self._quarter_turns == 2 else 1 / np.pi + 8 / np.pi**2
        return per_tilt_squared * (found.rate / 4) ** 2, found
