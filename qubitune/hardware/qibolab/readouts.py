"""Each qubit's readout: the lab's own MZ, at the amplitude that a program asks for."""

import math
from typing import Any, NamedTuple

import qibolab

from qubitune.hardware.qibolab.controllers import Controller
from qubitune.hardware.qibolab.platforms import Lines, own_readout
from qubitune.hardware.qibolab.playing import qblox

_WINDOW_STEP_NS = 4


class Form(NamedTuple):
    readout: Any
    """Qibolab's, at full amplitude."""
    busy_ns: float
    """From its start until its channel is free."""
    is_own: bool
    """The lab's kernel fits only the lab's window."""

    def at(self, amplitude: float) -> Any:
        """With an identity of its own, by which its data comes back."""
        probe = qibolab.Pulse(**{**_fields(self.readout.probe), "amplitude": amplitude})
        window = qibolab.Acquisition(duration=self.readout.acquisition.duration)
        return qibolab.Readout(**{**_fields(self.readout), "probe": probe, "acquisition": window})


class Readouts:
    def __init__(self, platform: Any, controller: Controller) -> None:
        self._platform, self._controller = platform, controller
        self._forms: dict[tuple[str, float], Form] = {}

    def form(self, lines: Lines, probe_ns: float) -> Form:
        if (key := (lines.acquisition, probe_ns)) not in self._forms:
            own = own_readout(self._platform, lines)
            is_own = bool(own and own.probe.duration == probe_ns)
            readout = own if is_own else _resized(own, probe_ns)
            self._forms[key] = Form(readout, self._busy_ns(readout, lines), is_own)
        return self._forms[key]

    def _busy_ns(self, readout: Any, lines: Lines) -> float:
        if self._controller.readout_lasts == "probe":
            return float(readout.probe.duration)
        if self._controller.readout_lasts == "window":
            return float(readout.acquisition.duration)
        flight_ns = qblox.flight_ns(self._platform, lines.acquisition)
        return flight_ns + int(readout.acquisition.duration)


def _resized(own: Any | None, probe_ns: float) -> Any:
    """The window outlasts the probe by as much as the lab's does. Samples cannot be stretched."""
    keeps_envelope = own and not isinstance(own.probe.envelope, qibolab.Custom)
    envelope = own.probe.envelope if own and keeps_envelope else qibolab.Rectangular()
    window_ns = probe_ns + (max(own.acquisition.duration - own.probe.duration, 0) if own else 0)
    return qibolab.Readout(
        probe=qibolab.Pulse(duration=probe_ns, amplitude=1.0, envelope=envelope),
        acquisition=qibolab.Acquisition(
            duration=math.ceil(window_ns / _WINDOW_STEP_NS) * _WINDOW_STEP_NS
        ),
    )


def _fields(event: Any) -> dict[str, Any]:
    return {name: value for name, value in vars(event).items() if name != "id_"}
