"""A platform as a chip: its qubits, what they share, and their design values."""

from collections.abc import Collection
from typing import Any, NamedTuple

import networkx as nx

from qubitune.hardware.qibolab.controllers import controller_of
from qubitune.hardware.qibolab.files.parameters import PlatformFiles
from qubitune.hardware.qibolab.files.physical import physical_only
from qubitune.hardware.qibolab.platforms import (
    Lines,
    Options,
    instrument_of,
    lines_of,
    load_platform,
)
from qubitune.hardware.qibolab.wiring import Wiring
from qubitune.model.chip import canonical_qubit
from qubitune.model.errors import BadInputError, Problem

_DESIGN = (
    *("qubit_frequency", "anharmonicity", "control_amplitude"),
    *("readout_frequency", "readout_amplitude", "t1", "t2_echo", "t2_star"),
)
_UNKNOWN_WIRING = "controller"


class PlatformChip(NamedTuple):
    """As a chip file would say it."""

    name: str
    qubits: dict[str, dict[str, Any]]
    couplings: list[list[str]]
    names: dict[str, str]
    """The backend's option, with each name that we spell otherwise, such as `q0`."""


def platform_chip(options: Options, designed: Collection[str] = ()) -> PlatformChip:
    """`designed` are the design values that the chip file gives itself."""
    platform, folder = load_platform(options)
    names = _names(platform, options)
    controller = controller_of(instrument_of(platform))
    named = options.model_copy(update={"names": names})
    lines = lines_of(platform, list(names), named, controller.quadrature_sign)
    wiring = Wiring(platform, controller, lines, flux={})
    values = PlatformFiles(wiring, folder, options.gates).first_values()
    muxes = _muxes(platform, lines)
    qubits = {}
    for target, own in lines.items():
        design = {n: v for n, v in values[target].items() if n in _DESIGN and n not in designed}
        boxes = _boxes(platform, own)
        qubits[target] = {"mux": muxes[target], "boxes": boxes, "design": physical_only(design)}
    renamed = {target: name for target, name in names.items() if target != name}
    return PlatformChip(platform.name, qubits, _couplings(platform, lines), renamed)


def _names(platform: Any, options: Options) -> dict[str, str]:
    """The platform's name for each qubit that can be driven and read."""
    configs, given = platform.parameters.configs, {v: k for k, v in options.names.items()}
    names: dict[str, str] = {}
    for key, qubit in platform.qubits.items():
        if qubit.drive not in configs or qubit.acquisition not in configs:
            continue
        try:
            target = given.get(name := str(key)) or canonical_qubit(name)
            if names.setdefault(target, name) != name:
                raise ValueError(f"'{names[target]}' and '{name}' would be one qubit")
        except ValueError as error:
            message = f"{error}. In a chip file, give it another name here, as in {{A1: '{key}'}}"
            raise BadInputError([Problem("backend.options.names", message)]) from None
    if not names:
        message = "the platform has no qubit with configured drive and acquisition channels"
        raise BadInputError([Problem("backend", message)])
    return names | options.names


def _muxes(platform: Any, lines: dict[str, Lines]) -> dict[str, int]:
    """Qubits that share a port for their probe or their acquisition are on one line. So are all
    whose ports the platform does not name."""
    graph = nx.Graph()
    for target, own in lines.items():
        for name in filter(None, (own.probe, own.acquisition)):
            channel = platform.channels.get(name)
            port = getattr(channel, "device", ""), getattr(channel, "path", "")
            graph.add_edge(target, (name == own.probe, *port))
    groups = list(nx.connected_components(graph))
    return {t: next(at for at, group in enumerate(groups) if t in group) for t in lines}


def _boxes(platform: Any, own: Lines) -> list[str]:
    """Each channel's device or, in a cluster, its module; and its oscillators."""
    boxes: list[str | None] = []
    for name in filter(None, (own.drive, own.probe, own.acquisition)):
        channel = platform.channels.get(name)
        slot, in_slot, _ = getattr(channel, "path", "").partition("/")
        module = f"slot{slot}" if in_slot else _UNKNOWN_WIRING
        boxes.append(getattr(channel, "device", "") or module)
        boxes += [getattr(channel, oscillator, None) for oscillator in ("lo", "twpa_pump")]
    return list(dict.fromkeys(filter(None, boxes)))


def _couplings(platform: Any, lines: dict[str, Lines]) -> list[list[str]]:
    """The pairs that have a two-qubit gate or a cross-resonance drive."""
    targets = {own.name: target for target, own in lines.items()}
    driven = [(name, key) for name, qubit in platform.qubits.items() for key in qubit.drive_extra]
    pairs = {
        frozenset(pair): [targets[name] for name in pair]
        for pair in (*platform.pairs, *driven)
        if len(targets.keys() & set(pair)) == 2
    }
    return list(pairs.values())
