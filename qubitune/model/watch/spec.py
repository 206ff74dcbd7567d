"""What good means for a qubit or a coupling."""

from pydantic import Field, field_serializer

from qubitune.model.chip import Label
from qubitune.model.record import Number, Record


class Spec(Record):
    frequency_khz: Number = Field(default=100.0, ge=50, le=1000)
    """How far the qubit may be from its stored frequency. A commit is no finer than 50 kHz."""
    gate_excess: Number = Field(default=2e-4, ge=1e-4, le=1e-2)
    """The error that a wrong amplitude or beta may add to a DRAG gate."""
    max_gate_error: Number = Field(default=0.01, gt=0, le=1)
    min_readout_fidelity: Number = Field(default=0.8, ge=0, lt=1)
    max_two_qubit_error: Number = Field(default=0.05, gt=0, le=1)
    max_age_hours: Number = Field(default=48.0, ge=1, le=10_000)
    """Since a value was last measured or confirmed."""


class ChipSpec(Spec):
    groups: dict[Label, Spec] = Field(default={}, max_length=4096)
    """By selection, what differs for those targets. A later group overrules an earlier one."""

    @property
    def for_the_chip(self) -> Spec:
        return Spec.model_validate(self.model_dump(exclude={"groups"}))

    @field_serializer("groups")
    def _as_stated(self, groups: dict[str, Spec]) -> dict[str, dict[str, float]]:
        """A default that was written out would overrule the chip's own figure."""
        return {name: own.model_dump(exclude_unset=True) for name, own in groups.items()}
