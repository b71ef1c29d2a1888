"""The listening half of the cascade: from a caller's audio to stretches of speech."""

import asyncio
from collections.abc import AsyncGenerator

from callspan.audio import vad
from callspan.audio.buffer import WindowBuffer
from callspan.audio.frame import Frame, Samples
from callspan.audio.vad import Change, Endpointer

from .speech import Detector


class Ears:
    """`began` and `ended` are when the current speech did, on the call's clock."""

    def __init__(self, detector: Detector, silence: float) -> None:
        self._detector = detector
        self._windows = WindowBuffer(vad.WINDOW)
        self.endpointer = Endpointer(silence)
        self.began = self.ended = 0.0

    async def hear(self, frame: Frame, end: float) -> AsyncGenerator[Change]:
        """Take audio that ends at this moment of the call."""
        windows = self._windows.push(frame.samples)
        at = end - len(self._windows) / vad.RATE - len(windows) * vad.WINDOW_SECONDS
        for window in windows:
            at += vad.WINDOW_SECONDS
            if change := self._judge(window, at):
                yield change
            # The detector is too quick to be worth a thread, but a backlog must not hog the loop.
            await asyncio.sleep(0)

    def _judge(self, window: Samples, at: float) -> Change | None:
        change = self.endpointer.push(window, self._detector(window))
        if change is Change.STARTED:
            self.began = max(at - self.endpointer.seconds_since_start, 0.0)
        if self.endpointer.speaking:
            self.ended = at - self.endpointer.seconds_since_voice
        return change
