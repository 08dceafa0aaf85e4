"""Cooldowns and lockouts, which keep requests away from a failing connection or model."""
