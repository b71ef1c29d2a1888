"""What the commands share: their options, their event loop and their one-line errors."""

import asyncio
import sys
from collections.abc import Callable, Coroutine
from typing import Any, TypeVar

import click

from callspan.audio.wav import UnreadableAudio
from callspan.protocols.errors import SetupError
from callspan.protocols.events import USER

from ..client import DEFAULT_URL, ClientError

F = TypeVar("F", bound=Callable[..., Any])

_EXPECTED = (ClientError, SetupError, UnreadableAudio)


def server_options(command: F) -> F:
    """Add the options with which a command finds a running server."""
    command = click.option("--user", default=USER, show_default=True, help="The user id.")(command)
    return click.argument("url", default=DEFAULT_URL, envvar="CALLSPAN_URL")(command)


def run(work: Coroutine[Any, Any, None]) -> None:
    """Run a command's coroutine. Ctrl-C cancels it, which is a normal way to end."""
    if sys.platform == "win32":
        runner = asyncio.run
    else:
        from uvloop import run as runner
    try:
        runner(work)
    except KeyboardInterrupt:
        pass
    except Exception as error:
        cause: BaseException = error
        while isinstance(cause, BaseExceptionGroup):
            cause = cause.exceptions[0]
        if isinstance(cause, _EXPECTED):
            raise click.ClickException(str(cause)) from None
        if isinstance(cause, OSError) and cause.filename:
            raise click.ClickException(f"Cannot use {cause.filename}: {cause.strerror}.") from None
        raise cause from None
