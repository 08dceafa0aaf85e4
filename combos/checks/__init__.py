"""The checks that a complete reply must pass. `providers.checks` defines what a check is."""
