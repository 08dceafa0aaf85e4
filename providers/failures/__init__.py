"""Reads an upstream's errors: their cause, the wait that they ask for, and how to repair the request."""
