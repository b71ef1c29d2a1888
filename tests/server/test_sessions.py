import asyncio
import json
import sqlite3
import stat
from contextlib import closing

import pytest
from alembic.autogenerate import compare_metadata
from alembic.migration import MigrationContext

from callspan.bridge.store import schema
from callspan.bridge.store.database import Database
from callspan.protocols.errors import SetupError
from tests.harness import Session, text_of

SESSIONS = "/apps/echo/users/user/sessions"


async def test_a_session_outlives_the_server(start):
    first = await start()
    session = await first.session(state={"own": 1, "user:name": "Ada", "temp:x": 1})
    await session.run("你好 \0 \U0001f642")
    before = await session.get()
    await first.stop()
    after = await Session(await start(), "echo", "user", session.id).get()
    assert after == before
    assert after["state"] == {"own": 1, "user:name": "Ada"}
    assert text_of(after["events"]) == "你好 \0 \U0001f642" * 2


async def test_memory_leaves_nothing_behind(start, tmp_path):
    server = await start(session_service_uri="memory://")
    session = await server.session()
    async with session.call():
        pass
    await session.ended_call()
    recording = (await server.core.calls.recording((await session_calls(server, session))[0])).path
    await server.stop()
    assert not recording.exists()
    assert not list(tmp_path.rglob("*.wav"))


async def session_calls(server, session):
    [found] = await server.core.sessions.of_user(session.user)
    return await server.core.calls.of_session(found)


async def test_concurrent_patches_all_take_effect(server):
    session = await server.session()
    deltas = [{f"{scope}{n}": n} for n in range(10) for scope in ("", "user:", "app:")]
    await asyncio.gather(*(server.json("PATCH", session.path, {"stateDelta": d}) for d in deltas))
    stored = await session.get()
    assert (len(stored["state"]), len(stored["events"])) == (30, 30)


async def test_a_session_made_again_after_its_deletion_starts_empty(server):
    session = await server.session(sessionId="a", state={"k": 1})
    await session.run("old")
    await server.json("DELETE", session.path, status=204)
    again = await (await server.session(sessionId="a")).get()
    assert (again["state"], again["events"]) == ({}, [])


@pytest.mark.parametrize("name", ["会话 一", "a..b", 'it\'s "x"', "{x}", "50%?#", "a;--"])
async def test_odd_ids_are_kept_as_data(server, name):
    session = await server.session(user=name, sessionId=name)
    await session.run("hi")
    stored = await session.get()
    assert (stored["id"], stored["userId"], len(stored["events"])) == (name, name, 2)


@pytest.mark.parametrize("name", ["a/b", "..", "a\nb", "x" * 513])
async def test_an_id_that_could_not_be_fetched_is_refused(server, name):
    refusal = await server.json("POST", SESSIONS, {"sessionId": name}, 400)
    assert "session id" in refusal["detail"]
    assert await server.json("GET", SESSIONS) == []


@pytest.mark.parametrize(
    ("body", "status"),
    [
        ('{"state":' + '{"a":' * 100 + "1" + "}" * 101, 400),
        ("[" * 100_000, 422),
        ('{"state":{"a":NaN}}', 422),
        ('{"state":{"a":"\\ud800"}}', 422),
        (json.dumps({"state": {"a": [0] * 300_000}}), 413),
        (json.dumps({"state": {"a": "x" * 5 * 2**20}}), 413),
        (" " * (16 * 2**20 + 1), 413),
        (json.dumps({"events": [{"actions": {"stateDelta": {"a": 1}}}]}), 400),
    ],
    ids=["deep", "deeper", "nan", "surrogate", "many", "large state", "large body", "actions"],
)
async def test_a_body_past_a_limit_is_refused_and_stores_nothing(server, body, status):
    async def chunks():
        yield body.encode()

    headers = {"Content-Type": "application/json"}
    assert (await server.json("POST", SESSIONS, None, status, data=chunks(), headers=headers))[
        "detail"
    ]
    assert await server.json("GET", SESSIONS) == []


async def test_json_sent_as_plain_text_is_refused(server):
    await server.json("POST", SESSIONS, None, 422, data="{}")


async def test_the_migrations_build_the_schema_that_the_queries_use():
    def differences(db):
        options = {"version_table": schema.VERSION_TABLE}
        return compare_metadata(MigrationContext.configure(db, opts=options), schema.metadata)

    database = await Database.open("memory://")
    assert await database.run(differences) == []
    await database.close()


async def test_other_tables_in_the_database_are_left_alone(start, tmp_path):
    with closing(sqlite3.connect(path := tmp_path / "shared.db")) as db:
        db.executescript("CREATE TABLE sessions (id); INSERT INTO sessions VALUES ('theirs')")
        await (await start(session_service_uri=f"sqlite:///{path}")).session()
        assert db.execute("SELECT * FROM sessions").fetchall() == [("theirs",)]


async def test_a_database_of_a_newer_version_is_refused(start, tmp_path):
    await (await start()).stop()
    with closing(sqlite3.connect(tmp_path / "data/callspan.db")) as db:
        db.executescript("UPDATE callspan_version SET version_num = '9999'")
    with pytest.raises(SetupError, match="newer callspan"):
        await start()


async def test_a_file_that_is_no_database_is_refused_and_kept(start, tmp_path):
    (path := tmp_path / "notes.txt").write_text("my notes " * 100)
    with pytest.raises(SetupError, match="not a database"):
        await start(session_service_uri=f"sqlite:///{path}")
    assert path.read_text() == "my notes " * 100


async def test_stored_files_are_private(server, tmp_path):
    session = await server.session()
    async with session.call():
        pass
    await session.ended_call()
    files = list((tmp_path / "data").rglob("*"))
    assert any(path.suffix == ".wav" for path in files)
    assert not any(stat.S_IMODE(path.stat().st_mode) & 0o077 for path in files)
