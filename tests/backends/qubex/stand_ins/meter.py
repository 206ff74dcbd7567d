"""What a stand-in has been sent, and the CPU time that it has spent itself."""

import time
from collections import Counter
from contextlib import contextmanager
from dataclasses import dataclass, field


@dataclass
class Meter:
    uploads: int = 0
    bytes: int = 0
    """Both ways."""
    playing_seconds: float = 0.0
    own_cpu_seconds: float = 0.0
    retunings: int = 0
    """Calls that set an oscillator or deploy a port."""
    link_seconds: float = 0.0
    """At an assumed 100 MB/s for each box. Boxes load side by side, and then answer so."""
    _by_box: Counter = field(default_factory=Counter)
    _is_fetching: bool = False

    def transfer(self, box, size, fetching=False):
        if fetching != self._is_fetching:
            self._by_box, self._is_fetching = Counter(), fetching
        most = max(self._by_box.values(), default=0)
        self._by_box[box] += size
        self.bytes += size
        self.link_seconds += max(self._by_box[box] - most, 0) / 1e8

    @property
    def controller_seconds(self):
        """With an assumed 0.2 s for each upload."""
        return self.playing_seconds + 0.2 * self.uploads + self.link_seconds

    @contextmanager
    def own_work(self):
        start_s = time.thread_time()
        try:
            yield
        finally:
            self.own_cpu_seconds += time.thread_time() - start_s
