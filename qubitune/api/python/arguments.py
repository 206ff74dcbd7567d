"""Checking a Python call's arguments as a server would check the same request."""

from typing import TypeVar

from pydantic import ValidationError

from qubitune.model.errors import BadInputError, Problem
from qubitune.model.record import Record

BodyT = TypeVar("BodyT", bound=Record)


def checked(kind: type[BodyT], **fields: object) -> BodyT:
    try:
        return kind.model_validate(fields)
    except ValidationError as error:
        problems = [
            Problem(".".join(map(str, each["loc"][:2])), each["msg"]) for each in error.errors()
        ]
        raise BadInputError(problems) from None
