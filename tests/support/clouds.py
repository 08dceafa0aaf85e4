"""An upstream that issues tokens, lets them expire, and checks every signature, with none of the gateway's libraries.

    with Cloud() as cloud:      # it is scripted as an Upstream is
        gateway.configure(connections=[cloud.connection("a", "service_account")])     # or another of KINDS
        cloud.lifetime = 60                 # of the tokens issued from now on
        cloud.expire()                      # all that were issued so far
        cloud.outage = Error(503)           # what the token endpoint and STS answer, until it is None again
        assert len(cloud.grants) == 1       # the forms that they received
        assert not cloud.refused            # requests whose token or signature did not hold

A refresh token works once, and using it again ends the sign-in, as it does at OpenAI.
"""

import base64
import functools
import hashlib
import hmac
import json
import re
import secrets
from dataclasses import replace
from datetime import UTC, datetime
from urllib.parse import parse_qsl, quote

from cryptography.exceptions import InvalidSignature
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import padding, rsa

from providers.clock import Clock
from tests.support.upstream import Error, Raw, Upstream

KEY_ID, SECRET_KEY, REGION = "AKIDMADEUP", "made-up/secret+access-key", "us-east-1"
ROLE = "arn:aws:iam::111122223333:role/models"
CLIENT_ID, CLIENT_SECRET = "made-up-client", "made-up~client+secret&="
REFRESH_TOKEN, GOOGLE_REFRESH_TOKEN = "made-up-first-refresh-token", "1//made-up-lasting-token"
EMAIL = "gateway@acme.iam.example"
TOKEN_KINDS = ("client_secret", "refresh_token", "service_account", "authorized_user", "role")
KINDS = (*TOKEN_KINDS, "access_keys")
_SIGNATURE = re.compile(r"AWS4-HMAC-SHA256 Credential=(\w+)/(\S+), SignedHeaders=(\S+), Signature=(\w+)")


@functools.cache
def private_key():
    return rsa.generate_private_key(65537, 1024)  # quick to make and to read


class Cloud(Upstream):
    def __init__(self, clock=None, **options):
        self.clock, self.lifetime, self.outage, self.grant_wait = clock or Clock(), 3600, None, 0
        self.grants, self.refused = [], []
        self.refresh_token = REFRESH_TOKEN
        self.secret_keys = {KEY_ID: SECRET_KEY}
        self._ends = {}  # of access tokens and session tokens
        super().__init__(**options)

    def connection(self, name, kind, **fields):
        provider = {"provider": "azure-openai"}
        if kind in ("service_account", "authorized_user"):
            provider = {"provider": "vertex", "project": "acme", "region": "global"}
        elif kind in ("access_keys", "role"):
            provider = {"provider": "bedrock", "region": REGION}
        return {"name": name, **provider, "base_url": self.url, "credentials": self.credentials(kind)} | fields

    def credentials(self, kind):
        url, keys = f"{self.url}/token", {"access_key_id": KEY_ID, "secret_access_key": SECRET_KEY}
        pem = private_key().private_bytes(
            serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
        )
        client, google = {"client_id": CLIENT_ID, "client_secret": CLIENT_SECRET}, {"type": kind, "token_uri": url}
        return {
            "client_secret": client | {"token_url": url, "scope": "models/.default"},
            "refresh_token": {"token_url": url, "client_id": CLIENT_ID, "refresh_token": REFRESH_TOKEN},
            "service_account": google | {"project_id": "acme", "client_email": EMAIL, "private_key": pem.decode()},
            "authorized_user": google | client | {"refresh_token": GOOGLE_REFRESH_TOKEN, "quota_project_id": "billed"},
            "access_keys": keys,
            "role": keys | {"role_arn": ROLE},  # AWS_ENDPOINT_URL_STS must be this cloud's URL
        }[kind]

    def expire(self):
        self._ends = dict.fromkeys(self._ends, 0)

    def issue(self):
        token = f"made-up-token-{secrets.token_hex(8)}"
        self._ends[token] = self.clock.now() + self.lifetime
        return token

    def _refusal(self, request):
        if request.path in ("/token", "/"):
            self.requests.remove(request)
            self.grants.append(form := dict(parse_qsl(request.body.decode() or request.query)))
            answer = self.outage or (self._assume_role(request, form) if request.path == "/" else self._grant(form))
            return replace(answer, wait=self.grant_wait)
        if request.headers.get("authorization", "").startswith("AWS4"):
            refusal = self._signature_refusal(request, "bedrock")
        else:
            refusal = None if self._is_live(request.key) else Error(401, f"The token {request.key} is not valid.")
        if refusal:
            self.refused.append(request)
        return refusal or super()._refusal(request)

    def _is_live(self, token):
        return self.clock.now() < self._ends.get(token, 0)

    def _grant(self, form):
        more, kind = {}, form.get("grant_type")
        if kind == "urn:ietf:params:oauth:grant-type:jwt-bearer":
            holds = _assertion_holds(form["assertion"], self.clock.now())
        elif kind == "client_credentials" or form.get("refresh_token") == GOOGLE_REFRESH_TOKEN:
            holds = (form.get("client_id"), form.get("client_secret")) == (CLIENT_ID, CLIENT_SECRET)
        else:
            holds = (kind, form.get("refresh_token")) == ("refresh_token", self.refresh_token)
            self.refresh_token = f"made-up-refresh-token-{secrets.token_hex(8)}"
            more = {"refresh_token": self.refresh_token}
        if not holds:
            return Raw({"error": "invalid_grant", "error_description": f"Not valid: {form}"}, 400)
        return Raw({"access_token": self.issue(), "token_type": "Bearer", "expires_in": self.lifetime, **more})

    def _assume_role(self, request, form):
        if self._signature_refusal(request, "sts") or (form["Action"], form["RoleArn"]) != ("AssumeRole", ROLE):
            return Raw("<ErrorResponse><Error><Code>AccessDenied</Code></Error></ErrorResponse>", 403)
        key_id, token = f"ASIA{secrets.token_hex(8)}", self.issue()
        self.secret_keys[key_id] = secrets.token_urlsafe(30)
        end = datetime.fromtimestamp(self._ends[token], UTC).isoformat().replace("+00:00", "Z")
        return Raw(
            '<AssumeRoleResponse xmlns="https://sts.amazonaws.com/doc/2011-06-15/"><AssumeRoleResult><Credentials>'
            f"<AccessKeyId>{key_id}</AccessKeyId><SecretAccessKey>{self.secret_keys[key_id]}</SecretAccessKey>"
            f"<SessionToken>{token}</SessionToken><Expiration>{end}</Expiration>"
            "</Credentials></AssumeRoleResult></AssumeRoleResponse>"
        )

    def _signature_refusal(self, request, service):
        key_id, scope, names, signature = _SIGNATURE.fullmatch(request.headers["authorization"]).groups()
        session = request.headers.get("x-amz-security-token")
        if (session or key_id != KEY_ID) and not (self._is_live(session) and "x-amz-security-token" in names):
            return _aws_error("ExpiredTokenException", "The security token included in the request is expired")
        fields = "".join(f"{name}:{' '.join(request.headers[name].split())}\n" for name in names.split(";"))
        query = "&".join(sorted(filter(None, request.query.split("&"))))
        lines = [request.method, quote(request.raw_path, safe="/~"), query, fields, names, _sha256(request.body)]
        signed = ["AWS4-HMAC-SHA256", request.headers["x-amz-date"], scope, _sha256("\n".join(lines).encode())]
        key = f"AWS4{self.secret_keys.get(key_id)}".encode()
        for word in (request.headers["x-amz-date"][:8], REGION, service, "aws4_request", "\n".join(signed)):
            key = hmac.digest(key, word.encode(), "sha256")
        if key.hex() == signature and "host" in names:
            return None
        words = "The request signature we calculated does not match the signature you provided."
        return _aws_error("InvalidSignatureException", f"{words} The Canonical String should have been {lines}")


def _aws_error(kind, message):
    return Raw({"message": message}, 403, headers={"x-amzn-errortype": kind})


def _sha256(data):
    return hashlib.sha256(data).hexdigest()


def _assertion_holds(assertion, now):
    signed, _, signature = assertion.rpartition(".")
    try:
        public = private_key().public_key()
        public.verify(base64.urlsafe_b64decode(f"{signature}=="), signed.encode(), padding.PKCS1v15(), hashes.SHA256())
    except InvalidSignature:
        return False
    claims = json.loads(base64.urlsafe_b64decode(f"{signed.partition('.')[2]}=="))
    expected = {"iss": EMAIL, "aud": "https://oauth2.googleapis.com/token"}
    is_current = claims["iat"] - 60 <= now < claims["exp"] <= claims["iat"] + 3600
    return claims.items() >= expected.items() and claims["scope"].endswith("/cloud-platform") and is_current
