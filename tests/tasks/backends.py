"""Makes a bench behave as other control stacks do, and starts it from a tuned qubit."""

from dataclasses import replace

import numpy as np

from qubitune.hardware.program import Lookup, Play, Repeat, ShiftPhase
from qubitune.hardware.twin.evolution import level_transfer
from qubitune.model.parameters import TARGET_RABI_RATE_MHZ
from tests.tasks.bench import Bench


def tuned(seed=0, faults=(), **options):
    """A bench whose frequency and control amplitude are right, and all else stale."""
    bench = Bench(seed, faults=faults, **options)
    bench.stored["qubit_frequency"] = bench.transmon.frequency_ghz
    rate_ghz = TARGET_RABI_RATE_MHZ / 1e3
    bench.stored["control_amplitude"] = bench.transmon.amplitude_for(rate_ghz)
    return bench


def invert_phases(bench, beta_too=False):
    """The backend counts phase the other way round."""

    def inverted(step):
        if isinstance(step, Play):
            beta = -step.beta if beta_too else step.beta
            return replace(step, phase_rad=-step.phase_rad, beta=beta)
        if isinstance(step, ShiftPhase):
            return ShiftPhase(-step.angle_rad)
        if isinstance(step, Repeat):
            return Repeat(tuple(map(inverted, step.steps)), step.count)
        if isinstance(step, Lookup):
            blocks = tuple(tuple(map(inverted, block)) for block in step.blocks)
            return Lookup(blocks, step.indices)
        return step

    def play(program, real=bench.play):
        sweeps = [replace(s, steps=tuple(map(inverted, s.steps))) for s in program.sweeps]
        return real(replace(program, sweeps=tuple(sweeps)))

    bench.play = play
    return bench


def give_populations(bench):
    """The backend is an emulator: exact populations, each shot from the ground state."""

    def play(program):
        return tuple(
            1 - level_transfer(bench.transmon, sweep.steps, sweep.points)[:, 0, 0] + 0j
            for sweep in program.flat.sweeps
        )

    bench.play = play
    return bench


def give_constant(bench, value):
    """The backend returns the same number whatever is played."""
    bench.play = lambda program: tuple(
        np.full(sweep.points, value, dtype=complex) for sweep in program.sweeps
    )
    return bench


def jump_after(bench, jobs):
    """Sets when a `frequency_jump` fault strikes."""
    bench.history["jumps_after_jobs"] = bench.history.get("jobs", 0) + jobs
    return bench
