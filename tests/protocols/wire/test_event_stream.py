"""AWS's binary event stream: any split gives the same events, and damage is never read as content."""

import base64
import contextlib
import struct
from zlib import crc32

import pytest
from botocore.eventstream import EventStreamBuffer
from hypothesis import given
from hypothesis import strategies as st

from providers.wire.converse import CONVERSE
from providers.wire.errors import Garbled, UpstreamError
from providers.wire.event_stream import MAX_HEADER_BYTES, MAX_MESSAGE_BYTES, EventStreamFramer
from providers.wire.messages.on_bedrock import BEDROCK_MESSAGES, ChunkFramer
from providers.wire.reader import ReplyReader
from tests.support.fake.event_stream import event, framed, message

REPLY = b"".join(
    [
        event("messageStart", role="assistant"),
        event("contentBlockDelta", contentBlockIndex=0, delta={"text": "Low 水"}),
        event("messageStop", stopReason="end_turn"),
    ]
)
NAMES = st.sampled_from(["contentBlockStart", "contentBlockDelta", "contentBlockStop", "messageStop", "metadata"])
KEYS = st.sampled_from(
    """contentBlockIndex start delta text toolUse toolUseId name input type reasoningContent signature redactedContent
    image format source bytes citation stopReason usage inputTokens serviceTier trace""".split()  # noqa: SIM905
)
VALUES = st.recursive(
    st.none() | st.integers(-1, 2) | st.sampled_from(["", "a", "end_turn", "{}"]),
    lambda inner: st.lists(inner, max_size=2) | st.dictionaries(KEYS, inner, max_size=4),
)


def read(*chunks, protocol=CONVERSE):
    reader = ReplyReader(protocol, protocol.decoder("i", "m"), None)
    for chunk in chunks:
        reader.feed(chunk)
    reader.close()
    return reader.decoder


def split(data, cuts):
    places = [0, *sorted(cut % (len(data) + 1) for cut in cuts), len(data)]
    return [data[start:end] for start, end in zip(places, places[1:], strict=False)]  # noqa: RUF007


@given(st.lists(st.tuples(NAMES, st.binary(max_size=40)), max_size=5), st.lists(st.integers(0), max_size=8))
def test_any_split_gives_the_events_that_botocore_reads(events, cuts):
    data = b"".join(message(payload, event_type=name, message_type="event") for name, payload in events)
    theirs, ours = EventStreamBuffer(), EventStreamFramer()
    theirs.add_data(data)
    found = [each for chunk in split(data, cuts) for each in ours.feed(chunk)] + ours.close()
    assert found == [(each.headers[":event-type"].encode(), each.payload) for each in theirs]


def test_every_changed_byte_and_every_cut_fails_the_reply():
    assert [part.text for part in read(REPLY).parts] == ["Low 水"]
    for place in range(len(REPLY)):
        with pytest.raises(Garbled):
            read(REPLY[:place] + bytes([REPLY[place] ^ 0x10]) + REPLY[place + 1 :])
        with pytest.raises(Garbled):
            read(REPLY[:place])


@pytest.mark.parametrize(("length", "headers"), [(MAX_MESSAGE_BYTES + 1, 0), (10**6, MAX_HEADER_BYTES + 1), (0, 0)])
def test_an_impossible_length_is_refused_before_its_bytes_come(length, headers):
    lengths = struct.pack(">II", length, headers)
    with pytest.raises(Garbled):
        EventStreamFramer().feed(lengths + struct.pack(">I", crc32(lengths)))


@given(st.binary(max_size=30), st.binary(max_size=30), st.sampled_from([CONVERSE, BEDROCK_MESSAGES]))
def test_arbitrary_headers_and_payloads_only_fail_the_reply(headers, payload, protocol):
    for data in (framed(headers, payload), message(payload, event_type="chunk"), message(payload, message_type="x")):
        with pytest.raises((Garbled, UpstreamError)):
            read(data, protocol=protocol)


@given(st.lists(st.tuples(NAMES, st.dictionaries(KEYS, VALUES, max_size=3)), max_size=6))
def test_arbitrary_events_are_read_or_fail_the_reply(events):
    with contextlib.suppress(Garbled, UpstreamError):
        assert read(*(event(name, **fields) for name, fields in events), REPLY).complete


def test_an_exception_and_an_error_both_give_their_words():
    for data in (
        message(b'{"message": "Slow down."}', message_type="exception", exception_type="throttlingException"),
        message(b"", message_type="error", error_code="throttlingException", error_message="Slow down."),
    ):
        with pytest.raises(UpstreamError) as caught:
            read(data)
        assert caught.value.payload == {"code": "throttlingException", "message": "Slow down."}


def test_a_chunk_is_unwrapped_onto_one_line():
    wrapped = event("chunk", bytes=base64.b64encode(b'{"type":\r\n"ping"}').decode())
    assert ChunkFramer().feed(wrapped) == [(b"", b'{"type":  "ping"}')]
