"""An echo that hears at a speech model's rate, so that a phone call is resampled both ways."""

from callspan import Agent, Call, Frame


async def live(call: Call) -> None:
    async for item in call.listen(16_000):
        if isinstance(item, Frame):
            await call.send(item)


agent = Agent("repeat", live=live)
