"""What people write: an agent, and the turn that it answers."""

import copy
import inspect
from collections.abc import AsyncGenerator, Awaitable, Callable
from contextlib import aclosing
from dataclasses import KW_ONLY, dataclass
from typing import TYPE_CHECKING

from callspan.protocols.events import Actions, Blob, Event, Part
from callspan.protocols.negotiation import Modality
from callspan.protocols.wire import Json

from .sessions import Sessions
from .store.sessions import Session

if TYPE_CHECKING:
    from .call import Call

Piece = str | Part | Event
Reply = Callable[["Turn"], AsyncGenerator[Piece] | Awaitable[Piece | None]]
Live = Callable[["Call"], Awaitable[None]]


class Turn:
    """One message from the user, typed or spoken, with what is needed to answer it."""

    def __init__(self, message: Event, session: Session, sessions: Sessions) -> None:
        self.message = message
        self.app, self.user_id, self.session_id = session.key
        self._saved_state = session.state | message.actions.state_delta
        self.state: Json = copy.deepcopy(self._saved_state)
        """Keys that the agent sets or changes here are saved with its reply."""
        self._session, self._sessions = session, sessions

    @property
    def text(self) -> str:
        return self.message.text

    @property
    def attachments(self) -> list[Blob]:
        return self.message.attachments

    @property
    def metadata(self) -> Json:
        return {k: v for k, v in (self.message.custom_metadata or {}).items() if k != "callspan"}

    async def history(self) -> list[Event]:
        """Read everything that was written or said before this message, oldest first."""
        events = await self._sessions.events(self._session)
        return [e for e in events if (e.parts or e.text) and e.id != self.message.id]

    def take_state_changes(self) -> list[Event]:
        """Return an event for what changed since the last time. A deleted key becomes null."""
        now = dict.fromkeys(self._saved_state) | self.state
        changes = {k: v for k, v in now.items() if (k, v) not in self._saved_state.items()}
        self._saved_state |= copy.deepcopy(changes)
        return [Event(actions=Actions(state_delta=changes))] if changes else []


@dataclass(frozen=True)
class Agent:
    """Answers turns with `reply`, handles whole calls with `live`, or both.

    An agent with `reply` alone is given a voice on calls.
    """

    name: str
    reply: Reply | None = None
    _: KW_ONLY
    live: Live | None = None
    description: str = ""
    greeting: str | None = None
    """Said when a call begins."""
    speculative: bool = False
    """Promises that `reply` has no side effects, so it may start before a question is certain."""

    def __post_init__(self) -> None:
        if not (self.reply or self.live):
            raise TypeError("An Agent needs reply=, live= or both.")
        if self.name == "user":
            raise ValueError("An Agent cannot be named 'user': that marks the caller's events.")

    async def answer(self, turn: Turn) -> AsyncGenerator[Event]:
        """Run `reply`, and give each piece as an event."""
        assert self.reply
        result = self.reply(turn)
        if isinstance(result, AsyncGenerator):
            async with aclosing(result) as pieces:
                async for piece in pieces:
                    if piece != "":
                        yield _as_event(piece)
        elif not inspect.isawaitable(result):
            raise TypeError(f"reply of agent {self.name!r} must be defined with 'async def'.")
        elif whole := await result:
            yield _as_event(whole)


def _as_event(piece: Piece) -> Event:
    if isinstance(piece, Event):
        return piece
    if isinstance(piece, str):
        return Event.of(piece, partial=True)
    if isinstance(piece, Part):
        return Event.of(piece, partial=piece.text is not None or None)
    raise TypeError(f"reply must yield a str, a Part or an Event, not {type(piece).__name__}.")


@dataclass(frozen=True)
class App:
    """An agent as it is served under a name."""

    name: str
    agent: Agent
    live: Live
    """The agent's own, or the cascade that gives it a voice."""
    modalities: frozenset[Modality] = frozenset(Modality)
    record: bool = True
