"""One process's state: the snapshot, database sync, stores, Redis and deduplication."""
