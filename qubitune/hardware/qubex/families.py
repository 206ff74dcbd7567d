"""The two families of QuEL boxes: their grids, what one upload holds, and what it costs.

Limits are those of the e7awg firmware and of Qubex 1.5.0rc4. The cost of an upload and the link's
100 MB/s are assumed. The host's share was measured through the libraries' own code.
"""

from typing import NamedTuple

UPLOAD_SECONDS = 0.2


class Family(NamedTuple):
    sample_ns: float
    step_ns: float
    """Readout pulses and their windows start and end on these."""
    guard_ns: float
    """Qubex leaves this between the drive and the readout's own margin."""
    least_rest_ns: float
    """The boxes wait at least this long before they repeat an upload."""
    separate_lines: bool
    """Each line of an upload may have a length and a count of repeats of its own."""
    free_gaps: int | None
    """Silences on a line that need no samples. None: all."""
    pass_ratio: float
    """Seconds to upload one second of one line's samples."""
    pulse_seconds: float
    probe_seconds: float
    value_seconds: float
    """To fetch one single shot."""
    most_ns: float
    most_pulses: int
    most_probes: int
    most_samples: int
    """Of distinct waveforms."""
    most_values: int
    """That an upload of single shots brings back."""
    most_averaged_ns: float
    """Of windows whose samples the boxes average."""
    most_playing_seconds: float
    longest_window_ns: float


FAMILIES = {
    "quel1": Family(
        sample_ns=2.0,
        step_ns=8.0,
        guard_ns=128.0,
        least_rest_ns=0.0,
        separate_lines=True,
        # A generator has 16 chunks, and one may go to the silence before the first pulse.
        free_gaps=15,
        pass_ratio=26.0,
        pulse_seconds=4e-6,
        probe_seconds=2e-4,
        value_seconds=1e-7,
        # A quarter of a generator's memory, since the host holds several copies.
        most_ns=32e6,
        most_pulses=1_000_000,
        # A capture unit has 4,096 sections, and Qubex discards the first.
        most_probes=4095,
        most_samples=16_000_000,
        # Half of a capture unit's memory.
        most_values=16_000_000,
        # The integrator holds 4,096 words, of which the discarded window takes 4.
        most_averaged_ns=4092 * 8.0,
        most_playing_seconds=600.0,
        # The demodulator's window has 2,048 coefficients, one for each 8 ns.
        longest_window_ns=16_384.0,
    ),
    "quel3": Family(
        sample_ns=0.4,
        step_ns=0.8,
        guard_ns=0.0,
        least_rest_ns=1024.0,
        separate_lines=False,
        free_gaps=None,
        pass_ratio=0.0,
        pulse_seconds=4e-5,
        probe_seconds=4e-4,
        value_seconds=1e-5,
        most_ns=1e9,
        # The server states no limits. These keep a request within gRPC's usual 4 MiB.
        most_pulses=40_000,
        most_probes=4096,
        most_samples=150_000,
        most_values=4_000_000,
        most_averaged_ns=3e6,
        # Qubex holds a session for 30 s from the trigger.
        most_playing_seconds=20.0,
        # Qubex warns of waveforms with over 65,536 samples.
        longest_window_ns=52_000.0,
    ),
}
