"""Measures the qubit's frequency and T2*."""

import math
from dataclasses import replace

import numpy as np

from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.tasks import lifetime, settings
from qubitune.tasks.check_ramsey.fringes import Design, Fringes, measure_fringes
from qubitune.tasks.decay import LIFETIME_ERROR, agree, average, is_well_placed
from qubitune.tasks.effort import MAX_CHIP_SECONDS, Effort
from qubitune.tasks.ladder import CLEAR_MARGIN
from qubitune.tasks.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS, misfit
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task

SPEC = TaskSpec(
    name="CheckRamsey",
    inputs=(
        settings.ANY_FREQUENCY,
        Input(parameter=p.CONTROL_AMPLITUDE),
        *settings.READOUT_INPUTS,
        settings.T1_HINT,
        settings.T2_ECHO_HINT,
        settings.T2_STAR_HINT,
    ),
    outputs=(
        Output(parameter=p.QUBIT_FREQUENCY),
        Output(parameter=p.T2_STAR),
        Output(parameter=p.RAMSEY_FREQUENCY),
    ),
    run_parameters=(
        RunParameter(
            name="frequency_only",
            kind="bool",
            description="Leaves out T2*, which takes most of the time.",
            default=False,
        ),
        *lifetime.RUN_PARAMETERS,
    ),
    typical_chip_seconds=1.2,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

_FREQUENCY_ERROR_GHZ = 9e-6
_SEARCH_NS = 12e3
_LONGEST_NS = 5e6
_SHORTEST_T2_STAR_NS = 100.0
# Beyond this the pulses were far off resonance, so the search is repeated at the new frequency.
_MOST_STEP_GHZ = 0.003
# Delays in units of T2*. Neighbours are alike, so that what one leaves the next cancels.
_CLOSE = np.array([0.85, 1, 1.12, 1.3, 1.8, 1.2, 1.06, 0.93, 0.78, 0.55, 0.3, 0.02, 0, 0.01, 0.7])
_CLOSE_PHASE_RAD = np.radians(25)


def measure(context: Context) -> Rounds:
    effort = Effort(context, shots=24, rest_lifetimes=1.8)
    wants_t2_star = not context.run_parameters["frequency_only"]
    is_fixed = settings.fixed_sweep(context) is not None
    guess_ns = lifetime.first_plan(context, {"t2_star": 1.0, "t2_echo": 0.6, "t1": 0.6}).guess
    longest_ns = 1.5 * guess_ns if wants_t2_star else min(1.5 * guess_ns, _SEARCH_NS)
    design = _search(context, context.inputs["qubit_frequency"], longest_ns)
    ways: tuple[int, ...] = (1, -1)
    kept, misfits = list[Estimate](), 0.0
    for _ in effort.rounds():
        seen = yield from measure_fringes(context, effort, design, ways)
        doubt = _doubt(seen, design)
        rested = not effort.allow_for(seen.data.residue)
        frequency, t2_star = seen.frequency_ghz, seen.t2_star_ns
        if doubt:
            ending, ways, kept = doubt, (1, -1), []
            if doubt.status == "BEATING_PATTERN":
                # A jump between two rounds spoils only one that is not a search.
                if rested and (misfits := misfits + (1 if design.nudged else 0.5)) >= 2:
                    break
            elif design.nudged and rested and not _look_harder(effort, seen):
                break
            if not design.nudged:
                effort.start_over()
            design = _search(context, design.drive_ghz, longest_ns)
            continue
        if design.nudged and abs(frequency.value - design.drive_ghz) > _MOST_STEP_GHZ:
            ending = _finding(seen, "FRINGE_DRIFT", "Each round finds the qubit somewhere else.")
            design = _search(context, frequency.value, longest_ns)
            continue
        if t2_star.value + 2 * t2_star.error < _SHORTEST_T2_STAR_NS:
            return _finding(seen, "TOO_NOISY", f"The fringes die in {t2_star.value:.0f} ns.")

        if kept and not agree(t2_star, average(kept)):
            kept = []
        spanned = t2_star.value < design.delays_ns.max() and t2_star.error < 0.3 * t2_star.value
        placed = is_fixed or (not design.nudged and is_well_placed(t2_star.value, guess_ns))
        if spanned and placed and rested:
            kept.append(t2_star)
        best = average(kept) if kept else t2_star
        times = (frequency.error * effort.precision / _FREQUENCY_ERROR_GHZ) ** 2
        wanted = (effort.precision / LIFETIME_ERROR) ** 2
        missing = wanted - sum((value / error) ** 2 for value, error in kept)
        if times <= 1 and not (wants_t2_star and missing > 0):
            return _success(context, seen, best if wants_t2_star else None)

        reason = f"The frequency is known only to {frequency.error * 1e6:.0f} kHz."
        if times <= 1:
            reason = f"T2* is known only to {min(best.error / best.value, 1):.0%}."
        ending = _finding(seen, "TOO_NOISY", reason)
        guess_ns = min(best.value, 4 * design.delays_ns.max(), _LONGEST_NS)
        longest_ns, ways = 1.5 * guess_ns, (seen.way,)
        if wants_t2_star and not (spanned or is_fixed):
            design, ways = _search(context, frequency.value, longest_ns), (1, -1)
            if t2_star.value < design.delays_ns.max() / 4 and not effort.add_shots(2):
                break
            continue
        if design.nudged and not is_fixed:
            times = _close_round_cost(seen, guess_ns, wants_t2_star, effort.precision)
        elif wants_t2_star:
            times = max(times, (missing + 0.05 * wanted) * (t2_star.error / t2_star.value) ** 2)
        if not effort.add_shots(times, margin=1.1):
            break
        design = _close(frequency.value, guess_ns)
        if is_fixed:
            design, ways = _search(context, frequency.value, 0.0), (1, -1)
    return ending


def _search(context: Context, drive_ghz: float, longest_ns: float) -> Design:
    """Delays in a geometric series, which no detuning can alias."""
    delays_ns = settings.fixed_sweep(context)
    if delays_ns is None:
        longest_ns = min(max(longest_ns, 600.0), _LONGEST_NS)
        rungs = max(math.ceil(math.log(longest_ns / 20) / math.log(1.6)), 12)
        series_ns = np.geomspace(20, longest_ns, rungs)
        delays_ns = np.sort([0, *series_ns, *(longest_ns * np.array([0.47, 0.77]))])
    phases_rad = np.tile([0, np.pi / 2], (len(delays_ns), 1))
    return Design(drive_ghz, settings.on_grid(delays_ns), phases_rad, nudged=True)


def _close(drive_ghz: float, t2_star_ns: float) -> Design:
    """On resonance, with both phases near the top of the fringe, where its height shows."""
    phases_rad = np.tile([_CLOSE_PHASE_RAD, -_CLOSE_PHASE_RAD], (len(_CLOSE), 1))
    return Design(drive_ghz, settings.on_grid(t2_star_ns * _CLOSE), phases_rad, nudged=False)


def _close_round_cost(
    seen: Fringes, t2_star_ns: float, wants_t2_star: bool, precision: float
) -> float:
    """How many times the shots of the search a close round needs, from the noise seen."""
    noise = float(seen.data.sigma.max() / math.hypot(*seen.fit.coefficients))
    frequency = 0.36 * noise / t2_star_ns / _FREQUENCY_ERROR_GHZ
    t2_star = 0.5 * noise / LIFETIME_ERROR if wants_t2_star else 0.0
    return (precision * max(frequency, t2_star)) ** 2


def _look_harder(effort: Effort, seen: Fringes) -> bool:
    return effort.be_patient() if seen.data.strength < SIGNAL_SIGMAS else effort.add_shots(3)


def _doubt(seen: Fringes, design: Design) -> Finding | None:
    """Why nothing can be taken from this round, if so."""
    if seen.data.strength < SIGNAL_SIGMAS:
        finding = _finding(seen, "NO_FRINGES", "No fringes stand out from the noise.")
        return replace(finding, reliability=FitReliability.NO_FIT)
    if (excess := misfit(seen.fit)) > MISFIT_SIGMAS:
        reason = f"The fringes beat: one frequency misses them by {excess:.0f} sigma."
        return _finding(seen, "BEATING_PATTERN", reason)
    if seen.margin < CLEAR_MARGIN:
        return _finding(seen, "TOO_NOISY", "Several frequencies fit the fringes equally well.")
    return None


def _success(context: Context, seen: Fringes, t2_star_ns: Estimate | None) -> Finding:
    frequency = seen.frequency_ghz
    moved_mhz = (frequency.value - context.inputs["qubit_frequency"]) * 1e3
    values = {
        "qubit_frequency": frequency,
        "ramsey_frequency": Estimate(abs(moved_mhz), frequency.error * 1e3),
    }
    reason = f"The qubit is {moved_mhz:+.3f} MHz from its stored frequency"
    if t2_star_ns:
        values["t2_star"] = Estimate(t2_star_ns.value / 1e3, t2_star_ns.error / 1e3)
        reason += f", and T2* is {t2_star_ns.value / 1e3:.3g} us"
    return replace(_finding(seen, SUCCESS, reason + "."), values=values)


def _finding(seen: Fringes, status: str, reason: str) -> Finding:
    metrics = {"signal_sigmas": seen.data.strength, "misfit_sigmas": misfit(seen.fit)}
    return Finding(status, reason, r2=seen.fit.r2, metrics=metrics, traces=seen.traces)


TASK = Task(SPEC, measure)
