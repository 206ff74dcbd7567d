"""Whether a QuEL-3 may have started to play.

Qubex tries a request four times and reports only the last error, so that error cannot tell.
"""

import traceback
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from qubitune.hardware.backend import InstrumentError


@contextmanager
def idle_until_triggered(sessions: Any) -> Iterator[None]:
    """What fails before any of Qubex's `sessions` is triggered is an `InstrumentError`."""
    reopen, triggered = sessions.reopen_session, False

    async def trigger(original: Any, *arguments: Any, **named: Any) -> Any:
        nonlocal triggered
        earlier, triggered = triggered, True
        try:
            return await original(*arguments, **named)
        except Exception as error:
            # The client first arms each unit, which is when the server loads the device.
            frames = traceback.walk_tb(error.__traceback__)
            triggered = earlier or all(frame.f_code.co_name != "arm" for frame, _ in frames)
            raise

    async def watched_session(*arguments: Any) -> Any:
        session = await reopen(*arguments)
        session.trigger = partial(trigger, session.trigger)
        return session

    sessions.reopen_session = watched_session
    try:
        yield
    except Exception as error:
        if triggered:
            raise
        # Qubex wraps all but its own checks, such as that of a line with no instrument.
        advice = " Run Configure." if isinstance(error, ValueError) else ""
        raise InstrumentError(f"the upload failed: {error}{advice}") from error
    finally:
        del sessions.reopen_session
