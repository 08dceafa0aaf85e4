"""The admin. Importing a module registers its pages; the probe's own are in `evidence.admin`."""

from gateway.admin import combos, connections, holds, keys, log, profiles, staff, tokens, usage  # noqa: F401
