"""The base of every record that is stored or sent."""

import sys
from collections.abc import Mapping
from functools import lru_cache
from typing import TYPE_CHECKING, Annotated, Any, Self

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field


class Record(BaseModel):
    """Immutable and closed: an unknown key or a non-finite number is an error.

    Records share the set of the fields that were given, which is larger than their values.
    """

    # Building validators on first use keeps start-up short for commands that need few.
    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False, defer_build=True)

    if not TYPE_CHECKING:  # It would hide the signature that the fields give.

        def __init__(self, /, **data):
            self.__pydantic_validator__.validate_python(data, self_instance=self)
            _share_given(self)

        __init__.__pydantic_base_init__ = True  # Or reading JSON would call it for each record.

    def model_copy(self, *, update: Mapping[str, Any] | None = None, deep: bool = False) -> Self:
        _share_given(copied := super().model_copy(update=update, deep=deep))
        return copied

    def __setstate__(self, state: dict[Any, Any]) -> None:
        """Records that arrive from another process also share their fields' names."""
        state["__dict__"] = {sys.intern(name): each for name, each in state["__dict__"].items()}
        state["__pydantic_fields_set__"] = _shared(frozenset(state["__pydantic_fields_set__"]))
        super().__setstate__(state)


def _share_given(record: Record) -> None:
    given = _shared(frozenset(record.__pydantic_fields_set__))
    object.__setattr__(record, "__pydantic_fields_set__", given)


@lru_cache(4096)
def _shared(names: frozenset[str]) -> set[str]:
    """A frozen record never changes its set, and a copy changes only one of its own."""
    return set(names)


def whole_if_it_is(value: object) -> object:
    """YAML reads `1e3` as a float."""
    return int(value) if isinstance(value, float) and value.is_integer() else value


# Strict, so that `true` or "3" in a file is an error and not a number.
Number = Annotated[float, Field(strict=True)]
Count = Annotated[int, Field(strict=True, ge=1), BeforeValidator(whole_if_it_is)]
