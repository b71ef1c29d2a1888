"""The messages of the Gemini Live API."""

import re
from collections.abc import Iterator, Sequence

import pybase64

from callspan.audio.frame import Frame

from .events import Event, FunctionCall, FunctionResponse, Part, Signal, Usage, new_id
from .live import Item
from .media import PCM, AudioDecoder
from .prompts import late_result
from .speech_model import LINGER_TICKS, Abandon, Brief, Step, merged, recent_lines, text_and_images
from .wire import Json, decode_base64

INPUT_RATE = 16_000

_HAN = "[\u3000-\u30ff\u3400-\u9fff\uff00-\uffef]"
_BETWEEN_HAN = re.compile(f"(?<={_HAN}) +(?={_HAN})")
_AFTER_HAN = re.compile(f"(?<={_HAN}) +$")


def path(api_version: str) -> str:
    return f"ws/google.ai.generativelanguage.{api_version}.GenerativeService.BidiGenerateContent"


def takes_flags(model: str) -> bool:
    """Later models are always proactive or never, and refuse both flags."""
    return "native-audio" in model


class Spacing:
    """Drops the spaces that Gemini puts between two Chinese characters, also across deltas."""

    def __init__(self) -> None:
        self._last = self._held = ""

    def push(self, delta: str) -> str:
        text = _BETWEEN_HAN.sub("", self._last + self._held + delta)
        shown = _AFTER_HAN.sub("", text)
        new = shown[len(self._last) :]
        self._last, self._held = shown[-1:], text[len(shown) :]
        return new


class GeminiDialect:
    rate = INPUT_RATE
    transcribing = False

    def __init__(self, brief: Brief) -> None:
        self._brief, self._audio = brief, AudioDecoder()
        self.ready = self.expiring = False
        self._handle: str | None = None
        """Resumes the session, for as long as nothing has happened since it was given."""
        self._turns: list[Json] = []
        self._heard, self._said = Spacing(), Spacing()
        self._usage: Usage | None = None
        self._in_turn = self._answered = False
        self._calls: set[str | None] = set()
        self._owes_comment = False
        self._ticks: int | None = None
        """How long the turn has been over but for a comment on a tool's result."""

    @property
    def idle(self) -> bool:
        return not (self._in_turn or self._calls)

    def close(self) -> Iterator[Step]:
        if self._answered:
            yield from self._complete()

    def open(self, history: Sequence[Event]) -> Iterator[Step]:
        self.ready = self.expiring = self._in_turn = False
        self._calls.clear()
        self._turns = [
            {"role": "user" if from_user else "model", "parts": [{"text": text}]}
            for from_user, text in recent_lines(() if self._handle else history)
        ]
        yield {"setup": merged(self._setup(), self._brief.options)}

    def encode(self, item: Item | FunctionResponse) -> Iterator[Step]:
        if isinstance(item, Frame):
            yield {"realtimeInput": {"audio": _blob(item.pcm, f"{PCM};rate={item.rate}")}}
        elif isinstance(item, Signal):
            # Gemini refuses activity signals while it detects speech itself.
            if item is not Signal.ACTIVITY_START:
                yield {"realtimeInput": {"audioStreamEnd": True}}
        elif isinstance(item, Event):
            text, images = text_and_images(item)
            for image in images:
                yield {"realtimeInput": {"video": _blob(image.data, image.mime_type)}}
            if not item.partial:
                yield from self._type(text or "[See the image.]")
        elif item.id in self._calls:
            self._calls.remove(item.id)
            self._owes_comment = True
            yield {"toolResponse": {"functionResponses": [item.model_dump()]}}
        else:
            yield from self._type(late_result(item))

    def decode(self, message: Json) -> Iterator[Step]:
        if "setupComplete" in message:
            self.ready = True
            if self._turns:
                done = self._declares_history
                yield {"clientContent": {"turns": self._turns, "turnComplete": done}}
        if usage := message.get("usageMetadata"):
            self._usage = Usage(
                prompt_token_count=usage.get("promptTokenCount"),
                candidates_token_count=usage.get("responseTokenCount"),
                total_token_count=usage.get("totalTokenCount"),
            )
        yield from self._content(message.get("serverContent", {}))
        if wanted := message.get("toolCall", {}).get("functionCalls"):
            calls = [FunctionCall.model_validate({"id": new_id(), **call}) for call in wanted]
            self._calls.update(call.id for call in calls)
            self._note_answer()
            yield Event.heard("", finished=True)
            yield Event.spoken("", finished=True)
            yield Event.of(*(Part(function_call=call) for call in calls))
        if ids := message.get("toolCallCancellation", {}).get("ids"):
            self._calls.difference_update(ids)
            yield Abandon(ids)
        if (update := message.get("sessionResumptionUpdate", {})).get("resumable"):
            self._handle = update.get("newHandle")
        self.expiring |= "goAway" in message

    def tick(self) -> Iterator[Step]:
        if self._ticks is not None and not self._calls:
            self._ticks += 1
            if self._ticks > LINGER_TICKS:
                yield from self._complete()

    @property
    def _declares_history(self) -> bool:
        return bool(self._turns) and not re.search(r"-2\.\d", self._brief.model)

    def _setup(self) -> Json:
        brief, model = self._brief, self._brief.model
        generation: Json = {"responseModalities": ["AUDIO"]}
        setup: Json = {
            "model": model if "/" in model else f"models/{model}",
            "generationConfig": generation,
            "inputAudioTranscription": {},
            "outputAudioTranscription": {},
            "sessionResumption": {"handle": self._handle} if self._handle else {},
            # Without it a session ends after 15 minutes, resumed or not.
            "contextWindowCompression": {"slidingWindow": {}},
        }
        if brief.instructions:
            setup["systemInstruction"] = {"parts": [{"text": brief.instructions}]}
        if brief.voice:
            voice = {"prebuiltVoiceConfig": {"voiceName": brief.voice}}
            generation["speechConfig"] = {"voiceConfig": voice}
        if brief.tools:
            setup["tools"] = [{"functionDeclarations": [*map(_declaration, brief.tools)]}]
        if self._declares_history:
            setup["historyConfig"] = {"initialHistoryInClientContent": True}
        if takes_flags(model) and brief.call.proactive_audio:
            setup["proactivity"] = {"proactiveAudio": True}
        if takes_flags(model) and brief.call.enable_affective_dialog:
            generation["enableAffectiveDialog"] = True
        return setup

    def _type(self, text: str) -> Iterator[Step]:
        self._in_turn, self._handle = True, None
        yield {"realtimeInput": {"text": text}}

    def _content(self, content: Json) -> Iterator[Step]:
        # The text beside a `finished` flag is a last delta, and not the whole line.
        heard, said = content.get("inputTranscription", {}), content.get("outputTranscription", {})
        if text := self._heard.push(heard.get("text", "")):
            self._in_turn, self._handle = True, None
            yield Event.heard(text)
        if heard.get("finished"):
            yield Event.heard("", finished=True)
        if text := self._said.push(said.get("text", "")):
            self._note_answer()
            yield Event.spoken(text)
        for part in content.get("modelTurn", {}).get("parts", ()):
            if audio := part.get("inlineData"):
                self._note_answer()
                yield self._audio.decode(audio["mimeType"], decode_base64(audio["data"]))
        if content.get("interrupted"):
            self._said, self._owes_comment = Spacing(), False
            yield Event(interrupted=True)
        if content.get("turnComplete") and content.get("interactionStatus") != "IN_PROGRESS":
            # Gemini may complete a turn around a tool call, before the answer itself.
            if self._calls or self._owes_comment:
                self._ticks = 0
            else:
                yield from self._complete()

    def _note_answer(self) -> None:
        self._in_turn = self._answered = True
        self._owes_comment, self._ticks, self._handle = False, None, None

    def _complete(self) -> Iterator[Step]:
        if self._usage:
            yield Event(usage_metadata=self._usage, model_version=self._brief.model)
        self._in_turn = self._answered = self._owes_comment = False
        self._heard, self._said, self._usage, self._ticks = Spacing(), Spacing(), None, None
        yield Event(turn_complete=True)


def _blob(data: bytes, mime_type: str | None) -> Json:
    return {"mimeType": mime_type, "data": pybase64.b64encode_as_string(data)}


def _declaration(tool: Json) -> Json:
    declared = {"name": tool["name"], "description": tool["description"] or tool["name"]}
    return declared | {"parametersJsonSchema": tool["parameters"]}
