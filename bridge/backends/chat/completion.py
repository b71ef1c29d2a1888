"""A chat model, and the reading of one streamed completion."""

from collections.abc import AsyncGenerator, Iterator, Sequence
from contextlib import aclosing
from typing import Protocol

from callspan.protocols.errors import TooLarge
from callspan.protocols.events import Event, FunctionCall, Part, Usage, new_id
from callspan.protocols.prompts import function_call
from callspan.protocols.wire import Json

from ...agent import Resource

_FINISH_REASONS = {"length": "MAX_TOKENS", "content_filter": "SAFETY"}
_OPEN, _CLOSE = "<think>", "</think>"


class Overflow(TooLarge):
    def __init__(self) -> None:
        super().__init__(
            "The message, with its files and tool results, is too long for the model's context "
            "(context_tokens)."
        )


class ChatModel(Protocol):
    name: str
    context_tokens: int
    sees_images: bool
    summarizes: bool
    """Whether it can be trusted with summaries and titles."""

    @property
    def resources(self) -> Sequence[Resource]: ...

    def complete(self, request: Json) -> AsyncGenerator[Json]:
        """Stream the chunks of an OpenAI-style chat completion, or raise `Overflow`."""


class _ThinkTags:
    """Some servers leave a model's reasoning at the start of its text, between tags."""

    def __init__(self) -> None:
        self._held = ""
        self._thinking = self._answering = False

    def push(self, text: str) -> Iterator[Part]:
        if self._answering:
            yield Part(text=text)
            return
        self._held += text
        if not self._thinking:
            start = self._held.lstrip()
            if _OPEN.startswith(start) and start != _OPEN:
                return
            self._thinking = start.startswith(_OPEN)
            self._answering, self._held = not self._thinking, ""
            yield from self.push(start.removeprefix(_OPEN))
            return
        thought, closed, rest = self._held.partition(_CLOSE)
        if not closed:  # The closing tag may be split between two chunks.
            thought, rest = thought[: -len(_CLOSE)], thought[-len(_CLOSE) :]
        self._thinking, self._held = not closed, "" if closed else rest
        yield Part(text=thought, thought=True)
        if closed:
            yield from self.push(rest)

    def flush(self) -> Part:
        return Part(text=self._held, thought=self._thinking or None)


class Completion:
    """Collects one answer of a model while passing on its deltas."""

    def __init__(self, model: ChatModel) -> None:
        self._model = model
        self._deltas: list[Part] = []
        self._calls: list[Json] = []
        self._usage: Usage | None = None
        self._finish_reason = "STOP"
        self._wants_reasoning_back = False

    async def stream(self, request: Json) -> AsyncGenerator[Part]:
        tags = _ThinkTags()
        async with aclosing(self._model.complete(request)) as chunks:
            async for chunk in chunks:
                for part in self._read(chunk, tags):
                    if part.text:
                        self._deltas.append(part)
                        yield part
        if (rest := tags.flush()).text:
            self._deltas.append(rest)
            yield rest

    @property
    def parts(self) -> list[Part]:
        """The whole thought and the whole text, where there is any."""
        whole = (
            Part(
                text="".join(p.text or "" for p in self._deltas if p.thought == kind), thought=kind
            )
            for kind in (True, None)
        )
        return [part for part in whole if part.text]

    @property
    def calls(self) -> list[FunctionCall]:
        return [function_call(call["id"], call["name"], call["arguments"]) for call in self._calls]

    def finishing(self, event: Event) -> Event:
        """Add what the model said about its answer."""
        event = event.but(
            content=event.content if event.parts else None,
            usage_metadata=self._usage,
            finish_reason=self._finish_reason,
            model_version=self._model.name,
        )
        return event.noting(reasoning=True) if self._wants_reasoning_back and self._calls else event

    def _read(self, chunk: Json, tags: _ThinkTags) -> Iterator[Part]:
        if usage := chunk.get("usage"):
            self._usage = _usage(usage)
        for choice in (chunk.get("choices") or ())[:1]:
            delta = choice.get("delta") or {}
            self._finish_reason = _FINISH_REASONS.get(
                choice.get("finish_reason"), self._finish_reason
            )
            self._wants_reasoning_back |= bool(delta.get("reasoning_content"))
            yield Part(text=delta.get("reasoning_content") or delta.get("reasoning"), thought=True)
            yield from tags.push(delta.get("content") or delta.get("refusal") or "")
            for piece in delta.get("tool_calls") or ():
                self._add_to_call(piece)

    def _add_to_call(self, piece: Json) -> None:
        index, call_id, function = piece.get("index"), piece.get("id"), piece.get("function") or {}
        call = next((call for call in reversed(self._calls) if call["index"] == index), None)
        # Some servers give every call the same index or none, and then only the ids differ.
        if call is None or (function.get("name") and call_id and call_id != call["id"]):
            call_id = call_id or f"call_{new_id()[:23]}"
            self._calls.append(call := {"index": index, "id": call_id, "name": "", "arguments": ""})
        call["name"] = function.get("name") or call["name"]
        call["arguments"] += function.get("arguments") or ""


async def ask(model: ChatModel, instructions: str, text: str) -> str:
    """Return a model's whole answer to one message."""
    messages = [{"role": "system", "content": instructions}, {"role": "user", "content": text}]
    async with aclosing(Completion(model).stream({"messages": messages})) as parts:
        return "".join([part.text or "" async for part in parts if not part.thought]).strip()


def _usage(usage: Json) -> Usage:
    cached = (usage.get("prompt_tokens_details") or {}).get("cached_tokens")
    thoughts = (usage.get("completion_tokens_details") or {}).get("reasoning_tokens")
    written = usage.get("completion_tokens")
    return Usage.model_validate(
        {
            "promptTokenCount": usage.get("prompt_tokens"),
            # ADK counts thoughts apart from the answer, and OpenAI within it.
            "candidatesTokenCount": written and written - (thoughts or 0),
            "totalTokenCount": usage.get("total_tokens"),
            "cachedContentTokenCount": cached,
            "thoughtsTokenCount": thoughts,
        }
    )
