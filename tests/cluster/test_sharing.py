"""Two nodes on one PostgreSQL and one Redis: either serves any request."""

import asyncio

import pytest

from callspan import Agent
from tests.harness import audio_of, eventually, message, text_of
from tests.sound import noise


async def endless(turn):
    yield "Half"
    await asyncio.Event().wait()


@pytest.fixture
async def nodes(start, shared):
    return [await start(Agent("endless", endless), **shared, runs_per_minute=2) for _ in "ab"]


async def test_deltas_audio_and_the_apps_feed_cross_over(nodes):
    here, there = nodes
    session, sound = await here.session(), noise(0.2)
    async with (
        there.feed("/apps/echo/events") as app,
        session.via(there).feed("?audio=true") as feed,
    ):
        await eventually(lambda: len(here.core.hub.watched) == 3)
        async with session.call() as call:
            await call.say(sound)
            await call.send(audio_stream_end=True)
            seen = [event for _, event in await feed.until(lambda e: e.get("turnComplete"))]
            async with there.feed("/apps/echo/events") as late:
                assert (await late.next())[1]["type"] == "call_started"
        assert [(await app.next())[1]["type"] for _ in "12"] == ["call_started", "call_ended"]
    assert audio_of([event for event in seen if event["author"] == "echo"]).pcm == sound.pcm


async def test_a_newer_socket_on_the_other_node_takes_over(nodes):
    session = await nodes[0].session()
    async with session.call("TEXT") as old:
        await old.type("first")
        await old.turn()
        async with session.via(nodes[1]).call("TEXT") as new:
            assert await old.closed() == (1008, "Replaced by a newer socket on this session.")
            await new.type("second")
            await new.turn()
            assert [call["status"] for call in await session.get("/calls")] == ["ended", "live"]
            await nodes[0].json("DELETE", session.path, status=204)
            assert (await new.closed())[0] == 1002


async def test_two_calls_that_began_without_redis_become_one_when_it_returns(nodes, redis):
    session = await nodes[0].session()
    await asyncio.to_thread(redis.stop)
    async with session.call("TEXT") as old:
        await old.type("first")
        await old.turn()
        async with session.via(nodes[1]).call("TEXT") as new:
            await new.type("second")
            await new.turn()
            await asyncio.to_thread(redis.start)
            assert (await old.closed())[0] == 1008
            await new.type("still here")
            assert text_of(await new.turn()) == "still here"


async def test_a_run_is_busy_for_and_stopped_by_the_other_node(nodes):
    here, there = nodes
    key = await here.core.access.create_key("user", service=False)
    here.headers = there.headers = {"Authorization": f"Bearer {key}"}
    session = await here.session("endless")
    body = session.address | {"new_message": message("go"), "streaming": True}
    async with here.feed("/run_sse", "POST", json=body) as feed:
        await feed.next()
        [found] = await there.core.sessions.of_user("user")
        assert await there.core.runs.is_running(found)
        query = {"agent_name": "endless", "query": "too", "conversation_id": 1}
        async with there.feed("/nb/v1/chat/run", "POST", json=query) as refused:
            assert refused.response.headers["X-Stream-Status"] == "conflict"
        await there.json("GET", "/nb/v1/chat/stop/1")
        assert text_of(await session.via(there).events()).startswith("goHalf[")


async def test_tokens_idempotency_keys_and_rate_limits_are_shared(nodes):
    here, there = nodes
    key = await here.core.access.create_key("user", service=False)
    here.headers = there.headers = {"Authorization": f"Bearer {key}"}
    session = await here.session()
    token = (await here.json("POST", session.path + "/tokens", {}))["token"]
    assert (await there.json("GET", f"/me?token={token}"))["right"] == "talk"
    for node, status in ((here, 200), (there, 429)):
        path = "/nb/v1/conversations/1/title?title=x"
        await node.json("PUT", path, status=status, headers={"Idempotency-Key": "k"})
    assert [await node.core.tickets.count("runs", 60) for node in nodes] == [1, 2]
    await here.core.tickets.put("once", "value", 60)
    assert [await node.core.tickets.take("once") for node in (there, here)] == ["value", None]


async def test_two_installations_on_one_redis_do_not_hear_each_other(start, shared, postgres):
    ours = await start(**shared)
    theirs = await start(**shared | {"session_service_uri": postgres.new_database()})
    own, other = await ours.session(), await theirs.session()
    async with own.feed() as feed, own.call("TEXT") as call, other.call("TEXT") as other_call:
        for wire, text in ((other_call, "secret"), (call, "ours")):
            await wire.type(text)
            await wire.turn()
        seen = await feed.until(lambda event: event.get("turnComplete"))
    assert text_of([event for _, event in seen]) == "oursours"
