"""Setting a watch on a twin beside the twin's true values, minute by minute."""

import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field

import numpy as np

from qubitune.api.setup.truth import mate_biases, settings_of
from qubitune.api.setup.value_timelines import Change, ValueTimelines
from qubitune.hardware.backend import DRIFT_S, Backend, History
from qubitune.hardware.twin.backend import JUMPS_AFTER_JOBS, Twin
from qubitune.hardware.twin.drift.in_spec import (
    FREQUENCY_LIMIT_GHZ,
    OutOfSpec,
    QubitOverTime,
    sample_times_s,
)
from qubitune.hardware.twin.drift.paths import HOUR_S
from qubitune.hardware.twin.faults import DETUNING_KINDS, Kind
from qubitune.hardware.twin.transmon import Array
from qubitune.hardware.twin.truth import coupling_truth, is_dead, wrong_commits
from qubitune.ledger.store import Ledger
from qubitune.ledger.values import ValueStore
from qubitune.ledger.watch import WatchStore
from qubitune.model.chip import is_coupling, keyed, qubits_of, target_order, target_phrase
from qubitune.model.parameters import FLUX_BIAS
from qubitune.model.watch.report import WatchReport
from qubitune.model.watch.truth import CouplingErrors, TrueJump, WatchTruth
from qubitune.watch.facts import is_calibrated

# A two-qubit gate's true error is slow to compute, so many couplings are sampled less than hourly.
_MOST_COUPLING_SAMPLES = 600
# So that rounding cannot put a jump's own moment before it.
_JUST_AFTER_S = 1e-3


def with_watch_truth(report: WatchReport, backend: Backend, ledger: Ledger) -> WatchReport:
    """Of the chip's latest watch. Only a twin has a truth."""
    store = WatchStore(ledger, backend.hardware_id)
    if not isinstance(backend, Twin) or (order := store.order()) is None or not report.hours:
        return report
    values = ValueStore(ledger, backend.hardware_id)
    truth = watch_truth(
        backend,
        ledger,
        revisions={
            target: revision
            for target, revision in order.revisions.items()
            if revision and is_calibrated(target, values.at(target, revision))
        },
        session_ids=store.session_ids(order.watch_id),
        start_s=order.start_s,
        end_s=order.start_s + report.hours * HOUR_S,
        drift_at_start_s=order.drift_at_start_s,
        drifting=order.terms.drift,
    )
    return report.model_copy(update={"truth": truth})


def watch_truth(
    twin: Twin,
    ledger: Ledger,
    *,
    revisions: Mapping[str, int],
    session_ids: Sequence[str],
    start_s: float,
    end_s: float,
    drift_at_start_s: float,
    drifting: bool,
) -> WatchTruth:
    """`revisions` are those of the watched targets' values at `start_s`, on the device's clock.

    Every change to those values counts towards being in spec, but only the commits of these
    sessions are judged.
    """
    timelines = ValueTimelines(ledger, twin.hardware_id, revisions, session_ids)
    judge = _Judge(twin, timelines, start_s, end_s, drift_at_start_s, drifting)
    targets = sorted(revisions, key=target_order)
    qubits = [target for target in targets if not is_coupling(target)]
    couplings = list(filter(is_coupling, targets))
    shares = sum(map(judge.follow_qubit, qubits), np.zeros(len(OutOfSpec._fields)))
    for coupling in couplings:
        for change in timelines.changes(coupling):
            judge.check_commit(coupling, change)
    hours = shares * (end_s - start_s) / HOUR_S
    return WatchTruth(
        in_spec_share=1 - shares.sum() / max(len(qubits), 1),
        out_of_spec_qubit_hours=hours.sum(),
        out_of_spec_by_cause=dict(zip(OutOfSpec._fields, hours.tolist(), strict=True)),
        wrong_commits=len(judge.wrong),
        wrong=judge.wrong,
        jumps=sorted(judge.jumps, key=lambda jump: jump.hour),
        couplings=list(judge.coupling_errors(couplings)),
    )


@dataclass
class _Judge:
    twin: Twin
    timelines: ValueTimelines
    start_s: float
    end_s: float
    drift_at_start_s: float
    drifting: bool
    wrong: list[str] = field(default_factory=list)
    jumps: list[TrueJump] = field(default_factory=list)
    _known_biases: dict[str, Array] = field(default_factory=dict)

    def follow_qubit(self, qubit: str) -> Array:
        """Notes its wrong commits and its jumps. Returns its share out of spec, by cause."""
        samples_s, jumps = sample_times_s(self.start_s, self.end_s), self._jumps_of(qubit)
        struck_s, fault_ghz = self._fault_jump(qubit)
        changes_s, settings = [], []
        for change in self.timelines.changes(qubit):
            self.check_commit(qubit, change)
            if change.clock_s <= self.end_s:
                changes_s.append(max(change.clock_s, self.start_s))
                settings.append(QubitOverTime.settings_in(change.calibration.numbers))
        flux_jumps_s = np.array(
            [at_s for at_s, _ in self._drifted(self.twin.drift.flux_jumps, qubit)]
        )
        around_s = np.add.outer([-2 * _JUST_AFTER_S, 0], flux_jumps_s).clip(self.start_s)
        times_s = np.unique([*samples_s, *changes_s, *(at_s for at_s, _ in jumps), *around_s.flat])
        shift_ghz = np.where(times_s >= struck_s, fault_ghz, 0.0)
        truth = QubitOverTime(
            self.twin, qubit, self._drift_s(times_s), shift_ghz, self._biases(qubit, times_s)
        )
        before_ghz, after_ghz = truth.frequency_ghz[np.searchsorted(times_s, around_s)]
        jumps += zip(flux_jumps_s.tolist(), (after_ghz - before_ghz).tolist(), strict=True)
        out = truth.out_of_spec(np.searchsorted(times_s, changes_s).tolist(), settings)

        off_ghz = truth.frequency_ghz[0] - settings[0].get("qubit_frequency", 0.0)
        was_moved = self.twin.fabrication.moved_ghz(qubit, *DETUNING_KINDS, Kind.FLUX_JUMP)
        if was_moved and abs(off_ghz) > FREQUENCY_LIMIT_GHZ:
            jumps.append((self.start_s, off_ghz))
        for at_s, size_ghz in jumps:
            good_s = times_s[(times_s >= at_s) & ~out.frequency]
            minutes = (good_s[0] - at_s) / 60 if len(good_s) else None
            hour, size_khz = self._hour(at_s), size_ghz * 1e6
            self.jumps.append(
                TrueJump(target=qubit, hour=hour, size_khz=size_khz, mended_after_minutes=minutes)
            )
        return np.asarray(np.array(out)[:, np.searchsorted(times_s, samples_s)].mean(axis=1))

    def check_commit(self, target: str, change: Change) -> None:
        if not change.measurements:
            return
        stored, history = settings_of(change.calibration), self.timelines.history(target)
        if is_coupling(target):
            stored |= self._beside(target, change.clock_s)
            history = self._pair_history(target, change.clock_s)
        else:
            stored |= self._mate_biases(target, change.clock_s)
        descriptions = wrong_commits(
            self.twin,
            target,
            {name: stored[name] for name, _, _ in change.measurements},
            history,
            {name: job for name, job, _ in change.measurements},
            stored,
            measured_at_drift_s={name: drift_s for name, _, drift_s in change.measurements},
        )
        when = f"{target_phrase(target)} at hour {self._hour(change.clock_s):.2f}"
        self.wrong += [f"{when}: {description}" for description in descriptions]

    def coupling_errors(self, couplings: Sequence[str]) -> Iterator[CouplingErrors]:
        hours = self._hour(self.end_s)
        every_s = HOUR_S * max(math.ceil(hours * len(couplings) / _MOST_COUPLING_SAMPLES), 1)
        for clock_s in [*np.arange(self.start_s, self.end_s - every_s / 2, every_s), self.end_s]:
            found = [each for c in couplings if (each := self._error_and_limit(c, clock_s))]
            if found:
                errors, limits = np.transpose(found)
                yield CouplingErrors(
                    hour=self._hour(clock_s),
                    median_gate_error=np.median(errors),
                    worst_gate_error=errors.max(),
                    median_coherence_limit=np.median(limits),
                    worst_coherence_limit=limits.max(),
                )

    def _error_and_limit(self, coupling: str, clock_s: float) -> tuple[float, float] | None:
        stored = self.timelines.at(coupling, clock_s).numbers | self._beside(coupling, clock_s)
        truth = coupling_truth(self.twin, coupling, self._pair_history(coupling, clock_s), stored)
        if not truth.has_gate or is_dead(self.twin, coupling):
            return None
        return truth.gate_error, truth.coherence_limit

    def _beside(self, coupling: str, clock_s: float) -> dict[str, float]:
        one, other = (keyed(q, self.timelines.at(q, clock_s).numbers) for q in qubits_of(coupling))
        return one | other | self._mate_biases(coupling, clock_s)

    def _mate_biases(self, target: str, clock_s: float) -> dict[str, float]:
        return mate_biases(self.twin, target, lambda mate: self.timelines.at(mate, clock_s).numbers)

    def _biases(self, qubit: str, times_s: Array) -> list[dict[str, float]]:
        """Its own and its mates', as they were stored at each of these times."""
        if qubit not in self.twin.fabrication.wiring.qubits:
            return [{}]
        lines = [qubit, *self.twin.fabrication.wiring.crosstalk(qubit)]
        levels = (
            biases[np.searchsorted(from_s, times_s, "right") - 1]
            for from_s, biases in map(self._bias_changes, lines)
        )
        return [dict(zip(lines, each, strict=True)) for each in zip(*levels, strict=True)]

    def _bias_changes(self, qubit: str) -> Array:
        """Rows of the times and the levels."""
        if qubit not in self._known_biases:
            first = self.twin.fabrication.stale_biases[qubit]
            self._known_biases[qubit] = np.transpose(
                [
                    (change.clock_s, change.calibration.numbers.get(FLUX_BIAS.name, first))
                    for change in self.timelines.changes(qubit)
                ]
            )
        return self._known_biases[qubit]

    def _pair_history(self, coupling: str, clock_s: float) -> History:
        history = {DRIFT_S: self._drift_s(np.array(clock_s)).item()}
        for qubit in qubits_of(coupling):
            if clock_s >= self.timelines.jumped_s(qubit):
                history |= keyed(qubit, {JUMPS_AFTER_JOBS: 0, "jobs": 1})
        return history

    def _fault_jump(self, qubit: str) -> tuple[float, float]:
        size_ghz = self.twin.fabrication.strength(qubit, Kind.FREQUENCY_JUMP)
        return (self.timelines.jumped_s(qubit), size_ghz) if size_ghz else (math.inf, 0.0)

    def _jumps_of(self, qubit: str) -> list[tuple[float, float]]:
        """On the clock, with their sizes in GHz."""
        struck = [
            jump for jump in [self._fault_jump(qubit)] if self.start_s <= jump[0] <= self.end_s
        ]
        return struck + self._drifted(self.twin.drift.jumps, qubit)

    def _drifted(
        self, jumps_of: Callable[[str, float], Sequence[tuple[float, float]]], qubit: str
    ) -> list[tuple[float, float]]:
        """Those of one kind of the drift's jumps that came during the watch, on the clock."""
        ahead_s = self.start_s - self.drift_at_start_s
        jumps = jumps_of(qubit, self.end_s - ahead_s) if self.drifting else ()
        timed = ((at_s + ahead_s + _JUST_AFTER_S, size) for at_s, size in jumps)
        return [jump for jump in timed if self.start_s <= jump[0] <= self.end_s]

    def _drift_s(self, clock_s: Array) -> Array:
        return np.asarray(self.drift_at_start_s + (clock_s - self.start_s) * self.drifting)

    def _hour(self, clock_s: float) -> float:
        return (clock_s - self.start_s) / HOUR_S
