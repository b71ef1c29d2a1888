"""The one clock of a call, and where each side's audio lies on it."""

from collections.abc import Callable
from time import monotonic

# Audio that is later than this did not continue the audio before it: there was a pause.
_CALLER_JITTER = 0.5
_AGENT_JITTER = 0.1
# A chunk arrives once it has been captured, but a longer one is more likely a prepared clip.
_LONGEST_CAPTURE = 0.25


class Timeline:
    """Seconds since the call began.

    This is real time, except that a caller who sends faster pulls it forward. Audio is placed by
    adding up its lengths, so pacing and recording cannot drift.
    """

    def __init__(self, clock: Callable[[], float] = monotonic) -> None:
        self._clock = clock
        self._origin = clock()
        self.caller_end = self.agent_end = 0.0
        self._caller_flowing = self._agent_flowing = False

    def now(self) -> float:
        return self._clock() - self._origin

    def reach(self, moment: float) -> bool:
        """Move the clock forward to a moment, and say whether it had to move."""
        ahead = moment + self._origin - self._clock()
        if ahead > 0:
            self._origin -= ahead
        return ahead > 0

    def place_caller(self, seconds: float) -> float:
        """Return the start of audio that has just arrived."""
        start, now = self.caller_end, self._clock() - self._origin
        if not self._caller_flowing or now - seconds - start > _CALLER_JITTER:
            start = max(start, now - min(seconds, _LONGEST_CAPTURE))
        self.caller_end, self._caller_flowing = start + seconds, True
        return start

    def place_agent(self, seconds: float) -> float:
        """Return when audio that is sent now will start to play."""
        start, now = self.agent_end, self._clock() - self._origin
        if not self._agent_flowing or now - start > _AGENT_JITTER:
            start = max(start, now)
        self.agent_end, self._agent_flowing = start + seconds, True
        return start

    def pause_caller(self) -> None:
        self._caller_flowing = False

    def pause_agent(self, at: float | None = None) -> None:
        """End the agent's audio where it ends anyway, or cut it at an earlier moment."""
        self._agent_flowing = False
        if at is not None:
            self.agent_end = min(self.agent_end, at)
