"""Credentials, as httpx auth flows."""
