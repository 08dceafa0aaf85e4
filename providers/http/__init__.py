"""HTTP to providers: httpx transports, and deadlines."""
