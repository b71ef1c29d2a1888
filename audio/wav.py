"""Audio files: reading what users bring, and writing WAV."""

import struct
from pathlib import Path
from typing import BinaryIO

import numpy as np

from .frame import Frame, Samples

HEADER_BYTES = 44
# The header's sizes have 32 bits.
MAX_DATA_BYTES = 2**32 - 1 - HEADER_BYTES

_BLOCK_SAMPLES = 1 << 18
_STEREO_BYTES = 4


class UnreadableAudio(Exception):
    """A file gave no audio. The message names the file and the cause."""


def read(path: Path) -> Frame:
    """Read any file that libsndfile knows, mixed down to mono at the file's own rate."""
    import soundfile  # It loads a native library that the server does not need.

    try:
        with path.open("rb") as source, soundfile.SoundFile(source) as file:
            # libsndfile does not scale floating-point files when asked for integers.
            blocks = file.blocks(_BLOCK_SAMPLES, dtype="float32", always_2d=True)
            mono = [Frame.from_floats(b.mean(axis=1), file.samplerate).samples for b in blocks]
    except OSError as error:
        raise UnreadableAudio(f"Cannot read {path}: {error.strerror}.") from error
    except soundfile.LibsndfileError as error:
        cause = error.error_string.rstrip(".")
        raise UnreadableAudio(f"Cannot read {path}: {cause}. Use WAV, FLAC, Ogg or MP3.") from error
    if not mono:
        raise UnreadableAudio(f"{path} is empty: it holds no audio. Choose another file.")
    return Frame(np.concatenate(mono), file.samplerate)


def header(data_bytes: int, rate: int, channels: int) -> bytes:
    """Return the start of a 16-bit PCM file."""
    step = 2 * channels
    form = struct.pack("<HHIIHH", 1, channels, rate, rate * step, step, 16)
    riff = struct.pack("<4sI4s", b"RIFF", HEADER_BYTES - 8 + data_bytes, b"WAVE")
    return riff + struct.pack("<4sI16s4sI", b"fmt ", len(form), form, b"data", data_bytes)


def encode(frame: Frame) -> bytes:
    """Return a whole mono file."""
    return header(frame.samples.nbytes, frame.rate, channels=1) + frame.pcm


class StereoWriter:
    """Writes each channel of a WAV file at any position. What nobody wrote is silence."""

    def __init__(self, file: BinaryIO, rate: int) -> None:
        self._file, self._rate = file, rate
        self.length = 0

    def write(self, channel: int, position: int, samples: Samples) -> None:
        offset = HEADER_BYTES + position * _STEREO_BYTES
        end = position + len(samples)
        if end * _STEREO_BYTES > MAX_DATA_BYTES:
            raise OverflowError("a WAV file holds at most 4 GiB")
        self._file.seek(offset)
        size = len(samples) * _STEREO_BYTES
        block = bytearray(self._file.read(size).ljust(size, b"\0"))
        np.frombuffer(block, np.int16)[channel::2] = samples
        self._file.seek(offset)
        self._file.write(block)
        self.length = max(self.length, end)

    def commit(self, length: int) -> None:
        """Make the file playable, and exactly this many samples long."""
        self.length = min(length, MAX_DATA_BYTES // _STEREO_BYTES)
        self._file.truncate(HEADER_BYTES + self.length * _STEREO_BYTES)
        self._file.seek(0)
        self._file.write(header(self.length * _STEREO_BYTES, self._rate, channels=2))
        self._file.flush()
