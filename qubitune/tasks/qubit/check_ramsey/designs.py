"""The delays and phases of a round of Ramsey fringes."""

import math
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.backend import FrequencyChanges
from qubitune.tasks.routines.pulses import SQUARE_HPI_NS
from qubitune.tasks.routines.settings import has_fixed_sweep, times_ns
from qubitune.tasks.task import Context

FREQUENCY_SEARCH_NS = 12e3
"""Longer delays add little to the frequency once it is known to 8 kHz."""

# It shows enough of any usual T2* to place the next round.
_SHARED_SEARCH_NS = 80e3
# The phase that gathers during the two pulses equals that of a longer wait.
PULSES_NS = 4 / math.pi * SQUARE_HPI_NS
# More would tilt the pulses.
_MOST_NUDGE_MHZ = 1.5
# It parts the two ways by half a turn within 200 ns, and hardly tilts a pulse.
_FIXED_NUDGE_MHZ = 0.7
# A second line that matters has beaten by then.
_DENSE_UNTIL_NS = 12e3
# Delays in units of T2*. Neighbours are alike, so that what one leaves the next cancels.
# The early ones are where a beat would take the envelope below 1/e before its time, and the latest
# is where it would turn the envelope over.
_CLOSE = np.array(
    [0.88, 1, 1.08, 1.2, 1.6, 2.3, 1.13, 1.02, 0.93, 0.8, 0.47, 0.29, 0.13, 0, 0, 0.7]
)
# Added to a person's even sweep. Only at no delay does the full height show, from which T2* counts.
_ZERO_SHARE = 1 / 6
# Without rests a shot costs little more than its delay. So most go around T2*, where the
# envelope's shape does not matter, and to no delay, which fixes the height almost for free.
_BRISK = np.concatenate((np.zeros(7), [0.13, 0.29, 0.47], np.geomspace(0.7, 1.3, 20), [1.6, 2.3]))
# For the frequency: the phase at no delay, and where its slope is steepest. The few between tell
# the turns apart.
_SLOPE = np.array([0, 0, 0, 0.13, 0.37, 0.62, 0.78, 0.9, 1.0, 0.85, 0.7, 0])
# Mostly the height of the fringe, with enough of its slope to hold the frequency.
_CLOSE_PHASE_RAD, _BRISK_PHASE_RAD = math.radians(24), math.radians(18)


@dataclass(frozen=True)
class RamseyDesign:
    """Each delay is played with the second pulse at plus and at minus `phase_rad`."""

    drive_ghz: float
    delays_ns: NDArray[np.float64]
    phase_rad: float
    offsets_mhz: NDArray[np.float64]
    """How far each delay is driven off `drive_ghz`, to show which way the fringes count."""
    passes: int = 1
    """The delays are this many times the same, each time at one offset."""
    added_zeros: int = 0
    """So many of the first delays are no part of the sweep that was asked for."""

    @property
    def nudged(self) -> bool:
        return bool(self.offsets_mhz.any())

    @property
    def phases_rad(self) -> NDArray[np.float64]:
        return np.tile([self.phase_rad, -self.phase_rad], len(self.delays_ns))

    @property
    def times_us(self) -> NDArray[np.float64]:
        return np.repeat(self.delays_ns + PULSES_NS, 2) / 1e3

    @property
    def nudges_mhz(self) -> NDArray[np.float64]:
        return np.repeat(self.offsets_mhz, 2)


def search_passes(context: Context) -> int:
    """Where a frequency for each delay would cost an upload for each, all delays play at two."""
    return 1 if context.capabilities.drive_changes is FrequencyChanges.ANY else 2


def search_design(context: Context, drive_ghz: float, longest_ns: float) -> RamseyDesign:
    """Both quadratures at delays in a geometric series, which no detuning can alias."""
    delays_ns = _search_delays_ns(context, max(longest_ns, 600.0))
    if search_passes(context) == 2:
        offsets_mhz = np.repeat([-_FIXED_NUDGE_MHZ, _FIXED_NUDGE_MHZ], len(delays_ns))
        return RamseyDesign(drive_ghz, np.tile(delays_ns, 2), np.pi / 4, offsets_mhz, passes=2)
    # A quarter of a turn each, so that the two ways of counting differ by half a turn.
    quarters_mhz = np.minimum(250 / (delays_ns + PULSES_NS), _MOST_NUDGE_MHZ)
    offsets_mhz = np.resize([0, 1, 0, -1], len(delays_ns)) * quarters_mhz
    return RamseyDesign(drive_ghz, delays_ns, np.pi / 4, offsets_mhz)


def _search_delays_ns(context: Context, longest_ns: float) -> NDArray[np.float64]:
    """Short delays only tell the turns apart. Most go where a second line would show."""
    top_ns = min(longest_ns, _DENSE_UNTIL_NS)
    sparse_ns, dense_ns = _series(14, top_ns / 16, 2.0), _series(top_ns / 16, top_ns, 1.25)
    return context.on_grid(
        [0, *sparse_ns, *dense_ns, *_series(top_ns, longest_ns, 1.3), longest_ns]
    )


def first_span_ns(context: Context, best_ns: float) -> float:
    """The longest delay of the first search. Delays beyond a qubit's own choice cost little beside
    the loading, so where searches may be joined, nearly all qubits take one span."""
    shared_span_ns = _SHARED_SEARCH_NS
    if context.run_parameters["frequency_only"]:
        best_ns, shared_span_ns = min(best_ns, FREQUENCY_SEARCH_NS), FREQUENCY_SEARCH_NS
    is_near = shared_span_ns / 12 < best_ns < 2.5 * shared_span_ns
    return shared_span_ns if context.may_join and is_near else best_ns


def _series(first: float, end: float, most_ratio: float) -> NDArray[np.float64]:
    return np.geomspace(first, end, math.ceil(math.log(end / first, most_ratio)), endpoint=False)


def slope_design(context: Context, drive_ghz: float, t2_star_ns: float) -> RamseyDesign:
    """On resonance, in both quadratures."""
    delays_ns = context.on_grid(t2_star_ns * _SLOPE)
    if context.may_join and t2_star_ns > FREQUENCY_SEARCH_NS / 4:
        # It then joins another qubit's search for the frequency, and any round after that.
        delays_ns = _search_delays_ns(context, FREQUENCY_SEARCH_NS)
    return RamseyDesign(drive_ghz, delays_ns, np.pi / 4, np.zeros(len(delays_ns)))


def close_design(context: Context, drive_ghz: float, t2_star_ns: float) -> RamseyDesign:
    """On resonance, with both phases near the top of the fringe, where its height shows."""
    swept_ns, zeros = times_ns(context, t2_star_ns * _CLOSE), 0
    if has_fixed_sweep(context) and not context.run_parameters["frequency_only"]:
        zeros = math.ceil(_ZERO_SHARE * len(swept_ns))
    delays_ns = context.on_grid(np.append(np.zeros(zeros), swept_ns))
    return RamseyDesign(
        drive_ghz, delays_ns, _CLOSE_PHASE_RAD, np.zeros(len(delays_ns)), added_zeros=zeros
    )


def brisk_design(context: Context, drive_ghz: float, t2_star_ns: float) -> RamseyDesign:
    """As `close_design`, for shots without rests."""
    delays_ns = context.on_grid(t2_star_ns * _BRISK)
    return RamseyDesign(drive_ghz, delays_ns, _BRISK_PHASE_RAD, np.zeros(len(delays_ns)))
