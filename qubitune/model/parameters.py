"""The calibration parameters: names, units and physical limits."""

from qubitune.model.record import Record

ANY_SIZE = 1e30
"""The limit of a parameter that has none."""


class Parameter(Record):
    """A stored quantity. No grant can admit a value outside `minimum` to `maximum`."""

    name: str
    unit: str
    minimum: float
    maximum: float
    is_whole: bool = False
    """It names a choice, so that nothing lies between two of its values."""
    max_commit_error: float | None = None
    """A value less certain than this (one sigma) may be carried but never committed."""
    readout_bound: bool = False
    """Valid only for the `readout_duration` that it was measured with."""
    setting: str | None = None
    """Parameters of one setting, such as a pulse's amplitude and length, hold only together."""
    setting_tolerance: float = 0.0
    """How far, relatively, it may be from the value that was measured with the others."""
    usual: float | None = None
    """What is played while none is stored."""
    poor_below: float | None = None
    poor_above: float | None = None
    """A figure of merit beyond these is stored, and flagged."""
    large_step: float | None = None
    large_factor: float | None = None
    """A change by more than these is more than drift, and is remarked on."""

    def is_large_move(self, before: float, after: float) -> bool:
        low, high = sorted((before, after))
        by_step = self.large_step is not None and high - low > self.large_step
        return by_step or (self.large_factor is not None and high > low * self.large_factor)

    def of_setting(self, setting: str, tolerance: float = 0.0) -> "Parameter":
        return self.model_copy(update={"setting": setting, "setting_tolerance": tolerance})

    def bound_to_readout(self) -> "Parameter":
        return self.model_copy(update={"readout_bound": True})


def _amplitude(name: str) -> Parameter:
    return Parameter(name=name, unit="a.u.", minimum=1e-5, maximum=1.0, large_factor=1.3)


def _frequency(name: str, max_commit_error: float | None = None) -> Parameter:
    return Parameter(
        name=name,
        unit="GHz",
        minimum=2.5,
        maximum=15.0,
        max_commit_error=max_commit_error,
        large_step=0.005,
    )


def _pulse(gate: str, usual_ns: float) -> tuple[Parameter, Parameter]:
    length = Parameter(
        name=f"{gate}_length", unit="ns", minimum=2.0, maximum=10_000.0, usual=usual_ns
    )
    return _amplitude(f"{gate}_amplitude").of_setting(gate, 0.002), length.of_setting(gate)


def _lifetime(name: str) -> Parameter:
    return Parameter(name=name, unit="us", minimum=0.05, maximum=10_000.0, large_factor=2.0)


def _fraction(name: str, poor_below: float | None = None) -> Parameter:
    return Parameter(name=name, unit="", minimum=0.0, maximum=1.0, poor_below=poor_below)


def _ramp(gate: str) -> Parameter:
    return Parameter(name=f"{gate}_ramp", unit="ns", minimum=0.0, maximum=5_000.0, usual=12.0)


def _bell(gate: str) -> tuple[Parameter, Parameter]:
    sigma = Parameter(name=f"{gate}_sigma", unit="", minimum=0.05, maximum=2.0, usual=0.25)
    return sigma, Parameter(name=f"{gate}_lowered", unit="", minimum=0.0, maximum=1.0, usual=1.0)


def _classifier(name: str, unit: str = "a.u.", largest: float = ANY_SIZE) -> Parameter:
    """In the backend's own IQ units."""
    parameter = Parameter(name=f"readout_{name}", unit=unit, minimum=-largest, maximum=largest)
    return parameter.of_setting("classifier")


def _beta(gate: str) -> Parameter:
    beta = Parameter(name=f"{gate}_beta", unit="ns", minimum=-10.0, maximum=10.0)
    return beta.of_setting(gate, 0.03)


def _zx90(name: str, unit: str, minimum: float, maximum: float) -> Parameter:
    return Parameter(name=name, unit=unit, minimum=minimum, maximum=maximum, setting="zx90")


def _cz(name: str, unit: str, minimum: float, maximum: float) -> Parameter:
    return Parameter(name=f"cz_{name}", unit=unit, minimum=minimum, maximum=maximum, setting="cz")


# 12 kHz keeps a committed frequency within 50 kHz of the truth at four sigma.
QUBIT_FREQUENCY = _frequency("qubit_frequency", max_commit_error=12e-6)
ANHARMONICITY = Parameter(name="anharmonicity", unit="GHz", minimum=-1.0, maximum=-0.05)
READOUT_FREQUENCY = _frequency("readout_frequency").of_setting("readout", 5e-6)
READOUT_AMPLITUDE = _amplitude("readout_amplitude").of_setting("readout", 0.02).bound_to_readout()

CONTROL_AMPLITUDE = _amplitude("control_amplitude").bound_to_readout()
RABI_FREQUENCY = Parameter(
    name="rabi_frequency", unit="MHz", minimum=0.01, maximum=500.0, readout_bound=True
)
RAMSEY_FREQUENCY = Parameter(name="ramsey_frequency", unit="MHz", minimum=0.0, maximum=500.0)

# The usual lengths and envelopes are Qubex's.
HPI_AMPLITUDE, HPI_LENGTH = _pulse("hpi", 32.0)
PI_AMPLITUDE, PI_LENGTH = _pulse("pi", 32.0)
DRAG_HPI_AMPLITUDE, DRAG_HPI_LENGTH = _pulse("drag_hpi", 16.0)
DRAG_PI_AMPLITUDE, DRAG_PI_LENGTH = _pulse("drag_pi", 24.0)
DRAG_HPI_BETA, DRAG_PI_BETA = _beta("drag_hpi"), _beta("drag_pi")

# The lab's own envelopes, as `Shape` describes them. They are imported or set, never measured.
HPI_RAMP, PI_RAMP = _ramp("hpi"), _ramp("pi")
DRAG_HPI_SIGMA, DRAG_HPI_LOWERED = _bell("drag_hpi")
DRAG_PI_SIGMA, DRAG_PI_LOWERED = _bell("drag_pi")

T1, T2_ECHO, T2_STAR = _lifetime("t1"), _lifetime("t2_echo"), _lifetime("t2_star")
# Each is zero where none was seen. A scatter is one sigma from job to job, for T1 as a share.
T1_SCATTER = Parameter(name="t1_scatter", unit="", minimum=0.0, maximum=2.0)
FREQUENCY_SCATTER = Parameter(name="frequency_scatter", unit="MHz", minimum=0.0, maximum=10.0)
PARITY_SPLITTING = Parameter(name="parity_splitting", unit="MHz", minimum=0.0, maximum=10.0)
THERMAL_POPULATION = Parameter(
    name="thermal_population", unit="", minimum=0.0, maximum=0.5, poor_above=0.1
)

# A tunable qubit's values. Biases and flux pulses are in the backend's own units.
FLUX_BIAS = Parameter(name="flux_bias", unit="a.u.", minimum=-10.0, maximum=10.0, large_step=0.05)
FLUX_PERIOD = Parameter(name="flux_period", unit="a.u.", minimum=0.01, maximum=100.0)
"""The change of bias that adds one flux quantum."""
FLUX_ASYMMETRY = Parameter(name="flux_asymmetry", unit="", minimum=0.0, maximum=0.99)
"""The difference of the two junctions' energies, over their sum."""
FLUX_CROSSTALK = Parameter(name="flux_crosstalk", unit="", minimum=0.0, maximum=1.0)
"""The largest share of a mate's bias that acts as this qubit's own. `by_qubit` has the signs."""
# The line's step response is `1 + amplitude·exp(-t / time)`, and pulses are predistorted for it.
FLUX_TAIL_AMPLITUDE = Parameter(
    name="flux_tail_amplitude", unit="", minimum=-0.5, maximum=0.5, setting="flux_tail", usual=0.0
)
FLUX_TAIL_TIME = Parameter(
    name="flux_tail_time", unit="ns", minimum=0.0, maximum=100_000.0, setting="flux_tail", usual=0.0
)
FLUX_TAIL = FLUX_TAIL_AMPLITUDE, FLUX_TAIL_TIME
FLUX_SETTING = tuple(each.name for each in (FLUX_BIAS, *FLUX_TAIL))
"""How a flux line is set."""

# A survey's values. Each is an upper bound for the worst other qubit, and has one `by_qubit`.
DRIVE_CROSSTALK = Parameter(name="drive_crosstalk", unit="", minimum=0.0, maximum=10.0)
"""The share of another qubit's DRAG π/2 angle that turns this one, on either of its lines."""
ZZ_CROSSTALK = Parameter(name="zz_crosstalk", unit="MHz", minimum=0.0, maximum=100.0)
"""How far this qubit's frequency moves when another is excited."""
READOUT_CROSSTALK = Parameter(name="readout_crosstalk", unit="", minimum=0.0, maximum=10.0)
"""How far another qubit's tone or state moves this one's clouds, over their distance."""
CROSSTALK = DRIVE_CROSSTALK, ZZ_CROSSTALK, READOUT_CROSSTALK

AVERAGE_READOUT_FIDELITY = _fraction("average_readout_fidelity", poor_below=0.85)
READOUT_FIDELITY_0 = _fraction("readout_fidelity_0")
READOUT_FIDELITY_1 = _fraction("readout_fidelity_1")
# A shot `iq` reads as excited if `(iq * exp(-1j * readout_angle)).real > readout_threshold`.
READOUT_ANGLE, READOUT_THRESHOLD = _classifier("angle", "rad", 7.0), _classifier("threshold")
READOUT_GROUND_I, READOUT_GROUND_Q = _classifier("ground_i"), _classifier("ground_q")
READOUT_EXCITED_I, READOUT_EXCITED_Q = _classifier("excited_i"), _classifier("excited_q")
AVERAGE_GATE_FIDELITY = _fraction("average_gate_fidelity", poor_below=0.99)
DEPOLARIZING_RATE = _fraction("depolarizing_rate")
SIMULTANEOUS_GATE_FIDELITY = _fraction("simultaneous_gate_fidelity", poor_below=0.99)
X90_GATE_FIDELITY = _fraction("x90_gate_fidelity", poor_below=0.99)
X90_DEPOLARIZING_RATE = _fraction("x90_depolarizing_rate")

# A coupling's values. The gate is Qubex's echoed one, which `hardware/zx90.py` builds.
CR_REVERSED = _zx90("cr_reversed", "", 0.0, 1.0).model_copy(update={"is_whole": True})
"""0 if the qubit that the coupling's id names first is the control, and 1 if the other is."""
CR_AMPLITUDE = _zx90("cr_amplitude", "a.u.", 1e-5, 1.0)
CR_PHASE, CANCEL_PHASE = (_zx90(f"{tone}_phase", "rad", -7.0, 7.0) for tone in ("cr", "cancel"))
CR_BETA, CANCEL_BETA = (_zx90(f"{tone}_beta", "ns", -10.0, 10.0) for tone in ("cr", "cancel"))
CR_DURATION = _zx90("cr_duration", "ns", 2.0, 10_000.0)
"""Of each half of the echo, with its ramps."""
CR_RAMPTIME = _zx90("cr_ramptime", "ns", 0.0, 1_000.0)
CANCEL_AMPLITUDE = _zx90("cancel_amplitude", "a.u.", 0.0, 1.0)
ROTARY_AMPLITUDE = _zx90("rotary_amplitude", "a.u.", -1.0, 1.0)
ZX_ROTATION_RATE = _zx90("zx_rotation_rate", "a.u.", 0.0, 100.0)
"""In GHz, divided by `cr_amplitude`."""
ZX90_GATE_TIME = _zx90("zx90_gate_time", "ns", 4.0, 50_000.0)
ZX90_GATE_FIDELITY = _fraction("zx90_gate_fidelity", poor_below=0.95)
ZX90_DEPOLARIZING_RATE = _fraction("zx90_depolarizing_rate")
ZX90_LEAKAGE = _fraction("zx90_leakage")

# The gate of tunable qubits, which `hardware/cz.py` builds.
CZ_REVERSED = _cz("reversed", "", 0.0, 1.0).model_copy(update={"is_whole": True})
"""0 if the qubit that the coupling's id names first gets the flux pulse, and otherwise 1."""
CZ_AMPLITUDE = _cz("amplitude", "a.u.", -10.0, 10.0)
CZ_SECOND_AMPLITUDE = _cz("second_amplitude", "a.u.", -10.0, 10.0)
CZ_LENGTH, CZ_RAMP = _cz("length", "ns", 2.0, 2_000.0), _cz("ramp", "ns", 0.0, 1_000.0)
CZ_PADDING = _cz("padding", "ns", 0.0, 1_000.0)
CZ_PULSED_PHASE = _cz("pulsed_phase", "rad", -7.0, 7.0)
CZ_PARTNER_PHASE = _cz("partner_phase", "rad", -7.0, 7.0)
CZ_GATE_FIDELITY = _fraction("cz_gate_fidelity", poor_below=0.95)
CZ_DEPOLARIZING_RATE, CZ_LEAKAGE = _fraction("cz_depolarizing_rate"), _fraction("cz_leakage")

BELL_STATE_FIDELITY = _fraction("bell_state_fidelity", poor_below=0.9)
TWO_QUBIT_GATE_COHERENCE_LIMIT = _fraction("two_qubit_gate_coherence_limit")
"""The fidelity that relaxation and dephasing leave the gate."""
STATIC_ZZ = Parameter(name="static_zz_interaction", unit="MHz", minimum=-100.0, maximum=100.0)
"""How far one qubit's frequency moves when the other is excited."""
COUPLING_STRENGTH = Parameter(
    name="qubit_qubit_coupling_strength", unit="MHz", minimum=0.0, maximum=500.0
)

PARAMETERS = {value.name: value for value in globals().values() if isinstance(value, Parameter)}
CLASSIFIER = tuple(each for each in PARAMETERS.values() if each.setting == "classifier")
OF_THE_READOUT = frozenset(
    each.name
    for each in (AVERAGE_READOUT_FIDELITY, READOUT_FIDELITY_0, READOUT_FIDELITY_1, *CLASSIFIER)
)
ZX90_SETTING = tuple(each for each in PARAMETERS.values() if each.setting == "zx90")
CZ_SETTING = tuple(each for each in PARAMETERS.values() if each.setting == "cz")
OF_THE_CZ = frozenset(name for name in PARAMETERS if name.startswith("cz_"))
OF_COUPLINGS = OF_THE_CZ | frozenset(
    each.name
    for each in (
        *(*ZX90_SETTING, ZX90_GATE_FIDELITY, ZX90_DEPOLARIZING_RATE, ZX90_LEAKAGE),
        *(BELL_STATE_FIDELITY, TWO_QUBIT_GATE_COHERENCE_LIMIT, STATIC_ZZ, COUPLING_STRENGTH),
    )
)
GATE_FORMS = {
    "hpi": (HPI_LENGTH, HPI_RAMP),
    "pi": (PI_LENGTH, PI_RAMP),
    "drag_hpi": (DRAG_HPI_LENGTH, DRAG_HPI_SIGMA, DRAG_HPI_LOWERED),
    "drag_pi": (DRAG_PI_LENGTH, DRAG_PI_SIGMA, DRAG_PI_LOWERED),
}
"""By the prefix of a gate's parameters, its length and then its envelope."""
DAILY = frozenset(
    each.name
    for each in (
        *(QUBIT_FREQUENCY, CONTROL_AMPLITUDE, HPI_AMPLITUDE, DRAG_HPI_AMPLITUDE, DRAG_PI_AMPLITUDE),
        *(T1, T2_ECHO, T2_STAR, AVERAGE_READOUT_FIDELITY, AVERAGE_GATE_FIDELITY),
    )
)
"""What a tune-up keeps fresh. A qubit's age and health go by these."""
DAILY_OF_COUPLINGS = frozenset(
    each.name for each in (CR_AMPLITUDE, ZX90_GATE_FIDELITY, CZ_AMPLITUDE, CZ_GATE_FIDELITY)
)

TARGET_RABI_RATE_MHZ = 12.5
"""`control_amplitude` is the amplitude that drives the qubit at this rate."""


def usual_form(gate: str) -> list[float]:
    return [part.usual for part in GATE_FORMS[gate] if part.usual is not None]
