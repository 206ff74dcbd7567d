"""The ways of Qibolab's Qblox driver that a sequence must allow for.

Its modules are imported late, since they need Qblox's package.
"""

import gc
from collections.abc import Iterable, Iterator
from contextlib import AbstractContextManager, contextmanager
from typing import Any
from unittest.mock import patch

import qibolab

_LONGEST_WAIT_NS = 2**16 - 1
_CYCLE_NS = 4


def flight_ns(platform: Any, acquisition: str) -> float:
    """From the start of a probe to the start of its window."""
    from qibolab._core.instruments.qblox.utils import time_of_flights

    return float(int(time_of_flights({acquisition: platform.config(acquisition)})[acquisition]))


def most_bins() -> int:
    """For single shots. A whole multiple of it makes older releases play a batch of no shots."""
    from qibolab._core.instruments.qblox.validate import ACQUISITION_MEMORY

    return int(ACQUISITION_MEMORY) // 2


def delays(duration_ns: float) -> list[Any]:
    """Delays that follow each other are added up, so a silent pulse parts one that would fail."""
    if _compiles(duration_ns):
        return [qibolab.Delay(duration=duration_ns)]
    silence = qibolab.Pulse(duration=_CYCLE_NS, amplitude=0.0, envelope=qibolab.Rectangular())
    return [silence, qibolab.Delay(duration=duration_ns - _CYCLE_NS)]


def relaxation_ns(wanted_ns: int, last_delays_ns: Iterable[float]) -> int:
    """It is added to each channel's last delay, with one more cycle in some releases."""
    added_ns = [delay_ns + more_ns for delay_ns in last_delays_ns for more_ns in (0, _CYCLE_NS)]
    while not all(_compiles(wanted_ns + each_ns) for each_ns in added_ns):
        wanted_ns += 1
    return wanted_ns


def without_reset(cluster: Any, keeps_modules: bool) -> AbstractContextManager[object]:
    """The driver resets the cluster before each execution, which drops every flux bias to zero.

    It then sends each module its oscillators, biases and filters, which it still holds if
    `keeps_modules`. Before 0.2.16 that step cannot be left out, since it frees the outputs too.
    """
    # Each use of `_modules`, some twenty in an execution, would ask the cluster about every slot.
    replaced: dict[str, Any] = {"reset": _release_sequencers, "_modules": cluster._modules}
    if keeps_modules and hasattr(cluster, "_configure_modules"):
        replaced["_configure_modules"] = lambda *_: {}
    patched: AbstractContextManager[object] = patch.multiple(type(cluster), **replaced)
    return patched


@contextmanager
def without_collecting() -> Iterator[None]:
    """Its compiler makes so many objects that Python would keep searching them for cycles."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        if was_enabled:
            gc.enable()


def _compiles(wait_ns: float) -> bool:
    """A long wait becomes a loop and a remainder, and no instruction lasts under a cycle."""
    return wait_ns <= _LONGEST_WAIT_NS or wait_ns % _LONGEST_WAIT_NS >= _CYCLE_NS


def _release_sequencers(cluster: Any) -> None:
    """The next execution would wait for those that the last one used, and their markers hold
    their outputs' switches on. It sets all else anew."""
    for module in cluster._modules.values():
        for sequencer in module.sequencers:
            if sequencer.marker_ovr_en.cache.get(get_if_invalid=False):
                sequencer.sync_en(False)
                sequencer.marker_ovr_en(False)
