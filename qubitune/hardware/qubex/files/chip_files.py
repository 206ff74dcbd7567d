"""A Qubex chip's parameter files, and what the lab has left to do once they have changed."""

from collections.abc import Collection, Iterable, Iterator
from pathlib import Path

from qubitune.hardware.lab_files.parameter_files import Values
from qubitune.hardware.qubex.files.configuring import moved_by
from qubitune.hardware.qubex.files.note import CENTRES, NOTED
from qubitune.hardware.qubex.files.note_places import EXPERIMENTS_OWN
from qubitune.hardware.qubex.files.params import QubexParams
from qubitune.hardware.qubex.folder import Folder
from qubitune.model.chip import directed, qubits_of
from qubitune.model.parameters import CR_REVERSED
from qubitune.model.two_qubit_gates import ZX90_KIND

_IN_NOTE = NOTED | {CR_REVERSED.name}


class ChipFiles(QubexParams):
    def __init__(self, lab: Folder, configuration_mode: str, folder: Path | None) -> None:
        """In `folder`, or else in the lab's own."""
        self._lab, self._mode, own = lab, configuration_mode, lab.parameters
        if folder is None or folder == own.folder:
            super().__init__(own.folder, lab.qubit_count, own.ids, own.named_note, own.home)
        else:
            super().__init__(folder, lab.qubit_count, own.ids)

    def withheld(self, values: Values) -> Iterator[tuple[str, list[str], str]]:
        """A QuEL-1's readout oscillator turns the IQ plane by the cable's unknown delay, and
        its drives' oscillators turn a gate's two tones against each other."""
        classified, gates = _having(values, CENTRES), _having(values, [CR_REVERSED.name])
        if self._lab.kind != "quel1" or not (classified or gates):
            return
        moved = moved_by(values, self, self._lab, self._mode)
        for target in gates:
            if directed(qubits_of(target), values[target]) in moved.crosses:
                reason = (
                    f"the new frequencies retune a channel of coupling {target}, which turns the "
                    "phases of its gate; configure, then run couplings and apply that"
                )
                yield target, list(ZX90_KIND.with_fidelity), reason
        for target in (each for each in classified if each in moved.readouts):
            reason = f"the state centres of qubit {target} do not hold after the next configure"
            yield target, list(CENTRES), reason

    def remarks(self, changed: Values) -> Iterator[str]:
        yield from self._on_notes(changed)
        yield from super().remarks(changed)
        drives, readouts, crosses = moved_by(changed, self, self._lab, self._mode)
        notes = (self._read_note(file, self._content(file)) for file in self.notes())
        if turned := {pair for note in notes for pair in note.crosses() if pair in crosses}:
            yield (
                "the new frequencies retune a channel of the noted gate of "
                f"{', '.join(sorted(pair.label(self._label_digits) for pair in turned))}, which "
                "turns its phases; configure, then run couplings"
            )
        if drives:
            yield (
                f"the new frequencies retune the drive of {_qubits(drives)}, and gates hold only "
                "for the setting that they were measured through; configure, then run tuneup"
            )
        if readouts:
            yield (
                f"the new frequencies retune the readout of {_qubits(readouts)}, which turns "
                "their state centres; configure, then run ReadoutClassification and apply it"
            )
        if stale := readouts | {*_having(changed, ("readout_frequency", "readout_amplitude"))}:
            yield (
                f"Qubex's pickled classifiers are for the earlier readout of {_qubits(stale)}; "
                "run its build_classifier"
            )

    def _on_notes(self, changed: Values) -> Iterator[str]:
        paths = [(self.folder / file).resolve() for file in self.notes()]
        new = [path for path in paths if not path.exists() and _having(changed, _IN_NOTE)]
        if self.named_note:
            for path in new:
                yield f"{path} is new; if your experiments open another note, correct `note`"
            return
        is_covered = any(path.parent.name == EXPERIMENTS_OWN for path in paths)
        if _having(changed, _IN_NOTE | {"control_amplitude"}) and not is_covered:
            own = f"{EXPERIMENTS_OWN}/{self.ids[-1]}.json"
            done = f"{paths[0]} was {'created' if new else 'written'}" if paths else ""
            yield (
                f"{done or 'no note was found'}, but an Experiment opens {own} under its working "
                f"directory; {'call its load_calib_note(), or ' if done else ''}name that file "
                "with the backend's `note` option and apply again"
            )
        driven = _having(changed, NOTED | {"qubit_frequency"}) if self.home else []
        if unrated := [target for target in driven if not self.notes_with_rate(target)]:
            yield (
                f"no note here has a Rabi rate for {_qubits(unrated)}, so control_amplitude is "
                "written only once the backend's `note` option names your experiments' note"
            )


def _having(values: Values, names: Collection[str]) -> list[str]:
    return [target for target, named in values.items() if named.keys() & names]


def _qubits(targets: Iterable[str]) -> str:
    rising = sorted(targets, key=int)
    return f"qubit{'s' * (len(rising) > 1)} {', '.join(rising)}"
