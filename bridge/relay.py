"""Keeps a stall on a phone line from becoming a delay that lasts."""

import asyncio

from callspan.audio.frame import Frame

from .timeline import Timeline

_PROOF_FRAMES = 4
_MAX_DELAY = 0.2


class Relay:
    """Notices an agent that answers each frame with a frame, as an echo or a filter does.

    Such an agent never pauses, so the caller could never catch up with a burst of its audio.
    """

    def __init__(self, timeline: Timeline) -> None:
        self._timeline = timeline
        self._listener = asyncio.current_task()
        self._heard = 0.0
        self._in_step = 0

    def note_heard(self, frame: Frame) -> None:
        self._heard = frame.seconds

    def is_stale(self, frame: Frame) -> bool:
        """Say whether audio that the agent sends now would only add to the delay."""
        self._in_step = self._in_step + 1 if frame.seconds == self._heard else 0
        self._heard = 0.0
        return (
            self._in_step >= _PROOF_FRAMES
            and self._timeline.agent_end - self._timeline.now() > _MAX_DELAY
            and asyncio.current_task() is self._listener
        )
