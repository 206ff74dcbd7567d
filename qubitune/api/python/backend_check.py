"""The conformance check of a chip's backend. It reads the stored values and writes nothing."""

import asyncio
import tempfile
from collections.abc import Sequence
from contextlib import closing

from qubitune.api.setup.chip_setup import ChipSetup
from qubitune.engine.conformance.probe import NEEDED, Check, Probe
from qubitune.engine.conformance.runner import check_backend, require_idle
from qubitune.engine.core.host_config import HostConfig
from qubitune.engine.core.wall_clock import now
from qubitune.graph.scheduling.topology import conflict_graph
from qubitune.graph.targets import Selector
from qubitune.ledger.hardware_file import HardwareFile, hardware_directory
from qubitune.ledger.restrictions import read_device
from qubitune.ledger.storage import Storage
from qubitune.model.chip import Selection
from qubitune.model.errors import BadInputError, Problem


def probes_for(setup: ChipSetup, targets: Selection | None) -> list[Probe]:
    """Without `targets`: the first qubit that has values, and the first that may run beside it."""
    chip, stored, capabilities = setup.chip, setup.calibrations(), setup.backend.capabilities
    values = {target: chip.design_of(target) | stored[target].numbers for target in chip.qubits}
    lacking = {target: [name for name in NEEDED if name not in values[target]] for target in values}
    if targets is None:
        first, *others = [target for target in values if not lacking[target]] or values
        rivals = conflict_graph(chip)[first]
        chosen = [first, *[t for t in others if t not in rivals and not lacking[t]][:1]]
    elif not (chosen := list(Selector(chip, stored, now()).select(targets, "--targets"))):
        raise BadInputError([Problem("--targets", "selects no qubit")])
    if problems := [
        Problem(f"qubit {target}", f"has no {', '.join(names)}; store them, or add to its `design`")
        for target in chosen
        if (names := lacking[target])
    ]:
        raise BadInputError(problems)
    limit = min(chip.max_amplitude, capabilities.max_amplitude)
    return [Probe(target, values[target], capabilities, limit) for target in chosen]


def run_checks(setup: ChipSetup, probes: Sequence[Probe]) -> list[Check]:
    _require_no_quarantine(setup)
    backend, capabilities = setup.backend, setup.backend.capabilities
    with tempfile.TemporaryDirectory() as scratch:
        host_config = HostConfig(
            storage=Storage.at(scratch),
            chip=setup.chip,
            chip_revision=0,
            hardware_id=backend.hardware_id,
            simulated=setup.simulated,
            capabilities=capabilities,
        )
        return asyncio.run(check_backend(host_config, probes))


def _require_no_quarantine(setup: ChipSetup) -> None:
    """The device sees only the machine's, since its ledger is a scratch one."""
    hardware_id = setup.backend.hardware_id
    with closing(setup.storage.open_to_read()) as ledger:
        recorded = read_device(ledger, hardware_id)[1]
    on_machine = HardwareFile(hardware_directory(), hardware_id).read()
    require_idle(on_machine.quarantines_with(dict.fromkeys(recorded.playing, ""), recorded.at))
