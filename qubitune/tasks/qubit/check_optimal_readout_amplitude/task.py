"""Searches amplitude and frequency together for the readout that errs least.

Sequence: CheckOptimalReadoutFrequency's sweep, which places and scales the search; then single
    shots with and without a flip, at settings that close in on the best.
Model: a smooth surface through the counted errors (`surface.py`).
Accepted if: the best setting lies inside the range, and no other can be 0.8 points better.
"""

from dataclasses import replace
from typing import NamedTuple

import numpy as np

from qubitune.hardware.backend import FrequencyChanges
from qubitune.hardware.program import Program, Readings, Sweep
from qubitune.model import parameters as p
from qubitune.model.statuses import SUCCESS, FitReliability
from qubitune.model.task_spec import READOUT_DURATION, Input, Output, TaskSpec
from qubitune.tasks.qubit.check_optimal_readout_amplitude.figure import surface_figure
from qubitune.tasks.qubit.check_optimal_readout_amplitude.surface import Array, Surface, fit_surface
from qubitune.tasks.qubit.check_optimal_readout_frequency.task import measure as find_peak
from qubitune.tasks.routines.settings import (
    ANY_FREQUENCY,
    READOUT_INPUTS,
    T1_HINT,
    range_parameter,
    readout,
)
from qubitune.tasks.routines.shots import NOISE_RISE, amplifier_noise, probe_relaxation, square_pi
from qubitune.tasks.routines.sweeps.further_rounds import naming_rounds
from qubitune.tasks.task import Context, Estimate, Finding, Rounds, Task

_OFFSETS_MHZ = np.linspace(-5, 5, 51)
# Of the peak in the distance between the states. For any other, the offsets are scaled.
_USUAL_WIDTHS_MHZ = (6.0, 20.0)
# The resonator task starts well below the best power, so the range leans upward.
_AMPLITUDE_FACTORS = (0.5, 2.5)
_AMPLITUDE_STEPS = 43
# Leaves 5 %, which costs every setting alike.
_REST_LIFETIMES = 3.0
_LEAST_REST_NS = 20e3
# Settings and shots for each round.
_ROUNDS = ((48, 48), (32, 100), (24, 250), (24, 400), (24, 600), *[(24, 1000)] * 9)
# A qubit with a T1 of 500 us needs this long. Starting again would lose all that was seen.
_MOST_SECONDS = 780.0
# Enough to show the curvature along the frequency in each round.
_COSTLY_FREQUENCIES = 6
# Settings that may be within this of the best fidelity stay in the search.
_WORTH_TRYING = 0.015
# Inside the one point that a readout may lose.
_ALLOWED_LOSS, _LOSS_SIGMAS = 0.008, 3.0
# Beyond this, the surface says more about the noise than about the readout.
_WORST_ERROR_RATE = 0.42
# The short rests and the rough flip count as errors here, so the fidelity comes out low.
_FIDELITY_DOUBT = 0.02


class _SearchRound(NamedTuple):
    settings: Array
    error_rates: Array
    shots: Array
    noise: float


def measure(context: Context) -> Rounds:
    peak = yield from find_peak(context)
    if peak.status != SUCCESS:
        return _before_the_range(context, peak)
    start = replace(readout(context), frequency_ghz=peak.values["readout_frequency"].value)
    width_mhz, flip = peak.metrics["width_mhz"], (square_pi(context),)
    ghz_per_offset = width_mhz / float(np.clip(width_mhz, *_USUAL_WIDTHS_MHZ)) / 1e3
    probed = yield from probe_relaxation(context, flip, start)
    if isinstance(probed, Finding):
        return _before_the_range(context, probed)
    rest_ns = round(max(_REST_LIFETIMES * probed[0], _LEAST_REST_NS), -2)

    amplitudes = _amplitudes(context)
    grid = np.stack(np.meshgrid(_OFFSETS_MHZ, np.log(amplitudes)), axis=-1).reshape(-1, 2)
    rounds: list[_SearchRound] = []
    worth_trying, rival, spent_seconds, is_sure = grid, grid[len(grid) // 2], 0.0, False
    for points, shots in _ROUNDS:
        settings = np.vstack([_choose(context, worth_trying, points, len(rounds)), rival])
        # The first point of each state only takes up what the other state left behind.
        offsets_mhz, log_amplitudes = settings[[0, *range(len(settings))]].T
        swept = replace(
            start,
            frequency_ghz=start.frequency_ghz + offsets_mhz * ghz_per_offset,
            amplitude=np.minimum(np.exp(log_amplitudes), context.max_amplitude),
        )
        program = Program((Sweep((), swept), Sweep(flip, swept)), shots, rest_ns, single_shot=True)
        spent_seconds += context.seconds_of(program)
        if rounds and spent_seconds > _MOST_SECONDS:
            break
        rounds.append(_count_errors(settings, (yield program)))
        quietest = min(each.noise for each in rounds)
        quiet = [each for each in rounds if each.noise < NOISE_RISE * quietest]
        tried, error_rates, counts = (np.concatenate([each[i] for each in quiet]) for i in range(3))
        surface = fit_surface(tried, error_rates, counts, grid)
        if is_sure := len(quiet) >= 3 and -surface.excess(_LOSS_SIGMAS).min() < _ALLOWED_LOSS:
            break
        worth_trying = grid[surface.excess(2.0) < _WORTH_TRYING]
        rival = grid[surface.excess(_LOSS_SIGMAS).argmin()]
    frequencies_ghz = start.frequency_ghz + _OFFSETS_MHZ * ghz_per_offset
    places = start.frequency_ghz + tried[:, 0] * ghz_per_offset, np.exp(tried[:, 1])
    modelled = surface.error_rate().reshape(len(amplitudes), -1)
    traces = surface_figure(frequencies_ghz, amplitudes, modelled, places, error_rates, counts)
    finding = _judge(context, surface, frequencies_ghz, amplitudes, is_sure)
    reason = finding.reason
    if np.max(context.run_parameters.get("amplitude_range", 0.0)) > context.max_amplitude:
        reason += f" The range was cut at the amplitude limit, {context.max_amplitude:g}."
    return replace(finding, reason=reason, traces=traces)


def _before_the_range(context: Context, finding: Finding) -> Finding:
    if "amplitude_range" not in context.run_parameters:
        return finding
    return replace(finding, reason=f"{finding.reason} So amplitude_range was not played.")


def _amplitudes(context: Context) -> Array:
    ends = context.run_parameters.get("amplitude_range")
    if not isinstance(ends, tuple):
        low, high = (factor * context.inputs["readout_amplitude"] for factor in _AMPLITUDE_FACTORS)
        ends = (low, high)
    highest = min(ends[1], context.max_amplitude)
    return np.geomspace(min(ends[0], 0.9 * highest), highest, _AMPLITUDE_STEPS)


def _choose(context: Context, settings: Array, points: int, round_index: int) -> Array:
    """Where each readout frequency costs an upload, a round has few, and plays them in turn."""
    rng = np.random.default_rng(context.seed + round_index)
    if context.capabilities.readout_changes is FrequencyChanges.ANY:
        return _spread_over(settings, points, rng)
    bands = np.array_split(np.unique(settings[:, 0]), _COSTLY_FREQUENCIES)
    few_mhz = [rng.choice(band) for band in bands if len(band)]
    chosen = _spread_over(settings[np.isin(settings[:, 0], few_mhz)], points, rng)
    return chosen[np.argsort(chosen[:, 0], kind="stable")]


def _spread_over(settings: Array, points: int, rng: np.random.Generator) -> Array:
    """One setting from each of `points` parts, so that they cover the region evenly."""
    bands = round(points**0.5)
    chosen = [
        rng.choice(part)
        for band in np.array_split(settings, bands)
        for part in np.array_split(band[np.argsort(band[:, 0], kind="stable")], points // bands)
        if len(part)
    ]
    return rng.permutation(np.array(chosen))


def _count_errors(settings: Array, readings: Readings) -> _SearchRound:
    ground, excited = (iq[1:] for iq in readings)
    axis = (excited - ground).mean(axis=1, keepdims=True).conj()
    low, high = (ground * axis).real, (excited * axis).real
    threshold = (np.median(low, axis=1, keepdims=True) + np.median(high, axis=1, keepdims=True)) / 2
    wrong = (low > threshold).sum(axis=1) + (high <= threshold).sum(axis=1)
    shots = np.full(len(settings), 2.0 * ground.shape[1])
    return _SearchRound(settings, (wrong + 0.375) / (shots + 0.75), shots, amplifier_noise(ground))


def _judge(
    context: Context, surface: Surface, frequencies_ghz: Array, amplitudes: Array, is_sure: bool
) -> Finding:
    row, column = divmod(surface.best, len(_OFFSETS_MHZ))
    fidelities = 1 - surface.error_rate().reshape(len(amplitudes), -1)
    amplitude, frequency_ghz = float(amplitudes[row]), float(frequencies_ghz[column])
    fidelity, loss = float(fidelities[row, column]), -float(surface.excess(_LOSS_SIGMAS).min())
    finding = Finding(
        SUCCESS,
        f"Amplitude {amplitude:.4g} at {frequency_ghz:.4f} GHz reads best.",
        r2=surface.r2,
        metrics={"possible_loss": loss},
    )
    if fidelity < 1 - _WORST_ERROR_RATE:
        reason = f"No setting tells the states apart in more than {fidelity:.0%} of shots."
        return replace(finding, status="NO_SIGNAL", reason=reason)
    at_top = row == len(amplitudes) - 1 and amplitude < context.max_amplitude
    if row == 0 or at_top:
        return replace(
            finding,
            status="AMPLITUDE_AT_EDGE",
            reason=f"The fidelity still rises at the end of the range, amplitude {amplitude:.4g}.",
            suggested_range=(amplitude / 2.2, min(2.2 * amplitude, context.max_amplitude)),
        )
    if column in (0, len(_OFFSETS_MHZ) - 1):
        reason = f"The fidelity still rises at the end of the range, {frequency_ghz:.4f} GHz."
        return replace(finding, status="FREQUENCY_AT_EDGE", reason=reason)
    if not is_sure:
        reason = f"The fidelity is too erratic to place its peak: another may be {loss:.1%} better."
        return replace(
            finding, status="UNCLEAR_OPTIMUM", reason=reason, reliability=FitReliability.UNRELIABLE
        )
    rows, columns = np.nonzero(surface.excess(1.0).reshape(fidelities.shape) < 0.001)
    step_ghz = float(frequencies_ghz[1] - frequencies_ghz[0])
    values = {
        "readout_amplitude": Estimate(amplitude, float(amplitudes[rows].std()) + 0.01 * amplitude),
        "readout_frequency": Estimate(
            frequency_ghz, float(frequencies_ghz[columns].std()) + step_ghz / 3
        ),
        "average_readout_fidelity": Estimate(fidelity, _FIDELITY_DOUBT),
    }
    return replace(finding, values=values)


TASK = naming_rounds(
    Task(
        TaskSpec(
            name="CheckOptimalReadoutAmplitude",
            inputs=(ANY_FREQUENCY, Input(parameter=p.CONTROL_AMPLITUDE), *READOUT_INPUTS, T1_HINT),
            outputs=(
                Output(parameter=p.READOUT_AMPLITUDE),
                Output(parameter=p.READOUT_FREQUENCY),
                # What a classification at the new settings should compare itself with.
                Output(parameter=p.AVERAGE_READOUT_FIDELITY, provisional=True, optional=True),
            ),
            run_parameters=(
                range_parameter(
                    "amplitude_range",
                    "The readout amplitudes to search.",
                    p.READOUT_AMPLITUDE.minimum,
                    p.READOUT_AMPLITUDE.maximum,
                ),
                READOUT_DURATION,
            ),
            typical_chip_seconds=10,
            typical_rounds=6,
            max_chip_seconds=_MOST_SECONDS + 120,
            # A bring-up keeps this readout while the mates go to their sweet spots. The qubit's
            # own bias then makes up for them, or else turns suspect itself.
            mate_bias_tolerance=1.0,
        ),
        measure,
    ),
    "its own sweep of frequency and look at T1 come before the range",
)
