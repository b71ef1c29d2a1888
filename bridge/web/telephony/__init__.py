"""Phone calls."""

from aiohttp import web

from ..routing import Routes

routes = Routes("Telephony")


def install(app: web.Application) -> None:
    """Add what must start and stop with the server."""
