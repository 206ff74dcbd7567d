"""What a stand-in has been sent, and the CPU time that it has spent itself."""

import time
from contextlib import contextmanager
from dataclasses import dataclass


@dataclass
class Meter:
    uploads: int = 0
    bytes: int = 0
    """Both ways."""
    playing_seconds: float = 0.0
    own_cpu_seconds: float = 0.0
    retunings: int = 0
    """Calls that set an oscillator or deploy a port."""

    @property
    def controller_seconds(self):
        """With an assumed 0.2 s for each upload, and 100 MB/s."""
        return self.playing_seconds + 0.2 * self.uploads + self.bytes / 1e8

    @contextmanager
    def own_work(self):
        start_s = time.thread_time()
        try:
            yield
        finally:
            self.own_cpu_seconds += time.thread_time() - start_s
