"""In place of the qubits: each reading says what was played for it, and for the one before it."""

import numpy as np

from qubitune.hardware.program import waveform
from qubitune.hardware.timeline import shots_of
from tests.support.sampled_chip import Burst, Probe

# Of a mark, and so also 100 ns of a rest.
TOLERANCE = 1e-4
_REST_UNIT_NS = 1e6


def echo(_qubit, bursts, probes, period_ns, shots, single_shot=False):
    """I marks a probe and the pulses before it. Q marks those of the probe before, and the gap."""
    starts_ns = np.array([probe.start_ns for probe in probes])
    own = [[] for _ in probes]
    for burst in bursts:
        own[np.searchsorted(starts_ns, burst.start_ns) % len(probes)].append(burst)
    drives = np.array([_mark(*each) for each in zip(own, starts_ns, strict=True)])
    tones = np.array([p.frequency_ghz * 10 + p.amplitude + p.duration_ns / 1e3 for p in probes])
    gaps_ns = (starts_ns - np.roll(starts_ns, 1) - 1) % period_ns + 1
    iq = drives + tones + 1j * (np.roll(drives, 1) + gaps_ns / _REST_UNIT_NS)
    return np.outer(iq, np.ones(shots)) if single_shot else iq


def echo_of(program, qubit=None):
    """What a controller would give that held the whole program. `qubit` is as channels name it."""
    bursts, probes, origin_ns = [], [], 0.0
    for shot in shots_of(program):
        for start_ns, play, phase_rad in shot.pulses:
            if play.channel.qubit == qubit:
                samples = waveform(play.shape, play.duration_ns, play.beta, int(play.duration_ns))
                turn = np.exp(1j * (phase_rad + 2 * np.pi * play.frequency_ghz * origin_ns))
                own = play.frequency_ghz, 1.0, play.amplitude * turn * samples
                bursts.append(Burst(origin_ns + start_ns, *own))
        probes += [
            Probe(origin_ns + start_ns, each.frequency_ghz, each.amplitude, each.duration_ns)
            for start_ns, each in shot.measurements
            if each.channel.qubit == qubit
        ]
        origin_ns += shot.duration_ns + program.rest_ns
    return echo(qubit, bursts, probes, origin_ns, program.shots, program.single_shot)


def _mark(bursts, probe_ns):
    """A number that any change of the field would move, bar one of all its phases alike."""
    total, count = 0.0, 0
    for start_ns, carrier_ghz, _, samples in bursts:
        times_ns = start_ns + np.arange(len(samples)) + 0.5
        field = samples * np.exp(-2j * np.pi * (carrier_ghz * times_ns % 1))
        total += field @ np.exp(0.1j * (times_ns - probe_ns) ** 2)
        count += np.count_nonzero(samples)
    return abs(total) / np.sqrt(count or 1)
