"""A chip's watches as rows of the export."""

from collections import deque
from collections.abc import Iterable, Iterator
from itertools import groupby
from typing import Any

from qubitune.model.watch.events import WatchEvent
from qubitune.model.watch.memory import Reading
from qubitune.model.watch.order import WatchOrder

Row = dict[str, Any]


def order_rows(orders: Iterable[WatchOrder]) -> Iterator[Row]:
    """One for each watch and target, as the order last stood."""
    for _, versions in groupby(orders, lambda order: order.watch_id):
        (order,) = deque(versions, maxlen=1)
        row = dict(order) | order.terms.model_dump(exclude={"spec"})
        for target in order.revisions:
            yield row | {"qubit": target, "spec": dict(order.spec_of(target))}


def event_row(event: WatchEvent) -> Row:
    return dict(event) | {"qubit": event.target, "task_id": event.result_id}


def reading_rows(target: str, reading: Reading) -> Iterator[Row]:
    """A look that failed gets one row, without a parameter."""
    row = dict(reading) | {"qubit": target, "task_id": reading.result_id, "stored": None}
    for name, (value, error) in reading.values.items():
        stored = reading.stored.get(name)
        yield row | {"parameter": name, "value": value, "error": error, "stored": stored}
    if not reading.values:
        yield row
