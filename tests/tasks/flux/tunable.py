"""One qubit of the tunable twin."""

from qubitune.tasks.routines.flux.bias import allowed_offset
from qubitune.tasks.routines.flux.curve import FluxCurve
from tests.tasks.bench import Bench


def with_curve(seed, faults=(), target="0", **options):
    """At its sweet spot, with stale values and its true curve."""
    bench = Bench(seed, target, faults, chip="twin-flux-16", **options)
    squid = bench.transmon.squid
    bench.stored |= {"flux_period": squid.period, "flux_asymmetry": squid.asymmetry}
    return bench


def move_off(bench, limits):
    """By that many times the offset that the 200 kHz limit allows."""
    curvature_ghz = FluxCurve.stored(bench.stored).curvature_ghz
    bench.stored["flux_bias"] += limits * allowed_offset(curvature_ghz)
