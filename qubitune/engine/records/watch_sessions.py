"""Telling the sessions of a watch or a check from people's, without replaying them."""

import json
from collections.abc import Mapping
from typing import Any

from qubitune.ledger import streams
from qubitune.ledger.store import Ledger


def charter_of(ledger: Ledger, session_id: str) -> Mapping[str, Any]:
    """As plain JSON, since a grant of a large chip is slow to validate."""
    (opened,) = ledger.read(streams.session_stream(session_id), 0, 1)
    charter: Mapping[str, Any] = json.loads(opened)["charter"]
    return charter


def is_probing(charter: Mapping[str, Any]) -> bool:
    """Such a session holds up to thousands of probes, and no campaign."""
    return bool(charter["grant"].get("follows_drift"))
