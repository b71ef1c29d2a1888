"""Shows a conversation in the terminal: finished lines above, open ones and a status below."""

import re
from typing import Self

from rich.console import Console, Group
from rich.live import Live
from rich.text import Text

from callspan.protocols.events import Event

# What people say must not drive the terminal.
_CONTROL = re.compile(r"[\x00-\x08\x0b-\x1f\x7f-\x9f]")


def printable(text: str) -> str:
    return _CONTROL.sub("", text)


class Screen:
    """Where the output is no terminal, only finished lines are written."""

    def __init__(self) -> None:
        self._console = Console(highlight=False)
        self._console.soft_wrap = not self._console.is_terminal
        self._live = Live(console=self._console, transient=True, auto_refresh=False)
        self._open: dict[str, Text] = {}
        self._status = Text()

    def __enter__(self) -> Self:
        if self._console.is_terminal:
            self._live.start()
        return self

    def __exit__(self, *_: object) -> None:
        self._live.stop()

    def note(self, text: str) -> None:
        self._console.print(Text(printable(text), "dim"))

    def set_status(self, status: Text) -> None:
        self._status = status
        self._refresh()

    def show(self, event: Event, label: str = "") -> None:
        """`label` tells conversations apart where there are several."""
        speaker = "user" if event.from_user else "agent"
        line = Text.assemble(
            (printable(label), "dim"), (f"{speaker}: ", "cyan" if event.from_user else "green")
        )
        if event.partial:
            if event.text:
                self._open.setdefault(event.id, line).append(printable(event.text), "dim")
        else:
            self._open.pop(event.id, None)
            if event.interrupted or event.turn_complete:
                stale = f"{printable(label)}agent: "
                self._open = {k: v for k, v in self._open.items() if not v.plain.startswith(stale)}
            if event.text:
                cut = " [interrupted]" if event.interrupted else ""
                self._console.print(line + Text.assemble(printable(event.text), (cut, "dim")))
            if problem := event.error_message or event.notes.get("recordingError"):
                self._console.print(Text(printable(f"{label}error: {problem}"), "red"))
        self._refresh()

    def _refresh(self) -> None:
        if self._console.is_terminal:
            self._live.update(Group(*self._open.values(), self._status), refresh=True)
