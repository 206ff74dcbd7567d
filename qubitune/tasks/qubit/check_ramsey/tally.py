"""What the rounds of Ramsey fringes show together: the frequency, T2*, and any scatter or beat."""

import math
from collections.abc import Iterable

from qubitune.tasks.qubit.check_ramsey.beat import WIDEST_SPLITTING_MHZ, Beat
from qubitune.tasks.qubit.check_ramsey.fringes import Fringes
from qubitune.tasks.routines import settings
from qubitune.tasks.routines.decays import lifetime
from qubitune.tasks.routines.noise import misfit
from qubitune.tasks.routines.scatter import Aim, Pool
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Context, Estimate, Trace

# One sigma, below the 12 kHz that a commit allows.
_FREQUENCY_ERROR_GHZ = 8e-6
_FREQUENCY_LIMIT_GHZ = 50e-6
# One sigma from job to job, where charge or flux noise moves a qubit.
_USUAL_SCATTER_MHZ = 0.03
# Over more, the slight misfit of any real envelope would add up to a beat.
_JOINT_ROUNDS = 6
# In chi-squared, over all rounds.
_CLEAR_BEAT_LEAD = 15.0
# The envelope dips to the imbalance, which must be well below 1/e.
_MOST_IMBALANCE = 0.25
# A pair that is fitted to the noise on one line comes out at least this uneven.
_CHANCE_IMBALANCE = 0.4
# In turns over T2*. A beat twice as fast changes sign while the fringes still show.
_HIDDEN_CYCLES = 0.16
# Of a splitting, since the shape of each line's decay is assumed.
_SHAPE_ERROR = 0.05


class RamseyRounds:
    """The rounds since the fringes were found. Only some are placed well enough for T2*."""

    def __init__(self, context: Context, budget: ShotBudget, search: Fringes) -> None:
        self._stored_ghz, self._is_fixed = context.inputs["qubit_frequency"], budget.is_fixed
        self._advice = budget.advice
        self._wants_t2_star = not context.run_parameters["frequency_only"]
        usual_mhz = settings.scatter_to_rule_out(context, "frequency_scatter", _USUAL_SCATTER_MHZ)
        aim = Aim(_FREQUENCY_ERROR_GHZ / budget.precision, _FREQUENCY_LIMIT_GHZ, usual_mhz / 1e3)
        self.frequencies, self._rounds = Pool(aim, (search.frequency_ghz,)), [search]
        self.t2_stars = Pool(lifetime.lifetime_aim(budget, settings.scatter_from_t1(context)))

    def add(self, seen: Fringes) -> None:
        self._rounds.append(seen)
        self.frequencies = self.frequencies.adding(seen.frequency_ghz)

    def misfit_with(self, latest: Fringes) -> float:
        """A faint beat may stay under the limit in each round, but not in all together."""
        misfits = [max(misfit(each.fit), -1.0) for each in [*self._rounds, latest][-_JOINT_ROUNDS:]]
        return sum(misfits) / math.sqrt(len(misfits))

    @property
    def needs_t2_star(self) -> bool:
        return self._wants_t2_star and not (self.t2_stars.rounds and self.t2_stars.is_settled)

    @property
    def is_settled(self) -> bool:
        return self.frequencies.is_settled and not self.needs_t2_star

    @property
    def clearest(self) -> Fringes:
        return max(self._rounds, key=lambda each: each.fit.r2)

    @property
    def traces(self) -> tuple[Trace, ...]:
        """Of the search, and of the clearest round after it."""
        search, *later = self._rounds
        return search.traces + (max(later, key=lambda each: each.fit.r2).traces if later else ())

    @property
    def lack(self) -> tuple[str, str]:
        """The status and reason to end with, if no more rounds can be had."""
        frequencies = self.frequencies
        feared = frequencies.aim.usual_scatter if self._is_fixed else 0.0
        if not frequencies.is_settled and (khz := 1e6 * max(frequencies.scatter.value, feared)):
            reason = f"The frequency scatters by {khz:.0f} kHz, more than these rounds can average."
            return "FRINGE_DRIFT", reason + self._advice(math.inf)
        if self.needs_t2_star and frequencies.mean.error <= frequencies.aim.error:
            t2_star = self.t2_stars.mean if self.t2_stars.rounds else self._rounds[-1].t2_star
            aim = self.t2_stars.aim
            advice = self._advice(
                math.inf if aim.usual_scatter else (t2_star.error / aim.error) ** 2
            )
            return (
                "TOO_NOISY",
                f"T2* is known only roughly: {lifetime.rough_text(t2_star)}.{advice}",
            )
        value, error = frequencies.mean
        reason = f"The frequency, {value:.6f} GHz, is known only to {error * 1e6:.0f} kHz."
        return "TOO_NOISY", reason + self._advice((error / frequencies.aim.error) ** 2)

    def result(self) -> tuple[dict[str, Estimate], str]:
        """The values, and the reason that tells them."""
        frequency, scatter = self.frequencies.mean, self.frequencies.scatter
        moved_mhz = (frequency.value - self._stored_ghz) * 1e3
        values = {
            "qubit_frequency": frequency,
            "ramsey_frequency": Estimate(abs(moved_mhz), frequency.error * 1e3),
        }
        reason, remarks = f"The qubit is {moved_mhz:+.3f} MHz from the expected frequency", ""
        if not self._is_fixed:
            values["frequency_scatter"] = Estimate(scatter.value * 1e3, scatter.error * 1e3)
        if scatter.value:
            jobs = len(self.frequencies.rounds)
            remarks = f" Its frequency scatters by {scatter.value * 1e6:.0f} kHz over {jobs} jobs."
        if self._wants_t2_star:
            values["t2_star"] = t2_star = lifetime.in_us(self.t2_stars)
            values["parity_splitting"] = splitting = self._splitting_mhz(t2_star.value)
            reason += f", and T2* is {t2_star.value:.3g} us"
            if splitting.value:
                remarks += f" It beats between two lines {splitting.value * 1e3:.1f} kHz apart."
        return values, f"{reason}.{remarks}"

    @property
    def _beats(self) -> list[Beat]:
        """Empty unless the rounds together show one."""
        # Where there is no beat, chance gives each round a lead of less than two on average.
        if sum(max(each.beat_lead, 0.0) - 2 for each in self._rounds) < _CLEAR_BEAT_LEAD:
            return []
        return [each.beat for each in self._rounds if each.beat and each.beat_lead > 2]

    @property
    def harmful_beat(self) -> str | None:
        """The reason to end with, if the beat is not one that charge parity would give."""
        if not (beats := self._beats):
            return None
        value, error = _mean(each.imbalance for each in beats)
        # Such a beat may or may not dip below 1/e, so that T2* has no sure value.
        if abs(value) > max(_MOST_IMBALANCE, 4 * error):
            return "The fringes beat, between two lines of unequal weight."
        value, error = _mean(each.splitting_mhz for each in beats)
        if value - 4 * error > WIDEST_SPLITTING_MHZ:
            return f"The fringes beat, between two lines {value * 1e3:.0f} kHz apart."
        return None

    def _splitting_mhz(self, t2_star_us: float) -> Estimate:
        """Zero if no beat shows. Its error then says what could be hidden."""
        beats = [each for each in self._beats if abs(each.imbalance.value) < _CHANCE_IMBALANCE]
        if not beats:
            return Estimate(0.0, _HIDDEN_CYCLES / t2_star_us)
        value, error = _mean(each.splitting_mhz for each in beats)
        return Estimate(value, math.hypot(error, _SHAPE_ERROR * value))


def _mean(values: Iterable[Estimate]) -> Estimate:
    return Pool(Aim(0.0, 0.0, 0.0), tuple(values)).mean
