"""ITU-T G.711, the 8-bit companding of telephone networks.

A code is a sign bit, a 3-bit segment and a 4-bit step within the segment.
"""

import numpy as np
from numpy.typing import NDArray

from .frame import Samples

_SIGN = 0x80
_MULAW_BIAS = 132


class Law:
    """One companding law, as a table in each direction."""

    def __init__(self, levels: NDArray[np.int64], edges: NDArray[np.int64], mask: int) -> None:
        """Take each of the 128 steps' value and lower edge, and the bits inverted on the line."""
        codes = np.arange(128)
        self._levels = np.empty(256, np.int16)
        self._levels[codes ^ mask] = levels
        self._levels[(codes | _SIGN) ^ mask] = -levels

        samples = np.arange(65_536, dtype=np.uint16).view(np.int16).astype(np.int32)
        steps = np.searchsorted(edges[1:], np.abs(samples), side="right")
        self._codes = (np.where(samples < 0, steps | _SIGN, steps) ^ mask).astype(np.uint8)

    def decode(self, data: bytes) -> Samples:
        return self._levels.take(np.frombuffer(data, np.uint8))

    def encode(self, samples: Samples) -> bytes:
        return self._codes.take(samples.view(np.uint16)).tobytes()


def _mulaw() -> Law:
    segment, step = np.divmod(np.arange(128), 16)
    width = 8 << segment
    edges = (16 + step) * width - _MULAW_BIAS
    return Law(edges + width // 2, edges, mask=0xFF)


def _alaw() -> Law:
    segment, step = np.divmod(np.arange(128), 16)
    width = 8 << np.maximum(segment, 1)
    edges = np.where(segment == 0, step, 16 + step) * width
    return Law(edges + width // 2, edges, mask=0xD5)


MULAW = _mulaw()
ALAW = _alaw()
