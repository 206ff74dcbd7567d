"""Makes most of a large report's figures in a second process, while this one makes the rest.

`multiprocessing` would either fork a caller that has threads, or run a caller's script again.
"""

import gc
import os
import pickle
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from qubitune.api.web.report.figures import Results

# Of a session. The figures of fewer take less time than a process does to start.
_LEAST_EVENTS = 1000
# Of the targets. This process also makes the pages, and the other starts cold.
_OWN_SHARE = 0.35


class FigureMaker:
    def __init__(self, raw_data: str, events: int) -> None:
        """Make it early, so that the process has imported what it needs when it is asked."""
        self._raw_data = raw_data
        self._process: subprocess.Popen[bytes] | None = None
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

    def packed(self, results: "Results") -> dict[str, str]:
        """As `packed_figures`. If the process fails, they are made here, where an error shows."""
        if not self._process:
            return self._made_here(results)
        items, count = list(results.items()), round(_OWN_SHARE * len(results))
        own, sent = dict(items[:count]), dict(items[count:])
        with ThreadPoolExecutor(1) as thread:
            answer = thread.submit(self._process.communicate, pickle.dumps((self._raw_data, sent)))
            figures = self._made_here(own)
        has_failed = self._process.returncode != 0
        return figures | (self._made_here(sent) if has_failed else pickle.loads(answer.result()[0]))

    def _made_here(self, results: "Results") -> dict[str, str]:
        from qubitune.api.web.report.figures import packed_figures

        return packed_figures(self._raw_data, results)

    def close(self) -> None:
        if self._process:
            with self._process:
                self._process.kill()


def _serve() -> None:
    gc.set_threshold(50_000)  # Imports and panels make many objects and few cycles.
    from qubitune.api.web.report.figures import packed_figures

    pickle.dump(packed_figures(*pickle.load(sys.stdin.buffer)), sys.stdout.buffer)
    sys.stdout.buffer.flush()
    os._exit(0)  # Or the report would wait while the interpreter is taken apart.


if __name__ == "__main__":
    _serve()
