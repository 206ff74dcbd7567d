"""A view as the text that a report holds."""

import base64
import gzip


def packed(view_json: bytes) -> str:
    """Base64 cannot end the element that holds it, whatever text the view has."""
    # A higher level would save a seventh of the size, and add a fifth to the time.
    return base64.b64encode(gzip.compress(view_json, 1, mtime=0)).decode()
