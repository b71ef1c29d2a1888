"""The request bodies of Google ADK's HTTP API."""

from typing import Annotated

from pydantic import AfterValidator

from .errors import InvalidInput
from .events import USER, Actions, Content, Event, Part
from .wire import Id, Json, Model


def check_user_content(content: Content) -> Content:
    """Return a client's message with the user's role, or refuse it."""
    if all(part == Part() for part in content.parts):
        raise InvalidInput("The message has no parts. Send at least one, such as a text.")
    if any(part.function_call for part in content.parts):
        raise InvalidInput("A user's message cannot hold a functionCall.")
    return content.but(role=USER)


def _check_imported(event: Event) -> Event:
    if event.actions != Actions():
        raise InvalidInput("Imported events cannot have actions. Put their result into 'state'.")
    return event


class CreateSession(Model):
    session_id: str | None = None
    state: Json | None = None
    events: list[Annotated[Event, AfterValidator(_check_imported)]] | None = None


class PatchSession(Model):
    state_delta: Json


class RunRequest(Model):
    app_name: Id | None = None
    user_id: Id
    session_id: Id
    new_message: Content | None = None
    streaming: bool | None = None
    state_delta: Json | None = None
    invocation_id: Id | None = None
    function_call_event_id: str | None = None
    custom_metadata: Json | None = None

    def message(self) -> Event:
        """Return the user's event, as it is to be stored."""
        if self.new_message is None:
            raise InvalidInput("newMessage is required.")
        return Event(
            author=USER,
            content=check_user_content(self.new_message),
            actions=Actions(state_delta=self.state_delta or {}),
            invocation_id=self.invocation_id or "",
            custom_metadata=self.custom_metadata,
        )
