"""An agent that answers with a chat model."""

from collections.abc import AsyncGenerator
from contextlib import aclosing

from ..agent import Agent, Turn
from .local.llama import Llama

INSTRUCTIONS = "You are a friendly voice assistant. Answer in one or two short sentences."
_CONTEXT_CHARACTERS = 6000


def chat_agent(name: str, model: Llama, instructions: str) -> Agent:
    async def reply(turn: Turn) -> AsyncGenerator[str]:
        messages, room = [], _CONTEXT_CHARACTERS
        for event in reversed([*await turn.history(), turn.message]):
            if event.text and room > 0:
                # The chat template's own marks begin like this.
                text = event.text[-room:].replace("<|", "< |")
                messages.append(
                    {"role": "user" if event.from_user else "assistant", "content": text}
                )
                room -= len(text)
        system = {"role": "system", "content": instructions}
        request = {"messages": [system, *reversed(messages)], "temperature": 0.2}
        async with aclosing(model.complete(request)) as chunks:
            async for chunk in chunks:
                for choice in chunk["choices"]:
                    yield choice["delta"].get("content") or ""

    return Agent(name, reply, description="A small local voice assistant.", speculative=True)
