"""What is published. As JSON, it is the format `qiskit`."""

from datetime import datetime
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from qubitune.model.record import Record

MAX_QUBIT_COUNT = 2**16

Probability = Annotated[float, Field(ge=0, le=1)]
Positive = Annotated[float, Field(gt=0)]


class Operation(Record):
    duration_ns: Positive
    error: Probability


class PublishedQubit(Record):
    index: int = Field(ge=0)
    """Its number on the chip, or on a chip with named qubits its place among their names."""
    name: str
    position: tuple[int, int]
    """Row and column."""
    frequency_ghz: Positive
    t1_us: Positive
    t2_us: Positive
    sx: Operation
    x: Operation
    measure: Operation
    prob_meas1_prep0: Probability
    prob_meas0_prep1: Probability


class PublishedCoupling(Record):
    control: int
    target: int
    zx90: Operation | None = Field(default=None, exclude_if=lambda gate: not gate)
    cz: Operation | None = Field(default=None, exclude_if=lambda gate: not gate)
    """It has one of the two. A CZ is symmetric, and its control gets the flux pulse."""

    @property
    def gate(self) -> Operation:
        gate = self.zx90 or self.cz
        assert gate
        return gate

    @model_validator(mode="after")
    def _has_one_gate(self) -> Self:
        if bool(self.zx90) == bool(self.cz):
            raise ValueError("a coupling has either zx90 or cz")
        return self


class Publication(Record):
    """The qubits and couplings that circuits can rely on."""

    version: Literal[1]
    chip_id: str
    hardware_id: str
    simulated: bool
    published_at: datetime
    calibrated_at: datetime
    """Of the newest value."""
    qubit_count: int = Field(ge=1, le=MAX_QUBIT_COUNT)
    """With those that are left out, so that no index moves."""
    sample_period_ns: Positive
    qubits: list[PublishedQubit] = Field(min_length=1)
    couplings: list[PublishedCoupling]
    left_out: dict[str, str]
    """By qubit or coupling, why."""

    @property
    def title(self) -> str:
        return self.chip_id + " (simulated)" * self.simulated

    @model_validator(mode="after")
    def _indices_fit(self) -> Self:
        indices = {qubit.index for qubit in self.qubits}
        if max(indices) >= self.qubit_count:
            raise ValueError(f"qubit {max(indices)} is beyond qubit_count")
        for each in self.couplings:
            if len({each.control, each.target} & indices) < 2:
                raise ValueError(f"{each.control}-{each.target} does not join two of its qubits")
        return self
