"""Measures the qubit's frequency and T2*.

Sequence: π/2, a swept wait, and π/2 at four phases (`designs.py`).
Model: `exp(-(t/T2*)^n) · cos(2π · detuning · t + phase)` (`fringes.py`), or the beat of two close
    lines (`beat.py`).
Accepted if: one frequency fits and leads every other, a distant second line is ruled out
    (`second_line.py`), and the means of enough jobs are known to 8 kHz and 2.9 % (`tally.py`).
"""

import math
from collections.abc import Generator
from dataclasses import replace

from qubitune.hardware.program import Program, Readings
from qubitune.model import parameters as p
from qubitune.model.crosstalk import Sensitivity
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.tasks.analysis import Quantity
from qubitune.tasks.qubit.check_ramsey.designs import (
    RamseyDesign,
    brisk_design,
    close_design,
    first_span_ns,
    search_design,
    search_passes,
    slope_design,
)
from qubitune.tasks.qubit.check_ramsey.fringes import Fringes, measure_fringes
from qubitune.tasks.qubit.check_ramsey.planning import likeliest_t2_star, shots_wanted
from qubitune.tasks.qubit.check_ramsey.second_line import CLEAR_LEAD
from qubitune.tasks.qubit.check_ramsey.tally import RamseyRounds
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.decays import lifetime
from qubitune.tasks.routines.decays.refinement import Window
from qubitune.tasks.routines.ladder import CLEAR_MARGIN
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS, misfit, odds
from qubitune.tasks.routines.scatter import Pool
from qubitune.tasks.routines.shot_budget import MAX_CHIP_SECONDS, ShotBudget
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Finding, Rounds, Task

SPEC = TaskSpec(
    name="CheckRamsey",
    inputs=(
        settings.ANY_FREQUENCY,
        Input(parameter=p.CONTROL_AMPLITUDE),
        *settings.READOUT_INPUTS,
        settings.T1_HINT,
        settings.T2_ECHO_HINT,
        settings.T2_STAR_HINT,
        settings.T1_SCATTER_HINT,
        Input(parameter=p.FREQUENCY_SCATTER, required=False),
    ),
    outputs=(
        Output(parameter=p.QUBIT_FREQUENCY),
        Output(parameter=p.T2_STAR),
        Output(parameter=p.RAMSEY_FREQUENCY),
        Output(parameter=p.FREQUENCY_SCATTER, optional=True),
        Output(parameter=p.PARITY_SPLITTING, optional=True),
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
    typical_chip_seconds=1.4,
    typical_rounds=3,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

# Enough for a usual qubit to need one search.
_SHOTS = 40
# Without rests, more cost little beside the loading, and nearly every qubit needs one search.
_RESTLESS_SHOTS = 100
# Fringes that die sooner hardly outlast the two pulses.
_SHORTEST_T2_STAR_NS = 150.0
# Beyond this the pulses were far off resonance, so the search is repeated at the new frequency.
_MOST_STEP_GHZ = 0.003
# A pair of lines that so low a noise still hides cannot be told from one.
_LEAST_USEFUL_NOISE = 0.045
# Of one shot at each sign, over the fringes' height. It is near 1 for a rested qubit.
_FAINT_NOISE = 1.6
# In the logarithm of T2*. A round this near its guess tells as much as one on it.
_WELL_PLACED = 0.1
# What a well-placed close round reaches in the logarithm of T2*, and a slope round in turns over
# T2*. A close round needs several times the shots for the same frequency.
_T2_STAR_ERROR_PER_NOISE = 0.6
_CYCLES_ERROR_PER_NOISE = 0.18
_SLOPE_ROUND_SHARE = 0.25
# In a noisier round, the right frequency would not always lead its rivals clearly.
_MOST_NOISE = 0.15
# Over a search's longest delay. A round that is misplaced costs no more than another search, unless
# it rests.
_RESTLESS_REACH = 1.5


def measure(context: Context) -> Rounds:
    return _Ramsey(context).measure()


class _Ramsey:
    """Searches for the fringes, then holds on to them until the results are precise."""

    def __init__(self, context: Context) -> None:
        shots = _SHOTS // search_passes(context)
        self.context, self.budget = (
            context,
            ShotBudget(context, shots, rest_lifetimes=1.9, sensitivity=Sensitivity.PHASE),
        )
        self.wants_t2_star = not context.run_parameters["frequency_only"]
        self.is_fixed = settings.has_fixed_sweep(context)
        self.target_r2 = settings.number(context, "target_r2") or 0.0
        self.may_be_unrested = "t1" not in context.inputs
        self.frequency_ghz = context.inputs["qubit_frequency"]
        hints = {"t2_star": 1.0, "t2_echo": 0.6, "t1": 0.6}
        guess_ns = lifetime.in_ns(lifetime.first_window(context, hints).guess)
        self.longest_ns = first_span_ns(context, 1.6 * guess_ns)
        self.budget.start_restless_with(_RESTLESS_SHOTS // search_passes(context))
        self.ending = Finding("TOO_NOISY", "No round could be read.")
        self.last_hold: Fringes | None = None

    def measure(self) -> Rounds:
        """A sweep that was given plays and is shown, even if the search ends the task."""
        finding = yield from self.search_and_hold()
        if not self.is_fixed or finding.status == SUCCESS:
            return finding
        if not (seen := self.last_hold):
            self.budget.start_over()
            design = close_design(self.context, self.frequency_ghz, self.longest_ns / 1.6)
            seen = yield from measure_fringes(self.context, self.budget, design, ways=(1,))
        if finding.traces is seen.traces:
            return finding
        reason = f"{finding.reason} That is from the search."
        return replace(finding, reason=reason, traces=(*seen.traces, *finding.traces))

    def search_and_hold(self) -> Rounds:
        # A jump in frequency spoils the rounds after it, and a second search finds it.
        for _ in range(2):
            if not (found := (yield from self.search())):
                break
            if finding := (yield from self.hold(found)):
                return finding
            self.budget.rest_again()
            self.budget.start_over()
        return self.ending

    def search(self) -> Generator[Program, Readings, Fringes | None]:
        budget, misfits = self.budget, 0
        for _ in budget.rounds():
            design = search_design(self.context, self.frequency_ghz, self.longest_ns)
            seen = yield from measure_fringes(self.context, budget, design, ways=(1, -1))
            t2_star_ns = math.exp(seen.t2_star.value)
            doubt, moved_ghz = _doubt(seen), seen.frequency_ghz.value - self.frequency_ghz
            self.ending = doubt or _finding(seen, "TOO_NOISY", "No round could be relied on.")
            if self.ending.status == "NO_FRINGES":
                goes_on, self.may_be_unrested = budget.retry_with_longer_rest(), False
            elif budget.allow_for(seen.data.residue) or self.rests_longer(seen):
                goes_on = True
            elif seen.margin > CLEAR_MARGIN and abs(moved_ghz) > _MOST_STEP_GHZ:
                self.ending, goes_on = _drifting(seen), True
                self.frequency_ghz += moved_ghz
            elif self.ending.status == "BEATING_PATTERN":
                goes_on = budget.rest_again() or (misfits := misfits + 1) < 2
                budget.add_shots(2)
            elif doubt:
                goes_on = budget.add_shots(3)
            elif t2_star_ns < _SHORTEST_T2_STAR_NS:
                self.ending = _finding(
                    seen, "TOO_NOISY", f"The fringes die in {t2_star_ns:.0f} ns."
                )
                goes_on = False
            elif self.wants_t2_star and self.outlasts(seen, design):
                self.ending, goes_on = _outlasted(seen), True
                self.longest_ns = 1.6 * min(t2_star_ns, 3 * self.longest_ns)
            elif seen.one_line_lead < CLEAR_LEAD and seen.noise > _LEAST_USEFUL_NOISE:
                times = 1.3 * CLEAR_LEAD / max(seen.one_line_lead, 5.0)
                times = min(times, (seen.noise / _LEAST_USEFUL_NOISE) ** 2)
                self.ending = _finding(seen, "TOO_NOISY", self.too_faint(seen, times))
                self.frequency_ghz = seen.frequency_ghz.value
                self.longest_ns = min(self.longest_ns, 3 * t2_star_ns)
                goes_on = budget.add_shots(times)
            else:
                return seen
            if not goes_on:
                break
        return None

    def hold(self, seen: Fringes) -> Generator[Program, Readings, Finding | None]:
        """None if the fringes are lost."""
        budget, tally = self.budget, RamseyRounds(self.context, self.budget, seen)
        if tally.is_settled and not self.is_fixed and seen.fit.r2 >= self.target_r2:
            return _success(tally)
        guess = min(seen.t2_star.value, math.log(self.longest_ns))
        if self.is_brisk(tally):
            guess = likeliest_t2_star(self.context, seen)
        self.plan_shots(tally, seen, guess, _first_hold_shots(tally, seen, lifetime.in_ns(guess)))
        for _ in budget.rounds():
            # The better the drive is tuned, the less of the fringes' height is lost to their phase.
            self.frequency_ghz = tally.frequencies.mean.value
            is_close = self.is_fixed or tally.needs_t2_star or tally.is_settled
            lay_out = close_design if is_close else slope_design
            if self.is_brisk(tally):
                lay_out = brisk_design
            design = lay_out(self.context, self.frequency_ghz, lifetime.in_ns(guess))
            seen = yield from measure_fringes(self.context, budget, design, ways=(seen.way,))
            self.last_hold = seen
            doubt = _doubt(seen, tally.misfit_with(seen))
            if doubt and doubt.status == "TOO_NOISY" and budget.add_shots(2):
                self.ending = doubt
                continue
            if doubt or not tally.frequencies.admits(seen.frequency_ghz):
                self.ending = doubt or _drifting(seen)
                return None
            tally.add(seen)
            if self.wants_t2_star and (reason := tally.harmful_beat):
                self.ending = _finding(seen, "BEATING_PATTERN", reason)
                return None
            rested = not budget.allow_for(seen.data.residue)
            if is_close and self.wants_t2_star:
                window = Window(guess, wide=False)
                swept_ns = design.delays_ns[design.added_zeros :]
                elsewhere = lifetime.better_window(
                    self.context, window, swept_ns, seen.t2_star, rested
                )
                if elsewhere and not tally.t2_stars.admits(seen.t2_star):
                    self.ending = _outlasted(seen)
                    if self.is_fixed and rested:
                        break
                    guess, tally.t2_stars = elsewhere.guess, Pool(tally.t2_stars.aim)
                    continue
                tally.t2_stars = tally.t2_stars.adding(seen.t2_star)
            if tally.is_settled:
                if self.tries_for_r2(tally.clearest, seen):
                    continue
                return _success(tally)
            self.ending, times = _finding(seen, *tally.lack), tally.frequencies.shortfall
            if tally.needs_t2_star:
                times = _t2_star_shots(tally.t2_stars, seen, guess)
            elif is_close and not self.is_fixed:
                times *= _SLOPE_ROUND_SHARE
            if tally.t2_stars.rounds:
                guess = min(tally.t2_stars.mean.value, guess + 1)
            budget.keep_round()
            is_hopeless = tally.frequencies.is_hopeless or tally.t2_stars.is_hopeless
            if is_hopeless or not self.plan_shots(tally, seen, guess, times):
                break
        return self.ending

    def too_faint(self, search: Fringes, times: float) -> str:
        if self.wants_t2_star:
            error = _T2_STAR_ERROR_PER_NOISE * search.noise * self.budget.precision
            times = max(times, (error / lifetime.ALLOWED_ERROR) ** 2)
        line = f"{Quantity(*search.frequency_ghz, 'GHz')}.{self.budget.advice(times)}"
        return f"The fringes are too faint to rule out a second line beside {line}"

    def outlasts(self, search: Fringes, design: RamseyDesign) -> bool:
        longest_ns = design.delays_ns.max()
        if self.budget.stays_restless:
            return likeliest_t2_star(self.context, search) > math.log(_RESTLESS_REACH * longest_ns)
        return search.t2_star.value > math.log(longest_ns)

    def is_brisk(self, tally: RamseyRounds) -> bool:
        """Whether the next round is for T2*, and does not rest."""
        return self.budget.stays_restless and tally.needs_t2_star

    def plan_shots(self, tally: RamseyRounds, last: Fringes, guess: float, times: float) -> bool:
        """`times` the last round's, unless the next is brisk and so has its own forecast."""
        budget, least = self.budget, (last.noise / _MOST_NOISE) ** 2
        if not self.is_brisk(tally):
            return budget.top_up(max(times, least))
        t2_star_ns = lifetime.in_ns(guess)
        design = brisk_design(self.context, self.frequency_ghz, t2_star_ns)
        times = shots_wanted(self.context, design, t2_star_ns, tally.t2_stars, last, budget.shots)
        return budget.add_shots(max(times, least), margin=1.0)

    def tries_for_r2(self, clearest: Fringes, last: Fringes) -> bool:
        """Once, since a shortfall that shots do not mend is for the gate to judge."""
        target, self.target_r2 = self.target_r2, 0.0
        if not 0 < last.fit.r2 <= clearest.fit.r2 < target:
            return False
        return self.budget.add_shots(odds(target) / odds(last.fit.r2), margin=3.0)

    def rests_longer(self, search: Fringes) -> bool:
        """A search shows a residue poorly: as faint or uneven fringes. While T1 is unknown,
        either gets a long rest."""
        is_faint = search.noise * math.sqrt(min(self.budget.shots, _SHOTS)) > _FAINT_NOISE
        if self.may_be_unrested and (is_faint or self.ending.status == "BEATING_PATTERN"):
            self.may_be_unrested = False
            return self.budget.retry_with_longer_rest()
        return False


def _first_hold_shots(tally: RamseyRounds, search: Fringes, t2_star_ns: float) -> float:
    """In units of the search's shots, from the noise that it met."""
    if tally.needs_t2_star:
        # Less than T2* needs: this round also places the next one.
        wanted = max(2 * tally.t2_stars.aim.error, tally.t2_stars.round_error)
        return (_T2_STAR_ERROR_PER_NOISE * search.noise / wanted) ** 2
    error_ghz = _CYCLES_ERROR_PER_NOISE * search.noise / t2_star_ns
    return tally.frequencies.shortfall * (error_ghz / search.frequency_ghz.error) ** 2


def _t2_star_shots(t2_stars: Pool, last: Fringes, guess: float) -> float:
    """In units of the last round's shots. If the next is better placed, each is worth more."""
    if abs(t2_stars.mean.value - guess) <= _WELL_PLACED:
        return t2_stars.shortfall
    gain = min(_T2_STAR_ERROR_PER_NOISE * last.noise / last.t2_star.error, 1.0) ** 2
    return t2_stars.shortfall * gain


def _success(tally: RamseyRounds) -> Finding:
    values, reason = tally.result()
    finding = _finding(tally.clearest, SUCCESS, reason)
    metrics = {**finding.metrics, "scatter_mhz": tally.frequencies.scatter.value * 1e3}
    return replace(finding, values=values, metrics=metrics, traces=tally.traces)


def _drifting(seen: Fringes) -> Finding:
    return _finding(seen, "FRINGE_DRIFT", "Each round finds the qubit at another frequency.")


def _outlasted(seen: Fringes) -> Finding:
    reason = "The fringes do not fall through 1/e within the sweep, so T2* cannot be read."
    return _finding(seen, "TOO_NOISY", reason)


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


TASK = naming_rounds(
    Task(SPEC, measure), "its own searches for the fringes, and the sweep on what they found"
)
