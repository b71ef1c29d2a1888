"""Everything that waits: calls, runs, storage, agents, the web server and the commands."""
