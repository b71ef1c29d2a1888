"""callspan puts any agent on a live call. These are the names that agents and clients use."""

from .audio.frame import Frame
from .bridge.agent import Agent, Turn
from .bridge.call import Call
from .bridge.client import Client
from .bridge.tools import Setting, Tool, tool
from .protocols.errors import CallClosed, ClientError
from .protocols.events import Blob, Event, Part, Signal
from .protocols.questions import Form, Option, Question

__all__ = [
    "Agent",
    "Blob",
    "Call",
    "CallClosed",
    "Client",
    "ClientError",
    "Event",
    "Form",
    "Frame",
    "Option",
    "Part",
    "Question",
    "Setting",
    "Signal",
    "Tool",
    "Turn",
    "tool",
]
