"""Places and sizes the rounds for T2* that do not rest, so that one or two mostly do.

Loading then costs as much as the shots, which a round with rests far outweighs.
"""

import math

from qubitune.tasks.qubit.check_ramsey.designs import RamseyDesign
from qubitune.tasks.qubit.check_ramsey.envelope import shots_for
from qubitune.tasks.qubit.check_ramsey.fringes import Fringes
from qubitune.tasks.routines.restless import gap_ns
from qubitune.tasks.routines.scatter import Aim, Pool
from qubitune.tasks.routines.settings import lifetime_ns
from qubitune.tasks.task import Context, Estimate

# Best first: what to multiply a stored lifetime by, and how far T2* may lie from that, as one sigma
# of its logarithm.
_HINTS = {"t2_star": (1.0, 0.08), "t2_echo": (0.55, 0.35)}
_HINT_SIGMAS = 3.0
# A long round aims at this share of its shots, since to load another costs less than to overshoot.
# Every round plays for this share of a load beyond that.
_LONG_SHARE, _SPARE_LOADS = 0.75, 0.4


def likeliest_t2_star(context: Context, search: Fringes) -> float:
    """The logarithm of the time in ns. A stored lifetime sharpens it, unless the search differs."""
    seen = search.t2_star
    for name, (factor, spread) in _HINTS.items():
        if known_ns := lifetime_ns(context, name):
            hint = Estimate(math.log(factor * known_ns), spread)
            if abs(hint.value - seen.value) < _HINT_SIGMAS * math.hypot(spread, seen.error):
                return Pool(Aim(0.0, 0.0, 0.0), (hint, seen)).mean.value
    return seen.value


def shots_wanted(
    context: Context, design: RamseyDesign, t2_star_ns: float, pool: Pool, last: Fringes, shots: int
) -> float:
    """In units of the `shots` of the last round."""
    error = max(pool.aim.error, pool.round_error)
    if pool.rounds:
        error = pool.rounds[-1].error / math.sqrt(pool.shortfall)
    # Side lines flatten the start of an envelope, and not its fall through 1/e.
    times = shots_for(design, error, t2_star_ns / 1e3, max(last.power, 1.0), last.noise)
    if pool.round_error:  # Rounds that average a scatter are many anyway.
        return times
    seconds = shots * 4 * float((design.delays_ns + gap_ns(context)).sum()) * 1e-9
    return _LONG_SHARE * times + _SPARE_LOADS * context.capabilities.load_seconds / seconds
