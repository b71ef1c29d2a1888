"""Tools, a delegate and a handoff. With the extra openai, OPENAI_API_KEY and OPENAI_MODEL, run:

callspan serve examples/tools_and_team
"""

import os
from typing import Annotated

from callspan import OpenAIChat, Setting, Turn, chat_agent, hang_up, tool

STOCK = {"main": {"tea": 12, "coffee": 0}, "harbour": {"tea": 1, "coffee": 30}}


def check_stock(item: str, branch: Annotated[str, Setting] = "main") -> dict:
    """Say how many of an item are in stock."""
    return {"count": STOCK[branch].get(item.lower(), 0)}


@tool(long_running=True)
def request_refund(order: str, turn: Turn) -> dict:
    """Ask a manager to approve a refund. The decision comes later."""
    turn.state["refund_requested"] = order
    return {"status": "waiting for a manager"}


model = OpenAIChat(os.environ["OPENAI_MODEL"])
taster = chat_agent("taster", model, description="Knows how every tea and coffee tastes.")
refunds = chat_agent("refunds", model, description="Handles refunds.", tools=[request_refund])
agent = chat_agent(
    "shop",
    model,
    instructions="You answer the phone of a tea shop. Be brief.",
    tools=[check_stock, hang_up],
    delegates=[taster],
    handoffs=[refunds],
)
