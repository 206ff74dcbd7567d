"""Builds twins, and reads populations from them with the help of their truth."""

import numpy as np

from qubitune.hardware.program import Measure, Play, Program, Shape, Sweep
from qubitune.hardware.twin import gates
from qubitune.hardware.twin.backend import Twin
from qubitune.hardware.twin.chips import twin_chip
from qubitune.model.chip import BackendChoice


def make_twin(*placed, name="twin-16", changes=None, **options):
    backend = BackendChoice(name="twin", options={"placed_faults": list(placed), **options})
    return Twin(twin_chip(name).model_copy(update={"backend": backend, **(changes or {})}))


def transmon_of(twin, target="0"):
    return twin.transmon(target, {}, 0)


def true_pulse(twin, name, target="0"):
    transmon = transmon_of(twin, target)
    amplitude = gates.best_amplitude(transmon, gates.GATES[name], 0.0)
    return Play(transmon.frequency_ghz, amplitude, 32.0, Shape.FLAT_TOP)


def program_of(twin, steps, target="0", shots=10**8, rest_ns=1e8, **settings):
    """Reads gently, so that the readout excites nothing."""
    resonator = twin.readout(target).resonator
    measure = Measure(resonator.good_frequency_ghz, resonator.critical_amplitude / 5, 384.0)
    return Program((Sweep(tuple(steps), measure),), shots, rest_ns, **settings)


def excited(twin, steps, target="0", overlaps=(), **settings):
    """The signal, from 0 with no pulse to 1 after a pi pulse."""
    ground, flipped = (
        twin.simulate(target, program_of(twin, reference, target), {}, [])[0]
        for reference in ([], [true_pulse(twin, "pi", target)])
    )
    (signal,) = twin.simulate(target, program_of(twin, steps, target, **settings), {}, overlaps)
    return np.real((signal - ground) / (flipped - ground))
