"""People's verdicts. They lie outside the sessions' streams, so any process may add one."""

from qubitune.ledger.store import Append, Ledger
from qubitune.ledger.streams import at_end
from qubitune.model.session.verdict import Verdict


class VerdictLog:
    def __init__(self, ledger: Ledger, hardware_id: str) -> None:
        self._ledger, self._all = ledger, f"verdicts/{hardware_id}"

    def count(self) -> int:
        return self._ledger.last(self._all)[0]

    def page(self, start: int = 0, limit: int | None = None) -> list[Verdict]:
        """Oldest first."""
        return list(map(Verdict.model_validate_json, self._ledger.read(self._all, start, limit)))

    def of(self, action_id: str) -> list[Verdict]:
        """Oldest first."""
        return list(map(Verdict.model_validate_json, self._ledger.read(_stream(action_id))))

    def rejection(self, action_id: str | None) -> Verdict | None:
        """It stands whatever is said later: a value that a person doubted is measured again."""
        return next((each for each in self.of(action_id or "") if each.rejects), None)

    def unchanged(self, action_id: str) -> dict[str, Append]:
        """Makes an append fail if a verdict on this result comes between now and then."""
        return {_stream(action_id): Append(self._ledger.last(_stream(action_id))[0], ())}

    def addition(self, verdict: Verdict) -> dict[str, Append]:
        own = at_end(self._ledger, _stream(verdict.action_id), verdict)
        return own | at_end(self._ledger, self._all, verdict)


def _stream(action_id: str) -> str:
    return f"verdict/{action_id}"
