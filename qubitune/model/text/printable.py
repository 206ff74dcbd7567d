"""Makes anyone's words safe to show in a terminal or a log."""

import re

# Control characters, line breaks, the marks that reorder text, and halves of a character.
_STEERING = re.compile(
    r"[\x00-\x1f\x7f-\x9f\u061c\u200e\u200f\u2028-\u202e\u2066-\u2069\ud800-\udfff]"
)


def printable(text: str) -> str:
    """One line, with whatever would steer a terminal spelled out as Python writes it."""
    return _STEERING.sub(lambda match: ascii(match[0])[1:-1], text)
