"""Loading a lab's platform, and finding each qubit's channels in it."""

import importlib.util
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal
from unittest.mock import patch

import numpy as np
import qibolab
from numpy.typing import NDArray
from pydantic import Field, StrictBool, ValidationError
from qibolab._core.instruments.abstract import Controller as AnyController

from qubitune.hardware.program import Shape, waveform
from qubitune.hardware.qibolab.controllers import controller_of
from qubitune.model.chip import Label, QubitId
from qubitune.model.errors import BadInputError, Problem, suggest
from qubitune.model.reading.documents import Document, read_limited
from qubitune.model.record import Number, Record

_BUILT_IN = "dummy"
_FASTEST_GHZ = 100.0
_MOST_DESCRIBED = 20_000  # Pydantic describes all of its errors or none.
_KINDS_OF_SOME_RELEASES = {
    "iq-mixer": ("0.2.16 and older", "0.2.16"),
    "mixer-offset": ("0.2.17", "0.2.17"),
}


class Options(Record):
    platform: str | None = None
    """A name to look for in `QIBOLAB_PLATFORMS`."""
    folder: str | None = None
    """Or the folder that holds `platform.py`."""
    names: dict[QubitId, Label] = {}
    """The platform's name for each qubit that it does not know by the same number."""
    gates: Literal["drag", "flat_top"] = "drag"
    """Which calibrated pulses apply writes as RX and RX90."""
    lower_sideband: StrictBool = False
    flux_pulse_scale: Number | None = Field(default=None, gt=0)
    """The change of a flux line's offset that equals a pulse of amplitude 1."""


@dataclass(frozen=True)
class Lines:
    """One qubit's channels. An emulated qubit may have no probe."""

    name: int | str
    drive: str
    probe: str | None
    acquisition: str
    rate_ghz: float
    phase_sign: int
    quadrature_sign: int
    plays_drag: bool = True

    def envelope(self, shape: Shape, duration_ns: float, beta: float) -> Any:
        """Qibolab's own where it has that shape, so that a gate plays as the lab will play it."""
        if shape is Shape.SQUARE:
            return qibolab.Rectangular()
        if shape.kind == "gaussian" and not shape.lowered and self.plays_drag:
            # Its beta is in samples.
            in_samples = self.quadrature_sign * beta * self.rate_ghz
            return qibolab.Drag(rel_sigma=shape.sigma, beta=in_samples)
        return self.sampled(waveform(shape, duration_ns, beta, int(duration_ns * self.rate_ghz)))

    def samples(self, shape: Shape, duration_ns: float, beta: float) -> NDArray[np.complex128]:
        """What `envelope` plays, in a program's convention."""
        i, q = self.envelope(shape, duration_ns, beta).envelopes(int(duration_ns * self.rate_ghz))
        return np.asarray(i + 1j * self.quadrature_sign * q)

    def sampled(self, samples: NDArray[np.complex128]) -> Any:
        """Adding zero removes the sign of zeros, by which equal waveforms would be stored twice."""
        return qibolab.Custom(i_=samples.real + 0.0, q_=self.quadrature_sign * samples.imag + 0.0)


def load_platform(options: Options) -> tuple[Any, Path | None]:
    """The platform, unconnected, and its folder. This runs the lab's `platform.py`."""
    if (options.platform is None) == (options.folder is None):
        raise BadInputError([Problem("backend.options", "give either `platform` or `folder`")])
    # A platform takes over Ctrl-C as it is built, which fails outside the main thread and would
    # disconnect in the middle of a job.
    with patch("qibolab._core.platform.platform.signal"):
        try:
            if options.platform == _BUILT_IN:
                return qibolab.create_platform(_BUILT_IN), None
            folder = Path(options.folder or qibolab.locate_platform(options.platform)).resolve()
            if (parameters := folder / "parameters.json").is_file():
                Document.parse(str(parameters), read_limited(parameters))  # Qibolab has no limits.
            built = _created_by(folder / "platform.py")
            if isinstance(built, qibolab.Hardware):
                built = qibolab.Platform.load(folder, **vars(built))
        except BadInputError:
            raise
        except Exception as error:
            place = "backend.options." + ("folder" if options.folder else "platform")
            raise BadInputError([Problem(place, _why_not_loaded(error))]) from error
    return built, folder


def _created_by(file: Path) -> Any:
    """Qibolab's own loader finds a platform only by its name."""
    spec = importlib.util.spec_from_file_location("platform", file)
    assert spec and spec.loader
    module = importlib.util.module_from_spec(spec)
    spec.loader.exec_module(module)
    return module.create()


def _why_not_loaded(error: Exception) -> str:
    """A file of another release is never converted: the same numbers mean other voltages."""
    release = f"Qibolab {qibolab.__version__}"
    if isinstance(error, ValidationError) and error.error_count() > _MOST_DESCRIBED:
        return f"{release} finds {error.error_count():,} mistakes in its parameters"
    problems = error.errors() if isinstance(error, ValidationError) else []
    unknown_kinds = {each.get("ctx", {}).get("tag") for each in problems}
    for kind, (releases, pin) in _KINDS_OF_SOME_RELEASES.items():
        if kind in unknown_kinds:
            return (
                f"its config kind '{kind}' is of Qibolab {releases}, and this is {release}; use "
                f"the lab's own release (pip install qibolab=={pin}). Renaming the kind is not "
                "enough: on Qblox, 0.2.17 makes each flux offset 1.41 times as large, and takes "
                "mixer phases in radians"
            )
    return f"{release} cannot load it: {type(error).__name__}: {error}"


def instrument_of(platform: Any) -> Any:
    """The one that plays the pulses."""
    found = [each for each in platform.instruments.values() if isinstance(each, AnyController)]
    if len(found) != 1:
        message = f"the platform must have one controller, not {len(found)}"
        raise BadInputError([Problem("backend", message)])
    if not 0 < (rate := found[0].sampling_rate) <= _FASTEST_GHZ:
        message = f"the platform's sampling rate is {rate:g}; give it in samples per ns"
        raise BadInputError([Problem("backend", message)])
    return found[0]


def lines_of(
    platform: Any, targets: list[str], options: Options, quadrature_sign: int
) -> dict[str, Lines]:
    known, configs = {str(name): name for name in platform.qubits}, platform.parameters.configs
    side = -1 if options.lower_sideband else 1
    lines: dict[str, Lines] = {}
    problems = []
    for target in targets:
        place, wanted = f"qubits.{target}", options.names.get(target, target)
        if wanted not in known:
            fix = f"{suggest(wanted, known)}; `names` among the backend's options renames a qubit"
            problems.append(Problem(place, f"the platform has no qubit '{wanted}'; {fix}"))
            continue
        qubit = platform.qubits[known[wanted]]
        if any(str(other.name) == wanted for other in lines.values()):
            problems.append(Problem(place, f"is the platform's '{wanted}', as another qubit is"))
        elif qubit.drive not in configs or qubit.acquisition not in configs:
            problems.append(Problem(place, "has no configured drive and acquisition channels"))
        else:
            lines[target] = Lines(
                name=known[wanted],
                drive=qubit.drive,
                probe=qubit.probe if qubit.probe in configs else None,
                acquisition=qubit.acquisition,
                rate_ghz=rate_ghz_of(platform, qubit.drive),
                # Qibolab adds a phase to the carrier, which turns the qubit's axis backwards.
                phase_sign=-side,
                quadrature_sign=side * quadrature_sign,
                plays_drag=controller_of(instrument_of(platform)).plays_drag,
            )
    if problems:
        raise BadInputError(problems)
    return lines


def rate_ghz_of(platform: Any, channel: str) -> float:
    own_hz = getattr(platform.parameters.configs.get(channel), "sampling_rate", None)
    return float(own_hz / 1e9 if own_hz else platform.sampling_rate)


def own_readout(platform: Any, lines: Lines) -> Any | None:
    """The lab's MZ, if it is one `Readout`."""
    natives = platform.natives.single_qubit.get(lines.name)
    events = [event for _, event in (natives and natives.MZ) or ()]
    return events[0] if len(events) == 1 and isinstance(events[0], qibolab.Readout) else None
