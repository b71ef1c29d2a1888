"""An MCP server with one tool. callspan starts it."""

from mcp.server.mcpserver import MCPServer

server = MCPServer("units")


@server.tool()
def to_celsius(fahrenheit: float) -> float:
    """Convert a temperature from Fahrenheit to Celsius."""
    return round((fahrenheit - 32) / 1.8, 1)


server.run()
