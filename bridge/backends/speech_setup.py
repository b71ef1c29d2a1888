"""Chooses each app's speech models from the settings. Local and hosted ones can be mixed."""

from callspan.protocols.errors import SetupError

from ..agent import Resource
from ..app_settings import AppSettings, SpeechSettings
from .local import silero
from .local.models import LocalModels, is_installed, require
from .openai_api import OpenAIRecognizer, OpenAIVoice
from .speech import Detector, Recognizer, Seats, Speech, Voice

_OF_A_SERVER = ("model", "base_url", "api_key_env", "timeout", "options")


class SpeechSetup:
    def __init__(self, settings: SpeechSettings, models: LocalModels) -> None:
        self._settings, self.models = settings, models
        self._seats = Seats(settings.max_calls)

    def available(self, app: AppSettings) -> bool:
        """Speech that nobody has asked for is simply off where it is not installed."""
        asked = self._settings.given("recognition", "synthesis", "language") or app.language
        return self._settings.enabled and bool(asked or is_installed())

    def of(self, app: AppSettings, *, local_reply: bool) -> tuple[Speech, list[Resource]]:
        require("vad", "Speech")
        settings, detector = self._settings, self.models.detector

        async def new_detector() -> Detector:
            return silero.Detector(await detector.get())

        chosen = app.language or settings.language
        language = None if chosen == "auto" else chosen
        recognizer, voice = self._recognizer(chosen), self._voice(app)
        hosted: list[Resource] = [
            part.endpoint
            for part in (recognizer, voice)
            if isinstance(part, OpenAIRecognizer | OpenAIVoice)
        ]
        seats = self._seats if local_reply or len(hosted) < 2 else None
        return Speech(new_detector, recognizer, voice, settings.silence, language, seats), hosted

    def _recognizer(self, language: str | None) -> Recognizer:
        settings, english = self._settings.recognition, language in (None, "en")
        if settings.backend == "openai":
            return OpenAIRecognizer(**settings.given(*_OF_A_SERVER))
        if settings.backend == "moonshine" and not english:
            raise SetupError("Wrong setting language: Moonshine knows only English. Use whisper.")
        if settings.backend != "whisper" and english:
            require("local", "Recognition with Moonshine")
            return self.models.recognizer
        require("whisper", "Recognition with Whisper")
        whisper = self.models.whisper(settings.model or "small")
        if language and language != "auto":
            whisper.languages.add(language)
        return whisper

    def _voice(self, app: AppSettings) -> Voice:
        settings, name = self._settings.synthesis, app.voice or self._settings.voice
        if settings.backend == "piper":
            require("local", "Synthesis with Piper")
            return self.models.voice(name)
        if not (app.voice or self._settings.given("voice")):
            raise SetupError("Set speech.voice to one of the synthesis server's voices.")
        return OpenAIVoice(name, **settings.given(*_OF_A_SERVER))
