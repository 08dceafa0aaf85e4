"""The admin's theme, navigation and login throttle."""

UNFOLD = {"SITE_TITLE": "Turnout", "SITE_HEADER": "Turnout"}
