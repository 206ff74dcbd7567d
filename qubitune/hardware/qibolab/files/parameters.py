"""A platform's files: Qibolab's `parameters.json`, and Qibocal's `calibration.json` if it has one.

A CZ and a flux filter may be added. Else only what exists is replaced, and all other bytes stay.
"""

from collections.abc import Collection, Iterator, Sequence
from contextlib import contextmanager
from functools import lru_cache
from pathlib import Path

from qubitune.hardware.lab_files.json_text import Json, member, rewritten
from qubitune.hardware.lab_files.parameter_files import Values
from qubitune.hardware.qibolab.files import calibration, cz
from qubitune.hardware.qibolab.files.channels import Channels
from qubitune.hardware.qibolab.files.cz import NativeCZ
from qubitune.hardware.qibolab.files.flux import FluxConfig, FluxRow
from qubitune.hardware.qibolab.files.gates import Gates
from qubitune.hardware.qibolab.wiring import Wiring
from qubitune.model.chip import Chip, is_coupling, qubits_of, target_phrase, without_keyed
from qubitune.model.errors import BadInputError, Problem
from qubitune.model.parameters import FLUX_SETTING
from qubitune.model.reading.documents import Document, read_limited

FILE = "parameters.json"

# A platform may keep no lifetimes, and an emulated one may have no readout.
_FROM_DESIGN = ("t1", "t2_echo", "t2_star", "readout_frequency", "readout_amplitude")
# A gate's fidelity is published only where the lab plays that gate.
_BENCHMARKED = "drag_hpi_amplitude"


class PlatformFiles:
    """`folder` is None for a platform that has none."""

    def __init__(
        self, wiring: Wiring, folder: Path | None, gates: str, couplings: Sequence[str] = ()
    ) -> None:
        self._wiring, self._folder, self._gates = wiring, folder, gates
        self._platform, self._lines = wiring.platform, wiring.lines
        self._couplings = [each for each in couplings if wiring.flux.keys() & qubits_of(each)]

    @property
    def folder(self) -> Path:
        if self._folder is None:
            raise BadInputError("the dummy platform has no folder; name one with --folder")
        return self._folder

    def in_folder(self, folder: Path | None) -> "PlatformFiles":
        return PlatformFiles(self._wiring, folder or self.folder, self._gates, self._couplings)

    def files(self) -> list[str]:
        """The first is what the lab plays."""
        names = (FILE, calibration.FILE)
        return [name for name in names if self._folder and (self._folder / name).is_file()]

    def files_of(self, target: str, parameter: str) -> list[str]:
        if FILE not in self.files():
            return []
        measured = self._on_disk(calibration.FILE)
        if target in self._couplings:
            if parameter == calibration.CZ_FIDELITY and self._pair_entries(measured, target):
                return [calibration.FILE]
            return [FILE] if parameter in cz.NAMES else []
        if target not in self._lines:
            return []
        with self._reading(FILE, target):
            channels, _, flux = parts = self._parts(self._on_disk(FILE), target)
            names = {FILE: [name for part in parts for name in part.names()]}
        # A new entry would change the places of Qibocal's matrices.
        if (entry := self._entry(measured, target)) is not None:
            names[calibration.FILE] = calibration.names_in(entry, channels.values() | flux.values())
            with self._reading(calibration.FILE, target):
                names[calibration.FILE] += self._row(measured, target).names()
            if _BENCHMARKED not in names[FILE]:
                names[calibration.FILE].remove("average_gate_fidelity")
        return [file for file, held in names.items() if parameter in held]

    def read(self, file: str, content: bytes) -> dict[str, dict[str, float]]:
        top = _parse(str(self.folder / file), content)
        values = {}
        for target in (*self._lines, *self._couplings):
            with self._reading(file, target):
                values[target] = (self._played if file == FILE else self._measured)(top, target)
        return {t: own for t, own in values.items() if own or t in self._lines}

    def edit(self, file: str, content: bytes, values: Values) -> bytes:
        top = _parse(str(self.folder / file), content)
        for target, named in values.items():
            with self._reading(file, target):
                if is_coupling(target) and file == FILE:
                    NativeCZ(top, self._wiring, target).write(named)
                elif is_coupling(target):
                    calibration.write_pair(self._pair_entries(top, target), named)
                elif file == FILE:
                    for part in self._parts(top, target):
                        part.write(named)
                elif (entry := self._entry(top, target)) is not None:
                    channels = self._parts(self._on_disk(FILE), target)[0]
                    calibration.write(entry, named, channels.values().get("qubit_frequency"))
                    self._row(top, target).write(named)
        return rewritten(content, top)

    def left_alone(self, targets: Collection[str]) -> Iterator[str]:
        for target, gate in self._czs().items():
            if target in targets and (why := gate.objection()):
                yield (
                    f"the lab's CZ of coupling {target} is not imported, since {why}; it stays "
                    "until couplings has found one and that is applied"
                )

    def remarks(self, changed: Values) -> Iterator[str]:
        new_rx = [t for t, named in changed.items() if "drag_pi_amplitude" in named]
        if lacking := [target for target in new_rx if not self.files_of(target, _BENCHMARKED)]:
            yield (
                f"qubit {', '.join(lacking)} has no RX90 of one pulse, so Qibolab does not play "
                "the π/2 gate that is benchmarked, and rb_fidelity is left as it was; to have "
                f"both applied, give it an RX90 in {FILE}, such as its RX at half the amplitude"
            )
        yield from self._remarks_on_czs(changed)

    def _remarks_on_czs(self, changed: Values) -> Iterator[str]:
        for target, gate in self._czs().items():
            is_new = bool(changed.get(target, {}).keys() & cz.NAMES)
            if is_new and gate.objection():
                yield f"the lab's CZ of coupling {target} had another form, and is replaced"
            if is_new and (channels := gate.spectators()):
                yield (
                    f"the CZ of coupling {target} now pulses {', '.join(channels)} for as long as "
                    "its own flux pulse; a spectator's virtual Z is still that of the lab's length"
                )
            moved = (changed.get(qubit, {}).keys() & FLUX_SETTING for qubit in qubits_of(target))
            if not is_new and gate.objection() and any(moved):
                yield (
                    f"the lab's CZ of coupling {target} is for its qubits' earlier biases or "
                    "filters; run couplings, and apply that"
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
                channels, gates, _ = self._parts(top, target)
                values[target] = channels.estimates() | gates.estimates()
                values[target] |= without_keyed(self._measured(measured, target))
                values[target] |= self._played(top, target)
        for target in self._couplings:
            with self._reading(FILE, target):
                if gate := self._played(top, target):
                    values[target] = gate | self._measured(measured, target)
        return values

    def initial_values(self, chip: Chip) -> dict[str, dict[str, float]]:
        return {
            target: {n: v for n, v in chip.design_of(target).items() if n in _FROM_DESIGN} | own
            for target, own in self.first_values().items()
        }

    def _played(self, top: Json, target: str) -> dict[str, float]:
        if is_coupling(target):
            return NativeCZ(top, self._wiring, target).values()
        return {n: v for part in self._parts(top, target) for n, v in part.values().items()}

    def _measured(self, top: Json, target: str) -> dict[str, float]:
        if is_coupling(target):
            return calibration.pair_values(self._pair_entries(top, target))
        values = calibration.values_in(self._entry(top, target) or {}, target in self._wiring.flux)
        return values | self._row(top, target).values()

    def _parts(self, top: Json, target: str) -> tuple[Channels, Gates, FluxConfig]:
        lines = self._lines[target]
        natives = member(top, "native_gates", "single_qubit", str(lines.name))
        return (
            Channels(top, self._platform, lines),
            Gates(natives, lines, self._gates == "drag"),
            FluxConfig(top, self._wiring.flux.get(target)),
        )

    def _czs(self) -> dict[str, NativeCZ]:
        return {each: NativeCZ(self._on_disk(FILE), self._wiring, each) for each in self._couplings}

    def _row(self, top: Json, target: str) -> FluxRow:
        return FluxRow(top, target, self._lines, self._wiring.flux)

    def _pair_entries(self, top: Json, coupling: str) -> list[Json]:
        return calibration.pair_entries(top, self._wiring.names_of(coupling))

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
            raise BadInputError([Problem(place, f"{target_phrase(target)}: {why}")]) from None


def _parse(path: str, content: bytes) -> Json:
    top = Document.parse(path, content).data
    if not isinstance(top, dict):
        raise BadInputError([Problem(path, "must hold one JSON object")])
    if path.endswith(FILE) and not isinstance(top.get("configs"), dict):
        raise BadInputError([Problem(path, "has no `configs`, so it is not a platform's")])
    return top


_parse_once = lru_cache(maxsize=2)(_parse)
