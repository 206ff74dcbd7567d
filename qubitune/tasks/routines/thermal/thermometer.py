"""Counts the excited shots of a resting qubit, in as few jobs as its precision allows."""

import math
from collections.abc import Callable, Generator
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qubitune.hardware.cost import uploads
from qubitune.hardware.program import Measure, Play, Program, Readings, Repeat, Sweep, Wait
from qubitune.model import parameters as p
from qubitune.model.crosstalk import Sensitivity
from qubitune.model.statuses import SUCCESS
from qubitune.model.task_spec import Input
from qubitune.tasks.routines.noise import MISFIT_SIGMAS
from qubitune.tasks.routines.pulses import lengthened
from qubitune.tasks.routines.restless import gap_ns
from qubitune.tasks.routines.settings import readout
from qubitune.tasks.routines.shots import NOISE_RISE
from qubitune.tasks.routines.thermal.clouds import ThermalShots, fit_clouds
from qubitune.tasks.task import Clouds, Context, Estimate, Finding

THERMAL_HINT = Input(parameter=p.THERMAL_POPULATION, required=False)

# The best readout excites a few per cent of shots, which would pass for heat. That falls steeply
# with its amplitude, and a longer pulse wins the signal back. It must stay short beside T1.
_GENTLE_SHARE, _STEEPNESS = 0.5, 6.0
_LONGEST_NS, _LONGEST_LIFETIMES = 6200.0, 0.1
# What a reading excites has then all but gone, and successive shots are nearly independent.
_REST_LIFETIMES, _LEAST_REST_NS = 2.0, 10e3
# A joined round has the most shots of any member and the longest rest of any. A qubit that counts
# on such a rest needs fewer shots. A longer one does no harm, but one qubit that lives far longer
# than the rest must not hold them up.
_JOINED_REST_NS, _SLACK_NS = 96e3, 100e3
# One pass: flips in quick succession, whose even number leaves little excited; shots in which
# that decays; and the resting ones.
_FLIPS, _RECOVERING, _RESTING = 8, 4, 84
_FIRST_SHOTS, _MOST_SHOTS, _SHOTS_PER_PAIR = 5000, 200_000, 12
# Beside a qubit that wants more, it takes up to this many shots. Few qubits need more in all.
_MOST_SPARE_UP_TO = 60_000
# One sigma. It keeps the population within 1.5 points at 4.5 sigma.
_TARGET_ERROR = 0.0033
# For what even this readout excites.
_MODEL_ERROR = 0.001
# That holds while the usual readout excites up to this share.
_COVERED_RISES = 0.11
MOST_RISES = 0.23
"""Up to this, to allow for the excess errs by little more, even if there is none."""
_MOST_ROUNDS, _MOST_SECONDS = 4, 12.0
# A rough error is itself rough, so it gives up early only on this many times its time.
_HOPELESS = 2.0
_USUAL_WIDTH = 0.2


class Warmth(NamedTuple):
    share: float
    error: float
    """Of the fit, which takes the shots as independent."""
    shots: int
    rest_lifetimes: float
    shot_seconds: float
    width: float
    """Of a cloud, over the distance between the two."""

    def counted(self, limit: float) -> Estimate:
        """With the error that counts towards that limit."""
        fitted = Estimate(self.share, self.error)
        return Estimate(self.share, counting_error(fitted, self.shots, self.rest_lifetimes, limit))


class Goal(NamedTuple):
    """For the counting error."""

    enough: float
    aim: float
    """Of a further round. It is smaller, so that this is mostly the last."""
    limit: float
    """How far off the population may be."""
    most_seconds: float = _MOST_SECONDS


_ENOUGH = math.sqrt(_TARGET_ERROR**2 - _MODEL_ERROR**2)
_TO_STORE = Goal(_ENOUGH, 0.93 * _ENOUGH, limit=0.015)


class Thermometer:
    def __init__(
        self,
        context: Context,
        t1_ns: float,
        flip: tuple[Play, ...],
        rest_lifetimes: float = _REST_LIFETIMES,
        usual_rises: float = 0.0,
    ) -> None:
        """`usual_rises` is the share of ground shots that the usual readout is known to excite."""
        self._context, self._t1_ns, self._flip = context, t1_ns, flip
        self._reading = _gentle(readout(context), t1_ns, usual_rises)
        least_ns = _JOINED_REST_NS if context.may_join else _LEAST_REST_NS
        self._rest_ns = round(max(rest_lifetimes * t1_ns, least_ns), -2)
        self._rounds, self._seconds, self._is_futile = list[ThermalShots](), 0.0, False
        self._finding = Finding(SUCCESS, "Not measured: the qubit takes too long to relax.")
        self._least_heating = 0.0
        self.warmth: Warmth | None = None

    @property
    def usual_noise(self) -> float:
        """What the quietest round implies for one shot of the usual readout, if noise is white."""
        times = self._reading.duration_ns / readout(self._context).duration_ns
        return min(min(each.noises) for each in self._rounds) * math.sqrt(times)

    @property
    def towards_excited(self) -> complex:
        return complex(np.diff(self._rounds[-1].pair.mean(axis=1))[0])

    def finding(self) -> Generator[Program, Readings, Finding]:
        """Takes what rounds it still needs to store a value. Without one it succeeds too."""
        yield from self.refine(lambda _: _TO_STORE)
        return self.finding_so_far()

    def finding_so_far(self) -> Finding:
        if not self.warmth:
            return self._finding
        value, error = self.warmth.counted(_TO_STORE.limit)
        share = Estimate(value, math.hypot(error, _MODEL_ERROR))
        seen = f"{share.value:.1%} ± {share.error:.1%} of resting shots find the qubit excited"
        if error > _TO_STORE.enough:
            return replace(self._finding, reason=f"Too rough to store: {seen}.")
        return replace(self._finding, reason=f"{seen}.", values={p.THERMAL_POPULATION.name: share})

    def refine(self, goal_for: Callable[[Warmth], Goal]) -> Generator[Program, Readings, bool]:
        """Adds rounds until `warmth` meets its goal. False if that is out of reach."""
        while not self._is_futile:
            known = self.warmth or self._expected()
            goal = goal_for(known)
            error = known.counted(goal.limit).error
            needed = known.shots * (error / goal.aim) ** 2
            if not self.warmth:
                shots = min(max(needed, _FIRST_SHOTS), 8 * _FIRST_SHOTS)
            elif error <= goal.enough:
                return True
            elif needed * known.shot_seconds > _HOPELESS * goal.most_seconds:
                break
            else:
                shots = min(max(needed - known.shots, _FIRST_SHOTS / 2), 12 * known.shots)
            jobs = self._jobs(round(min(shots, _MOST_SHOTS)))
            seconds = self._seconds + sum(map(self._context.seconds_of, jobs))
            loads_s = 2 * _MOST_ROUNDS * self._context.capabilities.load_seconds
            if len(self._rounds) == _MOST_ROUNDS or seconds > goal.most_seconds + loads_s:
                break
            self._seconds = seconds
            self._rounds.append((yield from _play(jobs)).compact)
            self._fit()
        return False

    def allow_for(self, usual_rises: float) -> None:
        """Fits again, if the usual readout has been found to excite more shots than most do."""
        if (excess := -math.log1p(-usual_rises) - _COVERED_RISES) > 0:
            self._least_heating = excess * _GENTLE_SHARE**_STEEPNESS
            self._fit()

    def _expected(self) -> Warmth:
        """A stored population only sizes the first round."""
        share = self._context.inputs.get(p.THERMAL_POPULATION.name, 0.0)
        error = math.sqrt(share * (1 - share) / _FIRST_SHOTS)
        return self._warmth(share, error, _FIRST_SHOTS, _USUAL_WIDTH)

    def _warmth(self, share: float, error: float, shots: int, width: float) -> Warmth:
        shot_ns = self._rest_ns + self._reading.duration_ns
        return Warmth(share, error, shots, shot_ns / self._t1_ns, shot_ns / 1e9, width)

    def _jobs(self, shots: int) -> tuple[Program, ...]:
        context, reading = self._context, self._reading

        def program(sweep: Sweep, passes: int, rest_ns: float) -> Program:
            alone = Program((sweep,), passes, rest_ns, single_shot=True)
            return replace(alone, sensitivity=Sensitivity.POPULATION, slack_ns=_SLACK_NS)

        # In a job of their own, no resting shot follows a flip, in any order of shots.
        pair = Sweep((Repeat(self._flip, np.arange(2)),), reading)
        apart = (
            program(pair, shots // _SHOTS_PER_PAIR, self._rest_ns),
            program(Sweep((), reading), shots, self._rest_ns),
        )
        places = np.arange(_FLIPS + _RECOVERING + _RESTING)
        flipped, least_ns = places < _FLIPS, min(gap_ns(context), self._rest_ns)
        wait = Wait(context.on_grid(~flipped * (self._rest_ns - least_ns)))
        sweep = Sweep((wait, Repeat(self._flip, flipped.astype(np.int64))), reading)
        passes = math.ceil(shots / _RESTING)
        spare = max(_MOST_SPARE_UP_TO // _RESTING - passes, 0)
        together = replace(program(sweep, passes, least_ns), spare_shots=spare)
        is_cheaper = context.seconds_of(together) < sum(map(context.seconds_of, apart))
        backend = context.capabilities
        is_in_order = backend.keeps_shot_order and uploads(together, backend) == 1
        return (together,) if is_in_order and is_cheaper else apart

    def _fit(self) -> None:
        self.warmth, latest = None, self._rounds[-1]
        shown = (
            Clouds("Single shots", {"At rest": latest.rested, "After a flip": latest.pair[1]}),
        )
        quietest = min(min(each.noises) for each in self._rounds)
        quiet = [each for each in self._rounds if max(each.noises) < NOISE_RISE * quietest]
        lifetimes = self._reading.duration_ns / self._t1_ns
        if not quiet:
            reason = "Not measured: the readout's noise keeps changing."
            self._finding = Finding(SUCCESS, reason, traces=shown)
        elif not (found := fit_clouds(quiet, lifetimes, self._least_heating)):
            reason = "Not measured: a flip barely changes the single shots."
            self._finding = Finding(SUCCESS, reason, traces=shown)
            self._is_futile = len(self._rounds) > 1
        elif found.misfit > MISFIT_SIGMAS:
            reason = "Not measured: the resting shots are not two clouds."
            self._finding = Finding(SUCCESS, reason, r2=found.r2, traces=found.traces)
            self._is_futile = True
        else:
            self._finding = Finding(SUCCESS, "", r2=found.r2, traces=found.traces)
            # Some of what each reading excites is still there at the next.
            left = found.heating / math.expm1(self._rest_ns / self._t1_ns)
            share = round(max(found.share.value - left, 0.0), 4)
            shots = sum(len(each.rested) for each in quiet)
            self.warmth = self._warmth(share, found.share.error, shots, found.width)


def counting_error(fitted: Estimate, shots: int, rest_lifetimes: float, limit: float) -> float:
    """The fit takes shots as independent, but a state may outlast the rest. And a count that is low
    by chance seems precise, so the error is that of a share halfway to being wrong."""
    kept, feared = math.exp(-rest_lifetimes), fitted.value + limit / 2
    variance = feared * (1 - feared) * (1 + kept) / (1 - kept)
    return math.sqrt(fitted.error**2 + (variance - fitted.value * (1 - fitted.value)) / shots)


def _play(jobs: tuple[Program, ...]) -> Generator[Program, Readings, ThermalShots]:
    (iq,) = yield jobs[0]
    if len(jobs) > 1:
        (rested,) = yield jobs[1]
        return ThermalShots(iq, rested[0])
    flipped, recovering, rested = np.split(iq, [_FLIPS, _FLIPS + _RECOVERING])
    return ThermalShots(np.array([recovering.ravel(), flipped[::2].ravel()]), rested.T.ravel())


def _gentle(usual: Measure, t1_ns: float, rises: float) -> Measure:
    too_strong = max(-math.log1p(-rises) / _COVERED_RISES, 1.0)
    weak = replace(
        usual, amplitude=usual.amplitude * _GENTLE_SHARE / too_strong ** (1 / _STEEPNESS)
    )
    return lengthened(weak, min(_LONGEST_NS, _LONGEST_LIFETIMES * t1_ns), 1 / _STEEPNESS)
