"""The twin, keeping its own count of what it plays in a file that the ledger knows nothing of."""

import os
from pathlib import Path

from qubitune.hardware.twin.backend import Twin


class CountedTwin(Twin):
    def simulate(self, target, program, history, overlaps):
        with Path(os.environ["COUNTED_TWIN_LOG"]).open("a") as log:
            log.write(f"{target} {history.get('jobs', 0):.0f}\n")
        return super().simulate(target, program, history, overlaps)
