"""What people write: an agent, and the turn that it answers."""

import copy
import inspect
from collections.abc import (
    AsyncGenerator,
    AsyncIterator,
    Awaitable,
    Callable,
    Iterable,
    Iterator,
    Mapping,
    Sequence,
)
from contextlib import AsyncExitStack, aclosing, asynccontextmanager
from dataclasses import KW_ONLY, dataclass, field
from typing import TYPE_CHECKING, Literal, NamedTuple, Protocol

from callspan.protocols.events import USER, Actions, Blob, Event, Part
from callspan.protocols.negotiation import Modality
from callspan.protocols.questions import Form
from callspan.protocols.records import ModelStatus
from callspan.protocols.wire import Json

from .sessions import Sessions
from .store.sessions import Session, SessionKey
from .tools import Tool

if TYPE_CHECKING:
    from .call import Call

Piece = str | Part | Event | Form
Reply = Callable[["Turn"], AsyncGenerator[Piece] | Awaitable[Piece | None]]
Live = Callable[["Call"], Awaitable[None]]


@dataclass(frozen=True)
class RunOptions:
    """What a request may choose for one run."""

    streaming: bool = True
    audio: bool = False
    """Whether an agent that only takes calls should be heard as well as read."""
    uploads: Sequence[Blob] = ()
    """The contents of the files that the message only refers to."""
    metadata: Json | None = None
    model_id: int | None = None
    tool_settings: Mapping[str, Json] = field(default_factory=dict)


class Turn:
    """One message from the user, typed or spoken, with what is needed to answer it."""

    def __init__(
        self,
        message: Event,
        session: Session,
        sessions: Sessions,
        options: RunOptions | None = None,
    ) -> None:
        options = options or RunOptions()
        self.message = message
        self.text = message.text
        self.attachments = [*message.attachments, *options.uploads]
        own = {k: v for k, v in (message.custom_metadata or {}).items() if k != "callspan"}
        self.metadata = own if options.metadata is None else options.metadata
        self.app, self.user_id, self.session_id = session.key
        self.streaming, self.model_id = options.streaming, options.model_id
        self.tool_settings = options.tool_settings
        self.files = sessions.artifacts.of(session.key)
        self._saved_state = session.state | message.actions.state_delta
        self.state: Json = copy.deepcopy(self._saved_state)
        """Keys that the agent sets or changes here are saved with its reply."""
        self.call: Call | None = None
        """The call in which the message came, if it came in one."""
        self.steps: list[Event] = []
        """What the agents that passed this turn on have done in it."""
        self.handed_by: Agent | None = None
        self.sessions = sessions
        self._session: Session | None = session
        self._events: list[Event] | None = None

    async def history(self) -> list[Event]:
        """Read everything that was written, said or done before this message, oldest first."""
        return [event for event in await self.events() if event.parts or event.text]

    async def events(self) -> list[Event]:
        """Read every earlier event, including those that only mark or change something."""
        if self._events is None:
            self._events = await self.sessions.events(self._session) if self._session else []
        return [event for event in self._events if event.id != self.message.id]

    @property
    def written_message(self) -> Event:
        """The message as one that was typed, with its uploads in place of their addresses."""
        message = self.message
        uploads = [Part(inline_data=file) for file in self.attachments[len(message.attachments) :]]
        parts = [part for part in message.parts if not (uploads and part.file_data)]
        content = Event.of(*parts or [Part(text=self.text)], *uploads, author=USER).content
        return message.but(content=content, input_transcription=None)

    def aside(self, request: str) -> "Turn":
        """Return a turn for a delegate. It shares the state and the files, but not the history."""
        turn = copy.copy(self)
        turn.message, turn.text = Event.of(request, author=USER), request
        turn.attachments, turn.steps, turn.handed_by = [], [], None
        turn._session = turn._events = None
        return turn

    async def upload(self, address: str) -> Blob:
        """Read a file of this user that a message refers to with `fileData`."""
        return await self.sessions.artifacts.load_upload(address, self.user_id)

    def take_state_changes(self) -> list[Event]:
        """Return an event for what changed since the last time. A deleted key becomes null."""
        now = dict.fromkeys(self._saved_state) | self.state
        changes = {k: v for k, v in now.items() if (k, v) not in self._saved_state.items()}
        self._saved_state |= copy.deepcopy(changes)
        return [Event(actions=Actions(state_delta=changes))] if changes else []


class Resource(Protocol):
    """A connection or a program that an agent keeps for as long as it is served."""

    def start(self) -> None:
        """Get ready in the background."""

    async def aclose(self) -> None: ...


class Member(NamedTuple):
    """An agent that another one works with: in a fixed flow, by asking it, or by yielding to it."""

    agent: "Agent"
    kind: Literal["flow", "delegate", "handoff"]


@dataclass(frozen=True)
class Agent:
    """Answers turns with `reply`, handles whole calls with `live`, or both.

    An agent with `reply` alone is given a voice on calls. One with `live` alone answers a text
    request in a short call of its own.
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
    resources: Sequence[Resource] = ()
    # The rest describes the agent, for requests to be checked against and for the console.
    tools: Sequence[Tool] = ()
    members: Sequence[Member] = ()
    model_ids: frozenset[int] = frozenset()
    title: Callable[[str], Awaitable[str]] | None = None
    """Names a conversation after its first question."""
    forget: Callable[[SessionKey], Awaitable[None]] | None = None
    """Deletes what the agent keeps elsewhere about a session that is being deleted."""

    def __post_init__(self) -> None:
        if not (self.reply or self.live):
            raise TypeError("An Agent needs reply=, live= or both.")
        if self.name == "user":
            raise ValueError("An Agent cannot be named 'user': that marks the caller's events.")

    def team(self) -> Iterator["Agent"]:
        """Give this agent and all below it."""
        yield self
        for member in self.members:
            yield from member.agent.team()

    async def answer(self, turn: Turn) -> AsyncGenerator[Event]:
        """Run `reply`, and give each piece as an event."""
        has_text = False
        async with aclosing(self._pieces(turn)) as pieces:
            async for piece in pieces:
                if isinstance(piece, Form):
                    text = "\n\n" * has_text + piece.text
                    yield Event.of(text, partial=True).noting(form=piece.model_dump())
                    return
                if piece != "":
                    event = _as_event(piece)
                    has_text = bool(event.partial) and (has_text or bool(event.text))
                    yield event

    async def _pieces(self, turn: Turn) -> AsyncGenerator[Piece]:
        assert self.reply
        result = self.reply(turn)
        if isinstance(result, AsyncGenerator):
            async with aclosing(result) as pieces:
                async for piece in pieces:
                    yield piece
        elif not inspect.isawaitable(result):
            raise TypeError(f"reply of agent {self.name!r} must be defined with 'async def'.")
        elif whole := await result:
            yield whole


def _as_event(piece: object) -> Event:
    if isinstance(piece, Event):
        return piece
    if isinstance(piece, str):
        return Event.of(piece, partial=True)
    if isinstance(piece, Part):
        return Event.of(piece, partial=piece.text is not None or None)
    raise TypeError(f"reply must yield a str, Part, Event or Form, not {type(piece).__name__}.")


class Loading(Protocol):
    """A model that takes a while to become ready."""

    @property
    def status(self) -> ModelStatus: ...


@dataclass(frozen=True)
class App:
    """An agent as it is served under a name."""

    name: str
    agent: Agent
    live: Live
    """The agent's own, or the cascade that gives it a voice."""
    modalities: frozenset[Modality] = frozenset(Modality)
    record: bool = True
    models: Sequence[Loading] = ()

    async def forget(self, session: SessionKey) -> None:
        for agent in self.agent.team():
            if agent.forget:
                await agent.forget(session)


@asynccontextmanager
async def running(apps: Iterable[App]) -> AsyncIterator[None]:
    """Keep the resources of these apps open, each once however many agents share it."""
    agents = (agent for app in apps for agent in app.agent.team())
    async with AsyncExitStack() as stack:
        for resource in {id(r): r for agent in agents for r in agent.resources}.values():
            resource.start()
            stack.push_async_callback(resource.aclose)
        yield
