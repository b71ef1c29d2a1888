"""What a server does by itself, again and again."""

import asyncio
import logging
import time
from collections.abc import AsyncIterator, Awaitable, Callable
from contextlib import aclosing, asynccontextmanager
from functools import partial

from callspan.protocols.errors import Failure, Outage

from . import metrics
from .core import Core
from .store.sessions import SessionKey, idle_since
from .tasks import Tasks

log = logging.getLogger(__name__)

Chore = Callable[[], Awaitable[object]]


@asynccontextmanager
async def doing_chores(core: Core) -> AsyncIterator[None]:
    settings = core.settings
    await core.call_log.mark_cut_short()
    async with aclosing(Tasks()) as tasks:
        tasks.start(metrics.measure_loop_lag())
        tasks.start(_every(1, core.access.sweep))
        tasks.start(_every(2, core.recordings.tidy))
        if core.database.remote:
            tasks.start(_every(1, core.database.answers))
        if settings.redis_url:
            tasks.start(_every(1, core.feeds.check))
            tasks.start(_on_one_node(core, "cut-short", 2, core.call_log.mark_cut_short))
        if days := settings.retention_days:
            tasks.start(_on_one_node(core, "retention", 600, partial(_expire, core, days)))
        yield


async def _every(seconds: float, chore: Chore) -> None:
    while True:
        try:
            await chore()
        except Outage:
            pass  # Health has logged it.
        except Exception:
            log.exception("A chore failed")
        await asyncio.sleep(seconds)


async def _on_one_node(core: Core, name: str, seconds: float, chore: Chore) -> None:
    async def if_first() -> None:
        if await core.tickets.count(f"chore/{name}", 0.9 * seconds) == 1:
            await chore()

    await _every(seconds, if_first)


async def _expire(core: Core, days: float) -> None:
    oldest = time.time() - days * 24 * 3600
    failed: set[SessionKey] = set()
    while expired := set(await core.database.run(idle_since, oldest)) - failed:
        for key in expired:
            try:
                await core.delete_session(key)
            except Failure:  # One app's upstream being away must not hold up the others.
                failed.add(key)
        log.info("Deleted %d sessions that were idle for retention_days", len(expired - failed))
    await core.sessions.artifacts.delete_uploads(oldest)
