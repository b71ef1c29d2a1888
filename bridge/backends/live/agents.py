"""Builds agents on Gemini Live and on OpenAI Realtime."""

import os
from collections.abc import Sequence

from yarl import URL

from callspan.protocols import gemini
from callspan.protocols.realtime import RealtimeDialect
from callspan.protocols.wire import Json

from ...agent import Agent
from ..speech import Persona, Speaker
from ..toolbox import AnyTool, Toolbox
from ..upstream import Service, key_for
from .conversation import SpeechModel

_GEMINI_URL = "wss://generativelanguage.googleapis.com"
_OPENAI_URL = "wss://api.openai.com/v1"


def gemini_agent(
    name: str,
    model: str,
    *,
    instructions: str = "",
    description: str = "",
    greeting: str | None = None,
    voice: str | None = None,
    tools: Sequence[AnyTool] = (),
    delegates: Sequence[Agent] = (),
    base_url: str | None = None,
    api_key_env: str | None = None,
    api_version: str = "v1beta",
    resume: bool = True,
    options: Json | None = None,
) -> Agent:
    """Build an agent on the Gemini Live API. `options` are laid over its `setup` message."""
    key = key_for(base_url, api_key_env, "GOOGLE_API_KEY", "GEMINI_API_KEY")
    speech_model = SpeechModel(
        Service("Gemini Live", key),
        URL(base_url or _GEMINI_URL) / gemini.path(api_version),
        {"x-goog-api-key": key} if key else {},
        lambda brief, call: gemini.GeminiDialect(brief),
        model,
        instructions,
        options or {},
        Toolbox(tools, delegates),
        resume,
    )
    return _agent(name, speech_model, description, Persona(greeting, voice))


def realtime_agent(
    name: str,
    model: str,
    *,
    instructions: str = "",
    description: str = "",
    greeting: str | None = None,
    voice: str | None = None,
    tools: Sequence[AnyTool] = (),
    delegates: Sequence[Agent] = (),
    base_url: str | None = None,
    api_key_env: str | None = None,
    resume: bool = True,
    options: Json | None = None,
) -> Agent:
    """Build an agent on OpenAI's Realtime API. `options` are laid over its `session`."""
    key = key_for(base_url, api_key_env, "OPENAI_API_KEY")
    # OpenAI's SDK reads these two variables as a pair, so the key may be another vendor's.
    url = URL(base_url or os.environ.get("OPENAI_BASE_URL") or _OPENAI_URL)
    speech_model = SpeechModel(
        Service("OpenAI Realtime", key),
        (url / "realtime") % {"model": model},
        {"Authorization": f"Bearer {key}"} if key else {},
        lambda brief, call: RealtimeDialect(brief, lambda: call.unplayed),
        model,
        instructions,
        options or {},
        Toolbox(tools, delegates),
        resume,
    )
    return _agent(name, speech_model, description, Persona(greeting, voice))


def _agent(name: str, model: SpeechModel, description: str, persona: Persona) -> Agent:
    return Agent(
        name,
        live=Speaker(model.converse, persona),
        description=description,
        greeting=persona.greeting,
        resources=model.toolbox.resources,
        tools=model.toolbox.own,
        members=model.toolbox.members,
    )
