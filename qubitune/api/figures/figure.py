"""A figure as data. Every number is in its axis's unit, so a renderer only draws."""

import base64
import io
import threading
from html import escape
from pathlib import Path
from typing import TYPE_CHECKING, BinaryIO, Literal

from qubitune.model.errors import BadInputError
from qubitune.model.record import Record

if TYPE_CHECKING:
    import matplotlib.figure

_DRAWING = threading.Lock()  # Matplotlib is not thread-safe.

Style = Literal["points", "left_out", "curve", "fit_points", "dots", "guide", "rings", "star"]


class Axis(Record):
    label: str
    low: float
    high: float
    log: bool = False
    names: tuple[str, ...] = ()
    """Of the places 0, 1, 2 and so on, which are then its only ticks."""


class Layer(Record):
    style: Style
    x: list[float]
    """Of a curve in even steps, only the two ends."""
    y: list[float]
    error: list[float] | None = None
    """One sigma of each `y`."""
    label: str = ""
    """For the legend."""
    colour: int | None = None
    """Layers of one number belong together. None is neutral."""

    @property
    def every_x(self) -> list[float]:
        if len(self.x) == len(self.y):
            return self.x
        step = (self.x[1] - self.x[0]) / (len(self.y) - 1)
        return [self.x[0] + index * step for index in range(len(self.y))]


class Cells(Record):
    x_edges: list[float]
    y_edges: list[float]
    values: list[list[float | None]]
    """A row for each step of y."""
    scale: Axis
    diverging: bool = False


class Residuals(Record):
    y: Axis
    layers: list[Layer]


class Panel(Record):
    title: str
    x: Axis
    y: Axis
    layers: list[Layer] = []
    cells: Cells | None = None
    residuals: Residuals | None = None
    """A strip below, on the same x axis."""
    square: bool = False
    """Both axes have one scale."""


class Figure(Record):
    """A measurement's data and fit. It displays itself in a notebook."""

    title: str
    caption: str = ""
    failed: bool = False
    panels: list[Panel]

    def to_matplotlib(self) -> "matplotlib.figure.Figure":
        """A new Matplotlib figure, to change as you like."""
        from qubitune.api.figures.drawing import drawn

        return drawn(self)

    def png(self) -> bytes:
        image = io.BytesIO()
        self._write(image, "png")
        return image.getvalue()

    def save(self, path: str | Path) -> Path:
        """In the format that the name ends in, such as .png, .svg or .pdf."""
        path, image = Path(path).expanduser(), io.BytesIO()
        try:
            self._write(image, path.suffix[1:] or "png")
            path.parent.mkdir(parents=True, exist_ok=True)
            path.write_bytes(image.getvalue())
        except (OSError, ValueError) as error:
            reason = getattr(error, "strerror", error)
            raise BadInputError(f"{path}: cannot write the plot: {reason}") from None
        return path

    def _write(self, file: BinaryIO, file_format: str) -> None:
        with _DRAWING:
            self.to_matplotlib().savefig(file, format=file_format)

    def html(self) -> str:
        image = base64.b64encode(self.png()).decode()
        return f'<img alt="{escape(self.title)}" src="data:image/png;base64,{image}">'

    def _repr_png_(self) -> bytes:
        return self.png()

    def __repr__(self) -> str:
        return f"<Figure: {self.title}>"

    __str__ = __repr__
