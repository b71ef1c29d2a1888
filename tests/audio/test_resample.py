import numpy as np
import pytest
import soxr

from callspan.audio.frame import Frame
from callspan.audio.resample import Resampler, resample
from tests.sound import joined, noise, pitch, tone

PAIRS = [
    (8000, 24000),
    (24000, 8000),
    (16000, 24000),
    (22050, 24000),
    (44100, 16000),
    (48000, 16000),
    (96000, 8000),
    (8001, 24000),
    (95999, 16000),
]
every_pair = pytest.mark.parametrize(("source", "target"), PAIRS)


def middle(frame):
    return Frame(frame.samples[frame.rate // 20 : -frame.rate // 20], frame.rate)


@every_pair
def test_pitch_length_and_loudness_are_kept(source, target):
    result = resample(tone(440, 1, source), target)
    assert len(result.samples) == target
    assert pitch(result) == pytest.approx(440, abs=1)
    assert result.decibels == pytest.approx(tone(440, 1).decibels, abs=0.05)


@every_pair
def test_any_chunking_gives_the_same_samples(source, target):
    clip, resampler = noise(0.5, source), Resampler(target)
    cuts = np.sort(np.random.default_rng(1).integers(0, len(clip.samples), 200))
    pieces = [resampler.push(Frame(piece, source)) for piece in np.split(clip.samples, cuts)]
    assert joined(*pieces, resampler.flush()).pcm == resample(clip, target).pcm


@every_pair
def test_at_most_five_milliseconds_are_held_back(source, target):
    resampler, owed = Resampler(target), 0
    for frame in noise(0.2, source).split(0.02):
        owed += frame.seconds - resampler.push(frame).seconds
        assert 0 <= owed <= 0.005


@every_pair
def test_the_result_agrees_with_soxr(source, target):
    clip = tone(0.35 * min(source, target), 0.5, source)
    ours, theirs = resample(clip, target), soxr.resample(clip.floats, source, target, "VHQ")
    error = Frame.from_floats(ours.floats[: len(theirs)] - theirs, target)
    assert middle(error).decibels < clip.decibels - 70


@pytest.mark.parametrize(("source", "target"), [pair for pair in PAIRS if pair[0] > pair[1]])
def test_aliases_are_seventy_decibels_down(source, target):
    for hertz in np.linspace(0.501 * target, 0.49 * source, 25):
        clip = tone(hertz, 0.3, source, level=0.9)
        assert middle(resample(clip, target)).decibels < clip.decibels - 70


def test_the_rate_may_change_within_a_stream():
    resampler = Resampler(24000)
    pieces = [resampler.push(tone(440, 0.5, rate)) for rate in (8000, 24000, 48000)]
    assert joined(*pieces, resampler.flush()).seconds == 1.5


def test_overshoot_is_clipped_rather_than_wrapped():
    loudest = Frame(np.full(800, 32767, np.int16), 8000)
    assert resample(loudest, 24000).samples.min() > 0
