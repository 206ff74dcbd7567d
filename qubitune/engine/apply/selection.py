"""Which committed values hold beside the rest of a lab's files, and what must go with them."""

from collections.abc import Callable, Iterator
from functools import cache
from typing import NamedTuple

from qubitune.engine.apply.file_memory import same
from qubitune.engine.records.commit_lookup import ValuesInForce
from qubitune.engine.records.lab_gates import reformed_gates
from qubitune.hardware.gate_forms import FORM_PARAMETERS, GATES, form_of
from qubitune.hardware.lab_files.parameter_files import ParameterFiles, Values, Withholding
from qubitune.hardware.zx90 import ECHO
from qubitune.ledger.values import ValueStore
from qubitune.model.chip import directed, key_of, qubits_of
from qubitune.model.errors import ConflictError
from qubitune.model.parameters import (
    FLUX_BIAS,
    FLUX_CROSSTALK,
    FLUX_PERIOD,
    FLUX_SETTING,
    FLUX_TAIL,
    OF_THE_READOUT,
    PARAMETERS,
    QUBIT_FREQUENCY,
    READOUT_AMPLITUDE,
    READOUT_FREQUENCY,
)
from qubitune.model.reading.documents import read_limited
from qubitune.model.two_qubit_gates import CZ_KIND, GATE_KINDS, GateKind
from qubitune.model.values.dependence import biased_in
from qubitune.model.values.stored import Calibration

_BIAS = FLUX_BIAS.name
_DRIVE_PULSES = ("control_amplitude", *(f"{gate}_" for gate in GATES))


class Selection(NamedTuple):
    values: Values
    left_out: tuple[str, ...]
    """The reasons."""


class _Misfit(NamedTuple):
    target: str
    names: list[str]
    reason: str


def select(
    in_force: ValuesInForce,
    files: ParameterFiles,
    own_readout_ns: Callable[[str], float],
    store: ValueStore,
    skips_misfits: bool,
) -> Selection:
    values = {t: _whole(named, in_force.stored[t]) for t, named in in_force.values.items()}
    comparison = _Comparison(in_force._replace(values=values), files, own_readout_ns)
    blocking = [each for target in values for each in comparison.detuned_pulses(target)]
    blocking += [each for target in values for each in comparison.reformed(target, store)]
    blocking += [each for target in values for each in comparison.unsound_gates(target)]
    # The lab's classifier still suits the lab's readout, so ours holds nothing else back.
    harmless = [each for target in values for each in comparison.other_readout(target)]
    harmless += [each for target in values for each in comparison.estimated(target)]
    if isinstance(files, Withholding):
        harmless += map(_Misfit._make, files.withheld(values))
    _drop(blocking + harmless, values)
    for target, named in values.items():
        named |= _envelopes(in_force.stored[target], files, target, named)
    # A bias that is dropped may be one that a mate's values hold for.
    while biased := [each for target in values for each in comparison.other_biases(target)]:
        _drop(biased, values)
        blocking += biased
    for target, named in values.items():
        values[target] = _with_shares(in_force.stored[target], files, target, named)
    # Last, since a gate rests on what is left of its qubits' values.
    gates = ((target, kind) for target in values for kind in GATE_KINDS)
    unsupported = [each for gate in gates for each in comparison.unsupported_gate(*gate, store)]
    _drop(unsupported, values)
    blocking += unsupported
    misfits = blocking + harmless
    if (blocking and not skips_misfits) or (misfits and not any(values.values())):
        raise ConflictError(misfits[0].reason)
    return Selection(values, (*in_force.outdated, *(each.reason for each in misfits)))


def _drop(misfits: list[_Misfit], values: dict[str, dict[str, float]]) -> None:
    for target, names, _ in misfits:
        values[target] = {name: v for name, v in values[target].items() if name not in names}


def _whole(named: dict[str, float], stored: Calibration) -> dict[str, float]:
    """A gate or a classifier is written whole, even if only one of its numbers is new.

    A sound amplitude holds for exactly the stored length, whatever has marked that.
    """
    settings = {PARAMETERS[name].setting for name in named if name in PARAMETERS}
    settings &= {*GATES, "classifier", FLUX_TAIL[0].setting}
    settings |= {
        kind.setting[0].setting for kind in GATE_KINDS if named.keys() & kind.with_fidelity
    }
    return named | {
        name: each.value
        for name, each in stored.values.items()
        if name in PARAMETERS and PARAMETERS[name].setting in settings
        if not each.suspect or name in FORM_PARAMETERS
    }


def _envelopes(
    stored: Calibration, files: ParameterFiles, target: str, named: dict[str, float]
) -> dict[str, float]:
    """An amplitude holds only for the envelope that it was measured with, so that goes too."""
    found: dict[str, float] = {}
    for gate in (gate for gate in GATES if f"{gate}_amplitude" in named):
        form = form_of(gate, stored.numbers)
        del form[f"{gate}_length"]
        found |= {name: value for name, value in form.items() if files.files_of(target, name)}
    return found


def _with_shares(
    stored: Calibration, files: ParameterFiles, target: str, named: dict[str, float]
) -> dict[str, float]:
    """In files that hold a matrix, each mate's share of flux takes the place of the largest."""
    name = FLUX_CROSSTALK.name
    by_qubit = stored.values[name].by_qubit if name in named else {}
    shares = {key_of(qubit, name): share for qubit, share in by_qubit.items()}
    if not (shares := {key: v for key, v in shares.items() if files.files_of(target, key)}):
        return named
    period = {n: v for n, v in stored.numbers.items() if n == FLUX_PERIOD.name}
    return {n: v for n, v in named.items() if n != name} | period | shares


class _Comparison:
    def __init__(
        self, in_force: ValuesInForce, files: ParameterFiles, own_readout_ns: Callable[[str], float]
    ) -> None:
        self._in_force, self._files, self._own_readout_ns = in_force, files, own_readout_ns
        self._existing = files.files()
        self._read = cache(self._values_in)

    def _values_in(self, file: str) -> Values:
        """An apply may be the one to create a file."""
        path = self._files.folder / file
        return self._files.read(file, read_limited(path)) if path.exists() else {}

    def detuned_pulses(self, target: str) -> Iterator[_Misfit]:
        if not (kept := self._kept(target, QUBIT_FREQUENCY.name)):
            return
        (file, file_ghz), stored = kept, self._in_force.stored[target].values
        for name in self._due(target, _DRIVE_PULSES):
            used = stored[name].holds_for.get(QUBIT_FREQUENCY.name)
            if used and name.endswith("amplitude") and not used.holds_at(file_ghz):
                reason = (
                    f"{name} of qubit {target} holds at {used.value:.6f} GHz, "
                    f"but {file} has {file_ghz:.6f} GHz; apply or measure that frequency too"
                )
                yield _Misfit(target, self._due(target, (name.removesuffix("amplitude"),)), reason)

    def unsound_gates(self, target: str) -> Iterator[_Misfit]:
        """A new length or beta must not reach the files without an amplitude that suits it."""
        stored = self._in_force.stored[target].values
        for gate in GATES:
            parts = (name for name in (f"{gate}_amplitude", f"{gate}_beta") if name in stored)
            doubted = next((name for name in parts if stored[name].suspect), None)
            if doubted and (names := self._due(target, (f"{gate}_",))):
                reason = (
                    f"{', '.join(names)} of qubit {target} goes only with {doubted}, "
                    f"which {stored[doubted].doubt}; calibrate that gate again"
                )
                yield _Misfit(target, names, reason)

    def other_biases(self, target: str) -> Iterator[_Misfit]:
        """A qubit's values go only with or onto the biases, its own and its mates', that they
        hold for."""
        stored = self._in_force.stored[target].values
        for name in self._due(target, ("",)) if _BIAS in stored else ():
            holds_for = stored[name].holds_for if name in stored else {}
            biases = {qubit: key_of(qubit, _BIAS) for qubit in biased_in(holds_for)}
            for qubit, key in (biases | {target: _BIAS}).items():
                for place, held in self._after(qubit, _BIAS) if key in holds_for else ():
                    if held is not None and not holds_for[key].holds_at(held):
                        reason = (
                            f"{name} of qubit {target} holds for a {_BIAS} of "
                            f"{holds_for[key].value:.9g} on qubit {qubit}, but {place} has "
                            f"{held:.9g}; apply that qubit's bias too, or import the lab's and "
                            "calibrate again"
                        )
                        # Its other values rest on that one.
                        yield _Misfit(target, self._due(target, ("",)), reason)
                        return

    def unsupported_gate(self, target: str, kind: GateKind, store: ValueStore) -> Iterator[_Misfit]:
        """A coupling's gate goes whole, with or onto what it holds for of its qubits' values."""
        if not self._due(target, kind.with_fidelity):
            return
        stored, names = self._in_force.stored[target], list(kind.with_fidelity)
        what = f"the gate of coupling {target}"
        for name in (each.name for each in kind.setting):
            if name not in self._in_force.values[target] and self._files.files_of(target, name):
                doubt = stored.values[name].doubt if name in stored.values else "is not stored"
                yield _Misfit(
                    target, names, f"{what} needs {name}, which {doubt}; calibrate it again"
                )
                return
        qubits = directed(qubits_of(target), stored.numbers)
        holds_for = stored.values[kind.amplitude].holds_for
        needs = [(qubit, QUBIT_FREQUENCY.name) for qubit in qubits]
        if kind is CZ_KIND:
            needs += [(qubit, name) for qubit in qubits for name in FLUX_SETTING]
            needs += [(mate, _BIAS) for mate in biased_in(holds_for) if mate not in qubits]
        else:
            needs += [(qubits[0], name) for name in ECHO]
        now = store.of({qubit for qubit, _ in needs})
        for qubit, name in needs:
            used, own = holds_for.get(key_of(qubit, name)), now[qubit].numbers.get(name)
            if (value := used.value if used else own) is None:
                continue
            for place, held in self._after(qubit, name):
                if held is None or not (used.holds_at(held) if used else same(held, value)):
                    reason = (
                        f"{what} holds for a {name} of {value:.9g} on qubit {qubit}, but {place} "
                        f"has {'none' if held is None else format(held, '.9g')}; apply that "
                        "qubit's values too, or import the lab's and calibrate the gate again"
                    )
                    yield _Misfit(target, names, reason)
                    return

    def other_readout(self, target: str) -> Iterator[_Misfit]:
        if not (names := self._due(target, tuple(OF_THE_READOUT))):
            return
        stored = self._in_force.stored[target].values[names[0]]
        what = f"the classification of qubit {target} holds for a"
        for name in (READOUT_FREQUENCY.name, READOUT_AMPLITUDE.name):
            place, held = self._kept(target, name) or ("", None)
            if (
                held is not None
                and (used := stored.holds_for.get(name))
                and not used.holds_at(held)
            ):
                reason = f"{what} {name} of {used.value:.7g}, but {place} has {held:.7g}"
                yield _Misfit(target, names, reason)
        own_ns = self._own_readout_ns(target)
        if (used_ns := stored.readout_duration or own_ns) != own_ns:
            reason = f"{what} readout of {used_ns} ns, but the lab's lasts {own_ns:g} ns"
            yield _Misfit(target, names, reason)

    def reformed(self, target: str, store: ValueStore) -> Iterator[_Misfit]:
        in_files: dict[str, float] = {}
        for name in self._due(target, tuple(f"{gate}_length" for gate in GATES)):
            held = self._read(self._files.files_of(target, name)[0]).get(target, {})
            gate = name.removesuffix("_length")
            in_files |= {part: held[part] for part in form_of(gate, {}) if part in held}
        for gate in reformed_gates(store, target, in_files):
            reason = (
                f"the lab's files give the {gate} gate of qubit {target} a new length or envelope "
                f"({in_files[f'{gate}_length']:g} ns); import it, and calibrate it again"
            )
            yield _Misfit(target, self._due(target, (f"{gate}_",)), reason)

    def estimated(self, target: str) -> Iterator[_Misfit]:
        """An amplitude that was read from a lab's pulse came with that pulse's envelope."""
        stored = self._in_force.stored[target].values
        for name in self._due(target, tuple(f"{gate}_amplitude" for gate in GATES)):
            gate = name.removesuffix("_amplitude")
            unknown = form_of(gate, {}).keys() - stored.keys()
            if stored[name].origin == "imported" and any(
                self._files.files_of(target, n) for n in unknown
            ):
                reason = (
                    f"{name} of qubit {target} is only an estimate from a pulse of another "
                    "shape, so that gate stays as it is; restore it from Git, or calibrate it"
                )
                yield _Misfit(target, self._due(target, (f"{gate}_",)), reason)

    def _due(self, target: str, prefixes: tuple[str, ...]) -> list[str]:
        """Those of these values that the apply would write."""
        named = self._in_force.values[target]
        return [n for n in named if n.startswith(prefixes) and self._files.files_of(target, n)]

    def _after(self, qubit: str, name: str) -> list[tuple[str, float | None]]:
        """What the lab will play once this apply is done, and from where. It may open any note."""
        homes = self._files.files_of(qubit, name)
        if homes and name in (named := self._in_force.values.get(qubit, {})):
            return [("this apply", named[name])]
        held = [(file, self._read(file).get(qubit, {}).get(name)) for file in homes]
        return held if name in ECHO else [each for each in held if each[1]][:1] or held[:1]

    def _kept(self, target: str, name: str) -> tuple[str, float] | None:
        """A value that the lab plays and this apply leaves alone, with its file."""
        homes = [file for file in self._files.files_of(target, name) if file in self._existing]
        if not homes or name in self._in_force.values[target]:
            return None
        held = self._read(homes[0]).get(target, {}).get(name)
        return None if held is None else (homes[0], held)
