import numpy as np
from hypothesis import given, settings
from hypothesis import strategies as st

from callspan.audio.buffer import PcmBuffer, WindowBuffer
from callspan.audio.vad import WINDOW, WINDOW_SECONDS, Change, Endpointer


@settings(derandomize=True, deadline=None)
@given(st.lists(st.binary(max_size=9), min_size=1))
def test_pcm_survives_any_chunking(pieces):
    buffer, whole = PcmBuffer(), b"".join(pieces)
    assert b"".join(buffer.push(p).tobytes() for p in pieces) == whole[: len(whole) // 2 * 2]


@settings(derandomize=True, deadline=None)
@given(st.lists(st.integers(0, 30), min_size=1))
def test_windows_survive_any_chunking(sizes):
    buffer, samples = WindowBuffer(8), np.arange(sum(sizes), dtype=np.int16)
    windows = [w for piece in np.split(samples, np.cumsum(sizes)) for w in buffer.push(piece)]
    assert [list(w) for w in windows] == samples[: len(samples) // 8 * 8].reshape(-1, 8).tolist()
    assert len(buffer) == len(samples) % 8


def changes(endpointer, *stretches):
    """Feed stretches of (seconds, probability), and return what was reported."""
    window = np.ones(WINDOW, np.int16)
    odds = [p for seconds, p in stretches for _ in range(round(seconds / WINDOW_SECONDS))]
    return [change for p in odds if (change := endpointer.push(window, p))]


def test_speech_ends_after_the_silence_and_keeps_only_a_short_lead_in():
    endpointer = Endpointer(silence=0.512)
    found = changes(endpointer, (3, 0), (1, 0.9), (0.3, 0), (1, 0.9), (0.512, 0))
    assert [c.name for c in found] == ["STARTED", "PAUSED", "RESUMED", "PAUSED", "ENDED"]
    assert 2.5 < endpointer.take().seconds < 2.7
    assert not endpointer.speaking


def test_the_speech_at_a_pause_is_the_speech_at_its_end():
    endpointer = Endpointer(silence=1)
    assert changes(endpointer, (1, 0.9), (0.2, 0))[-1] is Change.PAUSED
    guessed = endpointer.speech.pcm
    assert changes(endpointer, (0.8, 0)) == [Change.ENDED]
    assert endpointer.take().pcm == guessed


def test_clicks_are_not_speech():
    assert changes(Endpointer(silence=0.5), *[(0.064, 0.9), (0.5, 0)] * 5) == []


def test_endless_speech_is_cut_into_pieces_that_a_recogniser_can_take():
    endpointer = Endpointer(silence=0.5)
    assert changes(endpointer, (25, 0.9)) == [Change.STARTED, Change.OVERFLOWED]
    assert endpointer.take(goes_on=True).seconds < 30
    assert changes(endpointer, (1, 0.9), (0.512, 0)) == [Change.PAUSED, Change.ENDED]
