"""What callspan does under abuse and at length, while a bystander holds an ordinary call."""

import asyncio
import base64
import json
import multiprocessing
import socket
from concurrent.futures import ProcessPoolExecutor
from contextlib import asynccontextmanager, suppress
from time import perf_counter

import aiohttp
import uvloop
from servers import running

TEXT = aiohttp.WSMsgType.TEXT


def audio(seconds):
    data = base64.b64encode(b"\1\2" * round(seconds * 24_000)).decode()
    return json.dumps({"blob": {"mime_type": "audio/pcm;rate=24000", "data": data}}).encode()


@asynccontextmanager
async def calling(url):
    async with aiohttp.ClientSession(url, connector=aiohttp.TCPConnector(limit=0)) as http:
        async with http.post("/apps/echo/users/u/sessions") as response:
            session = (await response.json())["id"]
        query = {"app_name": "echo", "user_id": "u", "session_id": session}
        closing = aiohttp.ClientWSTimeout(ws_close=0.5)
        async with http.ws_connect("/run_live", params=query, timeout=closing) as call:
            yield http, f"/apps/echo/users/u/sessions/{session}", call


def _cut(call):
    with suppress(OSError, AttributeError), call.get_extra_info("socket").dup() as line:
        line.shutdown(socket.SHUT_RDWR)


async def _read(call, wanted):
    while wanted and not call.closed:
        await call.receive()


async def _flood(url, size=0.02, reads=True):
    async with calling(url) as (_, _, call):
        message, reading = audio(size), asyncio.create_task(_read(call, reads))
        with suppress(TimeoutError, ConnectionError):
            async with asyncio.timeout(5):
                while True:
                    await call.send_frame(message, TEXT)
                    await asyncio.sleep(0)
        reading.cancel()
        _cut(call)


async def _never_reading(url):
    await _flood(url, reads=False)


async def _huge_messages(url):
    await _flood(url, size=261)  # Just under 16 MiB of JSON.


async def _disconnects(url):
    for _ in range(1000):
        async with calling(url) as (_, _, call):
            await call.send_frame(audio(0.02), TEXT)
            _cut(call)


def _elsewhere(work, *arguments):
    """In a process of its own, so that the bystander's clock is not disturbed."""
    pool = ProcessPoolExecutor(1, multiprocessing.get_context("spawn"))
    done = asyncio.wrap_future(pool.submit(_run, work, *arguments))
    pool.shutdown(wait=False)
    return done


def _run(work, *arguments):
    return uvloop.run(work(*arguments))


async def _round_trips(call, until, each_frame=lambda: None):
    delays, frame = [], audio(0.02)
    while not until.done():
        began = perf_counter()
        await call.send_frame(frame, TEXT)
        while "inlineData" not in (await call.receive()).data:
            pass
        delays.append(perf_counter() - began)
        each_frame()
        await asyncio.sleep(began + 0.02 - perf_counter())
    await until
    return sorted(delays)


async def abuse():
    figures = {}
    for work in (_flood, _never_reading, _huge_messages, _disconnects):
        with running("callspan") as server:
            async with calling(server.url) as (_, _, bystander):
                await _round_trips(bystander, asyncio.ensure_future(asyncio.sleep(2)))
                before, files, sizes = server.mib, server.process.num_fds(), []
                delays = await _round_trips(
                    bystander, _elsewhere(work, server.url), lambda s=sizes: s.append(server.mib)
                )
                # A client that is not being read is found gone at the next heartbeat.
                deadline = perf_counter() + 20
                while server.process.num_fds() > files and perf_counter() < deadline:
                    await _round_trips(bystander, asyncio.ensure_future(asyncio.sleep(0.5)))
                name = work.__name__.strip("_").replace("_", " ")
                figures[f"{name}: MiB of growth at the peak"] = max(sizes) - before
                figures[f"{name}: ms of the bystander's longest wait"] = delays[-1] * 1000
                figures[f"{name}: files left open"] = server.process.num_fds() - files
    return figures


async def _subscribe(url, path, count, events):
    """Return how many of the subscribers got every event, once and in order."""

    async def follow():
        reader, writer = await asyncio.open_connection(url.host, url.port, limit=2**22)
        writer.write(f"GET {path}/events HTTP/1.0\r\nHost: localhost\r\n\r\n".encode())
        text = await reader.readuntil(b"id: %d\n" % events)
        writer.close()
        numbers = [int(line[4:]) for line in text.splitlines() if line.startswith(b"id: ")]
        return numbers == list(range(1, events + 1))

    return sum(await asyncio.gather(*(follow() for _ in range(count))))


async def subscribers():
    """The caller also types twice a second, which makes three events each time."""

    async def type_texts():
        for _ in range(20):
            await call.send_json({"content": {"parts": [{"text": "A line of ordinary length."}]}})
            await asyncio.sleep(0.5)

    with running("callspan") as server:
        async with calling(server.url) as (http, path, call):
            whole = _elsewhere(_subscribe, server.url, path, 1000, 60)
            while "subscribers 1000" not in await (await http.get("/metrics")).text():
                await asyncio.sleep(0.2)
            delays = await _round_trips(call, asyncio.ensure_future(type_texts()))
            return {
                "subscribers of 1,000 that got every event": await whole,
                "ms of the caller's p99": delays[len(delays) * 99 // 100] * 1000,
            }


async def length():
    figures = {}
    for minutes in (6, 60):
        with running("callspan") as server:
            async with calling(server.url) as (http, path, call):

                async def read_to_the_end():
                    while "turnComplete" not in (await call.receive()).data:
                        pass

                reading, second = asyncio.create_task(read_to_the_end()), audio(1)
                for _ in range(minutes * 60):
                    await call.send_frame(second, TEXT)
                await call.send_json({"audio_stream_end": True})
                await reading
                async with http.get(f"{path}/calls/latest/recording.wav") as response:
                    size = sum([len(chunk) async for chunk in response.content.iter_any()])
            assert size >= minutes * 60 * 96_000
            with open(f"/proc/{server.process.pid}/status") as status:  # noqa: ASYNC230, PTH123
                peak = next(line for line in status if line.startswith("VmHWM"))
            figures[f"peak MiB for {minutes} minutes and their export"] = (
                int(peak.split()[1]) / 1024
            )
    return figures
