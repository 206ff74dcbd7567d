"""Only one process at a time runs a chip from a state directory."""

import hashlib
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from pathlib import Path

from qubitune.model.errors import ConflictError


@contextmanager
def sole_use(directory: Path, hardware_id: str) -> Iterator[None]:
    from filelock import FileLock, Timeout

    key = hashlib.sha256(hardware_id.encode()).hexdigest()[:16]
    with ExitStack() as stack:
        try:
            stack.enter_context(FileLock(directory / f"{key}.lock", timeout=0))
        except Timeout:
            message = f"another qubitune is running {hardware_id} in {directory}"
            message += "; if it is a server, `qubitune submit` gives it a plan"
            raise ConflictError(message) from None
        yield
