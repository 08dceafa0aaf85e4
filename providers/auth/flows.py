"""The auth flow for each kind of credentials."""

from collections.abc import AsyncGenerator, Iterator
from contextlib import suppress

import httpx
from django.core.exceptions import ValidationError

from providers.auth import storage
from providers.auth.credentials import (
    AwsKeys,
    Credentials,
    GoogleUser,
    OAuthClient,
    ServiceAccount,
    environment_obstacle,
    parse,
)
from providers.auth.environment import EnvironmentGrant
from providers.auth.grants import ClientGrant, GoogleUserGrant, RoleGrant, ServiceAccountGrant
from providers.auth.renewal import Renewer
from providers.auth.sigv4 import SigV4, load_signer, sign
from providers.auth.tokens import Grant, Token
from providers.clouds import AWS
from providers.models import Connection
from providers.secrets import WrongSecretKey


class TokenAuth(httpx.Auth):
    """Sends a token as a bearer. If the upstream refuses it, gets another and sends once more."""

    def __init__(self, renewer: Renewer) -> None:
        self.renewer = renewer
        self.may_resend = True

    async def async_auth_flow(self, request: httpx.Request) -> AsyncGenerator[httpx.Request, httpx.Response]:
        token = await self.renewer.token()
        if self._is_refusal((yield self._with_token(request, token))):
            self.renewer.reject(token)
            token = await self.renewer.token()
            if self.may_resend:
                yield self._with_token(request, token)

    def _with_token(self, request: httpx.Request, token: Token) -> httpx.Request:
        request.headers["authorization"] = f"Bearer {token.value}"
        if token.quota_project:
            request.headers.setdefault("x-goog-user-project", token.quota_project)
        return request

    def _is_refusal(self, response: httpx.Response) -> bool:
        return response.status_code == 401


class TemporarySigV4(TokenAuth):
    """Signs with keys that expire."""

    def __init__(self, renewer: Renewer, region: str) -> None:
        super().__init__(renewer)
        self._region = region

    def _with_token(self, request: httpx.Request, token: Token) -> httpx.Request:
        keys = AwsKeys(
            access_key_id=token.access_key_id, secret_access_key=token.value, session_token=token.session_token
        )
        sign(request, keys, "bedrock", self._region)
        return request

    def _is_refusal(self, response: httpx.Response) -> bool:
        """Whether new keys might help. AWS answers 403 both for expired keys and for a missing permission."""
        is_denied = response.headers.get("x-amzn-errortype", "").startswith("AccessDenied")
        return response.status_code in (401, 403) and not is_denied


def auth_for(connection: Connection, credentials: Credentials) -> httpx.Auth:
    if is_aws := connection.catalog_entry.cloud is AWS:
        load_signer()
    if isinstance(credentials, AwsKeys) and not credentials.role_arn:
        return SigV4(credentials, connection.region)
    renewer = Renewer(connection.name, _grant(connection, credentials), credentials)
    return TemporarySigV4(renewer, connection.region) if is_aws else TokenAuth(renewer)


def forget_unused_tokens() -> None:
    def keys_in_use() -> Iterator[str]:
        for connection in Connection.objects.exclude(encrypted_credentials=""):
            if credentials := parse(connection.read_credentials(), connection.catalog_entry):
                yield storage.digest(_grant(connection, credentials).identity)

    with suppress(WrongSecretKey, ValidationError):  # a row that cannot be read may be the one that uses a token
        storage.forget_unused(keys_in_use)


def _grant(connection: Connection, credentials: Credentials) -> Grant:
    match credentials:
        case AwsKeys():
            return RoleGrant(credentials, connection.region)
        case OAuthClient():
            return ClientGrant(credentials)
        case GoogleUser():
            return GoogleUserGrant(credentials)
        case ServiceAccount():
            return ServiceAccountGrant(credentials)
    provider = connection.catalog_entry
    assert provider.cloud
    return EnvironmentGrant(provider.cloud, connection.region, environment_obstacle(provider, connection.api_root))
