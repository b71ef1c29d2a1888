"""Whatever a client sends gives values or a refusal, and never another exception."""

import json
from contextlib import suppress

from hypothesis import given, settings
from hypothesis import strategies as st

from callspan.protocols import sse
from callspan.protocols.errors import Failure
from callspan.protocols.events import Event
from callspan.protocols.live import LiveDialect, LiveRequest
from callspan.protocols.media import AudioDecoder
from callspan.protocols.negotiation import CallAddress, CallOptions, parse_query

seeded = settings(derandomize=True, deadline=None, database=None)

NAMES = [*LiveRequest.model_fields, "parts", "text", "data", "mime_type", "inlineData", "role"]
media_types = st.builds(
    "{};{}={}".format,
    st.sampled_from(["audio/pcm", "audio/PCMU", "audio/pcma", "image/png", ""]),
    st.sampled_from(["rate", "rate*", "rate*0*", "channels", "bits"]) | st.text(max_size=4),
    st.sampled_from(["8000", "96000", "utf-8''8000"]) | st.text(max_size=8),
)
leaves = st.none() | st.booleans() | st.floats() | st.integers() | st.text() | media_types
values = st.recursive(
    leaves | st.sampled_from(["AAAA", "AA", "-_+/"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(st.sampled_from(NAMES), inner),
    max_leaves=8,
)


@seeded
@given(st.binary() | values.map(lambda value: json.dumps(value).encode()), st.booleans())
def test_what_a_live_message_gives_can_be_stored_and_read_again(message, binary):
    dialect = LiveDialect(CallOptions(), extended=True, check_state=lambda _: None)
    with suppress(Failure):
        for item in dialect.decode(message, binary):
            if isinstance(item, Event):
                assert Event.model_validate_json(item.encode()).text == item.text


@seeded
@given(media_types, st.binary())
def test_a_media_type_gives_a_sane_rate(media_type, data):
    with suppress(Failure):
        assert 8000 <= AudioDecoder().decode(media_type, data).rate <= 96_000


@seeded
@given(
    st.lists(
        st.tuples(
            st.sampled_from([*CallOptions.model_fields, *CallAddress.model_fields]),
            st.sampled_from(["TEXT", "audio,text", "true", "16000", "nan", "-1"]) | st.text(),
        )
    )
)
def test_a_query_gives_sane_options(pairs):
    address = [("app_name", "a"), ("user_id", "u"), ("session_id", "s")]
    with suppress(Failure):
        _, options = parse_query(address + pairs, extended=True)
        assert options.modalities
        assert 8000 <= min(options.input_rate, options.output_rate) <= 96_000


@seeded
@given(st.text(), st.none() | st.integers(1))
def test_any_text_passes_through_sse_as_one_line(text, number):
    block = sse.encode(Event.of(text).encode(), number)
    assert len(block.decode().splitlines()) == 2 + bool(number)
    message = sse.decode(block)
    assert (Event.model_validate_json(message.data).text, message.number) == (text, number)
