"""The agent skill that ships with the package."""

import hashlib
from importlib.metadata import version
from pathlib import Path

from qubitune.model.grant import Identity

SKILL_NAME = "qubitune"
SKILL_TEXT = (Path(__file__).parent / "mcp" / "SKILL.md").read_text(encoding="utf-8")
SKILL_HASH = hashlib.sha256(SKILL_TEXT.encode()).hexdigest()


def with_shipped_skill(identity: Identity) -> Identity:
    """A session that names this skill gets its version and hash filled in."""
    if identity.skill_name != SKILL_NAME or identity.skill_hash:
        return identity
    shipped = {"skill_version": version("qubitune"), "skill_hash": SKILL_HASH}
    return identity.model_copy(update=shipped)
