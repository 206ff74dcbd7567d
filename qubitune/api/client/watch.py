"""A server's standing watch, and a check, from Python. These calls are `Client`'s."""

import time
from datetime import datetime
from functools import partial
from typing import Any, Literal

from qubitune.api.client.connection import Connection, across_restarts, path_of
from qubitune.api.setup.watch_setup import SpecSource, read_spec
from qubitune.api.terminal import progress
from qubitune.api.terminal.watch_tables import event_line, terms_table
from qubitune.api.wire.bodies import ChipView
from qubitune.api.wire.watch_bodies import WatchDraft
from qubitune.model.chip import Selection
from qubitune.model.errors import BadInputError
from qubitune.model.watch.events import WatchEvent
from qubitune.model.watch.memory import Reading
from qubitune.model.watch.order import Window
from qubitune.model.watch.report import CheckReport
from qubitune.model.watch.status import WatchStatus

_REFRESH_S = 1.0


class WatchCalls:
    server: Connection

    @property
    def chip(self) -> ChipView:
        raise NotImplementedError

    def watch(
        self,
        targets: Selection | None = None,
        *,
        spec: SpecSource | None = None,
        yes: bool = False,
        quiet: bool = False,
        **terms: Any,
    ) -> WatchStatus:
        """Orders a watch, and returns when it has ended. It goes on if you disconnect."""
        told = self.count_watch_events()
        status = self.start_watch(targets, spec=spec, yes=yes, **terms)
        while True:
            for event in across_restarts(partial(self.watch_events, told)):
                told += 1
                if not quiet:
                    progress.announce(event_line(event, status.start_s))
                if event.watch_id == status.watch_id and event.kind in ("ended", "stopped"):
                    return across_restarts(self.watch_status)
            time.sleep(_REFRESH_S)

    def start_watch(
        self,
        targets: Selection | None = None,
        *,
        spec: SpecSource | None = None,
        yes: bool = False,
        **terms: Any,
    ) -> WatchStatus:
        """Returns at once. `terms` are those of `WatchTerms`. Real hardware asks, unless `yes`."""
        body = {**terms, "targets": targets, "spec": read_spec(spec)}
        if not (yes or self.chip.simulated):
            draft = WatchDraft.model_validate(self.server.post("/watch/validate", body))
            if not progress.approves(terms_table(draft.terms, draft.specs, self.chip)):
                raise BadInputError("the grant was not approved, so nothing ran; --yes approves it")
        return WatchStatus.model_validate(self.server.post("/watch", body))

    def watch_status(self) -> WatchStatus:
        """Of the chip's latest watch, which may have ended."""
        return WatchStatus.model_validate(self.server.get("/watch"))

    def renew_watch(self, hours: float | None = None) -> WatchStatus:
        """It then ends `hours` from now: by default, as many as were first granted."""
        return WatchStatus.model_validate(self.server.post("/watch/renew", {"hours": hours}))

    def stop_watch(self, reason: str = "") -> WatchStatus:
        return WatchStatus.model_validate(self.server.post("/watch/stop", {"reason": reason}))

    def count_watch_events(self) -> int:
        return int(self.server.get("/watch/events", limit=1)["total"])

    def watch_events(self, start: int = 0) -> list[WatchEvent]:
        """Oldest first, from this position on. A negative one counts from the end."""
        start = max(self.count_watch_events() + start, 0) if start < 0 else start
        return list(map(WatchEvent.model_validate, self.server.items("/watch/events", start)))

    def watch_readings(self, target: str | int) -> list[Reading]:
        """Each look at one qubit or coupling, oldest first."""
        found = self.server.items(path_of("watch", "readings", target))
        return list(map(Reading.model_validate, found))

    def add_window(
        self,
        kind: Literal["offer", "refuse"],
        *,
        start: float | datetime = 0.0,
        end: float | datetime,
        targets: Selection | None = None,
        reason: str = "",
    ) -> Window:
        """Each time is in seconds from now, or a `datetime` with its zone."""
        body = {"kind": kind, "start": start, "end": end, "targets": targets, "reason": reason}
        return Window.model_validate(self.server.post("/watch/windows", body))

    def withdraw_window(self, window_id: str) -> None:
        self.server.send("DELETE", path_of("watch", "windows", window_id))

    def check(
        self,
        targets: Selection | None = None,
        *,
        spec: SpecSource | None = None,
        quiet: bool = True,
    ) -> CheckReport:
        """Which targets meet the spec, by a short probe of each qubit. It writes no value."""
        body = {"targets": targets, "spec": None if spec is None else read_spec(spec)}
        if not quiet:
            progress.announce(f"The server at {self.server.url} is probing the qubits.")
        return CheckReport.model_validate(self.server.post("/watch/check", body))
