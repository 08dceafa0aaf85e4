"""Upstreams: what they are, how they fail, and one attempt against one of them."""
