"""Publishes the engine's meters through Ray's Prometheus endpoint, as `ray_qubitune_<name>`."""

from collections.abc import Callable, Mapping
from functools import cache

from ray.util.metrics import Counter, Gauge, Histogram

from qubitune.engine.core.meters import Meter

_BUCKETS_S = [0.001, 0.01, 0.1, 1.0, 10.0, 100.0, 1000.0]


def publish(meter: Meter, value: float, tags: Mapping[str, str]) -> None:
    if value > 0 or meter.kind != "counter":  # Ray refuses to add nothing.
        _recorder(meter, tuple(tags))(value, dict(tags))


@cache
def _recorder(meter: Meter, tag_keys: tuple[str, ...]) -> Callable[[float, dict[str, str]], None]:
    name = f"qubitune_{meter.name}"
    if meter.kind == "gauge":
        return Gauge(name, meter.description, tag_keys).set
    if meter.kind == "counter":
        return Counter(name, meter.description, tag_keys).inc
    return Histogram(name, meter.description, _BUCKETS_S, tag_keys).observe
