"""Takes news to the nodes that have subscribers for it, and to no others."""

from time import monotonic
from typing import NamedTuple

from ..hub import Hub, News
from .bus import BEAT_SECONDS, EVERYONE, Bus


class _Interest(NamedTuple):
    topics: frozenset[str]
    until: float


class BusRelay:
    def __init__(self, bus: Bus, hub: Hub) -> None:
        self._bus, self._hub = bus, hub
        self._nodes: dict[str, _Interest] = {}
        bus.handlers |= {"topics": self._note_topics, "news": self._receive}
        bus.on_beat += [self.announce_topics, self._forget_silent_nodes]

    def announce_topics(self) -> None:
        if self._hub.topics:
            self._bus.send(EVERYONE, "topics", list(self._hub.topics))

    def forward(self, topic: str, news: News) -> None:
        for node, interest in self._nodes.items():
            if topic in interest.topics:
                self._bus.send(node, "news", topic, *news)

    def _receive(self, sender: str, topic: str, message: bytes, number: int | None) -> None:
        self._hub.deliver(topic, News(message, number))

    def _note_topics(self, node: str, topics: list[str]) -> None:
        self._forget(node)
        self._nodes[node] = _Interest(frozenset(topics), monotonic() + 5 * BEAT_SECONDS)
        self._hub.note_watched(self._nodes[node].topics, +1)

    def _forget_silent_nodes(self) -> None:
        for node in [
            node for node, interest in self._nodes.items() if interest.until < monotonic()
        ]:
            self._forget(node)

    def _forget(self, node: str) -> None:
        if interest := self._nodes.pop(node, None):
            self._hub.note_watched(interest.topics, -1)
