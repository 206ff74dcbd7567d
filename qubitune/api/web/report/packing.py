"""A view as the text that a report holds."""

import base64
import gzip


def packed(view_json: bytes) -> str:
    """Base64 cannot end the element that holds it, whatever text the view has."""
    return base64.b64encode(gzip.compress(view_json, 4, mtime=0)).decode()
