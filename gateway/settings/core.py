"""Storage, secrets and the HTTP stack."""

import os
import secrets
from pathlib import Path

import django_stubs_ext
import environ
from platformdirs import user_data_path

django_stubs_ext.monkeypatch()
env = environ.Env()

HOME = Path(env.str("TURNOUT_HOME", "") or user_data_path("turnout")).expanduser().resolve()
HOME.mkdir(mode=0o700, parents=True, exist_ok=True)


def _generated_secret_key() -> str:
    file = HOME / "secret.key"
    if not file.exists():
        file.touch(mode=0o600)
        file.write_text(secrets.token_urlsafe(48))
    return file.read_text().strip()


SECRET_KEY = env.str("TURNOUT_SECRET_KEY", "") or _generated_secret_key()
REDIS_URL = env.str("REDIS_URL", "")
KEEPALIVE_SECONDS = env.float("TURNOUT_KEEPALIVE_SECONDS", 14.0)
DRAIN_SECONDS = env.float("TURNOUT_DRAIN_SECONDS", 25.0)
ADMIN_PASSWORD = os.environ.get("TURNOUT_ADMIN_PASSWORD", "")
PUBLIC_URL = ""

_SQLITE = {
    "ENGINE": "django.db.backends.sqlite3",
    "NAME": HOME / "turnout.sqlite3",
    "OPTIONS": {
        "init_command": "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL",
        "transaction_mode": "IMMEDIATE",
        "timeout": 20,
    },
}
DATABASES = {"default": env.db() if env.str("DATABASE_URL", "") else _SQLITE}
DEFAULT_AUTO_FIELD = "django.db.models.BigAutoField"

ALLOWED_HOSTS = ["*"]
ROOT_URLCONF = "gateway.urls"
TIME_ZONE = "UTC"
USE_I18N = False
STATIC_URL = "/static/"
SERVESTATIC_USE_FINDERS = True

INSTALLED_APPS = [
    "gateway",
    "combos",
    "evidence",
    "providers",
    "unfold",
    "unfold.contrib.filters",
    "unfold.contrib.forms",
    "django.contrib.admin",
    "django.contrib.auth",
    "django.contrib.contenttypes",
    "django.contrib.sessions",
    "django.contrib.messages",
    "django.contrib.staticfiles",
    "django.contrib.humanize",
    "axes",
    "django_celery_beat",
    "django_filters",
    "rest_framework",
    "rest_framework.authtoken",
    "drf_spectacular",
    "drf_spectacular_sidecar",
]
MIDDLEWARE = [
    "django.middleware.security.SecurityMiddleware",
    "servestatic.middleware.ServeStaticMiddleware",
    "django.contrib.sessions.middleware.SessionMiddleware",
    "django.middleware.common.CommonMiddleware",
    "django.middleware.csrf.CsrfViewMiddleware",
    "django.contrib.auth.middleware.AuthenticationMiddleware",
    "django.contrib.messages.middleware.MessageMiddleware",
    "django.middleware.clickjacking.XFrameOptionsMiddleware",
    "axes.middleware.AxesMiddleware",
]
AUTHENTICATION_BACKENDS = ["axes.backends.AxesStandaloneBackend", "django.contrib.auth.backends.ModelBackend"]
TEMPLATES = [
    {
        "BACKEND": "django.template.backends.django.DjangoTemplates",
        "APP_DIRS": True,
        "OPTIONS": {
            "context_processors": [
                "django.template.context_processors.request",
                "django.contrib.auth.context_processors.auth",
                "django.contrib.messages.context_processors.messages",
            ]
        },
    }
]
LOGGING = {
    "version": 1,
    "disable_existing_loggers": False,
    "formatters": {"plain": {"format": "%(asctime)s %(levelname)s %(name)s: %(message)s"}},
    "handlers": {"stderr": {"class": "logging.StreamHandler", "formatter": "plain"}},
    "root": {"handlers": ["stderr"], "level": "WARNING"},
}
