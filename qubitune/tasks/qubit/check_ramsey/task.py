"""Measures the qubit's frequency and T2*.

Sequence: π/2, a swept wait, and π/2 at four phases (`designs.py`).
Model: `exp(-(t/T2*)^n) · cos(2π · detuning · t + phase)` (`fringes.py`).
Accepted if: one frequency fits and leads every other, a second line is ruled out
    (`second_line.py`), and the errors are under 8 kHz and 3.1 %.
"""

import math
from collections.abc import Generator
from dataclasses import replace

from qubitune.hardware.program import Program, Readings
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.tasks.qubit.check_ramsey.designs import close_design, search_design, search_passes
from qubitune.tasks.qubit.check_ramsey.fringes import Fringes, measure_fringes
from qubitune.tasks.routines import lifetime, settings
from qubitune.tasks.routines.ladder import CLEAR_MARGIN
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS, misfit, odds
from qubitune.tasks.routines.refinement import Window, agrees, average, pooled, shortfall
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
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
        settings.target_r2(0.0),
        *lifetime.RUN_PARAMETERS,
    ),
    typical_chip_seconds=2.6,
    typical_rounds=2.5,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

# Enough for a usual qubit to need one search.
_SHOTS = 40
# One sigma, below the 12 kHz that a commit allows.
_FREQUENCY_ERROR_GHZ = 8e-6
# Longer delays add little to the frequency once it is known to 8 kHz.
_FREQUENCY_SEARCH_NS = 12e3
# Fringes that die sooner hardly outlast the two pulses.
_SHORTEST_T2_STAR_NS = 150.0
# Beyond this the pulses were far off resonance, so the search is repeated at the new frequency.
_MOST_STEP_GHZ = 0.003
# In chi-squared. A pair of lines that so low a noise still hides cannot be told from one.
_ONE_LINE_LEAD = 12.0
_LEAST_USEFUL_NOISE = 0.045
# Of one shot at each sign, over the fringes' height. It is near 1 for a rested qubit.
_FAINT_NOISE = 1.6
# In the logarithm of T2*. A round this near its guess tells as much as one on it.
_WELL_PLACED = 0.1
# What a well-placed close round reaches: in the logarithm of T2*, and in turns over T2*.
_T2_STAR_ERROR_PER_NOISE = 0.6
_CYCLES_ERROR_PER_NOISE = 0.4


def measure(context: Context) -> Rounds:
    return _Ramsey(context).measure()


class _Ramsey:
    """Searches for the fringes, then holds on to them until the results are precise."""

    def __init__(self, context: Context) -> None:
        shots = _SHOTS // search_passes(context)
        self.context, self.budget = context, ShotBudget(context, shots, rest_lifetimes=1.9)
        self.wants_t2_star = not context.run_parameters["frequency_only"]
        self.is_fixed = settings.fixed_sweep(context) is not None
        self.target_r2 = settings.number(context, "target_r2") or 0.0
        self.may_be_unrested = "t1" not in context.inputs
        self.frequency_ghz = context.inputs["qubit_frequency"]
        hints = {"t2_star": 1.0, "t2_echo": 0.6, "t1": 0.6}
        self.longest_ns = 1.6 * lifetime.in_ns(lifetime.first_window(context, hints).guess)
        if not self.wants_t2_star:
            self.longest_ns = min(self.longest_ns, _FREQUENCY_SEARCH_NS)
        self.ending = Finding("TOO_NOISY", "No round could be read.")

    def measure(self) -> Rounds:
        # A jump in frequency spoils the rounds after it, and a second search finds it.
        for _ in range(2):
            if not (found := (yield from self.search())):
                break
            needs_more = self.frequency_shortfall(found) or found.fit.r2 < self.target_r2
            if not (self.is_fixed or self.wants_t2_star or needs_more):
                return self.success(found, found.t2_star)
            if finding := (yield from self.hold(found)):
                return finding
            self.budget.start_over()
        return self.ending

    def search(self) -> Generator[Program, Readings, Fringes | None]:
        budget, misfits = self.budget, 0
        for _ in budget.rounds():
            design = search_design(self.context, self.frequency_ghz, self.longest_ns)
            seen = yield from measure_fringes(self.context, budget, design, ways=(1, -1))
            t2_star_ns = math.exp(seen.t2_star.value)
            doubt, moved_ghz = _doubt(seen), seen.frequency_ghz.value - self.frequency_ghz
            self.ending = doubt or self.too_noisy(seen)
            if self.ending.status == "NO_FRINGES":
                goes_on, self.may_be_unrested = budget.retry_with_longer_rest(), False
            elif budget.allow_for(seen.data.residue) or self.rests_longer(seen):
                goes_on = True
            elif seen.margin > CLEAR_MARGIN and abs(moved_ghz) > _MOST_STEP_GHZ:
                reason = "Each round finds the qubit at another frequency."
                self.ending, goes_on = _finding(seen, "FRINGE_DRIFT", reason), True
                self.frequency_ghz += moved_ghz
            elif self.ending.status == "BEATING_PATTERN":
                goes_on = (misfits := misfits + 1) < 2
                budget.add_shots(2)
            elif doubt:
                goes_on = budget.add_shots(3)
            elif t2_star_ns < _SHORTEST_T2_STAR_NS:
                self.ending = _finding(
                    seen, "TOO_NOISY", f"The fringes die in {t2_star_ns:.0f} ns."
                )
                goes_on = False
            elif self.wants_t2_star and t2_star_ns > design.delays_ns.max():
                self.ending, goes_on = _outlasted(seen), True
                self.longest_ns = 1.6 * min(t2_star_ns, 3 * self.longest_ns)
            elif seen.one_line_lead < _ONE_LINE_LEAD and _noise(seen) > _LEAST_USEFUL_NOISE:
                reason = "The fringes are too faint to rule out a second line."
                self.ending = _finding(seen, "TOO_NOISY", reason)
                self.frequency_ghz = seen.frequency_ghz.value
                self.longest_ns = min(self.longest_ns, 4 * t2_star_ns)
                budget.rest_no_longer_than_needed(t2_star_ns)
                goes_on = budget.add_shots(1.3 * _ONE_LINE_LEAD / max(seen.one_line_lead, 5.0))
            else:
                return seen
            if not goes_on:
                break
        return None

    def hold(self, seen: Fringes) -> Generator[Program, Readings, Finding | None]:
        """None if the fringes are lost."""
        budget, rounds, misfits = self.budget, list[Fringes](), [misfit(seen.fit)]
        kept, frequencies = list[Estimate](), list[Estimate]()
        budget.rest_no_longer_than_needed(math.exp(seen.t2_star.value))
        guess = min(seen.t2_star.value, math.log(self.longest_ns))
        self.plan_shots(self.first_hold_shots(seen, lifetime.in_ns(guess)))
        for _ in budget.rounds():
            # The better the drive is tuned, the less of the fringes' height is lost to their phase.
            frequencies = pooled(frequencies, seen.frequency_ghz)
            self.frequency_ghz = average(frequencies).value
            design = close_design(self.context, self.frequency_ghz, lifetime.in_ns(guess))
            seen = yield from measure_fringes(self.context, budget, design, ways=(seen.way,))
            # A faint beat may stay under the limit in each round, but not in all together.
            misfits.append(max(misfit(seen.fit), -1.0))
            if doubt := _doubt(seen, sum(misfits) / math.sqrt(len(misfits))):
                self.ending = doubt
                return None
            self.ending, rested = self.too_noisy(seen), not budget.allow_for(seen.data.residue)
            window = Window(guess, wide=False)
            elsewhere = lifetime.better_window(
                self.context, window, design.delays_ns, seen.t2_star, rested
            )
            if elsewhere and self.wants_t2_star and not agrees(kept, seen.t2_star):
                if self.is_fixed and rested:
                    return _outlasted(seen)
                guess, kept = elsewhere.guess, []
                continue
            kept = pooled(kept, seen.t2_star)
            best, rounds = average(kept), [*rounds, seen][-len(kept) :]
            clearest = max(rounds, key=lambda each: each.fit.r2)
            if not (times := self.shortfall(seen, kept)):
                if self.tries_for_r2(clearest, seen):
                    continue
                return replace(self.success(seen, best), r2=clearest.fit.r2, traces=clearest.traces)
            if abs(best.value - guess) > _WELL_PLACED:
                # The next round is better placed, so each of its shots is worth more.
                gain = min(_T2_STAR_ERROR_PER_NOISE * _noise(seen) / seen.t2_star.error, 1.0) ** 2
                times = max(times * gain, self.frequency_shortfall(seen))
            guess = min(best.value, guess + 1)
            if not self.plan_shots(times):
                break
        return self.ending

    def plan_shots(self, times: float) -> bool:
        """Rounds are averaged for T2*, but the frequency needs all of its shots in one."""
        return self.budget.top_up(times) if self.wants_t2_star else self.budget.add_shots(times)

    def tries_for_r2(self, clearest: Fringes, last: Fringes) -> bool:
        """Once, since a shortfall that shots do not mend is for the gate to judge."""
        target, self.target_r2 = self.target_r2, 0.0
        if not 0 < last.fit.r2 <= clearest.fit.r2 < target:
            return False
        return self.budget.add_shots(odds(target) / odds(last.fit.r2), margin=2.0)

    def rests_longer(self, search: Fringes) -> bool:
        """A search shows a residue poorly: as faint or uneven fringes. While T1 is unknown,
        either gets a long rest."""
        is_faint = _noise(search) * math.sqrt(min(self.budget.shots, _SHOTS)) > _FAINT_NOISE
        if self.may_be_unrested and (is_faint or self.ending.status == "BEATING_PATTERN"):
            self.may_be_unrested = False
            return self.budget.retry_with_longer_rest()
        return False

    def frequency_shortfall(self, seen: Fringes) -> float:
        """The frequency comes from the last round alone, since it may drift between rounds."""
        excess = seen.frequency_ghz.error * self.budget.precision / _FREQUENCY_ERROR_GHZ
        return 1.15 * excess**2 if excess > 1 else 0.0

    def shortfall(self, seen: Fringes, t2_stars: list[Estimate]) -> float:
        allowed = lifetime.ALLOWED_ERROR / self.budget.precision
        for_t2_star = shortfall(t2_stars, allowed) if self.wants_t2_star else 0.0
        return max(self.frequency_shortfall(seen), for_t2_star)

    def first_hold_shots(self, search: Fringes, t2_star_ns: float) -> float:
        """In units of the search's shots, from the noise that it met."""
        noise = _noise(search)
        for_frequency = _CYCLES_ERROR_PER_NOISE * noise / t2_star_ns / _FREQUENCY_ERROR_GHZ
        # Less than T2* needs: this round also places the next one.
        for_t2_star = 0.5 * _T2_STAR_ERROR_PER_NOISE * noise / lifetime.ALLOWED_ERROR
        for_t2_star *= self.wants_t2_star
        return (self.budget.precision * max(for_frequency, for_t2_star)) ** 2

    def too_noisy(self, seen: Fringes) -> Finding:
        reason = f"The frequency is known only to {seen.frequency_ghz.error * 1e6:.0f} kHz."
        if not self.frequency_shortfall(seen):
            reason = f"T2* is known only to {min(seen.t2_star.error, 1):.0%}."
        return _finding(seen, "TOO_NOISY", reason)

    def success(self, seen: Fringes, t2_star: Estimate) -> Finding:
        frequency = seen.frequency_ghz
        moved_mhz = (frequency.value - self.context.inputs["qubit_frequency"]) * 1e3
        values = {
            "qubit_frequency": frequency,
            "ramsey_frequency": Estimate(abs(moved_mhz), frequency.error * 1e3),
        }
        reason = f"The qubit is {moved_mhz:+.3f} MHz from the expected frequency"
        if self.wants_t2_star:
            values["t2_star"] = lifetime.in_us(t2_star)
            reason += f", and T2* is {values['t2_star'].value:.3g} us"
        return replace(_finding(seen, SUCCESS, reason + "."), values=values)


def _outlasted(seen: Fringes) -> Finding:
    reason = "The fringes do not fall through 1/e within the sweep, so T2* cannot be read."
    return _finding(seen, "TOO_NOISY", reason)


def _noise(seen: Fringes) -> float:
    """Of one setting, as a share of the fringes' height."""
    return float(seen.data.sigma.max()) / math.hypot(*seen.fit.coefficients)


def _doubt(seen: Fringes, joint_misfit: float = 0.0) -> Finding | None:
    """Why nothing can be taken from this round, if so."""
    if seen.data.strength < SIGNAL_SIGMAS:
        finding = _finding(seen, "NO_FRINGES", "No fringes stand out from the noise.")
        return replace(finding, reliability=FitReliability.NO_FIT)
    excess = max(misfit(seen.fit), joint_misfit, math.sqrt(max(-seen.one_line_lead, 0)) - 1)
    if excess > MISFIT_SIGMAS:
        reason = f"The fringes beat: a single frequency misses them by {excess:.0f} sigma."
        return _finding(seen, "BEATING_PATTERN", reason)
    if seen.margin < CLEAR_MARGIN:
        return _finding(seen, "TOO_NOISY", "Several frequencies fit the fringes equally well.")
    return None


def _finding(seen: Fringes, status: str, reason: str) -> Finding:
    metrics = {"signal_sigmas": seen.data.strength, "misfit_sigmas": misfit(seen.fit)}
    return Finding(status, reason, r2=seen.fit.r2, metrics=metrics, traces=seen.traces)


TASK = Task(SPEC, measure)
