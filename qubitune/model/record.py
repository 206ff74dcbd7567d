"""The base of every record that is stored or sent."""

from typing import Annotated

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Record(BaseModel):
    """Immutable and closed: an unknown key or a non-finite number is an error."""

    # Building validators on first use keeps start-up short for commands that need few.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)


def whole_if_it_is(value: object) -> object:
    """YAML reads `1e3` as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


# Strict, so that `true` or "3" in a file is an error and not a number.
Number = Annotated[float, Field(strict=True)]
Count = Annotated[int, Field(strict=True, ge=1), BeforeValidator(whole_if_it_is)]
