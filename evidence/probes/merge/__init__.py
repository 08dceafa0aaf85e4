"""The merge probe: asks a model whether it needs adjacent messages merged."""
