"""A real gateway in front of a real llama.cpp server: `make live`. The first run downloads about 1.3 GB."""
