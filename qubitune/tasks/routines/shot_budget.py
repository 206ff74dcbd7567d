"""How many shots a round takes, and how long the qubit rests between them."""

import math
from collections.abc import Callable, Generator, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.cost import (
    job_seconds,
    loading_seconds,
    pass_seconds,
    seconds_per_pulse,
    uploads,
)
from qubitune.hardware.program import DEFAULT_REST_NS, Program, Readings, Sweep
from qubitune.model.crosstalk import Sensitivity
from qubitune.tasks.routines.noise import ShotNoise
from qubitune.tasks.routines.point_order import balanced_order, random_order
from qubitune.tasks.routines.restless import gap_ns, may_be_restless, with_clearer_readout
from qubitune.tasks.routines.scatter import MOST_ROUNDS
from qubitune.tasks.routines.settings import MOST_SHOTS, lifetime_ns, number, rest_factor
from qubitune.tasks.routines.shots import Signal
from qubitune.tasks.task import Context

Array = NDArray[np.float64]

MAX_CHIP_SECONDS = 240.0

# A qubit that needs more is changing under the measurement.
_MAX_ROUNDS = 12
_MAX_SPENT_SECONDS = MAX_CHIP_SECONDS - 18
# By then drift, and not shot noise, limits a round.
_MAX_SHOTS = 20_000
# The estimate from a faint round is itself rough.
_MOST_GROWTH = 16.0
# In units of the time that a round takes to load. A shorter one would save next to nothing.
_SHORTEST_ROUND, _LONG_ROUND = 0.5, 10.0
# Every restless shot is fetched and stored, at 16 bytes.
_SHORTEST_RESTLESS_ROUND, _MOST_SINGLE_SHOTS = 0.2, 250_000
# Of a round's own shots. More would hold its model to a precision that no limit asks for.
_SPARE_SHARE = 2
# A longer gap costs its point contrast: this one at most 1 % of it, on a qubit that does not rest.
_RESTLESS_SLACK_NS = 120.0
# Shorter than the last, a sequence shows too little for any number of shots.
_LENGTH_SHARES = np.geomspace(1.0, 0.15, 12)

# The resonator must also empty, and a backend may cool the qubit faster than T1 does.
_LEAST_REST_NS = 20e3
_LONGER_REST_NS = 600e3
_LONGEST_REST_NS = 2e7
# Beyond this, a result would lean on the model of what is left over.
_MOST_RESIDUE = 0.3
_USUAL_RELAXED_SHARE, _READOUT_KEEPS = 0.88, 0.97

# One shot's noise over the signal. A readout that is right two times in three has less.
_SUSPECT_NOISE = 1.2
_PASSED_NOISE_RATIO = 2.0
# The error of a faint round is itself rough, and advice should work the first time.
_ADVICE_MARGIN = 3.0


class ShotBudget:
    """The shots and rest of the next round, which a task adjusts from what it has seen.

    The rest starts at `rest_lifetimes` times the stored T1. What the user fixed never changes.
    """

    def __init__(
        self,
        context: Context,
        shots: int,
        rest_lifetimes: float = 2.0,
        sensitivity: Sensitivity | None = None,
    ) -> None:
        self._sensitivity, self._may_join = sensitivity, context.may_join
        self.precision = number(context, "precision") or 1.0
        self._fixed_shots = number(context, "shots")
        self._fixed_rest_ns = number(context, "interval")
        self._rest_lifetimes = rest_lifetimes * rest_factor(context)
        self._usual_shots = self.shots = int(self._fixed_shots or shots * self.precision**2)
        self.rest_ns = self._fixed_rest_ns or DEFAULT_REST_NS * rest_factor(context)
        self._rounds, self.spent_seconds, self._shot_seconds = 0, 0.0, 0.0
        self.is_fixed, self._most_rounds = bool(self._fixed_shots), _MAX_ROUNDS
        self._capabilities, self._loading_seconds = context.capabilities, 0.0
        self._t1_ns, self._restless_shots = 0.0, 0
        self.noise = ShotNoise()
        """What the last round's fit saw."""
        self._chances_to_pass = 2
        self._before_longer_rest: tuple[float, float] | None = None
        """The rest and the noise of the faint round."""
        self._was_restless, self.is_restless = False, may_be_restless(context)
        """Whether to try the next round without rests. Once false, it stays so."""
        self._gap_ns = gap_ns(context) if self.is_restless else 0.0
        if t1_ns := lifetime_ns(context, "t1"):
            self.rest_for(t1_ns)

    def rounds(self) -> Iterator[int]:
        """Counts the rounds of all of a task's loops, and ends once too many are spent."""
        while self._rounds < self._most_rounds and self._seconds_left > 0.1 * _MAX_SPENT_SECONDS:
            self._rounds += 1
            yield self._rounds

    def keep_round(self) -> None:
        """A round that adds to an average is no sign of trouble, so it earns another."""
        self._most_rounds = min(self._most_rounds + 1, MOST_ROUNDS)

    def program(self, *sweeps: Sweep) -> Program:
        return self._with_shots(Program(sweeps, 1, self.rest_ns), _SHORTEST_ROUND)

    def shuffled(self, lengths_ns: Array) -> NDArray[np.int64]:
        """An order for restless points. Rounds can be joined only if they have one timing."""
        if self._may_join:
            return balanced_order(lengths_ns + self._gap_ns, self._rounds)
        return random_order(len(lengths_ns), self._rounds)

    def restless_program(self, *sweeps: Sweep) -> Program | None:
        """None if this round must rest. Shots do not follow each other from upload to upload."""
        sweeps = tuple(map(with_clearer_readout, sweeps))
        # Only such rounds are joined, since a mate's signal would add to plain means in full.
        one_pass = Program(
            sweeps,
            1,
            self._gap_ns,
            single_shot=True,
            sensitivity=self._sensitivity,
            slack_ns=_RESTLESS_SLACK_NS,
        )
        if not self.is_restless or uploads(one_pass, self._capabilities) > 1:
            return None
        if self._rounds == 1 and self._restless_shots:
            self.shots = self._restless_shots
        self.shots = min(self.shots, _MOST_SINGLE_SHOTS // one_pass.points)
        return self._with_shots(replace(one_pass, restless=True), _SHORTEST_RESTLESS_ROUND)

    def play_restless(self, *sweeps: Sweep) -> Generator[Program, Readings, Signal | None]:
        """`(points, shots)`, or None if this round must rest. If it is joined with one of more
        shots, `shots` becomes what it got."""
        if not (program := self.restless_program(*sweeps)):
            return None
        spare = min(_SPARE_SHARE * self.shots, _MOST_SINGLE_SHOTS // program.points - self.shots)
        iq = np.concatenate((yield replace(program, spare_shots=max(spare, 0))))
        self.shots = iq.shape[1]
        return iq

    @property
    def stays_restless(self) -> bool:
        """Whether the last round went without rests, and the next will try to."""
        return self._was_restless and self.is_restless

    def rest_again(self) -> bool:
        """After a round that may have failed for want of rest. False if it had its rest."""
        if self._was_restless:
            self.is_restless = False
            self.start_over()
        return self._was_restless

    def _with_shots(self, one_pass: Program, shortest_round: float) -> Program:
        self._was_restless = one_pass.single_shot
        self._shot_seconds = pass_seconds(one_pass, self._capabilities)
        self._loading_seconds = loading_seconds(one_pass, self._capabilities)
        if not self._fixed_shots:
            least = math.ceil(shortest_round * self._loading_seconds / self._shot_seconds)
            self.shots = max(min(max(self.shots, least), self._affordable_shots), 1)
        program = replace(one_pass, shots=self.shots)
        self.spent_seconds += job_seconds(program, self._capabilities)
        return program

    def shorten(self, points: int, pulses: float, worth: Callable[[Array], Array]) -> float:
        """The share of their best length at which long sequences cost least in all, where each
        pulse takes time to upload. `worth` gives what a shot tells at a share, and the shots grow
        to make up for it."""
        more_shots = worth(_LENGTH_SHARES[:1]) / worth(_LENGTH_SHARES)
        playing_s = self.shots * points * self.rest_ns * 1e-9 * more_shots
        uploading_s = pulses * seconds_per_pulse(self._capabilities) * _LENGTH_SHARES
        best = int(np.argmin(playing_s + uploading_s))
        if not self._fixed_shots:
            self._usual_shots = self.shots = math.ceil(self.shots * more_shots[best])
        return float(_LENGTH_SHARES[best])

    @property
    def relaxed_share(self) -> float:
        """How much of the full contrast the rest should leave, and the readout keep."""
        relaxed = 1 - math.exp(-self.rest_ns / self._t1_ns) if self._t1_ns else _USUAL_RELAXED_SHARE
        return _READOUT_KEEPS * max(relaxed, 0.5)

    def rest_for(self, t1_ns: float) -> None:
        self._t1_ns = t1_ns
        self._rest(self._rest_lifetimes * t1_ns)

    def allow_for(self, residue: float) -> bool:
        """Lengthens the rest if too large a share of the excitation outlived it."""
        if residue <= _MOST_RESIDUE or self._fixed_rest_ns:
            return False
        self.rest_for(-self.rest_ns / math.log(min(residue, 0.75)))
        return True

    def retry_with_longer_rest(self) -> bool:
        """Prepares another look for a faint signal, which may come of a qubit that has not
        relaxed or of passing noise. False if that has been tried."""
        if self._fixed_shots and self._fixed_rest_ns:
            return False
        self.is_restless = False
        if self._before_longer_rest is None:
            self._before_longer_rest = self.rest_ns, self.noise.sigma
            self._rest(max(3 * self.rest_ns, _LONGER_REST_NS))
            self.shots = int(self._fixed_shots or 1.5 * self._usual_shots)
            return True
        if not self._waits_out_noise():
            return False
        self.shots = int(self._fixed_shots or self._usual_shots / 2)
        self._chances_to_pass = 0
        return True

    def add_shots(self, times: float, margin: float = 1.25) -> bool:
        """Asks for `times` the information of the last round. False if it cannot be had."""
        if self._fixed_shots:
            return False
        if (
            self._before_longer_rest
            and self._before_longer_rest[1] > _PASSED_NOISE_RATIO * self.noise.sigma
        ):
            # The signal was faint for noise, which has passed, and not for want of rest.
            self.rest_ns, self._before_longer_rest = self._before_longer_rest[0], None
        if self._waits_out_noise():
            self.shots = self._usual_shots
            return True
        if not self.shots * times < 2 * self._affordable_shots:
            return False
        wanted = math.ceil(self.shots * min(times * margin, _MOST_GROWTH))
        self.shots = max(wanted, self._usual_shots // 8)
        return True

    def top_up(self, times: float) -> bool:
        """As `add_shots`, for rounds that are averaged. A long one aims a little short, since to
        load another costs less than to overshoot."""
        is_long = self.shots * times * self._shot_seconds > _LONG_ROUND * self._loading_seconds
        return self.add_shots(times, margin=0.85 if is_long else 1.03)

    def advice(self, times: float) -> str:
        """To end a reason with, if fixed shots gave a `times`-th of the information needed."""
        if not self._fixed_shots:
            return ""
        shots = float(f"{self.shots * max(times, 1.0) * _ADVICE_MARGIN:.2g}")
        if shots <= MOST_SHOTS and shots * self._shot_seconds < _MAX_SPENT_SECONDS / 2:
            return f" About {shots:.0f} shots would do."
        return " No one round would do: leave shots out."

    def start_restless_with(self, shots: int) -> None:
        """For the first round, if it does not rest and so affords more than the usual."""
        self._restless_shots = round(shots * self.precision**2)

    def spread_over(self, times_more_points: int) -> None:
        if not self._fixed_shots:
            self.shots = math.ceil(self.shots / times_more_points)

    def start_over(self) -> None:
        """Keeps a round that may be misplaced from costing much."""
        self.shots = self._usual_shots

    def _waits_out_noise(self) -> bool:
        """A burst of noise is cheaper to wait out than to average away."""
        is_noisy = self.noise.sigma > _SUSPECT_NOISE * self.noise.swing
        self._chances_to_pass -= is_noisy
        return is_noisy and self._chances_to_pass >= 0

    @property
    def _affordable_shots(self) -> int:
        shots = int(self._seconds_left / self._shot_seconds)
        return min(shots, int(_MAX_SHOTS * self.precision**2))

    @property
    def _seconds_left(self) -> float:
        """To play, once the next round has loaded as slowly as the last."""
        return _MAX_SPENT_SECONDS - self.spent_seconds - self._loading_seconds

    def _rest(self, rest_ns: float) -> None:
        rest_ns = min(max(rest_ns, _LEAST_REST_NS), _LONGEST_REST_NS)
        self.rest_ns = self._fixed_rest_ns or float(round(rest_ns, -2))
