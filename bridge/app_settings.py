"""The settings that say what is served: apps, and the speech models that give them a voice."""

from typing import Literal

from pydantic import BaseModel, ConfigDict, Field
from pydantic_settings import BaseSettings


class _Table(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True)


class SpeechSettings(_Table):
    enabled: bool = True
    silence: float = Field(default=0.5, ge=0.25, le=10)
    voice: str = "en_US-ljspeech-medium"


class AppSettings(_Table):
    """Declares an app with `backend`, or adjusts the app of that name."""

    backend: Literal["echo", "local"] | None = None
    description: str | None = None
    model: str | None = None
    instructions: str | None = None
    greeting: str | None = None
    voice: str | None = None
    record: bool | None = None


class ServedSettings(BaseSettings):
    speech: SpeechSettings = SpeechSettings()
    apps: dict[str, AppSettings] = {}
