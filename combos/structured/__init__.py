"""Checks a reply against the JSON schema that the client gave."""
