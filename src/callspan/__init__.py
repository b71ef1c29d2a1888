"""callspan puts any agent on a live call. These are the names that agents and clients use."""

from .audio.frame import Frame
from .bridge.agent import Agent, Turn
from .bridge.call import Call
from .bridge.client import CallClosed, Client, ClientError
from .protocols.events import Blob, Event, Part, Signal

__all__ = [
    "Agent",
    "Blob",
    "Call",
    "CallClosed",
    "Client",
    "ClientError",
    "Event",
    "Frame",
    "Part",
    "Signal",
    "Turn",
]
