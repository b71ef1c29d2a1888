"""An agent that handles audio itself. Run: callspan serve examples/live_agent"""

from callspan import Agent, Call, Event, Frame, Signal


async def live(call: Call):
    async for item in call.listen(16_000):
        if isinstance(item, Frame):
            await call.send(Frame(item.samples, 24_000))  # The same samples, played faster.
        elif item is not Signal.ACTIVITY_START:
            await call.send(Event(turn_complete=True))


agent = Agent("chipmunk", live=live, description="Repeats you in a higher voice.")
