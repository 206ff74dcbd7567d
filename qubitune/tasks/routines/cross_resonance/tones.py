"""The cross tone and the tone that cancels its crosstalk, and the gate's stored values."""

import cmath
import math
from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Play, peak_of
from qubitune.hardware.zx90 import ZX90, Values
from qubitune.model import parameters as p
from qubitune.model.chip import directed
from qubitune.model.statuses import FitReliability
from qubitune.model.task_spec import Input, Output
from qubitune.tasks.routines.cross_resonance.direction import Direction
from qubitune.tasks.routines.cross_resonance.response import SHIFT_0, STATIC_ZZ, Setting, expected
from qubitune.tasks.routines.cross_resonance.rotations import Array
from qubitune.tasks.routines.pairs.pair import Pair
from qubitune.tasks.task import Estimate, Finding

SETTING_INPUTS = tuple(Input(parameter=each) for each in p.ZX90_SETTING)
UNVERIFIED_OUTPUTS = tuple(Output(parameter=each, provisional=True) for each in p.ZX90_SETTING)
"""Only CheckZX90 gives a gate that may be committed."""
# It stands in for a stored rate of zero.
_LEAST_ZX_GHZ = 2e-5
MOST_CANCEL = 0.55
"""Of the target's amplitude limit. The rest is for the rotary tone, and compresses more."""
# Of the same limit, for both tones together. It leaves room to correct them.
_MOST_TONE = 0.9


class Tones(NamedTuple):
    direction: Direction
    cross: complex
    cancel: complex
    zx_ghz: float
    """On the flat top."""
    rotary_gains: tuple[float, ...] = (0.0, 0.0, 0.0)
    """As the response has them."""

    @classmethod
    def stored(cls, pair: Pair) -> "Tones":
        values = pair.context.inputs
        return cls(
            Direction(pair, *directed(pair.qubits, values)),
            cmath.rect(values["cr_amplitude"], values["cr_phase"]),
            cmath.rect(values["cancel_amplitude"], values["cancel_phase"]),
            values["zx_rotation_rate"] * values["cr_amplitude"],
        )

    @property
    def cancel_fits(self) -> bool:
        return abs(self.cancel) < 1.2 * MOST_CANCEL * self.direction.max_amplitude(
            self.direction.target
        )

    def unplayable(self, gate: ZX90 | None = None) -> Finding | None:
        """If the stored tones, or the whole stored gate, ask for more than the backend gives."""
        direction, context = self.direction, self.direction.pair.context
        played = gate or self.plain_gate(0.0)
        tones = [step for step in played.half() if isinstance(step, Play)]
        if any(peak_of(t) > direction.max_amplitude(str(t.channel.qubit)) for t in tones):
            reason = "A stored tone is over the amplitude limit."
        elif not math.isclose(context.on_grid(played.duration_ns), played.duration_ns):
            reason = f"The stored cr_duration of {played.duration_ns:g} ns is off the time grid."
        else:
            return None
        return Finding("UNPLAYABLE", reason, reliability=FitReliability.NO_FIT)

    def plain_gate(self, ramp_ns: float) -> ZX90:
        """With about the right angle, and no rotary tone."""
        length_ns = max(1 / (8 * max(self.zx_ghz, _LEAST_ZX_GHZ)), ramp_ns + 4)
        duration_ns = float(self.direction.pair.context.on_grid(length_ns + ramp_ns))
        return self.gate(Setting(cmath.phase(self.cross), self.cancel, 0.0, duration_ns, ramp_ns))

    def unknowns(self) -> tuple[Array, Array]:
        """Of the target's response, with one sigma of each, if these tones are about right."""
        direction, back = self.direction, abs(self.cross) / self.cross
        common_ghz = -self.cancel * direction.rabi_ghz_per_amplitude[direction.target]
        return expected(
            direction, abs(self.cross), common_ghz * back, self.zx_ghz * back, self.rotary_gains
        )

    def at(self, amplitude: float) -> "Tones":
        """As the model has them at another amplitude."""
        rabi, zx = map(float, self._growth(amplitude))
        cross = self.cross * amplitude / abs(self.cross)
        return self._replace(cross=cross, cancel=self.cancel * rabi, zx_ghz=self.zx_ghz * zx)

    def unknowns_at(self, unknowns: Array, amplitude: Array | float) -> Array:
        """Those of these tones, at other amplitudes."""
        rabi, zx = self._growth(amplitude)
        same = [np.ones_like(rabi)] * (unknowns.shape[-1] - STATIC_ZZ)
        growth = np.stack((rabi, rabi, zx, zx, rabi**2, rabi**2, *same), axis=-1)
        return np.asarray(unknowns * growth)

    def _growth(self, amplitude: Array | float) -> tuple[Array, Array]:
        """Of the control's Rabi rate and of the ZX, up to that amplitude."""
        direction = self.direction
        now_ghz, then_ghz = map(direction.control_rabi_ghz, (abs(self.cross), amplitude))
        return then_ghz / now_ghz, direction.zx_ghz(then_ghz) / direction.zx_ghz(now_ghz)

    def cancel_for(self, phase_rad: float) -> complex:
        """The crosstalk turns with the cross tone, and what cancels it must follow."""
        return self.cancel * cmath.rect(1, phase_rad - cmath.phase(self.cross))

    @property
    def crosstalk(self) -> complex:
        """The share of the control's drive that reaches the target by the lines, and not by the
        coupling. Its phase is against that drive's."""
        direction = self.direction
        rabi_ghz = direction.control_rabi_ghz(abs(self.cross))
        low, high = direction.passed_on_ghz(rabi_ghz)
        common_ghz = -self.cancel * direction.rabi_ghz_per_amplitude[direction.target]
        return complex(
            np.round((np.sign(low - high) * common_ghz - (low + high) / 2) / rabi_ghz, 3)
        )

    def corrected(self, unknowns: Array) -> "Tones":
        """For that response: with the ZX along X, and all else cancelled."""
        common_ghz, zx_ghz = (complex(each) for each in unknowns[:SHIFT_0].view(complex))
        direction, turned = self.direction, cmath.rect(1, -cmath.phase(zx_ghz))
        cancel = -common_ghz * turned / direction.rabi_ghz_per_amplitude[direction.target]
        return Tones(direction, abs(self.cross) * turned, cancel, abs(zx_ghz))

    def gate(self, setting: Setting) -> ZX90:
        direction = self.direction
        return ZX90(
            direction.control,
            direction.target,
            direction.frequency_ghz(direction.target),
            direction.echo,
            cmath.rect(abs(self.cross), float(setting.phase_rad)),
            setting.tone,
            setting.duration_ns,
            float(setting.ramp_ns),
            tone_beta=setting.tone_beta,
        )

    def values(self, gate: ZX90) -> Values:
        """Whatever the target's tone has along X beyond `cancel` is the rotary tone."""
        phase_rad = cmath.phase(complex(gate.cross))
        cancel = complex(self.cancel_for(phase_rad).real, complex(gate.tone).imag)
        return {
            "cr_reversed": float(self.direction.is_reversed),
            "cr_amplitude": abs(self.cross),
            "cr_phase": phase_rad,
            "cr_beta": float(gate.cross_beta),
            "cr_duration": float(gate.duration_ns),
            "cr_ramptime": gate.ramp_ns,
            "cancel_amplitude": abs(cancel),
            "cancel_phase": cmath.phase(cancel),
            "cancel_beta": float(gate.tone_beta),
            "rotary_amplitude": (complex(gate.tone) - cancel).real,
            "zx_rotation_rate": self.zx_ghz / abs(self.cross),
            "zx90_gate_time": float(gate.gate_ns),
        }


def most_tone(direction: Direction) -> float:
    return _MOST_TONE * direction.max_amplitude(direction.target)


def forbidden(pair: Pair, direction: Direction | None = None) -> Finding | None:
    """If that direction may not be played, or else if neither may."""
    controls = [each.control for each in Direction.allowed(pair)]
    if controls and (direction is None or direction.control in controls):
        return None
    who = f"Q{direction.control} may not" if direction else "Neither qubit may"
    reason = f"{who} be the control, by the chip's coupling_direction or the backend's bands."
    return Finding("NO_DIRECTION", reason, reliability=FitReliability.NO_FIT)


def as_estimates(values: Values) -> dict[str, Estimate]:
    """A setting is exact. How good it is shows in the gate's error."""
    return {each.name: Estimate(values[each.name], 0.0) for each in p.ZX90_SETTING}
