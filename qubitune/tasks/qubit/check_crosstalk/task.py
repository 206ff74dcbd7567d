"""Bounds what each qubit on the same line, box or coupling does to this one.

Sequence: trains and flips of each mate, against quarter turns and echoes of the qubit (`turns.py`).
    Long echoes for mates that are not coupled (`stray_zz.py`).
    Then loud tones and flips of each mate on its readout line (`line.py`).
Model: a stray drive turns the qubit by a rate times the train's length, and an echo in which both
    flip keeps `cos(π·ZZ·t)`. Every value is the estimate plus 3 sigma.
Accepted if: the qubit's own echo and flip show. A mate that is not seen to flip is left out.
"""

from collections.abc import Mapping
from decimal import ROUND_UP
from decimal import Context as Decimals

from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, TaskSpec
from qubitune.model.values.dependence import AS_SURVEYED
from qubitune.tasks.qubit.check_crosstalk.line import measure_line
from qubitune.tasks.qubit.check_crosstalk.turns import measure_turns
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task

_NAMES = tuple(each.name for each in p.CROSSTALK)
_WORDS = "a stray drive of {:.2%}", "a ZZ of {:.2g} MHz", "a readout shift of {:.2%}"


def measure(context: Context) -> Rounds:
    if not context.mates:
        return Finding(SUCCESS, "No other granted qubit shares its line, a box or a coupling.")
    turns = yield from measure_turns(context)
    line = (yield from measure_line(context)) if turns.has_signal else None
    if line is None:
        reason = "The qubit's own pulses leave too little mark on the readout."
        return Finding("NO_SIGNAL", reason, reliability=FitReliability.NO_FIT, traces=turns.traces)
    bounds = turns.drive, turns.zz_mhz, line.shifts
    by_qubit = {
        parameter.name: {
            mate: _rounded_up(min(bound, parameter.maximum)) for mate, bound in each.items()
        }
        for parameter, each in zip(p.CROSSTALK, bounds, strict=True)
    }
    return Finding(
        SUCCESS,
        _reason(context, by_qubit),
        # With no mate judged, the worst is as large as it can be. It still replaces an old survey.
        {
            each.name: Estimate(max(by_qubit[each.name].values(), default=each.maximum), 0.0)
            for each in p.CROSSTALK
        },
        traces=turns.traces + line.traces,
        by_qubit=by_qubit,
    )


def _rounded_up(bound: float) -> float:
    """To three digits, since it has no error to show how many count."""
    return float(Decimals(prec=3, rounding=ROUND_UP).create_decimal(repr(float(bound))))


def _reason(context: Context, by_qubit: Mapping[str, Mapping[str, float]]) -> str:
    worst = [
        f"{words.format(bounds[mate])} from qubit {mate}"
        for words, bounds in zip(_WORDS, by_qubit.values(), strict=True)
        if bounds and bounds[mate := max(bounds, key=bounds.__getitem__)]
    ]
    reason = f"It has at most {', '.join(worst)}."
    unseen = [mate for mate in context.mates if any(mate not in by_qubit[n] for n in _NAMES)]
    if unseen:
        reason += f" Left out, since no flip of theirs showed: qubit {', '.join(unseen)}."
    return reason


_DRIVE = Input(parameter=p.CONTROL_AMPLITUDE)
# A mate that had not relaxed would hide its crosstalk, so the rest is not for a person to cut.
_SHOTS = [each for each in settings.SHOT_PARAMETERS if each.name != "interval"]

_TASK = Task(
    TaskSpec(
        name="CheckCrosstalk",
        inputs=(
            *AS_SURVEYED,
            _DRIVE,
            Input(parameter=p.ANHARMONICITY, required=False),
            settings.T1_HINT,
        ),
        mate_inputs=(
            settings.ANY_FREQUENCY,
            _DRIVE,
            *(Input(parameter=each, required=False) for each in p.GATE_FORMS["drag_hpi"]),
            Input(parameter=p.DRAG_HPI_BETA, required=False),
            *settings.READOUT_INPUTS,
            settings.T1_HINT,
        ),
        outputs=tuple(Output(parameter=each, optional=True) for each in p.CROSSTALK),
        run_parameters=(*_SHOTS, settings.RESTLESS),
        typical_chip_seconds=3.5,
        typical_rounds=4,
        max_chip_seconds=MAX_CHIP_SECONDS,
    ),
    measure,
)
TASK = naming_rounds(_TASK, "the mates' drives and flips, and then the readout line")
