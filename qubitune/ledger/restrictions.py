"""An operator's orders that hold across sessions: revoked tokens and excluded qubits.

Each session reads them afresh before every action, wherever it runs.
"""

import json
from collections.abc import Mapping

from qubitune.ledger.store import Append, Ledger


class Restrictions:
    def __init__(self, ledger: Ledger, hardware_id: str) -> None:
        self._ledger = ledger
        self._revoked, self._excluded = f"revoked/{hardware_id}/", f"excluded/{hardware_id}"

    def is_revoked(self, token_name: str) -> bool:
        return self._ledger.last(self._revoked + token_name)[0] > 0

    def revocation(self, token_name: str) -> dict[str, Append]:
        return {self._revoked + token_name: Append(0, ["{}"])}

    def excluded(self) -> dict[str, str]:
        """By qubit, who excluded it and why."""
        reasons: dict[str, str] = json.loads(self._ledger.last(self._excluded)[1] or "{}")
        return reasons

    def exclusion(self, reasons: Mapping[str, str]) -> dict[str, Append]:
        """Replaces the whole set."""
        length = self._ledger.last(self._excluded)[0]
        return {self._excluded: Append(length, [json.dumps(reasons)])}
