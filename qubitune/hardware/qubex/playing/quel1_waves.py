"""One QuEL-1 generator's period as chunks of samples, each followed by a silence that is free."""

from collections.abc import Iterable, Sequence
from itertools import pairwise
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
    ends = [*(island.start for island in islands[1:]), period]
    sequence = WaveSequence(num_repeats=repeats)
    for first, last, is_run in _chunks(islands, ends):
        count, origin = last - first if is_run else 1, islands[first].start
        samples = _written_out(islands[first : first + 1 if is_run else last])
        blank = (ends[last - 1] - origin) // count - len(samples)
        pairs = samples.view(np.float32).reshape(-1, 2)
        sequence.add_chunk(pairs, num_blank_words=blank // WORD, num_repeats=count)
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


def _chunks(islands: list[_Island], ends: list[int]) -> list[tuple[int, int, bool]]:
    """The ranges of islands that leave the most silence free, and whether each is a run.

    A run repeats one island with its silence. In any other chunk, only the last silence is free.
    """
    gaps = np.subtract(ends, [start + len(samples) for start, samples in islands])
    places = np.arange(len(islands))
    looks = [(gap, island.samples.tobytes()) for island, gap in zip(islands, gaps, strict=True)]
    is_new = np.array([True, *(before != own for before, own in pairwise(looks))])
    run_firsts = np.maximum.accumulate(places * is_new)
    # A chunk that is written out is padded to whole blocks, into the silence after it.
    last_gaps = np.where(gaps >= BLOCK, gaps, -np.inf)
    # By the number of islands covered, the most silence that the chunks so far leave free.
    free = [np.append(0.0, np.full(len(islands), -np.inf))]
    runs = []
    for _ in range(_CHUNKS):
        as_run = free[-1][run_firsts] + (places + 1 - run_firsts) * gaps
        written = np.maximum.accumulate(free[-1][:-1]) + last_gaps
        runs.append(as_run >= written)
        free.append(np.append(0.0, np.maximum(as_run, written)))
    chunks, last = [], len(islands)
    while last:
        free.pop()
        is_run = bool(runs.pop()[last - 1])
        first = int(run_firsts[last - 1] if is_run else free[-1][:last].argmax())
        chunks.append((first, last, is_run))
        last = first
    return chunks[::-1]


def _written_out(islands: list[_Island]) -> NDArray[np.complex64]:
    origin = islands[0].start
    length = islands[-1].start + len(islands[-1].samples) - origin
    samples = np.zeros(length + -length % BLOCK, np.complex64)
    for start, own in islands:
        samples[start - origin : start - origin + len(own)] = own
    return samples
