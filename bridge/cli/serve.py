"""`callspan serve`"""

import asyncio
import gc
import logging
import os
import signal
from collections.abc import Callable
from contextlib import suppress
from pathlib import Path
from typing import Any

import click

from ..backends.catalog import build_apps
from ..backends.local.models import LocalModels
from ..config import load_settings
from ..loader import load_agents
from ..server import serve
from .common import F, run

log = logging.getLogger("callspan")


def setting(name: str, **details: Any) -> Callable[[F], F]:
    """Declare a flag in both spellings, for ADK's have underscores."""
    spellings = dict.fromkeys([f"--{name.replace('_', '-')}", f"--{name}"])
    return click.option(*spellings, name, default=None, **details)


def storage_options(command: F) -> F:
    for option in (
        click.option("--config", type=Path, envvar="CALLSPAN_CONFIG", help="A callspan.toml."),
        setting("data_dir", type=Path, help="Where sessions and recordings are kept."),
        setting("session_service_uri", help="memory:// or sqlite:///PATH."),
    ):
        command = option(command)
    return command


@click.command("serve")
@click.argument("agents_dir", type=Path, required=False)
@setting("host", help="The address to listen on.  [default: 127.0.0.1]")
@setting("port", type=int, help="[default: PORT, or 8000]")
@storage_options
@setting("models_dir", type=Path, help="A folder for local models, instead of the caches.")
@setting("auto_create_session", is_flag=True, help="Create a missing session on first use.")
@setting("allow_origins", multiple=True, help="An origin whose pages may call. Repeatable.")
def command(config: Path | None, **flags: Any) -> None:
    """Serve the agents in AGENTS_DIR, or else the built-in assistant."""
    logging.basicConfig(format="%(asctime)s %(levelname)-7s %(message)s", datefmt="%H:%M:%S")
    log.setLevel(logging.INFO)
    run(_serve(config, flags))


async def _serve(config: Path | None, flags: dict[str, Any]) -> None:
    settings = load_settings(config, **flags)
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
        models.start()
        await stop.wait()
    if any(model.state == "loading" for model in models.in_use):
        os._exit(0)  # Python cannot shut down cleanly under a thread in native code.
