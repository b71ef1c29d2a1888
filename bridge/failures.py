"""Turns any exception into a failure that a client may see."""

import logging
import secrets

from callspan.protocols.errors import Failure, Stopped
from callspan.protocols.events import Event

log = logging.getLogger(__name__)


def first_cause(error: BaseException) -> BaseException:
    """Unwrap what task groups have wrapped."""
    return first_cause(error.exceptions[0]) if isinstance(error, BaseExceptionGroup) else error


def explain(error: BaseException, culprit: str = "The server") -> Failure:
    """Pass a `Failure` through. Log anything else, and return only the id of that entry."""
    error = first_cause(error)
    if isinstance(error, Failure):
        return error
    reference = secrets.token_hex(4)
    log.error("%s failed [%s]", culprit, reference, exc_info=error)
    return Failure(f"{culprit} failed. Look for [{reference}] in the server's log.")


def as_event(failure: Failure) -> Event:
    event = Event(error_code=failure.code, error_message=str(failure))
    # As text, the note of a stop is part of what the next turn reads.
    return (
        event.but(content=Event.of(f"[{failure}]").content)
        if isinstance(failure, Stopped)
        else event
    )
