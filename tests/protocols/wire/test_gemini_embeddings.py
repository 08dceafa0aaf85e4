import base64
import struct

import pytest

from providers.wire.errors import Garbled, Unsupported
from providers.wire.gemini.embeddings import read_embedding_reply, write_embedding_request

REPLY = {"embeddings": [{"values": [0.5, -1]}]}


def test_each_input_is_one_request():
    assert write_embedding_request({"input": ["a", "b"], "dimensions": 2}, "models/e")["requests"] == [
        {"model": "models/e", "outputDimensionality": 2, "content": {"parts": [{"text": text}]}} for text in "ab"
    ]


@pytest.mark.parametrize("tokens", [[1, 2], [[1], [2]]])
def test_token_ids_are_refused(tokens):
    with pytest.raises(Unsupported):
        write_embedding_request({"input": tokens}, "e")


def test_vectors_come_back_as_floats_or_base64():
    data = [{"object": "embedding", "index": 0, "embedding": [0.5, -1]}]
    assert read_embedding_reply(REPLY, {"input": "a"}, "e") == {"object": "list", "data": data, "model": "e"}
    (packed,) = read_embedding_reply(REPLY, {"input": "a", "encoding_format": "base64"}, "e")["data"]
    assert struct.unpack("<2f", base64.b64decode(packed["embedding"])) == (0.5, -1)


@pytest.mark.parametrize("reply", [REPLY, {}, {"embeddings": [{"values": []}] * 2}])
def test_a_missing_vector_is_a_failure(reply):
    with pytest.raises(Garbled):
        read_embedding_reply(reply, {"input": ["a", "b"]}, "e")
