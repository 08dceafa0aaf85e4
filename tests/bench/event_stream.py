"""CPU for one chunk of a stream, from an upstream's bytes to a Chat client's frames, on each kind of framing.

python -m tests.bench.event_stream
"""

import time
from types import SimpleNamespace

from providers.wire.converse import CONVERSE
from providers.wire.messages.on_bedrock import BEDROCK_MESSAGES
from providers.wire.protocol import Destination
from providers.wire.protocols import CHAT, MESSAGES
from providers.wire.quirks import Quirks
from providers.wire.reader import ReplyReader
from providers.wire.request import Request
from tests.support.fake import bedrock_messages, converse, messages
from tests.support.fake.answers import Reply

UPSTREAMS = {
    "Messages, as SSE": (MESSAGES, messages),
    "Messages on Bedrock": (BEDROCK_MESSAGES, bedrock_messages),
    "Converse": (CONVERSE, converse),
}


def microseconds_per_chunk(protocol, dialect, words):
    frames, ending = dialect.stream(Reply("tide " * words), SimpleNamespace(model="m"), None)
    request = Request.read(CHAT, {"model": "m", "messages": [{"role": "user", "content": "Tide?"}]}, stream=True)
    _, translator = request.render(protocol, Destination("i", "m", True, Quirks()))
    reader, start = ReplyReader(protocol, protocol.decoder("i", "m"), translator), time.process_time()
    for frame in frames + ending:
        reader.feed(frame)
        reader.take_ready()
    reader.close()
    return (time.process_time() - start) / words * 1e6


if __name__ == "__main__":
    for name, upstream in UPSTREAMS.items():
        for words in (2_000, 20_000):
            print(f"{name}, {words} chunks: {min(microseconds_per_chunk(*upstream, words) for _ in range(5)):.1f} µs")
