"""The clouds: where their APIs are in each region, and which hosts are their own."""

import re
from collections.abc import Callable
from dataclasses import dataclass


@dataclass(frozen=True)
class Cloud:
    name: str
    # Matches the model API's hosts alone. A cloud's domain also holds its customers' own servers and buckets.
    hosts: str
    region_pattern: str = ""  # empty where an account has an address instead of a region
    region_example: str = ""
    origin: Callable[[str], str] = lambda region: ""
    path: str = ""  # of the API's root, with {project} and {region}

    @property
    def has_projects(self) -> bool:
        return "{project}" in self.path

    def owns(self, url: str) -> bool:
        return re.match(rf"https://({self.hosts})(:443)?(/|$)", url, re.ASCII | re.IGNORECASE) is not None


def aws_origin(service: str, region: str) -> str:
    suffix = {"cn": "amazonaws.com.cn", "eusc": "amazonaws.eu"}.get(region.partition("-")[0], "amazonaws.com")
    return f"https://{service}.{region}.{suffix}"


def _vertex_origin(region: str) -> str:
    if region in ("us", "eu"):
        return f"https://aiplatform.{region}.rep.googleapis.com"
    return f"https://{'' if region == 'global' else f'{region}-'}aiplatform.googleapis.com"


_AWS_REGION = r"[a-z]{2,4}(-[a-z]+)+-\d{1,2}"
_GOOGLE_REGION = r"[a-z]+-[a-z]+\d{1,2}"

AWS = Cloud(
    "AWS",
    rf"(vpce-[a-z0-9-]+\.)?bedrock-runtime(-fips)?\.{_AWS_REGION}(\.vpce)?\.amazonaws\.(com|com\.cn|eu)",
    _AWS_REGION,
    "us-east-1",
    lambda region: aws_origin("bedrock-runtime", region),
)
GOOGLE = Cloud(
    "Google Cloud",
    rf"({_GOOGLE_REGION}-)?aiplatform(\.[a-z0-9-]+\.rep)?\.googleapis\.com",
    f"global|us|eu|{_GOOGLE_REGION}",
    "global or us-central1",
    _vertex_origin,
    "/v1/projects/{project}/locations/{region}",
)
AZURE = Cloud("Azure", r"[a-z0-9-]+\.(openai|cognitiveservices|services\.ai)\.azure\.com")
