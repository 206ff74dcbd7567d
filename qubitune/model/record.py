"""The base of every record that is stored or sent."""

import sys
from functools import lru_cache
from typing import Annotated, Any

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Record(BaseModel):
    """Immutable and closed: an unknown key or a non-finite number is an error."""

    # Building validators on first use keeps start-up short for commands that need few.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """Records that arrive from another process share their fields' names, which would
        otherwise take more memory than their values."""
        state["__dict__"] = {sys.intern(name): each for name, each in state["__dict__"].items()}
        state["__pydantic_fields_set__"] = _shared(frozenset(state["__pydantic_fields_set__"]))
        super().__setstate__(state)


@lru_cache(4096)
def _shared(names: frozenset[str]) -> set[str]:
    """A frozen record never changes its set, and a copy gets its own."""
    return set(names)


def whole_if_it_is(value: object) -> object:
    """YAML reads `1e3` as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


# Strict, so that `true` or "3" in a file is an error and not a number.
Number = Annotated[float, Field(strict=True)]
Count = Annotated[int, Field(strict=True, ge=1), BeforeValidator(whole_if_it_is)]
