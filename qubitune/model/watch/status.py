"""A watch on a server, as users see it."""

from datetime import datetime

from qubitune.model.watch.order import WatchTerms, Window
from qubitune.model.watch.report import WatchReport


class WatchStatus(WatchReport):
    terms: WatchTerms
    windows: tuple[Window, ...]
    """Those that have not passed."""
    approved_by: str
    approved_at: datetime
    on_server: bool
    """False for a command's watch, which a server shows and never runs."""
    start_s: float
    now_s: float
    """On the watch's clock, as are the times of its windows, events and readings."""
    speed: float
    """Seconds of that clock in a real one, while the chip is idle."""
    trouble: str = ""
    """Why the server cannot run it just now. It keeps trying."""
