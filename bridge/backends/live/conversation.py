"""Carries a call to a speech-to-speech model, over as many connections as the call outlasts."""

import asyncio
from collections import deque
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass

import msgspec
from websockets import ConnectionClosed
from websockets.asyncio.client import ClientConnection

from callspan.audio.frame import Frame
from callspan.protocols.errors import InvalidInput, TooLarge
from callspan.protocols.events import USER, Event, FunctionCall, Part
from callspan.protocols.live import Item
from callspan.protocols.prompts import HANDED_OVER, greeting_request
from callspan.protocols.questions import Form
from callspan.protocols.speech_model import LINGER_TICKS, Abandon, Brief, Refusal, Step

from ...call import Call
from ...inbox import weigh
from ..chat import team
from ..speech import Persona
from ..toolbox import calling, use
from .dial import dial, explain_close
from .model import SpeechModel

_SETUP_SECONDS = 15.0
# So much of what the model has not answered is said again on a new connection.
_REPEATED_SECONDS = 15.0
# Both models wait for more when audio merely stops arriving.
_PATIENCE = 1.0
_MAX_TYPED_CHARACTERS = 1_000_000


@dataclass(frozen=True)
class Converse:
    """Handles the calls of one agent."""

    model: SpeechModel

    async def __call__(self, call: Call, persona: Persona) -> None:
        async with asyncio.TaskGroup() as tasks:
            await _Conversation(self.model, call, persona, tasks).converse()


class _Conversation:
    def __init__(
        self, model: SpeechModel, call: Call, persona: Persona, tasks: asyncio.TaskGroup
    ) -> None:
        self._model, self._call, self._persona, self._tasks = model, call, persona, tasks
        self._team = {member.name: member for member in model.team()}
        self._successor: SpeechModel | None = None
        self._handoffs = 0
        self._connected = asyncio.Event()
        self._unanswered: deque[Item] = deque()
        self._unanswered_seconds = 0.0
        self._question = Event(author=USER)
        self._using: dict[str | None, asyncio.Task[None]] = {}

    async def converse(self) -> None:
        call, greeting = self._call, self._persona.greeting
        history = await call.history()
        await self._brief(self._team.get(team.holder_after(history) or "", self._model))
        if greeting and call.options.greet:
            self._remember(Event.of(greeting_request(greeting), author=USER))
        self._tasks.create_task(self._forward())
        self._tasks.create_task(self._tick())
        while True:
            endpoint = self._model.endpoint
            self._socket = await dial(endpoint.url, endpoint.headers, endpoint.service)
            async with self._socket:
                await self._exchange(self._socket, history)
            if not self._successor:
                await self._take(self._dialect.close())
            await call.played()  # Only then is the last answer in the history.
            history = await (await call.turn(Event())).history()
            if self._successor:
                await self._brief(self._successor)
                # A text request's own message is no part of its history.
                unseen = all(event.id != self._question.id for event in history)
                asked = self._question.parts if unseen else ()
                self._remember(Event.of(HANDED_OVER, *asked, author=USER))

    async def _brief(self, model: SpeechModel) -> None:
        """Give the next connection to this agent."""
        self._model, self._successor, self._tools = model, None, await model.tools()
        declared = [tool.declaration for tool in self._tools.values()]
        voice, options = self._persona.voice, self._call.options
        brief = Brief(model.model, options, model.instructions, voice, declared, model.options)
        self._dialect = model.endpoint.new_dialect(brief, self._call)

    async def _exchange(self, socket: ClientConnection, history: Sequence[Event]) -> None:
        """Use one connection. Return if the call should go on over another."""
        dialect, endpoint = self._dialect, self._model.endpoint
        service, resume = endpoint.service, endpoint.resume
        try:
            async with asyncio.timeout(_SETUP_SECONDS):
                await self._take(dialect.open(history))
                while not dialect.ready:
                    await self._receive(socket)
            for item in [*self._unanswered]:
                await self._take(dialect.encode(item))
            self._connected.set()
            # Gemini's handle for a new connection comes just after the turn that it covers.
            while not (resume and dialect.expiring and dialect.idle and await self._lull(socket)):
                await self._receive(socket)
        except ConnectionClosed as closed:
            if not (self._successor or (resume and dialect.ready and dialect.expiring)):
                raise explain_close(closed, service) from None
        except Refusal as refusal:
            raise service.refused(refusal.status, refusal) from None
        except TimeoutError as error:
            raise service.unreachable(error) from None
        finally:
            self._connected.clear()

    async def _lull(self, socket: ClientConnection) -> bool:
        """Read on for a moment, and say whether the model stayed idle."""
        with suppress(TimeoutError):
            while self._dialect.idle:
                await self._receive(socket, patience=0.3)
        return self._dialect.idle

    async def _receive(self, socket: ClientConnection, patience: float | None = None) -> None:
        async with asyncio.timeout(patience):
            data = await socket.recv(decode=False)
        try:
            steps = [*self._dialect.decode(msgspec.json.decode(data))]
        except (ValueError, LookupError, TypeError, AttributeError, InvalidInput) as error:
            raise Refusal(None, f"it sent a malformed message ({type(error).__name__})") from None
        await self._take(steps)

    async def _take(self, steps: Iterable[Step]) -> None:
        # Listed first, so that the dialect's state never rests half changed.
        for step in [*steps]:
            if isinstance(step, dict):
                with suppress(ConnectionClosed):  # The reader finds out too, and with the reason.
                    await self._socket.send(msgspec.json.encode(step), text=True)
            elif isinstance(step, Abandon):
                for task in filter(None, map(self._using.get, step.ids)):
                    task.cancel()
            else:
                await self._pass_on(step)

    async def _pass_on(self, item: Frame | Event) -> None:
        if isinstance(item, Frame) or item.parts or item.turn_complete:
            self._unanswered.clear()
            self._unanswered_seconds = 0.0
        if isinstance(item, Frame):
            await self._call.send(item)
            return
        if item.turn_complete or item.interrupted:
            self._handoffs = 0
        calls = [part.function_call for part in item.parts if part.function_call]
        event = calling(calls, self._tools) if calls else item
        await self._call.send(event.signed(self._model.name, ""))
        for call in calls:
            self._using[call.id] = self._tasks.create_task(self._use(call))

    async def _use(self, call: FunctionCall) -> None:
        try:
            turn = await self._call.turn(self._question)
            result = await use(self._tools, call, turn)
        finally:
            self._using.pop(call.id, None)
        if isinstance(result, Form):
            result = {"ask_the_user": result.text}
        event = team.result_event(call, result).signed(self._model.name, "")
        for item in (event, *turn.take_state_changes()):
            await self._call.send(item)
        if name := event.actions.transfer_to_agent:
            await self._hand_to(self._team[name])
            return
        await self._connected.wait()
        for part in event.parts:
            assert part.function_response
            await self._take(self._dialect.encode(part.function_response))

    async def _hand_to(self, successor: SpeechModel) -> None:
        """End this connection once the history holds all that the next agent needs."""
        self._handoffs += 1
        if self._handoffs > team.MAX_HANDOFFS:
            raise team.EndlessHandoffs
        self._successor, socket, dialect = successor, self._socket, self._dialect
        if self._using:
            await asyncio.wait(self._using.values())
        with suppress(TimeoutError):
            async with asyncio.timeout(LINGER_TICKS):
                while dialect.transcribing:
                    await asyncio.sleep(0.02)
        await socket.close()

    async def _forward(self) -> None:
        typed = ""
        await self._connected.wait()
        async for item in self._call.listen(self._dialect.rate, patience=_PATIENCE):
            if isinstance(item, Event):
                if not item.parts:
                    continue
                if len(typed := typed + item.text) > _MAX_TYPED_CHARACTERS:
                    raise TooLarge("The message is over 1,000,000 characters long.")
                if not item.partial:
                    others = (part for part in item.parts if part.text is None)
                    item = item.but(content=Event.of(Part(text=typed), *others).content)
                    self._question, typed = item, ""
            await self._connected.wait()
            self._remember(item)
            await self._take(self._dialect.encode(item))

    def _remember(self, item: Item) -> None:
        self._unanswered.append(item)
        self._unanswered_seconds += weigh(item)
        while self._unanswered_seconds > _REPEATED_SECONDS and len(self._unanswered) > 1:
            self._unanswered_seconds -= weigh(self._unanswered.popleft())

    async def _tick(self) -> None:
        while True:
            await asyncio.sleep(1)
            await self._take(self._dialect.tick())
