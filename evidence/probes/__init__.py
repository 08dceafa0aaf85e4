"""Probes: test requests that show what a model really does. `runner` is the engine, and each kind has a package."""
