"""Keeps Python's collector of cycles out of the way while many records are read."""

import gc
from collections.abc import Iterator
from contextlib import contextmanager


@contextmanager
def collector_paused() -> Iterator[None]:
    """Searching a growing heap of records for cycles would take half of the time to read them."""
    was_enabled = gc.isenabled()
    gc.disable()
    try:
        yield
    finally:
        # Straight to the oldest generation, or the next two searches would each stop every thread.
        gc.freeze()
        gc.unfreeze()
        if was_enabled:
            gc.enable()
