"""The present calibration, for people who run circuits."""

import asyncio

from fastapi import APIRouter

from qubitune.api.publish.gathering import gather
from qubitune.api.publish.publication import Publication
from qubitune.api.publish.qdash_device import Device, as_device
from qubitune.api.rest.routes.common import ServedChip
from qubitune.api.setup.recorded_chips import RecordedChip

router = APIRouter(prefix="/chips/{chip_id}/publish", tags=["publish"])


@router.get("/qiskit")
async def publish_for_qiskit(service: ServedChip) -> Publication:
    """Saved as a file, it is what `qubitune.load_target` reads."""
    config = service.host_config
    recorded = RecordedChip(config.hardware_id, config.chip, config.simulated)
    return await asyncio.to_thread(gather, config.storage, recorded, config.capabilities)


@router.get("/qdash")
async def publish_for_qdash(service: ServedChip) -> Device:
    """QDash's device description."""
    return as_device(await publish_for_qiskit(service))
