import io

import numpy as np
import pytest
import soundfile

from callspan.audio.g711 import ALAW, MULAW

pytestmark = pytest.mark.parametrize(("law", "subtype"), [(MULAW, "ULAW"), (ALAW, "ALAW")])


def test_every_code_decodes_as_in_libsndfile(law, subtype):
    codes = bytes(range(256))
    raw = {"format": "RAW", "samplerate": 8000, "channels": 1, "subtype": subtype}
    expected, _ = soundfile.read(io.BytesIO(codes), dtype="int16", **raw)
    assert np.array_equal(law.decode(codes), expected)


def test_every_sample_encodes_as_in_libsndfile(law, subtype):
    samples = np.arange(-32767, 32768).astype(np.int16)
    expected = io.BytesIO()
    soundfile.write(expected, samples, 8000, subtype, format="RAW")
    assert law.encode(samples) == expected.getvalue()


def test_the_most_negative_sample_stays_negative(law, subtype):
    assert law.decode(law.encode(np.array([-32768], np.int16)))[0] < -32000
