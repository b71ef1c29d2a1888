"""An echo for Google ADK's own server, with no model behind it."""

from google.adk.agents import BaseAgent
from google.adk.events import Event
from google.genai.types import Content, Part


class Repeat(BaseAgent):
    async def _run_async_impl(self, ctx):
        yield self._saying(ctx, ctx.user_content.parts)

    async def _run_live_impl(self, ctx):
        while not (request := await ctx.live_request_queue.get()).close:
            if request.blob:
                yield self._saying(ctx, [Part(inline_data=request.blob)])

    def _saying(self, ctx, parts):
        content = Content(role="model", parts=parts)
        return Event(author=self.name, invocation_id=ctx.invocation_id, content=content)


root_agent = Repeat(name="echo")
