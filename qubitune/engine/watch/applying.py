"""Writes the watch's commits to the lab's files, where its order allows that."""

import asyncio
import math
import secrets

from qubitune.engine.apply.apply import Applier
from qubitune.engine.watch.tracker import Tracker
from qubitune.ledger.values import ValueStore
from qubitune.model.apply import ApplyRequest
from qubitune.model.errors import QubituneError
from qubitune.model.watch.order import WATCH, WatchOrder

# What stops an apply, such as a lab's own edit, takes a person to put right.
_RETRY_S = 600.0


class Applying:
    def __init__(self, applier: Applier, values: ValueStore, tracker: Tracker) -> None:
        self._applier, self._values, self._tracker = applier, values, tracker
        self.due_s = -math.inf
        """Set it to now after a commit."""
        self._error = ""

    async def catch_up(self, order: WatchOrder, now_s: float) -> None:
        """One apply for all in force. The store says what that is, so a crash loses none."""
        if now_s < self.due_s:
            return
        self.due_s, tracker = math.inf, self._tracker
        by_target = {t: ids for t in tracker.facts if (ids := self._unapplied(order, t))}
        if not (commit_ids := tuple(each for ids in by_target.values() for each in ids)):
            return
        key = f"watch-{secrets.token_hex(8)}"
        request = ApplyRequest(commit_ids=commit_ids, idempotency_key=key, skip_outdated=True)
        try:
            error = (done := await asyncio.to_thread(self._applier.apply, request, WATCH)).error
        except QubituneError as refusal:
            error = str(refusal)
        if not error:
            reason = f"{len(done.values)} value{'s' * (len(done.values) != 1)} to {done.folder}"
            tracker.note("applied", now_s, reason=reason, commit_ids=commit_ids)
            for target in by_target:
                facts = tracker.facts[target]
                applied = {"applied_revision": facts.stored.revision}
                tracker.remember(target, facts.memory.model_copy(update=applied))
        elif not self._error:
            tracker.note("apply_failed", now_s, reason=error, commit_ids=commit_ids)
        self._error, self.due_s = error, now_s + _RETRY_S if error else math.inf

    def _unapplied(self, order: WatchOrder, target: str) -> list[str]:
        facts = self._tracker.facts[target]
        applied = max(facts.memory.applied_revision, order.revisions[target])
        revisions = {
            each.revision
            for each in facts.stored.values.values()
            if each.revision > applied and not each.suspect
        }
        changes = (self._values.at(target, revision) for revision in sorted(revisions))
        return [each.commit_id for each in changes if each.by == WATCH and each.commit_id]
