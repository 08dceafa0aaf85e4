"""HTTP in: the ASGI application, the DRF views of the inference endpoints, and body reading."""
