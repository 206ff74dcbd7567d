"""A lab's platform as its `parameters.json` stands now."""

from contextlib import suppress
from typing import Any

from qubitune.hardware.qibolab.files.parameters import FILE
from qubitune.hardware.qibolab.platforms import Options, load_platform


class PlatformSource:
    def __init__(self, options: Options) -> None:
        self._options = options
        self._platform, self.folder = load_platform(options)
        self._content = self._read()

    def latest(self) -> Any:
        """The same object until the file changes, and then a new one that is not connected."""
        if (content := self._read()) != self._content:
            self._platform, self._content = load_platform(self._options)[0], content
        return self._platform

    def _read(self) -> bytes | None:
        """A platform's own code may keep its parameters elsewhere."""
        with suppress(OSError):
            return (self.folder / FILE).read_bytes() if self.folder else None
        return None
