"""A TCP relay in front of a server, for breaking the link in the ways that networks do."""

import asyncio
from contextlib import asynccontextmanager, suppress

from yarl import URL


class Relay:
    def __init__(self, target):
        self.target = target
        self.url = None
        self._writers, self._tasks = set(), set()
        self._refusing = False
        self._deaf = set()
        self._flowing = asyncio.Event()
        self._flowing.set()

    def swallow(self):
        """Lose whatever the open connections carry from now on, and tell neither end."""
        self._deaf |= self._writers

    def stall(self):
        """Hold everything back until `mend`."""
        self._flowing.clear()

    def cut(self):
        """Reset every connection, and new ones too until `mend`."""
        self._refusing = True
        for writer in self._writers:
            writer.transport.abort()

    def mend(self):
        self._refusing = False
        self._flowing.set()

    async def break_for(self, seconds):
        """Lose what is in flight, then stay cut."""
        self.swallow()
        await asyncio.sleep(0.2)
        self.cut()
        await asyncio.sleep(seconds)
        self.mend()

    async def _accept(self, reader, writer):
        self._tasks.add(asyncio.current_task())
        self._writers.add(writer)
        with suppress(OSError):
            if not self._refusing:
                target = URL(self.target)
                far_reader, far = await asyncio.open_connection(target.host, target.port)
                self._writers.add(far)
                await asyncio.gather(self._copy(reader, far), self._copy(far_reader, writer))
        writer.close()

    async def _copy(self, reader, writer):
        with suppress(OSError):
            while not self._refusing and (data := await reader.read(2**16)):
                await self._flowing.wait()
                if writer not in self._deaf and not writer.is_closing():
                    writer.write(data)
                    await writer.drain()
        if writer not in self._deaf or self._refusing:
            writer.close()


@asynccontextmanager
async def relay_to(url):
    relay = Relay(url)
    async with await asyncio.start_server(relay._accept, "127.0.0.1", 0) as server:
        relay.url = f"http://127.0.0.1:{server.sockets[0].getsockname()[1]}"
        try:
            yield relay
        finally:
            server.close()
            relay.mend()
            relay.cut()
            await asyncio.gather(*relay._tasks)
