"""Finds where speech starts and ends, from a model's estimate for each short window."""

from collections import deque
from enum import Enum, auto

import numpy as np

from .frame import Frame, Samples

RATE = 16_000
WINDOW = 512
WINDOW_SECONDS = WINDOW / RATE

_STARTS_SPEECH = 0.5
_CONTINUES_SPEECH = 0.35


def _windows(seconds: float) -> int:
    return round(seconds / WINDOW_SECONDS)


# A longer lead-in of silence makes Moonshine return nothing.
_LEAD_IN = _windows(0.22)
# Anything shorter is a click or a knock.
_SHORTEST = _windows(0.13)
_PAUSE = _windows(0.1)
# A sound that was too short to be speech is forgotten after this.
_GAP = _windows(0.19)
# Recognisers are trained on clips of up to 30 s, so long speech is cut, at a breath if it has one.
_LONG = _windows(15)
_LONGEST = _windows(25)


class Change(Enum):
    STARTED = auto()
    PAUSED = auto()
    """The speech may be over. If it ends now, `Endpointer.speech` will not change."""
    RESUMED = auto()
    ENDED = auto()
    OVERFLOWED = auto()
    """`Endpointer.speech` is as long as it may get, and the speaker goes on."""


class Endpointer:
    """Collects one stretch of speech at a time. It ends after `silence` seconds of quiet."""

    def __init__(self, silence: float) -> None:
        self._patience = max(_windows(silence), _PAUSE + 1)
        self._lead_in: deque[Samples] = deque(maxlen=_LEAD_IN)
        self._kept: list[Samples] = []
        self._voiced = self._quiet = 0

    @property
    def speaking(self) -> bool:
        return self._voiced >= _SHORTEST

    @property
    def seconds_since_start(self) -> float:
        return max(len(self._kept) - len(self._lead_in), 0) * WINDOW_SECONDS

    @property
    def seconds_since_voice(self) -> float:
        return self._quiet * WINDOW_SECONDS

    @property
    def speech(self) -> Frame:
        """The current stretch, with a little of the quiet on either side."""
        end = len(self._kept) - max(self._quiet - _PAUSE, 0)
        return Frame(np.concatenate(self._kept[:end]), RATE)

    def push(self, window: Samples, probability: float) -> Change | None:
        """Take the next window. After ENDED or OVERFLOWED, call `take` before pushing again."""
        if not self._voiced:
            if probability < _STARTS_SPEECH:
                self._lead_in.append(window)
                return None
            self._kept = list(self._lead_in)
        self._kept.append(window)
        return self._hear_voice() if probability >= _CONTINUES_SPEECH else self._hear_quiet()

    def take(self, *, goes_on: bool = False) -> Frame:
        """Return the speech and begin the next stretch."""
        speech = self.speech
        self._lead_in.clear()
        self._kept = []
        if goes_on:
            self._kept.append(np.zeros(WINDOW, np.int16))
        else:
            self._voiced = self._quiet = 0
        return speech

    def _hear_voice(self) -> Change | None:
        was_paused = self._quiet >= _PAUSE
        self._voiced += 1
        self._quiet = 0
        if self._voiced == _SHORTEST:
            return Change.STARTED
        if was_paused:
            return Change.RESUMED
        return Change.OVERFLOWED if len(self._kept) >= _LONGEST else None

    def _hear_quiet(self) -> Change | None:
        self._quiet += 1
        if not self.speaking:
            if self._quiet == _GAP:
                self._lead_in.extend(self._kept)
                self._voiced = self._quiet = 0
            return None
        if self._quiet >= self._patience:
            return Change.ENDED
        if self._quiet == _PAUSE:
            return Change.PAUSED
        at_a_breath = self._quiet == _PAUSE - 1 and len(self._kept) >= _LONG
        return Change.OVERFLOWED if at_a_breath else None
