"""Carries news to subscribers. The store is the record, so news may be dropped."""

import asyncio
from collections import defaultdict, deque
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from typing import NamedTuple

from callspan.protocols.errors import Overloaded

MAX_BACKLOG_BYTES = 2 * 2**20
MAX_SUBSCRIBERS = 10_000


class News(NamedTuple):
    """An SSE message, encoded once for everyone. A stored event has its number."""

    message: bytes
    number: int | None = None


class Subscription:
    """One subscriber's backlog."""

    def __init__(self, on_overflow: Callable[[], None]) -> None:
        self._on_overflow = on_overflow
        self._backlog: deque[News] = deque()
        self._bytes = 0
        self._changed = asyncio.Event()
        self.ended = False

    def offer(self, news: News) -> None:
        if self.ended:
            return
        if self._bytes > MAX_BACKLOG_BYTES:
            # Waiting would stall the call, and the subscriber can resume from its last id.
            self._backlog.clear()
            self.end()
            self._on_overflow()
            return
        self._backlog.append(news)
        self._bytes += len(news.message)
        self._changed.set()

    def end(self) -> None:
        self.ended = True
        self._changed.set()

    async def take(self) -> list[News]:
        """Wait for news and return all of it. Nothing means that the subscription has ended."""
        while not self._backlog and not self.ended:
            self._changed.clear()
            await self._changed.wait()
        batch = list(self._backlog)
        self._backlog.clear()
        self._bytes = 0
        return batch


class Hub:
    def __init__(self) -> None:
        self._topics: defaultdict[str, set[Subscription]] = defaultdict(set)
        self._count = 0
        self.watched = self._topics.keys()
        """The topics that have subscribers. News for any other need not even be encoded."""

    def publish(self, topic: str, news: News) -> None:
        for subscription in self._topics.get(topic, ()):
            subscription.offer(news)

    @contextmanager
    def subscribe(
        self, topics: list[str], on_overflow: Callable[[], None]
    ) -> Iterator[Subscription]:
        if self._count >= MAX_SUBSCRIBERS:
            raise Overloaded("The server has too many subscribers. Try again later.")
        subscription = Subscription(on_overflow)
        self._count += 1
        for topic in topics:
            self._topics[topic].add(subscription)
        try:
            yield subscription
        finally:
            self._count -= 1
            for topic in topics:
                self._topics[topic].remove(subscription)
                if not self._topics[topic]:
                    del self._topics[topic]

    def end(self, topic: str) -> None:
        for subscription in self._topics.get(topic, ()):
            subscription.end()

    def end_all(self) -> None:
        for topic in self._topics:
            self.end(topic)
