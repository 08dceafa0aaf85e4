"""The inference endpoints: authenticate, parse once, plan, attempt, relay, record."""
