"""The sidebar's Traffic pages: the request log, daily usage, cooldowns and lockouts."""
