"""Rate limits, budgets and reservations, for any scope."""
