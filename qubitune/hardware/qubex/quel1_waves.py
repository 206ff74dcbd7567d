"""One QuEL-1 generator's period as chunks of samples, each followed by a silence that is free."""

from collections.abc import Iterable, Sequence
from itertools import groupby, pairwise
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from qxdriver_quel1.e7awg import WaveSequence

from qubitune.hardware.backend import InstrumentError
from qubitune.hardware.qubex.pulses import Samples

WORD, BLOCK = 4, 64
"""In samples. A chunk starts on a word, and lasts whole blocks."""
_CHUNKS = 16
_FULL_SCALE = 32767


class Copies(NamedTuple):
    """Of one waveform, which do not overlap each other."""

    samples: Samples
    starts: NDArray[np.int64]
    factors: NDArray[np.complex128]


class _Island(NamedTuple):
    start: int
    samples: NDArray[np.complex64]


def end_of(waves: Iterable[Copies]) -> int:
    """With room for the last chunk's padding."""
    return max(int(each.starts.max()) + len(each.samples) for each in waves) + 2 * BLOCK


def wave_sequence(waves: Sequence[Copies], period: int, repeats: int) -> Any:
    islands = _islands(waves)
    strides = np.diff([*(island.start for island in islands), period]).tolist()
    alike = groupby(zip(islands, strides, strict=True), lambda e: (e[0].samples.tobytes(), e[1]))
    chunks = [(run[0][0].samples, run[0][1], len(run)) for run in (list(g) for _, g in alike)]
    if len(chunks) > _CHUNKS:
        chunks = _joined(islands, strides)
    sequence = WaveSequence(num_repeats=repeats)
    for samples, stride, count in chunks:
        pairs = samples.view(np.float32).reshape(-1, 2)
        sequence.add_chunk(
            pairs, num_blank_words=(stride - len(samples)) // WORD, num_repeats=count
        )
    return sequence


def _islands(waves: Sequence[Copies]) -> list[_Island]:
    """The stretches that are not silent, and one at the period's start in any case."""
    spans = [[0, BLOCK]]
    for start, end in sorted((int(w.starts[0]), int(w.starts[-1]) + len(w.samples)) for w in waves):
        if (start := start // WORD * WORD) > spans[-1][1]:
            spans.append([start, start])
        spans[-1][1] = max(spans[-1][1], end + (spans[-1][0] - end) % BLOCK)
    islands = [_Island(start, np.zeros(end - start, np.complex64)) for start, end in spans]
    firsts = [island.start for island in islands]
    homes = np.searchsorted(firsts, [each.starts[0] for each in waves], "right") - 1
    for (samples, starts, factors), home in zip(waves, homes.tolist(), strict=True):
        places = (starts - firsts[home])[:, None] + np.arange(len(samples))
        islands[home].samples[places] += factors[:, None] * samples * _FULL_SCALE
    if (peak := max(np.abs(each.samples).max() for each in islands)) > _FULL_SCALE + 0.4:
        raise InstrumentError(f"a line's samples add up to {peak / _FULL_SCALE:.3g} of full scale")
    return islands


def _joined(
    islands: list[_Island], strides: list[int]
) -> list[tuple[NDArray[np.complex64], int, int]]:
    """Keeps the longest silences free, and writes the others out."""
    gaps = np.array([stride - len(i.samples) for i, stride in zip(islands, strides, strict=True)])
    # A chunk is padded to whole blocks, which needs that much silence after it.
    longest = [at for at in np.argsort(-gaps[:-1])[: _CHUNKS - 1].tolist() if gaps[at] >= BLOCK]
    chunks = []
    for first, last in pairwise([0, *sorted(at + 1 for at in longest), len(islands)]):
        origin, (start, tail) = islands[first].start, islands[last - 1]
        length = start + len(tail) - origin
        samples = np.zeros(length + -length % BLOCK, np.complex64)
        for start, own in islands[first:last]:
            samples[start - origin : start - origin + len(own)] = own
        chunks.append((samples, sum(strides[first:last]), 1))
    return chunks
