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
from qubitune.tasks.analysis import Line
from qubitune.tasks.analysis.fitting.separable import r_squared
from qubitune.tasks.qubit.check_resonator_spectroscopy.resonances import find_resonances
from qubitune.tasks.routines.settings import number
from qubitune.tasks.routines.sweeps.scans import within
from qubitune.tasks.task import Context, Trace

# The narrowest resonators are this wide.
_STEP_GHZ = 0.0005
_MAX_POINTS = 4001
_CLOSER_LOOK_GHZ = 0.012
# How far beyond the design values to look, and with how many shots. The later looks are for a
# line that shows too few resonators, perhaps through passing noise.
_LOOKS = ((0.07, 256), (0.1, 768), (0.15, 1536))
# Of the design amplitude: too little to shift any resonator.
_SCAN_POWER = 0.3
# No qubit is excited, so only the resonator must empty.
SCAN_REST_NS = 2e3
# A lower line on a resonator's flank is a flaw in its shape, or its excited qubit.
_RIVAL_HEIGHT = 0.35
# Of two widths added. Resonators closer than this read each other's qubits.
_OVERLAP_WIDTHS = 0.65
# The background over the noise of one point.
_CLEAR_SIGMAS = 15.0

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
    """In order of frequency. A peak counts as a dip."""
    doubled: tuple[Line, ...]
    """Those that hold a second resonator within their width."""
    is_clear: bool
    """Whether even a shallow dip would have shown."""
    transmits: bool
    r2: float
    trace: Trace


@dataclass(frozen=True)
class Dip:
    line: Line
    amplitude: float
    """Safely below the power at which it starts to move."""
    signal: float
    """Its depth at that amplitude."""
    moves: bool
    """A resonator that is coupled to a qubit shifts at high power."""
    trace: Trace


def scan_line(context: Context) -> Generator[Program, Readings, Scan]:
    designs_ghz = design_values(context, "readout_frequency")
    amplitude = scan_amplitude(context)
    for margin_ghz, shots in _LOOKS:
        window = context.run_parameters.get("frequency_range")
        if not isinstance(window, tuple):
            window = (designs_ghz[0] - margin_ghz, designs_ghz[-1] + margin_ghz)
            window = within(window, context.readout_band, _CLOSER_LOOK_GHZ)
        points = int(np.clip(round((window[1] - window[0]) / _STEP_GHZ) + 1, 41, _MAX_POINTS))
        frequency_ghz = np.linspace(*window, points)
        iq = yield from _shared(context, frequency_ghz, amplitude, shots, SCAN_REST_NS)
        magnitude = np.abs(iq)
        found = find_resonances(frequency_ghz, magnitude, len(designs_ghz))
        dips, doubled = _told_apart(found.lines)
        if len(dips) >= len(designs_ghz):
            doubled = []  # Every qubit has a resonator to itself.
            break
    return Scan(
        dips=tuple(sorted(dips)),
        doubled=tuple(doubled),
        is_clear=float(np.median(magnitude)) > _CLEAR_SIGMAS * found.noise,
        # Noise alone has a magnitude of 1.9 times its own scatter.
        transmits=float(np.median(magnitude)) > 2.8 * found.noise,
        r2=r_squared(magnitude, np.ones(points), float(np.sum((magnitude - found.curve) ** 2))),
        trace=Trace(
            "Readout line",
            "frequency (GHz)",
            frequency_ghz,
            magnitude,
            found.curve,
            y_label="transmission",
            sigma=found.noise,
            marks={"resonators": [dip.centre for dip in dips]},
        ),
    )


def _told_apart(lines: list[Line]) -> tuple[list[Line], list[Line]]:
    """The clearest of each group that overlaps, and those among them that have a rival."""
    dips, doubled = list[Line](), list[Line]()
    for line in sorted(lines, key=lambda each: -each.significance):
        hosts = [
            dip
            for dip in dips
            if abs(dip.centre - line.centre) < _OVERLAP_WIDTHS * (dip.width + line.width)
        ]
        doubled += [dip for dip in hosts if abs(line.height) > _RIVAL_HEIGHT * abs(dip.height)]
        if not hosts:
            dips.append(line)
    return dips, doubled


def find_powers(context: Context, scan: Scan) -> Generator[Program, Readings, list[Dip]]:
    """Raises the power on each dip until its transmission changes."""
    usual = _design_amplitude(context)
    amplitudes = _LADDER * min(usual, context.max_amplitude / _LADDER[-1])
    centres_ghz = np.array([dip.centre for dip in scan.dips])
    points = np.repeat(centres_ghz, len(amplitudes)), np.tile(amplitudes, len(centres_ghz))
    depths = np.array([abs(dip.height) for dip in scan.dips]) / scan_amplitude(context)
    for shots in _LADDER_SHOTS:
        iq = yield from _shared(context, *points, shots, _LADDER_REST_NS)
        through = iq.reshape(len(centres_ghz), -1) / amplitudes
        change = np.abs(through - through[:, :3].mean(axis=1, keepdims=True)) / depths[:, None]
        if np.median(change[:, :3]) < _MOVED_SHARE / 4:
            break
    dips = []
    for line, depth, moved in zip(scan.dips, depths, change, strict=True):
        # From the top down, so that noise at the lowest powers cannot pass for the onset.
        settled = np.minimum.accumulate(moved[::-1])[::-1]
        moves = bool(settled[-1] > _MOVED_SHARE)
        onset = float(np.interp(_MOVED_SHARE, settled, amplitudes)) if moves else usual
        amplitude = min(_BELOW_ONSET * onset, context.max_amplitude)
        trace = Trace(
            f"{line.centre:.4f} GHz",
            "readout amplitude",
            amplitudes,
            moved,
            y_label="change, over the dip's depth",
            panel="Power on each resonator",
        )
        dips.append(Dip(line, amplitude, float(depth) * amplitude, moves, trace))
    return dips


def design_values(context: Context, name: str) -> list[float]:
    """Sorted, for the whole line. A chip file without them leaves only this qubit's input."""
    values = [design[name] for design in context.mux_designs if name in design]
    return sorted(values or [context.inputs[name]])


def scan_amplitude(context: Context) -> float:
    return min(_SCAN_POWER * _design_amplitude(context), context.max_amplitude)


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
