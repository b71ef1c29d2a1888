"""Decides which apps a server has: from its folder, from its settings, and built in."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from callspan.protocols.errors import Failure, SetupError
from callspan.protocols.negotiation import Modality

from ..agent import Agent, App
from ..app_settings import AppSettings
from ..config import Settings
from . import chat
from .cascade import voiced
from .echo import echo
from .local import silero
from .local.models import INSTALL_HINT, LocalModels, is_installed
from .speech import Detector, Speech

log = logging.getLogger(__name__)


def build_apps(
    settings: Settings, found: Mapping[str, Agent | Failure], models: LocalModels
) -> dict[str, App | Failure]:
    agents: dict[str, Agent | Failure] = {"echo": echo}
    declared = {name: app for name, app in settings.apps.items() if app.backend}
    if not (settings.agents_dir or found or declared):
        if is_installed():
            assistant = settings.apps.get("assistant", AppSettings())
            declared["assistant"] = assistant.model_copy(update={"backend": "local"})
        else:
            log.info("The assistant needs the 'local' extra. %s", INSTALL_HINT)
    if both := declared.keys() & found.keys():
        raise SetupError(f"The app {min(both)} is in the folder, so it cannot have a backend too.")
    agents |= {name: _declare(name, app, models) for name, app in declared.items()}
    agents |= found
    if unknown := settings.apps.keys() - agents.keys():
        raise SetupError(f"Unknown app in setting apps.{min(unknown)}. Give it a backend.")
    return {
        name: _serve(name, agent, settings, models) if isinstance(agent, Agent) else agent
        for name, agent in agents.items()
    }


def _declare(name: str, app: AppSettings, models: LocalModels) -> Agent:
    if app.backend == "echo":
        return replace(echo, name=name)
    if not is_installed():
        raise SetupError(f"The app {name} needs the 'local' extra. {INSTALL_HINT}")
    model = models.language_model(app.model)
    return chat.chat_agent(name, model, app.instructions or chat.INSTRUCTIONS)


def _serve(name: str, agent: Agent, settings: Settings, models: LocalModels) -> App:
    app = settings.apps.get(name, AppSettings())
    agent = replace(agent, **app.model_dump(include={"greeting", "description"}, exclude_none=True))
    record = settings.record if app.record is None else app.record
    if agent.live:
        return App(name, agent, agent.live, record=record)
    if not (settings.speech.enabled and is_installed()):
        return App(name, agent, voiced(agent, None), frozenset([Modality.TEXT]), record)
    detector = models.detector

    async def new_detector() -> Detector:
        return silero.Detector(await detector.get())

    recognizer, voice = models.recognizer, models.voice(app.voice or settings.speech.voice)
    speech = Speech(new_detector, recognizer, voice, settings.speech.silence)
    return App(name, agent, voiced(agent, speech), record=record, models=models.in_use)
