"""The twin as a backend: turns programs into the IQ data that its chip would give."""

import math
from collections import ChainMap
from collections.abc import Sequence
from dataclasses import replace
from functools import cache, cached_property, partial
from itertools import pairwise
from typing import NamedTuple

import numpy as np

from qubitune.hardware.backend import DRIFT_S, IDEAL, History, InstrumentError, Overlap
from qubitune.hardware.program import (
    FluxLine,
    Play,
    Port,
    Program,
    Readings,
    Sweep,
    Wait,
    channels_of,
    walk,
)
from qubitune.hardware.twin.coupling_faults import with_coupling_faults
from qubitune.hardware.twin.drift.paths import Drift
from qubitune.hardware.twin.faults import Kind, deal, stream
from qubitune.hardware.twin.flux.biases import remember, remembered
from qubitune.hardware.twin.flux.tuning import following, predistorted, tuned
from qubitune.hardware.twin.flux.wiring import Biases
from qubitune.hardware.twin.joined.disturbance import Mate, ending
from qubitune.hardware.twin.joined.line import LineMate, company, tones_of
from qubitune.hardware.twin.joined.survey import Survey
from qubitune.hardware.twin.joined.track import RecentTracks, Track
from qubitune.hardware.twin.options import read_options
from qubitune.hardware.twin.pairs.pair import Pair
from qubitune.hardware.twin.pairs.shots import play_pair
from qubitune.hardware.twin.qubits import Fabrication
from qubitune.hardware.twin.readout import Readout
from qubitune.hardware.twin.shots import Beside, play
from qubitune.hardware.twin.stale import stale_values
from qubitune.hardware.twin.transmon import Transmon
from qubitune.model.chip import Chip, coupling_id, is_coupling, qubits_of, unkeyed

JUMPS_AFTER_JOBS = "jumps_after_jobs"
_LATEST_PASSING_FAULT_JOB = 16
_LATEST_JUMP_JOB = 8

# What a job that overlaps throughout does, by what it shares with the target.
_COUPLING_SHIFT_GHZ = 0.0005
_BOX_DRIVE_LOSS = 0.1
_MUX_DEPHASING_PER_NS = 5e-4
_MUX_ADDED_NOISE = 1.0


class _Job(NamedTuple):
    target: str
    program: Program
    history: History
    number: int
    overlaps: Sequence[Overlap]
    biases: Biases


class Twin:
    capabilities = IDEAL

    def __init__(self, chip: Chip) -> None:
        seed, fault_share, placed, on_couplings, ordered_shots, zeroed, moves = read_options(chip)
        prefix = "" if chip.id.startswith("twin") else "twin-"
        self.hardware_id = f"{prefix}{chip.id}.seed{seed}"
        qubits = Fabrication(chip, seed, deal(chip, seed, fault_share, placed))
        self.fabrication = replace(
            with_coupling_faults(qubits, fault_share, on_couplings), moves=moves, zero_biases=zeroed
        )
        self._wiring = self.fabrication.wiring
        ports = IDEAL.ports | {Port.FLUX} if self._wiring.qubits else IDEAL.ports
        self.capabilities = replace(IDEAL, interleaves_shots=ordered_shots, ports=ports)
        self.drift = Drift(chip, seed)
        self.readout = cache(self.fabrication.readout)
        self._transmon = cache(self.fabrication.transmon)
        self._lone = cache(self.fabrication.lone_transmon)
        self._exchange_ghz = cache(self.fabrication.exchange_ghz)
        self._crosstalk = cache(self.fabrication.crosstalk)
        self._resonator = cache(self.fabrication.resonator_as_seen)
        self._compression = cache(self.fabrication.amplifier_compression)
        self._track = RecentTracks().of
        self._couplings = {frozenset(pair) for pair in chip.couplings}

    def initial_values(self) -> dict[str, dict[str, float]]:
        return {qubit: dict(values) for qubit, values in self._stale.items()}

    def initial_survey(self, qubit: str) -> dict[str, dict[str, float]]:
        return self.survey.of(qubit)

    @cached_property
    def survey(self) -> Survey:
        return Survey(self.fabrication, self._stale)

    @cached_property
    def _stale(self) -> dict[str, dict[str, float]]:
        return {q: stale_values(self.fabrication, q) for q in self.fabrication.chip.qubits}

    def transmon(
        self, target: str, history: History, after_jobs: float, biases: Biases | None = None
    ) -> Transmon:
        """The qubit in the last of its first `after_jobs` jobs; the mean, if it scatters.

        It has drifted for as long as `history` says. Its lines are at `biases`, or as in that job.
        """
        at_top = self._at_top(target, history, after_jobs)
        if not self._wiring.qubits:
            return at_top
        lines = remembered(history, after_jobs) if biases is None else biases

        def alone(qubit: str) -> Transmon:
            if qubit == target:
                return tuned(at_top, self.flux(qubit, lines, history.get(DRIFT_S, 0.0)))
            return tuned(self._lone(qubit), self.flux(qubit, lines))

        return self.fabrication.among(target, alone)

    def flux(self, qubit: str, biases: Biases, drift_s: float = 0.0) -> float:
        """In quanta from a sweet spot. A line that is not named is at its first stored bias."""
        if not self._lone(qubit).squid:
            return 0.0
        flux = self._wiring.flux(qubit, ChainMap(dict(biases), self.fabrication.stale_biases))
        drifted = self.drift.flux(qubit, np.array([drift_s])).item() if drift_s else 0.0
        return flux + self.fabrication.moved_fluxes[qubit] + drifted

    def readout_at(self, target: str, biases: Biases) -> Readout:
        """With each resonator on its line where its qubit's bias puts it."""
        if not self._wiring.qubits:
            return self.readout(target)
        resonators = {
            q: following(self._resonator(q), self._lone(q).squid, self.flux(q, biases))
            for q in self.fabrication.lines[self.fabrication.chip.qubits[target].mux]
        }
        own = resonators.pop(target)
        return replace(self.readout(target), resonator=own, others=tuple(resonators.values()))

    def _at_top(self, target: str, history: History, after_jobs: float) -> Transmon:
        transmon = self._drifted(target, history.get(DRIFT_S, 0.0))
        if after_jobs <= history.get(JUMPS_AFTER_JOBS, np.inf):
            return transmon
        jump_ghz = self.fabrication.strength(target, Kind.FREQUENCY_JUMP) or 0.0
        return replace(transmon, frequency_ghz=transmon.frequency_ghz + jump_ghz)

    def _drifted(self, qubit: str, drift_s: float) -> Transmon:
        transmon = self._transmon(qubit)
        if not drift_s:
            return transmon
        drifted = self.drift.of(qubit, np.array([drift_s]))
        return replace(
            transmon,
            frequency_ghz=transmon.frequency_ghz + drifted.frequency_ghz.item(),
            rabi_ghz_per_amplitude=transmon.rabi_ghz_per_amplitude * drifted.drive_gain.item(),
            t1_ns=transmon.t1_ns * drifted.t1_factor.item(),
        )

    def pair(self, target: str, history: History, biases: Biases | None = None) -> Pair:
        """A coupling's qubits as their own latest jobs left them; the mean, if they scatter."""
        (one, other), biases = qubits_of(target), biases or {}
        spectators = [
            tuple(
                self._coupled(qubit, beside, history, biases)
                for beside in self.fabrication.chip.neighbours(qubit)
                if beside not in (one, other)
            )
            for qubit in (one, other)
        ]
        leak = self._wiring.leak
        return replace(
            self._coupled(one, other, history, biases),
            spectators=(spectators[0], spectators[1]),
            flux_crosstalk=(leak(one, other), leak(other, one)),
        )

    def _coupled(self, one: str, other: str, history: History, biases: Biases) -> Pair:
        def transmon(qubit: str, partner: str) -> Transmon:
            own = unkeyed(qubit, history) | {DRIFT_S: history.get(DRIFT_S, 0.0)}
            return self.transmon(qubit, own, own.get("jobs", 0), biases).without(partner)

        return Pair(
            (transmon(one, other), transmon(other, one)),
            self._exchange_ghz(coupling_id(one, other)),
            (self._crosstalk(one, other), self._crosstalk(other, one)),
        )

    def disturbs(self, other: str, target: str) -> bool:
        return any(any(self._shared(other, qubit)) for qubit in qubits_of(target))

    def _shared(self, other: str, qubit: str) -> tuple[bool, bool, bool]:
        """Whether a qubit shares a coupling, a box and a readout line with another target."""
        qubits = self.fabrication.chip.qubits
        mine, theirs = qubits[qubit], qubits_of(other)
        return (
            any({qubit, each} in self._couplings for each in theirs),
            any(not set(mine.boxes).isdisjoint(qubits[each].boxes) for each in theirs),
            any(mine.mux == qubits[each].mux for each in theirs),
        )

    def simulate(
        self, target: str, program: Program, history: History, overlaps: Sequence[Overlap]
    ) -> Readings:
        job = int(history.get("jobs", 0))
        history["jobs"] = job + 1
        rng = stream(self.fabrication.seed, "shots", target, job)
        in_order = self.capabilities.keeps_shot_order
        aligned = {
            each.target: each.job
            for each in overlaps
            if each.is_aligned and isinstance(each.job, Program)
        }
        overlaps = [each for each in overlaps if not each.is_aligned]
        biases = {line.qubit or target: line.bias for line in program.flux_lines}
        job_of = _Job(target, program, history, job, overlaps, biases)
        if is_coupling(target):
            return play_pair(program, target, partial(self._pair_in, job_of), rng, in_order)

        self._schedule_jump(target, program, history)
        if self.fabrication.chip.is_tunable(target):
            lines = ChainMap(biases, self.fabrication.stale_biases)
            remember(history, {q: lines[q] for q in (target, *self._wiring.crosstalk(target))})
        if not aligned:
            return play(program, target, partial(self._qubit_in, job_of), rng, in_order)
        if any(c.port is Port.FLUX for s in program.sweeps for c in channels_of(s.steps)):
            raise InstrumentError("the twin moves no flux line in an aligned program")
        transmon, readout = self._qubit_in(job_of, {})
        beside = self._beside(target, Track(program, transmon), aligned, biases)
        idle = tuple(each for each in transmon.neighbours if each.qubit not in aligned)
        qubit = replace(transmon, neighbours=idle), readout
        return play(program, target, lambda _: qubit, rng, in_order, beside)

    def _qubit_in(self, job: _Job, swept: Biases) -> tuple[Transmon, Readout]:
        job = job._replace(biases={**job.biases, **swept})
        mean = self.transmon(job.target, job.history, job.number + 1, job.biases)
        return self._in_job(job.target, mean, job)

    def _pair_in(self, job: _Job, swept: Biases) -> tuple[Pair, dict[str, Readout]]:
        job = job._replace(biases={**job.biases, **swept})
        pair, transmons, readouts = self.pair(job.target, job.history, job.biases), [], {}
        for qubit, mean in zip(qubits_of(job.target), pair.transmons, strict=True):
            transmon, readout = self._in_job(qubit, mean, job)
            transmons.append(transmon)
            readouts[qubit] = readout.after(int(unkeyed(qubit, job.history).get("jobs", 0)))
        return replace(pair, transmons=(transmons[0], transmons[1])), readouts

    def _beside(
        self, target: str, own: Track, aligned: dict[str, Program], biases: Biases
    ) -> Beside:
        zz_ghz = {each.qubit: each.zz_ghz for each in own.transmon.neighbours}
        tracks = {
            q: self._track(program, self.transmon(q, {}, 0, biases))
            for q, program in aligned.items()
            if self.disturbs(q, target)
        }
        mates = [
            Mate(track, self._crosstalk(qubit, target), zz_ghz.get(qubit, 0.0))
            for qubit, track in tracks.items()
        ]
        mux = self.fabrication.chip.qubits[target].mux
        on_line = [
            LineMate(self._resonator(qubit), tones_of(track.program), track.excited[1])
            for qubit, track in tracks.items()
            if qubit in self.fabrication.lines[mux]
        ]
        tones = tones_of(own.program)
        return Beside(
            ending(own, mates), company(tones, on_line, self._compression(mux)) if on_line else None
        )

    def _in_job(self, qubit: str, mean: Transmon, job: _Job) -> tuple[Transmon, Readout]:
        """A qubit during a job of its own, or of one of its couplings."""
        readout = self._with_passing_fault(qubit, job).after(job.number)
        transmon = self._with_scatter(qubit, mean, job.target, job.number)
        stated = (line for line in job.program.flux_lines if (line.qubit or job.target) == qubit)
        line = next(stated, FluxLine(0.0))
        transmon = predistorted(transmon, line, self.capabilities.sample_period_ns)
        readout = replace(readout, t1_ns=transmon.t1_ns)
        return self._with_crosstalk(qubit, transmon, readout, job.overlaps)

    def _schedule_jump(self, target: str, program: Program, history: History) -> None:
        """The qubit jumps a few jobs after its first run of free-precession experiments."""
        if JUMPS_AFTER_JOBS in history or not self.fabrication.strength(
            target, Kind.FREQUENCY_JUMP
        ):
            return
        if any(_precesses(sweep) for sweep in program.sweeps):
            history["has_precessed"] = 1
        elif "has_precessed" in history:
            delay = int(
                stream(self.fabrication.seed, "jump", target).integers(_LATEST_JUMP_JOB + 1)
            )
            history[JUMPS_AFTER_JOBS] = history["jobs"] - 1 + delay

    def _with_scatter(self, qubit: str, mean: Transmon, target: str, job: int) -> Transmon:
        scatter = self.fabrication.strength(qubit, Kind.T1_SCATTER, Kind.FREQUENCY_SCATTER)
        if not scatter:
            return mean
        draws = stream(self.fabrication.seed, "scatter", target, job).normal(0, scatter, 2)
        off = draws[qubits_of(target).index(qubit)]
        if self.fabrication.strength(qubit, Kind.T1_SCATTER):
            return replace(mean, t1_ns=mean.t1_ns * math.exp(off - scatter**2 / 2))
        return replace(mean, frequency_ghz=mean.frequency_ghz + off)

    def _with_passing_fault(self, target: str, job: _Job) -> Readout:
        readout, fault = self.readout_at(target, job.biases), self.fabrication.faults.get(target)
        if not fault or fault.kind not in (Kind.NOISE_BURST, Kind.INSTRUMENT_ERROR):
            return readout
        rng = stream(self.fabrication.seed, "passing", target)
        since_onset = job.number - rng.integers(_LATEST_PASSING_FAULT_JOB + 1)
        if fault.kind is Kind.INSTRUMENT_ERROR and 0 <= since_onset < fault.strength:
            raise InstrumentError("the simulated digitiser timed out")
        if fault.kind is Kind.NOISE_BURST and 0 <= since_onset < rng.integers(1, 3):
            return replace(readout, noise=readout.noise * fault.strength)
        return readout

    def _with_crosstalk(
        self, target: str, transmon: Transmon, readout: Readout, overlaps: Sequence[Overlap]
    ) -> tuple[Transmon, Readout]:
        shares = [
            overlap.share * np.array(self._shared(overlap.target, target)) for overlap in overlaps
        ]
        coupled, box, mux = sum(shares, np.zeros(3)).tolist()
        disturbed = replace(
            transmon,
            frequency_ghz=transmon.frequency_ghz - _COUPLING_SHIFT_GHZ * coupled,
            rabi_ghz_per_amplitude=transmon.rabi_ghz_per_amplitude * (1 - _BOX_DRIVE_LOSS) ** box,
            dephasing_per_ns=transmon.dephasing_per_ns + _MUX_DEPHASING_PER_NS * mux,
        )
        return disturbed, replace(readout, noise=readout.noise * (1 + _MUX_ADDED_NOISE * mux))


def _precesses(sweep: Sweep) -> bool:
    """Whether it waits between two pulses."""
    kinds = [type(step) for step in walk(sweep.steps) if isinstance(step, Play | Wait)]
    return (Play, Wait) in pairwise(kinds) and kinds[-1] is Play
