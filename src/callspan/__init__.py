"""callspan puts any agent on a live call. These are the names that agents and clients use."""

from importlib import import_module
from typing import TYPE_CHECKING

from .audio.frame import Frame
from .bridge.agent import Agent, Turn
from .bridge.call import Call
from .bridge.client import Client
from .bridge.tools import Setting, Tool, tool
from .protocols.errors import CallClosed, ClientError
from .protocols.events import Blob, Event, Part, Signal
from .protocols.questions import Form, Option, Question

if TYPE_CHECKING:
    from .bridge.backends.adk.remote import remote_adk_agent
    from .bridge.backends.chat.agent import chat_agent
    from .bridge.backends.live.agents import gemini_agent, realtime_agent
    from .bridge.backends.mcp_tools import MCPTools
    from .bridge.backends.openai_api import OpenAIChat
    from .bridge.builtin_tools import ask_user, hang_up
    from .bridge.phone.transfer import transfer, transfer_call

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
    "MCPTools",
    "OpenAIChat",
    "Option",
    "Part",
    "Question",
    "Setting",
    "Signal",
    "Tool",
    "Turn",
    "ask_user",
    "chat_agent",
    "gemini_agent",
    "hang_up",
    "realtime_agent",
    "remote_adk_agent",
    "tool",
    "transfer",
    "transfer_call",
]

# Imported on first use, so that a server starts without the backends that it does not serve.
_LAZY = {
    "MCPTools": "backends.mcp_tools",
    "OpenAIChat": "backends.openai_api",
    "ask_user": "builtin_tools",
    "chat_agent": "backends.chat.agent",
    "gemini_agent": "backends.live.agents",
    "hang_up": "builtin_tools",
    "realtime_agent": "backends.live.agents",
    "remote_adk_agent": "backends.adk.remote",
    "transfer": "phone.transfer",
    "transfer_call": "phone.transfer",
}


def __getattr__(name: str) -> object:
    if name not in _LAZY:
        raise AttributeError(f"module 'callspan' has no attribute {name!r}")
    return getattr(import_module(f".bridge.{_LAZY[name]}", __name__), name)
