"""Following one drifting value: a random walk, with rare jumps, seen through noisy readings."""

import math

from qubitune.model.watch.memory import Belief, Sample
from qubitune.model.watch.order import HOUR_S
from qubitune.watch.drifting import Drifting

SIGMAS = 4.0
"""Noise alone goes this far once in 16,000 readings."""

# Until a qubit has shown its own, it jumps once in two days. That counts as 8 days of evidence.
USUAL_JUMP_RATE = 1 / (48 * HOUR_S)
_PRIOR_S = 192 * HOUR_S
_JUMPS_FORGOTTEN_S = 720 * HOUR_S
# Over less than an hour, a reading's noise hides the wander. A dozen such spans are averaged.
_WANDER_SPAN_S, _WANDER_WEIGHT = HOUR_S, 1 / 12
# A quiet spell must not make the filter deaf: the variance stays above a ninth of the usual one.
_LEAST_WANDER = 1 / 9


def restarted(belief: Belief | None, kind: Drifting, sample: Sample) -> Belief:
    """At a value that a full measurement gave. How it moves is kept."""
    if belief is None:
        return Belief(*sample, kind.wander, sample)
    return belief._replace(
        mean=sample.value, variance=sample.variance, at_s=sample.at_s, anchor=sample
    )


def variance_at(belief: Belief, at_s: float) -> float:
    return belief.variance + belief.wander * max(at_s - belief.at_s, 0.0)


def after_probe(belief: Belief, kind: Drifting, sample: Sample) -> Belief:
    sample = sample._replace(value=sample.value - belief.bias)
    prior, surprise = variance_at(belief, sample.at_s), sample.value - belief.mean
    spread = prior + sample.variance
    passed_s = max(sample.at_s - belief.at_s, 0.0)
    kept = math.exp(-passed_s / _JUMPS_FORGOTTEN_S)
    belief = belief._replace(
        jumps=belief.jumps * kept, watched_s=belief.watched_s * kept + passed_s
    )
    if surprise**2 > SIGMAS**2 * spread:
        return restarted(belief, kind, sample)._replace(jumps=belief.jumps + 1)
    gain = prior / spread if spread else 1.0
    belief = belief._replace(
        mean=belief.mean + gain * surprise, variance=(1 - gain) * prior, at_s=sample.at_s
    )
    anchor = belief.anchor
    if (span_s := sample.at_s - anchor.at_s) < _WANDER_SPAN_S:
        return belief
    moved = (sample.value - anchor.value) ** 2 - sample.variance - anchor.variance
    wander = belief.wander + _WANDER_WEIGHT * (moved / span_s - belief.wander)
    return belief._replace(wander=max(wander, _LEAST_WANDER * kind.wander), anchor=sample)


def after_false_alarm(belief: Belief, kind: Drifting, measured: Sample) -> Belief:
    """Twice the same way is a bias of the probe, which would else call for repairs without end."""
    alarm = belief.mean - measured.value
    if alarm * belief.false_alarm > 0:
        bias = belief.bias + min(alarm, belief.false_alarm, key=abs)
        return restarted(belief, kind, measured)._replace(bias=bias, false_alarm=0.0)
    return restarted(belief, kind, measured)._replace(false_alarm=alarm)


def chance_beyond(
    belief: Belief, kind: Drifting, stored: float, limit: float, at_s: float
) -> float:
    """That the value is further than `limit` from the stored one at `at_s`."""
    width, offset = math.sqrt(2 * variance_at(belief, at_s)) or 1e-30, belief.mean - stored
    walked = (math.erfc((limit - offset) / width) + math.erfc((limit + offset) / width)) / 2
    rate = (USUAL_JUMP_RATE * _PRIOR_S + belief.jumps) / (_PRIOR_S + belief.watched_s)
    jumped = -math.expm1(-rate * (at_s - belief.at_s)) if kind.jumps else 0.0
    return 1 - (1 - walked) * (1 - jumped)
