"""Bytes that are too large for the database, under names that we choose."""

import asyncio
import os
import shutil
from collections.abc import Iterable
from pathlib import Path
from typing import Protocol

from callspan.protocols.errors import NotFound, Unavailable


def private(path: str, flags: int) -> int:
    """An opener for files that only the server's user may read."""
    return os.open(path, flags, 0o600)


class Blobs(Protocol):
    async def put(self, name: str, data: bytes) -> None: ...
    async def get(self, name: str) -> bytes: ...
    async def delete(self, names: Iterable[str]) -> None: ...


class Folder:
    def __init__(self, folder: Path, min_free_bytes: int) -> None:
        self._folder, self._min_free_bytes = folder, min_free_bytes

    async def put(self, name: str, data: bytes) -> None:
        def write() -> None:
            self._folder.mkdir(mode=0o700, parents=True, exist_ok=True)
            if shutil.disk_usage(self._folder).free - len(data) < self._min_free_bytes:
                raise Unavailable("The server's disk is nearly full (min_free_mib).")
            with open(self._folder / name, "xb", opener=private) as file:
                file.write(data)

        await asyncio.to_thread(write)

    async def get(self, name: str) -> bytes:
        try:
            return await asyncio.to_thread((self._folder / name).read_bytes)
        except FileNotFoundError:
            raise NotFound("The file is gone from the server's storage.") from None

    async def delete(self, names: Iterable[str]) -> None:
        for name in names:
            await asyncio.to_thread((self._folder / name).unlink, missing_ok=True)
