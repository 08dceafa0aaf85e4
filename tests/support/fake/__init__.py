"""The parts of the fake upstream. Nothing here imports the product, so that the two cannot share a mistake."""
