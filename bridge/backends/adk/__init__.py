"""Google ADK's agents, in this process or on another server."""
