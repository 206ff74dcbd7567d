"""Small programs from a qubit's stored values, and what the simulated boxes made of them."""

from typing import NamedTuple

import numpy as np

from qubitune.hardware.program import Channel, Measure, Play, Port, Program, Shape, Sweep


class Played(NamedTuple):
    qubit: str
    bursts: list
    probes: list
    period_ns: float
    shots: int
    single_shot: bool

    @property
    def rests_ns(self):
        """From each probe's end to the first burst after it, around the period too."""
        starts_ns = np.sort([burst.start_ns for burst in self.bursts])
        starts_ns = np.append(starts_ns, starts_ns[0] + self.period_ns)
        ends_ns = np.array([probe.start_ns + probe.duration_ns for probe in self.probes])
        return starts_ns[np.searchsorted(starts_ns, ends_ns)] - ends_ns

    @property
    def heights(self):
        bursts = sorted(self.bursts, key=lambda burst: burst.start_ns)
        return [round(float(np.abs(burst.samples).max()), 3) for burst in bursts]


def played(lab, qubit):
    return [Played(*each) for each in lab.boxes.played if each[0] == qubit]


def frequency_ghz(burst):
    turn_rad = np.angle(np.vdot(burst.samples[:-1], burst.samples[1:]))
    return burst.carrier_ghz - turn_rad / (2 * np.pi * burst.sample_ns)


def readout(driver, qubit, named=False, **changes):
    own = driver.initial_values()[qubit]
    settings = {"frequency_ghz": own["readout_frequency"], "amplitude": own["readout_amplitude"]}
    channel = Channel(Port.READOUT, qubit if named else None)
    return Measure(**{**settings, "duration_ns": 384.0, "channel": channel, **changes})


def flip(driver, qubit, share=1.0, named=False):
    own, channel = driver.initial_values()[qubit], Channel(Port.DRIVE, qubit if named else None)
    amplitude = share * own["pi_amplitude"]
    return Play(own["qubit_frequency"], amplitude, 32.0, Shape.FLAT_TOP, channel=channel)


def staircase(driver, qubit, points, shots, rest_ns, **options):
    """Point k has a square pulse of height (k + 1) / 1000."""
    pulse = Play(flip(driver, qubit).frequency_ghz, np.arange(1, points + 1) / 1000, 40.0)
    return Program((Sweep((pulse,), readout(driver, qubit)),), shots, rest_ns, **options)


def excitation(driver, qubit, iq):
    """0 for what the ground state reads, and 1 for what it reads after a π pulse."""
    sweep = Sweep((flip(driver, qubit, np.array([0.0, 1.0])),), readout(driver, qubit))
    ((ground, excited),) = driver.run({qubit: Program((sweep,), 4000, 6e5)})[qubit]
    return ((iq - ground) / (excited - ground)).real
