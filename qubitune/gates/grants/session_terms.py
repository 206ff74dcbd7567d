"""Turning a grant into the fixed terms of a session."""

from collections.abc import Mapping
from datetime import datetime, timedelta

from qubitune.gates.grants.authorise import require_operator
from qubitune.gates.grants.bounds import absolute_bounds, grant_problems
from qubitune.model.chip import Chip
from qubitune.model.errors import BadInputError, first_problems
from qubitune.model.grant import Caller, Grant, Identity, SessionTerms
from qubitune.model.knowledge import Tasks
from qubitune.model.values.stored import Calibration


def fix_terms(
    *,
    session_id: str,
    chip: Chip,
    hardware_id: str,
    simulated: bool,
    tasks: Tasks,
    stored: Mapping[str, Calibration],
    grant: Grant,
    identity: Identity,
    caller: Caller,
    now: datetime,
) -> SessionTerms:
    require_operator(caller, "grant a session")
    if problems := first_problems(grant_problems(grant, chip, tasks, stored)):
        raise BadInputError(problems)
    bounds, qubit_bounds = absolute_bounds(grant, chip, stored)
    return SessionTerms(
        session_id=session_id,
        chip_id=chip.id,
        hardware_id=hardware_id,
        simulated=simulated,
        grant=grant,
        bounds=bounds,
        qubit_bounds=qubit_bounds,
        identity=identity,
        created_by=caller.name,
        created_at=now,
        expires_at=now + timedelta(seconds=grant.expires_in_seconds),
    )
