"""Looks in one short job at what has moved since a qubit was tuned up.

Sequence: Ramsey rungs (`precession.py`), trains of each DRAG gate (`turns.py`), and shots with and
    without a flip (`relaxation.py`). Single shots are sorted by a threshold from the same job.
Model: each rung's phase is a rate times its length (`rungs.py`); a flip decays as `exp(-t/T1)`.
Accepted if: the pulses show in the readout, and the Ramsey rungs agree on a frequency within
    2 MHz. Any other value that the data does not fix is left out. A job that fails, leaves one
    out or allows an alias is followed by a thorough one, which decides.
"""

import math
from dataclasses import replace

import numpy as np

from qubitune.hardware.cost import pass_seconds
from qubitune.hardware.program import Program, Readings
from qubitune.model import parameters as p
from qubitune.model.crosstalk import PROBE_SENSITIVITY
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import READOUT_DURATION, Input, Output, RunParameter, TaskSpec
from qubitune.tasks.analysis.models import Array
from qubitune.tasks.qubit.check_drift.precession import RAD_PER_NS_PER_MHZ, REACH_MHZ, Precession
from qubitune.tasks.qubit.check_drift.relaxation import Relaxation
from qubitune.tasks.qubit.check_drift.rungs import PhaseRate, phasors_of
from qubitune.tasks.qubit.check_drift.turns import AmplitudeRungs
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.pulses import SQUARE_HPI_NS, GatePulse
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task

_QUARTER_TURNS = {"drag_hpi": 1, "drag_pi": 2}
_FORM = ("amplitude", "beta", "length")

SPEC = TaskSpec(
    name="CheckDrift",
    inputs=(
        settings.ANY_FREQUENCY,
        Input(parameter=p.CONTROL_AMPLITUDE),
        *settings.READOUT_INPUTS,
        *(
            Input(parameter=p.PARAMETERS[f"{gate}_{what}"], required=False)
            for gate in _QUARTER_TURNS
            for what in _FORM
        ),
        *(each for gate in _QUARTER_TURNS for each in settings.envelope_inputs(gate)),
        settings.T1_HINT,
        settings.T2_ECHO_HINT,
        settings.T2_STAR_HINT,
        Input(parameter=p.FREQUENCY_SCATTER, required=False),
        settings.T1_SCATTER_HINT,
    ),
    outputs=(
        Output(parameter=p.QUBIT_FREQUENCY, provisional=True),
        *(
            Output(parameter=each, provisional=True, optional=True)
            for each in (
                p.DRAG_HPI_AMPLITUDE,
                p.DRAG_PI_AMPLITUDE,
                p.T1,
                p.AVERAGE_READOUT_FIDELITY,
            )
        ),
    ),
    run_parameters=(
        RunParameter(
            name="thorough",
            kind="bool",
            description="Takes twice the time, for errors about 0.6 times as large.",
            default=False,
        ),
        RunParameter(
            name="traces",
            kind="bool",
            description="Stores the fitted traces of a success. A failure's are always stored.",
            default=True,
        ),
        READOUT_DURATION,
    ),
    typical_chip_seconds=0.35,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

# With the 0.2 s that a job takes to load, these make 0.35 s, and 0.65 s if thorough.
_PLAYING_SECONDS, _THOROUGH_SHOTS = 0.15, 3
# With fewer a rung cannot be told from its aliases, so a long T1 takes more time.
_LEAST_SHOTS = 16
# Near the most signal for the time, which is at 1.26, and with less left for the next shot.
_REST_LIFETIMES = 1.6
# A short T1 may have been stored during a drop, and be five times as long by now.
_LEAST_REST_NS = 50e3
_ASSUMED_T1_NS = 50e3
# Only probes of one timing can be joined. These suit any T1 from a tenth of the rest to all of it,
# and the fuller rest makes up for most shots that a short T1 would have had alone.
_JOINED_REST_NS, _JOINED_WAIT_SCALE_NS = 150e3, 60e3
# Their rungs differ by a few microseconds, which hardly changes what such a rest leaves.
_JOINED_SLACK_NS = 10e3
# All points together stand this many sigmas above the noise, which a dead qubit's never do.
_SIGNAL_SIGMAS = 4.5
# A qubit that is far off passes for a near one less often than once in exp(this).
_LEAST_LOG_ODDS = 3.0
# In sigmas. Rungs that are fainter may disagree through noise alone.
_CLEAR_RUNG = 2.5


def measure(context: Context) -> Rounds:
    probe = _Probe(context, bool(context.run_parameters["thorough"]))
    finding, is_sure = probe.read((yield probe.program))
    # A test strict enough to refuse every alias also refuses about one healthy qubit in 100.
    if not is_sure:
        probe = _Probe(context, is_thorough=True)
        finding, _ = probe.read((yield probe.program))
        reason = f"{finding.reason} It played 2 rounds: the first left a doubt."
        finding = replace(finding, reason=reason)
    is_plain = finding.status == SUCCESS and not context.run_parameters["traces"]
    return replace(finding, traces=()) if is_plain else finding


class _Probe:
    """A thorough one plays alone, so that no mate has a part in what it decides."""

    def __init__(self, context: Context, is_thorough: bool) -> None:
        self.context = context
        stored = [gate for gate in _QUARTER_TURNS if f"{gate}_amplitude" in context.inputs]
        pulses = {gate: GatePulse.stored(context, gate) for gate in stored}
        # Its trains also show that the flips are whole, so a square pulse has them too.
        half = pulses.get("drag_hpi") or _square_half(context)
        pulses = {"drag_hpi": half} | pulses
        self.turns = {
            gate: AmplitudeRungs(context, pulses[gate], _QUARTER_TURNS[gate]) for gate in pulses
        }
        self.precession = Precession(context, half)
        t1_ns = settings.lifetime_ns(context, "t1") or _ASSUMED_T1_NS
        joins = context.may_join and not is_thorough and t1_ns <= _JOINED_REST_NS
        rest_ns = _JOINED_REST_NS if joins else _REST_LIFETIMES * t1_ns
        rest_ns = round(max(rest_ns * settings.rest_factor(context), _LEAST_REST_NS), -2)
        wait_scale_ns = _JOINED_WAIT_SCALE_NS if joins else t1_ns
        self.relaxation = Relaxation(context, half, t1_ns, rest_ns, wait_scale_ns)

        reading = settings.readout(context)
        trains = (turns.sweep(reading) for turns in self.turns.values())
        sweeps = self.precession.sweep(reading), *trains, self.relaxation.sweep(reading)
        one_pass = Program(sweeps, 1, rest_ns, single_shot=True)
        if joins:
            self.program = replace(
                one_pass,
                shots=_LEAST_SHOTS,
                sensitivity=PROBE_SENSITIVITY,
                slack_ns=_JOINED_SLACK_NS,
            )
        else:
            passes = _PLAYING_SECONDS / pass_seconds(one_pass, context.capabilities)
            shots = max(int(passes), _LEAST_SHOTS) * (_THOROUGH_SHOTS if is_thorough else 1)
            self.program = replace(one_pass, shots=shots)

    def read(self, readings: Readings) -> tuple[Finding, bool]:
        """With whether it leaves nothing in doubt."""
        shots = readings[0].shape[-1]
        fringes, *trains, flips = polarisations = _polarisations(readings)
        relaxed = self.relaxation.read(flips, np.concatenate([fringes, *trains]), shots)
        if _sigmas_above_noise(np.concatenate(polarisations), shots) < _SIGNAL_SIGMAS:
            reason = "The pulses leave no mark on the readout."
            silent = Finding("NO_SIGNAL", reason, reliability=FitReliability.NO_FIT)
            return replace(silent, traces=(relaxed.trace,)), False
        gain = _gain([fringes, *trains], shots)
        detuning = self.precession.read(fringes, gain, shots)
        traces = [detuning.trace("Ramsey rungs", "delay (ns)")]
        if objection := _objection(detuning, gain * math.sqrt(2 * shots)):
            return replace(objection, traces=(*traces, relaxed.trace)), False

        is_sure = not detuning.may_be_an_alias
        off_mhz, error_mhz = np.divide(detuning.estimate, RAD_PER_NS_PER_MHZ).tolist()
        stored = self.context.inputs
        # What is stored of a qubit that scatters is its mean, which one job misses by that much.
        error_mhz = math.hypot(error_mhz, stored.get("frequency_scatter", 0.0))
        t1_us, t1_error = relaxed.t1_us
        t1 = Estimate(t1_us, math.hypot(t1_error, t1_us * stored.get("t1_scatter", 0.0)))
        values = {
            "qubit_frequency": Estimate(stored["qubit_frequency"] + off_mhz / 1e3, error_mhz / 1e3)
        }
        reason = f"The qubit has moved by {off_mhz * 1e3:+.0f} ± {error_mhz * 1e3:.0f} kHz."
        for (gate, turns), points in zip(self.turns.items(), trains, strict=True):
            name = "π" if turns.quarter_turns == 2 else "π/2"
            excess = turns.read(points, gain, shots)
            traces.append(excess.trace(f"Trains of {name} pulses", "quarter turns"))
            if not (amplitude := turns.amplitude(excess, detuning.estimate.value)):
                reason += f" The {name} pulse's trains show no amplitude near the stored one."
                is_sure = False
                continue
            is_sure &= not excess.may_be_an_alias
            if f"{gate}_amplitude" in stored:
                values[f"{gate}_amplitude"] = amplitude
                share = amplitude.value / turns.pulse.amplitude - 1
                reason += f" The {name} pulse needs {share:+.2%} of amplitude."
            if gate == "drag_hpi":
                values |= {"t1": t1, "average_readout_fidelity": relaxed.fidelity}
        traces.append(relaxed.trace)
        return Finding(SUCCESS, reason, values, relaxed.r2, traces=tuple(traces)), is_sure


def _square_half(context: Context) -> GatePulse:
    """Lengthened if `control_amplitude` is over the limit."""
    area_ns = context.inputs["control_amplitude"] * SQUARE_HPI_NS
    step_ns = context.capabilities.sample_period_ns
    least_ns = math.ceil(area_ns / context.max_amplitude / step_ns) * step_ns
    duration_ns = max(float(context.on_grid(SQUARE_HPI_NS)), least_ns)
    return GatePulse(context.inputs["qubit_frequency"], area_ns / duration_ns, duration_ns)


def _polarisations(readings: Readings) -> list[Array]:
    """Of each point: the share of its shots that read as ground, less the share as excited.

    The line's phase drifts, so no stored classifier is used. The rungs excite half of their shots,
    so their mean lies between the two states.
    """
    shots = np.concatenate(readings)
    shots = shots - shots[: -len(readings[-1])].mean()
    # The qubit stretches all shots along one axis, and moves the points' means along it.
    stretch = (shots**2).mean() + shots.shape[1] / 4 * (shots.mean(axis=1) ** 2).mean()
    means = np.sign((shots * np.exp(-0.5j * np.angle(stretch))).real).mean(axis=1)
    parts = np.split(means, np.cumsum([len(each) for each in readings[:-1]]))
    sign = math.copysign(1.0, Relaxation.ground_less_excited(parts[-1]))
    return [sign * part for part in parts]


def _sigmas_above_noise(polarisations: Array, shots: int) -> float:
    """Wilson and Hilferty's cube root makes a chi-squared normal."""
    spread = 2 / (9 * len(polarisations))
    return float(((shots * polarisations.var()) ** (1 / 3) - 1 + spread) / math.sqrt(spread))


def _gain(ladders: list[Array], shots: int) -> float:
    """The size of a phasor that has not faded, from the shorter half of each ladder."""
    short = np.concatenate([each[: len(each) // 2] for each in map(phasors_of, ladders)])
    return math.sqrt(max(float(np.mean(np.abs(short) ** 2)) - 1 / shots, 0.25 / shots))


def _objection(detuning: PhaseRate, rung_sigmas: float) -> Finding | None:
    off_mhz = detuning.estimate.value / RAD_PER_NS_PER_MHZ
    status = "FREQUENCY_MISMATCH"
    if detuning.log_odds >= _LEAST_LOG_ODDS:
        if abs(off_mhz) <= REACH_MHZ:
            return None
        reason = f"The qubit is over 2 MHz from its stored frequency, perhaps {off_mhz:+.1f} MHz."
    elif rung_sigmas > _CLEAR_RUNG:
        reason = "The fringes fit no single frequency within 2 MHz of the stored one."
    else:
        status = "TOO_NOISY"
        reason = "The fringes are too faint to follow. The drive, the readout or T1 has changed."
    return Finding(status, reason, reliability=FitReliability.UNRELIABLE)


TASK = Task(SPEC, measure)
