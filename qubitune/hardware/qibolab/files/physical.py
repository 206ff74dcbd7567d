"""Leaving out the placeholders and failed fits that a platform's files collect."""

from collections.abc import Mapping

from qubitune.model.grant import unphysical
from qubitune.model.parameters import PARAMETERS


def physical_only(values: Mapping[str, float]) -> dict[str, float]:
    return {name: v for name, v in values.items() if not unphysical(PARAMETERS[name], v)}
