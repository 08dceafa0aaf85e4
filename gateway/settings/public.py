"""Everything that follows from TURNOUT_PUBLIC_URL."""

from contextlib import suppress

from django.core.exceptions import ImproperlyConfigured
from yarl import URL

from gateway.settings.environment import text


def _origin(given: str) -> URL:
    with suppress(ValueError):
        url = URL(given)
        if url.scheme in ("http", "https") and url.host and url.path == "/":
            return URL.build(scheme=url.scheme, host=url.host, port=url.port)
    raise ImproperlyConfigured("TURNOUT_PUBLIC_URL must look like https://llm.example.com, with no path.")


_url = _origin(_given) if (_given := text("TURNOUT_PUBLIC_URL")) else URL()

PUBLIC_URL = str(_url)
PUBLIC_HOST = _url.raw_host
CSRF_TRUSTED_ORIGINS = [PUBLIC_URL] if PUBLIC_URL else []
# `gateway.edge.admin_guard` checks the host instead, because this list cannot say "any IP address".
ALLOWED_HOSTS = ["*"]

# Turnout speaks no TLS, so an https URL means that a proxy is in front.
BEHIND_PROXY = _url.scheme == "https"
if BEHIND_PROXY:
    SECURE_PROXY_SSL_HEADER = ("HTTP_X_FORWARDED_PROTO", "https")
    SECURE_SSL_REDIRECT = SESSION_COOKIE_SECURE = CSRF_COOKIE_SECURE = True
    SECURE_SSL_HOST = _url.host_port_subcomponent
    SECURE_REDIRECT_EXEMPT = [r"^metrics/?$"]  # Prometheus asks each node directly
    SECURE_HSTS_SECONDS = 30 * 86_400  # too short to qualify for browsers' preload lists, which are hard to leave
    SECURE_HSTS_INCLUDE_SUBDOMAINS = SECURE_HSTS_PRELOAD = True
