"""Fallback chains: which upstreams a request may try, and the one loop that tries them."""
