"""The flux lines of tunable qubits. Every level is in the unit of a line's `offset`."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

import qibolab

from qubitune.hardware.program import FluxLine
from qubitune.hardware.qibolab.controllers import controller_of
from qubitune.hardware.qibolab.platforms import Lines, Options, instrument_of, rate_ghz_of
from qubitune.model.chip import Chip, FluxRange
from qubitune.model.errors import BadInputError, Problem

SLOWEST_TAIL_NS = 1000.0
"""A slower filter corrects a bias tee or the like, which no gate is long enough to measure."""
_QCM_VOLTS = 2.5


@dataclass(frozen=True)
class Flux:
    channel: str
    rate_ghz: float
    pulse_scale: float
    """The level that a pulse of Qibolab's amplitude 1 adds."""
    predistorts: bool
    allowed: FluxRange

    def as_lines(self, own: Lines) -> Lines:
        """Its qubit's, with this line for the drive, to make and recognise envelopes by."""
        return replace(own, drive=self.channel, rate_ghz=self.rate_ghz, plays_drag=False)

    def filters_for(self, config: Any, line: FluxLine) -> list[Any] | None:
        """None if the channel's config has them already. Raises ValueError if it cannot."""
        if not self.predistorts:
            if line.tail_amplitude:
                raise ValueError(f"this controller's driver cannot predistort {self.channel}")
            return None
        held = [each.model_dump() for each in config.filters]
        wanted = with_tail(held, line.tail_amplitude, line.tail_ns)
        return None if wanted == held else qibolab.DcConfig(offset=0.0, filters=wanted).filters


Filters = Sequence[Mapping[str, Any]]
"""As in `parameters.json`. An exponential one corrects `1 + amplitude·exp(-t / tau)`."""


def tail_in(filters: Filters) -> tuple[float, float]:
    """The amplitude and the time in ns."""
    at = _place_of_tail(filters)
    if at is None or not filters[at]["amplitude"]:
        return 0.0, 0.0
    return filters[at]["amplitude"], filters[at]["tau"]


def with_tail(filters: Filters, amplitude: float, time_ns: float) -> Filters:
    """A filter that is switched off keeps its place, or one of the lab's would be taken for it."""
    if amplitude and not 0 < time_ns <= SLOWEST_TAIL_NS:
        raise ValueError(f"a flux tail must last from 0 to {SLOWEST_TAIL_NS:g} ns, not {time_ns:g}")
    at = _place_of_tail(filters)
    new = {"amplitude": amplitude, "tau": time_ns} if amplitude else {"amplitude": 0.0}
    if at is None:
        return [*filters, {"kind": "exp", **new}] if amplitude else filters
    return [*filters[:at], {**filters[at], **new}, *filters[at + 1 :]]


def _place_of_tail(filters: Filters) -> int | None:
    places = (at for at, each in enumerate(filters) if each["kind"] == "exp")
    return max((at for at in places if filters[at]["tau"] <= SLOWEST_TAIL_NS), default=None)


def flux_channel(platform: Any, name: int | str) -> str | None:
    """The qubit's, if the driver sets its bias. Keysight's sets only those that it is told to."""
    channel = platform.qubits[name].flux
    biased = getattr(instrument_of(platform), "offset_channels", platform.channels)
    has_offset = hasattr(platform.parameters.configs.get(channel), "offset")
    return channel if has_offset and channel in biased else None


def flux_of(
    platform: Any, chip: Chip, lines: Mapping[str, Lines], options: Options
) -> dict[str, Flux]:
    found, problems = {}, []
    for target, own in lines.items():
        if (allowed := chip.flux_range_of(target)) is None:
            continue
        place = f"qubits.{target}.flux_range" if chip.qubits[target].flux_range else "flux_range"
        if (channel := flux_channel(platform, own.name)) is None:
            fix = "give `flux_range` only to the qubits that have one, under `qubits`"
            problems.append(Problem(place, f"qubit {target} has no flux line with a bias; {fix}"))
            continue
        known, predistorts = _drivers_ways(platform, channel)
        if (scale := options.flux_pulse_scale or known) is None:
            message = (
                f"is needed for `flux_range`: give the change of {channel}'s offset that equals a "
                "flux pulse of amplitude 1, which this controller's driver does not say"
            )
            raise BadInputError([Problem("backend.options.flux_pulse_scale", message)])
        if (
            max(map(abs, allowed)) > scale
            and not controller_of(instrument_of(platform)).is_software
        ):
            message = f"is wider than the ±{scale:.4g} that the output of {channel} reaches"
            problems.append(Problem(place, message))
        found[target] = Flux(channel, rate_ghz_of(platform, channel), scale, predistorts, allowed)
    if problems:
        raise BadInputError(problems)
    return found


def _drivers_ways(platform: Any, channel: str) -> tuple[float | None, bool]:
    """The pulses' scale, and whether an exponential filter is applied, once."""
    instrument, config = instrument_of(platform), platform.config(channel)
    controller = controller_of(instrument)
    if controller.flux_unit == "qcm":
        from qibolab._core.instruments.qblox.config import port

        # Before 0.2.17, an offset of 1 is only 1.77 V, though a pulse is not modulated.
        return _QCM_VOLTS / float(getattr(port, "QCM_SWEEP_TO_OFFSET", _QCM_VOLTS)), True
    if controller.flux_unit == "volt":
        from qibolab._core.instruments.qm.controller import channel_max_voltage

        # Before 0.2.17, an OPX1000 gets the filter twice, or in the form for an OPX+.
        is_plus = instrument.fems.get(platform.channels[channel].device, "opx1") == "opx1"
        return channel_max_voltage(config), is_plus or hasattr(config, "_opx1000_filter")
    return (1.0 if controller.flux_unit == "pulse" else None), False


def is_flux(platform: Any, channel: str) -> bool:
    return isinstance(platform.channels.get(channel), qibolab.DcChannel)
