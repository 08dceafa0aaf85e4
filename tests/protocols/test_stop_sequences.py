"""A reply ends at the client's stop sequence even where the target cannot be given it."""

import json
import random

from providers.wire.stop_sequences import StoppingMarkup
from tests.protocols.helpers import adjustments, each_client, each_protocol, use
from tests.support.upstream import Error, Reply

STOP = "\nResult:"
RUNS_ON = Reply(["Action: tide\nRe", "sult", ": invented", " and more"])


@each_client("responses")
@each_protocol()
def test_a_reply_is_cut_at_a_stop_sequence_that_was_dropped(gateway, upstream, client, protocol):
    use(gateway, upstream, protocol)
    refusal = Error(400, "This model does not support stop sequences.")
    upstream.script(lambda request: refusal if "Result:" in json.dumps(request.json) else RUNS_ON)
    extra = {
        "chat": {"stop": STOP},
        "messages": {"stop_sequences": [STOP]},
        "gemini": {"generationConfig": {"stopSequences": [STOP]}},
    }[client]
    streamed, whole = (gateway.client(client).say("a/m", extra=extra, stream=stream) for stream in (True, False))
    assert [(reply.text, reply.finish) for reply in (streamed, whole)] == [("Action: tide", "stop")] * 2
    assert "cut the reply at a stop sequence" in adjustments(whole)
    upstream.script(lambda request: refusal if "Result:" in json.dumps(request.json) else "Low.\nRes")
    assert gateway.client(client).say("a/m", extra=extra, stream=True).text == "Low.\nRes"


def test_the_cut_is_the_same_however_the_text_arrives():
    chance = random.Random(1)

    def some(most):
        return "".join(chance.choices("abc", k=chance.randint(1, most)))

    for _ in range(1000):
        stops, pieces = [some(5), some(5)], [some(3) for _ in range(3)]
        markup, text = StoppingMarkup(None, False, {}, stops), "".join(pieces)
        read = [*(out for piece in pieces for out in markup.feed(piece)), *markup.end()]
        ends = (
            at - len(stop)
            for at in range(len(text) + 1)
            for stop in sorted(stops, key=len)[::-1]
            if text[:at].endswith(stop)
        )
        assert "".join(piece.text for piece in read) == text[: next(ends, None)]
