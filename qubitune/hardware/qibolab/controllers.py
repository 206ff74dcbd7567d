"""How Qibolab's controllers differ, as read from their drivers in Qibolab 0.2.14 to 0.2.17."""

import math
from dataclasses import dataclass
from typing import Literal

from qubitune.hardware.backend import Band


@dataclass(frozen=True)
class Controller:
    """The defaults suit a controller of which nothing is known."""

    step_ns: float = 1.0
    shortest_ns: float = 0.0
    delay_trim_ns: float = 0.0
    """To take off a delay, so that it lasts as long as asked."""
    quadrature_sign: int = -1
    """A mixer plays `Re((I + iQ)·exp(iωt))`, so the qubit sees the conjugate envelope."""
    plays_drag: bool = True
    """Whether it plays the quadrature of Qibolab's `Drag` envelope."""
    readout_lasts: Literal["probe", "window", "flight_and_window"] = "window"
    """For how long a readout holds its channel."""
    bandwidth_ghz: float | None = None
    """On each side of a channel's local oscillator."""
    oscillator_ghz: Band = (2.0, 18.0)
    flux_unit: Literal["pulse", "volt", "qcm"] | None = None
    """Of a flux line's offset: that of a pulse's amplitude, volts, or what the release makes it."""

    packs_points: bool = False
    """Many points go into one sequence, with their rests as delays."""
    keeps_order: bool = False
    """Its loop over shots is the outermost, around the sweepers and the sequence."""
    sweeps_frequency: bool = False
    """No other sweeper is exact on all points. Qblox truncates an amplitude's step, leaves a
    swept phase on, and does not split a swept wait; Quantum Machines rounds a swept wait.
    Qblox truncates an offset's step too, and before 0.2.17 sweeps it in another unit."""
    joins_pulses: bool = False
    """Runs of pulses become one waveform each, with their phases in its samples."""
    acquires_copies: bool = True
    """False where a probe can play without a window, which then takes none of the memory."""

    most_readouts: float = math.inf
    most_instructions: float = math.inf
    """In one sequence, over all of its channels."""
    wait_instructions: int = 1
    most_waveforms: float = math.inf
    most_samples: float = math.inf
    """For one channel, I and Q together."""
    upload_pulses: int | None = None
    """A point of so many pulses fits the limits above, with the point before it."""

    load_seconds: float = 0.2
    point_seconds: float = 0.0
    pulse_seconds: float = 0.0
    prepares_in: frozenset[str] = frozenset()
    """Functions of its driver that return before anything plays."""
    measures_within: bool = True
    """A measurement acts on the qubit, so that a shot can go on after it."""
    is_qblox: bool = False
    is_software: bool = False
    """Each shot then starts in the ground state, and nothing plays after an error."""


_BY_CLASS = {
    # Qibolab counts 1.6 lines for each event against the 16,384 of one sequencer. The costs are
    # the host's, as measured above Qblox's dummy cluster, and 0.2 s assumed for each upload.
    "Cluster": Controller(
        shortest_ns=4.0,
        readout_lasts="flight_and_window",
        bandwidth_ghz=0.5,
        flux_unit="qcm",
        packs_points=True,
        keeps_order=True,
        sweeps_frequency=True,
        joins_pulses=True,
        acquires_copies=False,
        most_readouts=32,
        most_instructions=10_000,
        most_waveforms=2**10,
        most_samples=2**14,
        upload_pulses=9600,
        load_seconds=0.22,
        point_seconds=1e-3,
        pulse_seconds=40e-6,
        prepares_in=frozenset(
            {"_batch_sequences", "compile", "validate_sequence"}
            | {"configure", "_configure_modules", "_configure_sequencers"}
        ),
        is_qblox=True,
    ),
    # A delay of d lasts `d // 4 + 1` cycles of 4 ns, and nothing lasts under four.
    "QmController": Controller(
        step_ns=4.0,
        shortest_ns=16.0,
        delay_trim_ns=1.0,
        bandwidth_ghz=0.4,
        flux_unit="volt",
        packs_points=True,
        keeps_order=True,
        sweeps_frequency=True,
        most_readouts=30,
        most_instructions=1_000_000,
        most_samples=40_000,
        prepares_in=frozenset(
            {"configure_channels", "register_pulses", "register_acquisitions"}
            | {"preprocess_sweeps", "program", "open_qm", "compile"}
        ),
    ),
    # The order of its loops is up to Keysight's closed library. Its driver rests for 0.2 s.
    "KeysightQCS": Controller(
        plays_drag=False,
        readout_lasts="probe",
        packs_points=True,
        sweeps_frequency=True,
        load_seconds=0.4,
        prepares_in=frozenset({"process_sweepers", "create_layer"}),
    ),
    # The smallest board's program holds about 70 pulses. A sweep in its firmware ends at the stop
    # that Qibolab means to exclude, and one in software is an upload for each point anyway.
    "RFSoC": Controller(
        flux_unit="pulse",
        most_instructions=70,
        wait_instructions=0,
        upload_pulses=69,
        prepares_in=frozenset({"_validate_input_command", "_", "order_pulse_sequence"}),
    ),
    # It drives with `I·cos + Q·sin`, where a mixer gives `I·cos − Q·sin`.
    "EmulatorController": Controller(
        quadrature_sign=1, flux_unit="pulse", measures_within=False, is_software=True
    ),
    "DummyInstrument": Controller(flux_unit="pulse", is_software=True),
}


def controller_of(instrument: object) -> Controller:
    """By the name of its class, since each driver imports its maker's library."""
    names = (kind.__name__ for kind in type(instrument).__mro__)
    return next((_BY_CLASS[name] for name in names if name in _BY_CLASS), Controller())
