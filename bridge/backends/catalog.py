"""Decides which apps a server has: from its folder, from its settings, and built in."""

import logging
from collections.abc import Mapping
from dataclasses import replace

from callspan.protocols.errors import Failure, SetupError
from callspan.protocols.negotiation import Modality

from ..agent import Agent, App
from ..app_settings import AppSettings
from ..config import Settings
from ..extras import needing
from ..loader import Source, report
from .adk.stored import mention_local_stores
from .cascade import voiced
from .declared import declare_all
from .echo import echo
from .local.models import INSTALL_HINT, LocalModels, is_installed
from .speech import Speaker
from .speech_setup import SpeechSetup

log = logging.getLogger(__name__)


def build_apps(
    settings: Settings, found: Mapping[str, Agent | Source | Failure], models: LocalModels
) -> dict[str, App | Failure]:
    if settings.agents_dir and found:
        mention_local_stores(settings.agents_dir)
    declared = {name: app for name, app in settings.apps.items() if app.backend}
    if not (settings.agents_dir or found or declared):
        if is_installed():
            assistant = settings.apps.get("assistant", AppSettings())
            declared["assistant"] = assistant.model_copy(update={"backend": "local"})
        else:
            log.info("The assistant needs the 'local' extra. %s", INSTALL_HINT)
    if both := declared.keys() & found.keys():
        raise SetupError(f"The app {min(both)} is in the folder, so it cannot have a backend too.")
    adopted = {name: _adopt(it) if isinstance(it, Source) else it for name, it in found.items()}
    agents = {"echo": echo} | declare_all(declared, adopted, models)
    for name in settings.apps.keys() - declared.keys():
        if name not in agents:
            raise SetupError(f"Unknown app in setting apps.{name}. Give it a backend.")
        if unused := settings.apps[name].given("model", "instructions"):
            raise SetupError(f"The setting apps.{name}.{min(unused)} needs a backend.")
    speech = SpeechSetup(settings.speech, models)
    local = {name for name, app in declared.items() if app.backend == "local"}
    return {
        name: _serve(name, agent, settings, speech, name in local)
        if isinstance(agent, Agent)
        else agent
        for name, agent in agents.items()
    }


def _adopt(source: Source) -> Agent | Failure:
    try:
        with needing("adk"):
            from .adk.agent import adopt
        return adopt(source)
    except Exception as error:
        return report(source.name, source.path, error)


def _serve(name: str, agent: Agent, settings: Settings, setup: SpeechSetup, local: bool) -> App:
    app = settings.apps.get(name, AppSettings())
    agent = replace(agent, **app.given("greeting", "description"))
    record = settings.record if app.record is None else app.record
    if isinstance(live := agent.live, Speaker):
        live = replace(live, persona=live.persona._replace(**app.given("greeting", "voice")))
    if live:
        return App(name, agent, live, record=record)
    if not setup.available(app):
        return App(name, agent, voiced(agent, None), frozenset([Modality.TEXT]), record)
    speech, resources = setup.of(app, local_reply=local)
    agent = replace(agent, resources=[*agent.resources, *resources])
    return App(name, agent, voiced(agent, speech), record=record, models=setup.models.in_use)
