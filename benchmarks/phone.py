"""Measures the server's CPU for each 20 ms frame of a Twilio echo call, beside Pipecat's.

    python benchmarks/phone.py --pipecat PATH/TO/ITS/python

Both servers decode mu-law, resample to 16 kHz and back, and encode. callspan also records, checks
the webhook's signature and follows playback marks. callspan's echo must be whole. A peer that
falls behind only looks cheaper for it, so its run counts unless most of the echo is missing.
"""

import asyncio
import os
import socket
import statistics
import subprocess
import sys
import tempfile
from contextlib import ExitStack, contextmanager
from pathlib import Path
from time import monotonic
from xml.etree import ElementTree

import aiohttp
import click
import numpy as np
import psutil
import uvloop
from twilio.request_validator import RequestValidator

from callspan import Frame
from callspan.protocols.telephony.dialect import FRAME_SECONDS
from callspan.protocols.telephony.far_end import RATE, Twilio

HERE = Path(__file__).absolute().parent
SECRET = "benchmark"
HERTZ = 400
WARM_UP_SECONDS = 2
FRAME = Frame.from_floats(0.3 * np.sin(2 * np.pi * HERTZ * np.arange(160) / RATE), RATE)


def callspan_command(port, folder):
    options = ["--port", str(port), "--data-dir", folder, "--log-level", "error"]
    options += ["--public-url", f"http://127.0.0.1:{port}"]
    return [sys.executable, "-m", "callspan", "serve", str(HERE / "phone_agents"), *options]


@contextmanager
def running(command_for):
    with socket.socket() as probe:
        probe.bind(("127.0.0.1", 0))
        port = probe.getsockname()[1]
    variables = os.environ | {"CALLSPAN_TWILIO_AUTH_TOKEN": SECRET}
    with (
        tempfile.TemporaryDirectory() as folder,
        subprocess.Popen(command_for(port, folder), env=variables, cwd=folder) as process,
    ):
        try:
            yield psutil.Process(process.pid), f"http://127.0.0.1:{port}/telephony/twilio/repeat"
        finally:
            process.terminate()


async def announce(http, webhook):
    """Return a call's socket address, waiting for the server to start if need be."""
    form = {"CallSid": "CA1", "From": "+12025550100", "To": "+12025550199"}
    headers = {"X-Twilio-Signature": RequestValidator(SECRET).compute_signature(webhook, form)}
    async with asyncio.timeout(60):
        while True:
            try:
                async with http.post(webhook, data=form, headers=headers) as response:
                    return (
                        ElementTree.fromstring(await response.text()).find(".//Stream").get("url")
                    )
            except aiohttp.ClientConnectorError:
                await asyncio.sleep(0.2)


async def call(line, begin, seconds):
    """Send a tone in real time, and return its echo."""
    twilio, echo = Twilio(), []

    async def listen():
        async for message in line:
            for item in twilio.decode(message.data):
                if isinstance(item, Frame):
                    echo.append(item.samples)
                else:
                    await line.send_str(*twilio.played(item))

    async with line, asyncio.TaskGroup() as tasks:
        await asyncio.sleep(begin - monotonic())
        for message in twilio.start("CA1"):
            await line.send_str(message)
        listening = tasks.create_task(listen())
        for count in range(round(seconds / FRAME_SECONDS)):
            await asyncio.sleep(begin + count * FRAME_SECONDS - monotonic())
            await line.send_str(twilio.audio(FRAME.samples))
        await asyncio.sleep(0.5)
        listening.cancel()
    return Frame(np.concatenate([np.empty(0, np.int16), *echo]), RATE)


async def measure(process, webhook, calls, seconds):
    """Return the microseconds of CPU for a frame, and the least share of a call that came back."""
    length = WARM_UP_SECONDS + seconds + 0.1
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        lines = [await http.ws_connect(await announce(http, webhook)) for _ in range(calls)]
        # Real calls are not in step, and calls in step would share the server's wake-ups.
        begin, apart = monotonic() + 0.1, FRAME_SECONDS / calls
        held = asyncio.gather(
            *(call(line, begin + n * apart, length) for n, line in enumerate(lines))
        )
        await asyncio.sleep(begin + WARM_UP_SECONDS - monotonic())
        before, began = sum(process.cpu_times()[:2]), monotonic()
        await asyncio.sleep(seconds)
        cpu, elapsed = sum(process.cpu_times()[:2]) - before, monotonic() - began
        echoes = await held
    return cpu / (calls * elapsed / FRAME_SECONDS) * 1e6, min(map(tone_seconds, echoes)) / length


def tone_seconds(echo):
    """Return how much of an echo is the tone that was sent, at its pitch."""
    wave = np.exp(2j * np.pi * HERTZ * np.arange(len(FRAME.samples)) / RATE)
    frames = [frame.floats for frame in echo.split(FRAME_SECONDS) if frame.seconds == FRAME_SECONDS]
    return FRAME_SECONDS * sum(
        abs(frame @ wave) > 0.8 * abs(FRAME.floats @ wave) for frame in frames
    )


@click.command(help=__doc__)
@click.option("--pipecat", type=click.Path(exists=True), help="A Python that has Pipecat.")
@click.option("--calls", default=20, show_default=True)
@click.option("--seconds", default=10.0, show_default=True, help="The length of each run.")
@click.option("--runs", default=5, show_default=True)
def main(pipecat, calls, seconds, runs):
    commands = {"callspan": callspan_command}
    if pipecat:
        peer = [str(Path(pipecat).absolute()), str(HERE / "peers/pipecat_twilio.py")]
        commands["Pipecat"] = lambda port, _: [*peer, str(port)]
    costs = {name: [] for name in commands}
    with ExitStack() as stack:
        servers = {name: stack.enter_context(running(made)) for name, made in commands.items()}
        for run in range(1, runs + 1):
            for name, server in servers.items():
                cost, share = uvloop.run(measure(*server, calls, seconds))
                click.echo(f"run {run}: {name} {cost:.0f} µs a frame, {share:.1%} echoed", err=True)
                if share < (0.95 if name == "callspan" else 0.5):
                    raise click.ClickException(f"{name} did not keep up. Is the machine busy?")
                costs[name].append(cost)
    medians = {name: statistics.median(values) for name, values in costs.items()}
    for name, median in medians.items():
        click.echo(f"{name}: {median:.0f} µs of CPU a frame, at {calls} calls")
    if pipecat:
        click.echo(
            f"callspan takes {medians['callspan'] / medians['Pipecat']:.2f} of Pipecat's CPU"
        )


if __name__ == "__main__":
    main()
