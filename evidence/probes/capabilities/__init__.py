"""The capability probe: what a model on one host really does with tools, schemas, images and long prompts."""
