"""What Amazon Bedrock's protocols share: how a path names a model, token counts, and the model list."""

import re
from urllib.parse import quote

from providers.wire.json import Json

FOUNDATION_MODELS = "/foundation-models?byInferenceType=ON_DEMAND"  # the others are called only through a profile
INFERENCE_PROFILES = tuple(
    f"/inference-profiles?maxResults=1000&type={kind}" for kind in ("SYSTEM_DEFINED", "APPLICATION")
)
_RUNTIME_HOST = re.compile(r"^https://bedrock-runtime(?=(-fips)?\.[a-z0-9-]+\.amazonaws\.)")
_INFERENCE_PROFILE = re.compile(r"^(arn:[^/]+:inference-profile/)?(us|us-gov|eu|apac|jp|au|ca|in|global)\.")


def model_path(model: str, operation: str) -> str:
    """The path of an operation on a model. The name is escaped, since an ARN has slashes of its own."""
    return f"/model/{quote(model, safe='')}/{operation}"


def count_request(model: str, **given: Json) -> tuple[str, Json]:
    # Bedrock counts only for a foundation model, and not for a cross-region profile of it.
    return model_path(_INFERENCE_PROFILE.sub("", model), "count-tokens"), {"input": given}


def control_plane(root: str) -> str:
    """The base URL for listing models. AWS has a separate host for that; any other base URL stays as it is."""
    return _RUNTIME_HOST.sub("https://bedrock", root)


def read_models(reply: Json) -> list[str]:
    """The names to call. An application's own inference profile is called by its ARN."""
    if "modelSummaries" in reply:
        return [entry["modelId"] for entry in reply["modelSummaries"]]
    profiles = reply["inferenceProfileSummaries"]
    return [each["inferenceProfileArn" if each["type"] == "APPLICATION" else "inferenceProfileId"] for each in profiles]
