"""`callspan serve`"""

import asyncio
import gc
import logging
import os
import signal
import threading
import webbrowser
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from ..backends.catalog import build_apps
from ..backends.local.models import LocalModels
from ..config import load_settings
from ..loader import load_agents
from ..server import serve
from .common import run, setting, storage_options

log = logging.getLogger("callspan")


@click.command("serve")
@click.argument("agents_dir", type=Path, required=False)
@setting("host", help="The address to listen on.  [default: 127.0.0.1]")
@setting("port", type=int, help="[default: PORT, or 8000]")
@storage_options
@setting("models_dir", type=Path, help="A folder for local models, instead of the caches.")
@setting("auto_create_session", is_flag=True, help="Create a missing session on first use.")
@setting("allow_origins", multiple=True, help="An origin whose pages may call. Repeatable.")
@setting("public_url", help="The address at which others reach the server.")
@setting("url_prefix", help="A path under which a proxy serves it.")
@setting("log_level", help="debug, info, warning or error.  [default: info]")
@click.option("--open", "open_console", is_flag=True, help="Open the console in a browser.")
# So that ADK's usual command lines work. There is no reloading, and the console is always on.
@click.option("-v", "--verbose", is_flag=True, hidden=True)
@click.option("--use_local_storage/--no_use_local_storage", "stored", default=True, hidden=True)
@click.option("--reload/--no-reload", hidden=True, expose_value=False)
@click.option("--with_ui", is_flag=True, hidden=True, expose_value=False)
def command(
    config: Path | None, verbose: bool, stored: bool, open_console: bool, **flags: Any
) -> None:
    """Serve the agents in AGENTS_DIR, or else the built-in assistant."""
    logging.basicConfig(format="%(asctime)s %(levelname)-7s %(message)s", datefmt="%H:%M:%S")
    if verbose:
        flags["log_level"] = "debug"
    if not stored:
        flags["session_service_uri"] = flags["session_service_uri"] or "memory://"
    run(_serve(config, flags, open_console))


async def _serve(config: Path | None, flags: dict[str, Any], open_console: bool) -> None:
    settings = load_settings(config, **flags)
    log.setLevel(settings.log_level.upper())
    models = LocalModels(settings.models_dir)
    apps = build_apps(
        settings, load_agents(settings.agents_dir) if settings.agents_dir else {}, models
    )
    stop = asyncio.Event()
    for number in (signal.SIGINT, signal.SIGTERM):
        with suppress(NotImplementedError):  # On Windows, Ctrl-C cancels this task instead.
            asyncio.get_running_loop().add_signal_handler(number, stop.set)
    async with serve(settings, apps) as server:
        gc.freeze()  # Collections during calls need not walk what start-up has built.
        log.info("Serving %s at %s", ", ".join(server.core.apps), server.url)
        log.info("The console is at %s/ui/", server.url)
        models.start()
        if open_console:
            threading.Thread(
                target=webbrowser.open, args=[f"{server.url}/ui/"], daemon=True
            ).start()
        await stop.wait()
    if any(model.state == "loading" for model in models.in_use):
        os._exit(0)  # Python cannot shut down cleanly under a thread in native code.
