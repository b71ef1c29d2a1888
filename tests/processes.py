"""Fixtures that run the real command."""

import asyncio
import os
import re
import signal
import sys
from types import SimpleNamespace

import aiohttp
import pytest

from tests.harness import Harness, eventually


async def output_of(*arguments, **options):
    """Run a program that must succeed, and return all that it printed."""
    process = await asyncio.create_subprocess_exec(
        *arguments, stdout=asyncio.subprocess.PIPE, stderr=asyncio.subprocess.STDOUT, **options
    )
    output = (await process.communicate())[0].decode()
    assert process.returncode == 0, output
    return output


class Command:
    """A running `callspan` process."""

    def __init__(self, process):
        self.process, self.out, self.err = process, "", ""
        self._reading = asyncio.gather(self._read("out"), self._read("err"))

    async def _read(self, name):
        async for line in getattr(self.process, f"std{name}"):
            setattr(self, name, getattr(self, name) + line.decode())

    async def prints(self, pattern, seconds=60):
        try:
            return await eventually(lambda: re.search(pattern, self.out + self.err), seconds)
        except TimeoutError:
            pytest.fail(f"{pattern!r} is not in {self.out + self.err!r}")

    async def ends(self, code=0):
        await self._reading
        assert await self.process.wait() == code, self.out + self.err
        return self

    async def fails_with(self, pattern):
        """Expect one line that says what to do, and nothing else."""
        await self.ends(1)
        assert re.fullmatch(f"Error: .*{pattern}.*\n", self.err)

    async def interrupt(self):
        self.process.send_signal(signal.SIGINT)
        await self.ends()
        assert "Traceback" not in self.err


@pytest.fixture
async def callspan(tmp_path):
    """Runs the real command in a scratch folder."""
    commands = []

    async def run(*arguments, under=(), **variables):
        process = await asyncio.create_subprocess_exec(
            *(*under, sys.executable, "-m", "callspan", *map(str, arguments)),
            cwd=tmp_path,
            env=os.environ | {"CALLSPAN_DATA_DIR": str(tmp_path / "data")} | variables,
            stdout=asyncio.subprocess.PIPE,
            stderr=asyncio.subprocess.PIPE,
        )
        commands.append(Command(process))
        return commands[-1]

    yield run
    for command in commands:
        if command.process.returncode is None:
            command.process.kill()
        await command.ends(await command.process.wait())


@pytest.fixture
async def serve(callspan):
    """Starts `callspan serve` on a free port. The harness has the process as `command`."""
    async with aiohttp.ClientSession() as http:

        async def serve(*arguments, **variables):
            command = await callspan("serve", "--port", 0, *arguments, **variables)
            url = (await command.prints(r"Serving .* at ([\w:/.]+)"))[1]
            server = Harness(SimpleNamespace(url=url), http)
            server.command = command
            return server

        yield serve
