"""How a watch on a twin truly went. Every figure is simulated, and hours count from its start."""

from qubitune.model.record import Record


class TrueJump(Record):
    target: str
    hour: float
    size_khz: float
    mended_after_minutes: float | None
    """Until the stored frequency was in spec: 0 if it stayed so, and None if it never was again."""


class CouplingErrors(Record):
    """Of the watched couplings that have a gate."""

    hour: float
    median_gate_error: float
    worst_gate_error: float
    median_coherence_limit: float
    worst_coherence_limit: float


class WatchTruth(Record):
    in_spec_share: float
    out_of_spec_qubit_hours: float
    out_of_spec_by_cause: dict[str, float]
    """Those hours, under `frequency`, or under `gates` while the frequency was in spec."""
    wrong_commits: int
    wrong: list[str]
    jumps: list[TrueJump]
    couplings: list[CouplingErrors]
