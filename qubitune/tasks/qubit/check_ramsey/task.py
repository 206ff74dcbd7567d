"""Measures the qubit's frequency and T2*.

Sequence: π/2, a swept wait, and π/2 at four phases (`designs.py`).
Model: `exp(-(t/T2*)^n) · cos(2π · detuning · t + phase)` (`fringes.py`), or the beat of two close
    lines of equal weight (`beat.py`).
Accepted if: one frequency fits and leads every other, a distant second line is ruled out
    (`second_line.py`), and the means of enough jobs are known to 8 kHz and 3.1 %.
"""

import math
from collections.abc import Generator
from dataclasses import replace

from qubitune.hardware.program import Program, Readings
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import Input, Output, RunParameter, TaskSpec
from qubitune.tasks.qubit.check_ramsey.designs import (
    close_design,
    search_design,
    search_passes,
    slope_design,
)
from qubitune.tasks.qubit.check_ramsey.fringes import Fringes, measure_fringes
from qubitune.tasks.routines import lifetime, settings
from qubitune.tasks.routines.ladder import CLEAR_MARGIN
from qubitune.tasks.routines.noise import MISFIT_SIGMAS, SIGNAL_SIGMAS, misfit, odds
from qubitune.tasks.routines.refinement import Window
from qubitune.tasks.routines.scatter import Aim, Pool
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
    typical_chip_seconds=3.2,
    typical_rounds=3.5,
    max_chip_seconds=MAX_CHIP_SECONDS,
)

# Enough for a usual qubit to need one search.
_SHOTS = 40
# One sigma, below the 12 kHz that a commit allows.
_FREQUENCY_ERROR_GHZ = 8e-6
_FREQUENCY_LIMIT_GHZ = 50e-6
# One sigma from job to job, where charge or flux noise moves a qubit.
_USUAL_SCATTER_MHZ = 0.03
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
# What a well-placed close round reaches in the logarithm of T2*, and a slope round in turns over
# T2*. A close round needs several times the shots for the same frequency.
_T2_STAR_ERROR_PER_NOISE = 0.6
_CYCLES_ERROR_PER_NOISE = 0.18
_SLOPE_ROUND_SHARE = 0.25
# In a noisier round, the right frequency would not always lead its rivals clearly.
_MOST_NOISE = 0.15
# Over more, the slight misfit of any real envelope would add up to a beat.
_JOINT_ROUNDS = 6
# In turns over T2*. A beat twice as fast changes sign while the fringes still show.
_HIDDEN_CYCLES = 0.16
# Of a splitting, since the shape of each line's decay is assumed.
_SHAPE_ERROR = 0.05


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
        usual_mhz = settings.scatter_to_rule_out(context, "frequency_scatter", _USUAL_SCATTER_MHZ)
        error_ghz = _FREQUENCY_ERROR_GHZ / self.budget.precision
        self.frequencies = Pool(Aim(error_ghz, _FREQUENCY_LIMIT_GHZ, usual_mhz / 1e3))
        self.t2_stars = Pool(lifetime.lifetime_aim(self.budget, settings.scatter_from_t1(context)))

    def measure(self) -> Rounds:
        # A jump in frequency spoils the rounds after it, and a second search finds it.
        for _ in range(2):
            if not (found := (yield from self.search())):
                break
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
                self.ending, goes_on = _drifting(seen), True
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
                self.longest_ns = min(self.longest_ns, 3 * t2_star_ns)
                times = 1.3 * _ONE_LINE_LEAD / max(seen.one_line_lead, 5.0)
                goes_on = budget.add_shots(min(times, (_noise(seen) / _LEAST_USEFUL_NOISE) ** 2))
            else:
                return seen
            if not goes_on:
                break
        return None

    def hold(self, seen: Fringes) -> Generator[Program, Readings, Finding | None]:
        """None if the fringes are lost."""
        budget, rounds, misfits = self.budget, [seen], [misfit(seen.fit)]
        guess = min(seen.t2_star.value, math.log(self.longest_ns))
        self.frequencies = self.frequencies.adding(seen.frequency_ghz)
        needs_more = self.is_fixed or self.wants_t2_star or seen.fit.r2 < self.target_r2
        if self.frequencies.is_settled and not needs_more:
            return self.success(rounds)
        self.plan_shots(seen, self.first_hold_shots(seen, lifetime.in_ns(guess)))
        for _ in budget.rounds():
            # The better the drive is tuned, the less of the fringes' height is lost to their phase.
            self.frequency_ghz = self.frequencies.mean.value
            is_close = self.is_fixed or self.needs_t2_star or self.frequencies.is_settled
            lay_out = close_design if is_close else slope_design
            design = lay_out(self.context, self.frequency_ghz, lifetime.in_ns(guess))
            seen = yield from measure_fringes(self.context, budget, design, ways=(seen.way,))
            # A faint beat may stay under the limit in each round, but not in all together.
            misfits.append(max(misfit(seen.fit), -1.0))
            if doubt := _doubt(
                seen, sum(misfits[-_JOINT_ROUNDS:]) / math.sqrt(min(len(misfits), _JOINT_ROUNDS))
            ):
                self.ending = doubt
                return None
            if not self.frequencies.admits(seen.frequency_ghz):
                self.ending = _drifting(seen)
                return None
            self.frequencies = self.frequencies.adding(seen.frequency_ghz)
            rounds.append(seen)
            rested = not budget.allow_for(seen.data.residue)
            if is_close and self.wants_t2_star:
                window = Window(guess, wide=False)
                elsewhere = lifetime.better_window(
                    self.context, window, design.delays_ns, seen.t2_star, rested
                )
                if elsewhere and not self.t2_stars.admits(seen.t2_star):
                    if self.is_fixed and rested:
                        return _outlasted(seen)
                    guess, self.t2_stars = elsewhere.guess, Pool(self.t2_stars.aim)
                    self.ending = _outlasted(seen)
                    continue
                self.t2_stars = self.t2_stars.adding(seen.t2_star)
            if self.frequencies.is_settled and not self.needs_t2_star:
                if self.tries_for_r2(_clearest(rounds), seen):
                    continue
                return self.success(rounds)
            self.ending, times = self.too_noisy(seen), self.frequencies.shortfall
            if self.needs_t2_star:
                times = self.t2_stars.shortfall
                if abs(self.t2_stars.mean.value - guess) > _WELL_PLACED:
                    # The next round is better placed, so each of its shots is worth more.
                    times *= (
                        min(_T2_STAR_ERROR_PER_NOISE * _noise(seen) / seen.t2_star.error, 1.0) ** 2
                    )
            elif is_close and not self.is_fixed:
                times *= _SLOPE_ROUND_SHARE
            if self.t2_stars.rounds:
                guess = min(self.t2_stars.mean.value, guess + 1)
            budget.keep_round()
            if self.frequencies.is_hopeless or not self.plan_shots(seen, times):
                break
        return self.ending

    @property
    def needs_t2_star(self) -> bool:
        return self.wants_t2_star and not (self.t2_stars.rounds and self.t2_stars.is_settled)

    def plan_shots(self, last: Fringes, times: float) -> bool:
        return self.budget.top_up(max(times, (_noise(last) / _MOST_NOISE) ** 2))

    def tries_for_r2(self, clearest: Fringes, last: Fringes) -> bool:
        """Once, since a shortfall that shots do not mend is for the gate to judge."""
        target, self.target_r2 = self.target_r2, 0.0
        if not 0 < last.fit.r2 <= clearest.fit.r2 < target:
            return False
        return self.budget.add_shots(odds(target) / odds(last.fit.r2), margin=3.0)

    def rests_longer(self, search: Fringes) -> bool:
        """A search shows a residue poorly: as faint or uneven fringes. While T1 is unknown,
        either gets a long rest."""
        is_faint = _noise(search) * math.sqrt(min(self.budget.shots, _SHOTS)) > _FAINT_NOISE
        if self.may_be_unrested and (is_faint or self.ending.status == "BEATING_PATTERN"):
            self.may_be_unrested = False
            return self.budget.retry_with_longer_rest()
        return False

    def first_hold_shots(self, search: Fringes, t2_star_ns: float) -> float:
        """In units of the search's shots, from the noise that it met."""
        if self.wants_t2_star:
            # Less than T2* needs: this round also places the next one.
            wanted = max(2 * self.t2_stars.aim.error, self.t2_stars.round_error)
            return (_T2_STAR_ERROR_PER_NOISE * _noise(search) / wanted) ** 2
        error_ghz = _CYCLES_ERROR_PER_NOISE * _noise(search) / t2_star_ns
        return self.frequencies.shortfall * (error_ghz / search.frequency_ghz.error) ** 2

    def too_noisy(self, seen: Fringes) -> Finding:
        frequencies = (
            self.frequencies
            if self.frequencies.rounds
            else self.frequencies.adding(seen.frequency_ghz)
        )
        if frequencies.is_settled:
            t2_star = self.t2_stars.mean if self.t2_stars.rounds else seen.t2_star
            return _finding(seen, "TOO_NOISY", f"T2* is known only to {min(t2_star.error, 1):.0%}.")
        if khz := 1e6 * max(
            frequencies.scatter.value, self.budget.is_fixed * frequencies.aim.usual_scatter
        ):
            reason = f"The frequency scatters by {khz:.0f} kHz, more than these rounds can average."
            return _finding(seen, "FRINGE_DRIFT", reason)
        reason = f"The frequency is known only to {frequencies.mean.error * 1e6:.0f} kHz."
        return _finding(seen, "TOO_NOISY", reason)

    def success(self, rounds: list[Fringes]) -> Finding:
        frequency, scatter = self.frequencies.mean, self.frequencies.scatter
        moved_mhz = (frequency.value - self.context.inputs["qubit_frequency"]) * 1e3
        values = {
            "qubit_frequency": frequency,
            "ramsey_frequency": Estimate(abs(moved_mhz), frequency.error * 1e3),
        }
        reason, remarks = f"The qubit is {moved_mhz:+.3f} MHz from the expected frequency", ""
        if not self.budget.is_fixed:
            values["frequency_scatter"] = Estimate(scatter.value * 1e3, scatter.error * 1e3)
        if scatter.value:
            jobs = len(self.frequencies.rounds)
            remarks = f" It scatters by {scatter.value * 1e6:.0f} kHz over {jobs} jobs."
        if self.wants_t2_star:
            values["t2_star"] = lifetime.in_us(self.t2_stars)
            values["parity_splitting"] = splitting = _splitting(rounds, values["t2_star"].value)
            reason += f", and T2* is {values['t2_star'].value:.3g} us"
            if splitting.value:
                remarks += f" It beats between two lines {splitting.value * 1e3:.1f} kHz apart."
        finding = _finding(_clearest(rounds), SUCCESS, f"{reason}.{remarks}")
        metrics = {**finding.metrics, "scatter_mhz": scatter.value * 1e3}
        return replace(finding, values=values, metrics=metrics)


def _clearest(rounds: list[Fringes]) -> Fringes:
    return max(rounds, key=lambda each: each.fit.r2)


def _splitting(rounds: list[Fringes], t2_star_us: float) -> Estimate:
    """Zero unless the rounds together show a beat. Its error then says what could be hidden."""
    # Where there is no beat, chance gives each round a lead of less than one on average.
    if sum(max(each.beat_lead, 0.0) - 1 for each in rounds) < _ONE_LINE_LEAD:
        return Estimate(0.0, _HIDDEN_CYCLES / t2_star_us)
    seen = [each.splitting_mhz for each in rounds if each.splitting_mhz and each.beat_lead > 1]
    value, error = Pool(Aim(0.0, 0.0, 0.0), tuple(seen)).mean
    return Estimate(value, math.hypot(error, _SHAPE_ERROR * value))


def _drifting(seen: Fringes) -> Finding:
    return _finding(seen, "FRINGE_DRIFT", "Each round finds the qubit at another frequency.")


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
