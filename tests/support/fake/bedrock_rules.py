"""What Bedrock refuses: whatever AWS's own description of an operation rules out, and more besides."""

import base64
import functools
import json
import re
from copy import copy
from itertools import pairwise

from tests.support.fake import messages_rules
from tests.support.fake.exchange import names, require

BETAS = names(
    """interleaved-thinking-2025-05-14 context-1m-2025-08-07 context-management-2025-06-27 effort-2025-11-24
    tool-search-tool-2025-10-19 fine-grained-tool-streaming-2025-05-14 dangerous-tool-use-2026-09-03
    thinking-binding-controls-2026-08-01 thinking-display-updates-2026-08-18 mid-conversation-tool-changes-2026-07-01
    mid-conversation-output-config-2026-07-01"""
)
DOCUMENT_NAME = re.compile(r"[A-Za-z0-9()\[\]-]+( [A-Za-z0-9()\[\]-]+)*")


def messages(request, signer):
    body = request.json
    if request.endpoint == "count_tokens":
        _described("CountTokens", request)
        body = json.loads(base64.b64decode(body["input"]["invokeModel"]["body"]))
    require(body.get("anthropic_version") == "bedrock-2023-05-31", "anthropic_version: Field required")
    for name in ("model", "stream", "service_tier", "mcp_servers", "container", "speed"):
        require(name not in body, f"{name}: Extra inputs are not permitted")
    betas = [*body.get("anthropic_beta", ()), *filter(None, request.headers.get("anthropic-beta", "").split(","))]
    require(BETAS.issuperset(betas), "invalid beta flag")
    plain = copy(request)
    plain.json = {name: value for name, value in body.items() if not name.startswith("anthropic_")}
    plain.json["model"], plain.headers, plain.endpoint = request.model, {"anthropic-version": ""}, "generate"
    messages_rules.check(plain, signer)


def converse(request, signer):
    counts = request.endpoint == "count_tokens"
    _described("CountTokens" if counts else "Converse", request)
    body = request.json["input"]["converse"] if counts else request.json
    turns = body["messages"]
    require(turns and turns[0]["role"] == "user", "A conversation must start with a user message.")
    require(turns[-1]["role"] == "user", "The conversation must end with a user message.")
    waiting = []
    for before, turn in pairwise([{"role": None}, *turns]):
        require(before["role"] != turn["role"], "A conversation must alternate between user and assistant roles.")
        results = [block["toolResult"]["toolUseId"] for block in turn["content"] if "toolResult" in block]
        require(sorted(results) == sorted(waiting), f"Expected toolResult blocks for the following Ids: {waiting}")
        waiting = [block["toolUse"]["toolUseId"] for block in turn["content"] if "toolUse" in block]
        require(not waiting or "toolConfig" in body, "The toolConfig field must be defined when using toolUse.")
        _turn(turn["content"], signer)
    blocks = [block for turn in turns for block in turn["content"]]
    blocks += [inner for block in blocks if "toolResult" in block for inner in block["toolResult"]["content"]]
    blocks += [*body.get("system", ()), *body.get("toolConfig", {}).get("tools", ())]
    require(all(block["text"].strip() for block in blocks if "text" in block), "The text field is blank.")
    require(sum("cachePoint" in block for block in blocks) <= 4, "A maximum of 4 cache points may be provided.")
    documents = [block["document"]["name"] for block in blocks if "document" in block]
    require(len(set(documents)) == len(documents), "Messages can't contain duplicate document names.")
    require(all(map(DOCUMENT_NAME.fullmatch, documents)), "The document file name can only contain alphanumerics.")


def _turn(blocks, signer):
    require(blocks, "The content field in the Message object is empty.")
    kinds = {kind for block in blocks for kind in block}
    require("document" not in kinds or "text" in kinds, "A text block must be included when using documents.")
    for block in blocks:
        if signed := block.get("reasoningContent", {}).get("reasoningText"):
            genuine = "signature" not in signed or signed["signature"] == signer.sign(signed["text"])
            require(genuine, "The model returned the following errors: Invalid `signature` in `thinking` block")


def _described(operation, request):
    from botocore.validate import ParamValidator

    report = ParamValidator().validate(
        {"modelId": request.model, **request.json}, _service().operation_model(operation).input_shape
    )
    require(not report.has_errors(), report.generate_report())
    if operation == "CountTokens":
        require(not re.match(r"(us|eu|global)\.", request.model), "The provided model doesn't support counting tokens.")


@functools.cache
def _service():
    from botocore.loaders import Loader
    from botocore.model import ServiceModel

    return ServiceModel(Loader().load_service_model("bedrock-runtime", "service-2"))
