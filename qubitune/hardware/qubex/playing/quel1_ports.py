"""A QuEL-1 port's oscillators, and moving them for one upload.

Only the numerical oscillators move. The analogue one may be shared with another port.
"""

from collections.abc import Callable, Sequence
from contextlib import ExitStack
from dataclasses import dataclass
from functools import partial
from typing import Any, Self

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.qubex.bands import NCO_STEP_GHZ, NYQUIST_GHZ
from qubitune.hardware.qubex.playing.boxes import tile_ghz

_MOST_TILE_STEPS = 16


@dataclass(frozen=True)
class Oscillators:
    """As the box had them when it was connected or configured."""

    box: str
    port: Any
    sign: int
    """-1 for a lower sideband, which mirrors all frequencies."""
    lo_hz: float
    cnco_hz: float
    fnco_hz: tuple[float, ...]
    reach_ghz: float = NYQUIST_GHZ
    """Beyond this, a frequency needs a moved oscillator."""

    @classmethod
    def of(cls, system: Any, port: Any, sign: int | None = None) -> Self:
        """An input port has no sideband, and takes the `sign` of the output that feeds it."""
        dump = system.dump_port(port.box_id, port.number)
        units = dump.get("channels") or dump["runits"]
        fnco_hz = tuple(units[number]["fnco_freq"] for number in sorted(units))
        lo_hz = dump.get("lo_freq") or 0
        sign = sign or (-1 if lo_hz and dump.get("sideband") == "L" else 1)
        return cls(port.box_id, port.number, sign, lo_hz, dump["cnco_freq"], fnco_hz)

    def centre_ghz(self, unit: int = 0) -> float:
        return (self.lo_hz + self.sign * (self.cnco_hz + self.fnco_hz[unit])) * 1e-9

    def centre_for(self, frequency_ghz: float) -> float:
        usual_ghz = self.centre_ghz()
        if abs(frequency_ghz - usual_ghz) < self.reach_ghz:
            return usual_ghz
        steps = min(int(2 * self.reach_ghz / NCO_STEP_GHZ), _MOST_TILE_STEPS)
        return tile_ghz(frequency_ghz, usual_ghz, steps * NCO_STEP_GHZ)

    def centres_for(self, carriers_ghz: set[float]) -> tuple[float, ...]:
        """Where its channels must stand to play these at once, the lab's own setting first."""
        usual_ghz, tiles = self.centre_ghz(), set(map(self.centre_for, carriers_ghz))
        if len(tiles) <= len(self.fnco_hz):
            return tuple(sorted(tiles, key=lambda ghz: abs(ghz - usual_ghz)))
        low_ghz, high_ghz = min(carriers_ghz), max(carriers_ghz)
        steps = round(((low_ghz + high_ghz) / 2 - usual_ghz) / NCO_STEP_GHZ)
        middle_ghz = usual_ghz + steps * NCO_STEP_GHZ
        if not all(abs(ghz - middle_ghz) < NYQUIST_GHZ for ghz in carriers_ghz):
            raise InstrumentError(
                f"port {self.port} of {self.box} has too few channels to play {low_ghz:.3f} and "
                f"{high_ghz:.3f} GHz in one shot"
            )
        return (middle_ghz,)

    def move_output(self, box: Any, centres_ghz: Sequence[float], undo: ExitStack) -> None:
        totals_hz = [self.sign * (round(ghz * 1e9) - self.lo_hz) for ghz in centres_ghz]
        cnco_hz = (min(totals_hz) + max(totals_hz)) / 2
        _set(partial(box.config_port, self.port), "cnco_freq", cnco_hz, self.cnco_hz, undo)
        for channel, total_hz in enumerate(totals_hz):
            configure = partial(box.config_channel, self.port, channel)
            _set(configure, "fnco_freq", total_hz - cnco_hz, self.fnco_hz[channel], undo)

    def move_input(self, box: Any, by_ghz: float, undo: ExitStack) -> None:
        cnco_hz = self.cnco_hz + self.sign * round(by_ghz * 1e9)
        _set(partial(box.config_port, self.port), "cnco_freq", cnco_hz, self.cnco_hz, undo)


def _set(configure: Callable[..., None], name: str, hz: float, was: float, undo: ExitStack) -> None:
    # First, since a call that fails may have had its effect.
    undo.callback(configure, **{name: was})
    configure(**{name: hz})
