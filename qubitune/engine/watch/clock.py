"""The watch's time: a simulator's own clock, or else seconds since 1970."""

import asyncio

from qubitune.engine.core.runtime import retry_briefly
from qubitune.engine.core.wall_clock import now
from qubitune.engine.host import Host

LOOK_EVERY_S = 0.25
"""Real time after which an idle or a waiting watch looks at its order again."""


class WatchClock:
    def __init__(self, host: Host, speed: float | None = None, from_s: float = 0.0) -> None:
        """An idle virtual clock runs at `speed` times real time, or else leaps.

        It never reads less than `from_s`, to which an earlier one may have idled.
        """
        config = host.host_config
        self._lock, self._speed, self._time_scale = host.lock, speed, config.time_scale
        self._is_virtual = config.virtual_clock
        # Each move of a virtual clock is a durable write, so idle time is told to it in one go.
        self._idled_to_s, self._device_s = from_s if self._is_virtual else 0.0, 0.0

    @property
    def pace(self) -> float:
        """Its seconds in a real one, while it idles."""
        return (self._speed if self._is_virtual else None) or 1 / (self._time_scale or 1.0)

    async def now_s(self) -> float:
        if not (self._is_virtual or self._time_scale):
            return now().timestamp()
        self._device_s = (await retry_briefly(self._lock.clock)).clock_s
        return max(self._device_s, self._idled_to_s)

    async def idle(self, now_s: float, until_s: float) -> None:
        """It may return sooner."""
        if self._is_virtual and self._speed is None:
            self._idled_to_s = until_s
            return await asyncio.sleep(0)
        until_s = min(until_s, now_s + LOOK_EVERY_S * self.pace)
        await asyncio.sleep((until_s - now_s) / self.pace)
        self._idled_to_s = until_s if self._is_virtual else 0.0
        return None

    async def catch_up(self) -> None:
        """Before anything plays. The lock declines while other jobs wait, and is asked again."""
        if self._idled_to_s > self._device_s:
            await retry_briefly(lambda: self._lock.idle_until(self._idled_to_s))
