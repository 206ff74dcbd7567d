"""What every route is given."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import islice
from typing import Annotated, TypeVar

from fastapi import Depends, Query, Request

from qubitune.api.rest.submissions import Submissions
from qubitune.api.setup.chip_setup import ChipSetup
from qubitune.api.wire.bodies import Page
from qubitune.engine.service.service import Service
from qubitune.model.grant import Caller

MAX_PAGE = 1024
MAX_POSITION = 10**12

ItemT = TypeVar("ItemT")
ViewT = TypeVar("ViewT")


@dataclass(frozen=True)
class Paging:
    start: int
    limit: int

    def of(self, items: Collection[ItemT], view: Callable[[ItemT], ViewT]) -> Page[ViewT]:
        chosen = islice(items, self.start, self.start + self.limit)
        return self.holding([view(item) for item in chosen], len(items))

    def holding(self, items: list[ViewT], total: int) -> Page[ViewT]:
        end = self.start + self.limit
        return Page(items=items, total=total, next_start=end if end < total else None)


# Async, since FastAPI would give each plain function a thread.
async def _paging(
    start: Annotated[int, Query(ge=0, le=MAX_POSITION)] = 0,
    limit: Annotated[int, Query(ge=1, le=MAX_PAGE)] = MAX_PAGE,
) -> Paging:
    return Paging(start, limit)


async def _caller(request: Request) -> Caller:
    caller: Caller = request.state.caller
    return caller


async def _submissions(request: Request) -> Submissions:
    submissions: Submissions = request.app.state.submissions
    return submissions


async def _service(request: Request) -> Service:
    return (await _submissions(request)).service


async def _service_of_chip(chip_id: str, request: Request) -> Service:
    (service := await _service(request)).require_chip(chip_id)
    return service


async def _setup(request: Request) -> ChipSetup:
    setup: ChipSetup = request.app.state.setup
    return setup


Paged = Annotated[Paging, Depends(_paging)]
Who = Annotated[Caller, Depends(_caller)]
Served = Annotated[Service, Depends(_service)]
ServedChip = Annotated[Service, Depends(_service_of_chip)]
Intake = Annotated[Submissions, Depends(_submissions)]
TheChipSetup = Annotated[ChipSetup, Depends(_setup)]
