"""A Qubex configuration folder: which system it describes, and how that is wired.

Wiring that is not understood is an error. To skip an entry would be to drop a conflict.
"""

import math
import re
from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from pathlib import Path
from statistics import median
from typing import Annotated, Any, Literal, Self

import networkx as nx
from pydantic import ConfigDict, Field, RootModel, StrictBool

from qubitune.hardware.lab_files.parameter_files import Values, all_values
from qubitune.hardware.qubex.files.cross_gates import Pair
from qubitune.hardware.qubex.files.params import USUAL_AMPLITUDE, QubexParams
from qubitune.model.chip import Label, Qubit, coupling_id
from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.model.grant import unphysical
from qubitune.model.parameters import PARAMETERS
from qubitune.model.reading.documents import Document, located
from qubitune.model.record import Count, Record

MUX_SIZE = 4
_DESIGN = (
    "qubit_frequency",
    "anharmonicity",
    "control_amplitude",
    "readout_frequency",
    "readout_amplitude",
)
_ONE_CHANNEL = {
    "quel1-b": (1, 2, 8, 9),
    "quel1se-fujitsu11-b": (1, 3, 8, 10),
    "qube-riken-b": (0, 2, 11, 13),
    "qube-ou-b": (0, 2, 11, 13),
}
# As Qubex splits them: at the last colon, or else at the last hyphen.
_PORT = re.compile(r"(.+):[0-9]+|([^:]+)-[0-9]+")


class Options(Record):
    folder: str
    system: Label | None = None
    """Needed if the folder describes several."""
    params: str | None = None
    """The parameter folder, from `folder`, if it is not where Qubex would look."""
    note: str | None = None
    """The calibration note that the lab's experiments open, from `folder`."""
    configuration_mode: Literal["ge-cr-cr", "ge-ef-cr", "ge-ef-fh"] = "ge-cr-cr"
    """As the boxes were configured."""
    pump: StrictBool = False
    """Pumps the amplifier during readout."""


class _Mux(Record):
    mux: Annotated[int, Field(strict=True, ge=0)]
    ctrl: list[str] = Field(min_length=MUX_SIZE, max_length=MUX_SIZE)
    read_out: str
    read_in: str
    pump: str | None = None


class _Open(Record):
    model_config = ConfigDict(extra="ignore")


class _Topology(_Open):
    type: Literal["square_lattice"] = "square_lattice"
    mux_size: Literal[4] = 4


class _Chip(_Open):
    n_qubits: Count = Field(le=4096)
    topology: _Topology = _Topology()


class _System(_Open):
    chip_id: Label | None = None
    backend: Literal["quel1", "quel3"] = "quel1"


@dataclass(frozen=True)
class Folder:
    config: Path
    parameters: QubexParams
    system_id: str
    kind: str
    qubit_count: int
    qubits: dict[str, Qubit]
    """Those that are wired, each with the files' values as its design."""
    values: dict[str, dict[str, float]]
    drive_channels: dict[str, int]
    """Of each qubit's port, if the boxes are QuEL-1s."""

    @classmethod
    def read(cls, options: Options) -> Self:
        root = located(options.folder).resolve()
        config = root if (root / "wiring.yaml").is_file() else root / "config"
        if not (config / "wiring.yaml").is_file():
            message = "is no Qubex folder: it has neither wiring.yaml nor config/wiring.yaml"
            raise BadInputError([Problem(str(root), message)])
        wiring = _mapping(config / "wiring.yaml")
        system_id, system = _system(config, wiring, options.system)
        chip_id = system.chip_id or system_id
        chips = _mapping(config / "chip.yaml")
        count = _entry(chips, chip_id, _Chip).n_qubits
        if math.isqrt(count) ** 2 != count or count % MUX_SIZE:
            chips.note([Problem(f"{chip_id}.n_qubits", "must fill a square of 2×2 MUXes")])
            raise BadInputError(chips.problems)
        key = system_id if system_id in wiring.data or chip_id not in wiring.data else chip_id
        muxes = _entry(wiring, key, RootModel[Annotated[list[_Mux], Field(min_length=1)]]).root
        boxes = _mapping(config / "box.yaml").data
        wiring.note(_problems(key, muxes, count, boxes))
        if wiring.problems:
            raise BadInputError(wiring.problems)
        parameters = _parameters(options, root, config.parent, count, (system_id, chip_id))
        values = all_values(parameters)
        channels = {
            str(MUX_SIZE * mux.mux + place): _drive_channels(port, boxes)
            for mux in muxes
            for place, port in enumerate(mux.ctrl)
        }
        qubits = _qubits(muxes, count, values)
        return cls(config, parameters, system_id, system.backend, count, qubits, values, channels)

    @property
    def design(self) -> dict[str, float]:
        """For a qubit of which the files say nothing: Qubex's own guesses."""
        found = dict.fromkeys(("control_amplitude", "readout_amplitude"), USUAL_AMPLITUDE)
        if known := [ghz for q in self.qubits.values() if (ghz := q.design.get("qubit_frequency"))]:
            # The guess overshoots for qubits at 8 or 9 GHz.
            found["anharmonicity"] = max(round(usual_anharmonicity_ghz(median(known)), 3), -0.375)
        return found

    @property
    def couplings(self) -> list[tuple[str, str]]:
        """Each with the control that Qubex expects first."""
        at = {qubit.position: target for target, qubit in self.qubits.items()}
        side = math.isqrt(self.qubit_count)
        edges = nx.grid_2d_graph(side, side).subgraph(at).edges
        return [Pair.usual(coupling_id(at[a], at[b]))[:] for a, b in edges]

    def beside(self, qubit: str) -> list[str]:
        """Its neighbours on the lattice, wired or not."""
        side = math.isqrt(self.qubit_count)
        row, column = _position(int(qubit), self.qubit_count)
        places = (row - 1, column), (row + 1, column), (row, column - 1), (row, column + 1)
        return [
            str(MUX_SIZE * (r // 2 * (side // 2) + c // 2) + 2 * (r % 2) + c % 2)
            for r, c in places
            if 0 <= r < side and 0 <= c < side
        ]


def usual_anharmonicity_ghz(qubit_ghz: float) -> float:
    """What Qubex takes if it has none."""
    return -qubit_ghz / 19


def _parameters(
    options: Options, root: Path, home: Path, qubit_count: int, ids: tuple[str, str]
) -> QubexParams:
    params = next(filter(Path.is_dir, (home / "params" / name for name in ids)), home / "params")
    note = located(options.note, root) if options.note else None
    params = located(options.params, root) if options.params else params
    return QubexParams(params.resolve(), qubit_count, ids, note, home)


def _drive_channels(port: str, boxes: Mapping[str, Any]) -> int:
    """Of a port of a QuEL-1."""
    box = boxes[_box(port) or ""]
    kind, options = (box.get("type"), box.get("options")) if isinstance(box, dict) else (None, None)
    number = int(re.split("[:-]", port)[-1])
    if kind == "quel1se-riken8" and 6 <= number <= 9:
        # An option such as `se8_mxfe1_awg1331` has a digit for each of these ports.
        counts = re.search(r"_awg([123]{4})", str(options))
        return int(counts[1][number - 6]) if counts else 2
    return 1 if number in _ONE_CHANNEL.get(str(kind), ()) else 3


def _mapping(path: Path) -> Document:
    document = Document.read(path)
    if not isinstance(document.data, dict) or not document.data:
        raise BadInputError([Problem(str(path), "must be keys and values, with at least one")])
    document.data = {str(key): value for key, value in document.data.items()}
    return document


def _entry(document: Document, key: str, model: Any) -> Any:
    if key not in document.data:
        message = f"has no '{key}'; {suggest(key, document.data)}"
        raise BadInputError([Problem(document.name, message)])
    whole, document.data = document.data, {key: document.data[key]}
    entries = document.validate(RootModel[dict[str, model]])
    if entries is None or document.problems:
        raise BadInputError(document.problems)
    document.data = whole
    return entries.root[key]


def _system(config: Path, wiring: Document, wanted: str | None) -> tuple[str, _System]:
    """Older folders have no system.yaml, or one that describes a single system."""
    listed = _mapping(config / "system.yaml") if (config / "system.yaml").is_file() else None
    if listed and listed.data.keys() & {"schema_version", "chip_id", "backend"}:
        listed.data = {"": listed.data}
        system = _entry(listed, "", _System)
        return wanted or system.chip_id or _only_key(wiring), system
    system_id = wanted or _only_key(listed or wiring)
    return system_id, _entry(listed, system_id, _System) if listed else _System()


def _only_key(document: Document) -> str:
    if len(document.data) > 1:
        message = (
            f"describes {', '.join(document.data)}; choose one in a chip file, with "
            "`backend: {name: qubex, options: {folder: ..., system: ...}}`"
        )
        raise BadInputError([Problem(document.name, message)])
    return str(next(iter(document.data)))


def _box(port: str) -> str | None:
    match = _PORT.fullmatch(port)
    return (match[1] or match[2]) if match else None


def _ports(mux: _Mux) -> dict[str, str]:
    named = {f"ctrl[{index}]": port for index, port in enumerate(mux.ctrl)}
    named |= {"read_out": mux.read_out, "read_in": mux.read_in}
    return named if mux.pump is None else named | {"pump": mux.pump}


def _problems(
    key: str, muxes: list[_Mux], qubit_count: int, boxes: Mapping[str, object]
) -> Iterator[Problem]:
    for index, mux in enumerate(muxes):
        place = f"{key}[{index}]"
        if mux.mux >= qubit_count // MUX_SIZE:
            yield Problem(f"{place}.mux", f"a chip of {qubit_count} qubits has no MUX {mux.mux}")
        elif any(earlier.mux == mux.mux for earlier in muxes[:index]):
            yield Problem(f"{place}.mux", f"MUX {mux.mux} is wired twice; keep one")
        for role, port in _ports(mux).items():
            if (box := _box(port)) is None:
                yield Problem(f"{place}.{role}", f"'{port}' is no port; write BOX:PORT or BOX-PORT")
            elif box not in boxes:
                yield Problem(f"{place}.{role}", f"box.yaml has no '{box}'; {suggest(box, boxes)}")


def _position(index: int, qubit_count: int) -> tuple[int, int]:
    mux, place = divmod(index, MUX_SIZE)
    row, column = divmod(mux, math.isqrt(qubit_count) // 2)
    return 2 * row + place // 2, 2 * column + place % 2


def _qubits(muxes: list[_Mux], qubit_count: int, values: Values) -> dict[str, Qubit]:
    qubits = {}
    for mux in sorted(muxes, key=lambda each: each.mux):
        for place, port in enumerate(mux.ctrl):
            ports = filter(None, (port, mux.read_out, mux.read_in, mux.pump))
            target = str(MUX_SIZE * mux.mux + place)
            own = values.get(target, {})
            qubits[target] = Qubit(
                mux=str(mux.mux),
                boxes=list(dict.fromkeys(filter(None, map(_box, ports)))),
                position=_position(int(target), qubit_count),
                design={
                    name: own[name]
                    for name in _DESIGN
                    if name in own and not unphysical(PARAMETERS[name], own[name])
                },
            )
    return qubits
