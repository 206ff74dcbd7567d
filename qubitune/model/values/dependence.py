"""Which inputs a value holds for, and how far they may move.

A task states its own. A value that is imported or set by hand gets the usual ones.
"""

from collections.abc import Iterable, Mapping
from functools import cache
from typing import NamedTuple

from qubitune.model import parameters as p
from qubitune.model.chip import TargetKind, canonical_qubit, key_of
from qubitune.model.task_spec import ROUNDING, Input, TaskSpec


class Held(NamedTuple):
    """An input as it was, and how far it may move."""

    value: float
    tolerance: float

    @property
    def is_exact(self) -> bool:
        return self.tolerance <= ROUNDING * abs(self.value)

    def holds_at(self, value: float) -> bool:
        return abs(value - self.value) <= self.tolerance


EXACT_FREQUENCY = Input(parameter=p.QUBIT_FREQUENCY, tolerance=200e-6)
"""For a gate. Played this far off, one of 16 ns errs by 5e-5 more, which is all that it may."""
NEARBY_FREQUENCY = Input(parameter=p.QUBIT_FREQUENCY, tolerance=0.01)
"""For the drive's strength, where the detuning is fitted. It holds as far as the line's gain is
flat, and 1 dB of ripple in 100 MHz changes that by up to 2 % within 10 MHz."""
_EXACT_BIAS = 2e-4
EXACT_BIAS = Input(parameter=p.FLUX_BIAS, required=False, tolerance=_EXACT_BIAS)
"""For the qubit's frequency. 200 kHz below a sweet spot, with a period of 0.4, it is 50 kHz."""
NEARBY_BIAS = Input(parameter=p.FLUX_BIAS, required=False, tolerance=0.02)
"""For all else. From a sweet spot it moves the qubit by at most 40 MHz, and its resonator by a
small share of a linewidth. A gate also holds for its frequency, which is stricter."""
_MATE_BIAS_SLACK = 20.0
"""Times those tolerances, for a mate's bias: a few mates each pass on up to 3 % of theirs."""
AS_SURVEYED = (
    Input(parameter=p.QUBIT_FREQUENCY, tolerance=0.005),
    Input(parameter=p.READOUT_FREQUENCY, tolerance=0.002),
    Input(parameter=p.READOUT_AMPLITUDE, relative_tolerance=0.25),
    Input(parameter=p.DRAG_HPI_LENGTH, required=False, relative_tolerance=0.1),
)
"""For crosstalk, both to a qubit and from it. It grows as two lines near each other, with a tone's
power, and with the width of a gate's spectrum, which is about 40 MHz."""
EXACT_READOUT = (
    Input(parameter=p.READOUT_FREQUENCY, tolerance=20e-6),
    Input(parameter=p.READOUT_AMPLITUDE, relative_tolerance=0.005),
)
"""For a result that describes the readout itself. Behind 150 ns of cable, 20 kHz turns the clouds
by 1°. The amplitude scales them, but not the threshold."""
BENCHMARKED_GATE = (
    EXACT_FREQUENCY,
    Input(parameter=p.DRAG_HPI_AMPLITUDE, relative_tolerance=0.003),
    Input(parameter=p.DRAG_HPI_BETA, tolerance=0.03),
)
"""Beyond these, the gate's error changes by more than a benchmark resolves."""
ECHOED_GATE = (
    Input(parameter=p.QUBIT_FREQUENCY, tolerance=50e-6),
    Input(parameter=p.DRAG_PI_AMPLITUDE, relative_tolerance=0.005),
    Input(parameter=p.DRAG_PI_BETA, tolerance=0.05),
    *(Input(parameter=each, required=False, tolerance=0.0) for each in p.GATE_FORMS["drag_pi"]),
)
"""Of each qubit, for a coupling's gate, which plays at the target's frequency and holds the
control's π pulse. Each of these moves costs it about 1e-4."""
FOLLOWED_SLACK = {p.QUBIT_FREQUENCY.name: 10.0, p.DRAG_PI_AMPLITUDE.name: 4.0}
"""Times those tolerances, where the stored value has only kept up with the qubit. The gate then
stays on resonance and its echo stays right, so only the detuning and the tones' strength change."""
BENCHMARKED_ZX90 = tuple(Input(parameter=each, tolerance=0.0) for each in p.ZX90_SETTING)
"""For a result that describes a coupling's stored gate."""
_PULSED_BIAS = 1e-5
PULSED_GATE = (
    Input(parameter=p.QUBIT_FREQUENCY, tolerance=40e-6),
    Input(parameter=p.FLUX_BIAS, required=False, tolerance=_PULSED_BIAS),
    Input(parameter=p.FLUX_TAIL_AMPLITUDE, required=False, tolerance=1e-4),
    Input(parameter=p.FLUX_TAIL_TIME, required=False, relative_tolerance=0.005),
)
"""Of each qubit, for a CZ. Each of these moves costs it up to 1e-4. Where the gate holds the qubit,
its frequency moves by up to 20 GHz for a unit of bias, and the pulse turns it by over 100 rad."""
BENCHMARKED_CZ = tuple(Input(parameter=each, tolerance=0.0) for each in p.CZ_SETTING)
"""As `BENCHMARKED_ZX90`."""
_OF_THE_ZX90 = (p.OF_COUPLINGS - p.OF_THE_CZ) - {
    each.name for each in (*p.ZX90_SETTING, p.STATIC_ZZ, p.COUPLING_STRENGTH)
}


def with_bias(spec: TaskSpec) -> TaskSpec:
    """The task on a chip with flux lines, where it reads how each of its qubits' lines is set."""
    field = "qubit_inputs" if spec.target == "coupling" else "inputs"
    declared: tuple[Input, ...] = getattr(spec, field)
    bias = EXACT_BIAS if spec.output(p.QUBIT_FREQUENCY.name) else NEARBY_BIAS
    tail = (Input(parameter=each, required=False) for each in p.FLUX_TAIL if spec.moves_flux)
    inputs = {each.parameter.name: each for each in (bias, *tail, *declared)}
    of_mates = spec.mate_bias_tolerance
    if of_mates is None and (own := inputs[p.FLUX_BIAS.name].tolerance) is not None:
        of_mates = own * _MATE_BIAS_SLACK
    return spec.model_copy(update={field: tuple(inputs.values()), "mate_bias_tolerance": of_mates})


def inputs_read(spec: TaskSpec, target: str, used: Mapping[str, float]) -> dict[str, Input]:
    """A task's inputs on that target, and those biases of mates that are among the `used`."""
    return _mate_biases(spec.mate_bias_tolerance, used, spec.target) | spec.inputs_on(target)


def _mate_biases(
    tolerance: float | None, numbers: Mapping[str, float], kind: TargetKind
) -> dict[str, Input]:
    """A qubit with no bias of its own may be parked on a slope, where it has no slack."""
    if tolerance and kind == "qubit" and p.FLUX_BIAS.name not in numbers:
        tolerance /= _MATE_BIAS_SLACK
    bias = Input(parameter=p.FLUX_BIAS, required=False, tolerance=tolerance)
    return {key_of(qubit, p.FLUX_BIAS.name): bias for qubit in biased_in(numbers)}


def biased_in(keys: Iterable[str]) -> list[str]:
    """The qubits whose flux bias is among these keys."""
    return _qubits_with(p.FLUX_BIAS.name, keys)


def _qubits_with(name: str, keys: Iterable[str]) -> list[str]:
    ending = f".{name}"
    return [canonical_qubit(key.removesuffix(ending)) for key in keys if key.endswith(ending)]


def held(
    inputs: tuple[Input, ...] | Mapping[str, Input], numbers: Mapping[str, float]
) -> dict[str, Held]:
    """Those inputs that have a tolerance. A gate's form that is not stored is the usual one."""
    by_name = inputs if isinstance(inputs, Mapping) else {i.parameter.name: i for i in inputs}
    found = {}
    for name, each in by_name.items():
        value = numbers.get(name, each.parameter.usual)
        if value is not None and (allowed := each.allowed_move(value)) is not None:
            found[name] = Held(value, allowed)
    return found


def held_of_qubits(name: str, numbers: Mapping[str, float]) -> dict[str, Held]:
    """For a coupling's given value, among numbers that hold its qubits' under their keys, and
    the flux biases of their mates. Of a qubit's given values, its frequency holds for those."""
    if name == p.QUBIT_FREQUENCY.name:
        return held(_mate_biases(_EXACT_BIAS * _MATE_BIAS_SLACK, numbers, "qubit"), numbers)
    if name not in p.OF_COUPLINGS or name in (p.STATIC_ZZ.name, p.COUPLING_STRENGTH.name):
        return {}
    is_cz = name in p.OF_THE_CZ or p.CZ_AMPLITUDE.name in numbers
    inputs = _mate_biases(_PULSED_BIAS * _MATE_BIAS_SLACK, numbers, "coupling") if is_cz else {}
    # Only the coupling's own qubits come with their frequencies.
    for qubit in _qubits_with(p.QUBIT_FREQUENCY.name, numbers):
        inputs |= {key_of(qubit, each.parameter.name): each for each in PULSED_GATE if is_cz}
    for each in () if is_cz else ECHOED_GATE:
        inputs |= {key: each for key in numbers if key.endswith(f".{each.parameter.name}")}
    return held(inputs, numbers)


@cache
def form_inputs(name: str) -> tuple[Input, ...]:
    """A gate's amplitude and beta hold for one length and envelope; a cross tone, for one line."""
    if name == p.CR_AMPLITUDE.name:
        return (Input(parameter=p.CR_REVERSED, tolerance=0.0),)
    if name == p.CZ_LEAKAGE.name:
        return BENCHMARKED_CZ
    gate, _, part = name.rpartition("_")
    return _form(gate) if part in ("amplitude", "beta") else ()


@cache
def usual_inputs(name: str) -> tuple[Input, ...]:
    if form := form_inputs(name):
        return (EXACT_FREQUENCY, *form)
    if name == p.QUBIT_FREQUENCY.name:
        return (EXACT_BIAS,)
    if name == p.CONTROL_AMPLITUDE.name:
        return (NEARBY_FREQUENCY,)
    if any(name == each.name for each in p.CROSSTALK):
        return AS_SURVEYED
    if name in p.OF_THE_READOUT:
        return EXACT_READOUT
    if name in (p.BELL_STATE_FIDELITY.name, p.TWO_QUBIT_GATE_COHERENCE_LIMIT.name):
        return (*BENCHMARKED_ZX90, *BENCHMARKED_CZ)  # Whichever of them the coupling has.
    if name in _OF_THE_ZX90:
        return BENCHMARKED_ZX90
    if name in p.OF_THE_CZ:
        return () if p.PARAMETERS[name] in p.CZ_SETTING else BENCHMARKED_CZ
    if name in p.PARAMETERS and name.endswith(("gate_fidelity", "depolarizing_rate")):
        return (*BENCHMARKED_GATE, *_form("drag_hpi"))
    return ()


def _form(gate: str) -> tuple[Input, ...]:
    parts = p.GATE_FORMS.get(gate, ())
    return tuple(Input(parameter=each, required=False, tolerance=0.0) for each in parts)
