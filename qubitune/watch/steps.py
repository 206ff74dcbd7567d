"""Which task measures which stored values again, and which plan is tried if it keeps failing."""

from typing import NamedTuple

from qubitune.model import parameters as p
from qubitune.model.task_spec import RunValue
from qubitune.model.two_qubit_gates import CZ_KIND, ZX90_KIND, GateKind


class Step(NamedTuple):
    task: str
    parameters: tuple[str, ...]
    """It is run for the sake of these, and commits them."""
    recovery: str
    """A stage of `tuneup`, or the plan `couplings`."""
    run_parameters: dict[str, RunValue] = {}
    leaves: tuple[str, ...] = ()
    """Outputs that it does not commit."""
    is_basic: bool = False
    """Later steps would measure wrongly while this one is outstanding."""
    tries: int = 2
    """Failures in a row that call for the recovery."""


FREQUENCY, DRIVE = p.QUBIT_FREQUENCY.name, p.DRAG_PI_AMPLITUDE.name
COUPLINGS = "couplings"

PROBE = Step("CheckDrift", (), "gates", {"traces": False})
THOROUGH_PROBE = PROBE._replace(run_parameters={"thorough": True})


def _basic(task: str, *parameters: p.Parameter) -> Step:
    return Step(task, tuple(each.name for each in parameters), "gates", is_basic=True)


QUBIT_STEPS = (
    _basic("CheckRamsey", p.QUBIT_FREQUENCY)._replace(
        run_parameters={"frequency_only": True}, leaves=(p.T2_STAR.name, p.RAMSEY_FREQUENCY.name)
    ),
    # Before the gates, which hold again if it brings the frequency back.
    _basic("CheckSweetSpot", p.FLUX_BIAS)._replace(recovery="bias"),
    _basic("CheckRabi", p.CONTROL_AMPLITUDE)._replace(leaves=(p.RABI_FREQUENCY.name,)),
    _basic("CreateHPIPulse", p.HPI_AMPLITUDE),
    _basic("CreatePIPulse", p.PI_AMPLITUDE),
    _basic("CreateDRAGHPIPulse", p.DRAG_HPI_AMPLITUDE, p.DRAG_HPI_BETA),
    _basic("CreateDRAGPIPulse", p.DRAG_PI_AMPLITUDE, p.DRAG_PI_BETA),
    Step("CheckT1", (p.T1.name,), "relaxation"),
    Step(
        "RandomizedBenchmarking",
        (p.AVERAGE_GATE_FIDELITY.name,),
        "coherence",
        leaves=(p.DEPOLARIZING_RATE.name,),
    ),
    Step(
        "ReadoutClassification",
        (p.AVERAGE_READOUT_FIDELITY.name,),
        "readout",
        {"max_fidelity_drop": 0.015},
    ),
    Step("CheckT2Echo", (p.T2_ECHO.name,), "coherence"),
    Step(
        "CheckRamsey", (p.T2_STAR.name,), "coherence", leaves=(FREQUENCY, p.RAMSEY_FREQUENCY.name)
    ),
)
"""In the order in which one qubit's are taken."""


def _of_gate(kind: GateKind, bell_task: str) -> tuple[Step, ...]:
    return (
        # Its refusal is a finding, which a second try would only repeat.
        Step(f"Check{kind.title}", (kind.amplitude,), COUPLINGS, is_basic=True, tries=1),
        Step(f"{kind.title}InterleavedRandomizedBenchmarking", (kind.fidelity,), COUPLINGS),
        Step(bell_task, (p.BELL_STATE_FIDELITY.name,), COUPLINGS),
    )


STEPS_OF_GATE = {
    ZX90_KIND.title: _of_gate(ZX90_KIND, "CheckBellState"),
    CZ_KIND.title: _of_gate(CZ_KIND, "CheckCZBellState"),
}
COUPLING_STEPS = tuple(step for steps in STEPS_OF_GATE.values() for step in steps)

STEP_OF = {name: step for step in (*QUBIT_STEPS, *COUPLING_STEPS) for name in step.parameters}
RECOVERIES = {step.recovery for step in STEP_OF.values()}
RESTS_ON_T1 = (p.AVERAGE_GATE_FIDELITY.name, p.T2_ECHO.name, p.T2_STAR.name)


def key_of(step: Step) -> str:
    """Under which its cost and its setbacks are remembered. One task may serve two steps."""
    return step.parameters[0] if step.parameters else step.task
