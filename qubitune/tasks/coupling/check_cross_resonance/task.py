"""Finds the cross tone's direction, amplitude and phase, and the tone that cancels its crosstalk.

Sequence: the control in 0 or 1, both tones for a swept length, and the target read along X, Y and
    Z (`cross_resonance/tomography.py`).
Model: the target turns at the rates IX ± ZX, IY ± ZY and IZ ± ZZ, for the control's two states.
Accepted if: the model fits, the corrections settle with ZY, IX and IY near zero, and the gate would
    be shorter than 5 µs and than the qubits live.
"""

from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS
from qubitune.model.task_spec import Input, TaskSpec
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.cross_resonance import response as r
from qubitune.tasks.routines.cross_resonance.cancelling import (
    Cancelled,
    cancel_any,
    crosstalk_share,
)
from qubitune.tasks.routines.cross_resonance.decay import limit_phrase
from qubitune.tasks.routines.cross_resonance.direction import COUPLING_HINTS, Direction
from qubitune.tasks.routines.cross_resonance.drives import Drive, best, drives_of, measured_drive
from qubitune.tasks.routines.cross_resonance.tones import (
    UNVERIFIED_OUTPUTS,
    Tones,
    as_estimates,
    forbidden,
)
from qubitune.tasks.routines.pairs.coherence_limit import MAX_EXCESS
from qubitune.tasks.routines.pairs.pair import GATE_QUBIT_INPUTS, Pair
from qubitune.tasks.routines.pairs.rounds import leakage_phrase
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.task import Context, Finding, Rounds, Task

_FIRST_SHOTS = 32
# A stored amplitude may be gentle for a reason that the model cannot know, so it is kept unless
# its error should be this many times the least.
_KEPT_COST = 1.8
_TONES = (
    *(p.CR_REVERSED, p.CR_AMPLITUDE, p.CR_PHASE),
    *(p.CANCEL_AMPLITUDE, p.CANCEL_PHASE, p.ZX_ROTATION_RATE),
)

SPEC = TaskSpec(
    name="CheckCrossResonance",
    target="coupling",
    inputs=(*(Input(parameter=each, required=False) for each in _TONES), *COUPLING_HINTS),
    qubit_inputs=GATE_QUBIT_INPUTS,
    outputs=UNVERIFIED_OUTPUTS,
    run_parameters=(MAX_EXCESS, *settings.SHOT_PARAMETERS),
    typical_chip_seconds=1.8,
    typical_rounds=3.0,
    max_chip_seconds=MAX_CHIP_SECONDS,
)


def measure(context: Context) -> Rounds:
    pair = Pair(context)
    if finding := forbidden(pair):
        return finding
    drives, known = _drives(pair)
    found = yield from cancel_any(drives, pair.budget(_FIRST_SHOTS), known)
    return _success(found) if isinstance(found, Cancelled) else found


def _drives(pair: Pair) -> tuple[list[Drive], Tones | None]:
    """One for each direction, in the order to try them, and the first one's stored tones."""
    stored = pair.context.inputs
    drives = [best(drives_of(direction)) for direction in Direction.allowed(pair)]
    kept = [d for d in drives if d.direction.is_reversed == stored.get(p.CR_REVERSED.name)]
    drives.sort(key=lambda drive: (drive.is_hopeless, drive not in kept, drive.cost))
    if drives[0] in kept and all(stored.get(each.name) is not None for each in _TONES):
        known = Tones.stored(pair)
        direction, amplitude = known.direction, abs(known.cross)
        if known.zx_ghz and stored[p.CR_AMPLITUDE.name] <= direction.max_amplitude(
            direction.control
        ):
            drive = measured_drive(direction, amplitude, known.zx_ghz)
            if drive.cost < _KEPT_COST * drives[0].cost and known.cancel_fits:
                return [drive, *drives[1:]], known
    return drives, None


def _success(found: Cancelled) -> Finding:
    tones, seen, direction = found.tones, found.tomogram, found.tones.direction
    drive = measured_drive(direction, abs(tones.cross), tones.zx_ghz)
    gate = tones.plain_gate(drive.ramp_ns)
    zx_mhz = tones.zx_ghz * 1e3
    # The tomography may have had a stronger tone.
    error_mhz = zx_mhz * seen.errors[r.ZX] / abs(complex(*seen.unknowns[r.ZX : r.SHIFT_0]))
    sentences = (
        found.detour,
        f"With Q{direction.control} as the control, ZX is {zx_mhz:.2f} ± {error_mhz:.2f} MHz at "
        f"amplitude {drive.amplitude:.2f}, and crosstalk of {crosstalk_share(tones):.1%} is "
        f"cancelled. The gate will take about {gate.gate_ns:.0f} ns.",
        limit_phrase(direction, gate),
        leakage_phrase(seen.leakage, "a pulse"),
        drive.remark,
    )
    return Finding(
        SUCCESS,
        " ".join(filter(None, sentences)),
        as_estimates(tones.values(gate)),
        r2=seen.r2,
        metrics={"zx_rate_mhz": zx_mhz, "crosstalk": crosstalk_share(tones)},
        traces=seen.traces,
    )


TASK = Task(SPEC, measure)
