"""What the cascade needs from speech models, wherever they run."""

from collections.abc import AsyncGenerator, Awaitable, Callable
from dataclasses import dataclass
from typing import Protocol

from callspan.audio.frame import Frame, Samples

Detector = Callable[[Samples], float]
"""Gives the probability that the next window of one call holds speech."""


class Recognizer(Protocol):
    async def transcribe(self, speech: Frame) -> str: ...


class Voice(Protocol):
    def speak(self, text: str) -> AsyncGenerator[Frame]: ...


@dataclass(frozen=True)
class Speech:
    new_detector: Callable[[], Awaitable[Detector]]
    recognizer: Recognizer
    voice: Voice
    silence: float
    """The seconds of quiet that end a question."""
