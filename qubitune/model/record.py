"""The base of every record that is stored or sent."""

from typing import Annotated

from pydantic import BaseModel, ConfigDict, Field


class Record(BaseModel):
    """Immutable and closed: an unknown key or a non-finite number is an error."""

    # Building validators on first use keeps start-up short for commands that need few.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


# Strict, so that `true` or "3" in a file is an error and not a number.
Number = Annotated[float, Field(strict=True)]
Count = Annotated[int, Field(strict=True, ge=1)]
