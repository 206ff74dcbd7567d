"""A QuEL-1 capture unit's windows, set as Qubex sets them, and its data in Qubex's units."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from qxdriver_quel1.e7awg import CaptureParam, CaptureParamTools

from qubitune.hardware.qubex.playing.layout import Probe
from qubitune.hardware.qubex.playing.packing import Track
from qubitune.hardware.qubex.playing.quel1_waves import BLOCK, WORD

SAMPLE_NS = 2.0
_WORD_NS, _BLOCK_WORDS = WORD * SAMPLE_NS, BLOCK // WORD
# The first window of a period is not to be trusted, so Qubex opens a short one and discards it.
_DISCARDED_WORDS = 4
_QUBEX_SCALE = 2.0**-32


class Capture:
    def __init__(
        self,
        track: Track,
        probes: Sequence[tuple[float, Probe]],
        baseband_ghz: Sequence[float],
        delay_blocks: int,
        delay_words: int,
    ) -> None:
        """`baseband_ghz` is each probe's frequency as the converter sees it."""
        self._track, self._baseband_ghz = track, baseband_ghz
        self._wait_words = (delay_blocks + delay_words // _BLOCK_WORDS) * _BLOCK_WORDS
        starts = (round(at_ns / _WORD_NS) + delay_words % _BLOCK_WORDS for at_ns, _ in probes)
        self._starts = [0, *starts]
        self._lengths = [_DISCARDED_WORDS, *(round(p.window_ns / _WORD_NS) for _, p in probes)]

    @property
    def end(self) -> int:
        """In samples, with the blank that must follow the last window."""
        return (self._starts[-1] + self._lengths[-1] + 1) * WORD

    def parameters(self, period: int) -> Any:
        found = CaptureParam()
        found.capture_delay, found.num_integ_sections = self._wait_words, self._track.repeats
        strides = np.diff([*self._starts, period // WORD]).tolist()
        for length, stride in zip(self._lengths, strides, strict=True):
            found.add_sum_section(length, stride - length)
        if not self._track.single_shot:
            CaptureParamTools.enable_integration(found)
        if not self._track.raw:
            CaptureParamTools.enable_demodulation(found, self._baseband_ghz[0])
            CaptureParamTools.enable_sum(found)
        return found

    def values(self, data: NDArray[np.complex64]) -> NDArray[np.complex128]:
        track = self._track
        if track.raw:
            ends = np.cumsum(self._lengths) * WORD
            windows = np.split(data.reshape(-1, ends[-1]), ends, axis=1)
            pairs = zip(windows[1:-1], self._baseband_ghz, strict=True)
            values = np.array([window @ _kernel(ghz, window.shape[1]) for window, ghz in pairs])
        else:
            values = data.reshape(-1, len(self._lengths)).T[1:].astype(np.complex128)
        return values * (_QUBEX_SCALE if track.single_shot else _QUBEX_SCALE / track.repeats)


def _kernel(baseband_ghz: float, length: int) -> NDArray[np.complex128]:
    """Has the gain that the box's own filter, decimator and window have for that tone."""
    taps = np.array(CaptureParamTools.fir_coefficient(baseband_ghz))
    turn = np.exp(-2j * np.pi * baseband_ghz * SAMPLE_NS)
    gain = taps @ turn ** np.arange(len(taps)) * CaptureParam.MAX_WINDOW_COEF_VAL / WORD
    return np.asarray(gain * turn ** np.arange(length))
