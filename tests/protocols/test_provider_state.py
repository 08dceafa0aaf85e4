"""What only one protocol can go on from."""

import pytest

from tests.protocols.helpers import sent
from tests.support.gateway import connection
from tests.support.upstream import Reply


def user(*parts):
    return [{"role": "user", "content": list(parts)}]


FILE_SOURCE = {"type": "file", "file_id": "file_1"}
STORED = {"fileData": {"fileUri": "https://generativelanguage.googleapis.com/v1beta/files/a"}}
BOUND = {
    "`n` above 1": ("chat", {"n": 2}),
    "candidateCount": ("gemini", {"generationConfig": {"candidateCount": 2}}),
    "a file id at `messages[0]": ("chat", {"messages": user({"type": "file", "file": {"file_id": "file-1"}})}),
    "a file id at `input[0]": ("responses", {"input": user({"type": "input_file", "file_id": "file-1"})}),
    "file id at `messages[0]": ("messages", {"messages": user({"type": "document", "source": FILE_SOURCE})}),
    "a file stored with Google": ("gemini", {"contents": [{"role": "user", "parts": [STORED]}]}),
}


@pytest.mark.parametrize("named", BOUND)
def test_what_cannot_cross_skips_other_protocols_or_is_refused_by_name(gateway, upstream, named):
    client, fields = BOUND[named]
    other = "messages" if client == "chat" else "chat"
    gateway.configure(
        connections=[connection("other", upstream, other), connection("own", upstream, client)],
        combos=[{"name": "smart", "targets": ["other/m", "own/m"]}],
    )
    upstream.script(Reply("Low."))
    assert gateway.client(client).post("smart", **fields).headers["x-turnout-target"] == "own/m"
    assert sent(upstream).items() >= fields.items()
    reply = gateway.client(client).post("other/m", **fields)
    assert (reply.status_code, reply.headers["x-turnout-error"]) == (400, "provider_unsupported_content_block")
    assert named in reply.json()["error"]["message"]
    assert len(upstream.requests) == 1
