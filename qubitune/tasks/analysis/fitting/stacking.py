"""Lets code written for one trace share its array work with the rest of a batch.

On a trace of a hundred points numpy spends its time on calls, not on arithmetic. So an analysis
is a generator that yields `(kernel, arguments)` and is sent the result. A kernel takes and
returns arrays with a leading axis of traces, and `run` calls it once for all who wait on it.
Rows never mix, so a trace gets the same answer alone or in a batch.
"""

from collections.abc import Callable, Generator, Sequence
from typing import Any, TypeAlias, TypeVar

import numpy as np
from numpy.typing import NDArray

T = TypeVar("T")
Array: TypeAlias = NDArray[np.float64]
Kernel: TypeAlias = Callable[..., tuple[Any, ...]]
Request: TypeAlias = tuple[Kernel, tuple[Any, ...]]
"""The first argument is an array. With the kernel, its shape must fix the shapes of the rest."""
Steps: TypeAlias = Generator[Request, Any, T]

# Bounds the memory of a stack, and keeps it in the processor's cache.
_MAX_STACKED_POINTS = 8192


def run_one(steps: Steps[T]) -> T:
    reply = None
    with np.errstate(all="ignore"):
        try:
            while True:
                kernel, arguments = steps.send(reply)
                results = kernel(*[np.asarray(argument)[None] for argument in arguments])
                reply = [result[0] for result in results]
        except StopIteration as stop:
            value: T = stop.value
            return value


def run(batch: Sequence[Steps[T]]) -> list[T]:
    finished: dict[int, T] = {}
    waiting: dict[tuple[Kernel, tuple[int, ...]], list[tuple[int, tuple[Any, ...]]]] = {}

    def advance(index: int, reply: object) -> None:
        try:
            kernel, arguments = batch[index].send(reply)
        except StopIteration as stop:
            finished[index] = stop.value
        else:
            waiting.setdefault((kernel, arguments[0].shape), []).append((index, arguments))

    with np.errstate(all="ignore"):
        for index in range(len(batch)):
            advance(index, None)
        while waiting:
            # The oldest queue first: the others fill up meanwhile.
            kernel, shape = key = next(iter(waiting))
            queue = waiting.pop(key)
            size = max(1, _MAX_STACKED_POINTS // shape[-1])
            for first in range(0, len(queue), size):
                indices, rows = zip(*queue[first : first + size], strict=True)
                results = kernel(*[np.array(column) for column in zip(*rows, strict=True)])
                for index, reply in zip(indices, zip(*results, strict=True), strict=True):
                    advance(index, reply)
    return [finished[index] for index in range(len(batch))]
