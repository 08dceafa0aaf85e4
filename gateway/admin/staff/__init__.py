"""The sidebar's Staff pages: users, groups, API tokens and history."""
