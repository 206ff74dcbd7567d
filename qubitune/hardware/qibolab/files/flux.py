"""A tunable qubit's bias and filter in `parameters.json`, and its row of Qibocal's flux matrix."""

import math
from collections.abc import Mapping

import numpy as np
from numpy.typing import NDArray
from qibolab._core.serialize import ndarray_deserialize, ndarray_serialize

from qubitune.hardware.lab_files.json_text import Json, is_number, member
from qubitune.hardware.qibolab.files.physical import physical_only
from qubitune.hardware.qibolab.flux_lines import Flux, tail_in, with_tail
from qubitune.hardware.qibolab.platforms import Lines
from qubitune.model.chip import key_of
from qubitune.model.parameters import FLUX_BIAS, FLUX_CROSSTALK, FLUX_PERIOD, FLUX_TAIL

_TAIL = tuple(each.name for each in FLUX_TAIL)
_MATRIX = "flux_crosstalk_matrix"


class FluxConfig:
    """`top` is the whole of `parameters.json`, which `write` changes."""

    def __init__(self, top: Json, flux: Flux | None) -> None:
        self._config = member(top, "configs", flux.channel) if flux else {}
        self._has_tail = bool(self._config and flux and flux.predistorts)

    def names(self) -> list[str]:
        return [FLUX_BIAS.name, *_TAIL * self._has_tail] if self._config else []

    def values(self) -> dict[str, float]:
        offset = self._config.get("offset", 0.0)
        values = {FLUX_BIAS.name: offset} if self._config and is_number(offset) else {}
        if self._has_tail:
            values |= dict(zip(_TAIL, tail_in(self._config.get("filters", [])), strict=True))
        return values

    def write(self, values: Mapping[str, float]) -> None:
        if FLUX_BIAS.name in values:
            self._config["offset"] = values[FLUX_BIAS.name]
        if values.keys() & _TAIL:
            held, tail = self._config.get("filters", []), {**self.values(), **values}
            if (filters := with_tail(held, *(tail[name] for name in _TAIL))) != held:
                self._config["filters"] = filters


class FluxRow:
    """`top` is the whole of `calibration.json`. Its matrix is in flux quanta for a unit of bias,
    with the qubits in the order of the file. Each other qubit's share goes by its key."""

    def __init__(
        self, top: Json, target: str, lines: Mapping[str, Lines], flux: Mapping[str, Flux]
    ) -> None:
        order = list(member(top, "single_qubits"))
        # Qibocal fills it from swept offsets and from pulses, without regard to their scales.
        names = {q: str(lines[q].name) for q, own in flux.items() if own.pulse_scale == 1}
        places = {qubit: order.index(name) for qubit, name in names.items() if name in order}
        self._top, self._size, self._row = top, len(order), places.pop(target, None)
        self._others = {key_of(qubit, FLUX_CROSSTALK.name): at for qubit, at in places.items()}

    def names(self) -> list[str]:
        return [] if self._matrix() is None else [FLUX_PERIOD.name, *self._others]

    def values(self) -> dict[str, float]:
        if (matrix := self._matrix()) is None or self._row is None:
            return {}
        row = matrix[self._row].tolist()
        own = row[self._row]
        # A matrix that nobody has measured holds zeros, or is the identity.
        if own in (0, 1) or not (period := physical_only({FLUX_PERIOD.name: 1 / abs(own)})):
            return {}
        return period | {key: row[at] / own for key, at in self._others.items()}

    def write(self, values: Mapping[str, float]) -> None:
        held, given = self.values(), {n: values[n] for n in self.names() if n in values}
        if all(math.isclose(v, held.get(n, math.nan), rel_tol=1e-10) for n, v in given.items()):
            return
        if (period := (held | given).get(FLUX_PERIOD.name)) is None:
            raise ValueError(f"its flux crosstalk also needs {FLUX_PERIOD.name}; apply that too")
        matrix = self._matrix()
        assert matrix is not None and self._row is not None
        row = matrix[self._row]
        own = math.copysign(1 / period, row[self._row])
        # The other lines keep their shares.
        row *= own / row[self._row] if held else 1.0
        row[self._row] = own
        for key in given.keys() & self._others:
            row[self._others[key]] = given[key] * own
        self._top[_MATRIX] = ndarray_serialize(matrix)

    def _matrix(self) -> NDArray[np.float64] | None:
        """None if the qubit has no certain place in it."""
        if self._row is None:
            return None
        if not (text := self._top.get(_MATRIX)):
            return np.zeros((self._size, self._size))
        matrix = np.array(ndarray_deserialize(text), dtype=float)
        return matrix if matrix.shape == (self._size, self._size) else None
