"""Carries news to subscribers. The store is the record, so news may be dropped."""

import asyncio
from collections import Counter, deque
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import NamedTuple, Protocol

from callspan.protocols.errors import Overloaded

from . import metrics

MAX_BACKLOG_BYTES = 2 * 2**20
MAX_SUBSCRIBERS = 10_000
# Each one that wakes writes to a socket. A thousand at once, or without rest, would hold up calls.
_WAKE_AT_ONCE = 20
_REST_SECONDS = 0.002


class News(NamedTuple):
    """An SSE message, encoded once for everyone. A stored event has its number."""

    message: bytes
    number: int | None = None


class Relay(Protocol):
    """Takes news to the subscribers of other nodes."""

    def forward(self, topic: str, news: News) -> None: ...
    def announce_topics(self) -> None: ...


class Subscription:
    """One subscriber's backlog."""

    def __init__(self, on_overflow: Callable[[], None]) -> None:
        self._on_overflow = on_overflow
        self._backlog: list[News] = []
        self._bytes = 0
        self.changed = asyncio.Event()
        self._ended = False

    def offer(self, news: News) -> bool:
        """Say whether the subscriber needs waking."""
        if self._ended:
            return False
        if self._bytes > MAX_BACKLOG_BYTES:
            # Waiting would stall the call, and the subscriber can resume from its last id.
            metrics.dropped_subscribers.inc()
            self._backlog.clear()
            self.end()
            self._on_overflow()
            return False
        self._backlog.append(news)
        self._bytes += len(news.message)
        return len(self._backlog) == 1

    def end(self) -> None:
        self._ended = True
        self.changed.set()

    async def take(self) -> list[News]:
        """Wait for news and return all of it. Nothing means that the subscription has ended."""
        while not self._backlog and not self._ended:
            self.changed.clear()
            await self.changed.wait()
        batch, self._backlog, self._bytes = self._backlog, [], 0
        return batch


class Hub:
    def __init__(self) -> None:
        self.topics: dict[str, set[Subscription]] = {}
        self.watched: Counter[str] = Counter()
        """How many nodes want each topic. News for any other need not even be encoded."""
        self.relay: Relay | None = None
        self._count = 0
        self._waking: deque[Subscription] = deque()

    def publish(self, topic: str, news: News) -> None:
        self.deliver(topic, news)
        if self.relay:
            self.relay.forward(topic, news)

    def deliver(self, topic: str, news: News) -> None:
        """Give news to this node's subscribers alone."""
        was_idle = not self._waking
        self._waking.extend(s for s in self.topics.get(topic, ()) if s.offer(news))
        if was_idle:
            self._wake_some()

    def note_watched(self, topics: Iterable[str], change: int) -> None:
        for topic in topics:
            self.watched[topic] += change
            if not self.watched[topic]:
                del self.watched[topic]

    @contextmanager
    def subscribe(
        self, topics: list[str], on_overflow: Callable[[], None]
    ) -> Iterator[Subscription]:
        if self._count >= MAX_SUBSCRIBERS:
            raise Overloaded("The server has too many subscribers. Try again later.")
        subscription, new = Subscription(on_overflow), set(topics) - self.topics.keys()
        self._count += 1
        for topic in topics:
            self.topics.setdefault(topic, set()).add(subscription)
        self.note_watched(new, +1)
        if new and self.relay:
            self.relay.announce_topics()
        try:
            with metrics.subscribers.track_inprogress():
                yield subscription
        finally:
            self._count -= 1
            for topic in topics:
                self.topics[topic].remove(subscription)
                if not self.topics[topic]:
                    del self.topics[topic]
                    self.note_watched([topic], -1)

    def end(self, topic: str) -> None:
        for subscription in self.topics.get(topic, ()):
            subscription.end()

    def end_all(self) -> None:
        for topic in self.topics:
            self.end(topic)

    def _wake_some(self) -> None:
        for _ in range(min(len(self._waking), _WAKE_AT_ONCE)):
            self._waking.popleft().changed.set()
        if self._waking:
            loop = asyncio.get_running_loop()
            loop.call_soon(loop.call_later, _REST_SECONDS, self._wake_some)  # Once they have run.
