"""One round of Ramsey fringes, and its fit."""

import math
from collections.abc import Generator
from dataclasses import dataclass, replace
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Loop, Play, Program, Readings, Sweep, Swept, Wait
from qubitune.tasks.analysis import Fit, fit_separable, models
from qubitune.tasks.qubit.check_ramsey.beat import Beat, fit_beat, splittings_to_try, swell
from qubitune.tasks.qubit.check_ramsey.designs import RamseyDesign
from qubitune.tasks.qubit.check_ramsey.envelope import read_t2_star, ripple_at
from qubitune.tasks.qubit.check_ramsey.figure import fringe_traces
from qubitune.tasks.qubit.check_ramsey.second_line import SEARCH_POWER, lead_of_one_line
from qubitune.tasks.routines.contrast import Contrast, both_ways, measure_contrast
from qubitune.tasks.routines.ladder import CLEAR_MARGIN, best_peak
from qubitune.tasks.routines.noise import errors_of
from qubitune.tasks.routines.pulses import SQUARE_HPI_NS
from qubitune.tasks.routines.settings import readout
from qubitune.tasks.routines.shot_budget import ShotBudget
from qubitune.tasks.task import Context, Estimate, Trace

Array = NDArray[np.float64]

# A 12.5 MHz pulse hardly moves a qubit that is further off.
_WIDEST_MHZ = 50.0
# Delays up to this keep the first, widest search to a small grid.
_COARSE_US = 0.8
# In units of the longest delay, each within a factor of two of any decay between.
_DECAY_GUESSES = np.array([3.0, 0.8, 0.25, 0.08, 0.025])
# A round on resonance still finds a qubit whose frequency has scattered this far.
_LEAST_REACH_MHZ = 0.15
# In chi-squared. With less, one line gives the same frequency and T2*.
_BEAT_LEAD = 7.0


@dataclass(frozen=True)
class Fringes:
    frequency_ghz: Estimate
    t2_star: Estimate
    """The logarithm of the time in ns."""
    power: float
    """Of the envelope: 1 for an exponential, and 2 for a Gaussian."""
    way: int
    """+1 if a qubit above the drive advances the phase, -1 on a backend that counts it back."""
    margin: float
    """The lead in chi-squared over any other frequency, and over the other way."""
    one_line_lead: float
    """The lead in chi-squared over a pair of lines with another mean. Searches only."""
    beat: Beat | None
    """The likeliest, if the sweep is long enough to show one."""
    beat_lead: float
    """Its lead in chi-squared over one line."""
    data: Contrast
    fit: Fit
    traces: tuple[Trace, ...]

    @property
    def noise(self) -> float:
        """Of one setting, as a share of the fringes' height."""
        return float(self.data.sigma.max()) / math.hypot(*self.fit.coefficients)


def measure_fringes(
    context: Context, budget: ShotBudget, design: RamseyDesign, ways: tuple[int, ...]
) -> Generator[Program, Readings, Fringes]:
    pair_size = math.sqrt(2) * math.cos(design.phase_rad)
    data = yield from measure_contrast(budget, _sweep(context, design), pair_size=pair_size)
    return fit_fringes(data, design, ways, context.inputs.get("t2_echo"))


def fit_fringes(
    data: Contrast, design: RamseyDesign, ways: tuple[int, ...], t2_echo_us: float | None
) -> Fringes:
    best, *others = sorted((_search(design, data, way) for way in ways), reverse=True)
    way, margin = best.way, min([best.margin, *(best.score - other.score for other in others)])
    times_us, known_rad = design.times_us, _known_phase(design, way)

    def tone(detuning: float, log_decay: float, power: float) -> list[Array]:
        phase_rad = known_rad + way * 2 * np.pi * detuning * times_us
        wave = models.fringe(phase_rad, times_us / math.exp(log_decay), power)
        return [wave.real, wave.imag]

    def fit_tone(start: list[float], sigma: Array, *power: float) -> Fit:
        """The power is fitted unless it is given."""
        longest, count = math.log(times_us.max()), 3 - len(power)
        return fit_separable(
            lambda *free: tone(*free, *power),
            data.y,
            start[:count],
            sigma=sigma,
            lower=[-math.inf, longest - 7, 0.6][:count],
            upper=[math.inf, longest + 4, 3.0][:count],
        )

    first = fit_tone([*best.one_line[:2], SEARCH_POWER], data.sigma)
    height = math.hypot(*first.coefficients) * np.hypot(*tone(*first.parameters))
    rippled = data._replace(sigma=np.hypot(data.sigma, height * ripple_at(times_us)))
    fit = fit_tone(first.parameters, rippled.sigma)
    fit_at = partial(fit_tone, fit.parameters, rippled.sigma)
    t2_star, likeliest_power = read_t2_star(fit, fit_at, times_us, t2_echo_us)
    power = fit.parameters[2]
    splitting_mhz = imbalance = 0.0
    beat = fit_beat(rippled, times_us, known_rad, way, best.pair) if best.pair else None
    beat_lead = fit.rss - beat.fit.rss if beat else 0.0
    if beat and beat_lead > _BEAT_LEAD:
        fit, t2_star, power = beat.fit, beat.t2_star, SEARCH_POWER
        splitting_mhz, imbalance = fit.parameters[2:]

    def envelope(at_us: Array) -> NDArray[np.complex128]:
        height = models.decay(at_us / math.exp(fit.parameters[1]), power)
        return height * swell(splitting_mhz, at_us, imbalance)

    detuning_mhz, lead = fit.parameters[0], math.inf
    if design.nudged:
        phases_rad = known_rad + way * 2 * np.pi * detuning_mhz * times_us
        lead = lead_of_one_line(
            times_us,
            phases_rad,
            swell(splitting_mhz, times_us, imbalance),
            data.y,
            rippled.sigma,
            math.exp(t2_star.value) / 1e3,
        )
    return Fringes(
        frequency_ghz=Estimate(design.drive_ghz + detuning_mhz / 1e3, errors_of(fit)[0] / 1e3),
        t2_star=t2_star,
        power=likeliest_power,
        way=way,
        margin=margin,
        one_line_lead=lead,
        beat=beat,
        beat_lead=beat_lead,
        data=data,
        fit=fit,
        traces=fringe_traces(design, data, way, fit, envelope),
    )


def _sweep(context: Context, design: RamseyDesign) -> Sweep:
    inner = both_ways(2 * len(design.delays_ns) // design.passes)
    setting, flip_rad = inner.setting[None], inner.flip_rad[None]
    offset_mhz: Swept = 0.0
    if design.passes > 1:
        offset_mhz = design.offsets_mhz.reshape(design.passes, -1)[:, :1]
    elif design.nudged:
        offset_mhz = design.nudges_mhz[setting]
    amplitude = min(context.inputs["control_amplitude"], context.max_amplitude)
    first = Play(
        design.drive_ghz + offset_mhz / 1e3, amplitude, float(context.on_grid(SQUARE_HPI_NS))
    )
    second = replace(first, phase_rad=design.phases_rad[setting] + flip_rad)
    loops = Loop("drive frequency", design.passes), Loop("delay and phase", setting.size)
    return Sweep((first, Wait(design.delays_ns[setting // 2]), second), readout(context), loops)


def _known_phase(design: RamseyDesign, way: int) -> Array:
    return design.phases_rad - way * 2 * np.pi * design.nudges_mhz * design.times_us


class _Search(NamedTuple):
    score: float
    margin: float
    way: int
    one_line: list[float]
    """A detuning in MHz, the logarithm of a decay time in us, and a splitting of zero."""
    pair: list[float] | None
    """The same for a beat, if the sweep is long enough to show one."""


def _search(design: RamseyDesign, data: Contrast, way: int) -> _Search:
    """Short delays are searched over the whole range first, then all of them near the result."""
    times_us, weights = design.times_us, data.sigma**-2
    known_rad = _known_phase(design, way)
    signal = data.y * weights * np.exp(1j * known_rad)
    # A row for each envelope: those of one line first, then those of a beat.
    beats_mhz, plain = splittings_to_try(times_us.max()), len(_DECAY_GUESSES)
    splittings_mhz = np.append(np.zeros(plain), np.repeat(beats_mhz, 2))
    decays_us = times_us.max() * np.append(_DECAY_GUESSES, np.tile([2.0, 0.5], len(beats_mhz)))
    envelopes = models.decay(np.outer(1 / decays_us, times_us), SEARCH_POWER)
    envelopes *= np.cos(np.pi * np.outer(splittings_mhz, times_us))
    centre_mhz, half_mhz, margin = 0.0, _WIDEST_MHZ, math.inf
    reach_us = max(_COARSE_US, float(np.sort(times_us)[len(times_us) // 3]))
    if not design.nudged:
        half_mhz, reach_us = max(1.5 / times_us.max(), _LEAST_REACH_MHZ), math.inf
    while True:
        used = times_us <= reach_us
        heights = envelopes if used.all() else envelopes[:plain]
        step_mhz = 0.12 / times_us[used].max()
        grid_mhz = centre_mhz + np.arange(-half_mhz, half_mhz, step_mhz)
        turns = (2 * np.pi * way * np.outer(times_us[used], grid_mhz)).astype(np.float32)
        waves, powers = np.cos(turns) + 1j * np.sin(turns), heights[:, used] ** 2 * weights[used]
        sums, total = (heights * signal)[:, used] @ waves, powers.sum(axis=1)[:, None] + 1e-300
        # Unless the phases are ±45°, one quadrature is read better than the other.
        uneven = 0.0 if design.nudged else powers * np.exp(2j * known_rad) @ waves**2 / total
        scores = np.abs(sums) ** 2 - (np.conj(uneven) * sums**2).real
        scores *= 2 / total / (1 - np.abs(uneven) ** 2)
        # Either line of a beat can pass for the only one, so a beat must earn its place.
        shows_beat = scores.max() > scores[:plain].max() + CLEAR_MARGIN
        row, column, lead = best_peak(scores if shows_beat else scores[:plain])
        if not design.nudged:
            # A slight detuning to either side mimics a faster decay, so the peak may have two tops.
            is_top = np.abs(grid_mhz - grid_mhz[column]) < 1 / times_us.max()
            lead = best_peak(np.where(is_top, scores[row, column], scores[row])[None])[2]
        centre_mhz, margin = float(grid_mhz[column]), min(margin, lead)
        if used.all():
            break
        half_mhz, reach_us = 2 / reach_us, 20 * reach_us

    def best_of(among: NDArray[np.bool_]) -> list[float]:
        row, column, _ = best_peak(scores * among[:, None])
        return [grid_mhz[column] + 1e-5, math.log(decays_us[row]), splittings_mhz[row]]

    pair = best_of(splittings_mhz > 0) if len(beats_mhz) else None
    return _Search(float(scores.max()), margin, way, best_of(splittings_mhz == 0), pair)
