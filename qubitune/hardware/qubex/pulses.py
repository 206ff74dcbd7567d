"""Samples of pulses, exactly as Qubex computes those of its own gates and readout."""

from functools import lru_cache
from pathlib import Path
from typing import Self

import numpy as np
from numpy.typing import NDArray
from pydantic import ConfigDict, Field

from qubitune.hardware.program import Shape, envelope
from qubitune.model.errors import BadInputError
from qubitune.model.reading.documents import Document
from qubitune.model.record import Number, Record

Samples = NDArray[np.complex128]
_TANGENT_NS = 1e-4


class ReadoutForm(Record):
    """The lab's readout pulse. Its window is the pulse and the margin after it."""

    duration_ns: Number = Field(default=384.0, gt=0)
    ramp_time_ns: Number = Field(default=32.0, ge=0)
    pre_margin_ns: Number = Field(default=32.0, ge=0)
    post_margin_ns: Number = Field(default=128.0, ge=0)

    @classmethod
    def read(cls, path: Path) -> Self:
        """From Qubex's `measurement_defaults.yaml`, if there is one."""
        document = Document.read(path) if path.is_file() else Document(str(path), None)
        document.data = document.data or {}
        if isinstance(document.data, dict) and isinstance(
            own := document.data.get("readout"), dict
        ):
            document.data["readout"] = {key: v for key, v in own.items() if v is not None}
        defaults = document.validate(_Defaults)
        if defaults is None or document.problems:
            raise BadInputError(document.problems)
        return cls.model_validate(defaults.readout.model_dump())

    @property
    def shape(self) -> Shape:
        return Shape.flat_top(self.ramp_time_ns)


class _Defaults(Record):
    model_config = ConfigDict(extra="ignore")

    readout: ReadoutForm = ReadoutForm()


@lru_cache(maxsize=512)
def sampled(
    shape: Shape, duration_ns: float, beta: float, sample_ns: float, offset_ghz: float = 0.0
) -> Samples:
    """At amplitude 1, `offset_ghz` above the oscillator, in the convention of `program.py`.

    A bell's DRAG quadrature is its slope at each sample, and a flat top's the difference of the
    samples beside it. At 2 ns `program.waveform`'s mean slope is a few percent from either.
    """
    times_ns = (np.arange(round(duration_ns / sample_ns)) + 0.5) * sample_ns
    samples = envelope(shape, duration_ns, times_ns).astype(np.complex128)
    if beta and shape.kind == "flat_top" and len(samples) > 1:
        samples += 1j * beta * np.gradient(samples, sample_ns)
    elif beta:
        after, before = (envelope(shape, duration_ns, times_ns + _TANGENT_NS * s) for s in (1, -1))
        samples += 1j * beta * (after - before) / (2 * _TANGENT_NS)
    samples *= np.exp(-2j * np.pi * offset_ghz * times_ns)
    samples.flags.writeable = False
    return samples
