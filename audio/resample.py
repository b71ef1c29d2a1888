"""Streaming rate conversion with a polyphase windowed-sinc filter."""

import math
from functools import lru_cache

import numpy as np
from numpy.lib.stride_tricks import as_strided, sliding_window_view
from numpy.typing import NDArray

from .frame import FULL_SCALE, Frame, Samples

# The filter looks this many samples of the lower rate ahead: 4 ms at 8 kHz.
_REACH = 32
# As a share of the lower rate. With this window the stop band begins at one half, 80 dB down.
_CUTOFF = 0.46
_KAISER_BETA = 7.9
# Rates without a large common divisor share the nearest of this many filter phases.
_MAX_PHASES = 4096
# Whole-number weights make every sum exact, so the result cannot depend on the chunking.
_SCALE = 2.0**24
# Outputs per step, which keeps the temporary arrays in the processor's cache.
_BLOCK = 512
# Rates in a ratio of small numbers, as a phone's is to a model's, take a matrix product instead.
_SMALL_RATIO = 6
_ROW_OUTPUTS = 16
# OpenBLAS would start threads for a larger product.
_MAX_PRODUCT = 2**18

_NOTHING: Samples = np.empty(0, np.int16)
_LOWEST, _HIGHEST = np.array(-FULL_SCALE, float), np.array(FULL_SCALE - 1, float)


class Resampler:
    """Converts a stream of frames to one rate, keeping its timing and its length.

    At most 4 ms are held back until `flush`. The incoming rate may change between frames.
    """

    def __init__(self, rate: int) -> None:
        self.rate = rate
        self._filter: _Filter | _MatrixFilter | None = None

    def push(self, frame: Frame) -> Frame:
        if self._filter is None:
            if frame.rate == self.rate:
                return frame
            is_simple = max(frame.rate, self.rate) <= _SMALL_RATIO * math.gcd(frame.rate, self.rate)
            self._filter = (_MatrixFilter if is_simple else _Filter)(frame.rate, self.rate)
        elif frame.rate != self._filter.source:
            tail = self.flush()
            return Frame(np.concatenate([tail.samples, self.push(frame).samples]), self.rate)
        return Frame(self._filter.push(frame.samples), self.rate)

    def flush(self) -> Frame:
        """Return what was held back, and start afresh."""
        ended, self._filter = self._filter, None
        return Frame(ended.flush() if ended else _NOTHING, self.rate)


def resample(frame: Frame, rate: int) -> Frame:
    """Convert a whole clip."""
    resampler = Resampler(rate)
    return Frame(np.concatenate([resampler.push(frame).samples, resampler.flush().samples]), rate)


class _Filter:
    """Output `n` is the input interpolated at position `n * source / target`."""

    def __init__(self, source: int, target: int) -> None:
        self.source, self._target = source, target
        self._weights = _design(source, target)
        self._reach = self._weights.shape[1] // 2
        self._input = np.zeros(self._reach - 1)
        self._first = 0  # The input position whose window begins at `_input[0]`.
        self._received = self._produced = 0

    def push(self, samples: Samples) -> Samples:
        self._input = np.concatenate([self._input, samples])
        self._received += len(samples)
        ready = -((self._reach - self._received) * self._target // self.source)
        if ready <= self._produced:
            return _NOTHING
        blocks = [
            self._interpolate(np.arange(start, min(start + _BLOCK, ready)))
            for start in range(self._produced, ready, _BLOCK)
        ]
        needed = ready * self.source // self._target
        self._input = self._input[needed - self._first :]
        self._first, self._produced = needed, ready
        return np.concatenate(blocks)

    def flush(self) -> Samples:
        return self.push(np.zeros(self._reach, np.int16))

    def _interpolate(self, outputs: NDArray[np.int64]) -> Samples:
        rows, taps = self._weights.shape
        whole, fraction = np.divmod(outputs * self.source, self._target)
        phase = (fraction * (rows - 1) + self._target // 2) // self._target
        windows = as_strided(
            self._input, (len(self._input) - taps + 1, taps), self._input.strides * 2
        )
        sums = np.einsum("ij,ij->i", windows[whole - self._first], self._weights[phase])
        samples: Samples = np.rint(sums / _SCALE).clip(-FULL_SCALE, FULL_SCALE - 1).astype(np.int16)
        return samples


class _MatrixFilter:
    """Gives the samples of `_Filter`. Each row of input makes a row of output in one product."""

    def __init__(self, source: int, target: int) -> None:
        self.source, self._target = source, target
        self._matrix, self._step, self._reach = _design_matrix(source, target)
        self._width, self._columns = self._matrix.shape
        self._longest = _MAX_PRODUCT // self._matrix.size * self._step - self._step
        self._input = np.zeros(0)
        self._filled = self._reach - 1  # `_input` begins with the window of a row's first output.
        self._given = 0  # Of that row's outputs.

    def push(self, samples: Samples) -> Samples:
        if len(samples) > self._longest:
            starts = range(0, len(samples), self._longest)
            return np.concatenate([self.push(samples[at : at + self._longest]) for at in starts])
        filled = self._filled + len(samples)
        if filled + self._step > len(self._input):
            self._grow(filled + self._width)
        self._input[self._filled : filled] = samples
        self._filled = filled
        ready = -((2 * self._reach - 1 - filled) * self._target // self.source)
        if ready <= self._given:
            return _NOTHING
        # What lies beyond `filled` only goes into outputs that are not yet given.
        rows = self._rows[: -(-ready // self._columns)]
        sums = rows.copy().dot(self._matrix).ravel()[self._given : ready]
        whole_rows, self._given = divmod(ready, self._columns)
        self._filled -= whole_rows * self._step
        self._input[: self._filled] = self._input[filled - self._filled : filled]
        np.minimum(np.maximum(np.rint(sums, sums), _LOWEST, out=sums), _HIGHEST, out=sums)
        converted: Samples = sums.astype(np.int16)
        return converted

    def flush(self) -> Samples:
        return self.push(np.zeros(self._reach, np.int16))

    def _grow(self, size: int) -> None:
        self._input = np.concatenate([self._input, np.zeros(size - len(self._input))])
        self._rows = sliding_window_view(self._input, self._width)[:: self._step]


@lru_cache(maxsize=32)
def _design_matrix(source: int, target: int) -> tuple[NDArray[np.float64], int, int]:
    """Return a column of weights for each output of a row, the row's step, and the reach."""
    weights = _design(source, target)
    phases, taps = weights.shape[0] - 1, weights.shape[1]
    columns = phases * math.ceil(_ROW_OUTPUTS / phases)
    step = columns * source // target
    matrix = np.zeros((step + taps - 1, columns))
    for column in range(columns):
        whole, phase = divmod(column * step * phases // columns, phases)
        matrix[whole : whole + taps, column] = weights[phase] / _SCALE
    return matrix, step, taps // 2


@lru_cache(maxsize=32)
def _design(source: int, target: int) -> NDArray[np.float64]:
    """Return a row of weights for each fractional position from 0 to 1 inclusive."""
    stretch = max(1.0, source / target)
    reach = math.ceil(_REACH * stretch)
    phases = min(target // math.gcd(source, target), math.ceil(_MAX_PHASES / stretch))
    distance = np.arange(1 - reach, reach + 1) - np.linspace(0, 1, phases + 1)[:, None]
    window = np.i0(_KAISER_BETA * np.sqrt(1 - (distance / reach) ** 2))
    weights = np.sinc(2 * _CUTOFF * distance / stretch) * window
    scaled: NDArray[np.float64] = np.rint(weights / weights.sum(axis=1, keepdims=True) * _SCALE)
    return scaled
