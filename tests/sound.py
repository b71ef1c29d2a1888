"""Makes and measures test signals."""

import re

import jiwer
import numpy as np

from callspan import Frame

_DIGITS = ["zero", "one", "two", "three", "four", "five", "six", "seven", "eight", "nine"]


def tone(hertz, seconds, rate=24_000, level=0.5):
    times = np.arange(round(seconds * rate)) / rate
    return Frame.from_floats(level * np.sin(2 * np.pi * hertz * times), rate)


def noise(seconds, rate=24_000, seed=0):
    """No sample is zero, so it is plain where this begins and ends."""
    generator = np.random.default_rng(seed)
    size = round(seconds * rate)
    samples = generator.integers(1, 8000, size) * generator.choice([-1, 1], size)
    return Frame(samples.astype(np.int16), rate)


def joined(*frames):
    return Frame(np.concatenate([frame.samples for frame in frames]), frames[0].rate)


def pitch(frame):
    spectrum = np.abs(np.fft.rfft(frame.floats * np.hanning(len(frame.samples))))
    return spectrum.argmax() / frame.seconds


def bursts(frame, gap=0.2):
    """Return the start and end, in seconds, of each stretch of sound."""
    loud = np.flatnonzero(np.abs(frame.floats) > 0.02)
    runs = np.split(loud, np.flatnonzero(np.diff(loud) > gap * frame.rate) + 1)
    return [(run[0] / frame.rate, (run[-1] + 1) / frame.rate) for run in runs if len(run)]


def words(text):
    """Lower case, without punctuation, and with digits spelled out."""
    spelled = re.sub(r"\d", lambda digit: f" {_DIGITS[int(digit[0])]} ", text.lower())
    return " ".join(re.findall(r"[a-z']+", spelled))


def word_error_rate(said, heard):
    return jiwer.wer([words(text) for text in said], [words(text) for text in heard])
