"""An ADK agent, unchanged. Install the extra adk, set GOOGLE_API_KEY, and run:

callspan serve examples/adk_agent
"""

from google.adk.agents import LlmAgent

FORECASTS = {"paris": "sunny", "bergen": "rain"}


def forecast(city: str) -> dict:
    """Give today's forecast for a city."""
    return {"forecast": FORECASTS.get(city.lower(), "unknown")}


root_agent = LlmAgent(
    name="weather",
    model="gemini-3.5-flash",
    instruction="Tell the weather in one short sentence.",
    tools=[forecast],
)
