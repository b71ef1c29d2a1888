"""Translates between ADK's events and ours, which have the same JSON."""

from collections import OrderedDict
from collections.abc import Sequence

import pydantic_core
from google.adk.auth.auth_credential import _redact_credential_secrets
from google.adk.events import Event as AdkEvent

from callspan.protocols.events import Actions, Event, new_id
from callspan.protocols.wire import Json

_MAX_WITHHELD = 10_000
# What ADK or a plugin may change about the user's message, which is stored before they see it.
_AMENDABLE = ("content", "branch", "isolationScope")


def as_json(event: AdkEvent) -> Json:
    data: Json = pydantic_core.from_json(
        event.model_dump_json(by_alias=True, exclude_none=True, fallback=str)
    )
    return data


def without_secrets(data: Json) -> Json:
    """Leave out the credentials that ADK's own server keeps from its clients."""
    public: Json = _redact_credential_secrets(data)
    return public


def amendment(sent: AdkEvent, seen: AdkEvent, message_id: str) -> Event | None:
    """Return a note of how ADK changed the user's message, for later turns to read it that way."""
    before, after = as_json(sent), without_secrets(as_json(seen))
    changes = {
        key: after[key] for key in _AMENDABLE if after.get(key) not in (None, before.get(key))
    }
    return Event().noting(amends=message_id, changes=changes) if changes else None


class Translator:
    """Clients can read all that is stored, so the credentials in an event stay in memory here."""

    def __init__(self) -> None:
        self._withheld: OrderedDict[str, Json] = OrderedDict()

    def ours(self, event: AdkEvent) -> Event:
        data = as_json(event)
        public = data if event.partial else without_secrets(data)
        if public == data:
            return Event.model_validate(data)
        self._withheld[key := new_id()] = data
        if len(self._withheld) > _MAX_WITHHELD:
            self._withheld.popitem(last=False)
        delta, stored = data["actions"]["stateDelta"], public["actions"]["stateDelta"]
        secret = [name for name in delta if delta[name] != stored.get(name)]
        return Event.model_validate(public).noting(withheld=key, secretKeys=secret)

    def theirs(self, events: Sequence[Event], state: Json) -> list[AdkEvent]:
        """Translate a history, and put the credentials that it set back into `state`.

        One that is no longer in memory is taken out, so that ADK asks for it again.
        """
        notes = [event.notes for event in events if not event.from_user]
        amended = {str(n["amends"]): n.get("changes", {}) for n in notes if "amends" in n}
        translated, stored_state = [], dict(state)
        for event in filter(_matters, events):
            whole = self._withheld.get(str(event.notes.get("withheld")))
            for key, value in event.actions.state_delta.items():
                if key in event.notes.get("secretKeys", ()) and stored_state.get(key) == value:
                    state.pop(key, None)
                    state |= {key: whole["actions"]["stateDelta"][key]} if whole else {}
            data = whole or pydantic_core.from_json(_as_written(event).encode())
            translated.append(_parse(data | amended.get(event.id, {})))
        return translated


def theirs(message: Event) -> AdkEvent:
    return _parse(pydantic_core.from_json(_as_written(message).encode()))


def _parse(data: Json) -> AdkEvent:
    # Only as JSON does ADK read base64 as bytes.
    return AdkEvent.model_validate_json(pydantic_core.to_json(data))


def _matters(event: Event) -> bool:
    """ADK gives the next turn to the last event's author, and our own marks carry the root's."""
    is_mark = event.turn_complete or event.interrupted or event.error_code or event.notes
    return bool(event.parts or event.text or event.actions != Actions() or not is_mark)


def _as_written(event: Event) -> Event:
    if not event.parts and event.text:
        event = event.but(content=Event.of(event.text, author=event.author).content)
    return event.but(input_transcription=None, output_transcription=None)
