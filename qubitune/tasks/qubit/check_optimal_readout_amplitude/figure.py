"""Shows the search: the modelled surface, and how well it follows what was counted."""

import numpy as np

from qubitune.tasks.qubit.check_optimal_readout_amplitude.surface import Array
from qubitune.tasks.task import Map, Trace

# A modelled error may be zero, which a log scale cannot show.
_LEAST_ERROR = 1e-3


def surface_figure(
    frequencies_ghz: Array,
    amplitudes: Array,
    modelled: Array,
    tried: tuple[Array, Array],
    counted: Array,
    shots: Array,
) -> tuple[Map, Trace]:
    """`modelled` has a row for each amplitude. `tried` is each count's frequency and amplitude."""
    row, column = np.unravel_index(modelled.argmin(), modelled.shape)
    # The surface is smooth, so every other step shows it.
    surface = Map(
        "Modelled surface",
        "readout frequency (GHz)",
        frequencies_ghz[::2],
        "readout amplitude",
        amplitudes[::2],
        "share of shots misread",
        np.maximum(modelled[::2, ::2], _LEAST_ERROR),
        marks={"tried": tried, "best": (frequencies_ghz[column], amplitudes[row])},
        log_z=True,
    )
    columns = np.abs(tried[0][:, None] - frequencies_ghz).argmin(axis=1)
    expected = modelled[np.abs(tried[1][:, None] - amplitudes).argmin(axis=1), columns]
    return surface, Trace(
        "Settings tried",
        "modelled share misread",
        expected,
        counted,
        expected,
        y_label="counted share misread",
        sigma=np.sqrt(np.maximum(counted, expected) * (1 - counted) / shots),
    )
