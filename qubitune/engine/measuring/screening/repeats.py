"""Recognises a buffer, or a part of one, that the driver has returned before."""

import hashlib
from collections.abc import Iterable, Iterator
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from qubitune.engine.measuring.screening.grain import is_analogue
from qubitune.hardware.program import Program
from qubitune.hardware.program_json import encode

# Each of these makes a chance match rarer than once in a billion.
_ANALOGUE_RUN = 4
_SHOTS_RUN, _LEAST_CHANGES = 64, 24
_LEAST_COARSE_LEVELS = 8
REMEMBERED = 50_000
"""Buffers, and as many parts. A tune-up takes some 30 buffers a qubit."""


class Repeats:
    """An emulator may be seeded or noiseless, so it is held to less than an instrument."""

    def __init__(self, earlier: Iterable[tuple[str, str]], emulated: bool) -> None:
        self._emulated = emulated
        self._pulses_by_buffer = dict(earlier)
        self._parts: dict[bytes, None] = {}
        self.unsaved: list[tuple[str, str]] = []

    def has_seen(self, program: Program, iq: NDArray[np.complex128]) -> bool:
        """Also remembers `iq`, which has a row for each measurement."""
        is_noisy = _changes(iq) if program.single_shot else is_analogue(iq, program.shots)
        is_unique = is_noisy and not self._emulated
        if not is_noisy and (self._emulated or len(np.unique(iq)) < _LEAST_COARSE_LEVELS):
            return False
        # Where the same pulses might honestly give the same data, only other pulses count.
        pulses = "" if is_unique else _digest(encode(replace(program, shots=1, rest_ns=0.0)))
        if (earlier := self._pulses_by_buffer.get(buffer := _digest(iq))) is not None:
            return is_unique or earlier != pulses
        parts = dict.fromkeys(_parts(iq) if is_unique else ())
        if not self._parts.keys().isdisjoint(parts):
            return True
        self._pulses_by_buffer[buffer] = pulses
        self.unsaved.append((buffer, pulses))
        self._parts |= parts
        self._forget_the_oldest()
        return False

    def _forget_the_oldest(self) -> None:
        if len(self._parts) > 2 * REMEMBERED:
            self._parts = dict.fromkeys(list(self._parts)[-REMEMBERED:])
        if len(self._pulses_by_buffer) > 2 * REMEMBERED:
            self._pulses_by_buffer = dict(list(self._pulses_by_buffer.items())[-REMEMBERED:])


def _parts(iq: NDArray[np.complex128]) -> Iterator[bytes]:
    """What would show if only some of a buffer were written anew."""
    if iq.ndim == 1:
        runs = (iq[start : start + _ANALOGUE_RUN] for start in range(len(iq) - _ANALOGUE_RUN + 1))
        return (run.tobytes() for run in runs if len(set(run.tolist())) == _ANALOGUE_RUN)
    ends = (*iq[:, :_SHOTS_RUN], *iq[:, -_SHOTS_RUN:])
    return (_digest(shots).encode() for shots in ends if _changes(shots))


def _changes(shots: NDArray[np.complex128]) -> bool:
    """Whether they differ from one to the next often enough to be random."""
    return bool(np.count_nonzero(np.diff(shots)) >= _LEAST_CHANGES)


def _digest(content: object) -> str:
    data = content.tobytes() if isinstance(content, np.ndarray) else str(content).encode()
    return hashlib.sha256(data).hexdigest()[:16]
