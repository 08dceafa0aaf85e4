"""What Gemini and Messages share on Vertex AI. Paths follow /v1/projects/PROJECT/locations/REGION."""

import re
from typing import Any
from urllib.parse import quote

# Google's console gives a model's whole resource name. The connection's own project and region are used all the same.
_QUALIFIER = re.compile(r"(projects/[^/]+/locations/[^/]+/)?(publishers/)?((google|anthropic)/)?(models/)?")


def model_id(model: str) -> str:
    return _QUALIFIER.sub("", model, count=1)


def model_path(publisher: str, model: str) -> str:
    """Slashes and colons are quoted, so that no model name can lead to another endpoint."""
    model = model_id(model)
    if re.fullmatch(r"endpoints/[0-9]+", model):  # a tuned model
        return f"/{model}"
    return f"/publishers/{publisher}/models/{quote(model, safe='@')}"


def _read_models(reply: Any) -> list[str]:
    entries = reply["publisherModels"] if reply else []
    names = (entry["name"].rpartition("/")[2] for entry in entries)
    return [name for name in names if re.search("gemini|claude|embedding", name)]  # the rest take other protocols


# The fields of a `Protocol` that list models. The list belongs to no project, and only the beta API has it.
MODEL_LIST: dict[str, Any] = {
    "models_root": lambda root: root.partition("/v1/projects/")[0] + "/v1beta1",
    "models_path": "/publishers/google/models?pageSize=300",
    "further_models_paths": ("/publishers/anthropic/models?pageSize=300",),
    "read_models": _read_models,
}
