"""`credentials: environment`. Each SDK's chain is fed from variables and files, with its metadata look-ups off."""

import json
import os
from unittest.mock import patch

import httpx
import pytest

from gateway.config import ConfigError
from providers.http.transport import ProviderTransport
from providers.models import Connection, Revision
from tests.routing.helpers import refusal
from tests.support.clouds import KEY_ID, ROLE, SECRET_KEY
from tests.support.process import clean_env
from tests.support.upstream import Raw, dead_url

AWS = {"name": "a", "provider": "bedrock", "region": "us-east-1", "credentials": "environment"}
GOOGLE = AWS | {"provider": "vertex", "project": "acme", "region": "global"}
AZURE = AWS | {"provider": "azure-openai", "region": "", "base_url": "https://acme.openai.azure.com"}


@pytest.fixture(autouse=True)
def environment(gateway, cloud, settings, tmp_path, monkeypatch):
    """Only made-up variables, and a transport that takes every provider's call to the stand-in."""
    send = ProviderTransport.handle_async_request

    async def to_stand_in(self, request):
        url = httpx.URL(cloud.url).copy_with(raw_path=request.url.raw_path)
        return await send(self, httpx.Request(request.method, url, headers=request.headers, stream=request.stream))

    monkeypatch.setattr(ProviderTransport, "handle_async_request", to_stand_in)
    settings.CLOUD_IDENTITY = True
    with patch.dict(os.environ, clean_env(tmp_path, AWS_ENDPOINT_URL_STS=cloud.url), clear=True):
        yield os.environ


def host_called(gateway, cloud, entry):
    gateway.configure(connections=[entry])
    assert gateway.client().say("a/m").text == "Hello from upstream."
    return cloud.requests[-1].headers["host"]


def test_aws_keys_come_from_variables(gateway, cloud, environment):
    environment.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET_KEY)
    assert host_called(gateway, cloud, AWS) == "bedrock-runtime.us-east-1.amazonaws.com"
    del environment["AWS_ACCESS_KEY_ID"]  # as when the source of the keys stops answering
    gateway.clock.advance(3600)
    assert refusal(gateway.client(), "a/m").category == "provider_unavailable"


def test_an_aws_profile_assumes_its_role_again_when_the_keys_expire(gateway, cloud, tmp_path):
    (tmp_path / ".aws").mkdir()
    keys = f"[profile keys]\naws_access_key_id={KEY_ID}\naws_secret_access_key={SECRET_KEY}\n"
    (tmp_path / ".aws/config").write_text(f"[default]\nrole_arn={ROLE}\nsource_profile=keys\n{keys}")
    host_called(gateway, cloud, AWS)
    cloud.expire()
    assert gateway.client().post("a/m").status_code == 200
    assert len(cloud.grants) == 2


def test_googles_file_is_found_and_its_issuers_outage_is_no_bad_credential(gateway, cloud, environment, tmp_path):
    (file := tmp_path / "account.json").write_text(json.dumps(cloud.credentials("service_account")))
    environment["GOOGLE_APPLICATION_CREDENTIALS"] = str(file)
    assert host_called(gateway, cloud, GOOGLE) == "aiplatform.googleapis.com"
    cloud.expire()
    file.write_text(json.dumps(cloud.credentials("service_account") | {"token_uri": dead_url()}))
    assert refusal(gateway.client(), "a/m").category == "provider_unavailable"


def test_azures_token_comes_from_the_endpoint_that_the_variables_name(gateway, cloud, upstream, environment):
    token = {"access_token": cloud.issue(), "expires_on": int(gateway.clock.now()) + 3600, "token_type": "Bearer"}
    upstream.enforce(None)
    upstream.script(Raw(token), endpoint=None)
    environment.update(IDENTITY_ENDPOINT=f"{upstream.url}/identity", IDENTITY_HEADER="made-up")
    environment["AZURE_TOKEN_CREDENTIALS"] = "ManagedIdentityCredential"
    assert host_called(gateway, cloud, AZURE) == "acme.openai.azure.com"


@pytest.mark.parametrize("entry", [AWS, GOOGLE, AZURE], ids=lambda entry: entry["provider"])
def test_a_server_with_no_identity_says_so(gateway, cloud, entry):
    gateway.configure(connections=[entry])
    error = refusal(gateway.client(), "a/m")
    assert (error.category, cloud.requests) == ("provider_authentication", [])
    assert "SDK got no credentials for the server" in error.message


def test_only_the_clouds_own_hosts_are_accepted(gateway):
    private = "https://vpce-0a1-b2c.bedrock-runtime.us-east-1.vpce.amazonaws.com"
    gateway.configure(connections=[AWS | {"base_url": private}])
    for entry, base_url in [
        (AWS, "http://bedrock-runtime.us-east-1.amazonaws.com"),
        (AWS, "https://bedrock-runtime.us-east-1.amazonaws.com.example"),
        (AWS, "https://bedrock-runtime.us-east-1.amazonaws.com:8443"),
        (AWS, "https://bedrock-runtime.s3.amazonaws.com"),
        (AWS, "https://abc.execute-api.us-east-1.amazonaws.com"),
        (AWS, "https://aiplatform.googleapis.com"),
        (GOOGLE, "https://storage.googleapis.com"),
        (GOOGLE, "https://proxy.example/aiplatform.googleapis.com"),
        (AZURE, "https://acme.cloudapp.azure.com"),
    ]:
        with pytest.raises(ConfigError, match="goes only to the hosts of"):
            gateway.configure(connections=[entry | {"base_url": base_url}])
    with pytest.raises(ConfigError, match="Only a provider on AWS"):
        gateway.configure(connections=[AZURE | {"provider": "custom"}])


def test_both_rules_hold_for_a_row_that_is_already_stored(gateway, cloud, environment, settings):
    environment.update(AWS_ACCESS_KEY_ID=KEY_ID, AWS_SECRET_ACCESS_KEY=SECRET_KEY)
    gateway.configure(connections=[AWS])
    Connection.objects.update(base_url=cloud.url)
    Revision.bump(Revision.CONFIG)
    gateway.sync()
    assert "goes only to the hosts of" in refusal(gateway.client(), "a/m").message

    gateway.configure(connections=[AWS])
    settings.CLOUD_IDENTITY = False
    gateway.restart()
    assert "TURNOUT_CLOUD_IDENTITY=1" in refusal(gateway.client(), "a/m").message
    assert not cloud.requests + cloud.refused
    with pytest.raises(ConfigError, match="TURNOUT_CLOUD_IDENTITY=1"):
        gateway.configure(connections=[AWS | {"name": "b"}])
