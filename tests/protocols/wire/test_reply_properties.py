"""What holds of every reply, from any protocol to any."""

import json
import random
import re
from contextlib import suppress

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from providers.wire.conversation import Reasoning, Text, ToolCall
from providers.wire.errors import Category, Garbled, Problem, Unsupported, UpstreamError
from providers.wire.json import dumps
from providers.wire.protocol import Destination
from providers.wire.protocols import CLIENT_PROTOCOLS
from providers.wire.quirks import Quirks
from providers.wire.reader import ReplyReader
from providers.wire.request import Request
from tests.protocols.wire.samples import REQUESTS, mutated
from tests.support.clients import smallest_request
from tests.support.fake.delivery import DIALECTS
from tests.support.fake.exchange import Request as Received
from tests.support.fake.exchange import Signer
from tests.support.upstream import Call, Reply, Usage

PROTOCOLS = {protocol.name: protocol for protocol in CLIENT_PROTOCOLS}
each_upstream = pytest.mark.parametrize("upstream", PROTOCOLS)
SIGNER = Signer()
ASKED = Received("POST", "", "", {}, b'{"model": "m", "store": false}', 0)
_WORDS = st.text('a水🌊 \n\r\u2028\x85"\\:{', max_size=12).map(lambda text: f"x{text}")
_CALLS = st.lists(st.dictionaries(_WORDS, _WORDS, max_size=2), max_size=3).map(
    lambda all_arguments: [Call("tide", arguments, f"c{at}") for at, arguments in enumerate(all_arguments)]
)
REPLIES = st.builds(
    Reply,
    _WORDS,
    reasoning=st.none() | _WORDS,
    calls=_CALLS,
    finish=st.sampled_from(["stop", "length", "filter"]),
    usage=st.builds(Usage, *[st.integers(1, 99)] * 5),
)


def streamed(reply, upstream):
    frames, ending = DIALECTS[upstream].stream(reply, ASKED, SIGNER)
    return b"".join(frames + ending)


def whole(reply, upstream):
    return dumps(DIALECTS[upstream].whole(reply, ASKED, SIGNER))


def reader_for(upstream, client=None, body=None):
    protocol, translator = PROTOCOLS[upstream], None
    if client:
        request = Request.read(PROTOCOLS[client], body or smallest_request(client, "m")[1], True)
        translator = request.render(protocol, Destination("issuer", "m", True, Quirks()))[1]
    return ReplyReader(protocol, protocol.decoder("issuer", "m"), translator)


def read(chunks, upstream, client=None):
    reader = reader_for(upstream, client)
    for chunk in chunks:
        reader.feed(chunk)
    return reader, reader.close()


def meaning(reader, finish):
    """What the reply says, however it was cut into parts."""
    parts = reader.decoder.parts
    text, thoughts = ("".join(part.text for part in parts if type(part) is kind) for kind in (Text, Reasoning))
    calls = [(part.id, part.name, json.loads(part.arguments)) for part in parts if type(part) is ToolCall]
    return text, thoughts, calls, finish.reason, finish.usage.all_input, finish.usage.all_output


@each_upstream
@settings(max_examples=25)
@given(REPLIES, st.randoms(use_true_random=True), st.sampled_from([b"\n", b"\r", b"\r\n"]))
def test_any_split_of_the_bytes_gives_the_same_events(upstream, reply, chance, newline):
    stream = streamed(reply, upstream)
    expected, finish = read([stream], upstream)
    stream = re.sub(rb"\r?\n", newline, stream)
    cuts = sorted(chance.choices(range(len(stream)), k=chance.choice([1, 20, len(stream)])))
    found, found_finish = read([stream[a:b] for a, b in zip([0, *cuts], [*cuts, None], strict=True)], upstream)
    assert (found.frames, found.decoder.parts, found_finish) == (expected.frames, expected.decoder.parts, finish)


@each_upstream
@settings(max_examples=20)
@given(REPLIES)
def test_a_folded_stream_and_a_whole_reply_say_the_same_to_every_client(upstream, reply):
    calls = [(call.id, call.name, call.arguments) for call in reply.calls]
    reason = {"stop": "tool_calls" if calls else "stop", "filter": "content_filter"}.get(reply.finish, reply.finish)
    said = (reply.text, reply.reasoning or "", calls, reason, reply.usage.total_input, reply.usage.total_output)
    for client, protocol in PROTOCOLS.items():
        for body in (streamed(reply, upstream), whole(reply, upstream)):
            reader, _ = read([body], upstream, client)
            reader.fold_for(protocol)
            stream_writer = protocol.stream_writer("m", protocol.outline(REQUESTS[client]))
            assert meaning(*read([reader.body], client)) == said
            assert meaning(*read([stream_writer.write(reader.frames), stream_writer.close()], client)) == said


@each_upstream
def test_a_stream_that_is_cut_anywhere_is_whole_or_an_error(upstream):
    stream = streamed(Reply("One two", reasoning="Hm.", calls=[Call("tide", {"port": "A"}, "c1")]), upstream)
    complete = meaning(*read([stream], upstream))
    for end in range(0, len(stream), 23):
        with suppress(Garbled):
            assert meaning(*read([stream[:end]], upstream))[:4] == complete[:4]


RICH = Reply("One two", reasoning="Hm.", calls=[Call("tide", {"port": "A"}, "c1"), Call("edit", {"input": "a"}, "c2")])


def relay_damaged(upstream, seed, payloads):
    """Gives how many clients got the reply."""
    chance, answered = random.Random(seed), 0
    damaged = mutated(payloads, chance)
    body = dumps(damaged) if isinstance(damaged, dict) else b"".join(b"data: %b\n\n" % dumps(one) for one in damaged)
    for client, protocol in PROTOCOLS.items():
        reader = reader_for(upstream, client, chance.choice([REQUESTS[client], None]))
        stream_writer = protocol.stream_writer("m", protocol.outline(REQUESTS[client]))
        if chance.random() < 0.3:
            stream_writer.keepalive()
        try:
            reader.feed(body)
            reader.close()
            reader.fold_for(protocol)
            answered += 1
        except (Garbled, UpstreamError, Unsupported):
            pass
        assert stream_writer.write(reader.frames) + stream_writer.fail(Problem(Category.INVALID_RESPONSE, "Broken."))
    return answered


@each_upstream
def test_a_damaged_reply_is_relayed_or_reported_as_the_upstreams_fault(upstream):
    events = [json.loads(line) for line in re.findall(rb"data: (\{.*)", streamed(RICH, upstream))]
    for payloads in (events, json.loads(whole(RICH, upstream))):
        assert 40 < sum(relay_damaged(upstream, seed, payloads) for seed in range(100)) < 400
