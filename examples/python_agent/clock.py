"""A function as an agent. Run: callspan serve examples/python_agent"""

from datetime import datetime

from callspan import Agent, Turn


async def reply(turn: Turn):
    turn.state["asked"] = turn.state.get("asked", 0) + 1
    yield "It is still " if turn.state["asked"] > 1 else "It is "
    yield f"{datetime.now():%A}."


agent = Agent("clock", reply, greeting="Hello. Ask me what day it is.")
