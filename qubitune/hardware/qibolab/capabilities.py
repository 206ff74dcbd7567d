"""What a platform can play, and at what cost."""

import math
from collections.abc import Callable, Mapping

from qubitune.hardware.backend import Band, Capabilities, FrequencyChanges
from qubitune.hardware.flux import RANGE_ADVICE
from qubitune.hardware.program import Port
from qubitune.hardware.qibolab.flux_lines import flux_channel
from qubitune.hardware.qibolab.platforms import own_readout
from qubitune.hardware.qibolab.wiring import Wiring
from qubitune.model.task_spec import BASE_CONFIGURATION, EF_CONFIGURATION

_QUBITS_ONLY = "run a plan for qubits, such as tuneup"


def capabilities_of(wiring: Wiring) -> Capabilities:
    controller, oscillators = wiring.controller, wiring.oscillators
    drives = {target: lines.drive for target, lines in wiring.lines.items()}
    probes = {target: lines.probe for target, lines in wiring.lines.items()}
    own = {target: own_readout(wiring.platform, lines) for target, lines in wiring.lines.items()}
    own_ns = {target: readout.probe.duration for target, readout in own.items() if readout}

    def bands(channels: Mapping[str, str | None], band: Callable[[str], Band]) -> dict[str, Band]:
        return {t: band(name) for t, name in channels.items() if name and name in oscillators.of}

    # Where each point is an upload anyway, its frequencies cost nothing more.
    changes = FrequencyChanges.EVEN_STEPS if controller.sweeps_frequency else FrequencyChanges.ANY
    most_readouts = controller.most_readouts if controller.packs_points else 1
    is_limited = math.isfinite(most_readouts) and not controller.is_software
    has_flux = any(flux_channel(wiring.platform, lines.name) for lines in wiring.lines.values())
    return Capabilities(
        load_seconds=controller.load_seconds,
        point_seconds=controller.point_seconds,
        pulse_seconds=controller.pulse_seconds,
        upload_pulses=controller.upload_pulses,
        upload_readouts=int(most_readouts) if is_limited else None,
        drive_changes=changes,
        readout_changes=changes,
        interleaves_shots=controller.keeps_order,
        sample_period_ns=controller.step_ns,
        shortest_ns=controller.shortest_ns,
        readout_step_ns=1.0,
        usual_readout_ns=max(own_ns.values(), default=None),
        own_readouts_ns=own_ns,
        drive_bands=bands(drives, oscillators.usual_band),
        readout_bands=bands(probes, oscillators.usual_band),
        retuned_drive_bands=bands(drives, oscillators.retuned_band),
        retuned_readout_bands=bands(probes, oscillators.retuned_band),
        lowers_loops=True,
        several_qubits=True,
        ports=frozenset({Port.DRIVE, Port.READOUT, *[Port.FLUX] * has_flux}),
        sweeps_bias=False,
        predistorts=all(flux.predistorts for flux in wiring.flux.values()),
        cross_advice=f"for a CZ, {RANGE_ADVICE}" if has_flux else _QUBITS_ONLY,
        several_measurements=controller.measures_within,
        configurations=frozenset({BASE_CONFIGURATION, EF_CONFIGURATION}),
        emulated=controller.is_software,
    )
