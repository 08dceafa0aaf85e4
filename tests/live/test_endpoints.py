"""Completions and rerank on llama.cpp, and transcriptions on whisper.cpp."""

import shutil
import subprocess

import openai
import pytest

from tests.live.assets import RerankServer, WhisperServer
from tests.live.conftest import KEY
from tests.support.clients import Client
from tests.support.process import GatewayProcess
from tests.support.upstream import dead_url

SENTENCE = "The weather is very good today."  # the smallest model mishears most of so mechanical a voice


@pytest.fixture(scope="module")
def sdk(servers, tmp_path_factory):
    folder = tmp_path_factory.mktemp("endpoints")
    with RerankServer(folder) as reranker, WhisperServer(folder) as whisper:
        urls = {"dead": dead_url(), "smol": servers["smol"], "reranker": reranker.url, "whisper": whisper.url}
        config = {
            "connections": [{"name": name, "provider": "llamacpp", "base_url": url} for name, url in urls.items()],
            # The chat model has no such endpoint, and each request passes it by.
            "combos": [{"name": name, "targets": ["smol/smol", f"{name}/m"]} for name in ("reranker", "whisper")],
            "keys": [{"name": "live", "secret": KEY}],
        }
        config["combos"].append({"name": "completer", "targets": ["dead/smol", "smol/smol"]})
        with GatewayProcess(folder / "gateway", config) as gateway:
            yield Client("chat", gateway.url, KEY).sdk


@pytest.fixture(scope="module")
def speech(tmp_path_factory):
    if not shutil.which("espeak-ng"):
        pytest.skip("espeak-ng makes the recording")
    file = tmp_path_factory.mktemp("speech") / "weather.wav"
    subprocess.run(["espeak-ng", "-v", "en-us", "-s", "140", "-w", file, SENTENCE], check=True)
    return file


def test_a_completion(sdk, stream):
    asked = {"prompt": "The capital of France is", "max_tokens": 8, "temperature": 0}
    reply = sdk.completions.create(model="completer", stream=stream, **asked)
    chunks = list(reply) if stream else [reply]
    assert "Paris" in "".join(choice.text for chunk in chunks for choice in chunk.choices)
    assert chunks[-1].usage.prompt_tokens == 5


def test_a_rerank_leaves_the_chat_model_in_service(sdk):
    documents = ["Cats sleep all day.", "Paris is the capital of France.", "The tide is low."]
    body = {"model": "reranker", "query": "What is the capital of France?", "documents": documents, "top_n": 2}
    for _ in range(5):
        reply = sdk.post("/rerank", body=body, cast_to=object)
        assert (len(reply["results"]), reply["results"][0]["index"]) == (2, 1)
    chat = sdk.chat.completions.with_raw_response.create
    reply = chat(model="reranker", messages=[{"role": "user", "content": "Hi"}], max_tokens=1)
    assert (reply.headers["x-turnout-target"], reply.headers["x-turnout-attempts"]) == ("smol/smol", "1")


@pytest.mark.parametrize("response_format", ["json", "verbose_json", "text", "srt"])
def test_a_transcription(sdk, speech, response_format):
    reply = sdk.audio.transcriptions.create(model="whisper", file=speech, response_format=response_format)
    assert "today" in getattr(reply, "text", reply)


def test_a_transcription_is_streamed_by_a_server_that_cannot(sdk, speech):
    *_, done = sdk.audio.transcriptions.create(model="whisper", file=speech, stream=True)
    assert "today" in done.text


def test_a_file_that_is_no_audio_is_an_error(sdk):
    with pytest.raises(openai.APIStatusError):
        sdk.audio.transcriptions.create(model="whisper/m", file=("a.wav", b"no audio"), response_format="text")
