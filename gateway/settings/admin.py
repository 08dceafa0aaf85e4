"""The admin's theme and login throttle."""

from datetime import timedelta

from django.templatetags.static import static

_TEAL = {
    "50": "oklch(98.4% .014 180.72)",
    "100": "oklch(95.3% .051 180.8)",
    "200": "oklch(91% .096 180.43)",
    "300": "oklch(85.5% .138 181.07)",
    "400": "oklch(77.7% .152 181.91)",
    "500": "oklch(70.4% .14 182.5)",
    "600": "oklch(53% .1 185)",
    "700": "oklch(47% .088 187)",
    "800": "oklch(42% .075 188.2)",
    "900": "oklch(38.6% .063 188.42)",
    "950": "oklch(27.7% .046 192.52)",
}

UNFOLD = {
    "SITE_TITLE": "Turnout",
    "SITE_HEADER": "Turnout",
    "SITE_SYMBOL": "alt_route",
    "SITE_URL": None,
    "SITE_FAVICONS": [{"rel": "icon", "type": "image/svg+xml", "href": lambda _: static("turnout/icon.svg")}],
    "COLORS": {"primary": _TEAL},
    "STYLES": [lambda _: static("turnout/admin.css")],
    "SCRIPTS": [lambda _: static("turnout/admin.js"), lambda _: static("turnout/editing.js")],
    "DASHBOARD_CALLBACK": "gateway.admin.dashboard.dashboard",
    "SIDEBAR": {"navigation": "gateway.admin.navigation.navigation"},
}

LOGIN_URL = "admin:login"
LOGIN_REDIRECT_URL = "admin:index"
AUTH_PASSWORD_VALIDATORS = [
    {"NAME": "django.contrib.auth.password_validation.MinimumLengthValidator"},
    {"NAME": "django.contrib.auth.password_validation.CommonPasswordValidator"},
    {"NAME": "gateway.passwords.TokensEndWithPassword"},
]
SESSION_ENGINE = "gateway.sessions"

# A lock holds one name from one address, and tries made during it do not prolong it. So a stranger elsewhere cannot
# keep the administrator out. A session that is already open is never affected.
AXES_LOCKOUT_PARAMETERS = [["username", "ip_address"]]
AXES_FAILURE_LIMIT = 5
AXES_COOLOFF_TIME = timedelta(minutes=5)
AXES_RESET_COOL_OFF_ON_FAILURE_DURING_LOCKOUT = False
AXES_RESET_ON_SUCCESS = True
AXES_LOCKOUT_TEMPLATE = "turnout/locked_out.html"
AXES_DISABLE_ACCESS_LOG = True
AXES_ENABLE_ADMIN = False
AXES_VERBOSE = False
