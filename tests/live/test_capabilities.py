import json

import pytest

from tests.live.assets import LlamaServer
from tests.live.ollama import WINDOW, OllamaServer
from tests.support.process import manage


@pytest.mark.parametrize(
    ("server", "provider", "protocol", "image", "context"),
    [
        (LlamaServer, "llamacpp", "chat", "rejected", "supported"),
        (LlamaServer, "llamacpp", "messages", "rejected", "supported"),
        (OllamaServer, "ollama", "chat", "ignored", "ignored"),
    ],
)
def test_the_probe_finds_the_window_and_the_missing_vision(
    tmp_path, capsys, server, provider, protocol, image, context
):
    config, report = tmp_path / "turnout.json", tmp_path / "report.jsonl"
    with server(tmp_path / "server") as running:
        connection = {"name": "box", "provider": provider, "protocol": protocol, "base_url": f"{running.url}/v1"}
        # A model this small may ramble on to its output limit.
        config.write_text(json.dumps({"connections": [connection | {"models": {"smol": {"max_output_tokens": 48}}}]}))
        manage(tmp_path, "apply", config).check_returncode()
        arguments = ["--kind", "capabilities", "--targets", "box/smol", "--report", report]
        run = manage(tmp_path, "probe", *arguments, env={"TURNOUT_RUN_LIVE_PROBES": "1"}, timeout=900)
    assert run.returncode == 0, run.stdout + run.stderr
    with capsys.disabled():
        print(f"\n{provider}, over {protocol}:\n{run.stdout[run.stdout.index('Target ') :]}")

    rows = {row["scenario"]: row for row in map(json.loads, report.read_text().splitlines())}
    assert (rows["image"]["outcome"], rows["context"]["outcome"]) == (image, context)
    assert rows["context"]["context_window"] == pytest.approx(WINDOW, rel=0.1)
    assert rows["context"]["requests"] <= 5
    assert rows["system"]["outcome"] in ("supported", "failed")  # it arrives, whatever the model makes of it
