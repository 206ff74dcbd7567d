"""A platform's files: Qibolab's `parameters.json`, and Qibocal's `calibration.json` if it has one.

Only what exists is replaced, and all else stays byte for byte.
"""

from collections.abc import Iterator, Mapping
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path
from typing import Any

from qubitune.hardware.json_text import Json, member, rewritten
from qubitune.hardware.parameter_files import Values
from qubitune.hardware.qibolab.files import calibration
from qubitune.hardware.qibolab.files.channels import Channels
from qubitune.hardware.qibolab.files.gates import Gates
from qubitune.hardware.qibolab.platforms import Lines
from qubitune.model.chip import Chip
from qubitune.model.documents import Document, read_limited
from qubitune.model.errors import BadInputError, Problem

FILE = "parameters.json"

# A platform may keep no lifetimes, and an emulated one may have no readout.
_FROM_DESIGN = ("t1", "t2_echo", "t2_star", "readout_frequency", "readout_amplitude")
# A gate's fidelity is published only where the lab plays that gate.
_BENCHMARKED = "drag_hpi_amplitude"


class PlatformFiles:
    """`folder` is None for a platform that has none."""

    def __init__(
        self, platform: Any, folder: Path | None, lines: Mapping[str, Lines], gates: str
    ) -> None:
        self._platform, self._folder, self._lines, self._gates = platform, folder, lines, gates

    @property
    def folder(self) -> Path:
        if self._folder is None:
            raise BadInputError("the dummy platform has no folder; name one with --folder")
        return self._folder

    def in_folder(self, folder: Path | None) -> "PlatformFiles":
        return PlatformFiles(self._platform, folder or self.folder, self._lines, self._gates)

    def files(self) -> list[str]:
        """The first is what the lab plays."""
        names = (FILE, calibration.FILE)
        return [name for name in names if self._folder and (self._folder / name).is_file()]

    def files_of(self, target: str, parameter: str) -> list[str]:
        if target not in self._lines or FILE not in self.files():
            return []
        with self._reading(FILE, target):
            channels, gates = self._parts(self._on_disk(FILE), target)
        names = {FILE: [*channels.names(), *gates.names()]}
        # A new entry would change the places of Qibocal's matrices.
        if (entry := self._entry(self._on_disk(calibration.FILE), target)) is not None:
            probe_ghz = channels.values().get("readout_frequency")
            names[calibration.FILE] = calibration.names_in(entry, probe_ghz)
            if _BENCHMARKED not in names[FILE]:
                names[calibration.FILE].remove("average_gate_fidelity")
        return [file for file, held in names.items() if parameter in held]

    def read(self, file: str, content: bytes) -> dict[str, dict[str, float]]:
        top = _parse(str(self.folder / file), content)
        if file == calibration.FILE:
            return {t: calibration.values_in(self._entry(top, t) or {}) for t in self._lines}
        values = {}
        for target in self._lines:
            with self._reading(file, target):
                channels, gates = self._parts(top, target)
                values[target] = channels.values() | gates.values()
        return values

    def edit(self, file: str, content: bytes, values: Values) -> bytes:
        top = _parse(str(self.folder / file), content)
        for target, named in values.items():
            with self._reading(file, target):
                if file == FILE:
                    for part in self._parts(top, target):
                        part.write(named)
                elif (entry := self._entry(top, target)) is not None:
                    channels = self._parts(self._on_disk(FILE), target)[0]
                    calibration.write(entry, named, channels.values().get("qubit_frequency"))
        return rewritten(content, top)

    def remarks(self, changed: Values) -> Iterator[str]:
        new_rx = [t for t, named in changed.items() if "drag_pi_amplitude" in named]
        if lacking := [target for target in new_rx if not self.files_of(target, _BENCHMARKED)]:
            yield (
                f"qubit {', '.join(lacking)} has no RX90 of one pulse, so Qibolab does not play "
                "the π/2 gate that is benchmarked, and rb_fidelity is left as it was; to have "
                f"both applied, give it an RX90 in {FILE}, such as its RX at half the amplitude"
            )

    def first_values(self) -> dict[str, dict[str, float]]:
        """What the platform holds as it was loaded, with estimates for what it lacks."""
        top, measured = (
            self._platform.parameters.model_dump(mode="json"),
            self._on_disk(calibration.FILE),
        )
        values = {}
        for target in self._lines:
            with self._reading(FILE, target):
                channels, gates = self._parts(top, target)
                values[target] = channels.estimates() | gates.estimates()
                values[target] |= calibration.values_in(self._entry(measured, target) or {})
                values[target] |= channels.values() | gates.values()
        return values

    def initial_values(self, chip: Chip) -> dict[str, dict[str, float]]:
        return {
            target: {n: v for n, v in chip.design_of(target).items() if n in _FROM_DESIGN} | own
            for target, own in self.first_values().items()
        }

    def _parts(self, top: Json, target: str) -> tuple[Channels, Gates]:
        lines = self._lines[target]
        natives = member(top, "native_gates", "single_qubit", str(lines.name))
        return Channels(top, self._platform, lines), Gates(natives, lines, self._gates == "drag")

    def _entry(self, top: Json, target: str) -> Json | None:
        entry = member(top, "single_qubits").get(str(self._lines[target].name))
        return entry if isinstance(entry, dict) else None

    def _on_disk(self, file: str) -> Json:
        """Shared, so not to be changed."""
        if file not in self.files():
            return {}
        return _parse_once(str(self.folder / file), read_limited(self.folder / file))

    @contextmanager
    def _reading(self, file: str, target: str) -> Iterator[None]:
        try:
            yield
        except (ValueError, TypeError, LookupError) as error:
            why = str(error) if type(error) is ValueError else ""
            why = why or f"Qibolab cannot read its gates: {' '.join(repr(error).split())}"
            place = str((self._folder or Path()) / file)
            raise BadInputError([Problem(place, f"qubit {target}: {why}")]) from None


def _parse(path: str, content: bytes) -> Json:
    top = Document.parse(path, content).data
    if not isinstance(top, dict):
        raise BadInputError([Problem(path, "must hold one JSON object")])
    if path.endswith(FILE) and not isinstance(top.get("configs"), dict):
        raise BadInputError([Problem(path, "has no `configs`, so it is not a platform's")])
    return top


_parse_once = lru_cache(maxsize=2)(_parse)
