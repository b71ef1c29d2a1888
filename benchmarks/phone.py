"""The server's CPU for each 20 ms frame of a Twilio echo call, beside Pipecat's.

Both servers decode mu-law, resample to 16 kHz and back, and encode. callspan also records, checks
the webhook's signature and follows playback marks. A run counts only if the echo is whole.
"""

import asyncio
from time import monotonic
from uuid import uuid4
from xml.etree import ElementTree

import aiohttp
import numpy as np
from servers import HERE, running
from twilio.request_validator import RequestValidator
from yarl import URL

from callspan import Frame
from callspan.protocols.telephony.dialect import FRAME_SECONDS
from callspan.protocols.telephony.far_end import RATE, Twilio

PUBLIC_URL, WEBHOOK = "http://localhost", "/telephony/twilio/repeat"
SECRET = "benchmark"
HERTZ = 400
WARM_UP_SECONDS = 2
FRAME = Frame.from_floats(0.3 * np.sin(2 * np.pi * HERTZ * np.arange(160) / RATE), RATE)


async def phone():
    figures = {}
    for name, arguments in (("callspan", [HERE / "phone_agents"]), ("Pipecat", [])):
        variables = {"CALLSPAN_TWILIO_AUTH_TOKEN": SECRET, "CALLSPAN_PUBLIC_URL": PUBLIC_URL}
        with running(name, *arguments, **variables) as server:
            cost, share = await measure(server, calls=20, seconds=8)
        assert share > 0.95, f"{name} did not keep up. Is the machine busy?"
        figures[f"{name}: µs of CPU a frame at 20 calls"] = cost
    return figures


async def announce(http, url):
    """Return a call's socket address."""
    form = {"CallSid": uuid4().hex, "From": "+12025550100", "To": "+12025550199"}
    signature = RequestValidator(SECRET).compute_signature(PUBLIC_URL + WEBHOOK, form)
    headers = {"X-Twilio-Signature": signature}
    async with http.post(url.with_path(WEBHOOK), data=form, headers=headers) as response:
        stream = ElementTree.fromstring(await response.text()).find(".//Stream")
    return url.with_path(URL(stream.get("url")).path)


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


async def measure(server, calls, seconds):
    """Return the microseconds of CPU for a frame, and the least share of a call that came back."""
    length = WARM_UP_SECONDS + seconds + 0.1
    async with aiohttp.ClientSession(connector=aiohttp.TCPConnector(limit=0)) as http:
        lines = [await http.ws_connect(await announce(http, server.url)) for _ in range(calls)]
        # Real calls are not in step, and calls in step would share the server's wake-ups.
        begin, apart = monotonic() + 0.1, FRAME_SECONDS / calls
        held = asyncio.gather(
            *(call(line, begin + n * apart, length) for n, line in enumerate(lines))
        )
        await asyncio.sleep(begin + WARM_UP_SECONDS - monotonic())
        before, began = server.cpu_seconds(), monotonic()
        await asyncio.sleep(seconds)
        cpu, elapsed = server.cpu_seconds() - before, monotonic() - began
        echoes = await held
    return cpu / (calls * elapsed / FRAME_SECONDS) * 1e6, min(map(tone_seconds, echoes)) / length


def tone_seconds(echo):
    """Return how much of an echo is the tone that was sent, at its pitch."""
    wave = np.exp(2j * np.pi * HERTZ * np.arange(len(FRAME.samples)) / RATE)
    frames = [frame.floats for frame in echo.split(FRAME_SECONDS) if frame.seconds == FRAME_SECONDS]
    return FRAME_SECONDS * sum(
        abs(frame @ wave) > 0.8 * abs(FRAME.floats @ wave) for frame in frames
    )
