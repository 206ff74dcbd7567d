"""The calibration parameters: names, units and physical limits."""

from qubitune.model.record import Record


class Parameter(Record):
    """A stored quantity. No grant can admit a value outside `minimum` to `maximum`."""

    name: str
    unit: str
    minimum: float
    maximum: float
    max_commit_error: float | None = None
    """A value less certain than this (one sigma) may be carried but never committed."""
    readout_bound: bool = False
    """Valid only for the `readout_duration` that it was measured with."""


def _amplitude(name: str) -> Parameter:
    return Parameter(name=name, unit="a.u.", minimum=1e-5, maximum=1.0)


def _frequency(name: str, max_commit_error: float | None = None) -> Parameter:
    return Parameter(
        name=name, unit="GHz", minimum=2.5, maximum=15.0, max_commit_error=max_commit_error
    )


def _length(name: str) -> Parameter:
    return Parameter(name=name, unit="ns", minimum=2.0, maximum=10_000.0)


def _lifetime(name: str) -> Parameter:
    return Parameter(name=name, unit="us", minimum=0.05, maximum=10_000.0)


def _fraction(name: str) -> Parameter:
    return Parameter(name=name, unit="", minimum=0.0, maximum=1.0)


def _beta(name: str) -> Parameter:
    return Parameter(name=name, unit="ns", minimum=-10.0, maximum=10.0)


# 12 kHz keeps a committed frequency within 50 kHz of the truth at four sigma.
QUBIT_FREQUENCY = _frequency("qubit_frequency", max_commit_error=12e-6)
COARSE_QUBIT_FREQUENCY = _frequency("coarse_qubit_frequency")
ANHARMONICITY = Parameter(name="anharmonicity", unit="GHz", minimum=-1.0, maximum=-0.05)
READOUT_FREQUENCY = _frequency("readout_frequency")
READOUT_AMPLITUDE = _amplitude("readout_amplitude")

CONTROL_AMPLITUDE = _amplitude("control_amplitude")
RABI_FREQUENCY = Parameter(name="rabi_frequency", unit="MHz", minimum=0.01, maximum=500.0)
RAMSEY_FREQUENCY = Parameter(name="ramsey_frequency", unit="MHz", minimum=0.0, maximum=500.0)

HPI_AMPLITUDE, HPI_LENGTH = _amplitude("hpi_amplitude"), _length("hpi_length")
PI_AMPLITUDE, PI_LENGTH = _amplitude("pi_amplitude"), _length("pi_length")
DRAG_HPI_AMPLITUDE = _amplitude("drag_hpi_amplitude")
DRAG_HPI_LENGTH, DRAG_HPI_BETA = _length("drag_hpi_length"), _beta("drag_hpi_beta")
DRAG_PI_AMPLITUDE = _amplitude("drag_pi_amplitude")
DRAG_PI_LENGTH, DRAG_PI_BETA = _length("drag_pi_length"), _beta("drag_pi_beta")

T1, T2_ECHO, T2_STAR = _lifetime("t1"), _lifetime("t2_echo"), _lifetime("t2_star")

AVERAGE_READOUT_FIDELITY = _fraction("average_readout_fidelity")
READOUT_FIDELITY_0 = _fraction("readout_fidelity_0")
READOUT_FIDELITY_1 = _fraction("readout_fidelity_1")
AVERAGE_GATE_FIDELITY = _fraction("average_gate_fidelity")
DEPOLARIZING_RATE = _fraction("depolarizing_rate")
X90_GATE_FIDELITY = _fraction("x90_gate_fidelity")
X90_DEPOLARIZING_RATE = _fraction("x90_depolarizing_rate")

PARAMETERS = {value.name: value for value in globals().values() if isinstance(value, Parameter)}

TARGET_RABI_RATE_MHZ = 12.5
"""`control_amplitude` is the amplitude that drives the qubit at this rate."""
