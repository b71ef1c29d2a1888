"""Puts the core, the backends and the web application together on a port."""

import errno
import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from dataclasses import dataclass

from aiohttp import web
from yarl import URL

from callspan.protocols.errors import Failure, SetupError

from .agent import App
from .config import Settings
from .core import Core, open_core
from .web.app import make_app
from .web.origins import is_loopback


@dataclass(frozen=True)
class Server:
    url: str
    core: Core


@asynccontextmanager
async def serve(settings: Settings, apps: Mapping[str, App | Failure]) -> AsyncIterator[Server]:
    """Serve until the block ends, then close every call with 1012."""
    if not is_loopback(settings.host):
        raise SetupError("The server has no keys, so it only binds to loopback. Leave out --host.")
    async with open_core(settings, apps) as core:
        runner = web.AppRunner(
            make_app(core), access_log=None, handler_cancellation=True, shutdown_timeout=1
        )
        await runner.setup()
        try:
            port = await _listen(runner, settings)
            yield Server(str(URL.build(scheme="http", host=settings.host, port=port)), core)
        finally:
            await core.stop()
            await runner.cleanup()


async def _listen(runner: web.AppRunner, settings: Settings) -> int:
    try:
        await web.TCPSite(runner, settings.host, settings.port, backlog=1024).start()
    except OSError as error:
        if error.errno == errno.EADDRINUSE:
            raise SetupError(
                f"Port {settings.port} is in use. Stop what is using it, or choose another --port."
            ) from None
        cause = os.strerror(error.errno) if error.errno and error.errno > 0 else error.strerror
        raise SetupError(
            f"Cannot listen on {settings.host}:{settings.port}: {cause}. Check --host and --port."
        ) from None
    port: int = runner.addresses[0][1]
    return port
