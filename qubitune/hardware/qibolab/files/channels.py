"""A qubit's plain numbers in `parameters.json`: its frequencies, its probe and its classifier."""

import math
from collections.abc import Mapping
from typing import Any

from qubitune.hardware.lab_files.json_text import Json, is_number, member
from qubitune.hardware.qibolab.controllers import controller_of
from qubitune.hardware.qibolab.files.physical import physical_only
from qubitune.hardware.qibolab.oscillators import Oscillators
from qubitune.hardware.qibolab.platforms import Lines, instrument_of

_EF = (1, 2)


class Channels:
    """`top` is the whole file, which `write` changes."""

    def __init__(self, top: Json, platform: Any, lines: Lines) -> None:
        self._configs, self._platform, self._lines = top["configs"], platform, lines
        readout = member(top, "native_gates", "single_qubit", str(lines.name)).get("MZ") or []
        probe = member(readout[0][1], "probe") if len(readout) == 1 else {}
        # Each with its object, its key, and our unit in the file's.
        places = {
            "qubit_frequency": (self._config(lines.drive), "frequency", 1e9),
            "readout_frequency": (self._config(lines.probe), "frequency", 1e9),
            "readout_amplitude": (probe, "amplitude", 1.0),
        }
        self._places = {name: at for name, at in places.items() if is_number(at[0].get(at[1]))}
        # Our classifier is for the lab's own readout only if we could play that.
        if probe and (acquisition := self._config(lines.acquisition)):
            # Qibolab turns a shot forwards by its angle, and we turn it back by ours.
            self._places["readout_angle"] = acquisition, "iq_angle", -1.0
            self._places["readout_threshold"] = acquisition, "threshold", 1.0

    def names(self) -> list[str]:
        return list(self._places)

    def values(self) -> dict[str, float]:
        places = self._places.items()
        values = {
            n: held[key] / unit for n, (held, key, unit) in places if is_number(held.get(key))
        }
        angle_rad, threshold = (
            values.pop("readout_angle", None),
            values.pop("readout_threshold", None),
        )
        if angle_rad is not None and threshold is not None and (angle_rad or threshold):
            angle_rad = angle_rad if abs(angle_rad) <= math.tau else angle_rad % math.tau
            values |= {"readout_angle": angle_rad, "readout_threshold": threshold}
        return values

    def estimates(self) -> dict[str, float]:
        extra = self._platform.qubits[self._lines.name].drive_extra.get(_EF)
        low_hz, high_hz = (self._config(c).get("frequency") for c in (extra, self._lines.drive))
        return (
            physical_only({"anharmonicity": (low_hz - high_hz) / 1e9}) if low_hz and high_hz else {}
        )

    def write(self, values: Mapping[str, float]) -> None:
        """Raises ValueError for a frequency that the lab could not play."""
        before = self.values()
        for name, (held, key, unit) in self._places.items():
            if name not in values or math.isclose(
                values[name], before.get(name, math.nan), rel_tol=1e-12
            ):
                continue
            if key != "frequency":
                held[key] = values[name] * unit
                continue
            shift_hz = round(values[name] * unit, 0) - held[key]
            moved = self._at_qubit_frequency() if name == "qubit_frequency" else [self._lines.probe]
            for channel in moved:
                self._config(channel)["frequency"] += shift_hz
            self._reach(moved)

    def _at_qubit_frequency(self) -> list[str | None]:
        """Its drive, its higher transitions, and the others' cross-resonance drives on it."""
        name, found = self._lines.name, [self._lines.drive]
        for owner, qubit in self._platform.qubits.items():
            for key, channel in qubit.drive_extra.items():
                is_transition = isinstance(key, tuple) and abs(key[0] - key[1]) == 1
                if key == name or (owner == name and is_transition):
                    found.append(channel)
        return [each for each in dict.fromkeys(found) if self._config(each).get("frequency")]

    def _reach(self, channels: list[str | None]) -> None:
        """Moves the first one's oscillator if it must and may, to where it was for measuring."""
        oscillators = Oscillators(self._platform, controller_of(instrument_of(self._platform)))
        for channel in channels:
            if channel is None or (name := oscillators.of.get(channel)) is None:
                continue
            oscillator, ghz = self._config(name), self._config(channel)["frequency"] / 1e9
            if abs(ghz - oscillator["frequency"] / 1e9) <= oscillators.reach_ghz:
                continue
            is_shared = any(lo == name and c not in channels for c, lo in oscillators.of.items())
            low_ghz, high_ghz = oscillators.retuned_band(channel)
            if is_shared or channel != channels[0] or not low_ghz <= ghz <= high_ghz:
                raise ValueError(
                    f"{channel} would be at {ghz:.4f} GHz, over {oscillators.reach_ghz:g} GHz from "
                    f"its {'shared ' * is_shared}oscillator {name} at "
                    f"{oscillator['frequency'] / 1e9:.4f} GHz; move the oscillator and calibrate "
                    "again, or leave this qubit out with --targets"
                )
            oscillator["frequency"] = round(oscillators.setting_ghz(channel, ghz, ghz) * 1e9, 0)

    def _config(self, name: str | None) -> Json:
        return member(self._configs, name or "")
