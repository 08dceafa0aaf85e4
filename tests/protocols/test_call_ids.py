import re

import pytest

from providers.wire.json import loads, to_text
from providers.wire.protocol import Destination
from providers.wire.protocols import CLIENT_PROTOCOLS
from providers.wire.quirks import Quirks
from providers.wire.request import Request

CALL = {"id": "call.0", "type": "function", "function": {"name": "tide", "arguments": "{}"}}
TURN = [{"role": "assistant", "tool_calls": [CALL]}, {"role": "tool", "tool_call_id": "call.0", "content": "low"}]


def rendered(request, protocol, quirks):
    return request.render(protocol, Destination("issuer", "m", False, quirks))[0]


@pytest.mark.parametrize("protocol", CLIENT_PROTOCOLS, ids=lambda protocol: protocol.name)
def test_a_forwarded_id_that_comes_again_is_made_unique_and_keeps_its_result(protocol):
    def ids(body):
        return re.findall(r'"(?:id|call_id|tool_call_id|tool_use_id)":"(.*?)"', to_text(body))

    chat = {"model": "m", "messages": [{"role": "user", "content": "Tide?"}, *TURN, *TURN]}
    body = rendered(Request.read(CLIENT_PROTOCOLS[0], chat, False), protocol, Quirks())
    text = to_text(body)
    for given in ids(body):
        text = text.replace(given, "call.0")

    forwarded = rendered(Request.read(protocol, loads(text), False), protocol, Quirks(tool_ids="safe"))
    first, first_result, second, second_result = ids(forwarded)
    assert first == first_result != second == second_result
    assert (first + second).isalnum()
