"""A reply of ten words in ten seconds, by which a test can tell where it was cut."""

from callspan import Event
from tests.sound import tone

COUNT = "one two three four five six seven eight nine ten"


async def count_to_ten(call):
    for word in COUNT.split():
        await call.send(Event.spoken(f"{word} "))
        await call.send(tone(440, 1))
    await call.send(Event(turn_complete=True))


def counted_by(seconds):
    """Return the words whose middle has been played. Each shares its second with a space."""
    return [w for n, w in enumerate(COUNT.split()) if n + len(w) / 2 / (len(w) + 1) <= seconds]
