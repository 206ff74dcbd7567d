"""Makes a large report's figures in a second process, while its pages are made in this one.

`multiprocessing` would either fork a caller that has threads, or run a caller's script again.
"""

import gc
import os
import pickle
import subprocess
import sys
from contextlib import suppress
from threading import Thread
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qubitune.api.web.report.figures import Results

# Of a session. The figures of fewer take less time than a process does to start.
_LEAST_EVENTS = 1000


class FigureMaker:
    def __init__(self, raw_data: str, events: int) -> None:
        """Make it early, so that the process has imported what it needs when it is asked."""
        self._raw_data = raw_data
        self._results: Results = {}
        self._made: dict[str, str] = {}
        self._process: subprocess.Popen[bytes] | None = None
        self._asking = Thread(target=self._ask)
        if events >= _LEAST_EVENTS and (os.cpu_count() or 1) > 1:
            with suppress(OSError):
                self._process = subprocess.Popen(
                    [sys.executable, "-P", "-m", __name__],
                    stdin=subprocess.PIPE,
                    stdout=subprocess.PIPE,
                    stderr=subprocess.DEVNULL,
                    env=os.environ
                    | {"PYTHONPATH": os.pathsep.join(sys.path), "OPENBLAS_NUM_THREADS": "1"},
                )

    def begin(self, results: "Results") -> None:
        self._results = results
        self._asking.start()

    def packed(self) -> dict[str, str]:
        """By target. Those that the process has not reached are made here, from the other end.
        So if it has failed, its error shows here."""
        for target, own in reversed(list(self._results.items())):
            if target not in self._made:
                from qubitune.api.web.report.figures import packed_figures

                self._made[target] = packed_figures(self._raw_data, own)
        return {target: self._made[target] for target in self._results}

    def close(self) -> None:
        if self._process:
            with suppress(BrokenPipeError), self._process:
                self._process.kill()
                if self._asking.is_alive():
                    self._asking.join()

    def _ask(self) -> None:
        if self._process and self._process.stdin and self._process.stdout:
            with suppress(OSError, EOFError, pickle.UnpicklingError):
                pickle.dump((self._raw_data, self._results), self._process.stdin)
                self._process.stdin.flush()
                for target in self._results:
                    self._made[target] = pickle.load(self._process.stdout)


def _serve() -> None:
    gc.set_threshold(50_000)  # Imports and panels make many objects and few cycles.
    from qubitune.api.web.report.figures import packed_figures

    raw_data, results = pickle.load(sys.stdin.buffer)
    for own in results.values():
        pickle.dump(packed_figures(raw_data, own), sys.stdout.buffer)
        sys.stdout.buffer.flush()


if __name__ == "__main__":
    _serve()
