"""Fits a measured trace and judges whether to believe it.

    found = analyze("ramsey", delays_ns, iq)
    found.status, found.reason, found.suggested_range
    found.value, found.error, found.unit         # None, None unless found.accepted
    found.quantities["decay_time"].accepted      # each quantity is judged by itself
    found.model(finer_delays_ns), found.sigma    # the curve at any x, and each point's noise

`x` is in ns, GHz or sweep units, in any order; for `readout` it is each shot's prepared state.
`signal` is real or complex, at any gain, rotation and polarity. `sigma` is the noise of each
point (of one quadrature), where it is known or varies. `analyze_many` does a batch, faster.

| kind                     | quantities, the value first                                         |
|--------------------------|---------------------------------------------------------------------|
| `rabi_time`, `ramsey`    | frequency (MHz), decay_time (us), amplitude, phase (rad), offset    |
| `t1`, `t2_echo`          | decay_time (us), amplitude, offset, exponent                        |
| `rb`                     | p, amplitude, offset                                                |
| `rabi_amplitude`         | pi_amplitude, period, amplitude, offset                             |
| `drag`                   | crossing, slope                                                     |
| `qubit_spectroscopy`     | centre (GHz), width (GHz, full), height; every line is in `lines`   |
| `resonator_spectroscopy` | the same                                                            |
| `readout`                | fidelity, fidelity_0, fidelity_1, separation, angle (rad), threshold|

A decay time is where the envelope falls to 1/e, whatever its shape. A fringe is
`offset + amplitude * envelope * cos(2 pi frequency x + phase)`. A quantity that could not be
fitted is absent; one that is present but not accepted is a hint for the next sweep, no more.

For a model of your own, `project` turns IQ data into a real signal, `fit_separable` fits it, and
`evidence` compares two fits.
"""

from qubitune.tasks.analysis.fitting.iq import Projection, project
from qubitune.tasks.analysis.fitting.separable import Fit, evidence, fit_separable
from qubitune.tasks.analysis.kinds import KINDS, MAX_POINTS, analyze, analyze_many, kind_named
from qubitune.tasks.analysis.result import Analysis, FitStatus, Line, Quantity

__all__ = [
    "KINDS",
    "MAX_POINTS",
    "Analysis",
    "Fit",
    "FitStatus",
    "Line",
    "Projection",
    "Quantity",
    "analyze",
    "analyze_many",
    "evidence",
    "fit_separable",
    "kind_named",
    "project",
]
