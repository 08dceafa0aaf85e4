"""The sidebar's Set-up pages: connections, model profiles, combos and client keys."""
