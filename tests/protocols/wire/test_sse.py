"""Framing server-sent events."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from providers.wire import sse
from providers.wire.errors import Garbled
from providers.wire.sse import SseFramer, escape_line_breaks


def framed(*chunks):
    framer = SseFramer()
    return [event for chunk in chunks for event in framer.feed(chunk)] + framer.close()


CASES = {
    b"data: 1\n\ndata:2\r\n\r\ndata: 3\r\r": [(b"", b"1"), (b"", b"2"), (b"", b"3")],
    b"event: ping\nid: 7\nretry: 5\ndata: {}\n\n": [(b"ping", b"{}")],
    b'data: {"a":\ndata: 1}\n\n': [(b"", b'{"a": 1}')],
    b": waiting\n\n\n\n: still\ndata: 1\n\ndata:\n\nevent: bare\n\n": [(b"", b"1")],
    b"\xef\xbb\xbfdata: 1\n\n": [(b"", b"1")],
    "data: a\u2028b\x85c\x0bd\n\n".encode(): [(b"", "a\u2028b\x85c\x0bd".encode())],
    b"data: unended": [(b"", b"unended")],
    b'data: 1\n\n{\n "error": 2\n}\n': [(b"", b"1"), (b"error", b'{\n "error": 2\n}')],
    b"error: broke\n\n": [(b"error", b"broke")],
}


@pytest.mark.parametrize("stream", CASES)
def test_a_stream_gives_its_events_wherever_it_is_split(stream):
    assert framed(*(bytes([byte]) for byte in stream)) == CASES[stream]
    for at in range(len(stream) + 1):
        assert framed(stream[:at], stream[at:]) == CASES[stream]


@given(st.lists(st.lists(st.sampled_from([b"\r", b"\n", b"data: ", b"event:", b":", b"x", b" "])).map(b"".join)))
def test_any_bytes_give_the_same_events_however_they_arrive(chunks):
    assert framed(*chunks) == framed(b"".join(chunks))


def test_an_event_is_given_as_soon_as_it_ends():
    framer = SseFramer()
    assert [framer.feed(chunk) for chunk in (b"data: 1\r\n", b"\r", b"\n")] == [[], [(b"", b"1")], []]


def test_an_endless_event_is_refused(monkeypatch):
    monkeypatch.setattr(sse, "MAX_EVENT_BYTES", 100)
    assert len(framed(*[b"data: 1\n\n"] * 100)) == 100
    with pytest.raises(Garbled, match="larger than the limit"):
        framed(b"data: ", *[b"x" * 10] * 10)


def test_false_line_breaks_are_escaped():
    assert escape_line_breaks('"水\u2028\u2029\x85"'.encode()) == '"水\\u2028\\u2029\\u0085"'.encode()
