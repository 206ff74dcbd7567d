"""A shot's flux pulses as Qibolab's, with the lab's spectator pulses beside a coupling's."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import numpy as np

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.program import Channel, Play
from qubitune.hardware.qibolab.platforms import rate_ghz_of
from qubitune.hardware.qibolab.playing.lowering import Settings
from qubitune.hardware.qibolab.playing.waves import Train, Wave, Waves
from qubitune.hardware.qibolab.spectators import labs_cz, spectator_pulses
from qubitune.hardware.qibolab.wiring import Wiring
from qubitune.hardware.timeline import Timed
from qubitune.model.chip import is_coupling

_ROUNDING_NS = 1e-6


class FluxWaves:
    """Of one program."""

    def __init__(self, target: str, wiring: Wiring) -> None:
        self._target, self._wiring = target, wiring
        self._waves = cache(lambda lines: Waves(lines, wiring.controller))
        self._scaled, self._beside = cache(self._in_qibolabs_unit), cache(self._spectator_waves)

    def of(
        self, pulses: Mapping[Channel, Sequence[Timed]], settings: Settings, most_joined: int
    ) -> dict[str, Train]:
        trains = {}
        for channel, own in pulses.items():
            flux = self._wiring.flux_for(channel.qubit, self._target)
            lines = self._wiring.lines_for(channel, self._target)
            waves = self._waves(flux.as_lines(lines))
            scaled = [Timed(start_ns, self._scaled(play), 0.0) for start_ns, play, _ in own]
            trains[flux.channel] = waves.of(scaled, 0.0, most_joined)
        if pulses and is_coupling(self._target):
            spans_ns = _spans_ns(pulses, self._wiring.controller.shortest_ns)
            for start_ns, duration_ns in spans_ns:
                for name, wave in self._beside(duration_ns).items():
                    trains.setdefault(name, []).append((start_ns, wave))
            for duration_ns in {duration_ns for _, duration_ns in spans_ns}:
                self._check_levels(self._beside(duration_ns), settings)
        return trains

    def _in_qibolabs_unit(self, play: Play) -> Play:
        scale = self._wiring.flux_for(play.channel.qubit, self._target).pulse_scale
        return replace(play, amplitude=play.amplitude / scale, beta=0.0)

    def _spectator_waves(self, duration_ns: float) -> dict[str, Wave]:
        platform, names = self._wiring.platform, self._wiring.names_of(self._target)
        pulses = spectator_pulses(platform, labs_cz(platform, names), names, duration_ns)
        samples = {at: each.envelopes(rate_ghz_of(platform, at)) for at, each in pulses.items()}
        return {
            at: Wave(pulse, duration_ns, tuple(each.tobytes() for each in samples[at]))
            for at, pulse in pulses.items()
        }

    def _check_levels(self, waves: Mapping[str, Wave], settings: Settings) -> None:
        """The lab chose these pulses for its own biases, and the job may state others."""
        for qubit, flux in self._wiring.flux.items():
            if wave := waves.get(flux.channel):
                bias = settings.get(flux.channel, self._wiring.platform.config(flux.channel).offset)
                levels = bias + flux.pulse_scale * wave.pulse.i(flux.rate_ghz)
                low, high = flux.allowed
                if np.any(outside := (levels < low) | (levels > high)):
                    raise InstrumentError(
                        f"the lab's CZ takes its spectator {qubit} to a flux level of "
                        f"{levels[outside][0]:.4g}, outside the {low:g} to {high:g} of its line"
                    )


def _spans_ns(
    pulses: Mapping[Channel, Sequence[Timed]], shortest_ns: float
) -> list[tuple[float, float]]:
    """The start and length of each run of pulses that no delay parts."""
    spans: list[tuple[float, float]] = []
    timed = (each for own in pulses.values() for each in own)
    for start_ns, duration_ns in sorted((t.start_ns, float(t.pulse.duration_ns)) for t in timed):
        if spans and start_ns - sum(spans[-1]) < max(shortest_ns - _ROUNDING_NS, _ROUNDING_NS):
            first_ns, so_far_ns = spans.pop()
            spans.append((first_ns, max(so_far_ns, start_ns + duration_ns - first_ns)))
        else:
            spans.append((start_ns, duration_ns))
    return spans
