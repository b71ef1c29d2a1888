"""The folder of recordings."""

import asyncio
from collections.abc import AsyncGenerator, Callable, Iterable
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path

from callspan.audio import wav
from callspan.protocols.errors import NotFound

from .recorder import RATE, Recorder
from .timeline import Timeline

_CHUNK_BYTES = 256 * 2**10


@dataclass(frozen=True)
class Recording:
    """A WAV file at the length it had when it was opened, although its call may go on."""

    path: Path
    size: int

    async def read(self, start: int, stop: int) -> AsyncGenerator[bytes]:
        # The stored header may be ahead of this length, or behind it after a crash.
        if header := wav.header(self.size - wav.HEADER_BYTES, RATE, channels=2)[start:stop]:
            yield header
        with await asyncio.to_thread(self.path.open, "rb") as file:
            for offset in range(file.seek(max(start, wav.HEADER_BYTES)), stop, _CHUNK_BYTES):
                size = min(_CHUNK_BYTES, stop - offset)
                # An interruption can shorten the file meanwhile.
                yield (await asyncio.to_thread(file.read, size)).ljust(size, b"\0")


class Recordings:
    def __init__(self, folder: Path, min_free_bytes: int) -> None:
        self._folder, self._min_free_bytes = folder, min_free_bytes
        # One thread keeps each file's writes, and its removal, in order.
        self._disk = ThreadPoolExecutor(1, "callspan-recordings")

    def start(
        self, call_id: str, timeline: Timeline, on_failure: Callable[[str], None]
    ) -> Recorder:
        return Recorder(self._path(call_id), timeline, self._disk, self._min_free_bytes, on_failure)

    async def open(self, call_id: str) -> Recording:
        path = self._path(call_id)
        try:
            size = (await asyncio.to_thread(path.stat)).st_size
        except (FileNotFoundError, NotADirectoryError):
            raise NotFound("This call has no recording.") from None
        return Recording(path, max(size - size % 4, wav.HEADER_BYTES))

    async def delete(self, call_ids: Iterable[str]) -> None:
        def unlink() -> None:
            for path in filter(Path.is_file, map(self._path, call_ids)):
                path.unlink()

        await asyncio.get_running_loop().run_in_executor(self._disk, unlink)

    async def close(self) -> None:
        await asyncio.to_thread(self._disk.shutdown)

    def _path(self, call_id: str) -> Path:
        return self._folder / f"{call_id}.wav"
