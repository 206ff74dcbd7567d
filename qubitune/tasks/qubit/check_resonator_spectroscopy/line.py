"""The rounds that a whole readout line shares: where its resonators are, and what power they take.

Nothing here may depend on which of the line's qubits asks, since they all get one run's data.
"""

import zlib
from collections.abc import Generator
from dataclasses import dataclass, replace

import numpy as np
from numpy.typing import NDArray

from qubitune.hardware.program import Measure, Program, Readings, Sweep
from qubitune.model.task_spec import READOUT_DURATION
from qubitune.tasks.analysis import Line, analyze
from qubitune.tasks.routines.scans import within
from qubitune.tasks.routines.settings import number
from qubitune.tasks.task import Context, Trace

# A resonator is a few MHz wide.
_STEP_GHZ = 0.001
_MAX_POINTS = 4001
_CLOSER_LOOK_GHZ = 0.012
# How far beyond the design values to look, and with how many shots. The later looks are for a
# line that shows too few resonators, perhaps through passing noise.
_LOOKS = ((0.07, 512), (0.15, 1024), (0.15, 2048))
# Of the design amplitude: too little to shift any resonator.
_SCAN_POWER = 0.3
# No qubit is excited, so only the resonator must empty.
_SCAN_REST_NS = 2e3
_LEAST_SIGNIFICANCE = 7.0

# In units of the design amplitude, from the scan's power to well past punch-out.
_LADDER = np.geomspace(0.3, 4.0, 16)
_LADDER_REST_NS = 20e3
_LADDER_SHOTS = (200, 800, 3200)
# Of the dip's depth.
_MOVED_SHARE = 0.3
# Leaves room below punch-out, where the readout starts to excite the qubit.
_BELOW_ONSET = 0.62


@dataclass(frozen=True)
class Scan:
    dips: tuple[Line, ...]
    """In order of frequency."""
    transmits: bool
    r2: float
    trace: Trace


@dataclass(frozen=True)
class Dip:
    line: Line
    amplitude: float
    """Safely below the power at which it starts to move."""
    moves: bool
    """A resonator that is coupled to a qubit shifts at high power."""


def scan_line(context: Context) -> Generator[Program, Readings, Scan]:
    designs_ghz = design_values(context, "readout_frequency")
    amplitude = min(_SCAN_POWER * _design_amplitude(context), context.max_amplitude)
    for margin_ghz, shots in _LOOKS:
        window = context.run_parameters.get("frequency_range")
        if not isinstance(window, tuple):
            window = (designs_ghz[0] - margin_ghz, designs_ghz[-1] + margin_ghz)
            window = within(window, context.readout_band, _CLOSER_LOOK_GHZ)
        points = int(np.clip(round((window[1] - window[0]) / _STEP_GHZ) + 1, 41, _MAX_POINTS))
        frequency_ghz = np.linspace(*window, points)
        iq = yield from _shared(context, frequency_ghz, amplitude, shots, _SCAN_REST_NS)
        found = analyze("resonator_spectroscopy", frequency_ghz, iq)
        dips = [d for d in found.lines if d.height < 0 and d.significance > _LEAST_SIGNIFICANCE]
        if len(dips) >= len(designs_ghz):
            break
    background = float(np.median(np.abs(iq)))
    return Scan(
        dips=tuple(sorted(dips)),
        transmits=background > 1.5 * float(np.median(np.abs(np.diff(iq)))),
        r2=found.r2,
        trace=Trace("Readout line", "frequency (GHz)", found.x, found.y, found.curve),
    )


def find_powers(context: Context, scan: Scan) -> Generator[Program, Readings, list[Dip]]:
    """Raises the power on each dip until its transmission changes."""
    usual = _design_amplitude(context)
    amplitudes = _LADDER * min(usual, context.max_amplitude / _LADDER[-1])
    centres_ghz = np.array([dip.centre for dip in scan.dips])
    points = np.repeat(centres_ghz, len(amplitudes)), np.tile(amplitudes, len(centres_ghz))
    depths = np.array([abs(dip.height) for dip in scan.dips]) / min(
        _SCAN_POWER * usual, context.max_amplitude
    )
    for shots in _LADDER_SHOTS:
        iq = yield from _shared(context, *points, shots, _LADDER_REST_NS)
        through = iq.reshape(len(centres_ghz), -1) / amplitudes
        change = np.abs(through - through[:, :3].mean(axis=1, keepdims=True)) / depths[:, None]
        if np.median(change[:, :3]) < _MOVED_SHARE / 4:
            break
    dips = []
    for line, moved in zip(scan.dips, change, strict=True):
        # From the top down, so that noise at the lowest powers cannot pass for the onset.
        settled = np.minimum.accumulate(moved[::-1])[::-1]
        moves = bool(settled[-1] > _MOVED_SHARE)
        onset = float(np.interp(_MOVED_SHARE, settled, amplitudes)) if moves else usual
        dips.append(Dip(line, min(_BELOW_ONSET * onset, context.max_amplitude), moves))
    return dips


def design_values(context: Context, name: str) -> list[float]:
    """Sorted, for the whole line. A chip file without them leaves only this qubit's input."""
    values = [design[name] for design in context.mux_designs if name in design]
    return sorted(values or [context.inputs[name]])


def _design_amplitude(context: Context) -> float:
    return float(np.median(design_values(context, "readout_amplitude")))


def _shared(
    context: Context,
    frequency_ghz: NDArray[np.float64],
    amplitude: NDArray[np.float64] | float,
    shots: int,
    rest_ns: float,
) -> Generator[Program, Readings, NDArray[np.complex128]]:
    duration_ns = number(context, READOUT_DURATION.name) or 0.0
    program = Program((Sweep((), Measure(frequency_ghz, amplitude, duration_ns)),), shots, rest_ns)
    # Named for its settings, so that qubits share it only if they ask for the very same thing.
    settings = np.hstack([frequency_ghz, amplitude, duration_ns, shots, rest_ns])
    (iq,) = yield replace(program, shared_as=f"resonators-{zlib.crc32(settings.tobytes()):08x}")
    return iq
