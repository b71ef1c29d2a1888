"""The aiohttp server. A handler parses a request, calls the core and renders the result."""
