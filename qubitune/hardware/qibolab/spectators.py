"""The flux pulses of a lab's CZ on other lines than the pair's own: spectators' and couplers'.

Each plays exactly while the gate's own flux pulses do, in a job as in the applied gate.
"""

from collections.abc import Collection
from typing import Any

import numpy as np
import qibolab
from numpy.typing import NDArray

from qubitune.hardware.qibolab.flux_lines import is_flux
from qubitune.hardware.qibolab.platforms import rate_ghz_of


def labs_cz(platform: Any, names: Collection[int | str]) -> Any:
    """Under either order of the pair. It is empty if there is none."""
    gates = (each.CZ for pair, each in platform.natives.two_qubit.items() if set(pair) == {*names})
    return next(filter(None, gates), qibolab.PulseSequence())


def spectator_pulses(
    platform: Any, sequence: Any, names: Collection[int | str], duration_ns: float
) -> dict[str, Any]:
    """By channel, one pulse of that length for whatever the sequence plays there."""
    own = {platform.qubits[name].flux for name in names}
    found = {}
    for channel in dict.fromkeys(channel for channel, _ in sequence):
        events = [each for each in sequence.channel(channel) if getattr(each, "duration", 0)]
        pulses = [each for each in events if isinstance(each, qibolab.Pulse)]
        if channel in own or not pulses or not is_flux(platform, channel):
            continue
        if len(pulses) == 1 and not isinstance(pulses[0].envelope, qibolab.Custom):
            amplitude, envelope = pulses[0].amplitude, pulses[0].envelope
        else:
            rate_ghz = rate_ghz_of(platform, channel)
            levels = np.concatenate([_levels(each, rate_ghz) for each in events])
            levels = _resized(np.trim_zeros(levels), int(duration_ns * rate_ghz))
            amplitude, envelope = 1.0, qibolab.Custom(i_=levels, q_=np.zeros_like(levels))
        found[channel] = qibolab.Pulse(duration=duration_ns, amplitude=amplitude, envelope=envelope)
    return found


def _levels(event: Any, rate_ghz: float) -> NDArray[np.float64]:
    if isinstance(event, qibolab.Pulse):
        return np.asarray(event.i(rate_ghz), dtype=float)
    return np.zeros(int(event.duration * rate_ghz))


def _resized(levels: NDArray[np.float64], count: int) -> NDArray[np.float64]:
    """Each half grows or shrinks in its middle, so edges stay, and a bipolar pulse stays one."""
    if len(levels) < 2:
        return np.full(count, levels.sum())
    places = []
    halves = np.array_split(np.arange(len(levels)), 2), np.array_split(np.arange(count), 2)
    for old, new in zip(*halves, strict=True):
        kept = min(len(old), len(new))
        first, last = old[: kept // 2], old[len(old) - (kept + 1) // 2 :]
        places += [*first, *[old[len(old) // 2]] * (len(new) - kept), *last]
    return levels[places]
