import asyncio

from callspan import Agent
from tests.harness import audio_of, eventually, text_of
from tests.sound import noise


async def two_deltas(turn):
    yield "a"
    yield "b"


async def test_a_feed_replays_and_then_follows_with_ids_on_stored_events_only(start):
    session = await (await start(Agent("a", two_deltas))).session("a")
    await session.run("past")
    async with session.feed() as feed:
        await session.run("live")
        messages = [await feed.next() for _ in range(6)]
    seen = [(number, event["content"]["parts"][0]["text"]) for number, event in messages]
    assert seen == [(1, "past"), (2, "ab"), (3, "live"), (None, "a"), (None, "b"), (4, "ab")]


async def test_a_subscriber_resumes_without_a_gap_or_a_duplicate(server):
    session = await server.session()
    runs = asyncio.gather(*(session.run(str(n)) for n in range(120)))
    numbers = []
    while len(numbers) < 240:
        async with session.feed(**{"Last-Event-ID": str(len(numbers))}) as feed:
            enough = len(numbers) + 10
            while len(numbers) < enough:
                numbers += filter(None, (await feed.next())[:1])
    await runs
    assert numbers == list(range(1, 241))


async def test_audio_is_sent_only_to_those_who_ask(server):
    session, clip = await server.session(), noise(0.1)
    async with session.feed() as plain, session.feed("?audio=true") as rich, session.call() as wire:
        await wire.say(clip)
        await wire.send(activity_end={})
        assert (await plain.next())[1]["turnComplete"]
        events = [event for _, event in await rich.until(lambda e: e.get("turnComplete"))]
    for author in ("user", "echo"):
        assert audio_of([e for e in events if e["author"] == author]).pcm == clip.pcm


async def test_a_line_of_a_megabyte_passes_whole(server):
    session, text = await server.session(), "x\u2028" * 500_000
    async with session.feed() as feed:
        await session.run(text)
        assert text_of([(await feed.next())[1]]) == text


async def test_a_quiet_feed_keeps_a_proxy_awake(start):
    async with (await (await start(heartbeat=0.05)).session()).feed() as feed:
        assert feed.response.headers["X-Accel-Buffering"] == "no"
        assert "no-transform" in feed.response.headers["Cache-Control"]
        assert [await feed.block() for _ in range(3)] == [": keep-alive"] * 3


async def test_a_subscriber_that_stops_reading_is_dropped_and_the_others_go_on(server):
    session = await server.session()
    async with session.feed("?audio=true") as stuck, session.feed() as healthy:
        async with session.call() as wire:
            await wire.say(noise(120))
            await wire.send(activity_end={})
            assert audio_of(await wire.turn()).seconds == 120
        assert (await healthy.next())[1]["turnComplete"]
        assert await eventually(lambda: len(server.core.hub.watched) == 1)
        stuck.response.close()
    assert await eventually(lambda: not server.core.hub.watched)


async def test_a_feed_ends_with_its_session(server):
    session = await server.session()
    async with session.feed() as feed:
        await server.json("DELETE", session.path, status=204)
        assert await feed.next() is None
    await server.json("GET", session.path + "/events", status=404)


async def test_an_apps_feed_tells_of_running_starting_and_ending_calls(server):
    early, late = await server.session(), await server.session()
    async with early.call() as wire:
        await wire.type("hi")
        await wire.turn()
        async with server.feed("/apps/echo/events") as feed:
            async with late.call():
                pass
            news = [(await feed.next())[1] for _ in range(3)]
    assert [(n["type"], n["call"]["sessionId"]) for n in news] == [
        ("call_started", early.id),
        ("call_started", late.id),
        ("call_ended", late.id),
    ]
